//! A Redis or Valkey of the worktree's own: a port and a service in one.

use std::path::Path;

use super::service::{self, Service};
use super::{Category, Lease, Resource, ResourceSettings, Site, Sources, Timing, port};
use crate::sys::{fs, process};
use crate::{Context, Result, err};

const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];

pub struct Redis;

fn program(project: &Path, cx: &Context) -> Result<&'static str> {
    let found = PROGRAMS
        .into_iter()
        .find(|name| process::find(name.as_ref(), project, cx).is_ok());
    found.ok_or_else(|| {
        err!(
            MissingProgram,
            "neither redis-server nor valkey-server was found"
        )
        .hint("Install one of them.")
    })
}

impl Resource for Redis {
    fn kind(&self) -> &str {
        "redis"
    }

    fn timing(&self, _: &ResourceSettings) -> Timing {
        Timing::Alongside
    }

    fn check(&self, _: &ResourceSettings, sources: &Sources, cx: &Context) -> Result<()> {
        program(sources.project, cx)?;
        Ok(())
    }

    fn category(&self) -> Category {
        Category::Redis
    }

    fn create(&self, lease: &mut Lease, site: &Site) -> Result<()> {
        let port = port::reserve(lease, site.cx)?;
        lease.provide(format!("redis://127.0.0.1:{port}"));
        self.revive(lease, site)
    }

    /// Starts the server. One that runs is left alone, since a restart would empty it.
    fn revive(&self, lease: &Lease, site: &Site) -> Result<()> {
        if lease.made && self.is_alive(lease, site) == Some(true) {
            return Ok(());
        }
        let program = program(&site.checkout.project, site.cx)?;
        let dir = site.dir(lease)?;
        let port = lease.port.unwrap_or_default();
        fs::create_private_dir(&dir)?;
        service::start(
            &format!("{program} --port {port} --bind 127.0.0.1 -::1 --save '' --appendonly no"),
            &dir,
            lease.port,
            lease,
            site,
        )
    }

    /// Not in `stop`: if the directory stays after all, so must the data.
    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        Service.stop(lease, site)?;
        fs::remove(&site.dir(lease)?)?;
        port::release(lease, site.cx)
    }

    fn is_alive(&self, lease: &Lease, site: &Site) -> Option<bool> {
        Some(lease.port.is_some_and(port::answers) && Service.is_alive(lease, site)?)
    }

    fn data(&self, lease: &Lease) -> Option<String> {
        Some(format!("the Redis of `{}`", lease.name))
    }
}
