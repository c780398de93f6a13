//! The variables of processes in a worktree. None gets what leads to the main checkout or a sibling.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::engine::Engine;
use super::{quarantine, wires};
use crate::store::{self, Record};
use crate::text::{Secrets, regex};
use crate::wiring::files::{Files, dotenv_files_in};
use crate::wiring::{Exporter, Exports, Sources, Wiring};
use crate::{Context, Result, Vars, hook};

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
        let record = self.records().ready(target)?;
        self.records().mark_used(&record);
        let Exports { set, unset } = Environment::of(self, &record).exports();
        if unset.contains("VIRTUAL_ENV")
            && let Some(virtualenv) = self.cx.var("VIRTUAL_ENV")
        {
            self.cx.warn(format!(
                "the active virtualenv {} is not this worktree's, so it is left out; add it to `worktree.include`",
                virtualenv.display()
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
        Ok(Environment::of(self, &self.records().get(target)?).exports())
    }

    /// Finds what resources stand for. Where only the caller's variables name that, a caller in a
    /// worktree has that worktree's copy there, and its record knows the original.
    pub(crate) fn sources(&self, settings_env: &Vars) -> Sources<'_> {
        let mut ambient = self.context_outside().text_vars();
        for lease in callers(self).iter().flat_map(|caller| &caller.resources) {
            for (name, value) in &lease.env {
                if self.cx.var(name) != Some(value.as_ref()) {
                    continue;
                }
                let held_the_source = lease.settings.from.is_none() && value.contains("://");
                match &lease.source {
                    Some(original) if held_the_source => {
                        ambient.insert(name.clone(), original.clone())
                    }
                    _ => ambient.remove(name),
                };
            }
        }
        ambient.extend(settings_env.clone());
        Sources {
            project: &self.project.root,
            ambient,
        }
    }
}

/// A worktree with its dotenv files as they are now, which together decide its variables.
pub(super) struct Environment<'a> {
    engine: &'a Engine,
    record: &'a Record,
    pub files: Files,
}

impl<'a> Environment<'a> {
    /// Reads the files. One that cannot be read sets nothing.
    pub fn of(engine: &'a Engine, record: &'a Record) -> Self {
        let root = &record.checkout.path;
        let mut files = Files::new(root, engine.cx.text_vars());
        let at_top = dotenv_files_in(root, Path::new("")).unwrap_or_default();
        if let Err(error) = files.load(record.wiring.files.iter().chain(&at_top)) {
            tracing::debug!("{error}");
        }
        Self {
            engine,
            record,
            files,
        }
    }

    /// A context with the variables that a process in the worktree gets.
    pub fn context(&self, cx: &Context) -> Context {
        let exports = self.exports();
        cx.with_vars(&exports.set, &exports.unset)
    }

    /// The secrets among the variables of the record and of the files.
    pub fn secrets(&self) -> Secrets {
        let in_files = self.files.iter().flat_map(|file| &file.vars);
        Secrets::among(self.record.all_env().iter().chain(in_files))
    }

    pub fn exports(&self) -> Exports {
        let record = self.record;
        let mut offered = record.wiring.overrides.clone();
        let mut left_to_files = BTreeSet::new();
        for lease in &record.resources {
            match lease.settings.file {
                Some(_) => left_to_files.extend(lease.env.keys().cloned()),
                None => offered.extend(lease.env.clone()),
            }
        }
        let is_cleared = quarantine::is_cleared(record);
        let mut fixed = Vars::new();
        if is_cleared {
            fixed.extend(record.env.clone());
            fixed.extend(record.wiring.templates.clone());
        }

        let exporter = Exporter {
            wiring: &self.wiring(),
            files: &self.files,
            inherited: &self.engine.cx.text_vars(),
            offered,
            fixed,
            left_to_files,
            missing: &record.resource_variables,
            uses_own_programs: is_cleared,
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

    /// The worktree's wiring, which also leads away from the worktrees that the caller comes from.
    fn wiring(&self) -> Wiring {
        let mut wiring = wires::recorded(self.engine, self.record);
        let mut others = callers(self.engine);
        if self.may_inherit_from_a_sibling() {
            others = [others, self.engine.records().all()].concat();
        }
        for caller in others {
            if caller.checkout.id != self.record.checkout.id {
                wiring.also_follow(
                    &wires::recorded(self.engine, &caller).wires,
                    &caller.checkout.path,
                );
            }
        }
        wiring
    }

    /// A shell may have read any worktree's dotenv file. Most have not, and then no other record is read.
    fn may_inherit_from_a_sibling(&self) -> bool {
        let root = self.record.checkout.path.with_file_name("");
        let root = root.to_string_lossy();
        let has_a_made_name = regex(r"ramet_|\b[23]\d{4}\b");
        self.engine.cx.text_vars().iter().any(|(name, value)| {
            let is_in_a_file = self.files.iter().any(|file| file.vars.contains_key(name));
            (is_in_a_file || value.contains("://"))
                && (value.contains(&*root) || has_a_made_name.is_match(value))
        })
    }
}

/// How a shell's variables must change for the context's directory, and the id of the worktree that this
/// is in. Outside a worktree, only what another has set is taken away.
#[cfg(feature = "cli")]
pub(crate) fn exports_here(cx: &Context) -> Result<(Option<String>, Exports)> {
    let Some(record) = store::record_holding(&cx.state_dir()?, &crate::sys::fs::resolve(cx.cwd()))
    else {
        return Ok((None, Exports::leaving(&cx.text_vars())));
    };
    let engine = super::registry::Registry::default().open_root(&record.checkout.project, cx)?;
    let exports = Environment::of(&engine, &record).exports();
    Ok((Some(record.checkout.id), exports))
}

/// The worktrees whose values the caller may have: the one that ramet started it in, the one that it
/// stands in, and the one whose virtualenv is active.
fn callers(engine: &Engine) -> Vec<Record> {
    let mut places = Vec::new();
    places.extend(engine.cx.var("RAMET_PATH").map(Path::new));
    places.push(&engine.project.current);
    places.extend(
        engine
            .cx
            .var("VIRTUAL_ENV")
            .and_then(|virtualenv| Path::new(virtualenv).parent()),
    );
    places.dedup();
    let record_at = |path| store::record_at(engine.store.state(), path).ok()?;
    places.into_iter().filter_map(record_at).collect()
}
