//! How many spares a project keeps, and keeping them.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CreateRequest, Engine};
use crate::error::err;
use crate::model::Method;
use crate::populate::{self, Includes};
use crate::provider::{Created, Provider, Spare, Spec};
use crate::settings::Spares;
use crate::{JobKind, Name, Result, fs, text};

const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// A cold create that takes this long can be felt.
const SLOW: Duration = Duration::from_millis(250);
/// `auto` makes a spare only while this much is free, and ten times a worktree's size.
const PLENTY: u64 = 10 << 30;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Warmed {
    /// How many are ready now.
    pub spares: usize,
}

impl Engine {
    /// Fills the spares now, to `count`, or else to what the settings say and at least one.
    /// For a week, claims refill to that number.
    pub fn warm(&self, count: Option<u8>) -> Result<Warmed> {
        let configured = if let Spares::Count(count) = self.approved_settings()?.worktree.spares {
            count
        } else {
            1
        };
        let count = count.unwrap_or(configured.max(1));
        let (provider, spec) = self.spare_spec()?;
        if provider.spares().is_none() {
            return Err(
                err!(Usage, "the provider `{}` has no spares", provider.name())
                    .hint("Only git worktrees can be made in advance."),
            );
        }
        self.store.register(&self.cx)?;
        fs::replace(&self.store.stamp_file("warmed"), &[count])?;
        let spares = self.fill(&*provider, &spec, count.into())?;
        if spares < count.into() {
            self.cx.warn("no spare can be made: the project has no commit, is sparse, or has config under which git must write every file");
        }
        Ok(Warmed { spares })
    }

    /// Notes a creation, and asks for a refill if spares are wanted.
    pub(super) fn after_checkout(
        &self,
        provider: &dyn Provider,
        spec: &Spec,
        created: &Created,
        took: Duration,
    ) {
        let Some(spares) = provider.spares() else {
            return;
        };
        let stamp = |name| self.store.stamp_file(name);
        if let Some(stock) = &created.stock {
            spares.release(stock);
        }
        if spec.settings.spares == Spares::Auto
            && created.method != Method::Spare
            && took >= SLOW
            && !self.is_ci()
        {
            let is_undecided = self.wanted_spares() == 0 && self.warmed().is_none();
            if is_undecided
                && fs::touched_within(&stamp("slow-create"), WEEK)
                && self.has_room(&created.checkout.path)
            {
                let _ = fs::touch(&stamp("auto-spare"));
                self.cx.note("From now on ramet keeps one checkout ready in the background, so that `new` is instant. `worktree.spares = 0` in the settings turns that off.");
            }
            let _ = fs::touch(&stamp("slow-create"));
        }
        for name in ["warmed", "auto-spare"]
            .map(stamp)
            .iter()
            .filter(|stamp| fs::touched_within(stamp, WEEK))
        {
            let _ = fs::touch(name);
        }
        if created.stock.is_some() || self.wanted_spares() > 0 {
            self.defer(JobKind::Refill);
        }
    }

    pub(super) fn refill(&self) -> Result<()> {
        self.approved_settings()?;
        let (provider, spec) = self.spare_spec()?;
        self.fill(&*provider, &spec, self.wanted_spares()).map(drop)
    }

    /// Drops the spares that are not wanted any more.
    pub(super) fn expire_spares(&self) -> Result<Vec<String>> {
        let Ok((provider, spec)) = self.spare_spec() else {
            return Ok(Vec::new());
        };
        let (Some(spares), Some(_lock)) = (
            provider.spares(),
            fs::Lock::try_acquire(&self.store.lock_file("spares"))?,
        ) else {
            return Ok(Vec::new());
        };
        let before = spares.ready(&spec, &self.cx).len();
        // `spares = 0` stops refills, but what `warm` was asked for stays its week.
        spares.sweep(
            &spec,
            self.wanted_spares().max(self.warmed().unwrap_or_default()),
            &self.cx,
        )?;
        let dropped = before.saturating_sub(spares.ready(&spec, &self.cx).len());
        Ok(Vec::from_iter(
            (dropped > 0).then(|| text::count(dropped, "spare")),
        ))
    }

    pub(super) fn spare_dirs(&self) -> Vec<std::path::PathBuf> {
        self.spare_spec()
            .ok()
            .and_then(|(provider, spec)| Some(provider.spares()?.ready(&spec, &self.cx)))
            .unwrap_or_default()
    }

    fn spare_spec(&self) -> Result<(Arc<dyn Provider>, Spec)> {
        let provider = self.choose_provider(None)?;
        let spec = self.spec(
            &Name::new("spare")?,
            &CreateRequest {
                fetch: Some(false),
                ..CreateRequest::default()
            },
        )?;
        Ok((provider, spec))
    }

    fn fill(&self, provider: &dyn Provider, spec: &Spec, count: usize) -> Result<usize> {
        let Some(spares) = provider.spares() else {
            return Ok(0);
        };
        let _lock = self.store.lock("spares", &self.cx)?;
        spares.sweep(spec, count.max(self.warmed().unwrap_or_default()), &self.cx)?;
        let includes = Includes::load(&self.project.root, &spec.settings, &self.cx)?;
        let stock = |spare: &Spare| {
            populate::stock(
                &includes,
                &self.project.root,
                &spare.dir,
                spare.sources_dated,
                &self.cx,
            )
        };
        while spares.ready(spec, &self.cx).len() < count
            && spares.prepare(spec, &stock, &self.cx)?
        {}
        Ok(spares.ready(spec, &self.cx).len())
    }

    fn warmed(&self) -> Option<usize> {
        let stamp = Some(self.store.stamp_file("warmed"))
            .filter(|stamp| fs::touched_within(stamp, WEEK))?;
        Some((*fs::read(&stamp).ok()??.first()?).into())
    }

    fn wanted_spares(&self) -> usize {
        match self
            .settings()
            .map_or(Spares::Count(0), |settings| settings.worktree.spares)
        {
            Spares::Count(count) => count.into(),
            Spares::Auto if self.is_ci() || fs::free_space(&self.project.root) < PLENTY / 10 => 0,
            Spares::Auto => self.warmed().unwrap_or_else(|| {
                fs::touched_within(&self.store.stamp_file("auto-spare"), WEEK).into()
            }),
        }
    }

    fn has_room(&self, worktree: &std::path::Path) -> bool {
        let free = fs::free_space(worktree);
        free >= PLENTY && free / 10 >= fs::disk_use(worktree)
    }

    fn is_ci(&self) -> bool {
        self.cx
            .var("CI")
            .is_some_and(|value| value != "false" && value != "0")
    }
}
