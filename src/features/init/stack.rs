//! The project's Compose stack: which file it has, and which of its services the worktrees share.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::survey::Survey;
use super::uses::Use;
use super::{Draft, toml_list, toml_text};
use crate::Engine;
use crate::resource::compose::{self, Model, rank_of};
use crate::settings::{ResourceKind, ResourceSettings};
use crate::wiring::{System, Thing};

pub struct Stack {
    file: PathBuf,
    model: Model,
    shared: BTreeSet<String>,
    /// A program outside the stack needs one of the worktree's own containers.
    is_needed: bool,
}

impl Stack {
    /// The topmost one. If that cannot be used, the draft says why.
    pub fn find(engine: &Engine, survey: &Survey, draft: &mut Draft) -> Option<Self> {
        let mut files: Vec<&PathBuf> = survey
            .paths
            .iter()
            .filter(|path| rank_of(path).is_some())
            .collect();
        files.sort_by_key(|path| (path.components().count(), path.parent(), rank_of(path)));
        files.dedup_by_key(|path| path.parent());
        let (file, others) = files.split_first()?;
        for other in others {
            draft.found.push(format!(
                "{}: left shared; if you use it, add a `compose` resource with that as `from`",
                other.display()
            ));
        }
        let settings = ResourceSettings {
            kind: ResourceKind::Compose,
            from: Some(file.to_string_lossy().into()),
            ..ResourceSettings::default()
        };
        match compose::describe(&engine.project().root, &settings, engine.context()) {
            Ok(model) => {
                if survey.ignored.contains(*file) && engine.project().vcs.is_some() {
                    draft.copy(file, false, "copied, since it is ignored");
                }
                Some(Self {
                    file: (*file).clone(),
                    model,
                    shared: BTreeSet::new(),
                    is_needed: false,
                })
            }
            Err(error) => {
                draft.leave_off(&file.to_string_lossy(), &error.message, &table(file));
                None
            }
        }
    }

    /// The service that has something which the project uses.
    fn server_of(&self, thing: &Thing) -> Option<String> {
        let port = match thing {
            Thing::Port(port) => *port,
            Thing::Database { system, server, .. } if server.host.is_none() => {
                server.port.or(system.default_port())?
            }
            other => other.local_port()?,
        };
        self.model.publisher_of(port).map(String::from)
    }

    /// Whether the stack sees to a thing, which then needs no resource of its own. A database that ramet can
    /// copy stays in the main stack's server, which is far quicker than a server for each worktree.
    pub fn provides(&mut self, found: &Use, all: &[Use], draft: &mut Draft, label: &str) -> bool {
        let thing = &found.thing;
        let is_inside = |host: &String| {
            self.model
                .services
                .keys()
                .any(|service| self.model.hosts_of(service).contains(host))
        };
        if thing
            .server()
            .and_then(|server| server.host.as_ref())
            .is_some_and(is_inside)
        {
            draft
                .found
                .push(format!("{label}: the {thing} is a container of the stack"));
            return true;
        }
        let Some(service) = self.server_of(thing) else {
            return false;
        };
        let copied = all
            .iter()
            .filter(|other| self.server_of(&other.thing).as_ref() == Some(&service));
        let copied: Vec<&String> = copied
            .filter_map(|other| name_if_copied(&other.thing))
            .collect();
        if name_if_copied(thing).is_some() && self.model.can_share(&service, &copied) {
            self.shared.insert(service);
            return false;
        }
        // The application may also run outside its container, and then has the same port.
        let has_own_server = matches!(thing, Thing::Port(_))
            && (found.server.is_some()
                || found.mentions.iter().any(|(_, mention)| mention.listens));
        if has_own_server {
            return false;
        }
        if !self.shared.contains(&service) {
            self.is_needed |= thing.server().is_some();
            draft.found.push(format!(
                "{label}: follows the worktree's own `{service}` container"
            ));
        }
        true
    }

    pub fn add_to(self, draft: &mut Draft) {
        let mut text = format!(
            "\n# Each worktree gets containers, ports and a copy of the volumes of its own.\n{}",
            table(&self.file)
        );
        let mut found = format!(
            "{}: each worktree gets a stack of its own",
            self.file.display()
        );
        if !self.shared.is_empty() {
            let shared = Vec::from_iter(self.shared);
            text += &format!(
                "# The main stack's serve here too, with a copy of each database.\nshared = {}\n",
                toml_list(&shared)
            );
            found += &format!(
                ", but for {}, in which it gets copies of the databases",
                shared.join(" and ")
            );
        }
        if !self.is_needed {
            text += "autostart = false\n";
            found += "; `ramet start` or `docker compose up` starts it";
        }
        if !compose::is_usual(&self.file) {
            found += "; there, leave out `-f`, with which Compose would use the main stack's names";
        }
        draft.resources += &text;
        draft.found.push(found);
    }
}

fn table(file: &Path) -> String {
    format!(
        "[resources.stack]\ntype = \"compose\"\nfrom = {}\n",
        toml_text(&file.to_string_lossy())
    )
}

/// The name of a database of a kind that ramet can copy.
fn name_if_copied(thing: &Thing) -> Option<&String> {
    match thing {
        Thing::Database {
            system: System::Postgres | System::MySql,
            name,
            ..
        } => Some(name),
        _ => None,
    }
}
