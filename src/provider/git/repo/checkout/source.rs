//! The main checkout as a source of file data, which is faster than unpacking and can be shared.
//!
//! Its index is not believed: a filter or a line-end setting that has since been removed leaves
//! files that git calls clean and that are not the blob. A file is used once its bytes have hashed
//! to the blob's id.
//!
//! That proof is remembered as a far quicker hash of the same bytes. A file's stamp would not do: a
//! write through a mapping that is already dirty changes none of its times. Only a reflink goes by the
//! stamp, since it flushes the file, after which the next write changes the times again.

use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustc_hash::FxHashSet;
use rustix::fs::{CWD, Mode, OFlags, openat};

use xxhash_rust::xxh3::Xxh3Default;

use super::Target;
use super::tree::{self, Dir};
use crate::provider::git::repo::index::{CHUNK, Hasher as BlobHasher, blob_id};
use crate::sys::fs::{self, Cloner, Lock, Stamp};

/// Files tried to tell whether the main checkout is in the page cache.
const SAMPLE: usize = 16;
/// Fewer new proofs than this take less time to make again than to store.
const WORTH_SAVING: usize = 64;

pub struct Source {
    root: OwnedFd,
    proofs: FxHashSet<u64>,
    proofs_file: PathBuf,
    cloner: Cloner,
    pub shares_data: bool,
    opened: i64,
}

impl Source {
    /// Opens the main checkout as a source. Returns `None` where the object store is faster:
    /// reading many small files from disk is slow.
    pub fn open(root: &Path, tree: &Dir, target: &Target) -> Option<Self> {
        let root = fs::open_dir(CWD, root).ok()?;
        let pending = || tree.files_in_dirs().filter(|(_, file)| file.is_pending());
        let count = pending().count();
        let stride = count.div_ceil(SAMPLE).max(1);
        let sample = pending().skip(fastrand::usize(..stride)).step_by(stride);
        let mut files = sample
            .filter_map(|(dir, file)| open_file(&open_dir(&root, dir)?, file))
            .peekable();

        let cloner = Cloner::default();
        let (first_file, _) = files.peek()?;
        let shares_data = cloner.reflink(first_file, &tempfile::tempfile_in(target.dir).ok()?);
        if !shares_data {
            let mut uncached = files.filter(|(file, _)| !fs::is_cached(file));
            let too_many_are_uncached = uncached.nth(SAMPLE / 4).is_some();
            if too_many_are_uncached {
                return None;
            }
        }
        let stored = if count >= WORTH_SAVING {
            std::fs::read(target.proofs).unwrap_or_default()
        } else {
            Vec::new()
        };
        let (encoded_proofs, _) = stored.as_chunks();
        let proofs = encoded_proofs.iter().copied().map(u64::from_le_bytes);
        Some(Self {
            root,
            proofs: proofs.collect(),
            proofs_file: target.proofs.into(),
            cloner,
            shares_data,
            opened: Stamp::nanos(SystemTime::now()),
        })
    }

    pub fn dir(&self, dir: &Dir) -> Option<OwnedFd> {
        open_dir(&self.root, dir)
    }

    /// Fills `target` with the blob if the main checkout has it, and otherwise leaves it empty.
    pub fn fill(
        &self,
        dir: &OwnedFd,
        entry: &mut tree::File,
        mut target: &File,
        buffer: &mut Vec<u8>,
    ) -> io::Result<bool> {
        let Some((mut source, stamp)) = open_file(dir, entry) else {
            return Ok(false);
        };
        entry.proof = if self.shares_data
            && self.is_settled(&stamp)
            && self.cloner.reflink(&source, target)
        {
            self.prove_clone(entry, &source, stamp, buffer)?
        } else {
            self.copy_and_prove(entry, &mut source, target, stamp.size, buffer)?
        };
        if entry.proof.is_none() {
            target.set_len(0)?;
            target.rewind()?;
        }
        Ok(entry.proof.is_some())
    }

    /// Returns the proof that a file which has just been reflinked is the blob, if it is.
    fn prove_clone(
        &self,
        entry: &tree::File,
        source: &File,
        stamp: Stamp,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Option<u64>> {
        let mut hasher = Xxh3Default::new();
        ("reflink", entry.id.as_slice(), stamp).hash(&mut hasher);
        let proof = hasher.finish();
        let is_blob = self.proofs.contains(&proof)
            || blob_id(entry.id.kind(), stamp.size, source, buffer).is_ok_and(|id| id == entry.id);
        let is_unchanged = Stamp::of_open(source)? == stamp;
        Ok((is_blob && is_unchanged).then_some(proof))
    }

    /// Copies a file, and returns the proof that the copied bytes are the blob, if they are.
    fn copy_and_prove(
        &self,
        entry: &tree::File,
        source: &mut File,
        mut target: &File,
        size: u64,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Option<u64>> {
        let mut proof = Xxh3Default::new();
        proof.update(entry.id.as_slice());
        let mut blob = BlobHasher::new(entry.id.kind());
        blob.update(format!("blob {size}\0").as_bytes());

        // A large file cannot wait in memory until it is known whether it needs git's hash.
        let is_large = size > CHUNK;
        let mut left = size;
        loop {
            buffer.resize(left.min(CHUNK) as usize, 0);
            if source.read_exact(buffer).is_err() {
                return Ok(None);
            }
            proof.update(buffer);
            if is_large {
                blob.update(buffer);
            }
            target.write_all(buffer)?;
            left -= buffer.len() as u64;
            if left == 0 {
                break;
            }
        }
        let proof = proof.digest();
        if self.proofs.contains(&proof) {
            return Ok(Some(proof));
        }
        if !is_large {
            blob.update(buffer);
        }
        Ok((blob.finish() == entry.id).then_some(proof))
    }

    /// A stamp vouches for content only once the file clock has moved on from it.
    fn is_settled(&self, stamp: &Stamp) -> bool {
        let whole_seconds_only = stamp.ctime % Stamp::SECOND == 0;
        let margin = if whole_seconds_only {
            3 * Stamp::SECOND
        } else {
            Stamp::SECOND / 20
        };
        stamp.ctime < self.opened - margin
    }

    /// Stores the proofs for later checkouts. They are only a cache, so a failure costs only time.
    pub fn save_proofs(&self, tree: &Dir) {
        let used = || tree.files().filter_map(|file| file.proof);
        let new_proofs = used().filter(|proof| !self.proofs.contains(proof));
        if new_proofs.count() >= WORTH_SAVING
            && let Ok(Some(_lock)) = Lock::try_acquire(&self.proofs_file.with_extension("lock"))
        {
            let kept: FxHashSet<u64> = used()
                .chain(self.proofs.iter().copied().take(tree.total))
                .collect();
            let bytes: Vec<u8> = kept.into_iter().flat_map(u64::to_le_bytes).collect();
            let _ = fs::replace(&self.proofs_file, &bytes);
        }
    }
}

fn open_dir(root: &OwnedFd, dir: &Dir) -> Option<OwnedFd> {
    fs::open_dir(root, fs::path_from(&dir.path)).ok()
}

fn open_file(dir: &OwnedFd, entry: &tree::File) -> Option<(File, Stamp)> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(openat(dir, &*entry.name, flags, Mode::empty()).ok()?);
    let stamp = Stamp::of_open(&file).ok()?;
    stamp.is_file().then_some((file, stamp))
}
