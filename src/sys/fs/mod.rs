//! Files and folders: reading, walking, copying and locking.

mod backup;
mod copy;
mod durable;
mod listing;
mod lock;
mod mounts;
mod scratch;
mod stamp;
#[cfg(feature = "sqlite")]
mod unopened;
mod user_file;
mod walk;

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

pub use backup::Backup;
pub use copy::{Cloner, copy_entries, copy_files, is_cached, set_mtime};
pub use durable::{flush, flush_below, flush_each, flush_filesystem, write_out};
pub use fs_err::{create_dir_all, rename};
pub use listing::Listing;
pub use lock::Lock;
pub use mounts::{is_mount_point, mount_point_of, mounts_below, same_mount};
use rayon::prelude::*;
pub use scratch::Scratch;
pub use stamp::Stamp;
#[cfg(feature = "sqlite")]
pub use unopened::is_unopened;
pub use user_file::{USER_FILE_LIMIT, read_user_file, too_large};
pub use walk::{Entry, open_dir, walk};

use crate::{Error, Result, err};

/// The folders and files in which version control systems keep their own data.
pub const METADATA: &[&str] = &[".git", ".jj", ".hg", ".svn", ".fslckout", "_FOSSIL_"];

pub fn is_metadata(name: &OsStr) -> bool {
    METADATA
        .iter()
        .any(|metadata| name.eq_ignore_ascii_case(metadata))
}

pub fn path_from(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// Paths as git's `-z` options and ramet's own lists take them.
pub fn join_nul<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> Vec<u8> {
    let mut joined = Vec::new();
    for path in paths {
        joined.extend_from_slice(bytes_of(path.as_ref()));
        joined.push(0);
    }
    joined
}

pub fn split_nul(bytes: &[u8]) -> impl Iterator<Item = &Path> {
    bytes
        .split(|byte| *byte == 0)
        .filter(|part| !part.is_empty())
        .map(path_from)
}

/// Turns "it is not there" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Names the file in the error of a call that does not do so itself.
pub fn at<E: Into<Error>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |error| error.into().during(path.display())
}

/// True unless the entry is known to be absent. A dangling link exists.
pub fn exists(path: &Path) -> bool {
    !matches!(if_present(path.symlink_metadata()), Ok(None))
}

/// A folder, and not a link to one.
pub fn is_real_dir(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir())
}

/// Absent, or an empty folder.
pub fn is_vacant(path: &Path) -> bool {
    !exists(path)
        || (is_real_dir(path)
            && path
                .read_dir()
                .is_ok_and(|mut entries| entries.next().is_none()))
}

pub fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata()
        .and_then(|metadata| metadata.modified())
        .ok()
}

pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    Ok(if_present(fs_err::read(path))?)
}

pub fn read_up_to(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let Some(file) = if_present(fs_err::File::open(path))? else {
        return Ok(None);
    };
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// The entries of a folder in order; none if it is absent.
pub fn children(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = if_present(fs_err::read_dir(dir))?.into_iter().flatten();
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

pub fn create_private_dir(dir: &Path) -> Result<()> {
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .map_err(at(dir))
}

pub fn create_parent(path: &Path) -> Result<()> {
    if let Some(parent) = path.parent() {
        create_dir_all(parent)?;
    }
    Ok(())
}

fn create_private_parent(path: &Path) -> Result<()> {
    match path.parent() {
        Some(parent) => create_private_dir(parent),
        None => Ok(()),
    }
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    fs_err::os::unix::fs::symlink(target, link)
}

/// Opens a private log for appending.
pub fn append(path: &Path) -> Result<std::fs::File> {
    create_private_parent(path)?;
    std::fs::File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
        .map_err(at(path))
}

/// The name under which [`replace`] stages `path`. Being fixed, it cannot pile up after kills.
pub fn staging_name(path: &Path) -> PathBuf {
    path.with_added_extension("ramet-new")
}

/// Replaces a file in one step, keeping its mode. A new one is private, as are new folders above it.
/// Only one writer at a time may do so.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_after(path, bytes, |_| Ok(()))
}

/// Like [`replace`]. After a power cut the file is the old one or the new one, and never empty.
pub fn replace_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_after(path, bytes, durable::write_out_open)
}

fn replace_after(
    path: &Path,
    bytes: &[u8],
    finish: fn(&std::fs::File) -> io::Result<()>,
) -> Result<()> {
    let staged = staging_name(path);
    let write = || -> io::Result<()> {
        let mut file = std::fs::File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&staged)?;
        if let Ok(old) = path.metadata() {
            file.set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        finish(&file)?;
        std::fs::rename(&staged, path)
    };
    create_private_parent(path)?;
    remove(&staged)?;
    let written = write();
    if written.is_err() {
        let _ = std::fs::remove_file(&staged);
    }
    written.map_err(at(path))
}

/// Makes a file with the mode and the time of another, and always writable for its owner.
pub fn create_like(path: &Path, bytes: &[u8], original: &Stamp) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = std::fs::File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)?;
        file.write_all(bytes)?;
        file.set_permissions(std::fs::Permissions::from_mode(
            original.mode & 0o777 | 0o600,
        ))?;
        set_mtime(&file, original.mtime)
    };
    write().map_err(at(path))
}

/// Deletes a file, link or folder, read-only folders too. Links are never followed, and a mount
/// point is an error.
pub fn remove(path: &Path) -> Result<()> {
    let Some(metadata) = if_present(path.symlink_metadata()).map_err(at(path))? else {
        return Ok(());
    };
    if !metadata.is_dir() {
        if_present(fs_err::remove_file(path))?;
        return Ok(());
    }
    if is_mount_point(path) {
        let place = path.display();
        return Err(
            err!(InUse, "another filesystem is mounted at {place}").hint("Unmount it first.")
        );
    }
    if metadata.mode() & 0o700 != 0o700 {
        set_mode(path, 0o700)?;
    }
    let mut dirs = Vec::new();
    let mut files = Vec::new();
    if let Some(entries) = if_present(fs_err::read_dir(path))? {
        for entry in entries {
            let entry = entry?;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                dirs.push(entry.path());
            } else {
                files.push(entry.path());
            }
        }
    }
    for file in &files {
        if_present(fs_err::remove_file(file))?;
    }
    match dirs.as_slice() {
        [] => {}
        [only] => remove(only)?,
        many => many.par_iter().try_for_each(|dir| remove(dir))?,
    }
    if_present(fs_err::remove_dir(path))?;
    Ok(())
}

/// Deletes a folder if there is nothing in it.
pub fn remove_if_empty(dir: &Path) {
    let _ = std::fs::remove_dir(dir);
}

pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    Ok(fs_err::set_permissions(
        path,
        std::fs::Permissions::from_mode(mode & 0o7777),
    )?)
}

/// Where a write to `path` would land: links and `..` resolved, even if its end does not exist.
pub fn resolve(path: &Path) -> PathBuf {
    fn follow(mut resolved: PathBuf, path: &Path, links_left: &mut u8) -> PathBuf {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => {
                    resolved.pop();
                }
                other => resolved.push(other),
            }
            if *links_left > 0
                && let Ok(target) = resolved.read_link()
            {
                *links_left -= 1;
                resolved.pop();
                resolved = follow(resolved, &target, links_left);
            }
        }
        resolved
    }
    follow(PathBuf::new(), path, &mut 40)
}

/// Whether a path leads down from wherever it starts: relative, not empty, and without `..`.
pub fn is_downward(path: &Path) -> bool {
    !path.as_os_str().is_empty()
        && path
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
}

/// The first folder on the way from `root` to `root/relative` that is a link or a file.
pub fn obstacle(root: &Path, relative: &Path) -> Option<PathBuf> {
    let parents = relative
        .ancestors()
        .skip(1)
        .filter(|parent| !parent.as_os_str().is_empty());
    parents
        .filter(|parent| exists(&root.join(parent)) && !is_real_dir(&root.join(parent)))
        .last()
        .map(Into::into)
}

fn nearest_existing(path: &Path) -> Option<(&Path, std::fs::Metadata)> {
    path.ancestors()
        .find_map(|dir| Some((dir, dir.metadata().ok()?)))
}

/// Whether this user may make entries in `dir`, which need not exist yet.
pub fn can_create_in(dir: &Path) -> bool {
    let needed = rustix::fs::Access::WRITE_OK | rustix::fs::Access::EXEC_OK;
    nearest_existing(dir).is_some_and(|(existing, metadata)| {
        metadata.is_dir() && rustix::fs::access(existing, needed).is_ok()
    })
}

/// Tells a folder from any other, and survives a rename.
pub fn identity(dir: &Path) -> Option<String> {
    let metadata = dir.metadata().ok()?;
    let born = metadata
        .created()
        .ok()
        .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    Some(format!(
        "{}.{}",
        metadata.ino(),
        born.unwrap_or_default().as_nanos()
    ))
}

/// Free bytes on the filesystem that holds, or would hold, `path`.
pub fn free_space(path: &Path) -> u64 {
    let stats = nearest_existing(path).and_then(|(dir, _)| rustix::fs::statvfs(dir).ok());
    stats.map_or(0, |stats| stats.f_bavail.saturating_mul(stats.f_frsize))
}

/// About how many bytes `dir` takes on disk, if none of them are shared.
pub fn disk_use(dir: &Path) -> u64 {
    let sizes = walk(dir, Path::new(""), &|entry, sizes| {
        if let Some(stamp) = entry.stamp()? {
            sizes.push(stamp.size.next_multiple_of(4096));
        }
        Ok(true)
    });
    sizes.map_or(0, |sizes| sizes.iter().sum())
}

/// Whether two regular files hold the same bytes.
pub fn same_content(a: &Path, b: &Path) -> bool {
    let compare = || -> io::Result<bool> {
        let first = a.symlink_metadata()?;
        let second = b.symlink_metadata()?;
        if !first.is_file() || !second.is_file() || first.len() != second.len() {
            return Ok(false);
        }
        let mut a = std::fs::File::open(a)?;
        let mut b = std::fs::File::open(b)?;
        let mut left = Vec::new();
        let mut right = Vec::new();
        loop {
            left.clear();
            right.clear();
            (&mut a).take(1 << 16).read_to_end(&mut left)?;
            (&mut b).take(1 << 16).read_to_end(&mut right)?;
            if left != right || left.is_empty() {
                return Ok(left == right);
            }
        }
    };
    compare().unwrap_or(false)
}

/// Like [`same_content`], and also true of two links with the same target.
pub fn same_file_or_link(a: &Path, b: &Path) -> bool {
    match (a.read_link(), b.read_link()) {
        (Ok(first), Ok(second)) => first == second,
        _ => same_content(a, b),
    }
}

/// Makes an empty file, or moves its time to now.
pub fn touch(path: &Path) -> Result<()> {
    append(path)?
        .set_modified(SystemTime::now())
        .map_err(at(path))
}

/// Whether `stamp` was touched within `period`.
pub fn touched_within(stamp: &Path, period: std::time::Duration) -> bool {
    modified(stamp)
        .and_then(|time| time.elapsed().ok())
        .is_some_and(|age| age < period)
}

/// Renames a folder, even a read-only one: moving it rewrites its `..` entry.
pub fn move_dir(from: &Path, to: &Path) -> Result<()> {
    let read_only = Stamp::of(from).filter(|stamp| stamp.is_dir() && stamp.mode & 0o200 == 0);
    let Some(stamp) = read_only else {
        return Ok(rename(from, to)?);
    };
    set_mode(from, stamp.mode | 0o200)?;
    let moved = rename(from, to);
    set_mode(if moved.is_ok() { to } else { from }, stamp.mode)?;
    Ok(moved?)
}

/// The last `limit` bytes of a file.
pub fn read_end(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut file = fs_err::File::open(path)?;
    let mut bytes = Vec::new();
    file.seek(io::SeekFrom::Start(
        file.metadata()?.len().saturating_sub(limit),
    ))?;
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The SHA-256 of a file of any size.
pub fn digest(path: &Path) -> Result<[u8; 32]> {
    use sha2::Digest;
    let mut file = fs_err::File::open(path)?;
    let mut digest = sha2::Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = file.read(&mut buffer)? {
        digest.update(&buffer[..length]);
    }
    Ok(digest.finalize().into())
}

/// Whether the path is one of these, or lies below one.
pub fn is_within<P: Borrow<Path> + Ord>(path: &Path, places: &BTreeSet<P>) -> bool {
    path.ancestors().any(|dir| places.contains(dir))
}

pub fn set_modified(file: &Path, time: SystemTime) -> Result<()> {
    Ok(fs_err::File::open(file)?.file().set_modified(time)?)
}

/// Dates a regular file now. With an old time, a changed file could pass for older than a build.
pub fn mark_as_changed(file: &Path) -> Result<()> {
    if Stamp::of(file).is_some_and(|stamp| stamp.is_file()) {
        set_modified(file, SystemTime::now())?;
    }
    Ok(())
}
