//! `gc`, and the light version of it that runs by itself.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::remove::Removed;
use super::show::state_of;
use super::{Engine, Operation};
use crate::fs::{self, Lock};
use crate::model::State;
use crate::process::{Mark, directories_in_use};
use crate::resource::{self, Collection};
use crate::store::{self, Orphan, Record, Removal};
use crate::text::age;
use crate::{JobKind, Result};

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GcRequest {
    /// Change nothing, and give a reason for each worktree.
    pub dry_run: bool,
    /// Also remove named worktrees whose commits are merged.
    pub merged: bool,
    /// Free the trash now.
    pub empty_trash: bool,
    /// Also drop the expired databases that any machine left on the project's servers.
    pub server: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GcReport {
    pub worktrees: Vec<GcItem>,
    /// What else went: trash, spares, resources, templates.
    pub freed: Vec<String>,
    /// What could not be done.
    pub failures: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GcItem {
    pub name: String,
    /// Or would be, in a dry run.
    pub removed: bool,
    pub reason: String,
}

struct Collector<'a, F> {
    engine: &'a Engine,
    request: &'a GcRequest,
    /// The automatic sweep, which nobody is watching.
    light: bool,
    busy: LazyLock<Result<Vec<PathBuf>>, F>,
}

impl Engine {
    /// Never touches what is unsaved, unverifiable, in use, or not made by ramet.
    pub fn gc(&self, request: &GcRequest) -> Result<GcReport> {
        self.collect(request, false)
    }

    /// The same for every project that ramet has records of. One that fails does not stop the others.
    pub fn gc_all(request: &GcRequest, cx: &crate::Context) -> Result<GcReport> {
        let mut all = GcReport::default();
        for engine in Self::all(cx)? {
            match engine.gc(request) {
                Ok(report) => {
                    all.worktrees.extend(report.worktrees);
                    all.freed.extend(report.freed);
                    all.failures.extend(report.failures);
                }
                Err(error) => all.add(Err(error.during(engine.project.root.display()))),
            }
        }
        Ok(all)
    }

    pub(super) fn sweep(&self) -> Result<()> {
        self.collect(&GcRequest::default(), true).map(drop)
    }

    /// A project's first use only starts the clock.
    pub(super) fn schedule_sweep(&self) {
        let stamp = self.store.stamp_file("swept");
        let is_due = fs::exists(&stamp);
        if !fs::touched_within(&stamp, DAY) && fs::touch(&stamp).is_ok() && is_due {
            self.defer(JobKind::Sweep);
        }
    }

    fn collect(&self, request: &GcRequest, light: bool) -> Result<GcReport> {
        let settings = if request.server {
            self.approved_settings()?
        } else {
            self.settings()?
        };
        let (records, damaged) = self.store.worktrees().all()?;
        let mut report = GcReport {
            failures: damaged.into_iter().map(|error| error.message).collect(),
            ..GcReport::default()
        };
        // A worktree's own services do not make it busy, nor does what a killed run has left.
        let orphans = records
            .iter()
            .filter(|record| self.is_abandoned(record))
            .flat_map(|record| &record.runner);
        let services: Vec<Mark> = records
            .iter()
            .flat_map(|record| &record.resources)
            .map(|lease| Mark::service(&lease.id))
            .chain(orphans.map(|mark| Mark::operation(mark)))
            .collect();
        let collector = Collector {
            engine: self,
            request,
            light,
            busy: LazyLock::new(|| {
                Ok([
                    directories_in_use(&services)?,
                    vec![fs::resolve(self.cx.cwd())],
                ]
                .concat())
            }),
        };
        for record in &records {
            self.cx.check_cancelled()?;
            let name = record.checkout.name.to_string();
            let (removed, reason) = collector.worktree(record).unwrap_or_else(|error| {
                report.failures.push(format!("{name}: {error}"));
                (false, error.message)
            });
            report.worktrees.push(GcItem {
                name,
                removed,
                reason,
            });
        }

        self.collect_orphans(request.dry_run, &mut report)?;
        for (entry, result) in self.collect_trash(request, light)? {
            report.add(
                result.map(|()| vec![format!("the trash of `{}`", entry.record.checkout.name)]),
            );
        }
        let leases: Vec<_> = self
            .records()
            .into_iter()
            .flat_map(|record| record.resources)
            .collect();
        let servers = settings
            .resources
            .values()
            .filter(|_| request.server)
            .collect();
        let unused_for = if light { 7 * DAY } else { Duration::ZERO };
        let collection = Collection {
            sources: self.sources(&settings.env),
            leases: &leases,
            unused_for,
            servers,

            dry_run: request.dry_run,
            cx: &self.cx,
        };
        for resource in resource::all_built_in()
            .into_iter()
            .chain(self.resource_types.iter().map(|resource| &**resource))
        {
            report.add(resource.collect(&collection));
        }
        if !request.dry_run {
            report.add(self.expire_spares());
            report.add(self.collect_sessions());
            report.add(self.store.clear_debris().map(|()| Vec::new()));
        }
        Ok(report)
    }

    fn collect_orphans(&self, dry_run: bool, report: &mut GcReport) -> Result<()> {
        let orphans = self.store.orphans();
        for key in orphans.keys()? {
            let release = || {
                let _lock = self.store.lock("orphans", &self.cx)?;
                let Some(Orphan { record }) = orphans.get(&key)? else {
                    return Ok(Vec::new());
                };
                let record = self.approve_undo(record.without_teardown())?;
                let names = record
                    .resources
                    .iter()
                    .map(|lease| {
                        format!(
                            "the resource `{}` of `{}`",
                            lease.name, record.checkout.name
                        )
                    })
                    .collect();
                if !dry_run {
                    self.release_all(&record, &self.cx)
                        .pop()
                        .map_or(Ok(()), |(_, cause)| Err(cause))?;
                    if self
                        .store
                        .record(&record.checkout.name)?
                        .is_none_or(|live| live.checkout.id != record.checkout.id)
                    {
                        fs::remove(&store::data_dir(&record.checkout.id, &self.cx)?)?;
                    }
                    orphans.delete(&key)?;
                }
                Ok(names)
            };
            report.add(release());
        }
        Ok(())
    }
}

impl GcReport {
    fn add(&mut self, result: Result<Vec<String>>) {
        match result {
            Ok(freed) => self.freed.extend(freed),
            Err(error) => self.failures.push(error.message),
        }
    }
}

/// Whether the worktree went, and why or why not.
type Verdict = (bool, String);

fn kept(reason: impl Into<String>) -> Result<Verdict> {
    Ok((false, reason.into()))
}

impl<F: FnOnce() -> Result<Vec<PathBuf>>> Collector<'_, F> {
    fn worktree(&self, listed: &Record) -> Result<Verdict> {
        let (engine, name) = (self.engine, &listed.checkout.name);
        let Some(lock) = Lock::try_acquire(&engine.store.worktree_lock_file(name))? else {
            return kept("another ramet is busy with it");
        };
        let Some(record) = engine.store.record(name)? else {
            return Ok((true, "it was removed meanwhile".into()));
        };
        if engine.refuse_held(&record).is_err() {
            return kept("a live session holds it");
        }
        match state_of(&record) {
            State::Creating | State::Removing if self.request.dry_run => Ok((
                !record.handed_out || record.removal.is_some(),
                "it was interrupted".into(),
            )),
            State::Creating | State::Removing => match engine.recover(lock, record)?.1 {
                None => Ok((true, "it was interrupted".into())),
                Some(record) => kept(format!("it was interrupted, and is now {}", record.state)),
            },
            State::Missing => self.missing(lock, record),
            State::Left => kept("its remove hook left it; `ramet remove` tries again"),
            State::Ready | State::Failed if !engine.project.root.is_dir() => {
                self.stranded(lock, record)
            }
            State::Ready | State::Failed => self.present(lock, record),
        }
    }

    fn missing(&self, lock: Lock, record: Record) -> Result<Verdict> {
        let operation = self.engine.begin(lock, self.engine.approve_undo(record)?)?;
        let (record, work) = (operation.record(), operation.inspect());
        if let Some(reason) = work.locked {
            return kept(reason);
        }
        // It may be on a disk that is not mounted at the moment, or have moved with its project.
        let is_doubtful = self.light || !self.engine.project.root.is_dir();
        if is_doubtful && !self.has_been_gone_for_a_day(&operation)? {
            return kept("its directory has been gone for less than a day");
        }
        if self.light && record.checkout.hook_based {
            operation.release_resources(&record, &mut Removed::default())?;
            operation.journal.note(|record| record.resources.clear());
            operation.finish(record.state)?;
            return kept("only `ramet gc` fires the remove hook for a directory that is gone");
        }
        let keep_branch = !work.unsaved.is_empty();
        if !self.request.dry_run {
            operation.tear_down(Removal {
                keep_branch,
                ..Removal::of(&record, work)
            })?;
        }
        Ok((
            true,
            format!(
                "its directory is gone{}",
                if keep_branch {
                    "; its branch stays, and `ramet restore` has all its commits"
                } else {
                    ""
                }
            ),
        ))
    }

    /// Starts the clock if it is not running.
    fn has_been_gone_for_a_day(&self, operation: &Operation) -> Result<bool> {
        let record = operation.record();
        if record.missing_since.is_some_and(|since| age(since) >= DAY) {
            return Ok(true);
        }
        if !self.request.dry_run {
            let since = record.missing_since.unwrap_or_else(SystemTime::now);
            operation
                .journal
                .note(|record| record.missing_since = Some(since));
            operation.finish(record.state)?;
        }
        Ok(false)
    }

    /// A worktree that has outlived its project. Nothing can tell its work from the rest, so its files stay.
    fn stranded(&self, lock: Lock, record: Record) -> Result<Verdict> {
        let operation = self.engine.begin(lock, self.engine.approve_undo(record)?)?;
        if !self.has_been_gone_for_a_day(&operation)? {
            return kept("its project has been gone for less than a day");
        }
        if self.is_in_use(&operation.record())? {
            return kept("a process is using it");
        }
        if !self.request.dry_run {
            operation.forget()?;
        }
        Ok((
            true,
            "its project is gone; its resources are released, and its folder is left".into(),
        ))
    }

    fn is_in_use(&self, record: &Record) -> Result<bool> {
        let busy = self.busy.as_ref().map_err(Clone::clone)?;
        Ok(busy
            .iter()
            .any(|dir| dir.starts_with(&record.checkout.path)))
    }

    fn present(&self, lock: Lock, record: Record) -> Result<Verdict> {
        let engine = self.engine;
        let due = self.expiry(&record)?;
        if record.missing_since.is_some() && !self.request.dry_run {
            engine.store.worktrees().put(
                &record.checkout.name.key(),
                &Record {
                    missing_since: None,
                    ..record.clone()
                },
            )?;
        }
        if due.is_none() && !self.request.merged {
            return kept(if record.ephemeral {
                "it is not due yet"
            } else {
                "it is not ephemeral"
            });
        }
        let operation = engine.begin(lock, engine.approve_undo(record)?)?;
        let (record, work) = (operation.record(), operation.inspect());
        if !work.unsaved.is_empty() {
            return kept(format!("it has unsaved work: {}", work.unsaved.summary()));
        }
        let Some(reason) = due.or(work.merged.then_some("its commits are merged")) else {
            return kept("it has no merged commits of its own");
        };
        if let Some(reason) = work.locked {
            return kept(reason);
        }
        if self.is_in_use(&record)? {
            return kept("a process is using it");
        }
        if !operation.provider.can_remove() {
            return kept("it has no remove hook");
        }
        let removed = (!self.request.dry_run)
            .then(|| {
                operation.tear_down(Removal {
                    discard: false,
                    ..Removal::of(&record, work)
                })
            })
            .transpose()?;
        removed
            .and_then(|removed| removed.error)
            .map_or(Ok((true, reason.into())), Err)
    }

    fn expiry(&self, record: &Record) -> Result<Option<&'static str>> {
        let used = [
            self.engine.used_stamp(record)?,
            record.checkout.path.clone(),
        ]
        .into_iter()
        .filter_map(|path| fs::modified(&path));
        let idle = age(used
            .chain([record.created_at])
            .max()
            .unwrap_or(record.created_at));
        Ok(match record.expires_at {
            _ if record.provisional => Some("the run that made it was interrupted"),
            Some(expiry) => (expiry <= SystemTime::now()).then_some("its --ttl has passed"),
            None => (record.ephemeral && idle >= self.engine.settings()?.worktree.stale_after.0)
                .then_some("it is ephemeral and idle"),
        })
    }
}
