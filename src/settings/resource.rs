//! One `[resources.NAME]` table, and the order in which such tables are made.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resource_kind::{Keys, ResourceKind};
use super::values::{Scalar, timeout_from};
use crate::sys::fs;
use crate::text::is_variable_name;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceSettings {
    /// `port`, `postgres`, `mysql`, `sqlite`, `redis`, `service`, `compose` or `command`.
    #[serde(rename = "type")]
    #[schemars(with = "String")]
    pub kind: ResourceKind,
    /// The variable that gets the port or the URL, or `false` for none.
    pub env: Option<Variable>,
    /// The dotenv file that has this variable, if that is not one at the project's top.
    pub file: Option<PathBuf>,
    /// Resources to make first. Their variables reach this one's commands.
    #[serde(default)]
    pub after: Vec<String>,
    /// What it stands for: a URL, an SQLite file, a port or a Compose file. Default: the main checkout's value of `env`.
    #[serde(default, deserialize_with = "text_or_number")]
    #[schemars(with = "Option<Scalar>")]
    pub from: Option<String>,
    /// The database's content does not matter, as that for tests does not. It starts empty if there is none to copy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scratch: bool,
    /// Builds a template to clone, in place of a copy of `from`.
    pub seed: Option<Seed>,
    /// A service's command.
    pub command: Option<String>,
    /// The `port` resource on which a service answers once it is ready.
    pub port: Option<String>,
    /// What else must hold for a service to be ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<Ready>,
    /// Whether the setup starts a service or a stack, as it does by default. If not, `ramet start` does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autostart: Option<bool>,
    /// The Compose services for which the main stack's are used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shared: Vec<String>,
    /// What a stack's volumes start with. Default: `copy`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volumes: Option<Volumes>,
    /// Makes a `command` resource. `KEY=VALUE` lines that it prints become variables.
    pub create: Option<String>,
    /// Undoes `create`. It must work with the worktree gone, and twice.
    pub destroy: Option<String>,
    /// Seconds that a command may take (default 600), or a service to get ready (default 60).
    pub timeout: Option<f64>,
    /// The keys of a type that is not built in, each with text as its value.
    #[serde(default)]
    pub options: BTreeMap<String, String>,
}

/// The `env` of a resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a variable's name in quotes, or false")]
pub enum Variable {
    Named(String),
    /// Whether it has the usual variable of its type.
    Usual(bool),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ready {
    /// A GET of this path on the service's `port` must give a status below 400.
    Path(String),
    /// This command must succeed in the worktree.
    Command(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Volumes {
    /// What the main stack's hold.
    Copy,
    Empty,
}

fn text_or_number<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<String>, D::Error> {
    let scalar = Option::<Scalar>::deserialize(deserializer)?;
    Ok(scalar.map(|scalar| scalar.to_string()))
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
        match &self.env {
            Some(Variable::Named(name)) => Some(name),
            Some(Variable::Usual(false)) => None,
            Some(Variable::Usual(true)) | None => self.kind.usual_variable(),
        }
    }

    pub fn timeout_or(&self, default: Duration) -> Duration {
        self.timeout
            .and_then(|seconds| timeout_from(seconds).ok())
            .unwrap_or(default)
    }

    pub fn starts_by_itself(&self) -> bool {
        self.autostart != Some(false)
    }

    /// The folder of a stack's Compose file, relative to the checkout.
    pub(crate) fn compose_folder(&self) -> &Path {
        let file = Path::new(self.from.as_deref().unwrap_or_default());
        file.parent().unwrap_or(Path::new(""))
    }

    /// The resources that must exist before this one.
    pub fn needs(&self) -> impl Iterator<Item = &str> {
        self.after.iter().chain(&self.port).map(String::as_str)
    }

    pub(super) fn commands(&self) -> impl Iterator<Item = &String> {
        let seed = self.seed.as_ref().map(|seed| &seed.command);
        let check = match &self.ready {
            Some(Ready::Command(command)) => Some(command),
            _ => None,
        };
        self.command
            .iter()
            .chain(check)
            .chain(&self.create)
            .chain(&self.destroy)
            .chain(seed)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let given = [
            ("from", self.from.is_some()),
            ("seed", self.seed.is_some()),
            ("scratch", self.scratch),
            ("command", self.command.is_some()),
            ("port", self.port.is_some()),
            ("ready", self.ready.is_some()),
            ("autostart", self.autostart.is_some()),
            ("shared", !self.shared.is_empty()),
            ("volumes", self.volumes.is_some()),
            ("create", self.create.is_some()),
            ("destroy", self.destroy.is_some()),
            ("options", !self.options.is_empty()),
        ];
        // A type that ramet does not know checks its own keys.
        if let Some(Keys { required, optional }) = self.kind.keys() {
            for (key, is_set) in given {
                if is_set && !required.contains(&key) && !optional.contains(&key) {
                    return Err(format!("type `{}` takes no `{key}`", self.kind));
                }
                if !is_set && required.contains(&key) {
                    return Err(format!("type `{}` needs `{key}`", self.kind));
                }
            }
        }
        if let Some(seconds) = self.timeout {
            timeout_from(seconds)?;
        }
        if let Some(file) = &self.file {
            check_file(file)?;
        }
        if let (ResourceKind::Compose, Some(file)) = (&self.kind, &self.from) {
            check_file(Path::new(file))?;
        }
        if let Some(Ready::Path(path)) = &self.ready {
            if self.port.is_none() {
                return Err("a `ready.path` needs a `port`".into());
            }
            if !path.starts_with('/') || !path.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(format!(
                    "`ready.path` must be a URL's path, such as \"/health\", not {path:?}"
                ));
            }
        }
        if self.kind == ResourceKind::Port
            && let Some(from) = &self.from
            && !from.contains("${")
            && from.trim().parse::<u16>().is_err()
        {
            return Err(format!(
                "`from` must be the main checkout's port, not {from:?}"
            ));
        }
        match self.variable() {
            Some(name) if !is_variable_name(name) => {
                Err(format!("{name:?} is not a variable name"))
            }
            _ => Ok(()),
        }
    }
}

/// A file that settings name must lie in the project.
pub(super) fn check_file(file: &Path) -> Result<(), String> {
    if fs::is_downward(file) && !file.iter().any(fs::is_metadata) {
        return Ok(());
    }
    Err(format!(
        "the file {file:?} must be relative to the project's top, without `./` and `..`"
    ))
}

/// A resource that names its source in `from` needs no variable, and leaves the usual one to a
/// resource that does.
pub(super) fn yield_usual_variables(all: &mut BTreeMap<String, ResourceSettings>) {
    let is_optional =
        |resource: &ResourceSettings| resource.env.is_none() && resource.from.is_some();
    let place = |resource: &ResourceSettings| {
        (resource.variable().map(String::from), resource.file.clone())
    };
    let taken: Vec<_> = all
        .values()
        .filter(|resource| !is_optional(resource))
        .map(place)
        .collect();
    for resource in all.values_mut() {
        if is_optional(resource) && taken.contains(&place(resource)) {
            resource.env = Some(Variable::Usual(false));
        }
    }
}

/// Compose reads the `.env` beside its file, so that is where a stack's variables go.
pub(super) fn place_stack_variables(all: &mut BTreeMap<String, ResourceSettings>) {
    for resource in all.values_mut() {
        let folder = resource.compose_folder();
        if resource.kind == ResourceKind::Compose && folder != Path::new("") {
            resource.file = Some(folder.join(".env"));
        }
    }
}

/// Checks what only the merged settings can show.
pub(super) fn check_together(all: &BTreeMap<String, ResourceSettings>) -> Result<(), String> {
    let mut variables = BTreeMap::new();
    let mut stacks = BTreeMap::new();
    for (name, resource) in all {
        if let Some(variable) = resource.variable()
            && let Some(other) = variables.insert((variable, &resource.file), name)
        {
            return Err(format!(
                "resources `{other}` and `{name}` both set {variable}; give one another `env` or `file`, or `env = false`"
            ));
        }
        if resource.kind == ResourceKind::Compose
            && let Some(other) = stacks.insert(resource.compose_folder(), name)
        {
            return Err(format!(
                "resources `{other}` and `{name}` are both Compose stacks in one folder; keep one"
            ));
        }
        check_needs(name, resource, all)?;
    }
    check_no_cycle(all)
}

/// Checks that each resource that `resource` needs exists, and has a suitable type.
fn check_needs(
    name: &str,
    resource: &ResourceSettings,
    all: &BTreeMap<String, ResourceSettings>,
) -> Result<(), String> {
    for need in resource.needs() {
        let Some(needed) = all.get(need) else {
            return Err(format!(
                "resource `{name}` names `{need}`, which is not a resource"
            ));
        };
        if needed.kind == ResourceKind::Service && resource.kind != ResourceKind::Service {
            return Err(format!(
                "resource `{name}` cannot come after `{need}`: services start after setup"
            ));
        }
        if resource.port.as_deref() == Some(need) && needed.kind != ResourceKind::Port {
            return Err(format!(
                "the `port` of resource `{name}` must name a resource of type `port`"
            ));
        }
    }
    Ok(())
}

/// Strikes out, round by round, the resources that wait for no other. Any that remain are stuck.
fn check_no_cycle(all: &BTreeMap<String, ResourceSettings>) -> Result<(), String> {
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
