//! `status`, and the words for a worktree's state.

use comfy_table::Color;

use super::{App, Exit};
use crate::settings::ResourceKind;
use crate::text::{count, printable};
use crate::{Code, Lines, ResourceStatus, State, Work, Worktree};

impl App {
    pub(super) fn status(&self, name: Option<&str>) -> Exit {
        let engine = self.engine_for(name)?;
        let worktree = match engine.status(name) {
            // Outside a worktree, the status of the project is its list.
            Err(error) if name.is_none() && error.code == Code::Usage => {
                return self.list(false, false);
            }
            other => other?,
        };
        self.ui.result(&worktree, || status_text(&worktree))
    }
}

/// The worktree's name, and a labelled line for each fact about it.
fn status_text(worktree: &Worktree) -> String {
    let mut text = worktree.name.clone();
    let mut line =
        |label: &str, value: &dyn std::fmt::Display| text += &format!("\n  {label:<10}{value}");
    let work = worktree.work.clone().unwrap_or_default();

    line("status", &status_of(worktree).0);
    line("path", &worktree.path.display());
    line("provider", &worktree.provider);
    if let Some(branch) = work.branch.as_ref().or(worktree.branch.as_ref()) {
        line("branch", branch);
    }
    if let Some(base) = &worktree.base {
        line("base", base);
    }
    if let Some((ahead, behind)) = distance_of(&work) {
        line("distance", &format!("{ahead} ahead, {behind} behind"));
    }
    if let Some(summary) = &worktree.summary {
        line("subject", &summary.subject);
    }
    if let Some(lines) = lines_of(worktree) {
        line("lines", &lines);
    }
    if let Some(url) = &worktree.url {
        line("url", url);
    }
    for service in &worktree.services {
        line("service", &format!("{}: {}", service.name, service.state));
    }
    for program in &worktree.running {
        line("running", program);
    }
    if let Some(expiry) = worktree.expires_at {
        line("expires", &humantime::format_rfc3339_seconds(expiry));
    }
    if let Some(reason) = &work.locked {
        line("locked", reason);
    }
    let is_no_service =
        |resource: &&ResourceStatus| resource.kind != ResourceKind::Service.as_str();
    for resource in worktree.resources.iter().filter(is_no_service) {
        line("resource", &resource_line(resource));
        for (name, port) in &resource.published {
            line("port", &format!("{}.{name}: {port}", resource.name));
        }
    }
    for (name, value) in &worktree.env {
        line("env", &format!("{name}={value}"));
    }
    if let Some(audit) = &worktree.audit {
        for leak in &audit.findings {
            line("shared", leak);
        }
        for leak in &audit.shared {
            line("shared", &format!("{leak}, on purpose"));
        }
    }
    for file in &work.unsaved.files {
        line("file", &printable(file));
    }
    for commit in &work.unsaved.log {
        line("commit", commit);
    }
    for loss in &work.unsaved.other {
        line("unsaved", loss);
    }
    text
}

/// What matters most about a worktree, in a few words.
pub fn status_of(worktree: &Worktree) -> (String, Color) {
    let state = worktree.state;
    let (mut text, colour) = match (state, &worktree.work) {
        (State::Creating | State::Removing, _) => (state.to_string(), Color::Blue),
        (State::Failed | State::Missing | State::Left, _) => (state.to_string(), Color::Red),
        (State::Ready, None) => (state.to_string(), Color::Reset),
        (State::Ready, Some(work)) if !work.unsaved.is_empty() => unsaved_of(work),
        (State::Ready, Some(work)) if work.merged => ("merged".into(), Color::Green),
        (State::Ready, Some(_)) => ("clean".into(), Color::Green),
    };
    if worktree.in_use {
        text += ", in use";
    }
    if worktree
        .work
        .as_ref()
        .is_some_and(|work| work.locked.is_some())
    {
        text += ", locked";
    }
    if worktree.quarantined {
        text += ", not set up";
    }
    (text, colour)
}

/// Commits that only this worktree has are unsaved, but make nothing dirty.
fn unsaved_of(work: &Work) -> (String, Color) {
    match (work.unsaved.files.len(), work.unsaved.other.len()) {
        (0, 0) => ("committed".into(), Color::Cyan),
        (0, _) => ("dirty".into(), Color::Yellow),
        (files, _) => (format!("dirty: {}", count(files, "file")), Color::Yellow),
    }
}

pub fn distance_of(work: &Work) -> Option<(usize, usize)> {
    work.ahead.zip(work.behind)
}

pub fn lines_of(worktree: &Worktree) -> Option<String> {
    let lines = worktree.summary.as_ref()?.lines?;
    (lines != Lines::default()).then(|| format!("+{} -{}", lines.added, lines.removed))
}

fn resource_line(resource: &ResourceStatus) -> String {
    let port = resource
        .port
        .map(|port| format!(" {port}"))
        .unwrap_or_default();
    let life = match resource.alive {
        None => "",
        Some(true) => ", alive",
        Some(false) if resource.kind == ResourceKind::Port.as_str() => ", nothing listens",
        // The line for its service says whether that is on purpose.
        Some(false) if resource.kind == ResourceKind::Redis.as_str() => "",
        Some(false) => ", down",
    };
    let address = match &resource.address {
        Some(address) if resource.port.is_none() => format!(", {address}"),
        _ => String::new(),
    };
    format!("{}: {}{port}{life}{address}", resource.name, resource.kind)
}
