//! `remove`: the checks that come before a teardown.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::engine::Engine;
use super::locked::LockedWorktree;
use super::records::refuse_locked;
use super::removed::Removed;
use super::{gc, reserve};
use crate::store::{Phase, Teardown, TeardownStep};
use crate::sys::fs;
use crate::{BranchOrigin, Checkout, Error, Name, Result, Unsaved, Work, err, text};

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

    /// A request to remove it even with unsaved work.
    pub fn discarding(name: impl Into<String>) -> Self {
        Self {
            discard: true,
            ..Self::named(name)
        }
    }
}

impl Engine {
    /// Refuses unsaved work before anything is torn down. Whatever is removed can be restored.
    pub fn remove(&self, request: &RemoveRequest) -> Result<Removed> {
        let Some(found) = self.records().find(&request.name)? else {
            return already_removed(self, &request.name);
        };
        reserve::give_up_if_full(self);
        let (lock, Some(record)) = self.records().lock(&found.checkout.name)? else {
            return already_removed(self, &request.name);
        };
        // Settings that cannot be read may name a teardown hook, so they stop the removal.
        self.settings()?;
        self.holds().refuse_held(&record.checkout.name)?;
        let worktree = LockedWorktree::begin_approved(self, lock, record)?;
        let removed = match worktree.record().phase {
            Phase::RollingBack(killed) | Phase::Removing(killed)
                if killed.step == TeardownStep::Dismantling =>
            {
                worktree.tear_down(killed)
            }
            Phase::Creating | Phase::RollingBack(_) => worktree.roll_back_killed(),
            _ => worktree.check_and_remove(request),
        };
        gc::schedule_sweep(self);
        removed
    }
}

/// Removing a worktree twice succeeds, but a name that never was one is an error.
fn already_removed(engine: &Engine, target: &str) -> Result<Removed> {
    let path = fs::resolve(&engine.cx.cwd().join(target));
    let removed = match engine.trash().latest(target)? {
        Some(entry) => Removed::of(&entry.record.checkout),
        None if engine.store.was_removed(target.as_ref()) || engine.store.was_removed(&path) => {
            Removed {
                name: target.into(),
                removed: true,
                ..Removed::default()
            }
        }
        None => return Err(engine.records().not_found(target)),
    };
    Ok(Removed {
        already_removed: true,
        ..removed
    })
}

impl LockedWorktree<'_> {
    fn check_and_remove(&self, request: &RemoveRequest) -> Result<Removed> {
        let record = self.record();
        if self.capabilities().identity.is_replaced(&record.checkout) {
            let path = record.checkout.path.display();
            self.cx.warn(format!(
                "{path} is another repository now. It stays, and only ramet's record goes"
            ));
            return self.forget();
        }
        let mut work = self.inspect();
        self.cx.check_cancelled()?;
        refuse_locked(&record, &work)?;

        let may_lose_commits = work.unsaved.commits > 0 || !work.unsaved.other.is_empty();
        let keep_branch = request.keep_branch || (request.keep_unsaved_branch && may_lose_commits);
        if keep_branch
            && work.unsaved.commits > 0
            && record.checkout.branch_origin == BranchOrigin::Own
        {
            work = self.inspect_with_branch_kept(&record.checkout);
        }
        if !request.discard && !work.unsaved.is_empty() {
            // An earlier removal was killed before it touched anything, and is called off.
            if matches!(record.phase, Phase::Removing(_)) {
                self.finish(Phase::Ready)?;
            }
            return Err(refusal(&record.checkout.name, work.unsaved));
        }
        self.tear_down(Teardown {
            discard: request.discard,
            keep_branch,
            ..Teardown::saving(&record, work)
        })
    }

    /// Commits on a branch that stays are not lost.
    fn inspect_with_branch_kept(&self, checkout: &Checkout) -> Work {
        let checkout = Checkout {
            branch_origin: BranchOrigin::Existing,
            ..checkout.clone()
        };
        self.provider
            .inspect(&checkout, &self.cx)
            .unwrap_or_else(Work::unverifiable)
    }
}

/// The error that lists the unsaved work.
fn refusal(name: &Name, unsaved: Unsaved) -> Error {
    let mut lines = vec![unsaved.summary()];
    let mut list = |shown: Vec<String>, total: usize| {
        let hidden = total.saturating_sub(shown.len());
        let is_cut = !shown.is_empty() && hidden > 0;
        lines.extend(shown);
        if is_cut {
            lines.push(format!("... and {hidden} more"));
        }
    };
    let first_files = unsaved.files.iter().take(LISTED_FILES);
    list(
        first_files.map(|file| text::printable(file)).collect(),
        unsaved.files.len(),
    );
    list(unsaved.log.clone(), unsaved.commits);

    let mut error = err!(UnsavedWork, "`{name}` has unsaved work: {}", lines.join("\n  ")).hint(format!(
        "Commit and push or merge it, or run `ramet remove --discard {name}`; `ramet restore {name}` can undo that."
    ));
    error.unsaved = Some(Box::new(unsaved));
    error
}
