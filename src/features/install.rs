//! `install`: adds ramet to a coding agent's settings, or takes it out.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::settings::{Installation, Settings};
use crate::{Engine, Result, err};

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

impl Agent {
    fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Wave => "wave",
        }
    }
}

/// Changes the agent's settings. Its own worktree hooks become ramet's provider, and go back on `uninstall`.
pub fn run(engine: &Engine, request: &InstallRequest) -> Result<Installed> {
    let cx = engine.context();
    let (base, ramet_dir) = folders(engine, request)?;
    let agent = request.agent.name();
    let installation = Installation {
        agent,
        agent_dir: base.join(format!(".{agent}")),
        ramet_dir,
        program: &shell_words::quote(&request.program),
        has_status_line: request.agent == Agent::Claude,
        has_env_file: request.agent == Agent::Claude,
    };
    let approved = approved_items(engine);
    let used_hooks = uses_hooks(engine);

    let mut moved_to = Vec::new();
    if request.uninstall {
        installation.uninstall()?;
    } else {
        moved_to = installation.install()?;
    }

    let after = engine.with_context(cx);
    // An approval follows the hooks that move, but only if it was given, and for exactly these.
    if let Ok(approval) = after.approval()
        && !approval.trusted
        && approval.items.iter().all(|item| approved.contains(item))
    {
        after.trust()?;
    }
    if request.uninstall && used_hooks && !uses_hooks(&after) {
        cx.warn("the agent has its hooks back, and `ramet new` no longer uses them: `import` is off, or finds another agent's settings first");
    }
    if !request.uninstall
        && after
            .settings()
            .is_ok_and(Settings::has_imported_create_hook)
    {
        cx.warn("another of the agent's settings files has a WorktreeCreate hook, which would run twice; install there too");
    }
    Ok(Installed {
        file: installation.file(),
        moved_to,
    })
}

/// The folder that holds the agent's own folder, and ramet's folder of settings at the same level.
fn folders(engine: &Engine, request: &InstallRequest) -> Result<(PathBuf, PathBuf)> {
    if !request.user {
        let root = &engine.project().root;
        return Ok((root.clone(), root.join(".ramet")));
    }
    match (engine.context().home(), engine.context().config_home()) {
        (Some(home), Some(config)) => Ok((home, config.join("ramet"))),
        _ => Err(err!(Usage, "--user needs HOME").hint("Set it.")),
    }
}

/// What the user has approved for good. `--trust` approves for one call only.
fn approved_items(engine: &Engine) -> Vec<String> {
    match engine.approval() {
        Ok(approval) if approval.trusted && !engine.context().is_trusted() => approval.items,
        _ => Vec::new(),
    }
}

fn uses_hooks(engine: &Engine) -> bool {
    engine
        .settings()
        .is_ok_and(|settings| !settings.provider_hooks.create.is_empty())
}
