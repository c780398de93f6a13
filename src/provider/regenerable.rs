//! Folders that a tool fills and can fill again, and the proof that one holds nothing else.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use crate::sys::fs::{self, Listing, Stamp};
use crate::{Result, virtualenv};

const CACHE_TAG: &str = "CACHEDIR.TAG";
const CACHE_SIGNATURE: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";

/// What npm, pnpm, Yarn and Yarn 1 write into `node_modules` at the end of an installation.
const INSTALL_STATES: [&str; 4] = [
    ".package-lock.json",
    ".modules.yaml",
    ".yarn-state.yml",
    ".yarn-integrity",
];

/// The starts of the names of what a virtualenv has without any package.
const OF_AN_EMPTY_VIRTUALENV: [&str; 10] = [
    "pyvenv.cfg",
    ".gitignore",
    ".lock",
    CACHE_TAG,
    "bin/python",
    "bin/activate",
    "bin/Activate.ps1",
    "bin/deactivate",
    "bin/pydoc.bat",
    "lib64",
];

#[derive(Clone, Copy)]
pub enum Regenerable {
    Virtualenv,
    NodeModules,
    /// Its maker has declared it a cache, by the Cache Directory Tagging Specification.
    Cache,
}

impl Regenerable {
    /// What a folder looks like. A virtualenv may have a cache's tag too.
    pub fn of(dir: &Path) -> Option<Self> {
        if dir.join(virtualenv::MARKER).is_file() {
            Some(Self::Virtualenv)
        } else if dir.ends_with("node_modules") {
            Some(Self::NodeModules)
        } else {
            dir.join(CACHE_TAG).is_file().then_some(Self::Cache)
        }
    }

    /// Whether each file in it is the tool's own, or is as it was when the setup ended at `ready_at`.
    pub fn holds_nothing_else(self, dir: &Path, ready_at: i64) -> Result<bool> {
        let Listing(mut files) =
            Listing::take(dir, Path::new(""), |entry| entry.name != "__pycache__")?;
        let installed = match self {
            Self::Virtualenv => installed_files(dir, &files)?,
            _ => BTreeMap::new(),
        };
        files.retain(|(_, stamp)| !stamp.is_dir() && stamp.ctime >= ready_at);
        Ok(match self {
            Self::Virtualenv => files.iter().all(|(path, stamp)| {
                let is_as_installed = installed.get(path).is_some_and(|time| stamp.mtime <= *time);
                is_as_installed || is_of_an_empty_virtualenv(path)
            }),
            Self::NodeModules => {
                let states = INSTALL_STATES
                    .iter()
                    .filter_map(|name| Stamp::of(&dir.join(name)));
                let installed_at = states.map(|stamp| stamp.mtime).max();
                files.iter().all(|(path, stamp)| {
                    let is_as_installed = installed_at.is_some_and(|time| stamp.mtime <= time);
                    is_tools_own_corner(path) || (is_as_installed && !is_loose(path, stamp))
                })
            }
            Self::Cache => {
                let tag = fs::read_up_to(&dir.join(CACHE_TAG), CACHE_SIGNATURE.len() as u64)?;
                let is_usual =
                    |path: &Path| path == Path::new(CACHE_TAG) || is_tools_own_corner(path);
                tag.as_deref() == Some(CACHE_SIGNATURE)
                    && files
                        .iter()
                        .all(|(path, stamp)| is_usual(path) || !is_loose(path, stamp))
            }
        })
    }
}

/// A file at the very top, where tools put only folders and people put their own things.
fn is_loose(path: &Path, stamp: &Stamp) -> bool {
    stamp.is_file() && path.components().count() == 1
}

/// Tools keep their state under names with a dot, such as `.bin`, `.vite` or `.rustc_info.json`. In
/// `.pnpm` lie the packages themselves.
fn is_tools_own_corner(path: &Path) -> bool {
    fs::bytes_of(path).starts_with(b".") && !path.starts_with(".pnpm")
}

fn is_of_an_empty_virtualenv(path: &Path) -> bool {
    let starts_with = |start: &&str| fs::bytes_of(path).starts_with(start.as_bytes());
    OF_AN_EMPTY_VIRTUALENV.iter().any(starts_with)
        || path.file_stem() == Some("_virtualenv".as_ref())
}

/// The files that the packages' `RECORD` lists name, each with the time when it was installed.
fn installed_files(dir: &Path, entries: &[(PathBuf, Stamp)]) -> Result<BTreeMap<PathBuf, i64>> {
    let mut installed = BTreeMap::new();
    for (record, stamp) in entries.iter().filter(|(path, _)| path.ends_with("RECORD")) {
        let site_packages = record.ancestors().nth(2).unwrap_or(Path::new(""));
        let listed = fs::read(&dir.join(record))?.unwrap_or_default();
        for line in String::from_utf8_lossy(&listed).lines() {
            // Each is `path,hash,size`.
            let name = line
                .rsplitn(3, ',')
                .last()
                .unwrap_or_default()
                .trim_matches('"');
            let mut path = site_packages.to_owned();
            for part in Path::new(name).components() {
                match part {
                    Component::ParentDir => _ = path.pop(),
                    other => path.push(other),
                }
            }
            installed.insert(path, stamp.mtime);
        }
    }
    Ok(installed)
}
