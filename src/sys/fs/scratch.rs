//! Temporary folders. They lie in ramet's state, where `gc` finds those that a kill has left, and not
//! in `/tmp`, which may be memory.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{at, children, create_private_dir, remove, touched_within};
use crate::{Context, Result};

/// Covers the moment between making a folder and locking it.
const TIME_TO_LOCK: Duration = Duration::from_secs(1);

/// A private folder that goes when it is dropped.
pub struct Scratch {
    dir: tempfile::TempDir,
    /// The folder itself, locked for as long as it is in use.
    _lock: File,
}

fn holder(cx: &Context) -> Result<PathBuf> {
    Ok(cx.state_dir()?.join("scratch"))
}

impl Scratch {
    pub fn new(cx: &Context) -> Result<Self> {
        let holder = holder(cx)?;
        create_private_dir(&holder)?;
        let dir = tempfile::tempdir_in(&holder)?;
        let lock = File::open(dir.path()).map_err(at(dir.path()))?;
        lock.lock().map_err(at(dir.path()))?;
        Ok(Self { dir, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Deletes the folders whose process was killed.
    pub fn clear_abandoned(cx: &Context) -> Result<()> {
        for dir in children(&holder(cx)?)? {
            let is_just_made = super::is_vacant(&dir) && touched_within(&dir, TIME_TO_LOCK);
            if !is_just_made && File::open(&dir).is_ok_and(|opened| opened.try_lock().is_ok()) {
                remove(&dir)?;
            }
        }
        Ok(())
    }
}
