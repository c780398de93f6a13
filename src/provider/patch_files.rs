//! A patch as a list of files, so that one large file need not hide the others.

use std::io::Write;

use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::Result;

/// Of a longer line, only the start counts, and is shown.
const LONGEST_LINE: usize = 1 << 14;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangedFile {
    pub path: String,
    pub change: Change,
    /// Its earlier path, if it was renamed.
    pub former_path: Option<String>,
    pub binary: bool,
    pub insertions: usize,
    pub deletions: usize,
    /// Changes whenever its part of the patch does.
    pub digest: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Deleted,
    Renamed,
    /// Its mode has changed, and perhaps its content.
    Mode,
    #[default]
    Modified,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct FileDiffs {
    pub files: Vec<ChangedFile>,
    /// The hunks of the one file that was asked for.
    pub hunks: String,
    pub truncated: bool,
}

impl FileDiffs {
    /// Lists the files of the patch that `write` writes, with at most `limit` bytes of the hunks of `wanted`.
    pub(crate) fn collect(
        wanted: Option<&str>,
        limit: usize,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<Self> {
        let mut splitter = Splitter {
            wanted,
            limit,
            ..Splitter::default()
        };
        write(&mut splitter)?;
        splitter.end_file();
        Ok(splitter.result)
    }
}

#[derive(Default)]
struct Splitter<'a> {
    wanted: Option<&'a str>,
    limit: usize,
    result: FileDiffs,
    file: Option<ChangedFile>,
    digest: Xxh3,
    in_hunk: bool,
    line: Vec<u8>,
}

impl Splitter<'_> {
    fn end_file(&mut self) {
        if let Some(mut file) = self.file.take() {
            file.digest = format!("{:x}", self.digest.digest());
            self.result.files.push(file);
        }
        self.digest.reset();
        self.in_hunk = false;
    }

    fn read_line(&mut self, line: &[u8]) {
        if let Some(names) = line.strip_prefix(b"diff --git ") {
            self.end_file();
            let path = second_name(names);
            self.file = Some(ChangedFile {
                path,
                ..ChangedFile::default()
            });
        }
        let Some(file) = &mut self.file else {
            return;
        };
        self.in_hunk |= line.starts_with(b"@@");
        if !self.in_hunk {
            return read_header(line, file);
        }
        file.insertions += usize::from(line.starts_with(b"+"));
        file.deletions += usize::from(line.starts_with(b"-"));
        if self.wanted == Some(&file.path) {
            self.result.truncated |= self.result.hunks.len() + line.len() >= self.limit;
            if !self.result.truncated {
                self.result.hunks += &line.to_str_lossy();
                self.result.hunks.push('\n');
            }
        }
    }
}

fn read_header(line: &[u8], file: &mut ChangedFile) {
    if let Some(name) = line.strip_prefix(b"rename from ") {
        file.change = Change::Renamed;
        file.former_path = Some(unquoted(name));
    } else if let Some(name) = line
        .strip_prefix(b"rename to ")
        .or(line.strip_prefix(b"copy to "))
    {
        file.path = unquoted(name);
    } else if line.starts_with(b"new file mode ") {
        file.change = Change::Added;
    } else if line.starts_with(b"deleted file mode ") {
        file.change = Change::Deleted;
    } else if line.starts_with(b"new mode ") {
        file.change = Change::Mode;
    } else if line.starts_with(b"GIT binary patch") || line.starts_with(b"Binary file") {
        file.binary = true;
    }
}

/// The path in `a/PATH b/PATH`. Either may hold spaces, but both are as long, unless a further line names the new one.
fn second_name(names: &[u8]) -> String {
    let name = unquoted(names.get(names.len() / 2 + 1..).unwrap_or_default());
    name.split_once('/')
        .map_or(name.as_str(), |(_, path)| path)
        .into()
}

fn unquoted(name: &[u8]) -> String {
    match gix_quote::ansi_c::undo(name.as_bstr()) {
        Ok((name, _)) => name.to_string(),
        Err(_) => name.to_str_lossy().into(),
    }
}

impl Write for Splitter<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let text = piece.strip_suffix(b"\n");
            let room = LONGEST_LINE - self.line.len();
            self.line.extend(text.unwrap_or(piece).iter().take(room));
            if text.is_some() {
                let line = std::mem::take(&mut self.line);
                self.read_line(&line);
                self.digest.update(&line);
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
