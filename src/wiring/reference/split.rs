//! A database or a Redis that is named by several variables, such as `DB_HOST`, `DB_PORT` and
//! `DB_DATABASE`. The reference stands in the one that must change: a database's name, or a
//! Redis's port.

use std::collections::BTreeMap;

use super::{Move, Reference, Respelled, Scope, Spelling};
use crate::Vars;
use crate::wiring::spellings::{Part, SQLITE_ENDINGS, Store, store_in};
use crate::wiring::url::Connection;
use crate::wiring::variable::VariableName;

/// The variables that together describe one connection.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// The variable that the reference stands in, and which part that is.
    variable: String,
    part: Part,
    others: BTreeMap<Part, String>,
}

impl Group {
    /// A database's name that stands alone, as in a framework's configuration.
    pub fn name_alone() -> Self {
        Self {
            variable: String::new(),
            part: Part::Name,
            others: BTreeMap::new(),
        }
    }

    /// For each part, the variable that is closest kin to this one.
    pub fn around(variable: &str, scope: &Scope) -> Self {
        let Some(own) = VariableName::parse(variable) else {
            return Self::name_alone();
        };
        let mut relatives: Vec<_> = scope
            .vars
            .iter()
            .filter(|(_, value)| !is_unset(value))
            .filter_map(|(name, _)| {
                let other = VariableName::parse(name)?;
                Some((own.kinship(&other)?, other.part, name))
            })
            .filter(|(_, part, _)| *part != own.part)
            .collect();
        // The closest is collected last, and so wins.
        relatives.sort_by(|a, b| b.cmp(a));
        Self {
            variable: variable.into(),
            part: own.part,
            others: relatives
                .into_iter()
                .map(|(_, part, name)| (part, name.clone()))
                .collect(),
        }
    }

    pub fn value(&self, part: Part, scope: &Scope) -> Option<String> {
        scope.vars.get(self.others.get(&part)?).cloned()
    }

    /// The connection, given the value of the variable that the reference stands in.
    fn connection(&self, own_value: &str, scope: &Scope) -> Connection {
        let value = |part| match part == self.part {
            true => Some(own_value.to_owned()),
            false => self.value(part, scope),
        };
        let (host, port) = split_port(value(Part::Socket).or(value(Part::Host)));
        Connection {
            host,
            port: value(Part::Port)
                .and_then(|port| port.parse().ok())
                .or(port),
            user: value(Part::User),
            password: value(Part::Password),
            name: value(Part::Name).unwrap_or_default(),
        }
    }

    pub(super) fn respell(&self, written: &str, change: &Move) -> Respelled {
        let (to, keeps_host) = match change {
            Move::Database(name) => {
                return Respelled {
                    text: name.clone(),
                    others: Vars::new(),
                };
            }
            Move::Server(to) => (to, false),
            Move::Redis { to, keeps_host } => (to, *keeps_host),
        };
        let is_redis = matches!(change, Move::Redis { .. });
        let new_value = |part: Part| match part {
            Part::Host if keeps_host => None,
            Part::Name if is_redis => None,
            _ => part_of(to, part),
        };
        let mut others: Vars = self
            .others
            .iter()
            .filter_map(|(part, variable)| Some((variable.clone(), new_value(*part)?)))
            .collect();
        let mut text = new_value(self.part).unwrap_or_else(|| written.into());
        if let (Part::Host, Some(port)) = (self.part, to.port) {
            match split_port(Some(text.clone())) {
                (Some(host), _) if written.contains(':') => text = format!("{host}:{port}"),
                _ => drop(others.insert(self.port_variable(), port.to_string())),
            }
        }
        Respelled { text, others }
    }

    /// `REDIS_PORT` for `REDIS_HOST`.
    fn port_variable(&self) -> String {
        self.variable
            .replace("HOSTNAME", "HOST")
            .replace("HOST", "PORT")
    }
}

/// One part of a connection as a variable would hold it. `None` for what says nothing of the server.
pub fn part_of(connection: &Connection, part: Part) -> Option<String> {
    let value = match part {
        Part::Host => connection.host.clone(),
        Part::Socket => connection.host.clone().filter(|host| host.starts_with('/')),
        Part::Port => connection.port.map(|port| port.to_string()),
        Part::Name => Some(connection.name.clone()),
        Part::User => connection.user.clone(),
        Part::Password => connection.password.clone(),
        Part::Driver | Part::Url => return None,
    };
    Some(value.unwrap_or_default())
}

/// A host may bring its port along, as `localhost:3306` or `localhost,1433`.
pub fn split_port(host: Option<String>) -> (Option<String>, Option<u16>) {
    let Some(text) = host else {
        return (None, None);
    };
    let is_bare_ipv6 = text.matches(':').count() > 1 && !text.starts_with('[');
    let with_port = text
        .rsplit_once([':', ','])
        .and_then(|(host, port)| Some((host, port.parse().ok()?)));
    match with_port {
        Some((host, port)) if !is_bare_ipv6 => {
            (Some(host.trim_matches(['[', ']']).into()), Some(port))
        }
        _ => (Some(text.trim_matches(['[', ']']).into()), None),
    }
}

/// Laravel writes `null` for no value.
fn is_unset(value: &str) -> bool {
    value.is_empty() || value == "null"
}

pub fn find(variable: &str, value: &str, scope: &Scope) -> Option<Reference> {
    let name = VariableName::parse(variable)?;
    if is_unset(value) {
        None
    } else if name.store() == Some(Store::Redis) {
        find_redis(variable, name.part, value, scope)
    } else if name.names_a_database() && could_be_a_name(value) {
        find_database(variable, name.store(), value, scope)
    } else {
        None
    }
}

fn could_be_a_name(value: &str) -> bool {
    let is_a_file = SQLITE_ENDINGS.iter().any(|ending| value.ends_with(ending));
    !is_a_file && !value.contains(['/', ':', '=', '\\'])
}

fn find_database(
    variable: &str,
    named: Option<Store>,
    value: &str,
    scope: &Scope,
) -> Option<Reference> {
    let group = Group::around(variable, scope);
    let connection = group.connection(value, scope);
    let driver = group
        .value(Part::Driver, scope)
        .or_else(|| scope.vars.get("DB").cloned());
    let driver = driver.and_then(|driver| store_in(&driver));
    // A socket's folder is named after its server, as `/var/run/postgresql` is.
    let socket = connection
        .host
        .as_deref()
        .filter(|host| host.starts_with('/'));
    let by_socket = socket.and_then(|path| store_in(path.rsplit('/').next()?));
    // Without a host, the name may be meant for a container, or be a flag such as `SEED_DB=true`.
    let has_its_driver = driver.is_some() && named.is_none_or(|named| Some(named) == driver);
    let is_doubtful = connection.host.is_none() && !has_its_driver && !variable.starts_with("PG");
    let reference = Reference::to_server(
        named.or(driver).or(by_socket),
        connection,
        0..value.len(),
        Spelling::Split(group),
    )?;
    Some(Reference {
        is_doubtful,
        ..reference
    })
}

fn find_redis(variable: &str, part: Part, value: &str, scope: &Scope) -> Option<Reference> {
    if !matches!(part, Part::Port | Part::Host) || value.contains('/') {
        return None;
    }
    let group = Group::around(variable, scope);
    let connection = group.connection(value, scope);
    let stands_elsewhere = part == Part::Host && group.others.contains_key(&Part::Port);
    if stands_elsewhere || (part == Part::Port && connection.port.is_none()) {
        return None;
    }
    // Laravel's stock settings name a Redis, which is used only once a driver is set to it.
    let is_laravel =
        scope.vars.contains_key("DB_CONNECTION") || scope.vars.contains_key("REDIS_CLIENT");
    let is_a_driver = scope.vars.values().any(|value| value == "redis");
    let is_doubtful = connection.host.is_none() || (is_laravel && !is_a_driver);
    let reference = Reference::to_server(
        Some(Store::Redis),
        connection,
        0..value.len(),
        Spelling::Split(group),
    )?;
    Some(Reference {
        is_doubtful,
        ..reference
    })
}
