//! `worktree.shared`: what the user shares with the main checkout on purpose.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::reference::{Scope, references};
use super::thing::Thing;
use crate::Vars;

/// Each entry is a variable, a database's name or URL, a port, `redis`, or a path in the project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shared(pub Vec<String>);

impl Shared {
    pub fn has_variable(&self, variable: &str) -> bool {
        self.entries().any(|entry| entry == variable)
    }

    /// Whether an entry names this file or a folder around it. The path is relative to the checkout.
    pub fn has_file(&self, path: &Path) -> bool {
        self.entries().any(|entry| path.starts_with(entry))
    }

    pub fn has_thing(&self, thing: &Thing, project: &Path) -> bool {
        let no_vars = Vars::new();
        let scope = Scope {
            vars: &no_vars,
            project,
            folder: Path::new(""),
            checkouts: &[],
        };
        let spells_it = |entry: &str| {
            references("PORT", entry, &scope)
                .iter()
                .any(|found| found.thing.is(thing))
        };
        self.entries().any(|entry| match thing {
            Thing::Sqlite(path) | Thing::Path(path) => path.starts_with(project.join(entry)),
            Thing::Database { name, .. } => entry == name || spells_it(entry),
            Thing::Redis(_) => entry == "redis" || spells_it(entry),
            _ => spells_it(entry),
        })
    }

    fn entries(&self) -> impl Iterator<Item = &str> {
        let tidied = self
            .0
            .iter()
            .map(|entry| entry.trim().trim_start_matches("./"));
        tidied.filter(|entry| !entry.is_empty())
    }
}
