//! Files that are too large for a patch: finding them, and bringing them over whole.

use std::path::Path;

use super::Git;
use super::raw_diff::RawChange;
use crate::provider::{LargeFile, Original};
use crate::sys::fs::{self, Stamp};
use crate::{Result, err};

/// The large files among these changes.
pub fn find(git: &Git, changes: &[RawChange]) -> Result<Vec<LargeFile>> {
    let changes: Vec<(&Path, Option<&str>)> = changes
        .iter()
        .map(|change| {
            (
                change.path,
                (!change.is_addition()).then_some(change.old_id),
            )
        })
        .collect();
    let old_ids: String = changes
        .iter()
        .filter_map(|(_, id)| Some(format!("{}\n", (*id)?)))
        .collect();
    let old_sizes = git
        .input(old_ids)
        .run(&["cat-file", "--batch-check=%(objectsize)"])?;
    let mut old_sizes = old_sizes.lines();
    let mut large = Vec::new();
    for (path, old_id) in changes {
        let old_size = old_id.and_then(|_| old_sizes.next()?.parse().ok());
        let new_size = Stamp::of(&git.dir().join(path))
            .filter(Stamp::is_file)
            .map(|stamp| stamp.size);
        if old_size.max(new_size) > Some(LargeFile::LIMIT) {
            let original = old_id.map_or(Original::Absent, |id| Original::Blob(id.into()));
            large.push(LargeFile {
                path: path.into(),
                original,
            });
        }
    }
    Ok(large)
}

/// Those that the checkout which `git` is in still lacks. It fails if one has other changes there.
pub fn still_to_bring<'a>(
    git: &Git,
    files: &'a [LargeFile],
    worktree: &Path,
) -> Result<Vec<&'a LargeFile>> {
    let mut wanted = Vec::new();
    for file in files {
        let here = git.dir().join(&file.path);
        let theirs = worktree.join(&file.path);
        if fs::same_content(&here, &theirs) || !(fs::exists(&here) || fs::exists(&theirs)) {
            continue;
        }
        let is_original = match &file.original {
            Original::Absent => !fs::exists(&here),
            Original::File(original) => fs::same_content(original, &here),
            Original::Blob(id) => {
                let hash = [Path::new("hash-object"), Path::new("--"), &file.path];
                here.is_file() && git.config("core.bigFileThreshold=1m").run(&hash)? == *id
            }
        };
        if !is_original || fs::obstacle(git.dir(), &file.path).is_some() {
            let path = file.path.display();
            return Err(err!(
                Conflict,
                "{path} has changed in the main checkout too, and is too large to merge"
            )
            .hint("Choose one version, and copy it by hand. The main checkout is unchanged."));
        }
        wanted.push(file);
    }
    Ok(wanted)
}

/// Makes the file in the checkout that `git` is in what it is in the worktree.
pub fn bring(git: &Git, file: &LargeFile, worktree: &Path) -> Result<()> {
    let here = git.dir().join(&file.path);
    fs::remove(&here)?;
    fs::copy_files(worktree, git.dir(), [&file.path].into_iter(), git.cx())?;
    fs::mark_as_changed(&here)
}
