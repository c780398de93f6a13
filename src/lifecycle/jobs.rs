//! Runs the slow clean-up that calls leave for later.

use super::engine::Engine;
use super::{gc, kept, snapshots, spares};
use crate::{JobKind, Result};

impl Engine {
    /// Does what an earlier call left in [`Context::take_jobs`].
    pub fn run_job(&self, job: JobKind) -> Result<()> {
        match job {
            JobKind::Tidy => {
                let tidied = self.trash().tidy();
                let collected = kept::collect(self, kept::Collecting::default())?;
                tidied.and(collected.into_iter().try_for_each(|freed| freed.map(drop)))
            }
            JobKind::Tend => snapshots::tend(self),
            JobKind::Refill => spares::refill(self),
            JobKind::Sweep => gc::sweep(self),
        }
    }
}
