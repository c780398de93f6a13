//! Nothing that a project's own files ask for runs before the user has approved it. A *claim* is
//! something that needs approval, with a digest of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::engine::Engine;
use crate::settings::{Claim, Settings, digest_of_named_files};
use crate::store::{Record, Stage};
use crate::sys::fs;
use crate::{Code, Error, Result, Shown, Vars, text};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// What the project's settings do that needs approval.
    pub items: Vec<String>,
    pub trusted: bool,
}

impl Engine {
    /// What needs approval, and whether it has it.
    pub fn approval(&self) -> Result<Approval> {
        let claims = self.approvals().claims()?;
        Ok(Approval {
            trusted: claims.iter().all(|claim| self.approvals().allows(claim)),
            items: claims.into_iter().flat_map(|claim| claim.items).collect(),
        })
    }

    /// Approves the settings and the files that their commands name, as they are now.
    pub fn trust(&self) -> Result<Approval> {
        let claims = self.approvals().claims()?;
        self.store.approve(&claims, &self.cx)?;
        Ok(Approval {
            trusted: true,
            items: claims.into_iter().flat_map(|claim| claim.items).collect(),
        })
    }

    /// Approves what an error has shown, and nothing else. If that has changed since, it approves nothing.
    pub fn trust_shown(&self, shown: &Shown) -> Result<()> {
        let mut claims = self.approvals().claims()?;
        claims
            .retain(|claim| claim.digest == shown.digest || self.store.is_approved(&claim.digest));
        self.store.approve(&claims, &self.cx)
    }

    /// Withdraws every approval, also for the commands that are recorded with worktrees.
    pub fn revoke_trust(&self) -> Result<()> {
        self.store.approve(&[], &self.cx)?;
        fs::touch(&self.store.stamp_file(REVOKED))
    }

    pub(crate) fn approvals(&self) -> Approvals<'_> {
        Approvals { engine: self }
    }
}

/// The stamp that says when approvals were last withdrawn.
const REVOKED: &str = "revoked";

pub(crate) struct Approvals<'a> {
    engine: &'a Engine,
}

impl<'a> Approvals<'a> {
    /// The settings, for acting on them. It fails unless they are approved.
    pub fn settings(&self) -> Result<&'a Settings> {
        let settings = self.engine.settings()?;
        if !self.engine.cx.is_trusted()
            && let Some(claim) = settings.claim(&self.engine.project.root)?
        {
            self.require(&claim)?;
        }
        Ok(settings)
    }

    /// The variables for imported hooks. They are never recorded, so only approved settings give them.
    pub(super) fn imported_env(&self) -> Vars {
        self.settings()
            .map(|settings| settings.imported_env.clone())
            .unwrap_or_default()
    }

    /// Digests of the current commands that may be needed to undo a worktree made now.
    pub(super) fn undo_digests(&self) -> Result<Vec<String>> {
        let commands = self.engine.settings()?.undo_commands();
        commands
            .iter()
            .map(|command| self.digest_of(command))
            .collect()
    }

    /// The record with the hooks that inspect and remove it now. It fails unless those are approved.
    pub(super) fn approve_undo(&self, record: Record) -> Result<Record> {
        let record = self.with_current_hooks(record);
        for (command, claim) in self.changed_commands(&record)? {
            if self.is_in_settings(&command) {
                self.settings()?;
            } else {
                self.require(&claim)?;
            }
        }
        Ok(record)
    }

    /// The settings' claim, and that of each recorded command which they no longer cover.
    fn claims(&self) -> Result<Vec<Claim>> {
        let mut claims = Vec::from_iter(self.engine.settings()?.claim(&self.engine.project.root)?);
        let mut records = self.engine.records().all();
        records.extend(
            self.engine
                .store
                .orphans()
                .all()?
                .into_iter()
                .map(|orphan| orphan.record),
        );
        for record in records {
            for (command, claim) in self.changed_commands(&self.with_current_hooks(record))? {
                if !self.is_in_settings(&command) {
                    claims.push(claim);
                }
            }
        }
        Ok(claims)
    }

    fn allows(&self, claim: &Claim) -> bool {
        self.engine.cx.is_trusted() || self.engine.store.is_approved(&claim.digest)
    }

    fn require(&self, claim: &Claim) -> Result<()> {
        if self.allows(claim) {
            return Ok(());
        }
        let items = describe_change(&claim.items, &self.engine.store.approved_items());
        let mut error = Error::new(Code::Untrusted, "")
            .hint("Read them, then run `ramet trust` there. For one call, as in CI, use --trust or RAMET_TRUST=1.");
        // Set afterwards: the masking of passwords could hide a part of a command.
        error.message = format!(
            "the settings of {} need your approval:\n  {}",
            self.engine.project.root.display(),
            items.join("\n  ")
        );
        error.shown = Some(Box::new(Shown {
            project: self.engine.project.root.clone(),
            digest: claim.digest.clone(),
        }));
        Err(error)
    }

    /// While the create hook is the same, the current hooks are used, so that a broken one can be mended.
    fn with_current_hooks(&self, mut record: Record) -> Record {
        let Ok(settings) = self.engine.settings() else {
            return record;
        };
        if !record.hooks.create.is_empty() && record.hooks.creates_like(&settings.provider_hooks) {
            record.hooks = settings.provider_hooks.clone();
        }
        if !settings.teardown.is_empty() && record.stage == Stage::SetupStarted {
            record.teardown_hooks.clone_from(&settings.teardown);
        }
        record
    }

    /// The record's commands that are not, with their files, what was approved when it was made.
    fn changed_commands(&self, record: &Record) -> Result<Vec<(String, Claim)>> {
        let revoked_at = fs::modified(&self.engine.store.stamp_file(REVOKED));
        let is_revoked = revoked_at.is_some_and(|time| time > record.created_at);
        let mut changed = Vec::new();
        for command in record.undo_commands() {
            let digest = self.digest_of(&command)?;
            if is_revoked || !record.approved.contains(&digest) {
                let item =
                    text::mask_command(&format!("to remove `{}`: {command}", record.checkout.name));
                changed.push((
                    command,
                    Claim {
                        digest,
                        items: vec![item],
                    },
                ));
            }
        }
        Ok(changed)
    }

    /// Covers a command and the files that it names.
    fn digest_of(&self, command: &String) -> Result<String> {
        digest_of_named_files(std::slice::from_ref(command), &self.engine.project.root)
    }

    fn is_in_settings(&self, command: &String) -> bool {
        self.engine
            .settings()
            .is_ok_and(|settings| settings.undo_commands().contains(command))
    }
}

/// A line for each item, which says whether it differs from what was approved before.
fn describe_change(items: &[String], approved: &[String]) -> Vec<String> {
    // Control characters could make a terminal show something other than what would run.
    let is_hidden = |c: char| c.is_control() && c != '\n';
    let mut lines = Vec::new();
    for item in items {
        let is_new = !approved.is_empty() && !approved.contains(item);
        let label = if is_new { "(new or changed) " } else { "" };
        let shown = item.replace('\n', "\n    ").replace(is_hidden, "\u{fffd}");
        lines.push(format!("{label}{shown}"));
    }
    if items.iter().all(|item| approved.contains(item)) {
        lines.push("You approved these before. Since then a file that they name, a secret or another setting has changed.".into());
    }
    lines
}
