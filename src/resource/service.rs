//! A long-running command. Its processes are found by a mark in their environment, never by a pid.

use std::path::Path;
use std::time::{Duration, Instant};

use super::{Lease, Resource, ResourceSettings, Site, Timing, failed, port};
use crate::sys::fs;
use crate::sys::process::{Mark, Process, SERVICE};
use crate::{Result, hook};

const READY_LIMIT: Duration = Duration::from_secs(60);
/// Without a port, a service that has lasted this long has at least been found and started.
const SETTLING: Duration = Duration::from_millis(100);
const WRAPPER: &str = include_str!("service.sh");

pub struct Service;

impl Resource for Service {
    fn kind(&self) -> &str {
        "service"
    }

    fn timing(&self, _: &ResourceSettings) -> Timing {
        Timing::AfterSetup
    }

    fn follows_settings(&self) -> bool {
        true
    }

    fn create(&self, lease: &mut Lease, site: &Site) -> Result<()> {
        self.revive(lease, site)
    }

    fn revive(&self, lease: &Lease, site: &Site) -> Result<()> {
        self.stop(lease, site)?;
        start(
            lease.settings.command.as_deref().unwrap_or_default(),
            &site.checkout.path,
            ready_port(lease, site),
            lease,
            site,
        )
    }

    fn stop(&self, lease: &Lease, _: &Site) -> Result<()> {
        Mark::service(&lease.id).end()
    }

    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        self.stop(lease, site)
    }

    fn is_alive(&self, lease: &Lease, site: &Site) -> Option<bool> {
        Some(
            Mark::service(&lease.id).is_running()
                && ready_port(lease, site).is_none_or(port::answers),
        )
    }
}

fn ready_port(lease: &Lease, site: &Site) -> Option<u16> {
    site.others
        .iter()
        .find(|other| Some(&other.name) == lease.settings.port.as_ref())?
        .port
}

/// Starts the command and waits until it is ready.
pub fn start(
    command: &str,
    dir: &Path,
    port: Option<u16>,
    lease: &Lease,
    site: &Site,
) -> Result<()> {
    let log = hook::log_dir(site.checkout, site.cx)?.join(format!("{}.service.log", lease.name));
    let cx = (site.worktree_context)();
    let process = Process::shell(WRAPPER, dir, &cx)?.args(["service", command]);
    process
        .envs(site.own_vars(lease))
        .envs([(SERVICE, &lease.id)])
        .envs([("RAMET_HIDDEN", (site.secrets)().to_lines())])
        .detach(Some(fs::append(&log)?))?;
    site.cx.step("service started");

    let started = Instant::now();
    let mark = Mark::service(&lease.id);
    let limit = lease.settings.timeout_or(READY_LIMIT);
    let failure = |what: String| {
        let output = fs::read_end(&log, 2000).unwrap_or_default();
        failed(format!("{what}\n{}", String::from_utf8_lossy(&output).trim_end()).trim_end())
            .hint("Fix its command, then run the command again.")
    };
    loop {
        site.cx.check_cancelled()?;
        let waited = started.elapsed();
        if port.is_some_and(port::answers) {
            let what = "it has left the foreground, so nothing can stop it; end it by hand";
            return if mark.is_running() {
                Ok(())
            } else {
                Err(failure(what.into()))
            };
        }
        if waited >= SETTLING && !mark.is_running() {
            return Err(failure("it exited before it was ready".into()));
        }
        match port {
            None if waited >= SETTLING => return Ok(()),
            Some(port) if waited > limit => {
                return Err(failure(format!(
                    "port {port} did not answer within {}",
                    humantime::format_duration(limit)
                )));
            }
            _ => std::thread::sleep(
                (waited / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)),
            ),
        }
    }
}
