//! Takes snapshots of a worktree's data, and replaces that data. Each snapshot is on record before it
//! is made, in a state that says what a kill leaves of it.

use std::time::SystemTime;

use super::engine::Engine;
use super::leases::Leases;
use super::locked::LockedWorktree;
use super::records::not_ready;
use super::spares;
use crate::resource::{Content, Site, Storage};
use crate::store::{Lease, Record, Snapshot, SnapshotState};
use crate::sys::fs::Lock;
use crate::sys::sync;
use crate::{JobKind, Result, State, err, text};

/// So many of the states that rollbacks and resets have replaced are kept.
const UNDO_POINTS: usize = 5;
const UNDO: &str = "undo-";
const LONGEST_LABEL: usize = 64;

/// A worktree whose data may be changed: its lock is held, and that of each of its databases.
pub(super) struct Changing<'a> {
    worktree: LockedWorktree<'a>,
}

/// Runs one operation on a worktree's data, after settling what a killed one has left.
pub(super) fn with_data<T>(
    engine: &Engine,
    lock: Lock,
    record: Record,
    change: impl FnOnce(&Changing) -> Result<T>,
) -> Result<T> {
    if !matches!(record.state(), State::Ready | State::Failed) {
        return Err(not_ready(&record));
    }
    engine.records().mark_used(&record);
    let changing = Changing {
        worktree: LockedWorktree::begin(engine, lock, record.clone())?,
    };
    let leases = Leases::new(engine, &record, &engine.cx);
    let locks: Result<Vec<Lock>> = changing
        .leases()
        .iter()
        .map(|lease| leases.lock_storage(lease))
        .collect();
    let _locks = locks?;

    let result = changing.settle().and_then(|()| change(&changing));
    if result.is_err() {
        // If this fails too, the next operation or `gc` does it.
        let _ = changing.settle();
    }
    changing.worktree.finish(record.phase)?;
    engine.defer(JobKind::Tend);
    spares::refill_if_wanted(engine);
    result
}

/// Whether an operation on its data has been killed, or is under way.
pub(super) fn is_unsettled(record: &Record) -> bool {
    record.resources.iter().any(has_unsettled_snapshot)
}

fn has_unsettled_snapshot(lease: &Lease) -> bool {
    lease.made
        && lease
            .snapshots
            .iter()
            .any(|snapshot| snapshot.state != SnapshotState::Whole)
}

impl Changing<'_> {
    /// Those that a snapshot covers, by their names.
    pub fn leases(&self) -> Vec<Lease> {
        let record = self.worktree.record();
        let leases = Leases::new(self.worktree.engine, &record, &self.worktree.cx);
        let mut covered = record.resources.clone();
        covered.retain(|lease| lease.made && !lease.settings.scratch && leases.has_storage(lease));
        covered.sort_by(|a, b| a.name.cmp(&b.name));
        covered
    }

    /// Calls the storage of these leases, all at once. The results keep their order.
    fn each<T: Send>(
        &self,
        leases: &[Lease],
        method: impl Fn(&dyn Storage, &Lease, &Site) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let record = self.worktree.record();
        let all = Leases::new(self.worktree.engine, &record, &self.worktree.cx);
        let results = sync::each(leases, leases.len(), |lease| {
            all.call_storage(lease, |storage, site| method(storage, lease, site))
        });
        results.into_iter().collect()
    }

    /// Changes these leases on the record, in memory.
    fn note(&self, leases: &[Lease], change: impl Fn(&mut Lease)) {
        self.worktree.journal.note(|record| {
            for lease in &mut record.resources {
                if leases.iter().any(|chosen| chosen.id == lease.id) {
                    change(lease);
                }
            }
        });
    }

    /// The same, on disk too.
    fn update(&self, leases: &[Lease], change: impl Fn(&mut Lease)) -> Result<()> {
        self.note(leases, change);
        self.worktree.update(|_| {})
    }

    /// Deletes the snapshots that are partial, and finds out which of the expected ones exist.
    fn settle(&self) -> Result<()> {
        let mut unsettled = self.leases();
        unsettled.retain(has_unsettled_snapshot);
        let record = self.worktree.record();
        let cx = self.worktree.cx.uninterruptible();
        for lease in &unsettled {
            let sizes = Leases::new(self.worktree.engine, &record, &cx).call_storage(
                lease,
                |storage, site| {
                    storage.tidy(lease, site)?;
                    storage.sizes(lease, site)
                },
            )?;
            self.note(std::slice::from_ref(lease), |lease| {
                lease.snapshots.retain(|snapshot| {
                    snapshot.state == SnapshotState::Whole
                        || sizes.snapshots.contains_key(&snapshot.key)
                });
                lease
                    .snapshots
                    .iter_mut()
                    .for_each(|snapshot| snapshot.state = SnapshotState::Whole);
            });
        }
        Ok(())
    }

    /// The snapshots of all the databases, the oldest first. One that several have is there once.
    fn snapshots(&self) -> Vec<Snapshot> {
        let mut all: Vec<Snapshot> = self
            .leases()
            .into_iter()
            .flat_map(|lease| lease.snapshots)
            .collect();
        all.sort_by_key(|snapshot| snapshot.taken_at);
        all.dedup_by(|a, b| a.key == b.key);
        all
    }

    /// Default: the latest that is no undo point.
    pub fn find(&self, label: Option<&str>) -> Result<Snapshot> {
        let all = self.snapshots();
        let fits =
            |snapshot: &&Snapshot| label.map_or(!snapshot.is_undo, |label| snapshot.label == label);
        all.iter().rfind(fits).cloned().ok_or_else(|| {
            let name = self.worktree.record().checkout.name;
            let labels: Vec<&str> = all.iter().map(|snapshot| snapshot.label.as_str()).collect();
            let hint = match labels.as_slice() {
                [] => format!("`ramet db snapshot {name}` takes one, and `ramet db reset {name}` gives a fresh copy."),
                labels => format!("Name one of these: {}.", labels.join(", ")),
            };
            let wanted = label.map(|label| format!(" {label:?}")).unwrap_or_default();
            err!(NotFound, "`{name}` has no snapshot{wanted}").hint(hint)
        })
    }

    /// A new snapshot, whose label is `prefix` and the next number.
    fn numbered(&self, prefix: &str, state: SnapshotState) -> Snapshot {
        let number_of =
            |snapshot: &Snapshot| snapshot.label.strip_prefix(prefix)?.parse::<u32>().ok();
        let last = self
            .snapshots()
            .iter()
            .filter_map(number_of)
            .max()
            .unwrap_or(0);
        Snapshot {
            key: text::random_hex(4),
            label: format!("{prefix}{}", u64::from(last) + 1),
            taken_at: SystemTime::now(),
            is_undo: prefix == UNDO,
            state,
        }
    }

    /// Returns its label.
    pub fn snapshot(&self, label: Option<&str>) -> Result<String> {
        let mut snapshot = self.numbered("", SnapshotState::Partial);
        if let Some(label) = label {
            self.check_new_label(label)?;
            snapshot.label = label.into();
        }
        let leases = self.leases();
        self.update(&leases, |lease| lease.snapshots.push(snapshot.clone()))?;
        self.each(&leases, |storage, lease, site| {
            storage.snapshot(lease, &snapshot.key, site)
        })?;
        self.worktree.cx.step("snapshot taken");
        self.note(&leases, |lease| {
            set_state(lease, &snapshot.key, SnapshotState::Whole);
            lease.standby_for = Some(snapshot.key.clone());
        });
        Ok(snapshot.label)
    }

    fn check_new_label(&self, label: &str) -> Result<()> {
        let is_plain = |c: char| c.is_alphanumeric() || "._-/ ".contains(c);
        let is_valid = (1..=LONGEST_LABEL).contains(&label.chars().count())
            && label.chars().all(is_plain)
            && label.trim() == label
            && !label.starts_with('-')
            && !label.starts_with(UNDO);
        if !is_valid {
            return Err(err!(Usage, "{label:?} cannot be a snapshot's label").hint(format!(
                "Use up to {LONGEST_LABEL} letters, digits, spaces and `. _ - /`, that start with neither `-` nor `{UNDO}`."
            )));
        }
        if self.find(Some(label)).is_ok() {
            let name = self.worktree.record().checkout.name;
            return Err(err!(Conflict, "`{name}` has a snapshot {label:?} already")
                .hint("Choose another label, or delete that one with `ramet db delete`."));
        }
        Ok(())
    }

    /// Gives the databases the content of a snapshot, or without one a fresh copy. Returns the label of
    /// the undo point, if there was anything to put into one.
    pub fn replace(&self, snapshot: Option<&Snapshot>) -> Result<Option<String>> {
        let mut leases = self.leases();
        let mut content = Content::Fresh;
        if let Some(snapshot) = snapshot {
            content = Content::Snapshot(&snapshot.key);
            for lease in leases.extract_if(.., |lease| !lease.keeps_snapshot(&snapshot.key)) {
                self.worktree.cx.warn(format!(
                    "`{}` is not in that snapshot, and stays as it is",
                    lease.name
                ));
            }
        }
        let undo = self.numbered(UNDO, SnapshotState::Expected);
        self.update(&leases, |lease| {
            lease.snapshots.push(undo.clone());
            lease.holds_work |= snapshot.is_some();
        })?;
        // All are prepared before any changes, so that a failure there leaves them together.
        self.each(&leases, |storage, lease, site| {
            storage.prepare(lease, content, site)
        })?;
        self.worktree.cx.step("new content prepared");
        self.worktree.cx.check_cancelled()?;

        let replaced = self.each(&leases, |storage, lease, site| {
            let cx = site.cx.uninterruptible();
            storage.replace(lease, content, &undo.key, &site.with_context(&cx))
        });
        let had_content = replaced.map_err(|error| {
            let hint = format!(
                "{} If some databases were replaced, the snapshot {:?} has what they held.",
                error.hint, undo.label
            );
            error.hint(hint)
        })?;
        for (lease, had_content) in leases.iter().zip(&had_content) {
            self.note(std::slice::from_ref(lease), |lease| {
                set_state(lease, &undo.key, SnapshotState::Whole);
                lease
                    .snapshots
                    .retain(|snapshot| *had_content || snapshot.key != undo.key);
                lease.holds_work = snapshot.is_some();
                if let Some(snapshot) = snapshot.filter(|snapshot| !snapshot.is_undo) {
                    lease.standby_for = Some(snapshot.key.clone());
                }
            });
        }
        self.forget_old_undo_points();
        Ok(had_content.contains(&true).then_some(undo.label))
    }

    /// The background deletes them.
    fn forget_old_undo_points(&self) {
        let mut undo_points = self.snapshots();
        undo_points.retain(|snapshot| snapshot.is_undo);
        for old in undo_points.iter().rev().skip(UNDO_POINTS) {
            self.note(&self.leases(), |lease| {
                lease.snapshots.retain(|snapshot| snapshot.key != old.key)
            });
            self.worktree.cx.note(format!(
                "Only the last {UNDO_POINTS} undo points are kept, so {:?} is deleted.",
                old.label
            ));
        }
    }

    pub fn delete(&self, snapshot: &Snapshot) -> Result<()> {
        self.update(&self.leases(), |lease| {
            set_state(lease, &snapshot.key, SnapshotState::Partial);
            lease.standby_for.take_if(|key| *key == snapshot.key);
        })?;
        self.settle()
    }
}

fn set_state(lease: &mut Lease, key: &str, state: SnapshotState) {
    for snapshot in lease
        .snapshots
        .iter_mut()
        .filter(|snapshot| snapshot.key == key)
    {
        snapshot.state = state;
    }
}

/// The job that follows each change: deletes what is no longer wanted, and gets the next rollback ready.
/// Returns the first failure, after trying all.
pub(super) fn tend(engine: &Engine) -> Result<()> {
    let mut failure = None;
    for record in engine.records().all() {
        let with_snapshots = record
            .resources
            .iter()
            .filter(|lease| !lease.snapshots.is_empty());
        for lease in with_snapshots {
            failure = failure.or(tend_lease(engine, &record, lease).err());
        }
    }
    failure.map_or(Ok(()), Err)
}

fn tend_lease(engine: &Engine, listed: &Record, listed_lease: &Lease) -> Result<()> {
    let _lock = Leases::new(engine, listed, &engine.cx).lock_storage(listed_lease)?;
    // An operation may have held the lock, and changed the record meanwhile.
    let Some(record) = engine.store.record(&listed.checkout.name)? else {
        return Ok(());
    };
    let Some(lease) = record
        .made_lease(&listed_lease.name)
        .filter(|lease| lease.id == listed_lease.id)
    else {
        return Ok(());
    };
    Leases::new(engine, &record, &engine.cx).call_storage(lease, |storage, site| {
        storage.tidy(lease, site)?;
        match &lease.standby_for {
            Some(key) => storage.prepare(lease, Content::Snapshot(key), site),
            None => Ok(()),
        }
    })
}

/// Settles the operations that were killed.
pub(super) fn settle_killed(engine: &Engine) -> Result<()> {
    for listed in engine
        .records()
        .all()
        .iter()
        .filter(|record| is_unsettled(record))
    {
        if let Some(lock) =
            Lock::try_acquire(&engine.store.worktree_lock_file(&listed.checkout.name))?
            && let Some(record) = engine.store.record(&listed.checkout.name)?
            && matches!(record.state(), State::Ready | State::Failed)
        {
            with_data(engine, lock, record, |_| Ok(()))?;
        }
    }
    Ok(())
}
