//! The ignored files that a create hook has written, and nobody has changed. Its next run may give others:
//! a new key, but also a new port. So the new ones stand, and the old ones are kept where they differ.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Places, brought, is_in_project, lay_over, with_folders};
use crate::provider::trash::TrashEntry;
use crate::provider::{Disposable, beside};
use crate::store::{Safeguard, Store};
use crate::sys::fs::{self, Listing};
use crate::{Checkout, Context, Result};

/// Saves those of a git checkout that has the files `now`, of which `kept` are saved anyway.
pub(super) fn save(
    saved: &TrashEntry,
    now: &Listing,
    kept: &Listing,
    disposable: &Disposable,
    places: &Places,
    cx: &Context,
) -> Result<()> {
    let root = &saved.checkout.path;
    let links = now
        .paths()
        .filter(|path| path.ends_with(".git") && kept.get(path).is_none());
    let untracked = brought::untracked(saved.checkout, links, cx)?;

    let mut given = Vec::new();
    for (path, stamp) in &now.0 {
        if !stamp.is_dir() && fs::is_within(path, &untracked) && kept.get(path).is_none() {
            given.push((path.as_path(), stamp));
        }
    }
    let placed: BTreeSet<&Path> = saved.placed.iter().map(PathBuf::as_path).collect();
    let is_include =
        |path, stamp| fs::is_within(path, &placed) && is_in_project(saved, path, stamp);
    let can_go = disposable.covering(root, given.iter().map(|(path, _)| *path));
    given.retain(|(path, stamp)| !fs::is_within(path, &can_go) && !is_include(*path, *stamp));
    let hooks_links = beside::links(saved.checkout, cx)?;
    given.retain(|(path, _)| !hooks_links.iter().any(|link| link == path));
    if given.is_empty() {
        return Ok(());
    }
    let paths = given.into_iter().map(|(path, _)| path);
    fs::create_private_dir(&places.given)?;
    lay_over(root, &places.given, &with_folders(paths, now), cx)
}

/// Gives a new checkout those that it lacks, and keeps those of which it has another version.
pub(super) fn restore(
    checkout: &Checkout,
    places: &Places,
    store: &Store,
    cx: &Context,
) -> Result<()> {
    let root = &checkout.path;
    let mut lacking: Vec<PathBuf> = Vec::new();
    let mut differing: Vec<PathBuf> = Vec::new();
    for (path, stamp) in Listing::take(&places.given, Path::new(""), |_| true)?.0 {
        let present = root.join(&path);
        if stamp.is_dir() || fs::same_file_or_link(&places.given.join(&path), &present) {
            continue;
        }
        if fs::exists(&present) || fs::obstacle(root, &path).is_some() {
            differing.push(path);
        } else {
            lacking.push(path);
        }
    }
    fs::copy_files(&places.given, root, lacking.iter(), cx)?;

    let safeguard = Safeguard::take(&places.given, &differing, store, cx)?;
    safeguard.settle(
        root,
        "this time the create hook has given another content to",
        cx,
    )
}
