//! Finds the thing in the main checkout that a resource stands for.

use std::path::{Path, PathBuf};

use super::code::Config;
use super::dotenv::Environment;
use super::files::{Files, dotenv_files_in, folder_of};
use super::framework::BUILT_IN_SERVERS;
use super::reference::{Reference, Scope, Spelling, Target, references, sqlite_file};
use super::search;
use super::spellings::{Part, REDIS_PORT};
use super::thing::{Server, System, Thing};
use super::url::DatabaseUrl;
use super::variable::VariableName;
use super::wire::{Own, Wire};
use crate::settings::{ResourceSettings, Template};
use crate::{Result, Vars, err};

/// The kind of thing that a type of resource stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Category {
    Database(System),
    Redis,
    Sqlite,
    Port,
    /// Whatever the main checkout's value of its variable names.
    Anything,
}

impl Category {
    pub(crate) fn includes(&self, thing: &Thing) -> bool {
        match (self, thing) {
            (Self::Database(wanted), Thing::Database { system, .. }) => wanted.is(system),
            (Self::Anything, thing) => !matches!(thing, Thing::Path(_)),
            (Self::Redis, Thing::Redis(_))
            | (Self::Sqlite, Thing::Sqlite(_))
            | (Self::Port, Thing::Port(_)) => true,
            _ => false,
        }
    }

    fn system(&self) -> &System {
        match self {
            Self::Database(system) => system,
            _ => &System::Unstated,
        }
    }

    /// The first reference to such a thing in a value that is known to be about one.
    fn reference_in(&self, variable: &str, value: &str, scope: &Scope) -> Option<Reference> {
        match self {
            Self::Sqlite => sqlite_file(value, scope),
            Self::Port => references("PORT", value, scope)
                .into_iter()
                .find(|found| self.includes(&found.thing)),
            _ => references(variable, value, scope)
                .into_iter()
                .find(|found| self.includes(&found.thing)),
        }
    }

    /// What a resource of this category has made, given its address.
    pub(crate) fn own(&self, address: &str) -> Own {
        let no_vars = Vars::new();
        let scope = Scope {
            vars: &no_vars,
            project: Path::new("/"),
            folder: Path::new(""),
            checkouts: &[],
        };
        let thing = match self {
            Self::Sqlite => Some(Thing::Sqlite(address.into())),
            _ => self
                .reference_in("", address, &scope)
                .map(|reference| reference.thing),
        };
        Own {
            thing: thing.unwrap_or_else(|| Thing::text(address)),
            address: address.into(),
        }
    }
}

/// The main checkout's variables, as far as they have been read.
#[derive(Clone, Debug)]
pub struct MainCheckout {
    pub(super) files: Files,
    /// The variables of the settings and of the caller, which files outrank.
    ambient: Vars,
}

/// Finds what each of a project's resources stands for.
#[derive(Clone)]
pub struct Sources<'a> {
    pub project: &'a Path,
    /// The variables of the settings and of the caller.
    pub(crate) ambient: Vars,
}

impl Sources<'_> {
    /// Looks in the dotenv files at the top, and in those that the settings name. Only for a database
    /// that these do not have does it search the whole project.
    pub fn find(&self, settings: &ResourceSettings, category: Category) -> Result<Source> {
        let mut main = MainCheckout::open(self.project, self.ambient.clone())?;
        main.load_for(settings)?;
        let source = main.source(settings, category.clone())?;
        if source.address.is_some() || !matches!(category, Category::Database(_) | Category::Sqlite)
        {
            return Ok(source);
        }
        main.load(&search::walk(self.project, &search::is_wirable_if_tracked)?)?;
        main.source(settings, category)
    }

    /// The URLs of everything of this category that the main checkout's variables name.
    pub fn urls(&self, settings: &ResourceSettings, category: &Category) -> Result<Vec<String>> {
        let mut main = MainCheckout::open(self.project, self.ambient.clone())?;
        main.load_for(settings)?;
        let source = main.blank_source(None, settings.file.as_deref(), category.clone());
        let scope = source.scope_with(&source.vars);
        let url_in = |(name, value): (&String, &String)| {
            let reference = category.reference_in(name, value, &scope)?;
            Some(reference.address(value, category.system()))
        };
        Ok(source.vars.iter().filter_map(url_in).collect())
    }
}

/// What a resource stands for.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its URL, path or number. `None` if the main checkout names nothing.
    pub address: Option<String>,
    /// The thing behind that, then any other that the resource's variable names in the main checkout.
    pub things: Vec<Thing>,
    category: Category,
    /// The variable that gets the worktree's own.
    variable: Option<String>,
    /// The main checkout's value of that variable, or else `from`, with the reference in it.
    spelling: Option<(String, Reference)>,
    vars: Vars,
    project: PathBuf,
    folder: PathBuf,
}

impl MainCheckout {
    /// Reads the dotenv files at the project's top.
    pub(crate) fn open(project: &Path, ambient: Vars) -> Result<Self> {
        let mut files = Files::new(project, ambient.clone());
        files.load(&dotenv_files_in(project, Path::new(""))?)?;
        Ok(Self { files, ambient })
    }

    /// Reads more of its files.
    pub(crate) fn load<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        self.files.load(paths)
    }

    /// Reads the file that a resource names, and those that are loaded with it.
    pub(crate) fn load_for(&mut self, settings: &ResourceSettings) -> Result<()> {
        match &settings.file {
            Some(file) => self.load(&dotenv_files_in(&self.files.root, folder_of(file))?),
            None => Ok(()),
        }
    }

    /// The variables of a program at the top in development, or else those that are loaded with `file`.
    pub(crate) fn vars(&self, file: Option<&Path>) -> Vars {
        let in_files = match file.and_then(|file| self.files.get(file)) {
            Some(file) => self.files.around(file),
            None => self.files.stack(
                file.map_or(Path::new(""), folder_of),
                &Environment::Development,
            ),
        };
        let mut vars = self.ambient.clone();
        for (name, value) in in_files {
            // An empty line is a value, but hides none.
            if !value.is_empty() || !vars.contains_key(&name) {
                vars.insert(name, value);
            }
        }
        vars
    }

    /// What a resource with these settings stands for.
    pub fn source(&self, settings: &ResourceSettings, category: Category) -> Result<Source> {
        let file = settings.file.as_deref();
        let mut source = self.blank_source(settings.variable(), file, category);
        if let Some(from) = &settings.from {
            let filled = Template::parse(from.trim())
                .fill_variables(&source.vars)
                .map_err(|name| {
                    err!(InvalidSettings, "`from` names {name}, which is not set")
                        .hint("Set it, or correct `from`.")
                })?;
            source.take("", &filled);
        }
        source.take_variable();
        if source.address.is_none() && file.is_none() {
            return Ok(self
                .search(settings, &source)
                .unwrap_or_else(|| self.by_default(source)));
        }
        Ok(source)
    }

    /// What the main checkout's value of a variable names.
    pub(crate) fn source_of_variable(&self, variable: &str) -> Source {
        let mut source = self.blank_source(Some(variable), None, Category::Anything);
        source.take_variable();
        source
    }

    fn blank_source(
        &self,
        variable: Option<&str>,
        file: Option<&Path>,
        category: Category,
    ) -> Source {
        Source {
            address: None,
            things: Vec::new(),
            category,
            variable: variable.map(Into::into),
            spelling: None,
            vars: self.vars(file),
            project: self.files.root.clone(),
            folder: file.map_or(Path::new(""), folder_of).into(),
        }
    }

    /// Looks for the variable in the files of other folders. Failing that, and unless the settings
    /// name one, takes any variable with a database of this kind. All that are found must agree.
    fn search(&self, settings: &ResourceSettings, wanted: &Source) -> Option<Source> {
        let is_for_development = |environment: &Environment| {
            [Environment::All, Environment::Development].contains(environment)
        };
        let files: Vec<_> = self
            .files
            .iter()
            .filter(|file| file.role.is_loaded && is_for_development(&file.role.environment))
            .collect();
        let source_at = |variable: &str, file: &Path| {
            let mut source = self.blank_source(Some(variable), Some(file), wanted.category.clone());
            source.take_variable();
            source
        };

        let variable = settings.variable()?;
        let setters = files.iter().filter(|file| file.vars.contains_key(variable));
        let mut found: Vec<Source> = setters
            .map(|file| source_at(variable, &file.path))
            .collect();
        found.retain(|source| !source.things.is_empty());
        let has_a_server = matches!(wanted.category, Category::Database(_) | Category::Redis);
        if found.is_empty() && has_a_server && settings.env.is_none() {
            for file in &files {
                let vars = self.files.around(file);
                let scope = wanted.scope_with(&vars);
                for (name, value) in &file.vars {
                    let is_for_tests =
                        VariableName::parse(name).is_some_and(|name| name.is_for_tests());
                    let reference = wanted.category.reference_in(name, value, &scope);
                    if !is_for_tests
                        && reference.is_some_and(|found| found.thing.is_on_this_machine())
                    {
                        found.push(source_at(name, &file.path));
                    }
                }
            }
            found.retain(|source| !source.things.is_empty());
        }

        let mut first = found.first()?.clone();
        let all_agree = found
            .iter()
            .all(|other| other.things[0].is(&first.things[0]));
        // A Redis keeps its usual variable. A new `DATABASE_URL` could outrank the settings for tests.
        if first.category == Category::Redis && first.variable != wanted.variable {
            first.variable.clone_from(&wanted.variable);
            first.spelling = None;
        }
        all_agree.then_some(first)
    }

    /// Where the application looks when no variable tells it.
    fn by_default(&self, mut source: Source) -> Source {
        let default = match source.category {
            Category::Redis => Some(Thing::Redis(Server::new(None, Some(REDIS_PORT)))),
            Category::Port => source
                .variable
                .as_deref()
                .and_then(|name| self.default_port(name)),
            _ => None,
        };
        source.things.extend(default);
        source
    }

    fn default_port(&self, variable: &str) -> Option<Thing> {
        let root = &self.files.root;
        let built_in = BUILT_IN_SERVERS
            .iter()
            .find(|server| server.variable == variable && root.join(server.marker).is_file());
        if let Some(server) = built_in {
            return Some(Thing::Port(server.port));
        }
        let mentions =
            Config::read(root, Path::new("package.json"))?.mentions(root, &|_| Vars::new());
        let listener = mentions
            .into_iter()
            .find(|mention| mention.listens && mention.variable.as_deref() == Some(variable))?;
        Some(listener.reference.thing)
    }
}

impl Source {
    fn scope_with<'a>(&'a self, vars: &'a Vars) -> Scope<'a> {
        Scope {
            vars,
            project: &self.project,
            folder: &self.folder,
            checkouts: &[],
        }
    }

    fn take_variable(&mut self) {
        let variable = self.variable.clone().unwrap_or_default();
        if let Some(value) = self
            .vars
            .get(&variable)
            .filter(|value| !value.is_empty())
            .cloned()
        {
            self.take(&variable, &value);
        }
    }

    /// Adds what a value names. The first value gives the address, and the last the spelling.
    fn take(&mut self, variable: &str, value: &str) {
        if self.category == Category::Anything && value.contains("://") {
            self.things.push(Thing::text(value));
        }
        let reference = self
            .category
            .reference_in(variable, value, &self.scope_with(&self.vars));
        let address = match &reference {
            Some(reference) => reference.address(value, self.category.system()),
            None => value.into(),
        };
        self.address.get_or_insert(address);
        if let Some(reference) = reference {
            if !self.things.contains(&reference.thing) {
                self.things.push(reference.thing.clone());
            }
            let is_from = variable.is_empty();
            if !is_from || self.category == Category::Sqlite {
                self.spelling = Some((value.into(), reference));
            }
        }
    }

    /// The address, or an error that says how to name one.
    pub fn require_address(&self) -> Result<&str> {
        self.address.as_deref().ok_or_else(|| {
            let variable = self.variable.as_deref().unwrap_or("a variable for it");
            err!(InvalidSettings, "there is no database to copy: the main checkout does not set {variable}")
                .hint(format!("Set {variable} in its .env, name the `file` that does, or give the resource a `from`."))
        })
    }

    /// The wire from this source to what its resource has made at `address`, if it is made.
    pub(crate) fn wire(&self, resource: &str, address: Option<&str>) -> Wire {
        let own = address.map(|address| self.category.own(address));
        // A database's URL cannot follow to a port.
        let can_follow = |thing: &&Thing| {
            let is_alike =
                |own: &Own| std::mem::discriminant(*thing) == std::mem::discriminant(&own.thing);
            matches!(thing, Thing::Text(_)) || own.as_ref().is_none_or(is_alike)
        };
        Wire {
            resource: resource.into(),
            sources: self.things.iter().filter(can_follow).cloned().collect(),
            own,
        }
    }

    /// The resource's variable for what it has made, spelled as the main checkout spells it.
    pub(crate) fn variables_for(&self, address: &str) -> Vars {
        let Some(variable) = &self.variable else {
            return Vars::new();
        };
        let own = self.category.own(address);
        let target = Target {
            thing: &own.thing,
            address,
        };
        let (value, mut vars) = match &self.spelling {
            _ if self.category == Category::Anything => (address.into(), Vars::new()),
            // With `from`, the variable may name another server than the copy is on.
            Some((_, reference))
                if reference.spelling == Spelling::Url && self.things.len() > 1 =>
            {
                (address.into(), Vars::new())
            }
            Some((value, reference)) => {
                let respelled = reference.respell(value, target);
                let mut value = value.clone();
                value.replace_range(reference.range.clone(), &respelled.text);
                (value, respelled.others)
            }
            None => (part_for(variable, address), Vars::new()),
        };
        vars.insert(variable.clone(), value);
        vars
    }

    /// The same, with every other variable of the main checkout that names this source.
    #[cfg(any(feature = "postgres", feature = "mysql"))]
    pub(crate) fn followers_for(&self, address: &str) -> Vars {
        let wiring = super::Wiring {
            wires: vec![self.wire("", Some(address))],
            project: self.project.clone(),
            worktree: self.project.clone(),
            other_checkouts: Vec::new(),
            shared: Default::default(),
        };
        let scope = self.scope_with(&self.vars);
        let mut followers = Vars::new();
        for (name, value) in &self.vars {
            let followed = wiring.follow(name, value, &scope);
            if !followed.changes_nothing() {
                followers.insert(name.clone(), followed.apply_to(value));
                followers.extend(followed.others);
            }
        }
        followers.extend(self.variables_for(address));
        followers
    }
}

/// What a variable that the main checkout does not set is to hold: `DB_NAME` takes the name alone.
fn part_for(variable: &str, address: &str) -> String {
    let name = VariableName::parse(variable);
    let part = DatabaseUrl::parse(address)
        .ok()
        .zip(name)
        .and_then(|(url, name)| match name.part {
            Part::Name if name.names_a_database() => Some(url.database),
            Part::Port => url.port.map(|port| port.to_string()),
            _ => None,
        });
    part.unwrap_or_else(|| address.into())
}
