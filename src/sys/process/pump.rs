//! Moves a child's input and output on one thread, and watches for its end.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::{Exit, exit_code};
use crate::{Context, Result};

/// How long a group gets between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// Reads per turn: a megabyte, which is more than a pipe holds, yet lets a deadline come round.
const READS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

type Sink<'a> = dyn FnMut(Stream, &[u8]) -> Result<()> + 'a;

/// Feeds a child its input and passes its output to `sink`, until it exits or times out.
/// Pipes that something still holds open after the exit are left in `child`.
pub fn run(
    child: &mut Child,
    mut input: &[u8],
    timeout: Option<Duration>,
    cx: &Context,
    sink: &mut Sink,
) -> Result<Exit> {
    let started = Instant::now();
    let exit_watch = watch_exit(child);
    let tick = Timespec {
        tv_sec: 0,
        tv_nsec: if exit_watch.is_some() {
            25_000_000
        } else {
            1_000_000
        },
    };
    set_nonblocking(child, true)?;
    let mut buffer = vec![0; 1 << 16];
    loop {
        input = feed(child, input);
        let status = child.try_wait()?;
        drain(&mut child.stdout, Stream::Stdout, &mut buffer, sink)?;
        drain(&mut child.stderr, Stream::Stderr, &mut buffer, sink)?;
        if let Some(status) = status {
            set_nonblocking(child, false)?;
            return Ok(Exit::Code(exit_code(status)));
        }
        cx.check_cancelled()?;
        if let Some(limit) = timeout.filter(|limit| started.elapsed() >= *limit) {
            return Ok(Exit::TimedOut(limit));
        }
        wait_for_activity(child, exit_watch.as_ref(), &tick);
    }
}

/// Writes as much as the child's input pipe takes, and closes the pipe at the end. Returns the rest.
fn feed<'a>(child: &mut Child, input: &'a [u8]) -> &'a [u8] {
    let Some(stdin) = &mut child.stdin else {
        return input;
    };
    let rest = match stdin.write(input) {
        Ok(written) => &input[written..],
        Err(error) if is_transient(&error) => input,
        // A hook need not read its payload.
        Err(_) => &[],
    };
    if rest.is_empty() {
        child.stdin = None;
    }
    rest
}

/// Waits until a pipe is ready or the child exits, for one `tick` at most.
fn wait_for_activity(child: &Child, exit_watch: Option<&OwnedFd>, tick: &Timespec) {
    let mut waits = Vec::new();
    if let Some(stdin) = &child.stdin {
        waits.push(PollFd::new(stdin, PollFlags::OUT));
    }
    if let Some(stdout) = &child.stdout {
        waits.push(PollFd::new(stdout, PollFlags::IN));
    }
    if let Some(stderr) = &child.stderr {
        waits.push(PollFd::new(stderr, PollFlags::IN));
    }
    if let Some(exit_watch) = exit_watch {
        waits.push(PollFd::new(exit_watch, PollFlags::IN));
    }
    // A signal ends the wait early, and the next turn looks at everything anyway.
    let _ = poll(&mut waits, Some(tick));
}

fn set_nonblocking(child: &Child, on: bool) -> Result<()> {
    let pipes = [
        child.stdin.as_ref().map(AsFd::as_fd),
        child.stdout.as_ref().map(AsFd::as_fd),
        child.stderr.as_ref().map(AsFd::as_fd),
    ];
    for pipe in pipes.into_iter().flatten() {
        ioctl_fionbio(pipe, on)?;
    }
    Ok(())
}

fn is_transient(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn drain(
    pipe: &mut Option<impl Read>,
    stream: Stream,
    buffer: &mut [u8],
    sink: &mut Sink,
) -> Result<()> {
    for _ in 0..READS {
        match pipe.as_mut().map(|pipe| pipe.read(buffer)) {
            Some(Ok(0)) => *pipe = None,
            Some(Ok(length)) => sink(stream, &buffer[..length])?,
            Some(Err(error)) if !is_transient(&error) => return Err(error.into()),
            _ => break,
        }
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn watch_exit(child: &Child) -> Option<OwnedFd> {
    rustix::process::pidfd_open(Pid::from_child(child), rustix::process::PidfdFlags::empty()).ok()
}

#[cfg(not(target_os = "linux"))]
fn watch_exit(_: &Child) -> Option<OwnedFd> {
    None
}

pub fn end_group(child: &mut Child) {
    let group = Pid::from_child(child);
    let started = Instant::now();
    let _ = kill_process_group(group, Signal::TERM);
    // One that tried to read the terminal is stopped, and would not see the signal.
    let _ = kill_process_group(group, Signal::CONT);
    while matches!(child.try_wait(), Ok(None)) && started.elapsed() < GRACE {
        std::thread::sleep(Duration::from_millis(2));
    }
    if test_kill_process_group(group).is_ok() {
        let _ = kill_process_group(group, Signal::KILL);
    }
    let _ = child.wait();
}
