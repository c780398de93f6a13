//! A long-running command. Its processes are found by a mark in their environment, never by a pid.

mod launch;

pub use self::launch::Launch;
use super::{Census, Lease, Resource, ResourceSettings, Runner, Site, Timing, port};
use crate::sys::process::Mark;
use crate::{Result, ServiceState, ServiceStatus};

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

    /// There is nothing to a service but its processes.
    fn create(&self, _: &mut Lease, _: &Site) -> Result<()> {
        Ok(())
    }

    /// A setup may have changed what it runs, so it starts afresh.
    fn revive(&self, lease: &Lease, site: &Site) -> Result<()> {
        self.stop(lease, site)
    }

    fn stop(&self, lease: &Lease, _: &Site) -> Result<()> {
        Mark::service(&lease.id).end()
    }

    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        self.stop(lease, site)
    }

    fn is_alive(&self, lease: &Lease, site: &Site) -> Option<bool> {
        Some(is_up(lease, port_of(lease, site), &Census::default()))
    }

    fn runner(&self) -> Option<&dyn Runner> {
        Some(self)
    }
}

impl Runner for Service {
    fn start(&self, lease: &Lease, _: Option<&str>, site: &Site) -> Result<()> {
        let port = port_of(lease, site);
        let census = Census::default();
        if is_up(lease, port, &census) {
            return Ok(());
        }
        // Its server may have died under a watcher that is still there.
        if census
            .processes()
            .is_none_or(|all| all.has(&Mark::service(&lease.id)))
        {
            self.stop(lease, site)?;
        }
        let launch = Launch {
            command: lease.settings.command.as_deref().unwrap_or_default(),
            dir: &site.checkout.path,
            port,
            lease,
            site,
        };
        launch.run()
    }

    fn halt(&self, lease: &Lease, _: Option<&str>, site: &Site) -> Result<()> {
        self.stop(lease, site)
    }

    fn states(&self, lease: &Lease, census: &Census, site: &Site) -> Vec<ServiceStatus> {
        states(lease, port_of(lease, site), census)
    }
}

fn port_of(lease: &Lease, site: &Site) -> Option<u16> {
    let is_its_port = |other: &&Lease| Some(&other.name) == lease.settings.port.as_ref();
    site.others.iter().find(is_its_port)?.port
}

/// Whether a lease's processes run, and are the ones that answer on its port.
pub fn is_up(lease: &Lease, port: Option<u16>, census: &Census) -> bool {
    let is_its_own =
        |port| port::answers(port) && launch::intruder_on(port, lease, census).is_none();
    let mark = Mark::service(&lease.id);
    census.processes().is_some_and(|all| all.has(&mark)) && port.is_none_or(is_its_own)
}

pub fn states(lease: &Lease, port: Option<u16>, census: &Census) -> Vec<ServiceStatus> {
    let state = if is_up(lease, port, census) {
        ServiceState::Up
    } else {
        ServiceState::Down
    };
    let name = lease.name.clone();
    vec![ServiceStatus { name, state }]
}
