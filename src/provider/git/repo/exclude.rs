//! Keeps what ramet adds to a checkout out of `git status` and out of commits.

use std::io::Write;

use bstr::ByteSlice;

use super::Layout;
use crate::Result;
use crate::sys::fs;

pub fn has(layout: &Layout, line: &[u8]) -> Result<bool> {
    Ok(fs::read(&layout.common.join("info/exclude"))?
        .unwrap_or_default()
        .lines()
        .any(|known| known == line))
}

/// Adds the lines that it lacks to the repository's `info/exclude`.
pub fn add(layout: &Layout, lines: &[Vec<u8>]) -> Result<()> {
    let path = layout.common.join("info/exclude");
    let missing = || -> Result<Vec<u8>> {
        let present = fs::read(&path)?.unwrap_or_default();
        let missing = lines
            .iter()
            .filter(|line| !present.lines().any(|known| known == line.as_slice()));
        let mut text: Vec<u8> = missing
            .flat_map(|line| [line.as_slice(), b"\n"].concat())
            .collect();
        if !text.is_empty() && present.last().is_some_and(|last| *last != b'\n') {
            text.insert(0, b'\n');
        }
        Ok(text)
    };
    if !missing()?.is_empty() {
        fs::create_parent(&path)?;
        let mut file = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(&path)?;
        file.file().lock()?;
        file.write_all(&missing()?)?;
        file.file().unlock()?;
    }
    Ok(())
}
