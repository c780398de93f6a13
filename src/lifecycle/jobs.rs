//! Runs the slow clean-up that calls leave for later.

use super::engine::Engine;
use super::{gc, spares};
use crate::{JobKind, Result};

impl Engine {
    /// Does what an earlier call left in [`Context::take_jobs`].
    pub fn run_job(&self, job: JobKind) -> Result<()> {
        match job {
            JobKind::Tidy => self.trash().tidy(),
            JobKind::Refill => spares::refill(self),
            JobKind::Sweep => gc::sweep(self),
        }
    }
}
