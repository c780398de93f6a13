//! Shell integration: `cd`, variables, completions and man pages.

mod variables;

use std::io::Write;
use std::path::{Path, PathBuf};

use clap_complete::env::{Bash, EnvCompleter, Fish, Zsh};
use serde_json::json;

use super::args::Shell;
use super::completion::worktrees;
use super::ui::answer;
use super::{App, DONE, Exit};
use crate::sys::fs;
use crate::{Result, State, err};

pub const COMPLETE_VARIABLE: &str = "RAMET_COMPLETE";

impl App {
    /// Prints where to go; the function from `shell-init` does the going.
    pub(super) fn cd(&self, name: Option<&str>) -> Exit {
        let dir = match name {
            Some("-") => self.project_root()?,
            Some(name) => self.engine_of(name)?.path(name)?,
            None => self.pick()?,
        };
        if self.cx.var("RAMET_SHELL").is_none()
            && std::io::IsTerminal::is_terminal(&std::io::stdout())
        {
            self.ui.note(
                "To let `ramet cd` change your shell's directory, see `ramet help shell-init`.",
            );
        }
        self.ui.result(&json!({"path": dir}), || dir.display())
    }

    /// The project's root. A shell may stand in a worktree that is gone, and then only `PWD` names it.
    fn project_root(&self) -> Result<PathBuf> {
        if let Some(pwd) = self.cx.var("PWD") {
            let missing = Path::new(pwd).ancestors().take_while(|dir| !dir.exists());
            for dir in missing.filter_map(Path::to_str) {
                if let Ok(engine) = self.engine_of(dir) {
                    return Ok(engine.project().root.clone());
                }
            }
        }
        Ok(self.engine()?.project().root.clone())
    }

    fn pick(&self) -> Result<PathBuf> {
        if !self.ui.can_ask() {
            return Err(
                err!(Usage, "`ramet cd` needs a name when there is no terminal")
                    .hint("`ramet list` shows the names."),
            );
        }
        let ready = worktrees(&self.cx)?
            .into_iter()
            .filter(|worktree| worktree.state == State::Ready);
        let (labels, mut paths): (Vec<_>, Vec<_>) = ready
            .map(|worktree| (worktree.name, worktree.path))
            .chain([("(main checkout)".into(), self.project_root()?)])
            .unzip();
        let prompt = dialoguer::FuzzySelect::new()
            .with_prompt("Worktree")
            .items(&labels)
            .default(0);
        let chosen = answer(prompt.interact_opt()).ok_or_else(crate::Error::cancelled)?;
        Ok(paths.swap_remove(chosen))
    }

    pub(super) fn shell_init(&self, shell: Shell) -> Exit {
        let script = match shell {
            Shell::Bash => concat!(include_str!("init.sh"), include_str!("init.bash")),
            Shell::Zsh => concat!(include_str!("init.sh"), include_str!("init.zsh")),
            Shell::Fish => include_str!("init.fish"),
        };
        self.ui.out().write_all(script.as_bytes())?;
        self.completions(shell)
    }

    pub(super) fn completions(&self, shell: Shell) -> Exit {
        let completer: &dyn EnvCompleter = match shell {
            Shell::Bash => &Bash,
            Shell::Zsh => &Zsh,
            Shell::Fish => &Fish,
        };
        completer.write_registration(
            COMPLETE_VARIABLE,
            "ramet",
            "ramet",
            &std::env::current_exe()?.to_string_lossy(),
            &mut self.ui.out(),
        )?;
        DONE
    }

    pub(super) fn man(&self, dir: &Path) -> Exit {
        let dir = self.cx.cwd().join(dir);
        fs::create_dir_all(&dir)?;
        clap_mangen::generate_to(super::command(), &dir).map_err(fs::at(&dir))?;
        self.ui.done(
            &json!({"dir": dir}),
            format!("Wrote the man pages to {}.", dir.display()),
        )
    }
}
