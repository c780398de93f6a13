//! What a removal need not keep, because it can be made again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;

use super::regenerable::Regenerable;
use crate::Result;
use crate::provider::git::repo::nested_repositories;
use crate::settings::patterns;
use crate::sys::fs;

/// Decides which ignored files of a removed worktree may be deleted at once.
#[derive(Clone)]
pub struct Disposable {
    /// What the user has said may go.
    named: Gitignore,
    /// What has not changed since this time, in nanoseconds, came from the setup.
    ready_at: i64,
}

impl Disposable {
    pub(crate) fn new(lines: &[String]) -> Result<Self> {
        let with_place = lines
            .iter()
            .map(|line| ("worktree.disposable".into(), line.trim()));
        Ok(Self {
            named: patterns::matcher(with_place)?,
            ready_at: 0,
        })
    }

    /// The same for a worktree whose setup ended at this time.
    pub(crate) fn ready_at(&self, ready_at: i64) -> Self {
        Self {
            ready_at,
            ..self.clone()
        }
    }

    /// Installed packages and declared caches, whatever else may be in them.
    pub(crate) fn looks_regenerable(dir: &Path) -> bool {
        Regenerable::of(dir).is_some()
    }

    /// Whether this very file or folder of the tree at `root` can go.
    pub fn matches(&self, root: &Path, path: &Path) -> bool {
        let full = root.join(path);
        let is_dir = fs::is_real_dir(&full);
        let is_proven = |kind: Regenerable| {
            // If it may have been moved here, the age of its files says nothing of the setup.
            let way = path.ancestors().filter(|step| !step.as_os_str().is_empty());
            let mut stamps = way.filter_map(|step| fs::Stamp::of(&root.join(step)));
            let has_stayed = stamps.all(|stamp| stamp.ctime < self.ready_at);
            let ready_at = if has_stayed { self.ready_at } else { 0 };
            kind.holds_nothing_else(&full, ready_at).unwrap_or(false)
        };
        self.named.matched(path, is_dir).is_ignore()
            || (is_dir && Regenerable::of(&full).is_some_and(is_proven))
    }

    /// The topmost disposable paths that are, or hold, any of `paths`.
    pub(crate) fn covering<'a>(
        &self,
        root: &Path,
        paths: impl Iterator<Item = &'a Path>,
    ) -> BTreeSet<PathBuf> {
        let mut known = BTreeMap::new();
        let topmost = paths.filter_map(|path| {
            let way: Vec<&Path> = path
                .ancestors()
                .filter(|dir| !dir.as_os_str().is_empty())
                .collect();
            for step in way.into_iter().rev() {
                let judge = || {
                    (
                        self.matches(root, step),
                        Self::looks_regenerable(&root.join(step)),
                    )
                };
                let (can_go, is_package_folder) = *known.entry(step).or_insert_with(judge);
                // Nothing goes from inside a package folder that stays.
                if can_go || is_package_folder {
                    return can_go.then_some(step);
                }
            }
            None
        });
        topmost.map(PathBuf::from).collect()
    }

    /// Moves to `scrap`, from below the `ignored` paths of a removed tree, what is disposable and what
    /// still is an exact copy of the project's file. Repositories stay whole wherever they are.
    /// Deleting in place could be stopped halfway, and half a `node_modules` is worse than none.
    pub(crate) fn free(
        &self,
        root: &Path,
        ignored: &[PathBuf],
        project: &Path,
        placed: &[PathBuf],
        scrap: &Path,
    ) -> Result<()> {
        let mut moved = 0_u64;
        // A full disk has no room for it, and then things are deleted in place.
        let has_scrap = fs::create_dir_all(scrap).is_ok();
        let placed: BTreeSet<&Path> = placed.iter().map(PathBuf::as_path).collect();
        let covered = self.covering(root, ignored.iter().map(PathBuf::as_path));
        for start in ignored {
            let keep = nested_repositories(root, start)?;
            let mut pending = vec![(start.clone(), fs::is_within(start, &covered))];
            while let Some((path, inside_disposable)) = pending.pop() {
                let full = root.join(&path);
                let disposable = inside_disposable || self.matches(root, &path);
                let is_copy = || {
                    fs::is_within(&path, &placed) && fs::same_content(&full, &project.join(&path))
                };
                // A package folder that stays must stay whole, or it would pass for a complete one.
                let is_worth_a_look =
                    || fs::is_real_dir(&full) && (disposable || !Self::looks_regenerable(&full));
                if keep.contains(&path) || fs::is_mount_point(&full) {
                    continue;
                }
                if (disposable && !keep.iter().any(|kept| kept.starts_with(&path))) || is_copy() {
                    // What cannot go now goes when the trash expires.
                    let _ = if has_scrap && fs::is_real_dir(&full) {
                        moved += 1;
                        fs::move_dir(&full, &scrap.join(moved.to_string()))
                    } else {
                        fs::remove(&full)
                    };
                } else if is_worth_a_look() {
                    pending.extend(
                        fs::children(&full)?
                            .iter()
                            .filter_map(|child| Some((path.join(child.file_name()?), disposable))),
                    );
                }
            }
        }
        Ok(())
    }
}
