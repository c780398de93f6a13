//! Makes and releases a worktree's resources, each recorded before it is made.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Engine, Operation};
use crate::error::err;
use crate::resource::{self, Category, Lease, Phase, Resource, ResourceSettings, Site};
use crate::store::Record;
use crate::{Context, Error, Result, Vars, sync};

/// They mostly wait for servers and commands.
const AT_ONCE: usize = 16;

impl Engine {
    pub(super) fn resource_type(&self, kind: &str) -> Result<&dyn Resource> {
        let registered = self
            .resource_types
            .iter()
            .map(|resource| &**resource)
            .find(|resource| resource.kind() == kind);
        registered.or(resource::built_in(kind)).ok_or_else(|| {
            let known: Vec<&str> = resource::all_built_in()
                .iter()
                .map(|resource| resource.kind())
                .collect();
            err!(InvalidSettings, "there is no resource type `{kind}`")
                .hint(format!("The types are: {}.", known.join(", ")))
        })
    }

    /// Refuses settings whose resources could not be made, or would put data at risk.
    pub(super) fn check_resource_types(&self) -> Result<()> {
        for (name, settings) in &self.settings()?.resources {
            self.resource_type(&settings.kind)?;
            self.refuse_url_for_rails_tests(name, settings)?;
        }
        Ok(())
    }

    /// Calls one of a resource's methods, and names the resource in any error.
    pub(super) fn with_resource_of<T>(
        &self,
        record: &Record,
        lease: &Lease,
        cx: &Context,
        call: impl FnOnce(&dyn Resource, &Site) -> Result<T>,
    ) -> Result<T> {
        let is_ignored = |path: &Path| {
            let provider = self.provider_of(record)?;
            Ok(provider
                .ignored(&record.checkout, &[path.into()], cx)?
                .contains(path))
        };
        let site = Site {
            checkout: &record.checkout,
            vars: record.all_env(),
            others: &record.resources,
            expires_at: record.expires_at,
            sources: self.sources(&record.env),
            is_new: !record.handed_out && record.checkout.fresh,
            is_ignored: &is_ignored,
            worktree_context: &|| self.context_in(record, cx),
            cx,
        };
        call(self.resource_type(&lease.settings.kind)?, &site)
            .map_err(|error| error.during(format!("resource `{}`", lease.name)))
    }

    pub(super) fn is_alive(&self, record: &Record, lease: &Lease) -> Option<bool> {
        self.with_resource_of(record, lease, &self.cx, |resource, site| {
            Ok(resource.is_alive(lease, site))
        })
        .ok()?
    }

    /// Releases all leases, the last made first. Returns those that could not be, each with the cause.
    pub(super) fn release_all(&self, record: &Record, cx: &Context) -> Vec<(Lease, Error)> {
        let failures = record.resources.iter().rev().filter_map(|lease| {
            let released = self.with_resource_of(record, lease, cx, |resource, site| {
                resource.release(lease, site)
            });
            cx.step("resource released");
            Some((lease.clone(), released.err()?))
        });
        failures.collect()
    }

    /// The phase of each resource in the settings, which is no earlier than that of any it needs.
    fn phases(&self) -> Result<BTreeMap<&str, Phase>> {
        let all = &self.settings()?.resources;
        let mut phases = BTreeMap::new();
        while phases.len() < all.len() {
            for (name, settings) in all {
                let own = self.resource_type(&settings.kind)?.phase(settings);
                let latest = settings
                    .needs()
                    .try_fold(own, |latest, need| Some(latest.max(*phases.get(need)?)));
                phases.extend(latest.map(|phase| (name.as_str(), phase)));
            }
        }
        Ok(phases)
    }
}

impl Operation<'_> {
    /// Makes those that are due by this phase and are not made yet, independent ones in parallel.
    pub(super) fn make_resources(&self, phase: Phase) -> Result<()> {
        let (all, phases) = (&self.engine.settings()?.resources, self.engine.phases()?);
        loop {
            let leases = self.record().resources;
            let is_made = |name: &str| leases.iter().any(|lease| lease.name == name && lease.made);
            let is_due = |(name, settings): &(&String, &ResourceSettings)| {
                phases[name.as_str()] <= phase && !is_made(name) && settings.needs().all(is_made)
            };
            let due: Vec<_> = all.iter().filter(is_due).collect();
            if due.is_empty() {
                return Ok(());
            }
            sync::each(&due, AT_ONCE, |(name, settings)| {
                self.make_resource(name, settings)
            })
            .into_iter()
            .collect::<Result<()>>()?;
        }
    }

    fn make_resource(&self, name: &str, settings: &ResourceSettings) -> Result<()> {
        let (engine, record) = (self.engine, self.record());
        if let Some(unfinished) = record.resources.iter().find(|lease| lease.name == name) {
            engine.with_resource_of(&record, unfinished, &self.cx, |resource, site| {
                resource.release(unfinished, site)
            })?;
        }
        let id = resource::new_id(record.checkout.name.as_str(), record.expires_at);
        let planned = Lease {
            name: name.into(),
            id,
            settings: settings.clone(),
            source: None,
            port: None,
            template: None,
            env: Vars::new(),
            made: false,
            address: None,
            stands_for: Vec::new(),
        };
        let put = |lease: &Lease| {
            self.update(|record| {
                record.resources.retain(|other| other.name != name);
                record.resources.push(lease.clone());
            })
        };
        engine.with_resource_of(&record, &planned, &self.cx, |resource, site| {
            let mut lease = planned.clone();
            resource.plan(&mut lease, site)?;
            put(&lease)?;
            resource.create(&mut lease, site)?;
            self.cx.step("resource made");
            respell_variable(&mut lease, resource, site)?;
            if let Some(file) = lease
                .address()
                .and_then(|path| Path::new(path).strip_prefix(&record.checkout.path).ok())
            {
                self.journal.note(|record| record.placed.push(file.into()));
            }
            put(&Lease {
                made: true,
                ..lease
            })
        })
    }

    /// Gives each resource's value to the variable that is now named for it, and releases the services
    /// whose settings have changed or gone, to be made anew.
    pub(super) fn follow_settings(&self) -> Result<()> {
        let (all, record) = (&self.engine.settings()?.resources, self.record());
        self.journal.note(|record| {
            for lease in &mut record.resources {
                let value = lease
                    .settings
                    .variable()
                    .and_then(|name| lease.env.get(name))
                    .cloned();
                let name = all
                    .get(&lease.name)
                    .filter(|now| now.kind == lease.settings.kind)
                    .and_then(|now| now.variable());
                lease.env.extend(name.map(String::from).zip(value));
            }
        });
        let has_changed = |lease: &&Lease| {
            lease.settings.kind == "service" && all.get(&lease.name) != Some(&lease.settings)
        };
        record
            .resources
            .iter()
            .filter(has_changed)
            .try_for_each(|lease| {
                self.engine
                    .with_resource_of(&record, lease, &self.cx, |resource, site| {
                        resource.release(lease, site)
                    })?;
                self.update(|record| record.resources.retain(|other| other.id != lease.id))
            })
    }

    /// Brings back the resources that an earlier setup made.
    pub(super) fn revive_resources(&self, in_phase: impl Fn(Phase) -> bool) -> Result<()> {
        let record = self.record();
        for lease in record
            .resources
            .iter()
            .filter(|lease| lease.made && record.handed_out)
        {
            self.engine
                .with_resource_of(&record, lease, &self.cx, |resource, site| {
                    if in_phase(resource.phase(&lease.settings)) {
                        resource.revive(lease, site)
                    } else {
                        Ok(())
                    }
                })?;
        }
        Ok(())
    }

    /// A type that is unknown here is reported when its release fails.
    pub(super) fn stop_resources(&self) {
        let record = self.record();
        for lease in record.resources.iter().rev() {
            if let Err(error) =
                self.engine
                    .with_resource_of(&record, lease, &self.cx, |resource, site| {
                        resource.stop(lease, site)
                    })
            {
                tracing::debug!("{error}");
            }
        }
    }
}

/// Gives a resource's variable the spelling that it has in the main checkout, and notes what it stands for.
fn respell_variable(lease: &mut Lease, resource: &dyn Resource, site: &Site) -> Result<()> {
    let variable = lease.settings.variable();
    if resource.category() == Category::Anything {
        // A command may have printed a value of its own for the variable.
        let printed = variable.and_then(|name| lease.env.get(name)).cloned();
        lease.address = printed.or(lease.address.take());
        return Ok(());
    }
    let source = site.sources.find(&lease.settings, resource.category())?;
    if let Some(address) = &lease.address {
        variable.map(|name| lease.env.remove(name));
        lease.env.extend(source.variables_for(address));
    }
    lease.stands_for = source.things;
    Ok(())
}
