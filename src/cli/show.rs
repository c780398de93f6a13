//! `path` and `env`.

use super::args::Shell;
use super::{App, Exit};
use crate::wiring::dotenv::Quoting;

impl App {
    pub(super) fn path(&self, name: &str) -> Exit {
        let engine = self.engine_of(name)?;
        let path = engine.path(name)?;
        let worktree = if self.ui.json {
            Some(engine.worktree(name)?)
        } else {
            None
        };
        self.ui.result(&worktree, || path.display())
    }

    pub(super) fn env(&self, name: &str, shell: Option<Shell>) -> Exit {
        let engine = self.engine_of(name)?;
        let env = engine.env(name)?;
        let mut lines = Vec::new();
        if let Some(shell) = shell {
            lines = shell.commands_for(&engine.exports(name)?);
        } else if !self.ui.json && !env.is_empty() {
            // These lines are made to be exported, and an export would outrank the files for the tests.
            let exports = engine.exports(name)?;
            for (name, value) in &env {
                if exports.set.contains_key(name) {
                    lines.push(Quoting::line(name, value));
                } else {
                    self.ui.note(format!(
                        "{name} is left to the dotenv files; `--json` shows it."
                    ));
                }
            }
        }
        self.ui.result(&env, || lines.join("\n"))
    }
}
