//! Calls the resource types for the leases on a worktree's record.

use std::path::Path;

use super::engine::Engine;
use super::environment::Environment;
use crate::resource::{Census, Resource, Runner, Site, Storage};
use crate::store::{Lease, Record};
use crate::sys::fs::Lock;
use crate::{Context, Error, Result, ServiceState, ServiceStatus, err};

/// The resources of one worktree, as its record has them.
pub(super) struct Leases<'a> {
    pub engine: &'a Engine,
    pub record: &'a Record,
    pub cx: &'a Context,
}

impl<'a> Leases<'a> {
    pub fn new(engine: &'a Engine, record: &'a Record, cx: &'a Context) -> Self {
        Self { engine, record, cx }
    }

    /// Calls a method of a lease's type, and names the resource in any error.
    pub fn call<T>(
        &self,
        lease: &Lease,
        method: impl FnOnce(&dyn Resource, &Site) -> Result<T>,
    ) -> Result<T> {
        let Self { engine, record, cx } = *self;
        let is_ignored = |path: &Path| {
            let provider = engine.provider_of(record)?;
            let ignored = provider.capabilities().ignore_rules.ignored(
                &record.checkout,
                &[path.into()],
                cx,
            )?;
            Ok(ignored.contains(path))
        };
        let site = Site {
            checkout: &record.checkout,
            vars: record.all_env(),
            others: &record.resources,
            expires_at: record.lifetime.expiry(),
            sources: engine.sources(&record.env),
            is_new: !record.phase.is_handed_out() && record.checkout.fresh,
            is_ignored: &is_ignored,
            worktree_context: &|| Environment::of(engine, record).context(cx),
            secrets: &|| Environment::of(engine, record).secrets(),
            cx,
        };
        let resource = engine.resource_types().get(&lease.settings.kind)?;
        method(resource, &site).map_err(|error| error.during(format!("resource `{}`", lease.name)))
    }

    /// `None` if the type cannot tell.
    pub fn is_alive(&self, lease: &Lease) -> Option<bool> {
        self.call(lease, |resource, site| Ok(resource.is_alive(lease, site)))
            .ok()?
    }

    /// Calls the runner of a lease. Returns `None` if its type runs nothing.
    pub fn call_runner<T>(
        &self,
        lease: &Lease,
        method: impl FnOnce(&dyn Runner, &Site) -> Result<T>,
    ) -> Result<Option<T>> {
        self.call(lease, |resource, site| {
            resource
                .runner()
                .map(|runner| method(runner, site))
                .transpose()
        })
    }

    /// The leases that are made, and run something.
    pub fn runners(&self) -> Vec<&'a Lease> {
        let runs = |lease: &&Lease| {
            let resource = self.engine.resource_types().get(&lease.settings.kind);
            lease.made && resource.is_ok_and(|resource| resource.runner().is_some())
        };
        self.record.resources.iter().filter(runs).collect()
    }

    /// The state of each service of the worktree, by name.
    pub fn services(&self, census: &Census) -> Vec<ServiceStatus> {
        let mut all = Vec::new();
        for lease in self.runners() {
            let states =
                self.call_runner(lease, |runner, site| Ok(runner.states(lease, census, site)));
            for mut service in states.ok().flatten().unwrap_or_default() {
                let was_stopped =
                    lease.stopped.contains(&lease.name) || lease.stopped.contains(&service.name);
                if was_stopped && service.state == ServiceState::Down {
                    service.state = ServiceState::Stopped;
                }
                all.push(service);
            }
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Whether a lease holds data that is work.
    pub fn has_storage(&self, lease: &Lease) -> bool {
        let resource = self.engine.resource_types().get(&lease.settings.kind);
        resource.is_ok_and(|resource| resource.storage().is_some())
    }

    /// Like [`Self::call`], for a lease that has storage.
    pub fn call_storage<T>(
        &self,
        lease: &Lease,
        method: impl FnOnce(&dyn Storage, &Site) -> Result<T>,
    ) -> Result<T> {
        self.call(lease, |resource, site| {
            let storage = resource
                .storage()
                .ok_or_else(|| err!(Usage, "it holds no data"))?;
            method(storage, site)
        })
    }

    /// Held by whoever makes or deletes anything in a lease's storage. The background does that without
    /// the worktree's lock, so that no other command waits for it.
    pub fn lock_storage(&self, lease: &Lease) -> Result<Lock> {
        let file = self.engine.store.lock_file(&format!("{}.data", lease.id));
        Lock::acquire(
            &file,
            &format!("the data of `{}`", self.record.checkout.name),
            self.cx,
        )
    }

    pub fn release(&self, lease: &Lease) -> Result<()> {
        let _lock = self
            .has_storage(lease)
            .then(|| self.lock_storage(lease))
            .transpose()?;
        self.call(lease, |resource, site| resource.release(lease, site))
    }

    /// Releases all leases, the last made first. Returns those that could not be, each with the cause.
    pub fn release_all(&self) -> Vec<(Lease, Error)> {
        let mut failures = Vec::new();
        for lease in self.record.resources.iter().rev() {
            if let Err(cause) = self.release(lease) {
                failures.push((lease.clone(), cause));
            }
            self.cx.step("resource released");
        }
        failures
    }

    /// Ends the processes of all. A failure here shows again, and is reported, when the lease is released.
    pub fn stop_all(&self) {
        for lease in self.record.resources.iter().rev() {
            if let Err(error) = self.call(lease, |resource, site| resource.stop(lease, site)) {
                tracing::debug!("{error}");
            }
        }
    }
}
