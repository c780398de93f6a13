//! A private database on a server. What PostgreSQL and MySQL share is here; each has a [`Server`].

mod contents;
mod family;
#[cfg(feature = "mysql")]
mod mysql;
mod note;
#[cfg(feature = "postgres")]
mod postgres;
mod server;
mod spares;
mod stocking;
mod system;
mod template;
mod watched;

use std::time::SystemTime;

use self::family::Family;
use self::server::{Connected, Server};
use self::system::Database;
use super::{
    Category, Clients, Collection, Content, Lease, Resource, ResourceSettings, Review, Session,
    Shell, Site, Sizes, Sources, Start, Stock, Storage, Timing, failed,
};
use crate::wiring::spellings::Store;
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Result};

#[cfg(feature = "postgres")]
pub const POSTGRES: Database = Database {
    kind: "postgres",
    store: Store::Postgres,
    connect: postgres::connect,
    shell: postgres::shell,
};
#[cfg(feature = "mysql")]
pub const MYSQL: Database = Database {
    kind: "mysql",
    store: Store::MySql,
    connect: mysql::connect,
    shell: mysql::shell,
};

impl Database {
    fn collect_expired(
        &self,
        settings: &ResourceSettings,
        collection: &Collection,
    ) -> Result<Vec<String>> {
        let url = self.source(settings, &collection.sources, collection.cx)?;
        let mut reached = self.reach(url, settings, collection.cx)?;
        let mut dropped = Vec::new();
        for database in reached.server.list("ramet_")? {
            // This machine's own go with their worktrees, which may hold unsaved work.
            let is_leased = collection
                .leases
                .iter()
                .any(|lease| lease.id == database.name);
            if !is_leased && note::has_expired(&database) {
                if !collection.dry_run {
                    reached.drop_family(&database.name)?;
                }
                dropped.push(format!("the expired database {}", database.name));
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

    fn diagnose(&self, settings: &ResourceSettings, sources: &Sources, cx: &Context) -> Result<()> {
        let mut reached = self.reach(self.source(settings, sources, cx)?, settings, cx)?;
        reached.server.diagnose(&reached.url.database)
    }

    fn category(&self) -> Category {
        self.own_category()
    }

    fn clients(&self, lease: &Lease, site: &Site) -> Result<Option<Clients>> {
        let mut family = Family::of(self, lease, site)?;
        let Connected {
            port,
            socket,
            sessions,
        } = family.server().connected()?;
        let url = &family.reached.url;
        let session = |(port, database): (Option<u16>, String)| Session {
            port,
            database: self.category().own(&url.with_database(&database)).thing,
        };
        Ok(Some(Clients {
            port,
            socket,
            sessions: sessions.map(|all| all.into_iter().map(session).collect()),
        }))
    }

    /// A server that is down fails here, before there is anything on record to release.
    fn plan(&self, lease: &mut Lease, site: &Site) -> Result<()> {
        let settings = &lease.settings;
        let (mut reached, needs_source) = match &lease.start {
            Start::Fork(other) if let Some(url) = &other.source => (
                self.reach_again(url, settings, &site.sources, site.cx)?,
                false,
            ),
            _ => {
                let url = self.source(settings, &site.sources, site.cx)?;
                (
                    self.reach(url, settings, site.cx)?,
                    settings.seed.is_none() && !settings.scratch,
                )
            }
        };
        let url = reached.url;
        if needs_source && !reached.server.exists(&url.database)? {
            return Err(failed(format!("the database {url} does not exist"))
                .hint("Create it, correct `from`, give the resource a `seed`, or let it start empty with `scratch = true`."));
        }
        if reached.server.exists(&lease.id)? {
            return Err(failed(format!(
                "a database {} exists already, and is not ramet's",
                lease.id
            )));
        }
        lease.source = Some(url.text);
        Ok(())
    }

    fn create(&self, lease: &mut Lease, site: &Site) -> Result<()> {
        let mut family = Family::of(self, lease, site)?;
        let template = family.create()?;
        let url = family.reached.url.with_database(&lease.id);
        lease.template = template;
        lease.provide(url);
        Ok(())
    }

    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        if lease.source.is_some() {
            Family::of(self, lease, site)?
                .reached
                .drop_family(&lease.id)?;
        }
        crate::sys::fs::remove(&site.dir(lease)?)
    }

    /// Makes the database again if somebody has dropped it.
    fn revive(&self, lease: &Lease, site: &Site) -> Result<()> {
        let mut family = Family::of(self, lease, site)?;
        if family.server().exists(&lease.id)? {
            return family.server().open(&lease.id);
        }
        family.make_again().map(drop)
    }

    fn is_alive(&self, lease: &Lease, site: &Site) -> Option<bool> {
        let is_usable = |mut family: Family| {
            Ok(family.server().exists(&lease.id)? && !family.server().is_sealed(&lease.id)?)
        };
        Some(
            Family::of(self, lease, site)
                .and_then(is_usable)
                .unwrap_or(false),
        )
    }

    fn storage(&self) -> Option<&dyn Storage> {
        Some(self)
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

impl Storage for Database {
    fn snapshot(&self, lease: &Lease, key: &str, site: &Site) -> Result<()> {
        Family::of(self, lease, site)?.snapshot(key)
    }

    fn prepare(&self, lease: &Lease, content: Content, site: &Site) -> Result<()> {
        Family::of(self, lease, site)?.prepare(content)
    }

    fn replace(&self, lease: &Lease, content: Content, aside: &str, site: &Site) -> Result<bool> {
        Family::of(self, lease, site)?.replace(content, aside)
    }

    fn tidy(&self, lease: &Lease, site: &Site) -> Result<()> {
        Family::of(self, lease, site)?.tidy()
    }

    fn sizes(&self, lease: &Lease, site: &Site) -> Result<Sizes> {
        Family::of(self, lease, site)?.sizes()
    }

    fn shell(&self, lease: &Lease, site: &Site) -> Result<Shell> {
        let url = Family::of(self, lease, site)?
            .reached
            .url
            .with_database(&lease.id);
        (self.shell)(&DatabaseUrl::parse(&url)?, site.cx)
    }

    fn review(&self, lease: &Lease, until: SystemTime, site: &Site) -> Result<Review> {
        Family::of(self, lease, site)?.review(until)
    }

    fn stock(&self, stock: &Stock) -> Result<usize> {
        stocking::stock(self, stock)
    }

    fn spare_bytes(&self, sources: &Sources, cx: &Context) -> Result<u64> {
        stocking::spare_bytes(self, sources, cx)
    }
}
