//! Some paths of a folder as they were at one moment, those that were absent too.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Listing, Stamp};
use crate::sys::fs;
use crate::{Context, Result};

pub struct Backup {
    pub dir: PathBuf,
    pub paths: BTreeSet<PathBuf>,
    pub files: Listing,
}

impl Backup {
    pub fn take(root: &Path, paths: BTreeSet<PathBuf>, dir: &Path, cx: &Context) -> Result<Self> {
        let files = Listing::of(root, &paths);
        fs::remove(dir)?;
        fs::create_private_dir(&dir.join("files"))?;
        fs::copy_entries(root, &dir.join("files"), &files, 0, cx)?;
        files.save(&dir.join("listing"))?;
        fs::replace(&dir.join("paths"), &fs::join_nul(&paths))?;
        Ok(Self {
            dir: dir.into(),
            paths,
            files,
        })
    }

    pub fn open(dir: &Path) -> Result<Option<Self>> {
        let paths = fs::read(&dir.join("paths"))?
            .map(|paths| fs::split_nul(&paths).map(Into::into).collect());
        let files = Listing::load(&dir.join("listing"));
        Ok(paths.zip(files).map(|(paths, files)| Self {
            dir: dir.into(),
            paths,
            files,
        }))
    }

    /// Gets the backup onto the disk.
    pub fn flush(&self) -> Result<()> {
        let all = Listing::take(&self.dir, Path::new(""), |_| true)?;
        fs::flush_below(&self.dir, all.paths())
    }

    /// When the backup was complete, in nanoseconds.
    pub fn taken_at(&self) -> i64 {
        Stamp::of(&self.dir.join("paths")).map_or(0, |stamp| stamp.mtime)
    }

    /// Makes the present state of its paths last, and then itself a folder that [`Backup::open`] ignores.
    pub fn close(&self, root: &Path) -> Result<()> {
        fs::flush_below(root, self.paths.iter().map(PathBuf::as_path))?;
        fs::remove(&self.dir.join("paths"))?;
        fs::flush(&self.dir)
    }

    pub fn put_back(&self, root: &Path, cx: &Context) -> Result<()> {
        for (path, now) in Listing::of(root, &self.paths).0.iter().rev() {
            match self.files.get(path) {
                Some(old) if is_same(old, now) => {}
                _ if now.is_dir() => fs::remove_if_empty(&root.join(path)),
                _ => fs::remove(&root.join(path))?,
            }
        }
        fs::copy_entries(
            &self.files_dir(),
            root,
            &self.files.absent_from(root),
            0,
            cx,
        )
    }

    /// Remembers the state that its paths are left in, beside what is known of others.
    pub fn note_result(&self, root: &Path) -> Result<()> {
        let file = self.dir.join("result");
        let Listing(mut result) = Listing::load(&file).unwrap_or_default();
        result.retain(|(path, _)| !self.paths.contains(path));
        let result = Listing::sorted([result, Listing::of(root, &self.paths).0].concat());
        result.save(&file)?;
        result.settle();
        Ok(())
    }

    /// Those of the `wanted` paths that are in the state that they were left in.
    pub fn part_as_left(&self, root: &Path, wanted: impl Fn(&PathBuf) -> bool) -> Self {
        let left = Listing::load(&self.dir.join("result"));
        let now = Listing::of(root, &self.paths);
        let is_as_left = |path: &PathBuf| {
            let Some(left) = &left else {
                return false;
            };
            match (left.get(path), now.get(path)) {
                (Some(then), Some(now)) => is_same(then, now),
                (None, None) => true,
                _ => false,
            }
        };
        self.part(|path| wanted(path) && is_as_left(path))
    }

    pub fn part(&self, wanted: impl Fn(&PathBuf) -> bool) -> Self {
        let mut paths = self.paths.clone();
        paths.retain(wanted);
        let mut files = self.files.0.clone();
        files.retain(|(path, _)| paths.contains(path));
        Self {
            dir: self.dir.clone(),
            paths,
            files: Listing(files),
        }
    }

    pub fn files_dir(&self) -> PathBuf {
        self.dir.join("files")
    }
}

/// What is in a folder is judged on its own.
fn is_same(then: &Stamp, now: &Stamp) -> bool {
    then == now || (then.is_dir() && now.is_dir())
}
