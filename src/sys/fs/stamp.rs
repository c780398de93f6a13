//! What the filesystem says of a file, by which a change to it shows.

use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{FileType, Stat};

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
    pub(super) fn matches(&self, other: &Self) -> bool {
        if self.is_dir() {
            self.mode == other.mode
        } else {
            self == other
        }
    }
}
