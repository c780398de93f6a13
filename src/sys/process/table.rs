//! Finding processes by what they are, never by a remembered pid, which may have been reused.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Group(i32),
    /// One that shares ramet's own group, as a command on a terminal does.
    Process(i32),
}

impl Target {
    fn send(self, signal: Signal) {
        let _ = match self {
            Self::Group(id) => Pid::from_raw(id).map(|group| kill_process_group(group, signal)),
            Self::Process(id) => Pid::from_raw(id).map(|process| kill_process(process, signal)),
        };
    }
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
        self.live_targets(&BTreeSet::new())
            .is_ok_and(|targets| !targets.is_empty())
    }

    /// Ends the marked processes with everything in their groups, and waits until they are gone.
    pub fn end(&self) -> Result<()> {
        let started = Instant::now();
        let mut asked = BTreeSet::new();
        loop {
            let targets = self.live_targets(&asked)?;
            if targets.is_empty() {
                return Ok(());
            }
            if started.elapsed() > 2 * GRACE {
                return Err(err!(Io, "these do not end: {targets:?}").hint("End them by hand."));
            }
            for target in targets {
                let is_first_request = asked.insert(target);
                if is_first_request {
                    target.send(Signal::TERM);
                    target.send(Signal::CONT);
                } else if started.elapsed() > GRACE {
                    target.send(Signal::KILL);
                }
            }
            std::thread::sleep(
                (started.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(8)),
            );
        }
    }

    /// What must be signalled to reach the marked processes, and those of `known` that are still there.
    fn live_targets(&self, known: &BTreeSet<Target>) -> Result<BTreeSet<Target>> {
        let table =
            snapshot_of_groups(ProcessRefreshKind::nothing().with_environ(UpdateKind::Always))?;
        let own_group = group_of(0);
        let callers = self_and_ancestors(&table);
        let mut targets = BTreeSet::new();
        for (pid, process) in table.processes() {
            if process.status() == ProcessStatus::Zombie || callers.contains(pid) {
                continue;
            }
            let pid = pid.as_u32() as i32;
            let target = match group_of(pid) {
                group if group == own_group => Target::Process(pid),
                group if group > 1 => Target::Group(group),
                _ => continue,
            };
            if self.is_on(process) || known.contains(&target) {
                targets.insert(target);
            }
        }
        Ok(targets)
    }

    pub(super) fn is_on(&self, process: &sysinfo::Process) -> bool {
        let is_in = |session| process.session_id().map_or(0, sysinfo::Pid::as_u32) == session;
        process.environ().contains(&self.assignment) && self.session.is_none_or(is_in)
    }
}

/// The group of a process, or of this one for 0. It is 0 or less for a kernel thread, for a process that
/// is gone, and for a group outside this container. rustix's `Pid` cannot hold those.
pub(super) fn group_of(pid: i32) -> i32 {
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
        used.extend(descriptors(process).filter_map(|link| link.read_link().ok()));
    }
    Ok(used)
}

/// A link to each file that a process has open. Its mode says how the file was opened.
pub(super) fn descriptors(process: &sysinfo::Process) -> impl Iterator<Item = PathBuf> {
    let links = std::fs::read_dir(format!("/proc/{}/fd", process.pid()));
    links
        .into_iter()
        .flatten()
        .flatten()
        .map(|link| link.path())
}

/// The name and id of each process whose directory is in `dir`, but for this one and those that started it.
pub fn working_in(dir: &Path) -> Vec<String> {
    others(&[], |process| is_in(process, dir))
}

/// The same, and each that has a file there open for writing. It leaves out those with a `spared` mark.
pub fn writing_in(dir: &Path, spared: &[Mark]) -> Vec<String> {
    let writes_there = |link: PathBuf| {
        link.read_link().is_ok_and(|file| file.starts_with(dir))
            && link
                .symlink_metadata()
                .is_ok_and(|link| !link.permissions().readonly())
    };
    others(spared, |process| {
        is_in(process, dir) || descriptors(process).any(writes_there)
    })
}

pub(super) fn is_in(process: &sysinfo::Process, dir: &Path) -> bool {
    process.cwd().is_some_and(|cwd| cwd.starts_with(dir))
}

fn others(spared: &[Mark], fits: impl Fn(&sysinfo::Process) -> bool) -> Vec<String> {
    let mut details = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
    if !spared.is_empty() {
        details = details.with_environ(UpdateKind::Always);
    }
    let Ok(table) = snapshot(details) else {
        return Vec::new();
    };
    let callers = self_and_ancestors(&table);
    let mut found = Vec::new();
    for (pid, process) in table.processes() {
        let is_spared = callers.contains(pid) || spared.iter().any(|mark| mark.is_on(process));
        if !is_spared && fits(process) {
            found.push(describe(process));
        }
    }
    found
}

pub(super) fn name_of(process: &sysinfo::Process) -> String {
    crate::text::printable(&process.name().to_string_lossy())
}

pub(super) fn describe(process: &sysinfo::Process) -> String {
    format!("{} (process {})", name_of(process), process.pid())
}

pub(super) fn self_and_ancestors(table: &System) -> Vec<sysinfo::Pid> {
    let own = sysinfo::Pid::from_u32(std::process::id());
    std::iter::successors(Some(own), |pid| table.process(*pid)?.parent()).collect()
}

fn snapshot(details: ProcessRefreshKind) -> Result<System> {
    snapshot_of(ProcessesToUpdate::All, details)
}

/// Leaves out the kernel's threads, which are most of a quiet machine's table and have no group. Inside a
/// container a real process may have none either, but then nor has this one.
pub(super) fn snapshot_of_groups(details: ProcessRefreshKind) -> Result<System> {
    let listed = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = listed.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let in_groups: Vec<_> = pids
        .filter(|pid| group_of(*pid as i32) > 0)
        .map(sysinfo::Pid::from_u32)
        .collect();
    if !in_groups.contains(&sysinfo::Pid::from_u32(std::process::id())) {
        return snapshot(details);
    }
    snapshot_of(ProcessesToUpdate::Some(&in_groups), details)
}

fn snapshot_of(processes: ProcessesToUpdate, details: ProcessRefreshKind) -> Result<System> {
    let unreadable = |cause| err!(Io, "cannot read the table of processes: {cause}");
    let mut system = System::new().map_err(unreadable)?;
    system.refresh_processes_specifics(processes, true, details.without_tasks());
    Ok(system)
}
