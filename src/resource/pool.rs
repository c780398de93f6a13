//! Numbers of which each goes to one lease, across all of the user's projects.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{Lease, failed};
use crate::sys::fs;
use crate::{Context, Result};

/// A reservation is a link named after the number that points at the lease's id. Making one has a single
/// winner, and needs no lock.
pub struct Pool {
    /// The plural of what the numbers stand for. It names the folder of the links.
    pub name: &'static str,
    pub range: Range<u16>,
    /// Whether nothing else on this machine has a number.
    pub is_free: fn(u16) -> bool,
}

impl Pool {
    fn dir(&self, cx: &Context) -> Result<PathBuf> {
        Ok(cx.state_dir()?.join(self.name))
    }

    pub fn reserve(&self, preferred: Option<u16>, lease: &Lease, cx: &Context) -> Result<u16> {
        let dir = self.dir(cx)?;
        fs::create_private_dir(&dir)?;
        let Range { start, end } = self.range;
        let first = fastrand::u16(start..end);
        let candidates = preferred.into_iter().chain(first..end).chain(start..first);
        for number in candidates.filter(|number| (self.is_free)(*number)) {
            match fs::symlink(Path::new(&lease.id), &dir.join(number.to_string())) {
                Ok(()) => return Ok(number),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(
            failed(format!("all {} {} are taken", self.range.len(), self.name))
                .hint("Remove some worktrees."),
        )
    }

    /// Without a `number`, gives up all that the lease has: a kill may have come before one was recorded.
    pub fn release(&self, number: Option<u16>, lease: &Lease, cx: &Context) -> Result<()> {
        let dir = self.dir(cx)?;
        let links = match number {
            Some(number) => vec![dir.join(number.to_string())],
            None => fs::children(&dir)?,
        };
        for link in links {
            if link
                .read_link()
                .is_ok_and(|owner| owner == Path::new(&lease.id))
            {
                fs::remove(&link)?;
            }
        }
        Ok(())
    }
}
