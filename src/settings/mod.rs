//! Layered settings: the user's, the project's, the local ones, and a coding agent's below them all.

mod file;
mod hooks;
mod import;
mod install;
mod parse;
pub(crate) mod patterns;
mod resource;
mod resource_kind;
mod show;
mod template;
mod trust;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use file::{BaseRef, Span, SpareCount};
use file::{File, HooksFile, WorktreeFile};
use hooks::is_ramet_hook;
pub(crate) use hooks::{Action, DEFAULT_TIMEOUT, Hook, Origin, ProviderHooks};
pub(crate) use import::AGENT_DIRS;
pub(crate) use install::Installation;
pub use resource::{Ready, ResourceSettings, Seed, Variable, Volumes};
pub use resource_kind::ResourceKind;
use serde::Serialize;
pub use show::Setting;
pub(crate) use template::{Field, Gap, Template};
pub(crate) use trust::{Claim, digest_of_named_files, undo_commands};
use values::Scalar;

use crate::sys::fs::{self, read_user_file};
use crate::text::is_variable_name;
use crate::{Context, Result, Vars, err};

const DAY: Duration = Duration::from_secs(86_400);

/// The `[worktree]` table, with every layer and the defaults applied.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorktreeSettings {
    /// `None` stands for `<project>.worktrees`, beside the project.
    pub root: Option<PathBuf>,
    pub branch_prefix: String,
    /// `None` leaves it to the interface: `fresh`, but `head` for the daemon and for subagents.
    pub base_ref: Option<BaseRef>,
    pub fetch_after: Span,
    pub provider: String,
    pub include: Vec<String>,
    pub include_for_hooks: bool,
    pub symlink_directories: Vec<String>,
    pub shared: Vec<String>,
    pub sparse_paths: Vec<String>,
    pub disposable: Vec<String>,
    pub spares: SpareCount,
    pub stale_after: Span,
    pub keep_removed: Span,
}

impl Default for WorktreeSettings {
    fn default() -> Self {
        Self {
            root: None,
            branch_prefix: "worktree-".into(),
            base_ref: None,
            fetch_after: Span(DAY / 24),
            provider: "auto".into(),
            include: Vec::new(),
            include_for_hooks: false,
            symlink_directories: Vec::new(),
            shared: Vec::new(),
            sparse_paths: Vec::new(),
            disposable: Vec::new(),
            spares: SpareCount::Auto,
            stale_after: Span(30 * DAY),
            keep_removed: Span(14 * DAY),
        }
    }
}

#[derive(Clone, Debug)]
struct Layer {
    path: PathBuf,
    origin: Origin,
    file: File,
}

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub worktree: WorktreeSettings,
    pub provider_hooks: ProviderHooks,
    pub setup: Vec<Hook>,
    pub teardown: Vec<Hook>,
    /// The variables of `[env]` that are plain text.
    pub env: Vars,
    /// The variables of `[env]` that are templates.
    pub env_templates: Vars,
    /// The variables to set in each dotenv file.
    pub file_variables: BTreeMap<PathBuf, Vars>,
    /// Often API keys: only imported hooks get these, and they are never stored or shown.
    pub imported_env: Vars,
    pub resources: BTreeMap<String, ResourceSettings>,
    layers: Vec<Layer>,
}

/// The JSON Schema of a settings file.
pub fn schema() -> String {
    format!("{:#}\n", schemars::schema_for!(File).as_value())
}

/// The places of ramet's own settings in `dir`: the shared file or the local one, in both formats.
pub(crate) fn candidates(dir: &Path, stem: &str) -> [PathBuf; 2] {
    ["toml", "json"].map(|format| dir.join(format!("{stem}.{format}")))
}

pub(crate) fn exist_in(project: &Path) -> bool {
    let dir = project.join(".ramet");
    dir.is_dir()
        && ["settings", "settings.local"]
            .iter()
            .flat_map(|stem| candidates(&dir, stem))
            .any(|file| file.exists())
}

impl Settings {
    pub fn load(project: &Path, cx: &Context) -> Result<Self> {
        let home = cx.home().map(|home| fs::resolve(&home));
        let layers = read_layers(project, home.as_deref(), cx)?;

        let mut settings = Self::default();
        for layer in &layers {
            let in_file = |cause| err!(InvalidSettings, "{}: {cause}", layer.path.display());
            settings
                .add(layer, project, home.as_deref())
                .map_err(in_file)?;
        }
        resource::yield_usual_variables(&mut settings.resources);
        resource::place_stack_variables(&mut settings.resources);
        settings.separate_env_templates();

        let invalid = |cause: String| err!(InvalidSettings, "{cause}");
        resource::check_together(&settings.resources).map_err(invalid)?;
        settings.check_templates().map_err(invalid)?;
        if settings.provider_hooks.create.is_empty() {
            settings.provider_hooks = ProviderHooks::default();
        }
        Ok(Self { layers, ..settings })
    }

    /// Moves the variables whose values are templates from `env` to `env_templates`.
    fn separate_env_templates(&mut self) {
        for (name, value) in std::mem::take(&mut self.env) {
            if Template::is_one(&value) {
                self.env_templates.insert(name, value);
            } else {
                self.env.insert(name, value);
            }
        }
    }

    fn check_templates(&self) -> Result<(), String> {
        let in_files = self.file_variables.values().flatten();
        for (variable, text) in self.env_templates.iter().chain(in_files) {
            for field in Template::parse(text).fields() {
                if !self.resources.contains_key(field.resource) {
                    return Err(format!(
                        "{variable} uses {field}, but there is no resource `{}`; write `$${{` for a plain `${{`",
                        field.resource
                    ));
                }
                // A stack's fields may begin with the name of one of its services.
                let own_name = match self.resources[field.resource].kind {
                    ResourceKind::Compose => field.name.rsplit('.').next().unwrap_or_default(),
                    _ => field.name,
                };
                if !template::FIELDS.contains(&own_name) && !field.name.starts_with("env.") {
                    let fields = template::FIELDS.join(", ");
                    return Err(format!(
                        "{variable} uses {field}, but a resource has only {fields} and env.NAME"
                    ));
                }
            }
        }
        Ok(())
    }

    fn events(&self) -> [(&'static str, &[Hook]); 6] {
        let provider = &self.provider_hooks;
        [
            ("WorktreeCreate", &provider.create),
            ("WorktreeStatus", &provider.status),
            ("WorktreeDiff", &provider.diff),
            ("WorktreeRemove", &provider.remove),
            ("WorktreeSetup", &self.setup),
            ("WorktreeTeardown", &self.teardown),
        ]
    }

    pub fn has_imported_create_hook(&self) -> bool {
        let mut imported = self.layers.iter().filter(|layer| layer.origin.imported);
        imported.any(|layer| {
            hooks::resolve(&layer.file.hooks.worktree_create, layer.origin)
                .is_ok_and(|hooks| !hooks.is_empty())
        })
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.layers.iter().map(|layer| layer.path.clone()).collect()
    }

    /// Applies a layer on top of the layers added so far.
    fn add(&mut self, layer: &Layer, project: &Path, home: Option<&Path>) -> Result<(), String> {
        let file = layer.file.clone();
        self.add_worktree(file.worktree, project, home)?;
        self.add_hooks(&file.hooks, layer.origin)?;
        self.add_env(file.env, layer.origin)?;
        self.add_files(file.files)?;
        self.add_resources(file.resources)
    }

    fn add_worktree(
        &mut self,
        new: WorktreeFile,
        project: &Path,
        home: Option<&Path>,
    ) -> Result<(), String> {
        let worktree = &mut self.worktree;
        if let Some(root) = &new.root {
            worktree.root = Some(expand_root(root, project, home)?);
        }
        if let Some(prefix) = new.branch_prefix {
            if !is_branch_prefix(&prefix) {
                return Err(format!(
                    "git refuses a branch that starts with {prefix:?}, the branchPrefix"
                ));
            }
            worktree.branch_prefix = prefix;
        }
        worktree.base_ref = new.base_ref.or(worktree.base_ref);
        worktree.fetch_after = new.fetch_after.unwrap_or(worktree.fetch_after);
        worktree.provider = new.provider.unwrap_or_else(|| worktree.provider.clone());
        worktree.include_for_hooks = new.include_for_hooks.unwrap_or(worktree.include_for_hooks);
        worktree.spares = new.spares.unwrap_or(worktree.spares);
        worktree.stale_after = new.stale_after.unwrap_or(worktree.stale_after);
        worktree.keep_removed = new.keep_removed.unwrap_or(worktree.keep_removed);
        worktree.include.extend(new.include);
        worktree.symlink_directories.extend(new.symlink_directories);
        worktree
            .shared
            .extend(new.shared.iter().map(ToString::to_string));
        worktree.sparse_paths.extend(new.sparse_paths);
        worktree.disposable.extend(new.disposable);
        Ok(())
    }

    fn add_hooks(&mut self, hooks: &HooksFile, origin: Origin) -> Result<(), String> {
        let resolve = |list| hooks::resolve(list, origin);
        self.setup.extend(resolve(&hooks.worktree_setup)?);
        self.teardown.extend(resolve(&hooks.worktree_teardown)?);
        let provider = ProviderHooks {
            create: resolve(&hooks.worktree_create)?,
            status: resolve(&hooks.worktree_status)?,
            diff: resolve(&hooks.worktree_diff)?,
            remove: resolve(&hooks.worktree_remove)?,
        };
        if origin.imported {
            // An agent's files are one layer, so its create and remove hooks may stand in different ones.
            if !provider.create.is_empty() {
                self.provider_hooks.create = provider.create;
            }
            if !provider.remove.is_empty() {
                self.provider_hooks.remove = provider.remove;
            }
        } else if !provider.create.is_empty() {
            self.provider_hooks = provider;
        }
        Ok(())
    }

    /// An entry that cannot be a variable is an error in ramet's files, and is skipped in an agent's.
    fn add_env(&mut self, env: BTreeMap<String, Scalar>, origin: Origin) -> Result<(), String> {
        for (name, value) in env {
            let value = value.to_string();
            if !can_be_variable(&name, &value) {
                if origin.imported {
                    continue;
                }
                return Err(format!("env.{name} cannot be a variable"));
            }
            if origin.imported {
                self.imported_env.insert(name, value);
            } else {
                self.env.insert(name, value);
            }
        }
        Ok(())
    }

    fn add_files(
        &mut self,
        files: BTreeMap<String, BTreeMap<String, Scalar>>,
    ) -> Result<(), String> {
        for (file, variables) in files {
            let file = PathBuf::from(file.trim().trim_start_matches("./"));
            resource::check_file(&file)?;
            for (name, value) in variables {
                let value = value.to_string();
                if !can_be_variable(&name, &value) {
                    return Err(format!("files.{file:?}.{name} cannot be a variable"));
                }
                self.file_variables
                    .entry(file.clone())
                    .or_default()
                    .insert(name, value);
            }
        }
        Ok(())
    }

    fn add_resources(
        &mut self,
        resources: BTreeMap<String, ResourceSettings>,
    ) -> Result<(), String> {
        for (name, resource) in resources {
            if !is_resource_name(&name) {
                return Err(format!(
                    "the resource name {name:?} must be up to 64 letters, digits, `_` and `-`"
                ));
            }
            resource
                .check()
                .map_err(|cause| format!("resource `{name}`: {cause}"))?;
            self.resources.insert(name, resource);
        }
        Ok(())
    }
}

fn is_branch_prefix(prefix: &str) -> bool {
    let branch = format!("{prefix}x");
    !prefix.starts_with('-')
        && gix_validate::reference::name_partial(branch.as_str().into()).is_ok()
}

fn can_be_variable(name: &str, value: &str) -> bool {
    is_variable_name(name) && !value.contains('\0')
}

fn is_resource_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    !name.is_empty() && name.len() <= 64 && name.chars().all(is_allowed)
}

/// Reads every settings file that applies to a project, lowest layer first.
fn read_layers(project: &Path, home: Option<&Path>, cx: &Context) -> Result<Vec<Layer>> {
    let mut layers = Vec::new();
    if let Some(config) = cx.config_home() {
        layers.extend(read_layer(
            &config.join("ramet"),
            "settings",
            Origin::default(),
        )?);
    }
    let project_dir = project.join(".ramet");
    let origin = Origin {
        in_project: home != Some(project),
        imported: false,
    };
    for stem in ["settings", "settings.local"] {
        layers.extend(read_layer(&project_dir, stem, origin)?);
    }

    let import = layers.iter().rev().find_map(|layer| layer.file.import);
    if import.unwrap_or(true) {
        let moved_from = layers
            .iter()
            .flat_map(|layer| &layer.file.hooks.worktree_create.0)
            .find_map(file::Handler::moved_from);
        let imported = import::layers(project, home, moved_from)?;
        layers.splice(..0, imported);
    }
    Ok(layers)
}

/// Reads `<stem>.toml` or `<stem>.json` in `dir`. Having both is an error.
fn read_layer(dir: &Path, stem: &str, origin: Origin) -> Result<Option<Layer>> {
    let mut found: Option<Layer> = None;
    for path in candidates(dir, stem) {
        let Some(text) = read_user_file(&path)? else {
            continue;
        };
        if let Some(first) = found {
            return Err(err!(
                InvalidSettings,
                "both {} and {} exist",
                first.path.display(),
                path.display()
            )
            .hint("Move the settings into one of them and delete the other."));
        }
        found = Some(Layer {
            file: parse::parse(&path, &text)?,
            path,
            origin,
        });
    }
    Ok(found)
}

fn expand_root(root: &str, project: &Path, home: Option<&Path>) -> Result<PathBuf, String> {
    let name = project.file_name().unwrap_or_default().to_string_lossy();
    let expanded = PathBuf::from(root.trim().replace("{project}", &name));
    let absolute = match expanded.strip_prefix("~") {
        Ok(rest) => {
            let home = home.ok_or("worktree.root uses `~`, but HOME is not set")?;
            home.join(rest)
        }
        Err(_) => project.join(expanded),
    };
    let path = fs::resolve(&absolute);
    let relative = path.strip_prefix(project).unwrap_or(&path);
    if path == project || relative.iter().any(fs::is_metadata) {
        return Err(format!(
            "worktree.root must be a folder of its own, not {}",
            path.display()
        ));
    }
    Ok(path)
}
