//! Reads the object store from many threads.

use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use gix_hash::{Kind, ObjectId};
use gix_object::Find;

use crate::provider::git::repo::Git;
use crate::sys::process::Stream;
use crate::sys::sync::locked;
use crate::{Result, err};

/// A larger object is streamed by git, not held in memory.
const LARGEST_IN_MEMORY: usize = 32 << 20;
/// For all threads together.
const DELTA_CACHE: usize = 64 << 20;

pub struct Objects {
    /// One for each worker, and one for the calling thread.
    readers: Vec<Mutex<Reader>>,
}

struct Reader {
    store: gix_odb::HandleArc,
    buffer: Vec<u8>,
}

pub enum Unread {
    /// Not here, as in a partial clone.
    Absent,
    /// Too large, or in a form that only git reads.
    Refused,
}

impl Objects {
    pub fn open(common: &Path, hash: Kind) -> Option<Self> {
        let options = gix_odb::store::init::Options {
            alloc_limit_bytes: Some(LARGEST_IN_MEMORY),
            current_dir: Some(common.into()),
            ..Default::default()
        };
        let mut store = gix_odb::at_opts(common.join("objects"), hash, None, options)
            .ok()?
            .into_arc()
            .ok()?;
        store.set_pack_cache(|| {
            Box::new(gix_pack::cache::lru::MemoryCappedHashmap::new(
                DELTA_CACHE / rayon::current_num_threads(),
            ))
        });
        let reader = |_| {
            Mutex::new(Reader {
                store: store.clone(),
                buffer: Vec::new(),
            })
        };
        Some(Self {
            readers: (0..=rayon::current_num_threads()).map(reader).collect(),
        })
    }

    pub fn read<T>(
        &self,
        id: ObjectId,
        kind: gix_object::Kind,
        use_it: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Unread> {
        let thread = match rayon::current_thread_index() {
            Some(worker) => worker + 1,
            None => 0,
        };
        let reader = &self.readers[thread % self.readers.len()];
        let Reader { store, buffer } = &mut *locked(reader);
        match store.try_find(&id, buffer) {
            Ok(Some(object)) if object.kind == kind => Ok(use_it(object.data)),
            Ok(None) => Err(Unread::Absent),
            _ => Err(Unread::Refused),
        }
    }

    pub fn tree_of(&self, commit: ObjectId) -> Option<ObjectId> {
        let tree_in_first_line = |data: &[u8]| {
            let rest = data.strip_prefix(b"tree ")?;
            let hex = rest.get(..commit.kind().len_in_hex())?;
            ObjectId::from_hex(hex).ok()
        };
        self.read(commit, gix_object::Kind::Commit, tree_in_first_line)
            .ok()?
    }
}

/// Makes git stream large blobs, and map little of a pack at a time.
pub fn streaming<'a>(git: &Git<'a>) -> Git<'a> {
    git.config("core.bigFileThreshold=8m")
        .config("core.packedGitWindowSize=16m")
        .config("core.packedGitLimit=128m")
}

pub fn stream_blob(git: &Git, id: ObjectId, mut file: &std::fs::File) -> Result<()> {
    let process = streaming(git).config("core.packedGitLimit=32m").process(&[
        "cat-file",
        "blob",
        &id.to_string(),
    ])?;
    let exit = process.stream(&mut |stream, bytes| match stream {
        Stream::Stdout => Ok(file.write_all(bytes)?),
        Stream::Stderr => Ok(()),
    })?;
    if exit.success() {
        Ok(())
    } else {
        Err(err!(GitFailed, "git cannot read the blob {id}").hint("Run `git fsck`."))
    }
}
