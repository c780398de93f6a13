//! `audit`: what still leads from a worktree to the main checkout or to a sibling.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::engine::Engine;
use super::environment::Environment;
use super::leases::Leases;
use super::records::not_ready;
use super::{rewiring, wires};
use crate::store::{self, Record};
use crate::sys::{fs, process};
use crate::wiring::{Auditor, Clients, MainCheckout, Shared, Thing};
use crate::{Audit, Place, Result, State, Vars, err, resource};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Audited {
    pub name: String,
    #[serde(flatten)]
    pub audit: Audit,
}

/// How far an audit looks.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    /// At the files that wiring has just found, and at the caller's variables.
    Known,
    /// Also at any file that has been added since, and at the worktree's processes.
    Everything,
}

impl Engine {
    /// Audits one worktree. Default: the one that the call comes from, or else all that are ready.
    pub fn audit(&self, target: Option<&str>) -> Result<Vec<Audited>> {
        let records = self.records();
        let chosen = match (target, records.current()?) {
            (Some(target), _) => vec![records.get(target)?],
            (None, Some(current)) => vec![records.get(current.checkout.name.as_str())?],
            (None, None) => records
                .all()
                .into_iter()
                .filter(|record| record.state() == State::Ready)
                .collect(),
        };
        let audit = |record: &Record| {
            if !fs::is_real_dir(&record.checkout.path) {
                return Err(not_ready(record));
            }
            Ok(Audited {
                name: record.checkout.name.to_string(),
                audit: in_full(self, record)?,
            })
        };
        chosen.iter().map(audit).collect()
    }
}

pub(super) fn in_full(engine: &Engine, record: &Record) -> Result<Audit> {
    let mut record = record.clone();
    let provider = engine.provider_to_look_at(&record)?;
    let found = rewiring::search_files(
        &record.checkout,
        provider.capabilities().ignore_rules,
        &engine.cx,
    )?;
    record.wiring.files.extend(found);
    Ok(run(engine, record, Depth::Everything))
}

/// The audit at the end of a setup. It fails if a file that ramet put there names a resource's source.
pub(super) fn after_setup(engine: &Engine, record: &Record) -> Result<Audit> {
    let audit = run(engine, record.clone(), Depth::Known);
    let placed: BTreeSet<&Path> = record.placed.iter().map(AsRef::as_ref).collect();
    for leak in &audit.findings {
        let is_placed = matches!(&leak.place, Place::File { file, .. } | Place::Link { file } if fs::is_within(file, &placed));
        if is_placed && leak.resource.is_some() {
            return Err(err!(
                ResourceFailed,
                "{leak}, and ramet cannot point it at the worktree's own"
            )
            .hint(&leak.fix));
        }
    }
    Ok(audit)
}

fn run(engine: &Engine, mut record: Record, depth: Depth) -> Audit {
    if let Ok(settings) = engine.settings() {
        record.wiring.shared = Shared(settings.worktree.shared.clone());
    }
    let wiring = wires::recorded(engine, &record);
    let environment = Environment::of(engine, &record);
    let exports = environment.exports();
    let placed: BTreeSet<_> = record.placed.iter().cloned().collect();
    let all_records = LazyCell::new(|| engine.records().all());
    let sibling_with = |thing: &Thing| sibling_with(engine, thing, &record, || &all_records);
    let name = record.checkout.name.as_str();

    let mut auditor = Auditor::new(
        name,
        &wiring,
        &record.wiring,
        &environment.files,
        &placed,
        &exports,
        &sibling_with,
    );
    auditor.check_files();
    let leases = Leases::new(engine, &record, &engine.cx);
    for lease in record.resources.iter().filter(|lease| lease.made) {
        match leases.call(lease, |resource, site| resource.shares(lease, site)) {
            Ok(shares) => shares
                .into_iter()
                .for_each(|share| auditor.add_share(share)),
            Err(error) => engine.cx.warn(format!("not audited: {error}")),
        }
    }
    auditor.check_inherited(&variables_that_would_stay(engine, &record));
    if depth == Depth::Everything {
        if engine.project.current == record.checkout.path {
            auditor.check_exported(None, |name| engine.cx.var(name).is_some());
        }
        check_processes(engine, &record, &mut auditor);
    }
    auditor.finish()
}

/// The caller's variables, less those that its shell will change on the way into the worktree.
fn variables_that_would_stay(engine: &Engine, record: &Record) -> Vars {
    let mut vars = engine.cx.text_vars();
    if engine.project.current == record.checkout.path {
        return vars;
    }
    if engine.cx.var("RAMET_SHELL").is_some() {
        return Vars::new();
    }
    // direnv unloads a folder's variables when the shell leaves that folder.
    if let Some(script) = engine.cx.var("DIRENV_FILE")
        && let Some(folder) = Path::new(script).parent()
        && !record.checkout.path.starts_with(folder)
        && let Ok(files) = MainCheckout::open(folder, Vars::new())
    {
        let unloaded = files.vars(None);
        vars.retain(|name, _| !unloaded.contains_key(name));
    }
    vars
}

/// The name of the other worktree that has this thing. All records are read only for what looks like a
/// worktree's, so that many worktrees cost nothing.
fn sibling_with<'a>(
    engine: &Engine,
    thing: &Thing,
    own: &Record,
    all_records: impl FnOnce() -> &'a Vec<Record>,
) -> Option<String> {
    let is_a_sibling = |other: &Record| other.checkout.id != own.checkout.id;
    let could_be_made = match thing {
        Thing::Sqlite(path) | Thing::Path(path) => {
            if let Some(holder) =
                store::record_holding(engine.store.state(), path).filter(is_a_sibling)
            {
                return Some(holder.checkout.name.into());
            }
            path.starts_with(engine.store.state())
        }
        _ => resource::could_be_made(thing),
    };
    if !could_be_made {
        return None;
    }
    let has_made_it = |other: &Record| {
        let wires = wires::recorded(engine, other).wires;
        wires
            .iter()
            .filter_map(|wire| wire.own.as_ref())
            .any(|made| made.thing.is(thing))
    };
    let sibling = all_records()
        .iter()
        .find(|other| is_a_sibling(other) && has_made_it(other))?;
    Some(sibling.checkout.name.to_string())
}

fn check_processes(engine: &Engine, record: &Record, auditor: &mut Auditor) {
    let processes = match process::opened_in(&record.checkout.path) {
        Ok(processes) => processes,
        Err(error) => {
            return engine
                .cx
                .warn(format!("live connections are not checked: {error}"));
        }
    };
    // A server that is down has no clients.
    let mut servers: Vec<Clients> = Vec::new();
    if processes
        .iter()
        .any(|process| !process.connections.is_empty())
    {
        let leases = Leases::new(engine, record, &engine.cx);
        for lease in &record.resources {
            let asked = leases.call(lease, |resource, site| resource.clients(lease, site));
            if let Ok(Some(clients)) = asked
                && servers.iter().all(|known| known.port != clients.port)
            {
                servers.push(clients);
            }
        }
    }
    auditor.check_processes(&processes, &servers);
}
