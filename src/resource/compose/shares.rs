//! What a worktree's stack still has in common with the main one.

use std::path::Path;

use super::definition::Definition;
use super::model::{Model, MountKind};
use super::stack::Stack;
use crate::Result;
use crate::resource::{Lease, Share, Site};

struct Finder<'a> {
    definition: &'a Definition,
    shares: Vec<Share>,
}

pub fn find(stack: &Stack, lease: &Lease, site: &Site) -> Result<Vec<Share>> {
    let definition = &Definition::read(&stack.endpoint, lease, site)?;
    let mut finder = Finder {
        definition,
        shares: Vec::new(),
    };
    let start = format!(
        "Run `ramet start {}`, which brings ramet's override file up to date.",
        site.checkout.name
    );
    if !definition.files.has_ramets_part() {
        let name = stack.main_project.as_deref().unwrap_or_default();
        finder.add("Compose project", name, Some(start.clone()));
    }

    let mut current = stack.clone();
    if definition.inputs(lease, site) != stack.inputs {
        current.set_model(definition.model(lease, site)?);
        let known = fixed_names(&stack.model, stack);
        for (kind, name) in fixed_names(&current.model, stack) {
            if !known.contains(&(kind, name.clone())) {
                finder.add(kind, &name, Some(start.clone()));
            }
        }
    }
    for service in &stack.shared {
        finder.add("service", service, None);
        finder.add_databases_without_a_copy(service, &current, site);
    }
    finder.add_what_lies_outside(&current, &site.checkout.path);
    Ok(finder.shares)
}

/// What the files name in the same way for every stack, and ramet's part must therefore rename.
fn fixed_names(model: &Model, stack: &Stack) -> Vec<(&'static str, String)> {
    let mut names = Vec::new();
    for volume in model.volumes.values().filter(|volume| !volume.external) {
        names.push(("volume", volume.name.clone()));
    }
    for network in model.networks.values().filter(|network| !network.external) {
        names.push(("network", network.name.clone()));
    }
    for (_, service) in model
        .services
        .iter()
        .filter(|(name, _)| !stack.shared.contains(name))
    {
        names.extend(
            service
                .container_name
                .clone()
                .map(|name| ("container", name)),
        );
        let ports = service.ports.iter().filter_map(|port| port.source());
        names.extend(ports.map(|port| ("port", port.to_string())));
    }
    names.retain(|(_, name)| !name.starts_with(&stack.project));
    names
}

impl Finder<'_> {
    fn add(&mut self, kind: &'static str, name: &str, fix: Option<String>) {
        if self
            .shares
            .iter()
            .any(|share| share.kind == kind && share.name == name)
        {
            return;
        }
        // A file may spell a path in any way, but its last part is there.
        let word = name.rsplit('/').next().unwrap_or(name);
        let texts = &self.definition.texts;
        let place = texts.iter().find_map(|(file, text)| {
            let is_it = |line: &str| {
                line.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))
                    .any(|each| each == word)
            };
            Some((file, text.lines().position(is_it)?))
        });
        let (file, index) = place.or(texts.first().map(|(file, _)| (file, 0))).unzip();
        self.shares.push(Share {
            file: self.definition.files.path_of(file.map_or("", |file| file)),
            line: index.unwrap_or_default() + 1,
            kind,
            name: name.into(),
            fix,
        });
    }

    fn add_unless_meant(&mut self, kind: &'static str, name: &str, change: &str) {
        self.add(
            kind,
            name,
            Some(format!("{change}, or add {name:?} to `worktree.shared`.")),
        );
    }

    fn add_databases_without_a_copy(&mut self, server: &str, stack: &Stack, site: &Site) {
        let copies = stack.copies_in(server, site);
        let unshare = format!("take {server:?} out of `shared`");
        for (client, database) in stack.model.clients_of(server) {
            match database {
                _ if stack.shared.contains(client) => {}
                Some(name) if !copies.contains_key(&name) => {
                    self.add_unless_meant(
                        "database",
                        &name,
                        &format!("Give it a database resource, {unshare}"),
                    );
                }
                None if !copies.is_empty() => {
                    let change =
                        format!("Have a variable of {client} name its database, {unshare}");
                    self.add_unless_meant(
                        "database server, used in an unknown way by",
                        client,
                        &change,
                    );
                }
                _ => {}
            }
        }
    }

    /// Only what a container can write to counts.
    fn add_what_lies_outside(&mut self, stack: &Stack, worktree: &Path) {
        let model = &stack.model;
        for (name, service) in stack.own_services() {
            if service.network_mode.as_deref() == Some("host") {
                self.add_unless_meant(
                    "ports, through the host network of",
                    name,
                    "Publish its ports in place of `network_mode: host`",
                );
            }
            for container in service
                .named_containers()
                .filter(|name| model.owner_of(name).is_none())
            {
                self.add_unless_meant("container", container, "Name a service in its place");
            }
            let networks = service
                .networks
                .keys()
                .filter_map(|key| model.networks.get(key));
            for network in networks.filter(|network| network.external) {
                self.add_unless_meant("external network", &network.name, "Delete `external`");
            }
            for mount in service.volumes.iter().filter(|mount| !mount.read_only) {
                let source = mount.source.as_deref().unwrap_or_default();
                let volume = model
                    .volumes
                    .get(source)
                    .filter(|_| mount.kind == MountKind::Volume);
                if let Some(volume) = volume.filter(|volume| volume.external) {
                    self.add_unless_meant("external volume", &volume.name, "Delete `external`");
                }
                let is_outside = |path: &&str| !Path::new(path).starts_with(worktree);
                let device = volume
                    .and_then(|volume| volume.device())
                    .map(String::as_str);
                let folder =
                    (mount.kind == MountKind::Bind && Path::new(source).is_dir()).then_some(source);
                if let Some(folder) = device.or(folder).filter(is_outside) {
                    self.add_unless_meant(
                        "folder",
                        folder,
                        "Mount a volume or a folder of the worktree, or mount it read-only",
                    );
                }
            }
        }
    }
}
