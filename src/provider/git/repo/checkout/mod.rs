//! The tuned checkout: the files, modes and index of `git worktree add`, written in parallel.
//!
//! It writes only what it can prove git would write byte for byte. A file that git might convert
//! gets an index entry without stat data, for `git reset` to fill in; for anything else unusual it
//! declines, and git does the whole job.

mod attributes;
mod cone;
mod index_file;
mod objects;
mod source;
mod tree;
mod write;

use std::path::Path;
use std::time::SystemTime;

use attributes::Outside;
pub use cone::Cone;
use gix_hash::{Kind, ObjectId};
use gix_ref::packed::Buffer;
use objects::Objects;
use source::Source;
use tree::Dir;

use super::{Config, Git, Index, Layout};
use crate::sys::fs::{self, Stamp};
use crate::{Context, Method, Result};

/// The repository's set-up, once it is known to allow the tuned checkout.
pub struct Tuned<'a> {
    layout: &'a Layout,
    outside: Outside,
    cone: Cone,
    cx: &'a Context,
}

pub struct Target<'a> {
    pub dir: &'a Path,
    pub index: &'a Path,
    /// Where to remember which of the main checkout's files were proven to be which blobs.
    pub proofs: &'a Path,
}

pub struct Written {
    pub method: Method,
    /// Some files are left for [`finish_with_git`].
    pub incomplete: bool,
    /// The time that the new files were given, in nanoseconds.
    pub dated: i64,
}

impl<'a> Tuned<'a> {
    /// Checks the repository's set-up. Returns `None` where config makes git write something other
    /// than the blobs as they are.
    pub fn new(layout: &'a Layout, config: &Config, cone: Cone, cx: &'a Context) -> Option<Self> {
        if !writes_plain_blobs(config, &cone, cx) || has_replacements(layout, config, cx) {
            return None;
        }
        Some(Self {
            layout,
            outside: Outside::read(layout, config, cx)?,
            cone,
            cx,
        })
    }

    /// Changes whenever the same commit would be checked out differently.
    pub fn fingerprint(&self) -> String {
        self.outside.fingerprint()
    }

    /// The tree of a commit, if it can be read.
    pub fn tree_of(&self, commit: &str) -> Option<String> {
        let (objects, commit) = self.open(commit)?;
        Some(objects.tree_of(commit)?.to_string())
    }

    /// Brings `target.dir` to `commit`: from nothing, or from what `target.index` says is there.
    /// After `None`, whatever is in the directory must be cleared before git takes over.
    pub fn write(&self, commit: &str, target: &Target) -> Result<Option<Written>> {
        let Some((objects, commit)) = self.open(commit) else {
            return Ok(None);
        };
        let Some(mut root) = Dir::read(&objects, commit, &self.outside, &self.cone) else {
            return Ok(None);
        };
        self.cx.step("trees read");
        if fs::exists(target.index) {
            let old_index = Index::read(target.index, commit.kind())?;
            write::reuse(&mut root, &old_index, target.dir)?;
        }
        let source = Source::open(&self.layout.main_checkout(), &root, target);
        // A file as new as its index is "racy", and the first `git status` would read it again.
        let dated = Stamp::nanos(SystemTime::now()) - Stamp::SECOND - Stamp::SECOND / 20;
        let git = Git::new(&self.layout.dir, self.cx);
        let Some(method) = write::files(
            &mut root,
            target.dir,
            &objects,
            source.as_ref(),
            dated,
            &git,
        )?
        else {
            return Ok(None);
        };
        self.cx.step("files written");
        if let Some(source) = source {
            source.save_proofs(&root);
        }
        fs_err::write(target.index, index_file::encode(&root))?;
        // An index that a power cut has emptied would stop `git gc` for the whole repository.
        fs::write_out(target.index)?;
        let incomplete = root
            .files()
            .any(|file| file.stamp.is_none() && !file.is_submodule());
        Ok(Some(Written {
            method,
            incomplete,
            dated,
        }))
    }

    fn open(&self, commit: &str) -> Option<(Objects, ObjectId)> {
        let commit = ObjectId::from_hex(commit.as_bytes()).ok()?;
        Some((Objects::open(&self.layout.common, commit.kind())?, commit))
    }
}

/// Does what `git worktree add` does, which writes every file that is not yet as the index says.
pub fn finish_with_git(git: &Git, config: &Config) -> Result<()> {
    let git = if config.get("checkout.workers").is_none() {
        git.config("checkout.workers=0")
    } else {
        git.clone()
    };
    objects::streaming(&git.durably()).run(&[
        "reset",
        "--hard",
        "--quiet",
        "--no-recurse-submodules",
    ])?;
    Ok(())
}

/// Whether no setting makes git convert files, or choose other files than those in the cone.
fn writes_plain_blobs(config: &Config, cone: &Cone, cx: &Context) -> bool {
    let is_on = |key| config.flag(key) == Some(true);
    let chooses_other_files = if cone.is_everything() {
        is_on("core.sparsecheckout")
    } else {
        is_on("core.ignorecase") || is_on("index.sparse")
    };
    let converts_line_ends = is_on("core.autocrlf")
        || config
            .get("core.eol")
            .is_some_and(|eol| eol.eq_ignore_ascii_case("crlf"));
    let has_other_attributes =
        config.get("attr.tree").is_some() || cx.var("GIT_ATTR_SOURCE").is_some();
    !chooses_other_files
        && !converts_line_ends
        && !has_other_attributes
        && !is_on("core.ignorestat")
        && config.flag("core.symlinks") != Some(false)
}

/// Whether the repository may have refs of `git replace`, which make an id stand for another object.
fn has_replacements(layout: &Layout, config: &Config, cx: &Context) -> bool {
    const PREFIX: &str = "refs/replace/";
    if layout.uses_reftable() {
        let found = Git::new(&layout.dir, cx).run(&["for-each-ref", "--count=1", PREFIX]);
        return !found.is_ok_and(|found| found.is_empty());
    }
    let hash = if config.get("extensions.objectformat") == Some("sha256") {
        Kind::Sha256
    } else {
        Kind::Sha1
    };
    let file = layout.common.join("packed-refs");
    let read_up_to = 32 << 10;
    // By a binary search, since there may be megabytes of them.
    let has_none_packed = |packed: Buffer| {
        packed
            .iter_prefixed(PREFIX.into())
            .is_ok_and(|mut found| found.next().is_none())
    };
    let has_loose = !fs::is_vacant(&layout.common.join(PREFIX));
    if has_loose {
        return true;
    }
    fs::exists(&file) && !Buffer::open(file, read_up_to, hash).is_ok_and(has_none_packed)
}

impl Written {
    /// The time of the new files. No file that was written is older.
    pub fn sources_dated(&self) -> std::time::SystemTime {
        std::time::SystemTime::UNIX_EPOCH + std::time::Duration::from_nanos(self.dated as u64)
    }
}
