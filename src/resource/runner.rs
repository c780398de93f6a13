//! The part of a resource type that runs something, which `ramet start` and `ramet stop` switch.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use super::{Lease, Site};
use crate::sys::process::Running;
use crate::sys::sync::locked;
use crate::{Result, ServiceStatus};

/// A *part* is one of several services of a lease. `None` stands for all.
pub trait Runner: Sync {
    /// The files for a worktree that is handed out while this lease is not made.
    fn guard(&self, _lease: &Lease, _site: &Site) -> Result<Vec<Generated>> {
        Ok(Vec::new())
    }

    /// Brings the lease in line with the worktree's files, and returns the files that it needs there.
    /// It is called after `create`, and before each start.
    fn refresh(&self, _lease: &mut Lease, _site: &Site) -> Result<Vec<Generated>> {
        Ok(Vec::new())
    }

    /// Starts what is not running, and waits until it is ready.
    fn start(&self, lease: &Lease, part: Option<&str>, site: &Site) -> Result<()>;

    /// Stops it, and keeps its data and its ports.
    fn halt(&self, lease: &Lease, part: Option<&str>, site: &Site) -> Result<()>;

    /// The state of each of its services. It need not know which were stopped on purpose.
    fn states(&self, lease: &Lease, census: &Census, site: &Site) -> Vec<ServiceStatus>;
}

/// A file for the worktree, which no commit may take.
pub struct Generated {
    /// Relative to the worktree.
    pub path: PathBuf,
    pub text: String,
}

/// What runs on this machine. Each fact is found out when it is first needed, and once for all worktrees.
#[derive(Default)]
pub struct Census {
    processes: OnceLock<Option<Running>>,
    answers: Mutex<BTreeMap<String, Option<Arc<str>>>>,
}

impl Census {
    /// What a program has answered to a question. `None` if asking has failed.
    pub fn answer_to(
        &self,
        question: String,
        ask: impl FnOnce() -> Result<String>,
    ) -> Option<Arc<str>> {
        let mut answers = locked(&self.answers);
        answers
            .entry(question)
            .or_insert_with(|| ask().ok().map(Arc::from))
            .clone()
    }

    /// `None` if the table of processes cannot be read.
    pub(crate) fn processes(&self) -> Option<&Running> {
        self.processes.get_or_init(|| Running::now().ok()).as_ref()
    }
}
