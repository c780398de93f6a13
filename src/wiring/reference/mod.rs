//! Finds what a value refers to, and spells another thing in the same way. Each submodule knows
//! one family of spellings.

mod keywords;
mod paths;
mod ports;
mod split;
mod urls;

use std::ops::Range;
use std::path::{Path, PathBuf};

pub use paths::sqlite_file;
pub use split::Group;

use super::spellings::{REDIS_PORT, Store};
use super::thing::{Server, System, Thing};
use super::url::{Connection, DatabaseUrl};
use crate::Vars;

/// What a value means depends on where it stands.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// The variables that are loaded with it.
    pub vars: &'a Vars,
    /// The main checkout.
    pub project: &'a Path,
    /// The folder of its file, relative to the checkout.
    pub folder: &'a Path,
    /// Other checkouts whose paths are to be found too.
    pub checkouts: &'a [PathBuf],
}

/// One place in a value that names a thing.
#[derive(Clone, Debug)]
pub struct Reference {
    pub thing: Thing,
    /// Where in the value it stands.
    pub range: Range<usize>,
    pub spelling: Spelling,
    /// For a database or a Redis.
    pub connection: Connection,
    /// The application may not use it at all. It follows a resource, but raises no alarm without one.
    pub is_doubtful: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Spelling {
    Url,
    /// `host=localhost dbname=shop`, and its cousins with semicolons.
    Keywords,
    /// `user:password@tcp(localhost:3306)/shop`, as Go's MySQL driver has it.
    GoDsn,
    /// One of several variables that together name the thing.
    Split(Group),
    /// A port's number.
    Number,
    AbsolutePath,
    RelativePath,
    /// The whole value, whatever it means.
    Whole,
}

/// What a reference is to name in place of its thing.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub thing: &'a Thing,
    /// Its URL, path or number.
    pub address: &'a str,
}

/// What it takes to point a reference at a target.
#[derive(Debug, Default, PartialEq)]
pub struct Respelled {
    /// The new text for the reference's range.
    pub text: String,
    /// New values for the other variables of a split spelling.
    pub others: Vars,
}

/// The references in a variable's value. Where two overlap, the more telling one comes first.
pub fn references(variable: &str, value: &str, scope: &Scope) -> Vec<Reference> {
    if value.is_empty() {
        return Vec::new();
    }
    let mut found = urls::find(variable, value, scope);
    found.extend(keywords::find(value));
    found.extend(split::find(variable, value, scope));
    found.extend(paths::find_sqlite(variable, value, scope));
    found.extend(ports::find(variable, value, scope));
    found.extend(paths::find(value, scope));
    found
}

impl Reference {
    pub fn new(thing: Thing, range: Range<usize>, spelling: Spelling) -> Self {
        Self {
            thing,
            range,
            spelling,
            connection: Connection::default(),
            is_doubtful: false,
        }
    }

    /// A reference to what a server holds. `None` for SQLite, which has no server.
    pub fn to_server(
        store: Option<Store>,
        connection: Connection,
        range: Range<usize>,
        spelling: Spelling,
    ) -> Option<Self> {
        let host = connection.host.as_deref();
        let system = match (store, connection.port) {
            (Some(Store::Sqlite), _) => return None,
            (Some(Store::Redis), port) => {
                let server = Server::new(host, port.or(Some(REDIS_PORT)));
                let reference = Self::new(Thing::Redis(server), range, spelling);
                return Some(Self {
                    connection,
                    ..reference
                });
            }
            (Some(Store::Other(name)), _) => System::Other(name.into()),
            (Some(Store::Postgres), _) | (None, Some(5432)) => System::Postgres,
            (Some(Store::MySql), _) | (None, Some(3306)) => System::MySql,
            (None, _) => System::Unstated,
        };
        // A server's URL without a database names nothing that a worktree could have a copy of.
        if connection.name.is_empty() && !matches!(system, System::Other(_)) {
            return None;
        }
        // A driver fills in the port of a connection string. For variables, the application does.
        let has_mysql_socket =
            system == System::MySql && host.is_some_and(|host| host.starts_with('/'));
        let port = match spelling {
            _ if has_mysql_socket => None,
            Spelling::Split(_) => connection.port,
            _ => connection.port.or(system.default_port()),
        };
        let thing = Thing::Database {
            system,
            server: Server::new(host, port),
            name: connection.name.clone(),
        };
        Some(Self {
            connection,
            ..Self::new(thing, range, spelling)
        })
    }

    /// The thing as a URL, a path or a number. `system` stands in for one that is unstated.
    pub fn address(&self, value: &str, system: &System) -> String {
        let written = &value[self.range.clone()];
        match &self.thing {
            Thing::Sqlite(_) if !self.connection.name.is_empty() => self.connection.name.clone(),
            Thing::Sqlite(path) | Thing::Path(path) => path.to_string_lossy().into(),
            Thing::Port(_) | Thing::Text(_) => written.into(),
            _ if self.is_complete_url(written) => written.into(),
            Thing::Redis(_) => self.connection.to_url("redis"),
            Thing::Database { system: stated, .. } => {
                let known = if *stated == System::Unstated {
                    system
                } else {
                    stated
                };
                self.connection.to_url(known.scheme())
            }
        }
    }

    /// A JDBC URL often leaves the user and the password to other variables.
    fn is_complete_url(&self, written: &str) -> bool {
        self.spelling == Spelling::Url
            && DatabaseUrl::parse(written).is_ok_and(|url| url.connection() == self.connection)
    }

    /// Spells `target` as this reference, which stands in `value`, spells its own thing.
    pub fn respell(&self, value: &str, target: Target) -> Respelled {
        let written = &value[self.range.clone()];
        let text = match (&self.spelling, target.thing) {
            (Spelling::Number, Thing::Port(port)) => port.to_string(),
            (
                Spelling::AbsolutePath | Spelling::RelativePath,
                Thing::Sqlite(path) | Thing::Path(path),
            ) => path.to_string_lossy().into(),
            (Spelling::Url, _) => urls::respell(written, &self.move_to(target)),
            (Spelling::Keywords, _) => keywords::respell(written, &self.move_to(target)),
            (Spelling::GoDsn, _) => keywords::respell_go_dsn(written, &self.move_to(target)),
            (Spelling::Split(group), _) => return group.respell(written, &self.move_to(target)),
            _ => target.address.into(),
        };
        Respelled {
            text,
            others: Vars::new(),
        }
    }

    fn move_to(&self, target: Target) -> Move {
        let to = DatabaseUrl::parse(target.address)
            .map(|url| url.connection())
            .unwrap_or_default();
        let stays_on_server = self
            .thing
            .server()
            .zip(target.thing.server())
            .is_some_and(|(old, new)| old.is(new));
        match &self.thing {
            Thing::Redis(server) => Move::Redis {
                keeps_host: server.host.is_none()
                    && self
                        .connection
                        .host
                        .as_deref()
                        .is_some_and(reaches_loopback),
                to,
            },
            _ if stays_on_server => Move::Database(to.name),
            _ => Move::Server(to),
        }
    }
}

/// How much of a connection changes.
enum Move {
    /// Only the database's name.
    Database(String),
    /// All of it.
    Server(Connection),
    /// The server and its password, but not the logical database.
    Redis { to: Connection, keeps_host: bool },
}

/// Whether a worktree's own Redis, which listens on loopback alone, answers under this name.
fn reaches_loopback(host: &str) -> bool {
    ["localhost", "127.0.0.1", "::1", "0.0.0.0"].contains(&host)
}
