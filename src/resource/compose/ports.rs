//! Gives each port that a stack publishes one of the worktree's own.

use std::collections::BTreeMap;

use super::stack::Stack;
use crate::resource::port::PORTS;
use crate::resource::{Lease, ResourceKind, Site, Thing, failed};
use crate::store::{Part, Published};
use crate::text::regex;
use crate::{Result, Vars};

/// For each port of the worktree's resources, the main checkout's port that it stands for.
pub struct Originals(BTreeMap<u16, u16>);

impl Originals {
    pub fn of(lease: &Lease, site: &Site) -> Self {
        let mut originals = BTreeMap::new();
        for other in site.others {
            let original = other.stands_for.iter().find_map(|thing| match thing {
                Thing::Port(port) => Some(*port),
                server => server.local_port(),
            });
            originals.extend(other.port.zip(original));
        }
        originals.extend(published(lease).map(|port| (port.own, port.source)));
        Self(originals)
    }

    /// A text as it was before the wiring.
    pub fn restore(&self, text: &str) -> String {
        let numbers = regex(r"\b\d{5}\b");
        let restored = numbers.replace_all(text, |number: &regex_lite::Captures| {
            let original = number[0].parse().ok().and_then(|port| self.0.get(&port));
            original.map_or_else(|| number[0].into(), u16::to_string)
        });
        restored.into_owned()
    }

    /// Those of the variables that are just one of the worktree's ports, each with the original.
    pub fn in_vars(&self, vars: &Vars) -> Vars {
        let original = |(name, value): (&String, &String)| {
            Some((name.clone(), self.0.get(&value.parse().ok()?)?.to_string()))
        };
        vars.iter().filter_map(original).collect()
    }
}

pub fn published(lease: &Lease) -> impl Iterator<Item = &Published> {
    lease.parts.iter().flat_map(|part| &part.ports)
}

/// The worktree's port in place of each of the main checkout's that the stack publishes.
pub fn own_ports(lease: &Lease) -> BTreeMap<u16, u16> {
    published(lease)
        .map(|port| (port.source, port.own))
        .collect()
}

/// Lists the stack's services on the lease. `held` are the ports that it has reserved already.
pub fn claim(
    stack: &Stack,
    mut held: BTreeMap<u16, u16>,
    lease: &mut Lease,
    site: &Site,
) -> Result<()> {
    let former = own_ports(lease);
    let mut parts = Vec::new();
    for (name, service) in stack.own_services() {
        let mut ports = Vec::new();
        for (inner, source) in service
            .ports
            .iter()
            .filter_map(|port| Some((port.target, port.source()?)))
        {
            refuse_copy_inside(name, source, site)?;
            let own = match held
                .get(&source)
                .copied()
                .or_else(|| of_port_resource(source, site))
            {
                Some(own) => own,
                None => PORTS.reserve(former.get(&source).copied(), lease, site.cx)?,
            };
            held.insert(source, own);
            ports.push(Published { inner, source, own });
        }
        ports.dedup();
        parts.push(Part {
            name: name.clone(),
            ports,
        });
    }
    lease.parts = parts;
    Ok(())
}

/// An application that can run on the machine or in a container has one port for both.
fn of_port_resource(source: u16, site: &Site) -> Option<u16> {
    let stands_for_it = |other: &&Lease| {
        other.settings.kind == ResourceKind::Port
            && (other.port == Some(source) || other.stands_for.contains(&Thing::Port(source)))
    };
    site.others.iter().find(stands_for_it)?.port
}

/// The database on the server at this port of the machine that a lease stands for.
pub fn database_at(port: u16, lease: &Lease) -> Option<&String> {
    lease.stands_for.iter().find_map(|thing| match thing {
        Thing::Database {
            system,
            server,
            name,
        } if server.host.is_none() => {
            (server.port.or(system.default_port()) == Some(port)).then_some(name)
        }
        _ => None,
    })
}

/// The URL of such a copy would follow the port, to a container that does not have it.
fn refuse_copy_inside(service: &str, port: u16, site: &Site) -> Result<()> {
    match site.others.iter().find(|other| database_at(port, other).is_some()) {
        None => Ok(()),
        Some(Lease { name, .. }) => Err(failed(format!(
            "`{name}` is a database inside the main stack's `{service}`, of which the worktree would get its own"
        ))
        .hint(format!("Add {service:?} to the stack's `shared`, or delete the resource `{name}`."))),
    }
}
