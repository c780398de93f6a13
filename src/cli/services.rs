//! `start`, `stop`, `restart` and `open`.

use std::ffi::OsStr;

use serde_json::json;

use super::{App, Exit};
use crate::sys::process::Process;
use crate::{Engine, Result, ServiceRequest, ServiceState, Switched, Worktree, err};

const OPENER: &str = if cfg!(target_os = "macos") {
    "open"
} else {
    "xdg-open"
};

impl App {
    /// `verb` says what `action` has done.
    pub(super) fn switch(
        &self,
        request: &ServiceRequest,
        action: fn(&Engine, &ServiceRequest) -> Result<Vec<Switched>>,
        verb: &str,
    ) -> Exit {
        let engine = self.engine_for(request.name.as_deref())?;
        let worktrees = action(&engine, request)?;
        for Switched {
            name,
            services,
            url,
        } in &worktrees
        {
            let url = url.as_ref().map_or(".".into(), |url| format!(" ({url})."));
            self.ui.note(match services.as_slice() {
                [] => format!("`{name}` has no such services."),
                services => format!("{verb} {} in `{name}`{url}", services.join(", ")),
            });
        }
        self.ui.result(&json!({"worktrees": worktrees}), || "")
    }

    pub(super) fn open(&self, name: &str, in_editor: bool) -> Exit {
        let engine = self.engine_of(name)?;
        if in_editor {
            let runnable = engine.runnable(name)?;
            let editor = self.chosen_program(&["VISUAL", "EDITOR"], "code")?;
            // An editor's terminals and tasks then have the worktree's variables.
            let cx = runnable.context(&self.cx);
            let process = Process::new(&editor[0], &runnable.dir, &cx)?;
            return self.not_started(
                &process
                    .args(&editor[1..])
                    .args([&runnable.dir])
                    .replace_this_process(),
            );
        }
        let worktree = engine.status(Some(name))?;
        let url = worktree.url.as_ref().ok_or_else(|| {
            err!(NotFound, "`{}` has no port, and so no URL", worktree.name)
                .hint("Give it a `port` resource, or add `--editor`.")
        })?;
        self.mention_idle_services(&worktree);
        self.ui.result(&json!({"url": url}), || url)?;
        let browser = self.chosen_program(&["BROWSER"], OPENER)?;
        let process = Process::new(&browser[0], self.cx.cwd(), &self.cx)
            .map_err(|error| error.hint("Name your browser in BROWSER."))?;
        process.args(&browser[1..]).args([url]).detach(None)?;
        super::DONE
    }

    fn mention_idle_services(&self, worktree: &Worktree) {
        if worktree
            .services
            .iter()
            .any(|service| service.state != ServiceState::Up)
        {
            self.ui.note(format!(
                "Not all of its services run. `ramet start {}` starts them.",
                worktree.name
            ));
        }
    }

    /// The words of the first of these variables that has any.
    fn chosen_program(&self, variables: &[&str], default: &str) -> Result<Vec<String>> {
        for variable in variables {
            let text = self
                .cx
                .var(variable)
                .and_then(OsStr::to_str)
                .unwrap_or_default();
            let words = shell_words::split(text).map_err(|cause| {
                err!(Usage, "{variable} is no command: {cause}").hint("Correct its quotes.")
            })?;
            if !words.is_empty() {
                return Ok(words);
            }
        }
        Ok(vec![default.into()])
    }
}
