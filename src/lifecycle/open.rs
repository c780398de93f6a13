//! The ways to find a project, and to open an engine for it.

use std::path::Path;

use super::engine::Engine;
use super::registry::Registry;
use crate::provider::Project;
use crate::store::{self, Store};
use crate::sys::fs;
use crate::{Context, Job, Name, Result};

impl Registry {
    /// Opens the project that the context's directory belongs to.
    pub fn open(&self, cx: &Context) -> Result<Engine> {
        Engine::new(Project::discover(cx)?, self, cx)
    }

    /// Opens the project whose root is, or was, exactly here.
    pub fn open_root(&self, root: &Path, cx: &Context) -> Result<Engine> {
        Engine::new(Project::new(root, root, cx)?, self, cx)
    }

    /// Opens the project that a worktree's path belongs to, also if the worktree is gone. Anything else,
    /// such as a name, belongs to the context's project.
    pub fn open_owner(&self, target: &str, cx: &Context) -> Result<Engine> {
        if Name::new(target).is_ok() {
            return self.open(cx);
        }
        let path = fs::resolve(&cx.cwd().join(target));
        if let Some(record) = store::record_at(&cx.state_dir()?, &path)? {
            return self.open_root(&record.checkout.project, cx);
        }
        for engine in self.open_all(cx)? {
            if engine.store.was_removed(&path)
                || matches!(engine.trash().latest(target), Ok(Some(_)))
            {
                return Ok(engine);
            }
        }
        self.open(cx)
    }

    /// Opens every project that ramet has records of.
    pub fn open_all(&self, cx: &Context) -> Result<Vec<Engine>> {
        let projects = Store::projects(&cx.state_dir()?)?;
        projects
            .iter()
            .map(|project| self.open_root(&project.root, cx))
            .collect()
    }

    /// Does a job that an earlier call left in [`Context::take_jobs`], for whichever project.
    pub fn run_job(&self, job: &Job, cx: &Context) -> Result<()> {
        self.open_root(&job.project, cx)?.run_job(job.kind)
    }
}
