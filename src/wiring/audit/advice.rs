//! The change that ends each kind of leak.

use std::path::Path;

use super::{Auditor, Owner};
use crate::settings::ResourceKind;
use crate::wiring::code::{Config, Language, Mention};
use crate::wiring::files::File;
use crate::wiring::reference::Reference;
use crate::wiring::thing::{System, Thing};
use crate::wiring::variable::VariableName;

impl Auditor<'_> {
    pub(super) fn fix_for_dotenv(
        &self,
        file: &File,
        variable: &str,
        value: &str,
        reference: &Reference,
        owner: &Owner,
    ) -> String {
        let name = self.name;
        let path = file.path.display();
        let followed = self
            .wiring
            .follow_references(std::slice::from_ref(reference), value);
        match owner {
            Owner::Sibling(_) => format!(
                "Point {variable} at this worktree's own, which `ramet status {name}` shows."
            ),
            Owner::Main if followed.changes_nothing() => {
                self.declare(&reference.thing, Some((variable, &file.path)))
            }
            _ if !followed.withheld.is_empty() => {
                format!("Run `ramet setup {name}`, which makes the resource.")
            }
            _ if self.is_placed(&file.path) || !self.state.overrides.contains_key(variable) => {
                let new = crate::text::mask_variable(variable, &followed.apply_to(value));
                format!(
                    "Run `ramet setup {name}`, which sets {variable}={new} here or, for a tracked file, in one that outranks it."
                )
            }
            _ => format!(
                "{path} is not ignored, and its loader reads no file over it. Start programs with `ramet exec {name} --`, \
                 or stop tracking the file, ignore it and add it to `worktree.include`."
            ),
        }
    }

    pub(super) fn fix_for_code(&self, config: &Config, mention: &Mention, owner: &Owner) -> String {
        let name = self.name;
        let thing = &mention.reference.thing;
        let resource = match owner {
            Owner::Declared(wire) => &wire.resource,
            _ => usual_name(thing),
        };
        let variable = mention.suggested_variable(resource);
        let change = match (config.line_reading(mention, &variable), config.language) {
            (Some(line), _) => format!("Change the line to `{line}`"),
            _ if self.is_placed(&config.path) => {
                let path = config.path.display();
                return format!(
                    "Have it read the value from a variable, take it out of the includes, or add \"{path}\" to `worktree.shared`."
                );
            }
            (None, Language::PhpUnit) => {
                "Delete the line, and set that variable in an ignored .env.testing".into()
            }
            (None, _) => match (&mention.variable, owner) {
                (Some(_), Owner::Main) => return self.declare(thing, None),
                (Some(old), _) => format!(
                    "{old} cannot have one value for all who read it, so read {variable} here"
                ),
                (None, _) => format!("Read the value from the variable {variable}"),
            },
        };
        match owner {
            Owner::Main => format!("{change}. {}", self.declare(thing, None)),
            _ => format!("{change}, then run `ramet setup {name}`."),
        }
    }

    pub(super) fn fix_for_inherited(&self, variable: &str) -> String {
        let name = self.name;
        format!(
            "Run `unset {variable}`, start programs with `ramet exec {name} --`, or use `ramet shell-init`."
        )
    }

    pub(super) fn fix_for_unexported(&self) -> String {
        let name = self.name;
        format!(
            "Start programs with `ramet exec {name} --`, use `ramet shell-init`, or run `eval \"$(ramet env {name} --shell)\"`."
        )
    }

    pub(super) fn fix_for_connection(&self, pid: u32) -> String {
        format!(
            "End process {pid}, and start it again with `ramet exec {} --`.",
            self.name
        )
    }

    /// The settings that give each worktree its own, or that say that it is shared on purpose.
    fn declare(&self, thing: &Thing, named_by: Option<(&str, &Path)>) -> String {
        let entry = match (named_by, thing) {
            (Some((variable, _)), _) => variable.into(),
            (None, Thing::Database { name, .. }) => name.clone(),
            (None, Thing::Port(port)) => port.to_string(),
            (None, _) => "redis".into(),
        };
        let on_purpose = format!("add {entry:?} to `worktree.shared`");
        let (Some(kind), true) = (thing.resource_type(), thing.is_on_this_machine()) else {
            return format!(
                "Give the worktree its own with a resource that has a `from` or a `create`, or {on_purpose}."
            );
        };
        let source = match (named_by, thing) {
            (Some((variable, _)), Thing::Port(port)) if is_an_address(variable) => {
                format!("from = {port}, env = \"PORT\"")
            }
            (_, Thing::Port(port)) => format!("from = {port}, env = false"),
            (Some((variable, file)), _) => {
                format!("env = {variable:?}, file = {:?}", file.to_string_lossy())
            }
            (None, _) => format!("from = {:?}, env = false", thing.url().unwrap_or_default()),
        };
        let is_taken = |name: &String| self.wiring.wires.iter().any(|wire| wire.resource == *name);
        let mut resource = usual_name(thing).to_owned();
        if is_taken(&resource) {
            resource = format!("{resource}_{}", entry.to_ascii_lowercase());
        }
        let doubt = match (named_by, thing) {
            (
                _,
                Thing::Database {
                    system: System::Unstated,
                    ..
                },
            ) => " (or the type \"mysql\", if it is that)",
            (Some((variable, _)), Thing::Port(_)) if is_an_address(variable) => {
                " (`env` is the variable from which its server takes the port)"
            }
            _ => "",
        };
        format!(
            "Add `{resource} = {{ type = \"{kind}\", {source} }}`{doubt} to `[resources]` and run `ramet setup {}`, or {on_purpose}.",
            self.name
        )
    }
}

fn is_an_address(variable: &str) -> bool {
    VariableName::parse(variable).is_some_and(|name| name.is_own_address())
}

fn usual_name(thing: &Thing) -> &'static str {
    match thing {
        Thing::Port(_) => "web",
        Thing::Redis(_) => "redis",
        _ => "db",
    }
}

impl Thing {
    /// The `type` of the resource that can stand for it. A database that names no system counts as PostgreSQL's.
    pub(crate) fn resource_type(&self) -> Option<ResourceKind> {
        match self {
            Self::Database {
                system: System::Postgres | System::Unstated,
                ..
            } => Some(ResourceKind::Postgres),
            Self::Database {
                system: System::MySql,
                ..
            } => Some(ResourceKind::Mysql),
            Self::Redis(_) => Some(ResourceKind::Redis),
            Self::Port(_) => Some(ResourceKind::Port),
            Self::Sqlite(_) => Some(ResourceKind::Sqlite),
            _ => None,
        }
    }

    fn url(&self) -> Option<String> {
        match self {
            Self::Database {
                system,
                server,
                name,
            } => Some(format!("{}://{server}/{name}", system.scheme())),
            Self::Redis(server) => Some(format!("redis://{server}")),
            _ => None,
        }
    }
}
