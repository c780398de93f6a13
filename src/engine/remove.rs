//! `remove` and `forget`.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Engine, Operation};
use crate::error::err;
use crate::fs::{self, Lock};
use crate::model::{BranchOrigin, State, Unsaved, Work};
use crate::store::{self, Record, Removal};
use crate::{Context, Error, Result};

const LISTED_FILES: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemoveRequest {
    /// A worktree's name or path.
    pub name: String,
    /// Remove it even with unsaved work, which can still be restored.
    #[serde(default)]
    pub discard: bool,
    #[serde(default)]
    pub keep_branch: bool,
    /// Keep the branch only if it has commits that nothing else holds.
    #[serde(skip)]
    pub keep_unsaved_branch: bool,
}

impl RemoveRequest {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Removed {
    pub name: String,
    /// Whether the directory is gone.
    pub removed: bool,
    /// It was gone before this call.
    pub already_removed: bool,
    pub path: Option<PathBuf>,
    pub branch: Option<String>,
    pub branch_deleted: bool,
    /// The unsaved work that went into the trash.
    pub kept: Option<Unsaved>,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub restorable_until: Option<SystemTime>,
    /// The data that went with its resources.
    pub dropped: Vec<String>,
    /// Resources that stay on record for `gc`.
    pub unreleased: Vec<String>,
    /// Why it is still there. Absent if there simply is no remove hook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl Removed {
    pub(super) fn of(record: &Record, kept: Option<&Unsaved>, engine: &Engine) -> Self {
        Self {
            name: record.checkout.name.to_string(),
            removed: true,
            path: Some(record.checkout.path.clone()),
            branch: record.checkout.branch.clone(),
            kept: kept.cloned(),
            restorable_until: kept.map(|_| SystemTime::now() + engine.keep_removed()),
            ..Self::default()
        }
    }

    pub(super) fn left(self, reason: String, has_hook: bool, cx: &Context) -> Self {
        let name = &self.name;
        let error = has_hook.then(|| {
            err!(HookFailed, "{reason}").hint(format!(
                "Mend the hook and run `ramet remove {name}` again, or `ramet forget {name}`."
            ))
        });
        if !has_hook {
            cx.warn(reason);
        }
        Self {
            removed: false,
            kept: None,
            restorable_until: None,
            error,
            ..self
        }
    }

    /// One line on what was kept and what was dropped.
    pub fn summary(&self) -> String {
        let name = &self.name;
        let mut line = match (self.already_removed, self.removed) {
            (true, _) => return format!("`{name}` was removed already."),
            (false, false) => return format!("`{name}` is left in place."),
            (false, true) => format!("Removed `{name}`"),
        };
        if let (Some(kept), Some(until)) = (&self.kept, self.restorable_until) {
            let work = match kept {
                _ if kept.is_empty() => "its commits".into(),
                Unsaved { other, .. } if other.is_empty() => kept.summary(),
                _ => "its unsaved work".into(),
            };
            let _ = write!(
                line,
                "; kept {work} and any ignored files until {} (ramet restore {name})",
                &humantime::format_rfc3339(until).to_string()[..10]
            );
        }
        if !self.dropped.is_empty() {
            let _ = write!(line, "; dropped {}", self.dropped.join(", "));
        }
        line + "."
    }
}

impl Engine {
    /// Refuses unsaved work before anything is torn down. Whatever is removed can be restored.
    pub fn remove(&self, request: &RemoveRequest) -> Result<Removed> {
        let found = self
            .find(&request.name)?
            .map(|record| self.lock(&record.checkout.name))
            .transpose()?;
        let Some((lock, Some(record))) = found else {
            return self.already_removed(&request.name);
        };
        self.settings()?;
        self.refuse_held(&record)?;
        let operation = self.begin(lock, self.approve_undo(record)?)?;
        let record = operation.record();
        let removed = match &record.removal {
            Some(removal) if removal.begun && record.state == State::Removing => {
                operation.tear_down(removal.clone())
            }
            _ if !record.handed_out => operation.roll_back(true),
            _ => operation.check_and_remove(request),
        };
        self.schedule_sweep();
        removed
    }

    fn already_removed(&self, target: &str) -> Result<Removed> {
        let is_remembered = || {
            self.store.was_removed(target.as_ref())
                || self
                    .store
                    .was_removed(&fs::resolve(&self.cx.cwd().join(target)))
        };
        let removed = match self.latest_trashed(target)? {
            Some(entry) => Removed::of(&entry.record, None, self),
            None if is_remembered() => Removed {
                name: target.into(),
                removed: true,
                ..Removed::default()
            },
            None => return Err(self.not_found(target)),
        };
        Ok(Removed {
            already_removed: true,
            ..removed
        })
    }

    /// Releases a worktree's resources and drops its record. The directory and the branch stay.
    pub fn forget(&self, target: &str) -> Result<Removed> {
        if self.find(target)?.is_none() {
            return self.forget_unreleased(target);
        }
        let (lock, record) = self.lock_existing(target)?;
        self.refuse_held(&record)?;
        let record = Record {
            hooks: Default::default(),
            ..record
        }
        .without_teardown();
        self.begin(lock, self.approve_undo(record)?)?.forget()
    }

    /// Gives up on the resources of a removed worktree that still cannot be released.
    fn forget_unreleased(&self, name: &str) -> Result<Removed> {
        let (orphans, _lock) = (self.store.orphans(), self.store.lock("orphans", &self.cx)?);
        let mut outcome = Err(self.not_found(name));
        for key in orphans.keys()? {
            let orphan = orphans
                .get(&key)
                .ok()
                .flatten()
                .filter(|orphan| orphan.record.checkout.name.as_str() == name);
            let Some(orphan) = orphan else { continue };
            let record = self.approve_undo(orphan.record.without_teardown())?;
            for (lease, cause) in self.release_all(&record, &self.cx) {
                self.cx
                    .warn(format!("{cause}; {} is now yours to release", lease.id));
                fs::remove(&store::data_dir(&lease.id, &self.cx)?)?;
            }
            orphans.delete(&key)?;
            outcome = Ok(Removed {
                already_removed: true,
                ..Removed::of(&record, None, self)
            });
        }
        outcome
    }

    pub(super) fn refuse_held(&self, record: &Record) -> Result<()> {
        let name = &record.checkout.name;
        if Lock::is_held(&self.store.hold_file(name)) {
            return Err(
                err!(InUse, "`{name}` is in use by a live session").hint("End that session first.")
            );
        }
        Ok(())
    }
}

impl Operation<'_> {
    pub(super) fn forget(&self) -> Result<Removed> {
        let record = self.record();
        let mut outcome = Removed {
            removed: false,
            ..Removed::of(&record, None, self.engine)
        };
        self.release_resources(&record, &mut outcome)?;
        self.provider.forget(&record.checkout, &self.cx)?;
        fs::remove(&store::data_dir(&record.checkout.id, &self.cx)?)?;
        self.journal.delete()?;
        Ok(outcome)
    }
    fn check_and_remove(&self, request: &RemoveRequest) -> Result<Removed> {
        let (record, mut work) = (self.record(), self.inspect());
        self.cx.check_cancelled()?;
        refuse_locked(&record, &work)?;
        let keep_branch = request.keep_branch
            || (request.keep_unsaved_branch
                && (work.unsaved.commits > 0 || !work.unsaved.other.is_empty()));
        if keep_branch
            && work.unsaved.commits > 0
            && record.checkout.branch_origin == BranchOrigin::Own
        {
            let checkout = crate::Checkout {
                branch_origin: BranchOrigin::Existing,
                ..record.checkout.clone()
            };
            work = Engine::work_in(
                &*self.provider,
                &Record {
                    checkout,
                    ..record.clone()
                },
                &self.cx,
            );
        }
        if !request.discard && !work.unsaved.is_empty() {
            if record.state == State::Removing {
                self.finish(State::Ready)?;
            }
            return Err(refusal(&record, work.unsaved));
        }
        self.tear_down(Removal {
            discard: request.discard,
            keep_branch,
            ..Removal::of(&record, work)
        })
    }
}

pub(super) fn refuse_locked(record: &Record, work: &Work) -> Result<()> {
    match &work.locked {
        Some(reason) => Err(err!(
            InUse,
            "`{}` stays as it is, since {reason}",
            record.checkout.name
        )
        .hint("Do that, then run the command again.")),
        None => Ok(()),
    }
}

fn refusal(record: &Record, unsaved: Unsaved) -> Error {
    let name = &record.checkout.name;
    let more = |shown: usize, all: usize| {
        (all > shown && shown > 0).then(|| format!("... and {} more", all - shown))
    };
    let files = unsaved
        .files
        .iter()
        .take(LISTED_FILES)
        .map(|file| crate::text::printable(file))
        .chain(more(LISTED_FILES, unsaved.files.len()));
    let lines = files
        .chain(unsaved.log.iter().cloned())
        .chain(more(unsaved.log.len(), unsaved.commits));
    let error = err!(
        UnsavedWork,
        "`{name}` has unsaved work: {}{}",
        unsaved.summary(),
        lines.map(|line| format!("\n  {line}")).collect::<String>()
    );
    let hint = format!(
        "Commit and push or merge it, or run `ramet remove --discard {name}`; `ramet restore {name}` can undo that."
    );
    Error {
        unsaved: Some(Box::new(unsaved)),
        ..error.hint(hint)
    }
}
