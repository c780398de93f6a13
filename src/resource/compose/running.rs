//! Starts and stops a stack's containers.

use std::time::{Duration, Instant, SystemTime};

use super::definition::Definition;
use super::docker::{self, Container, Docker, Status, Verdict};
use super::stack::{LINK, Stack};
use super::volumes::Copier;
use crate::Result;
use crate::resource::{Lease, Site, failed};
use crate::settings::DEFAULT_TIMEOUT;

/// Starts the containers of one service, or of all in the active profiles, and waits until they are ready.
pub fn up(stack: &Stack, service: Option<&str>, lease: &Lease, site: &Site) -> Result<()> {
    let definition = Definition::read(&stack.endpoint, lease, site)?;
    let has_profiles = definition.files.dotenv.contains_key("COMPOSE_PROFILES")
        || site.cx.var("COMPOSE_PROFILES").is_some();
    let mut own = stack.own_services();
    if service.is_none() && !own.any(|(_, service)| has_profiles || service.profiles.is_empty()) {
        return Ok(());
    }
    let docker = &definition.docker;
    if let Some(service) = link_shared_services(stack, docker)?.first() {
        return Err(failed(format!(
            "the shared service {service} is not running in the main checkout"
        ))
        .hint(format!(
            "Run `docker compose up -d {service}` there, then run the command again."
        )));
    }
    if !stack.adopted.is_empty() {
        let existing = docker.volumes()?;
        for (key, volume) in &stack.adopted {
            Copier { stack, docker }.create_unless(&existing, key, &volume.name)?;
        }
    }

    let limit = lease.settings.timeout_or(DEFAULT_TIMEOUT);
    let part = definition.ramets_part(stack, lease, site);
    let compose = definition.files.compose(docker, &part)?;
    let began = SystemTime::now();
    let started = compose
        .args(["up", "--detach", "--remove-orphans"])
        .args(service)
        .timeout(limit)
        .output()?;
    site.cx.step("stack started");
    docker::printed_by("compose up", &started)?;
    wait_until_ready(
        stack,
        |container| is_started(container, service, stack),
        began,
        limit,
        docker,
    )
}

/// Puts the main stack's shared containers on a network that only this stack's are on too. On the main
/// stack's own network, two containers would answer to one name. Returns the services that are not running.
pub fn link_shared_services<'s>(stack: &'s Stack, docker: &Docker) -> Result<Vec<&'s String>> {
    let Some(subnet) = stack.subnet_of(LINK).filter(|_| stack.is_linked()) else {
        return Ok(Vec::new());
    };
    let network = stack.name_of(LINK);
    if docker.run(&["network", "inspect", &network]).is_err() {
        docker.run(&[
            "network",
            "create",
            "--internal",
            "--subnet",
            &subnet,
            &network,
        ])?;
    }
    let mains = docker.containers(stack.main_project.as_deref().unwrap_or_default())?;
    let mut absent = Vec::new();
    for service in &stack.shared {
        let is_it = |container: &&Container| {
            container.service() == service && container.is_running() && !container.is_one_off()
        };
        let Some(container) = mains.iter().find(is_it) else {
            absent.push(service);
            continue;
        };
        if !container.is_on(&network) {
            let aliases: Vec<String> = stack
                .model
                .hosts_of(service)
                .iter()
                .map(|host| format!("--alias={host}"))
                .collect();
            let mut args = vec!["network", "connect", &network, &container.id];
            args.extend(aliases.iter().map(String::as_str));
            docker.run(&args)?;
        }
    }
    Ok(absent)
}

/// Starts containers that were stopped for a moment, and waits until they are ready.
pub fn start_again(
    stack: &Stack,
    containers: &[Container],
    lease: &Lease,
    docker: &Docker,
) -> Result<()> {
    let lasting = containers
        .iter()
        .filter(|container| !container.is_one_off());
    let ids: Vec<&str> = lasting.map(|container| container.id.as_str()).collect();
    let began = SystemTime::now();
    docker.run_for(&["start"], &ids)?;
    let limit = lease.settings.timeout_or(DEFAULT_TIMEOUT);
    wait_until_ready(
        stack,
        |container| ids.contains(&container.id.as_str()),
        began,
        limit,
        docker,
    )
}

/// Compose's own `--wait` fails for a container that has done its job, and looks only twice a second.
fn wait_until_ready(
    stack: &Stack,
    is_awaited: impl Fn(&Container) -> bool,
    began: SystemTime,
    limit: Duration,
    docker: &Docker,
) -> Result<()> {
    let started = Instant::now();
    loop {
        let mut containers = docker.containers(&stack.project)?;
        containers.retain(&is_awaited);
        let has_failed = |container: &&Container| match container.state.status {
            Status::Running => container.verdict() == Verdict::Unhealthy,
            Status::Exited => container.state.exit_code != 0,
            status => status == Status::Restarting,
        };
        if let Some(container) = containers.iter().find(has_failed) {
            return Err(failure(container, "has failed", began, docker));
        }
        let is_starting = |container: &&Container| {
            container.is_running() && container.verdict() == Verdict::Starting
        };
        match containers.iter().find(is_starting) {
            None => return Ok(()),
            Some(container) if started.elapsed() > limit => {
                let what = format!(
                    "was not healthy within {}",
                    humantime::format_duration(limit)
                );
                return Err(failure(container, &what, began, docker));
            }
            Some(_) => std::thread::sleep(Duration::from_millis(100)),
        }
    }
}

/// Whether `up` has started a container. One of a profile that is not active may have been stopped long ago.
fn is_started(container: &Container, chosen: Option<&str>, stack: &Stack) -> bool {
    let Some(service) = stack.model.services.get(container.service()) else {
        return false;
    };
    let is_chosen = match chosen {
        Some(name) => name == container.service(),
        None => service.profiles.is_empty() || container.is_running(),
    };
    is_chosen && !container.is_one_off()
}

/// An error with what a container has printed since the start `began`. The engine's own time of the start
/// is no use here: Podman notes it once the container runs, which may be after its first lines.
fn failure(container: &Container, what: &str, began: SystemTime, docker: &Docker) -> crate::Error {
    let since = humantime::format_rfc3339_nanos(began).to_string();
    let args = ["logs", "--tail=20", "--since", &since, &container.id];
    let logs = docker
        .process("/".as_ref())
        .and_then(|process| process.args(args).output());
    let output =
        logs.map(|logs| format!("{}{}", String::from_utf8_lossy(&logs.stdout), logs.stderr));
    let message = format!(
        "the service {} {what}\n{}",
        container.service(),
        output.unwrap_or_default()
    );
    failed(crate::text::mask_passwords(message.trim_end()))
        .hint("Fix the service, then run the command again.")
}

/// Compose finds the containers by their labels, so the files may be broken or gone.
pub fn stop(stack: &Stack, service: Option<&str>, docker: &Docker) -> Result<()> {
    let mut args = vec!["compose", "--project-name", &stack.project, "stop"];
    args.extend(service);
    let cx = docker
        .cx
        .with_vars(&Default::default(), &[super::files::FILES_VARIABLE.into()]);
    Docker { cx }.run(&args).map(drop)
}

/// Removes its containers and networks. Its volumes stay, but for those that are meant to be made afresh.
pub fn down(stack: &Stack, containers: &[Container], docker: &Docker) -> Result<()> {
    if containers.iter().any(Container::is_running) {
        stop(stack, None, docker)?;
    }
    let ids: Vec<&str> = containers
        .iter()
        .map(|container| container.id.as_str())
        .collect();
    docker.run_for(&["rm", "--force"], &ids)?;
    let data = stack.data_volumes();
    let mut passing: Vec<&str> = Vec::new();
    for mount in containers.iter().flat_map(|container| &container.mounts) {
        let is_external = stack
            .model
            .volumes
            .values()
            .any(|volume| volume.name == mount.name);
        if mount.is_anonymous() && !is_external && !data.values().any(|name| *name == mount.name) {
            passing.push(&mount.name);
        }
    }
    docker.run_for(&["volume", "rm", "--force"], &passing)?;

    let mut networks = docker.list(&["network", "ls", "--format", "{{.Name}}"])?;
    networks.retain(|name| name.starts_with(&stack.name_of("")));
    let link = stack.name_of(LINK);
    if networks.contains(&link) {
        for container in docker.containers(stack.main_project.as_deref().unwrap_or_default())? {
            if container.is_on(&link) {
                docker.run(&["network", "disconnect", "--force", &link, &container.id])?;
            }
        }
    }
    docker.run_for(&["network", "rm"], &networks).map(drop)
}
