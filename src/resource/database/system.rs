//! One kind of database server, and how to reach the one that a resource or a record names.

use super::server::{Connect, Server};
use super::watched::Watched;
use crate::resource::{self, Category, ResourceSettings, Shell, Sources, System};
use crate::wiring::spellings::{Store, store_in};
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Result, err};

pub struct Database {
    pub(super) kind: &'static str,
    pub(super) store: Store,
    pub(super) connect: Connect,
    pub(super) shell: fn(&DatabaseUrl, &Context) -> Result<Shell>,
}

/// A connection, with the URL by which it was made.
pub struct Reached<'a> {
    pub url: DatabaseUrl,
    pub server: Watched<'a>,
}

impl Database {
    pub(super) fn own_category(&self) -> Category {
        Category::Database(match self.store {
            Store::Postgres => System::Postgres,
            _ => System::MySql,
        })
    }

    /// Whether a copy of a database that nobody uses is far quicker than one of a database in use.
    pub(super) fn clones_quickly(&self) -> bool {
        self.store == Store::Postgres
    }

    /// The database that a resource stands for.
    pub(super) fn source(
        &self,
        settings: &ResourceSettings,
        sources: &Sources,
        cx: &Context,
    ) -> Result<DatabaseUrl> {
        let source = sources.find(settings, self.own_category())?;
        let url = DatabaseUrl::parse(source.require_address()?)?;
        if store_in(&url.scheme) != Some(self.store) {
            return Err(err!(InvalidSettings, "{url} is not a {} URL", self.kind)
                .hint("Correct the resource's `type` or `from`."));
        }
        let libpq_host = cx.var("PGHOST").and_then(|host| host.to_str());
        let host = url.host.as_deref().or(libpq_host);
        if settings.from.is_none() && resource::Server::new(host, None).host.is_some() {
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

    pub(super) fn reach<'a>(
        &self,
        url: DatabaseUrl,
        settings: &ResourceSettings,
        cx: &'a Context,
    ) -> Result<Reached<'a>> {
        let server = Watched::connect(self.connect, &url, settings, cx)?;
        Ok(Reached { url, server })
    }

    /// Connects by a recorded URL. If that fails, the password may have changed, so the main
    /// checkout's current URL for the same database is tried.
    pub(super) fn reach_again<'a>(
        &self,
        recorded: &str,
        settings: &ResourceSettings,
        sources: &Sources,
        cx: &'a Context,
    ) -> Result<Reached<'a>> {
        let recorded = DatabaseUrl::parse(recorded)?;
        let error = match self.reach(recorded.clone(), settings, cx) {
            Ok(reached) => return Ok(reached),
            Err(error) => error,
        };
        let current = sources
            .urls(settings, &self.own_category())
            .unwrap_or_default();
        let renewed = current
            .into_iter()
            .filter_map(|value| DatabaseUrl::parse(&value).ok())
            .find(|url| url.to_string() == recorded.to_string() && url.text != recorded.text);
        if let Some(url) = renewed
            && let Ok(reached) = self.reach(url, settings, cx)
        {
            return Ok(reached);
        }
        Err(error)
    }
}

impl Reached<'_> {
    /// Drops one of ramet's databases, with each that has its name in its own: its snapshots, and those
    /// that the application has derived from it, such as Django's `test_NAME`.
    pub fn drop_family(&mut self, database: &str) -> Result<()> {
        self.server.end_statements(database)?;
        let mut family = self.server.list(database)?;
        // The head goes last, so that its note leads to whatever a kill leaves.
        family.sort_by_key(|member| member.name == database);
        for member in family {
            self.server.drop_database(&member.name)?;
        }
        Ok(())
    }
}
