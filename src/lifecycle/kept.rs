//! Data outlasts its worktree for as long as the files do.
//!
//! A removal only moves the leases to a record of their own. The background then reviews each, and
//! drops those that nobody has worked on. A restore takes the leases back.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

use super::engine::Engine;
use super::leases::Leases;
use super::locked::LockedWorktree;
use super::orphans;
use super::removed::Removed;
use crate::resource::Review;
use crate::settings::ProviderHooks;
use crate::store::{Kept, Lease, Orphan, Record, Start};
use crate::sys::fs::{self, Lock};
use crate::{JobKind, Result};

impl LockedWorktree<'_> {
    /// The leases whose data a removal keeps. A `run --discard` must leave nothing on a server.
    fn leases_to_keep(&self, record: &Record) -> Vec<Lease> {
        if record.run.is_unfinished() {
            return Vec::new();
        }
        let leases = Leases::new(self.engine, record, &self.cx);
        let mut kept = record.resources.clone();
        kept.retain(|lease| lease.has_data() && leases.has_storage(lease));
        kept
    }

    /// Lets the data that lies among the worktree's files get ready for the trash.
    pub fn take_data_out(&self, record: &Record) {
        let leases = Leases::new(self.engine, record, &self.cx);
        for lease in self
            .leases_to_keep(record)
            .iter()
            .filter(|lease| lease.made)
        {
            if let Err(error) =
                leases.call_storage(lease, |storage, site| storage.leave_worktree(lease, site))
            {
                self.cx.warn(error.message);
            }
        }
    }

    /// Keeps the worktree's data under `key`, and releases its other resources.
    pub fn keep_data(&self, record: &Record, key: &str, report: &mut Removed) -> Result<()> {
        let to_keep = self.leases_to_keep(record);
        let mut others = record.clone();
        others.resources.retain(|lease| !to_keep.contains(lease));
        // First, since a command's `destroy` may need the database.
        self.release_resources(
            &Record {
                env: record.all_env(),
                ..others
            },
            report,
        )?;
        if to_keep.is_empty() {
            return Ok(());
        }

        let kept = Kept {
            until: SystemTime::now() + self.engine.trash().keeps_for(),
            unreviewed: to_keep.iter().map(|lease| lease.name.clone()).collect(),
            record: Record {
                resources: to_keep,
                teardown_hooks: Vec::new(),
                hooks: ProviderHooks::default(),
                ..record.without_secrets()
            },
        };
        let table = self.engine.store.kept();
        table.put(key, &kept)?;
        self.cx.step("data kept");

        let cx = self.cx.uninterruptible();
        let leases = Leases::new(self.engine, &kept.record, &cx);
        for lease in &kept.record.resources {
            if let Err(error) =
                leases.call_storage(lease, |storage, site| storage.put_away(lease, site))
            {
                cx.warn(format!("{error}; `ramet gc` will try again"));
            }
            let description = leases.call(lease, |resource, _| Ok(resource.data(lease)))?;
            if lease.settings.scratch {
                let as_scratch = |data| format!("{data} (`{}`, scratch)", lease.name);
                report.dropped.extend(description.map(as_scratch));
            } else {
                report.kept_data.extend(description);
                report.restorable_until.get_or_insert(kept.until);
            }
        }
        self.engine.defer(JobKind::Tidy);
        Ok(())
    }

    /// Puts the leases that are kept for a trash entry on the record, for the setup to bring back.
    /// `change` is written with them.
    pub fn take_kept_data(&self, trash_id: &str, change: impl FnOnce(&mut Record)) -> Result<()> {
        let _lock = lock(self.engine, trash_id)?;
        let table = self.engine.store.kept();
        let mut leases = table
            .get(trash_id)?
            .map(|kept| kept.record.resources)
            .unwrap_or_default();
        let declared = &self.engine.settings()?.resources;
        for lease in leases
            .iter()
            .filter(|lease| !lease.has_data() && !lease.settings.scratch)
        {
            self.cx.note(format!(
                "`{}` had never changed, and so starts afresh.",
                lease.name
            ));
        }
        leases.retain(|lease| {
            lease.has_data() || lease.source.is_some() || declared.contains_key(&lease.name)
        });
        for lease in &mut leases {
            if lease.has_data() {
                lease.start = Start::Kept;
            }
            lease.made = false;
            lease.env.clear();
        }
        self.update(|record| {
            record.resources = leases;
            change(record);
        })?;
        table.delete(trash_id)
    }
}

/// The key of the data that was kept last for a worktree at `path`, which was forgotten and not removed.
pub(super) fn of_forgotten(engine: &Engine, path: &Path) -> Result<Option<String>> {
    let mut all = engine.store.kept().all()?;
    all.sort_by_key(|kept| kept.until);
    let checkouts = all.into_iter().map(|kept| kept.record.checkout);
    let mut keys = checkouts
        .filter(|checkout| checkout.path == path)
        .map(|checkout| checkout.id);
    let is_under_own_id = |id: &String| {
        fs::exists(&engine.store.kept().file(id)) && !fs::exists(&engine.store.trash().file(id))
    };
    Ok(keys.rfind(is_under_own_id))
}

fn lock(engine: &Engine, key: &str) -> Result<Lock> {
    Lock::acquire(
        &engine.store.lock_file(&format!("{key}.kept")),
        "kept data",
        &engine.cx,
    )
}

/// How to go through the kept data.
#[derive(Clone, Copy, Default)]
pub(super) struct Collecting {
    /// All counts as expired.
    pub empty: bool,
    pub dry_run: bool,
}

/// Reviews what is new, and releases what has expired. Returns, for each removal, what has gone.
pub(super) fn collect(engine: &Engine, collecting: Collecting) -> Result<Vec<Result<Vec<String>>>> {
    let keys = engine.store.kept().keys()?;
    Ok(keys
        .iter()
        .map(|key| collect_one(engine, key, collecting))
        .collect())
}

fn collect_one(engine: &Engine, key: &str, collecting: Collecting) -> Result<Vec<String>> {
    let _lock = lock(engine, key)?;
    let Some(mut kept) = engine.store.kept().get(key)? else {
        return Ok(Vec::new());
    };
    let has_files = fs::exists(&engine.store.trash().file(key));
    let is_due = !has_files && (collecting.empty || kept.until <= SystemTime::now());
    if collecting.dry_run || (!is_due && kept.unreviewed.is_empty()) {
        return Ok(Vec::new());
    }
    // A removal or a restore that is under way, or was killed, has the same leases on its record.
    let in_use = leases_elsewhere(engine, key)?;
    if !is_due {
        return review(engine, key, &mut kept, &in_use);
    }

    kept.record.resources.retain(|lease| {
        !in_use.contains(&lease.id) && (lease.has_data() || lease.source.is_some())
    });
    if !kept.record.resources.is_empty() {
        engine.store.orphans().put(
            key,
            &Orphan {
                record: kept.record,
            },
        )?;
        engine.cx.step("kept data expired");
    }
    engine.store.kept().delete(key)?;
    orphans::release(engine, key, false)
}

/// The ids of the leases that a worktree has, or that a later removal has kept.
fn leases_elsewhere(engine: &Engine, key: &str) -> Result<BTreeSet<String>> {
    // In this order, since a removal writes the second before it deletes the first.
    let mut records = engine.records().all();
    let table = engine.store.kept();
    for other in table.keys()?.iter().filter(|other| *other != key) {
        records.extend(table.get(other).unwrap_or_default().map(|kept| kept.record));
    }
    let leases = records.into_iter().flat_map(|record| record.resources);
    Ok(leases.map(|lease| lease.id).collect())
}

fn review(
    engine: &Engine,
    key: &str,
    kept: &mut Kept,
    in_use: &BTreeSet<String>,
) -> Result<Vec<String>> {
    let record = kept.record.clone();
    let leases = Leases::new(engine, &record, &engine.cx);
    let table = engine.store.kept();
    let mut dropped = Vec::new();
    for (index, lease) in record.resources.iter().enumerate() {
        if !kept.unreviewed.contains(&lease.name) || in_use.contains(&lease.id) {
            continue;
        }
        match judge(&leases, lease, kept.until)? {
            Review::InUse => continue,
            Review::Changed => {}
            Review::Unchanged => {
                // Recorded first, so that no restore takes a half-dropped database for kept data.
                let mut unmade = Lease::new(&lease.name, lease.id.clone(), &lease.settings);
                unmade.source.clone_from(&lease.source);
                kept.record.resources[index] = unmade;
                table.put(key, kept)?;
                engine.cx.step("unchanged data given up");
                leases.release(lease)?;
                kept.record.resources[index].source = None;
                dropped.push(format!(
                    "the unchanged `{}` of `{}`",
                    lease.name, record.checkout.name
                ));
            }
        }
        kept.unreviewed.remove(&lease.name);
        table.put(key, kept)?;
    }
    Ok(dropped)
}

/// Whatever is not worth keeping counts as unchanged.
fn judge(leases: &Leases, lease: &Lease, until: SystemTime) -> Result<Review> {
    if lease.settings.scratch || !lease.has_data() {
        return Ok(Review::Unchanged);
    }
    let _lock = leases.lock_storage(lease)?;
    let review = leases.call_storage(lease, |storage, site| {
        storage.put_away(lease, site)?;
        storage.review(lease, until, site)
    })?;
    Ok(if lease.is_precious() {
        Review::Changed
    } else {
        review
    })
}

/// The leases whose data is kept.
pub(super) fn leases(engine: &Engine) -> Result<Vec<Lease>> {
    let all = engine
        .store
        .kept()
        .all()?
        .into_iter()
        .flat_map(|kept| kept.record.resources);
    Ok(all.filter(Lease::has_data).collect())
}

impl Engine {
    /// The bytes that the data of removed worktrees takes. A server that is down adds none.
    pub(crate) fn kept_data_bytes(&self) -> Result<u64> {
        let mut bytes = 0;
        for kept in self.store.kept().all()? {
            let leases = Leases::new(self, &kept.record, &self.cx);
            for lease in kept
                .record
                .resources
                .iter()
                .filter(|lease| lease.has_data())
            {
                let sizes = leases.call_storage(lease, |storage, site| storage.sizes(lease, site));
                bytes += sizes.map_or(0, |sizes| sizes.total());
            }
        }
        Ok(bytes)
    }
}
