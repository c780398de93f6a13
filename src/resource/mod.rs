//! Things that each worktree gets for itself: ports, databases, services.

mod command;
pub(crate) mod compose;
#[cfg(any(feature = "postgres", feature = "mysql"))]
mod database;
mod pool;
mod port;
mod redis;
mod runner;
mod service;
mod snapshot_files;
#[cfg(feature = "sqlite")]
mod sqlite;
mod storage;
mod types;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub use self::runner::{Census, Generated, Runner};
pub use self::storage::{Content, Review, Shell, Sizes, Stock, Storage};
pub(crate) use self::types::{ResourceTypes, could_be_made};
pub use crate::settings::{ResourceKind, ResourceSettings, Seed, Variable};
pub use crate::store::{Lease, Start};
use crate::text::Secrets;
pub use crate::wiring::{
    Category, Clients, Server, Session, Share, Source, Sources, System, Thing,
};
use crate::{Checkout, Context, Result, Vars, err, hook, store};

/// When a resource is made. One that comes `after` another is made no earlier than that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timing {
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
    /// Finds what a resource stands for in the main checkout.
    pub sources: Sources<'a>,
    /// Nobody has worked in the worktree yet.
    pub is_new: bool,
    /// Whether version control ignores a path in the worktree, and does not track it.
    pub is_ignored: &'a dyn Fn(&Path) -> Result<bool>,
    /// The call's context with the variables that a process in the worktree gets.
    pub worktree_context: &'a dyn Fn() -> Context,
    /// The worktree's secrets, which no log may hold.
    pub(crate) secrets: &'a dyn Fn() -> Secrets,
    pub cx: &'a Context,
}

/// One type of resource. The engine records the lease after `plan` and before `create`, so
/// `release` must cope with a creation that stopped anywhere, and with being called twice.
pub trait Resource: Send + Sync {
    /// The `type` in the settings.
    fn kind(&self) -> &str;

    /// Makes the resource, and says by [`Lease::provide`] what it has made. `lease.id` is unique
    /// everywhere, and so is a good name for it.
    fn create(&self, lease: &mut Lease, site: &Site) -> Result<()>;

    /// Deletes whatever `create` has made. The worktree's directory may be gone.
    fn release(&self, lease: &Lease, site: &Site) -> Result<()>;

    /// When it is made.
    fn timing(&self, _settings: &ResourceSettings) -> Timing {
        Timing::AfterCheckout
    }

    /// Fails if such a resource could not be made, as far as that shows without reaching any server.
    /// This is the place to check `options`. It is called before `plan`, and by `doctor` and `init`.
    fn check(&self, _settings: &ResourceSettings, _sources: &Sources, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Fails if such a resource could not be made at all times. It may ask a server. Only `doctor` calls it.
    fn diagnose(
        &self,
        _settings: &ResourceSettings,
        _sources: &Sources,
        _cx: &Context,
    ) -> Result<()> {
        Ok(())
    }

    /// Whether `setup` releases it and makes it anew when its settings have changed. That suits a
    /// resource which holds no data.
    fn follows_settings(&self) -> bool {
        false
    }

    /// The kind of thing that it stands for. References to that thing follow to what [`Lease::provide`] was given.
    fn category(&self) -> Category {
        Category::Anything
    }

    /// Who is connected to its server, for the audit.
    fn clients(&self, _lease: &Lease, _site: &Site) -> Result<Option<Clients>> {
        Ok(None)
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

    /// Whether it exists and answers, for `status` and `doctor`. `None` if the type cannot tell.
    /// If this can be false, implement `revive` too.
    fn is_alive(&self, _lease: &Lease, _site: &Site) -> Option<bool> {
        None
    }

    /// For a type that runs something. The setup then starts it, and so does `ramet start`.
    fn runner(&self) -> Option<&dyn Runner> {
        None
    }

    /// What it shares with the main checkout, for the audit.
    fn shares(&self, _lease: &Lease, _site: &Site) -> Result<Vec<Share>> {
        Ok(Vec::new())
    }

    /// For a type whose data is work. Its `create` must then heed [`Lease::start`].
    fn storage(&self) -> Option<&dyn Storage> {
        None
    }

    /// What a removal reports as kept or dropped, if it holds data.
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
    pub sources: Sources<'a>,
    /// The leases of all the project's worktrees, and those whose data is kept.
    pub leases: &'a [Lease],
    /// How long a template must have been unused.
    pub unused_for: Duration,
    /// With `gc --server`, the resources whose servers to search for expired databases of any machine.
    pub servers: Vec<&'a ResourceSettings>,

    pub dry_run: bool,
    pub cx: &'a Context,
}

/// A lease's id, such as `ramet_fix_login_1f2e3d4c5b6a`.
///
/// The worktree's name is shortened, so that the unique part always fits. An expiry is part of the id,
/// and so of a database's name: there is no moment at which the database exists without it.
pub(crate) fn new_id(worktree: &str, expires_at: Option<SystemTime>) -> String {
    let mut readable = worktree.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    readable.make_ascii_lowercase();
    readable.truncate(18);
    let unique = crate::text::random_hex(6);
    match expires_at.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok()) {
        Some(expiry) => format!("ramet_{readable}_{unique}_x{}", expiry.as_secs()),
        None => format!("ramet_{readable}_{unique}"),
    }
}

impl Lease {
    /// Says what has been made, by its URL, path or number, and sets the variable that the settings name.
    pub fn provide(&mut self, address: impl Into<String>) {
        let address = address.into();
        if let Some(variable) = self.settings.variable() {
            self.env.insert(variable.into(), address.clone());
        }
        self.address = Some(address);
    }
}

impl Site<'_> {
    /// A private place for one lease's files. Its type makes that folder, and deletes it.
    pub fn dir(&self, lease: &Lease) -> Result<PathBuf> {
        store::data_dir(&lease.id, self.cx)
    }

    /// The same site for a call with another context.
    pub(crate) fn with_context<'c>(&'c self, cx: &'c Context) -> Site<'c> {
        Site {
            vars: self.vars.clone(),
            sources: self.sources.clone(),
            cx,
            ..*self
        }
    }

    /// All the variables for a command of this resource.
    pub fn command_vars(&self, lease: &Lease) -> Vars {
        let mut vars = self.vars.clone();
        vars.extend(self.own_vars(lease));
        vars
    }

    /// The variables of this resource, and of those that it needs.
    fn own_vars(&self, lease: &Lease) -> Vars {
        let is_needed = |other: &&Lease| lease.settings.needs().any(|name| name == other.name);
        let needed = self.others.iter().filter(is_needed);
        let mut vars: Vars = needed
            .chain([lease])
            .flat_map(|lease| lease.env.clone())
            .collect();
        vars.extend(hook::worktree_vars(self.checkout));
        vars.insert("RAMET_RESOURCE_ID".into(), lease.id.clone());
        vars.insert("RAMET_RESOURCE".into(), lease.name.clone());
        vars
    }
}

/// The folder for the records and files of one type's spares.
#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
fn spares_dir(kind: &str, store: &store::Store) -> PathBuf {
    store.dir().join("spare-databases").join(kind)
}

fn failed(cause: impl std::fmt::Display) -> crate::Error {
    err!(ResourceFailed, "{cause}")
}
