//! Which files a sparse checkout in cone mode has, as git-sparse-checkout(1) defines it.

use std::path::Path;

use crate::sys::fs;

/// The chosen folders, each with a slash at its end. Without any, everything is in it.
#[derive(Default)]
pub struct Cone(Vec<Vec<u8>>);

impl Cone {
    pub fn of(dirs: &[&str]) -> Self {
        let with_slashes = |dir: &&str| {
            Path::new(dir)
                .iter()
                .flat_map(|part| [fs::bytes_of(part.as_ref()), b"/"].concat())
                .collect()
        };
        Self(dirs.iter().map(with_slashes).collect())
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the files directly in this folder are written: it is in a chosen one, or on the way to one.
    pub fn has(&self, dir: &[u8]) -> bool {
        self.is_everything()
            || self
                .0
                .iter()
                .any(|chosen| dir.starts_with(chosen) || chosen.starts_with(dir))
    }
}
