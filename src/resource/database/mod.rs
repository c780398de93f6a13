//! A private database on a server. What PostgreSQL and MySQL share is here; each has a [`Server`].

#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod server;
mod template;
mod watched;

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use self::server::{Connect, Connected, Server};
use self::watched::Watched;
use super::{
    Category, Clients, Collection, Lease, Resource, ResourceSettings, Session, Site, Sources,
    System, Timing, failed,
};
use crate::sys::process;
use crate::wiring::spellings::{Store, store_in};
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Result, err};

#[cfg(feature = "postgres")]
pub const POSTGRES: Database = Database {
    kind: "postgres",
    store: Store::Postgres,
    connect: postgres::connect,
};
#[cfg(feature = "mysql")]
pub const MYSQL: Database = Database {
    kind: "mysql",
    store: Store::MySql,
    connect: mysql::connect,
};

pub struct Database {
    kind: &'static str,
    store: Store,
    connect: Connect,
}

/// The note that a database carries on the server.
#[derive(Serialize, Deserialize)]
struct Owner {
    ramet: String,
    host: String,
    project: String,
    worktree: String,
    #[serde(with = "humantime_serde")]
    expires: Option<SystemTime>,
}

fn owner_note(database: &str, site: &Site) -> String {
    let owner = Owner {
        ramet: database.into(),
        host: rustix::system::uname().nodename().to_string_lossy().into(),
        project: site.checkout.project.to_string_lossy().into(),
        worktree: site.checkout.name.to_string(),
        expires: site.expires_at,
    };
    serde_json::json!(owner).to_string()
}

/// Only a name of exactly the form that ramet gives a database with a `--ttl` can expire.
fn has_expired(database: &str, note: Option<&str>) -> bool {
    let seconds = crate::text::regex(r"^ramet_\w+_[0-9a-f]{12}_x(\d{10})$")
        .captures(database)
        .and_then(|found| found[1].parse().ok());
    let is_ours = note.is_none_or(|note| {
        serde_json::from_str::<Owner>(note).is_ok_and(|owner| owner.ramet == database)
    });
    is_ours
        && seconds.is_some_and(|seconds| {
            SystemTime::UNIX_EPOCH + Duration::from_secs(seconds) < SystemTime::now()
        })
}

impl Database {
    fn source(
        &self,
        settings: &ResourceSettings,
        sources: &Sources,
        cx: &Context,
    ) -> Result<DatabaseUrl> {
        let source = sources.find(settings, self.category())?;
        let url = DatabaseUrl::parse(source.require_address()?)?;
        if store_in(&url.scheme) != Some(self.store) {
            return Err(err!(InvalidSettings, "{url} is not a {} URL", self.kind)
                .hint("Correct the resource's `type` or `from`."));
        }
        let libpq_host = cx.var("PGHOST").and_then(|host| host.to_str());
        let host = url.host.as_deref().or(libpq_host);
        if settings.from.is_none() && super::Server::new(host, None).host.is_some() {
            return Err(err!(
                InvalidSettings,
                "the main checkout's database {url} is not on this machine"
            )
            .hint(
                "If ramet may make databases on that server, name it in the resource's `from`.",
            ));
        }
        Ok(url)
    }

    fn server_of<'a>(
        &self,
        lease: &Lease,
        site: &Site<'a>,
    ) -> Result<Option<(DatabaseUrl, Watched<'a>)>> {
        let Some(url) = &lease.source else {
            return Ok(None);
        };
        let connected = self.reconnect(url, &lease.settings, &site.sources, site.cx)?;
        Ok(Some(connected))
    }

    /// Connects by a recorded URL. If that fails, the password may have changed, so the main
    /// checkout's current URL for the same database is tried.
    fn reconnect<'a>(
        &self,
        recorded: &str,
        settings: &ResourceSettings,
        sources: &Sources,
        cx: &'a Context,
    ) -> Result<(DatabaseUrl, Watched<'a>)> {
        let open = |url: DatabaseUrl| {
            Watched::connect(self.connect, &url, settings, cx).map(|server| (url, server))
        };
        let recorded = DatabaseUrl::parse(recorded)?;
        let error = match open(recorded.clone()) {
            Ok(connected) => return Ok(connected),
            Err(error) => error,
        };
        let current = sources.urls(settings, &self.category()).unwrap_or_default();
        let renewed = current
            .into_iter()
            .filter_map(|value| DatabaseUrl::parse(&value).ok())
            .find(|url| url.to_string() == recorded.to_string() && url.text != recorded.text);
        if let Some(url) = renewed
            && let Ok(connected) = open(url)
        {
            return Ok(connected);
        }
        Err(error)
    }

    fn collect_expired(
        &self,
        settings: &ResourceSettings,
        collection: &Collection,
    ) -> Result<Vec<String>> {
        let url = self.source(settings, &collection.sources, collection.cx)?;
        let mut server = Watched::connect(self.connect, &url, settings, collection.cx)?;
        let mut dropped = Vec::new();
        for (database, note) in server.list()? {
            // This machine's own go with their worktrees, which may hold unsaved work.
            let is_leased = collection.leases.iter().any(|lease| lease.id == database);
            if !is_leased && has_expired(&database, note.as_deref()) {
                if !collection.dry_run {
                    server.drop_database(&database)?;
                }
                dropped.push(format!("the expired database {database}"));
            }
        }
        Ok(dropped)
    }
}

impl Resource for Database {
    fn kind(&self) -> &str {
        self.kind
    }

    fn timing(&self, settings: &ResourceSettings) -> Timing {
        if settings.seed.is_some() {
            Timing::AfterCheckout
        } else {
            Timing::Alongside
        }
    }

    fn check(&self, settings: &ResourceSettings, sources: &Sources, cx: &Context) -> Result<()> {
        self.source(settings, sources, cx)?;
        Ok(())
    }

    fn check_programs(&self, project: &Path, cx: &Context) -> Result<()> {
        if self.store == Store::Postgres {
            process::find("pg_dump".as_ref(), project, cx)
                .map_err(|error| error.during("a database that is in use cannot be copied"))?;
        }
        Ok(())
    }

    fn category(&self) -> Category {
        Category::Database(match self.store {
            Store::Postgres => System::Postgres,
            _ => System::MySql,
        })
    }

    fn clients(&self, lease: &Lease, site: &Site) -> Result<Option<Clients>> {
        let Some((url, mut server)) = self.server_of(lease, site)? else {
            return Ok(None);
        };
        let Connected {
            port,
            socket,
            sessions,
        } = server.connected()?;
        let session = |(port, database): (Option<u16>, String)| Session {
            port,
            database: self.category().own(&url.with_database(&database)).thing,
        };
        Ok(Some(Clients {
            port,
            socket,
            sessions: sessions.into_iter().map(session).collect(),
        }))
    }

    /// A server that is down fails here, before there is anything on record to release.
    fn plan(&self, lease: &mut Lease, site: &Site) -> Result<()> {
        let url = self.source(&lease.settings, &site.sources, site.cx)?;
        let mut server = Watched::connect(self.connect, &url, &lease.settings, site.cx)?;
        let needs_source = lease.settings.seed.is_none() && !lease.settings.scratch;
        if needs_source && !server.exists(&url.database)? {
            return Err(failed(format!("the database {url} does not exist"))
                .hint("Create it, correct `from`, give the resource a `seed`, or let it start empty with `scratch = true`."));
        }
        if server.exists(&lease.id)? {
            return Err(failed(format!(
                "a database {} exists already, and is not ramet's",
                lease.id
            )));
        }
        lease.source = Some(url.text);
        Ok(())
    }

    fn create(&self, lease: &mut Lease, site: &Site) -> Result<()> {
        let (url, mut server) = self
            .server_of(lease, site)?
            .ok_or_else(|| failed("it was not planned"))?;
        server.lock(&lease.id)?;
        let seeded = match &lease.settings.seed {
            Some(seed) => Some(template::obtain(
                self,
                seed,
                &url,
                &mut server,
                lease,
                site,
            )?),
            None => None,
        };
        lease.template = seeded.as_ref().map(|seeded| seeded.database.clone());
        let from = lease.template.as_ref().unwrap_or(&url.database);
        let owner = owner_note(&lease.id, site);
        if lease.settings.scratch && !server.exists(from)? {
            server.create_empty(&lease.id, from, &owner)?;
        } else {
            server.copy(from, &lease.id, &owner, &site.dir(lease)?)?;
        }
        lease.provide(url.with_database(&lease.id));
        Ok(())
    }

    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        crate::sys::fs::remove(&site.dir(lease)?)?;
        let Some((_, mut server)) = self.server_of(lease, site)? else {
            return Ok(());
        };
        server.lock(&lease.id)?;
        server.drop_database(&lease.id)
    }

    /// Makes the database again if somebody has dropped it.
    fn revive(&self, lease: &Lease, site: &Site) -> Result<()> {
        let Some((_, mut server)) = self.server_of(lease, site)? else {
            return Ok(());
        };
        if server.exists(&lease.id)? {
            return Ok(());
        }
        drop(server);
        let created = self.create(&mut lease.clone(), site);
        if created.is_err() {
            let _ = self.release(lease, site);
        }
        created
    }

    fn is_alive(&self, lease: &Lease, site: &Site) -> Option<bool> {
        let server = self.server_of(lease, site).ok().flatten();
        Some(server.is_some_and(|(_, mut server)| server.exists(&lease.id).unwrap_or(false)))
    }

    fn data(&self, lease: &Lease) -> Option<String> {
        Some(format!("the database {}", lease.id))
    }

    fn collect(&self, collection: &Collection) -> Result<Vec<String>> {
        let mut dropped = template::collect(self, collection)?;
        for settings in collection
            .servers
            .iter()
            .filter(|settings| settings.kind.as_str() == self.kind)
        {
            dropped.extend(self.collect_expired(settings, collection)?);
        }
        Ok(dropped)
    }
}
