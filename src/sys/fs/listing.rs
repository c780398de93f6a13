//! A folder's entries with enough of their metadata to tell later what has changed.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use rustix::fs::{FileType, Stat};

use super::{Entry, bytes_of, path_from, walk};
use crate::Result;

const NANOS: i64 = 1_000_000_000;

/// One state of a file. Nobody can set `ctime`, so equal stamps mean equal content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    /// Nanoseconds since 1970.
    pub mtime: i64,
    pub ctime: i64,
}

impl From<&Stat> for Stamp {
    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between platforms"
    )]
    fn from(stat: &Stat) -> Self {
        let nanos = |seconds: i64, rest| seconds.saturating_mul(NANOS).saturating_add(rest);
        Self {
            mode: stat.st_mode as u32,
            size: stat.st_size as u64,
            inode: stat.st_ino as u64,
            mtime: nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            ctime: nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }
}

impl Stamp {
    pub const SECOND: i64 = NANOS;

    /// The entry itself, not what a link points at.
    pub fn of(path: &Path) -> Option<Self> {
        rustix::fs::lstat(path).ok().as_ref().map(Self::from)
    }

    pub fn of_open(file: &std::fs::File) -> std::io::Result<Self> {
        Ok(Self::from(&rustix::fs::fstat(file)?))
    }

    pub fn nanos(time: SystemTime) -> i64 {
        time.duration_since(SystemTime::UNIX_EPOCH)
            .map_or(0, |since| since.as_nanos() as i64)
    }

    fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }

    pub fn is_dir(&self) -> bool {
        self.kind() == FileType::Directory
    }

    pub fn is_file(&self) -> bool {
        self.kind() == FileType::RegularFile
    }

    pub fn is_symlink(&self) -> bool {
        self.kind() == FileType::Symlink
    }

    /// By size and time, which are all that a faithful copy keeps.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        (self.size, self.mtime) == (other.size, other.mtime)
    }

    /// A folder's times follow its entries, which are compared on their own.
    fn matches(&self, other: &Self) -> bool {
        if self.is_dir() {
            self.mode == other.mode
        } else {
            self == other
        }
    }
}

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
    now.tv_sec * NANOS + now.tv_nsec
}

#[cfg(not(target_os = "linux"))]
fn file_clock() -> i64 {
    Stamp::nanos(SystemTime::now())
}
