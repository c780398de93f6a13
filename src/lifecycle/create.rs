//! `new`: makes a worktree, or hands out the one of that name.

use super::draft::Draft;
use super::engine::Engine;
use super::locked::LockedWorktree;
use super::reattach::{Reattached, reattach};
use super::request::{CreateOutcome, CreateRequest};
use super::{gc, quarantine, show};
use crate::provider::Base;
use crate::store::Store;
use crate::sys::fs::{self, Lock};
use crate::{Name, Result, err};

impl Engine {
    /// Returns only a worktree that is ready. On a failure, all that was done is undone.
    pub fn create(&self, request: &CreateRequest) -> Result<CreateOutcome> {
        let name = self.check_create(request)?;
        if let Some(from) = &request.from {
            return self.fork(from, name, request);
        }
        self.holds().keep_if_abandoned(&name)?;
        let (mut lock, existing) = self.records().lock(&name)?;
        if let Some(record) = existing {
            match reattach(self, lock, record, &name, request)? {
                Reattached::Ready(outcome) => return Ok(*outcome),
                Reattached::NameIsFree(same_lock) => lock = same_lock,
            }
        }
        create_new(self, lock, &name, request)
    }

    /// `--from` is `--carry`, as if called in that worktree.
    fn fork(&self, from: &str, name: Name, request: &CreateRequest) -> Result<CreateOutcome> {
        let source = self.records().ready(from)?;
        let provider = self.provider(request.provider.as_deref())?;
        if provider.capabilities().carrying.is_none() {
            return Err(err!(
                Usage,
                "--from needs the git provider, and this project uses `{}`",
                provider.name()
            )
            .hint("Leave the option out, or in a git repository add `--provider git`."));
        }
        self.called_from(&source.checkout.path)
            .create(&CreateRequest {
                name: Some(name.into()),
                from: None,
                carry: true,
                ..request.clone()
            })
    }

    /// Refuses what can be refused before anything is touched, and returns the worktree's name.
    pub fn check_create(&self, request: &CreateRequest) -> Result<Name> {
        let name = self.name_for(request)?;
        request.check()?;
        if self.store.record(&name)?.is_none() {
            self.approvals().settings()?;
            self.provider(request.provider.as_deref())?;
        }
        Ok(name)
    }

    /// The name that a request asks for, or an unused one.
    pub(crate) fn name_for(&self, request: &CreateRequest) -> Result<Name> {
        if let Some(pull_request) = request.pull_request() {
            return Ok(pull_request.name());
        }
        let Some(target) = &request.name else {
            return Ok(unused_name(&self.store));
        };
        Name::new(target).or_else(|invalid| match self.records().find(target) {
            Ok(Some(by_path)) => Ok(by_path.checkout.name),
            _ => Err(invalid),
        })
    }
}

fn unused_name(store: &Store) -> Name {
    loop {
        let name = Name::generate();
        if !fs::exists(&store.worktrees().file(&name.key())) {
            return name;
        }
    }
}

fn create_new(
    engine: &Engine,
    lock: Lock,
    name: &Name,
    request: &CreateRequest,
) -> Result<CreateOutcome> {
    engine.approvals().settings()?;
    let provider = engine.provider(request.provider.as_deref())?;
    engine.check_resources()?;

    let draft = Draft { engine, request };
    let mut spec = draft.spec(name)?;
    let folder = draft.reserve_folder(&mut spec)?;
    if let Some(pull_request) = request.pull_request() {
        spec.base = Base::Request(quarantine::fetch(engine, &pull_request)?);
    }
    provider.capabilities().check(provider.name(), &spec)?;
    engine.trash().move_leftovers_from(&spec.checkout.path)?;
    let mut planned = provider.plan(&spec, &engine.cx)?;
    quarantine::decide(engine, &*provider, &spec, &mut planned)?;

    let record = draft.record(&*provider, planned)?;
    let worktree = LockedWorktree::begin_new(engine, lock, record, provider)?;
    // The record now keeps others from choosing the folder.
    drop(folder);
    match worktree.build(&spec, request) {
        Ok(built) => {
            gc::schedule_sweep(engine);
            let mut outcome = show::outcome(engine, &worktree.record(), true, built.method);
            outcome.worktree.audit = built.audit;
            Ok(outcome)
        }
        Err(error) => Err(worktree.fail(error, request.keep_on_failure)),
    }
}
