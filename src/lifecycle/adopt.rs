//! `adopt`: takes over a worktree that ramet did not make.

use std::path::Path;

use super::draft::Draft;
use super::engine::Engine;
use super::locked::LockedWorktree;
use super::request::CreateRequest;
use super::{kept, show};
use crate::store::{self, Phase, Record, Stage};
use crate::sys::fs;
use crate::{Checkout, Name, Result, Vars, Worktree, err};

impl Engine {
    /// Nothing in it changes, and its branch is never deleted. Default name: that of its folder.
    /// One that was forgotten gets its data back at its next setup.
    pub fn adopt(&self, path: &Path, name: Option<&str>) -> Result<Worktree> {
        let path = fs::resolve(&self.cx.cwd().join(path));
        let found = self.repository().identify(&path)?;
        if let Some(known) = store::record_at(self.store.state(), &path)? {
            return Ok(show::describe(self, &known));
        }
        let folder = path.file_name().unwrap_or_default().to_string_lossy();
        let name = Name::new(name.unwrap_or(&folder.replace('+', "/")))
            .map_err(|error| error.hint("Give it a name with `--as NAME`."))?;
        let (lock, None) = self.records().lock(&name)? else {
            return Err(err!(PathInUse, "the name `{name}` is taken")
                .hint("Give it another with `--as NAME`."));
        };

        let provider = self.provider(Some(found.provider))?;
        let checkout = Checkout {
            branch: found.branch,
            base: found.base,
            registration: Some(found.registration),
            ..Checkout::suggested(&name, &self.project.root, path)
        };
        let draft = Draft {
            engine: self,
            request: &CreateRequest::default(),
        };
        let record = Record {
            stage: Stage::Populated,
            // The settings have not been approved for this, so it gets nothing of them.
            env: Vars::new(),
            approved: Vec::new(),
            ..draft.record(&*provider, checkout)?
        };
        self.store.register(&self.cx)?;
        let worktree = LockedWorktree::begin(self, lock, record)?;
        if let Some(key) = kept::of_forgotten(self, &worktree.record().checkout.path)? {
            worktree.take_kept_data(&key, |_| {})?;
        }
        worktree.finish(Phase::Ready)?;
        Ok(show::describe(self, &worktree.record()))
    }
}
