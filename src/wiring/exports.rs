//! The variables of a process in a worktree: its own values, and none that lead to another checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::dotenv::Environment;
use super::files::Files;
use super::framework::TEST_RUNNER_FILES;
use super::reference::Reference;
use super::rewrite::reaches_rails_tests;
use super::spellings::FOLDER_VARIABLES;
use super::thing::Thing;
use super::wire::Wiring;
use crate::Vars;
use crate::sys::fs::read_user_file;

/// Lists the variables that ramet has set for a worktree, so that they do not reach another.
const EXPORTED: &str = "RAMET_EXPORTED";
const PATH: &str = "PATH";
const VIRTUAL_ENV: &str = "VIRTUAL_ENV";
/// The usual names of a project's virtualenv.
const VIRTUALENVS: [&str; 3] = [".venv", "venv", "env"];

/// How the variables of a process differ from those of its caller.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exports {
    pub set: Vars,
    pub unset: BTreeSet<String>,
}

impl Exports {
    /// Takes away what ramet set for the worktree that the caller runs in, and nothing else.
    pub(crate) fn leaving(inherited: &Vars) -> Self {
        let Some(listed) = inherited.get(EXPORTED) else {
            return Self::default();
        };
        let names =
            listed
                .split_whitespace()
                .chain([EXPORTED, "RAMET_NAME", "RAMET_PATH", "RAMET_BASE"]);
        Self {
            set: Vars::new(),
            unset: names.map(String::from).collect(),
        }
    }

    pub(crate) fn insert(&mut self, name: &str, value: &str) {
        self.unset.remove(name);
        self.set.insert(name.into(), value.into());
    }

    fn remove(&mut self, name: &str) {
        self.set.remove(name);
        self.unset.insert(name.into());
    }

    /// Lists all that it sets in [`EXPORTED`].
    pub(crate) fn sign(&mut self) {
        let is_listed = |name: &&String| {
            ![PATH, VIRTUAL_ENV].contains(&name.as_str()) && !name.starts_with("RAMET_")
        };
        let names: Vec<&str> = self
            .set
            .keys()
            .filter(is_listed)
            .map(String::as_str)
            .collect();
        let listed = names.join(" ");
        self.insert(EXPORTED, &listed);
    }
}

/// What decides a worktree's exports.
pub struct Exporter<'a> {
    pub wiring: &'a Wiring,
    /// The worktree's dotenv files.
    pub files: &'a Files,
    /// The caller's variables.
    pub inherited: &'a Vars,
    /// The resources' variables. Each is exported unless the files must decide its value.
    pub offered: Vars,
    /// The settings' variables, which are always exported.
    pub fixed: Vars,
    /// The variables of resources that belong to one file, which an inherited value must not outrank.
    pub left_to_files: BTreeSet<String>,
    /// The variables of all resources. One that is not made yet empties an inherited value.
    pub missing: &'a BTreeSet<String>,
    /// False for a stranger's code, none of whose programs may be found on `PATH`.
    pub uses_own_programs: bool,
}

impl Exporter<'_> {
    pub fn exports(&self) -> Exports {
        let mut exports = Exports::leaving(self.inherited);
        self.redirect_inherited(&mut exports);
        self.redirect_programs(&mut exports);
        self.activate_virtualenv(&mut exports);
        for name in self
            .missing
            .iter()
            .filter(|name| self.inherited.contains_key(*name))
        {
            exports.set.entry(name.clone()).or_default();
            exports.unset.remove(name);
        }
        for name in &self.left_to_files {
            exports.remove(name);
        }
        for (name, value) in &self.fixed {
            exports.insert(name, value);
        }
        for (name, value) in &self.offered {
            if self.files_decide(name, value) {
                exports.remove(name);
            } else {
                exports.insert(name, value);
            }
        }
        exports
            .unset
            .retain(|name| self.inherited.contains_key(name));
        exports
    }

    fn redirect_inherited(&self, exports: &mut Exports) {
        let scope = self.wiring.scope(self.inherited, Path::new(""));
        for (name, value) in self.inherited {
            let references =
                inherited_references(self.wiring, self.files, name, value, self.inherited);
            if references.is_empty() || self.wiring.shared.has_variable(name) {
                continue;
            }
            let followed = self.wiring.follow_references(&references, value);
            let new = followed.apply_to(value);
            if followed.changes_nothing() {
                if names_anothers_copy(&references) && !self.wiring.leads_home(name, value, &scope)
                {
                    exports.remove(name);
                }
            } else if !followed.withheld.is_empty() || self.files_decide(name, &new) {
                exports.remove(name);
            } else {
                exports.insert(name, &new);
                for (other, value) in &followed.others {
                    exports.insert(other, value);
                }
            }
        }
    }

    /// Otherwise a shell with the main checkout's virtualenv active would have `pip` install into that.
    fn redirect_programs(&self, exports: &mut Exports) {
        for name in [PATH, VIRTUAL_ENV] {
            let Some(old) = self.inherited.get(name) else {
                continue;
            };
            let folders = std::env::split_paths(old).filter_map(|folder| self.own_folder(folder));
            let new = std::env::join_paths(folders).unwrap_or_default();
            match new.to_str() {
                Some("") => exports.remove(name),
                Some(new) if new != old => exports.insert(name, new),
                _ => {}
            }
        }
    }

    /// Puts the worktree's own virtualenv first on `PATH`, unless the caller has chosen another.
    fn activate_virtualenv(&self, exports: &mut Exports) {
        let has_one =
            self.inherited.contains_key(VIRTUAL_ENV) && !exports.unset.contains(VIRTUAL_ENV);
        let mut candidates = VIRTUALENVS
            .iter()
            .map(|name| self.wiring.worktree.join(name));
        if self.uses_own_programs
            && !has_one
            && let Some(own) = candidates.find(|folder| folder.join("pyvenv.cfg").is_file())
            && let Some(own) = own.to_str()
            && let Some(path) = exports.set.get(PATH).or(self.inherited.get(PATH))
        {
            exports.insert(PATH, &format!("{own}/bin:{path}"));
            exports.insert(VIRTUAL_ENV, own);
        }
    }

    /// The worktree's twin of a folder of programs. `None` if it has none, and the folder is another
    /// checkout's installed packages.
    fn own_folder(&self, folder: PathBuf) -> Option<PathBuf> {
        let Wiring {
            worktree,
            project,
            other_checkouts,
            ..
        } = self.wiring;
        let mut checkouts = other_checkouts.iter().chain([project]);
        let inside = checkouts.find_map(|checkout| folder.strip_prefix(checkout).ok());
        let Some(inside) = inside
            .filter(|inside| !folder.starts_with(worktree) && !self.wiring.shared.has_file(inside))
        else {
            return Some(folder);
        };
        let own = worktree.join(inside);
        if self.uses_own_programs && own.is_dir() {
            return Some(own);
        }
        let is_a_virtualenv = folder
            .ancestors()
            .take(2)
            .any(|dir| dir.join("pyvenv.cfg").is_file());
        (!is_a_virtualenv && !folder.ends_with("node_modules/.bin")).then_some(folder)
    }

    /// Whether a variable's value depends on the environment or on the package. An exported one
    /// outranks every file, so the tests would get the value for development.
    fn files_decide(&self, variable: &str, value: &str) -> bool {
        let mut is_set_for_all = false;
        let mut is_set_for_some = false;
        for file in self.files.iter().filter(|file| file.role.is_loaded) {
            let Some(written) = file.vars.get(variable).filter(|value| !value.is_empty()) else {
                continue;
            };
            let is_for_all = match file.role.environment {
                Environment::Deployed => continue,
                Environment::All => true,
                _ => false,
            };
            is_set_for_all |= is_for_all;
            is_set_for_some |= !is_for_all;
            let is_at_top = file.folder() == Path::new("");
            if (is_for_all && is_at_top) || written == value {
                continue;
            }
            // A tracked file still has the main checkout's value.
            let vars = self.files.around(file);
            let scope = self.wiring.scope(&vars, file.folder());
            if self
                .wiring
                .follow(variable, written, &scope)
                .apply_to(written)
                != value
            {
                return true;
            }
        }
        (is_set_for_some && !is_set_for_all) || self.tests_set(variable)
    }

    fn tests_set(&self, variable: &str) -> bool {
        let root = &self.wiring.worktree;
        let names_it = |text: String| {
            let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            words.any(|word| word == variable)
        };
        let is_in = |file: &&str| {
            read_user_file(&root.join(file))
                .ok()
                .flatten()
                .is_some_and(names_it)
        };
        TEST_RUNNER_FILES.iter().any(is_in) || reaches_rails_tests(root, variable)
    }
}

/// The references in an inherited variable. A path counts only where it aims a tool or the application.
pub fn inherited_references(
    wiring: &Wiring,
    files: &Files,
    variable: &str,
    value: &str,
    inherited: &Vars,
) -> Vec<Reference> {
    if variable == PATH || variable == VIRTUAL_ENV || variable.starts_with("RAMET_") {
        return Vec::new();
    }
    let paths_count = FOLDER_VARIABLES.contains(&variable)
        || files.iter().any(|file| file.vars.contains_key(variable));
    let is_only_a_path = value.starts_with('/') && !value.contains("://") && !value.contains('.');
    if is_only_a_path && !paths_count {
        return Vec::new();
    }
    let mut references =
        wiring.references(variable, value, &wiring.scope(inherited, Path::new("")));
    references.retain(|reference| paths_count || !matches!(reference.thing, Thing::Path(_)));
    references
}

/// Only ramet gives a database such a name.
fn names_anothers_copy(references: &[Reference]) -> bool {
    let is_a_copy = |reference: &Reference| matches!(&reference.thing, Thing::Database { name, .. } if name.starts_with("ramet_"));
    references.iter().any(is_a_copy)
}
