//! Config as the git program sees it in one directory, with its includes and overrides.

use std::collections::{BTreeMap, BTreeSet};

use super::Git;
use crate::Result;

/// The last value of each key. Sections and names are in lower case.
#[derive(Clone, Default)]
pub struct Config(BTreeMap<String, String>);

impl Config {
    pub fn read(git: &Git) -> Result<Self> {
        Ok(Self::parse(&git.bytes(&["config", "-z", "--list"])?))
    }

    /// A checkout's `.gitmodules`.
    pub fn of_submodules(git: &Git) -> Result<Self> {
        Ok(Self::parse(&git.bytes(&[
            "config",
            "-z",
            "--list",
            "--file",
            ".gitmodules",
        ])?))
    }

    fn parse(listing: &[u8]) -> Self {
        let text = String::from_utf8_lossy(listing);
        let pairs = text
            .split_terminator('\0')
            .map(|pair| pair.split_once('\n').unwrap_or((pair, "true")));
        Self(
            pairs
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// `None` if unset or not a boolean.
    pub fn flag(&self, key: &str) -> Option<bool> {
        git2::Config::parse_bool(self.get(key)?).ok()
    }

    /// The `x` of every `section.x.key`.
    pub fn subsections(&self, section: &str) -> BTreeSet<String> {
        let names = self.0.keys().filter_map(|key| {
            key.strip_prefix(section)?
                .strip_prefix('.')?
                .rsplit_once('.')
        });
        names.map(|(subsection, _)| subsection.into()).collect()
    }
}
