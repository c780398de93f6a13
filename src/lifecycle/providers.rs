//! Which provider does the work for a worktree.

use std::sync::Arc;

use super::engine::Engine;
use crate::provider::{self, Provider, ProviderInfo, Providers};
use crate::settings::ProviderHooks;
use crate::store::Record;
use crate::{Result, Vars};

impl Engine {
    /// Every provider that a request could name.
    pub fn providers(&self) -> Result<Vec<ProviderInfo>> {
        Ok(self
            .registry
            .providers
            .list(self.settings()?, &self.project, &self.cx))
    }

    /// The provider for a new worktree: the one of this name, or else the one that the settings choose.
    pub(crate) fn provider(&self, name: Option<&str>) -> Result<Arc<dyn Provider>> {
        let settings = self.settings()?;
        let name = Providers::choose(name, settings, &self.project)?;
        open(self, name, &settings.provider_hooks, &settings.env)
    }

    /// The provider that made a worktree, with the hooks that are on its record.
    pub(super) fn provider_of(&self, record: &Record) -> Result<Arc<dyn Provider>> {
        open(self, &record.provider, &record.hooks, &record.env)
    }

    /// The same, once the user's hooks that would look at the worktree are approved.
    pub(super) fn provider_to_look_at(&self, record: &Record) -> Result<Arc<dyn Provider>> {
        if record.hooks.create.is_empty() {
            return self.provider_of(record);
        }
        // A look runs no command of a resource and no teardown hook, so those need no approval.
        let mut for_a_look = record.clone().without_teardown_hooks();
        for_a_look.resources.clear();
        self.provider_of(&self.approvals().approve_undo(for_a_look)?)
    }
}

fn open(
    engine: &Engine,
    name: &str,
    hooks: &ProviderHooks,
    env: &Vars,
) -> Result<Arc<dyn Provider>> {
    let configuration = provider::Configuration {
        hooks,
        env,
        imported_env: &|| engine.approvals().imported_env(),
    };
    engine.registry.providers.open(name, &configuration)
}
