//! `gc`, and the *sweep*: a light version of it that runs by itself, at most daily.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::engine::Engine;
use super::registry::Registry;
use super::tidy::Tidying;
use super::verdict::{Judge, Trigger, Verdict};
use super::{applying, kept, orphans, reserve, snapshots, spares};
use crate::sys::fs;
use crate::{Context, JobKind, Result, resource};

const DAY: Duration = Duration::from_secs(86_400);
/// The sweep drops what a resource type keeps for the project only when it has been unused for this long.
const SWEEP_PATIENCE: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GcRequest {
    /// Change nothing, and give a reason for each worktree.
    pub dry_run: bool,
    /// Also remove named worktrees whose commits are merged.
    pub merged: bool,
    /// Free the trash now, and the data that is kept with it.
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

impl GcReport {
    fn add(&mut self, result: Result<Vec<String>>) {
        match result {
            Ok(freed) => self.freed.extend(freed),
            Err(error) => self.failures.push(error.message),
        }
    }
}

impl Engine {
    /// Never touches what is unsaved, unverifiable, in use, or not made by ramet.
    pub fn gc(&self, request: &GcRequest) -> Result<GcReport> {
        collect(self, request, Trigger::User)
    }
}

impl Registry {
    /// Runs `gc` for every project that ramet has records of. One that fails does not stop the others.
    pub fn gc_all(&self, request: &GcRequest, cx: &Context) -> Result<GcReport> {
        let mut all = GcReport::default();
        for engine in self.open_all(cx)? {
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
}

pub(super) fn sweep(engine: &Engine) -> Result<()> {
    collect(engine, &GcRequest::default(), Trigger::Sweep).map(drop)
}

/// Asks for a sweep if the last is a day old. A project's first use only starts the clock.
pub(super) fn schedule_sweep(engine: &Engine) {
    let stamp = engine.store.stamp_file("swept");
    if fs::touched_within(&stamp, DAY) {
        return;
    }
    let is_first_use = !fs::exists(&stamp);
    if fs::touch(&stamp).is_ok() && !is_first_use {
        engine.defer(JobKind::Sweep);
    }
}

fn collect(engine: &Engine, request: &GcRequest, trigger: Trigger) -> Result<GcReport> {
    let settings = if request.server {
        engine.approvals().settings()?
    } else {
        engine.settings()?
    };
    if !request.dry_run {
        reserve::give_up_if_full(engine);
    }
    let mut report = collect_worktrees(engine, request, trigger)?;
    // Not by the sweep: it changes the main checkout, which the user should see happen.
    if !request.dry_run && trigger == Trigger::User {
        report.add(applying::undo_killed(engine).map(|()| Vec::new()));
    }
    for key in engine.store.orphans().keys()? {
        report.add(orphans::release(engine, &key, request.dry_run));
    }

    let tidying = Tidying {
        empty: request.empty_trash,
        dry_run: request.dry_run,
        in_background: trigger == Trigger::Sweep,
    };
    for (name, purged) in engine.trash().collect(tidying)? {
        report.add(purged.map(|()| vec![format!("the trash of `{name}`")]));
    }

    let collecting = kept::Collecting {
        empty: request.empty_trash,
        dry_run: request.dry_run,
    };
    for freed in kept::collect(engine, collecting)? {
        report.add(freed);
    }
    if !request.dry_run {
        report.add(snapshots::settle_killed(engine).map(|()| Vec::new()));
        report.add(snapshots::tend(engine).map(|()| Vec::new()));
        report.add(spares::expire(engine));
    }

    let mut leases = kept::leases(engine)?;
    // Kept data needs no template.
    leases.iter_mut().for_each(|lease| lease.template = None);
    leases.extend(
        engine
            .records()
            .all()
            .into_iter()
            .flat_map(|record| record.resources),
    );
    let collection = resource::Collection {
        sources: engine.sources(&settings.env),
        leases: &leases,
        unused_for: if trigger == Trigger::Sweep {
            SWEEP_PATIENCE
        } else {
            Duration::ZERO
        },
        servers: if request.server {
            settings.resources.values().collect()
        } else {
            Vec::new()
        },
        dry_run: request.dry_run,
        cx: &engine.cx,
    };
    for resource in engine.resource_types().all() {
        report.add(resource.collect(&collection));
    }

    if !request.dry_run {
        report.add(delete_ended_sessions(engine).map(|()| Vec::new()));
        report.add(applying::expire_replaced(engine, request.empty_trash).map(|()| Vec::new()));
        report.add(fs::Scratch::clear_abandoned(&engine.cx).map(|()| Vec::new()));
        report.add(engine.store.clear_debris().map(|()| Vec::new()));
    }
    Ok(report)
}

fn collect_worktrees(engine: &Engine, request: &GcRequest, trigger: Trigger) -> Result<GcReport> {
    let scan = engine.store.worktrees().scan()?;
    let mut report = GcReport::default();
    report
        .failures
        .extend(scan.damaged.into_iter().map(|error| error.message));
    let judge = Judge {
        engine,
        trigger,
        dry_run: request.dry_run,
        removes_merged: request.merged,
        records: &scan.readable,
        paths_in_use: Default::default(),
    };
    for record in &scan.readable {
        engine.cx.check_cancelled()?;
        let name = &record.checkout.name;
        let verdict = judge.decide(name).unwrap_or_else(|error| {
            report.failures.push(format!("{name}: {error}"));
            Verdict::Kept(error.message)
        });
        let removed = matches!(verdict, Verdict::Removed(_));
        let (Verdict::Kept(reason) | Verdict::Removed(reason)) = verdict;
        report.worktrees.push(GcItem {
            name: name.to_string(),
            removed,
            reason,
        });
    }
    Ok(report)
}

/// Drops the records of sessions that have ended and have no worktree to go back to.
fn delete_ended_sessions(engine: &Engine) -> Result<()> {
    for session in engine.store.sessions()? {
        if let Ok(Some(_lock)) = engine.store.try_lock_session(&session)
            && engine.checkout_of_session(&session)?.is_none()
        {
            engine.store.delete_session(&session, &engine.cx)?;
        }
    }
    Ok(())
}
