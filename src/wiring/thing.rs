//! What a value can refer to, with its spelling taken away.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::spellings::{LOCAL_DOMAINS, LOCAL_HOSTS};
use crate::text::short_hash;

/// Something that a checkout uses. Records store these, so none holds a password.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Thing {
    /// One database on a server.
    Database {
        system: System,
        server: Server,
        name: String,
    },
    /// A Redis server, with all its logical databases.
    Redis(Server),
    /// A port on this machine.
    Port(u16),
    /// An SQLite file.
    Sqlite(PathBuf),
    /// Any other file or folder.
    Path(PathBuf),
    /// The hash of a URL that ramet cannot take apart. Only the very same text refers to it.
    Text(String),
}

/// The kind of a database server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum System {
    Postgres,
    MySql,
    /// One that ramet cannot copy, such as `mongodb`.
    Other(String),
    /// Variables such as `DB_NAME` need not say.
    Unstated,
}

/// Where a server listens. A socket counts as this machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Server {
    /// `None` is this machine, under any of its names.
    pub host: Option<String>,
    /// `None` if the spelling leaves it to the application.
    pub port: Option<u16>,
}

impl Thing {
    pub(crate) fn text(value: &str) -> Self {
        Self::Text(short_hash(value))
    }

    /// Whether both could be one thing. What either leaves unstated does not count against that.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Database {
                    system,
                    server,
                    name,
                },
                Self::Database {
                    system: other_system,
                    server: other_server,
                    name: other_name,
                },
            ) => name == other_name && system.is(other_system) && server.is(other_server),
            _ => self == other,
        }
    }

    /// The server of a database or a Redis.
    pub fn server(&self) -> Option<&Server> {
        match self {
            Self::Database { server, .. } | Self::Redis(server) => Some(server),
            _ => None,
        }
    }

    /// The port of its server, if that is on this machine.
    pub(crate) fn local_port(&self) -> Option<u16> {
        self.server().filter(|server| server.host.is_none())?.port
    }

    pub fn is_on_this_machine(&self) -> bool {
        self.server().is_none_or(|server| server.host.is_none())
    }
}

impl System {
    /// Whether both could be one system.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unstated, known) | (known, Self::Unstated) => !matches!(known, Self::Other(_)),
            _ => self == other,
        }
    }

    pub(crate) fn default_port(&self) -> Option<u16> {
        match self {
            Self::Postgres => Some(5432),
            Self::MySql => Some(3306),
            Self::Other(_) | Self::Unstated => None,
        }
    }

    /// The scheme of its URLs.
    pub(crate) fn scheme(&self) -> &str {
        match self {
            Self::Postgres => "postgres",
            Self::MySql => "mysql",
            Self::Other(scheme) => scheme,
            Self::Unstated => "db",
        }
    }
}

impl Server {
    pub(crate) fn new(host: Option<&str>, port: Option<u16>) -> Self {
        let is_socket = |host: &str| host.starts_with('/');
        let remote = host.filter(|host| !is_socket(host) && !is_this_machine(host));
        Self {
            host: remote.map(str::to_ascii_lowercase),
            port,
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        let ports_differ = self.port.zip(other.port).is_some_and(|(a, b)| a != b);
        self.host == other.host && !ports_differ
    }
}

/// Whether a host's name or address stands for this machine.
pub fn is_this_machine(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
    if let Ok(address) = host.parse::<IpAddr>() {
        let address = address.to_canonical();
        return address.is_loopback() || address.is_unspecified();
    }
    let host = host.strip_suffix('.').unwrap_or(&host);
    let is_in = |domain: &&str| {
        host.strip_suffix(domain)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    LOCAL_HOSTS.contains(&host) || LOCAL_DOMAINS.iter().any(is_in)
}

impl fmt::Display for Thing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Database {
                system,
                server,
                name,
            } => {
                let kind = match system {
                    System::Postgres => "PostgreSQL database".into(),
                    System::MySql => "MySQL database".into(),
                    System::Other(scheme) if name.is_empty() => format!("{scheme} server"),
                    System::Other(scheme) => format!("{scheme} database"),
                    System::Unstated => "database".into(),
                };
                let named = format!("{kind} {name}");
                write!(f, "{} on {server}", named.trim_end())
            }
            Self::Redis(server) => write!(f, "Redis on {server}"),
            Self::Port(port) => write!(f, "port {port}"),
            Self::Sqlite(file) => write!(f, "SQLite database {}", file.display()),
            Self::Path(path) => write!(f, "path {}", path.display()),
            Self::Text(_) => f.write_str("URL"),
        }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.host.as_deref().unwrap_or("localhost"))?;
        match self.port {
            Some(port) => write!(f, ":{port}"),
            None => Ok(()),
        }
    }
}
