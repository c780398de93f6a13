//! What a worktree gets besides the provider's files: the system's own setup, includes and links.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::environment::Environment;
use super::locked::LockedWorktree;
use super::quarantine::Cleared;
use crate::populate::{Copied, Copier, Includes, links};
use crate::settings::ResourceSettings;
use crate::store::{Record, Stage};
use crate::sys::fs;
use crate::{Checkout, Result};

impl LockedWorktree<'_> {
    /// A stranger's code gets the system's own setup and the links, but no includes.
    pub fn fill_in_quarantine(&self) -> Result<()> {
        self.prepare()?;
        let links = self.link_folders()?;
        self.journal
            .note(|record| record.placed.extend(links.clone()));
        self.note_wires()?;
        self.hide(&links)?;
        self.note_filled();
        Ok(())
    }

    /// Keeps paths that ramet has added out of commits, if the provider can.
    pub fn hide(&self, paths: &[PathBuf]) -> Result<()> {
        match self.capabilities().hiding {
            Some(hiding) if !paths.is_empty() => {
                hiding.hide(&self.record().checkout, paths, &self.cx)
            }
            _ => Ok(()),
        }
    }

    /// Runs the provider's own setup, such as checking out submodules.
    fn prepare(&self) -> Result<()> {
        // Noted first, so that no program in the worktree inherits the main checkout's values of these.
        let resources = self.engine.settings()?.resources.values();
        let variables = resources
            .filter_map(ResourceSettings::variable)
            .map(String::from);
        self.journal
            .note(|record| record.resource_variables.extend(variables));

        let Some(preparation) = self.capabilities().preparation else {
            return Ok(());
        };
        let record = self.record();
        let is_new = record.stage < Stage::Populated;
        let in_worktree = Environment::of(self.engine, &record).context(&self.cx);
        let added = preparation.prepare(&record.checkout, is_new, &in_worktree)?;
        self.journal.note(|record| record.placed.extend(added));
        Ok(())
    }

    /// Links the folders of `symlinkDirectories`, and returns the new links.
    fn link_folders(&self) -> Result<Vec<PathBuf>> {
        if self.capabilities().fills_worktree {
            return Ok(Vec::new());
        }
        let Checkout { project, path, .. } = self.record().checkout;
        let folders = &self.engine.settings()?.worktree.symlink_directories;
        Ok(links::link_all(&project, &path, folders, &self.cx))
    }

    fn note_filled(&self) {
        self.journal.note(|record| {
            // Hiding deletes a path that cannot be kept out of commits.
            let is_there = |path: &PathBuf| {
                fs::exists(&record.checkout.path.join(path)) || record.wiring.pending.contains(path)
            };
            record.placed.retain(is_there);
            record.stage = record.stage.max(Stage::Populated);
        });
    }
}

impl Cleared<'_> {
    /// Adds whatever is missing to a worktree that has been in use.
    pub fn fill_again(&self) -> Result<()> {
        let copied = self.copy_includes(sources_dated(&self.record()), None)?;
        self.finish_filling(copied)
    }

    /// The system's own setup, the includes and the links. The dotenv files are left for
    /// [`Self::finish_filling`]. `stock` is a claimed spare, in which includes lie ready.
    pub fn copy_includes(&self, sources_dated: SystemTime, stock: Option<&Path>) -> Result<Copied> {
        self.prepare()?;
        let settings = &self.engine.settings()?.worktree;
        let mut copied = Copied::default();
        if !self.capabilities().fills_worktree || settings.include_for_hooks {
            let checkout = self.record().checkout;
            let includes = Includes::load(&checkout.project, settings, &self.cx)?;
            let copier = Copier {
                includes: &includes,
                from: &checkout.project,
                to: &checkout.path,
                sources_dated,
                stock,
                cx: &self.cx,
            };
            copied = copier.copy(&self.safe_to_add(&checkout, includes.find()?)?)?;
            self.cx.step("includes copied");
        }
        copied.placed.extend(self.link_folders()?);
        Ok(copied)
    }

    /// Writes the dotenv files, and keeps all that was added out of commits.
    pub fn finish_filling(&self, copied: Copied) -> Result<()> {
        self.journal.note(|record| {
            record.placed.extend(copied.placed.clone());
            record.wiring.pending = copied.to_wire.into_iter().collect();
            record.wiring.files.extend(copied.aliases);
            record.wiring.other_copies.extend(copied.to_audit);
        });
        let new_files = self.rewrite_files()?;
        self.hide(&[copied.placed, new_files].concat())?;
        self.note_filled();
        Ok(())
    }

    /// Leaves out what would slip into a commit, where the provider cannot hide it.
    fn safe_to_add(&self, checkout: &Checkout, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let capabilities = self.capabilities();
        if capabilities.hiding.is_some() {
            return Ok(paths);
        }
        paths.retain(|path| !fs::exists(&checkout.path.join(path)));
        let ignored = capabilities
            .ignore_rules
            .ignored(checkout, &paths, &self.cx)?;
        for path in paths.iter().filter(|path| !ignored.contains(*path)) {
            self.cx.warn(format!(
                "{} is not copied, because version control does not ignore it",
                path.display()
            ));
        }
        Ok(ignored.into_iter().collect())
    }
}

/// The time of a worktree's oldest source file, by a look at its top. Includes are dated before that.
/// The record's own time will not do, since a spare's files are older.
fn sources_dated(record: &Record) -> SystemTime {
    let is_placed = |path: &Path| record.placed.iter().any(|placed| path.ends_with(placed));
    let top = fs::children(&record.checkout.path).unwrap_or_default();
    let sources = top.iter().filter(|path| path.is_file() && !is_placed(path));
    sources
        .filter_map(|path| fs::modified(path))
        .fold(record.created_at, SystemTime::min)
}
