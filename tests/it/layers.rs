//! The source keeps to the layers in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use crate::support::REPO;

/// Each may import only those after it.
const LAYERS: [&str; 17] = [
    "cli",
    "serve",
    "api",
    "features",
    "lifecycle",
    "resource",
    "populate",
    "provider",
    "virtualenv",
    "hook",
    "store",
    "wiring",
    "settings",
    "sys",
    "context",
    "model",
    "text",
];

/// One file of `src`, without its comments and its tests.
struct Source {
    /// Relative to `src`.
    path: PathBuf,
    code: String,
}

impl Source {
    fn all() -> Vec<Self> {
        let src = Path::new(REPO).join("src");
        let read = |file: &Path| {
            let text = std::fs::read_to_string(file).unwrap();
            let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines = before_tests
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"));
            Self {
                path: file.strip_prefix(&src).unwrap().into(),
                code: lines.collect::<Vec<_>>().join("\n"),
            }
        };
        let files = ignore::Walk::new(&src).map(|entry| entry.unwrap().into_path());
        files
            .filter(|file| file.extension() == Some("rs".as_ref()))
            .map(|file| read(&file))
            .collect()
    }

    fn in_layer(layer: &str) -> Vec<Self> {
        let mut sources = Self::all();
        sources.retain(|source| source.layer() == layer);
        assert!(!sources.is_empty(), "{layer}");
        sources
    }

    fn layer(&self) -> &str {
        self.path
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs")
    }

    /// The first name of each path that begins with `prefix::`, also inside braces.
    fn names_after(&self, prefix: &str) -> BTreeSet<String> {
        let path = Regex::new(&format!(r"\b{prefix}::(\w+|\{{[^;]*\}})")).unwrap();
        let mut names = BTreeSet::new();
        for found in path.captures_iter(&self.code) {
            let items = found[1].split(['{', ',', '}']);
            names
                .extend(items.map(|item| item.trim().split([':', ' ']).next().unwrap().to_owned()));
        }
        names
    }

    /// For each name that this file exports from a module below it, that module.
    fn exports(&self) -> BTreeMap<String, String> {
        let export = Regex::new(r"(?m)^pub\S* use (?:self::)?(\w+)::([^;]*);").unwrap();
        let mut modules = BTreeMap::new();
        for found in export.captures_iter(&self.code) {
            for name in found[2].split(['{', ',', '}']) {
                modules.insert(name.trim().to_owned(), found[1].to_owned());
            }
        }
        modules.remove("");
        modules
    }

    #[track_caller]
    fn assert_lacks(&self, pattern: &str, reason: &str) {
        if let Some(found) = Regex::new(pattern).unwrap().find(&self.code) {
            panic!(
                "{} has `{}`, but {reason}",
                self.path.display(),
                found.as_str()
            );
        }
    }
}

#[test]
fn no_layer_imports_one_above_it() {
    let exports = Source::in_layer("lib")[0].exports();
    let rank = |layer: &str| LAYERS.iter().position(|known| *known == layer);
    for source in Source::all()
        .iter()
        .filter(|source| !["lib", "main"].contains(&source.layer()))
    {
        let own = rank(source.layer()).expect("every module has a place in LAYERS");
        for name in source
            .names_after("crate")
            .iter()
            .filter(|name| !name.is_empty())
        {
            let layer = exports.get(name).unwrap_or(name);
            assert!(
                rank(layer) >= Some(own),
                "{} imports {name}, of {layer}",
                source.path.display()
            );
        }
    }
}

#[test]
fn no_modules_of_one_folder_import_each_other() {
    let sources = Source::all();
    let mut imports: BTreeMap<PathBuf, BTreeSet<PathBuf>> = BTreeMap::new();
    for source in &sources {
        let mut module = source.path.with_extension("");
        if module.ends_with("mod") {
            module.pop();
        }
        let folder = module.parent().unwrap();
        let parent = sources
            .iter()
            .find(|other| other.path == folder.join("mod.rs"));
        let exports = parent.map(Source::exports).unwrap_or_default();
        let siblings = source
            .names_after("super")
            .into_iter()
            .map(|name| folder.join(exports.get(&name).unwrap_or(&name)));
        imports.insert(module.clone(), siblings.collect());
    }

    // Takes away the modules that no other imports, and those that import no other, until only cycles are left.
    loop {
        let before = imports.clone();
        imports.retain(|module, imported| {
            imported.iter().any(|other| before.contains_key(other))
                && before.values().any(|others| others.contains(module))
        });
        if imports.len() == before.len() {
            break;
        }
    }
    assert!(
        imports.is_empty(),
        "these import each other: {:?}",
        imports.keys()
    );
}

#[test]
fn the_lifecycle_knows_no_particular_provider_or_resource() {
    for source in Source::in_layer("lifecycle") {
        let names = r#""(\.?git|jj|hg|svn|fossil|copy|hook|port|postgres|mysql|sqlite|redis|service|command)""#;
        source.assert_lacks(
            names,
            "names are the providers' and resource types' own affair",
        );
        source.assert_lacks(
            r"\b(Vcs|ResourceKind|git2|gix_\w+)\b",
            "it must go by capabilities and traits",
        );
        if !source.path.ends_with("show.rs") {
            source.assert_lacks(r"\bhook_based\b", "that is only shown");
        }
        if !source.path.ends_with("show.rs") && !source.path.ends_with("quarantine.rs") {
            source.assert_lacks(r"\bquarantined\b", "only `Cleared` says that code may run");
        }
    }
}

#[test]
fn only_the_lifecycle_changes_records() {
    for layer in ["features", "api", "serve", "cli"] {
        for source in Source::in_layer(layer) {
            source.assert_lacks(
                r"\b(Record|Journal|record_at|record_holding)\b|\.worktrees\(\)",
                "it must ask the engine",
            );
        }
    }
}
