//! What ramet asks of a database server.
//!
//! A database that waits, as a spare or a snapshot does, is *sealed*: no client, trigger or event
//! changes it until it is opened.

use std::path::PathBuf;
use std::time::Duration;

use super::contents::Contents;
use crate::resource::Review;
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Result};

pub const CONNECT_LIMIT: Duration = Duration::from_secs(5);

/// One connection to a database server.
pub trait Server {
    fn exists(&mut self, database: &str) -> Result<bool>;

    fn is_sealed(&mut self, database: &str) -> Result<bool>;

    /// In bytes.
    fn size(&mut self, database: &str) -> Result<u64>;

    /// The databases whose names have this text in them.
    fn list(&mut self, containing: &str) -> Result<Vec<Listed>>;

    /// With the encoding of `like`, if there is such a database.
    fn create_empty(&mut self, database: &str, like: &str, note: &str) -> Result<()>;

    fn set_note(&mut self, database: &str, note: &str) -> Result<()>;

    /// Makes a copy from nothing. It must not stall the users of a source that is in use.
    fn copy(&mut self, order: &Order) -> Result<Copied>;

    /// Makes the same copy from a spare, by bringing over what differs. Returns `None`, and leaves no
    /// copy, if it cannot prove the result right or would take longer than [`Server::copy`].
    fn catch_up(&mut self, order: &Order, spare: &Spare) -> Result<Option<Copied>>;

    /// Returns whether there was a database to put aside.
    fn swap(&mut self, swap: &Swap) -> Result<bool>;

    /// Makes a database usable, if it is sealed or a swap was killed halfway.
    fn open(&mut self, database: &str) -> Result<()>;

    /// Compares a copy with what it held when it was made from `source`.
    fn review(&mut self, database: &str, made_with: &Contents, source: &str) -> Result<Review>;

    /// Ends ramet's statements that name this text. A statement outlives a client that is killed, and
    /// could make a database after that was looked for.
    fn end_statements(&mut self, naming: &str) -> Result<()>;

    /// Ends its sessions too.
    fn drop_database(&mut self, database: &str) -> Result<()>;

    fn connected(&mut self) -> Result<Connected>;

    /// Fails if this database could not be copied while it is in use. It changes nothing.
    fn diagnose(&mut self, source: &str) -> Result<()>;
}

pub type Connect = for<'a> fn(&DatabaseUrl, &'a Context) -> Result<Box<dyn Server + 'a>>;

pub struct Listed {
    pub name: String,
    pub note: Option<String>,
}

/// One copy to make.
#[derive(Clone)]
pub struct Order {
    pub from: String,
    /// What `from` held when ramet last looked.
    pub known: Option<Contents>,
    pub to: String,
    pub note: String,
    pub purpose: Purpose,
    /// A private folder for temporary files.
    pub scratch: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It is handed out. All others are sealed.
    Use,
    /// Its source is the worktree's own, whose idle connections may be closed for it.
    Snapshot,
    /// It will take the place of a worktree's database.
    Standby,
    /// Each of its parts gets a fingerprint. It gets the source's settings and grants only when it is claimed.
    Spare,
}

#[derive(Clone)]
pub struct Spare {
    pub database: String,
    pub contents: Contents,
    /// It is cloned, and not used up.
    pub stays: bool,
}

#[derive(Default)]
pub struct Copied {
    /// What the copy holds, as far as that could be read.
    pub contents: Option<Contents>,
    /// What its source held.
    pub source: Option<Contents>,
}

/// Gives `live` the content of the sealed `incoming`, and seals what it had as `aside`.
#[derive(Clone)]
pub struct Swap {
    pub live: String,
    pub live_note: String,
    pub incoming: String,
    pub aside: String,
    pub aside_note: String,
}

/// The other clients of a server.
pub struct Connected {
    /// The port by which this machine reaches the server.
    pub port: u16,
    /// The end of the path of its Unix socket.
    pub socket: PathBuf,
    /// Each client's TCP port, if the server shows one, and its database. `None` behind a pooler.
    pub sessions: Option<Vec<(Option<u16>, String)>>,
}
