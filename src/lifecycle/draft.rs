//! A worktree before it exists: its folder, what its provider is asked, and its first record.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use super::engine::Engine;
use super::request::CreateRequest;
use crate::provider::{Base, Provider, Spec};
use crate::settings::{BaseRef, ProviderHooks};
use crate::store::{self, Phase, Record, Run, Stage};
use crate::sys::fs::{self, Lock};
use crate::{Checkout, Name, Result, text};

/// In the home folder, for the projects whose own parent folder cannot be written.
const SHARED_ROOT: &str = "ramet.worktrees";

pub(super) struct Draft<'a> {
    pub engine: &'a Engine,
    pub request: &'a CreateRequest,
}

impl Draft<'_> {
    pub fn spec(&self, name: &Name) -> Result<Spec> {
        let Self { engine, request } = *self;
        let mut settings = engine.settings()?.worktree.clone();
        if request.prefer_head {
            settings.base_ref.get_or_insert(BaseRef::Head);
        }
        let path = root_for_worktrees(engine)?.join(name.slug());
        Ok(Spec {
            checkout: Checkout::suggested(name, &engine.project.root, path),
            current: engine.project.current.clone(),
            base: request.base.clone().map_or(Base::Default, Base::Given),
            branch: request.branch.clone(),
            fetch: request.fetch,
            sparse: request.sparse.clone(),
            carry: request.carry,
            settings,
        })
    }

    /// Keeps others from choosing the spec's folder until the lock is dropped. If a worktree of another
    /// name has that folder, the spec gets the first free one with `-2`, `-3` and so on. The names
    /// `fix/login` and `fix-login` want the same one.
    pub fn reserve_folder(&self, spec: &mut Spec) -> Result<Lock> {
        let Engine { store, cx, .. } = self.engine;
        let checkout = &mut spec.checkout;
        let wanted = checkout.path.clone();
        let mut number = 1;
        loop {
            let key = text::short_hash(fs::bytes_of(&checkout.path).to_ascii_lowercase());
            let lock = store.lock(&format!("{key}.folder"), cx)?;
            let is_anothers = |other: Record| {
                other.checkout.name != checkout.name || other.checkout.project != checkout.project
            };
            if !store::record_at(store.state(), &checkout.path)?.is_some_and(is_anothers) {
                return Ok(lock);
            }
            number += 1;
            checkout.path.clone_from(&wanted);
            checkout.path.as_mut_os_string().push(format!("-{number}"));
        }
    }

    pub fn record(&self, provider: &dyn Provider, planned: Checkout) -> Result<Record> {
        let settings = self.engine.settings()?;
        let now = SystemTime::now();
        let hooks = if provider.capabilities().runs_user_code {
            settings.provider_hooks.clone()
        } else {
            ProviderHooks::default()
        };
        let run = match self.request.runner.clone() {
            Some(mark) => Run::Unfinished { mark },
            None => Run::None,
        };
        Ok(Record {
            mount: planned.path.parent().and_then(fs::mount_point_of),
            checkout: planned,
            phase: Phase::Creating,
            stage: Stage::Planned,
            provider: provider.name().into(),
            hooks,
            teardown_hooks: Vec::new(),
            approved: self.engine.approvals().undo_digests()?,
            created_at: now,
            lifetime: self.request.lifetime(now),
            run,
            missing_since: None,
            former_ports: Default::default(),
            pull_request: self.request.pull_request(),
            operation_mark: None,
            resources: Vec::new(),
            resource_variables: BTreeSet::new(),
            env: settings.env.clone(),
            placed: Vec::new(),
            wiring: Default::default(),
            data_from: self.data_from()?,
            restored_from: None,
        })
    }

    /// Carried changes may need the schema of the worktree that they come from. If that is not set up
    /// yet, it has only the data that it is to get.
    fn data_from(&self) -> Result<Option<Name>> {
        if !self.request.carry {
            return Ok(None);
        }
        Ok(self.engine.records().current()?.and_then(|caller| {
            let is_set_up = caller.resources.iter().any(|lease| lease.made);
            if is_set_up {
                Some(caller.checkout.name)
            } else {
                caller.data_from
            }
        }))
    }
}

/// The folder that holds new worktrees. By default that is `<project>.worktrees`, beside the
/// project: inside it, the project's own tools would find, import and clean up their files.
pub(super) fn root_for_worktrees(engine: &Engine) -> Result<PathBuf> {
    if let Some(root) = &engine.settings()?.worktree.root {
        return Ok(root.clone());
    }
    let anchor = &engine.project.anchor;
    let name = engine.project.name();
    let beside = fs::resolve(&anchor.with_file_name(format!("{name}.worktrees")));
    if !beside.starts_with(anchor) && (beside.is_dir() || fs::can_create_in(&beside)) {
        return Ok(beside);
    }

    let unique_name = format!("{name}-{}", &text::short_hash(fs::bytes_of(anchor))[..6]);
    let in_home = engine
        .cx
        .home()
        .map(|home| fs::resolve(&home.join(SHARED_ROOT)));
    let shared = match in_home {
        Some(root) if !root.starts_with(anchor) && fs::can_create_in(&root) => root,
        _ => fs::resolve(&engine.store.state().join("worktrees")),
    };
    Ok(shared.join(unique_name))
}
