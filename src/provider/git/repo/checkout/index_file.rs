//! Encodes an index with stat data and a cache tree, as gitformat-index(5) describes.
//!
//! `gix-index` cannot give a new index a cache tree, without which every `git status` reads all trees.

use super::tree::{Dir, File};
use crate::provider::git::repo::index::Hasher;

/// A longer path has its length written as this.
const LONGEST_NAME: usize = 0xfff;
/// Says that a second field of flags follows, which needs version 3.
const EXTENDED: u16 = 0x4000;
const SKIP_WORKTREE: u16 = 0x4000;

pub fn encode(root: &Dir) -> Vec<u8> {
    let mut out = Vec::with_capacity(root.total * 128);
    out.extend(b"DIRC");
    let is_sparse = root.walk().any(|dir| dir.skipped);
    let version: u32 = if is_sparse { 3 } else { 2 };
    out.extend(version.to_be_bytes());
    out.extend((root.total as u32).to_be_bytes());
    entries(root, &mut out);

    let trees = cache_tree(root);
    out.extend(b"TREE");
    out.extend((trees.len() as u32).to_be_bytes());
    out.extend(trees);

    let mut hasher = Hasher::new(root.id.kind());
    hasher.update(&out);
    out.extend(hasher.finish().as_slice());
    out
}

/// The body of the `TREE` extension: each folder's name, counts and tree id.
fn cache_tree(root: &Dir) -> Vec<u8> {
    let mut trees = Vec::<u8>::new();
    for dir in root.walk() {
        // A path ends with a slash, so the name is its last part but one. The root has no name.
        let name = dir.path.rsplit(|byte| *byte == b'/').nth(1);
        trees.extend(name.unwrap_or_default());
        trees.extend(format!("\0{} {}\n", dir.total, dir.dirs.len()).as_bytes());
        trees.extend(dir.id.as_slice());
    }
    trees
}

/// Encodes the entries in and below `dir`. Files and folders are each in order already, and are
/// merged by their paths.
fn entries(dir: &Dir, out: &mut Vec<u8>) {
    let mut files = dir.own_files.iter().peekable();
    for subdir in &dir.dirs {
        while let Some(file) = files.next_if(|file| *file.name < subdir.path[dir.path.len()..]) {
            entry(dir, file, out);
        }
        entries(subdir, out);
    }
    for file in files {
        entry(dir, file, out);
    }
}

fn entry(dir: &Dir, file: &File, out: &mut Vec<u8>) {
    let start = out.len();
    let stat = file.stamp.unwrap_or_default();
    let fields = [
        stat.ctime.secs,
        stat.ctime.nsecs,
        stat.mtime.secs,
        stat.mtime.nsecs,
        stat.dev,
        stat.ino,
        file.mode.bits(),
        stat.uid,
        stat.gid,
        stat.size,
    ];
    for field in fields {
        out.extend_from_slice(&field.to_be_bytes());
    }
    out.extend_from_slice(file.id.as_slice());
    let length = (dir.path.len() + file.name.len()).min(LONGEST_NAME) as u16;
    if dir.skipped {
        out.extend_from_slice(&(length | EXTENDED).to_be_bytes());
        out.extend_from_slice(&SKIP_WORKTREE.to_be_bytes());
    } else {
        out.extend_from_slice(&length.to_be_bytes());
    }
    out.extend_from_slice(&dir.path);
    out.extend_from_slice(&file.name);
    // One to eight NULs end the path and pad the entry.
    out.resize(start + (out.len() - start + 8) / 8 * 8, 0);
}
