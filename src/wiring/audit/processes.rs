//! What a running process has open.

use std::ffi::OsStr;
use std::net::SocketAddr;

use super::Auditor;
use crate::sys::fs;
use crate::sys::process::Opened;
use crate::wiring::spellings::SQLITE_ENDINGS;
use crate::wiring::thing::{Server, Thing};

impl Auditor<'_> {
    /// `clients` gives the port of each client of the database servers, with the database that it uses.
    pub fn check_process<'c>(
        &mut self,
        process: &Opened,
        clients: impl Fn() -> &'c Vec<(u16, Thing)>,
    ) {
        let Opened { pid, program, .. } = process;
        if process.is_server
            && let Some(variables) = &process.variables
        {
            self.check_exported(Some(*pid), |name| variables.contains(OsStr::new(name)));
        }
        for (own_end, other_end) in &process.connections {
            self.check_connection(*pid, program, things_behind(own_end, other_end, clients()));
        }
        for file in &process.files {
            let has_ending = |ending: &&str| fs::bytes_of(file).ends_with(ending.as_bytes());
            if SQLITE_ENDINGS.iter().any(has_ending) {
                self.check_connection(
                    *pid,
                    program,
                    vec![Thing::Sqlite(file.clone()), Thing::Path(file.clone())],
                );
            }
        }
    }
}

/// What a TCP connection may lead to.
fn things_behind(
    own_end: &SocketAddr,
    other_end: &SocketAddr,
    clients: &[(u16, Thing)],
) -> Vec<Thing> {
    let is_on_that_port = |server: &Server| server.port.is_none_or(|port| port == other_end.port());
    let mut things = Vec::new();
    for (port, database) in clients {
        if *port == own_end.port() && database.server().is_some_and(is_on_that_port) {
            things.push(database.clone());
        }
    }
    let server = Server::new(Some(&other_end.ip().to_string()), Some(other_end.port()));
    if server.host.is_none() {
        things.extend([Thing::Redis(server), Thing::Port(other_end.port())]);
    }
    things
}
