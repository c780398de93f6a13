//! Finding processes by what they are, never by a remembered pid, which may have been reused.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::{Result, err};

/// Marks the children of one operation on a worktree.
pub const OPERATION: &str = "RAMET_OPERATION";
/// Marks a service, or a daemon's session, and all that it starts.
pub const SERVICE: &str = "RAMET_SERVICE";

const GRACE: Duration = Duration::from_secs(5);

/// A random value in the environment of processes. It is recorded before any of them starts, so
/// there is no moment at which one runs unknown.
pub struct Mark {
    assignment: OsString,
    /// Spares processes that left this session, such as a build daemon that a hook woke.
    session: Option<u32>,
}

impl Mark {
    pub fn new_operation() -> String {
        let session = own_session();
        format!("{session}-{}", crate::text::random_hex(8))
    }

    pub fn operation(value: &str) -> Self {
        let session = value
            .split('-')
            .next()
            .and_then(|session| session.parse().ok());
        Self {
            assignment: format!("{OPERATION}={value}").into(),
            session,
        }
    }

    pub fn service(value: &str) -> Self {
        Self {
            assignment: format!("{SERVICE}={value}").into(),
            session: None,
        }
    }

    pub fn is_running(&self) -> bool {
        self.live_groups(&BTreeSet::new())
            .is_ok_and(|groups| !groups.is_empty())
    }

    /// Ends the marked processes with everything in their groups, and waits until they are gone.
    pub fn end(&self) -> Result<()> {
        let started = Instant::now();
        let mut asked = BTreeSet::new();
        loop {
            let groups = self.live_groups(&asked)?;
            if groups.is_empty() {
                return Ok(());
            }
            if started.elapsed() > 2 * GRACE {
                return Err(
                    err!(Io, "the process groups {groups:?} do not end").hint("End them by hand.")
                );
            }
            for group in groups {
                let is_first_request = asked.insert(group);
                let signals: &[Signal] = if is_first_request {
                    &[Signal::TERM, Signal::CONT]
                } else if started.elapsed() > GRACE {
                    &[Signal::KILL]
                } else {
                    &[]
                };
                let Some(group) = Pid::from_raw(group) else {
                    continue;
                };
                for signal in signals {
                    let _ = kill_process_group(group, *signal);
                }
            }
            std::thread::sleep(
                (started.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(50)),
            );
        }
    }

    /// The groups that have a marked member, and those of `known` that have any.
    fn live_groups(&self, known: &BTreeSet<i32>) -> Result<BTreeSet<i32>> {
        let table = snapshot(ProcessRefreshKind::nothing().with_environ(UpdateKind::Always))?;
        let own_group = group_of(0);
        let mut groups = BTreeSet::new();
        for process in table.processes().values() {
            if process.status() == ProcessStatus::Zombie {
                continue;
            }
            let group = group_of(process.pid().as_u32() as i32);
            let can_be_ended = group > 1 && group != own_group;
            if can_be_ended && (self.is_on(process) || known.contains(&group)) {
                groups.insert(group);
            }
        }
        Ok(groups)
    }

    fn is_on(&self, process: &sysinfo::Process) -> bool {
        let is_in = |session| process.session_id().map_or(0, sysinfo::Pid::as_u32) == session;
        process.environ().contains(&self.assignment) && self.session.is_none_or(is_in)
    }
}

/// The group of a process, or of this one for 0. It is 0 or less for a kernel thread, for a process that
/// is gone, and for a group outside this container. rustix's `Pid` cannot hold those.
fn group_of(pid: i32) -> i32 {
    // SAFETY: the call takes a number and touches no memory.
    unsafe { libc::getpgid(pid) }
}

/// The session of this process. It is 0 if its leader is outside this container.
fn own_session() -> i32 {
    // SAFETY: the call takes a number and touches no memory.
    unsafe { libc::getsid(0) }.max(0)
}

/// The working directories, programs and open files of all processes but this one and those of `services`.
pub fn directories_in_use(services: &[Mark]) -> Result<Vec<PathBuf>> {
    let all = UpdateKind::Always;
    let table = snapshot(
        ProcessRefreshKind::nothing()
            .with_cwd(all)
            .with_exe(all)
            .with_environ(all),
    )?;
    let others = table.processes().values().filter(|process| {
        process.pid().as_u32() != std::process::id()
            && !services
                .iter()
                .any(|service| process.environ().contains(&service.assignment))
    });
    let mut used = Vec::new();
    for process in others {
        used.extend(process.cwd().map(PathBuf::from));
        used.extend(process.exe().map(PathBuf::from));
        if let Ok(descriptors) = std::fs::read_dir(format!("/proc/{}/fd", process.pid())) {
            let open_files = descriptors
                .flatten()
                .filter_map(|link| link.path().read_link().ok());
            used.extend(open_files);
        }
    }
    Ok(used)
}

fn snapshot(details: ProcessRefreshKind) -> Result<System> {
    let unreadable = |cause| err!(Io, "cannot read the table of processes: {cause}");
    let mut system = System::new().map_err(unreadable)?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details.without_tasks());
    Ok(system)
}
