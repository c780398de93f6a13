//! The providers that requests and settings can name, and the choice among them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Provider;
use super::git::GitProvider;
use super::hook::{self, Configuration, HookProvider};
use super::project::Project;
use crate::hook::scripts;
use crate::settings::Settings;
use crate::{Context, Result, Vcs, err};

/// The providers that are written in Rust. To build one into ramet, add it here.
fn native() -> Vec<Arc<dyn Provider>> {
    vec![Arc::new(GitProvider::default())]
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProviderInfo {
    pub name: String,
    /// Its program is installed, or its hooks are set.
    pub available: bool,
    /// `new` would use it here.
    pub selected: bool,
}

/// The built-in providers, and those that a library user has added.
#[derive(Clone, Default)]
pub struct Providers {
    added: Vec<Arc<dyn Provider>>,
}

impl Providers {
    /// Adds a provider. It takes the place of a built-in one of the same name.
    pub fn add(&mut self, provider: impl Provider + 'static) {
        self.added.push(Arc::new(provider));
    }

    pub fn open(&self, name: &str, configuration: &Configuration) -> Result<Arc<dyn Provider>> {
        let mut in_rust = self.added.iter().cloned().chain(native());
        if let Some(provider) = in_rust.find(|provider| provider.name() == name) {
            return Ok(provider);
        }
        match HookProvider::named(name, configuration) {
            Some(provider) => Ok(Arc::new(provider)),
            None => Err(err!(Usage, "there is no provider `{name}`")
                .hint("`ramet provider list` shows them; one from a library needs that program.")),
        }
    }

    /// The name of the provider for a new worktree: the one that is asked for, else that of the settings.
    pub fn choose<'a>(
        asked: Option<&'a str>,
        settings: &'a Settings,
        project: &Project,
    ) -> Result<&'a str> {
        let has_hooks = !settings.provider_hooks.create.is_empty();
        match asked.unwrap_or(&settings.worktree.provider) {
            "auto" if has_hooks => Ok(hook::NAME),
            "auto" => project.vcs.map(Vcs::name).ok_or_else(|| {
                let root = project.root.display();
                err!(
                    WorktreeNotGitRepo,
                    "{root} is not a git repository, nor under any other version control"
                )
                .hint("Run `git init`, set a WorktreeCreate hook, or use `--provider copy`.")
            }),
            hook::NAME if !has_hooks => Err(err!(
                InvalidSettings,
                "the provider is `hook`, but no WorktreeCreate hook is set"
            )
            .hint("Set one; see docs/hooks.md.")),
            name => Ok(name),
        }
    }

    pub fn list(&self, settings: &Settings, project: &Project, cx: &Context) -> Vec<ProviderInfo> {
        let selected = Self::choose(None, settings, project).ok();
        let describe = |name: &str, available| ProviderInfo {
            name: name.into(),
            available,
            selected: selected == Some(name),
        };
        let by_program = |provider: &dyn Provider| {
            let requirements = provider.capabilities().requirements;
            let is_installed =
                requirements.is_none_or(|needs| needs.is_installed(&project.root, cx));
            describe(provider.name(), is_installed)
        };
        let mut all: Vec<_> = native()
            .iter()
            .map(|provider| by_program(&**provider))
            .collect();
        all.push(describe(
            hook::NAME,
            !settings.provider_hooks.create.is_empty(),
        ));
        all.extend(HookProvider::built_in().map(|provider| by_program(&provider)));
        all.extend(self.added.iter().map(|provider| by_program(&**provider)));
        all
    }
}

/// A built-in provider's script, as a start for one's own.
pub fn script(name: &str) -> Result<String> {
    scripts::source(name).ok_or_else(|| {
        let names = scripts::BUILT_IN.map(|(name, _)| name).join(", ");
        err!(Usage, "there is no script for a provider `{name}`")
            .hint(format!("These have one: {names}."))
    })
}
