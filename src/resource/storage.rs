//! The part of a resource type whose data is work: it outlasts a removal, and has snapshots and spares.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Lease, ResourceSettings, Site, Sources};
use crate::sys::process;
use crate::{Context, Result, Vars, err};

/// A snapshot is known by its *key*, eight hexadecimal digits. [`Resource::release`](super::Resource::release)
/// must delete all snapshots too. Every method must be safe to repeat after a kill.
pub trait Storage: Sync {
    /// Saves the data as it is now.
    fn snapshot(&self, lease: &Lease, key: &str, site: &Site) -> Result<()>;

    /// Does the slow part of [`Storage::replace`], and changes nothing that the application sees.
    fn prepare(&self, _lease: &Lease, _content: Content, _site: &Site) -> Result<()> {
        Ok(())
    }

    /// Gives the database other content at the same address. What it had becomes the snapshot `aside`.
    /// Returns false if it had nothing.
    fn replace(&self, lease: &Lease, content: Content, aside: &str, site: &Site) -> Result<bool>;

    /// Deletes each snapshot that the lease does not keep, and mends what a kill has left.
    fn tidy(&self, lease: &Lease, site: &Site) -> Result<()>;

    fn sizes(&self, lease: &Lease, site: &Site) -> Result<Sizes>;

    /// The client program for the database.
    fn shell(&self, lease: &Lease, site: &Site) -> Result<Shell>;

    /// Called at a removal that keeps the data, just before the worktree's files are saved.
    fn leave_worktree(&self, _lease: &Lease, _site: &Site) -> Result<()> {
        Ok(())
    }

    /// Called once the worktree is gone. Ends its processes, and keeps its data. It must be quick.
    fn put_away(&self, _lease: &Lease, _site: &Site) -> Result<()> {
        Ok(())
    }

    /// Called in the background after that. Says whether the data is still what `create` made, and
    /// gets it ready to stay `until` a time.
    fn review(&self, lease: &Lease, until: SystemTime, site: &Site) -> Result<Review>;

    /// Brings the number of this type's spares in line with what is wanted. Returns how many are ready.
    fn stock(&self, _stock: &Stock) -> Result<usize> {
        Ok(0)
    }

    /// The bytes that the project's spares of this type take.
    fn spare_bytes(&self, _sources: &Sources, _cx: &Context) -> Result<u64> {
        Ok(0)
    }
}

/// What a database is to hold.
#[derive(Clone, Copy, Debug)]
pub enum Content<'a> {
    Snapshot(&'a str),
    /// A new copy of the source or the seed.
    Fresh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Review {
    Unchanged,
    /// Also if nothing proves it unchanged.
    Changed,
    /// A client is still connected, and may write yet.
    InUse,
}

/// In bytes.
#[derive(Debug, Default)]
pub struct Sizes {
    pub database: u64,
    /// Of each snapshot that exists, by its key.
    pub snapshots: BTreeMap<String, u64>,
    /// Of whatever else belongs to the lease.
    pub other: u64,
}

impl Sizes {
    pub fn total(&self) -> u64 {
        self.database + self.snapshots.values().sum::<u64>() + self.other
    }
}

/// Which spares are wanted.
#[non_exhaustive]
pub struct Stock<'a> {
    pub sources: Sources<'a>,
    /// The settings' resources of this type. The spares of any other go.
    pub resources: Vec<&'a ResourceSettings>,
    /// Make spares until each resource has this many.
    pub wanted: usize,
    /// Drop those beyond this many.
    pub most: usize,
    /// A database of more bytes gets none.
    pub largest: u64,
    /// Also bring those up to date that are ready. A `new` cannot claim one meanwhile.
    pub refreshes: bool,
    pub cx: &'a Context,
}

/// A command that opens a database. Its variables may hold a password.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shell {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: Vars,
}

impl Shell {
    /// With the first of these programs that is installed.
    pub fn new(programs: &[&str], args: Vec<String>, env: Vars, cx: &Context) -> Result<Self> {
        let find = |name: &&str| process::find(OsStr::new(name), Path::new("/"), cx).ok();
        let program = programs.iter().find_map(find).ok_or_else(|| {
            err!(
                MissingProgram,
                "the client `{}` was not found",
                programs.join("` or `")
            )
            .hint("Install it, or give the URL from `ramet env` to a client of your own.")
        })?;
        Ok(Self { program, args, env })
    }
}
