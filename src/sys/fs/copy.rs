//! Copying files in parallel: by reflink where the filesystem can, never by hard link.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;

use super::{Listing, Stamp, at, if_present};
use crate::context::Progress;
use crate::{Context, Result};

/// Up to this size, a read and a write cost less than setting up a copy inside the kernel.
const SMALL_FILE: u64 = 8192;

/// Copies file data, and remembers when the filesystem turns out to have no reflinks.
#[derive(Default)]
pub struct Cloner {
    unsupported: AtomicBool,
}

impl Cloner {
    /// Makes `target` share the data of `source`, if the filesystem can.
    pub fn reflink(&self, source: &File, target: &File) -> bool {
        let cloned = !self.unsupported.load(Ordering::Relaxed)
            && reflink_copy::reflink_file(source, target).is_ok();
        if !cloned {
            self.unsupported.store(true, Ordering::Relaxed);
        }
        cloned
    }

    /// Copies a file of `size` bytes into an empty one.
    pub fn copy(&self, source: &File, mut target: &File, size: u64) -> io::Result<()> {
        if size == 0 || self.reflink(source, target) {
            return Ok(());
        }
        if size > SMALL_FILE {
            return copy_with_holes(source, target, size);
        }
        let mut bytes = Vec::with_capacity(size as usize);
        source.take(size).read_to_end(&mut bytes)?;
        target.write_all(&bytes)
    }
}

/// Copies each stretch of data, so that the holes of a sparse file stay holes.
fn copy_with_holes(mut source: &File, mut target: &File, size: u64) -> io::Result<()> {
    use rustix::fs::{SeekFrom, seek};
    let mut position = 0;
    while position < size {
        let start = match seek(source, SeekFrom::Data(position)) {
            Err(rustix::io::Errno::NXIO) => return target.set_len(size),
            start => start?,
        };
        position = seek(source, SeekFrom::Hole(start))?;
        source.seek(io::SeekFrom::Start(start))?;
        target.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut source.take(position - start), &mut target)?;
    }
    Ok(())
}

/// Whether the start of a file can be read without waiting for the disk.
#[cfg(target_os = "linux")]
pub fn is_cached(file: &File) -> bool {
    let mut byte = [0];
    let buffers = &mut [io::IoSliceMut::new(&mut byte)];
    rustix::io::preadv2(file, buffers, 0, rustix::io::ReadWriteFlags::NOWAIT)
        != Err(rustix::io::Errno::AGAIN)
}

#[cfg(not(target_os = "linux"))]
pub fn is_cached(_: &File) -> bool {
    true
}

pub fn set_mtime(file: &File, nanos: i64) -> io::Result<()> {
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos.max(0) as u64))
}

/// Copies listed entries from one root to another with their modes, and with their times moved back
/// by `backdate` nanoseconds. No file may exist at the target yet. Sockets and pipes are left out.
pub fn copy_entries(
    from: &Path,
    to: &Path,
    listing: &Listing,
    backdate: i64,
    cx: &Context,
) -> Result<()> {
    let (dirs, files): (Vec<_>, Vec<_>) = listing.0.iter().partition(|(_, stamp)| stamp.is_dir());
    let depth = |entry: &&(PathBuf, Stamp)| {
        super::bytes_of(&entry.0)
            .iter()
            .filter(|byte| **byte == b'/')
            .count()
    };
    let mut by_depth = dirs;
    by_depth.sort_by_cached_key(depth);
    for level in by_depth.chunk_by(|a, b| depth(a) == depth(b)) {
        level
            .par_iter()
            .with_min_len(16)
            .try_for_each(|(path, _)| super::create_private_dir(&to.join(path)))?;
    }

    let cloner = Cloner::default();
    let progress = Progress::new(cx, "Copying", files.len());
    files.par_chunks(32).try_for_each(|chunk| {
        for (path, stamp) in chunk {
            let source = from.join(path);
            let target = to.join(path);
            copy_one(&source, &target, stamp, backdate, &cloner).map_err(at(&source))?;
        }
        progress.advance(chunk.len())
    })?;

    // Last, because a folder may be read-only, and writing into it changes its time.
    by_depth
        .par_iter()
        .with_min_len(16)
        .try_for_each(|(path, stamp)| {
            let target = to.join(path);
            File::open(&target)
                .and_then(|dir| finish(&dir, stamp, backdate))
                .map_err(at(&target))
        })
}

/// Copies those of the paths that are there, are no folders and lie behind no link. Returns them.
pub fn copy_files<'a>(
    from: &Path,
    to: &Path,
    paths: impl Iterator<Item = &'a PathBuf>,
    cx: &Context,
) -> Result<Listing> {
    let mut files = Listing::of(from, paths);
    files.0.retain(|(_, stamp)| !stamp.is_dir());
    super::create_dir_all(to)?;
    for (path, _) in &files.0 {
        super::create_parent(&to.join(path))?;
    }
    copy_entries(from, to, &files, 0, cx)?;
    Ok(files)
}

fn copy_one(
    source: &Path,
    target: &Path,
    stamp: &Stamp,
    backdate: i64,
    cloner: &Cloner,
) -> io::Result<()> {
    if stamp.is_symlink() {
        return super::symlink(&source.read_link()?, target);
    }
    if !stamp.is_file() {
        return Ok(());
    }
    let Some(source) = if_present(File::open(source))? else {
        return Ok(());
    };
    let target = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(target)?;
    let stamp = Stamp::of_open(&source)?;
    cloner.copy(&source, &target, stamp.size)?;
    finish(&target, &stamp, backdate)
}

fn finish(file: &File, stamp: &Stamp, backdate: i64) -> io::Result<()> {
    set_mtime(file, stamp.mtime - backdate)?;
    file.set_permissions(Permissions::from_mode(stamp.mode & 0o7777))
}
