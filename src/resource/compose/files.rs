//! Which files Compose reads in a checkout, and where ramet's part goes so that a plain `docker compose` finds it.
//!
//! Compose reads one override file, the first of [`OVERRIDES`] that it finds, and merges each YAML document in
//! it over the earlier ones. So ramet's part is a last document after the user's own text.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::docker::{Docker, printed_by};
use super::model::Model;
use crate::resource::{Generated, ResourceSettings, failed};
use crate::sys::fs::read_user_file;
use crate::sys::process::Process;
use crate::text::regex;
use crate::wiring::files::Files;
use crate::{Result, Vars};

/// The files that Compose finds by itself, in its order.
const USUAL: [&str; 4] = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yml",
    "docker-compose.yaml",
];
/// The middle of names such as `compose.dev.yaml`, which Compose must be told of.
const FOR_DEVELOPMENT: [&str; 3] = ["local", "dev", "development"];
const OVERRIDES: [&str; 4] = [
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
];
/// Has ramet's part if a variable lists the files. Compose then looks for no override file.
const LISTED: &str = "compose.ramet.yaml";
pub const NAME_VARIABLE: &str = "COMPOSE_PROJECT_NAME";
pub const FILES_VARIABLE: &str = "COMPOSE_FILE";

/// Begins ramet's part.
const MARKER: &str = "--- # ramet wrote the rest of this file. After a change of the stack, `ramet start` writes it again.\n";
/// Begins a file that only stands in for a tracked override file.
const COPY_NOTICE: &str =
    "# This is ramet's copy of a tracked file. Edit that one, then run `ramet start`.\n";

pub struct ComposeFiles {
    /// The checkout.
    root: PathBuf,
    /// The stack's folder, relative to it.
    folder: PathBuf,
    /// The names of the files before any override.
    names: Vec<String>,
    /// Compose would not find those by itself.
    is_listed: bool,
    users_override: Option<Override>,
    /// The variables of the `.env` in the folder.
    pub dotenv: Vars,
}

#[derive(Clone)]
struct Override {
    name: &'static str,
    /// Without ramet's part.
    text: String,
}

impl ComposeFiles {
    /// Returns `None` if the checkout has no such Compose file.
    pub fn find(root: &Path, settings: &ResourceSettings) -> Result<Option<Self>> {
        let folder = settings.compose_folder();
        let dir = root.join(folder);
        let usual = USUAL.into_iter().find(|name| dir.join(name).is_file());
        let given = settings
            .from
            .as_deref()
            .and_then(|file| file.rsplit('/').next());
        let Some(main_file) = given.or(usual).filter(|name| dir.join(name).is_file()) else {
            return Ok(None);
        };

        let path = folder.join(".env");
        let mut files = Files::new(root, Vars::new());
        files.load([&path])?;
        let dotenv = files
            .get(&path)
            .map(|file| file.vars.clone())
            .unwrap_or_default();
        let listed = dotenv.get(FILES_VARIABLE).filter(|list| !list.is_empty());
        let mut names: Vec<String> = listed
            .map_or(main_file, |list| list)
            .split(':')
            .map(String::from)
            .collect();
        names.retain(|name| name != LISTED);
        Ok(Some(Self {
            root: root.into(),
            folder: folder.into(),
            is_listed: listed.is_some() || usual != Some(main_file),
            names,
            users_override: Override::find(&dir)?,
            dotenv,
        }))
    }

    pub fn require(root: &Path, settings: &ResourceSettings) -> Result<Self> {
        Self::find(root, settings)?.ok_or_else(|| {
            let name = settings.from.as_deref().unwrap_or(USUAL[0]);
            failed(format!("there is no {name} in {}", root.display()))
                .hint("Commit the Compose file, include it, or name it in the resource's `from`.")
        })
    }

    pub fn dir(&self) -> PathBuf {
        self.root.join(&self.folder)
    }

    /// The path of a file of the stack, relative to the checkout.
    pub fn path_of(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// A worktree lacks the main checkout's ignored override file, unless that is included. It is a part of
    /// the stack all the same.
    pub fn inherit_override(
        &mut self,
        main: &Self,
        is_ignored: &dyn Fn(&Path) -> Result<bool>,
    ) -> Result<()> {
        if self.users_override.is_none()
            && let Some(mains) = &main.users_override
            && is_ignored(&self.path_of(mains.name))?
        {
            self.users_override = Some(mains.clone());
        }
        Ok(())
    }

    fn override_in_force(&self) -> Option<&Override> {
        self.users_override.as_ref().filter(|_| !self.is_listed)
    }

    /// `docker compose` with the user's own files, and `more` on top of them.
    pub fn compose<'d>(&self, docker: &'d Docker, more: &str) -> Result<Process<'d>> {
        let mut process = docker.process(&self.dir())?.args(["compose"]);
        for name in &self.names {
            process = process.args(["--file", name]);
        }
        let users = self.override_in_force().map_or("", |file| &file.text);
        let last = format!("{}{MARKER}{more}", as_document(users));
        Ok(process.args(["--file", "-"]).input(last))
    }

    /// What the user's files say, in every profile. `vars` outrank the `.env`.
    pub fn model(&self, docker: &Docker, vars: &Vars) -> Result<Model> {
        let process = self.compose(docker, "{}")?.envs(vars);
        let output = process
            .args(["--profile", "*", "config", "--format", "json"])
            .output()?;
        serde_json::from_str(&printed_by("compose config", &output)?).map_err(|cause| {
            failed(format!(
                "the output of `docker compose config` cannot be read: {cause}"
            ))
        })
    }

    /// The name and the text of each Compose file, and of each file that those seem to name, such as an `env_file`.
    pub fn texts(&self) -> Vec<(String, String)> {
        let read = |name: &str| read_user_file(&self.dir().join(name)).ok().flatten();
        let mut texts = Vec::new();
        for name in &self.names {
            texts.extend(read(name).map(|text| (name.clone(), text)));
        }
        texts.extend(
            self.override_in_force()
                .map(|file| (file.name.into(), file.text.clone())),
        );

        let file_name = regex(r"[\w./-]*(\.ya?ml|env)[\w./-]*");
        let mut seen: BTreeSet<String> = texts.iter().map(|(name, _)| name.clone()).collect();
        seen.extend(OVERRIDES.map(String::from));
        let mut next = 0;
        while let Some((_, text)) = texts.get(next).cloned() {
            for name in file_name.find_iter(&text).map(|found| found.as_str()) {
                if !name.ends_with(LISTED)
                    && seen.insert(name.into())
                    && self.dir().join(name).is_file()
                {
                    texts.extend(read(name).map(|text| (name.into(), text)));
                }
            }
            next += 1;
        }
        texts
    }

    /// The value of `COMPOSE_FILE` that has ramet's part too, if one is needed.
    pub fn list(&self) -> Option<String> {
        self.is_listed
            .then(|| format!("{}:{LISTED}", self.names.join(":")))
    }

    /// Whether a plain `docker compose` would find ramet's part.
    pub fn has_ramets_part(&self) -> bool {
        let first_override = OVERRIDES
            .into_iter()
            .find(|name| self.dir().join(name).is_file());
        let name = if self.is_listed {
            Some(LISTED)
        } else {
            first_override
        };
        let text = name.and_then(|name| read_user_file(&self.dir().join(name)).ok().flatten());
        text.is_some_and(|text| text.contains(MARKER.trim_end()))
    }

    /// The files that give Compose ramet's part. `names` is as much of it as is safe with any services.
    pub fn generate(
        &self,
        whole: &str,
        names: &str,
        is_ignored: &dyn Fn(&Path) -> Result<bool>,
    ) -> Result<Vec<Generated>> {
        if !self.is_listed {
            return Ok(vec![self.override_with(whole, is_ignored)?]);
        }
        let mut generated = vec![Generated {
            path: self.path_of(LISTED),
            text: format!("{MARKER}{whole}"),
        }];
        // From a subfolder, Compose ignores the list in `.env`.
        if USUAL.iter().any(|name| self.dir().join(name).is_file()) {
            generated.push(self.override_with(names, is_ignored)?);
        }
        Ok(generated)
    }

    /// The file that makes a plain `docker compose` fail, and say why.
    pub fn guard(&self, is_ignored: &dyn Fn(&Path) -> Result<bool>) -> Result<Generated> {
        self.override_with(
            "x-ramet: ${RAMET_STACK:?this worktree has no stack yet, so run `ramet setup`}\n",
            is_ignored,
        )
    }

    fn override_with(
        &self,
        part: &str,
        is_ignored: &dyn Fn(&Path) -> Result<bool>,
    ) -> Result<Generated> {
        let generated = |name: &str, before: &str| Generated {
            path: self.path_of(name),
            text: format!("{before}{MARKER}{part}"),
        };
        let Some(Override { name, text }) = &self.users_override else {
            return Ok(generated(OVERRIDES[0], ""));
        };
        if is_ignored(&self.path_of(name))? {
            return Ok(generated(name, &as_document(text)));
        }
        if *name == OVERRIDES[0] {
            let path = self.path_of(name);
            return Err(failed(format!(
                "{} is not ignored, and Compose reads no file over it, so a plain `docker compose` could not be kept from the main stack",
                path.display()
            ))
            .hint(format!("Rename it to {}, which Compose reads just the same.", OVERRIDES[1])));
        }
        Ok(generated(
            OVERRIDES[0],
            &format!("{COPY_NOTICE}{}", as_document(text)),
        ))
    }
}

impl Override {
    /// The first override file in a folder that has anything of the user's.
    fn find(dir: &Path) -> Result<Option<Self>> {
        for name in OVERRIDES {
            let Some(text) = read_user_file(&dir.join(name))? else {
                continue;
            };
            let (users, has_part) = match text.split_once(MARKER.trim_end()) {
                Some((users, _)) => (users, true),
                None => (text.as_str(), false),
            };
            let is_generated =
                has_part && (users.is_empty() || users.starts_with(COPY_NOTICE.trim_end()));
            if !is_generated {
                let text = users.into();
                return Ok(Some(Self { name, text }));
            }
        }
        Ok(None)
    }
}

/// A text after which another YAML document can begin.
fn as_document(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') {
        return text.into();
    }
    format!("{text}\n")
}

/// Where a file stands among those of its folder. `None` if it is no Compose file for development.
pub fn rank_of(path: &Path) -> Option<usize> {
    let name = path.file_name()?.to_str()?;
    if let Some(rank) = USUAL.iter().position(|usual| *usual == name) {
        return Some(rank);
    }
    let rest = name
        .trim_start_matches("docker-")
        .strip_prefix("compose.")?;
    let (environment, ending) = rest.split_once('.')?;
    let rank = FOR_DEVELOPMENT
        .iter()
        .position(|known| *known == environment)?;
    ["yml", "yaml"]
        .contains(&ending)
        .then_some(USUAL.len() + rank)
}

/// Whether Compose finds a file by itself.
pub fn is_usual(path: &Path) -> bool {
    USUAL.iter().any(|name| path.ends_with(name))
}
