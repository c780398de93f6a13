//! Finds a worktree's record by its name or path, and locks it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::engine::Engine;
use crate::store::{self, Record, Store};
use crate::sys::fs::{self, Lock};
use crate::sys::process::OPERATION;
use crate::{Checkout, Context, Error, Name, Result, State, Work, err, text};

/// A name this close to an existing one is taken for a slip of the finger.
const MOST_TYPOS: usize = 2;

/// The records of one project's worktrees. A *target* is a worktree's name or its path.
pub(super) struct Records<'a> {
    engine: &'a Engine,
    store: &'a Store,
}

impl Engine {
    pub(super) fn records(&self) -> Records<'_> {
        Records {
            engine: self,
            store: &self.store,
        }
    }
}

impl Records<'_> {
    /// The records that can be read.
    pub fn all(&self) -> Vec<Record> {
        self.store.worktrees().all().unwrap_or_default()
    }

    /// The record of a target, if there is one. A target that could be neither a name nor a path is an error.
    pub fn find(&self, target: &str) -> Result<Option<Record>> {
        let name = Name::new(target);
        if let Ok(name) = &name
            && let Some(record) = self.store.record(name)?
            && record.checkout.name == *name
        {
            return Ok(Some(record));
        }
        let path = fs::resolve(&self.engine.cx.cwd().join(target));
        // The path may be that of another project's worktree.
        if let Some(found) = store::record_at(self.store.state(), &path)?
            && let Some(own) = self.store.record(&found.checkout.name)?
            && own.checkout.path == path
        {
            return Ok(Some(own));
        }
        let is_meant_as_a_path = target.contains('/') || path.is_dir();
        match name {
            Err(invalid) if !is_meant_as_a_path => Err(invalid),
            _ => Ok(None),
        }
    }

    /// The record of a target that must exist.
    pub fn get(&self, target: &str) -> Result<Record> {
        self.find(target)?.ok_or_else(|| self.not_found(target))
    }

    /// The same, where the default is the worktree that the call comes from.
    pub fn get_or_current(&self, target: Option<&str>) -> Result<Record> {
        let outside =
            || err!(Usage, "this is not a worktree").hint("Name one, or run `ramet list`.");
        match target {
            Some(target) => self.get(target),
            None => self.current()?.ok_or_else(outside),
        }
    }

    /// The record of a target that must be ready to work in.
    pub fn ready(&self, target: &str) -> Result<Record> {
        let record = self.get(target)?;
        if record.state() != State::Ready {
            return Err(not_ready(&record));
        }
        // Its provider may be a library's, which this program does not have.
        if let Ok(provider) = self.engine.provider_of(&record) {
            provider
                .capabilities()
                .identity
                .verify(&record.checkout, &self.engine.cx)?;
        }
        Ok(record)
    }

    /// The record of the worktree that the call comes from.
    pub fn current(&self) -> Result<Option<Record>> {
        store::record_at(self.store.state(), &self.engine.project.current)
    }

    pub fn not_found(&self, target: &str) -> Error {
        let project = self.engine.project.root.display();
        let error = err!(NotFound, "there is no worktree `{target}` in {project}");
        let records = self.all();
        let names = records.iter().map(|record| record.checkout.name.as_str());
        let typos =
            |name: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &target.to_lowercase());
        match text::nearest(target, names) {
            Some(near) if typos(near) <= MOST_TYPOS => {
                error.hint(format!("Did you mean `{near}`?"))
            }
            _ => error,
        }
    }

    /// Waits for a name's lock, and returns it with the record as it is then.
    pub fn lock(&self, name: &Name) -> Result<(Lock, Option<Record>)> {
        if self.is_called_by_a_hook_of(name)? {
            return Err(err!(
                InUse,
                "a hook of `{name}` asks ramet to change `{name}`, and would wait for itself"
            )
            .hint("Take that call out of the hook."));
        }
        let lock = self.store.lock_worktree(name, &self.engine.cx)?;
        Ok((lock, self.store.record(name)?))
    }

    /// The same for a target that must exist.
    pub fn lock_existing(&self, target: &str) -> Result<(Lock, Record)> {
        match self.lock(&self.get(target)?.checkout.name)? {
            (lock, Some(record)) => Ok((lock, record)),
            (_, None) => Err(self.not_found(target)),
        }
    }

    /// Whether an operation on this worktree is under way.
    pub fn is_locked(&self, name: &Name) -> bool {
        Lock::is_held(&self.store.worktree_lock_file(name))
    }

    fn is_called_by_a_hook_of(&self, name: &Name) -> Result<bool> {
        let Some(callers_mark) = self.engine.cx.var(OPERATION) else {
            return Ok(false);
        };
        let own_mark = self
            .store
            .record(name)?
            .and_then(|record| record.operation_mark);
        Ok(own_mark.is_some_and(|mark| callers_mark == mark.as_str()) && self.is_locked(name))
    }

    /// Keeps an ephemeral worktree from counting as idle.
    pub fn mark_used(&self, record: &Record) {
        if record.lifetime.is_ephemeral()
            && let Ok(stamp) = self.used_stamp(record)
        {
            let _ = fs::touch(&stamp);
        }
    }

    /// When a worktree was last handed out, or had an entry at its top changed.
    pub fn last_used(&self, record: &Record) -> Result<SystemTime> {
        let times = [
            fs::modified(&self.used_stamp(record)?),
            fs::modified(&record.checkout.path),
        ];
        Ok(times
            .into_iter()
            .flatten()
            .fold(record.created_at, SystemTime::max))
    }

    fn used_stamp(&self, record: &Record) -> Result<PathBuf> {
        Ok(store::data_dir(&record.checkout.id, &self.engine.cx)?.join("used"))
    }
}

/// The error for a worktree that is in no state for what was asked.
pub(super) fn not_ready(record: &Record) -> Error {
    let name = &record.checkout.name;
    let state = record.state();
    let hint = match state {
        State::Failed => {
            format!("`ramet logs {name}` shows why, and `ramet setup {name}` continues.")
        }
        State::Left => format!(
            "Its remove hook left it. Run `ramet remove {name}` again, or `ramet forget {name}`."
        ),
        _ => format!("`ramet new {name}` waits for it, or repairs it."),
    };
    err!(
        NotReady,
        "the worktree `{name}` is not ready: its state is `{state}`"
    )
    .hint(hint)
}

/// The innermost worktree, of any project, that holds this resolved path. It reads no settings.
pub(crate) fn checkout_holding(path: &Path, cx: &Context) -> Option<Checkout> {
    Some(store::record_holding(&cx.state_dir().ok()?, path)?.checkout)
}

/// Fails if the version control system was told to keep the worktree.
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
