//! The one door for child processes: each gets its own group, a deadline and bounded output.

#[cfg(feature = "cli")]
pub mod foreground;
mod listener;
mod open;
mod pump;
mod running;
#[cfg(target_os = "linux")]
mod sockets;
mod table;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

pub use open::{Connection, Opened, opened_in};
pub use pump::Stream;
pub use running::{Running, has_waiting_connections};
pub use table::{Mark, OPERATION, SERVICE, directories_in_use, working_in, writing_in};

use crate::{Context, Result, err};

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Its exit code, or 128 plus the signal that killed it.
    Code(i32),
    TimedOut(Duration),
}

impl Exit {
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::TimedOut(limit) => {
                write!(f, "timed out after {}", humantime::format_duration(*limit))
            }
        }
    }
}

/// The code that a shell would report.
pub fn exit_code(status: ExitStatus) -> i32 {
    status
        .code()
        .unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

pub struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

pub struct Process<'a> {
    command: Command,
    cx: &'a Context,
    input: Vec<u8>,
    timeout: Option<Duration>,
    late_output: Option<PathBuf>,
}

/// Finds a program on the call's `PATH`; one with a slash is relative to `dir`.
pub fn find(program: &OsStr, dir: &Path, cx: &Context) -> Result<PathBuf> {
    which::which_in(program, cx.var("PATH"), dir).map_err(|_| {
        let is_there = program.as_encoded_bytes().contains(&b'/') && dir.join(program).exists();
        let what = if is_there {
            "is not executable"
        } else {
            "was not found"
        };
        err!(MissingProgram, "the program `{}` {what}", program.display())
            .hint("Install it, or check its name, its permissions and PATH.")
    })
}

impl<'a> Process<'a> {
    pub fn new(program: impl AsRef<OsStr>, dir: &Path, cx: &'a Context) -> Result<Self> {
        let mut command = Command::new(find(program.as_ref(), dir, cx)?);
        command
            .arg0(program)
            .current_dir(dir)
            .env_clear()
            .envs(cx.vars())
            .env("PWD", dir);
        // Both are meant for this call of ramet alone.
        command
            .env_remove("RAMET_KILL_AT")
            .env_remove("RAMET_SHELL");
        Ok(Self {
            command,
            cx,
            input: Vec::new(),
            timeout: None,
            late_output: None,
        })
    }

    pub fn shell(script: &str, dir: &Path, cx: &'a Context) -> Result<Self> {
        Ok(Self::new("/bin/sh", dir, cx)?.args(["-c", script]))
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn envs(
        mut self,
        vars: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.command.envs(vars);
        self
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: input.into(),
            ..self
        }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// Where the output of children that outlive the process goes.
    pub fn late_output(self, log: &Path) -> Self {
        Self {
            late_output: Some(log.into()),
            ..self
        }
    }

    /// Runs until the process exits, even if a child of it still holds its pipes.
    /// A timeout, a cancellation or an error from `sink` ends its whole group.
    pub fn stream(mut self, sink: &mut dyn FnMut(Stream, &[u8]) -> Result<()>) -> Result<Exit> {
        self.cx.check_cancelled()?;
        let stdin = if self.input.is_empty() {
            Stdio::null()
        } else {
            Stdio::piped()
        };
        self.command
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let mut child = self.spawn()?;
        let exit = pump::run(&mut child, &self.input, self.timeout, self.cx, sink);
        if !matches!(exit, Ok(Exit::Code(_))) {
            pump::end_group(&mut child);
            return exit;
        }
        // Without a reader, a server that the process left behind would die at its next write.
        let held_open = [
            child.stdout.take().map(Stdio::from),
            child.stderr.take().map(Stdio::from),
        ];
        for pipe in held_open.into_iter().flatten() {
            let log = match &self.late_output {
                Some(path) => Some(crate::sys::fs::append(path)?),
                None => None,
            };
            Process::shell("exec cat", Path::new("/"), self.cx)?.detach_with(pipe, log)?;
        }
        exit
    }

    /// Runs and collects the output.
    pub fn output(self) -> Result<Output> {
        let mut stdout = Vec::new();
        let mut stderr = Tail::default();
        let exit = self.stream(&mut |stream, bytes| {
            match stream {
                Stream::Stdout => stdout.extend_from_slice(bytes),
                Stream::Stderr => stderr.push(bytes),
            }
            Ok(())
        })?;
        Ok(Output {
            exit,
            stdout,
            stderr: stderr.text().trim().into(),
        })
    }

    /// Starts a process that outlives the call and holds none of the caller's pipes.
    pub fn detach(self, log: Option<File>) -> Result<()> {
        if self.input.is_empty() {
            return self.detach_with(Stdio::null(), log);
        }
        // A file, since nobody stays to feed a pipe.
        let mut input = tempfile::tempfile()?;
        input.write_all(&self.input)?;
        input.rewind()?;
        self.detach_with(input.into(), log)
    }

    /// Starts the process in a group of its own, for the caller to wait for.
    pub fn start_logged(mut self, stdin: Stdio, log: Option<File>) -> Result<Child> {
        let stderr = log.as_ref().map(File::try_clone).transpose()?;
        let to = |file: Option<File>| file.map_or_else(Stdio::null, Stdio::from);
        self.command
            .stdin(stdin)
            .stdout(to(log))
            .stderr(to(stderr))
            .process_group(0)
            .env_remove(OPERATION);
        self.spawn()
    }

    fn detach_with(self, stdin: Stdio, log: Option<File>) -> Result<()> {
        let_go(self.start_logged(stdin, log)?)
    }

    fn spawn(&mut self) -> Result<Child> {
        tracing::trace!(program = ?self.command.get_program(), "spawn");
        self.command.spawn().map_err(|error| {
            let dir = self.command.get_current_dir().unwrap_or(Path::new(""));
            crate::Error::from(error).during(format!(
                "cannot run {:?} in {}",
                self.command.get_program(),
                dir.display()
            ))
        })
    }
}

/// Leaves a child to run by itself. A thread waits for it, or a long-lived server would collect zombies.
pub fn let_go(mut child: Child) -> Result<()> {
    std::thread::Builder::new()
        .stack_size(1 << 16)
        .spawn(move || child.wait())?;
    Ok(())
}

/// The end of a stream of any length.
#[derive(Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    const KEPT: usize = 1 << 18;

    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        if self.0.len() > 2 * Self::KEPT {
            self.0.drain(..self.0.len() - Self::KEPT);
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}
