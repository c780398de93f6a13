//! Connection strings that are no URLs: libpq's `host=h dbname=d`, ADO.NET's `Host=h;Database=d`,
//! PDO's `pgsql:host=h;dbname=d` and Go's `user@tcp(h:3306)/d`.

use std::ops::Range;

use super::split::{part_of, split_port};
use super::{Move, Reference, Spelling};
use crate::wiring::spellings::{Part, Store, part_named, store_in};
use crate::wiring::url::Connection;

pub fn find(value: &str) -> Option<Reference> {
    if let Some(dsn) = GoDsn::parse(value) {
        let range = 0..value.len();
        return Reference::to_server(Some(Store::MySql), dsn.connection(), range, Spelling::GoDsn);
    }
    if !value.contains('=') || value.contains("://") {
        return None;
    }
    let pairs = pairs(value);
    let text_of = |wanted: Part| {
        let (_, range) = pairs.iter().find(|(part, _)| *part == wanted)?;
        Some(value[range.clone()].to_owned()).filter(|text| !text.is_empty())
    };
    let (host, port) = split_port(text_of(Part::Socket).or(text_of(Part::Host)));
    let connection = Connection {
        host,
        port: text_of(Part::Port)
            .and_then(|port| port.parse().ok())
            .or(port),
        user: text_of(Part::User),
        password: text_of(Part::Password),
        name: text_of(Part::Name)?,
    };
    let is_libpq = !value.contains(';') && value.contains("dbname");
    // `name=x` and `db=0` also stand in strings that are about something else.
    let is_a_database = value.contains("dbname") || connection.host.is_some();
    if !is_a_database {
        return None;
    }
    let store = store_in(driver_prefix(value)).or(is_libpq.then_some(Store::Postgres));
    let range = 0..value.len();
    Reference::to_server(store, connection, range, Spelling::Keywords)
}

/// The `pgsql:` of a PDO string.
fn driver_prefix(value: &str) -> &str {
    let first_key = value.split('=').next().unwrap_or_default();
    first_key.rfind(':').map_or("", |colon| &value[..=colon])
}

/// The known keys, each with where its value stands, without any quotes.
fn pairs(text: &str) -> Vec<(Part, Range<usize>)> {
    let has_semicolons = text.contains(';');
    let is_separator = |c: char| {
        if has_semicolons {
            c == ';'
        } else {
            c.is_whitespace()
        }
    };
    let mut pairs = Vec::new();
    let mut at = driver_prefix(text).len();
    while let Some(equals) = text[at..].find('=') {
        let key = text[at..at + equals].replace([' ', '\t', ';', '_'], "");
        let rest = text[at + equals + 1..].trim_start_matches(' ');
        let start = text.len() - rest.len();
        let quoted_length = rest
            .strip_prefix(['\'', '"'])
            .and_then(|inside| inside.find(&rest[..1]));
        let range = match quoted_length {
            Some(length) => start + 1..start + 1 + length,
            None => {
                start
                    ..start
                        + rest
                            .split(is_separator)
                            .next()
                            .unwrap_or_default()
                            .trim_end()
                            .len()
            }
        };
        at = range.end + usize::from(quoted_length.is_some());
        if !key.eq_ignore_ascii_case("name") {
            pairs.extend(part_named(&key).map(|part| (part, range)));
        }
    }
    pairs
}

pub fn respell(written: &str, change: &Move) -> String {
    let mut text = written.to_owned();
    for (part, range) in pairs(written).into_iter().rev() {
        let new = match (change, part) {
            (Move::Database(name), Part::Name) => Some(name.clone()),
            (Move::Server(to), _) => part_of(to, part),
            _ => None,
        };
        if let Some(new) = new {
            text.replace_range(range, &new);
        }
    }
    text
}

struct GoDsn<'a> {
    credentials: &'a str,
    /// A host with its port, or a socket.
    address: &'a str,
    name: &'a str,
    query: &'a str,
}

impl<'a> GoDsn<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (credentials, rest) = ["tcp(", "unix("]
            .iter()
            .find_map(|network| text.rsplit_once(network))?;
        let (address, rest) = rest.split_once(")/")?;
        let (name, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        Some(Self {
            credentials: credentials
                .trim_start_matches("mysql://")
                .trim_end_matches('@'),
            address,
            name,
            query,
        })
    }

    fn connection(&self) -> Connection {
        let present = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let (user, password) = self
            .credentials
            .split_once(':')
            .unwrap_or((self.credentials, ""));
        let (host, port) = split_port(present(self.address));
        Connection {
            host,
            port,
            user: present(user),
            password: present(password),
            name: self.name.into(),
        }
    }
}

pub fn respell_go_dsn(written: &str, change: &Move) -> String {
    let Some(dsn) = GoDsn::parse(written) else {
        return written.into();
    };
    let query = dsn.query;
    match change {
        Move::Database(name) => {
            let before_name = &written[..written.len() - query.len() - dsn.name.len()];
            format!("{before_name}{name}{query}")
        }
        Move::Server(to) | Move::Redis { to, .. } => {
            let part = |part| part_of(to, part).unwrap_or_default();
            let user = part(Part::User);
            let password = part(Part::Password);
            let address = format!("{}:{}", part(Part::Host), to.port.unwrap_or(3306));
            format!("{user}:{password}@tcp({address})/{}{query}", to.name)
        }
    }
}
