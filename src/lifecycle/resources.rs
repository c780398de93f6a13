//! Makes a worktree's resources, each recorded before it is made.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use super::engine::Engine;
use super::leases::Leases;
use super::quarantine::Cleared;
use crate::resource::{self, Category, Resource, Site, Timing};
use crate::settings::ResourceSettings;
use crate::store::{Lease, Record, Stage, Start};
use crate::sys::sync;
use crate::{Result, err};

/// How many are made at the same time. They mostly wait for servers and commands.
const AT_ONCE: usize = 16;

impl Engine {
    /// Whether such a resource is nothing but a process that starts after the setup hooks.
    pub(super) fn is_a_service(&self, settings: &ResourceSettings) -> bool {
        let resource = self.resource_types().get(&settings.kind);
        resource.is_ok_and(|resource| {
            resource.runner().is_some() && resource.timing(settings) == Timing::AfterSetup
        })
    }

    /// Refuses settings whose resources could not be made, or would put data at risk.
    pub(crate) fn check_resources(&self) -> Result<()> {
        for (name, settings) in &self.settings()?.resources {
            let category = self.resource_types().get(&settings.kind)?.category();
            crate::wiring::refuse_url_for_tests(&self.project.root, name, settings, &category)?;
        }
        Ok(())
    }
}

/// When each resource of the settings is made. That is no earlier than any that it needs.
fn timings(engine: &Engine) -> Result<BTreeMap<&str, Timing>> {
    let all = &engine.settings()?.resources;
    let mut timings = BTreeMap::new();
    // The settings have no cycles, so each round settles at least one more.
    while timings.len() < all.len() {
        for (name, settings) in all {
            let own = engine
                .resource_types()
                .get(&settings.kind)?
                .timing(settings);
            let needed: Option<Vec<Timing>> = settings
                .needs()
                .map(|need| timings.get(need).copied())
                .collect();
            if let Some(needed) = needed {
                timings.insert(name.as_str(), needed.into_iter().fold(own, Timing::max));
            }
        }
    }
    Ok(timings)
}

impl Cleared<'_> {
    /// Makes the resources that are due by `now` and are not made yet, independent ones in parallel.
    pub fn make_resources(&self, now: Timing) -> Result<()> {
        let all = &self.engine.settings()?.resources;
        let timings = timings(self.engine)?;
        loop {
            let record = self.record();
            let is_made = |name: &str| record.made_lease(name).is_some();
            let mut due: Vec<_> = all.iter().collect();
            due.retain(|(name, settings)| {
                timings[name.as_str()] <= now && !is_made(name) && settings.needs().all(is_made)
            });
            if due.is_empty() {
                return Ok(());
            }
            self.start_what_is_needed_by(&due, now)?;
            let results = sync::each(&due, AT_ONCE, |(name, settings)| {
                self.make_resource(name, settings)
            });
            results.into_iter().collect::<Result<()>>()?;
        }
    }

    /// A resource may be made inside another, as a bucket is in a stack's server. A service needs others only
    /// when it starts.
    fn start_what_is_needed_by(
        &self,
        due: &[(&String, &ResourceSettings)],
        now: Timing,
    ) -> Result<()> {
        let is_needed = |lease: &Lease| {
            let mut needs = due.iter().flat_map(|(_, settings)| settings.needs());
            needs.any(|need| need == lease.name)
        };
        let record = self.record();
        let runners = Leases::new(self.engine, &record, &self.cx).runners();
        if now == Timing::AfterCheckout && runners.into_iter().any(is_needed) {
            self.wire()?;
            self.start_where(is_needed)?;
        }
        Ok(())
    }

    /// Gives a worktree the services of the present settings, or the `only` one, without a setup.
    pub fn follow_service_settings(&self, only: Option<&str>) -> Result<()> {
        let record = self.record();
        let all = &self.engine.settings()?.resources;
        for (name, settings) in all
            .iter()
            .filter(|(name, _)| only.is_none_or(|only| only == *name))
        {
            let is_a_service = |settings: &ResourceSettings| self.engine.is_a_service(settings);
            let is_available = |need: &str| {
                record.made_lease(need).is_some() || all.get(need).is_some_and(is_a_service)
            };
            let is_outdated = record
                .made_lease(name)
                .is_none_or(|lease| lease.settings != *settings && is_a_service(&lease.settings));
            if !is_a_service(settings) || !is_outdated {
                continue;
            }
            if record.stage < Stage::SetupStarted || !settings.needs().all(is_available) {
                let worktree = &record.checkout.name;
                return Err(err!(
                    NotReady,
                    "`{worktree}` is not set up for the service `{name}`"
                )
                .hint(format!("Run `ramet setup {worktree}`.")));
            }
            self.make_resource(name, settings)?;
        }
        Ok(())
    }

    fn make_resource(&self, name: &str, settings: &ResourceSettings) -> Result<()> {
        let record = self.record();
        let leases = Leases::new(self.engine, &record, &self.cx);
        let id = match record.resources.iter().find(|lease| lease.name == name) {
            // With the same id, a restored worktree has the same URLs.
            Some(unfinished) => {
                leases.release(unfinished)?;
                unfinished.id.clone()
            }
            None => resource::new_id(record.checkout.name.as_str(), record.lifetime.expiry()),
        };
        let mut lease = Lease::new(name, id, settings);
        if let Some(theirs) = self.lease_to_fork(&record, &lease)? {
            lease.start = Start::Fork(Box::new(theirs));
            lease.holds_work = true;
        }
        leases.call(&lease.clone(), |resource, site| {
            resource.check(settings, &site.sources, site.cx)?;
            resource.plan(&mut lease, site)?;
            self.put_lease(&lease)?;
            self.create(resource, lease, site)
        })
    }

    /// The lease of the same name and type in the worktree whose data this one is to have.
    fn lease_to_fork(&self, record: &Record, lease: &Lease) -> Result<Option<Lease>> {
        let leases = Leases::new(self.engine, record, &self.cx);
        let Some(name) = record
            .data_from
            .as_ref()
            .filter(|_| leases.has_storage(lease))
        else {
            return Ok(None);
        };
        let Some(other) = self.engine.store.record(name)? else {
            self.cx.warn(format!(
                "`{name}` is gone, so `{}` does not start with its data",
                lease.name
            ));
            return Ok(None);
        };
        let theirs = other.made_lease(&lease.name).cloned();
        Ok(theirs.filter(|theirs| theirs.settings.kind == lease.settings.kind))
    }

    /// Brings back the data that a removal has kept, whatever the settings say now.
    pub fn bring_data_back(&self) -> Result<()> {
        let record = self.record();
        let mut kept = Vec::from_iter(&record.resources);
        kept.retain(|lease| lease.start == Start::Kept);
        let results = sync::each(&kept, AT_ONCE, |lease| {
            Leases::new(self.engine, &record, &self.cx).call(lease, |resource, site| {
                self.create(resource, (*lease).clone(), site)
            })
        });
        results.into_iter().collect()
    }

    /// Makes a resource whose lease is on record.
    fn create(&self, resource: &dyn Resource, mut lease: Lease, site: &Site) -> Result<()> {
        lease.former_port = self.record().former_ports.get(&lease.name).copied();
        let started = Instant::now();
        resource.create(&mut lease, site)?;
        if resource.storage().is_some() && lease.start != Start::Kept {
            self.note_copy_time(started.elapsed());
        }
        self.cx.step("resource made");
        respell_variable(&mut lease, resource, site)?;
        if let Some(address) = lease.address()
            && let Ok(file) = Path::new(address).strip_prefix(&site.checkout.path)
        {
            self.journal.note(|record| record.placed.push(file.into()));
        }
        self.write_generated(&mut lease)?;
        if resource.runner().is_some() && !lease.settings.starts_by_itself() {
            lease.stopped.insert(lease.name.clone());
        }
        lease.made = true;
        lease.start = Start::Source;
        self.put_lease(&lease)
    }

    pub fn put_lease(&self, lease: &Lease) -> Result<()> {
        self.update(|record| {
            record.resources.retain(|other| other.name != lease.name);
            record.resources.push(lease.clone());
        })
    }

    /// Brings the leases in line with settings that have changed since they were made.
    pub fn follow_settings(&self) -> Result<()> {
        let current = &self.engine.settings()?.resources;
        let record = self.record();
        self.journal.note(|record| {
            for lease in &mut record.resources {
                if let Some(settings) = current.get(&lease.name) {
                    add_renamed_variable(lease, settings);
                }
            }
        });
        for lease in &record.resources {
            let follows = self
                .engine
                .resource_types()
                .get(&lease.settings.kind)
                .is_ok_and(Resource::follows_settings);
            if follows && current.get(&lease.name) != Some(&lease.settings) {
                Leases::new(self.engine, &record, &self.cx).release(lease)?;
                self.update(|record| record.resources.retain(|other| other.id != lease.id))?;
            }
        }
        Ok(())
    }

    /// Brings back those resources of an earlier setup whose timing `is_due`.
    pub fn revive_resources(&self, is_due: impl Fn(Timing) -> bool) -> Result<()> {
        let record = self.record();
        if !record.phase.is_handed_out() {
            return Ok(());
        }
        for lease in record.resources.iter().filter(|lease| lease.made) {
            Leases::new(self.engine, &record, &self.cx).call(lease, |resource, site| {
                if is_due(resource.timing(&lease.settings)) {
                    resource.revive(lease, site)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// Gives a lease's value to the variable that the settings now name for it, too.
fn add_renamed_variable(lease: &mut Lease, now: &ResourceSettings) {
    if now.kind == lease.settings.kind
        && let (Some(old_name), Some(new_name)) = (lease.settings.variable(), now.variable())
        && let Some(value) = lease.env.get(old_name)
    {
        lease.env.insert(new_name.into(), value.clone());
    }
}

/// Gives a resource's variable the spelling that it has in the main checkout, and notes what it stands for.
fn respell_variable(lease: &mut Lease, resource: &dyn Resource, site: &Site) -> Result<()> {
    let variable = lease.settings.variable();
    if resource.category() == Category::Anything {
        // A command may have printed a value of its own for the variable.
        if let Some(printed) = variable.and_then(|name| lease.env.get(name)) {
            lease.address = Some(printed.clone());
        }
        return Ok(());
    }
    let source = site.sources.find(&lease.settings, resource.category())?;
    if let Some(address) = &lease.address {
        if let Some(name) = variable {
            lease.env.remove(name);
        }
        lease.env.extend(source.variables_for(address));
    }
    lease.stands_for = source.things;
    Ok(())
}
