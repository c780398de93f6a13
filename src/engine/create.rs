//! `new`: makes a worktree, re-attaches to one, or repairs one.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Engine, Operation};
use crate::error::err;
use crate::fs::{self, Lock};
use crate::git::{Git, fetch};
use crate::model::{BranchOrigin, Checkout, Method, State, Worktree};
use crate::populate::Copied;
use crate::provider::{self, Base, Created, Provider, Spec};
use crate::resource::Phase;
use crate::settings::{BaseRef, ProviderHooks, Span};
use crate::store::{Record, Stage};
use crate::text::random_hex;
use crate::{Audit, Name, PullRequest, Result, process, sync};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CreateRequest {
    /// A name, `#123`, or a pull request's URL. Default: a generated name.
    pub name: Option<String>,
    /// The revision to start from.
    pub base: Option<String>,
    /// Check out this local or remote branch, or make it.
    pub branch: Option<String>,
    pub provider: Option<String>,
    /// Start from HEAD and bring the uncommitted changes along.
    pub carry: bool,
    /// Check out only these folders.
    pub sparse: Vec<String>,
    /// Fetch first, or do not. Default: if the last fetch is old.
    pub fetch: Option<bool>,
    /// Leave resources, setup hooks and services for `setup`.
    pub no_setup: bool,
    /// If setup fails, keep the worktree in the state `failed`.
    pub keep_on_failure: bool,
    /// Let `gc` remove it once it is idle and has no unsaved work.
    pub ephemeral: bool,
    /// Ephemeral, and due after this time, such as `2h`.
    pub ttl: Option<Span>,
    /// Start from HEAD unless the settings name a `baseRef`, as suits a subagent.
    #[serde(skip)]
    pub prefer_head: bool,
    /// Set by [`CreateRequest::provisional`].
    #[serde(skip)]
    #[doc(hidden)]
    pub runner: Option<String>,
}

impl CreateRequest {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..Self::default()
        }
    }

    /// For a session that will discard the worktree. If that is killed, its next run replaces the
    /// worktree, and `gc` removes it unless it has unsaved work.
    pub fn provisional(self) -> Self {
        Self {
            runner: Some(process::Mark::new_operation()),
            ..self
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CreateOutcome {
    #[serde(flatten)]
    pub worktree: Worktree,
    pub is_new: bool,
    pub method: Method,
}

impl Engine {
    /// Returns only a worktree that is ready. On a failure, all that was done is undone.
    pub fn create(&self, request: &CreateRequest) -> Result<CreateOutcome> {
        let name = self.check_create(request)?;
        let pull_request = request.name.as_deref().and_then(PullRequest::parse);
        self.keep_if_abandoned(&name)?;
        let (mut lock, existing) = self.lock(&name)?;
        if let Some(record) = existing {
            check_same(&record, &name, pull_request.as_ref(), request)?;
            match self.reattach(lock, record, request)? {
                Reattached::Ready(outcome) => return Ok(*outcome),
                Reattached::Cleared(freed) => lock = freed,
            }
        }
        self.create_locked(lock, &name, pull_request, request)
    }

    /// Refuses what can be refused before anything is touched, and returns the worktree's name.
    pub fn check_create(&self, request: &CreateRequest) -> Result<Name> {
        let (name, pull_request) = self.name_for(request)?;
        if request.carry && (request.base.is_some() || pull_request.is_some()) {
            return Err(err!(
                Usage,
                "--carry starts from HEAD, so it goes with no other base"
            )
            .hint("Leave one of the two out."));
        }
        if pull_request.is_some() && (request.base.is_some() || request.branch.is_some()) {
            return Err(err!(
                Usage,
                "a pull request has its own commit, so it goes with neither --base nor --branch"
            ));
        }
        if self.store.record(&name)?.is_none() {
            self.approved_settings()?;
            self.choose_provider(request.provider.as_deref())?;
        }
        Ok(name)
    }

    /// The name that a request asks for, or an unused one.
    pub(super) fn name_for(&self, request: &CreateRequest) -> Result<(Name, Option<PullRequest>)> {
        let Some(text) = &request.name else {
            let is_unused = |name: &Name| !fs::exists(&self.store.worktrees().file(&name.key()));
            return Ok((
                std::iter::repeat_with(Name::generate)
                    .find(is_unused)
                    .unwrap_or_else(Name::generate),
                None,
            ));
        };
        if let Some(pull_request) = PullRequest::parse(text) {
            return Ok((pull_request.name(), Some(pull_request)));
        }
        let by_path = |error| {
            self.find(text)
                .ok()
                .flatten()
                .map(|record| record.checkout.name)
                .ok_or(error)
        };
        Ok((Name::new(text).or_else(by_path)?, None))
    }

    fn reattach(&self, lock: Lock, record: Record, request: &CreateRequest) -> Result<Reattached> {
        let name = record.checkout.name.clone();
        match super::show::state_of(&record) {
            State::Ready => {
                self.provider_of(&record)?
                    .verify(&record.checkout, &self.cx)?;
                if request.base.is_some() || request.carry || request.fetch == Some(true) {
                    self.cx
                        .warn(format!("`{name}` exists already, and stays as it is"));
                }
                self.mark_used(&record);
                Ok(Reattached::Ready(Box::new(self.outcome(
                    &record,
                    false,
                    Method::Existing,
                ))))
            }
            State::Left => Err(super::show::not_ready(&record)),
            State::Failed => {
                let (record, _) = self.set_up_locked(lock, record, false)?;
                Ok(Reattached::Ready(Box::new(self.outcome(
                    &record,
                    false,
                    Method::Existing,
                ))))
            }
            State::Missing => {
                self.approved_settings()?;
                let (lock, entry) = self.clear_missing(lock, record)?;
                self.cx.note(format!(
                    "The directory of `{name}` was gone; making it again."
                ));
                if request.base.is_some() || request.carry {
                    return Ok(Reattached::Cleared(lock));
                }
                let (old, _entry_lock) = (&entry.record, self.lock_entry(&entry)?);
                let ttl = old.expires_at.map(|expiry| {
                    Span(expiry.duration_since(SystemTime::now()).unwrap_or_default())
                });
                let request = CreateRequest {
                    ephemeral: request.ephemeral || old.ephemeral,
                    ttl: request.ttl.or(ttl),
                    no_setup: request.no_setup,
                    ..CreateRequest::default()
                };
                Ok(Reattached::Ready(Box::new(
                    self.restore_locked(lock, &name, &entry, &request)?,
                )))
            }
            // Its files are whole, and somebody may have worked in them since the kill.
            State::Creating
                if record.stage == Stage::SetupStarted && !record.checkout.hook_based =>
            {
                let (record, _) = self.set_up_locked(
                    lock,
                    Record {
                        state: State::Failed,
                        ..record
                    },
                    false,
                )?;
                Ok(Reattached::Ready(Box::new(self.outcome(
                    &record,
                    true,
                    Method::Existing,
                ))))
            }
            State::Creating | State::Removing => match self.recover(lock, record)? {
                (lock, Some(record)) => self.reattach(lock, record, request),
                (lock, None) => Ok(Reattached::Cleared(lock)),
            },
        }
    }

    fn create_locked(
        &self,
        lock: Lock,
        name: &Name,
        pull_request: Option<PullRequest>,
        request: &CreateRequest,
    ) -> Result<CreateOutcome> {
        self.approved_settings()?;
        let provider = self.choose_provider(request.provider.as_deref())?;
        self.check_resource_types()?;
        let mut spec = self.spec(name, request)?;
        let folder = self.reserve_folder(&spec.checkout.path, name)?;
        spec.checkout.path.clone_from(&folder.path);
        if let Some(pull_request) = &pull_request {
            spec.base = Base::Request(fetch::pull_request(
                &Git::new(&self.project.root, &self.cx),
                pull_request,
            )?);
        }
        let mut planned = provider.plan(&spec, &self.cx)?;
        planned.quarantined = self.must_quarantine(&planned, pull_request.is_some())?;

        let record = Record {
            pull_request,
            ..self.new_record(&*provider, planned, request)?
        };
        let operation = self.start(lock, record, provider)?;
        drop(folder);
        match operation.build(&spec, request) {
            Ok((method, audit)) => {
                self.schedule_sweep();
                let mut outcome = self.outcome(&operation.record(), true, method);
                outcome.worktree.audit = audit;
                Ok(outcome)
            }
            Err(error) => Err(operation.fail(error, request.keep_on_failure)),
        }
    }

    pub(super) fn spec(&self, name: &Name, request: &CreateRequest) -> Result<Spec> {
        let mut settings = self.settings()?.worktree.clone();
        settings.base_ref = settings
            .base_ref
            .or(request.prefer_head.then_some(BaseRef::Head));
        let checkout = Checkout {
            id: format!("{}-{}", name.slug(), random_hex(4)),
            name: name.clone(),
            project: self.project.root.clone(),
            path: self.worktree_root()?.join(name.slug()),
            branch: None,
            base: None,
            stacked: false,
            as_of: Some(SystemTime::now()),
            branch_origin: BranchOrigin::Existing,
            registration: None,
            hook_based: false,
            fresh: true,
            quarantined: false,
        };
        let (base, current) = (
            request.base.clone().map_or(Base::Default, Base::Given),
            self.project.current.clone(),
        );
        let CreateRequest {
            branch,
            fetch,
            sparse,
            carry,
            ..
        } = request.clone();
        Ok(Spec {
            checkout,
            current,
            base,
            branch,
            fetch,
            sparse,
            carry,
            settings,
        })
    }

    pub(super) fn new_record(
        &self,
        provider: &dyn Provider,
        checkout: Checkout,
        request: &CreateRequest,
    ) -> Result<Record> {
        let (settings, now) = (self.settings()?, SystemTime::now());
        let uses_hooks = provider.name() == provider::hook::NAME;
        Ok(Record {
            checkout,
            state: State::Creating,
            stage: Stage::Planned,
            provider: provider.name().into(),
            hooks: if uses_hooks {
                settings.provider_hooks.clone()
            } else {
                ProviderHooks::default()
            },
            teardown: Vec::new(),
            approved: self.undo_digests()?,
            created_at: now,
            expires_at: request.ttl.map(|ttl| now + ttl.0),
            missing_since: None,
            ephemeral: request.ephemeral || request.ttl.is_some(),
            pull_request: None,
            handed_out: false,
            operation: None,
            resources: Vec::new(),
            resource_variables: Default::default(),
            runner: request.runner.clone(),
            provisional: request.runner.is_some(),
            env: settings.env.clone(),
            placed: Vec::new(),
            wiring: Default::default(),
            removal: None,
            restored_from: None,
        })
    }

    /// Writes a new worktree's first record.
    pub(super) fn start(
        &self,
        lock: Lock,
        record: Record,
        provider: Arc<dyn Provider>,
    ) -> Result<Operation<'_>> {
        self.store.register(&self.cx)?;
        self.hide_from_enclosing_checkout(&record.checkout.path)?;
        let operation = Operation {
            provider,
            ..self.begin(lock, record)?
        };
        operation
            .update(|_| {})
            .inspect_err(|_| drop(operation.journal.delete()))?;
        Ok(operation)
    }

    pub(super) fn outcome(&self, record: &Record, is_new: bool, method: Method) -> CreateOutcome {
        CreateOutcome {
            worktree: Worktree {
                env: record.resource_env(),
                ..self.describe(record)
            },
            is_new,
            method,
        }
    }
}

enum Reattached {
    Ready(Box<CreateOutcome>),
    /// The name is free again.
    Cleared(Lock),
}

fn check_same(
    record: &Record,
    name: &Name,
    pull_request: Option<&PullRequest>,
    request: &CreateRequest,
) -> Result<()> {
    let (existing, number) = (&record.checkout.name, |request: &PullRequest| {
        request.number
    });
    if existing != name {
        return Err(err!(
            WorktreeInvalidSlug,
            "`{name}` differs from the worktree `{existing}` only in letter case"
        )
        .hint(format!("Use `{existing}`, or choose another name.")));
    }
    if pull_request.is_some()
        && pull_request.map(number) != record.pull_request.as_ref().map(number)
    {
        return Err(err!(
            PathInUse,
            "the worktree `{name}` exists and is not that request"
        )
        .hint(format!("Remove it first: `ramet remove {name}`.")));
    }
    if record.handed_out && request.branch.is_some() && request.branch != record.checkout.branch {
        return Err(
            err!(Usage, "the worktree `{name}` exists, on another branch")
                .hint("Choose another name, or leave --branch out."),
        );
    }
    Ok(())
}

impl Operation<'_> {
    fn build(&self, spec: &Spec, request: &CreateRequest) -> Result<(Method, Option<Audit>)> {
        let planned = self.record().checkout;
        let sets_up = !request.no_setup && !planned.quarantined;
        let started = Instant::now();
        let check_out = || -> Result<(Created, Copied, Duration)> {
            let created = self.provider.create(spec, &planned, &self.cx)?;
            self.update(|record| {
                record.checkout = created.checkout.clone();
                record.stage = Stage::CheckedOut;
            })?;
            let copied = self.copy_includes(created.sources_dated, created.stock.as_deref())?;
            Ok((created, copied, started.elapsed()))
        };
        let (early_resources, checked_out) =
            if sets_up && !self.engine.settings()?.resources.is_empty() {
                sync::both(|| self.make_resources(Phase::Alongside), check_out)
            } else {
                (Ok(()), check_out())
            };
        let (created, copied, took) = checked_out?;
        // The dotenv files come last, so that each is written once, with the resources' values.
        self.finish_populating(copied)?;
        if spec.carry {
            let placed = self.record().placed;
            self.provider
                .carry(&spec.current, &created.checkout, &placed, &self.cx)?;
            self.wire()?;
        }
        self.engine
            .after_checkout(&*self.provider, spec, &created, took);
        early_resources?;

        let mut audit = None;
        if sets_up {
            audit = Some(self.set_up()?);
        } else if planned.quarantined {
            let name = &planned.name;
            self.cx.note(format!("This is a stranger's code, so it got no secrets and nothing was run. Once you have read it: ramet setup {name}"));
        }
        self.cx.check_cancelled()?;
        self.hand_out(State::Ready)?;
        Ok((created.method, audit))
    }

    /// From here on, whatever changes in the worktree is the user's work.
    pub(super) fn hand_out(&self, state: State) -> Result<()> {
        self.provider.seal(&self.record().checkout, &self.cx)?;
        self.update(|record| {
            (record.state, record.handed_out, record.operation) = (state, true, None)
        })
    }

    /// Undoes a creation that failed, or keeps it if that was asked for and its files are whole.
    pub(super) fn fail(mut self, error: crate::Error, keep: bool) -> crate::Error {
        self.cx = self.cx.uninterruptible();
        let Record {
            checkout,
            stage,
            handed_out,
            ..
        } = self.record();
        let keep =
            handed_out || (keep && stage > Stage::Planned && error.code != crate::Code::Cancelled);
        self.journal.note(|record| record.provisional = false);
        if keep && self.hand_out(State::Failed).is_ok() {
            let (name, path) = (&checkout.name, checkout.path.display());
            return error.hint(format!(
                "The worktree is kept at {path}. Fix the cause, then run `ramet setup {name}`."
            ));
        }
        if let Err(cause) = self.roll_back(false) {
            self.cx.warn(format!(
                "could not undo everything ({cause}); `ramet gc` will finish that"
            ));
        }
        error
    }
}
