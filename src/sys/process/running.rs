//! One look at the table of processes, which then answers many questions.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, System, UpdateKind};

use super::listener::Listener;
use super::table::{self, Mark, SERVICE};
use crate::Result;

pub struct Running {
    table: System,
    listeners: OnceLock<Vec<Listener>>,
}

impl Running {
    pub fn now() -> Result<Self> {
        let details = ProcessRefreshKind::nothing()
            .with_environ(UpdateKind::Always)
            .with_cwd(UpdateKind::Always);
        Ok(Self {
            table: table::snapshot_of_groups(details)?,
            listeners: OnceLock::new(),
        })
    }

    fn all(&self) -> impl Iterator<Item = &Process> {
        let all = self.table.processes().values();
        all.filter(|process| process.status() != ProcessStatus::Zombie)
    }

    pub fn has(&self, mark: &Mark) -> bool {
        self.all().any(|process| mark.is_on(process))
    }

    /// The names of the programs whose directory is in `dir`, but for services and this process.
    pub fn programs_in(&self, dir: &Path) -> BTreeSet<String> {
        let is_a_service = |process: &Process| {
            let mut variables = process.environ().iter();
            variables.any(|variable| variable.as_encoded_bytes().starts_with(SERVICE.as_bytes()))
        };
        let (services, mut others): (Vec<_>, Vec<_>) = self
            .all()
            .filter(|process| table::is_in(process, dir))
            .partition(|process| is_a_service(process));
        let service_groups: BTreeSet<i32> = services.into_iter().map(group_of).collect();
        let callers = table::self_and_ancestors(&self.table);
        others.retain(|process| {
            !service_groups.contains(&group_of(process)) && !callers.contains(&process.pid())
        });
        others.into_iter().map(table::name_of).collect()
    }

    /// The process that listens on a port in place of the marked ones. `None` if one of those listens, if
    /// nothing does, or if the system does not say whose the socket is.
    pub fn intruder_on(&self, port: u16, mark: &Mark) -> Option<String> {
        let listeners = self.listeners.get_or_init(listeners).iter();
        let sockets: Vec<PathBuf> = listeners
            .filter(|listener| listener.port == port)
            .map(|listener| format!("socket:[{}]", listener.inode).into())
            .collect();
        if sockets.is_empty() {
            return None;
        }
        let listens = |process: &&Process| {
            let mut open = table::descriptors(process).filter_map(|link| link.read_link().ok());
            open.any(|file| sockets.contains(&file))
        };
        let marked = self.all().filter(|process| mark.is_on(process));
        let groups: BTreeSet<i32> = marked.map(group_of).collect();
        let (own, others): (Vec<_>, Vec<_>) = self
            .all()
            .partition(|process| groups.contains(&group_of(process)));
        if own.iter().any(listens) {
            return None;
        }
        others.into_iter().find(listens).map(table::describe)
    }
}

/// Whether the system is known to hold connections to a port that its server has not accepted.
pub fn has_waiting_connections(port: u16) -> bool {
    listeners()
        .iter()
        .any(|listener| listener.port == port && listener.waiting > 0)
}

fn group_of(process: &Process) -> i32 {
    table::group_of(process.pid().as_u32() as i32)
}

#[cfg(target_os = "linux")]
fn listeners() -> Vec<Listener> {
    super::sockets::listeners().unwrap_or_default()
}

#[cfg(not(target_os = "linux"))]
fn listeners() -> Vec<Listener> {
    Vec::new()
}
