//! A git project as a whole: its repository, and how ramet knows it.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::repo::{self, Git, Index, Inspection, Layout, Refs, changes, exclude, fetch};
use super::strangers;
use crate::provider::repository::{
    Adoptable, LinkedCheckout, Repository, Strangers, Tracked, TrackedLookup, not_linked,
};
use crate::settings::patterns;
use crate::store::Store;
use crate::sys::{fs, process};
use crate::{Context, Error, PullRequest, Result, Work};

/// The filters in `.gitattributes` that need a program.
const FILTER_PROGRAMS: [(&str, &str); 2] =
    [("filter=lfs", "git-lfs"), ("filter=git-crypt", "git-crypt")];

pub struct GitRepository<'a> {
    git: Git<'a>,
    layout: Layout,
}

impl<'a> GitRepository<'a> {
    pub fn at(dir: &'a Path, cx: &'a Context) -> Option<Self> {
        Some(Self {
            layout: Layout::at(dir)?,
            git: Git::new(dir, cx),
        })
    }

    fn refs(&self) -> Refs<'a> {
        Refs::open(&self.git)
    }

    fn head(&self) -> Result<Option<String>> {
        self.refs().commit("HEAD")
    }
}

impl Repository for GitRepository<'_> {
    fn has_files(&self) -> bool {
        self.layout.is_checkout()
    }

    fn private_dir(&self) -> Option<PathBuf> {
        Some(self.layout.ramet_dir())
    }

    fn current_branch(&self) -> Result<Option<String>> {
        self.refs().current_branch()
    }

    fn branches(&self) -> Result<Vec<String>> {
        let listed = self.git.run(&[
            "for-each-ref",
            "--format=%(refname:lstrip=2)",
            "refs/heads/",
        ])?;
        Ok(listed.lines().map(String::from).collect())
    }

    fn name_of(&self, commit: &str) -> Option<String> {
        if let Some((name, tip)) = self.refs().default_branch().ok()?
            && tip == commit
        {
            return Some(format!("origin/{name}"));
        }
        if self.head().ok()?? != commit {
            return None;
        }
        self.current_branch().ok()?
    }

    fn work(&self) -> Result<Work> {
        if !self.has_files() {
            return Ok(Work::default());
        }
        let head = self.head()?;
        let inspection = Inspection {
            git: self.git.clone(),
            base: head.as_deref(),
            stacked: false,
            doomed_branch: None,
            project: Some(self.git.dir()),
            doomed_dir: None,
        };
        inspection.run()
    }

    fn write_diff(&self, out: &mut dyn Write) -> Result<()> {
        if !self.has_files() {
            return Ok(());
        }
        let head = self.head()?;
        let baseline = repo::Baseline {
            base: head.as_deref(),
            carried: None,
            project: None,
        };
        let large = changes::write_patch(&self.git, &baseline, out)?;
        large.iter().try_for_each(|file| file.write_entry(out))
    }

    fn ignored(&self, paths: &[PathBuf]) -> Result<Option<BTreeSet<PathBuf>>> {
        repo::ignored(&self.git, paths).map(Some)
    }

    fn ignored_and_untracked(&self, paths: &[PathBuf]) -> Result<Option<BTreeSet<PathBuf>>> {
        repo::ignored_and_untracked(&self.git, paths).map(Some)
    }

    fn is_tracked(&self, path: &Path) -> bool {
        self.git.tracks(path).unwrap_or(false)
    }

    fn search_with_tracked(
        &self,
        search: &dyn Fn(&TrackedLookup) -> Result<Vec<PathBuf>>,
    ) -> Result<Vec<PathBuf>> {
        let index = Index::of(&self.git, &self.layout.git_dir, self.head()?.as_deref())?;
        let lookup = index.lookup();
        search(&|path| {
            let key = fs::bytes_of(path);
            if lookup.files.contains_key(key) {
                Some(Tracked::File)
            } else {
                lookup.dirs.contains(key).then_some(Tracked::Folder)
            }
        })
    }

    fn exclude(&self, path: &Path) -> Result<()> {
        exclude::add(&self.layout, &[patterns::exactly(path)])
    }

    fn fetch_request(&self, request: &PullRequest) -> Result<String> {
        fetch::pull_request(&self.git, request)
    }

    fn is_strangers(&self, commit: &str, known: &Strangers) -> Result<bool> {
        strangers::have_written(&self.git, commit, known)
    }

    fn linked_checkouts(&self) -> Result<Vec<LinkedCheckout>> {
        let describe = |git_dir: &PathBuf| LinkedCheckout {
            registration: registration_of(git_dir),
            path: Layout::registered_path(git_dir),
        };
        Ok(self
            .layout
            .linked_git_dirs()?
            .iter()
            .map(describe)
            .collect())
    }

    fn identify(&self, path: &Path) -> Result<Adoptable> {
        let is_linked_here = |layout: &Layout| {
            layout.is_linked() && layout.common == self.layout.common && path != self.layout.dir
        };
        let layout = Layout::at(path)
            .filter(is_linked_here)
            .ok_or_else(|| not_linked(path))?;
        let git = self.git.at(path);
        let fork_point =
            |main_head: String| git.ask_line(&["merge-base", "HEAD", &main_head]).ok()?;
        Ok(Adoptable {
            provider: super::NAME,
            registration: registration_of(&layout.git_dir),
            branch: Refs::open(&git).current_branch()?,
            base: self.head()?.and_then(fork_point),
        })
    }

    fn missing_programs(&self) -> Vec<Error> {
        let root = self.git.dir();
        let attributes = fs::read_user_file(&root.join(".gitattributes"))
            .ok()
            .flatten()
            .unwrap_or_default();
        FILTER_PROGRAMS
            .iter()
            .filter(|(filter, _)| attributes.contains(filter))
            .filter_map(|(_, program)| process::find(program.as_ref(), root, self.git.cx()).err())
            .collect()
    }
}

fn registration_of(git_dir: &Path) -> String {
    git_dir
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// The folder that ramet knows a project by: its main checkout, or else its bare repository.
pub fn anchor_of(main_checkout: &Path) -> PathBuf {
    match Layout::at(main_checkout) {
        Some(layout) if layout.is_linked() && layout.repository_is_bare() => layout.main_checkout(),
        _ => main_checkout.into(),
    }
}

/// The state of the project that has this main checkout.
pub fn store_of(main_checkout: &Path, cx: &Context) -> Result<Store> {
    Ok(Store::open(&cx.state_dir()?, &anchor_of(main_checkout)))
}

/// Whether this folder is a linked git worktree, of any repository.
pub fn is_linked_checkout(dir: &Path) -> bool {
    dir.join(".git").is_file() && Layout::at(dir).is_some_and(|layout| layout.is_linked())
}

/// Whether this folder is a git repository of its own, or claims to be.
pub fn has_repository_link(dir: &Path) -> bool {
    fs::exists(&dir.join(".git"))
}

/// Applies a patch to the files in `dir`, wholly or not at all. `dir` need be no git checkout. The patch
/// takes the place of the last one with the same `memory` folder.
pub fn apply_patch(dir: &Path, application: &repo::Application, cx: &Context) -> Result<()> {
    repo::apply(&Git::new(dir, cx), application)
}

/// Keeps a worktree out of the status of the git checkout that it lies in, if there is one. That is
/// the project if the settings say so, or the checkout around a submodule.
pub fn hide_from_enclosing_checkout(worktree: &Path, cx: &Context) -> Result<()> {
    let Some(root) = worktree.parent() else {
        return Ok(());
    };
    let enclosing = root.ancestors().skip(1).find_map(Layout::at);
    let Some(layout) = enclosing.filter(Layout::is_checkout) else {
        return Ok(());
    };
    let inside = root.strip_prefix(&layout.dir).unwrap_or(root);
    let whole_root = [patterns::exactly(inside), b"/".into()].concat();
    if exclude::has(&layout, &whole_root)? {
        return Ok(());
    }

    // Hiding a folder that the checkout uses too would hide the user's new files.
    let is_only_for_worktrees = !Git::new(&layout.dir, cx).tracks(inside)? && fs::is_vacant(root);
    let hidden = if is_only_for_worktrees {
        whole_root
    } else {
        patterns::exactly(&inside.join(worktree.file_name().unwrap_or_default()))
    };
    exclude::add(&layout, &[hidden])
}
