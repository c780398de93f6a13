//! `list`, and the list of what can be restored.

use std::path::Path;
use std::time::SystemTime;

use comfy_table::{Cell, Color};
use serde_json::json;

use super::status::{distance_of, lines_of, status_of};
use super::{App, Exit};
use crate::text::{age, printable};
use crate::{Foreign, ListRequest, ResourceStatus, Restorable, ServiceState, State, Vcs, Worktree};

/// In the order in which they are shown.
#[derive(Clone, Copy, PartialEq)]
enum Column {
    Name,
    Status,
    Lines,
    Distance,
    Services,
    Url,
    Running,
    Branch,
    Ports,
    Age,
    Path,
    Subject,
}

const COLUMNS: [(Column, &str); 12] = [
    (Column::Name, "NAME"),
    (Column::Status, "STATUS"),
    (Column::Lines, "LINES"),
    (Column::Distance, "COMMITS"),
    (Column::Services, "SERVICES"),
    (Column::Url, "URL"),
    (Column::Running, "RUNNING"),
    (Column::Branch, "BRANCH"),
    (Column::Ports, "PORTS"),
    (Column::Age, "AGE"),
    (Column::Path, "PATH"),
    (Column::Subject, "LAST COMMIT"),
];

/// A narrow terminal gets the first of these that fit.
const BY_IMPORTANCE: [Column; 12] = [
    Column::Name,
    Column::Status,
    Column::Services,
    Column::Url,
    Column::Lines,
    Column::Running,
    Column::Subject,
    Column::Distance,
    Column::Age,
    Column::Branch,
    Column::Path,
    Column::Ports,
];

/// A subject may be cut to this many characters, and is never longer than that.
const SHORTEST_SUBJECT: usize = 16;
const LONGEST_SUBJECT: usize = 50;
/// The space after each column.
const GAP: usize = 2;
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
        self.ui.result(&listed, || {
            self.list_text(&listed.worktrees, &listed.foreign)
        })
    }

    /// No cell is ever broken across lines: a column that does not fit is left out.
    fn list_text(&self, worktrees: &[Worktree], foreign: &[Foreign]) -> String {
        let mut columns = Vec::new();
        for (column, title) in COLUMNS {
            let own = worktrees.iter().map(|worktree| self.cell(column, worktree));
            let others = foreign
                .iter()
                .map(|foreign| (self.foreign_text(column, foreign), Color::DarkGrey));
            let cells: Vec<(String, Color)> = own.chain(others).collect();
            if cells.iter().any(|(text, _)| !text.is_empty()) {
                columns.push(Filled {
                    column,
                    title,
                    cells,
                });
            }
        }
        if let Some(width) = self.ui.width {
            fit(&mut columns, width);
        }
        let header: Vec<&str> = columns.iter().map(|column| column.title).collect();
        let row = |number: usize| {
            let cells = columns.iter().map(|column| &column.cells[number]);
            cells
                .map(|(text, colour)| Cell::new(text).fg(*colour))
                .collect()
        };
        self.ui
            .table(&header, (0..worktrees.len() + foreign.len()).map(row))
    }

    fn cell(&self, column: Column, worktree: &Worktree) -> (String, Color) {
        let text = match column {
            Column::Name if worktree.current => {
                return (format!("{} *", worktree.name), Color::Green);
            }
            Column::Name => worktree.name.clone(),
            Column::Status => return status_of(worktree),
            Column::Lines => lines_of(worktree).unwrap_or_default(),
            Column::Distance => match worktree.work.as_ref().and_then(distance_of) {
                None | Some((0, 0)) => String::new(),
                Some((ahead, behind)) => format!("↑{ahead} ↓{behind}"),
            },
            Column::Services => return services_of(worktree),
            Column::Url => worktree.url.clone().unwrap_or_default(),
            Column::Running => running_in(worktree),
            Column::Branch => branch_of(worktree),
            Column::Ports => {
                let with_port = |resource: &ResourceStatus| {
                    Some(format!("{}:{}", resource.name, resource.port?))
                };
                Vec::from_iter(worktree.resources.iter().filter_map(with_port)).join(" ")
            }
            Column::Age => short_age(worktree.created_at),
            Column::Path => return (self.short_path(&worktree.path), Color::DarkGrey),
            Column::Subject => {
                let subject = worktree
                    .summary
                    .as_ref()
                    .map_or("", |summary| &summary.subject);
                cut(subject, LONGEST_SUBJECT)
            }
        };
        (text, Color::Reset)
    }

    fn foreign_text(&self, column: Column, foreign: &Foreign) -> String {
        match column {
            Column::Name => format!(
                "({})",
                printable(
                    &foreign
                        .path
                        .file_name()
                        .unwrap_or_default()
                        .to_string_lossy()
                )
            ),
            Column::Status => "not ramet's".into(),
            Column::Branch => foreign.branch.as_deref().unwrap_or(DETACHED).into(),
            Column::Path => self.short_path(&foreign.path),
            _ => String::new(),
        }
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

/// A column with the text and the colour of each row.
struct Filled {
    column: Column,
    title: &'static str,
    cells: Vec<(String, Color)>,
}

impl Filled {
    fn width(&self) -> usize {
        let widths = self
            .cells
            .iter()
            .map(|(text, _)| console::measure_text_width(text));
        widths.fold(self.title.len(), usize::max)
    }
}

/// Drops the columns for which there is no room, and gives the subjects what is left.
fn fit(columns: &mut Vec<Filled>, width: usize) {
    let mut room = width + GAP;
    for wanted in BY_IMPORTANCE {
        columns.retain(|filled| {
            let needed = match filled.column {
                column if column != wanted => return true,
                Column::Subject => filled.width().min(SHORTEST_SUBJECT) + GAP,
                _ => filled.width() + GAP,
            };
            let stays = needed <= room || wanted == Column::Name;
            if stays {
                room = room.saturating_sub(needed);
            }
            stays
        });
    }
    if let Some(subjects) = columns
        .iter_mut()
        .find(|filled| filled.column == Column::Subject)
    {
        for (text, _) in &mut subjects.cells {
            *text = cut(text, SHORTEST_SUBJECT + room);
        }
    }
}

fn cut(text: &str, width: usize) -> String {
    console::truncate_str(text, width, "…").into()
}

/// Those that are down by their names, and otherwise how many are up.
fn services_of(worktree: &Worktree) -> (String, Color) {
    let named = |state| {
        let services = worktree
            .services
            .iter()
            .filter(|service| service.state == state);
        Vec::from_iter(services.map(|service| service.name.as_str()))
    };
    let all = worktree.services.len();
    match (
        named(ServiceState::Down).as_slice(),
        named(ServiceState::Up).len(),
    ) {
        _ if all == 0 => (String::new(), Color::Reset),
        ([], 0) => ("stopped".into(), Color::DarkGrey),
        ([], up) if up == all => (format!("{up} up"), Color::Green),
        ([], up) => (format!("{up}/{all} up"), Color::Green),
        ([name], _) => (format!("{name} down"), Color::Red),
        (down, _) => (format!("{} down", down.len()), Color::Red),
    }
}

/// The first two programs that are not shells, or else the shells.
fn running_in(worktree: &Worktree) -> String {
    const SHELLS: [&str; 5] = ["sh", "bash", "zsh", "fish", "dash"];
    let all = worktree.running.iter().map(String::as_str);
    let (shells, others): (Vec<&str>, Vec<&str>) = all.partition(|name| SHELLS.contains(name));
    let names = if others.is_empty() { shells } else { others };
    match names.split_at(names.len().min(2)) {
        (first, []) => first.join(" "),
        (first, more) => format!("{} +{}", first.join(" "), more.len()),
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

pub(super) fn short_age(time: SystemTime) -> String {
    match age(time).as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
