//! The `docker` program, and what it says of containers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::resource::failed;
use crate::sys::fs::read_user_file;
use crate::sys::process::{Output, Process};
use crate::{Context, Error, Result, Vars};

pub const PROJECT_LABEL: &str = "com.docker.compose.project";
pub const SERVICE_LABEL: &str = "com.docker.compose.service";
pub const VOLUME_LABEL: &str = "com.docker.compose.volume";
pub const ONE_OFF_LABEL: &str = "com.docker.compose.oneoff";

/// The variables that choose an engine. A stack stays with the one on which it was made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Endpoint(Vars);

impl Endpoint {
    const VARIABLES: [&str; 2] = ["DOCKER_HOST", "DOCKER_CONTEXT"];

    pub fn of_caller(cx: &Context) -> Self {
        let mut vars = cx.text_vars();
        vars.retain(|name, _| Self::VARIABLES.contains(&name.as_str()));
        if vars.is_empty() {
            vars.extend(chosen_context(cx).map(|name| ("DOCKER_CONTEXT".into(), name)));
        }
        Self(vars)
    }
}

/// What `docker context use` has last chosen.
fn chosen_context(cx: &Context) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Configuration {
        current_context: String,
    }
    let dir = cx
        .var("DOCKER_CONFIG")
        .map(PathBuf::from)
        .or_else(|| Some(cx.home()?.join(".docker")))?;
    let text = read_user_file(&dir.join("config.json")).ok()??;
    Some(
        serde_json::from_str::<Configuration>(&text)
            .ok()?
            .current_context,
    )
}

pub struct Docker {
    pub cx: Context,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Container {
    pub id: String,
    /// The id of its image.
    pub image: String,
    pub state: State,
    config: Config,
    pub mounts: Vec<Mount>,
    network_settings: NetworkSettings,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct State {
    pub status: Status,
    pub exit_code: i32,
    health: Option<Health>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    Paused,
    Restarting,
    #[serde(alias = "stopped")]
    Exited,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Health {
    status: Verdict,
}

/// What a container's own check says.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Starting,
    Unhealthy,
    /// Also if it has no check.
    #[serde(other)]
    Healthy,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Mount {
    /// The volume. A folder of the machine has none.
    #[serde(default)]
    pub name: String,
    pub destination: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NetworkSettings {
    networks: Option<BTreeMap<String, serde::de::IgnoredAny>>,
}

impl Container {
    pub fn service(&self) -> &str {
        self.config
            .labels
            .get(SERVICE_LABEL)
            .map_or("", String::as_str)
    }

    /// Whether `docker compose run` has made it.
    pub fn is_one_off(&self) -> bool {
        self.config
            .labels
            .get(ONE_OFF_LABEL)
            .is_some_and(|value| value == "True")
    }

    pub fn is_running(&self) -> bool {
        self.state.status == Status::Running
    }

    pub fn verdict(&self) -> Verdict {
        self.state
            .health
            .as_ref()
            .map_or(Verdict::Healthy, |health| health.status)
    }

    pub fn is_on(&self, network: &str) -> bool {
        let networks = self.network_settings.networks.as_ref();
        networks.is_some_and(|networks| networks.contains_key(network))
    }
}

impl Mount {
    /// An engine names a volume that has no name by 64 hexadecimal digits.
    pub fn is_anonymous(&self) -> bool {
        self.name.len() == 64 && self.name.bytes().all(|digit| digit.is_ascii_hexdigit())
    }
}

impl Docker {
    pub fn new(endpoint: &Endpoint, cx: &Context) -> Self {
        let unset = Endpoint::VARIABLES.map(String::from);
        let cx = cx
            .with_vars(&Vars::new(), &unset)
            .with_vars(&endpoint.0, &[]);
        Self { cx }
    }

    pub fn process(&self, dir: &Path) -> Result<Process<'_>> {
        Process::new("docker", dir, &self.cx)
    }

    /// Runs it, and returns what it has printed.
    pub fn run(&self, args: &[&str]) -> Result<String> {
        let process = self.process(Path::new("/"))?.args(args);
        let output = process.timeout(crate::settings::DEFAULT_TIMEOUT).output()?;
        printed_by(args[0], &output)
    }

    /// Runs a command for all of `names`, if there are any.
    pub fn run_for(&self, args: &[&str], names: &[impl AsRef<str>]) -> Result<String> {
        if names.is_empty() {
            return Ok(String::new());
        }
        let names = names.iter().map(AsRef::as_ref);
        self.run(&Vec::from_iter(args.iter().copied().chain(names)))
    }

    /// Runs a command that prints a name or an id on each line.
    pub fn list(&self, args: &[&str]) -> Result<Vec<String>> {
        Ok(self.run(args)?.lines().map(String::from).collect())
    }

    pub fn container_ids(&self, project: &str) -> Result<Vec<String>> {
        self.list(&["ps", "--all", "--quiet", "--filter", &of_project(project)])
    }

    pub fn containers(&self, project: &str) -> Result<Vec<Container>> {
        let printed = self.run_for(&["container", "inspect"], &self.container_ids(project)?)?;
        if printed.is_empty() {
            return Ok(Vec::new());
        }
        serde_json::from_str(&printed).map_err(|cause| {
            failed(format!(
                "docker inspect printed something else than containers: {cause}"
            ))
        })
    }

    pub fn volumes(&self) -> Result<Vec<String>> {
        self.list(&["volume", "ls", "--quiet"])
    }
}

/// The filter for what belongs to a Compose project.
pub fn of_project(project: &str) -> String {
    format!("label={PROJECT_LABEL}={project}")
}

/// The output of a command that must have succeeded.
pub fn printed_by(command: &str, output: &Output) -> Result<String> {
    if output.exit.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().into());
    }
    Err(failure(command, output))
}

pub fn failure(command: &str, output: &Output) -> Error {
    let lines: Vec<&str> = output.stderr.lines().collect();
    let cause = lines[lines.len().saturating_sub(10)..].join("\n");
    failed(format!(
        "docker {command} failed ({}): {cause}",
        output.exit
    ))
    .hint("Fix what it names, or start the container engine. Then run the command again.")
}
