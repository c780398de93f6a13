//! Sends a hook's output to its log and to the caller, line by line and with its secrets hidden.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::sys::fs;
use crate::sys::process::Stream;
use crate::text::Secrets;
use crate::{Checkout, Context, Event, Result};

/// A longer line is passed on in pieces, which keeps memory bounded.
const LONGEST_LINE: usize = 1 << 16;

pub struct Log<'a> {
    path: PathBuf,
    /// Opened at the first output, as most hooks print nothing.
    file: Option<BufWriter<File>>,
    source: &'a str,
    unfinished: [Vec<u8>; 2],
    secrets: Secrets,
    cx: &'a Context,
}

impl<'a> Log<'a> {
    pub fn of(
        checkout: &Checkout,
        source: &'a str,
        secrets: Secrets,
        cx: &'a Context,
    ) -> Result<Self> {
        let path = super::log_dir(checkout, cx)?.join("hooks.log");
        Ok(Self {
            path,
            file: None,
            source,
            unfinished: Default::default(),
            secrets,
            cx,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&mut self, stream: Stream, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let line = &mut self.unfinished[stream as usize];
            line.extend_from_slice(piece);
            if line.ends_with(b"\n") || line.len() >= LONGEST_LINE {
                self.emit(stream);
            }
        }
        if let Some(file) = &mut self.file {
            let _ = file.flush();
        }
    }

    fn emit(&mut self, stream: Stream) {
        let bytes = std::mem::take(&mut self.unfinished[stream as usize]);
        if bytes.is_empty() {
            return;
        }
        let masked = self.secrets.mask(&String::from_utf8_lossy(&bytes));
        self.store(&masked);
        self.cx.emit(Event::Output {
            source: self.source.into(),
            line: masked.trim_end_matches(['\n', '\r']).into(),
        });
    }

    /// A log that cannot be written must not fail the hook, least of all one that frees the disk.
    fn store(&mut self, text: &str) {
        if self.file.is_none() {
            self.file = fs::append(&self.path).ok().map(BufWriter::new);
            if let Some(file) = &mut self.file {
                let _ = writeln!(file, "--- {}", self.source);
            }
        }
        if let Some(file) = &mut self.file {
            let _ = file.write_all(text.as_bytes());
        }
    }
}

impl Drop for Log<'_> {
    fn drop(&mut self) {
        self.emit(Stream::Stdout);
        self.emit(Stream::Stderr);
    }
}
