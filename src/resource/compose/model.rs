//! A stack as Compose itself has resolved it. Only what ramet needs is read.
//!
//! Texts are as Compose prints them, with each `$` doubled, and so can go into a Compose file again.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Vars;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Model {
    /// The project's name.
    pub name: String,
    pub services: BTreeMap<String, Service>,
    pub volumes: BTreeMap<String, Volume>,
    pub networks: BTreeMap<String, Network>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Service {
    pub image: Option<String>,
    pub build: Option<Build>,
    pub container_name: Option<String>,
    pub profiles: Vec<String>,
    pub ports: Vec<Port>,
    pub volumes: Vec<Mount>,
    pub networks: BTreeMap<String, Option<Attachment>>,
    pub network_mode: Option<String>,
    /// Each is `SERVICE` or `SERVICE:ALIAS`.
    pub links: Vec<String>,
    pub volumes_from: Vec<String>,
    pub depends_on: BTreeMap<String, Present>,
    pub environment: BTreeMap<String, Option<String>>,
    pub command: Option<Vec<String>>,
    pub entrypoint: Option<Vec<String>>,
    pub healthcheck: Healthcheck,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Build {
    pub tags: Vec<String>,
}

/// A table whose content does not matter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Present {}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Healthcheck {
    pub test: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Port {
    /// Inside the container.
    pub target: u16,
    /// A number, or a range from which the engine picks. Without it, the engine picks any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub published: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_ip: Option<String>,
    pub protocol: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mount {
    #[serde(rename = "type")]
    pub kind: MountKind,
    /// A volume's key, or a path on this machine.
    pub source: Option<String>,
    pub target: String,
    #[serde(default)]
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MountKind {
    Volume,
    Bind,
    #[serde(other)]
    Other,
}

/// A service's place on one network.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachment {
    pub aliases: Vec<String>,
    pub ipv4_address: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub name: String,
    pub external: bool,
    pub driver: Option<String>,
    pub driver_opts: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    pub name: String,
    pub external: bool,
    pub driver: Option<String>,
}

impl Service {
    pub fn vars(&self) -> Vars {
        let with_value =
            |(name, value): (&String, &Option<String>)| Some((name.clone(), value.clone()?));
        self.environment.iter().filter_map(with_value).collect()
    }

    /// Whether it has the very network or volumes of another service.
    pub fn lives_in(&self, other: &str) -> bool {
        self.network_mode
            .as_deref()
            .and_then(|mode| mode.strip_prefix("service:"))
            == Some(other)
            || self
                .volumes_from
                .iter()
                .any(|entry| first_field(entry) == other)
    }

    /// The containers that it names as `container:NAME`.
    pub fn named_containers(&self) -> impl Iterator<Item = &str> {
        let entries = self.volumes_from.iter().chain(&self.network_mode);
        entries
            .filter_map(|entry| entry.strip_prefix("container:"))
            .map(first_field)
    }
}

/// Of fields with colons between them.
pub fn first_field(entry: &str) -> &str {
    entry.split(':').next().unwrap_or(entry)
}

impl Port {
    /// The port of this machine, if the file fixes one.
    pub fn source(&self) -> Option<u16> {
        let first = self.published.as_ref()?.split('-').next()?;
        first.parse().ok().filter(|port| *port != 0)
    }
}

impl Volume {
    /// The folder or the share behind it. Such a volume has no content of its own.
    pub fn device(&self) -> Option<&String> {
        self.driver_opts
            .get("device")
            .filter(|device| *device != "tmpfs")
    }

    /// Whether its content belongs to the stack alone.
    pub fn holds_data(&self) -> bool {
        !self.external && !self.driver_opts.contains_key("device")
    }
}

impl Network {
    pub fn is_bridge(&self) -> bool {
        !self.external && self.driver.as_ref().is_none_or(|driver| driver == "bridge")
    }
}

impl Model {
    /// The names under which other containers reach a service.
    pub fn hosts_of(&self, name: &str) -> BTreeSet<String> {
        let mut hosts = BTreeSet::from([name.to_owned()]);
        if let Some(service) = self.services.get(name) {
            hosts.extend(service.container_name.clone());
            let attachments = service.networks.values().flatten();
            hosts.extend(attachments.flat_map(|attachment| attachment.aliases.clone()));
        }
        let links = self.services.values().flat_map(|service| &service.links);
        let aliases = links
            .filter_map(|link| link.split_once(':'))
            .filter(|(linked, _)| *linked == name);
        hosts.extend(aliases.map(|(_, alias)| alias.into()));
        hosts
    }

    /// The service whose container has this fixed name.
    pub fn owner_of(&self, container: &str) -> Option<&String> {
        let has_it = |service: &Service| service.container_name.as_deref() == Some(container);
        Some(self.services.iter().find(|(_, service)| has_it(service))?.0)
    }

    /// The service that has this port of the machine.
    pub fn publisher_of(&self, port: u16) -> Option<&str> {
        let publishes =
            |service: &Service| service.ports.iter().any(|each| each.source() == Some(port));
        let (name, _) = self
            .services
            .iter()
            .find(|(_, service)| publishes(service))?;
        Some(name)
    }
}
