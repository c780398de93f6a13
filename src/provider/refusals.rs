//! Errors that every provider gives.

use std::path::Path;

use crate::sys::{fs, process};
use crate::{Checkout, Error, Result, err};

/// Fails unless there is nothing at this path, or only an empty folder.
pub fn require_vacant(path: &Path) -> Result<()> {
    if fs::is_vacant(path) {
        return Ok(());
    }
    Err(err!(
        PathInUse,
        "{} exists and is not a worktree that ramet knows",
        path.display()
    )
    .hint(
        "Choose another name, or move it away. `ramet adopt` takes over a git worktree; \
         `ramet doctor --fix` finds the worktrees of a project that has moved.",
    ))
}

/// For a directory that is at a worktree's path, but is something else.
pub fn not_the_worktree(checkout: &Checkout) -> Error {
    let name = &checkout.name;
    err!(
        PathInUse,
        "{} is no longer the worktree `{name}`",
        checkout.path.display()
    )
    .hint(format!(
        "Move it away and run the command again, or drop the record with `ramet forget {name}`."
    ))
}

/// Fails while a process stands in a removed tree, or has a file of it open: it may still write there.
pub fn require_unused(tree: &Path) -> Result<()> {
    let tree = fs::resolve(tree);
    if process::directories_in_use(&[])?
        .iter()
        .any(|path| path.starts_with(&tree))
    {
        return Err(err!(InUse, "a process is using {}", tree.display()));
    }
    Ok(())
}
