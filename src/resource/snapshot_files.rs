//! Snapshots that are one file each, in a lease's own folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Lease, Site, Sizes, failed};
use crate::Result;
use crate::sys::fs::{self, Stamp};

pub struct SnapshotFiles<'a> {
    lease: &'a Lease,
    dir: PathBuf,
}

impl<'a> SnapshotFiles<'a> {
    pub fn of(lease: &'a Lease, site: &Site) -> Result<Self> {
        Ok(Self {
            lease,
            dir: site.dir(lease)?.join("snapshots"),
        })
    }

    /// The file of a snapshot that must exist.
    pub fn get(&self, key: &str) -> Result<PathBuf> {
        let file = self.dir.join(key);
        if !file.is_file() {
            return Err(
                failed(format!("the snapshot's file {} is gone", file.display()))
                    .hint("`ramet db list` shows the others."),
            );
        }
        Ok(file)
    }

    /// Has `write` make a snapshot's file, which gets its name only once it is whole and on disk.
    pub fn add(&self, key: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let file = self.dir.join(key);
        let staged = fs::staging_name(&file);
        fs::create_private_dir(&self.dir)?;
        fs::remove(&staged)?;
        write(&staged)?;
        fs::flush(&staged)?;
        fs::rename(&staged, &file)?;
        fs::flush(&self.dir)
    }

    /// Deletes those that the lease does not keep.
    pub fn tidy(&self) -> Result<()> {
        for (name, _) in self.all()? {
            if !self.lease.keeps_snapshot(&name) {
                fs::remove(&self.dir.join(name))?;
            }
        }
        Ok(())
    }

    /// Deletes those that are only another name of this file.
    #[cfg(feature = "sqlite")]
    pub fn remove_links_to(&self, file: &Path) -> Result<()> {
        for snapshot in fs::children(&self.dir)? {
            if fs::identity(&snapshot) == fs::identity(file) {
                fs::remove(&snapshot)?;
            }
        }
        Ok(())
    }

    /// With the size of the database's own file.
    pub fn sizes(&self, database: &Path) -> Result<Sizes> {
        Ok(Sizes {
            database: size_of(database),
            snapshots: self.all()?,
            other: 0,
        })
    }

    fn all(&self) -> Result<BTreeMap<String, u64>> {
        let entry = |file: &PathBuf| Some((file.file_name()?.to_str()?.to_owned(), size_of(file)));
        Ok(fs::children(&self.dir)?.iter().filter_map(entry).collect())
    }
}

fn size_of(file: &Path) -> u64 {
    Stamp::of(file).unwrap_or_default().size
}
