//! Setup hooks are written for a new worktree, as is `cp .env.example .env`. Where they run in one that
//! has been in use, the files that they overwrite or delete are kept.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::locked::LockedWorktree;
use crate::Result;
use crate::provider::{self, Disposable};
use crate::store::{Lease, Record, Safeguard};
use crate::sys::fs::{self, Listing};

impl LockedWorktree<'_> {
    pub fn keeping_what_is_overwritten(
        &self,
        run_hooks: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let record = self.record();
        if !record.phase.is_handed_out() {
            return run_hooks();
        }
        let root = &record.checkout.path;
        let at_risk = self.files_at_risk(&record)?;
        let safeguard = Safeguard::take(root, &at_risk, &self.engine.store, &self.cx)?;
        let ran = run_hooks();
        safeguard.settle(root, "the setup has changed or deleted", &self.cx)?;
        ran
    }

    /// The files that neither the main checkout nor a package manager could give again.
    fn files_at_risk(&self, record: &Record) -> Result<Vec<PathBuf>> {
        let root = &record.checkout.path;
        let Listing(mut files) = provider::own_files(root)?;
        files.retain(|(_, stamp)| stamp.is_file() || stamp.is_symlink());

        let disposable = Disposable::new(&self.engine.settings()?.worktree.disposable)?;
        let disposable = disposable.covering(root, files.iter().map(|(path, _)| path.as_path()));
        // Migrations are meant to change these, and a copy of a database's file alone may be torn.
        let databases: Vec<&str> = record.resources.iter().filter_map(Lease::address).collect();
        let is_database = |file: &Path| {
            let name = file.to_string_lossy();
            databases.iter().any(|database| name.starts_with(database))
        };
        let is_at_risk = |path: &PathBuf| {
            let file = root.join(path);
            !fs::is_within(path, &disposable)
                && !is_database(&file)
                && !fs::same_file_or_link(&file, &record.checkout.project.join(path))
        };
        let paths = files.into_par_iter().map(|(path, _)| path);
        Ok(paths.filter(is_at_risk).collect())
    }
}
