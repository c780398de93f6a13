//! The output of a worktree's hooks and services.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::engine::Engine;
use super::environment::Environment;
use crate::sys::fs;
use crate::text::{self, Secrets};
use crate::{Context, Result, hook, store};

/// A longer line is passed on in pieces.
const LONGEST_LINE: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct LogFile {
    /// `hooks`, or a service's name.
    pub name: String,
    path: PathBuf,
    secrets: Secrets,
}

impl Engine {
    pub fn logs(&self, target: &str) -> Result<Vec<LogFile>> {
        let record = self.records().get(target)?;
        let secrets = Environment::of(self, &record).secrets();
        let files = fs::children(&hook::log_dir(&record.checkout, &self.cx)?)?;
        Ok(files
            .into_iter()
            .map(|file| LogFile::at(file, secrets.clone()))
            .collect())
    }
}

/// The secret values of the worktree at exactly this path, if there is one.
pub(crate) fn secrets_at(path: &Path, cx: &Context) -> Result<Secrets> {
    match store::record_at(&cx.state_dir()?, path) {
        Ok(Some(record)) => Ok(Secrets::among(&record.all_env())),
        _ => Ok(Secrets::default()),
    }
}

impl LogFile {
    pub(crate) fn at(path: PathBuf, secrets: Secrets) -> Self {
        let name = path
            .file_prefix()
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        Self {
            name,
            path,
            secrets,
        }
    }

    /// About the last `limit` bytes, as plain text.
    pub fn tail(&self, limit: u64) -> Result<String> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes, Some(limit))?;
        Ok(text::strip_colour(&String::from_utf8_lossy(&bytes)))
    }

    pub fn has_grown_past(&self, position: u64) -> bool {
        fs::Stamp::of(&self.path).is_some_and(|stamp| stamp.size > position)
    }

    /// Writes the whole lines from a position on, with passwords masked. Returns the position after them.
    pub fn write_from(&self, start: u64, out: &mut dyn Write) -> Result<u64> {
        let mut file = fs_err::File::open(&self.path)?;
        file.seek(SeekFrom::Start(start))?;
        let mut reader = BufReader::new(file);
        let mut position = start;
        loop {
            let line = next_line(&mut reader)?;
            if !line.ends_with(b"\n") && (line.len() as u64) < LONGEST_LINE {
                return Ok(position);
            }
            self.write_masked(&line, out)?;
            position += line.len() as u64;
        }
    }

    fn write_masked(&self, line: &[u8], out: &mut dyn Write) -> Result<()> {
        let masked = self.secrets.mask(&String::from_utf8_lossy(line));
        Ok(out.write_all(masked.as_bytes())?)
    }

    /// Writes the log with passwords masked, or only about its last `limit` bytes.
    pub fn write_to(&self, out: &mut dyn Write, limit: Option<u64>) -> Result<()> {
        let mut file = fs_err::File::open(&self.path)?;
        let size = file.metadata()?.len();
        let start = size.saturating_sub(limit.unwrap_or(size));
        file.seek(SeekFrom::Start(start))?;
        let mut reader = BufReader::new(file);
        if start > 0 {
            // A line that is cut may be cut inside a password.
            reader.skip_until(b'\n')?;
        }
        loop {
            let line = next_line(&mut reader)?;
            if line.is_empty() {
                return Ok(());
            }
            self.write_masked(&line, out)?;
        }
    }
}

fn next_line(reader: &mut impl BufRead) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    reader.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
    Ok(line)
}
