//! Everything that the library knows of the world around a call.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::{Signal, getpid, kill_process};

use crate::text::mask_passwords;
use crate::{Error, Event, Job, Result, Vars, err};

/// Set by git for its hooks and aliases. They would aim every child at the caller's repository.
const GIT_LOCATION_VARIABLES: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// The coding agent's session on whose behalf a call runs; hooks get it in their payload.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub session_id: String,
    pub transcript_path: String,
}

/// The directory, variables, event sink and cancellation flag of a call. Clones are cheap and
/// share the flag and the queue of jobs.
#[derive(Clone)]
pub struct Context {
    cwd: PathBuf,
    env: Arc<BTreeMap<OsString, OsString>>,
    reporter: Arc<dyn Fn(Event) + Send + Sync>,
    cancelled: Arc<AtomicBool>,
    trusted: bool,
    caller: Caller,
    jobs: Arc<Mutex<Vec<Job>>>,
    steps: Arc<AtomicU64>,
    hooks_started: Arc<AtomicU64>,
}

impl Context {
    pub fn new<K, V>(cwd: impl Into<PathBuf>, env: impl IntoIterator<Item = (K, V)>) -> Self
    where
        K: Into<OsString>,
        V: Into<OsString>,
    {
        let mut env: BTreeMap<OsString, OsString> =
            env.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        env.retain(|name, _| !GIT_LOCATION_VARIABLES.iter().any(|git| name == git));
        Self {
            cwd: cwd.into(),
            trusted: env
                .get(OsStr::new("RAMET_TRUST"))
                .is_some_and(|value| value == "1"),
            env: Arc::new(env),
            reporter: Arc::new(|_| {}),
            cancelled: Arc::default(),
            caller: Caller::default(),
            jobs: Arc::default(),
            steps: Arc::default(),
            hooks_started: Arc::default(),
        }
    }

    /// A context with this process's directory and variables.
    #[expect(clippy::disallowed_methods, reason = "the one place that reads them")]
    pub fn from_process() -> Self {
        // A shell may stand in a removed worktree; `PWD` still says where that was.
        let cwd = std::env::current_dir()
            .ok()
            .or_else(|| std::env::var_os("PWD").map(PathBuf::from));
        Self::new(cwd.unwrap_or_default(), std::env::vars_os())
    }

    /// The same call in `dir`, which may be relative to the current directory.
    pub fn in_dir(&self, dir: impl AsRef<Path>) -> Self {
        Self {
            cwd: self.cwd.join(dir),
            ..self.clone()
        }
    }

    pub fn on_event(self, reporter: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self {
            reporter: Arc::new(reporter),
            ..self
        }
    }

    /// Once `flag` is set, a running operation stops and undoes what it did.
    pub fn cancelled_by(self, flag: Arc<AtomicBool>) -> Self {
        Self {
            cancelled: flag,
            ..self
        }
    }

    /// Approves the project's settings for this call only.
    pub fn trusting(self) -> Self {
        Self {
            trusted: true,
            ..self
        }
    }

    pub fn on_behalf_of(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    pub fn with_var(mut self, name: &str, value: impl Into<OsString>) -> Self {
        Arc::make_mut(&mut self.env).insert(name.into(), value.into());
        self
    }

    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// A variable's value. An empty one counts as unset.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.env
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
            .filter(|value| !value.is_empty())
    }

    pub fn emit(&self, event: Event) {
        (self.reporter)(event);
    }

    pub fn note(&self, message: impl AsRef<str>) {
        self.emit(Event::Note {
            message: mask_passwords(message.as_ref()),
        });
    }

    pub fn warn(&self, message: impl AsRef<str>) {
        self.emit(Event::Warning {
            message: mask_passwords(message.as_ref()),
        });
    }

    /// Fails once the call has been cancelled.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) {
            Err(Error::cancelled())
        } else {
            Ok(())
        }
    }

    /// The background work that calls with this context have left so far.
    pub fn take_jobs(&self) -> Vec<Job> {
        std::mem::take(&mut self.jobs())
    }

    pub(crate) fn defer(&self, job: Job) {
        let mut jobs = self.jobs();
        if !jobs.contains(&job) {
            jobs.push(job);
        }
    }

    fn jobs(&self) -> MutexGuard<'_, Vec<Job>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For cleaning up, which must go on after the call itself was cancelled.
    pub(crate) fn uninterruptible(&self) -> Self {
        self.clone().cancelled_by(Arc::default())
    }

    pub(crate) fn silent(&self) -> Self {
        self.clone().on_event(|_| {})
    }

    pub(crate) fn vars(&self) -> &BTreeMap<OsString, OsString> {
        &self.env
    }

    /// The variables whose names and values are text.
    pub(crate) fn text_vars(&self) -> Vars {
        let as_text = |(name, value): (&OsString, &OsString)| {
            Some((name.to_str()?.into(), value.to_str()?.into()))
        };
        self.env.iter().filter_map(as_text).collect()
    }

    /// The same call with some variables set, and others taken away.
    pub(crate) fn with_vars<'a>(
        &self,
        set: &Vars,
        unset: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        let mut cx = self.clone();
        let env = Arc::make_mut(&mut cx.env);
        for name in unset {
            env.remove(OsStr::new(name));
        }
        env.extend(set.iter().map(|(name, value)| (name.into(), value.into())));
        cx
    }

    pub(crate) fn count_hook(&self) {
        self.hooks_started.fetch_add(1, Ordering::Relaxed);
    }

    /// How many hooks and commands of the user have started. Each may have written any file.
    pub(crate) fn hooks_started(&self) -> u64 {
        self.hooks_started.load(Ordering::Relaxed)
    }

    pub(crate) fn is_trusted(&self) -> bool {
        self.trusted
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Marks a point between two changes on disk. Debug builds die at the `RAMET_KILL_AT`th one,
    /// which is how the tests prove recovery from every such point.
    pub(crate) fn step(&self, name: &str) {
        tracing::debug!("{name}");
        if cfg!(debug_assertions) {
            let number = self.steps.fetch_add(1, Ordering::Relaxed) + 1;
            if self
                .var("RAMET_KILL_AT")
                .is_some_and(|at| at == number.to_string().as_str())
            {
                let _ = kill_process(getpid(), Signal::KILL);
            }
        }
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.var("HOME").map(PathBuf::from)
    }

    pub(crate) fn config_home(&self) -> Option<PathBuf> {
        self.xdg("XDG_CONFIG_HOME", ".config")
    }

    /// Where records, approvals and logs live.
    pub(crate) fn state_dir(&self) -> Result<PathBuf> {
        let home = self.xdg("XDG_STATE_HOME", ".local/state").ok_or_else(|| {
            err!(Usage, "there is no place for ramet's records").hint("Set HOME or XDG_STATE_HOME.")
        })?;
        Ok(home.join("ramet"))
    }

    fn xdg(&self, variable: &str, under_home: &str) -> Option<PathBuf> {
        let set = self
            .var(variable)
            .map(PathBuf::from)
            .filter(|dir| dir.is_absolute());
        set.or_else(|| Some(self.home()?.join(under_home)))
    }
}

/// Counts the files of a long step from many threads, and reports now and then.
pub(crate) struct Progress<'a> {
    cx: &'a Context,
    label: &'a str,
    done: AtomicU64,
    total: u64,
}

impl<'a> Progress<'a> {
    const STRIDE: u64 = 512;

    pub fn new(cx: &'a Context, label: &'a str, total: usize) -> Self {
        Self {
            cx,
            label,
            done: AtomicU64::new(0),
            total: total as u64,
        }
    }

    pub fn advance(&self, count: usize) -> Result<()> {
        let before = self.done.fetch_add(count as u64, Ordering::Relaxed);
        let done = before + count as u64;
        if self.total >= Self::STRIDE
            && (done / Self::STRIDE > before / Self::STRIDE || done == self.total)
        {
            self.cx.emit(Event::Progress {
                label: self.label.into(),
                done,
                total: self.total,
            });
        }
        self.cx.check_cancelled()
    }
}
