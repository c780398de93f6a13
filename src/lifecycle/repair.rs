//! What is wrong with a project's records, and mending what can be mended without any risk.

use std::path::PathBuf;
use std::sync::Arc;

use super::engine::Engine;
use super::leases::Leases;
use super::mirror::Lost;
use super::records::not_ready;
use super::{applying, audit, recovery, relocation};
use crate::provider::Provider;
use crate::resource::{Category, Census};
use crate::store::{self, Journal, Record};
use crate::sys::fs;
use crate::{Checkout, Code, Error, Name, Result, ServiceState, ServiceStatus, State, err, text};

pub(crate) enum Problem {
    /// The user must act, as the error's hint says.
    Lasting(Error),
    Mendable {
        description: String,
        mend: Mend,
    },
}

pub(crate) enum Mend {
    /// Files the records under the project's new place.
    FollowProject { old_root: PathBuf },
    /// Records where a worktree is now.
    FollowWorktree { name: Name, path: PathBuf },
    /// Finishes or undoes an operation that was killed in this state.
    Recover { name: Name, state: State },
    /// Renames a damaged record.
    SetAside { key: String },
    /// Takes a record back from the mirror.
    FindAgain(Box<Lost>),
    /// Undoes an `apply` that was killed.
    UndoApply,
}

pub(crate) struct Repairs<'a> {
    engine: &'a Engine,
}

impl Engine {
    pub(crate) fn repairs(&self) -> Repairs<'_> {
        Repairs { engine: self }
    }
}

impl Repairs<'_> {
    /// Mend this before asking for [`Self::record_problems`]: until then the records are filed elsewhere.
    pub fn moved_project(&self) -> Result<Option<Problem>> {
        let problem = |old_root: PathBuf| Problem::Mendable {
            description: format!("the project has moved here from {}", old_root.display()),
            mend: Mend::FollowProject { old_root },
        };
        Ok(relocation::former_root(self.engine)?.map(problem))
    }

    /// What is on disk without a record. Ask after [`Self::moved_project`], whose records are fuller.
    pub fn lost_records(&self) -> Result<Vec<Problem>> {
        let problem = |lost: Lost| {
            let description = match &lost {
                Lost::Worktree(record) => format!(
                    "the worktree `{}` has lost its record",
                    record.checkout.name
                ),
                Lost::Removal(entry) => format!(
                    "the trash of `{}` has lost its record",
                    entry.record.checkout.name
                ),
            };
            Problem::Mendable {
                description,
                mend: Mend::FindAgain(Box::new(lost)),
            }
        };
        Ok(self
            .engine
            .mirror()
            .lost()?
            .into_iter()
            .map(problem)
            .collect())
    }

    pub fn record_problems(&self) -> Result<Vec<Problem>> {
        let store = &self.engine.store;
        let mut problems = Vec::new();
        if applying::was_killed(self.engine) {
            problems.push(Problem::Mendable {
                description: "an `apply` was interrupted, and the main checkout may have a part of it".into(),
                mend: Mend::UndoApply,
            });
        }
        for key in store.worktrees().keys()? {
            match store.worktrees().get(&key) {
                Ok(Some(record)) => problems.extend(self.problems_of(&record)),
                Ok(None) => {}
                Err(error) if error.code == Code::DamagedRecord => {
                    problems.push(Problem::Mendable {
                        description: error.message,
                        mend: Mend::SetAside { key },
                    });
                }
                Err(error) => problems.push(Problem::Lasting(error)),
            }
        }
        Ok(problems)
    }

    /// What removals have left. Ask after mending, which may add to it.
    pub fn leftover_problems(&self) -> Result<Vec<Problem>> {
        let store = &self.engine.store;
        let mut problems = Vec::new();
        let orphans = store.orphans().scan()?;
        for error in store
            .trash()
            .scan()?
            .damaged
            .into_iter()
            .chain(orphans.damaged)
            .chain(store.kept().scan()?.damaged)
        {
            let hint = "Mend or delete that file. What it describes is never deleted meanwhile.";
            problems.push(Problem::Lasting(error.hint(hint)));
        }
        for orphan in orphans.readable {
            let name = orphan.record.checkout.name;
            let error = err!(
                ResourceFailed,
                "resources of the removed `{name}` are not released yet"
            );
            problems.push(Problem::Lasting(error.hint("Run `ramet gc`.")));
        }
        Ok(problems)
    }

    fn problems_of(&self, record: &Record) -> Vec<Problem> {
        let name = record.checkout.name.clone();
        match record.state() {
            State::Creating | State::Removing if self.engine.records().is_locked(&name) => {
                Vec::new()
            }
            state @ (State::Creating | State::Removing) => vec![Problem::Mendable {
                description: format!("`{name}` was interrupted while {state}"),
                mend: Mend::Recover { name, state },
            }],
            State::Missing => vec![self.problem_of_missing(record)],
            State::Failed | State::Left => vec![Problem::Lasting(not_ready(record))],
            State::Ready => self
                .faults_of_ready(record)
                .into_iter()
                .map(Problem::Lasting)
                .collect(),
        }
    }

    fn problem_of_missing(&self, record: &Record) -> Problem {
        let name = record.checkout.name.clone();
        if let Ok(provider) = self.engine.provider_of(record)
            && let Some(path) = provider
                .capabilities()
                .identity
                .moved_to(&record.checkout, &self.engine.cx)
        {
            return Problem::Mendable {
                description: format!("`{name}` was moved to {}", path.display()),
                mend: Mend::FollowWorktree { name, path },
            };
        }
        if let Some(mount) = record.absent_disk() {
            let error = err!(NotReady, "the disk that holds `{name}` is not mounted");
            return Problem::Lasting(error.hint(format!("Mount it at {}.", mount.display())));
        }
        let hint =
            format!("`ramet new {name}` makes it again, and `ramet gc` releases its resources.");
        Problem::Lasting(err!(NotReady, "the directory of `{name}` is gone").hint(hint))
    }

    fn faults_of_ready(&self, record: &Record) -> Vec<Error> {
        let engine = self.engine;
        let name = &record.checkout.name;
        let verify = |provider: Arc<dyn Provider>| {
            provider
                .capabilities()
                .identity
                .verify(&record.checkout, &engine.cx)
        };
        let mut faults = Vec::from_iter(engine.provider_of(record).and_then(verify).err());
        match audit::in_full(engine, record) {
            Ok(audit) => faults.extend(
                audit
                    .findings
                    .iter()
                    .map(|leak| err!(InUse, "in `{name}`, {leak}").hint(&leak.fix)),
            ),
            Err(error) => faults.push(error),
        }
        let leases = Leases::new(engine, record, &engine.cx);
        for ServiceStatus {
            name: service,
            state,
        } in leases.services(&Census::default())
        {
            if state == ServiceState::Down {
                let fault = err!(
                    ResourceFailed,
                    "the service `{service}` of `{name}` is down"
                );
                faults.push(fault.hint(format!("Run `ramet start {name}`.")));
            }
        }
        for lease in &record.resources {
            // Nothing need listen on a port.
            let must_be_alive = engine.resource_types().category_of(&lease.settings.kind)
                != Category::Port
                && !leases.runners().contains(&lease);
            if must_be_alive && leases.is_alive(lease) == Some(false) {
                let hint = format!("Start its server, or run `ramet setup {name}`.");
                faults.push(
                    err!(
                        ResourceFailed,
                        "the resource `{}` of `{name}` is down",
                        lease.name
                    )
                    .hint(hint),
                );
            }
        }
        faults
    }

    pub fn mend(&self, mend: Mend) -> Result<()> {
        let engine = self.engine;
        match mend {
            Mend::FollowProject { old_root } => relocation::move_records_from(engine, &old_root),
            Mend::FollowWorktree { name, path } => {
                let (lock, record) = engine.records().lock_existing(name.as_str())?;
                if record.state() != State::Missing {
                    return Ok(());
                }
                let moved = Checkout {
                    path,
                    ..record.checkout.clone()
                };
                let provider = engine.provider_of(&record)?;
                provider
                    .capabilities()
                    .identity
                    .relocate(&moved, &engine.cx)?;
                let journal = Journal::new(&engine.store, lock, record);
                journal.update(&engine.cx, |record| record.checkout = moved)?;
                engine.mirror().put_worktree(&journal.record());
                Ok(())
            }
            Mend::Recover { name, state } => {
                let (lock, record) = engine.records().lock_existing(name.as_str())?;
                if record.phase.state() == state {
                    recovery::recover(engine, lock, record)?;
                }
                Ok(())
            }
            Mend::SetAside { key } => self.set_aside(&key),
            Mend::FindAgain(lost) => engine.mirror().recover(*lost),
            Mend::UndoApply => applying::undo_killed(engine),
        }
    }

    /// The file is kept, since it may name a database. If the repository knows the worktree, that gets a new record.
    fn set_aside(&self, key: &str) -> Result<()> {
        let engine = self.engine;
        if engine.store.worktrees().get(key).is_ok() {
            // Another call has mended it meanwhile.
            return Ok(());
        }
        let file = engine.store.worktrees().file(key);
        let kept = file.with_extension(format!("damaged-{}", text::random_hex(2)));
        fs::rename(&file, &kept)?;
        engine.cx.warn(format!(
            "the damaged record is now {}; any resources that it names must be released by hand",
            kept.display()
        ));

        // With hooks, the worktree may be one that only they may remove.
        let has_no_hooks = engine
            .settings()
            .is_ok_and(|settings| settings.provider_hooks.create.is_empty());
        if has_no_hooks && let Some(path) = self.unrecorded_checkout(key)? {
            // The key has lost the name's letter case, and the folder has lost its slashes.
            let name = key.contains('+').then(|| key.replace('+', "/"));
            engine.adopt(&path, name.as_deref())?;
        }
        Ok(())
    }

    /// The checkout without a record whose registration is named after this key.
    fn unrecorded_checkout(&self, key: &str) -> Result<Option<PathBuf>> {
        let is_named_after_key = |registration: &str| {
            let (slug, _random_ending) = registration.rsplit_once('-').unwrap_or_default();
            slug.replace('+', "-")
                .eq_ignore_ascii_case(&key.replace('+', "-"))
        };
        let is_unrecorded = |path: &PathBuf| {
            path.is_dir()
                && !matches!(
                    store::record_at(self.engine.store.state(), path),
                    Ok(Some(_))
                )
        };
        let linked = self.engine.repository().linked_checkouts()?.into_iter();
        let named = linked.filter(|checkout| is_named_after_key(&checkout.registration));
        Ok(named
            .filter_map(|checkout| checkout.path)
            .find(is_unrecorded))
    }
}
