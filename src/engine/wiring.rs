//! Keeps a worktree's files pointing at its own resources, and never at the main checkout's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use super::{Engine, Operation};
use crate::error::err;
use crate::model::{Checkout, Vars};
use crate::provider::write_under_seal;
use crate::resource::Category;
use crate::settings::{Field, Gap, ResourceSettings, Template};
use crate::store::{Lease, Record};
use crate::wiring::code::{Config, RAILS_DATABASES, RAILS_URL};
use crate::wiring::files::dotenv_files_in;
use crate::wiring::{
    Assignment, Former, MainCheckout, Rewrite, Rewritten, Shared, Wire, Wiring, field_of, search,
};
use crate::{Result, fs};

impl Engine {
    /// The wiring that a record describes.
    pub(super) fn wiring_of(&self, record: &Record) -> Wiring {
        let mut wires = record.wiring.wires.clone();
        // Format 1 has no wires, but its leases know what they made, and of what.
        for lease in record
            .resources
            .iter()
            .filter(|_| record.wiring.wires.is_empty())
        {
            let category = self.category_of(&lease.settings);
            wires.push(Wire {
                resource: lease.name.clone(),
                sources: lease
                    .source
                    .iter()
                    .map(|url| category.own(url).thing)
                    .collect(),
                own: lease.address().map(|address| category.own(address)),
            });
        }
        Wiring {
            wires,
            project: record.checkout.project.clone(),
            worktree: record.checkout.path.clone(),
            other_checkouts: Vec::new(),
            shared: record.wiring.shared.clone(),
        }
    }

    pub(super) fn category_of(&self, settings: &ResourceSettings) -> Category {
        let resource = self.resource_type(&settings.kind);
        resource.map_or(Category::Anything, |resource| resource.category())
    }

    /// Rails would aim its tests at `DATABASE_URL`, and they empty their database. Without the dotenv
    /// gem, there is no file through which only development could get it.
    pub(super) fn refuse_url_for_rails_tests(
        &self,
        name: &str,
        settings: &ResourceSettings,
    ) -> Result<()> {
        if settings.variable() != Some(RAILS_URL)
            || settings.file.is_some()
            || self.category_of(settings) == Category::Sqlite
        {
            return Ok(());
        }
        let config = Config::read(&self.project.root, Path::new(RAILS_DATABASES));
        let is_at_risk = |config: Config| {
            let reads_variables = config.mentions(&self.project.root, &|_| Vars::new());
            let has_own_variables = !reads_variables.is_empty()
                && reads_variables
                    .iter()
                    .all(|mention| mention.variable.is_some());
            config.needs_exports && config.lets_url_reach_tests() && !has_own_variables
        };
        if !config.is_some_and(is_at_risk) {
            return Ok(());
        }
        Err(err!(
            InvalidSettings,
            "resource `{name}` sets {RAILS_URL}, which Rails would use for its tests too, and they empty their database"
        )
        .hint(format!(
            "In {RAILS_DATABASES}, write each name as `database: <%= ENV.fetch(\"DB_NAME\", \"the name\") %>`, with TEST_DB_NAME \
             for the tests. Or give the test section a `url`, or add the dotenv gem."
        )))
    }
}

impl Operation<'_> {
    /// Wires the worktree by its resources as they are now. It can be repeated at any time.
    pub(super) fn wire(&self) -> Result<()> {
        let to_hide = self.rewrite_files()?;
        self.hide(&to_hide)
    }

    pub(super) fn hide(&self, paths: &[PathBuf]) -> Result<()> {
        match self.provider.hiding() {
            Some(hiding) if !paths.is_empty() => {
                hiding.hide(&self.record().checkout, paths, &self.cx)
            }
            _ => Ok(()),
        }
    }

    /// Returns the new files that version control must be made to ignore.
    pub(super) fn rewrite_files(&self) -> Result<Vec<PathBuf>> {
        let mut record = self.record();
        record.wiring.shared = Shared(self.engine.settings()?.worktree.shared.clone());
        let tracked = self.find_files(&mut record)?;
        let main = self.read_main_checkout(&record)?;
        record.wiring.wires = self.wires(&record, &main)?;

        let mut rewritten = Rewritten::default();
        // A stranger's code has got no file that could name anything of the main checkout.
        if !record.checkout.quarantined {
            let assignments = self.assignments(&mut record, &main)?;
            rewritten = self.plan_rewrite(&mut record, assignments, &tracked)?;
            self.write(&record, &rewritten)?;
        }

        let Record { mut wiring, .. } = record;
        wiring
            .pending
            .retain(|path| !rewritten.files.contains_key(path));
        if wiring.wires.iter().all(|wire| wire.own.is_some()) {
            wiring.former.clear();
        }
        self.journal.note(|record| {
            if wiring.lacks_a_file && !record.wiring.lacks_a_file {
                self.cx.note("Version control ignores neither .env nor .env.local, so none is written. `ramet env` and `ramet exec` give the variables.");
            }
            record.wiring = wiring;
            record.placed.extend(rewritten.files.into_keys());
            record.placed.sort();
            record.placed.dedup_by(|inner, outer| inner.starts_with(outer));
        });
        Ok(rewritten.to_hide)
    }

    /// Adds the worktree's dotenv and configuration files to the record, and returns those that are known
    /// to be tracked. The tree is searched only if a program may have written to it.
    fn find_files(&self, record: &mut Record) -> Result<BTreeSet<PathBuf>> {
        let checkout = &record.checkout;
        let hooks_started = self.cx.hooks_started();
        let is_searched = self.searched_at.swap(hooks_started, Ordering::Relaxed) == hooks_started;
        let tracked = self
            .provider
            .tracked(checkout, search::is_wirable_if_tracked, &self.cx)?;

        let files = &mut record.wiring.files;
        files.extend(dotenv_files_in(&checkout.path, Path::new(""))?);
        files.extend(tracked.iter().flatten().cloned());
        if !is_searched || tracked.is_none() {
            files.extend(self.engine.search_files(checkout, &*self.provider)?);
        }
        files.retain(|path| fs::obstacle(&checkout.path, path).is_none());
        search::without_plain_packages(files);
        Ok(tracked.into_iter().flatten().collect())
    }

    /// Reads the main checkout's twins of the worktree's files, if a resource could stand for something in them.
    fn read_main_checkout(&self, record: &Record) -> Result<Option<MainCheckout>> {
        let settings = self.engine.settings()?;
        if settings.resources.is_empty() && record.resources.is_empty() {
            return Ok(None);
        }
        let sources = self.engine.sources(&settings.env);
        let mut main = MainCheckout::open(sources.project, sources.ambient)?;
        for resource in settings.resources.values() {
            main.load_for(resource)?;
        }
        Ok(Some(main))
    }

    fn wires(&self, record: &Record, main: &Option<MainCheckout>) -> Result<Vec<Wire>> {
        let Some(mut main) = main.clone() else {
            return Ok(Vec::new());
        };
        let mut wires = Vec::new();
        for (name, settings) in self.resources_to_wire(record)? {
            let lease = made_lease(record, name);
            let category = self.engine.category_of(settings);
            let gives_something = category != Category::Anything || settings.variable().is_some();
            // A source that cannot be found is an error once the resource is made, and not before.
            let mut source = main.source(settings, category.clone()).ok();
            let is_guessed = source
                .as_ref()
                .is_some_and(|source| source.address.is_none());
            if is_guessed && settings.variable().is_some() && category != Category::Anything {
                main.load(record.wiring.files.iter().chain(&record.wiring.pending))?;
                source = main.source(settings, category).ok();
            }
            if let Some(source) = source.filter(|_| gives_something) {
                let mut wire = source.wire(name, lease.and_then(Lease::address));
                let earlier = lease.iter().flat_map(|lease| &lease.stands_for);
                let earlier: Vec<_> = earlier
                    .filter(|thing| !wire.sources.contains(thing))
                    .cloned()
                    .collect();
                wire.sources.extend(earlier);
                wires.push(wire);
            }
            // A command may print more variables, each of which stands for the main checkout's of that name.
            let printed = lease.iter().flat_map(|lease| &lease.env);
            for (variable, value) in
                printed.filter(|(_, value)| Some(value.as_str()) != lease.and_then(Lease::address))
            {
                if self.engine.category_of(settings) == Category::Anything {
                    wires.push(
                        main.source_of_variable(variable)
                            .wire(&format!("{name}.{variable}"), Some(value)),
                    );
                }
            }
        }

        Ok(wires)
    }

    /// The resources of the settings, and those that the worktree has from earlier ones.
    fn resources_to_wire<'a>(
        &'a self,
        record: &'a Record,
    ) -> Result<Vec<(&'a str, &'a ResourceSettings)>> {
        let current = &self.engine.settings()?.resources;
        let earlier = record
            .resources
            .iter()
            .filter(|lease| !current.contains_key(&lease.name));
        let earlier = earlier.map(|lease| (lease.name.as_str(), &lease.settings));
        Ok(current
            .iter()
            .map(|(name, settings)| (name.as_str(), settings))
            .chain(earlier)
            .collect())
    }

    /// The variables that the settings ask for in files. Also fills in the record's templates.
    fn assignments(
        &self,
        record: &mut Record,
        main: &Option<MainCheckout>,
    ) -> Result<Vec<Assignment>> {
        let settings = self.engine.settings()?;
        let mut assignments = Vec::new();
        for (name, resource) in self.resources_to_wire(record)? {
            let values: Vec<(String, Option<String>)> = match made_lease(record, name) {
                Some(lease) => lease
                    .env
                    .iter()
                    .map(|(name, value)| (name.clone(), Some(value.clone())))
                    .collect(),
                None => resource
                    .variable()
                    .map(|name| (name.into(), None))
                    .into_iter()
                    .collect(),
            };
            assignments.extend(values.into_iter().map(|(variable, value)| Assignment {
                variable,
                value,
                file: resource.file.clone(),
                is_template: false,
            }));
        }
        for (file, variables) in &settings.file_variables {
            for (variable, text) in variables {
                assignments.push(Assignment {
                    variable: variable.clone(),
                    value: self.fill(record, main, Some(file), variable, text)?,
                    file: Some(file.clone()),
                    is_template: true,
                });
            }
        }

        let mut templates = Vars::new();
        for (variable, text) in &settings.env_templates {
            templates.extend(
                self.fill(record, main, None, variable, text)?
                    .map(|value| (variable.clone(), value)),
            );
        }
        record.wiring.templates = templates;
        Ok(assignments)
    }

    /// A value of `[env]` or `[files]`. `None` while a resource that it names is not made.
    fn fill(
        &self,
        record: &Record,
        main: &Option<MainCheckout>,
        file: Option<&Path>,
        variable: &str,
        text: &str,
    ) -> Result<Option<String>> {
        if !Template::is_one(text) {
            return Ok(Some(text.into()));
        }
        let value_of = |field: Field| {
            let lease = made_lease(record, field.resource)?;
            match field.name.strip_prefix("env.") {
                Some(name) => lease.env.get(name).cloned(),
                None => field_of(
                    &self
                        .engine
                        .category_of(&lease.settings)
                        .own(lease.address()?),
                    field.name,
                ),
            }
        };
        let mut main = main.clone();
        if let (Some(main), Some(file)) = (&mut main, file) {
            main.load([&file.to_owned()])?;
        }
        let vars = main.map(|main| main.vars(file)).unwrap_or_default();
        match Template::parse(text).fill(&vars, &value_of) {
            Ok(value) => Ok(Some(value)),
            Err(Gap::Field(field)) if made_lease(record, field.resource).is_none() => Ok(None),
            Err(Gap::Field(field)) => Err(err!(
                InvalidSettings,
                "{variable} uses {field}, which that resource does not have"
            )
            .hint("docs/wiring.md lists the fields of each type.")),
            Err(Gap::UnsetVariable(name)) => Err(err!(
                InvalidSettings,
                "{variable} uses ${{{name}}}, which is not set"
            )
            .hint("Set it in the main checkout, or write `$${` for a plain `${`.")),
        }
    }

    fn plan_rewrite(
        &self,
        record: &mut Record,
        assignments: Vec<Assignment>,
        tracked: &BTreeSet<PathBuf>,
    ) -> Result<Rewritten> {
        let mut wiring = self.engine.wiring_of(record);
        for former in self.former_selves(record)? {
            wiring.also_follow(&former.wires, &former.path);
        }
        let checkout = &record.checkout;
        let ignored = |paths: &[PathBuf]| {
            let untracked: Vec<PathBuf> = paths
                .iter()
                .filter(|path| !tracked.contains(*path))
                .cloned()
                .collect();
            self.provider.ignored(checkout, &untracked, &self.cx)
        };
        let rewrite = Rewrite {
            wiring: &wiring,
            assignments,
            ambient: self.engine.cx.text_vars(),
            placed: &record.placed.iter().cloned().collect(),
            ignored: &ignored,
            can_hide: &|path| self.provider.hiding().is_some() && !tracked.contains(path),
        };
        rewrite.run(&mut record.wiring)
    }

    /// What the files of a restored worktree still name. The trash of format 1 does not say, but there
    /// each resource's variable at the top does.
    fn former_selves(&self, record: &mut Record) -> Result<Vec<Former>> {
        let Some(former) = record
            .wiring
            .former
            .first_mut()
            .filter(|former| former.wires.is_empty())
        else {
            return Ok(record.wiring.former.clone());
        };
        let vars = MainCheckout::open(&record.checkout.path, Vars::new())?.vars(None);
        for (name, settings) in &self.engine.settings()?.resources {
            let variable = settings.variable();
            if let Some(value) = variable.and_then(|variable| vars.get(variable)) {
                former.wires.push(Wire {
                    resource: name.clone(),
                    sources: Vec::new(),
                    own: Some(self.engine.category_of(settings).own(value)),
                });
            }
        }
        Ok(record.wiring.former.clone())
    }

    fn write(&self, record: &Record, rewritten: &Rewritten) -> Result<()> {
        let checkout = &record.checkout;
        for (path, bytes) in &rewritten.files {
            let original = record
                .wiring
                .pending
                .contains(path)
                .then(|| fs::resolve(&checkout.project.join(path)));
            let write = |file: &Path| match original.as_deref().and_then(fs::Stamp::of) {
                Some(stamp) => fs::create_like(file, bytes, &stamp),
                None => fs::create_parent(file).and_then(|()| fs::replace(file, bytes)),
            };
            write_under_seal(checkout, path, write, &self.cx)?;
        }
        for path in &rewritten.paths {
            self.provide_path(checkout, path)?;
        }
        if !rewritten.files.is_empty() {
            self.cx.step("files wired");
        }
        Ok(())
    }

    /// A value now names this place in the worktree. A folder that only the main checkout has starts empty.
    fn provide_path(&self, checkout: &Checkout, path: &Path) -> Result<()> {
        let inside = path.strip_prefix(&checkout.path).unwrap_or(path);
        let mains = checkout.project.join(inside);
        if fs::exists(path) || fs::obstacle(&checkout.path, inside).is_some() {
            return Ok(());
        }
        if mains.is_dir() {
            fs::create_dir_all(path)?;
        } else if mains.is_file() {
            self.cx.warn(format!(
                "a dotenv file names {}, which the worktree lacks; add it to `worktree.include`, or to `worktree.shared`",
                inside.display()
            ));
        }
        Ok(())
    }
}

impl Engine {
    /// Searches a worktree for dotenv and configuration files. Among examples and fixtures, only ignored ones count.
    pub(super) fn search_files(
        &self,
        checkout: &Checkout,
        provider: &dyn crate::provider::Provider,
    ) -> Result<Vec<PathBuf>> {
        let found = search::walk(&checkout.path, &search::is_wirable)?;
        let (mut files, aside): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|path| search::is_wirable_if_tracked(path));
        let is_loaded = |path: &PathBuf| {
            crate::wiring::dotenv::Role::of(path).is_some_and(|role| role.is_loaded)
        };
        let aside: Vec<PathBuf> = aside.into_iter().filter(is_loaded).collect();
        files.extend(provider.ignored(checkout, &aside, &self.cx)?);
        Ok(files)
    }
}

fn made_lease<'a>(record: &'a Record, name: &str) -> Option<&'a Lease> {
    record
        .resources
        .iter()
        .find(|lease| lease.name == name && lease.made)
}
