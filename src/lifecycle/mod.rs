//! The life of a worktree, from `new` to the trash and back. Every interface calls this module, and
//! has no such logic of its own.
//!
//! It knows no particular version control system and no particular resource: it sees a provider's
//! [`Capabilities`](crate::provider::Capabilities) and the [`Resource`](crate::resource::Resource) trait.
//!
//! | To follow | Read |
//! |---|---|
//! | Opening a project | `engine`, `registry`, `open` |
//! | Finding and locking a worktree | `records`, `locked`, `holds` |
//! | `new` | `request`, `create`, `reattach`, `draft`, `build`, `spares`, `warm` |
//! | `setup` | `setup`, `fill`, `overwritten`, `resources`, `leases`, `quarantine`, `trust` |
//! | Wiring | `wires`, `assignments`, `rewiring`, `environment`, `audit` |
//! | `remove` | `remove`, `teardown`, `kept`, `orphans`, `forget` |
//! | `restore` | `trash`, `tidy`, `restore` |
//! | `start`, `stop` | `services`, `switching`, `generated` |
//! | `db` | `databases`, `snapshots` |
//! | After a kill or a move | `recovery`, `gc`, `verdict`, `repair`, `relocation` |
//! | Looking | `show`, `logs`, `changes` |

mod adopt;
mod applying;
mod assignments;
mod audit;
mod build;
mod changes;
mod create;
mod databases;
mod draft;
mod engine;
mod environment;
mod fill;
mod forget;
mod gc;
mod generated;
mod holds;
mod jobs;
mod kept;
mod leases;
mod locked;
mod logs;
mod mirror;
mod open;
mod orphans;
mod overwritten;
mod providers;
mod quarantine;
mod reattach;
mod records;
mod recovery;
mod registry;
mod relocation;
mod remove;
mod removed;
mod repair;
mod request;
mod reserve;
mod resources;
mod restore;
mod rewiring;
mod services;
mod setup;
mod show;
mod snapshots;
mod spares;
mod switching;
mod teardown;
mod tidy;
mod trash;
mod trust;
mod verdict;
mod warm;
mod wires;

pub use audit::Audited;
pub use changes::Applied;
pub use databases::{DataChange, DatabaseInfo, DatabaseList, Databases, SnapshotInfo};
pub use engine::Engine;
pub use environment::Runnable;
#[cfg(feature = "cli")]
pub(crate) use environment::exports_here;
pub use gc::{GcItem, GcReport, GcRequest};
pub use logs::LogFile;
pub(crate) use logs::secrets_at;
pub(crate) use records::checkout_holding;
pub use registry::Registry;
pub use remove::RemoveRequest;
pub use removed::Removed;
pub(crate) use repair::Problem;
pub use request::{CreateOutcome, CreateRequest};
pub use restore::{Restorable, RestoreRequest};
pub use services::{ServiceRequest, Switched};
pub use show::{Foreign, ListRequest, Listed};
pub use trust::Approval;
pub use warm::Warmed;
