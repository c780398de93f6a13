//! Starts a service's command, and waits until that very service is ready.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::resource::{Census, Lease, Site, failed, port};
use crate::settings::Ready;
use crate::sys::fs::{self, Stamp};
use crate::sys::process::{self, Mark, Process, SERVICE};
use crate::{Code, Context, Event, Result, Vars, hook, text};

pub const READY_LIMIT: Duration = Duration::from_secs(60);
/// With nothing to check, a service that has lasted this long has at least been found and started.
const SETTLING: Duration = Duration::from_millis(100);
/// One request or command that takes longer counts as a no.
const CHECK_LIMIT: Duration = Duration::from_secs(10);
/// After this time, its output is shown as it comes. Under a watcher, a server that crashes does not exit.
const QUIET: Duration = Duration::from_secs(1);
/// An error shows this many bytes of the service's output.
const OUTPUT_SHOWN: u64 = 4000;
const WRAPPER: &str = include_str!("wrapper.sh");

pub struct Launch<'a> {
    pub command: &'a str,
    pub dir: &'a Path,
    pub port: Option<u16>,
    pub lease: &'a Lease,
    pub site: &'a Site<'a>,
}

/// How far a service's log has been shown.
struct Echo<'a> {
    log: &'a Path,
    position: u64,
}

impl Echo<'_> {
    /// Gives the caller the whole lines that have come since.
    fn pass_on(&mut self, service: &str, cx: &Context) -> Result<()> {
        let mut file = fs_err::File::open(self.log)?;
        file.seek(SeekFrom::Start(self.position))?;
        let mut new = Vec::new();
        file.take(1 << 16).read_to_end(&mut new)?;
        let lines = new.split_inclusive(|byte| *byte == b'\n');
        for line in lines.filter(|line| line.ends_with(b"\n")) {
            self.position += line.len() as u64;
            let line = String::from_utf8_lossy(line).trim_end().into();
            cx.emit(Event::Output {
                source: service.into(),
                line,
            });
        }
        Ok(())
    }
}

/// The process that listens on a service's port in its place. With a check of its own, a service may have
/// another listen for it, as `docker run` does.
pub fn intruder_on(port: u16, lease: &Lease, census: &Census) -> Option<String> {
    if lease.settings.ready.is_some() {
        return None;
    }
    census
        .processes()?
        .intruder_on(port, &Mark::service(&lease.id))
}

impl Launch<'_> {
    /// None of the service's processes may be running. After a failure none is, either.
    pub fn run(&self) -> Result<()> {
        let Self { lease, site, .. } = *self;
        self.require_free_port()?;
        let log =
            hook::log_dir(site.checkout, site.cx)?.join(format!("{}.service.log", lease.name));
        let size_of_log = || Stamp::of(&log).unwrap_or_default().size;
        let earlier_output = size_of_log();

        let cx = (site.worktree_context)();
        let mut child = Process::shell(WRAPPER, self.dir, &cx)?
            .args(["service", self.command])
            .envs(self.vars())
            .envs([(SERVICE, &lease.id)])
            .envs([("RAMET_HIDDEN", (site.secrets)().to_lines())])
            .start_logged(Stdio::null(), Some(fs::append(&log)?))?;
        site.cx.step("service started");
        let waited = self.wait(
            &mut child,
            &mut Echo {
                log: &log,
                position: earlier_output,
            },
            &cx,
        );
        process::let_go(child)?;

        let Err(mut error) = waited else {
            return Ok(());
        };
        Mark::service(&lease.id).end()?;
        if error.code != Code::Cancelled {
            let own_output = size_of_log().saturating_sub(earlier_output);
            let output = fs::read_end(&log, own_output.min(OUTPUT_SHOWN))?;
            let output = text::strip_colour(&String::from_utf8_lossy(&output));
            error.message = format!("{}\n{output}", error.message).trim_end().into();
        }
        Err(error)
    }

    fn vars(&self) -> Vars {
        let mut vars = self.site.own_vars(self.lease);
        vars.extend(
            self.port
                .map(|port| ("RAMET_PORT".into(), port.to_string())),
        );
        vars
    }

    fn require_free_port(&self) -> Result<()> {
        let Some(port) = self.port.filter(|port| port::answers(*port)) else {
            return Ok(());
        };
        let mark = Mark::service(&self.lease.id);
        let holder = process::Running::now()?.intruder_on(port, &mark);
        let holder = holder.unwrap_or_else(|| "another program".into());
        Err(
            failed(format!("{holder} listens on its port {port} already"))
                .hint("End that, then run the command again."),
        )
    }

    fn wait(&self, child: &mut Child, echo: &mut Echo, cx: &Context) -> Result<()> {
        let started = Instant::now();
        let limit = self.lease.settings.timeout_or(READY_LIMIT);
        let mend = "Fix its command, then run the command again.";
        let mut next_check = started;
        let mut lacking = String::new();
        loop {
            cx.check_cancelled()?;
            let has_ended =
                child.try_wait()?.is_some() && !Mark::service(&self.lease.id).is_running();
            if has_ended && self.port.is_some_and(port::answers) {
                return Err(failed(
                    "it has left the foreground, so nothing can stop it; end it by hand",
                )
                .hint(mend));
            }
            if has_ended {
                return Err(failed("it exited before it was ready").hint(mend));
            }
            if Instant::now() >= next_check {
                let checking = Instant::now();
                match self.what_lacks(started.elapsed(), cx)? {
                    None => return self.require_own_listener(),
                    Some(what) => lacking = what,
                }
                // A costly check must not take the processor from the service.
                next_check = Instant::now() + checking.elapsed().min(SETTLING);
            }
            if started.elapsed() > QUIET {
                echo.pass_on(&self.lease.name, cx)?;
            }
            if started.elapsed() > limit {
                let limit = humantime::format_duration(limit);
                return Err(failed(format!("{lacking} within {limit}")).hint(mend));
            }
            std::thread::sleep(
                (started.elapsed() / 16).clamp(Duration::from_millis(1), Duration::from_millis(15)),
            );
        }
    }

    /// Why the service is not ready yet. `None` if it is.
    fn what_lacks(&self, waited: Duration, cx: &Context) -> Result<Option<String>> {
        let lacking = match (&self.lease.settings.ready, self.port) {
            (_, Some(port)) if !is_served(port) => format!("port {port} did not answer"),
            (Some(Ready::Path(path)), Some(port)) => match http_status(port, path) {
                Some(200..400) => return Ok(None),
                Some(status) => format!("{path} gave nothing better than {status}"),
                None => format!("{path} did not answer"),
            },
            (Some(Ready::Command(command)), _) => {
                let check = Process::shell(command, self.dir, cx)?.envs(self.vars());
                if check.timeout(CHECK_LIMIT).output()?.exit.success() {
                    return Ok(None);
                }
                format!("`{}` did not succeed", text::mask_command(command))
            }
            (None, None) if waited < SETTLING => "it did not settle".into(),
            _ => return Ok(None),
        };
        Ok(Some(lacking))
    }

    fn require_own_listener(&self) -> Result<()> {
        let intruder = |port| intruder_on(port, self.lease, &Census::default());
        match self.port.and_then(intruder) {
            None => Ok(()),
            Some(process) => Err(failed(format!("{process} answers on its port, and is none of its processes"))
                .hint("End that. If it listens for the service, as a container engine does, give the service a `ready` check.")),
        }
    }
}

/// The system lets a client connect as soon as a program listens, even if that then hangs or crashes.
fn is_served(port: u16) -> bool {
    let Some(_connection) = port::connect(port) else {
        return false;
    };
    let started = Instant::now();
    while process::has_waiting_connections(port) {
        if started.elapsed() > SETTLING {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    port::answers(port)
}

/// The status with which a server on this machine answers a GET.
fn http_status(port: u16, path: &str) -> Option<u16> {
    let mut stream = port::connect(port)?;
    stream.set_read_timeout(Some(CHECK_LIMIT)).ok()?;
    let request =
        format!("GET {path} HTTP/1.1\r\nHost: localhost:{port}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).ok()?;
    let mut status_line = String::new();
    BufReader::new(stream).read_line(&mut status_line).ok()?;
    status_line.split_whitespace().nth(1)?.parse().ok()
}
