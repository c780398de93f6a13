//! A folder's entries with enough of their metadata to tell later what has changed.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;

use super::{Entry, Stamp, bytes_of, path_from, walk};
use crate::Result;

/// Entries in byte order of their relative paths, so a folder comes before what is in it.
#[derive(Clone, Debug, Default)]
pub struct Listing(pub Vec<(PathBuf, Stamp)>);

impl Listing {
    /// Lists `root/start` and all below it that `keep` accepts.
    pub fn take(root: &Path, start: &Path, keep: impl Fn(&Entry) -> bool + Sync) -> Result<Self> {
        let is_the_root = start.as_os_str().is_empty();
        let own = if is_the_root {
            None
        } else {
            Stamp::of(&root.join(start))
        };
        let mut entries = Vec::from_iter(own.map(|stamp| (start.to_owned(), stamp)));
        if own.is_none_or(|stamp| stamp.is_dir()) {
            entries.extend(walk(root, start, &|entry, found| {
                if !keep(entry) {
                    return Ok(false);
                }
                let Some(stamp) = entry.stamp()? else {
                    return Ok(false);
                };
                found.push((entry.path.to_owned(), stamp));
                Ok(true)
            })?);
        }
        Ok(Self::sorted(entries))
    }

    /// Those of the paths that are there and lie behind no link.
    pub fn of<'a>(root: &Path, paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let reachable = paths
            .into_iter()
            .filter(|path| super::obstacle(root, path).is_none());
        Self::sorted(
            reachable
                .filter_map(|path| Some((path.clone(), Stamp::of(&root.join(path))?)))
                .collect(),
        )
    }

    pub fn sorted(mut entries: Vec<(PathBuf, Stamp)>) -> Self {
        entries.sort_unstable_by(|a, b| bytes_of(&a.0).cmp(bytes_of(&b.0)));
        Self(entries)
    }

    /// Waits out the tick of the file clock in which an entry last changed: a second change within
    /// it would leave the same stamp.
    pub fn settle(&self) {
        const TICK: i64 = 10_000_000;
        let newest = self
            .0
            .iter()
            .map(|(_, stamp)| stamp.ctime)
            .max()
            .unwrap_or_default();
        while (0..=TICK).contains(&(newest - file_clock())) {
            std::thread::sleep(Duration::from_micros(250));
        }
    }

    pub fn get(&self, path: &Path) -> Option<&Stamp> {
        let at = self
            .0
            .binary_search_by(|(other, _)| bytes_of(other).cmp(bytes_of(path)));
        at.ok().map(|at| &self.0[at].1)
    }

    pub fn is_childless(&self, dir: &Path) -> bool {
        let prefix = [bytes_of(dir), b"/"].concat();
        let first = self
            .0
            .partition_point(|(path, _)| bytes_of(path) < prefix.as_slice());
        self.0
            .get(first)
            .is_none_or(|(path, _)| !bytes_of(path).starts_with(&prefix))
    }

    /// The entries that `other` lacks or has in another state.
    pub fn unlike(&self, other: &Self) -> Self {
        let mut others = other.0.iter().peekable();
        let mut differing = Vec::new();
        for (path, stamp) in &self.0 {
            // Both listings are in order, so one pass through the other is enough.
            while let Some((theirs, _)) = others.peek()
                && bytes_of(theirs) < bytes_of(path)
            {
                others.next();
            }
            let is_same = others.peek().is_some_and(|(theirs, old)| {
                bytes_of(theirs) == bytes_of(path) && old.matches(stamp)
            });
            if !is_same {
                differing.push((path.clone(), *stamp));
            }
        }
        Self(differing)
    }

    /// The entries that can be copied into `root` without replacing anything or following a link.
    pub fn absent_from(&self, root: &Path) -> Self {
        let mut blocked = Vec::<&Path>::new();
        let mut absent = Vec::new();
        for (path, stamp) in &self.0 {
            if let Some(present) = Stamp::of(&root.join(path)) {
                if stamp.is_dir() && !present.is_dir() {
                    blocked.push(path);
                }
            } else if !blocked.iter().any(|dir| path.starts_with(dir)) {
                absent.push((path.clone(), *stamp));
            }
        }
        Self(absent)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, _)| path.as_path())
    }

    /// The paths whose folder is not listed too.
    pub fn topmost(&self) -> Vec<PathBuf> {
        self.0
            .iter()
            .map(|(path, _)| path)
            .filter(|path| path.parent().is_none_or(|dir| self.get(dir).is_none()))
            .cloned()
            .collect()
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        let mut bytes = Vec::new();
        for (path, stamp) in &self.0 {
            let Stamp {
                mode,
                size,
                inode,
                mtime,
                ctime,
            } = stamp;
            write!(bytes, "{mode} {size} {inode} {mtime} {ctime} ")?;
            bytes.extend_from_slice(bytes_of(path));
            bytes.push(0);
        }
        super::replace(file, &bytes)
    }

    /// Reads a saved listing. Returns `None` if the file is absent or damaged.
    pub fn load(file: &Path) -> Option<Self> {
        fn number<T: std::str::FromStr>(field: Option<&[u8]>) -> Option<T> {
            field?.to_str().ok()?.parse().ok()
        }
        let bytes = std::fs::read(file).ok()?;
        let entries = bytes
            .split(|byte| *byte == 0)
            .filter(|line| !line.is_empty())
            .map(|line| {
                let mut fields = line.splitn(6, |byte| *byte == b' ');
                let stamp = Stamp {
                    mode: number(fields.next())?,
                    size: number(fields.next())?,
                    inode: number(fields.next())?,
                    mtime: number(fields.next())?,
                    ctime: number(fields.next())?,
                };
                Some((path_from(fields.next()?).to_owned(), stamp))
            });
        entries.collect::<Option<_>>().map(Self)
    }
}

/// The time that a file changed now would get at the least.
#[cfg(target_os = "linux")]
fn file_clock() -> i64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    now.tv_sec * Stamp::SECOND + now.tv_nsec
}

#[cfg(not(target_os = "linux"))]
fn file_clock() -> i64 {
    Stamp::nanos(SystemTime::now())
}
