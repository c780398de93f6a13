//! The variables of processes in a worktree. None gets what leads to the main checkout or a sibling.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Engine;
use crate::model::Vars;
use crate::store::{self, Record};
use crate::wiring::files::{Files, dotenv_files_in};
use crate::wiring::{Exporter, Exports, Sources};
use crate::{Context, Result, hook};

/// What a command needs to run in a worktree.
#[derive(Clone, Debug)]
pub struct Runnable {
    pub dir: PathBuf,
    /// The variables to set.
    pub env: Vars,
    /// The caller's variables that the command must not get.
    pub unset: BTreeSet<String>,
}

impl Runnable {
    /// The caller's context with the command's variables.
    pub(crate) fn context(&self, cx: &Context) -> Context {
        cx.with_vars(&self.env, &self.unset)
    }
}

impl Engine {
    /// Where and with which variables to run a command.
    pub fn runnable(&self, target: &str) -> Result<Runnable> {
        let record = self.ready(target)?;
        self.mark_used(&record);
        let Exports { set, unset } = self.exports_of(&record, &self.files_of(&record));
        if let Some(venv) = self
            .cx
            .var("VIRTUAL_ENV")
            .filter(|_| unset.contains("VIRTUAL_ENV"))
        {
            self.cx.warn(format!(
                "the active virtualenv {} is not this worktree's, so it is left out; add it to `worktree.include`",
                venv.display()
            ));
        }
        Ok(Runnable {
            dir: record.checkout.path,
            env: set,
            unset,
        })
    }

    /// How a shell's variables must change for it to work in a worktree.
    pub fn exports(&self, target: &str) -> Result<Exports> {
        let record = self.get(target)?;
        Ok(self.exports_of(&record, &self.files_of(&record)))
    }

    /// The same for the context's directory, and the id of the worktree that this is in. Outside
    /// a worktree, only what another has set is taken away.
    #[cfg(feature = "cli")]
    pub(crate) fn exports_here(cx: &Context) -> Result<(Option<String>, Exports)> {
        let Some(record) = store::record_holding(&cx.state_dir()?, &crate::fs::resolve(cx.cwd()))
        else {
            return Ok((None, Exports::leaving(&cx.text_vars())));
        };
        let engine = Self::at_root(&record.checkout.project, cx)?;
        let exports = engine.exports_of(&record, &engine.files_of(&record));
        Ok((Some(record.checkout.id), exports))
    }

    /// The call's context with the variables that a process in the worktree gets.
    pub(super) fn context_in(&self, record: &Record, cx: &Context) -> Context {
        let exports = self.exports_of(record, &self.files_of(record));

        cx.with_vars(&exports.set, &exports.unset)
    }

    /// The call's context without what ramet has set for the worktree that the caller runs in.
    pub(super) fn context_outside(&self) -> Context {
        let leaving = Exports::leaving(&self.cx.text_vars());
        self.cx.with_vars(&leaving.set, &leaving.unset)
    }

    /// The worktree's dotenv files as they are now. One that cannot be read sets nothing.
    pub(super) fn files_of(&self, record: &Record) -> Files {
        let root = &record.checkout.path;
        let mut files = Files::new(root, self.cx.text_vars());
        let at_top = dotenv_files_in(root, Path::new("")).unwrap_or_default();
        if let Err(error) = files.load(record.wiring.files.iter().chain(&at_top)) {
            tracing::debug!("{error}");
        }
        files
    }

    pub(super) fn exports_of(&self, record: &Record, files: &Files) -> Exports {
        let mut wiring = self.wiring_of(record);
        for caller in self
            .callers()
            .iter()
            .filter(|caller| caller.checkout.id != record.checkout.id)
        {
            wiring.also_follow(&self.wiring_of(caller).wires, &caller.checkout.path);
        }
        let (for_one_file, for_all): (Vec<_>, Vec<_>) = record
            .resources
            .iter()
            .partition(|lease| lease.settings.file.is_some());
        let mut offered = record.wiring.overrides.clone();
        offered.extend(for_all.iter().flat_map(|lease| lease.env.clone()));
        let mut fixed = record.env.clone();
        fixed.extend(record.wiring.templates.clone());
        let is_trusted = !record.checkout.quarantined;

        let exporter = Exporter {
            wiring: &wiring,
            files,
            inherited: &self.cx.text_vars(),
            offered,
            fixed: if is_trusted { fixed } else { Vars::new() },
            left_to_files: for_one_file
                .iter()
                .flat_map(|lease| lease.env.keys().cloned())
                .collect(),
            missing: &record.resource_variables,
            uses_own_programs: is_trusted,
        };
        let mut exports = exporter.exports();
        // An agent that is started here must take the worktree for its project, not the main checkout.
        for (name, value) in hook::worktree_vars(&record.checkout) {
            if name.starts_with("RAMET_") {
                exports.insert(&name, &value);
            }
        }
        exports.sign();
        exports
    }

    /// The worktrees whose values the caller may have: the one that ramet started it in, the one that it
    /// stands in, and the one whose virtualenv is active.
    fn callers(&self) -> Vec<Record> {
        let mut places = Vec::from_iter(self.cx.var("RAMET_PATH").map(Path::new));
        places.push(&self.project.current);
        places.extend(
            self.cx
                .var("VIRTUAL_ENV")
                .and_then(|venv| Path::new(venv).parent()),
        );
        places.dedup();
        let record_at = |path| store::record_at(self.store.state(), path).ok()?;
        places.into_iter().filter_map(record_at).collect()
    }

    /// Finds what resources stand for. Where only the caller's variables name that, a caller in a
    /// worktree has that worktree's copy there, and its record knows the original.
    pub(super) fn sources(&self, settings_env: &Vars) -> Sources<'_> {
        let mut ambient = self.context_outside().text_vars();
        for lease in self.callers().iter().flat_map(|caller| &caller.resources) {
            for (name, value) in &lease.env {
                let is_inherited = self
                    .cx
                    .var(name)
                    .is_some_and(|inherited| inherited == value.as_str());
                let original = lease
                    .source
                    .clone()
                    .filter(|_| lease.settings.from.is_none() && value.contains("://"));
                match original {
                    Some(url) if is_inherited => drop(ambient.insert(name.clone(), url)),
                    None if is_inherited => drop(ambient.remove(name)),
                    _ => {}
                }
            }
        }
        ambient.extend(settings_env.clone());
        Sources {
            project: &self.project.root,
            ambient,
        }
    }
}
