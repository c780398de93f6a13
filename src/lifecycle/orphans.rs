//! Releasing a worktree's resources. One that cannot be released becomes an *orphan*: it moves to a
//! record of its own, so that the worktree's name is free, and `gc` tries again.

use super::engine::Engine;
use super::leases::Leases;
use super::locked::LockedWorktree;
use super::removed::Removed;
use crate::settings::ProviderHooks;
use crate::store::{self, Lease, Orphan, Record};
use crate::sys::fs;
use crate::{Checkout, Result};

impl LockedWorktree<'_> {
    /// Releases the resources of `record`, and adds to the report what was dropped and what is left.
    pub fn release_resources(&self, record: &Record, report: &mut Removed) -> Result<()> {
        let failures = Leases::new(self.engine, record, &self.cx.uninterruptible()).release_all();
        let mut unreleased = Vec::new();
        for (lease, cause) in failures {
            self.cx.warn(format!(
                "{cause}; it stays on record, and `ramet gc` will try again"
            ));
            report.unreleased.push(lease.name.clone());
            unreleased.push(lease);
        }
        for lease in &record.resources {
            if lease.made && !unreleased.contains(lease) {
                report.dropped.extend(
                    self.engine
                        .resource_types()
                        .get(&lease.settings.kind)?
                        .data(lease),
                );
            }
        }

        let Some(key) = unreleased.first().map(|lease| lease.id.clone()) else {
            return Ok(());
        };
        // Back into the order in which they were made.
        unreleased.reverse();
        let record = Record {
            resources: unreleased,
            env: record.all_env(),
            teardown_hooks: Vec::new(),
            hooks: ProviderHooks::default(),
            ..record.clone()
        };
        self.engine.store.orphans().put(&key, &Orphan { record })
    }
}

/// Tries again to release one orphan. Returns a line for each of its resources.
pub(super) fn release(engine: &Engine, key: &str, dry_run: bool) -> Result<Vec<String>> {
    let Engine { store, cx, .. } = engine;
    let _lock = store.lock("orphans", cx)?;
    let Some(orphan) = store.orphans().get(key)? else {
        return Ok(Vec::new());
    };
    let record = engine
        .approvals()
        .approve_undo(orphan.record.without_teardown_hooks())?;
    let Checkout { name, id, .. } = &record.checkout;
    if !dry_run {
        if let Some((_, cause)) = Leases::new(engine, &record, cx).release_all().pop() {
            return Err(cause);
        }
        // Releasing may have written logs for a worktree that is gone.
        let worktree_is_gone = store
            .record(name)?
            .is_none_or(|live| live.checkout.id != *id);
        if worktree_is_gone {
            fs::remove(&store::data_dir(id, cx)?)?;
        }
        store.orphans().delete(key)?;
    }
    let describe = |lease: &Lease| format!("the resource `{}` of `{name}`", lease.name);
    Ok(record.resources.iter().map(describe).collect())
}

/// Tries once more to release the orphans of a removed worktree, and then gives up on them.
pub(super) fn give_up(engine: &Engine, name: &str) -> Result<Removed> {
    let Engine { store, cx, .. } = engine;
    let _lock = store.lock("orphans", cx)?;
    let orphans = store.orphans();
    let mut report = None;
    for key in orphans.keys()? {
        if let Ok(Some(orphan)) = orphans.get(&key)
            && orphan.record.checkout.name.as_str() == name
        {
            let record = engine
                .approvals()
                .approve_undo(orphan.record.without_teardown_hooks())?;
            for (lease, cause) in Leases::new(engine, &record, cx).release_all() {
                cx.warn(format!("{cause}; {} is now yours to release", lease.id));
                fs::remove(&store::data_dir(&lease.id, cx)?)?;
            }
            orphans.delete(&key)?;
            report = Some(Removed {
                already_removed: true,
                ..Removed::of(&record.checkout)
            });
        }
    }
    report.ok_or_else(|| engine.records().not_found(name))
}
