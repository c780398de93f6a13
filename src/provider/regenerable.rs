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

/// What else installers and bundlers keep at the top of `node_modules`.
const OF_NODE_TOOLS: [&str; 6] = [
    ".cache",
    ".vite",
    ".vite-temp",
    ".pnpm/lock.yaml",
    ".pnpm-workspace-state.json",
    ".pnpm-workspace-state-v1.json",
];

/// The files of one package are written together. One whose time is further from its manifest's was edited.
const LONGEST_UNPACKING: i64 = 30 * Stamp::SECOND;

/// What a virtualenv has without any package, beside its links and its scripts.
const OF_AN_EMPTY_VIRTUALENV: [&str; 6] = [
    "pyvenv.cfg",
    ".gitignore",
    ".lock",
    CACHE_TAG,
    "_virtualenv.py",
    "_virtualenv.pth",
];
const ACTIVATION_SCRIPTS: [&str; 10] = [
    "activate",
    "activate.bat",
    "activate.csh",
    "activate.fish",
    "activate.nu",
    "activate.ps1",
    "Activate.ps1",
    "activate_this.py",
    "deactivate.bat",
    "pydoc.bat",
];
/// Those scripts are written together. One that is this much newer than the oldest was edited.
const LONGEST_WRITING: i64 = Stamp::SECOND / 100;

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
        let all = Listing::take(dir, Path::new(""), |entry| entry.name != "__pycache__")?;
        // A folder that was moved here has a new time, though its files keep theirs.
        let is_newer = |path: &Path| {
            path.ancestors()
                .filter_map(|step| all.get(step))
                .any(|stamp| stamp.ctime >= ready_at)
        };
        let mut newer = all
            .0
            .iter()
            .filter(|(path, stamp)| !stamp.is_dir() && is_newer(path));
        Ok(match self {
            Self::Virtualenv => {
                let installed = installed_files(dir, &all.0)?;
                newer.all(|(path, stamp)| {
                    let is_as_installed =
                        installed.get(path).is_some_and(|time| stamp.mtime <= *time);
                    is_as_installed || is_of_an_empty_virtualenv(path, stamp, &all)
                })
            }
            Self::NodeModules => newer.all(|(path, stamp)| is_as_unpacked(path, stamp, &all)),
            Self::Cache => {
                let tag = fs::read_up_to(&dir.join(CACHE_TAG), CACHE_SIGNATURE.len() as u64)?;
                // Nobody keeps files of their own in a hidden cache, such as `.pytest_cache`.
                let is_hidden = dir
                    .file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                tag.as_deref() == Some(CACHE_SIGNATURE)
                    && (is_hidden || newer.all(|(path, _)| is_cargos(path, &all)))
            }
        })
    }
}

/// Whether a file in `node_modules` is an installer's or a bundler's, or came with its package.
fn is_as_unpacked(path: &Path, stamp: &Stamp, all: &Listing) -> bool {
    let is_tools_own = INSTALL_STATES
        .iter()
        .chain(&OF_NODE_TOOLS)
        .any(|name| path.starts_with(name));
    let is_launcher = path.parent().is_some_and(|dir| dir.ends_with(".bin"));
    if is_tools_own || stamp.is_symlink() {
        return true;
    }
    let states = INSTALL_STATES
        .iter()
        .filter_map(|name| all.get(Path::new(name)));
    let installed_at = states.map(|state| state.mtime).max();
    let mut folders = path.ancestors().skip(1);
    let manifest = folders.find_map(|folder| all.get(&folder.join("package.json")));
    let is_in_a_package = !fs::bytes_of(path).starts_with(b".") || path.starts_with(".pnpm");
    let came_with_it =
        manifest.is_some_and(|manifest| (stamp.mtime - manifest.mtime).abs() <= LONGEST_UNPACKING);
    installed_at.is_some_and(|time| stamp.mtime <= time)
        && (is_launcher || (is_in_a_package && came_with_it))
}

/// Whether a file in a build folder is Cargo's: a note at its top, or in the folder of a profile.
fn is_cargos(path: &Path, all: &Listing) -> bool {
    let is_profile = |folder: &Path| all.get(&folder.join(".cargo-lock")).is_some();
    path.ends_with(CACHE_TAG)
        || path == Path::new(".rustc_info.json")
        || path.ancestors().any(is_profile)
}

fn is_of_an_empty_virtualenv(path: &Path, stamp: &Stamp, all: &Listing) -> bool {
    if stamp.is_symlink()
        || OF_AN_EMPTY_VIRTUALENV
            .iter()
            .any(|name| path.ends_with(name))
    {
        return true;
    }
    let scripts = ACTIVATION_SCRIPTS.map(|name| Path::new("bin").join(name));
    let written_at = scripts
        .iter()
        .filter_map(|script| Some(all.get(script)?.mtime))
        .min();
    scripts.iter().any(|script| script == path)
        && written_at.is_some_and(|time| stamp.mtime <= time + LONGEST_WRITING)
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
