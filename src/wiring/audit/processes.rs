//! What running processes have open.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::PathBuf;

use super::Auditor;
use crate::sys::fs;
use crate::sys::process::{Connection, Opened};
use crate::wiring::reference::{Reference, Spelling};
use crate::wiring::spellings::SQLITE_ENDINGS;
use crate::wiring::thing::{Server, Thing};
use crate::wiring::wire::Lead;
use crate::{Place, Unproven};

/// Who is connected to one database server. A connection does not show which database it uses.
#[derive(Clone, Debug)]
pub struct Clients {
    /// The port by which this machine reaches the server.
    pub port: u16,
    /// The end of the path of its Unix socket.
    pub socket: PathBuf,
    /// `None` behind a pooler, whose clients share sessions.
    pub sessions: Option<Vec<Session>>,
}

/// One client of a database server.
#[derive(Clone, Debug)]
pub struct Session {
    /// The client's TCP port, as the server sees it.
    pub port: Option<u16>,
    pub database: Thing,
}

impl Clients {
    fn is_reached_by(&self, connection: &Connection) -> bool {
        match connection {
            Connection::Tcp { other_end, .. } => other_end.port() == self.port,
            Connection::Socket(path) => path.ends_with(&self.socket),
        }
    }
}

impl Session {
    fn is_known_to_be(&self, connection: &Connection) -> bool {
        matches!(connection, Connection::Tcp { own_port, .. } if self.port == Some(*own_port))
    }
}

impl Auditor<'_> {
    pub fn check_processes(&mut self, processes: &[Opened], servers: &[Clients]) {
        for server in servers {
            self.check_sessions(processes, server);
        }
        for process in processes {
            self.check_process(process);
        }
    }

    fn check_process(&mut self, process: &Opened) {
        if process.is_server
            && let Some(variables) = &process.variables
        {
            self.check_exported(Some(process.pid), |name| {
                variables.contains(OsStr::new(name))
            });
        }
        for connection in &process.connections {
            self.check_open(place_of(process, true), things_behind(connection));
        }
        for file in &process.files {
            let has_ending = |ending: &&str| fs::bytes_of(file).ends_with(ending.as_bytes());
            if SQLITE_ENDINGS.iter().any(has_ending) {
                let things = vec![Thing::Sqlite(file.clone()), Thing::Path(file.clone())];
                self.check_open(place_of(process, true), things);
            }
        }
    }

    /// A client's port ties its connection to a session. Through a Unix socket or a container's
    /// proxy nothing does, and so those are counted: if the worktree has more such connections than
    /// its own databases have sessions, some lead to another database. If it has no more, that
    /// proves little: the sessions may be those of a client outside the worktree.
    fn check_sessions(&mut self, processes: &[Opened], server: &Clients) {
        let mut unclaimed = server.sessions.clone().unwrap_or_default();
        let mut untied = Vec::new();
        for process in processes {
            let connections = process.connections.iter();
            for connection in connections.filter(|connection| server.is_reached_by(connection)) {
                match unclaimed
                    .iter()
                    .position(|session| session.is_known_to_be(connection))
                {
                    Some(index) => {
                        let session = unclaimed.swap_remove(index);
                        self.check_open(place_of(process, true), vec![session.database]);
                    }
                    None => untied.push(process),
                }
            }
        }

        let (own, others): (Vec<Thing>, Vec<Thing>) = unclaimed
            .into_iter()
            .map(|session| session.database)
            .partition(|database| self.wiring.lead(&whole(database.clone())) == Lead::Own);
        let is_foreign =
            |database: &Thing| self.first_foreign(&[whole(database.clone())], "").is_some();
        if server.sessions.is_some() && !others.iter().any(is_foreign) {
            return;
        }
        if server.sessions.is_none() || untied.len() <= own.len() {
            let unproven = untied.iter().map(|process| Unproven {
                pid: process.pid,
                program: process.program.clone(),
                port: server.port,
            });
            self.audit.unproven.extend(unproven);
            return;
        }
        let suspects: BTreeSet<u32> = untied.iter().map(|process| process.pid).collect();
        let is_certain = (own.is_empty() || suspects.len() == 1)
            && others.iter().all(|database| *database == others[0]);
        for process in untied {
            self.check_open(place_of(process, is_certain), others.clone());
        }
    }

    /// Checks something that a process has open, and that may be any of these things.
    fn check_open(&mut self, place: Place, candidates: Vec<Thing>) {
        let found: Vec<Reference> = candidates.into_iter().map(whole).collect();
        if let Some((reference, owner)) = self.first_foreign(&found, "")
            && let Place::Connection { pid, .. } = place
        {
            let fix = self.fix_for_connection(pid);
            self.report(place, &reference.thing, owner, fix);
        }
    }
}

fn whole(thing: Thing) -> Reference {
    Reference::new(thing, 0..0, Spelling::Whole)
}

fn place_of(process: &Opened, certain: bool) -> Place {
    Place::Connection {
        pid: process.pid,
        program: process.program.clone(),
        certain,
    }
}

/// What a connection may lead to, apart from a database.
fn things_behind(connection: &Connection) -> Vec<Thing> {
    let other_end = match connection {
        Connection::Socket(path) => return vec![Thing::Path(path.clone())],
        Connection::Tcp { other_end, .. } => other_end,
    };
    let server = Server::new(Some(&other_end.ip().to_string()), Some(other_end.port()));
    match server.host {
        None => vec![Thing::Redis(server), Thing::Port(other_end.port())],
        Some(_) => Vec::new(),
    }
}
