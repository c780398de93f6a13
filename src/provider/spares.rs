//! The part of a provider that makes checkouts in advance.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::spec::Spec;
use crate::{Context, Result};

/// A checkout made in advance, which [`Provider::create`](super::Provider::create) claims.
#[derive(Clone, Debug)]
pub struct Spare {
    pub dir: PathBuf,
    /// No source file in it is older.
    pub sources_dated: SystemTime,
}

/// Keeps a project's spares. The caller holds the project's lock on spares for `build` and `sweep`.
pub trait SpareStorage {
    /// The folders of the spares that a worktree of this spec could claim.
    fn ready(&self, spec: &Spec, cx: &Context) -> Vec<PathBuf>;

    /// Makes one more, and lets `stock` add includes to it before it can be claimed. Returns false if
    /// this project can have none.
    fn build(
        &self,
        spec: &Spec,
        stock: &dyn Fn(&Spare) -> Result<()>,
        cx: &Context,
    ) -> Result<bool>;

    /// Gives back what is left of a claimed spare, for `sweep` to delete.
    fn release(&self, claimed: &Path);

    /// Deletes all but `keep` spares, and what claims and kills have left behind.
    fn sweep(&self, spec: &Spec, keep: usize, cx: &Context) -> Result<()>;
}
