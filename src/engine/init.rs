//! `init`: looks at a project and writes settings that work as they are.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::error::err;
use crate::git::{self, Git, Layout, exclude};
use crate::populate::{Disposable, dotenv, virtualenv};
use crate::project::Vcs;
use crate::{Result, fs, process, settings};

const PIP_LOCKFILE: &str = "requirements.txt";

/// For each language, the first lockfile found says how to install, and which folder that fills.
const INSTALLERS: [&[(&str, &str, &str)]; 5] = [
    &[
        ("pnpm-lock.yaml", "pnpm install --frozen-lockfile", ""),
        ("yarn.lock", "yarn install", "node_modules"),
        ("bun.lock", "bun install", "node_modules"),
        (
            "package-lock.json",
            "npm install --prefer-offline --no-audit --no-fund --no-save",
            "node_modules",
        ),
    ],
    &[
        ("uv.lock", "uv sync --frozen", ""),
        ("poetry.lock", "poetry install", ""),
        (PIP_LOCKFILE, "python3", ""),
    ],
    &[("Cargo.lock", "", "target"), ("Cargo.toml", "", "target")],
    &[("Gemfile.lock", "bundle install", "")],
    &[("composer.lock", "composer install", "vendor")],
];

const SQLITE_ENDINGS: [&str; 3] = [".db", ".sqlite", ".sqlite3"];
const COMPOSE_FILES: [&str; 4] = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yaml",
    "docker-compose.yml",
];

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
    /// What could be included, and is not so far.
    left_out: BTreeSet<String>,
    setup: Vec<String>,
    resources: String,
}

impl Draft {
    fn copy(&mut self, name: &str, pattern_end: &str, remark: &str) {
        if self.left_out.remove(name) {
            self.include.push(format!(
                "{}{pattern_end}",
                String::from_utf8_lossy(&exclude::pattern(name.as_ref()))
            ));
            self.found.push(format!("{name}: {remark}"));
        }
    }
}

/// Into the project's virtualenv, or else a new one that ignores itself, as those of Python 3.13 do.
fn pip_install(venv: Option<&String>) -> String {
    let venv = shell_words::quote(venv.map_or(".venv", String::as_str));
    format!(
        "test -d {venv} || {{ python3 -m venv {venv} && echo '*' > {venv}/.gitignore; }}; \
         {venv}/bin/python -m pip install --quiet -r {PIP_LOCKFILE}"
    )
}

impl Engine {
    /// Never overwrites, and approves only what it wrote itself.
    pub fn init(&self) -> Result<Initialised> {
        let [file, other] = settings::candidates(&self.project.root.join(".ramet"), "settings");
        if let Some(existing) = [&file, &other].into_iter().find(|file| fs::exists(file)) {
            return Err(err!(Conflict, "{} exists already", existing.display())
                .hint("Edit it; `ramet config` shows what is in force."));
        }
        let was_trusted = self.approval()?.trusted
            && (self.approval()?.items.is_empty() || !self.cx.is_trusted());
        let mut draft = Draft {
            left_out: self.includable()?,
            ..Draft::default()
        };
        let has_hooks = !self.settings()?.provider_hooks.create.is_empty();
        draft.found.push(match self.project.vcs {
            _ if has_hooks => "a WorktreeCreate hook, which makes the worktrees".into(),
            Some(vcs) => format!("a {} checkout", vcs.name()),
            None => "no version control: worktrees are copies".into(),
        });
        self.find_installers(&mut draft);
        self.find_variables(&mut draft)?;
        self.find_the_rest(&mut draft);

        let mut text = String::from(
            "# Settings for ramet. After a change here, run `ramet trust`.\n\n[worktree]\n",
        );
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
        Ok(Initialised {
            file,
            found: draft.found,
            trusted: was_trusted,
        })
    }

    /// The names at the top that could be copied. Only git is asked now; other systems are at each create.
    fn includable(&self) -> Result<BTreeSet<String>> {
        let root = &self.project.root;
        let mut names: Vec<PathBuf> = fs::children(root)?
            .iter()
            .filter_map(|path| Some(path.file_name()?.into()))
            .collect();
        names.retain(|name| !fs::is_metadata(name.as_os_str()) && name.as_os_str() != ".ramet");
        if Layout::at(root).is_some_and(|layout| !layout.is_bare()) {
            // A folder may ignore itself, as a virtualenv does.
            let inner = names
                .iter()
                .filter(|name| fs::is_real_dir(&root.join(name)))
                .map(|dir| dir.join(".gitignore"));
            let inner: Vec<PathBuf> = inner.filter(|file| root.join(file).is_file()).collect();
            let ignored =
                git::ignored_and_untracked(&Git::new(root, &self.cx), &[names, inner].concat())?;
            names = ignored
                .iter()
                .filter_map(|path| Some(path.iter().next()?.into()))
                .collect();
        }
        Ok(names
            .into_iter()
            .filter_map(|name| name.into_os_string().into_string().ok())
            .collect())
    }

    fn find_installers(&self, draft: &mut Draft) {
        let root = &self.project.root;
        let is_venv = |name: &&String| root.join(name).join(virtualenv::MARKER).is_file();
        let venvs: Vec<String> = draft.left_out.iter().filter(is_venv).cloned().collect();
        for venv in &venvs {
            draft.copy(venv, "/", "copied, and pointed at the worktree");
        }
        for (lockfile, command, folder) in INSTALLERS.iter().filter_map(|choices| {
            choices
                .iter()
                .find(|(lockfile, ..)| root.join(lockfile).is_file())
        }) {
            draft.copy(folder, "/", "copied, to save time");
            if self.project.vcs == Some(Vcs::Git) {
                draft.copy(lockfile, "", "copied, since git ignores it");
            }
            let program = command.split(' ').next().unwrap_or_default();
            if process::find(program.as_ref(), root, &self.cx).is_ok() {
                let command = if *lockfile == PIP_LOCKFILE {
                    pip_install(venvs.first())
                } else {
                    command.to_string()
                };
                draft
                    .found
                    .push(format!("{lockfile}: setup runs `{command}`"));
                draft.setup.push(command);
            } else if !command.is_empty() {
                draft.found.push(format!(
                    "{lockfile}, but {program} is not installed: no setup for it"
                ));
            }
        }
        if let Some(compose) = COMPOSE_FILES.iter().find(|file| root.join(file).is_file()) {
            draft.found.push(format!(
                "{compose}: each worktree gets its own Compose project name"
            ));
            draft.resources += "\n\n# `docker compose` in a worktree gets containers and volumes of its own, which go with it.\n\
                [resources.compose]\ntype = \"command\"\nenv = \"COMPOSE_PROJECT_NAME\"\ncreate = \"true\"\n\
                destroy = 'if docker info >/dev/null 2>&1; then cd / && docker compose --project-name \"$RAMET_RESOURCE_ID\" down --volumes; fi'";
        }
    }

    fn find_variables(&self, draft: &mut Draft) -> Result<()> {
        dotenv::FILES
            .iter()
            .for_each(|file| draft.copy(file, "", "copied"));
        let mut seen = BTreeSet::new();
        for (variable, value) in dotenv::read(&self.project.root, &self.cx)? {
            let Some((kind, gives)) = resource_for(&variable, &value)
                .filter(|_| crate::text::is_variable_name(&variable))
            else {
                continue;
            };
            draft
                .left_out
                .retain(|name| value.rsplit(['/', ':']).next() != Some(name));
            // Two variables for one database must not get two copies.
            let obstacle = if seen.insert(value) {
                self.obstacle_to(kind, &variable)
            } else if !["port", "sqlite"].contains(&kind) {
                draft.found.push(format!(
                    "{variable}: follows the variable that has the same URL"
                ));
                continue;
            } else {
                Some("another variable has the same value".into())
            };
            let table = format!(
                "[resources.{}]\ntype = \"{kind}\"\nenv = \"{variable}\"",
                variable.to_lowercase()
            );
            let _ = match &obstacle {
                None => write!(
                    draft.resources,
                    "\n\n# Each worktree gets {gives}.\n{table}"
                ),
                Some(why) => write!(
                    draft.resources,
                    "\n\n# Off, because {why}. Until then, worktrees share the main checkout's.\n# {}",
                    table.replace('\n', "\n# ")
                ),
            };
            draft.found.push(
                obstacle.map_or(format!("{variable}: each worktree gets {gives}"), |why| {
                    format!("{variable}: left shared, because {why}")
                }),
            );
        }
        Ok(())
    }

    /// Only git says what it ignores, and so what a worktree will lack.
    fn find_the_rest(&self, draft: &mut Draft) {
        if self.project.vcs != Some(Vcs::Git) {
            return;
        }
        let is_database =
            |name: &&String| SQLITE_ENDINGS.iter().any(|ending| name.ends_with(ending));
        for database in Vec::from_iter(draft.left_out.iter().filter(is_database).cloned()) {
            // With the log beside it, which may hold committed rows.
            draft.copy(&database, "*", "copied");
        }
        let is_cache = |name: &str| {
            name == "__pycache__" || Disposable::is_regenerable(&self.project.root.join(name))
        };
        let rest: Vec<&str> = draft
            .left_out
            .iter()
            .map(String::as_str)
            .filter(|name| !is_cache(name))
            .collect();
        if !rest.is_empty() {
            draft.found.push(format!(
                "ignored, and not copied unless you add them to `include`: {}",
                rest.join(", ")
            ));
        }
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
        [
            "", "APP_", "WEB_", "HTTP_", "SERVER_", "API_", "VITE_", "DEV_",
        ]
        .contains(&rest)
    });
    let is_sqlite = starts(&["sqlite"])
        || SQLITE_ENDINGS
            .iter()
            .any(|end| value.ends_with(end) && !value.contains("://"));
    match () {
        () if is_own_port && value.parse::<u16>().is_ok() => Some(("port", "a port of its own")),
        () if starts(&["postgres", "postgis"]) && value.contains("://") => {
            Some(("postgres", "a copy of the database"))
        }
        () if starts(&["mysql", "mariadb"]) && value.contains("://") => {
            Some(("mysql", "a copy of the database"))
        }
        () if starts(&["redis://localhost", "redis://127.0.0.1"]) => {
            Some(("redis", "a Redis of its own"))
        }
        () => is_sqlite.then_some(("sqlite", "a copy of the database")),
    }
}
