//! Getting files onto the disk, so that they outlast a power cut. An original may go only after this
//! has been done for its copy.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use super::{Stamp, at};
use crate::Result;
use crate::sys::sync::each;

/// Past this many files, one flush of the whole filesystem is quicker than one for each.
const ONE_BY_ONE: usize = 200;
/// Flushes that wait at the same time share one commit of the filesystem's journal.
const AT_ONCE: usize = 16;

/// Writes a file's data out, so that no later rename reaches the disk before it. Unlike a flush, it does
/// not wait for the filesystem's journal, which after a checkout has thousands of files in it.
#[cfg(target_os = "linux")]
pub(super) fn write_out_open(file: &File) -> std::io::Result<()> {
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes numbers and touches no memory. A length of 0 means the whole file.
    let result = unsafe {
        libc::sync_file_range(
            file.as_raw_fd(),
            0,
            0,
            libc::SYNC_FILE_RANGE_WAIT_BEFORE
                | libc::SYNC_FILE_RANGE_WRITE
                | libc::SYNC_FILE_RANGE_WAIT_AFTER,
        )
    };
    if result == 0 {
        Ok(())
    } else {
        file.sync_data()
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn write_out_open(file: &File) -> std::io::Result<()> {
    file.sync_data()
}

/// After a power cut this new file may be absent, but it is not left empty under a name that it gets later.
pub fn write_out(path: &Path) -> Result<()> {
    File::open(path)
        .and_then(|file| write_out_open(&file))
        .map_err(at(path))
}

/// Flushes one file, or the list of one folder's entries. Anything else has no data to flush.
pub fn flush(path: &Path) -> Result<()> {
    if !Stamp::of(path).is_some_and(|stamp| stamp.is_file() || stamp.is_dir()) {
        return Ok(());
    }
    let flushed = File::open(path).and_then(|file| file.sync_all());
    flushed.map_err(at(path))
}

/// Flushes these files, all at the same time.
pub fn flush_each<P: AsRef<Path> + Sync>(paths: &[P]) -> Result<()> {
    let results = each(paths, AT_ONCE, |path| flush(path.as_ref()));
    results.into_iter().collect()
}

/// Flushes these paths below `root`, with the folders that lead to them.
pub fn flush_below<'a>(root: &Path, paths: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let mut wanted = BTreeSet::new();
    for path in paths {
        wanted.extend(path.ancestors());
        if wanted.len() > ONE_BY_ONE {
            return flush_filesystem(root);
        }
    }
    let full: Vec<_> = wanted.iter().map(|path| root.join(path)).collect();
    flush_each(&full)
}

/// Flushes everything on the filesystem that holds `dir`.
#[cfg(target_os = "linux")]
pub fn flush_filesystem(dir: &Path) -> Result<()> {
    let opened = File::open(dir).map_err(at(dir))?;
    rustix::fs::syncfs(opened).map_err(at(dir))
}

#[cfg(not(target_os = "linux"))]
pub fn flush_filesystem(_: &Path) -> Result<()> {
    rustix::fs::sync();
    Ok(())
}
