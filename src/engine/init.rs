//! `init`: looks at a project and writes settings that work as they are.

use std::fmt::Write;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::error::err;
use crate::git::{self, Git, Layout};
use crate::populate::dotenv;
use crate::project::Vcs;
use crate::{Result, fs, process, settings};

/// For each language, the first lockfile found says how to install, and which folder that fills.
const INSTALLERS: [&[(&str, &str, &str)]; 5] = [
    &[
        ("pnpm-lock.yaml", "pnpm install --frozen-lockfile", ""),
        ("yarn.lock", "yarn install", "node_modules"),
        ("bun.lock", "bun install", "node_modules"),
        ("package-lock.json", "npm install --prefer-offline --no-audit --no-fund --no-save", "node_modules"),
    ],
    &[
        ("uv.lock", "uv sync --frozen", ".venv"),
        ("poetry.lock", "poetry install", ".venv"),
        (
            "requirements.txt",
            "test -d .venv || python3 -m venv .venv; .venv/bin/python -m pip install --quiet -r requirements.txt",
            ".venv",
        ),
    ],
    &[("Cargo.toml", "", "target")],
    &[("Gemfile.lock", "bundle install", "")],
    &[("composer.lock", "composer install", "vendor")],
];

const COMPOSE_FILES: [&str; 4] = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Initialised {
    pub file: PathBuf,
    /// What was found, and what follows from it.
    pub found: Vec<String>,
    /// False if other settings in the project, which `init` did not write, need approval too.
    pub trusted: bool,
}

#[derive(Default)]
struct Draft {
    found: Vec<String>,
    include: Vec<String>,
    setup: Vec<&'static str>,
    resources: String,
}

impl Engine {
    /// Never overwrites, and approves only what it wrote itself.
    pub fn init(&self) -> Result<Initialised> {
        let [file, other] = settings::candidates(&self.project.root.join(".ramet"), "settings");
        if let Some(existing) = [&file, &other].into_iter().find(|file| fs::exists(file)) {
            return Err(err!(Conflict, "{} exists already", existing.display())
                .hint("Edit it; `ramet config` shows what is in force."));
        }
        let was_trusted =
            self.approval()?.trusted && (self.approval()?.items.is_empty() || !self.cx.is_trusted());
        let mut draft = Draft::default();
        let has_hooks = !self.settings()?.provider_hooks.create.is_empty();
        draft.found.push(match self.project.vcs {
            _ if has_hooks => "a WorktreeCreate hook, which makes the worktrees".into(),
            Some(vcs) => format!("a {} checkout", vcs.name()),
            None => "no version control: worktrees are copies".into(),
        });
        self.find_installers(&mut draft)?;
        self.find_variables(&mut draft)?;

        let mut text =
            String::from("# Settings for ramet. After a change here, run `ramet trust`.\n\n[worktree]\n");
        if self.project.vcs.is_none() && !has_hooks {
            text += "provider = \"copy\"\n";
        }
        let _ = writeln!(
            text,
            "# Ignored files and folders to copy from the main checkout.\ninclude = {:?}",
            draft.include
        );
        if self.project.vcs != Some(Vcs::Git) || has_hooks {
            text += "includeForHooks = true\n";
        }
        let _ = writeln!(
            text,
            "\n[hooks]\n# Runs in each new worktree.\nWorktreeSetup = {:?}{}",
            draft.setup, draft.resources
        );
        fs::create_parent(&file)?;
        std::io::Write::write_all(&mut fs_err::File::create_new(&file)?, text.as_bytes())?;
        if was_trusted {
            self.with_context(&self.cx).trust()?;
        }
        Ok(Initialised { file, found: draft.found, trusted: was_trusted })
    }

    /// Whether a path is there to be copied. Only git is asked now; other systems are at each create.
    fn is_includable(&self, path: &str) -> Result<bool> {
        let root = &self.project.root;
        let is_ignored =
            || Ok(!git::ignored_and_untracked(&Git::new(root, &self.cx), &[path.into()])?.is_empty());
        if path.is_empty() || !fs::exists(&root.join(path)) {
            Ok(false)
        } else {
            Layout::at(root).map_or(Ok(true), |_| is_ignored())
        }
    }

    fn find_installers(&self, draft: &mut Draft) -> Result<()> {
        let root = &self.project.root;
        for (lockfile, command, folder) in INSTALLERS
            .iter()
            .filter_map(|choices| choices.iter().find(|(lockfile, ..)| root.join(lockfile).is_file()))
        {
            if self.is_includable(folder)? {
                draft.include.push(format!("/{folder}/"));
                draft.found.push(format!("{folder}: copied, to save time"));
            }
            let program = if command.starts_with("test") {
                "python3"
            } else {
                command.split(' ').next().unwrap_or_default()
            };
            if process::find(program.as_ref(), root, &self.cx).is_ok() {
                draft.setup.push(command);
                draft.found.push(format!("{lockfile}: setup runs `{command}`"));
            } else if !command.is_empty() {
                draft.found.push(format!("{lockfile}, but {program} is not installed: no setup for it"));
            }
        }
        if let Some(compose) = COMPOSE_FILES.iter().find(|file| root.join(file).is_file()) {
            draft.found.push(format!("{compose}: each worktree gets its own Compose project name"));
            draft.resources += "\n\n# `docker compose` in a worktree gets containers and volumes of its own, which go with it.\n\
                [resources.compose]\ntype = \"command\"\nenv = \"COMPOSE_PROJECT_NAME\"\ncreate = \"true\"\n\
                destroy = 'if docker info >/dev/null 2>&1; then cd / && docker compose --project-name \"$RAMET_RESOURCE_ID\" down --volumes; fi'";
        }
        Ok(())
    }

    fn find_variables(&self, draft: &mut Draft) -> Result<()> {
        for file in dotenv::FILES {
            if self.is_includable(file)? {
                draft.include.push(format!("/{file}"));
                draft.found.push(format!("{file}: copied"));
            }
        }
        let mut seen = std::collections::BTreeSet::new();
        for (variable, value) in dotenv::read(&self.project.root)? {
            let Some((kind, gives)) =
                resource_for(&variable, &value).filter(|_| crate::text::is_variable_name(&variable))
            else {
                continue;
            };
            // Two variables for one database, such as a pooled and a direct URL, must not get two copies.
            let obstacle = if seen.insert(value) {
                self.obstacle_to(kind, &variable)
            } else {
                Some("another variable has the same value".into())
            };
            let table =
                format!("[resources.{}]\ntype = \"{kind}\"\nenv = \"{variable}\"", variable.to_lowercase());
            let _ = match &obstacle {
                None => write!(draft.resources, "\n\n# Each worktree gets {gives}.\n{table}"),
                Some(why) => write!(
                    draft.resources,
                    "\n\n# Off, because {why}. Until then, worktrees share the main checkout's.\n# {}",
                    table.replace('\n', "\n# ")
                ),
            };
            draft.found.push(obstacle.map_or(format!("{variable}: each worktree gets {gives}"), |why| {
                format!("{variable}: left shared, because {why}")
            }));
        }
        Ok(())
    }

    /// Why a resource would not work as things stand.
    fn obstacle_to(&self, kind: &str, variable: &str) -> Option<String> {
        let settings = settings::ResourceSettings {
            kind: kind.into(),
            env: Some(variable.into()),
            ..Default::default()
        };
        let checked = self
            .resource_type(kind)
            .and_then(|resource| resource.check(&settings, &self.project.root, &self.cx));
        checked.err().map(|error| error.message.replace('\n', " "))
    }
}

/// The type that suits a variable, and what that gives.
fn resource_for(variable: &str, value: &str) -> Option<(&'static str, &'static str)> {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| value.starts_with(prefix));
    // DB_PORT and its like say where another server listens.
    let is_own_port = variable.strip_suffix("PORT").is_some_and(|rest| {
        ["", "APP_", "WEB_", "HTTP_", "SERVER_", "API_", "VITE_", "DEV_"].contains(&rest)
    });
    let is_sqlite = starts(&["sqlite"])
        || [".db", ".sqlite", ".sqlite3"].iter().any(|end| value.ends_with(end) && !value.contains("://"));
    match () {
        () if is_own_port && value.parse::<u16>().is_ok() => Some(("port", "a port of its own")),
        () if starts(&["postgres", "postgis"]) && value.contains("://") => {
            Some(("postgres", "a copy of the database"))
        }
        () if starts(&["mysql", "mariadb"]) && value.contains("://") => {
            Some(("mysql", "a copy of the database"))
        }
        () if starts(&["redis://localhost", "redis://127.0.0.1"]) => Some(("redis", "a Redis of its own")),
        () => is_sqlite.then_some(("sqlite", "a copy of the database")),
    }
}
