//! Serving coding agents: their hook events, their settings, and worktrees for their subagents.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CreateOutcome, CreateRequest, Engine, RemoveRequest, Removed};
use crate::error::err;
use crate::model::Unsaved;
use crate::settings::Installation;
use crate::{Caller, Code, Context, Name, Result, hook};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Agent {
    /// Claude Code
    Claude,
    Wave,
}

#[derive(Clone, Debug)]
pub struct InstallRequest {
    pub agent: Agent,
    /// For all of the user's projects.
    pub user: bool,
    pub uninstall: bool,
    /// The ramet that the agent is to run.
    pub program: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    pub file: PathBuf,
    /// ramet's settings files that the agent's own worktree hooks went into.
    pub moved_to: Vec<PathBuf>,
}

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
        let dir = self
            .workspace
            .as_ref()
            .and_then(|workspace| workspace.current_dir.as_ref())
            .or(self.cwd.as_ref());
        let caller = Caller {
            session_id: self.session_id.clone().unwrap_or_default(),
            transcript_path: self.transcript_path.clone().unwrap_or_default(),
        };
        dir.map_or_else(|| cx.clone(), |dir| cx.in_dir(dir))
            .on_behalf_of(caller)
    }

    /// Acts on the event. Returns the path that the agent waits for, if it waits for one.
    pub fn handle(&self, cx: &Context) -> Result<Option<PathBuf>> {
        let (cx, lacks) = (&self.context(cx), |field| {
            err!(
                Usage,
                "the {} payload has no `{field}`",
                self.hook_event_name
            )
        });
        match self.hook_event_name.as_str() {
            hook::CREATE => {
                let name = self.name.as_deref().ok_or_else(|| lacks("name"))?;
                // Agents never fire the remove hook for their subagents' worktrees.
                let is_subagent = Name::new(name).is_ok_and(|name| name.is_agent());
                let request = CreateRequest {
                    ephemeral: is_subagent,
                    prefer_head: is_subagent,
                    ..CreateRequest::named(name)
                };
                Ok(Some(Engine::open(cx)?.create(&request)?.worktree.path))
            }
            hook::REMOVE => {
                let path = self
                    .worktree_path
                    .as_deref()
                    .ok_or_else(|| lacks("worktree_path"))?;
                // The payload does not say whether the user agreed to lose anything.
                let request = RemoveRequest {
                    discard: true,
                    keep_unsaved_branch: true,
                    ..RemoveRequest::named(path)
                };
                let removed = Engine::owning(path, cx)?.remove(&request)?;
                cx.note(removed.summary());
                removed.error.map_or(Ok(None), Err)
            }
            "PreToolUse" => {
                let only_reads = self.tool_name.as_deref().is_some_and(|tool| {
                    ["Read", "NotebookRead", "Grep", "Glob", "LS", "LSP"].contains(&tool)
                });
                let input = self
                    .tool_input
                    .clone()
                    .filter(|_| !only_reads)
                    .unwrap_or_default();
                input
                    .file_path
                    .iter()
                    .chain(&input.notebook_path)
                    .try_for_each(|file| super::check_write(file, cx))
                    .map(|()| None)
            }
            "" => Err(err!(Usage, "the payload has no `hook_event_name`")
                .hint("`ramet hook` is for coding agents to call; see docs/agents.md.")),
            _ => Ok(None),
        }
    }
}

impl Engine {
    /// Adds ramet to an agent's settings, or takes it out. The agent's own worktree hooks become ramet's provider.
    pub fn install(&self, request: &InstallRequest) -> Result<Installed> {
        let agent = match request.agent {
            Agent::Claude => "claude",
            Agent::Wave => "wave",
        };
        let (base, ramet_dir) = match (request.user, self.cx.home().zip(self.cx.config_home())) {
            (false, _) => (self.project.root.clone(), self.project.root.join(".ramet")),
            (true, Some((home, config))) => (home, config.join("ramet")),
            (true, None) => return Err(err!(Usage, "--user needs HOME").hint("Set it.")),
        };
        let program = shell_words::quote(&request.program);
        let installation = Installation {
            agent,
            agent_dir: base.join(format!(".{agent}")),
            ramet_dir,
            program: &program,
            has_status_line: request.agent == Agent::Claude,
            has_env_file: request.agent == Agent::Claude,
        };
        // An approval follows the hooks that move, but only if it was given, and for exactly these.
        let before = self
            .approval()
            .ok()
            .filter(|approval| approval.trusted && !self.cx.is_trusted());
        let uses_hooks = |engine: &Self| {
            engine
                .settings()
                .is_ok_and(|settings| !settings.provider_hooks.create.is_empty())
        };
        let used_hooks = uses_hooks(self);
        let moved_to = if request.uninstall {
            installation.uninstall().map(|()| Vec::new())?
        } else {
            installation.install()?
        };
        let after = self.with_context(&self.cx);
        let is_covered = |item: &String| {
            before
                .as_ref()
                .is_some_and(|before| before.items.contains(item))
        };
        if after
            .approval()
            .is_ok_and(|approval| !approval.trusted && approval.items.iter().all(is_covered))
        {
            after.trust()?;
        }
        if request.uninstall && used_hooks && !uses_hooks(&after) {
            self.cx.warn("the agent has its hooks back, and `ramet new` no longer uses them: `import` is off, or finds another agent's settings first");
        }
        if !request.uninstall
            && after
                .settings()
                .is_ok_and(|settings| settings.has_imported_create_hook())
        {
            self.cx.warn("another of the agent's settings files has a WorktreeCreate hook, which would run twice; install there too");
        }
        Ok(Installed {
            file: installation.file(),
            moved_to,
        })
    }

    /// An ephemeral worktree for a subagent, from HEAD. Default name: `agent-<hex>`.
    pub fn isolate(&self, name: Option<String>) -> Result<CreateOutcome> {
        let name = name.unwrap_or_else(|| Name::for_agent().into());
        self.refuse_lasting(&name, "Choose another name, or none.")?;
        self.create(&CreateRequest {
            ephemeral: true,
            prefer_head: true,
            ..CreateRequest::named(name)
        })
    }

    /// Removes a subagent's worktree if it is unchanged, and otherwise says where its work is.
    pub fn end_isolation(&self, target: &str, discard: bool) -> Result<Isolation> {
        self.refuse_lasting(target, "Only the user may remove it, with `ramet remove`.")?;
        match self.remove(&RemoveRequest {
            discard,
            ..RemoveRequest::named(target)
        }) {
            Err(error) if error.code == Code::UnsavedWork => {
                let outcome = Removed {
                    removed: false,
                    ..Removed::of(&self.get(target)?, None, self)
                };
                Ok(Isolation {
                    outcome,
                    unsaved: error.unsaved.map(|unsaved| *unsaved),
                })
            }
            other => other.map(|outcome| Isolation {
                outcome,
                unsaved: None,
            }),
        }
    }

    /// The user's own worktree is not for a model to take over, since its databases would go with it.
    fn refuse_lasting(&self, target: &str, hint: &str) -> Result<()> {
        match self.find(target)?.filter(|record| !record.ephemeral) {
            Some(record) => Err(err!(
                InUse,
                "`{}` is not a subagent's worktree",
                record.checkout.name
            )
            .hint(hint)),
            None => Ok(()),
        }
    }
}
