//! Starts and stops a worktree's services, each after those that it needs.

use super::leases::Leases;
use super::locked::LockedWorktree;
use super::quarantine::Cleared;
use crate::Result;
use crate::store::{Lease, Record};
use crate::sys::sync;

/// A resource that runs something, or one part of it.
#[derive(Clone, PartialEq)]
pub(super) struct Choice {
    resource: String,
    part: Option<String>,
}

impl Choice {
    pub fn whole(lease: &Lease) -> Self {
        Self {
            resource: lease.name.clone(),
            part: None,
        }
    }

    pub fn parts(lease: &Lease) -> impl Iterator<Item = Self> {
        lease.parts.iter().map(|part| Self {
            resource: lease.name.clone(),
            part: Some(part.name.clone()),
        })
    }

    pub fn name(&self) -> &str {
        self.part.as_ref().unwrap_or(&self.resource)
    }
}

/// Notes on a lease that a part of it, or all, is meant to run from now on.
fn note_started(lease: &mut Lease, part: Option<&str>) {
    let Some(part) = part else {
        return lease.stopped.clear();
    };
    if lease.stopped.remove(&lease.name) {
        lease
            .stopped
            .extend(lease.parts.iter().map(|part| part.name.clone()));
    }
    lease.stopped.remove(part);
}

impl LockedWorktree<'_> {
    /// Splits the choices into rounds. Those of one round need none of each other, nor any of a later round.
    fn rounds(&self, record: &Record, mut waiting: Vec<Choice>) -> Vec<Vec<Choice>> {
        let is_late = |lease: &Lease| self.engine.is_a_service(&lease.settings);
        let waits_for = |choice: &Choice, other: &Choice| {
            let leases = record
                .made_lease(&choice.resource)
                .zip(record.made_lease(&other.resource));
            leases.is_some_and(|(lease, other)| {
                lease.settings.needs().any(|need| need == other.name)
                    || (is_late(lease) && !is_late(other))
            })
        };
        let mut rounds = Vec::new();
        while !waiting.is_empty() {
            let (later, due): (Vec<_>, Vec<_>) = waiting
                .iter()
                .cloned()
                .partition(|choice| waiting.iter().any(|other| waits_for(choice, other)));
            // Leases from settings of different times may wait for each other.
            if due.is_empty() {
                rounds.push(later);
                break;
            }
            rounds.push(due);
            waiting = later;
        }
        rounds
    }

    fn note_lease(&self, name: &str, change: impl FnOnce(&mut Lease)) {
        self.journal.note(|record| {
            if let Some(lease) = record.resources.iter_mut().find(|lease| lease.name == name) {
                change(lease);
            }
        });
    }

    /// Runs `switch` for each choice of a round, all at once.
    fn switch_round(
        &self,
        round: &[Choice],
        switch: impl Fn(&Leases, &Lease, Option<&str>) -> Result<()> + Sync,
    ) -> Result<()> {
        let record = self.record();
        let leases = Leases::new(self.engine, &record, &self.cx);
        let results = sync::each(round, round.len(), |choice| {
            match record.made_lease(&choice.resource) {
                Some(lease) => switch(&leases, lease, choice.part.as_deref()),
                None => Ok(()),
            }
        });
        results.into_iter().collect()
    }

    /// One that cannot be stopped does not keep the others running.
    pub fn stop_services(&self, chosen: &[Choice]) -> Result<()> {
        for choice in chosen {
            self.note_lease(&choice.resource, |lease| {
                lease.stopped.insert(choice.name().into());
            });
        }
        let mut result = Ok(());
        for round in self.rounds(&self.record(), chosen.to_vec()).iter().rev() {
            let stopped = self.switch_round(round, |leases, lease, part| {
                leases
                    .call_runner(lease, |runner, site| runner.halt(lease, part, site))
                    .map(drop)
            });
            result = result.and(stopped);
        }
        result
    }
}

impl Cleared<'_> {
    /// Starts those of the worktree's services that `is_wanted` picks.
    pub fn start_where(&self, is_wanted: impl Fn(&Lease) -> bool) -> Result<()> {
        let record = self.record();
        let mut runners = Leases::new(self.engine, &record, &self.cx).runners();
        runners.retain(|lease| is_wanted(lease));
        self.start_services(runners.into_iter().map(Choice::whole).collect())
    }

    /// Also starts what these come `after`.
    pub fn start_services(&self, mut chosen: Vec<Choice>) -> Result<()> {
        let record = self.record();
        let runners = Leases::new(self.engine, &record, &self.cx).runners();
        let mut next = 0;
        while let Some(lease) = chosen
            .get(next)
            .and_then(|choice| record.made_lease(&choice.resource))
        {
            for needed in runners
                .iter()
                .filter(|other| lease.settings.needs().any(|need| need == other.name))
            {
                if !chosen.contains(&Choice::whole(needed)) {
                    chosen.push(Choice::whole(needed));
                }
            }
            self.refresh(lease)?;
            next += 1;
        }
        for round in self.rounds(&record, chosen) {
            for choice in &round {
                self.note_lease(&choice.resource, |lease| {
                    note_started(lease, choice.part.as_deref())
                });
            }
            self.switch_round(&round, |leases, lease, part| {
                leases
                    .call_runner(lease, |runner, site| runner.start(lease, part, site))
                    .map(drop)
            })?;
        }
        Ok(())
    }

    /// Lets a runner follow the worktree's files, and the wiring follow that.
    fn refresh(&self, lease: &Lease) -> Result<()> {
        let mut refreshed = lease.clone();
        self.write_generated(&mut refreshed)?;
        if refreshed != *lease {
            self.put_lease(&refreshed)?;
            self.wire()?;
        }
        Ok(())
    }
}
