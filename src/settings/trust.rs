//! What in a project's settings needs the user's approval, and a digest that changes when it does.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::values::Scalar;
use super::{Hook, ProviderHooks, ResourceSettings, Settings, show};
use crate::Result;
use crate::sys::fs;
use crate::text::{is_secret, mask_command, regex};

/// Something that waits for approval.
pub struct Claim {
    pub digest: String,
    /// What would be allowed, for the user to read.
    pub items: Vec<String>,
}

/// The project's commands that inspecting and removing a worktree would run.
pub fn undo_commands<'a>(
    provider: &ProviderHooks,
    teardown: &[Hook],
    resources: impl Iterator<Item = &'a ResourceSettings>,
) -> Vec<String> {
    let hooks = provider
        .status
        .iter()
        .chain(&provider.diff)
        .chain(&provider.remove)
        .chain(teardown);
    let destroys = resources.filter_map(|resource| resource.destroy.clone());
    hooks
        .filter(|hook| hook.origin.in_project)
        .map(Hook::to_string)
        .chain(destroys)
        .collect()
}

impl Settings {
    pub fn undo_commands(&self) -> Vec<String> {
        undo_commands(
            &self.provider_hooks,
            &self.teardown,
            self.resources.values(),
        )
    }

    /// What the project's own files need approval for. `None` if they need none.
    pub fn claim(&self, project: &Path) -> Result<Option<Claim>> {
        let mut items = Vec::new();
        let mut commands = Vec::new();
        for (event, hooks) in self.events() {
            for hook in hooks.iter().filter(|hook| hook.origin.in_project) {
                items.push(mask_command(&format!("{event}: {hook}")));
                commands.push(hook.to_string());
            }
        }

        let runs_imported_hooks = self.provider_hooks.all().any(|hook| hook.origin.imported);
        let mut digest = Sha256::new();
        for layer in self.layers.iter().filter(|layer| layer.origin.in_project) {
            // Unset keys stay out, so that a release with more keys does not void approvals.
            digest.update(show::without_unset(json!(layer.file)).to_string());
            if layer.origin.imported {
                if runs_imported_hooks && !layer.file.env.is_empty() {
                    items.push(format!("the variables of {}", layer.path.display()));
                }
                continue;
            }
            for (name, value) in &layer.file.env {
                items.push(variable_item("env", name, value));
            }
            for (file, variables) in &layer.file.files {
                for (name, value) in variables {
                    items.push(variable_item(&format!("in {file}"), name, value));
                }
            }
            for (name, resource) in &layer.file.resources {
                items.push(resource_item(name, resource));
                commands.extend(resource.commands().cloned());
            }
        }

        let chosen_by = self
            .layers
            .iter()
            .rfind(|layer| layer.file.worktree.root.is_some());
        if let Some(root) = &self.worktree.root
            && chosen_by.is_some_and(|layer| layer.origin.in_project)
            && !root.starts_with(project)
        {
            items.push(format!(
                "worktrees outside the project, in {}",
                root.display()
            ));
            digest.update(fs::bytes_of(root));
        }
        if items.is_empty() {
            return Ok(None);
        }
        digest.update(digest_of_named_files(&commands, project)?);
        Ok(Some(Claim {
            digest: hex::encode(digest.finalize()),
            items,
        }))
    }
}

/// A resource as the user reads it before approving: one key to a line, and each command as it would run.
fn resource_item(name: &str, resource: &ResourceSettings) -> String {
    let mut item = format!("resource {name}:");
    let keys = show::without_unset(json!(resource));
    for (key, value) in keys.as_object().into_iter().flatten() {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), String::from);
        item += &format!("\n{key}: {text}");
    }
    mask_command(&item)
}

/// A variable as the user reads it before approving, with any secret hidden.
fn variable_item(place: &str, name: &str, value: &Scalar) -> String {
    if is_secret(name) {
        format!("{place}: {name}=***")
    } else {
        mask_command(&format!("{place}: {name}={value}"))
    }
}

/// A digest of the commands and of the project's files that they name.
pub fn digest_of_named_files(commands: &[String], project: &Path) -> Result<String> {
    let mut digest = Sha256::new_with_prefix(json!(commands).to_string());
    for path in named_files(commands, project) {
        digest.update(fs::join_nul([&path]));
        digest.update(fs::digest(&project.join(path))?);
    }
    Ok(hex::encode(digest.finalize()))
}

/// The project's files that the commands name. This errs towards too many: any word that is a file
/// counts, unless output is redirected to it.
fn named_files(commands: &[String], project: &Path) -> BTreeSet<PathBuf> {
    if commands.is_empty() {
        return BTreeSet::new();
    }
    let project_dir = regex(r"\$\{?((RAMET|CLAUDE|WAVE)_PROJECT_DIR|PWD|RAMET_PATH)(:?-[^}]*)?\}?");
    let redirection = regex(r#">>?[ \t]*("([^"$`]|\$[\w{])*"|'[^']*'|[^\s;|&()<>`'"$]|\$[\w{])+"#);
    let mut files = BTreeSet::new();
    for command in commands {
        let command = project_dir.replace_all(command, ".");
        let command = redirection.replace_all(&command, " ");
        let words = possible_paths(&command);
        for dir in working_dirs(&words, project) {
            for path in words.iter().flat_map(|word| expand(dir.join(word))) {
                let has_content = path
                    .metadata()
                    .is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0);
                if has_content && let Ok(relative) = path.strip_prefix(project) {
                    files.insert(relative.to_owned());
                }
            }
        }
    }
    files
}

/// The words of a command, followed by the parts of those words that could be paths too.
fn possible_paths(command: &str) -> Vec<String> {
    let pieces = command.split(|c: char| c.is_whitespace() || ";|&()<>=`".contains(c));
    let mut words: Vec<String> = pieces.map(|piece| piece.replace(['"', '\''], "")).collect();
    for word in shell_words::split(command).unwrap_or_default() {
        words.push(word.trim_end_matches(';').into());
    }

    // A word may start with the project's folder in any disguise, such as `$(pwd)`, `$dir` or `../..`.
    let disguised = words.iter().filter(|word| {
        word.starts_with(['/', '~']) || word.contains("..") || word.contains(['$', '}'])
    });
    let tails: Vec<String> = disguised
        .flat_map(|word| word.match_indices('/').map(|(at, _)| word[at + 1..].into()))
        .collect();
    // A short option may have its value attached, as in `-fbuild.mk`.
    let option_values: Vec<String> = words
        .iter()
        .filter_map(|word| Some(word.strip_prefix('-')?.get(1..)?.into()))
        .collect();
    words.extend(tails);
    words.extend(option_values);
    words
}

/// The folders that a command's paths may be relative to: the project, and any that follows a `cd`.
fn working_dirs(words: &[String], project: &Path) -> BTreeSet<PathBuf> {
    let entered = words
        .windows(2)
        .filter(|pair| pair[0] == "cd")
        .map(|pair| project.join(&pair[1]));
    let mut dirs: BTreeSet<PathBuf> = entered.filter(|dir| dir.is_dir()).collect();
    dirs.insert(project.into());
    dirs
}

/// The files that a pattern in a path's last part stands for.
fn expand(path: PathBuf) -> Vec<PathBuf> {
    let pattern = path
        .file_name()
        .map(OsStr::as_encoded_bytes)
        .filter(|name| name.iter().any(|byte| b"*?".contains(byte)));
    let (Some(pattern), Some(dir)) = (pattern, path.parent()) else {
        return vec![path];
    };
    let fits = |name: &OsStr| {
        gix_glob::wildmatch(
            pattern.into(),
            name.as_encoded_bytes().into(),
            gix_glob::wildmatch::Mode::empty(),
        )
    };
    // A bare `*` in a project's root is hardly ever about scripts, and would ask again at every edit.
    let is_specific = pattern != b"*" || !dir.join(".ramet").exists();
    fs::children(dir)
        .unwrap_or_default()
        .into_iter()
        .filter(|file| is_specific && file.file_name().is_some_and(fits))
        .collect()
}
