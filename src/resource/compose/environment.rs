//! The variables that a container needs otherwise than its files give them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::model::{Model, Service};
use super::ports::{Originals, database_at, own_ports};
use super::stack::Stack;
use crate::Vars;
use crate::resource::{Lease, Site, Thing};
use crate::wiring::reference::{Reference, Scope, Target, references};

/// Each reference in a service's variables, with its variable.
fn references_in(vars: &Vars) -> Vec<(&String, Reference)> {
    let scope = Scope {
        vars,
        project: Path::new("/nowhere"),
        folder: Path::new(""),
        checkouts: &[],
    };
    let mut found = Vec::new();
    for (name, value) in vars {
        found.extend(
            references(name, value, &scope)
                .into_iter()
                .map(|reference| (name, reference)),
        );
    }
    found
}

/// The name of the database, if this thing is one on a service of the stack.
fn database_on<'t>(thing: &'t Thing, service: &str, model: &Model) -> Option<&'t String> {
    match thing {
        Thing::Database { server, name, .. }
            if model.hosts_of(service).contains(server.host.as_ref()?) =>
        {
            Some(name)
        }
        _ => None,
    }
}

impl Model {
    /// Each service that needs `server`, with each database there that its variables name, or else with none.
    pub fn clients_of(&self, server: &str) -> Vec<(&String, Option<String>)> {
        let hosts = self.hosts_of(server);
        let mut clients = Vec::new();
        for (name, service) in self.services.iter().filter(|(name, _)| *name != server) {
            let vars = service.vars();
            let found = references_in(&vars);
            let databases = found
                .iter()
                .filter_map(|(_, reference)| database_on(&reference.thing, server, self));
            let databases: BTreeSet<&String> = databases.collect();
            let names_the_host = |(variable, value): (&String, &String)| {
                variable.contains("HOST") && hosts.contains(value)
            };
            if databases.is_empty()
                && (service.depends_on.contains_key(server) || vars.iter().any(names_the_host))
            {
                clients.push((name, None));
            }
            clients.extend(
                databases
                    .into_iter()
                    .map(|database| (name, Some(database.clone()))),
            );
        }
        clients
    }

    /// Whether all that other services use of `server` are these databases, and so could follow to copies.
    pub fn can_share(&self, server: &str, copied: &[&String]) -> bool {
        let follows = |(_, database): &(&String, Option<String>)| {
            database.as_ref().is_some_and(|name| copied.contains(&name))
        };
        self.clients_of(server).iter().all(follows)
            && !self
                .services
                .values()
                .any(|service| service.lives_in(server))
    }
}

impl Stack {
    /// The leases that are copies of databases in a shared service, by the names of those.
    pub fn copies_in<'a>(&self, service: &str, site: &Site<'a>) -> BTreeMap<&'a String, &'a Lease> {
        let ports = self
            .model
            .services
            .get(service)
            .into_iter()
            .flat_map(|service| &service.ports);
        let mut copies = BTreeMap::new();
        for port in ports.filter_map(|port| port.source()) {
            copies.extend(
                site.others
                    .iter()
                    .filter_map(|other| Some((database_at(port, other)?, other))),
            );
        }
        copies
    }
}

pub struct Environment<'a> {
    pub stack: &'a Stack,
    pub lease: &'a Lease,
    pub site: &'a Site<'a>,
    /// The Compose files' own text. Any other variable comes from a dotenv file, which the wiring changes.
    pub written: &'a str,
    /// The variables of the `.env` beside them.
    pub dotenv: &'a Vars,
}

impl Environment<'_> {
    pub fn overrides_for(&self, service: &Service) -> Vars {
        let originals = Originals::of(self.lease, self.site);
        let own_ports = own_ports(self.lease);
        let mut vars = service.vars();
        // With `${PORT}:${PORT}`, the program may read that variable from a mounted `.env`.
        for (name, value) in self.dotenv {
            let is_its_port =
                |port: &super::model::Port| port.target.to_string() == originals.restore(value);
            if self.written.contains(&format!(":${{{name}"))
                && service.ports.iter().any(is_its_port)
            {
                vars.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }
        vars.extend(originals.in_vars(&vars));

        let mut overrides = Vars::new();
        // From the end of each value, so that the earlier places stay where they are.
        let mut found = references_in(&vars);
        found.sort_by_key(|(_, reference)| std::cmp::Reverse(reference.range.start));
        for (name, reference) in found {
            let Some(text) = self.respell(name, &vars[name], &reference, &own_ports) else {
                continue;
            };
            let value = overrides
                .entry(name.clone())
                .or_insert_with(|| vars[name].clone());
            value.replace_range(reference.range, &text);
        }
        for (name, value) in &vars {
            // The wiring would change it, but between containers the ports stay as they are.
            if value.parse().is_ok_and(|port| self.is_inner_port(port))
                && name.to_uppercase().contains("PORT")
            {
                overrides.insert(name.clone(), value.clone());
            }
        }
        overrides
    }

    /// Whether a container listens on this port, and the worktree has another in its place on the machine.
    pub fn is_inner_port(&self, port: u16) -> bool {
        let mut all = super::ports::published(self.lease);
        all.any(|published| published.inner == port && published.source == port)
    }

    fn respell(
        &self,
        name: &str,
        value: &str,
        reference: &Reference,
        own_ports: &BTreeMap<u16, u16>,
    ) -> Option<String> {
        if let Thing::Port(port) = reference.thing {
            let is_in_an_address = reference.range.len() < value.len();
            let own = own_ports
                .get(&port)
                .filter(|_| is_in_an_address && self.written.contains(name));
            return own.map(u16::to_string);
        }
        // The same server, and so only the name changes.
        let target = Target {
            thing: &reference.thing,
            address: self.copy_of(&reference.thing)?.address()?,
        };
        Some(reference.respell(value, target).text)
    }

    /// The worktree's copy of a database in a shared service.
    fn copy_of(&self, thing: &Thing) -> Option<&Lease> {
        let model = &self.stack.model;
        self.stack.shared.iter().find_map(|service| {
            let name = database_on(thing, service, model)?;
            self.stack.copies_in(service, self.site).get(name).copied()
        })
    }
}
