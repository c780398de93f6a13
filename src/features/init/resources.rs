//! One resource for each database, Redis and port that the project uses, however many places name it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::services;
use super::stack::Stack;
use super::survey::{InVariable, Survey};
use super::uses::{Use, is_unstated, uses};
use super::{CodeChange, Draft, toml_text};
use crate::settings::{self, ResourceKind, ResourceSettings, Variable};
use crate::sys::fs::read_user_file;
use crate::wiring::code::{Language, Mention, RAILS_URL, Written};
use crate::wiring::dotenv::Environment;
use crate::wiring::spellings::{Store, store_in};
use crate::wiring::variable::VariableName;
use crate::wiring::{System, Thing};
use crate::{Engine, Vars};

/// Files whose dependencies show which database a project uses.
const MANIFESTS: [&str; 7] = [
    "package.json",
    "requirements.txt",
    "pyproject.toml",
    "Gemfile",
    "composer.json",
    "go.mod",
    "mix.exs",
];

/// The resources so far.
struct Planner<'a> {
    engine: &'a Engine,
    survey: &'a Survey,
    names: BTreeSet<String>,
    /// Each resource's variable, with its file.
    variables: BTreeSet<(String, Option<PathBuf>)>,
    /// The variables that the printed lines read, each with its default.
    suggested: Vars,
    ports: Vec<services::Port>,
}

pub fn add(engine: &Engine, survey: &Survey, draft: &mut Draft) {
    let variables = survey.variables();
    let mentions = survey.mentions();
    let mut planner = Planner {
        engine,
        survey,
        names: BTreeSet::from(["stack".into()]),
        ports: Vec::new(),
        variables: BTreeSet::new(),
        suggested: Vars::new(),
    };
    let mut stack = Stack::find(engine, survey, draft);
    let all = uses(survey, &variables, &mentions);
    for found in &all {
        let label = found.label(&engine.project().root);
        if !stack
            .as_mut()
            .is_some_and(|stack| stack.provides(found, &all, draft, &label))
        {
            planner.plan(found, draft);
        }
    }
    if let Some(stack) = stack {
        stack.add_to(draft);
    }
    services::add(survey, planner.ports, planner.names, draft);
    draft
        .changes
        .sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
}

impl Planner<'_> {
    fn plan(&mut self, found: &Use, draft: &mut Draft) {
        let root = &self.engine.project().root;
        let label = found.label(root);
        let thing = &found.thing;
        if let Thing::Port(port) = thing
            && !found.has_a_known_server()
        {
            return draft.found.push(format!(
                "{label}: left shared: port {port}, because nothing shows which program listens there. If it is \
                 this project's, add a `port` resource with `from = {port}` and, as `env`, the variable that it reads"
            ));
        }
        let Some(kind) = self.type_for(found) else {
            let reason = match is_unstated(thing) {
                true => {
                    "nothing says which system that is; add a `postgres` or `mysql` resource for it"
                }
                false => "ramet cannot copy that kind; a `command` resource can make one",
            };
            return draft.found.push(format!(
                "{label}: left shared: the {thing}, because {reason}"
            ));
        };
        let Some(settings) = self.settings_for(found, kind) else {
            return;
        };
        let name = self.name_for(found);
        let gives = match thing {
            Thing::Port(port) => format!("a port of its own in place of {port}"),
            Thing::Redis(_) => "a Redis of its own".into(),
            Thing::Sqlite(file) => format!(
                "a copy of {}",
                file.strip_prefix(root).unwrap_or(file).display()
            ),
            _ => format!("a copy of the {thing}"),
        };
        let table = table(&name, &settings);
        let is_private = self.holds_a_secret(found, &settings);

        if let Some(obstacle) = self.obstacle_to(found, &settings, is_private) {
            return draft.leave_off(&label, &obstacle, if is_private { "" } else { &table });
        }
        let tables = if is_private {
            &mut draft.private_resources
        } else {
            &mut draft.resources
        };
        *tables += &format!(
            "\n# Each worktree gets {}.\n{table}",
            crate::text::printable(&gives)
        );
        draft
            .found
            .push(format!("{label}: each worktree gets {gives}"));
        if matches!(thing, Thing::Port(_)) && !found.is_for_tests() {
            self.ports.push(services::Port {
                resource: name.clone(),
                variable: settings.variable().map(String::from),
                folder: found.listeners_folder().into(),
            });
        }
        if let Thing::Sqlite(file) = thing {
            draft
                .provided
                .extend(file.strip_prefix(root).map(PathBuf::from));
        }
        if let (Some((server, _)), Some(variable)) = (found.server, settings.variable()) {
            let is_read = server.reads_its_variable && variable == server.variable;
            if !is_read {
                draft.found.push(format!(
                    "{}: start it with `{}${variable}`, in a shell that has `ramet shell-init`",
                    server.framework, server.start
                ));
            }
        }
        self.add_changes(found, &name, &settings, draft);
    }

    fn type_for(&self, found: &Use) -> Option<ResourceKind> {
        if !is_unstated(&found.thing) {
            return found.thing.resource_type();
        }
        let folder = found
            .variables
            .iter()
            .find_map(|found| Some(found.file?.folder()));
        let folders = folder.unwrap_or(Path::new("")).ancestors();
        let manifests = folders.flat_map(|folder| {
            MANIFESTS.map(|name| self.engine.project().root.join(folder).join(name))
        });
        let texts: Vec<String> = manifests
            .filter_map(|file| read_user_file(&file).ok()?)
            .collect();
        let names = |store: Store| {
            texts
                .iter()
                .flat_map(|text| text.split_whitespace())
                .any(|word| store_in(word) == Some(store))
        };
        match (names(Store::Postgres), names(Store::MySql)) {
            (true, false) => Some(ResourceKind::Postgres),
            (false, true) => Some(ResourceKind::Mysql),
            _ => None,
        }
    }

    /// `None` for a file that each worktree has anyway.
    fn settings_for(&mut self, found: &Use, kind: ResourceKind) -> Option<ResourceSettings> {
        let root = &self.engine.project().root;
        let mut settings = ResourceSettings {
            env: Some(Variable::Usual(false)),
            scratch: found.is_for_tests()
                && !matches!(kind, ResourceKind::Port | ResourceKind::Redis),
            kind,
            ..ResourceSettings::default()
        };
        if let Thing::Sqlite(file) = &found.thing
            && let Ok(inside) = file.strip_prefix(root)
        {
            if !super::includable(self.engine, &[inside.into()])
                .ok()?
                .is_empty()
            {
                settings.from = Some(inside.to_string_lossy().into());
                return Some(settings);
            }
            if self.engine.repository().is_tracked(inside) {
                return None;
            }
        }

        match found.best_variable() {
            Some(best) => self.name_by_variable(best, &mut settings),
            None => self.name_by_address(found, &mut settings),
        }
        let place = settings
            .variable()
            .map(|variable| (variable.into(), settings.file.clone()));
        let is_taken = place.is_some_and(|place| !self.variables.insert(place));
        let category = self.engine.resource_types().category_of(&settings.kind);
        let is_unsafe =
            crate::wiring::refuse_url_for_tests(root, "", &settings, &category).is_err();
        if is_taken || is_unsafe {
            let variable = settings.variable().unwrap_or_default().to_owned();
            settings
                .from
                .get_or_insert_with(|| format!("${{{variable}}}"));
            settings.env = Some(match found.server {
                Some((server, _)) => {
                    Variable::Named(format!("{}_PORT", server.framework.to_ascii_uppercase()))
                }
                None => Variable::Usual(false),
            });
        }
        Some(settings)
    }

    fn name_by_variable(&self, best: &InVariable, settings: &mut ResourceSettings) {
        settings.env = Some(Variable::Named(best.variable.into()));
        let at_top = self
            .survey
            .files
            .stack(Path::new(""), &Environment::Development);
        let is_found_at_top = |file: &&crate::wiring::files::File| {
            file.folder() == Path::new("")
                && file.is_loaded_in(&Environment::Development)
                && at_top.get(best.variable) == file.vars.get(best.variable)
        };
        settings.file = best
            .file
            .filter(|file| !is_found_at_top(file))
            .map(|file| file.path.clone());
    }

    fn name_by_address(&self, found: &Use, settings: &mut ResourceSettings) {
        let first = found
            .mentions
            .iter()
            .min_by_key(|(_, mention)| (mention.template.is_none(), !mention.listens));
        settings.from = Some(match (&found.thing, first) {
            (Thing::Port(port), _) => port.to_string(),
            (Thing::Redis(server), _) => format!("redis://{server}"),
            (_, Some((_, mention))) => {
                let address = || mention.reference.address(&mention.value, &System::Postgres);
                mention.template.clone().unwrap_or_else(address).replacen(
                    "db://",
                    &format!("{}://", settings.kind),
                    1,
                )
            }
            (thing, None) => thing.to_string(),
        });
        let is_at_top = |folder: &Path| folder == Path::new("");
        match (found.server, first) {
            (Some((server, folder)), _) if is_at_top(folder) => {
                settings.env = Some(Variable::Named(server.variable.into()))
            }
            (Some((server, _)), _) => {
                settings.env = Some(Variable::Named(format!(
                    "{}_PORT",
                    server.framework.to_ascii_uppercase()
                )));
            }
            (None, Some((config, mention)))
                if mention.listens && is_at_top(config.app_folder()) =>
            {
                settings.env = mention
                    .variable
                    .clone()
                    .map(Variable::Named)
                    .or(settings.env.take());
            }
            // The variables in its `from` are those of the application's folder.
            (None, Some((config, _)))
                if settings
                    .from
                    .as_ref()
                    .is_some_and(|from| from.contains("${")) =>
            {
                let file = self
                    .survey
                    .files
                    .in_folder(config.app_folder())
                    .iter()
                    .find(|file| file.role.is_loaded);
                settings.file = file
                    .filter(|file| !is_at_top(file.folder()))
                    .map(|file| file.path.clone());
            }
            _ => {}
        }
    }

    fn name_for(&mut self, found: &Use) -> String {
        let usual = match found.thing {
            Thing::Port(_) => "web",
            Thing::Redis(_) => "redis",
            _ => "db",
        };
        let usual = if found.is_for_tests() {
            format!("test_{usual}")
        } else {
            usual.into()
        };
        let mut candidates = Vec::new();
        match &found.thing {
            Thing::Port(_) => {
                let best = found.best_variable();
                let stem = best
                    .and_then(|best| VariableName::parse(best.variable))
                    .map(|name| name.label());
                let listener = found.mentions.iter().find(|(_, mention)| mention.listens);
                let folder = best
                    .and_then(|best| Some(best.file?.folder()))
                    .or(listener.map(|(config, _)| config.app_folder()));
                let folder = folder
                    .and_then(|folder| Some(folder.file_name()?.to_string_lossy().into_owned()));
                if !found.is_for_tests() {
                    candidates.extend(folder);
                    candidates.extend(stem);
                }
                candidates.push(usual.clone());
            }
            Thing::Database { name, .. } => candidates.extend([usual.clone(), name.clone()]),
            _ => candidates.push(usual.clone()),
        }
        let is_valid = |name: &String| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.len() <= 40
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        let numbered = (2..).map(|number| format!("{usual}{number}"));
        let mut all = candidates.into_iter().filter(is_valid).chain(numbered);
        all.find(|name| self.names.insert(name.clone()))
            .unwrap_or_default()
    }

    /// Whether `from` has a password out of an ignored file.
    fn holds_a_secret(&self, found: &Use, settings: &ResourceSettings) -> bool {
        let from = settings.from.as_deref().unwrap_or_default();
        let has_a_password = crate::wiring::url::DatabaseUrl::parse(from).is_ok_and(|url| {
            url.password
                .is_some_and(|password| !password.starts_with("${"))
        });
        has_a_password
            && found
                .mentions
                .iter()
                .any(|(config, _)| self.survey.ignored.contains(&config.path))
    }

    /// Why a resource would not work as things stand.
    fn obstacle_to(
        &self,
        found: &Use,
        settings: &ResourceSettings,
        is_private: bool,
    ) -> Option<String> {
        if !found.thing.is_on_this_machine() {
            return Some(format!("the {} is not on this machine", found.thing));
        }
        let local_files =
            settings::candidates(&self.engine.project().root.join(".ramet"), "settings.local");
        if is_private && local_files.iter().any(|file| file.exists()) {
            return Some("its URL has a password; add it to .ramet/settings.local.toml".into());
        }
        let sources = self.engine.sources(&Vars::new());
        let resource = self.engine.resource_types().get(&settings.kind);
        let checked =
            resource.and_then(|resource| resource.check(settings, &sources, self.engine.context()));
        checked.err().map(|error| error.message)
    }

    /// The tracked lines that would still name the main checkout's.
    fn add_changes(
        &mut self,
        found: &Use,
        resource: &str,
        settings: &ResourceSettings,
        draft: &mut Draft,
    ) {
        for (config, mention) in &found.mentions {
            let is_default_below_top = matches!(mention.written, Written::Default(_))
                && config.app_folder() != Path::new("");
            let is_outranked_by_a_file = mention
                .outranking_url_variable()
                .is_some_and(|name| name == RAILS_URL)
                && !config.needs_exports;
            let gets_the_url = mention.url_variable.is_some()
                && mention.url_variable.as_deref() == settings.variable()
                && !config.lets_url_reach_tests();
            let follows = (mention.variable.is_some() && !is_default_below_top)
                || is_outranked_by_a_file
                || gets_the_url
                || draft.provided.contains(&config.path);
            if follows {
                continue;
            }
            let variable = self.variable_for(mention, resource);
            let text = config.line_reading(mention, &variable);
            let advice = match (&text, config.language) {
                (Some(_), _) => String::new(),
                (None, Language::PhpUnit) => {
                    "; delete the line, and set that variable in an ignored .env.testing".into()
                }
                (None, _) => "; have it read a variable, and set that with a template".into(),
            };
            if text.is_some()
                && let Some((line, import)) = config.import_to_change()
            {
                draft
                    .changes
                    .retain(|change| (&change.file, change.line) != (&config.path, line));
                draft.changes.push(CodeChange {
                    file: config.path.clone(),
                    line,
                    text: Some(import),
                    reason: "the lines below need this import".into(),
                });
            }
            draft.changes.push(CodeChange {
                file: config.path.clone(),
                line: mention.line,
                text,
                reason: format!("it names the {}{advice}", found.thing),
            });
        }
    }

    /// A name that means nothing else in the project.
    fn variable_for(&mut self, mention: &Mention, resource: &str) -> String {
        let usual = mention.suggested_variable(resource);
        let is_free = |name: &String| {
            let in_files = self
                .survey
                .files
                .iter()
                .filter_map(|file| file.vars.get(name));
            in_files
                .chain(self.suggested.get(name))
                .all(|value| *value == mention.value)
        };
        let numbered = (2..).map(|number| format!("{usual}_{number}"));
        let variable = [usual.clone()]
            .into_iter()
            .chain(numbered)
            .find(is_free)
            .unwrap_or_default();
        self.suggested
            .insert(variable.clone(), mention.value.clone());
        variable
    }
}

fn table(name: &str, settings: &ResourceSettings) -> String {
    let mut table = format!(
        "[resources.{name}]\ntype = {}\n",
        toml_text(settings.kind.as_str())
    );
    if let Some(from) = &settings.from {
        let is_a_port = from.parse::<u16>().is_ok();
        table += &format!(
            "from = {}\n",
            if is_a_port {
                from.clone()
            } else {
                toml_text(from)
            }
        );
    }
    table += &format!(
        "env = {}\n",
        settings.variable().map_or("false".into(), toml_text)
    );
    if let Some(file) = &settings.file {
        table += &format!("file = {}\n", toml_text(&file.to_string_lossy()));
    }
    if settings.scratch {
        table += "scratch = true\n";
    }
    table
}
