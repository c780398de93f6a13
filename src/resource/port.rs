//! A free port, reserved across all of the user's projects.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Category, Lease, Resource, ResourceSettings, Site, Timing, failed};
use crate::sys::fs;
use crate::{Context, Result};

/// Above the ports that programs usually pick, and below those that the kernel hands out.
pub const RANGE: Range<u16> = 20_000..32_768;

pub struct Port;

impl Resource for Port {
    fn kind(&self) -> &str {
        "port"
    }

    fn timing(&self, _: &ResourceSettings) -> Timing {
        Timing::Alongside
    }

    fn category(&self) -> Category {
        Category::Port
    }

    fn create(&self, lease: &mut Lease, site: &Site) -> Result<()> {
        let port = reserve(lease, site.cx)?;
        lease.provide(port.to_string());
        Ok(())
    }

    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        release(lease, site.cx)
    }

    fn is_alive(&self, lease: &Lease, _: &Site) -> Option<bool> {
        lease.port.map(answers)
    }
}

fn reservations(cx: &Context) -> Result<PathBuf> {
    Ok(cx.state_dir()?.join("ports"))
}

/// A reservation is a link named after the port that points at the lease's id. Making one has a
/// single winner, and needs no lock.
pub fn reserve(lease: &mut Lease, cx: &Context) -> Result<u16> {
    let dir = reservations(cx)?;
    fs::create_private_dir(&dir)?;
    let start = fastrand::u16(RANGE);
    let candidates = lease
        .former_port
        .into_iter()
        .chain(start..RANGE.end)
        .chain(RANGE.start..start);
    for port in candidates.filter(|port| is_free(*port)) {
        match fs::symlink(Path::new(&lease.id), &dir.join(port.to_string())) {
            Ok(()) => {
                lease.port = Some(port);
                return Ok(port);
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(failed(format!(
        "no port from {} to {} is free",
        RANGE.start,
        RANGE.end - 1
    ))
    .hint("Remove some worktrees."))
}

pub fn release(lease: &Lease, cx: &Context) -> Result<()> {
    let dir = reservations(cx)?;
    let candidates = match lease.port {
        Some(port) => vec![dir.join(port.to_string())],
        // A kill may have come between the reservation and its record.
        None => fs::children(&dir)?,
    };
    for link in candidates {
        let is_ours = link
            .read_link()
            .is_ok_and(|owner| owner == Path::new(&lease.id));
        if is_ours {
            fs::remove(&link)?;
        }
    }
    Ok(())
}

fn loopback(port: u16) -> [SocketAddr; 2] {
    [
        (Ipv4Addr::LOCALHOST, port).into(),
        (Ipv6Addr::LOCALHOST, port).into(),
    ]
}

fn is_free(port: u16) -> bool {
    let taken = |address| {
        TcpListener::bind(address).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
    };
    !loopback(port).into_iter().any(taken)
}

pub fn answers(port: u16) -> bool {
    loopback(port)
        .iter()
        .any(|address| TcpStream::connect_timeout(address, Duration::from_millis(200)).is_ok())
}
