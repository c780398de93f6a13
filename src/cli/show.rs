//! `path`, `env` and `logs`.

use std::io::Write;

use serde_json::json;

use super::args::Shell;
use super::{App, DONE, Exit};
use crate::err;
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

    pub(super) fn logs(&self, name: &str, source: Option<&str>) -> Exit {
        let mut logs = self.engine_of(name)?.logs(name)?;
        let known = logs
            .iter()
            .map(|log| log.name.as_str())
            .collect::<Vec<_>>()
            .join(", ");
        logs.retain(|log| source.is_none_or(|source| source == log.name));
        if logs.is_empty()
            && let Some(source) = source
        {
            return Err(err!(NotFound, "`{name}` has no log `{source}`").hint(
                if known.is_empty() {
                    "It has none yet.".into()
                } else {
                    format!("It has these: {known}.")
                },
            ));
        }
        if self.ui.json {
            let texts = logs
                .iter()
                .map(|log| Ok(json!({"name": log.name, "text": log.tail(1 << 20)?})));
            return self.ui.result(
                &json!({"logs": texts.collect::<crate::Result<Vec<_>>>()?}),
                || "",
            );
        }
        let mut out = std::io::BufWriter::new(self.ui.out());
        for log in &logs {
            if logs.len() > 1 {
                writeln!(out, "==> {} <==", log.name)?;
            }
            log.write_to(&mut out, None)?;
        }
        out.flush()?;
        DONE
    }
}
