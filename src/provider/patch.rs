//! Patches in git's format, in which every provider reports changes.

use std::io::Write;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Result, text};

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

impl Diff {
    /// Collects at most `limit` bytes of the patch that `write` writes.
    pub(crate) fn collect(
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

/// Counts a patch as it streams past, and passes on its first bytes.
pub struct Tally<W> {
    pub stat: DiffStat,
    /// The patch moves a submodule to another commit, which applying it would not do.
    pub moves_submodule: bool,
    out: W,
    /// How many more bytes `out` gets.
    room: usize,
    truncated: bool,
    /// The first bytes of the current line, which say what it is.
    line_start: Vec<u8>,
    in_hunk: bool,
}

const FILE_HEADER: &[u8] = b"diff --git ";

/// An `index` line with two SHA-256 ids and a mode fits into this.
const LONGEST_MODE_LINE: usize = 160;

/// Whether a line of a file's header gives it the mode of a submodule.
fn names_a_submodule(line: &[u8]) -> bool {
    let starts = ["index ", "new file mode ", "deleted file mode "];
    line.ends_with(b" 160000\n")
        && starts
            .iter()
            .any(|start| line.starts_with(start.as_bytes()))
}

impl<W: Write> Tally<W> {
    pub fn new(out: W, room: usize) -> Self {
        Self {
            stat: DiffStat::default(),
            moves_submodule: false,
            out,
            room,
            truncated: false,
            line_start: Vec::new(),
            in_hunk: false,
        }
    }

    fn count_line(&mut self) {
        match self.line_start.as_slice() {
            line if line.starts_with(FILE_HEADER) => {
                self.stat.files += 1;
                self.in_hunk = false;
            }
            line if !self.in_hunk && names_a_submodule(line) => self.moves_submodule = true,
            [b'@', b'@', ..] => self.in_hunk = true,
            [b'+', ..] if self.in_hunk => self.stat.insertions += 1,
            [b'-', ..] if self.in_hunk => self.stat.deletions += 1,
            _ => {}
        }
        self.line_start.clear();
    }
}

impl<W: Write> Write for Tally<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let wanted = LONGEST_MODE_LINE - self.line_start.len();
            self.line_start.extend(piece.iter().take(wanted));
            if piece.ends_with(b"\n") {
                self.count_line();
            }
        }
        let passed = bytes.len().min(self.room);
        self.room -= passed;
        self.truncated |= passed < bytes.len();
        self.out.write_all(&bytes[..passed])?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.out.flush()
    }
}

/// A changed file that a patch leaves out. Git would hold it in memory three times over.
#[derive(Clone, Debug)]
pub struct LargeFile {
    pub path: PathBuf,
    pub original: Original,
}

/// What a large file was before the worktree changed it.
#[derive(Clone, Debug)]
pub enum Original {
    Absent,
    /// The git object with this id.
    Blob(String),
    /// The content of this file.
    File(PathBuf),
}

impl LargeFile {
    /// A file is large if it has, or had, more bytes than this.
    pub const LIMIT: u64 = 32 << 20;

    /// Ends a patch with an entry that names the file. `git apply` refuses it, and so loses nothing unseen.
    pub(crate) fn write_entry(&self, out: &mut dyn Write) -> Result<()> {
        let name = text::printable(&self.path.to_string_lossy());
        writeln!(out, "diff --git a/{name} b/{name}")?;
        writeln!(out, "index 0000000..0000000")?;
        Ok(writeln!(out, "Binary files a/{name} and b/{name} differ")?)
    }
}
