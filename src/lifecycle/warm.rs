//! `warm`: makes spares now.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::engine::Engine;
use super::locked::LockedWorktree;
use super::request::CreateRequest;
use super::spares;
use crate::resource::Timing;
use crate::settings::SpareCount;
use crate::{Result, text};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Warmed {
    /// How many checkouts are ready now.
    pub spares: usize,
    /// How many copies of databases are.
    #[serde(default)]
    pub databases: usize,
}

impl Engine {
    /// Fills the spares now, to `count`, or else to what the settings say and at least one.
    /// For a week, claims refill to that number.
    pub fn warm(&self, count: Option<u8>) -> Result<Warmed> {
        let settings = self.approvals().settings()?;
        let count = match (count, settings.worktree.spares) {
            (Some(count), _) => count,
            (None, SpareCount::Count(configured)) => configured.max(1),
            (None, SpareCount::Auto) => 1,
        };
        let provider = self.provider(None)?;
        let has_databases = settings.resources.values().any(|declared| {
            let resource = self.resource_types().get(&declared.kind);
            resource.is_ok_and(|resource| resource.storage().is_some())
        });
        if !has_databases {
            provider.capabilities().require_spares(provider.name())?;
        }
        if count > 0
            && settings
                .resources
                .values()
                .any(|declared| declared.seed.is_some())
        {
            build_seeds(self)?;
        }
        let ready = spares::fill_as_asked(self, count)?;
        if provider.capabilities().spares.is_some() && ready.checkouts < count.into() {
            self.cx.warn("no spare can be made: the project has no commit, is sparse, or has config under which git must write every file");
        }
        Ok(Warmed {
            spares: ready.checkouts,
            databases: ready.databases,
        })
    }
}

/// A seed's command runs in a worktree. So one is made as far as its resources, and taken away again.
fn build_seeds(engine: &Engine) -> Result<()> {
    let request = CreateRequest {
        no_setup: true,
        ..CreateRequest::named(format!("warm-{}", text::random_hex(4))).provisional()
    };
    let name = engine.name_for(&request)?;
    let _hold = engine.holds().hold(&name)?;
    engine.create(&request)?;
    let (lock, record) = engine.records().lock_existing(name.as_str())?;
    let worktree = LockedWorktree::begin_approved(engine, lock, record)?;
    let seeded = match worktree.cleared() {
        Some(cleared) => cleared.make_resources(Timing::AfterCheckout),
        None => Ok(()),
    };
    worktree.roll_back()?;
    seeded
}
