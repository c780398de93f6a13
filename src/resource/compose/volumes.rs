//! Copies volumes. Only a container can reach their files, so each job runs in one.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use super::docker::{self, Container, Docker, PROJECT_LABEL, VOLUME_LABEL};
use super::stack::Stack;
use crate::resource::failed;
use crate::sys::fs;
use crate::sys::process::Process;
use crate::{Context, Result};

/// For a stack none of whose images has a shell.
const LAST_RESORT: &str = "busybox";
/// A job prints this first. Without it, the image could not run the job.
const BEGUN: &str = "begun";

/// Makes each `/to/N` a copy of `/from/N`, or empty if there is none.
const COPY: &str = r#"for to in /to/*; do
    rm -rf "$to"/* "$to"/.[!.]* "$to"/..?*
    from=/from/${to#/to/}
    if [ -d "$from" ]; then cp -a "$from/." "$to/"; fi
done"#;

/// Lets the containers in its arguments go on, once ramet says so or is gone. A `docker pause` that a killed
/// ramet has left running gets a moment to end.
const THAW: &str =
    r#"trap '' INT TERM HUP; read -r _ || sleep 2; exec docker unpause "$@" >/dev/null 2>&1"#;

/// The volumes of one stack, and the stack whose containers may be writing to them.
#[derive(Default)]
pub struct Origin {
    pub project: String,
    /// The name of each, by its key.
    pub volumes: BTreeMap<String, String>,
}

pub struct Copier<'a> {
    pub stack: &'a Stack,
    pub docker: &'a Docker,
}

impl Copier<'_> {
    /// Makes each of `targets` hold what the origin's volume of the same key does at one moment, or nothing.
    pub fn copy(&self, origin: &Origin, targets: &BTreeMap<String, String>) -> Result<()> {
        let existing = self.docker.volumes()?;
        let mut mounts = Vec::new();
        let mut sources = BTreeSet::new();
        for (number, (key, target)) in targets.iter().enumerate() {
            let source = origin
                .volumes
                .get(key)
                .filter(|source| existing.contains(source));
            if source.is_none() && !existing.contains(target) {
                continue;
            }
            self.create_unless(&existing, key, target)?;
            mounts.push(format!("{target}:/to/{number}"));
            mounts.extend(source.map(|source| format!("{source}:/from/{number}:ro")));
            sources.extend(source);
        }
        if mounts.is_empty() {
            return Ok(());
        }

        let turn = Turn::take(&self.docker.cx)?;
        let mut users = self.docker.containers(&origin.project)?;
        users.retain(|container| {
            container
                .mounts
                .iter()
                .any(|mount| sources.contains(&mount.name))
        });
        let known_images = users.iter().map(|container| container.image.clone());
        self.with_an_image(known_images.collect(), |image| {
            let _paused = Paused::new(&users, &turn, self.docker)?;
            self.docker.cx.step("containers paused");
            self.run(image, &mounts, COPY)
        })?;
        self.docker.cx.step("volumes copied");
        Ok(())
    }

    pub fn create_unless(&self, existing: &[String], key: &str, name: &str) -> Result<()> {
        if existing.iter().any(|other| other == name) {
            return Ok(());
        }
        let mut options = Vec::new();
        // Compose takes a volume with its labels for its own. A snapshot's must outlast `down --volumes`.
        if let Some(declared) = self
            .stack
            .model
            .volumes
            .get(key)
            .filter(|_| self.stack.name_of(key) == name)
        {
            options.push(format!("--label={PROJECT_LABEL}={}", self.stack.project));
            options.push(format!("--label={VOLUME_LABEL}={key}"));
            options.extend(
                declared
                    .driver
                    .iter()
                    .map(|driver| format!("--driver={driver}")),
            );
            options.extend(
                declared
                    .driver_opts
                    .iter()
                    .map(|(name, value)| format!("--opt={name}={value}")),
            );
        }
        options.push(name.into());
        self.docker
            .run_for(&["volume", "create"], &options)
            .map(drop)
    }

    /// Gets what the engine has written onto its disk.
    pub fn flush(&self) -> Result<()> {
        self.with_an_image(Vec::new(), |image| self.run(image, &[], "sync"))
            .map(drop)
    }

    /// The bytes in each of these volumes, which must exist.
    pub fn sizes(&self, volumes: &[String]) -> Result<Vec<u64>> {
        if volumes.is_empty() {
            return Ok(Vec::new());
        }
        let mounts: Vec<String> = volumes
            .iter()
            .map(|name| format!("{name}:/from/{name}:ro"))
            .collect();
        let folders: Vec<String> = volumes.iter().map(|name| format!("/from/{name}")).collect();
        // A file may go while it is being counted.
        let script = format!("du -sk {} || true", shell_words::join(folders));
        let printed = self.with_an_image(Vec::new(), |image| self.run(image, &mounts, &script))?;
        let kibibytes = printed
            .lines()
            .filter_map(|line| line.split_whitespace().next()?.parse::<u64>().ok());
        Ok(kibibytes.map(|size| size << 10).collect())
    }

    /// Tries a job with one image after the other, until one can run it. Those that are here come first.
    fn with_an_image(
        &self,
        present: Vec<String>,
        job: impl Fn(&str) -> Result<Option<String>>,
    ) -> Result<String> {
        let services = self.stack.model.services.values();
        let pulled = services.filter(|service| self.stack.built_image(service).is_none());
        let named: BTreeSet<&str> = pulled
            .filter_map(|service| service.image.as_deref())
            .collect();
        let named = Vec::from_iter(named.into_iter().chain([LAST_RESORT]));

        let succeeds = |args: &[&str]| self.docker.run(args).is_ok();
        let here = named
            .iter()
            .filter(|image| succeeds(&["image", "inspect", image]));
        let fetched = named
            .iter()
            .rev()
            .filter(|image| succeeds(&["pull", "--quiet", image]));
        let present: BTreeSet<&str> = present.iter().map(String::as_str).collect();
        for image in present.into_iter().chain(here.chain(fetched).copied()) {
            if let Some(printed) = job(image)? {
                return Ok(printed);
            }
        }
        self.docker.cx.check_cancelled()?;
        Err(failed(
            "no image with `sh` and `cp` could be run, which it takes to reach a volume's files",
        )
        .hint(format!(
            "Run `docker pull {LAST_RESORT}`, or set `volumes = \"empty\"`."
        )))
    }

    /// Returns what the script has printed, or `None` if this image cannot run it.
    fn run(&self, image: &str, mounts: &[String], script: &str) -> Result<Option<String>> {
        let script = format!("set -e; command -v cp >/dev/null; echo {BEGUN}\n{script}");
        let label = format!("--label={}", job_label(&self.stack.project));
        let mut process = self.docker.process(Path::new("/"))?;
        process = process.args([
            "run",
            "--rm",
            "--network=none",
            "--user=0:0",
            "--entrypoint=sh",
            &label,
        ]);
        for mount in mounts {
            process = process.args(["--volume", mount]);
        }
        let output = process.args([image, "-c", &script]).output()?;
        if !output.stdout.starts_with(BEGUN.as_bytes()) {
            tracing::debug!("{image} cannot run a job: {}", output.stderr);
            return Ok(None);
        }
        Ok(Some(
            docker::printed_by("run", &output)?[BEGUN.len()..].into(),
        ))
    }
}

fn job_label(project: &str) -> String {
    format!("ramet.job={project}")
}

/// A job's container outlives a ramet that is killed, and would go on writing.
pub fn end_jobs(project: &str, docker: &Docker) -> Result<()> {
    let filter = format!("label={}", job_label(project));
    let jobs = docker.list(&["ps", "--all", "--quiet", "--filter", &filter])?;
    // One that is ending removes itself.
    let _ = docker.run_for(&["rm", "--force"], &jobs);
    Ok(())
}

/// The right to pause containers. Without it, one copy would let them go on in the middle of another.
struct Turn(std::fs::File);

impl Turn {
    fn take(cx: &Context) -> Result<Self> {
        let file = fs::append(&cx.state_dir()?.join("stamps/pausing"))?;
        while let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
            cx.check_cancelled()?;
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Self(file))
    }
}

/// Containers that stand still, so that their files are as after a crash at one moment. A process of its own
/// lets them go on, and shares the turn until then, even if ramet is killed.
struct Paused(Option<Child>);

impl Paused {
    fn new(containers: &[Container], turn: &Turn, docker: &Docker) -> Result<Self> {
        let running = containers.iter().filter(|container| container.is_running());
        let ids: Vec<&str> = running.map(|container| container.id.as_str()).collect();
        if ids.is_empty() {
            return Ok(Self(None));
        }
        let thaw = Process::shell(THAW, Path::new("/"), &docker.cx)?
            .args(["thaw"])
            .args(&ids);
        let paused = Self(Some(
            thaw.start_logged(Stdio::piped(), Some(turn.0.try_clone()?))?,
        ));
        let lasting = Docker {
            cx: docker.cx.uninterruptible(),
        };
        lasting.run_for(&["pause"], &ids).map_err(|error| {
            error.hint(
                "Stop the stack whose volumes are to be copied, or set `volumes = \"empty\"`.",
            )
        })?;
        Ok(paused)
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        if let Some(thaw) = &mut self.0 {
            if let Some(mut stdin) = thaw.stdin.take() {
                let _ = stdin.write_all(b"\n");
            }
            let _ = thaw.wait();
        }
    }
}
