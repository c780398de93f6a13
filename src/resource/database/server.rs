//! What ramet asks of a database server.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::wiring::url::DatabaseUrl;
use crate::{Context, Result};

pub const CONNECT_LIMIT: Duration = Duration::from_secs(5);

/// One connection to a database server.
pub trait Server {
    /// Held until the connection ends. A statement outlives a client that is killed, so whoever
    /// drops a database must first wait for the session that was making it.
    fn lock(&mut self, database: &str) -> Result<()>;

    fn exists(&mut self, database: &str) -> Result<bool>;

    /// With the encoding of `like`, if there is such a database.
    fn create_empty(&mut self, database: &str, like: &str, owner: &str) -> Result<()>;

    /// Must not stall the users of `from`.
    fn copy(&mut self, from: &str, to: &str, owner: &str, scratch: &Path) -> Result<()>;

    /// Ends its sessions too.
    fn drop_database(&mut self, database: &str) -> Result<()>;

    /// The databases whose names start with `ramet_`, each with its owner's note.
    fn list(&mut self) -> Result<Vec<(String, Option<String>)>>;

    fn connected(&mut self) -> Result<Connected>;
}

/// The other clients of a server.
pub struct Connected {
    /// The port by which this machine reaches the server.
    pub port: u16,
    /// The end of the path of its Unix socket.
    pub socket: PathBuf,
    /// Each client's TCP port, if the server shows one, and its database.
    pub sessions: Vec<(Option<u16>, String)>,
}

pub type Connect = for<'a> fn(&DatabaseUrl, &'a Context) -> Result<Box<dyn Server + 'a>>;
