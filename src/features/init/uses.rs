//! Each database, Redis and port that the project uses, with all the places that name it.

use std::path::Path;

use super::survey::{InVariable, Survey};
use crate::wiring::code::{Config, Language, Mention, Written};
use crate::wiring::dotenv::Environment;
use crate::wiring::framework::{BUILT_IN_SERVERS, BuiltInServer};
use crate::wiring::reference::Spelling;
use crate::wiring::variable::VariableName;
use crate::wiring::{System, Thing, is_in_use};

/// One thing, with all the places that name it.
pub struct Use<'a> {
    pub thing: Thing,
    pub variables: Vec<&'a InVariable<'a>>,
    pub mentions: Vec<&'a (&'a Config, Mention)>,
    /// The framework whose default port it is, with the folder of its application.
    pub server: Option<(&'static BuiltInServer, &'a Path)>,
}

/// Each thing that the project uses, once: databases first, and those for tests after the others.
pub fn uses<'a>(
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
    let mut servers = built_in_servers(survey);
    // Puma's configuration may take the place of the default.
    servers.retain(|(server, folder)| {
        !mentions.iter().any(|(config, mention)| {
            let is_its_own = config.language == Language::Ruby && config.app_folder() == *folder;
            is_its_own && mention.listens && mention.reference.thing != Thing::Port(server.port)
        })
    });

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
    uses.sort_by_key(|found| (matches!(found.thing, Thing::Port(_)), found.is_for_tests()));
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

pub fn is_unstated(thing: &Thing) -> bool {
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
    pub fn is_for_tests(&self) -> bool {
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
    pub fn has_a_known_server(&self) -> bool {
        let is_in_code = self.mentions.iter().any(|(_, mention)| mention.listens);
        self.server.is_some() || is_in_code || self.best_variable().is_some()
    }

    /// The folder of the application that listens on this port.
    pub fn listeners_folder(&self) -> &Path {
        let in_code = self.mentions.iter().find(|(_, mention)| mention.listens);
        let by_code = in_code.map(|(config, _)| config.app_folder());
        let by_variable = || Some(self.best_variable()?.file?.folder());
        let by_framework = self.server.map(|(_, folder)| folder);
        by_code
            .or(by_framework)
            .or_else(by_variable)
            .unwrap_or(Path::new(""))
    }

    /// The variable that best says how to reach it.
    pub fn best_variable(&self) -> Option<&InVariable<'_>> {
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
    pub fn label(&self, root: &Path) -> String {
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
