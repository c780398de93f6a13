//! What one server holds between calls.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::slot::Slot;
use crate::sys::fs;
use crate::{Context, Engine, Event, Job, Registry, Result, err};

type JobRunner = dyn Fn(Vec<Job>) + Send + Sync;

/// Clones share everything.
#[derive(Clone)]
pub struct Host {
    pub(super) cx: Context,
    pub(super) registry: Registry,
    /// A daemon's projects. Without them, a client may name any.
    pub(super) projects: Option<Arc<[PathBuf]>>,
    pub(super) command: Arc<[String]>,
    pub(super) sessions: Arc<Mutex<BTreeMap<String, Arc<Slot>>>>,
    pub(super) on_change: Arc<dyn Fn() + Send + Sync>,
    /// Without one, jobs run on a thread.
    job_runner: Option<Arc<JobRunner>>,
}

impl Host {
    /// A host with the built-in providers and resource types, whose background jobs run on threads.
    pub fn new(cx: &Context) -> Self {
        Self {
            cx: cx.clone(),
            registry: Registry::default(),
            projects: None,
            command: Arc::default(),
            sessions: Arc::default(),
            on_change: Arc::new(|| {}),
            job_runner: None,
        }
    }

    /// Serves with this registry's providers and resource types.
    pub fn with_registry(self, registry: Registry) -> Self {
        Self { registry, ..self }
    }

    /// Hands background jobs to `runner`, which should return at once.
    pub fn running_jobs_with(self, runner: impl Fn(Vec<Job>) + Send + Sync + 'static) -> Self {
        Self {
            job_runner: Some(Arc::new(runner)),
            ..self
        }
    }

    /// Serves only the projects of these directories, and starts `command`, if any, in each new session.
    pub fn as_daemon(self, dirs: &[PathBuf], command: &[String]) -> Result<Self> {
        let roots = dirs
            .iter()
            .map(|dir| Ok(self.engine(&self.cx, Some(dir))?.project().root.clone()));
        let projects = roots.collect::<Result<Arc<[_]>>>()?;
        Ok(Self {
            projects: Some(projects),
            command: command.into(),
            ..self
        })
    }

    /// Called whenever a session starts, changes or ends.
    pub fn on_change(self, listener: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            on_change: Arc::new(listener),
            ..self
        }
    }

    /// Also gives `listener` the events of what the host does by itself, such as ending a session.
    pub fn on_event(self, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        let outer = self.cx.clone();
        let cx = self.cx.on_event(move |event| {
            listener(event.clone());
            outer.emit(event);
        });
        Self { cx, ..self }
    }

    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// Starts what calls have left for later. Call it once a call's answer is on its way.
    pub fn run_jobs(&self) {
        let jobs = self.cx.take_jobs();
        if jobs.is_empty() {
            return;
        }
        if let Some(runner) = &self.job_runner {
            return runner(jobs);
        }
        let registry = self.registry.clone();
        let cx = self.cx.uninterruptible().silent();
        std::thread::spawn(move || {
            for job in &jobs {
                // `gc` makes up for a job that fails.
                let _ = registry.run_job(job, &cx);
            }
        });
    }

    /// The project of `cwd`; without one, a daemon's first or else that of the host's own directory.
    pub(super) fn engine(&self, cx: &Context, cwd: Option<&Path>) -> Result<Engine> {
        let default = self
            .projects
            .as_ref()
            .and_then(|projects| projects.first())
            .map(PathBuf::as_path);
        let cx = match cwd.or(default) {
            Some(dir) => cx.in_dir(dir),
            None => cx.clone(),
        };
        let engine = self.registry.open(&cx);
        // This comes first, since whether a directory exists is none of a stranger's business.
        if let Some(projects) = &self.projects
            && !engine
                .as_ref()
                .is_ok_and(|engine| projects.contains(&engine.project().root))
        {
            return Err(err!(
                Forbidden,
                "{} is not in a project that this daemon serves",
                cx.cwd().display()
            )
            .hint("Start the daemon with `--project DIR` for it."));
        }
        if !fs::resolve(cx.cwd()).is_dir() {
            return Err(err!(Usage, "{} is not a directory", cx.cwd().display())
                .hint("Give a directory of the project."));
        }
        engine
    }

    /// The project of `cwd`; without one, all of a daemon's.
    pub(crate) fn engines(&self, cx: &Context, cwd: Option<&Path>) -> Result<Vec<Engine>> {
        match (&self.projects, cwd) {
            (Some(projects), None) => projects
                .iter()
                .map(|root| self.registry.open_root(root, cx))
                .collect(),
            _ => Ok(vec![self.engine(cx, cwd)?]),
        }
    }
}
