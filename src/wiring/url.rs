//! Database URLs as people write them, which is more loosely than a URL parser allows.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::{
    AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode,
};

use crate::{Result, err};

#[derive(Clone, Debug, PartialEq)]
pub struct DatabaseUrl {
    pub text: String,
    pub scheme: String,
    pub user: Option<String>,
    pub password: Option<String>,
    /// A name, an address, or the path of a socket.
    pub host: Option<String>,
    pub port: Option<u16>,
    pub database: String,
    /// By names in lower case without `-` and `_`, since every driver spells them in its own way.
    options: BTreeMap<String, String>,
}

/// How to reach a database, in whichever spelling that was given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Connection {
    /// A name, an address, or the path of a socket.
    pub host: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub name: String,
}

impl Connection {
    pub fn to_url(&self, scheme: &str) -> String {
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
        let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
        let mut url = format!("{scheme}://");
        if self.user.is_some() || self.password.is_some() {
            url += &encode(self.user.as_deref().unwrap_or_default());
            if let Some(password) = &self.password {
                url += &format!(":{}", encode(password));
            }
            url += "@";
        }
        match self.host.as_deref() {
            Some(address) if address.contains(':') => url += &format!("[{address}]"),
            Some(host) => url += &encode(host),
            None => {}
        }
        if let Some(port) = self.port {
            url += &format!(":{port}");
        }
        format!("{url}/{}", encode(&self.name))
    }
}

/// The text before the path, the path, and the query.
fn split(text: &str) -> Option<(&str, &str, &str)> {
    let start = text.find("://")? + 3;
    let (location, query) =
        text.split_at(text[start..].find('?').map_or(text.len(), |at| start + at));
    let host = location.rfind('@').unwrap_or(start);
    let (authority, path) = location.split_at(
        location[host..]
            .find('/')
            .map_or(location.len(), |at| host + at),
    );
    Some((authority, path, query))
}

/// Where in a URL its host ends. `None` if it names none.
pub fn end_of_host(url: &str) -> Option<usize> {
    let (authority, ..) = split(url)?;
    (!authority.ends_with(['/', '@'])).then_some(authority.len())
}

impl DatabaseUrl {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = || {
            err!(
                InvalidSettings,
                "the database URL is not of the form scheme://user:password@host:port/database"
            )
            .hint("Correct it. In a password, write `?` as %3F.")
        };
        let decode = |part: &str| {
            Some(percent_decode_str(part).decode_utf8_lossy().into_owned())
                .filter(|part| !part.is_empty())
        };
        let (authority, path, query) = split(text).ok_or_else(invalid)?;
        let (scheme, authority) = authority.split_once("://").ok_or_else(invalid)?;
        let (credentials, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (host, port) = address
            .rsplit_once(':')
            .filter(|(_, port)| !port.ends_with(']'))
            .unwrap_or((address, ""));

        let pairs = query
            .trim_start_matches('?')
            .split('&')
            .filter_map(|pair| pair.split_once('='));
        let options: BTreeMap<String, String> = pairs
            .filter_map(|(key, value)| Some((crate::text::fold_key(key), decode(value)?)))
            .collect();
        let option = |keys: &[&str]| keys.iter().find_map(|key| options.get(*key).cloned());
        let port = option(&["port"])
            .or(decode(port))
            .map(|port| port.parse().map_err(|_| invalid()))
            .transpose()?;
        Ok(Self {
            text: text.into(),
            scheme: scheme.trim_start_matches("jdbc:").to_lowercase(),
            user: option(&["user"]).or(decode(user)),
            password: option(&["password"]).or(decode(password)),
            host: option(&["socket", "unixsocket", "socketpath", "hostaddr", "host"])
                .or(decode(host.trim_matches(['[', ']']))),
            port,
            database: option(&["dbname"])
                .or(decode(path.trim_matches('/')))
                .unwrap_or_default(),
            options,
        })
    }

    #[cfg(any(feature = "postgres", feature = "mysql"))]
    pub fn option(&self, keys: &[&str]) -> Option<&str> {
        keys.iter()
            .find_map(|key| self.options.get(*key))
            .map(String::as_str)
    }

    /// The same text, for another database on the same server.
    pub fn with_database(&self, database: &str) -> String {
        let (authority, _, query) = split(&self.text).unwrap_or_default();
        let renamed: Vec<String> = query
            .split('&')
            .map(|pair| match pair.split_once('=') {
                Some((key @ ("dbname" | "?dbname"), _)) => format!("{key}={database}"),
                _ => pair.into(),
            })
            .collect();
        format!("{authority}/{database}{}", renamed.join("&"))
    }

    /// The path and the query as they are written.
    pub fn path_and_query(&self) -> (&str, &str) {
        let (_, path, query) = split(&self.text).unwrap_or_default();
        (path, query)
    }

    /// The same text with a password that every loader of dotenv files reads alike.
    pub fn with_plain_password(&self) -> String {
        let (authority, path, query) = split(&self.text).unwrap_or_default();
        let Some((credentials, address)) = authority.rsplit_once('@') else {
            return self.text.clone();
        };
        const TROUBLESOME: &AsciiSet = &CONTROLS
            .add(b' ')
            .add(b'"')
            .add(b'#')
            .add(b'$')
            .add(b'\'')
            .add(b'\\')
            .add(b'`');
        let credentials = utf8_percent_encode(credentials, TROUBLESOME);
        format!("{credentials}@{address}{path}{query}")
    }

    /// Its parts, apart from their spelling.
    pub fn connection(&self) -> Connection {
        Connection {
            host: self.host.clone(),
            port: self.port,
            user: self.user.clone(),
            password: self.password.clone(),
            name: self.database.clone(),
        }
    }
}

/// Without the user and the password.
impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        write!(
            f,
            "{}://{}{port}/{}",
            self.scheme,
            self.host.as_deref().unwrap_or_default(),
            self.database
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_that_people_write_are_read() {
        let cases = [
            (
                "postgresql+psycopg://me:p%40s%2F@db:5433/app?schema=x",
                "me p@s/ db 5433 app",
                "postgresql+psycopg://me:p%40s%2F@db:5433/N?schema=x",
            ),
            (
                "postgres://me@/app?host=/run/pg&port=1",
                "me  /run/pg 1 app",
                "postgres://me@/N?host=/run/pg&port=1",
            ),
            (
                "postgres://%2Frun%2Fpg/my%20app",
                "  /run/pg 0 my app",
                "postgres://%2Frun%2Fpg/N",
            ),
            (
                "postgres://[::1]?dbname=app&user=u",
                "u  ::1 0 app",
                "postgres://[::1]/N?dbname=N&user=u",
            ),
            (
                "mysql2://root:a/b@c@localhost/app?socket=/s",
                "root a/b@c /s 0 app",
                "mysql2://root:a/b@c@localhost/N?socket=/s",
            ),
        ];
        for (text, parts, renamed) in cases {
            let url = DatabaseUrl::parse(text).unwrap();
            assert_eq!(url.with_database("N"), renamed);
            let [user, password, host] =
                [url.user, url.password, url.host].map(Option::unwrap_or_default);
            assert_eq!(
                format!(
                    "{user} {password} {host} {} {}",
                    url.port.unwrap_or(0),
                    url.database
                ),
                parts
            );
        }
    }
}
