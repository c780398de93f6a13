//! Patterns in gitignore syntax, which `include` and `disposable` take.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::sys::fs;
use crate::{Result, err};

/// A matcher for patterns in gitignore syntax, each with the place that it comes from.
pub fn matcher<'a>(lines: impl IntoIterator<Item = (String, &'a str)>) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new("");
    builder.allow_unclosed_class(false);
    for (place, line) in lines {
        // Braces are plain characters to git, and alternatives to this library.
        let line = line.replace('{', "[{]").replace('}', "[}]");
        builder.add_line(None, &line).map_err(|cause| {
            err!(InvalidSettings, "{place}: {cause}").hint("Correct the pattern.")
        })?;
    }
    builder
        .build()
        .map_err(|cause| err!(InvalidSettings, "{cause}"))
}

/// The pattern that matches exactly this path below the root.
pub fn exactly(path: &Path) -> Vec<u8> {
    let mut pattern = vec![b'/'];
    for &byte in fs::bytes_of(path) {
        match byte {
            b'\n' | b'\r' => pattern.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => pattern.extend([b'\\', byte]),
            _ => pattern.push(byte),
        }
    }
    pattern
}
