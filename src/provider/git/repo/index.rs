//! A checkout's index, and whether a file still is what an entry says.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bstr::ByteSlice;
use gix_hash::{Kind, ObjectId};
use gix_index::entry::{Mode, Stat};
use rustc_hash::{FxHashMap, FxHashSet};
use sha1::Digest;

use super::Git;
use crate::sys::fs::{self, Stamp};
use crate::{Result, err};

pub struct Index {
    state: gix_index::State,
    /// Nanoseconds. An entry as new as its index proves nothing.
    written: i64,
}

/// Finds entries, and the folders above them, by path.
pub struct Lookup<'a> {
    pub files: FxHashMap<&'a [u8], usize>,
    pub dirs: FxHashSet<&'a [u8]>,
}

impl Index {
    /// Reads the index of the checkout that `git` is in. A missing one is empty.
    pub fn of(git: &Git, git_dir: &Path, any_id: Option<&str>) -> Result<Self> {
        let sha256 = match any_id {
            Some(id) => id.len() == 64,
            None => git.run(&["rev-parse", "--show-object-format"])? == "sha256",
        };
        Self::read(
            &git_dir.join("index"),
            if sha256 { Kind::Sha256 } else { Kind::Sha1 },
        )
    }

    pub fn read(file: &Path, hash: Kind) -> Result<Self> {
        let Some(stamp) = Stamp::of(file) else {
            return Ok(Self {
                state: gix_index::State::new(hash),
                written: 0,
            });
        };
        let options = gix_index::decode::Options {
            thread_limit: Some(1),
            ..Default::default()
        };
        let index = gix_index::File::at(file, hash, true, options)
            .map_err(|cause| err!(GitFailed, "cannot read {}: {cause}", file.display()))?;
        Ok(Self {
            state: index.into(),
            written: stamp.mtime,
        })
    }

    pub fn entries(&self) -> &[gix_index::Entry] {
        self.state.entries()
    }

    pub fn path(&self, entry: &gix_index::Entry) -> &Path {
        fs::path_from(entry.path(&self.state))
    }

    pub fn lookup(&self) -> Lookup<'_> {
        let mut files =
            FxHashMap::with_capacity_and_hasher(self.entries().len(), rustc_hash::FxBuildHasher);
        let mut dirs = FxHashSet::default();
        for (at, entry) in self.entries().iter().enumerate() {
            let mut path = entry.path(&self.state).as_bytes();
            files.insert(path, at);
            while let Some(slash) = path.rfind_byte(b'/') {
                path = &path[..slash];
                let is_new = dirs.insert(path);
                if !is_new {
                    // The folders above a known one are known too.
                    break;
                }
            }
        }
        Lookup { files, dirs }
    }

    /// The tree that committing the index would give, if the index has that cached.
    pub fn cached_tree(&self) -> Option<String> {
        self.state
            .tree()
            .filter(|tree| tree.num_entries.is_some())
            .map(|tree| tree.id.to_string())
    }

    /// All the trees that the index has cached. Git fails on an index that names one which is gone.
    pub fn cached_trees(&self) -> impl Iterator<Item = String> {
        let mut stack = Vec::from_iter(self.state.tree());
        let all = std::iter::from_fn(move || {
            let tree = stack.pop()?;
            stack.extend(&tree.children);
            Some(tree)
        });
        all.filter(|tree| tree.num_entries.is_some())
            .map(|tree| tree.id.to_string())
    }

    /// Whether the file is as it was when git last looked at it.
    pub fn is_untouched(&self, entry: &gix_index::Entry, stamp: &Stamp) -> bool {
        let seen = Stat {
            dev: 0,
            uid: 0,
            gid: 0,
            ..entry.stat
        };
        seen == stat_of(stamp) && stamp.mtime < self.written
    }
}

/// The parts of a stamp that git keeps, cut to 32 bits as it cuts them.
pub fn stat_of(stamp: &Stamp) -> Stat {
    let time = |nanos: i64| gix_index::entry::stat::Time {
        secs: nanos.div_euclid(Stamp::SECOND) as u32,
        nsecs: nanos.rem_euclid(Stamp::SECOND) as u32,
    };
    Stat {
        mtime: time(stamp.mtime),
        ctime: time(stamp.ctime),
        ino: stamp.inode as u32,
        size: stamp.size as u32,
        ..Stat::default()
    }
}

pub fn has_mode(entry: &gix_index::Entry, stamp: &Stamp) -> bool {
    match entry.mode {
        Mode::SYMLINK => stamp.is_symlink(),
        mode => stamp.is_file() && (mode == Mode::FILE_EXECUTABLE) == (stamp.mode & 0o100 != 0),
    }
}

/// Whether the bytes on disk, unconverted, are the entry's blob.
pub fn has_content(entry: &gix_index::Entry, path: &Path, stamp: &Stamp) -> bool {
    let id = if stamp.is_symlink() {
        path.read_link().and_then(|target| {
            let target = fs::bytes_of(&target);
            blob_id(
                entry.id.kind(),
                target.len() as u64,
                target,
                &mut Vec::new(),
            )
        })
    } else {
        File::open(path)
            .and_then(|file| blob_id(entry.id.kind(), stamp.size, file, &mut Vec::new()))
    };
    id.is_ok_and(|id| id == entry.id)
}

/// How much of a file is in memory at a time.
pub const CHUNK: u64 = 1 << 20;

/// Hashes `size` bytes as git would. Content of up to one [`CHUNK`] is left in `buffer`.
pub fn blob_id(
    kind: Kind,
    size: u64,
    mut content: impl Read,
    buffer: &mut Vec<u8>,
) -> std::io::Result<ObjectId> {
    let mut hasher = Hasher::new(kind);
    hasher.update(format!("blob {size}\0").as_bytes());
    let mut left = size;
    loop {
        buffer.resize(left.min(CHUNK) as usize, 0);
        content.read_exact(buffer)?;
        hasher.update(buffer);
        left -= buffer.len() as u64;
        if left == 0 {
            return Ok(hasher.finish());
        }
    }
}

/// The processor's own SHA instructions, several times faster than git's collision-checking SHA-1.
pub enum Hasher {
    Sha1(sha1::Sha1),
    Sha256(sha2::Sha256),
}

impl Hasher {
    pub fn new(kind: Kind) -> Self {
        if kind == Kind::Sha1 {
            Self::Sha1(sha1::Sha1::new())
        } else {
            Self::Sha256(sha2::Sha256::new())
        }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha1(hasher) => hasher.update(bytes),
            Self::Sha256(hasher) => hasher.update(bytes),
        }
    }

    pub fn finish(self) -> ObjectId {
        match self {
            Self::Sha1(hasher) => ObjectId::from_bytes_or_panic(&hasher.finalize()),
            Self::Sha256(hasher) => ObjectId::from_bytes_or_panic(&hasher.finalize()),
        }
    }
}
