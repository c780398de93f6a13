//! `arena`: several commands on the same starting point, each in a worktree of its own.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sys::process::{Exit, OPERATION, Process};
use crate::sys::sync;
use crate::{
    Checkout, CreateRequest, DiffStat, Engine, Name, RemoveRequest, Result, err, hook, text,
};

/// The exit code of a command that was ended for taking too long, as `timeout` has it.
const TIMED_OUT: i32 = 124;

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

/// One entry, with the request for its worktree.
struct Contestant<'a> {
    name: Name,
    command: &'a str,
    request: CreateRequest,
}

/// Makes all worktrees or none, runs the commands in parallel, and leaves the worktrees for `diff` and `apply`.
pub fn run(engine: &Engine, request: &ArenaRequest) -> Result<Vec<ArenaResult>> {
    let names = free_names(engine, &request.entries)?;
    let carry = engine.provider(None)?.capabilities().carrying.is_some();
    if !carry {
        engine.context().note("Only git worktrees can carry uncommitted changes, so the entries start where the provider starts them.");
    }
    let mut contestants = Vec::new();
    let mut holds = Vec::new();
    for (name, entry) in names.into_iter().zip(&request.entries) {
        holds.push(engine.holds().hold(&name)?);
        let request = CreateRequest {
            carry,
            no_setup: carry,
            prefer_head: true,
            ..CreateRequest::named(name.as_str()).provisional()
        };
        contestants.push(Contestant {
            name,
            command: &entry.command,
            request,
        });
    }

    let mut made = Vec::new();
    if let Err(error) = make_worktrees(engine, &contestants, &mut made) {
        drop(holds);
        let engine = engine.with_context(&engine.context().uninterruptible());
        for name in made {
            engine.remove(&RemoveRequest::discarding(name))?;
        }
        return Err(error);
    }
    let results = sync::each(&contestants, usize::MAX, |contestant| {
        contestant.compete(engine, request.check.as_deref())
    });
    engine.context().check_cancelled()?;
    for contestant in &contestants {
        engine.holds().finish_run(&contestant.name)?;
    }
    results.into_iter().collect()
}

/// The entries' names, once no worktree has any of them.
fn free_names(engine: &Engine, entries: &[ArenaEntry]) -> Result<Vec<Name>> {
    let names: Vec<Name> = entries
        .iter()
        .map(|entry| Name::new(&entry.name))
        .collect::<Result<_>>()?;
    let mut keys = BTreeSet::new();
    for name in &names {
        if !keys.insert(name.key()) || engine.holds().is_taken(name)? {
            return Err(err!(Usage, "the name `{name}` is taken")
                .hint("Give each entry a new name of its own."));
        }
    }
    for name in &names {
        engine.holds().clear_if_abandoned(name)?;
    }
    Ok(names)
}

/// Adds each worktree to `made` as soon as it exists.
///
/// The first carries the caller's changes and the others carry the first's, so that an edit made meanwhile
/// reaches none or all. That is why no setup runs until all are made.
fn make_worktrees(
    engine: &Engine,
    contestants: &[Contestant],
    made: &mut Vec<String>,
) -> Result<()> {
    let mut source = engine.clone();
    for contestant in contestants {
        let worktree = source.create(&contestant.request)?.worktree;
        if contestant.request.carry && made.is_empty() {
            source = engine.called_from(&worktree.path);
        }
        made.push(worktree.name);
    }
    let waiting: Vec<_> = contestants
        .iter()
        .filter(|contestant| contestant.request.no_setup)
        .collect();
    let results = sync::each(&waiting, usize::MAX, |contestant| {
        engine.finish_setup(contestant.name.as_str())
    });
    results.into_iter().collect()
}

impl Contestant<'_> {
    fn compete(&self, engine: &Engine, check: Option<&str>) -> Result<ArenaResult> {
        let name = self.name.as_str();
        let checkout = engine.checkout(name)?;
        let started = Instant::now();
        let exit_code = self.run(engine, &checkout, self.command)?;
        let seconds = started.elapsed().as_secs_f64();
        engine.context().note(format!(
            "{name} finished with exit code {exit_code} after {seconds:.1} s"
        ));

        // Before the check, whose own output is not the entry's work.
        let diff = engine
            .diff(name, 0)
            .inspect_err(|error| engine.context().warn(&error.message));
        let check_exit_code = check
            .map(|check| self.run(engine, &checkout, check))
            .transpose()?;
        Ok(ArenaResult {
            name: name.into(),
            path: checkout.path,
            exit_code,
            seconds,
            diff: diff.ok().map(|diff| diff.stat),
            check_exit_code,
        })
    }

    /// Runs a command in the worktree, with its output in the log. Returns its exit code.
    fn run(&self, engine: &Engine, checkout: &Checkout, command: &str) -> Result<i32> {
        let name = self.name.as_str();
        let runnable = engine.runnable(name)?;
        let mut log = hook::Log::of(
            checkout,
            name,
            text::Secrets::among(&runnable.env),
            engine.context(),
        )?;
        let cx = runnable.context(engine.context());
        let process = Process::shell(command, &runnable.dir, &cx)?
            .envs(self.request.runner.iter().map(|mark| (OPERATION, mark)))
            .late_output(log.path());
        let exit = process.stream(&mut |stream, bytes| {
            log.write(stream, bytes);
            Ok(())
        })?;
        Ok(match exit {
            Exit::Code(code) => code,
            Exit::TimedOut(_) => TIMED_OUT,
        })
    }
}
