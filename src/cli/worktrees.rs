//! The commands that make, change and remove worktrees.

use std::path::Path;

use serde::Serialize;

use super::args::Here;
use super::{App, Exit};
use crate::sys::process::Process;
use crate::{Code, CreateRequest, Error, RemoveRequest, Removed, RestoreRequest, err};

#[derive(Serialize)]
struct Removals<'a> {
    results: &'a [Removed],
    /// The gravest of the results' errors.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
}

impl App {
    pub(super) fn new_worktree(&self, request: &CreateRequest) -> Exit {
        let outcome = self.engine()?.create(request)?;
        self.summarise(&outcome.worktree);
        self.ui.result(&outcome, || outcome.worktree.path.display())
    }

    pub(super) fn remove(&self, names: &[String], discard: bool, keep_branch: bool) -> Exit {
        let names = match names {
            [] => &[self.engine()?.current_name()?],
            names => names,
        };
        // All are found first: one of them may be the directory that this runs in.
        let engines: Vec<_> = names.iter().map(|name| self.engine_of(name)).collect();
        let mut results = Vec::new();
        for (name, engine) in names.iter().zip(engines) {
            let request = RemoveRequest {
                discard,
                keep_branch,
                ..RemoveRequest::named(name)
            };
            let removed = match engine.and_then(|engine| engine.remove(&request)) {
                Ok(removed) => removed,
                Err(error) if error.code == Code::Cancelled => return Err(error),
                // The caller asks for approval, and runs the command again.
                Err(error) if error.code == Code::Untrusted && self.ui.can_ask() => {
                    return Err(error);
                }
                Err(error) => Removed {
                    name: name.clone(),
                    error: Some(error),
                    ..Removed::default()
                },
            };
            match &removed.error {
                Some(error) => self.ui.explain(error),
                None if removed.removed => self.ui.note(removed.summary()),
                None => {}
            }
            results.push(removed);
        }
        let error = results
            .iter()
            .filter_map(|removed| removed.error.as_ref())
            .max_by_key(|error| error.code.exit_code());
        self.ui.result(
            &Removals {
                results: &results,
                error,
            },
            || "",
        )?;
        Ok(error.map_or(0, |error| error.code.exit_code()))
    }

    pub(super) fn restore(&self, name: &str, new_name: Option<&str>, no_setup: bool) -> Exit {
        let outcome = self.engine_of(name)?.restore(&RestoreRequest {
            name: name.into(),
            new_name: new_name.map(Into::into),
            no_setup,
        })?;
        self.summarise(&outcome.worktree);
        self.ui.result(&outcome, || outcome.worktree.path.display())
    }

    pub(super) fn forget(&self, name: &str) -> Exit {
        let outcome = self.engine_of(name)?.forget(name)?;
        let mut data = String::new();
        if let Some(date) = outcome
            .kept_until()
            .filter(|_| !outcome.kept_data.is_empty())
        {
            data += &format!("; its data stays until {date} if that has changed (ramet adopt)");
        }
        for dropped in &outcome.dropped {
            data += &format!("; dropped {dropped}");
        }
        self.ui.done(
            &outcome,
            format!(
                "Forgot `{}`, and left its directory as it is{data}.",
                outcome.name
            ),
        )
    }

    pub(super) fn adopt(&self, path: &Path, name: Option<&str>) -> Exit {
        let worktree = self.engine()?.adopt(path, name)?;
        self.ui.done(
            &worktree,
            format!(
                "Adopted it as `{0}`. `ramet setup {0}` gives it includes and resources.",
                worktree.name
            ),
        )
    }

    pub(super) fn setup(&self, name: &str) -> Exit {
        let worktree = self.engine_of(name)?.set_up(name)?;
        self.summarise(&worktree);
        self.ui
            .done(&worktree, format!("`{}` is ready.", worktree.name))
    }

    pub(super) fn exec(&self, target: &Here, command: &[String]) -> Exit {
        // The parser takes the first word for the name, even after `--`.
        let words = Vec::from_iter(target.name.iter().chain(command).cloned());
        let after_dashes = std::env::args_os().skip_while(|arg| arg != "--").skip(1);
        let (name, command) = match &target.name {
            Some(name) if after_dashes.count() < words.len() => (name.clone(), command),
            _ => (self.engine()?.current_name()?, words.as_slice()),
        };
        if command.is_empty() {
            return Err(err!(Usage, "there is no command to run")
                .hint("Give one, as in `ramet exec NAME -- npm test`."));
        }
        let name = name.as_str();
        let runnable = self.engine_of(name)?.runnable(name)?;
        let cx = runnable.context(&self.cx);
        let error = match Process::new(&command[0], &runnable.dir, &cx) {
            Ok(process) => process.args(&command[1..]).replace_this_process(),
            Err(error) => error,
        };
        self.not_started(&error)
    }

    /// A command that could not be started ends as it would under a shell.
    pub(super) fn not_started(&self, error: &Error) -> Exit {
        self.ui.error(error);
        Ok(if error.code == Code::MissingProgram {
            127
        } else {
            126
        })
    }
}
