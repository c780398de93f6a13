//! Makes every reference to something of the main checkout follow to the worktree's own.
//!
//! A resource stands for one [`Thing`]: a database on a server, an SQLite file, a Redis server or a
//! port. Applications spell such a thing in many ways, and in many places. This module knows them,
//! and nothing of worktrees' records, version control or how resources are made.
//!
//! | To learn about | Read |
//! |---|---|
//! | The words for databases, hosts and ports | `spellings`, `variable` |
//! | Finding a thing in a value, and spelling another alike | `reference` |
//! | Dotenv files, and frameworks' configuration | `dotenv`, `files`, `framework`, `code` |
//! | What a resource stands for | `source` |
//! | Where a reference leads | `wire` |
//! | Changing a worktree's files, and its processes' variables | `rewrite`, `exports` |
//! | What is still shared | `audit` |

mod audit;
pub(crate) mod code;
pub(crate) mod dotenv;
mod exports;
mod fields;
pub(crate) mod files;
pub(crate) mod framework;
mod layers;
mod rails;
pub(crate) mod reference;
mod rewrite;
pub(crate) mod search;
mod shared;
mod source;
pub(crate) mod spellings;
mod state;
#[cfg(test)]
mod tests;
mod thing;
pub(crate) mod url;
pub(crate) mod variable;
mod wire;

pub(crate) use audit::{Auditor, is_in_use};
pub use audit::{Clients, Session, Share};
pub(crate) use exports::Exporter;
pub use exports::Exports;
pub(crate) use fields::field_of;
pub(crate) use layers::is_outranked;
pub(crate) use rails::refuse_url_for_tests;
pub(crate) use rewrite::{Assignment, Rewrite, Rewritten};
pub(crate) use shared::Shared;
pub(crate) use source::MainCheckout;
pub use source::{Category, Source, Sources};
pub(crate) use state::WiringState;
pub use thing::{Server, System, Thing};
pub(crate) use wire::{Wire, Wiring};
