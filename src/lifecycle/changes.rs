//! `diff` and `apply`: a worktree's changes since its baseline, committed or not.

use std::io::Write;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::applying;
use super::engine::Engine;
use super::records::not_ready;
use crate::provider::{self, LargeFile, Tally};
use crate::sys::fs::{self, Stamp};
use crate::{Diff, DiffStat, Loss, Nested, Result, State, err, store};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub name: String,
    #[serde(flatten)]
    pub stat: DiffStat,
}

impl Engine {
    /// Streams the changes as a patch. Nothing in the worktree is touched.
    pub fn write_diff(&self, target: &str, out: &mut dyn Write) -> Result<()> {
        for file in self.write_patch(target, out)? {
            file.write_entry(out)?;
            let path = file.path.display();
            self.cx.warn(format!(
                "{path} is too large for a patch, which only names it; `ramet apply` copies it"
            ));
        }
        Ok(())
    }

    /// Returns the files that are too large for the patch.
    fn write_patch(&self, target: &str, out: &mut dyn Write) -> Result<Vec<LargeFile>> {
        let record = self.records().get(target)?;
        if !matches!(record.state(), State::Ready | State::Failed | State::Left) {
            return Err(not_ready(&record));
        }
        let provider = self.provider_to_look_at(&record)?;
        provider
            .capabilities()
            .changes
            .write_diff(&record.checkout, &record.placed, out, &self.cx)
    }

    /// The changes, with the patch cut at `limit` bytes.
    pub fn diff(&self, target: &str, limit: usize) -> Result<Diff> {
        Diff::collect(limit, |out| self.write_diff(target, out))
    }

    /// Brings the changes into the main checkout's files: wholly or, on a conflict, not at all.
    pub fn apply(&self, target: &str) -> Result<Applied> {
        let checkout = self.checkout(target)?;
        let name = checkout.name.to_string();
        self.project.require_main_checkout()?;
        let scratch = fs::Scratch::new(&self.cx)?;
        let patch = scratch.path().join("patch");
        let mut tally = Tally::new(fs_err::File::create(&patch)?, usize::MAX);
        let large_files = self.write_patch(target, &mut tally)?;
        tally.stat.files += large_files.len();

        let unsaved = self.work(target)?.unsaved;
        let paths: Vec<PathBuf> = unsaved
            .files
            .iter()
            .map(|file| checkout.path.join(file))
            .collect();
        require_readable(&paths)?;
        let is_a_repository =
            |path: &PathBuf| fs::is_real_dir(path) && provider::has_repository_link(path);
        if tally.moves_submodule
            || unsaved.other.iter().any(is_beyond_a_patch)
            || paths.iter().any(is_a_repository)
        {
            return Err(err!(Conflict, "`{name}` has changes in a submodule, an external or a nested repository, which no patch can hold")
                .hint("Push those from inside it, and merge the worktree's branch."));
        }
        if let Some(under_way) = unsaved
            .other
            .iter()
            .find(|loss| matches!(loss, Loss::UnderWay(_)))
        {
            return Err(
                err!(Conflict, "`{name}` is not in a state to apply: {under_way}")
                    .hint("Finish or abort that first."),
            );
        }
        // An empty patch takes the place of an earlier one, too.
        let was_applied = fs::exists(&store::applied_dir(&checkout.id, &self.cx)?);
        if was_applied || tally.stat.files > 0 || patch.metadata()?.len() > 0 {
            applying::run(self, &checkout, &patch, &large_files)?;
        }
        Ok(Applied {
            name,
            stat: tally.stat,
        })
    }
}

/// A patch silently leaves out a file that cannot be read.
fn require_readable(paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        if Stamp::of(path).is_some_and(|stamp| stamp.is_file()) {
            fs_err::File::open(path)?;
        }
    }
    Ok(())
}

/// Whether these are changes to the project that its patch does not have.
fn is_beyond_a_patch(loss: &Loss) -> bool {
    match loss {
        Loss::Nested { kind, .. } | Loss::NestedLock { kind, .. } => *kind == Nested::Submodule,
        Loss::Externals => true,
        Loss::UnderWay(_)
        | Loss::WorktreeElsewhere(_)
        | Loss::Unverifiable(_)
        | Loss::Described(_) => false,
    }
}
