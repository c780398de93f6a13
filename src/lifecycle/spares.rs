//! How many spares a project keeps, and keeping them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::draft::Draft;
use super::engine::Engine;
use super::request::CreateRequest;
use crate::provider::{Provider, Spare, SpareStorage, Spec};
use crate::resource::{Resource, Stock};
use crate::settings::SpareCount;
use crate::sys::fs::{self, Lock};
use crate::sys::sync;
use crate::{Context, JobKind, Name, Result, populate, text};

const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// A cold create that takes this long can be felt.
const SLOW: Duration = Duration::from_millis(250);
/// `auto` begins to keep a spare only while this much is free, and ten times a worktree's size.
const PLENTY: u64 = 10 << 30;
/// A server does not say how much disk it has left, so `auto` keeps no spare of a larger database.
const LARGEST_AUTOMATIC_DATABASE: u64 = 5 << 30;

/// Holds the number that `warm` was asked for. Like the other stamps, it counts for a week.
const WARMED: &str = "warmed";
/// Says that `auto` has decided to keep a spare.
const AUTOMATIC: &str = "auto-spare";
/// Says when a cold create was last slow.
const SLOW_CREATE: &str = "slow-create";

impl Engine {
    /// The folders of the spares that are ready.
    pub(crate) fn spare_dirs(&self) -> Vec<PathBuf> {
        Pool::open(self)
            .map(|pool| pool.ready())
            .unwrap_or_default()
    }

    /// The bytes that spare databases take. A server that is down adds none.
    pub(crate) fn spare_data_bytes(&self) -> Result<u64> {
        let sources = self.sources(&self.settings()?.env);
        let storages = self.resource_types().all().filter_map(Resource::storage);
        Ok(storages
            .flat_map(|storage| storage.spare_bytes(&sources, &self.cx))
            .sum())
    }
}

/// How many spares are ready: checkouts, and copies of all databases together.
pub(super) struct Ready {
    pub checkouts: usize,
    pub databases: usize,
}

/// Fills the spares to the number that the user asks for. For a week, claims refill to that.
pub(super) fn fill_as_asked(engine: &Engine, count: u8) -> Result<Ready> {
    engine.store.register(&engine.cx)?;
    fs::replace(&engine.store.stamp_file(WARMED), &[count])?;
    fill(engine, count.into(), true)
}

/// The job that follows a claim.
pub(super) fn refill(engine: &Engine) -> Result<()> {
    engine.approvals().settings()?;
    fill(engine, wanted(engine), false).map(drop)
}

fn fill(engine: &Engine, count: usize, is_asked_for: bool) -> Result<Ready> {
    let (databases, checkouts) = sync::both(
        || stock_databases(engine, count, count, is_asked_for),
        || Pool::open(engine)?.fill(count),
    );
    Ok(Ready {
        checkouts: checkouts?,
        databases: databases?,
    })
}

/// Makes spares of each database until there are `wanted`, and drops those beyond `most`.
fn stock_databases(engine: &Engine, wanted: usize, most: usize, refreshes: bool) -> Result<usize> {
    let settings = engine.settings()?;
    let is_automatic = settings.worktree.spares == SpareCount::Auto && warmed(engine).is_none();
    let mut ready = 0;
    for resource in engine.resource_types().all() {
        let Some(storage) = resource.storage() else {
            continue;
        };
        let of_its_type = settings
            .resources
            .values()
            .filter(|declared| declared.kind.as_str() == resource.kind());
        ready += storage.stock(&Stock {
            sources: engine.sources(&settings.env),
            resources: of_its_type.collect(),
            wanted,
            most: most.max(warmed(engine).unwrap_or_default()),
            largest: if is_automatic {
                LARGEST_AUTOMATIC_DATABASE
            } else {
                u64::MAX
            },
            refreshes,
            cx: &engine.cx,
        })?;
    }
    Ok(ready)
}

/// Drops the spares that are not wanted any more. Returns a line if there were any checkouts among them.
pub(super) fn expire(engine: &Engine) -> Result<Vec<String>> {
    // The files come first, since a database server may be down.
    let dropped = expire_checkouts(engine)?;
    stock_databases(engine, 0, wanted(engine), false)?;
    Ok(dropped)
}

fn expire_checkouts(engine: &Engine) -> Result<Vec<String>> {
    let Ok(pool) = Pool::open(engine) else {
        return Ok(Vec::new());
    };
    let Some(_lock) = Lock::try_acquire(&engine.store.lock_file("spares"))? else {
        return Ok(Vec::new());
    };
    let before = pool.ready().len();
    pool.shrink_to(wanted(engine))?;
    match before.saturating_sub(pool.ready().len()) {
        0 => Ok(Vec::new()),
        dropped => Ok(vec![text::count(dropped, "spare")]),
    }
}

/// Learns from a creation whose slowest copy `took` this long, and asks for a refill if spares are wanted.
pub(super) fn note_creation(engine: &Engine, worktree: &Path, took: Duration) {
    let is_automatic = engine
        .settings()
        .is_ok_and(|settings| settings.worktree.spares == SpareCount::Auto);
    if took >= SLOW && is_automatic && !is_ci(&engine.cx) {
        note_slow_creation(engine, worktree);
    }
    // Each use keeps the spares for another week.
    for stamp in [WARMED, AUTOMATIC] {
        if is_recent(engine, stamp) {
            touch(engine, stamp);
        }
    }
    refill_if_wanted(engine);
}

pub(super) fn refill_if_wanted(engine: &Engine) {
    if wanted(engine) > 0 {
        engine.defer(JobKind::Refill);
    }
}

/// From the second slow creation within a week, `auto` keeps a spare.
fn note_slow_creation(engine: &Engine, worktree: &Path) {
    let is_undecided = wanted(engine) == 0 && warmed(engine).is_none();
    let has_room = || {
        let free = fs::free_space(worktree);
        free >= PLENTY && free / 10 >= fs::disk_use(worktree)
    };
    if is_undecided && is_recent(engine, SLOW_CREATE) && has_room() {
        touch(engine, AUTOMATIC);
        engine.cx.note(
            "From now on ramet keeps one spare of the checkout and of its databases ready in the background, so that `new` is instant. \
             `worktree.spares = 0` in the settings turns that off.",
        );
    }
    touch(engine, SLOW_CREATE);
}

/// How many spares a refill makes.
fn wanted(engine: &Engine) -> usize {
    let Ok(settings) = engine.settings() else {
        return 0;
    };
    match settings.worktree.spares {
        SpareCount::Count(count) => count.into(),
        SpareCount::Auto
            if is_ci(&engine.cx) || fs::free_space(&engine.project.root) < PLENTY / 10 =>
        {
            0
        }
        SpareCount::Auto => warmed(engine).unwrap_or_else(|| is_recent(engine, AUTOMATIC).into()),
    }
}

/// The number that `warm` was asked for, unless that is over a week ago.
fn warmed(engine: &Engine) -> Option<usize> {
    if !is_recent(engine, WARMED) {
        return None;
    }
    let bytes = fs::read(&engine.store.stamp_file(WARMED)).ok()??;
    bytes.first().map(|count| usize::from(*count))
}

fn is_recent(engine: &Engine, stamp: &str) -> bool {
    fs::touched_within(&engine.store.stamp_file(stamp), WEEK)
}

/// A stamp that cannot be written only means one spare more or less.
fn touch(engine: &Engine, stamp: &str) {
    let _ = fs::touch(&engine.store.stamp_file(stamp));
}

fn is_ci(cx: &Context) -> bool {
    cx.var("CI")
        .is_some_and(|value| value != "false" && value != "0")
}

/// The spares of the provider that the settings choose.
struct Pool<'a> {
    engine: &'a Engine,
    provider: Arc<dyn Provider>,
    /// That of a default worktree, which is what a spare is made for.
    spec: Spec,
}

impl<'a> Pool<'a> {
    fn open(engine: &'a Engine) -> Result<Self> {
        let request = &CreateRequest {
            fetch: Some(false),
            ..CreateRequest::default()
        };
        Ok(Self {
            engine,
            provider: engine.provider(None)?,
            spec: Draft { engine, request }.spec(&Name::new("spare")?)?,
        })
    }

    fn storage(&self) -> Option<&dyn SpareStorage> {
        self.provider.capabilities().spares
    }

    fn ready(&self) -> Vec<PathBuf> {
        match self.storage() {
            Some(storage) => storage.ready(&self.spec, &self.engine.cx),
            None => Vec::new(),
        }
    }

    /// What `warm` was asked for stays its week, even with `spares = 0`.
    fn shrink_to(&self, count: usize) -> Result<()> {
        let keep = count.max(warmed(self.engine).unwrap_or_default());
        match self.storage() {
            Some(storage) => storage.sweep(&self.spec, keep, &self.engine.cx),
            None => Ok(()),
        }
    }

    /// Brings the number of spares to `count`, if it can. Returns how many there are.
    fn fill(&self, count: usize) -> Result<usize> {
        let Engine {
            store, project, cx, ..
        } = self.engine;
        let Some(storage) = self.storage() else {
            return Ok(0);
        };
        let _lock = store.lock("spares", cx)?;
        self.shrink_to(count)?;
        let includes = populate::Includes::load(&project.root, &self.spec.settings, cx)?;
        let stock = |spare: &Spare| {
            populate::stock(
                &includes,
                &project.root,
                &spare.dir,
                spare.sources_dated,
                cx,
            )
        };
        while self.ready().len() < count {
            if !storage.build(&self.spec, &stock, cx)? {
                break;
            }
        }
        Ok(self.ready().len())
    }
}
