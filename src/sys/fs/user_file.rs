//! Files that people edit: settings, patterns and variables.

use std::path::Path;

use crate::{Result, err};

/// The largest file of settings, patterns or variables that ramet reads.
pub const USER_FILE_LIMIT: u64 = 1 << 20;

/// Reads a file that a person edits, in the encoding that its byte order mark names, else UTF-8.
pub fn read_user_file(path: &Path) -> Result<Option<String>> {
    let Some(bytes) = super::read_up_to(path, USER_FILE_LIMIT + 1)? else {
        return Ok(None);
    };
    if bytes.len() as u64 > USER_FILE_LIMIT {
        return Err(too_large(path));
    }
    Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
}

pub fn too_large(file: &Path) -> crate::Error {
    let file = file.display();
    err!(LimitExceeded, "{file} is larger than the limit of 1 MiB").hint("Shorten the file.")
}
