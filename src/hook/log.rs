//! Sends a hook's output to its log as it comes, and to the caller line by line.

use std::fs::File;
use std::io::Write;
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
    file: Option<File>,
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

    /// A log that cannot be written must not fail the hook, least of all one that frees the disk.
    pub fn write(&mut self, stream: Stream, bytes: &[u8]) {
        if self.file.is_none() {
            self.file = fs::append(&self.path).ok();
            if let Some(file) = &mut self.file {
                let _ = writeln!(file, "--- {}", self.source);
            }
        }
        if let Some(file) = &mut self.file {
            let _ = file.write_all(bytes);
        }
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let line = &mut self.unfinished[stream as usize];
            line.extend_from_slice(piece);
            if line.ends_with(b"\n") || line.len() >= LONGEST_LINE {
                self.emit(stream);
            }
        }
    }

    fn emit(&mut self, stream: Stream) {
        let bytes = std::mem::take(&mut self.unfinished[stream as usize]);
        if !bytes.is_empty() {
            let line = self
                .secrets
                .mask(String::from_utf8_lossy(&bytes).trim_end_matches(['\n', '\r']));
            self.cx.emit(Event::Output {
                source: self.source.into(),
                line,
            });
        }
    }
}

impl Drop for Log<'_> {
    fn drop(&mut self) {
        self.emit(Stream::Stdout);
        self.emit(Stream::Stderr);
    }
}
