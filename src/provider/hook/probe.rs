//! Finds out what a system ignores through the public protocol alone: ramet makes each path look
//! changed for a moment, and sees which of them the status hook names.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::{HookProvider, status};
use crate::provider::git::repo::{self, Git, Layout, vcs_at};
use crate::provider::inventory;
use crate::sys::fs::{self, Listing, Stamp};
use crate::{Checkout, Context, Result, Vcs};

/// How many of a folder's file names are tried.
const MOST_PROBES: usize = 500;

/// Those of these paths that could be written without slipping into a commit.
pub fn ignored(
    provider: &HookProvider,
    checkout: &Checkout,
    paths: &[PathBuf],
    cx: &Context,
) -> Result<BTreeSet<PathBuf>> {
    let root = &checkout.path;
    let hook = provider.hook_for(checkout, |hooks| &hooks.status);
    let is_unversioned = hook.is_none() && Layout::at(root).is_none();
    if is_unversioned || paths.is_empty() {
        return Ok(paths.iter().cloned().collect());
    }

    let mut probes = Probes::default();
    for path in paths {
        probes.make_if_missing(checkout, path)?;
    }
    let ignored = match hook {
        Some(hook) if vcs_at(root) != Some(Vcs::Git) => {
            let is_unused = checkout.fresh && inventory::load(checkout, cx).is_none();
            if is_unused {
                paths
                    .iter()
                    .try_for_each(|path| probes.lengthen(root.join(path)))?;
            }
            let work = status::ask(provider, &hook, checkout, cx);
            work.map(|work| probes.unnoticed(root, paths, &work.unsaved.files))
        }
        _ => repo::ignored_and_untracked(&Git::new(root, cx), paths),
    };
    probes.undo()?;
    ignored
}

/// The changes that were made to see whether they show. Their paths are absolute.
#[derive(Default)]
struct Probes {
    /// The topmost new files and folders.
    made: BTreeSet<PathBuf>,
    /// The files that got one more line, each with its former size.
    lengthened: Vec<(PathBuf, u64)>,
}

impl Probes {
    /// Puts empty files at a path where there is nothing.
    fn make_if_missing(&mut self, checkout: &Checkout, path: &Path) -> Result<()> {
        let root = &checkout.path;
        let full = root.join(path);
        if fs::exists(&full) || fs::obstacle(root, path).is_some() {
            return Ok(());
        }
        let topmost_missing = full.ancestors().take_while(|dir| !fs::exists(dir)).last();
        self.made.extend(topmost_missing.map(PathBuf::from));

        // A rule may un-ignore a part of a folder, so its own names are tried, the shallowest first.
        let Listing(mut files) = Listing::take(&checkout.project, path, |_| true)?;
        files.retain(|(_, stamp)| !stamp.is_dir());
        if files.is_empty() {
            return fs::touch(&full);
        }
        files.sort_by_cached_key(|(path, _)| path.components().count());
        files
            .iter()
            .take(MOST_PROBES)
            .try_for_each(|(path, _)| fs::touch(&root.join(path)))
    }

    /// Changes a file that is there already. An unchanged one would not show even if it were tracked.
    /// This is safe only before anybody works in the worktree.
    fn lengthen(&mut self, file: PathBuf) -> Result<()> {
        if !fs::is_within(&file, &self.made)
            && let Some(stamp) = Stamp::of(&file).filter(Stamp::is_file)
        {
            fs::append(&file)?.write_all(b"\n")?;
            self.lengthened.push((file, stamp.size));
        }
        Ok(())
    }

    /// Those of `paths` that were probed, and that the status has not `named`.
    fn unnoticed(&self, root: &Path, paths: &[PathBuf], named: &[String]) -> BTreeSet<PathBuf> {
        let named: BTreeSet<&Path> = named.iter().map(Path::new).collect();
        let above: BTreeSet<&Path> = named.iter().flat_map(|file| file.ancestors()).collect();
        let shows = |path: &Path| above.contains(path) || fs::is_within(path, &named);
        let was_probed = |path: &Path| {
            let file = root.join(path);
            fs::is_within(&file, &self.made)
                || self.lengthened.iter().any(|(other, _)| *other == file)
        };
        paths
            .iter()
            .filter(|path| was_probed(path) && !shows(path))
            .cloned()
            .collect()
    }

    fn undo(self) -> Result<()> {
        for path in &self.made {
            fs::remove(path)?;
        }
        for (file, size) in &self.lengthened {
            fs::append(file)?.set_len(*size)?;
        }
        Ok(())
    }
}
