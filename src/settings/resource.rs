//! One `[resources.NAME]` table, and the order in which such tables are made.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hooks::timeout_from;
use crate::text::is_variable_name;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceSettings {
    /// `port`, `postgres`, `mysql`, `sqlite`, `redis`, `service` or `command`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The variable that gets the port or the URL.
    pub env: Option<String>,
    /// Resources to make first. Their variables reach this one's commands.
    #[serde(default)]
    pub after: Vec<String>,
    /// The database to copy: a URL, or a file for `sqlite`. Default: the main checkout's value of `env`.
    pub from: Option<String>,
    /// Builds a template to clone, in place of a copy of `from`.
    pub seed: Option<Seed>,
    /// A service's command.
    pub command: Option<String>,
    /// The `port` resource on which a service answers once it is ready.
    pub port: Option<String>,
    /// Makes a `command` resource. `KEY=VALUE` lines that it prints become variables.
    pub create: Option<String>,
    /// Undoes `create`. It must work with the worktree gone, and twice.
    pub destroy: Option<String>,
    /// Seconds that a command may take (default 600), or a service to get ready (default 60).
    pub timeout: Option<f64>,
    /// For a type that a library user registers.
    #[serde(default)]
    pub options: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Seed {
    /// Fills the empty database that `env` names. It runs in the new worktree.
    pub command: String,
    /// Files, folders or patterns. The template is built once for each content of these.
    #[serde(default)]
    pub inputs: Vec<String>,
}

impl ResourceSettings {
    /// `env`, or the name that this type usually goes by.
    pub fn variable(&self) -> Option<&str> {
        self.env.as_deref().or(match self.kind.as_str() {
            "port" => Some("PORT"),
            "postgres" | "mysql" | "sqlite" => Some("DATABASE_URL"),
            "redis" => Some("REDIS_URL"),
            _ => None,
        })
    }

    pub fn timeout_or(&self, default: Duration) -> Duration {
        self.timeout
            .and_then(|seconds| timeout_from(seconds).ok())
            .unwrap_or(default)
    }

    /// The resources that must exist before this one.
    pub fn needs(&self) -> impl Iterator<Item = &str> {
        self.after.iter().chain(&self.port).map(String::as_str)
    }

    pub(super) fn commands(&self) -> impl Iterator<Item = &String> {
        let seed = self.seed.as_ref().map(|seed| &seed.command);
        self.command
            .iter()
            .chain(&self.create)
            .chain(&self.destroy)
            .chain(seed)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let given = [
            ("from", self.from.is_some()),
            ("seed", self.seed.is_some()),
            ("command", self.command.is_some()),
            ("port", self.port.is_some()),
            ("create", self.create.is_some()),
            ("destroy", self.destroy.is_some()),
            ("options", !self.options.is_empty()),
        ];
        let (required, optional): (&[&str], &[&str]) = match self.kind.as_str() {
            "port" | "redis" => (&[], &[]),
            "postgres" | "mysql" => (&[], &["from", "seed"]),
            "sqlite" => (&[], &["from"]),
            "service" => (&["command"], &["port"]),
            "command" => (&["create"], &["destroy"]),
            _ => return Ok(()),
        };
        for (key, is_set) in given {
            if is_set && !required.contains(&key) && !optional.contains(&key) {
                return Err(format!("type `{}` takes no `{key}`", self.kind));
            }
            if !is_set && required.contains(&key) {
                return Err(format!("type `{}` needs `{key}`", self.kind));
            }
        }
        self.timeout.map(timeout_from).transpose()?;
        match &self.env {
            Some(name) if !is_variable_name(name) => {
                Err(format!("{name:?} is not a variable name"))
            }
            _ => Ok(()),
        }
    }
}

/// Checks what only the merged settings can show.
pub(super) fn check_together(all: &BTreeMap<String, ResourceSettings>) -> Result<(), String> {
    let mut variables = BTreeMap::new();
    for (name, resource) in all {
        if let Some(variable) = resource.variable()
            && let Some(other) = variables.insert(variable, name)
        {
            return Err(format!(
                "resources `{other}` and `{name}` both set {variable}; give one another `env`"
            ));
        }
        for need in resource.needs() {
            match all.get(need) {
                None => {
                    return Err(format!(
                        "resource `{name}` names `{need}`, which is not a resource"
                    ));
                }
                Some(other) if other.kind == "service" && resource.kind != "service" => {
                    return Err(format!(
                        "resource `{name}` cannot come after `{need}`: services start after setup"
                    ));
                }
                Some(other) if resource.port.as_deref() == Some(need) && other.kind != "port" => {
                    return Err(format!(
                        "the `port` of resource `{name}` must name a resource of type `port`"
                    ));
                }
                Some(_) => {}
            }
        }
    }
    let mut waiting: BTreeMap<&str, _> = all
        .iter()
        .map(|(name, resource)| (name.as_str(), resource))
        .collect();
    loop {
        let before = waiting.clone();
        waiting.retain(|_, resource| resource.needs().any(|need| before.contains_key(need)));
        match waiting.len() {
            0 => return Ok(()),
            left if left == before.len() => {
                return Err(format!(
                    "resources wait for each other: {}",
                    Vec::from_iter(waiting.into_keys()).join(", ")
                ));
            }
            _ => {}
        }
    }
}
