//! Ramet's part of a worktree's Compose files. Each value is written as JSON, which YAML reads too.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::environment::Environment;
use super::model::{Port, Service, first_field};
use super::ports::own_ports;
use super::stack::{LINK, Stack};

/// The entries of a YAML mapping, as lines.
#[derive(Default)]
struct Mapping(Vec<String>);

impl Mapping {
    /// Compose merges the value into that of the earlier files.
    fn merge(&mut self, key: &str, value: impl Serialize) {
        self.0.push(format!("{}: {}", json!(key), json!(value)));
    }

    fn replace(&mut self, key: &str, value: impl Serialize) {
        self.0
            .push(format!("{}: !override {}", json!(key), json!(value)));
    }

    fn delete(&mut self, key: &str) {
        self.0.push(format!("{}: !reset null", json!(key)));
    }

    fn nest(&mut self, key: &str, inner: Self) {
        if !inner.0.is_empty() {
            self.0.push(format!("{}:", json!(key)));
            self.0
                .extend(inner.0.into_iter().map(|line| format!("  {line}")));
        }
    }

    fn into_text(self) -> String {
        self.0.join("\n") + "\n"
    }
}

/// The names of the project, its volumes and its networks. They keep Compose away from the main stack.
pub fn names(stack: &Stack) -> String {
    named(stack).into_text()
}

/// Those, and all that the services need.
pub fn whole(environment: &Environment) -> String {
    let stack = environment.stack;
    let mut services = Mapping::default();
    for name in &stack.shared {
        services.delete(name);
    }
    for (name, service) in stack.own_services() {
        services.nest(name, for_service(name, service, environment));
    }
    let mut top = named(stack);
    top.nest("services", services);
    top.into_text()
}

fn named(stack: &Stack) -> Mapping {
    let mut volumes = Mapping::default();
    for (key, _) in stack
        .model
        .volumes
        .iter()
        .filter(|(_, volume)| !volume.external)
    {
        volumes.merge(key, json!({"name": stack.name_of(key)}));
    }
    for (key, volume) in &stack.adopted {
        volumes.merge(key, json!({"name": volume.name, "external": true}));
    }

    let mut networks = Mapping::default();
    for (key, _) in stack
        .model
        .networks
        .iter()
        .filter(|(_, network)| !network.external)
    {
        let mut network = Mapping::default();
        network.merge("name", stack.name_of(key));
        if let Some(subnet) = stack.subnet_of(key) {
            network.replace("ipam", json!({"config": [{"subnet": subnet}]}));
        }
        networks.nest(key, network);
    }
    if stack.is_linked() {
        networks.merge(LINK, json!({"name": stack.name_of(LINK), "external": true}));
    }

    let mut top = Mapping::default();
    top.merge("name", &stack.project);
    top.nest("volumes", volumes);
    top.nest("networks", networks);
    top
}

fn for_service(name: &str, service: &Service, environment: &Environment) -> Mapping {
    let stack = environment.stack;
    let mut own = Mapping::default();
    if service.container_name.is_some() {
        own.delete("container_name");
    }
    // A build under the main stack's name would replace its image.
    if let Some(image) = stack.built_image(service) {
        own.merge("image", image);
        own.merge("pull_policy", "never");
    }
    if service
        .build
        .as_ref()
        .is_some_and(|build| !build.tags.is_empty())
    {
        let mut build = Mapping::default();
        build.delete("tags");
        own.nest("build", build);
    }
    if service.ports.iter().any(|port| port.source().is_some()) {
        own.replace("ports", ports(service, &own_ports(environment.lease)));
    }
    own.nest("networks", networks(service, stack));

    let mut dependencies = Mapping::default();
    for shared in stack
        .shared
        .iter()
        .filter(|shared| service.depends_on.contains_key(*shared))
    {
        dependencies.delete(shared);
    }
    own.nest("depends_on", dependencies);
    name_own_services(service, stack, &mut own);

    let adopted = stack
        .adopted
        .iter()
        .filter(|(_, volume)| volume.service == name);
    let mounts: Vec<_> = adopted
        .map(|(key, volume)| json!({"type": "volume", "source": key, "target": volume.target.replace('$', "$$")}))
        .collect();
    if !mounts.is_empty() {
        own.merge("volumes", mounts);
    }

    let vars = environment.overrides_for(service);
    if !vars.is_empty() {
        own.merge("environment", vars);
    }
    keep_inner_ports(service, environment, &mut own);
    own
}

/// A fixed container name would be the main stack's, and a shared service is none of this one.
fn name_own_services(service: &Service, stack: &Stack, own: &mut Mapping) {
    let by_service = |entry: &String| {
        let rest = entry.strip_prefix("container:")?;
        let container = first_field(rest);
        let owner = stack
            .model
            .owner_of(container)
            .filter(|owner| !stack.shared.contains(owner))?;
        Some(format!("{owner}{}", &rest[container.len()..]))
    };
    if let Some(owner) = service.network_mode.as_ref().and_then(by_service) {
        own.merge("network_mode", format!("service:{owner}"));
    }
    if service
        .volumes_from
        .iter()
        .any(|entry| by_service(entry).is_some())
    {
        let entries = service
            .volumes_from
            .iter()
            .map(|entry| by_service(entry).unwrap_or(entry.clone()));
        own.replace("volumes_from", Vec::from_iter(entries));
    }
    let mut links = service.links.clone();
    links.retain(|link| {
        !stack
            .shared
            .iter()
            .any(|shared| shared == first_field(link))
    });
    if links != service.links {
        own.replace("links", links);
    }
}

fn ports(service: &Service, own_ports: &BTreeMap<u16, u16>) -> Vec<Port> {
    let moved = |port: &Port| Port {
        published: port
            .source()
            .and_then(|source| own_ports.get(&source))
            .map(u16::to_string),
        ..port.clone()
    };
    service.ports.iter().map(moved).collect()
}

/// Other containers still reach it under its fixed name, and it reaches the shared services.
fn networks(service: &Service, stack: &Stack) -> Mapping {
    let mut networks = Mapping::default();
    if service.network_mode.is_some() || (service.container_name.is_none() && !stack.is_linked()) {
        return networks;
    }
    for key in service.networks.keys() {
        let is_own = stack
            .model
            .networks
            .get(key)
            .is_some_and(|network| !network.external);
        let aliases = Vec::from_iter(service.container_name.iter().filter(|_| is_own));
        networks.merge(key, json!({"aliases": aliases}));
    }
    if stack.is_linked() {
        networks.merge(LINK, json!({}));
    }
    networks
}

/// A command may take its port from a variable that the wiring changes, as in `serve --port ${PORT}`.
fn keep_inner_ports(service: &Service, environment: &Environment, own: &mut Mapping) {
    let has_such_a_port = |words: &&Vec<String>| {
        let mut numbers = words
            .iter()
            .flat_map(|word| word.split(|c: char| !c.is_ascii_digit()));
        environment.written.contains('$')
            && numbers.any(|number| {
                number
                    .parse()
                    .is_ok_and(|port| environment.is_inner_port(port))
            })
    };
    for (key, words) in [
        ("command", &service.command),
        ("entrypoint", &service.entrypoint),
    ] {
        if let Some(words) = words.as_ref().filter(has_such_a_port) {
            own.replace(key, words);
        }
    }
    if let Some(test) = service.healthcheck.test.as_ref().filter(has_such_a_port) {
        own.merge("healthcheck", json!({"test": test}));
    }
}
