//! Reads refs in process, and asks the git program whenever the library cannot tell.

use std::path::PathBuf;

use bstr::ByteSlice;
use git2::{ErrorCode, ObjectType, Repository, RepositoryOpenFlags};

use super::graph::Graph;
use super::{Git, Layout};
use crate::Result;

pub struct Refs<'a> {
    git: Git<'a>,
    library: Option<Repository>,
}

impl<'a> Refs<'a> {
    pub fn open(git: &Git<'a>) -> Self {
        let no_ceilings: [&str; 0] = [];
        let library =
            Repository::open_ext(git.dir(), RepositoryOpenFlags::NO_SEARCH, no_ceilings).ok();
        Self {
            git: git.clone(),
            library,
        }
    }

    /// `None` if the library cannot read the repository.
    pub(super) fn graph(&self) -> Option<Graph<'_>> {
        self.library.as_ref().map(Graph)
    }

    /// The commit of `HEAD` or of a full ref name; `None` if there is no such ref yet.
    pub fn commit(&self, name: &str) -> Result<Option<String>> {
        self.peel(name, ObjectType::Commit)
    }

    pub fn tree(&self, name: &str) -> Result<Option<String>> {
        self.peel(name, ObjectType::Tree)
    }

    fn peel(&self, name: &str, kind: ObjectType) -> Result<Option<String>> {
        if let Some(library) = &self.library {
            let resolved = library
                .find_reference(name)
                .and_then(|reference| reference.resolve());
            match resolved {
                Ok(reference) => {
                    if let Ok(object) = reference.peel(kind) {
                        return Ok(Some(object.id().to_string()));
                    }
                }
                Err(error) if error.code() == ErrorCode::NotFound => return Ok(None),
                Err(_) => {}
            }
        }
        self.git.rev_parse(&format!("{name}^{{{}}}", kind.str()))
    }

    pub fn branch(&self, name: &str) -> Result<Option<String>> {
        self.commit(&format!("refs/heads/{name}"))
    }

    /// What a symbolic ref points at.
    pub fn target(&self, name: &str) -> Result<Option<String>> {
        match self
            .library
            .as_ref()
            .map(|library| library.find_reference(name))
        {
            Some(Ok(reference)) => Ok(reference
                .symbolic_target_bytes()
                .map(|target| target.to_str_lossy().into())),
            Some(Err(error)) if error.code() == ErrorCode::NotFound => Ok(None),
            _ => self.git.ask_line(&["symbolic-ref", "--quiet", name]),
        }
    }

    pub fn current_branch(&self) -> Result<Option<String>> {
        Ok(self
            .target("HEAD")?
            .and_then(|target| Some(target.strip_prefix("refs/heads/")?.into())))
    }

    /// The name of origin's default branch and its last known commit.
    pub fn default_branch(&self) -> Result<Option<(String, String)>> {
        let named = self.target("refs/remotes/origin/HEAD")?;
        let named = named
            .as_deref()
            .and_then(|target| target.strip_prefix("refs/remotes/origin/"));
        for name in named.into_iter().chain(["main", "master"]) {
            if let Some(commit) = self.commit(&format!("refs/remotes/origin/{name}"))? {
                return Ok(Some((name.into(), commit)));
            }
        }
        Ok(None)
    }

    /// The commits of origin's default branch and of the current one. A detached HEAD is only trying
    /// something out, and holds nothing once it moves on.
    pub fn main_line(&self) -> Result<Vec<String>> {
        let mut tips = Vec::from_iter(self.default_branch()?.map(|(_, commit)| commit));
        if self.current_branch()?.is_some() {
            tips.extend(self.commit("HEAD")?);
        }
        tips.dedup();
        Ok(tips)
    }

    /// The URL of origin. `None` if there is none, or if the library cannot tell.
    pub fn origin_url(&self) -> Option<String> {
        self.library
            .as_ref()?
            .config()
            .ok()?
            .get_string("remote.origin.url")
            .ok()
    }

    /// The checkout that is on this branch, or is rebasing or bisecting it.
    pub fn checkout_of(&self, branch: &str, layout: &Layout) -> Result<Option<PathBuf>> {
        let full = format!("refs/heads/{branch}");
        if layout.uses_reftable() {
            let path = self
                .git
                .run(&["for-each-ref", "--format=%(worktreepath)", &full])?;
            return Ok((!path.is_empty()).then(|| path.into()));
        }
        let holds = |git_dir: &PathBuf| {
            let read = |file| std::fs::read_to_string(git_dir.join(file)).unwrap_or_default();
            match read("HEAD").strip_prefix("ref: ") {
                Some(target) => target.trim_end() == full,
                None => super::under_way::BRANCH_FILES.iter().any(|(file, prefix)| {
                    read(file).trim_end().strip_prefix(prefix) == Some(branch)
                }),
            }
        };
        if holds(&layout.common) {
            let args = ["config", "--bool", "--default=false", "core.bare"];
            let is_bare = self.git.at(&layout.common).run(&args)? == "true";
            if !is_bare {
                return Ok(Some(layout.main_checkout()));
            }
        }
        let found = layout.linked_git_dirs()?.into_iter().find(holds);
        Ok(found.map(|git_dir| Layout::registered_path(&git_dir).unwrap_or(git_dir)))
    }
}
