//! A Redis or Valkey of the worktree's own: a port and a service in one. It starts empty.

mod client;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use self::client::Client;
use super::service::{self, Launch, Service};
use super::snapshot_files::SnapshotFiles;
use super::{
    Category, Census, Content, Lease, Resource, ResourceSettings, Review, Runner, Shell, Site,
    Sizes, Sources, Start, Storage, Timing, port,
};
use crate::sys::{fs, process};
use crate::{Context, Result, ServiceStatus, Vars, err};

const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];
const CLIENTS: [&str; 2] = ["redis-cli", "valkey-cli"];
/// It saves each minute after a change and when it is stopped. It notices a finished save at its next tick.
const OPTIONS: &str =
    "--bind 127.0.0.1 -::1 --save 60 1 --stop-writes-on-bgsave-error no --appendonly no --hz 50";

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

/// Redis replaces this file at each save, and never writes into it. So a link to it is a copy.
fn data_file(lease: &Lease, site: &Site) -> Result<PathBuf> {
    Ok(site.dir(lease)?.join("dump.rdb"))
}

impl Redis {
    /// A connection to the lease's server, if that is running.
    fn client(&self, lease: &Lease, site: &Site) -> Result<Option<Client>> {
        match lease.port {
            Some(port) if self.is_alive(lease, site) == Some(true) => {
                Client::connect(port).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Makes `copy` a file with the lease's data as it is now. An empty file stands for no data.
    fn save_as(&self, lease: &Lease, copy: &Path, site: &Site) -> Result<()> {
        if let Some(mut client) = self.client(lease, site)? {
            client.save(site.cx)?;
        }
        match fs::if_present(fs_err::hard_link(data_file(lease, site)?, copy))? {
            Some(()) => Ok(()),
            None => fs::touch(copy),
        }
    }

    /// Gives a server that is not running the data in this file.
    fn load(&self, lease: &Lease, saved: &Path, site: &Site) -> Result<()> {
        let file = data_file(lease, site)?;
        if fs_err::metadata(saved)?.len() == 0 {
            return fs::remove(&file);
        }
        let staged = fs::staging_name(&file);
        fs::remove(&staged)?;
        fs_err::hard_link(saved, &staged)?;
        fs::rename(&staged, &file)?;
        // A rename between two links to one file leaves both.
        fs::remove(&staged)
    }

    /// Stops the server, with all its data in its file. An empty one leaves no file.
    fn shut_down(&self, lease: &Lease, site: &Site) -> Result<()> {
        let mut is_empty = false;
        if let Some(mut client) = self.client(lease, site)? {
            client.wait_for_disk(site.cx)?;
            is_empty = client.is_empty()?;
            if !is_empty {
                client.save(site.cx)?;
            }
        }
        Service.stop(lease, site)?;
        if is_empty {
            fs::remove(&data_file(lease, site)?)?;
        }
        Ok(())
    }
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
        fs::create_private_dir(&site.dir(lease)?)?;
        match &lease.start {
            Start::Fork(other) => {
                let saved = site.dir(lease)?.join("forked");
                self.save_as(other, &saved, site)?;
                self.load(lease, &saved, site)?;
                fs::remove(&saved)?;
            }
            // An earlier attempt may have started it.
            Start::Kept => {
                self.put_away(lease, site)?;
                port::PORTS.release(None, lease, site.cx)?;
            }
            Start::Source => {}
        }
        let port = port::reserve(lease, site.cx)?;
        lease.provide(format!("redis://127.0.0.1:{port}"));
        self.revive(lease, site)
    }

    /// Starts the server, unless it is running.
    fn revive(&self, lease: &Lease, site: &Site) -> Result<()> {
        if lease.made && self.is_alive(lease, site) == Some(true) {
            return Ok(());
        }
        let program = program(&site.checkout.project, site.cx)?;
        let dir = site.dir(lease)?;
        let port = lease.port.unwrap_or_default();
        fs::create_private_dir(&dir)?;
        let launch = Launch {
            command: &format!("{program} --port {port} {OPTIONS}"),
            dir: &dir,
            port: lease.port,
            lease,
            site,
        };
        launch.run()?;
        Client::connect(port)?.wait_for_disk(site.cx).map(drop)
    }

    /// Not in `stop`: if the directory stays after all, so must the server.
    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        Service.stop(lease, site)?;
        fs::remove(&site.dir(lease)?)?;
        port::release(lease, site.cx)
    }

    fn is_alive(&self, lease: &Lease, _: &Site) -> Option<bool> {
        Some(service::is_up(lease, lease.port, &Census::default()))
    }

    fn runner(&self) -> Option<&dyn Runner> {
        Some(self)
    }

    fn storage(&self) -> Option<&dyn Storage> {
        Some(self)
    }

    fn data(&self, lease: &Lease) -> Option<String> {
        Some(format!("the Redis of `{}`", lease.name))
    }
}

impl Runner for Redis {
    fn start(&self, lease: &Lease, _: Option<&str>, site: &Site) -> Result<()> {
        self.revive(lease, site)
    }

    fn halt(&self, lease: &Lease, _: Option<&str>, site: &Site) -> Result<()> {
        self.shut_down(lease, site)
    }

    fn states(&self, lease: &Lease, census: &Census, _: &Site) -> Vec<ServiceStatus> {
        service::states(lease, lease.port, census)
    }
}

impl Storage for Redis {
    fn snapshot(&self, lease: &Lease, key: &str, site: &Site) -> Result<()> {
        SnapshotFiles::of(lease, site)?.add(key, |snapshot| self.save_as(lease, snapshot, site))
    }

    fn prepare(&self, lease: &Lease, content: Content, site: &Site) -> Result<()> {
        if let Content::Snapshot(key) = content {
            SnapshotFiles::of(lease, site)?.get(key)?;
        }
        program(&site.checkout.project, site.cx).map(drop)
    }

    /// The server starts again on its port, and its clients connect anew.
    fn replace(&self, lease: &Lease, content: Content, aside: &str, site: &Site) -> Result<bool> {
        self.shut_down(lease, site)?;
        self.snapshot(lease, aside, site)?;
        site.cx.step("database put aside");
        match content {
            Content::Snapshot(key) => {
                self.load(lease, &SnapshotFiles::of(lease, site)?.get(key)?, site)?
            }
            Content::Fresh => fs::remove(&data_file(lease, site)?)?,
        }
        self.revive(lease, site)?;
        Ok(true)
    }

    fn tidy(&self, lease: &Lease, site: &Site) -> Result<()> {
        SnapshotFiles::of(lease, site)?.tidy()
    }

    fn sizes(&self, lease: &Lease, site: &Site) -> Result<Sizes> {
        SnapshotFiles::of(lease, site)?.sizes(&data_file(lease, site)?)
    }

    fn shell(&self, lease: &Lease, site: &Site) -> Result<Shell> {
        let args = vec!["-p".into(), lease.port.unwrap_or_default().to_string()];
        Shell::new(&CLIENTS, args, Vars::new(), site.cx)
    }

    fn put_away(&self, lease: &Lease, site: &Site) -> Result<()> {
        self.shut_down(lease, site)?;
        port::release(lease, site.cx)
    }

    fn review(&self, lease: &Lease, _: SystemTime, site: &Site) -> Result<Review> {
        let has_data = fs::exists(&data_file(lease, site)?);
        Ok(if has_data {
            Review::Changed
        } else {
            Review::Unchanged
        })
    }
}
