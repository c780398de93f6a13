//! This process's signals and priority, and a child that gets its terminal. Only the CLI needs these.

use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::{Process, exit_code};
use crate::Result;

/// Turns Ctrl-C, SIGTERM and a closed terminal into a request to stop, so that work can be undone.
#[derive(Clone, Default)]
pub struct Interrupts {
    pub flag: Arc<AtomicBool>,
    last: Arc<AtomicUsize>,
    hung_up: Arc<AtomicBool>,
}

impl Interrupts {
    pub fn listen(&self) -> Result<()> {
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup()) {
            signal_hook::flag::register(signal, self.flag.clone())?;
            signal_hook::flag::register_usize(signal, self.last.clone(), signal as usize)?;
        }
        if let Some(signal) = hangup() {
            signal_hook::flag::register(signal, self.hung_up.clone())?;
        }
        Ok(())
    }

    /// What a shell reports for the signal that came, if one did.
    pub fn exit_code(&self) -> Option<u8> {
        match self.last.load(Ordering::Relaxed) as u8 {
            0 => None,
            signal => Some(128 + signal),
        }
    }

    pub fn hung_up(&self) -> bool {
        self.hung_up.load(Ordering::Relaxed)
    }
}

/// SIGHUP, unless this process ignores it, as under `nohup`: a handler would undo that.
fn hangup() -> Option<i32> {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills `action`, for which all zeroes are valid too.
    let handler = unsafe {
        libc::sigaction(SIGHUP, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction
    };
    (handler != libc::SIG_IGN).then_some(SIGHUP)
}

/// Lets everything else on the machine go first.
pub fn lower_priority() {
    let _ = rustix::process::nice(19);
}

impl Process<'_> {
    /// Becomes the program, and so returns only if that cannot be started.
    pub fn replace_this_process(mut self) -> crate::Error {
        crate::Error::from(self.command.exec())
            .during(format!("cannot run {:?}", self.command.get_program()))
    }

    /// Runs with this process's input and output, and returns its exit code.
    ///
    /// On a terminal it stays in this process group, so that Ctrl-C and Ctrl-Z reach it as they
    /// would without ramet. Without one it gets a group, so that a signal reaches all that it starts.
    pub fn run_in_foreground(mut self) -> Result<i32> {
        let on_terminal = std::fs::File::open("/dev/tty").is_ok();
        let passed_on = [SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD]
            .into_iter()
            .chain(hangup());
        let mut signals = SignalsInfo::<WithOrigin>::new(passed_on)?;
        self.cx.check_cancelled()?;
        if !on_terminal {
            self.command.process_group(0);
        }
        let mut child = self.spawn()?;
        let pid = Pid::from_child(&child);
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(exit_code(status));
            }
            for origin in signals.wait().filter(|origin| origin.signal != SIGCHLD) {
                let Some(signal) = Signal::from_named_raw(origin.signal) else {
                    continue;
                };
                // What the keyboard sends, the child has got by itself.
                if !on_terminal {
                    let _ = kill_process_group(pid, signal);
                } else if origin.process.is_some() || origin.signal == SIGHUP {
                    let _ = kill_process(pid, signal);
                }
            }
        }
    }
}
