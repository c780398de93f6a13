//! Copies of files that a step may overwrite or delete.

use std::path::{Path, PathBuf};

use super::Store;
use crate::sys::fs;
use crate::{Context, Result, text};

/// The copies lie in their lasting place from the start, so that a kill leaves them there.
#[derive(Default)]
pub struct Safeguard {
    dir: PathBuf,
    paths: Vec<PathBuf>,
}

impl Safeguard {
    /// Copies these files of the tree at `root`, and gets the copies onto the disk.
    pub fn take(root: &Path, paths: &[PathBuf], store: &Store, cx: &Context) -> Result<Self> {
        if paths.is_empty() {
            return Ok(Self::default());
        }
        let dir = store.place_to_keep();
        fs::create_private_dir(&dir)?;
        let copied = fs::copy_files(root, &dir, paths.iter(), cx)?;
        fs::flush_below(&dir, copied.paths())?;
        let paths = copied.paths().map(PathBuf::from).collect();
        Ok(Self { dir, paths })
    }

    /// Deletes the copies of what the tree at `root` has unchanged, and tells of the others.
    /// `cause` begins that sentence, as in "the setup has changed".
    pub fn settle(self, root: &Path, cause: &str, cx: &Context) -> Result<()> {
        let mut replaced = Vec::new();
        for path in &self.paths {
            if fs::same_file_or_link(&self.dir.join(path), &root.join(path)) {
                self.delete_copy(path)?;
            } else {
                replaced.push(path);
            }
        }
        if let Some(first) = replaced.first() {
            cx.warn(format!(
                "{cause} {}, such as {}; the earlier versions are in {} for as long as a removal is kept",
                text::count(replaced.len(), "file"),
                first.display(),
                self.dir.display()
            ));
        }
        Ok(())
    }

    /// Also deletes each folder that is then empty.
    fn delete_copy(&self, path: &Path) -> Result<()> {
        fs::remove(&self.dir.join(path))?;
        for folder in path.ancestors().skip(1) {
            fs::remove_if_empty(&self.dir.join(folder));
        }
        Ok(())
    }
}
