//! `git lfs prune` knows nothing of ramet's pins, and would delete files that were never pushed. So a
//! trash entry keeps a hard link to each.

use std::path::{Path, PathBuf};

use super::{Git, Layout};
use crate::sys::fs;
use crate::{Result, text};

/// The LFS objects that one trash entry keeps.
pub struct KeptObjects<'a> {
    git: &'a Git<'a>,
    /// Where LFS has the repository's objects.
    store: PathBuf,
    links: PathBuf,
}

impl<'a> KeptObjects<'a> {
    pub(super) fn of(git: &'a Git<'a>, trash_id: &str) -> Result<Self> {
        let layout = Layout::require(git.dir())?;
        let configured = layout
            .shared_config()
            .and_then(|config| config.get_path("lfs.storage"));
        let storage = layout.common.join(configured.unwrap_or("lfs".into()));
        Ok(Self {
            git,
            store: storage.join("objects"),
            links: storage.join(format!("ramet-trash-{trash_id}")),
        })
    }

    /// Links the objects of these commits and trees, less those that a remote or the main checkout has.
    pub(super) fn keep(&self, pinned: &[String]) -> Result<()> {
        if !self.store.is_dir() {
            return Ok(());
        }
        // A pointer file has fewer than 1024 bytes.
        let small_blobs = self.git.input(pinned.join("\n") + "\n").bytes(&[
            "rev-list",
            "--objects",
            "--no-object-names",
            "--ignore-missing",
            "--missing=allow-any",
            "--filter=combine:blob:limit=1024+object:type=blob",
            "--filter-provided-objects",
            "--stdin",
            "--not",
            "--remotes",
            "HEAD",
        ])?;
        if small_blobs.is_empty() {
            return Ok(());
        }
        let contents = self.git.input(small_blobs).run(&["cat-file", "--batch"])?;
        for pointer in text::regex(r"(?m)^oid sha256:([0-9a-f]{64})$").captures_iter(&contents) {
            let id = &pointer[1];
            link(&self.place_of(id), &self.links.join(id))?;
        }
        Ok(())
    }

    /// Gives LFS back whatever it has pruned.
    pub fn put_back(&self) -> Result<()> {
        for kept in fs::children(&self.links)? {
            let id = kept.file_name().unwrap_or_default().to_string_lossy();
            link(&kept, &self.place_of(&id))?;
        }
        Ok(())
    }

    pub(super) fn delete(&self) -> Result<()> {
        fs::remove(&self.links)
    }

    fn place_of(&self, id: &str) -> PathBuf {
        let level = |range| id.get(range).unwrap_or_default();
        self.store.join(level(0..2)).join(level(2..4)).join(id)
    }
}

fn link(original: &Path, link: &Path) -> Result<()> {
    if original.is_file() && !fs::exists(link) {
        fs::create_parent(link)?;
        fs_err::hard_link(original, link)?;
    }
    Ok(())
}
