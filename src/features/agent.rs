//! Serving coding agents: their hook events, and worktrees for their subagents.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Caller, Code, Context, CreateOutcome, CreateRequest, Engine, Error, Name, Registry,
    RemoveRequest, Removed, Result, Unsaved, err, hook,
};

/// The tools whose use the write guard need not check.
const READING_TOOLS: [&str; 6] = ["Read", "NotebookRead", "Grep", "Glob", "LS", "LSP"];

/// What an agent sends to a hook or a status line. Other fields are ignored.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AgentPayload {
    pub hook_event_name: String,
    session_id: Option<String>,
    transcript_path: Option<String>,
    cwd: Option<PathBuf>,
    workspace: Option<Workspace>,
    name: Option<String>,
    worktree_path: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<ToolInput>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Workspace {
    current_dir: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct ToolInput {
    file_path: Option<PathBuf>,
    notebook_path: Option<PathBuf>,
}

/// What became of a subagent's worktree.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Isolation {
    #[serde(flatten)]
    pub outcome: Removed,
    /// The work for which it is kept, at its `path` and on its `branch`.
    pub unsaved: Option<Unsaved>,
}

impl AgentPayload {
    /// The call as seen from the agent's directory.
    pub fn context(&self, cx: &Context) -> Context {
        let in_workspace = self
            .workspace
            .as_ref()
            .and_then(|workspace| workspace.current_dir.as_ref());
        let cx = match in_workspace.or(self.cwd.as_ref()) {
            Some(dir) => cx.in_dir(dir),
            None => cx.clone(),
        };
        cx.on_behalf_of(Caller {
            session_id: self.session_id.clone().unwrap_or_default(),
            transcript_path: self.transcript_path.clone().unwrap_or_default(),
        })
    }

    /// Acts on the event. Returns the path that the agent waits for, if it waits for one.
    pub fn handle(&self, registry: &Registry, cx: &Context) -> Result<Option<PathBuf>> {
        let cx = &self.context(cx);
        match self.hook_event_name.as_str() {
            hook::CREATE => return self.create(registry, cx).map(Some),
            hook::REMOVE => self.remove(registry, cx)?,
            "PreToolUse" => self.guard(cx)?,
            "" => {
                return Err(err!(Usage, "the payload has no `hook_event_name`")
                    .hint("`ramet hook` is for coding agents to call; see docs/agents.md."));
            }
            _ => {}
        }
        Ok(None)
    }

    fn create(&self, registry: &Registry, cx: &Context) -> Result<PathBuf> {
        let name = self.name.as_deref().ok_or_else(|| self.lacks("name"))?;
        // Agents never fire the remove hook for their subagents' worktrees.
        let is_subagent = Name::new(name).is_ok_and(|name| name.is_agent());
        let request = if is_subagent {
            for_subagent(name)
        } else {
            CreateRequest::named(name)
        };
        Ok(registry.open(cx)?.create(&request)?.worktree.path)
    }

    fn remove(&self, registry: &Registry, cx: &Context) -> Result<()> {
        let path = self
            .worktree_path
            .as_deref()
            .ok_or_else(|| self.lacks("worktree_path"))?;
        // The payload does not say whether the user agreed to lose anything.
        let request = RemoveRequest {
            keep_unsaved_branch: true,
            ..RemoveRequest::discarding(path)
        };
        let removed = registry.open_owner(path, cx)?.remove(&request)?;
        cx.note(removed.summary());
        removed.error.map_or(Ok(()), Err)
    }

    fn guard(&self, cx: &Context) -> Result<()> {
        let only_reads = self
            .tool_name
            .as_deref()
            .is_some_and(|tool| READING_TOOLS.contains(&tool));
        if !only_reads && let Some(input) = &self.tool_input {
            for file in input.file_path.iter().chain(&input.notebook_path) {
                super::guard::check_write(file, cx)?;
            }
        }
        Ok(())
    }

    fn lacks(&self, field: &str) -> Error {
        err!(
            Usage,
            "the {} payload has no `{field}`",
            self.hook_event_name
        )
    }
}

/// Makes an ephemeral worktree for a subagent, from HEAD. Default name: `agent-<hex>`.
pub fn isolate(engine: &Engine, name: Option<String>) -> Result<CreateOutcome> {
    engine.create(&request_to_isolate(engine, name)?)
}

/// The same with another worktree's commits, uncommitted changes and data.
pub fn isolate_from(engine: &Engine, name: Option<String>, from: &str) -> Result<CreateOutcome> {
    engine.create(&CreateRequest {
        from: Some(from.into()),
        ..request_to_isolate(engine, name)?
    })
}

fn request_to_isolate(engine: &Engine, name: Option<String>) -> Result<CreateRequest> {
    let name = name.unwrap_or_else(|| Name::for_agent().into());
    refuse_lasting(engine, &name, "Choose another name, or none.")?;
    Ok(for_subagent(&name))
}

/// Removes a subagent's worktree if it is unchanged, and otherwise says where its work is.
pub fn end_isolation(engine: &Engine, target: &str, discard: bool) -> Result<Isolation> {
    refuse_lasting(
        engine,
        target,
        "Only the user may remove it, with `ramet remove`.",
    )?;
    match engine.remove(&RemoveRequest {
        discard,
        ..RemoveRequest::named(target)
    }) {
        Ok(outcome) => Ok(Isolation {
            outcome,
            unsaved: None,
        }),
        Err(error) if error.code == Code::UnsavedWork => Ok(Isolation {
            outcome: Removed::left(&engine.checkout(target)?),
            unsaved: error.unsaved.map(|unsaved| *unsaved),
        }),
        Err(error) => Err(error),
    }
}

fn for_subagent(name: &str) -> CreateRequest {
    CreateRequest {
        ephemeral: true,
        prefer_head: true,
        ..CreateRequest::named(name)
    }
}

/// The user's own worktree is not for a model to take over, since it would go when the model is done.
fn refuse_lasting(engine: &Engine, target: &str, hint: &str) -> Result<()> {
    match engine.worktree(target) {
        Ok(worktree) if !worktree.ephemeral => {
            Err(err!(InUse, "`{}` is not a subagent's worktree", worktree.name).hint(hint))
        }
        Err(error) if error.code != Code::NotFound => Err(error),
        _ => Ok(()),
    }
}
