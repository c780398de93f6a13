//! A worktree's registration with git, and its branch.
//!
//! The private git directory is built aside and renamed into `.git/worktrees` whole. `git worktree
//! add` builds it in place, where every other git trips over the half-written files, and it reads
//! all other worktrees first.

use std::path::{Path, PathBuf};

use super::plan;
use crate::error::err;
use crate::git::{Config, Git, Layout, Refs};
use crate::model::{BranchOrigin, Checkout};
use crate::provider::Spec;
use crate::store::Store;
use crate::text::short_hash;
use crate::{Context, Result, fs, project};

/// The shelf in the folder that holds this worktree.
pub fn shelf_beside(checkout: &Checkout) -> PathBuf {
    checkout.path.with_file_name(".ramet-trees")
}

/// A worktree's places on disk.
pub struct Site<'a> {
    pub checkout: &'a Checkout,
    /// Of the main checkout.
    pub layout: Layout,
    /// The worktree's private git directory.
    pub git_dir: PathBuf,
    pub cx: &'a Context,
}

impl<'a> Site<'a> {
    pub fn of(checkout: &'a Checkout, cx: &'a Context) -> Result<Self> {
        let layout = Layout::at(&checkout.project).ok_or_else(|| {
            err!(
                WorktreeNotGitRepo,
                "{} is not a git repository",
                checkout.project.display()
            )
            .hint("Run `git init`, or leave the provider at `auto`.")
        })?;
        let git_dir = layout
            .common
            .join("worktrees")
            .join(checkout.registration.as_ref().unwrap_or(&checkout.id));
        Ok(Self {
            checkout,
            layout,
            git_dir,
            cx,
        })
    }

    pub fn main(&self) -> Git<'a> {
        Git::new(&self.checkout.project, self.cx)
    }

    pub fn store(&self) -> Result<Store> {
        project::store_of(&self.checkout.project, self.cx)
    }

    /// Where whole trees wait: on the worktree's filesystem, so that a rename moves them. That is
    /// beside the worktrees, where a search and replace in the project does not reach them. If the
    /// user keeps the worktrees inside the project, it is in the repository.
    pub fn shelf(&self) -> PathBuf {
        let root = self.root();
        let is_in_project = root.starts_with(&self.checkout.project);
        if is_in_project && fs::same_device(root, &self.layout.common) {
            self.layout.vault()
        } else {
            shelf_beside(self.checkout)
        }
    }

    /// All the places in which a tree of this project may wait: those of format 1 too.
    pub fn shelves(&self) -> [PathBuf; 3] {
        let by_project = self.root().join(format!(".ramet-{}", self.project_key()));
        [self.shelf(), self.layout.vault(), by_project]
    }

    /// Tells this project from others that keep their worktrees in the same folder.
    pub fn project_key(&self) -> String {
        short_hash(fs::bytes_of(&self.layout.main_checkout()))
    }

    fn root(&self) -> &Path {
        self.checkout.path.parent().unwrap_or(&self.checkout.path)
    }

    /// A place for a private git directory. It is as deep as a real one, so `commondir` stays right.
    pub fn aside(&self, kind: &str, id: &str) -> PathBuf {
        self.layout.vault().join(format!("{kind}-{id}.git"))
    }

    /// Holds the state that the worktree started with, when that is more than its base commit.
    pub fn baseline_ref(&self) -> String {
        format!("refs/ramet/baseline/{}", self.checkout.id)
    }

    pub fn owns_directory(&self) -> bool {
        fs::is_real_dir(&self.checkout.path)
            && Layout::linked_from(&self.checkout.path)
                .is_some_and(|target| target == fs::resolve(&self.git_dir))
    }

    pub fn moved_to(&self) -> Option<PathBuf> {
        Layout::registered_path(&self.git_dir)
            .filter(|path| *path != self.checkout.path && path.is_dir())
    }

    /// Writes the two files by which a git directory and a tree, wherever they are now, will find
    /// each other in their final places.
    pub fn link(&self, git_dir: &Path, tree: &Path) -> Result<()> {
        fs_err::write(
            git_dir.join("gitdir"),
            [fs::bytes_of(&self.checkout.path), b"/.git\n"].concat(),
        )?;
        Ok(fs_err::write(
            tree.join(".git"),
            [b"gitdir: ", fs::bytes_of(&self.git_dir), b"\n"].concat(),
        )?)
    }

    /// Makes a private git directory whose HEAD names the worktree's branch.
    pub fn stage(&self, staged: &Path) -> Result<()> {
        let head = format!(
            "refs/heads/{}",
            self.checkout.branch.as_deref().unwrap_or_default()
        );
        fs::create_dir_all(staged)?;
        fs_err::write(staged.join("commondir"), "../..\n")?;
        if self.layout.uses_reftable() {
            fs::create_dir_all(staged.join("refs"))?;
            fs::create_dir_all(staged.join("reftable"))?;
            fs_err::write(
                staged.join("refs/heads"),
                "this repository uses the reftable format\n",
            )?;
            fs_err::write(staged.join("HEAD"), "ref: refs/heads/.invalid\n")?;
            self.main()
                .inside(staged)
                .run(&["symbolic-ref", "HEAD", &head])?;
        } else {
            fs_err::write(staged.join("HEAD"), format!("ref: {head}\n"))?;
        }
        Ok(())
    }

    /// Makes an empty worktree. As with git, it takes over the sparse patterns and the private
    /// config of the checkout that the call comes from.
    pub fn register(&self, current: &Path) -> Result<()> {
        let staged = self.aside("new", &self.checkout.id);
        self.stage(&staged)?;
        self.inherit_config(
            &Layout::at(current)
                .filter(|from| from.common == self.layout.common)
                .unwrap_or_else(|| self.layout.clone()),
            &staged,
        )?;
        self.cx.step("registration staged");

        fs::create_dir_all(&self.checkout.path)?;
        self.link(&staged, &self.checkout.path)?;
        self.cx.step("directory made");
        self.publish(&staged)?;
        self.cx.step("registered");
        Ok(())
    }

    pub fn publish(&self, git_dir: &Path) -> Result<()> {
        // Any git that removes the last worktree also removes the folder for them.
        let attempt = || {
            fs::create_parent(&self.git_dir).and_then(|()| Ok(fs::rename(git_dir, &self.git_dir)?))
        };
        attempt().or_else(|_| attempt())
    }

    fn inherit_config(&self, from: &Layout, staged: &Path) -> Result<()> {
        for name in ["info/sparse-checkout", "config.worktree"] {
            if let Some(content) = fs::read(&from.git_dir.join(name))? {
                fs::create_parent(&staged.join(name))?;
                fs_err::write(staged.join(name), content)?;
            }
        }
        if let Some(mut config) = staged
            .join("config.worktree")
            .exists()
            .then(|| git2::Config::open(&staged.join("config.worktree")).ok())
            .flatten()
        {
            // Both describe the main checkout only; neither need be there.
            let _ = (config.remove("core.bare"), config.remove("core.worktree"));
        }
        Ok(())
    }

    /// Gives the two new folders the mode that git would under `core.sharedRepository`.
    pub fn share_with_group(&self, config: &Config) -> Result<()> {
        let (keep, add) = match config.get("core.sharedrepository") {
            Some("group" | "true" | "1") => (0o777, 0o770),
            Some("all" | "world" | "everybody" | "2") => (0o777, 0o775),
            other => {
                match other
                    .and_then(|octal| u32::from_str_radix(octal, 8).ok())
                    .filter(|mode| *mode != 0)
                {
                    Some(mode) => (0, mode | (mode & 0o444) >> 2),
                    None => return Ok(()),
                }
            }
        };
        let share = |dir| {
            fs::set_mode(
                dir,
                fs::Stamp::of(dir).unwrap_or_default().mode & keep | add | 0o2000,
            )
        };
        share(&self.checkout.path).and_then(|()| share(&self.git_dir))
    }

    pub fn make_branch(&self, spec: &Spec) -> Result<()> {
        let Checkout {
            branch: Some(branch),
            base: Some(commit),
            branch_origin,
            ..
        } = self.checkout
        else {
            return Ok(());
        };
        if *branch_origin == BranchOrigin::Existing {
            return Ok(());
        }
        self.create_branch(branch, commit)?;
        let upstream = plan::upstream(&self.main(), spec)?;
        let remote = upstream
            .as_ref()
            .and_then(|(name, _)| name.strip_prefix("refs/remotes/")?.split_once('/'));
        if let Some((remote, _)) = remote {
            // Not by `--set-upstream-to`, which fails in a single-branch clone.
            let _config = self.store()?.lock("config", self.cx)?;
            for (key, value) in [
                ("remote", remote),
                ("merge", &format!("refs/heads/{branch}")),
            ] {
                self.main()
                    .run(&["config", "--", &format!("branch.{branch}.{key}"), value])?;
            }
        }
        Ok(())
    }

    pub fn create_branch(&self, branch: &str, commit: &str) -> Result<()> {
        let message = format!("branch: Created from {commit}");
        let made = self.main().run(&[
            "update-ref",
            "-m",
            &message,
            &format!("refs/heads/{branch}"),
            commit,
            "",
        ]);
        made.map_err(|error| error.hint("Git cannot have both a branch `a` and a branch `a/b`. Choose another name, or fix what it reports."))?;
        self.cx.step("branch made");
        Ok(())
    }

    pub fn make_sparse(&self, git: &Git, paths: &[&str]) -> Result<()> {
        // The first time, this turns on `extensions.worktreeConfig` in the shared config.
        let _config = self.store()?.lock("config", self.cx)?;
        git.run(&[&["sparse-checkout", "set", "--cone", "--"], paths].concat())
            .map(drop)
    }

    /// Sets a key for this worktree alone.
    pub fn set_own_config(&self, key: &str, value: &Path) -> Result<()> {
        let (main, _config) = (self.main(), self.store()?.lock("config", self.cx)?);
        let mains_file = self.layout.common.join("config.worktree");
        // With the extension on, these two would make every worktree bare, or send it to the main checkout.
        let bare = main
            .ask_line(&["config", "--local", "--bool", "core.bare"])?
            .filter(|bare| bare == "true");
        let checkout = main.ask_line(&["config", "--local", "core.worktree"])?;
        let mut moved = Vec::new();
        for (key, value) in [("core.bare", bare), ("core.worktree", checkout)] {
            let Some(value) = value else { continue };
            main.run(&[
                "config",
                "--file",
                &mains_file.to_string_lossy(),
                key,
                &value,
            ])?;
            moved.push(key);
        }
        main.run(&["config", "--local", "extensions.worktreeConfig", "true"])?;
        moved
            .iter()
            .try_for_each(|key| main.run(&["config", "--local", "--unset", key]).map(drop))?;
        main.at(&self.checkout.path)
            .run(&[
                "config".as_ref(),
                "--worktree".as_ref(),
                key.as_ref(),
                value,
            ])
            .map(drop)
    }

    /// Empties the new worktree, for git to start afresh.
    pub fn clear(&self) -> Result<()> {
        fs::remove(&self.git_dir.join("index"))?;
        fs::children(&self.checkout.path)?
            .iter()
            .filter(|path| !path.ends_with(".git"))
            .try_for_each(|path| fs::remove(path))
    }

    /// Deletes whatever a creation made, however far it came. Other worktrees are never pruned.
    pub fn unregister(&self) -> Result<()> {
        let (id, path) = (&self.checkout.id, &self.checkout.path);
        let (doomed, doomed_git_dir) = (
            self.shelf().join(format!("doomed-{id}")),
            self.aside("doomed", id),
        );
        let unlinked = fs::read(&path.join(".git"))
            .ok()
            .flatten()
            .is_some_and(|link| link.is_empty());
        if unlinked && fs::children(path)?.len() == 1 {
            fs::remove(path)?;
        }
        // Renamed first: a half-deleted tree could lose the `.git` file that proves it ours.
        if self.owns_directory()
            && fs::create_parent(&doomed)
                .and_then(|()| Ok(fs::rename(path, &doomed)?))
                .is_err()
        {
            self.clear()?;
            fs::remove(path)?;
        }
        fs::remove_if_empty(path);
        if self.git_dir.is_dir() && self.moved_to().is_none() {
            fs::remove(&doomed_git_dir)?;
            if fs::create_parent(&doomed_git_dir)
                .and_then(|()| Ok(fs::rename(&self.git_dir, &doomed_git_dir)?))
                .is_err()
            {
                fs::remove(&self.git_dir)?;
            }
        }
        self.cx.step("unregistered");
        let claimed = super::spares::claimed(self);
        [doomed, doomed_git_dir, self.aside("new", id), claimed]
            .iter()
            .try_for_each(|path| fs::remove(path))?;
        self.drop_baseline()
    }

    pub fn drop_baseline(&self) -> Result<()> {
        let git = self.main().without_hooks();
        if Refs::open(&git).tree(&self.baseline_ref())?.is_some() {
            git.run(&["update-ref", "-d", &self.baseline_ref()])?;
        }
        Ok(())
    }

    /// Deletes a branch that is at `expected` and that no checkout is on.
    pub fn delete_branch(&self, branch: &str, expected: &str) -> Result<bool> {
        let git = self.main();
        let refs = Refs::open(&git);
        match refs.branch(branch)? {
            None => {}
            Some(tip) if tip != expected || refs.checkout_of(branch, &self.layout)?.is_some() => {
                return Ok(false);
            }
            Some(_) => drop(git.run(&[
                "update-ref",
                "--no-deref",
                "-d",
                &format!("refs/heads/{branch}"),
                expected,
            ])?),
        }
        // An upstream left behind would be inherited by the next branch of this name.
        let config = fs::read(&self.layout.common.join("config"))?.unwrap_or_default();
        if String::from_utf8_lossy(&config).contains(&format!("[branch \"{branch}\"]")) {
            let _config = self.store()?.lock("config", self.cx)?;
            git.run(&[
                "config",
                "--local",
                "--remove-section",
                &format!("branch.{branch}"),
            ])?;
        }
        Ok(true)
    }
}
