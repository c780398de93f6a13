//! A worktree's registration with git.
//!
//! The private git directory is built aside and renamed into `.git/worktrees` whole. `git worktree
//! add` builds it in place, where every other git trips over the half-written files, and it reads
//! all other worktrees first.

use std::path::{Path, PathBuf};

use super::project::store_of;
use crate::provider::git::repo::{Config, Git, Layout, Refs};
use crate::store::Store;
use crate::sys::fs;
use crate::text::short_hash;
use crate::{Checkout, Context, Result, err};

/// The holding folder beside this worktree.
pub fn holding_dir_beside(checkout: &Checkout) -> PathBuf {
    checkout.path.with_file_name(".ramet-trees")
}

/// The places that git and ramet keep for one worktree. None of them need exist yet.
pub struct Registration<'a> {
    pub checkout: &'a Checkout,
    /// Of the main checkout.
    pub layout: Layout,
    /// The worktree's private git directory.
    pub git_dir: PathBuf,
    pub cx: &'a Context,
}

impl<'a> Registration<'a> {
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

    /// Git in the main checkout.
    pub fn main(&self) -> Git<'a> {
        Git::new(&self.checkout.project, self.cx)
    }

    pub fn store(&self) -> Result<Store> {
        store_of(&self.checkout.project, self.cx)
    }

    /// Git fails at once if another is writing its config, so ramets take turns.
    pub fn lock_config(&self) -> Result<fs::Lock> {
        self.store()?.lock("config", self.cx)
    }

    /// Where the spare that this worktree claimed is, with the includes that are still in it.
    pub fn claimed_spare(&self) -> PathBuf {
        self.spares_dir()
            .join(format!("claimed-{}", self.checkout.id))
    }

    pub fn spares_dir(&self) -> PathBuf {
        self.holding_dir()
            .join(format!("spares-{}", self.project_key()))
    }

    /// The holding folder, where the trees of spares and of the trash wait. It is on the worktree's
    /// filesystem, so that a rename moves them. That is
    /// beside the worktrees, where a search and replace in the project does not reach them. If the
    /// user keeps the worktrees inside the project, it is in the repository.
    pub fn holding_dir(&self) -> PathBuf {
        let root = self.root();
        let is_in_project = root.starts_with(&self.checkout.project);
        if is_in_project && fs::same_mount(root, &self.layout.common) {
            self.layout.ramet_dir()
        } else {
            holding_dir_beside(self.checkout)
        }
    }

    /// Every holding folder in which a tree of this project may wait, those of format 1 too.
    pub fn holding_dirs(&self) -> [PathBuf; 3] {
        let by_project = self.root().join(format!(".ramet-{}", self.project_key()));
        [
            holding_dir_beside(self.checkout),
            self.layout.ramet_dir(),
            by_project,
        ]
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
        self.layout.ramet_dir().join(format!("{kind}-{id}.git"))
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

    /// The folder beside its place that links to it, after a plain `mv`, of which git knows nothing.
    pub fn renamed_to(&self) -> Option<PathBuf> {
        let path = &self.checkout.path;
        if fs::exists(path) || !self.git_dir.is_dir() {
            return None;
        }
        let mut beside = fs::children(path.parent()?).ok()?.into_iter();
        beside.find(|dir| Layout::linked_from(dir).as_ref() == Some(&self.git_dir))
    }

    /// Writes the two files by which a git directory and a tree, wherever they are now, will find
    /// each other in their final places.
    pub fn link(&self, git_dir: &Path, tree: &Path) -> Result<()> {
        fs_err::write(
            git_dir.join("gitdir"),
            [fs::bytes_of(&self.checkout.path), b"/.git\n"].concat(),
        )?;
        fs_err::write(
            tree.join(".git"),
            [b"gitdir: ", fs::bytes_of(&self.git_dir), b"\n"].concat(),
        )?;
        // If a power cut left one of these empty, git would stumble over it in every checkout.
        for name in ["HEAD", "commondir", "gitdir"] {
            fs::write_out(&git_dir.join(name))?;
        }
        fs::write_out(&tree.join(".git"))
    }

    /// Makes the two links relative if `worktree.useRelativePaths` says so. Git does it, since that takes an extension too.
    pub fn follow_path_style(&self, config: &Config) -> Result<()> {
        if config.flag("worktree.userelativepaths") == Some(true) {
            let _config = self.lock_config()?;
            self.main().run(&[
                "worktree".as_ref(),
                "repair".as_ref(),
                self.checkout.path.as_path(),
            ])?;
        }
        Ok(())
    }

    /// Fails if the refs lie outside the repository. A worktree has a private folder there too, which
    /// would not follow it into the trash.
    pub fn require_own_refs(&self) -> Result<()> {
        let configured = self
            .layout
            .shared_config()
            .and_then(|config| config.get_string("extensions.refstorage"));
        let from_variable = self
            .cx
            .var("GIT_REFERENCE_BACKEND")
            .map(|value| value.to_string_lossy().into());
        match from_variable.or(configured.ok()) {
            Some(storage) if storage.contains("://") => Err(err!(
                GitFailed,
                "this repository keeps its refs outside itself, in {storage}, which ramet cannot manage"
            )
            .hint("Keep the refs in the repository, or make worktrees with a WorktreeCreate hook.")),
            _ => Ok(()),
        }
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
                .durably()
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
        let caller = Layout::at(current).filter(|caller| caller.common == self.layout.common);
        self.inherit_config(caller.as_ref().unwrap_or(&self.layout), &staged)?;
        self.cx.step("registration staged");

        fs::create_dir_all(&self.checkout.path)?;
        self.link(&staged, &self.checkout.path)?;
        self.cx.step("directory made");
        self.publish(&staged)?;
        self.cx.step("registered");
        Ok(())
    }

    /// Moves a finished private git directory to where git looks for it.
    pub fn publish(&self, git_dir: &Path) -> Result<()> {
        // Tried twice: any git that removes the last worktree also removes the folder for them.
        move_to(git_dir, &self.git_dir).or_else(|_| move_to(git_dir, &self.git_dir))
    }

    fn inherit_config(&self, from: &Layout, staged: &Path) -> Result<()> {
        for name in ["info/sparse-checkout", "config.worktree"] {
            if let Some(content) = fs::read(&from.git_dir.join(name))? {
                fs::create_parent(&staged.join(name))?;
                fs_err::write(staged.join(name), content)?;
            }
        }
        let own_config = staged.join("config.worktree");
        if own_config.exists()
            && let Ok(mut config) = git2::Config::open(&own_config)
        {
            // Both describe the main checkout only; neither need be there.
            let _ = config.remove("core.bare");
            let _ = config.remove("core.worktree");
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

    pub fn make_sparse(&self, git: &Git, paths: &[&str]) -> Result<()> {
        // The first time, this turns on `extensions.worktreeConfig` in the shared config.
        let _config = self.lock_config()?;
        git.run(&[&["sparse-checkout", "set", "--cone", "--"], paths].concat())
            .map(drop)
    }

    /// Sets a key for this worktree alone.
    pub fn set_own_config(&self, key: &str, value: &Path) -> Result<()> {
        let _config = self.lock_config()?;
        let main = self.main();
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
        let id = &self.checkout.id;
        let doomed_tree = self.holding_dir().join(format!("doomed-{id}"));
        let doomed_git_dir = self.aside("doomed", id);
        self.take_tree_away(&doomed_tree)?;
        if self.git_dir.is_dir() && self.moved_to().is_none() {
            fs::remove(&doomed_git_dir)?;
            if move_to(&self.git_dir, &doomed_git_dir).is_err() {
                fs::remove(&self.git_dir)?;
            }
        }
        self.cx.step("unregistered");
        for leftover in [
            doomed_tree,
            doomed_git_dir,
            self.aside("new", id),
            self.claimed_spare(),
        ] {
            fs::remove(&leftover)?;
        }
        self.drop_baseline()
    }

    /// Moves the worktree's directory to `doomed`, or failing that deletes it, if it is provably ours.
    fn take_tree_away(&self, doomed: &Path) -> Result<()> {
        let path = &self.checkout.path;
        // A kill can leave a folder with nothing but an empty `.git` file.
        let link = fs::read(&path.join(".git")).ok().flatten();
        if link.is_some_and(|link| link.is_empty()) && fs::children(path)?.len() == 1 {
            fs::remove(path)?;
        }
        // Renamed first: a half-deleted tree could lose the `.git` file that proves it ours.
        if self.owns_directory() && move_to(path, doomed).is_err() {
            self.clear()?;
            fs::remove(path)?;
        }
        fs::remove_if_empty(path);
        Ok(())
    }

    pub fn drop_baseline(&self) -> Result<()> {
        let git = self.main().without_hooks();
        if Refs::open(&git).tree(&self.baseline_ref())?.is_some() {
            git.run(&["update-ref", "-d", &self.baseline_ref()])?;
        }
        Ok(())
    }
}

/// Renames a folder, after making the new parent.
fn move_to(from: &Path, to: &Path) -> Result<()> {
    fs::create_parent(to)?;
    Ok(fs::rename(from, to)?)
}
