//! Isolated, ready-to-work copies of a project, with their own databases and ports.
//!
//! The library never prints, prompts, exits or changes directory. It is handed a [`Context`], and
//! an [`Engine`] turns requests into outcomes.
//!
//! ```
//! use ramet::{Context, CreateRequest, Engine, RemoveRequest};
//!
//! # let temp = tempfile::tempdir()?;
//! # let project = temp.path().join("app");
//! # assert!(std::process::Command::new("git").args(["init", "--quiet"]).arg(&project).status()?.success());
//! let cx = Context::from_process().in_dir(&project);
//! # let cx = ["HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"].iter().fold(cx, |cx, name| cx.with_var(name, temp.path()));
//! let engine = Engine::open(&cx)?;
//!
//! let made = engine.create(&CreateRequest::named("fix-login"))?;
//! std::fs::write(made.worktree.path.join("notes.txt"), "not committed")?;
//!
//! let refused = engine.remove(&RemoveRequest::named("fix-login")).unwrap_err();
//! assert_eq!(refused.code, ramet::Code::UnsavedWork);
//!
//! engine.remove(&RemoveRequest::discarding("fix-login"))?;
//! for job in cx.take_jobs() {
//!     engine.run_job(job.kind)?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

pub mod api;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod context;
pub mod features;
mod hook;
mod lifecycle;
mod model;
mod populate;
pub mod provider;
pub mod resource;
#[cfg(feature = "serve")]
pub mod serve;
pub mod settings;
mod store;
mod sys;
mod text;
mod virtualenv;
mod wiring;

pub use context::{Caller, Context};
pub use lifecycle::{
    Applied, Approval, Audited, CreateOutcome, CreateRequest, DataChange, DatabaseInfo,
    DatabaseList, Databases, Engine, Foreign, GcItem, GcReport, GcRequest, ListRequest, Listed,
    LogFile, Registry, RemoveRequest, Removed, Restorable, RestoreRequest, Runnable,
    ServiceRequest, SnapshotInfo, Switched, Warmed,
};
pub(crate) use model::err;
pub use model::{
    Audit, BranchOrigin, Checkout, Code, Error, Event, Job, JobKind, Leak, Lines, Loss, Method,
    Name, Nested, Place, PullRequest, ResourceStatus, Result, ServiceState, ServiceStatus,
    SessionInfo, SessionWorktree, Shown, State, Summary, Unproven, Unsaved, Vars, Vcs, Work,
    Worktree,
};
pub use provider::{Diff, DiffStat, FileDiffs, Project};
pub use wiring::Exports;
