//! The lifecycle of worktrees. Every interface calls this, and has no such logic of its own.

mod adopt;
mod agent;
mod arena;
mod audit;
mod changes;
mod contract;
mod create;
mod doctor;
mod environment;
mod gc;
mod guard;
mod init;
mod placement;
mod provisional;
mod quarantine;
mod remove;
mod resources;
mod session;
mod setup;
mod show;
mod spares;
mod teardown;
mod tidy;
mod trash;
mod trust;
mod wiring;

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

pub use agent::{Agent, AgentPayload, InstallRequest, Installed, Isolation};
pub use arena::{ArenaEntry, ArenaRequest, ArenaResult};
pub use audit::Audited;
pub use changes::{Applied, Diff, DiffStat};
pub use contract::{ContractCheck, ProviderInfo};
pub use create::{CreateOutcome, CreateRequest};
pub use doctor::{Diagnosis, Finding};
pub use environment::Runnable;
pub use gc::{GcItem, GcReport, GcRequest};
pub use guard::{Whereabouts, check_write, whereabouts};
pub use init::{CodeChange, Initialised};
pub use remove::{RemoveRequest, Removed};
pub use session::{Ending, ExitAction, Session, SessionInfo, SessionWorktree};
pub use show::{Branches, Foreign, ListRequest, Listed, LogFile};
pub use spares::Warmed;
pub use trash::{Restorable, RestoreRequest};
pub use trust::Approval;

use crate::error::err;
use crate::fs::{self, Lock};
use crate::hook::scripts;
use crate::process::{Mark, OPERATION};
use crate::project::{Project, Vcs};
use crate::provider::git::GitProvider;
use crate::provider::hook::HookProvider;
use crate::provider::{self, Provider};
use crate::resource::Resource;
use crate::settings::{self, ProviderHooks, Settings};
use crate::store::{self, Journal, Record, Store};
use crate::{Context, Job, JobKind, Name, Result, Vars};

/// One project, as seen from one [`Context`]. It is cheap to open, and reads the settings once.
#[derive(Clone)]
pub struct Engine {
    cx: Context,
    project: Project,
    store: Store,
    settings: Arc<OnceLock<Result<Settings>>>,
    providers: Vec<Arc<dyn Provider>>,
    resource_types: Vec<Arc<dyn Resource>>,
}

impl Engine {
    /// Finds the project that the context's directory belongs to.
    pub fn open(cx: &Context) -> Result<Self> {
        Self::of(Project::discover(cx)?, cx)
    }

    fn of(project: Project, cx: &Context) -> Result<Self> {
        let store = project.store(cx)?;
        Ok(Self {
            cx: cx.clone(),
            project,
            store,
            settings: Arc::default(),
            providers: Vec::new(),
            resource_types: Vec::new(),
        })
    }

    /// The project whose root is, or was, exactly here.
    pub fn at_root(root: &Path, cx: &Context) -> Result<Self> {
        Self::of(Project::new(root, root, cx)?, cx)
    }

    /// The project that a worktree's path belongs to, also if the worktree is gone. Anything else,
    /// such as a name, belongs to the context's project.
    pub fn owning(target: &str, cx: &Context) -> Result<Self> {
        if Name::new(target).is_ok() {
            return Self::open(cx);
        }
        let path = fs::resolve(&cx.cwd().join(target));
        if let Some(record) = store::record_at(&cx.state_dir()?, &path)? {
            return Self::at_root(&record.checkout.project, cx);
        }
        let removed_it = |engine: &Self| {
            engine.store.was_removed(&path)
                || engine
                    .latest_trashed(target)
                    .is_ok_and(|entry| entry.is_some())
        };
        Self::all(cx)?
            .into_iter()
            .find(removed_it)
            .map_or_else(|| Self::open(cx), Ok)
    }

    /// Every project that ramet has records of.
    pub fn all(cx: &Context) -> Result<Vec<Self>> {
        Store::projects(&cx.state_dir()?)?
            .iter()
            .map(|project| Self::at_root(&project.root, cx))
            .collect()
    }

    /// Adds a provider, which `provider` in a request or in the settings can then name.
    pub fn with_provider(mut self, provider: impl Provider + 'static) -> Self {
        self.providers.push(Arc::new(provider));
        self
    }

    pub fn with_resource(mut self, resource: impl Resource + 'static) -> Self {
        self.resource_types.push(Arc::new(resource));
        self
    }

    /// The same project, with the same providers and types, for another call.
    pub fn with_context(&self, cx: &Context) -> Self {
        Self {
            cx: cx.clone(),
            settings: Arc::default(),
            ..self.clone()
        }
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    /// The folders whose entries change whenever a worktree is made, changed or removed.
    #[cfg(feature = "serve")]
    pub(crate) fn record_dirs(&self) -> [std::path::PathBuf; 2] {
        ["worktrees", "trash"].map(|table| self.store.dir().join(table))
    }

    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// Does what an earlier call left in [`Context::take_jobs`].
    pub fn run_job(&self, job: JobKind) -> Result<()> {
        match job {
            JobKind::Tidy => self.tidy_trash(),
            JobKind::Refill => self.refill(),
            JobKind::Sweep => self.sweep(),
        }
    }

    fn defer(&self, kind: JobKind) {
        self.cx.defer(Job {
            project: self.project.root.clone(),
            kind,
        });
    }

    fn settings(&self) -> Result<&Settings> {
        self.settings
            .get_or_init(|| Settings::load(self.settings_dir(), &self.cx))
            .as_ref()
            .map_err(Clone::clone)
    }

    /// The folder whose `.ramet` counts. Only a bare repository has two to choose from.
    fn settings_dir(&self) -> &Path {
        let Project { root, anchor, .. } = &self.project;
        if anchor != root && !settings::exist_in(root) && settings::exist_in(anchor) {
            anchor
        } else {
            root
        }
    }

    /// The record for a worktree's name or path.
    fn find(&self, target: &str) -> Result<Option<Record>> {
        let name = Name::new(target);
        let named = name
            .as_ref()
            .map_or(Ok(None), |name| self.store.record(name))?;
        if let Some(record) = named.filter(|record| record.checkout.name.as_str() == target) {
            return Ok(Some(record));
        }
        let path = fs::resolve(&self.cx.cwd().join(target));
        let own = match store::record_at(self.store.state(), &path)? {
            Some(found) => self.store.record(&found.checkout.name)?,
            None => None,
        };
        match own.filter(|record| record.checkout.path == path) {
            None if !target.contains('/') && !path.is_dir() => name.map(|_| None),
            found => Ok(found),
        }
    }

    fn get(&self, target: &str) -> Result<Record> {
        self.find(target)?.ok_or_else(|| self.not_found(target))
    }

    fn not_found(&self, target: &str) -> crate::Error {
        let error = err!(
            NotFound,
            "there is no worktree `{target}` in {}",
            self.project.root.display()
        );
        let names: Vec<String> = self
            .records()
            .iter()
            .map(|record| record.checkout.name.to_string())
            .collect();
        match crate::text::nearest(target, names.iter().map(String::as_str)) {
            Some(near)
                if strsim::damerau_levenshtein(&near.to_lowercase(), &target.to_lowercase())
                    <= 2 =>
            {
                error.hint(format!("Did you mean `{near}`?"))
            }
            _ => error,
        }
    }

    /// The records that can be read.
    fn records(&self) -> Vec<Record> {
        self.store.worktrees().all().unwrap_or_default().0
    }

    /// Takes a name's lock, and returns it with the record as it is then.
    fn lock(&self, name: &Name) -> Result<(Lock, Option<Record>)> {
        let caller = self.cx.var(OPERATION).map(|mark| mark.to_string_lossy());
        let is_own_hook = self.store.record(name)?.is_some_and(|record| {
            record.operation.is_some() && record.operation.as_deref() == caller.as_deref()
        });
        if is_own_hook && Lock::is_held(&self.store.worktree_lock_file(name)) {
            return Err(err!(
                InUse,
                "a hook of `{name}` asks ramet to change `{name}`, and would wait for itself"
            )
            .hint("Take that call out of the hook."));
        }
        let lock = self.store.lock_worktree(name, &self.cx)?;
        Ok((lock, self.store.record(name)?))
    }

    /// The same for a worktree that must exist.
    fn lock_existing(&self, target: &str) -> Result<(Lock, Record)> {
        let (lock, record) = self.lock(&self.get(target)?.checkout.name)?;
        Ok((lock, record.ok_or_else(|| self.not_found(target))?))
    }

    /// Starts an operation on a worktree. A mark that is still on record belongs to one that was
    /// killed, and whose children may be running yet.
    fn begin(&self, lock: Lock, mut record: Record) -> Result<Operation<'_>> {
        record
            .operation
            .as_deref()
            .map(Mark::operation)
            .map_or(Ok(()), |mark| mark.end())?;
        let cx = self.context_outside().with_var(
            OPERATION,
            record.operation.insert(Mark::new_operation()).as_str(),
        );
        Ok(Operation {
            provider: self.provider_of(&record)?,
            journal: Journal::new(&self.store, lock, record),
            engine: self,
            searched_at: cx.hooks_started().into(),
            cx,
        })
    }

    /// The provider that made a worktree.
    fn provider_of(&self, record: &Record) -> Result<Arc<dyn Provider>> {
        self.provider_with(&record.provider, record.hooks.clone(), record.env.clone())
    }

    fn provider_with(
        &self,
        name: &str,
        hooks: ProviderHooks,
        env: Vars,
    ) -> Result<Arc<dyn Provider>> {
        if let Some(registered) = self
            .providers
            .iter()
            .find(|provider| provider.name() == name)
        {
            return Ok(registered.clone());
        }
        if name == provider::git::NAME {
            return Ok(Arc::new(GitProvider::default()));
        }
        let hooks = scripts::hooks(name)
            .or((name == provider::hook::NAME).then_some(hooks))
            .ok_or_else(|| {
                err!(Usage, "there is no provider `{name}`").hint(
                    "`ramet provider list` shows them; one from a library needs that program.",
                )
            })?;
        let imported_env = if hooks.all().any(|hook| hook.origin.imported) {
            self.approved_imported_env()
        } else {
            Vars::new()
        };
        Ok(Arc::new(HookProvider {
            name: name.into(),
            hooks,
            env,
            imported_env,
        }))
    }

    /// The provider for a new worktree.
    fn choose_provider(&self, asked: Option<&str>) -> Result<Arc<dyn Provider>> {
        let settings = self.settings()?;
        let has_hooks = !settings.provider_hooks.create.is_empty();
        let name = match asked.unwrap_or(&settings.worktree.provider) {
            "auto" if has_hooks => provider::hook::NAME,
            "auto" => self.project.vcs.map(Vcs::name).ok_or_else(|| {
                err!(
                    WorktreeNotGitRepo,
                    "{} is not a git repository, nor under any other version control",
                    self.project.root.display()
                )
                .hint("Run `git init`, set a WorktreeCreate hook, or use `--provider copy`.")
            })?,
            "hook" if !has_hooks => {
                return Err(err!(
                    InvalidSettings,
                    "the provider is `hook`, but no WorktreeCreate hook is set"
                )
                .hint("Set one; see docs/hooks.md."));
            }
            name => name,
        };
        self.provider_with(name, settings.provider_hooks.clone(), settings.env.clone())
    }
}

/// One locked worktree, while something is done to it.
struct Operation<'a> {
    engine: &'a Engine,
    journal: Journal,
    provider: Arc<dyn Provider>,
    /// How many hooks had started when the worktree was last searched for dotenv files.
    searched_at: AtomicU64,
    /// Marks every child process as this operation's.
    cx: Context,
}

impl Operation<'_> {
    fn record(&self) -> Record {
        self.journal.record()
    }

    fn update(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        self.journal.update(&self.cx, change)
    }

    /// Ends the operation in this state. What its hooks left running is then meant to run.
    fn finish(&self, state: crate::State) -> Result<()> {
        self.update(|record| {
            (record.state, record.operation) = (state, None);
            record.removal.take_if(|_| state != crate::State::Left);
        })
    }
}
