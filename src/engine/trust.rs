//! Nothing that a project's own files ask for runs before the user has approved it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::error::err;
use crate::settings::{Claim, Settings, digest_of_named_files};
use crate::store::Record;
use crate::{Result, Vars};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// What the project's settings do that needs approval.
    pub items: Vec<String>,
    pub trusted: bool,
}

impl Engine {
    /// What needs approval, and whether it has it.
    pub fn approval(&self) -> Result<Approval> {
        let claims = self.claims()?;
        let trusted = claims.iter().all(|claim| self.allows(claim));
        Ok(Approval {
            items: claims.into_iter().flat_map(|claim| claim.items).collect(),
            trusted,
        })
    }

    /// Approves the settings and the files that their commands name, as they are now.
    pub fn trust(&self) -> Result<Approval> {
        let (digests, items): (_, Vec<_>) = self
            .claims()?
            .into_iter()
            .map(|claim| (claim.digest, claim.items))
            .unzip();
        self.store.approve(digests, &self.cx)?;
        Ok(Approval {
            items: items.concat(),
            trusted: true,
        })
    }

    pub fn revoke_trust(&self) -> Result<()> {
        self.store.approve(Vec::new(), &self.cx)?;
        crate::fs::touch(&self.store.stamp_file("revoked"))
    }

    /// The settings' claim, and that of each recorded command which they no longer cover.
    fn claims(&self) -> Result<Vec<Claim>> {
        let mut claims = Vec::from_iter(self.settings()?.claim(&self.project.root)?);
        let orphans = self
            .store
            .orphans()
            .all()?
            .0
            .into_iter()
            .map(|orphan| orphan.record);
        for record in self.records().into_iter().chain(orphans) {
            let changed = self.changed_commands(&self.with_current_hooks(record))?;
            claims.extend(
                changed
                    .into_iter()
                    .filter(|(command, _)| !self.is_current(command))
                    .map(|(_, claim)| claim),
            );
        }
        Ok(claims)
    }

    fn allows(&self, claim: &Claim) -> bool {
        self.cx.is_trusted() || self.store.is_approved(&claim.digest)
    }

    fn require(&self, claim: Option<&Claim>) -> Result<()> {
        match claim.filter(|claim| !self.allows(claim)) {
            None => Ok(()),
            Some(claim) => {
                // Control characters could make a terminal show something other than what would run.
                let shown = claim.items.iter().map(|item| {
                    item.replace('\n', "\n    ")
                        .replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
                });
                // Set afterwards: the masking of messages could hide a part of a command.
                let message = format!(
                    "this project's settings need your approval:\n  {}",
                    shown.collect::<Vec<_>>().join("\n  ")
                );
                let hint = "Read them, then run `ramet trust`. For one call, as in CI, use --trust or RAMET_TRUST=1.";
                Err(crate::Error {
                    message,
                    ..err!(Untrusted, "").hint(hint)
                })
            }
        }
    }

    /// The settings, for acting on them.
    pub(super) fn approved_settings(&self) -> Result<&Settings> {
        let settings = self.settings()?;
        if !self.cx.is_trusted() {
            self.require(settings.claim(&self.project.root)?.as_ref())?;
        }
        Ok(settings)
    }

    /// These are never recorded, so a change in them cannot be seen from a record.
    pub(super) fn approved_imported_env(&self) -> Vars {
        self.approved_settings()
            .map(|settings| settings.imported_env.clone())
            .unwrap_or_default()
    }

    /// Digests of the current commands that may be needed to undo a worktree made now.
    pub(super) fn undo_digests(&self) -> Result<Vec<String>> {
        let commands = self.settings()?.undo_commands();
        commands
            .into_iter()
            .map(|command| digest_of_named_files(&[command], &self.project.root))
            .collect()
    }

    /// The record with the hooks that inspect and remove it now, once those are approved.
    pub(super) fn approve_undo(&self, record: Record) -> Result<Record> {
        let record = self.with_current_hooks(record);
        for (command, claim) in self.changed_commands(&record)? {
            if self.is_current(&command) {
                self.approved_settings()?;
            } else {
                self.require(Some(&claim))?;
            }
        }
        Ok(record)
    }

    /// While the create hook is the same, the current hooks are used, so that a broken one can be mended.
    fn with_current_hooks(&self, mut record: Record) -> Record {
        if let Ok(settings) = self.settings() {
            if !record.hooks.create.is_empty()
                && record.hooks.creates_like(&settings.provider_hooks)
            {
                record.hooks = settings.provider_hooks.clone();
            }
            if !settings.teardown.is_empty() && record.stage == crate::store::Stage::SetupStarted {
                record.teardown.clone_from(&settings.teardown);
            }
        }
        record
    }

    /// The record's commands that are not, with their files, what was approved when it was made.
    fn changed_commands(&self, record: &Record) -> Result<Vec<(String, Claim)>> {
        let is_revoked = crate::fs::modified(&self.store.stamp_file("revoked"))
            .is_some_and(|revoked| revoked > record.created_at);
        let mut changed = Vec::new();
        for command in record.undo_commands() {
            let digest = digest_of_named_files(std::slice::from_ref(&command), &self.project.root)?;
            if is_revoked || !record.approved.contains(&digest) {
                let items = vec![crate::text::mask_command(&format!(
                    "to remove `{}`: {command}",
                    record.checkout.name
                ))];
                changed.push((command, Claim { digest, items }));
            }
        }
        Ok(changed)
    }

    fn is_current(&self, command: &String) -> bool {
        self.settings()
            .is_ok_and(|settings| settings.undo_commands().contains(command))
    }
}
