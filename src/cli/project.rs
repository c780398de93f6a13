//! The commands about a project as a whole.

use bytesize::ByteSize;
use comfy_table::{Cell, Color};
use serde_json::{Value, json};

use super::args::{Gc, ProviderCommand};
use super::{App, Exit};
use crate::features::init::{self, CodeChange};
use crate::features::{doctor, provider_test};
use crate::text::count;
use crate::{GcReport, GcRequest, Registry, provider, settings};

fn indented<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> String {
    lines
        .into_iter()
        .map(|line| format!("\n  {}", line.as_ref().replace('\n', "\n    ")))
        .collect()
}

impl App {
    pub(super) fn init(&self) -> Exit {
        let done = init::run(&self.engine()?)?;
        let next = if done.trusted {
            "and approved it. Commit it to share it. Next: `ramet new`."
        } else {
            "and other settings here need approval too. Next: `ramet trust`."
        };
        let mut text = format!("Found:{}\n", indented(&done.found));
        if !done.changes.is_empty() {
            let change = |change: &CodeChange| {
                let place = format!(
                    "{}:{}: {}",
                    change.file.display(),
                    change.line,
                    change.reason
                );
                [place]
                    .into_iter()
                    .chain(change.text.clone())
                    .collect::<Vec<_>>()
                    .join("\n")
            };
            let changes = indented(done.changes.iter().map(change));
            text += &format!(
                "ramet never edits tracked code. Change these lines, and commit them:{changes}\n"
            );
        }
        self.ui.result(&done, || {
            format!("{text}Wrote {}, {next}", done.file.display())
        })
    }

    pub(super) fn trust_request(&self, request: &str) -> Exit {
        #[derive(serde::Serialize)]
        struct Allowed {
            commit: String,
        }
        let allowed = Allowed {
            commit: self.engine()?.trust_request(request)?,
        };
        self.ui.result(&allowed, || {
            format!("The commit {} may run, and have secrets.", allowed.commit)
        })
    }

    pub(super) fn trust(&self, show: bool, revoke: bool) -> Exit {
        let engine = self.engine()?;
        if revoke {
            engine.revoke_trust()?;
        }
        let approval = if show || revoke {
            engine.approval()?
        } else {
            engine.trust()?
        };
        self.ui.result(&approval, || {
            match (approval.items.is_empty(), approval.trusted) {
                (true, _) => "Nothing here needs approval.".into(),
                (false, true) => format!("Approved:{}", indented(&approval.items)),
                (false, false) => format!("Not approved:{}", indented(&approval.items)),
            }
        })
    }

    pub(super) fn config(&self, schema: bool) -> Exit {
        if schema {
            std::io::Write::write_all(&mut self.ui.out(), settings::schema().as_bytes())?;
            return super::DONE;
        }
        let engine = self.engine()?;
        let settings = engine.config()?;
        let rows = settings.iter().map(|setting| {
            let origins: Vec<_> = setting
                .origins
                .iter()
                .map(|file| {
                    file.strip_prefix(&engine.project().root)
                        .unwrap_or(file)
                        .to_string_lossy()
                })
                .collect();
            let value = if let Value::String(text) = &setting.value {
                text.clone()
            } else {
                setting.value.to_string()
            };
            vec![
                Cell::new(&setting.key),
                Cell::new(value),
                Cell::new(if origins.is_empty() {
                    "default".into()
                } else {
                    origins.join(", ")
                })
                .fg(Color::DarkGrey),
            ]
        });
        self.ui.result(&json!({"settings": settings}), || {
            self.ui.table(&["KEY", "VALUE", "FROM"], rows)
        })
    }

    pub(super) fn provider(&self, command: &ProviderCommand) -> Exit {
        match command {
            ProviderCommand::List => {
                let providers = self.engine()?.providers()?;
                let rows = providers.iter().map(|provider| {
                    [
                        provider.name.as_str(),
                        if provider.available { "yes" } else { "no" },
                        if provider.selected { "*" } else { "" },
                    ]
                    .map(Cell::new)
                    .into()
                });
                self.ui.result(&json!({"providers": providers}), || {
                    self.ui.table(&["NAME", "AVAILABLE", "USED HERE"], rows)
                })
            }
            ProviderCommand::Show { name } => {
                let script = provider::script(name)?;
                self.ui
                    .result(&json!({"name": name, "script": script}), || {
                        script.trim_end()
                    })
            }
            ProviderCommand::Test { name } => {
                let checks = provider_test::run(&self.engine()?, name.as_deref())?;
                let lines = checks.iter().map(|check| match &check.failure {
                    None => format!("ok      {}", check.check),
                    Some(failure) => {
                        format!(
                            "FAILED  {}\n        {}",
                            check.check,
                            failure.replace('\n', "\n        ")
                        )
                    }
                });
                self.ui.result(&json!({"checks": checks}), || {
                    lines.collect::<Vec<_>>().join("\n")
                })?;
                Ok(checks.iter().any(|check| check.failure.is_some()).into())
            }
        }
    }

    pub(super) fn warm(&self, wanted: Option<u8>) -> Exit {
        let warmed = self.engine()?.warm(wanted)?;
        let mut ready = count(warmed.spares, "spare");
        if warmed.databases > 0 {
            ready += &format!(" and {}", count(warmed.databases, "spare database"));
        }
        self.ui.done(&warmed, format!("{ready} ready."))
    }

    pub(super) fn gc(&self, gc: &Gc) -> Exit {
        let request = GcRequest {
            dry_run: gc.dry_run,
            merged: gc.merged,
            empty_trash: gc.empty_trash,
            server: gc.server,
        };
        let report = if gc.all {
            Registry::default().gc_all(&request, &self.cx)?
        } else {
            self.engine()?.gc(&request)?
        };
        let GcReport {
            worktrees,
            freed,
            failures,
        } = &report;
        let [remove_verb, keep_verb, free_verb] = if gc.dry_run {
            ["would remove", "would keep", "would free"]
        } else {
            ["removed", "kept", "freed"]
        };
        let mut lines = Vec::new();
        for item in worktrees {
            if item.removed {
                lines.push(format!("{remove_verb} {}: {}", item.name, item.reason));
            } else if gc.dry_run {
                lines.push(format!("{keep_verb} {}: {}", item.name, item.reason));
            }
        }
        for what in freed {
            lines.push(format!("{free_verb} {what}"));
        }
        for failure in failures {
            self.cx.warn(failure);
        }
        if lines.is_empty() && failures.is_empty() {
            self.ui.note("Nothing to collect.");
        }
        self.ui.result(&report, || lines.join("\n"))?;
        Ok((!failures.is_empty()).into())
    }

    pub(super) fn doctor(&self, fix: bool) -> Exit {
        let diagnosis = doctor::diagnose(&self.engine()?, fix)?;
        self.ui.result(&diagnosis, || {
            let mut lines = vec![
                format!("project    {}", diagnosis.project.display()),
                format!(
                    "provider   {}",
                    diagnosis.provider.as_deref().unwrap_or("none")
                ),
            ];
            for file in &diagnosis.settings_files {
                lines.push(format!("settings   {}", file.display()));
            }
            let worktrees = ByteSize(diagnosis.worktree_bytes);
            let trash = ByteSize(diagnosis.trash_bytes);
            let spares = ByteSize(diagnosis.spare_bytes);
            lines.push(format!(
                "disk       worktrees {worktrees}, trash {trash}, {} {spares}",
                count(diagnosis.spares, "spare")
            ));
            if diagnosis.kept_data_bytes + diagnosis.spare_data_bytes > 0 {
                let kept = ByteSize(diagnosis.kept_data_bytes);
                let spares = ByteSize(diagnosis.spare_data_bytes);
                lines.push(format!(
                    "databases  kept after removal {kept}, spares {spares}"
                ));
            }
            for finding in &diagnosis.findings {
                if finding.fixed {
                    lines.push(format!("fixed      {}", finding.problem));
                } else {
                    let text = format!("problem    {}\n{}", finding.problem, finding.hint);
                    lines.push(text.replace('\n', "\n           "));
                }
            }
            if diagnosis.findings.is_empty() {
                lines.push("No problems found.".into());
            }
            lines.join("\n")
        })?;
        Ok((!diagnosis.is_healthy()).into())
    }
}
