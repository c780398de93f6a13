//! The stored state of resources.

use serde::{Deserialize, Serialize};

use crate::Vars;
use crate::settings::ResourceSettings;
use crate::wiring::Thing;

/// One resource of one worktree: all that is needed to release it, whatever the settings say by then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub name: String,
    /// Unique everywhere, at most 52 bytes, of `a-z`, `0-9` and `_`.
    pub id: String,
    pub settings: ResourceSettings,
    /// What the type chose before it acted, such as the URL of the database to copy.
    pub source: Option<String>,
    pub port: Option<u16>,
    /// The port to try first: the one that it had before its worktree was removed.
    #[serde(skip)]
    pub(crate) former_port: Option<u16>,
    /// The seeded database that it was cloned from.
    pub template: Option<String>,
    /// The variables that it gives.
    pub env: Vars,
    /// False until `create` has succeeded.
    pub made: bool,
    /// The URL, path or number of what it has made.
    #[serde(default)]
    pub(crate) address: Option<String>,
    /// What it stood for in the main checkout when it was made.
    #[serde(default)]
    pub(crate) stands_for: Vec<Thing>,
}

impl Lease {
    /// A lease for a resource that is yet to be made.
    pub(crate) fn new(name: &str, id: String, settings: &ResourceSettings) -> Self {
        Self {
            name: name.into(),
            id,
            settings: settings.clone(),
            source: None,
            port: None,
            former_port: None,
            template: None,
            env: Vars::new(),
            made: false,
            address: None,
            stands_for: Vec::new(),
        }
    }

    /// The URL, path or number of what it has made. Format 1 has that only in its variable.
    pub fn address(&self) -> Option<&str> {
        let in_variable = || self.env.get(self.settings.variable()?);
        self.address
            .as_ref()
            .or_else(in_variable)
            .map(String::as_str)
    }
}

/// A seeded database that worktrees are cloned from.
#[cfg(any(feature = "postgres", feature = "mysql"))]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeedTemplate {
    pub database: String,
    /// A URL on its server.
    pub source: String,
    pub built: bool,
}
