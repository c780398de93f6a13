//! The few tracked files that wiring is about. They are remembered for one commit, and brought up to
//! another by the difference, so that finding them does not grow with the tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::registration::Registration;
use crate::provider::git::repo::Git;
use crate::sys::fs::{self, Lock};
use crate::{Result, store};

#[derive(Serialize, Deserialize)]
struct Remembered {
    /// Another release may want other files.
    release: String,
    commit: String,
    files: BTreeSet<PathBuf>,
}

const RELEASE: &str = env!("CARGO_PKG_VERSION");

pub fn files(
    registration: &Registration,
    commit: &str,
    is_wanted: fn(&Path) -> bool,
) -> Result<Vec<PathBuf>> {
    let store = registration.store()?;
    let memory = store.stamp_file("tracked");
    let remembered = store::read::<Remembered>(&memory).ok().flatten();
    let remembered = remembered.filter(|known| known.release == RELEASE);
    if let Some(known) = remembered.as_ref().filter(|known| known.commit == commit) {
        return Ok(known.files.iter().cloned().collect());
    }

    let git = registration.main();
    // Only a path that is text can be stored.
    let is_wanted = |path: &Path| is_wanted(path) && path.to_str().is_some();
    // The remembered commit may be gone.
    let files = match remembered.and_then(|known| updated(&git, known, commit, &is_wanted).ok()) {
        Some(files) => files,
        None => {
            let listed =
                git.bytes(&["ls-tree", "-r", "-z", "--name-only", "--full-tree", commit])?;
            fs::split_nul(&listed)
                .filter(|path| is_wanted(path))
                .map(PathBuf::from)
                .collect()
        }
    };
    let current = Remembered {
        release: RELEASE.into(),
        commit: commit.into(),
        files,
    };
    if let Some(_only_writer) = Lock::try_acquire(&store.lock_file("tracked"))? {
        store::write(&memory, &current)?;
    }
    Ok(current.files.into_iter().collect())
}

fn updated(
    git: &Git,
    known: Remembered,
    commit: &str,
    is_wanted: &dyn Fn(&Path) -> bool,
) -> Result<BTreeSet<PathBuf>> {
    let listed = git.bytes(&[
        "diff-tree",
        "-r",
        "-z",
        "--name-status",
        "--no-renames",
        &known.commit,
        commit,
    ])?;
    let fields: Vec<&Path> = fs::split_nul(&listed).collect();
    let mut files = known.files;
    for change in fields.chunks_exact(2).filter(|change| is_wanted(change[1])) {
        if change[0] == Path::new("D") {
            files.remove(change[1]);
        } else {
            files.insert(change[1].into());
        }
    }
    Ok(files)
}
