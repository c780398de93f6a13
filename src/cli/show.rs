//! The commands that only look.

use std::io::Write;
use std::time::SystemTime;

use comfy_table::{Cell, Color};
use serde_json::json;

use super::args::Shell;
use super::{App, DONE, Exit};
use crate::error::err;
use crate::text::{age, count};
use crate::wiring::dotenv::Quoting;
use crate::{ListRequest, ResourceStatus, State, Worktree};

impl App {
    pub(super) fn list(&self, quick: bool, all: bool) -> Exit {
        let listed = self.engine()?.list(&ListRequest { quick, all })?;
        listed
            .damaged
            .iter()
            .for_each(|error| self.cx.warn(format!("{error}. {}", error.hint)));
        if listed.worktrees.is_empty() && listed.foreign.is_empty() {
            return self.ui.done(
                &listed,
                if self.ui.json {
                    "No worktrees."
                } else {
                    "No worktrees. `ramet new` makes one."
                },
            );
        }
        let own = listed.worktrees.iter().map(|worktree| {
            let branch = worktree
                .work
                .as_ref()
                .filter(|_| worktree.state != State::Missing)
                .map_or(worktree.branch.as_ref(), |work| work.branch.as_ref());
            let distance = worktree
                .work
                .as_ref()
                .and_then(|work| work.ahead.zip(work.behind))
                .filter(|distance| *distance != (0, 0));
            let ports = worktree
                .resources
                .iter()
                .filter_map(|resource| Some(format!("{}:{}", resource.name, resource.port?)));
            let (status, colour) = status_of(worktree);
            vec![
                Cell::new(&worktree.name),
                Cell::new(status).fg(colour),
                Cell::new(branch.map_or_else(
                    || {
                        format!(
                            "({})",
                            if worktree.provider == "git" {
                                "detached"
                            } else {
                                &worktree.provider
                            }
                        )
                    },
                    Clone::clone,
                )),
                Cell::new(
                    distance
                        .map(|(ahead, behind)| format!("↑{ahead} ↓{behind}"))
                        .unwrap_or_default(),
                ),
                Cell::new(ports.collect::<Vec<_>>().join(" ")),
                Cell::new(short_age(worktree.created_at)),
                Cell::new(self.short_path(&worktree.path)).fg(Color::DarkGrey),
            ]
        });
        let foreign = listed.foreign.iter().map(|foreign| {
            let cells = [
                "-",
                "not ramet's",
                foreign.branch.as_deref().unwrap_or("(detached)"),
                "",
                "",
                "",
                &self.short_path(&foreign.path),
            ];
            cells.map(|text| Cell::new(text).fg(Color::DarkGrey)).into()
        });
        self.ui.result(&listed, || {
            self.ui.table(
                &[
                    "NAME",
                    "STATUS",
                    "BRANCH",
                    "AHEAD/BEHIND",
                    "PORTS",
                    "AGE",
                    "PATH",
                ],
                own.chain(foreign),
            )
        })
    }

    fn short_path(&self, path: &std::path::Path) -> String {
        let in_home = self
            .cx
            .home()
            .and_then(|home| Some(std::path::Path::new("~").join(path.strip_prefix(home).ok()?)));
        let relative = path.strip_prefix(self.cx.cwd()).ok().map(|inside| {
            if inside.as_os_str().is_empty() {
                ".".as_ref()
            } else {
                inside
            }
        });
        relative
            .or(in_home.as_deref())
            .unwrap_or(path)
            .display()
            .to_string()
    }

    pub(super) fn status(&self, name: Option<&str>) -> Exit {
        let engine = name.map_or_else(|| self.engine(), |name| self.engine_of(name))?;
        let worktree = match engine.status(name) {
            // Outside a worktree, the status of the project is its list.
            Err(error) if name.is_none() && error.code == crate::Code::Usage => {
                return self.list(false, false);
            }
            other => other?,
        };
        let work = worktree.work.clone().unwrap_or_default();
        let expiry = worktree
            .expires_at
            .map(|time| humantime::format_rfc3339_seconds(time).to_string());
        let distance = work
            .ahead
            .zip(work.behind)
            .map(|(ahead, behind)| format!("{ahead} ahead, {behind} behind"));
        let facts = [
            ("status", Some(status_of(&worktree).0)),
            ("path", Some(worktree.path.display().to_string())),
            ("provider", Some(worktree.provider.clone())),
            ("branch", work.branch.or(worktree.branch.clone())),
            ("base", worktree.base.clone()),
            ("distance", distance),
            ("expires", expiry),
            ("locked", work.locked),
        ];
        let lines = (facts
            .into_iter()
            .filter_map(|(label, value)| Some((label, value?))))
        .chain(
            worktree
                .resources
                .iter()
                .map(|resource| ("resource", resource_line(resource))),
        )
        .chain(
            worktree
                .env
                .iter()
                .map(|(name, value)| ("env", format!("{name}={value}"))),
        )
        .chain(worktree.audit.iter().flat_map(|audit| {
            let on_purpose = audit
                .shared
                .iter()
                .map(|leak| ("shared", format!("{leak}, on purpose")));
            audit
                .findings
                .iter()
                .map(|leak| ("shared", leak.to_string()))
                .chain(on_purpose)
        }))
        .chain(
            work.unsaved
                .files
                .iter()
                .map(|file| ("file", crate::text::printable(file))),
        )
        .chain(
            work.unsaved
                .log
                .into_iter()
                .map(|commit| ("commit", commit)),
        )
        .chain(
            work.unsaved
                .other
                .into_iter()
                .map(|other| ("unsaved", other)),
        );
        self.ui.result(&worktree, || {
            lines.fold(worktree.name.clone(), |text, (label, value)| {
                text + &format!("\n  {label:<10}{value}")
            })
        })
    }

    pub(super) fn path(&self, name: &str) -> Exit {
        let engine = self.engine_of(name)?;
        let path = engine.path(name)?;
        self.ui.result(
            &self.ui.json.then(|| engine.worktree(name)).transpose()?,
            || path.display(),
        )
    }

    pub(super) fn env(&self, name: &str, shell: Option<Shell>) -> Exit {
        let engine = self.engine_of(name)?;
        let env = engine.env(name)?;
        let exports = engine.exports(name)?;
        let lines: Vec<String> = match shell {
            Some(shell) => shell.commands_for(&exports),
            // These lines are made to be exported, and an export would outrank the files for the tests.
            None => {
                let (exported, left): (Vec<_>, Vec<_>) = env
                    .iter()
                    .partition(|(name, _)| exports.set.contains_key(*name));
                for (name, _) in left.iter().filter(|_| !self.ui.json) {
                    self.ui.note(format!(
                        "{name} is left to the dotenv files; `--json` shows it."
                    ));
                }
                exported
                    .into_iter()
                    .map(|(name, value)| Quoting::line(name, value))
                    .collect()
            }
        };
        self.ui.result(&env, || lines.join("\n"))
    }

    pub(super) fn logs(&self, name: &str, source: Option<&str>) -> Exit {
        let mut logs = self.engine_of(name)?.logs(name)?;
        let known = logs
            .iter()
            .map(|log| log.name.as_str())
            .collect::<Vec<_>>()
            .join(", ");
        logs.retain(|log| source.is_none_or(|source| source == log.name));
        if let Some(source) = source.filter(|_| logs.is_empty()) {
            return Err(err!(NotFound, "`{name}` has no log `{source}`").hint(
                if known.is_empty() {
                    "It has none yet.".into()
                } else {
                    format!("It has these: {known}.")
                },
            ));
        }
        if self.ui.json {
            let texts = logs
                .iter()
                .map(|log| Ok(json!({"name": log.name, "text": log.tail(1 << 20)?})));
            return self.ui.result(
                &json!({"logs": texts.collect::<crate::Result<Vec<_>>>()?}),
                || "",
            );
        }
        let mut out = std::io::BufWriter::new(self.ui.out());
        for log in &logs {
            if logs.len() > 1 {
                writeln!(out, "==> {} <==", log.name)?;
            }
            log.write_to(&mut out, None)?;
        }
        out.flush()?;
        DONE
    }

    pub(super) fn restorable(&self) -> Exit {
        let removals = self.engine()?.restorable()?;
        if removals.is_empty() {
            return self.ui.done(
                &json!({"removals": removals}),
                "There is nothing to restore.",
            );
        }
        let rows = removals.iter().map(|removal| {
            let until = humantime::format_rfc3339(removal.expires_at).to_string();
            [
                &removal.name,
                &format!("{} ago", short_age(removal.removed_at)),
                &until[..10],
                &removal.unsaved.summary(),
                &removal.id,
            ]
            .map(Cell::new)
            .into()
        });
        self.ui.result(&json!({"removals": removals}), || {
            self.ui.table(
                &["NAME", "REMOVED", "KEPT UNTIL", "UNSAVED WORK", "ID"],
                rows,
            )
        })
    }
}

/// What matters most about a worktree, in a few words.
fn status_of(worktree: &Worktree) -> (String, Color) {
    let (text, colour) = match (worktree.state, &worktree.work) {
        (State::Creating | State::Removing, _) => (worktree.state.to_string(), Color::Blue),
        (State::Failed | State::Missing | State::Left, _) => {
            (worktree.state.to_string(), Color::Red)
        }
        (State::Ready, None) => ("ready".into(), Color::Reset),
        (State::Ready, Some(work)) if work.unsaved.is_empty() => (
            if work.merged { "merged" } else { "clean" }.into(),
            Color::Green,
        ),
        (State::Ready, Some(work)) => {
            let counts = [
                (work.unsaved.files.len(), "file"),
                (work.unsaved.commits, "commit"),
            ];
            let parts: Vec<_> = counts
                .iter()
                .filter(|(number, _)| *number > 0)
                .map(|(number, noun)| count(*number, noun))
                .collect();
            (
                if parts.is_empty() {
                    "dirty".into()
                } else {
                    format!("dirty: {}", parts.join(", "))
                },
                Color::Yellow,
            )
        }
    };
    let locked = worktree
        .work
        .as_ref()
        .is_some_and(|work| work.locked.is_some());
    let marks = [
        (worktree.in_use, ", in use"),
        (locked, ", locked"),
        (worktree.quarantined, ", not set up"),
    ];
    (
        marks
            .iter()
            .filter(|(is_set, _)| *is_set)
            .fold(text, |text, (_, mark)| text + mark),
        colour,
    )
}

fn resource_line(resource: &ResourceStatus) -> String {
    let port = resource
        .port
        .map(|port| format!(" {port}"))
        .unwrap_or_default();
    let life = match (resource.alive, resource.kind.as_str()) {
        (None, _) => "",
        (Some(true), _) => ", alive",
        (Some(false), "port") => ", nothing listens",
        (Some(false), _) => ", down",
    };
    format!("{}: {}{port}{life}", resource.name, resource.kind)
}

fn short_age(time: SystemTime) -> String {
    match age(time).as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
