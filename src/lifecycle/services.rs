//! `start`, `stop` and `restart`: switches what a worktree's resources run, without repeating its setup.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::engine::Engine;
use super::leases::Leases;
use super::locked::LockedWorktree;
use super::records::not_ready;
use super::switching::Choice;
use super::{quarantine, show};
use crate::store::Record;
use crate::sys::sync;
use crate::{Result, State, err};

/// How many worktrees are switched at the same time.
const AT_ONCE: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServiceRequest {
    /// A worktree's name or path. Default: the one that the call comes from.
    pub name: Option<String>,
    /// Only this resource, or this service of a Compose stack.
    pub service: Option<String>,
    /// Every worktree of the project.
    pub all: bool,
}

/// What was started or stopped in one worktree.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Switched {
    pub name: String,
    pub services: Vec<String>,
    /// Where its application answers, after a start of all.
    pub url: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Start,
    Stop,
    Restart,
}

impl Engine {
    /// Starts what is not running, by the present settings, and waits until it is ready.
    pub fn start(&self, request: &ServiceRequest) -> Result<Vec<Switched>> {
        switch(self, request, Action::Start)
    }

    /// Stops services. Their data and their ports stay.
    pub fn stop(&self, request: &ServiceRequest) -> Result<Vec<Switched>> {
        switch(self, request, Action::Stop)
    }

    pub fn restart(&self, request: &ServiceRequest) -> Result<Vec<Switched>> {
        switch(self, request, Action::Restart)
    }
}

fn switch(engine: &Engine, request: &ServiceRequest, action: Action) -> Result<Vec<Switched>> {
    if action != Action::Stop {
        engine.approvals().settings()?;
    }
    if !request.all {
        let record = engine.records().get_or_current(request.name.as_deref())?;
        return Ok(vec![switch_one(engine, &record, request, action)?]);
    }
    let mut records = engine.records().all();
    records.retain(|record| is_switchable(record, action) && quarantine::is_cleared(record));
    records.sort_by(|a, b| a.checkout.name.cmp(&b.checkout.name));
    let results = sync::each(&records, AT_ONCE, |record| {
        let name = &record.checkout.name;
        switch_one(engine, record, request, action)
            .map_err(|error| error.during(format!("`{name}`")))
    });
    // The first failure is the call's, and the others must not go unseen.
    for error in results
        .iter()
        .filter_map(|result| result.as_ref().err())
        .skip(1)
    {
        engine.cx.warn(&error.message);
    }
    results.into_iter().collect()
}

/// Services may still run for a worktree whose setup has failed, or whose folder is gone.
fn is_switchable(record: &Record, action: Action) -> bool {
    record.state() == State::Ready || (action == Action::Stop && !record.phase.is_passing())
}

fn switch_one(
    engine: &Engine,
    listed: &Record,
    request: &ServiceRequest,
    action: Action,
) -> Result<Switched> {
    let (lock, record) = engine
        .records()
        .lock_existing(listed.checkout.name.as_str())?;
    if !is_switchable(&record, action) {
        return Err(not_ready(&record));
    }
    engine.records().mark_used(&record);
    let worktree = LockedWorktree::begin(engine, lock, record.clone())?;
    let switched = worktree.switch(request, action);
    worktree.finish(record.phase)?;
    Ok(Switched {
        name: record.checkout.name.into(),
        services: switched?
            .iter()
            .map(|choice| choice.name().into())
            .collect(),
        url: show::url_of(engine, &worktree.record())
            .filter(|_| action != Action::Stop && request.service.is_none()),
    })
}

impl LockedWorktree<'_> {
    fn switch(&self, request: &ServiceRequest, action: Action) -> Result<Vec<Choice>> {
        if action == Action::Stop {
            let chosen = self.choose(request)?;
            self.stop_services(&chosen)?;
            return Ok(chosen);
        }
        let name = self.record().checkout.name;
        let cleared = self.cleared().ok_or_else(|| {
            err!(
                NotReady,
                "`{name}` has a stranger's code, of which nothing runs"
            )
            .hint(format!("Once you have read it, run `ramet setup {name}`."))
        })?;
        cleared.follow_service_settings(request.service.as_deref())?;
        let chosen = self.choose(request)?;
        if action == Action::Restart {
            self.stop_services(&chosen)?;
        }
        cleared.start_services(chosen.clone())?;
        Ok(chosen)
    }

    /// A resource outranks a stack's service of the same name.
    fn choose(&self, request: &ServiceRequest) -> Result<Vec<Choice>> {
        let record = self.record();
        let runners = Leases::new(self.engine, &record, &self.cx).runners();
        let mut all: Vec<Choice> = runners.iter().map(|lease| Choice::whole(lease)).collect();
        all.sort_by(|a, b| a.name().cmp(b.name()));
        if let Some(wanted) = &request.service {
            all.extend(runners.iter().flat_map(|lease| Choice::parts(lease)));
            if let Some(found) = all.iter().find(|choice| choice.name() == wanted) {
                return Ok(vec![found.clone()]);
            }
            if !request.all {
                let names: Vec<&str> = all.iter().map(Choice::name).collect();
                let hint = match names.as_slice() {
                    [] => "It has none.".into(),
                    names => format!("It has these: {}.", names.join(", ")),
                };
                return Err(err!(
                    NotFound,
                    "`{}` has no service `{wanted}`",
                    record.checkout.name
                )
                .hint(hint));
            }
            all.clear();
        }
        Ok(all)
    }
}
