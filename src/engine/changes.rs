//! `diff` and `apply`: a worktree's changes since its baseline, committed or not.

use std::io::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::show::{not_ready, state_of};
use crate::error::err;
use crate::git::{self, Git};
use crate::model::State;
use crate::{Result, fs, store};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DiffStat {
    pub files: usize,
    pub insertions: usize,
    pub deletions: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    /// Of the whole patch, even if that is cut.
    #[serde(flatten)]
    pub stat: DiffStat,
    pub patch: String,
    pub truncated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub name: String,
    #[serde(flatten)]
    pub stat: DiffStat,
}

/// Counts a patch as it streams past, and passes on its first `room` bytes.
struct Tally<W> {
    out: W,
    room: usize,
    truncated: bool,
    stat: DiffStat,
    /// The first bytes of the current line, which say what it is.
    line: Vec<u8>,
    in_hunk: bool,
    has_gitlink: bool,
}

impl<W: Write> Tally<W> {
    const FILE_HEADER: &'static [u8] = b"diff --git ";

    fn new(out: W, room: usize) -> Self {
        Self {
            out,
            room,
            truncated: false,
            stat: DiffStat::default(),
            line: Vec::new(),
            in_hunk: false,
            has_gitlink: false,
        }
    }

    fn count_line(&mut self) {
        match self.line.as_slice() {
            Self::FILE_HEADER => (self.stat.files, self.in_hunk) = (self.stat.files + 1, false),
            b"+Subproject" | b"-Subproject" if self.in_hunk => self.has_gitlink = true,
            [b'@', b'@', ..] => self.in_hunk = true,
            [b'+', ..] if self.in_hunk => self.stat.insertions += 1,
            [b'-', ..] if self.in_hunk => self.stat.deletions += 1,
            _ => {}
        }
        self.line.clear();
    }
}

impl<W: Write> Write for Tally<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line
                .extend(piece.iter().take(Self::FILE_HEADER.len() - self.line.len()));
            if piece.ends_with(b"\n") {
                self.count_line();
            }
        }
        let passed = bytes.len().min(self.room);
        (self.room, self.truncated) = (self.room - passed, self.truncated || passed < bytes.len());
        self.out.write_all(&bytes[..passed]).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.out.flush()
    }
}

impl Diff {
    /// Collects at most `limit` bytes of what `write` writes.
    pub(super) fn collect(
        limit: usize,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<Self> {
        let mut tally = Tally::new(Vec::new(), limit);
        write(&mut tally)?;
        Ok(Self {
            stat: tally.stat,
            patch: String::from_utf8_lossy(&tally.out).into(),
            truncated: tally.truncated,
        })
    }
}

impl Engine {
    /// Streams the changes as a patch. The worktree's index is not touched.
    pub fn write_diff(&self, target: &str, out: &mut dyn Write) -> Result<()> {
        let record = self.get(target)?;
        if !matches!(
            state_of(&record),
            State::Ready | State::Failed | State::Left
        ) {
            return Err(not_ready(&record));
        }
        self.provider_to_look_at(&record)?.write_diff(
            &record.checkout,
            &record.placed,
            out,
            &self.cx,
        )
    }

    /// The changes, with the patch cut at `limit` bytes.
    pub fn diff(&self, target: &str, limit: usize) -> Result<Diff> {
        Diff::collect(limit, |out| self.write_diff(target, out))
    }

    /// Brings the changes into the main checkout's files: wholly or, on a conflict, not at all.
    pub fn apply(&self, target: &str) -> Result<Applied> {
        let record = self.get(target)?;
        self.project.require_main_checkout()?;
        let name = record.checkout.name.to_string();
        let scratch = fs::scratch_dir()?;
        let patch = scratch.path().join("patch");
        let mut tally = Tally::new(fs_err::File::create(&patch)?, usize::MAX);
        self.write_diff(target, &mut tally)?;

        let unsaved = self.work_of(&record).unsaved;
        let files = || {
            unsaved
                .files
                .iter()
                .map(|file| record.checkout.path.join(file))
        };
        // Git leaves out a file that it cannot read.
        files()
            .filter(|file| fs::Stamp::of(file).is_some_and(|stamp| stamp.is_file()))
            .try_for_each(|file| fs_err::File::open(file).map(drop))?;
        if tally.has_gitlink
            || unsaved.other.iter().any(|other| {
                ["the submodule ", "the external "]
                    .iter()
                    .any(|kind| other.starts_with(kind))
            })
            || files().any(|file| fs::is_real_dir(&file) && fs::exists(&file.join(".git")))
        {
            return Err(err!(
                Conflict,
                "`{name}` has changes in a submodule, an external or a nested repository, which no patch can hold"
            )
            .hint("Push those from inside it, and merge the worktree's branch."));
        }
        if patch.metadata()?.len() > 0 {
            let _one_at_a_time = self.store.lock("apply", &self.cx)?;
            let memory = store::data_dir(&record.checkout.id, &self.cx)?.join("applied");
            git::apply(
                &Git::new(&self.project.root, &self.cx.uninterruptible()),
                &patch,
                &memory,
            )?;
        }
        Ok(Applied {
            name,
            stat: tally.stat,
        })
    }
}
