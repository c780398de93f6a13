//! The resource types that settings can name.

use std::sync::Arc;

use super::{Category, Resource, ResourceKind, Server, Thing, command, port, redis, service};
use crate::{Result, err};

/// To build a type into ramet, add it here.
const BUILT_IN: &[&dyn Resource] = &[
    &port::Port,
    &redis::Redis,
    &service::Service,
    &super::compose::Compose,
    &command::Command,
    #[cfg(feature = "sqlite")]
    &super::sqlite::Sqlite,
    #[cfg(feature = "postgres")]
    &super::database::POSTGRES,
    #[cfg(feature = "mysql")]
    &super::database::MYSQL,
];

/// The built-in types, and those that a library user has added.
#[derive(Clone, Default)]
pub struct ResourceTypes {
    added: Vec<Arc<dyn Resource>>,
}

impl ResourceTypes {
    /// Adds a type. It takes the place of a built-in one of the same kind.
    pub fn add(&mut self, resource: impl Resource + 'static) {
        self.added.push(Arc::new(resource));
    }

    pub fn all(&self) -> impl Iterator<Item = &dyn Resource> {
        let added = self.added.iter().map(Arc::as_ref);
        added.chain(BUILT_IN.iter().copied())
    }

    pub fn get(&self, kind: &ResourceKind) -> Result<&dyn Resource> {
        let found = self.all().find(|resource| resource.kind() == kind.as_str());
        found.ok_or_else(|| {
            let known: Vec<&str> = self.all().map(Resource::kind).collect();
            err!(InvalidSettings, "there is no resource type `{kind}`")
                .hint(format!("The types are: {}.", known.join(", ")))
        })
    }

    /// The kind of thing that a type stands for. An unknown type may stand for anything.
    pub fn category_of(&self, kind: &ResourceKind) -> Category {
        self.get(kind)
            .map_or(Category::Anything, Resource::category)
    }
}

/// Whether a database or a port looks like one that ramet has made for some worktree.
pub fn could_be_made(thing: &Thing) -> bool {
    match thing {
        Thing::Database { name, .. } => name.starts_with("ramet_"),
        Thing::Port(number)
        | Thing::Redis(Server {
            port: Some(number), ..
        }) => port::RANGE.contains(number),
        _ => false,
    }
}
