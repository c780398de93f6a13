//! How many spares a project keeps, and keeping them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::engine::Engine;
use super::request::CreateRequest;
use crate::provider::{Created, Provider, Spare, SpareStorage, Spec};
use crate::settings::SpareCount;
use crate::sys::fs::{self, Lock};
use crate::{Context, JobKind, Method, Name, Result, populate, text};

const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// A cold create that takes this long can be felt.
const SLOW: Duration = Duration::from_millis(250);
/// `auto` begins to keep a spare only while this much is free, and ten times a worktree's size.
const PLENTY: u64 = 10 << 30;

/// Holds the number that `warm` was asked for. Like the other stamps, it counts for a week.
const WARMED: &str = "warmed";
/// Says that `auto` has decided to keep a spare.
const AUTOMATIC: &str = "auto-spare";
/// Says when a cold create was last slow.
const SLOW_CREATE: &str = "slow-create";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Warmed {
    /// How many are ready now.
    pub spares: usize,
}

impl Engine {
    /// Fills the spares now, to `count`, or else to what the settings say and at least one.
    /// For a week, claims refill to that number.
    pub fn warm(&self, count: Option<u8>) -> Result<Warmed> {
        let count = match (count, self.approvals().settings()?.worktree.spares) {
            (Some(count), _) => count,
            (None, SpareCount::Count(configured)) => configured.max(1),
            (None, SpareCount::Auto) => 1,
        };
        let pool = Pool::open(self)?;
        pool.provider
            .capabilities()
            .require_spares(pool.provider.name())?;
        self.store.register(&self.cx)?;
        fs::replace(&self.store.stamp_file(WARMED), &[count])?;
        let spares = pool.fill(count.into())?;
        if spares < count.into() {
            self.cx.warn("no spare can be made: the project has no commit, is sparse, or has config under which git must write every file");
        }
        Ok(Warmed { spares })
    }

    /// The folders of the spares that are ready.
    pub(crate) fn spare_dirs(&self) -> Vec<PathBuf> {
        Pool::open(self)
            .map(|pool| pool.ready())
            .unwrap_or_default()
    }
}

/// The job that follows a claim.
pub(super) fn refill(engine: &Engine) -> Result<()> {
    engine.approvals().settings()?;
    Pool::open(engine)?.fill(wanted(engine)).map(drop)
}

/// Drops the spares that are not wanted any more. Returns a line if there were any.
pub(super) fn expire(engine: &Engine) -> Result<Vec<String>> {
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

/// Learns from a creation whose files `took` this long, and asks for a refill if spares are wanted.
pub(super) fn note_creation(
    engine: &Engine,
    provider: &dyn Provider,
    spec: &Spec,
    created: &Created,
    took: Duration,
) {
    let Some(storage) = provider.capabilities().spares else {
        return;
    };
    if let Some(claimed) = &created.stock {
        storage.release(claimed);
    }
    let was_slow = created.method != Method::Spare && took >= SLOW;
    if was_slow && spec.settings.spares == SpareCount::Auto && !is_ci(&engine.cx) {
        note_slow_creation(engine, &created.checkout.path);
    }
    // Each use keeps the spares for another week.
    for stamp in [WARMED, AUTOMATIC] {
        if is_recent(engine, stamp) {
            touch(engine, stamp);
        }
    }
    if created.stock.is_some() || wanted(engine) > 0 {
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
            "From now on ramet keeps one checkout ready in the background, so that `new` is instant. \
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
