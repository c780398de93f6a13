//! The files that resources need in a worktree, such as a Compose override file.

use std::path::Path;

use super::leases::Leases;
use super::locked::LockedWorktree;
use super::quarantine::Cleared;
use crate::resource::Generated;
use crate::store::Lease;
use crate::sys::fs;
use crate::{Result, err, provider};

impl Cleared<'_> {
    /// Refreshes a lease, and gives the worktree the files that its runner needs there.
    pub fn write_generated(&self, lease: &mut Lease) -> Result<()> {
        let record = self.record();
        let leases = Leases::new(self.engine, &record, &self.cx);
        let files =
            leases.call_runner(&lease.clone(), |runner, site| runner.refresh(lease, site))?;
        files
            .unwrap_or_default()
            .into_iter()
            .try_for_each(|file| self.place(file, &lease.name))
    }
}

impl LockedWorktree<'_> {
    /// Lets each resource that is not made keep the worktree away from the main checkout's meanwhile.
    pub fn guard_unmade_resources(&self) {
        let Ok(settings) = self.engine.settings() else {
            return;
        };
        let record = self.record();
        let leases = Leases::new(self.engine, &record, &self.cx);
        for (name, settings) in settings
            .resources
            .iter()
            .filter(|(name, _)| record.made_lease(name).is_none())
        {
            let lease = Lease::new(name, String::new(), settings);
            let guarded = leases.call_runner(&lease, |runner, site| {
                runner
                    .guard(&lease, site)?
                    .into_iter()
                    .try_for_each(|file| self.place(file, name))
            });
            if let Err(error) = guarded {
                self.cx.warn(error.message);
            }
        }
    }

    fn place(&self, Generated { path, text }: Generated, resource: &str) -> Result<()> {
        let record = self.record();
        let checkout = &record.checkout;
        let full_path = checkout.path.join(&path);
        let is_current = fs::read(&full_path)?.is_some_and(|old| old == text.as_bytes());
        if is_current && record.placed.contains(&path) {
            return Ok(());
        }
        let paths = [path.clone()];
        let capabilities = self.capabilities();
        let may_write = capabilities.hiding.is_some()
            || !capabilities
                .ignore_rules
                .ignored(checkout, &paths, &self.cx)?
                .is_empty();
        if may_write && fs::obstacle(&checkout.path, &path).is_none() {
            let write = |file: &Path| fs::replace(file, text.as_bytes());
            provider::write_as_original(checkout, &path, write, &self.cx)?;
            self.hide(&paths)?;
            // Hiding deletes a file that the branch's own rules bring into sight.
            if full_path.is_file() {
                self.journal.note(|record| record.placed.push(path));
                return Ok(());
            }
        }
        let path = path.display();
        Err(err!(
            ResourceFailed,
            "`{resource}` needs the file {path}, which could reach a commit"
        )
        .hint(format!("Have version control ignore {path}.")))
    }
}
