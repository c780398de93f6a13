//! One resource for each database, Redis and port that the project uses, however many places name it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::survey::{InVariable, Survey};
use super::{CodeChange, Draft, toml_text};
use crate::Engine;
use crate::model::Vars;
use crate::settings::{self, ResourceSettings, Variable};
use crate::text::read_user_file;
use crate::wiring::code::{Config, Language, Mention, RAILS_URL, Written};
use crate::wiring::dotenv::Environment;
use crate::wiring::files::folder_of;
use crate::wiring::framework::{BUILT_IN_SERVERS, BuiltInServer};
use crate::wiring::reference::Spelling;
use crate::wiring::spellings::{Store, store_in};
use crate::wiring::variable::VariableName;
use crate::wiring::{System, Thing, is_in_use};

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

/// One thing, with all the places that name it.
struct Use<'a> {
    thing: Thing,
    variables: Vec<&'a InVariable<'a>>,
    mentions: Vec<&'a (&'a Config, Mention)>,
    /// The framework whose default port it is, with the folder of its application.
    server: Option<(&'static BuiltInServer, &'a Path)>,
}

/// The resources so far.
struct Planner<'a> {
    engine: &'a Engine,
    survey: &'a Survey,
    names: BTreeSet<String>,
    /// Each resource's variable, with its file.
    variables: BTreeSet<(String, Option<PathBuf>)>,
    /// The variables that the printed lines read, each with its default.
    suggested: Vars,
}

pub fn add(engine: &Engine, survey: &Survey, draft: &mut Draft) {
    let variables = survey.variables();
    let mentions = survey.mentions();
    let mut planner = Planner {
        engine,
        survey,
        names: BTreeSet::new(),
        variables: BTreeSet::new(),
        suggested: Vars::new(),
    };
    for found in uses(survey, &variables, &mentions) {
        planner.plan(&found, draft);
    }
    draft
        .changes
        .sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
}

fn uses<'a>(
    survey: &'a Survey,
    variables: &'a [InVariable<'a>],
    mentions: &'a [(&'a Config, Mention)],
) -> Vec<Use<'a>> {
    let is_used = |found: &&InVariable| {
        let is_remote_data =
            found.reference.thing.server().is_some() && !found.reference.is_doubtful;
        let is_an_address = matches!(found.reference.thing, Thing::Port(_))
            && VariableName::parse(found.variable).is_some_and(|name| name.is_an_address());
        is_remote_data || is_an_address || is_in_use(&found.reference, found.variable)
    };
    let is_in_force = |(config, mention): &&(&Config, Mention)| {
        let is_used = mention.listens || mention.reference.thing.server().is_some();
        is_used && (mention.written == Written::Variable || !survey.is_overridden(config, mention))
    };
    let servers = built_in_servers(survey);

    let mut things: Vec<Thing> = variables
        .iter()
        .filter(is_used)
        .map(|found| found.reference.thing.clone())
        .collect();
    things.extend(
        mentions
            .iter()
            .filter(is_in_force)
            .map(|(_, mention)| mention.reference.thing.clone()),
    );
    things.extend(
        survey
            .sqlite_files()
            .map(|path| Thing::Sqlite(survey.files.root.join(path))),
    );
    things.extend(servers.iter().map(|(server, _)| Thing::Port(server.port)));

    let mut uses: Vec<Use> = Vec::new();
    for thing in things {
        match uses.iter_mut().find(|known| known.thing.is(&thing)) {
            Some(known) if is_unstated(&known.thing) => known.thing = thing,
            Some(_) => {}
            None => uses.push(Use {
                variables: variables
                    .iter()
                    .filter(|found| found.reference.thing.is(&thing))
                    .collect(),
                mentions: mentions
                    .iter()
                    .filter(|(_, mention)| mention.reference.thing.is(&thing))
                    .collect(),
                server: servers
                    .iter()
                    .copied()
                    .find(|(server, _)| thing == Thing::Port(server.port)),
                thing,
            }),
        }
    }
    uses.sort_by_key(|found| {
        (
            found.thing.resource_type() == Some("port"),
            found.is_for_tests(),
        )
    });
    uses
}

/// The frameworks' own servers whose port no dotenv file sets.
fn built_in_servers(survey: &Survey) -> Vec<(&'static BuiltInServer, &Path)> {
    let mut servers = Vec::new();
    for server in BUILT_IN_SERVERS {
        for marker in survey
            .paths
            .iter()
            .filter(|path| path.ends_with(server.marker))
        {
            let depth = Path::new(server.marker).components().count();
            let folder = marker.ancestors().nth(depth).unwrap_or(Path::new(""));
            if !survey
                .files
                .stack(folder, &Environment::Development)
                .contains_key(server.variable)
            {
                servers.push((server, folder));
            }
        }
    }
    servers
}

fn is_unstated(thing: &Thing) -> bool {
    matches!(
        thing,
        Thing::Database {
            system: System::Unstated,
            ..
        }
    )
}

impl Use<'_> {
    /// Whether only the tests use it.
    fn is_for_tests(&self) -> bool {
        let by_variable = self.variables.iter().map(|found| {
            found
                .file
                .is_some_and(|file| file.role.environment == Environment::Test)
                || VariableName::parse(found.variable).is_some_and(|name| name.is_for_tests())
        });
        let by_mention = self
            .mentions
            .iter()
            .map(|(_, mention)| mention.environment == Environment::Test);
        let places: Vec<bool> = by_variable.chain(by_mention).collect();
        match &self.thing {
            Thing::Sqlite(file) if places.is_empty() => file
                .file_name()
                .is_some_and(|name| name.to_string_lossy().contains("test")),
            _ => !places.is_empty() && places.into_iter().all(|is_for_tests| is_for_tests),
        }
    }

    /// Whether something shows how to tell the server of this port another one.
    fn has_a_known_server(&self) -> bool {
        let is_in_code = self.mentions.iter().any(|(_, mention)| mention.listens);
        self.server.is_some() || is_in_code || self.best_variable().is_some()
    }

    /// The variable that best says how to reach it.
    fn best_variable(&self) -> Option<&InVariable<'_>> {
        let can_be_the_source = |found: &&&InVariable| match self.thing {
            Thing::Port(_) => {
                VariableName::parse(found.variable).is_some_and(|name| name.is_listener())
            }
            Thing::Redis(_) => found.reference.spelling == Spelling::Url,
            // Variables that lack the user leave that to the code, which then says more.
            _ => {
                found.reference.connection.user.is_some()
                    || !self
                        .mentions
                        .iter()
                        .any(|(_, mention)| mention.template.is_some())
            }
        };
        let preference = |found: &&&InVariable| {
            let role = found.file.map(|file| {
                (
                    file.role.environment == Environment::Test,
                    file.folder().components().count(),
                )
            });
            let is_usual = ["DATABASE_URL", "REDIS_URL", "PORT"].contains(&found.variable);
            (
                found.reference.is_doubtful,
                role,
                found.reference.spelling != Spelling::Url,
                !is_usual,
            )
        };
        self.variables
            .iter()
            .filter(can_be_the_source)
            .min_by_key(preference)
            .copied()
    }

    /// How the list of findings names it.
    fn label(&self, root: &Path) -> String {
        let mut places: Vec<String> = Vec::new();
        for found in &self.variables {
            if !places.iter().any(|place| place == found.variable) {
                places.push(found.variable.into());
            }
        }
        places.extend(
            self.mentions
                .first()
                .map(|(config, _)| config.path.display().to_string()),
        );
        match (&self.thing, self.server) {
            _ if !places.is_empty() => places.join(", "),
            (_, Some((server, _))) => server.framework.into(),
            (Thing::Sqlite(file), _) => file
                .strip_prefix(root)
                .unwrap_or(file)
                .display()
                .to_string(),
            (thing, _) => thing.to_string(),
        }
    }
}

impl Planner<'_> {
    fn plan(&mut self, found: &Use, draft: &mut Draft) {
        let root = &self.engine.project.root;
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
            draft
                .found
                .push(format!("{label}: left shared, because {obstacle}"));
            if !is_private {
                let commented = table.trim_end().replace('\n', "\n# ");
                draft.resources += &format!(
                    "\n# Off, because {obstacle}. Until then, worktrees share the main checkout's.\n# {commented}\n"
                );
            }
            return;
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

    fn type_for(&self, found: &Use) -> Option<&'static str> {
        if !is_unstated(&found.thing) {
            return found.thing.resource_type();
        }
        let folder = found
            .variables
            .iter()
            .find_map(|found| Some(found.file?.folder()));
        let folders = folder.unwrap_or(Path::new("")).ancestors();
        let manifests = folders.flat_map(|folder| {
            MANIFESTS.map(|name| self.engine.project.root.join(folder).join(name))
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
            (true, false) => Some("postgres"),
            (false, true) => Some("mysql"),
            _ => None,
        }
    }

    /// `None` for a file that each worktree has anyway.
    fn settings_for(&mut self, found: &Use, kind: &str) -> Option<ResourceSettings> {
        let root = &self.engine.project.root;
        let mut settings = ResourceSettings {
            kind: kind.into(),
            env: Some(Variable::Usual(false)),
            scratch: found.is_for_tests() && !["port", "redis"].contains(&kind),
            ..ResourceSettings::default()
        };
        if let Thing::Sqlite(file) = &found.thing
            && let Ok(inside) = file.strip_prefix(root)
        {
            if !self.engine.includable(&[inside.into()]).ok()?.is_empty() {
                settings.from = Some(inside.to_string_lossy().into());
                return Some(settings);
            }
            if self.engine.is_tracked(inside) {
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
        let is_unsafe = self
            .engine
            .refuse_url_for_rails_tests("", &settings)
            .is_err();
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
                    .or(listener.map(|(config, _)| folder_of(&config.path)));
                let folder = folder
                    .and_then(|folder| Some(folder.file_name()?.to_string_lossy().into_owned()));
                candidates.extend(
                    folder
                        .into_iter()
                        .chain(stem)
                        .filter(|_| !found.is_for_tests()),
                );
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
            settings::candidates(&self.engine.project.root.join(".ramet"), "settings.local");
        if is_private && local_files.iter().any(|file| file.exists()) {
            return Some("its URL has a password; add it to .ramet/settings.local.toml".into());
        }
        let sources = self.engine.sources(&Vars::new());
        let resource = self.engine.resource_type(&settings.kind);
        let checked =
            resource.and_then(|resource| resource.check(settings, &sources, &self.engine.cx));
        checked.err().map(|error| error.message.replace('\n', " "))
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
    let mut table = format!("[resources.{name}]\ntype = {}\n", toml_text(&settings.kind));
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
