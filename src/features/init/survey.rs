//! What `init` finds in the main checkout: its files, and the databases and ports that they name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::installers;
use crate::populate::Includes;
use crate::sys::fs;
use crate::wiring::code::{Config, Language, Mention, lies_aside};
use crate::wiring::dotenv::{Environment, Role};
use crate::wiring::files::{File, Files};
use crate::wiring::framework::{BUILT_IN_SERVERS, KEY_FILES};
use crate::wiring::reference::{Reference, Scope, references};
use crate::wiring::spellings::SQLITE_ENDINGS;
use crate::wiring::variable::VariableName;
use crate::wiring::{is_outranked, search};
use crate::{Engine, Result, Vars};

/// Folders whose files are made from others.
const OUTPUT: &[&str] = &["dist", "build", "out", "coverage", "tmp", "log", "logs"];

/// The only hidden folders in which applications keep settings or data.
const HIDDEN_BUT_USED: &[&str] = &[".envs", ".local", ".tmp", ".data", ".db"];

pub struct Survey {
    /// Every file that matters to `init`.
    pub paths: Vec<PathBuf>,
    /// Those that version control ignores.
    pub ignored: BTreeSet<PathBuf>,
    /// What `.worktreeinclude` and the user's own settings copy already.
    pub included: Vec<PathBuf>,
    pub files: Files,
    pub configs: Vec<Config>,
    inherited: Vars,
}

/// A reference in a variable.
pub struct InVariable<'a> {
    /// `None` for one that the caller has exported.
    pub file: Option<&'a File>,
    pub variable: &'a str,
    pub reference: Reference,
}

impl Survey {
    pub fn of(engine: &Engine) -> Result<Self> {
        let root = &engine.project().root;
        let mut paths = search::walk(root, &matters)?;
        paths.retain(|path| path.to_str().is_some() && !lies_in_output(path));
        let ignored = super::includable(engine, &paths)?;
        paths.retain(|path| {
            !lies_aside(path) || (ignored.contains(path) && engine.project().vcs.is_some())
        });

        let inherited = engine.sources(&Vars::new()).ambient;
        let mut files = Files::new(root, inherited.clone());
        files.load(&paths)?;
        let is_configuration = |path: &&PathBuf| Language::of(path).is_some();
        let configs = paths
            .iter()
            .filter(is_configuration)
            .filter_map(|path| Config::read(root, path));
        Ok(Self {
            configs: configs.collect(),
            included: Includes::load(root, &engine.settings()?.worktree, engine.context())?
                .find()?,
            paths,
            ignored,
            files,
            inherited,
        })
    }

    /// The references in all variables that are in force for development or for tests.
    pub fn variables(&self) -> Vec<InVariable<'_>> {
        let mut found = Vec::new();
        let is_used =
            |file: &&File| file.role.is_loaded && file.role.environment != Environment::Deployed;
        for file in self.files.iter().filter(is_used) {
            let vars = self.files.around(file);
            for (variable, value) in file
                .vars
                .iter()
                .filter(|(name, _)| !is_outranked(&self.files, file, name))
            {
                let in_value = references(variable, value, &self.scope(&vars, file.folder()));
                found.extend(in_value.into_iter().map(|reference| InVariable {
                    file: Some(file),
                    variable,
                    reference,
                }));
            }
        }

        // Of the caller's many variables, only those for the application's database are the project's.
        let is_primary = |name: &str| {
            VariableName::parse(name).is_some_and(|name| name.is_primary() && !name.is_bare())
        };
        for (variable, value) in self.inherited.iter().filter(|(name, _)| is_primary(name)) {
            if self
                .files
                .iter()
                .all(|file| !file.vars.contains_key(variable))
            {
                let in_value =
                    references(variable, value, &self.scope(&self.inherited, Path::new("")));
                let on_servers = in_value
                    .into_iter()
                    .filter(|reference| reference.thing.server().is_some());
                found.extend(on_servers.map(|reference| InVariable {
                    file: None,
                    variable,
                    reference,
                }));
            }
        }
        found
    }

    /// The mentions in all configuration files, but for defaults that a variable overrides.
    pub fn mentions(&self) -> Vec<(&Config, Mention)> {
        let mut found = Vec::new();
        for config in &self.configs {
            let vars = |environment: &Environment| {
                let mut vars = self.inherited.clone();
                vars.extend(self.files.stack(config.app_folder(), environment));
                vars
            };
            let mentions = config.mentions(&self.files.root, &vars);
            found.extend(mentions.into_iter().map(|mention| (config, mention)));
        }
        found
    }

    /// Whether a variable takes the place of a mention's literal in the main checkout.
    pub fn is_overridden(&self, config: &Config, mention: &Mention) -> bool {
        let vars = self
            .files
            .stack(config.app_folder(), &mention.environment.or_development());
        let files_count = !config.needs_exports || mention.variable.is_some();
        let is_set = |name: &String| {
            let in_files = if files_count { vars.get(name) } else { None };
            in_files
                .or(self.inherited.get(name))
                .is_some_and(|value| !value.is_empty())
        };
        mention
            .variable
            .iter()
            .chain(&mention.url_variable)
            .any(is_set)
    }

    /// The ignored SQLite files, whether or not anything names them.
    pub fn sqlite_files(&self) -> impl Iterator<Item = &PathBuf> {
        let is_a_database = |path: &&PathBuf| {
            // An empty file is a database without tables.
            let start = fs::read_up_to(&self.files.root.join(path), 15)
                .ok()
                .flatten();
            has_sqlite_ending(path)
                && start.is_some_and(|start| start.is_empty() || start == b"SQLite format 3")
        };
        self.paths
            .iter()
            .filter(|path| self.ignored.contains(*path))
            .filter(is_a_database)
    }

    fn scope<'a>(&'a self, vars: &'a Vars, folder: &'a Path) -> Scope<'a> {
        Scope {
            vars,
            project: &self.files.root,
            folder,
            checkouts: &[],
        }
    }
}

fn matters(path: &Path) -> bool {
    Role::fits(fs::bytes_of(path))
        || Language::of(path).is_some()
        || has_sqlite_ending(path)
        || is_key_file(path)
        || crate::resource::compose::rank_of(path).is_some()
        || installers::is_lockfile(path)
        || BUILT_IN_SERVERS
            .iter()
            .any(|server| path.ends_with(server.marker))
}

pub fn is_key_file(path: &Path) -> bool {
    KEY_FILES.iter().any(|key| path.ends_with(key))
}

fn has_sqlite_ending(path: &Path) -> bool {
    SQLITE_ENDINGS
        .iter()
        .any(|ending| fs::bytes_of(path).ends_with(ending.as_bytes()))
}

fn lies_in_output(path: &Path) -> bool {
    let is_output = |folder: &str| {
        OUTPUT.contains(&folder) || (folder.starts_with('.') && !HIDDEN_BUT_USED.contains(&folder))
    };
    let mut folders = path.parent().into_iter().flatten();
    folders.any(|folder| folder.to_str().is_some_and(is_output))
}
