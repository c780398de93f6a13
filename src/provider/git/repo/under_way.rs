//! A rebase or a bisection has HEAD detached, and names the branch to which it will return.

use std::path::Path;

use crate::Result;
use crate::sys::fs;

/// The files in a private git directory that name that branch, each with what comes before the name.
pub(super) const BRANCH_FILES: [(&str, &str); 3] = [
    ("rebase-merge/head-name", "refs/heads/"),
    ("rebase-apply/head-name", "refs/heads/"),
    ("BISECT_START", ""),
];

/// Has whatever would return to the branch `old` return to `new`. Says whether there was any such.
pub fn rename_branch_under_way(git_dir: &Path, old: &str, new: &str) -> Result<bool> {
    let mut has_found = false;
    for (name, prefix) in BRANCH_FILES {
        let file = git_dir.join(name);
        if fs::read(&file)? == Some(format!("{prefix}{old}\n").into_bytes()) {
            fs::replace(&file, format!("{prefix}{new}\n").as_bytes())?;
            has_found = true;
        }
    }
    Ok(has_found)
}
