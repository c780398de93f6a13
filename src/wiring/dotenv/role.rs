//! What a dotenv file's name says: whether a program loads it, for which environment, and over which others.

use std::path::Path;

use crate::wiring::spellings::is_among;

/// Words that mark a template or a leftover, which no program loads.
const UNLOADED: &[&str] = &[
    "example", "examples", "sample", "template", "tpl", "tmpl", "dist", "schema", "bak", "backup",
    "orig", "old", "save",
];

/// Endings of files that only start like a dotenv file.
const OTHER_FORMATS: &[&str] = &[
    "js",
    "mjs",
    "cjs",
    "ts",
    "json",
    "yml",
    "yaml",
    "toml",
    "php",
    "py",
    "rb",
    "md",
    "enc",
    "gpg",
    "age",
    "vault",
    "swp",
    "zip",
    "ramet-new",
];

const DEVELOPMENT: &[&str] = &["development", "dev", "develop"];
const TEST: &[&str] = &[
    "test",
    "testing",
    "tests",
    "e2e",
    "integration",
    "cypress",
    "dusk",
];
const DEPLOYED: &[&str] = &[
    "production",
    "prod",
    "staging",
    "stage",
    "preview",
    "preprod",
    "release",
    "live",
    "qa",
    "uat",
    "demo",
    "ci",
    "docker",
];

/// Words that change no file's environment.
const NEUTRAL: &[&str] = &[
    "", "env", "envs", "envrc", "flaskenv", "vars", "local", "defaults", "default", "override",
    "private", "secret", "secrets", "shared",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Environment {
    All,
    Development,
    Test,
    /// Production and its like, which nobody runs in a worktree unasked.
    Deployed,
    /// Any other word in a name such as `.env.worker`.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Role {
    pub environment: Environment,
    /// One that outranks its shared twin, such as `.env.local`.
    pub is_local: bool,
    pub is_script: bool,
    /// False for `.env.example` and its like.
    pub is_loaded: bool,
}

/// A file that the settings name is loaded in every environment, whatever it is called.
impl Default for Role {
    fn default() -> Self {
        Self {
            environment: Environment::All,
            is_local: false,
            is_script: false,
            is_loaded: true,
        }
    }
}

impl Environment {
    /// The environment that a word in a file's name, or the name of a section in it, stands for.
    pub fn named(word: &str) -> Option<Self> {
        let known = [
            (DEVELOPMENT, Self::Development),
            (TEST, Self::Test),
            (DEPLOYED, Self::Deployed),
        ];
        let (_, environment) = known.into_iter().find(|(words, _)| is_among(word, words))?;
        Some(environment)
    }

    /// The environment whose files are loaded with one of this environment.
    pub fn or_development(&self) -> Self {
        match self {
            Self::All => Self::Development,
            other => other.clone(),
        }
    }
}

impl Role {
    /// Whether a file of this name, in the folder of this name, is a dotenv file. Quick enough to ask of every file.
    pub fn fits(path: &[u8]) -> bool {
        let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or(path);
        let Some(rest) = name.strip_prefix(b".env") else {
            let is_in_envs =
                name.starts_with(b".") && bstr::ByteSlice::contains_str(path, ".envs/");
            return name.ends_with(b".env")
                || name == b".flaskenv"
                || name.starts_with(b".dev.vars")
                || (is_in_envs && name != b".gitignore");
        };
        let ending = rest.rsplit(|byte| *byte == b'.').next().unwrap_or_default();
        let rest = rest.strip_prefix(b"rc").unwrap_or(rest);
        let continues_well = rest.first().is_none_or(|next| b".-_".contains(next));
        continues_well
            && !OTHER_FORMATS
                .iter()
                .any(|format| format.as_bytes() == ending)
    }

    /// `None` for a file that is no dotenv file.
    pub fn of(path: &Path) -> Option<Self> {
        if !Self::fits(crate::sys::fs::bytes_of(path)) {
            return None;
        }
        let name = path.file_name()?.to_string_lossy();
        // cookiecutter-django names the environment by a folder, and the service by the file.
        let in_envs = path
            .to_string_lossy()
            .split_once(".envs/")
            .map(|(_, rest)| rest.to_owned());
        let words: Vec<&str> = in_envs
            .as_deref()
            .unwrap_or(&name)
            .split(['.', '-', '_', '/'])
            .collect();
        let known = words
            .iter()
            .filter_map(|word| Environment::named(word))
            .max();
        let may_name_any = in_envs.is_none() && name.starts_with(".env");
        let other = words
            .iter()
            .find(|word| may_name_any && !is_among(word, NEUTRAL) && !is_among(word, UNLOADED))
            .map(|word| Environment::Other((*word).into()));
        Some(Self {
            environment: known.or(other).unwrap_or(Environment::All),
            is_local: words.contains(&"local"),
            is_script: name.starts_with(".envrc"),
            is_loaded: !words.iter().any(|word| is_among(word, UNLOADED)),
        })
    }

    /// Files with a higher rank are loaded later, and win. What a script exports outranks them all.
    pub fn rank(&self) -> (bool, bool, bool) {
        (
            self.is_script,
            self.is_local,
            self.environment != Environment::All,
        )
    }
}
