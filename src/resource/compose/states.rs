//! How a stack's services are. The engine is asked once for all worktrees.

use super::docker::{Docker, ONE_OFF_LABEL, PROJECT_LABEL, SERVICE_LABEL};
use super::stack::{LINK, Stack};
use crate::resource::{Census, Lease};
use crate::{Result, ServiceState, ServiceStatus};

/// One container of any Compose project.
struct Listed<'a> {
    project: &'a str,
    service: &'a str,
    /// With commas between them.
    networks: &'a str,
    state: ServiceState,
}

pub fn of(stack: &Stack, lease: &Lease, census: &Census, docker: &Docker) -> Vec<ServiceStatus> {
    let status = |name: &str, state| ServiceStatus {
        name: name.into(),
        state,
    };
    if stack.own_services().next().is_none() {
        return Vec::new();
    }
    let question = format!("containers of {:?}", stack.endpoint);
    let Some(listing) = census.answer_to(question, || list(docker)) else {
        return vec![status(&lease.name, ServiceState::Down)];
    };
    let all: Vec<Listed> = listing.lines().filter_map(Listed::parse).collect();
    let own = all.iter().filter(|listed| listed.project == stack.project);
    let mut states: Vec<ServiceStatus> = own
        .map(|listed| status(listed.service, listed.state))
        .collect();
    if states.is_empty() {
        return vec![status(&lease.name, ServiceState::Stopped)];
    }
    // Of a service's several containers, the worst counts.
    states.sort_by(|a, b| (&a.name, a.state).cmp(&(&b.name, b.state)));
    states.dedup_by(|a, b| a.name == b.name);

    // A shared container that the main stack has made anew is out of reach.
    let link = stack.name_of(LINK);
    for name in &stack.shared {
        let is_in_reach = |listed: &Listed| {
            listed.service == name
                && listed.state == ServiceState::Up
                && listed.networks.contains(&link)
        };
        if !all.iter().any(is_in_reach) {
            states.push(status(name, ServiceState::Down));
        }
    }
    states
}

fn list(docker: &Docker) -> Result<String> {
    let label = |name| format!(".Label {name:?}");
    let fields = [
        &label(PROJECT_LABEL),
        &label(SERVICE_LABEL),
        ".Networks",
        ".State",
        ".Status",
    ];
    let format = fields.map(|field| ["{{", field, "}}"].concat()).join(" ");
    let filter = format!("label={ONE_OFF_LABEL}=False");
    docker.run(&["ps", "--all", "--filter", &filter, "--format", &format])
}

impl<'a> Listed<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let [project, service, networks, state, details] =
            Vec::from_iter(line.splitn(5, ' ')).try_into().ok()?;
        let state = match state {
            "running" if !details.contains("(unhealthy)") => ServiceState::Up,
            // A copy of its volumes takes a moment.
            "paused" => ServiceState::Up,
            _ if details.starts_with("Exited (0)") => ServiceState::Stopped,
            _ => ServiceState::Down,
        };
        Some(Self {
            project,
            service,
            networks,
            state,
        })
    }
}
