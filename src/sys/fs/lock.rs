//! Advisory locks. The kernel frees them when their process dies, so none is ever stale.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::at;
use crate::{Context, Result, err};

/// Longer than a setup hook's default timeout, which is what a waiter is usually behind.
const PATIENCE: Duration = Duration::from_secs(900);
const TELL_AFTER: Duration = Duration::from_secs(1);

/// A lock that is held until it is dropped. The lock file exists only while someone holds the lock.
#[derive(Debug)]
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Takes the lock without waiting. Returns `None` if someone else holds the lock.
    pub fn try_acquire(path: &Path) -> Result<Option<Self>> {
        Self::attempt(path, File::try_lock)
    }

    /// Waits for the lock, and says that it is waiting for `what`.
    pub fn acquire(path: &Path, what: &str, cx: &Context) -> Result<Self> {
        Self::wait(path, File::try_lock, what, cx)
    }

    /// Like [`Lock::acquire`], but many may hold it at once.
    pub fn acquire_shared(path: &Path, what: &str, cx: &Context) -> Result<Self> {
        Self::wait(path, File::try_lock_shared, what, cx)
    }

    pub fn is_held(path: &Path) -> bool {
        let Ok(file) = File::open(path) else {
            return false;
        };
        if file.try_lock().is_err() {
            return true;
        }
        let _ = file.unlock();
        false
    }

    fn wait(
        path: &Path,
        lock: fn(&File) -> Result<(), TryLockError>,
        what: &str,
        cx: &Context,
    ) -> Result<Self> {
        let started = Instant::now();
        let mut told = false;
        loop {
            if let Some(lock) = Self::attempt(path, lock)? {
                return Ok(lock);
            }
            cx.check_cancelled()?;
            let waited = started.elapsed();
            if waited > PATIENCE {
                return Err(err!(
                    InUse,
                    "another ramet has been busy with {what} for 15 minutes"
                )
                .hint("Wait for it or end it, then run the command again."));
            }
            if waited > TELL_AFTER && !told {
                told = true;
                cx.note(format!(
                    "Waiting for another ramet that is busy with {what} ..."
                ));
            }
            std::thread::sleep(
                (waited / 8).clamp(Duration::from_micros(200), Duration::from_millis(25)),
            );
        }
    }

    fn attempt(path: &Path, lock: fn(&File) -> Result<(), TryLockError>) -> Result<Option<Self>> {
        loop {
            let file = super::append(path)?;
            match lock(&file) {
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(at(path)(error)),
                // The last holder may have deleted the file between our opening and locking it.
                Ok(()) if file.metadata()?.nlink() == 0 => {}
                Ok(()) => {
                    return Ok(Some(Self {
                        file,
                        path: path.into(),
                    }));
                }
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.file.try_lock().is_ok()
            && self
                .file
                .metadata()
                .is_ok_and(|metadata| metadata.nlink() > 0)
        {
            let _ = std::fs::remove_file(&self.path);
        }
        // A child that another thread is just starting holds a copy of the descriptor.
        let _ = self.file.unlock();
    }
}
