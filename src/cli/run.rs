//! `run`: a session around one command, and the dialog at its end.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::args::Run;
use super::ui::answer;
use super::{App, Exit};
use crate::features::session::{Ending, ExitAction, Session};
use crate::sys::process::{Mark, OPERATION, Process};
use crate::text::{count, is_variable_name};
use crate::{Code, CreateRequest, Result, SessionWorktree, Unsaved, err};

/// This process's command line, quoted for a shell, without `--tmux` and with any generated name.
fn command_line_for_tmux(generated_name: Option<&str>) -> Result<String> {
    let mut args: Vec<OsString> = std::env::args_os().skip(1).collect();
    if let Some(at) = args.iter().position(|arg| arg == "--tmux") {
        args.remove(at);
    }
    if let Some(name) = generated_name {
        let separator = args.iter().position(|arg| arg == "--");
        args.insert(separator.unwrap_or(args.len()), name.into());
    }
    args.insert(0, std::env::current_exe()?.into_os_string());

    let words = args
        .into_iter()
        .map(OsString::into_string)
        .collect::<Result<Vec<_>, _>>()
        .map_err(|arg| err!(Usage, "the argument {arg:?} is not UTF-8"))?;
    Ok(shell_words::join(words))
}

impl App {
    pub(super) fn run_session(&self, run: &Run) -> Exit {
        if run.tmux {
            return self.open_in_tmux(run);
        }
        let request = if run.discard {
            run.new.request().provisional()
        } else {
            run.new.request()
        };
        let mut session = self.open_session(run, &request)?;
        let command = self.command_to_run(run, &session);
        let ran = session
            .update(|info| info.command.clone_from(&command))
            .and_then(|()| self.run_command(&session, &command, request.runner.as_deref()));
        let code = match ran {
            Ok(code) => Ok(code as u8),
            Err(error) if error.code == Code::MissingProgram => self.not_started(&error),
            Err(error) => Err(error),
        };

        // Whatever ended the command must not also stop the cleaning up.
        session.use_context(&self.cx.uninterruptible());
        if let Err(error) = self.clean_up(&mut session, run) {
            self.ui.explain(&error);
        }
        if session.has_worktree() {
            session.keep()?
        } else {
            session.close()?
        }
        code
    }

    /// The command that was given, or else the resumed session's, or else the user's shell.
    fn command_to_run(&self, run: &Run, session: &Session) -> Vec<String> {
        if !run.command.is_empty() {
            return run.command.clone();
        }
        if !session.info().command.is_empty() {
            return session.info().command.clone();
        }
        match self.cx.var("SHELL") {
            Some(shell) => vec![shell.to_string_lossy().into_owned()],
            None => vec!["/bin/sh".into()],
        }
    }

    fn open_session(&self, run: &Run, request: &CreateRequest) -> Result<Session> {
        let engine = self.engine()?;
        let Some(id) = &run.resume else {
            let mut session = Session::start(&engine)?;
            let outcome = session.enter(request)?;
            let verb = if outcome.is_new {
                "Created"
            } else {
                "Entering"
            };
            self.ui.note(format!(
                "{verb} worktree {} at {}",
                outcome.worktree.name,
                outcome.worktree.path.display()
            ));
            self.summarise(&outcome.worktree);
            return Ok(session);
        };
        let mut session = Session::resume(&engine, id.as_deref())?;
        session.recover()?;
        self.ui.note(format!(
            "Resuming session {} in {}",
            session.info().session_id,
            session.info().cwd.display()
        ));
        Ok(session)
    }

    fn run_command(
        &self,
        session: &Session,
        command: &[String],
        mark: Option<&str>,
    ) -> Result<i32> {
        let runnable = session.runnable()?;
        let cx = runnable.context(&self.cx);
        let process = Process::new(&command[0], &runnable.dir, &cx)?.args(&command[1..]);
        let Some(mark) = mark else {
            return process.run_in_foreground();
        };
        // A server that a CI step left running would go on writing into the removed worktree.
        let code = process.envs([(OPERATION, mark)]).run_in_foreground()?;
        Mark::operation(mark).end()?;
        Ok(code)
    }

    fn clean_up(&self, session: &mut Session, run: &Run) -> Result<()> {
        session.recover()?;
        let Some(worktree) = session.info().worktree.clone() else {
            return Ok(());
        };
        if run.keep || !worktree.owned {
            self.say_kept(session, &worktree);
            return Ok(());
        }
        // A terminal that was closed has agreed to nothing.
        let discard = run.discard && !self.interrupts.hung_up();
        let unsaved = if discard {
            Unsaved::default()
        } else {
            session.work()?.unsaved
        };
        let has_unsaved_work = !unsaved.is_empty();
        if has_unsaved_work {
            self.say_unsaved(&unsaved, &worktree);
            let can_ask = self.ui.can_ask() && !self.interrupts.hung_up();
            let agreed = can_ask && self.asks_to_remove(session)?;
            if !agreed {
                self.say_kept(session, &worktree);
                return Ok(());
            }
        }
        self.remove_sessions_worktree(session, discard || has_unsaved_work)
    }

    fn remove_sessions_worktree(&self, session: &mut Session, discard: bool) -> Result<()> {
        self.ui.note("Deleting worktree ...");
        let Ending::Removed(removed) = session.exit(ExitAction::Remove, discard)? else {
            self.ui.note("Done.");
            return Ok(());
        };
        if !removed.removed {
            return match removed.error {
                Some(error) => Err(error),
                None => Ok(()),
            };
        }
        let has_kept_work = removed.kept.as_ref().is_some_and(|kept| !kept.is_empty());
        if has_kept_work || !removed.dropped.is_empty() {
            self.ui.note(format!("{}\nDone.", removed.summary()));
        } else {
            self.ui.note("Done.");
        }
        Ok(())
    }

    fn say_unsaved(&self, unsaved: &Unsaved, worktree: &SessionWorktree) {
        if !unsaved.files.is_empty() {
            self.ui.say(format!(
                "You have {}.",
                count(unsaved.files.len(), "uncommitted file")
            ));
        }
        if unsaved.commits > 0 {
            self.ui.say(format!(
                "You have {} on {}.",
                count(unsaved.commits, "commit"),
                worktree.branch.as_ref().unwrap_or(&worktree.slug)
            ));
        }
        for other in &unsaved.other {
            self.ui.say(format!("Unsaved: {other}."));
        }
    }

    fn say_kept(&self, session: &Session, worktree: &SessionWorktree) {
        let branch = worktree
            .branch
            .as_ref()
            .map(|branch| format!(" on branch {branch}"))
            .unwrap_or_default();
        self.ui.say(format!(
            "Worktree kept at {}{branch}",
            worktree.path.display()
        ));
        self.ui.note(format!(
            "Continue with: ramet run --resume {}",
            session.info().session_id
        ));
    }

    /// Asks the user what to do with unsaved work. Returns whether the answer is to remove the worktree.
    fn asks_to_remove(&self, session: &Session) -> Result<bool> {
        const SEE_DIFF: usize = 1;
        const REMOVE: usize = 2;
        loop {
            let choices = [
                "Keep the worktree",
                "See the diff",
                "Remove it (`ramet restore` can bring it back)",
            ];
            let prompt = dialoguer::Select::new()
                .with_prompt("What now?")
                .items(choices)
                .default(0);
            match answer(prompt.interact_opt()) {
                Some(SEE_DIFF) => {
                    if let Err(error) = self.print_patch(|out| session.write_diff(out)) {
                        self.ui.explain(&error);
                    }
                }
                choice => return Ok(choice == Some(REMOVE)),
            }
        }
    }

    /// Runs the same command line, less `--tmux`, in a window of its own.
    fn open_in_tmux(&self, run: &Run) -> Exit {
        let engine = self.engine()?;
        let request = run.new.request();
        // What can be refused is refused here: a window that closes at once shows no error.
        let name = engine.check_create(&request)?;
        let is_name_generated = request.name.is_none() && run.resume.is_none();
        let line = command_line_for_tmux(is_name_generated.then_some(name.as_str()))?;
        let started_in = crate::Context::from_process().cwd().to_owned();
        let script = self.write_tmux_script(&line, &started_in)?;

        let tmux_command: &[&str] = if self.cx.var("TMUX").is_some() {
            &["new-window"]
        } else if self.ui.can_ask() {
            &["new-session"]
        } else {
            &["new-session", "-d"]
        };
        let error = match Process::new("tmux", &started_in, &self.cx) {
            Ok(tmux) => tmux
                .args(tmux_command)
                .args(["-n", name.as_str(), "--", "/bin/sh"])
                .args([&script])
                .replace_this_process(),
            Err(error) => error,
        };
        crate::sys::fs::remove(&script)?;
        self.not_started(&error)
    }

    /// Writes a script that deletes itself, and runs `line` in `dir` with this process's variables.
    ///
    /// A tmux server that is running has its own variables. Ours go by a private file, since
    /// arguments are public.
    fn write_tmux_script(&self, line: &str, dir: &Path) -> Result<PathBuf> {
        let mut exports = String::new();
        for (name, value) in self.cx.vars().iter() {
            if let Some(name) = name.to_str()
                && let Some(value) = value.to_str()
                && is_variable_name(name)
                && !["TMUX", "TMUX_PANE", "TERM"].contains(&name)
            {
                exports += &format!("command export {name}={}\n", shell_words::quote(value));
            }
        }
        let temporary = tempfile::Builder::new().prefix("ramet-").tempfile()?;
        let (mut file, script) = temporary.keep().map_err(|error| error.error)?;
        let dir = dir.to_string_lossy();
        let hold = "{ echo 'Press Enter to close.'; read -r _; }";
        writeln!(
            file,
            "rm -f \"$0\"\ntrap : INT QUIT\n{exports}cd {} && {line} || {hold}",
            shell_words::quote(&dir)
        )?;
        Ok(script)
    }
}
