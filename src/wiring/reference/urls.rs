//! URLs of databases and of Redis, alone in a value or among other text.

use std::ops::Range;

use super::{Move, Reference, Scope, Spelling, split};
use crate::wiring::spellings::{Part, Store, store_in};
use crate::wiring::url::{Connection, DatabaseUrl};

const LIST_SEPARATORS: [char; 7] = [',', ';', '|', '"', '\'', '[', '('];

pub fn find(variable: &str, value: &str, scope: &Scope) -> Vec<Reference> {
    let reference_at = |range: Range<usize>| {
        let url = DatabaseUrl::parse(&value[range.clone()]).ok()?;
        let store = store_in(&url.scheme).or_else(|| store_over_http(variable, &url))?;
        let connection = completed(url.connection(), store, variable, scope);
        Reference::to_server(Some(store), connection, range, Spelling::Url)
    };
    ranges(value).into_iter().filter_map(reference_at).collect()
}

/// Some stores speak HTTP, and then only a name such as `CLICKHOUSE_URL` says what a URL is.
fn store_over_http(variable: &str, url: &DatabaseUrl) -> Option<Store> {
    let store = store_in(variable)?;
    (url.scheme.starts_with("http") && matches!(store, Store::Other(_))).then_some(store)
}

/// Fills in what a URL leaves to other variables.
fn completed(
    mut connection: Connection,
    store: Store,
    variable: &str,
    scope: &Scope,
) -> Connection {
    if store == Store::Postgres {
        let libpq = |name: &str| scope.vars.get(name).filter(|value| !value.is_empty());
        connection.host = connection.host.or_else(|| libpq("PGHOST").cloned());
        connection.port = connection.port.or_else(|| libpq("PGPORT")?.parse().ok());
    }
    if connection.user.is_none() && store != Store::Redis {
        let group = split::Group::around(variable, scope);
        connection.user = group.value(Part::User, scope);
        connection.password = connection.password.or(group.value(Part::Password, scope));
    }
    connection
}

/// Where each URL in a text starts and ends.
fn ranges(text: &str) -> Vec<Range<usize>> {
    let is_in_scheme = |c: char| c.is_ascii_alphanumeric() || "+_.".contains(c);
    let starts: Vec<usize> = text
        .match_indices("://")
        .map(|(at, _)| text[..at].trim_end_matches(is_in_scheme).len())
        .collect();
    let in_list = |start: &&usize| text[..**start].ends_with(LIST_SEPARATORS);
    let mut ranges = Vec::new();
    for (number, start) in starts.iter().enumerate() {
        let limit = starts[number + 1..]
            .iter()
            .find(in_list)
            .unwrap_or(&text.len())
            .to_owned();
        ranges.push(*start..start + length(&text[*start..limit]));
    }
    ranges
}

/// The length of the URL that `text` starts with. A password may hold what would end it elsewhere.
fn length(text: &str) -> usize {
    let word = text.split(char::is_whitespace).next().unwrap_or_default();
    let location = word.split('?').next().unwrap_or_default();
    let host = location.rfind('@').unwrap_or(0);
    let end = word[host..]
        .find([',', ';', '|', '"', '\'', '`', ')', '}', '<', '>'])
        .map_or(word.len(), |at| host + at);
    let url = &word[..end];
    let closes_a_list = !url.contains('[');
    if closes_a_list {
        return url.trim_end_matches(']').len();
    }
    url.len()
}

pub fn respell(written: &str, change: &Move) -> String {
    let Ok(url) = DatabaseUrl::parse(written) else {
        return written.into();
    };
    let (scheme, _) = written.split_once("://").unwrap_or_default();
    let (path, query) = url.path_and_query();
    match change {
        Move::Database(name) => url.with_database(name),
        Move::Server(to) => to.to_url(scheme) + &without_server_options(query),
        Move::Redis { to, keeps_host } => {
            let server = Connection {
                host: if *keeps_host {
                    url.host.clone()
                } else {
                    to.host.clone()
                },
                name: String::new(),
                ..to.clone()
            };
            let scheme = scheme
                .replace("rediss", "redis")
                .replace("valkeys", "valkey");
            let query = without_server_options(query);
            format!(
                "{}{path}{query}",
                server.to_url(&scheme).trim_end_matches('/')
            )
        }
    }
}

/// A query without the options that say where the old server is, and how to get in.
fn without_server_options(query: &str) -> String {
    let is_about_the_server = |pair: &&str| {
        let key = crate::text::fold_key(pair.split('=').next().unwrap_or_default());
        let keys = [
            "host",
            "hostaddr",
            "port",
            "socket",
            "unixsocket",
            "user",
            "password",
            "dbname",
        ];
        keys.contains(&key.as_str()) || key.starts_with("ssl")
    };
    let kept: Vec<&str> = query
        .trim_start_matches('?')
        .split('&')
        .filter(|pair| !pair.is_empty() && !is_about_the_server(pair))
        .collect();
    if kept.is_empty() {
        String::new()
    } else {
        format!("?{}", kept.join("&"))
    }
}
