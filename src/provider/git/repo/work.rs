//! What deleting a git checkout would lose.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{Git, Index, Layout, Refs, Scan, history, nested_repositories};
use crate::sys::fs;
use crate::{Loss, Nested, Result, Unsaved, Work};

const LISTED_COMMITS: usize = 20;

const UNDER_WAY: [(&str, &str); 7] = [
    ("MERGE_HEAD", "a merge"),
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a series of picks"),
    ("BISECT_LOG", "a bisection"),
];

/// A look at one checkout, for what deleting it would lose.
pub struct Inspection<'a> {
    pub git: Git<'a>,
    /// The commit that the checkout started from. Nothing up to there is its own.
    pub base: Option<&'a str>,
    /// `base` was another worktree's unmerged work. If that worktree is gone, only this one holds those
    /// commits, so they count as its own too.
    pub stacked: bool,
    /// The branch that would be deleted with the checkout.
    pub doomed_branch: Option<&'a str>,
    /// The main checkout, whose branch counts as merged into, as origin's default one does.
    pub project: Option<&'a Path>,
    /// All that would be deleted with the checkout: itself, or the outermost one around it. None of the main one.
    pub doomed_dir: Option<&'a Path>,
}

/// How a commit has reached the main line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Landing {
    Nowhere,
    /// The commit itself is in its history.
    Contained,
    /// Its changes are, by a squash or a rebase.
    Squashed,
}

impl<'a> Inspection<'a> {
    /// An inspection of a repository inside this checkout. It takes no branch with it.
    fn of_inner<'b>(
        &'b self,
        dir: &'b Path,
        base: Option<&'b str>,
        project: Option<&'b Path>,
    ) -> Inspection<'b> {
        Inspection {
            git: self.git.at(dir),
            base,
            stacked: false,
            doomed_branch: None,
            project,
            doomed_dir: self.doomed_dir,
        }
    }

    pub fn run(&self) -> Result<Work> {
        let layout = Layout::require(self.git.dir())?;
        let refs = Refs::open(&self.git);
        let mut work = Work {
            head: refs.commit("HEAD")?,
            branch: refs.current_branch()?,
            ..Work::default()
        };
        work.locked = lock_reason(&layout.git_dir)?;
        if !layout.is_bare() {
            self.files(&layout, refs.tree("HEAD")?, &mut work.unsaved)?;
        }
        let under_way = UNDER_WAY
            .iter()
            .find(|(marker, _)| fs::exists(&layout.git_dir.join(marker)));
        if let Some(&(_, what)) = under_way {
            work.unsaved.other.push(Loss::UnderWay(what.into()));
        }

        if layout.is_linked() {
            self.shared_commits(&refs, &mut work)?;
        } else {
            self.private_commits(&mut work.unsaved)?;
            self.worktrees_elsewhere(&layout, &mut work.unsaved)?;
        }
        Ok(work)
    }

    /// Adds the changed, staged and untracked files, and the work in submodules and nested repositories.
    fn files(
        &self,
        layout: &Layout,
        head_tree: Option<String>,
        unsaved: &mut Unsaved,
    ) -> Result<()> {
        let root = self.git.dir();
        let index = Index::of(&self.git, &layout.git_dir, head_tree.as_deref())?;
        let scan = Scan::run(&self.git, &index)?;
        let mut files: BTreeSet<PathBuf> = scan.changed.into_iter().chain(scan.untracked).collect();
        match head_tree {
            None => files.extend(index.entries().iter().map(|entry| index.path(entry).into())),
            Some(tree) if index.cached_tree().as_ref() == Some(&tree) => {}
            Some(tree) => {
                let args = [
                    "diff-index",
                    "--cached",
                    "--name-only",
                    "-z",
                    "--ignore-submodules=none",
                    &tree,
                    "--",
                ];
                files.extend(fs::split_nul(&self.git.bytes(&args)?).map(PathBuf::from));
            }
        }

        for (path, commit) in scan.submodules {
            if fs::is_vacant(&root.join(&path)) {
                continue;
            }
            let base = match self.base {
                Some(base) => self.git.rev_parse(&format!("{base}:{}", path.display()))?,
                None => None,
            };
            let head = self.inner(&path, Nested::Submodule, base.as_deref(), unsaved);
            if head != Some(commit) {
                files.insert(path);
            }
        }
        self.deinitialised_submodules(layout, unsaved)?;
        // The main checkout is never removed, and its ignored folders hold the worktrees.
        let ignored = if self.project == Some(root) {
            Vec::new()
        } else {
            scan.ignored
        };
        let in_ignored = ignored
            .par_iter()
            .map(|path| nested_repositories(root, path))
            .collect::<Result<Vec<_>>>()?;
        let in_ignored = in_ignored.into_iter().flatten();
        for path in scan.nested.into_iter().chain(in_ignored) {
            self.inner(&path, Nested::Repository, None, unsaved);
        }
        unsaved.files = files
            .iter()
            .map(|path| path.to_string_lossy().into())
            .collect();
        Ok(())
    }

    /// Adds the work in a repository inside this one, and returns the commit that the inner one is on.
    pub fn inner(
        &self,
        path: &Path,
        kind: Nested,
        base: Option<&str>,
        unsaved: &mut Unsaved,
    ) -> Option<String> {
        let dir = self.git.dir().join(path);
        let mains_copy = self.project.map(|project| project.join(path));
        let inspection = self.of_inner(&dir, base, mains_copy.as_deref());
        let work = inspection.run().unwrap_or_else(Work::unverifiable);
        if !work.unsaved.is_empty() {
            unsaved.other.push(Loss::Nested {
                kind,
                path: path.into(),
                unsaved: work.unsaved,
            });
        }
        if let Some(reason) = work.locked {
            unsaved.other.push(Loss::NestedLock {
                kind,
                path: path.into(),
                reason,
            });
        }
        work.head
    }

    /// A submodule that was deinitialised keeps its commits in the worktree's git directory.
    fn deinitialised_submodules(&self, layout: &Layout, unsaved: &mut Unsaved) -> Result<()> {
        for module in nested_repositories(&layout.git_dir, Path::new("modules"))? {
            let dir = layout.git_dir.join(&module);
            let twin = layout.common.join(&module);
            if layout.is_linked() && !Layout::names_a_checkout(&dir) {
                let mut found = Unsaved::default();
                self.of_inner(&dir, None, Some(&twin))
                    .private_commits(&mut found)?;
                if !found.is_empty() {
                    unsaved.other.push(Loss::Nested {
                        kind: Nested::DeinitialisedSubmodule,
                        path: module,
                        unsaved: found,
                    });
                }
            }
        }
        Ok(())
    }

    /// A repository's other worktrees have their commits and their index inside it.
    fn worktrees_elsewhere(&self, layout: &Layout, unsaved: &mut Unsaved) -> Result<()> {
        for git_dir in layout.linked_git_dirs()? {
            if let Some(path) = Layout::registered_path(&git_dir)
                && self
                    .doomed_dir
                    .is_some_and(|doomed| !path.starts_with(doomed))
                && Layout::linked_from(&path) == Some(git_dir)
            {
                unsaved.other.push(Loss::WorktreeElsewhere(path));
            }
        }
        Ok(())
    }

    /// In a repository of its own, only a remote or the main checkout holds anything afterwards.
    fn private_commits(&self, unsaved: &mut Unsaved) -> Result<()> {
        let twin = self.project.filter(|project| Layout::at(project).is_some());
        let held = match twin {
            Some(twin) => self
                .git
                .at(twin)
                .ask_line(&["show-ref", "--head", "--hash"])?,
            None => None,
        };
        let held = held.unwrap_or_default();
        let exclusions: String = held
            .lines()
            .chain(self.base)
            .map(|id| format!("^{id}\n"))
            .collect();
        let git = self.git.input(exclusions);
        let elsewhere = ["--stdin", "--not", "--remotes"];
        let mut commits = history::commits(
            &git,
            &[&["--branches", "refs/stash"], &elsewhere[..]].concat(),
        )?;
        // A clone of one tag has no remote branch, and its detached HEAD is nobody's work.
        commits.extend(history::commits(
            &git,
            &[&["HEAD"], &elsewhere[..], &["--branches", "--tags"]].concat(),
        )?);
        // A tag may have been fetched, so it counts only for a commit that was made here.
        let made = history::made_here(&self.git)?;
        if !made.is_empty() {
            let tagged = history::commits(
                &git,
                &[&["--tags"], &elsewhere[..], &["--branches"]].concat(),
            )?;
            let is_own = |line: &String| {
                let short_id = line.split(' ').next().unwrap_or_default();
                made.iter().any(|id| id.starts_with(short_id))
            };
            commits.extend(tagged.into_iter().filter(is_own));
        }
        set_commits(unsaved, commits);
        Ok(())
    }

    /// In a linked worktree, a commit is at risk if it is not merged and no other ref holds it.
    fn shared_commits(&self, refs: &Refs, work: &mut Work) -> Result<()> {
        let project = self.project.filter(|project| Layout::at(project).is_some());
        let main = project.map(|dir| self.git.at(dir));
        let targets = match &main {
            Some(main) => Refs::open(main).main_line()?,
            None => Vec::new(),
        };
        if let (Some(head), Some(target)) = (&work.head, targets.first()) {
            let (ahead, behind) = history::ahead_behind(&self.git, refs, head, target)?;
            work.ahead = Some(ahead);
            work.behind = Some(behind);
        }

        let floor = self.floor(main.as_ref())?;
        let mut tips = BTreeSet::from_iter(work.head.clone());
        if let Some(branch) = self.doomed_branch {
            tips.extend(refs.branch(branch)?);
        }
        tips.retain(|tip| Some(tip.as_str()) != floor);

        let mut at_risk = Vec::new();
        work.merged = !tips.is_empty();
        for tip in &tips {
            let is_merged = match self.landing_of(refs, tip, &targets)? {
                Landing::Squashed => true,
                // A worktree that only caught up with the target has merged nothing.
                Landing::Contained => !history::made_here(&self.git)?.is_empty(),
                Landing::Nowhere => {
                    at_risk.push(tip.as_str());
                    false
                }
            };
            work.merged &= is_merged && Some(tip.as_str()) != self.base;
        }
        if !at_risk.is_empty() {
            set_commits(&mut work.unsaved, self.unheld_commits(&at_risk, floor)?);
        }
        Ok(())
    }

    /// The commit up to which nothing is this worktree's own. A stacked worktree has none, unless the
    /// main checkout's HEAD holds its base: in a CI job, only that detached HEAD does.
    fn floor(&self, main: Option<&Git>) -> Result<Option<&'a str>> {
        if self.stacked
            && let (Some(base), Some(main)) = (self.base, main)
            && !history::is_held(main, base, &["HEAD"])?
        {
            return Ok(None);
        }
        Ok(self.base)
    }

    fn landing_of(&self, refs: &Refs, tip: &str, targets: &[String]) -> Result<Landing> {
        let mut landing = Landing::Nowhere;
        for target in targets {
            if history::is_contained(&self.git, refs, tip, target)? {
                return Ok(landing.max(Landing::Contained));
            }
            if landing == Landing::Nowhere && history::is_absorbed(&self.git, refs, tip, target)? {
                landing = Landing::Squashed;
            }
        }
        Ok(landing)
    }

    /// The commits of `tips`, above `floor`, that no ref holds but the doomed branch.
    fn unheld_commits(&self, tips: &[&str], floor: Option<&str>) -> Result<Vec<String>> {
        let exclude = self
            .doomed_branch
            .map(|branch| format!("--exclude={branch}"));
        let mut args = tips.to_vec();
        args.push("--not");
        args.extend(floor);
        args.extend(exclude.as_deref());
        args.extend(["--branches", "--tags", "--remotes"]);
        history::commits(&self.git, &args)
    }
}

/// What a worktree whose directory is gone would still lose: the commits of its branch, and of the
/// HEAD in its private git directory.
pub fn inspect_gone(inspection: &Inspection, git_dir: &Path) -> Result<Work> {
    let head = if git_dir.is_dir() {
        Refs::open(&inspection.git.inside(git_dir)).commit("HEAD")?
    } else {
        None
    };
    let refs = Refs::open(&inspection.git);
    let tip = match inspection.doomed_branch {
        Some(branch) => refs.branch(branch)?,
        None => None,
    };
    let mut work = Work {
        head: head.or(tip),
        locked: lock_reason(git_dir)?,
        ..Work::default()
    };
    inspection.shared_commits(&refs, &mut work)?;
    Ok(Work {
        merged: false,
        ..work
    })
}

/// The sentence that says why a worktree is locked, if `git worktree lock` is in force.
pub fn lock_reason(git_dir: &Path) -> Result<Option<String>> {
    let Some(reason) = fs::read(&git_dir.join("locked"))? else {
        return Ok(None);
    };
    let reason = String::from_utf8_lossy(&reason);
    let sentence = format!("it is locked (`git worktree unlock` ends that) {reason}");
    Ok(Some(sentence.trim().into()))
}

fn set_commits(unsaved: &mut Unsaved, mut commits: Vec<String>) {
    unsaved.commits = commits.len();
    commits.truncate(LISTED_COMMITS);
    unsaved.log = commits;
}
