//! A free port, reserved across all of the user's projects.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::ops::Range;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::pool::Pool;
use super::{Category, Lease, Resource, ResourceSettings, Site, Timing};
use crate::{Context, Result};

/// Above the ports that programs usually pick, and below those that the kernel hands out.
pub const RANGE: Range<u16> = 20_000..32_768;

pub const PORTS: Pool = Pool {
    name: "ports",
    range: RANGE,
    is_free,
};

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

pub fn reserve(lease: &mut Lease, cx: &Context) -> Result<u16> {
    let port = PORTS.reserve(lease.former_port, lease, cx)?;
    lease.port = Some(port);
    Ok(port)
}

pub fn release(lease: &Lease, cx: &Context) -> Result<()> {
    PORTS.release(lease.port, lease, cx)
}

fn loopback(port: u16) -> [SocketAddr; 2] {
    [
        (Ipv4Addr::LOCALHOST, port).into(),
        (Ipv6Addr::LOCALHOST, port).into(),
    ]
}

/// It does not listen. A child that another thread is just starting shares the socket for a moment, and would
/// seem to be a server.
fn is_free(port: u16) -> bool {
    let bind = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())
    };
    let is_taken = |address| bind(address).is_err_and(|error| error.kind() == ErrorKind::AddrInUse);
    !loopback(port).into_iter().any(is_taken)
}

pub fn answers(port: u16) -> bool {
    connect(port).is_some()
}

pub fn connect(port: u16) -> Option<TcpStream> {
    let attempt = |address| TcpStream::connect_timeout(address, Duration::from_millis(200)).ok();
    loopback(port).iter().find_map(attempt)
}
