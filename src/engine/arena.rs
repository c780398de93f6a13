//! `arena`: several commands on the same starting point, each in a worktree of its own.

use std::path::PathBuf;
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CreateRequest, DiffStat, Engine, RemoveRequest};
use crate::error::err;
use crate::hook::Log;
use crate::process::{self, Exit};
use crate::project::Project;
use crate::{Name, Result, provider, sync};

#[derive(Clone, Debug, Default)]
pub struct ArenaRequest {
    pub entries: Vec<ArenaEntry>,
    /// Runs in each worktree after its command.
    pub check: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ArenaEntry {
    pub name: String,
    pub command: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArenaResult {
    pub name: String,
    pub path: PathBuf,
    pub exit_code: i32,
    pub seconds: f64,
    pub diff: Option<DiffStat>,
    pub check_exit_code: Option<i32>,
}

impl Engine {
    /// Makes all worktrees or none, runs the commands in parallel, and leaves the worktrees for `diff` and `apply`.
    pub fn arena(&self, request: &ArenaRequest) -> Result<Vec<ArenaResult>> {
        let names: Vec<Name> = request
            .entries
            .iter()
            .map(|entry| Name::new(&entry.name))
            .collect::<Result<_>>()?;
        let mut keys = std::collections::BTreeSet::new();
        for name in &names {
            if !keys.insert(name.key())
                || self
                    .store
                    .record(name)?
                    .is_some_and(|record| !self.is_abandoned(&record))
            {
                return Err(err!(Usage, "the name `{name}` is taken")
                    .hint("Give each entry a new name of its own."));
            }
        }
        names
            .iter()
            .try_for_each(|name| self.clear_abandoned(name))?;
        let holds: Vec<_> = names
            .iter()
            .map(|name| self.hold(name))
            .collect::<Result<_>>()?;
        let mut made = Vec::new();
        if let Err(error) = self.make_entries(&request.entries, &mut made) {
            drop(holds);
            let engine = self.with_context(&self.cx.uninterruptible());
            for name in made {
                engine.remove(&RemoveRequest {
                    discard: true,
                    ..RemoveRequest::named(name)
                })?;
            }
            return Err(error);
        }
        let results = sync::each(&request.entries, usize::MAX, |entry| {
            self.compete(entry, request.check.as_deref())
        });
        self.cx.check_cancelled()?;
        names.iter().try_for_each(|name| self.keep_for_good(name))?;
        results.into_iter().collect()
    }

    fn make_entries(&self, entries: &[ArenaEntry], made: &mut Vec<String>) -> Result<()> {
        let carry = self.choose_provider(None)?.name() == provider::git::NAME;
        if !carry {
            self.cx.note("Only git worktrees can carry uncommitted changes, so the entries start where the provider starts them.");
        }
        // All are made before any is set up, each from the first, so that an edit made meanwhile reaches none or all.
        let mut source = self.clone();
        for entry in entries {
            let request = CreateRequest {
                carry,
                no_setup: carry,
                prefer_head: true,
                ..CreateRequest::named(&entry.name).provisional()
            };
            let worktree = source.create(&request)?.worktree;
            made.push(worktree.name);
            if carry && made.len() == 1 {
                source.project = Project {
                    current: worktree.path,
                    ..self.project.clone()
                };
            }
        }
        sync::each(made, usize::MAX, |name| {
            if carry {
                self.continue_setup(name, false).map(drop)
            } else {
                Ok(())
            }
        })
        .into_iter()
        .collect()
    }

    fn compete(&self, entry: &ArenaEntry, check: Option<&str>) -> Result<ArenaResult> {
        let record = self.get(&entry.name)?;
        let run = |command: &str| {
            let Exit::Code(code) = self.run_logged(&record, &entry.name, command)? else {
                return Ok(124);
            };
            Ok::<_, crate::Error>(code)
        };
        let started = Instant::now();
        let exit_code = run(&entry.command)?;
        let seconds = started.elapsed().as_secs_f64();
        self.cx.note(format!(
            "{} finished with exit code {exit_code} after {seconds:.1} s",
            entry.name
        ));
        // Before the check, whose own output is not the entry's work.
        let diff = self
            .diff(&entry.name, 0)
            .inspect_err(|error| self.cx.warn(&error.message))
            .ok()
            .map(|diff| diff.stat);
        let check_exit_code = check.map(run).transpose()?;
        Ok(ArenaResult {
            name: entry.name.clone(),
            path: record.checkout.path.clone(),
            exit_code,
            seconds,
            diff,
            check_exit_code,
        })
    }

    fn run_logged(
        &self,
        record: &crate::store::Record,
        label: &str,
        command: &str,
    ) -> Result<Exit> {
        let runnable = self.runnable(record.checkout.name.as_str())?;
        let mut log = Log::of(
            &record.checkout,
            label,
            crate::text::Secrets::among(&runnable.env),
            &self.cx,
        )?;
        let cx = runnable.context(&self.cx);
        let process = process::Process::shell(command, &runnable.dir, &cx)?
            .envs(record.runner.iter().map(|mark| (process::OPERATION, mark)))
            .late_output(log.path());
        process.stream(&mut |stream, bytes| {
            log.write(stream, bytes);
            Ok(())
        })
    }
}
