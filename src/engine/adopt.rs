//! `adopt`: takes over a git worktree that ramet did not make.

use std::path::Path;

use super::{CreateRequest, Engine};
use crate::error::err;
use crate::git::{Git, Layout, Refs};
use crate::model::{Checkout, State, Worktree};
use crate::store::{self, Record, Stage};
use crate::{Name, Result, fs, provider};

impl Engine {
    /// Nothing in it changes, and its branch is never deleted. Default name: that of its folder.
    pub fn adopt(&self, path: &Path, name: Option<&str>) -> Result<Worktree> {
        let path = fs::resolve(&self.cx.cwd().join(path));
        let main = Layout::at(&self.project.root);
        let layout = Layout::at(&path).filter(|layout| {
            layout.is_linked()
                && path != self.project.root
                && main.is_some_and(|main| main.common == layout.common)
        });
        let layout = layout.ok_or_else(|| {
            err!(
                InvalidWorktree,
                "{} is not a linked git worktree of this project",
                path.display()
            )
            .hint("`ramet list` shows those that can be adopted.")
        })?;
        if let Some(known) = store::record_at(self.store.state(), &path)? {
            return Ok(self.describe(&known));
        }
        let file_name = |path: &Path| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let name = Name::new(&name.map_or_else(|| file_name(&path).replace('+', "/"), Into::into))
            .map_err(|error| error.hint("Give it a name with `--as NAME`."))?;
        let (lock, existing) = self.lock(&name)?;
        if existing.is_some() {
            return Err(err!(PathInUse, "the name `{name}` is taken")
                .hint("Give it another with `--as NAME`."));
        }

        let (git, request) = (Git::new(&path, &self.cx), CreateRequest::default());
        let provider = self.choose_provider(Some(provider::git::NAME))?;
        // Where it left the main line, so that all its commits count as its own.
        let main_head = Refs::open(&git.at(&self.project.root)).commit("HEAD")?;
        let checkout = Checkout {
            path: path.clone(),
            branch: Refs::open(&git).current_branch()?,
            base: main_head.and_then(|head| git.ask_line(&["merge-base", "HEAD", &head]).ok()?),
            registration: Some(file_name(&layout.git_dir)),
            ..self.spec(&name, &request)?.checkout
        };
        // The settings have not been approved for this, so it gets nothing of them.
        let record = self.new_record(&*provider, checkout, &request)?;
        let record = Record {
            stage: Stage::Populated,
            handed_out: true,
            env: Default::default(),
            approved: Vec::new(),
            ..record
        };
        self.store.register(&self.cx)?;
        let operation = self.begin(lock, record)?;
        operation.finish(State::Ready)?;
        Ok(self.describe(&operation.record()))
    }
}
