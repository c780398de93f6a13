//! A stranger's code stays that under any name: in a sibling made from it, or on a branch that was kept.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Engine;
use crate::git::{Git, Layout, Refs};
use crate::model::Checkout;
use crate::{Result, fs, store};

impl Engine {
    pub(super) fn must_quarantine(&self, planned: &Checkout, is_request: bool) -> Result<bool> {
        let Some(base) = &planned.base else { return Ok(false) };
        if is_request {
            return fs::touch(&self.strangers_dir().join(base)).map(|()| true);
        }
        let stamps = fs::children(&self.strangers_dir())?;
        let strangers: Vec<&str> = stamps.iter().filter_map(|stamp| stamp.file_name()?.to_str()).collect();
        let current = store::record_at(self.store.state(), &self.project.current).ok().flatten();
        let is_from_one = current.is_some_and(|current| current.checkout.quarantined);
        if (strangers.is_empty() && !is_from_one) || Layout::at(&self.project.root).is_none() {
            return Ok(false);
        }
        let git = Git::new(&self.project.root, &self.cx);
        let main_line = Refs::open(&git).main_line()?;
        // Once merged, it is the project's own.
        if main_line.contains(base) {
            return Ok(false);
        }
        if strangers.contains(&base.as_str())
            || (is_from_one
                && Refs::open(&git.at(&self.project.current)).commit("HEAD")?.as_ref() == Some(base))
        {
            return Ok(true);
        }
        // An earlier commit of the request, or a later one on top of it.
        let unmerged = |tips: &[&str]| {
            let lines = tips
                .iter()
                .map(|tip| format!("{tip}\n"))
                .chain(main_line.iter().map(|tip| format!("^{tip}\n")));
            let args = ["rev-list", "--ignore-missing", "--stdin", "--not", "--remotes=origin"];
            git.input(lines.collect::<String>()).run(&args)
        };
        let (theirs, ours) = (unmerged(&strangers)?, unmerged(&[base])?);
        let theirs: BTreeSet<&str> = theirs.lines().collect();
        Ok(ours.lines().any(|commit| theirs.contains(commit)))
    }

    /// The user has let this worktree's code run, and so may others that start from its commit.
    pub(super) fn clear_stranger(&self, checkout: &Checkout) -> Result<()> {
        let stamps = fs::children(&self.strangers_dir())?;
        let is_its = |stamp: &&PathBuf| checkout.base.as_ref().is_some_and(|base| stamp.ends_with(base));
        stamps.iter().filter(is_its).try_for_each(|stamp| fs::remove(stamp))
    }

    /// Has an empty file for the commit of each pull request that the user has not yet let run.
    fn strangers_dir(&self) -> PathBuf {
        self.store.stamp_file("strangers")
    }
}
