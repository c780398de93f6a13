//! `new` for a name that has a worktree already: it is handed out, finished, or made again.

use std::time::SystemTime;

use super::engine::Engine;
use super::records::not_ready;
use super::request::{CreateOutcome, CreateRequest};
use super::{recovery, restore, setup, show};
use crate::settings::Span;
use crate::store::{Record, Stage};
use crate::sys::fs::Lock;
use crate::{Method, Name, Result, State, err};

pub(super) enum Reattached {
    Ready(Box<CreateOutcome>),
    /// The worktree was only a leftover, and is gone now.
    NameIsFree(Lock),
}

pub(super) fn reattach(
    engine: &Engine,
    lock: Lock,
    record: Record,
    name: &Name,
    request: &CreateRequest,
) -> Result<Reattached> {
    check_same(&record, name, request)?;
    let ready = |record: &Record, is_new| {
        let outcome = show::outcome(engine, record, is_new, Method::Existing);
        Ok(Reattached::Ready(Box::new(outcome)))
    };
    match record.state() {
        State::Ready => {
            let provider = engine.provider_of(&record)?;
            provider
                .capabilities()
                .identity
                .verify(&record.checkout, &engine.cx)?;
            if request.base.is_some() || request.carry || request.fetch == Some(true) {
                engine
                    .cx
                    .warn(format!("`{name}` exists already, and stays as it is"));
            }
            engine.records().mark_used(&record);
            ready(&record, false)
        }
        State::Left => Err(not_ready(&record)),
        State::Failed => ready(&setup::resume(engine, lock, record)?, false),
        State::Missing => make_again(engine, lock, record, request),
        // Its files are whole, and somebody may have worked in them since the kill.
        State::Creating if can_resume_setup(engine, &record)? => {
            ready(&setup::resume(engine, lock, record)?, true)
        }
        State::Creating | State::Removing => match recovery::recover(engine, lock, record)? {
            (lock, Some(record)) => reattach(engine, lock, record, name, request),
            (lock, None) => Ok(Reattached::NameIsFree(lock)),
        },
    }
}

fn can_resume_setup(engine: &Engine, record: &Record) -> Result<bool> {
    Ok(record.stage == Stage::SetupStarted
        && engine.provider_of(record)?.capabilities().resumes_setup)
}

/// Replaces a worktree that was deleted by hand: its commits go into the trash, and come back from there.
fn make_again(
    engine: &Engine,
    lock: Lock,
    record: Record,
    request: &CreateRequest,
) -> Result<Reattached> {
    let name = record.checkout.name.clone();
    engine.approvals().settings()?;
    let (lock, entry) = recovery::clear_missing(engine, lock, record)?;
    engine.cx.note(format!(
        "The directory of `{name}` was gone; making it again."
    ));
    if request.base.is_some() || request.carry || engine.trash().is_empty(&entry)? {
        return Ok(Reattached::NameIsFree(lock));
    }

    let _entry_lock = engine.trash().lock(&entry)?;
    let lifetime = entry.record.lifetime;
    let time_left =
        |expiry: SystemTime| Span(expiry.duration_since(SystemTime::now()).unwrap_or_default());
    let request = CreateRequest {
        ephemeral: request.ephemeral || lifetime.is_ephemeral(),
        ttl: request.ttl.or(lifetime.expiry().map(time_left)),
        no_setup: request.no_setup,
        ..CreateRequest::default()
    };
    let outcome = restore::bring_back(engine, lock, &name, &entry, &request)?;
    Ok(Reattached::Ready(Box::new(outcome)))
}

/// Fails if the existing worktree is not the one that the request means.
fn check_same(record: &Record, name: &Name, request: &CreateRequest) -> Result<()> {
    let existing = &record.checkout.name;
    if existing != name {
        return Err(err!(
            WorktreeInvalidSlug,
            "`{name}` differs from the worktree `{existing}` only in letter case"
        )
        .hint(format!("Use `{existing}`, or choose another name.")));
    }
    if let Some(wanted) = request.pull_request()
        && record
            .pull_request
            .as_ref()
            .is_none_or(|made| made.number != wanted.number)
    {
        return Err(err!(
            PathInUse,
            "the worktree `{name}` exists and is not that request"
        )
        .hint(format!("Remove it first: `ramet remove {name}`.")));
    }
    if record.phase.is_handed_out()
        && request.branch.is_some()
        && request.branch != record.checkout.branch
    {
        return Err(
            err!(Usage, "the worktree `{name}` exists, on another branch")
                .hint("Choose another name, or leave --branch out."),
        );
    }
    Ok(())
}
