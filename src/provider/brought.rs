//! A user's create hook may move uncommitted work into the new worktree, as `git stash pop` does. That is
//! then its only copy.

use std::path::PathBuf;

use super::{Provider, inventory};
use crate::provider::git::repo::vcs_at;
use crate::store::Store;
use crate::sys::fs::{self, Stamp};
use crate::{Checkout, Context, Result, text};

/// Keeps a copy of that work, before the worktree is deleted or overwritten.
pub fn keep_brought_work(
    provider: &dyn Provider,
    checkout: &Checkout,
    store: &Store,
    cx: &Context,
) -> Result<()> {
    let root = &checkout.path;
    if !provider.capabilities().runs_user_code || !checkout.fresh || vcs_at(root).is_none() {
        return Ok(());
    }
    let Some(created_at) = inventory::created_at(checkout, cx) else {
        return Ok(());
    };
    // What cannot be inspected must still be removable.
    let work = provider.inspect(checkout, cx).unwrap_or_default();
    let mut brought: Vec<PathBuf> = work.unsaved.files.iter().map(PathBuf::from).collect();
    brought.retain(|path| {
        let file = root.join(path);
        let is_the_hooks = |stamp: Stamp| !stamp.is_dir() && stamp.ctime <= created_at;
        Stamp::of(&file).is_some_and(is_the_hooks)
            && !fs::same_file_or_link(&file, &checkout.project.join(path))
    });
    if brought.is_empty() {
        return Ok(());
    }
    let kept = store.place_to_keep();
    fs::create_private_dir(&kept)?;
    let copied = fs::copy_files(root, &kept, brought.iter(), cx)?;
    fs::flush_below(&kept, copied.paths())?;
    cx.warn(format!(
        "the create hook has brought uncommitted work; {} can be found in {} for as long as a removal is kept",
        text::count(brought.len(), "file"),
        kept.display()
    ));
    Ok(())
}
