//! `run`: a session around one command, and the dialog at its end.

use std::ffi::OsString;
use std::io::Write;

use super::args::Run;
use super::ui::answer;
use super::{App, Exit};
use crate::features::session::{Ending, ExitAction, Session};
use crate::sys::process::{Mark, OPERATION, Process};
use crate::text::{count, is_variable_name};
use crate::{Code, CreateRequest, Result, SessionWorktree, Unsaved, err};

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
        let shell = || {
            vec![self.cx.var("SHELL").map_or("/bin/sh".into(), |shell| {
                shell.to_string_lossy().into_owned()
            })]
        };
        let command = [&run.command, &session.info().command]
            .into_iter()
            .find(|command| !command.is_empty())
            .cloned()
            .unwrap_or_else(shell);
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
        Mark::operation(mark).end().map(|()| code)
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
        let agreed = !unsaved.is_empty() && {
            self.say_unsaved(&unsaved, &worktree);
            self.ui.can_ask() && !self.interrupts.hung_up() && self.asks_to_remove(session)?
        };
        if !unsaved.is_empty() && !agreed {
            self.say_kept(session, &worktree);
            return Ok(());
        }
        self.ui.note("Deleting worktree ...");
        match session.exit(ExitAction::Remove, discard || agreed)? {
            Ending::Removed(removed) if !removed.removed => removed.error.map_or(Ok(()), Err),
            Ending::Removed(removed)
                if removed.kept.as_ref().is_some_and(|kept| !kept.is_empty())
                    || !removed.dropped.is_empty() =>
            {
                self.ui.note(format!("{}\nDone.", removed.summary()));
                Ok(())
            }
            _ => {
                self.ui.note("Done.");
                Ok(())
            }
        }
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
        unsaved
            .other
            .iter()
            .for_each(|other| self.ui.say(format!("Unsaved: {other}.")));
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

    fn asks_to_remove(&self, session: &Session) -> Result<bool> {
        loop {
            let choices = [
                "Keep the worktree",
                "See the diff",
                "Remove it (`ramet restore` can bring it back)",
            ];
            match answer(
                dialoguer::Select::new()
                    .with_prompt("What now?")
                    .items(choices)
                    .default(0)
                    .interact_opt(),
            ) {
                Some(1) => drop(
                    self.print_patch(|out| session.write_diff(out))
                        .inspect_err(|error| self.ui.explain(error)),
                ),
                choice => return Ok(choice == Some(2)),
            }
        }
    }

    /// The same command line, less `--tmux`, in a window of its own.
    fn open_in_tmux(&self, run: &Run) -> Exit {
        let engine = self.engine()?;
        let request = run.new.request();
        // What can be refused is refused here: a window that closes at once shows no error.
        let name = engine.check_create(&request)?;
        let mut args: Vec<OsString> = std::env::args_os().skip(1).collect();
        args.iter()
            .position(|arg| arg == "--tmux")
            .map(|at| args.remove(at));

        let words = args
            .iter()
            .position(|arg| arg == "--")
            .unwrap_or(args.len());
        args.splice(
            words..words,
            (request.name.is_none() && run.resume.is_none()).then(|| name.as_str().into()),
        );
        let line = [std::env::current_exe()?.into_os_string()]
            .into_iter()
            .chain(args)
            .map(OsString::into_string)
            .collect::<Result<Vec<_>, _>>();
        let line = shell_words::join(
            line.map_err(|arg| err!(Usage, "the argument {arg:?} is not UTF-8"))?,
        );

        // A tmux server that is running has its own variables. These go by a private file, since arguments are public.
        let started_in = crate::Context::from_process().cwd().to_owned();
        let vars = self
            .cx
            .vars()
            .iter()
            .filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)));
        let vars = vars.filter(|(name, _)| {
            is_variable_name(name) && !["TMUX", "TMUX_PANE", "TERM"].contains(name)
        });
        let exports: String = vars
            .map(|(name, value)| format!("command export {name}={}\n", shell_words::quote(value)))
            .collect();
        let (mut file, script) = tempfile::Builder::new()
            .prefix("ramet-")
            .tempfile()?
            .keep()
            .map_err(|error| error.error)?;
        let dir = started_in.to_string_lossy();
        let hold = "{ echo 'Press Enter to close.'; read -r _; }";
        writeln!(
            file,
            "rm -f \"$0\"\ntrap : INT QUIT\n{exports}cd {} && {line} || {hold}",
            shell_words::quote(&dir)
        )?;

        let inside = self.cx.var("TMUX").is_some();
        let how = [if inside { "new-window" } else { "new-session" }]
            .into_iter()
            .chain((!inside && !self.ui.can_ask()).then_some("-d"));
        let tmux = Process::new("tmux", &started_in, &self.cx).map(|tmux| {
            tmux.args(how)
                .args(["-n", name.as_str(), "--", "/bin/sh"])
                .args([&script])
        });
        let error = tmux.map_or_else(|error| error, Process::replace_this_process);
        crate::sys::fs::remove(&script).and_then(|()| self.not_started(&error))
    }
}
