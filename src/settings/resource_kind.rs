//! The `type` of a resource, and what the settings allow for each.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum ResourceKind {
    Port,
    Postgres,
    Mysql,
    Sqlite,
    Redis,
    Service,
    Compose,
    #[default]
    Command,
    /// Any other type. It has no usual variable, and checks its own keys.
    Other(String),
}

/// The keys of a resource's table that only some types take.
pub(super) struct Keys {
    pub required: &'static [&'static str],
    pub optional: &'static [&'static str],
}

impl ResourceKind {
    const KNOWN: [Self; 8] = [
        Self::Port,
        Self::Postgres,
        Self::Mysql,
        Self::Sqlite,
        Self::Redis,
        Self::Service,
        Self::Compose,
        Self::Command,
    ];

    pub fn as_str(&self) -> &str {
        match self {
            Self::Port => "port",
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Sqlite => "sqlite",
            Self::Redis => "redis",
            Self::Service => "service",
            Self::Compose => "compose",
            Self::Command => "command",
            Self::Other(name) => name,
        }
    }

    /// The variable that a resource of this type sets if it names none.
    pub(super) fn usual_variable(&self) -> Option<&'static str> {
        match self {
            Self::Port => Some("PORT"),
            Self::Postgres | Self::Mysql | Self::Sqlite => Some("DATABASE_URL"),
            Self::Redis => Some("REDIS_URL"),
            Self::Compose => Some("COMPOSE_PROJECT_NAME"),
            Self::Service | Self::Command | Self::Other(_) => None,
        }
    }

    /// `None` for a type that checks its own keys.
    pub(super) fn keys(&self) -> Option<Keys> {
        let keys = |required, optional| Some(Keys { required, optional });
        match self {
            Self::Port | Self::Redis => keys(&[], &["from"]),
            Self::Postgres | Self::Mysql => keys(&[], &["from", "seed", "scratch"]),
            Self::Sqlite => keys(&[], &["from", "scratch"]),
            Self::Service => keys(&["command"], &["port", "ready", "autostart"]),
            Self::Compose => keys(&[], &["from", "shared", "volumes", "scratch", "autostart"]),
            Self::Command => keys(&["create"], &["destroy"]),
            Self::Other(_) => None,
        }
    }
}

impl From<String> for ResourceKind {
    fn from(name: String) -> Self {
        let known = Self::KNOWN.into_iter().find(|kind| kind.as_str() == name);
        known.unwrap_or(Self::Other(name))
    }
}

impl From<ResourceKind> for String {
    fn from(kind: ResourceKind) -> Self {
        kind.as_str().into()
    }
}

impl fmt::Display for ResourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
