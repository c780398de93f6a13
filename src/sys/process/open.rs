//! What the processes in a folder have open: files, and connections. Only Linux tells.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::Result;

pub struct Opened {
    pub pid: u32,
    pub program: String,
    pub files: Vec<PathBuf>,
    pub connections: Vec<Connection>,
    /// Whether it listens on a TCP port.
    pub is_server: bool,
    /// The names of the variables that it started with. `None` if it has overwritten them, as Ruby does.
    pub variables: Option<BTreeSet<OsString>>,
}

pub enum Connection {
    Tcp {
        own_port: u16,
        other_end: SocketAddr,
    },
    /// To the server that listens on this Unix socket.
    Socket(PathBuf),
}

/// For each other process whose directory lies in `folder`.
#[cfg(target_os = "linux")]
pub fn opened_in(folder: &Path) -> Result<Vec<Opened>> {
    use std::collections::BTreeMap;

    use procfs::net::TcpState;
    use procfs::process::FDTarget;

    let unreadable = |cause| crate::err!(Io, "cannot read the table of processes: {cause}");
    let mut processes: Vec<_> = procfs::process::all_processes()
        .map_err(unreadable)?
        .flatten()
        .filter(|process| process.cwd().is_ok_and(|dir| dir.starts_with(folder)))
        .collect();
    processes.retain(|process| process.pid as u32 != std::process::id());
    if processes.is_empty() {
        return Ok(Vec::new());
    }
    // A machine without IPv6 has no such table.
    let tables = [
        procfs::net::tcp().map_err(unreadable)?,
        procfs::net::tcp6().unwrap_or_default(),
    ];
    let sockets: BTreeMap<u64, _> = tables
        .into_iter()
        .flatten()
        .map(|socket| (socket.inode, socket))
        .collect();

    let servers = super::sockets::servers_by_client()
        .map_err(|cause| crate::err!(Io, "cannot read the table of Unix sockets: {cause}"))?;

    let mut all = Vec::new();
    for process in processes {
        let environment = process.environ().unwrap_or_default();
        let is_intact = environment.contains_key(std::ffi::OsStr::new("PATH"));
        let mut opened = Opened {
            pid: process.pid as u32,
            program: process.stat().map(|stat| stat.comm).unwrap_or_default(),
            files: Vec::new(),
            connections: Vec::new(),
            is_server: false,
            variables: is_intact.then(|| environment.into_keys().collect()),
        };
        for descriptor in process.fd().into_iter().flatten().flatten() {
            match descriptor.target {
                FDTarget::Path(file) => opened.files.push(file),
                FDTarget::Socket(inode) => match sockets.get(&inode) {
                    Some(socket) if socket.state == TcpState::Established => {
                        opened.connections.push(Connection::Tcp {
                            own_port: socket.local_address.port(),
                            other_end: socket.remote_address,
                        });
                    }
                    Some(socket) => opened.is_server |= socket.state == TcpState::Listen,
                    None => {
                        let server = servers.get(&inode).cloned();
                        opened.connections.extend(server.map(Connection::Socket));
                    }
                },
                _ => {}
            }
        }
        all.push(opened);
    }
    Ok(all)
}

#[cfg(not(target_os = "linux"))]
pub fn opened_in(_: &Path) -> Result<Vec<Opened>> {
    Err(crate::err!(
        Io,
        "this system does not show the connections of processes"
    ))
}
