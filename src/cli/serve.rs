//! `serve` and `mcp`.

use std::io::{Write, stdin, stdout};
use std::net::{SocketAddr, ToSocketAddrs};

use super::args::Serve;
use super::{App, DONE, Exit};
use crate::api::Host;
use crate::serve::{http, mcp, stdio};
use crate::sys::process;
use crate::{Result, err};

impl App {
    /// Its jobs run in processes of their own, which outlast a client that comes and goes.
    fn host(&self) -> Host {
        let cx = self.cx.clone();
        Host::new(&self.cx).running_jobs_with(move |jobs| super::detach(jobs, &cx))
    }

    pub(super) fn mcp(&self) -> Exit {
        mcp::serve(&self.host(), stdin(), stdout())?;
        DONE
    }

    pub(super) fn serve(&self, serve: &Serve) -> Exit {
        let Some(address) = &serve.http else {
            stdio::serve(&self.host(), stdin(), stdout());
            return DONE;
        };
        let address = socket_address(address)?;
        if let Some(program) = serve
            .command
            .first()
            .filter(|program| !program.contains('/'))
        {
            process::find(program.as_ref(), self.cx.cwd(), &self.cx)?;
        }
        if !address.ip().is_loopback() {
            self.cx.warn("the daemon can be reached from other machines, over plain HTTP; an SSH tunnel to loopback is safer");
        }
        let projects = if serve.project.is_empty() {
            vec![".".into()]
        } else {
            serve.project.clone()
        };
        let daemon =
            http::Daemon::bind(self.host().as_daemon(&projects, &serve.command)?, address)?;
        writeln!(self.ui.out(), "{}", daemon.url())?;
        daemon.serve()?;
        DONE
    }
}

/// A port alone means loopback.
fn socket_address(text: &str) -> Result<SocketAddr> {
    let port_only = text
        .trim_start_matches(':')
        .parse::<u16>()
        .map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
    let address = port_only
        .ok()
        .or_else(|| text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6));
    address.ok_or_else(|| {
        err!(Usage, "{text:?} is not an address")
            .hint("Give a port, or an address such as 127.0.0.1:7070.")
    })
}
