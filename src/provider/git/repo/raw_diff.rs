//! The changes that git lists with `--raw -z --no-renames`.

use std::path::Path;

use crate::sys::fs;

pub struct RawChange<'a> {
    pub path: &'a Path,
    pub old_mode: &'a str,
    pub new_mode: &'a str,
    pub old_id: &'a str,
    pub new_id: &'a str,
}

impl RawChange<'_> {
    pub fn is_addition(&self) -> bool {
        self.old_mode == "000000"
    }

    pub fn is_deletion(&self) -> bool {
        self.new_mode == "000000"
    }

    /// The input for `git update-index -z --index-info` that makes this change.
    pub fn index_info(&self) -> Vec<u8> {
        let start = format!("{} {}\t", self.new_mode, self.new_id);
        [start.into_bytes(), fs::join_nul([self.path])].concat()
    }
}

/// Each change is `:oldmode newmode oldid newid status`, then the path.
pub fn parse(listed: &[u8]) -> Vec<RawChange<'_>> {
    let fields: Vec<&Path> = fs::split_nul(listed).collect();
    let mut changes = Vec::new();
    for [header, path] in fields.as_chunks().0 {
        let header = header
            .to_str()
            .unwrap_or_default()
            .trim_start_matches(['\n', ':']);
        if let [old_mode, new_mode, old_id, new_id, _] = Vec::from_iter(header.split(' '))[..] {
            changes.push(RawChange {
                path,
                old_mode,
                new_mode,
                old_id,
                new_id,
            });
        }
    }
    changes
}
