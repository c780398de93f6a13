//! Finding processes by what they are, never by a remembered pid, which may have been reused.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpgid, getpgrp, getsid};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::Result;
use crate::error::err;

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
        let session = getsid(None).map_or(0, Pid::as_raw);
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
        let (started, mut asked) = (Instant::now(), BTreeSet::new());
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
                let signals: &[Signal] = match asked.insert(group) {
                    true => &[Signal::SIGTERM, Signal::SIGCONT],
                    false if started.elapsed() > GRACE => &[Signal::SIGKILL],
                    false => &[],
                };
                for signal in signals {
                    let _ = killpg(Pid::from_raw(group), *signal);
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
        let live = table
            .processes()
            .values()
            .filter(|process| process.status() != ProcessStatus::Zombie);
        let groups = live.filter_map(|process| {
            let marked = process.environ().contains(&self.assignment)
                && self.session.is_none_or(|session| {
                    process.session_id().map_or(0, sysinfo::Pid::as_u32) == session
                });
            let group = getpgid(Some(Pid::from_raw(process.pid().as_u32() as i32))).ok()?;
            (group.as_raw() > 1
                && group != getpgrp()
                && (marked || known.contains(&group.as_raw())))
            .then(|| group.as_raw())
        });
        Ok(groups.collect())
    }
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
    let used = others.flat_map(|process| {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", process.pid()))
            .into_iter()
            .flatten()
            .flatten();
        process
            .cwd()
            .into_iter()
            .chain(process.exe())
            .map(PathBuf::from)
            .chain(descriptors.filter_map(|link| link.path().read_link().ok()))
    });
    Ok(used.collect())
}

fn snapshot(details: ProcessRefreshKind) -> Result<System> {
    let unreadable = |cause| err!(Io, "cannot read the table of processes: {cause}");
    let mut system = System::new().map_err(unreadable)?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details.without_tasks());
    Ok(system)
}
