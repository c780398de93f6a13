//! The command line: arguments in, text or JSON out. It asks the user where the library cannot.

mod agent;
mod args;
mod audit;
mod completion;
mod databases;
mod list;
mod logs;
mod project;
mod results;
mod run;
mod serve;
mod services;
mod shell;
mod show;
mod status;
mod ui;
mod worktrees;

use std::process::ExitCode;

pub use args::command;
use args::{Cli, Command};
use clap::FromArgMatches;
use ui::Ui;

use crate::sys::process::Process;
use crate::sys::process::foreground::{Interrupts, lower_priority};
use crate::{Code, Context, Engine, Job, Registry, Result, err};

/// A command's exit code.
type Exit = Result<u8>;
const DONE: Exit = Ok(0);

/// What every command is given.
struct App {
    cx: Context,
    ui: Ui,
    interrupts: Interrupts,
}

pub fn main() -> ExitCode {
    clap_complete::CompleteEnv::with_factory(command)
        .var(shell::COMPLETE_VARIABLE)
        .complete();
    let cli = match command()
        .try_get_matches()
        .and_then(|matches| Cli::from_arg_matches(&matches))
    {
        Ok(cli) => cli,
        Err(error) => return usage_error(&error),
    };
    let app = App::new(&cli.global);
    let result = match cli.global.dir {
        Some(dir) if !app.cx.cwd().is_dir() => {
            Err(err!(Usage, "-C {}: no such directory", dir.display()).hint("Check the path."))
        }
        _ => app.run_with_trust(&cli.command),
    };
    let code = result.unwrap_or_else(|error| app.report(&error));
    detach(app.cx.take_jobs(), &app.cx);
    code.into()
}

fn usage_error(error: &clap::Error) -> ExitCode {
    let wants_json = std::env::args_os()
        .take_while(|arg| arg != "--")
        .any(|arg| arg == "--json");
    if wants_json && error.use_stderr() {
        let text = error.render().to_string();
        let cause = text
            .split("\n\n")
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        ui::print_json(&ui::Failure {
            error: &err!(Usage, "{cause}"),
        });
    }
    let _ = error.print();
    (error.exit_code() as u8).into()
}

/// Starts a copy of this program that does the jobs, holding none of the caller's pipes. A failure
/// does not matter: `gc` makes up for a job that does not run.
fn detach(jobs: Vec<Job>, cx: &Context) {
    let start = || -> Result<()> {
        let trust = cx.is_trusted().then_some(("RAMET_TRUST", "1"));
        Process::new(std::env::current_exe()?, "/".as_ref(), cx)?
            .args(["background", &serde_json::json!(jobs).to_string()])
            .envs(trust)
            .detach(None)
    };
    if !jobs.is_empty() {
        let _ = start();
    }
}

/// Whether ramet listens for signals such as Ctrl-C from the start of this command.
fn handles_interrupts(command: &Command) -> bool {
    !matches!(
        command,
        Command::Path(_)
            | Command::Env { .. }
            | Command::ShellEnv { .. }
            | Command::Statusline
            | Command::Exec { .. }
            | Command::Db(args::DbCommand::Shell { .. })
            | Command::Logs { .. }
            | Command::Open { .. }
            | Command::Hook
            | Command::Background { .. }
    )
}

impl App {
    fn new(global: &args::Global) -> Self {
        let interrupts = Interrupts::default();
        let mut cx = Context::from_process().cancelled_by(interrupts.flag.clone());
        let ui = Ui::new(global, &cx);
        if let Some(dir) = &global.dir {
            cx = cx.in_dir(dir);
        }
        if global.trust {
            cx = cx.trusting();
        }
        let reporter = ui.clone();
        let cx = cx.on_event(move |event| reporter.event(event));
        Self { cx, ui, interrupts }
    }

    /// Shows an error, and returns the exit code for it.
    fn report(&self, error: &crate::Error) -> u8 {
        // As with `ramet diff | head`, which has got what it wanted.
        if self.ui.reader_is_gone() {
            return 0;
        }
        self.ui.error(error);
        match self.interrupts.exit_code() {
            Some(signalled) if error.code == Code::Cancelled => signalled,
            _ => error.code.exit_code(),
        }
    }

    /// The library answers "untrusted"; on a terminal the user is asked, and the command runs again.
    fn run_with_trust(&self, command: &Command) -> Exit {
        if handles_interrupts(command) {
            self.interrupts.listen()?;
        }
        loop {
            let error = match self.run(command) {
                Err(error) if !matches!(command, Command::Hook) => error,
                result => return result,
            };
            match &error.shown {
                Some(shown) if self.ui.confirm(&error.message, "Approve this?") => {
                    let engine = Registry::default().open_root(&shown.project, &self.cx)?;
                    engine.trust_shown(shown)?;
                }
                _ => return Err(error),
            }
        }
    }

    fn run(&self, command: &Command) -> Exit {
        match command {
            Command::New(new) => self.new_worktree(&new.request()),
            Command::List { quick, all } => self.list(*quick, *all),
            Command::Status { name } => self.status(name.as_deref()),
            Command::Audit { name } => self.audit(name.as_deref()),
            Command::Path(target) => self.path(&self.name_of(target)?),
            Command::Remove {
                names,
                discard,
                keep_branch,
            } => self.remove(names, *discard, *keep_branch),
            Command::Restore { name: None, .. } => self.restorable(),
            Command::Restore {
                name: Some(name),
                new_name,
                no_setup,
            } => self.restore(name, new_name.as_deref(), *no_setup),
            Command::Forget(target) => self.forget(&self.name_of(target)?),
            Command::Adopt { path, name } => self.adopt(path, name.as_deref()),
            Command::Cd { name } => self.cd(name.as_deref()),
            Command::Exec { target, command } => self.exec(target, command),
            Command::Run(run) => self.run_session(run),
            Command::Env { target, shell } => self.env(&self.name_of(target)?, *shell),
            Command::Setup(target) => self.setup(&self.name_of(target)?),
            Command::Logs {
                target,
                source,
                follow,
            } => self.logs(target, source.as_deref(), *follow),
            Command::Start(services) => self.switch(&services.request(), Engine::start, "Started"),
            Command::Stop(services) => self.switch(&services.request(), Engine::stop, "Stopped"),
            Command::Restart(services) => {
                self.switch(&services.request(), Engine::restart, "Restarted")
            }
            Command::Open { target, editor } => self.open(&self.name_of(target)?, *editor),
            Command::Db(command) => self.db(command),
            Command::Diff(target) => self.diff(&self.name_of(target)?),
            Command::Apply(target) => self.apply(&self.name_of(target)?),
            Command::Arena { entries, check } => self.arena(entries, check.clone()),
            Command::Init => self.init(),
            Command::Trust {
                request: Some(request),
                ..
            } => self.trust_request(request),
            Command::Trust { show, revoke, .. } => self.trust(*show, *revoke),
            Command::Config { schema } => self.config(*schema),
            Command::Provider(command) => self.provider(command),
            Command::Warm { count } => self.warm(*count),
            Command::Gc(gc) => self.gc(gc),
            Command::Doctor { fix } => self.doctor(*fix),
            Command::Install {
                agent,
                user,
                uninstall,
            } => self.install(*agent, *user, *uninstall),
            Command::Hook => self.hook(),
            Command::Statusline => self.statusline(),
            Command::Mcp => self.mcp(),
            Command::Serve(serve) => self.serve(serve),
            Command::ShellInit { shell } => self.shell_init(*shell),
            Command::ShellEnv { shell, leave } => self.shell_env(*shell, *leave),
            Command::Completions { shell } => self.completions(*shell),
            Command::Man { dir } => self.man(dir),
            Command::Background { jobs } => self.background(jobs),
        }
    }

    fn engine(&self) -> Result<Engine> {
        Engine::open(&self.cx)
    }

    /// The project of a worktree's name or path.
    fn engine_of(&self, target: &str) -> Result<Engine> {
        Registry::default().open_owner(target, &self.cx)
    }

    /// The same for a name that defaults to the worktree that the user is in.
    fn engine_for(&self, target: Option<&str>) -> Result<Engine> {
        target.map_or_else(|| self.engine(), |target| self.engine_of(target))
    }

    fn name_of(&self, target: &args::Here) -> Result<String> {
        match &target.name {
            Some(name) => Ok(name.clone()),
            None => self.engine()?.current_name(),
        }
    }

    fn background(&self, jobs: &str) -> Exit {
        lower_priority();
        let mut jobs: Vec<Job> =
            serde_json::from_str(jobs).map_err(|cause| err!(Usage, "{cause}"))?;
        while let Some(job) = jobs.pop() {
            if let Err(error) = Registry::default().run_job(&job, &self.cx) {
                tracing::warn!("{:?} failed: {error}", job.kind);
            }
            jobs.extend(self.cx.take_jobs());
        }
        DONE
    }
}
