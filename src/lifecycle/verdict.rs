//! Whether `gc` removes one worktree, and why.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::engine::Engine;
use super::locked::LockedWorktree;
use super::recovery;
use super::removed::Removed;
use crate::provider::Removes;
use crate::store::{Lifetime, Phase, Record, Teardown};
use crate::sys::fs::{self, Lock};
use crate::sys::process::{self, Mark};
use crate::{Name, Result, State, text};

/// A directory may be on a disk that is not mounted at the moment, or have moved with its project. It
/// counts as gone only after this long.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    User,
    /// The automatic sweep, which nobody is watching.
    Sweep,
}

/// What became of a worktree, or would in a dry run, with the reason.
pub(super) enum Verdict {
    Kept(String),
    Removed(String),
}

fn kept(reason: impl Into<String>) -> Result<Verdict> {
    Ok(Verdict::Kept(reason.into()))
}

fn removed(reason: impl Into<String>) -> Result<Verdict> {
    Ok(Verdict::Removed(reason.into()))
}

pub(super) struct Judge<'a> {
    pub engine: &'a Engine,
    pub trigger: Trigger,
    pub dry_run: bool,
    pub removes_merged: bool,
    /// All of the project's worktrees.
    pub records: &'a [Record],
    /// What processes have open. It is read only if some worktree is about to go.
    pub paths_in_use: std::cell::OnceCell<Result<Vec<PathBuf>>>,
}

impl Judge<'_> {
    /// Decides about one worktree and, unless this is a dry run, acts on that.
    pub fn decide(&self, name: &Name) -> Result<Verdict> {
        let engine = self.engine;
        let Some(lock) = Lock::try_acquire(&engine.store.worktree_lock_file(name))? else {
            return kept("another ramet is busy with it");
        };
        let Some(record) = engine.store.record(name)? else {
            return removed("it was removed meanwhile");
        };
        if engine.holds().is_held(name) {
            return kept("a live session holds it");
        }
        match record.state() {
            State::Creating | State::Removing => self.interrupted(lock, record),
            State::Missing => self.missing(lock, record),
            State::Left => kept("its remove hook left it; `ramet remove` tries again"),
            State::Ready | State::Failed if !engine.project.root.is_dir() => {
                self.stranded(lock, record)
            }
            State::Ready | State::Failed => self.present(lock, record),
        }
    }

    fn interrupted(&self, lock: Lock, record: Record) -> Result<Verdict> {
        const REASON: &str = "it was interrupted";
        if self.dry_run {
            return match record.phase {
                Phase::Restoring => kept(REASON),
                _ => removed(REASON),
            };
        }
        match recovery::recover(self.engine, lock, record)? {
            (_, Some(record)) => kept(format!("{REASON}, and is now {}", record.phase.state())),
            (_, None) => removed(REASON),
        }
    }

    /// A worktree whose directory was deleted by hand.
    fn missing(&self, lock: Lock, record: Record) -> Result<Verdict> {
        let worktree = LockedWorktree::begin_approved(self.engine, lock, record)?;
        let record = worktree.record();
        let work = worktree.inspect();
        if let Some(reason) = work.locked {
            return kept(reason);
        }
        if let Some(path) = worktree
            .capabilities()
            .identity
            .moved_to(&record.checkout, &self.engine.cx)
        {
            return kept(format!(
                "it was moved to {}; `ramet doctor --fix` follows it",
                path.display()
            ));
        }
        let is_doubtful = self.trigger == Trigger::Sweep || !self.engine.project.root.is_dir();
        if is_doubtful && !self.has_been_gone_for_long(&worktree)? {
            return kept("its directory has been gone for less than a day");
        }
        if self.trigger == Trigger::Sweep && worktree.capabilities().removes != Removes::Always {
            worktree.keep_data(&record, &record.checkout.id, &mut Removed::default())?;
            worktree.journal.note(|record| record.resources.clear());
            worktree.finish(record.phase)?;
            return kept("only `ramet gc` fires the remove hook for a directory that is gone");
        }
        let keep_branch = !work.unsaved.is_empty();
        if !self.dry_run {
            worktree.tear_down(Teardown {
                keep_branch,
                ..Teardown::saving(&record, work)
            })?;
        }
        if keep_branch && worktree.capabilities().runs_user_code {
            removed("its directory is gone; `ramet restore` has all its commits")
        } else if keep_branch {
            removed(
                "its directory is gone; its branch stays, and `ramet restore` has all its commits",
            )
        } else {
            removed("its directory is gone")
        }
    }

    /// A worktree that has outlived its project. Nothing can tell its work from the rest, so its files stay.
    fn stranded(&self, lock: Lock, record: Record) -> Result<Verdict> {
        let worktree = LockedWorktree::begin_approved(self.engine, lock, record)?;
        if !self.has_been_gone_for_long(&worktree)? {
            return kept("its project has been gone for less than a day");
        }
        if self.is_in_use(&worktree.record())? {
            return kept("a process is using it");
        }
        if !self.dry_run {
            worktree.forget()?;
        }
        removed("its project is gone; its resources are released, and its folder is left")
    }

    /// A worktree that is whole. It goes only if it is due or merged, and nothing would be lost.
    fn present(&self, lock: Lock, mut record: Record) -> Result<Verdict> {
        let due = self.reason_to_expire(&record)?;
        if !self.dry_run && record.missing_since.take().is_some() {
            self.engine
                .store
                .worktrees()
                .put(&record.checkout.name.key(), &record)?;
        }
        if due.is_none() && !self.removes_merged {
            return match record.lifetime {
                Lifetime::Lasting => kept("it is not ephemeral"),
                Lifetime::UntilIdle | Lifetime::Until(_) => kept("it is not due yet"),
            };
        }

        let worktree = LockedWorktree::begin_approved(self.engine, lock, record)?;
        let record = worktree.record();
        let work = worktree.inspect();
        if !work.unsaved.is_empty() {
            return kept(format!("it has unsaved work: {}", work.unsaved.summary()));
        }
        let reason = match due {
            Some(reason) => reason,
            None if work.merged => "its commits are merged",
            None => return kept("it has no merged commits of its own"),
        };
        if let Some(reason) = work.locked {
            return kept(reason);
        }
        if self.is_in_use(&record)? {
            return kept("a process is using it");
        }
        if worktree.capabilities().removes == Removes::Never {
            return kept("it has no remove hook");
        }
        if !self.dry_run {
            let report = worktree.tear_down(Teardown {
                discard: false,
                ..Teardown::saving(&record, work)
            })?;
            if let Some(error) = report.error {
                return Err(error);
            }
        }
        removed(reason)
    }

    fn reason_to_expire(&self, record: &Record) -> Result<Option<&'static str>> {
        if record.run.is_unfinished() {
            return Ok(Some("the run that made it was interrupted"));
        }
        Ok(match record.lifetime {
            Lifetime::Lasting => None,
            Lifetime::Until(expiry) => {
                (expiry <= SystemTime::now()).then_some("its --ttl has passed")
            }
            Lifetime::UntilIdle => {
                let idle = text::age(self.engine.records().last_used(record)?);
                let is_stale = idle >= self.engine.settings()?.worktree.stale_after.0;
                is_stale.then_some("it is ephemeral and idle")
            }
        })
    }

    /// Whether [`BENEFIT_OF_DOUBT`] is used up. The first call starts that clock.
    fn has_been_gone_for_long(&self, worktree: &LockedWorktree) -> Result<bool> {
        let record = worktree.record();
        let since = record.missing_since.unwrap_or_else(SystemTime::now);
        if text::age(since) >= BENEFIT_OF_DOUBT {
            return Ok(true);
        }
        if !self.dry_run {
            worktree
                .journal
                .note(|record| record.missing_since = Some(since));
            worktree.finish(record.phase)?;
        }
        Ok(false)
    }

    fn is_in_use(&self, record: &Record) -> Result<bool> {
        let paths = self.paths_in_use.get_or_init(|| self.find_paths_in_use());
        let paths = paths.as_ref().map_err(Clone::clone)?;
        Ok(paths
            .iter()
            .any(|path| path.starts_with(&record.checkout.path)))
    }

    /// A worktree's own services do not count as using it, nor does what a killed run has left.
    fn find_paths_in_use(&self) -> Result<Vec<PathBuf>> {
        let mut ignored = Vec::new();
        for record in self.records {
            ignored.extend(
                record
                    .resources
                    .iter()
                    .map(|lease| Mark::service(&lease.id)),
            );
            // It is read again, since the run may have finished meanwhile.
            if self.engine.holds().is_abandoned(record)
                && let Some(record) = self.engine.store.record(&record.checkout.name)?
            {
                ignored.extend(record.run.mark().map(Mark::operation));
            }
        }
        let mut paths = process::directories_in_use(&ignored)?;
        paths.push(fs::resolve(self.engine.cx.cwd()));
        Ok(paths)
    }
}
