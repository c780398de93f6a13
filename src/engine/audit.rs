//! `audit`: what still leads from a worktree to the main checkout or to a sibling.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::show::{not_ready, state_of};
use crate::error::err;
use crate::model::{State, Vars};
use crate::process::{Opened, opened_in};
use crate::resource::{Server, Thing, port};
use crate::store::{self, Record};
use crate::wiring::spellings::SQLITE_ENDINGS;
use crate::wiring::{Audit, Auditor, Leak, Place, Shared};
use crate::{Result, fs};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Audited {
    pub name: String,
    #[serde(flatten)]
    pub audit: Audit,
}

/// How far an audit looks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    /// At the files that wiring has just found, and at the caller's variables.
    Known,
    /// Also at any file that has been added since, and at the worktree's processes.
    Everything,
}

impl Engine {
    /// Audits one worktree. Default: the one that the call comes from, or else all that are ready.
    pub fn audit(&self, target: Option<&str>) -> Result<Vec<Audited>> {
        let records = match (
            target,
            store::record_at(self.store.state(), &self.project.current)?,
        ) {
            (Some(target), _) => vec![self.get(target)?],
            (None, Some(current)) => vec![self.get(current.checkout.name.as_str())?],
            (None, None) => self
                .records()
                .into_iter()
                .filter(|record| state_of(record) == State::Ready)
                .collect(),
        };
        let audit = |record: &Record| {
            if !fs::is_real_dir(&record.checkout.path) {
                return Err(not_ready(record));
            }
            Ok(Audited {
                name: record.checkout.name.to_string(),
                audit: self.audit_of(record, Depth::Everything)?,
            })
        };
        records.iter().map(audit).collect()
    }

    pub(super) fn audit_of(&self, record: &Record, depth: Depth) -> Result<Audit> {
        let mut record = record.clone();
        if let Ok(settings) = self.settings() {
            record.wiring.shared = Shared(settings.worktree.shared.clone());
        }
        if depth == Depth::Everything {
            let found =
                self.search_files(&record.checkout, &*self.provider_to_look_at(&record)?)?;
            record.wiring.files.extend(found);
            crate::wiring::search::without_plain_packages(&mut record.wiring.files);
        }
        let wiring = self.wiring_of(&record);
        let files = self.files_of(&record);
        let exports = self.exports_of(&record, &files);
        let placed: BTreeSet<_> = record.placed.iter().cloned().collect();
        let siblings = LazyCell::new(|| self.records());
        let sibling_with = |thing: &Thing| self.sibling_with(thing, &record, || &siblings);
        let name = record.checkout.name.as_str();

        let mut auditor = Auditor::new(
            name,
            &wiring,
            &record.wiring,
            &files,
            &placed,
            &exports,
            &sibling_with,
        );
        auditor.check_files();
        auditor.check_inherited(&self.variables_that_would_stay(&record));
        if depth == Depth::Everything {
            if self.project.current == record.checkout.path {
                auditor.check_exported(None, |name| self.cx.var(name).is_some());
            }
            self.check_processes(&record, &mut auditor);
        }
        Ok(auditor.finish())
    }

    /// The audit at the end of a setup. It fails if a file that ramet put there names a resource's source.
    pub(super) fn audit_after_setup(&self, record: &Record) -> Result<Audit> {
        let audit = self.audit_of(record, Depth::Known)?;
        let placed: BTreeSet<&Path> = record.placed.iter().map(AsRef::as_ref).collect();
        let is_ramets_doing = |leak: &&Leak| {
            let is_placed =
                matches!(&leak.place, Place::File { file, .. } if fs::is_within(file, &placed));
            is_placed && leak.resource.is_some()
        };
        match audit.findings.iter().find(is_ramets_doing) {
            Some(leak) => Err(err!(
                ResourceFailed,
                "{leak}, and ramet cannot point it at the worktree's own"
            )
            .hint(&leak.fix)),
            None => Ok(audit),
        }
    }

    /// The caller's variables, less those that its shell will change on the way into the worktree.
    fn variables_that_would_stay(&self, record: &Record) -> Vars {
        let mut vars = self.cx.text_vars();
        if self.project.current == record.checkout.path {
            return vars;
        }
        if self.cx.var("RAMET_SHELL").is_some() {
            return Vars::new();
        }
        let loaded_by_direnv = self.cx.var("DIRENV_FILE").map(Path::new);
        if let Some(script) = loaded_by_direnv
            .filter(|script| !record.checkout.path.starts_with(script.with_file_name("")))
            && let Ok(main) =
                crate::wiring::MainCheckout::open(&script.with_file_name(""), Vars::new())
        {
            let unloaded = main.vars(None);
            vars.retain(|name, _| !unloaded.contains_key(name));
        }
        vars
    }

    /// Reads the other records only for what looks like a worktree's, so that many worktrees cost nothing.
    fn sibling_with<'a>(
        &self,
        thing: &Thing,
        own: &Record,
        all: impl FnOnce() -> &'a Vec<Record>,
    ) -> Option<String> {
        let could_be_made = match thing {
            Thing::Database { name, .. } => name.starts_with("ramet_"),
            Thing::Port(number)
            | Thing::Redis(Server {
                port: Some(number), ..
            }) => port::RANGE.contains(number),
            Thing::Sqlite(path) | Thing::Path(path) => {
                let holder = store::record_holding(self.store.state(), path);
                if let Some(holder) = holder.filter(|holder| holder.checkout.id != own.checkout.id)
                {
                    return Some(holder.checkout.name.into());
                }
                path.starts_with(self.store.state())
            }
            _ => false,
        };
        let has_made_it = |other: &&Record| {
            let wires = self.wiring_of(other).wires;
            let mut made = wires.iter().filter_map(|wire| wire.own.as_ref());
            other.checkout.id != own.checkout.id && made.any(|made| made.thing.is(thing))
        };
        let sibling = could_be_made.then(all)?.iter().find(has_made_it)?;
        Some(sibling.checkout.name.to_string())
    }

    fn check_processes(&self, record: &Record, auditor: &mut Auditor) {
        let processes = match opened_in(&record.checkout.path) {
            Ok(processes) => processes,
            Err(error) => {
                return self
                    .cx
                    .warn(format!("live connections are not checked: {error}"));
            }
        };
        // A port does not say which database a client uses. Its server does, unless that is down.
        let clients = LazyCell::new(|| {
            let clients_of = |lease| {
                self.with_resource_of(record, lease, &self.cx, |resource, site| {
                    resource.clients(lease, site)
                })
            };
            Vec::from_iter(record.resources.iter().flat_map(clients_of).flatten())
        });
        for Opened {
            pid,
            program,
            files,
            connections,
            is_server,
            variables,
        } in processes
        {
            if is_server && let Some(variables) = variables {
                auditor.check_exported(Some(pid), |name| {
                    variables.contains(std::ffi::OsStr::new(name))
                });
            }
            for (own_end, other_end) in connections {
                let server = Server::new(Some(&other_end.ip().to_string()), Some(other_end.port()));
                let is_this_client = |(port, thing): &&(u16, Thing)| {
                    *port == own_end.port()
                        && thing.server().is_some_and(|known| {
                            known.port.is_none_or(|port| port == other_end.port())
                        })
                };
                let mut candidates: Vec<Thing> = clients
                    .iter()
                    .filter(is_this_client)
                    .map(|(_, thing)| thing.clone())
                    .collect();
                if server.host.is_none() {
                    candidates.extend([Thing::Redis(server), Thing::Port(other_end.port())]);
                }
                auditor.check_connection(pid, &program, candidates);
            }
            let is_a_database = |file: &Path| {
                SQLITE_ENDINGS
                    .iter()
                    .any(|ending| fs::bytes_of(file).ends_with(ending.as_bytes()))
            };
            for file in files.into_iter().filter(|file| is_a_database(file)) {
                auditor.check_connection(
                    pid,
                    &program,
                    vec![Thing::Sqlite(file.clone()), Thing::Path(file)],
                );
            }
        }
    }
}
