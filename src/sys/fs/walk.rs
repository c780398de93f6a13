//! A parallel walk that never follows links. It works on descriptors, since its cost is all in the
//! kernel's looking up of paths.

use std::ffi::{CStr, OsStr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustix::fs::{Access, AtFlags, CWD, Dir, FileType, Mode, OFlags, accessat, openat, statat};

use super::{Stamp, at, if_present, path_from};
use crate::Result;

pub struct Entry<'a> {
    /// Relative to the root of the walk.
    pub path: &'a Path,
    pub name: &'a OsStr,
    pub is_dir: bool,
    dir: BorrowedFd<'a>,
    c_name: &'a CStr,
}

impl Entry<'_> {
    /// The entry's stamp, or `None` if the entry has vanished meanwhile.
    pub fn stamp(&self) -> Result<Option<Stamp>> {
        stamp_in(self.dir, self.c_name).map_err(at(self.path))
    }

    /// Whether this user may list the folder and look at what is in it.
    pub fn is_open_to_user(&self) -> bool {
        let needed = Access::READ_OK | Access::EXEC_OK;
        accessat(self.dir, self.c_name, needed, AtFlags::empty()).is_ok()
    }
}

fn stamp_in(dir: BorrowedFd, name: &CStr) -> std::io::Result<Option<Stamp>> {
    if_present(
        statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)
            .map(|stat| Stamp::from(&stat))
            .map_err(Into::into),
    )
}

/// Opens the folder at `path`, relative to `from`. An empty path stands for `from` itself.
pub fn open_dir(from: impl AsFd, path: &Path) -> std::io::Result<OwnedFd> {
    let path = if path.as_os_str().is_empty() {
        Path::new(".")
    } else {
        path
    };
    Ok(openat(
        from,
        path,
        OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
    )?)
}

/// Visits everything below `root/start`. The visitor collects what it wants, and says for a folder
/// whether to go into it. What vanishes meanwhile is skipped; what cannot be read is an error.
pub fn walk<T, V>(root: &Path, start: &Path, visit: &V) -> Result<Vec<T>>
where
    T: Send,
    V: Fn(&Entry, &mut Vec<T>) -> Result<bool> + Sync,
{
    match if_present(open_dir(CWD, root)).map_err(at(root))? {
        Some(opened) => walk_from(opened.as_fd(), root, start, visit),
        None => Ok(Vec::new()),
    }
}

fn walk_from<T, V>(opened: BorrowedFd, root: &Path, start: &Path, visit: &V) -> Result<Vec<T>>
where
    T: Send,
    V: Fn(&Entry, &mut Vec<T>) -> Result<bool> + Sync,
{
    let failed = |error: std::io::Error| at(&root.join(start))(error);
    let Some(dir) = if_present(open_dir(opened, start)).map_err(failed)? else {
        return Ok(Vec::new());
    };
    let mut dir = Dir::new(dir)?;
    let mut path = PathBuf::new();
    let mut found = Vec::new();
    let mut subdirs = Vec::<PathBuf>::new();
    while let Some(listed) = dir.read() {
        let listed = listed.map_err(|errno| failed(errno.into()))?;
        let c_name = listed.file_name();
        let name = path_from(listed.file_name().to_bytes()).as_os_str();
        if name == "." || name == ".." {
            continue;
        }
        let is_dir = match listed.file_type() {
            FileType::Unknown => stamp_in(dir.fd()?, c_name)
                .map_err(failed)?
                .is_some_and(|stamp| stamp.is_dir()),
            known => known == FileType::Directory,
        };
        path.as_mut_os_string().clear();
        path.push(start);
        path.push(name);
        let entry = Entry {
            path: &path,
            name,
            is_dir,
            dir: dir.fd()?,
            c_name,
        };
        let should_enter = visit(&entry, &mut found)?;
        if should_enter && is_dir {
            subdirs.push(path.clone());
        }
    }
    // Closed before going deeper, so that the number of open files does not grow with the depth.
    drop(dir);
    let below: Result<Vec<_>> = match subdirs.len() {
        0 | 1 => subdirs
            .iter()
            .map(|subdir| walk_from(opened, root, subdir, visit))
            .collect(),
        _ => subdirs
            .par_iter()
            .map(|subdir| walk_from(opened, root, subdir, visit))
            .collect(),
    };
    found.extend(below?.into_iter().flatten());
    Ok(found)
}
