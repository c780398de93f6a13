//! The values that all layers share.

mod audit;
mod checkout;
mod error;
mod event;
mod name;
mod session;
mod vcs;
mod work;
mod worktree;

pub use audit::{Audit, Leak, Place, Unproven};
pub use checkout::{BranchOrigin, Checkout, Method};
pub(crate) use error::err;
pub use error::{Code, Error, Result, Shown};
pub use event::{Event, Job, JobKind};
pub use name::{Name, PullRequest};
pub use session::{SessionInfo, SessionWorktree};
pub use vcs::Vcs;
pub use work::{Loss, Nested, Unsaved, Work};
pub use worktree::{Lines, ResourceStatus, ServiceState, ServiceStatus, State, Summary, Worktree};

/// Environment variables by name.
pub type Vars = std::collections::BTreeMap<String, String>;
