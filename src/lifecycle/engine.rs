//! One project, as seen from one call. Each operation's file adds its own method to [`Engine`].

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::registry::Registry;
use crate::provider::{self, Project, Provider, Repository};
use crate::resource::{Resource, ResourceTypes};
use crate::settings::Settings;
use crate::store::Store;
use crate::wiring::Exports;
use crate::{Context, Job, JobKind, Result};

/// One project, as seen from one [`Context`]. It is cheap to open, and reads the settings once.
#[derive(Clone)]
pub struct Engine {
    pub(super) cx: Context,
    pub(super) project: Project,
    pub(super) store: Store,
    pub(super) registry: Registry,
    settings: Arc<OnceLock<Result<Settings>>>,
}

impl Engine {
    /// Opens the project that the context's directory belongs to. [`Registry`] has other ways.
    pub fn open(cx: &Context) -> Result<Self> {
        Self::new(Project::discover(cx)?, &Registry::default(), cx)
    }

    pub(super) fn new(project: Project, registry: &Registry, cx: &Context) -> Result<Self> {
        Ok(Self {
            cx: cx.clone(),
            store: project.store(cx)?,
            project,
            registry: registry.clone(),
            settings: Arc::default(),
        })
    }

    /// Adds a provider, which `provider` in a request or in the settings can then name.
    pub fn with_provider(mut self, provider: impl Provider + 'static) -> Self {
        self.registry = self.registry.with_provider(provider);
        self
    }

    /// Adds a resource type, which `type` in the settings can then name.
    pub fn with_resource(mut self, resource: impl Resource + 'static) -> Self {
        self.registry = self.registry.with_resource(resource);
        self
    }

    /// The same project for another call, which reads the settings anew.
    pub fn with_context(&self, cx: &Context) -> Self {
        Self {
            cx: cx.clone(),
            settings: Arc::default(),
            ..self.clone()
        }
    }

    /// The same call as if it came from this checkout of the project.
    pub(crate) fn called_from(&self, checkout: &Path) -> Self {
        let mut engine = self.clone();
        engine.project.current = checkout.into();
        engine
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// The context without what ramet has set for the worktree that the caller runs in.
    pub(super) fn context_outside(&self) -> Context {
        let leaving = Exports::leaving(&self.cx.text_vars());
        self.cx.with_vars(&leaving.set, &leaving.unset)
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn resource_types(&self) -> &ResourceTypes {
        &self.registry.resource_types
    }

    /// The repository of the main checkout.
    pub(crate) fn repository(&self) -> Box<dyn Repository + '_> {
        provider::repository_at(&self.project.root, &self.cx)
    }

    /// The settings, for looking at them. To act on them, get them from `Approvals::settings`.
    pub(crate) fn settings(&self) -> Result<&Settings> {
        let load = || Settings::load(self.project.settings_dir(), &self.cx);
        self.settings
            .get_or_init(load)
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Leaves a job for after the call.
    pub(super) fn defer(&self, kind: JobKind) {
        self.cx.defer(Job {
            project: self.project.root.clone(),
            kind,
        });
    }
}
