//! `audit`, and the lines with which `new` ends.

use serde_json::json;

use super::{App, Exit};
use crate::{Audit, Audited, Code, Leak, Unproven, Worktree};

/// `new` names this many findings, and leaves the rest to `audit`.
const FINDINGS_AFTER_NEW: usize = 3;

impl App {
    pub(super) fn audit(&self, name: Option<&str>) -> Exit {
        let engine = self.engine_for(name)?;
        let audited = engine.audit(name)?;
        let text = || audited.iter().map(report).collect::<Vec<_>>().join("\n\n");
        match audited.as_slice() {
            [one] => self.ui.result(one, text)?,
            all => self.ui.result(&json!({"worktrees": all}), text)?,
        };
        if audited.is_empty() {
            self.ui.note("No worktrees. `ramet new` makes one.");
        }
        let is_clean = audited
            .iter()
            .all(|audited| audited.audit.findings.is_empty());
        Ok(if is_clean { 0 } else { Code::InUse.exit_code() })
    }

    /// Says where a worktree's servers and databases are, and what it shares.
    pub(super) fn summarise(&self, worktree: &Worktree) {
        let Some(
            audit @ Audit {
                findings, shared, ..
            },
        ) = &worktree.audit
        else {
            return;
        };
        let addresses = worktree
            .resources
            .iter()
            .filter_map(|resource| Some((resource.name.as_str(), resource.address.clone()?)));
        let mut lines: Vec<(&str, String)> = addresses.collect();
        lines.sort();
        let mut targets: Vec<&str> = shared.iter().map(|leak| leak.target.as_str()).collect();
        targets.sort_unstable();
        targets.dedup();
        lines.extend(
            targets
                .into_iter()
                .map(|target| ("shared", format!("the {target}, on purpose"))),
        );
        let width = lines
            .iter()
            .map(|(label, _)| label.len())
            .max()
            .unwrap_or_default();
        for (label, text) in lines {
            self.ui.note(format!("{label:<width$}  {text}"));
        }

        if self.cx.var("RAMET_SHELL").is_none()
            && let Some(advice) = advice_on_exports(&worktree.name, audit)
        {
            self.ui.note(advice);
        }
        for leak in findings.iter().take(FINDINGS_AFTER_NEW) {
            self.cx.warn(format!("shared: {leak}"));
        }
        let name = &worktree.name;
        match findings.len().saturating_sub(FINDINGS_AFTER_NEW) {
            _ if findings.is_empty() => {}
            0 => self
                .ui
                .say(format!("`ramet audit {name}` shows how to end that.")),
            more => self.ui.say(format!(
                "`ramet audit {name}` shows {more} more, and how to end each."
            )),
        }
    }
}

/// Says which variables a plain `cd` does not bring.
fn advice_on_exports(name: &str, audit: &Audit) -> Option<String> {
    let variables = Vec::from_iter(audit.exported.iter().map(String::as_str));
    (!variables.is_empty()).then(|| {
        format!(
            "Start programs with `ramet exec {name} --`, or use `ramet shell-init`: no file can give them {}, and without that they use the main checkout's.",
            variables.join(", ")
        )
    })
}

fn report(Audited { name, audit }: &Audited) -> String {
    let with_fix = |leak: &Leak| format!("\n  {leak}\n    {}", leak.fix);
    let mut text = if !audit.findings.is_empty() {
        format!("`{name}` is not isolated:")
    } else if !audit.exported.is_empty() {
        format!("`{name}` is isolated only for programs that get its variables.")
    } else if !audit.unproven.is_empty() {
        format!("`{name}` shares nothing that can be seen.")
    } else if audit.shared.is_empty() {
        format!("`{name}` shares nothing.")
    } else {
        format!("`{name}` shares nothing by accident.")
    };
    text.extend(audit.findings.iter().map(with_fix));
    if !audit.shared.is_empty() {
        text += "\nShared on purpose:";
        text.extend(audit.shared.iter().map(|leak| format!("\n  {leak}")));
    }
    for Unproven { pid, program, port } in &audit.unproven {
        text += &format!(
            "\nNot proven: the server on port {port} does not show which database {program} (process {pid}) uses."
        );
    }
    if audit.findings.is_empty() {
        text.extend(advice_on_exports(name, audit).map(|advice| format!("\n{advice}")));
    }
    text
}
