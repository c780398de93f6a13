//! A parallel walk that never follows links.

use std::ffi::OsStr;
use std::fs::{DirEntry, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{at, if_present};
use crate::Result;

pub struct Entry<'a> {
    /// Relative to the root of the walk.
    pub path: &'a Path,
    pub name: &'a OsStr,
    pub is_dir: bool,
    inner: &'a DirEntry,
}

impl Entry<'_> {
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.inner.metadata()
    }
}

/// Visits everything below `root/start`. The visitor collects what it wants, and says for a folder
/// whether to go into it. What vanishes meanwhile is skipped; what cannot be read is an error.
pub fn walk<T, V>(root: &Path, start: &Path, visit: &V) -> Result<Vec<T>>
where
    T: Send,
    V: Fn(&Entry, &mut Vec<T>) -> Result<bool> + Sync,
{
    let dir = root.join(start);
    let (mut found, mut subdirs) = (Vec::new(), Vec::<PathBuf>::new());
    let mut path = start.to_owned();
    for inner in if_present(dir.read_dir()).map_err(at(&dir))?.into_iter().flatten() {
        let inner = inner.map_err(at(&dir))?;
        let (name, is_dir) = (inner.file_name(), inner.file_type().map_err(at(&dir))?.is_dir());
        path.as_mut_os_string().clear();
        path.push(start);
        path.push(&name);
        if visit(&Entry { path: &path, name: &name, is_dir, inner: &inner }, &mut found)? && is_dir {
            subdirs.push(path.clone());
        }
    }
    let below: Result<Vec<_>> = match subdirs.len() {
        0 | 1 => subdirs.iter().map(|subdir| walk(root, subdir, visit)).collect(),
        _ => subdirs.par_iter().map(|subdir| walk(root, subdir, visit)).collect(),
    };
    found.extend(below?.into_iter().flatten());
    Ok(found)
}
