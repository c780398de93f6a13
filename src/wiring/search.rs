//! Finds the files that wiring is about in a whole tree.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::code::{Language, lies_aside};
use super::dotenv::Role;
use super::files::folder_of;
use super::spellings::is_among;
use crate::Result;
use crate::sys::fs;

/// Folders of installed packages, caches and build output. No application loads its settings from them.
const GENERATED: &[&str] = &[
    "node_modules",
    "site-packages",
    "__pycache__",
    "vendor",
    "target",
    ".venv",
    "venv",
    ".tox",
    ".cache",
    ".next",
    ".nuxt",
    ".output",
    ".svelte-kit",
    ".turbo",
    ".gradle",
    ".pnpm-store",
    ".yarn",
    ".direnv",
    ".mypy_cache",
    ".terraform",
    "_build",
];

/// Folders of editors, agents and ramet, whose settings are not the application's.
const TOOLS: &[&str] = &[
    ".vscode", ".idea", ".zed", ".cursor", ".claude", ".wave", ".qwen", ".ramet",
];

/// Endings of text files from which a program could read a database's URL.
const SETTINGS_ENDINGS: &[&str] = &[
    "json",
    "jsonc",
    "yml",
    "yaml",
    "toml",
    "ini",
    "cfg",
    "conf",
    "config",
    "properties",
    "xml",
    "php",
    "py",
    "rb",
    "exs",
    "js",
    "mjs",
    "cjs",
    "ts",
    "sh",
];

/// Up to this many packages, each one's `dev` script is read.
const MOST_MANIFESTS: usize = 100;

fn is_passed_over(folder: &OsStr) -> bool {
    let name = folder.to_str().unwrap_or_default();
    GENERATED.contains(&name) || TOOLS.contains(&name) || fs::is_metadata(folder)
}

fn lies_in_sight(path: &Path) -> bool {
    !folder_of(path).iter().any(is_passed_over)
}

/// Whether a file is one that ramet can wire: a dotenv file, or a framework's configuration.
pub fn is_wirable(path: &Path) -> bool {
    (Role::fits(fs::bytes_of(path)) || Language::of(path).is_some()) && lies_in_sight(path)
}

/// The same for a tracked file, where examples and fixtures do not count.
pub fn is_wirable_if_tracked(path: &Path) -> bool {
    is_wirable(path) && !lies_aside(path) && Role::of(path).is_none_or(|role| role.is_loaded)
}

/// Whether any other file could hold an application's settings.
pub fn may_hold_settings(path: &Path) -> bool {
    let ending = path.extension().and_then(OsStr::to_str).unwrap_or_default();
    let is_a_lockfile = path
        .file_stem()
        .is_some_and(|stem| stem.as_encoded_bytes().ends_with(b"lock"));
    is_among(ending, SETTINGS_ENDINGS) && !is_a_lockfile && lies_in_sight(path)
}

/// The files below `root` that `is_wanted` picks, but for those in generated folders and in other repositories.
pub fn walk(root: &Path, is_wanted: &(dyn Fn(&Path) -> bool + Sync)) -> Result<Vec<PathBuf>> {
    let found = fs::walk(root, Path::new(""), &|entry, found| {
        if fs::is_metadata(entry.name) || (!entry.is_dir && is_wanted(entry.path)) {
            found.push(entry.path.to_owned());
        }
        // A folder that is closed to this user, such as a container's data, holds nothing of the application's.
        Ok(entry.is_dir && !is_passed_over(entry.name) && entry.is_open_to_user())
    })?;
    let (markers, mut files): (Vec<_>, Vec<_>) = found
        .into_iter()
        .partition(|path| path.file_name().is_some_and(fs::is_metadata));
    let repositories: BTreeSet<&Path> = markers
        .iter()
        .map(|marker| folder_of(marker))
        .filter(|folder| !folder.as_os_str().is_empty())
        .collect();
    files.retain(|file| !fs::is_within(file, &repositories));
    files.sort();
    Ok(files)
}

/// In a monorepo with too many packages to read at each creation, leaves out the `package.json` of
/// each package that has no other such file. Few of those run a server.
pub fn without_plain_packages(paths: &mut BTreeSet<PathBuf>) {
    let is_manifest = |path: &Path| path.ends_with("package.json");
    if paths.iter().filter(|path| is_manifest(path)).count() <= MOST_MANIFESTS {
        return;
    }
    let configured: BTreeSet<PathBuf> = paths
        .iter()
        .filter(|path| !is_manifest(path))
        .map(|path| folder_of(path).into())
        .chain([PathBuf::new()])
        .collect();
    paths.retain(|path| !is_manifest(path) || configured.contains(folder_of(path)));
}
