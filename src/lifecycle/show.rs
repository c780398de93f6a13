//! The operations that only look.

use std::collections::BTreeSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::engine::Engine;
use super::leases::Leases;
use super::request::CreateOutcome;
use crate::resource::{Category, Census};
use crate::store::{Lease, Part, Published, Record};
use crate::sys::sync;
use crate::{
    Checkout, Error, Method, ResourceStatus, Result, SessionInfo, State, Vars, Work, Worktree,
    provider, settings, text,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ListRequest {
    /// Skip the look at each tree.
    pub quick: bool,
    /// Cover every project.
    pub all: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    pub worktrees: Vec<Worktree>,
    /// Git worktrees that ramet did not make. Quick listings leave them out.
    pub foreign: Vec<Foreign>,
    /// Records that cannot be read.
    pub damaged: Vec<Error>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Foreign {
    pub path: PathBuf,
    pub branch: Option<String>,
}

impl Listed {
    pub(crate) fn append(&mut self, other: Self) {
        self.worktrees.extend(other.worktrees);
        self.foreign.extend(other.foreign);
        self.damaged.extend(other.damaged);
    }
}

impl Engine {
    pub fn list(&self, request: &ListRequest) -> Result<Listed> {
        let mut listed = Listed::default();
        if request.all {
            for other in self.registry.open_all(&self.cx)? {
                if other.project.root != self.project.root {
                    listed.append(list_project(&other, request)?);
                }
            }
        }
        listed.append(list_project(self, request)?);
        Ok(listed)
    }

    /// One worktree in full, with whether each resource is alive. Default: the one that the call comes from.
    pub fn status(&self, target: Option<&str>) -> Result<Worktree> {
        let record = self.records().get_or_current(target)?;
        let mut worktree = examine(self, &record, &Census::default());
        let leases = Leases::new(self, &record, &self.cx);
        for (status, lease) in worktree.resources.iter_mut().zip(&record.resources) {
            status.alive = leases.is_alive(lease);
        }
        if worktree.state == State::Ready {
            worktree.audit = super::audit::in_full(self, &record).ok();
        }
        Ok(worktree)
    }

    /// A worktree as `list --quick` shows it.
    pub fn worktree(&self, target: &str) -> Result<Worktree> {
        Ok(describe(self, &self.records().get(target)?))
    }

    /// The name of the worktree that the call comes from.
    pub fn current_name(&self) -> Result<String> {
        Ok(self.records().get_or_current(None)?.checkout.name.into())
    }

    /// What removing a worktree would lose.
    pub fn work(&self, target: &str) -> Result<Work> {
        Ok(work_of(self, &self.records().get(target)?))
    }

    /// The path of a worktree that is ready.
    pub fn path(&self, target: &str) -> Result<PathBuf> {
        Ok(self.records().ready(target)?.checkout.path)
    }

    /// The resources' variables, with their passwords.
    pub fn env(&self, target: &str) -> Result<Vars> {
        Ok(self.records().get(target)?.resource_env())
    }

    /// The settings in force, with their origins.
    pub fn config(&self) -> Result<Vec<settings::Setting>> {
        let mut shown = self.settings()?.show();
        for setting in &mut shown {
            if setting.key == "worktree.root" && setting.value.is_null() {
                setting.value = serde_json::json!(super::draft::root_for_worktrees(self).ok());
            }
        }
        Ok(shown)
    }

    /// A worktree as its provider sees it.
    pub(crate) fn checkout(&self, target: &str) -> Result<Checkout> {
        Ok(self.records().get(target)?.checkout)
    }

    /// The worktree that a session is in. Returns `None` if that is gone, even if another has its name.
    pub(crate) fn checkout_of_session(&self, session: &SessionInfo) -> Result<Option<Checkout>> {
        let Some(worktree) = &session.worktree else {
            return Ok(None);
        };
        let checkout = self
            .records()
            .find(&worktree.slug)?
            .map(|record| record.checkout);
        Ok(checkout.filter(|checkout| checkout.id == worktree.id))
    }
}

fn list_project(engine: &Engine, request: &ListRequest) -> Result<Listed> {
    let scan = engine.store.worktrees().scan()?;
    let mut records = scan.readable;
    records.sort_by(|a, b| a.checkout.name.cmp(&b.checkout.name));
    let mut listed = Listed {
        damaged: scan.damaged,
        ..Listed::default()
    };
    if request.quick {
        listed.worktrees = records
            .iter()
            .map(|record| describe(engine, record))
            .collect();
    } else {
        let width = std::thread::available_parallelism().map_or(2, |cores| 2 * cores.get());
        let census = Census::default();
        listed.worktrees = sync::each(&records, width, |record| examine(engine, record, &census));
        listed.foreign = foreign(engine, &records)?;
    }
    Ok(listed)
}

/// The repository's checkouts that are none of these worktrees.
fn foreign(engine: &Engine, records: &[Record]) -> Result<Vec<Foreign>> {
    let known: BTreeSet<&PathBuf> = records.iter().map(|record| &record.checkout.path).collect();
    let mut foreign = Vec::new();
    for linked in engine.repository().linked_checkouts()? {
        if let Some(path) = linked.path
            && !known.contains(&path)
            && path != engine.project.root
            && path.is_dir()
        {
            let branch = provider::repository_at(&path, &engine.cx)
                .current_branch()
                .ok()
                .flatten();
            foreign.push(Foreign { path, branch });
        }
    }
    Ok(foreign)
}

/// A worktree by its record alone, with passwords masked.
pub(super) fn describe(engine: &Engine, record: &Record) -> Worktree {
    let checkout = record.checkout.clone();
    let mut env = record.resource_env();
    for (name, value) in &mut env {
        *value = text::mask_variable(name, value);
    }
    Worktree {
        in_use: engine.holds().is_held(&checkout.name),
        current: checkout.path == engine.project.current,
        name: checkout.name.into(),
        id: checkout.id,
        path: checkout.path,
        branch: checkout.branch,
        provider: record.provider.clone(),
        hook_based: checkout.hook_based,
        base: checkout.base,
        state: record.state(),
        env,
        project: checkout.project,
        created_at: record.created_at,
        expires_at: record.lifetime.expiry(),
        ephemeral: record.lifetime.is_ephemeral(),
        quarantined: checkout.quarantined,
        resources: record
            .resources
            .iter()
            .map(|lease| describe_lease(engine, lease))
            .collect(),
        url: url_of(engine, record),
        work: None,
        summary: None,
        services: Vec::new(),
        running: BTreeSet::new(),
        audit: None,
    }
}

/// The ports inside a container that usually belong to a web application.
const WEB_PORTS: [u16; 10] = [80, 3000, 3001, 4000, 4200, 4321, 5000, 5173, 8000, 8080];

/// Where the application answers: on a port resource, or else on a stack's port for the web.
pub(super) fn url_of(engine: &Engine, record: &Record) -> Option<String> {
    let leases = || record.resources.iter();
    let preference = |lease: &&Lease| {
        let is_served = leases().any(|other| other.settings.port.as_ref() == Some(&lease.name));
        (lease.name != "web", !is_served, lease.name.clone())
    };
    let ports = leases().filter(|lease| {
        engine.resource_types().category_of(&lease.settings.kind) == Category::Port
    });
    let in_a_stack = || {
        let mut published = leases()
            .flat_map(|lease| &lease.parts)
            .flat_map(|part| &part.ports);
        Some(published.find(|port| WEB_PORTS.contains(&port.inner))?.own)
    };
    let port = ports
        .min_by_key(preference)
        .and_then(|lease| lease.port)
        .or_else(in_a_stack)?;
    Some(format!("http://localhost:{port}"))
}

fn describe_lease(engine: &Engine, lease: &Lease) -> ResourceStatus {
    let address = match engine.resource_types().category_of(&lease.settings.kind) {
        // What a command has made may be a secret of any shape.
        Category::Anything => None,
        Category::Port => lease.port.map(|port| format!("http://localhost:{port}")),
        _ => lease.address().map(text::mask_passwords),
    };
    let published = |part: &Part| {
        let named = |port: &Published| (format!("{}.{}", part.name, port.inner), port.own);
        Vec::from_iter(part.ports.iter().map(named))
    };
    ResourceStatus {
        name: lease.name.clone(),
        kind: lease.settings.kind.to_string(),
        port: lease.port,
        address,
        published: lease.parts.iter().flat_map(published).collect(),
        alive: None,
    }
}

/// What `new` and `restore` answer. It has the passwords, since its caller is going to work there.
pub(super) fn outcome(
    engine: &Engine,
    record: &Record,
    is_new: bool,
    method: Method,
) -> CreateOutcome {
    let worktree = Worktree {
        env: record.resource_env(),
        ..describe(engine, record)
    };
    CreateOutcome {
        worktree,
        is_new,
        method,
    }
}

/// A worktree with its unsaved work and what runs in it, unless an operation on it is under way.
fn examine(engine: &Engine, record: &Record, census: &Census) -> Worktree {
    let mut worktree = describe(engine, record);
    if record.phase.is_passing() {
        return worktree;
    }
    let work = work_of(engine, record);
    if let Ok(provider) = engine.provider_to_look_at(record) {
        let changes = provider.capabilities().changes;
        worktree.summary = changes.summary(&record.checkout, &work, &engine.cx);
    }
    worktree.work = Some(work);
    worktree.services = Leases::new(engine, record, &engine.cx).services(census);
    if let Some(processes) = census.processes() {
        worktree.running = processes.programs_in(&record.checkout.path);
    }
    worktree
}

fn work_of(engine: &Engine, record: &Record) -> Work {
    match engine.provider_to_look_at(record) {
        Ok(provider) => provider
            .inspect(&record.checkout, &engine.cx)
            .unwrap_or_else(Work::unverifiable),
        // The further lines list the commands that need approval.
        Err(error) => Work::unverifiable(
            error
                .message
                .lines()
                .next()
                .unwrap_or_default()
                .trim_end_matches(':'),
        ),
    }
}
