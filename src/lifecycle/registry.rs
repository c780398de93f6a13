//! The providers and resource types that a program offers.

use crate::provider::{Provider, Providers};
use crate::resource::{Resource, ResourceTypes};

/// The built-in providers and resource types, and a library user's own. Each engine that it opens,
/// and each server that it is given to, has them all.
#[derive(Clone, Default)]
pub struct Registry {
    pub(super) providers: Providers,
    pub(super) resource_types: ResourceTypes,
}

impl Registry {
    /// Adds a provider, which `provider` in a request or in the settings can then name.
    pub fn with_provider(mut self, provider: impl Provider + 'static) -> Self {
        self.providers.add(provider);
        self
    }

    /// Adds a resource type, which `type` in the settings can then name.
    pub fn with_resource(mut self, resource: impl Resource + 'static) -> Self {
        self.resource_types.add(resource);
        self
    }
}
