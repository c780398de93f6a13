//! Keeps a worktree's files pointing at its own resources, and never at the main checkout's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use super::assignments::Assignments;
use super::locked::LockedWorktree;
use super::quarantine::Cleared;
use super::wires;
use crate::provider::{self, IgnoreRules};
use crate::store::Record;
use crate::sys::fs::{self, Stamp};
use crate::wiring::dotenv::Role;
use crate::wiring::files::dotenv_files_in;
use crate::wiring::{
    Assignment, MainCheckout, Rewrite, Rewritten, Shared, Wire, WiringState, search,
};
use crate::{Checkout, Context, Result, Vars};

/// What wiring knows before it changes any file.
struct Survey {
    /// The record, with the files that were found and the present wires.
    record: Record,
    /// The files among those that are known to be tracked.
    tracked: BTreeSet<PathBuf>,
    main: Option<MainCheckout>,
}

impl LockedWorktree<'_> {
    /// Makes the next wiring search the whole tree, as the user may have added any file.
    pub fn expect_new_files(&self) {
        self.searched_at.store(u64::MAX, Ordering::Relaxed);
    }

    /// Records the wires without touching a file, so that inherited variables can be told apart.
    pub fn note_wires(&self) -> Result<()> {
        let survey = self.survey()?;
        self.note_wiring(survey.record.wiring, Vec::new());
        Ok(())
    }

    fn survey(&self) -> Result<Survey> {
        let mut record = self.record();
        record.wiring.shared = Shared(self.engine.settings()?.worktree.shared.clone());
        let tracked = self.find_files(&mut record)?;
        let main = wires::read_main_checkout(self.engine, &record)?;
        record.wiring.wires = match main.clone() {
            Some(main) => wires::current(self.engine, &record, main)?,
            None => Vec::new(),
        };
        Ok(Survey {
            record,
            tracked,
            main,
        })
    }

    /// Adds the worktree's dotenv and configuration files to the record, and returns those that are known
    /// to be tracked. The tree is searched only if a program may have written to it.
    fn find_files(&self, record: &mut Record) -> Result<BTreeSet<PathBuf>> {
        let checkout = &record.checkout;
        let ignore_rules = self.capabilities().ignore_rules;
        let hooks_started = self.cx.hooks_started();
        let is_searched = self.searched_at.swap(hooks_started, Ordering::Relaxed) == hooks_started;
        let tracked = ignore_rules.tracked(checkout, search::is_wirable_if_tracked, &self.cx)?;

        let files = &mut record.wiring.files;
        files.extend(dotenv_files_in(&checkout.path, Path::new(""))?);
        files.extend(tracked.iter().flatten().cloned());
        if !is_searched || tracked.is_none() {
            files.extend(search_files(checkout, ignore_rules, &self.engine.cx)?);
        }
        files.retain(|path| fs::obstacle(&checkout.path, path).is_none());
        search::without_plain_packages(files);
        Ok(tracked.into_iter().flatten().collect())
    }

    fn note_wiring(&self, mut wiring: WiringState, written: Vec<PathBuf>) {
        wiring.pending.retain(|path| !written.contains(path));
        if wiring.wires.iter().all(|wire| wire.own.is_some()) {
            wiring.former.clear();
        }
        self.journal.note(|record| {
            if wiring.lacks_a_file && !record.wiring.lacks_a_file {
                self.cx.note(
                    "Version control ignores neither .env nor .env.local, so none is written. \
                     `ramet env` and `ramet exec` give the variables.",
                );
            }
            record.wiring = wiring;
            record.placed.extend(written);
            record.placed.sort();
            record
                .placed
                .dedup_by(|inner, outer| inner.starts_with(outer));
        });
    }
}

impl Cleared<'_> {
    /// Wires the worktree by its resources as they are now. It can be repeated at any time.
    pub fn wire(&self) -> Result<()> {
        let new_files = self.rewrite_files()?;
        self.hide(&new_files)
    }

    /// Returns the new files that version control must be made to ignore.
    pub fn rewrite_files(&self) -> Result<Vec<PathBuf>> {
        let Survey {
            mut record,
            tracked,
            main,
        } = self.survey()?;
        let asked = Assignments {
            engine: self.engine,
            record: &record,
            main: main.as_ref(),
        };
        let assignments = asked.for_files()?;
        record.wiring.templates = asked.for_processes()?;

        let rewritten = self.plan_rewrite(&mut record, assignments, &tracked)?;
        self.write(&record, &rewritten)?;
        self.note_wiring(record.wiring, rewritten.files.into_keys().collect());
        Ok(rewritten.to_hide)
    }

    fn plan_rewrite(
        &self,
        record: &mut Record,
        assignments: Vec<Assignment>,
        tracked: &BTreeSet<PathBuf>,
    ) -> Result<Rewritten> {
        self.learn_former_wires(record)?;
        let mut wiring = wires::recorded(self.engine, record);
        for former in &record.wiring.former {
            wiring.also_follow(&former.wires, &former.path);
        }
        let capabilities = self.capabilities();
        let ignored = |paths: &[PathBuf]| {
            let mut untracked = paths.to_vec();
            untracked.retain(|path| !tracked.contains(path));
            capabilities
                .ignore_rules
                .ignored(&record.checkout, &untracked, &self.cx)
        };
        let rewrite = Rewrite {
            wiring: &wiring,
            assignments,
            ambient: self.engine.cx.text_vars(),
            placed: &record.placed.iter().cloned().collect(),
            ignored: &ignored,
            can_hide: &|path| capabilities.hiding.is_some() && !tracked.contains(path),
        };
        rewrite.run(&mut record.wiring)
    }

    /// The files of a restored worktree still name its former resources. A trash entry of the first
    /// release does not say which those were, but each resource's variable in the files at the top does.
    fn learn_former_wires(&self, record: &mut Record) -> Result<()> {
        let Some(former) = record
            .wiring
            .former
            .first_mut()
            .filter(|former| former.wires.is_empty())
        else {
            return Ok(());
        };
        let vars = MainCheckout::open(&record.checkout.path, Vars::new())?.vars(None);
        for (name, settings) in &self.engine.settings()?.resources {
            if let Some(value) = settings.variable().and_then(|variable| vars.get(variable)) {
                let category = self.engine.resource_types().category_of(&settings.kind);
                former.wires.push(Wire {
                    resource: name.clone(),
                    sources: Vec::new(),
                    own: Some(category.own(value)),
                });
            }
        }
        Ok(())
    }

    fn write(&self, record: &Record, rewritten: &Rewritten) -> Result<()> {
        let checkout = &record.checkout;
        for (path, bytes) in &rewritten.files {
            // An include is written for the first time, and gets the mode and time of its original.
            let is_an_include = record.wiring.pending.contains(path);
            let original = || Stamp::of(&fs::resolve(&checkout.project.join(path)));
            let write = |file: &Path| {
                if is_an_include && let Some(original) = original() {
                    return fs::create_like(file, bytes, &original);
                }
                fs::create_parent(file)?;
                fs::replace(file, bytes)
            };
            provider::write_as_original(checkout, path, write, &self.cx)?;
        }
        for path in &rewritten.paths {
            self.provide_path(checkout, path)?;
        }
        if !rewritten.files.is_empty() {
            self.cx.step("files wired");
        }
        Ok(())
    }

    /// A value now names this place in the worktree. A folder that only the main checkout has starts empty.
    fn provide_path(&self, checkout: &Checkout, path: &Path) -> Result<()> {
        let inside = path.strip_prefix(&checkout.path).unwrap_or(path);
        let mains = checkout.project.join(inside);
        if fs::exists(path) || fs::obstacle(&checkout.path, inside).is_some() {
            return Ok(());
        }
        if mains.is_dir() {
            fs::create_dir_all(path)?;
        } else if mains.is_file() {
            self.cx.warn(format!(
                "a dotenv file names {}, which the worktree lacks; add it to `worktree.include`, or to `worktree.shared`",
                inside.display()
            ));
        }
        Ok(())
    }
}

/// Searches a worktree for dotenv and configuration files. Among examples and fixtures, only ignored ones count.
pub(super) fn search_files(
    checkout: &Checkout,
    ignore_rules: &dyn IgnoreRules,
    cx: &Context,
) -> Result<Vec<PathBuf>> {
    let found = search::walk(&checkout.path, &search::is_wirable)?;
    let (mut files, mut aside): (Vec<_>, Vec<_>) = found
        .into_iter()
        .partition(|path| search::is_wirable_if_tracked(path));
    aside.retain(|path| Role::of(path).is_some_and(|role| role.is_loaded));
    files.extend(ignore_rules.ignored(checkout, &aside, cx)?);
    Ok(files)
}
