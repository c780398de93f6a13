//! Things that each worktree gets for itself: ports, databases, services.

mod command;
#[cfg(any(feature = "postgres", feature = "mysql"))]
mod database;
mod port;
mod redis;
mod service;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::error::err;
use crate::model::{Checkout, Vars};
pub use crate::settings::{ResourceSettings, Seed};
pub use crate::store::Lease;
use crate::{Context, Result, hook, store};

/// When a resource is made. One that comes `after` another is made no earlier than that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// While the files are being written.
    Alongside,
    /// Once the files and includes are there.
    AfterCheckout,
    AfterSetup,
}

/// The worktree that a resource is for.
#[non_exhaustive]
pub struct Site<'a> {
    pub checkout: &'a Checkout,
    /// The settings' variables and those of the resources so far.
    pub vars: Vars,
    /// The worktree's other resources.
    pub others: &'a [Lease],
    /// From an explicit `--ttl`.
    pub expires_at: Option<SystemTime>,
    pub cx: &'a Context,
}

/// One type of resource. The engine records the lease after `plan` and before `create`, so
/// `release` must cope with a creation that stopped anywhere, and with being called twice.
pub trait Resource: Send + Sync {
    /// The `type` in the settings.
    fn kind(&self) -> &str;

    fn create(&self, lease: &mut Lease, site: &Site) -> Result<()>;

    /// The worktree's directory may be gone.
    fn release(&self, lease: &Lease, site: &Site) -> Result<()>;

    fn phase(&self, _settings: &ResourceSettings) -> Phase {
        Phase::AfterCheckout
    }

    /// Fails if such a resource could not be made, as far as that shows without reaching any server.
    fn check(
        &self,
        _settings: &ResourceSettings,
        _project: &std::path::Path,
        _cx: &Context,
    ) -> Result<()> {
        Ok(())
    }

    /// Puts into the lease what `release` will need, changing nothing else.
    fn plan(&self, _lease: &mut Lease, _site: &Site) -> Result<()> {
        Ok(())
    }

    /// Ends its processes. Called before the directory is removed, and before `setup` starts it again.
    fn stop(&self, _lease: &Lease, _site: &Site) -> Result<()> {
        Ok(())
    }

    /// Brings back one that was made earlier, for `ramet setup`.
    fn revive(&self, _lease: &Lease, _site: &Site) -> Result<()> {
        Ok(())
    }

    /// `None` if the type cannot tell.
    fn is_alive(&self, _lease: &Lease, _site: &Site) -> Option<bool> {
        None
    }

    /// What a removal reports as dropped, if releasing it deletes data.
    fn data(&self, _lease: &Lease) -> Option<String> {
        None
    }

    /// Drops what the type keeps for the whole project and no lease needs. Returns a line for each.
    fn collect(&self, _collection: &Collection) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// What `gc` tells a resource type.
#[non_exhaustive]
pub struct Collection<'a> {
    pub project: &'a std::path::Path,
    /// The leases of all the project's worktrees.
    pub leases: &'a [Lease],
    /// How long a template must have been unused.
    pub unused_for: Duration,
    /// With `gc --server`, the resources whose servers to search for expired databases of any machine.
    pub servers: Vec<&'a ResourceSettings>,
    pub env: &'a Vars,
    pub dry_run: bool,
    pub cx: &'a Context,
}

pub(crate) fn built_in(kind: &str) -> Option<&'static dyn Resource> {
    all_built_in()
        .into_iter()
        .find(|resource| resource.kind() == kind)
}

pub(crate) fn all_built_in() -> Vec<&'static dyn Resource> {
    vec![
        &port::Port,
        &redis::Redis,
        &service::Service,
        &command::Command,
        #[cfg(feature = "sqlite")]
        &sqlite::Sqlite,
        #[cfg(feature = "postgres")]
        &database::POSTGRES,
        #[cfg(feature = "mysql")]
        &database::MYSQL,
    ]
}

/// The name is shortened first, so that the unique part always fits. An expiry is part of the id,
/// and so of a database's name: there is no moment at which one exists without it.
pub(crate) fn new_id(worktree: &str, expires_at: Option<SystemTime>) -> String {
    let readable: String = worktree
        .chars()
        .take(18)
        .map(|c| {
            if c.is_ascii_alphanumeric() {
                c.to_ascii_lowercase()
            } else {
                '_'
            }
        })
        .collect();
    let expiry = expires_at.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    let expiry = expiry
        .map(|since| format!("_x{}", since.as_secs()))
        .unwrap_or_default();
    format!("ramet_{readable}_{}{expiry}", crate::text::random_hex(6))
}

impl Lease {
    /// Sets the variable that the settings name.
    pub fn provide(&mut self, value: impl Into<String>) {
        self.env.extend(
            self.settings
                .variable()
                .map(|name| (name.to_owned(), value.into())),
        );
    }
}

impl Site<'_> {
    /// A private folder for one lease's files. Its type deletes it.
    pub fn dir(&self, lease: &Lease) -> Result<PathBuf> {
        store::data_dir(&lease.id, self.cx)
    }

    /// All the variables for a command of this resource.
    pub fn command_vars(&self, lease: &Lease) -> Vars {
        let own = [
            ("RAMET_RESOURCE_ID".into(), lease.id.clone()),
            ("RAMET_RESOURCE".into(), lease.name.clone()),
        ];
        self.vars
            .clone()
            .into_iter()
            .chain(lease.env.clone())
            .chain(hook::worktree_vars(self.checkout))
            .chain(own)
            .collect()
    }
}

/// `from` with each `${NAME}` filled in, or else the main checkout's value of the resource's variable.
#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
fn source_of(
    settings: &ResourceSettings,
    project: &std::path::Path,
    env: &Vars,
    cx: &Context,
) -> Result<String> {
    let dotenv = crate::populate::dotenv::read(project, cx)?;
    let value = |name: &str| {
        let in_files = [&dotenv, env]
            .into_iter()
            .find_map(|vars| vars.get(name).filter(|value| !value.is_empty()).cloned());
        in_files.or_else(|| Some(cx.var(name)?.to_string_lossy().into_owned()))
    };
    let variable = settings.variable().unwrap_or_default();
    let Some(from) = &settings.from else {
        return value(variable).ok_or_else(|| {
            err!(
                InvalidSettings,
                "there is no database to copy: the main checkout does not set {variable}"
            )
            .hint(format!(
                "Set {variable} in its .env, or give the resource a `from`."
            ))
        });
    };
    let mut unset = None;
    let filled = crate::text::regex(r"\$\{(\w+)\}").replace_all(
        from.trim(),
        |found: &regex_lite::Captures| {
            value(&found[1]).unwrap_or_else(|| unset.insert(found[1].to_owned()).clone())
        },
    );
    match unset {
        Some(name) => Err(
            err!(InvalidSettings, "`from` names {name}, which is not set")
                .hint("Set it, or correct `from`."),
        ),
        None => Ok(filled.into_owned()),
    }
}

fn failed(cause: impl std::fmt::Display) -> crate::Error {
    err!(ResourceFailed, "{cause}")
}
