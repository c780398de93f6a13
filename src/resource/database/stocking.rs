//! Which databases get spares.

use super::server::Server;
use super::spares::{Filling, Pool};
use super::system::Database;
use super::template;
use crate::resource::{ResourceSettings, Sources, Stock};
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Result};

/// What a new worktree's database would be a copy of.
struct Wanted<'a> {
    settings: &'a ResourceSettings,
    url: DatabaseUrl,
    database: String,
    pool: Pool<'a>,
}

pub fn stock(system: &Database, stock: &Stock) -> Result<usize> {
    let mut all_wanted: Vec<Wanted> = Vec::new();
    for settings in &stock.resources {
        if let Some(wanted) = wanted_for(system, settings, stock)?
            && !all_wanted
                .iter()
                .any(|other| other.pool.is_same_as(&wanted.pool))
        {
            all_wanted.push(wanted);
        }
    }
    for pool in Pool::all(system, stock.sources.project, stock.cx)? {
        let is_wanted = all_wanted
            .iter()
            .any(|wanted| wanted.pool.is_same_as(&pool));
        let _lock = pool.lock()?;
        if let Some(mut reached) = pool.reach(system, &stock.sources)? {
            pool.shrink(&mut reached, if is_wanted { stock.most } else { 0 })?;
        }
    }
    if stock.wanted == 0 {
        return Ok(0);
    }
    all_wanted
        .iter()
        .map(|wanted| fill(system, wanted, stock))
        .sum()
}

/// `None` for a source that is not named now, and for a seed that has not been built.
fn wanted_for<'a>(
    system: &Database,
    settings: &'a ResourceSettings,
    stock: &Stock<'a>,
) -> Result<Option<Wanted<'a>>> {
    let project = stock.sources.project;
    let Ok(url) = system.source(settings, &stock.sources, stock.cx) else {
        return Ok(None);
    };
    let database = match &settings.seed {
        Some(seed) => template::latest(system, seed, &url, project, stock.cx)?,
        None => Some(url.database.clone()),
    };
    let Some(database) = database else {
        return Ok(None);
    };
    let pool = Pool::of(system, &url, &database, project, stock.cx)?;
    Ok(Some(Wanted {
        settings,
        url,
        database,
        pool,
    }))
}

fn fill(system: &Database, wanted: &Wanted, stock: &Stock) -> Result<usize> {
    let Wanted {
        settings,
        database,
        pool,
        ..
    } = wanted;
    let _lock = pool.lock()?;
    let mut reached = system.reach(wanted.url.clone(), settings, stock.cx)?;
    if !reached.server.exists(database)? || reached.server.size(database)? > stock.largest {
        pool.shrink(&mut reached, 0)?;
        return Ok(0);
    }
    let filling = Filling {
        database,
        wanted: stock.wanted,
        // Nobody uses a seed's template, so that is a master copy already.
        has_master: system.clones_quickly() && settings.seed.is_none(),
        refreshes: stock.refreshes,
    };
    pool.fill(&mut reached, &filling)
        .map_err(|error| error.during(format!("no spare of the database {database} can be made")))
}

pub fn spare_bytes(system: &Database, sources: &Sources, cx: &Context) -> Result<u64> {
    let mut bytes = 0;
    for pool in Pool::all(system, sources.project, cx)? {
        if let Some(mut reached) = pool.reach(system, sources)? {
            bytes += pool.bytes(&mut reached.server)?;
        }
    }
    Ok(bytes)
}
