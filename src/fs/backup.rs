//! Some paths of a folder as they were at one moment, those that were absent too.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Listing, Stamp};
use crate::{Context, Result, fs};

pub struct Backup {
    pub dir: PathBuf,
    pub paths: BTreeSet<PathBuf>,
    pub files: Listing,
}

impl Backup {
    pub fn take(root: &Path, paths: BTreeSet<PathBuf>, dir: &Path, cx: &Context) -> Result<Self> {
        let files = state_of(root, &paths);
        fs::remove(dir)?;
        fs::create_private_dir(&dir.join("files"))?;
        fs::copy_entries(root, &dir.join("files"), &files, 0, cx)?;
        files.save(&dir.join("listing"))?;
        fs::replace(&dir.join("paths"), &fs::join_nul(&paths))?;
        Ok(Self { dir: dir.into(), paths, files })
    }

    pub fn open(dir: &Path) -> Result<Option<Self>> {
        let paths =
            fs::read(&dir.join("paths"))?.map(|paths| fs::split_nul(&paths).map(Into::into).collect());
        let files = Listing::load(&dir.join("listing"));
        Ok(paths.zip(files).map(|(paths, files)| Self { dir: dir.into(), paths, files }))
    }

    pub fn put_back(&self, root: &Path, cx: &Context) -> Result<()> {
        for path in self.paths.iter().rev() {
            match (self.files.get(path), stamp_of(root, path)) {
                (Some(old), Some(new)) if *old == new || (old.is_dir() && new.is_dir()) => {}
                (_, Some(new)) if new.is_dir() => fs::remove_if_empty(&root.join(path)),
                (_, Some(_)) => fs::remove(&root.join(path))?,
                (_, None) => {}
            }
        }
        fs::copy_entries(&self.files_dir(), root, &self.files.absent_from(root), 0, cx)
    }

    /// Remembers the state that its paths are left in, beside what is known of others.
    pub fn note_result(&self, root: &Path) -> Result<()> {
        let file = self.dir.join("result");
        let Listing(mut result) = Listing::load(&file).unwrap_or_default();
        result.retain(|(path, _)| !self.paths.contains(path));
        let result = Listing::sorted([result, state_of(root, &self.paths).0].concat());
        result.save(&file).map(|()| result.settle())
    }

    /// Those of the `wanted` paths that are in the state that they were left in.
    pub fn part_as_left(&self, root: &Path, wanted: impl Fn(&PathBuf) -> bool) -> Self {
        let left = Listing::load(&self.dir.join("result"));
        let is_as_left = |path: &&PathBuf| {
            let (then, now) = (left.as_ref().map(|left| left.get(path).copied()), stamp_of(root, path));
            then == Some(now)
                || then.flatten().zip(now).is_some_and(|(then, now)| then.is_dir() && now.is_dir())
        };
        let paths: BTreeSet<PathBuf> =
            self.paths.iter().filter(|path| wanted(path)).filter(is_as_left).cloned().collect();
        let files = Listing(self.files.0.iter().filter(|(path, _)| paths.contains(path)).cloned().collect());
        Self { dir: self.dir.clone(), paths, files }
    }

    pub fn files_dir(&self) -> PathBuf {
        self.dir.join("files")
    }
}

fn stamp_of(root: &Path, path: &Path) -> Option<Stamp> {
    Stamp::of(&root.join(path)).filter(|_| fs::obstacle(root, path).is_none())
}

fn state_of(root: &Path, paths: &BTreeSet<PathBuf>) -> Listing {
    Listing::sorted(paths.iter().filter_map(|path| Some((path.clone(), stamp_of(root, path)?))).collect())
}
