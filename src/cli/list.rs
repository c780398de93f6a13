//! `list`, `status`, and the list of what can be restored.

use std::path::Path;
use std::time::SystemTime;

use comfy_table::{Cell, Color};
use serde_json::json;

use super::{App, Exit};
use crate::settings::ResourceKind;
use crate::text::{age, count, printable};
use crate::{Code, Foreign, ListRequest, ResourceStatus, Restorable, State, Vcs, Work, Worktree};

const LIST_COLUMNS: [&str; 7] = [
    "NAME",
    "STATUS",
    "BRANCH",
    "AHEAD/BEHIND",
    "PORTS",
    "AGE",
    "PATH",
];
const TRASH_COLUMNS: [&str; 5] = ["NAME", "REMOVED", "KEPT UNTIL", "UNSAVED WORK", "ID"];
const DETACHED: &str = "(detached)";

impl App {
    pub(super) fn list(&self, quick: bool, all: bool) -> Exit {
        let listed = self.engine()?.list(&ListRequest { quick, all })?;
        for error in &listed.damaged {
            self.cx.warn(format!("{error}. {}", error.hint));
        }
        if listed.worktrees.is_empty() && listed.foreign.is_empty() {
            let message = if self.ui.json {
                "No worktrees."
            } else {
                "No worktrees. `ramet new` makes one."
            };
            return self.ui.done(&listed, message);
        }
        let own = listed.worktrees.iter().map(|worktree| self.row(worktree));
        let foreign = listed
            .foreign
            .iter()
            .map(|foreign| self.foreign_row(foreign));
        self.ui
            .result(&listed, || self.ui.table(&LIST_COLUMNS, own.chain(foreign)))
    }

    fn row(&self, worktree: &Worktree) -> Vec<Cell> {
        let (status, colour) = status_of(worktree);
        let distance = match worktree.work.as_ref().and_then(distance_of) {
            None | Some((0, 0)) => String::new(),
            Some((ahead, behind)) => format!("↑{ahead} ↓{behind}"),
        };
        let with_port =
            |resource: &ResourceStatus| Some(format!("{}:{}", resource.name, resource.port?));
        let ports: Vec<String> = worktree.resources.iter().filter_map(with_port).collect();
        vec![
            Cell::new(&worktree.name),
            Cell::new(status).fg(colour),
            Cell::new(branch_of(worktree)),
            Cell::new(distance),
            Cell::new(ports.join(" ")),
            Cell::new(short_age(worktree.created_at)),
            Cell::new(self.short_path(&worktree.path)).fg(Color::DarkGrey),
        ]
    }

    fn foreign_row(&self, foreign: &Foreign) -> Vec<Cell> {
        let branch = foreign.branch.as_deref().unwrap_or(DETACHED);
        let texts = [
            "-",
            "not ramet's",
            branch,
            "",
            "",
            "",
            &self.short_path(&foreign.path),
        ];
        texts.map(|text| Cell::new(text).fg(Color::DarkGrey)).into()
    }

    /// A path from the current directory, or else from the home folder.
    fn short_path(&self, path: &Path) -> String {
        if path == self.cx.cwd() {
            return ".".into();
        }
        if let Ok(inside) = path.strip_prefix(self.cx.cwd()) {
            return inside.display().to_string();
        }
        match self.cx.home().and_then(|home| path.strip_prefix(home).ok()) {
            Some(inside) => Path::new("~").join(inside).display().to_string(),
            None => path.display().to_string(),
        }
    }

    pub(super) fn status(&self, name: Option<&str>) -> Exit {
        let engine = match name {
            Some(name) => self.engine_of(name)?,
            None => self.engine()?,
        };
        let worktree = match engine.status(name) {
            // Outside a worktree, the status of the project is its list.
            Err(error) if name.is_none() && error.code == Code::Usage => {
                return self.list(false, false);
            }
            other => other?,
        };
        self.ui.result(&worktree, || status_text(&worktree))
    }

    pub(super) fn restorable(&self) -> Exit {
        let removals = self.engine()?.restorable()?;
        let as_json = json!({"removals": removals});
        if removals.is_empty() {
            return self.ui.done(&as_json, "There is nothing to restore.");
        }
        self.ui.result(&as_json, || {
            self.ui
                .table(&TRASH_COLUMNS, removals.iter().map(trash_row))
        })
    }
}

fn trash_row(removal: &Restorable) -> Vec<Cell> {
    let until = humantime::format_rfc3339(removal.expires_at).to_string();
    vec![
        Cell::new(&removal.name),
        Cell::new(format!("{} ago", short_age(removal.removed_at))),
        Cell::new(&until[.."YYYY-MM-DD".len()]),
        Cell::new(removal.unsaved.summary()),
        Cell::new(&removal.id),
    ]
}

/// The branch that it is on now or, without a look at it, the one that it was made with.
fn branch_of(worktree: &Worktree) -> String {
    let branch = match &worktree.work {
        Some(work) if worktree.state != State::Missing => &work.branch,
        _ => &worktree.branch,
    };
    match branch {
        Some(branch) => branch.clone(),
        None if worktree.provider == Vcs::Git.name() => DETACHED.into(),
        None => format!("({})", worktree.provider),
    }
}

fn distance_of(work: &Work) -> Option<(usize, usize)> {
    work.ahead.zip(work.behind)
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
    if let Some(expiry) = worktree.expires_at {
        line("expires", &humantime::format_rfc3339_seconds(expiry));
    }
    if let Some(reason) = &work.locked {
        line("locked", reason);
    }
    for resource in &worktree.resources {
        line("resource", &resource_line(resource));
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
fn status_of(worktree: &Worktree) -> (String, Color) {
    let state = worktree.state;
    let (mut text, colour) = match (state, &worktree.work) {
        (State::Creating | State::Removing, _) => (state.to_string(), Color::Blue),
        (State::Failed | State::Missing | State::Left, _) => (state.to_string(), Color::Red),
        (State::Ready, None) => (state.to_string(), Color::Reset),
        (State::Ready, Some(work)) if !work.unsaved.is_empty() => (dirt_of(work), Color::Yellow),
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

fn dirt_of(work: &Work) -> String {
    match (work.unsaved.files.len(), work.unsaved.commits) {
        (0, 0) => "dirty".into(),
        (files, 0) => format!("dirty: {}", count(files, "file")),
        (0, commits) => format!("dirty: {}", count(commits, "commit")),
        (files, commits) => format!(
            "dirty: {}, {}",
            count(files, "file"),
            count(commits, "commit")
        ),
    }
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
        Some(false) => ", down",
    };
    let address = match &resource.address {
        Some(address) if resource.port.is_none() => format!(", {address}"),
        _ => String::new(),
    };
    format!("{}: {}{port}{life}{address}", resource.name, resource.kind)
}

pub(super) fn short_age(time: SystemTime) -> String {
    match age(time).as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
