//! Reads the worktree settings that a coding agent already has.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::file::{File, Handler, HookList, HooksFile, WorktreeFile};
use super::hooks::{Origin, resolve};
use super::values::Scalar;
use super::{Layer, parse};
use crate::Result;
use crate::sys::fs::read_user_file;

pub const AGENT_DIRS: [&str; 3] = [".claude", ".wave", ".qwen"];

/// Flattening hands a type only the keys that it knows, so an agent's other keys pass.
#[derive(Default, Deserialize)]
pub(super) struct KnownKeys<T> {
    #[serde(flatten)]
    pub known: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AgentFile {
    worktree: Option<KnownKeys<WorktreeFile>>,
    hooks: Option<AgentHooks>,
    env: Option<BTreeMap<String, Option<Scalar>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct AgentHooks {
    worktree_create: Vec<Group>,
    worktree_remove: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(default)]
    hooks: Vec<KnownKeys<Handler>>,
}

impl From<AgentFile> for File {
    fn from(agent: AgentFile) -> Self {
        let list = |groups: Vec<Group>| {
            HookList(
                groups
                    .into_iter()
                    .flat_map(|group| group.hooks)
                    .map(|handler| handler.known)
                    .collect(),
            )
        };
        let hooks = agent.hooks.unwrap_or_default();
        Self {
            worktree: agent.worktree.unwrap_or_default().known,
            hooks: HooksFile {
                worktree_create: list(hooks.worktree_create),
                worktree_remove: list(hooks.worktree_remove),
                ..HooksFile::default()
            },
            env: agent
                .env
                .into_iter()
                .flatten()
                .filter_map(|(name, value)| Some((name, value?)))
                .collect(),
            ..Self::default()
        }
    }
}

/// The files of the first agent that has worktree settings, lowest first. Hooks that were
/// `moved_from` an agent count as that agent's, and so keep its variables.
pub fn layers(project: &Path, home: Option<&Path>, moved_from: Option<&str>) -> Result<Vec<Layer>> {
    for agent in AGENT_DIRS {
        let mut places = Vec::new();
        if let Some(home) = home {
            places.push((home, false));
        }
        if home != Some(project) {
            places.push((project, true));
        }
        let mut layers = Vec::new();
        for (place, in_project) in places {
            let origin = Origin {
                in_project,
                imported: true,
            };
            for name in ["settings.json", "settings.local.json"] {
                let path = place.join(agent).join(name);
                layers.extend(read(path, origin)?);
            }
        }
        if moved_from == agent.strip_prefix('.') || layers.iter().any(has_worktree_settings) {
            return Ok(layers);
        }
    }
    Ok(Vec::new())
}

fn read(path: PathBuf, origin: Origin) -> Result<Option<Layer>> {
    let Some(text) = read_user_file(&path)? else {
        return Ok(None);
    };
    match parse::parse::<AgentFile>(&path, &text) {
        Ok(file) => Ok(Some(Layer {
            path,
            origin,
            file: file.into(),
        })),
        Err(error) if text.to_lowercase().contains("worktree") => {
            Err(error.hint("Correct that file, or set `import = false` in ramet's settings."))
        }
        // Whatever is wrong there, it is not about worktrees.
        Err(_) => Ok(None),
    }
}

fn has_worktree_settings(layer: &Layer) -> bool {
    let runs = |list| !resolve(list, layer.origin).is_ok_and(|hooks| hooks.is_empty());
    let File {
        worktree, hooks, ..
    } = &layer.file;
    *worktree != WorktreeFile::default()
        || runs(&hooks.worktree_create)
        || runs(&hooks.worktree_remove)
}
