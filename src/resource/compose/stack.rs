//! What ramet knows of one worktree's stack. It lies in the lease's folder, from before anything is made.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::docker::{Container, Docker, Endpoint};
use super::model::{Model, MountKind, Service};
use crate::resource::pool::Pool;
use crate::resource::{Lease, Site, failed};
use crate::sys::fs;
use crate::{Result, text};

/// An engine's own pools end after about 31 networks. So each network gets 64 addresses of 10.208.0.0/12.
pub const SUBNETS: Pool = Pool {
    name: "subnets",
    range: 0..1 << 14,
    is_free: |_| true,
};

/// The key of the network on which the main stack's shared services can be reached.
pub const LINK: &str = "ramet-shared";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stack {
    /// The Compose project, which is the lease's id.
    pub project: String,
    pub endpoint: Endpoint,
    /// With the main checkout's port numbers.
    pub model: Model,
    /// A hash of all that the model was made from.
    pub inputs: String,
    /// The services for which the main stack's are used.
    pub shared: Vec<String>,
    /// The main checkout's Compose project, if it has this stack.
    pub main_project: Option<String>,
    /// The number of each network's subnet, by the network's key.
    pub subnets: BTreeMap<String, u16>,
    /// The volumes that only images ask for, by a key of ramet's.
    pub adopted: BTreeMap<String, Adopted>,
    /// The names of adopted volumes whose place others have taken, as after a `docker compose down`.
    pub abandoned: BTreeSet<String>,
    /// Every volume of the files that has ever held its data, by its key.
    pub declared: BTreeSet<String>,
}

/// A volume that an image asks for. Compose would leave it behind with its container, so ramet mounts it by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adopted {
    pub service: String,
    pub target: String,
    pub name: String,
}

impl Stack {
    /// `None` if nothing was made.
    pub fn load(lease: &Lease, site: &Site) -> Result<Option<Self>> {
        let file = site.dir(lease)?.join("stack.json");
        let parse = |bytes: Vec<u8>| {
            serde_json::from_slice(&bytes)
                .map_err(|cause| failed(format!("{} is damaged: {cause}", file.display())))
        };
        fs::read(&file)?.map(parse).transpose()
    }

    pub fn require(lease: &Lease, site: &Site) -> Result<Self> {
        Self::load(lease, site)?.ok_or_else(|| {
            failed("ramet's notes on the stack are gone")
                .hint("Remove the worktree, and make it again.")
        })
    }

    pub fn save(&self, lease: &Lease, site: &Site) -> Result<()> {
        let dir = site.dir(lease)?;
        fs::create_private_dir(&dir)?;
        fs::replace_durably(
            &dir.join("stack.json"),
            &serde_json::to_vec(self).map_err(failed)?,
        )
    }

    pub fn docker(&self, site: &Site) -> Docker {
        Docker::new(&self.endpoint, site.cx)
    }

    /// The services of which the worktree has its own.
    pub fn own_services(&self) -> impl Iterator<Item = (&String, &Service)> {
        let all = self.model.services.iter();
        all.filter(|(name, _)| !self.shared.contains(name))
    }

    /// Whether containers of the worktree may need to reach the main stack's.
    pub fn is_linked(&self) -> bool {
        !self.shared.is_empty() && self.own_services().next().is_some()
    }

    /// The engine's name for one of its volumes or networks.
    pub fn name_of(&self, key: &str) -> String {
        format!("{}_{key}", self.project)
    }

    pub fn subnet_of(&self, network: &str) -> Option<String> {
        let first =
            Ipv4Addr::new(10, 208, 0, 0).to_bits() + 64 * u32::from(*self.subnets.get(network)?);
        Some(format!("{}/26", Ipv4Addr::from_bits(first)))
    }

    /// The name of a service's image in the worktree, if the stack builds it under a fixed one.
    pub fn built_image(&self, service: &Service) -> Option<String> {
        let builds_it = |other: &Service| {
            other.build.is_some() && other.image.is_some() && other.image == service.image
        };
        let (builder, _) = self
            .model
            .services
            .iter()
            .find(|(_, other)| builds_it(other))?;
        Some(format!("{}-{}", self.project, builder.to_lowercase()))
    }

    /// Takes a model of the files as they are now.
    pub fn set_model(&mut self, model: Model) {
        self.model = model;
        let mounts = self
            .own_services()
            .flat_map(|(_, service)| &service.volumes);
        let holds_data = |key: &String| {
            self.model
                .volumes
                .get(key)
                .is_some_and(|volume| volume.holds_data())
        };
        let keys = mounts
            .filter(|mount| mount.kind == MountKind::Volume)
            .filter_map(|mount| mount.source.clone());
        let keys: Vec<String> = keys.filter(holds_data).collect();
        self.declared.extend(keys);
    }

    /// The name of each volume that has its data, by its key.
    pub fn data_volumes(&self) -> BTreeMap<String, String> {
        let declared = self
            .declared
            .iter()
            .map(|key| (key.clone(), self.name_of(key)));
        let adopted = self
            .adopted
            .iter()
            .map(|(key, volume)| (key.clone(), volume.name.clone()));
        declared.chain(adopted).collect()
    }

    /// The volumes that only images have asked for in these containers, of this stack or of another checkout's.
    /// One that the file declares without a name, as for `node_modules`, is meant to be made afresh.
    pub fn undeclared_volumes(&self, containers: &[Container]) -> BTreeMap<String, Adopted> {
        let mut found = BTreeMap::new();
        for (name, service) in self.own_services() {
            let own = containers
                .iter()
                .filter(|container| container.service() == name && !container.is_one_off());
            for mount in own.flat_map(|container| &container.mounts) {
                let is_declared = service
                    .volumes
                    .iter()
                    .any(|declared| declared.target == mount.destination);
                if mount.is_anonymous() && !is_declared {
                    let key = format!(
                        "ramet-{name}-{}",
                        &text::short_hash(&mount.destination)[..8]
                    );
                    let volume = Adopted {
                        service: name.clone(),
                        target: mount.destination.clone(),
                        name: mount.name.clone(),
                    };
                    found.insert(key, volume);
                }
            }
        }
        found
    }

    /// Takes such volumes of its own containers for its data, and returns the containers.
    pub fn adopt_volumes(&mut self, lease: &Lease, site: &Site) -> Result<Vec<Container>> {
        let containers = self.docker(site).containers(&self.project)?;
        let before = self.adopted.clone();
        for (key, volume) in self.undeclared_volumes(&containers) {
            let earlier = self.adopted.insert(key, volume.clone());
            self.abandoned.extend(
                earlier
                    .filter(|earlier| *earlier != volume)
                    .map(|earlier| earlier.name),
            );
        }
        if self.adopted != before {
            self.save(lease, site)?;
        }
        Ok(containers)
    }
}
