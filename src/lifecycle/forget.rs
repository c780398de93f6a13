//! `forget`: a worktree stays, but is no longer ramet's.

use super::engine::Engine;
use super::locked::LockedWorktree;
use super::removed::Removed;
use crate::Result;
use crate::settings::ProviderHooks;

impl Engine {
    /// Releases a worktree's resources and drops its record. The directory and the branch stay, and its
    /// data stays for as long as a removal's does.
    pub fn forget(&self, target: &str) -> Result<Removed> {
        if self.records().find(target)?.is_none() {
            return super::orphans::give_up(self, target);
        }
        let (lock, mut record) = self.records().lock_existing(target)?;
        self.holds().refuse_held(&record.checkout.name)?;
        // No hook runs, so none needs approval.
        record.hooks = ProviderHooks::default();
        LockedWorktree::begin_approved(self, lock, record.without_teardown_hooks())?.forget()
    }
}

impl LockedWorktree<'_> {
    pub fn forget(&self) -> Result<Removed> {
        let record = self.record();
        let mut report = Removed::left(&record.checkout);
        self.keep_data(&record, &record.checkout.id, &mut report)?;
        self.capabilities()
            .identity
            .forget(&record.checkout, &self.cx)?;
        self.delete()?;
        Ok(report)
    }
}
