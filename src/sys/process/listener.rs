//! A TCP socket on which a server listens.

pub struct Listener {
    pub port: u16,
    pub inode: u32,
    /// How many connections the system has taken for it, and the server has not accepted yet.
    pub waiting: u32,
}
