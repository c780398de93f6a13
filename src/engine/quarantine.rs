//! A stranger's code stays that under any name: in a sibling made from it, or on a branch that was kept.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Engine;
use crate::git::{Git, Layout, Refs};
use crate::model::Checkout;
use crate::{Result, fs, store};

impl Engine {
    pub(super) fn must_quarantine(&self, planned: &Checkout, is_request: bool) -> Result<bool> {
        let Some(base) = &planned.base else {
            return Ok(false);
        };
        if is_request {
            return fs::touch(&self.strangers_dir().join(base)).map(|()| true);
        }
        let (approved, strangers): (Vec<_>, Vec<_>) = self
            .stranger_stamps()?
            .into_iter()
            .partition(|stamp| stamp.starts_with('^'));
        let current = store::record_at(self.store.state(), &self.project.current)
            .ok()
            .flatten();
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
        if strangers.contains(base)
            || (is_from_one
                && Refs::open(&git.at(&self.project.current))
                    .commit("HEAD")?
                    .as_ref()
                    == Some(base))
        {
            return Ok(true);
        }
        // An earlier commit of the request, or a later one on top of it.
        let (own, origins) = (
            main_line.iter().map(|tip| format!("^{tip}")),
            origins_branches(&git)?,
        );
        let trusted: Vec<String> = own.chain(approved).collect();
        let unmerged = |tips: &[String]| {
            let args = ["rev-list", "--ignore-missing", "--stdin", "--not"].map(String::from);
            git.input([tips, &trusted].concat().join("\n"))
                .run(&[&args[..], &origins].concat())
        };
        let (theirs, ours) = (unmerged(&strangers)?, unmerged(std::slice::from_ref(base))?);
        let theirs: BTreeSet<&str> = theirs.lines().collect();
        Ok(ours.lines().any(|commit| theirs.contains(commit)))
    }

    /// The user has let this worktree's code run, and so may others that start from its commit.
    pub(super) fn clear_stranger(&self, checkout: &Checkout) -> Result<()> {
        let Some(base) = &checkout.base else {
            return Ok(());
        };
        fs::remove(&self.strangers_dir().join(base))?;
        fs::touch(&self.strangers_dir().join(format!("^{base}")))
    }

    fn stranger_stamps(&self) -> Result<Vec<String>> {
        let stamps = fs::children(&self.strangers_dir())?;
        Ok(stamps
            .iter()
            .filter_map(|stamp| Some(stamp.file_name()?.to_str()?.into()))
            .collect())
    }

    /// Has an empty file for the commit of each pull request, named as `git rev-list` takes it: with
    /// a `^` once the user has let it run.
    fn strangers_dir(&self) -> PathBuf {
        self.store.stamp_file("strangers")
    }
}

/// The `git rev-list` arguments for origin's branches, without the requests that a refspec puts among them.
fn origins_branches(git: &Git) -> Result<Vec<String>> {
    let refspecs = git
        .ask_line(&["config", "--get-all", "remote.origin.fetch"])?
        .unwrap_or_default();
    let requests = refspecs
        .lines()
        .filter_map(|refspec| refspec.split_once(":refs/remotes/"));
    let requests =
        requests.filter(|(source, _)| !source.trim_start_matches('+').starts_with("refs/heads/"));
    Ok(requests
        .map(|(_, place)| format!("--exclude={place}"))
        .chain(["--remotes=origin".into()])
        .collect())
}
