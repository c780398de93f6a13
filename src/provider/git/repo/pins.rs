//! Refs under `refs/ramet` that keep a removed worktree's objects safe from `git gc`.

use std::collections::BTreeSet;
use std::path::Path;

use super::lfs::KeptObjects;
use super::{Git, Index, Refs};
use crate::Result;

/// The files in a worktree's git directory that may name objects which no ref holds.
const STATE_FILES: [&str; 10] = [
    "logs/HEAD",
    "MERGE_HEAD",
    "MERGE_AUTOSTASH",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge/orig-head",
    "rebase-merge/onto",
    "rebase-merge/autostash",
    "rebase-apply/orig-head",
    "rebase-apply/autostash",
];

/// The pins of one trash entry, in the repository that `git` is in.
pub struct Pins<'a> {
    git: Git<'a>,
    trash_id: String,
    prefix: String,
}

impl<'a> Pins<'a> {
    pub fn new(git: &Git<'a>, trash_id: &str) -> Self {
        Self {
            git: git.without_hooks().durably(),
            trash_id: trash_id.into(),
            prefix: format!("refs/ramet/trash/{trash_id}"),
        }
    }

    /// Pins the branch, and all that the worktree with this private git directory refers to.
    pub fn pin(&self, git_dir: &Path, branch: Option<&str>, has_staged: bool) -> Result<()> {
        let inside = self.git.inside(git_dir);
        let head = if git_dir.is_dir() {
            Refs::open(&inside).commit("HEAD")?
        } else {
            None
        };
        let tip = match branch {
            Some(branch) => Refs::open(&self.git).branch(branch)?,
            None => None,
        };
        let mut pins = vec![("head".to_owned(), head.clone()), ("branch".into(), tip)];
        if git_dir.is_dir() {
            let staged = if has_staged {
                staged_objects(&inside, git_dir, head.as_deref())?
            } else {
                None
            };
            let others = loose_commits(&inside, git_dir, head.as_deref())?;
            pins.push(("index".into(), staged));
            for commit in others {
                pins.push((commit.clone(), Some(commit)));
            }
        }
        let pinned: Vec<String> = pins.iter().filter_map(|(_, id)| id.clone()).collect();
        self.lfs_objects()?.keep(&pinned)?;
        let mut commands = String::new();
        for (name, id) in pins {
            if let Some(id) = id {
                commands += &format!("update {}/{name} {id}\n", self.prefix);
            }
        }
        self.git.input(commands).run(&["update-ref", "--stdin"])?;
        Ok(())
    }

    /// The LFS objects of the pinned commits.
    pub fn lfs_objects(&self) -> Result<KeptObjects<'_>> {
        KeptObjects::of(&self.git, &self.trash_id)
    }

    /// The branch's commit when it was pinned.
    pub fn branch_tip(&self) -> Result<Option<String>> {
        Refs::open(&self.git).commit(&format!("{}/branch", self.prefix))
    }

    /// The commits that were pinned because a reflog or the like named them. Their pins are named after them.
    pub fn loose_commits(&self) -> Result<Vec<String>> {
        let pins = self.git.run(&[
            "for-each-ref",
            "--format=%(objectname) %(refname:lstrip=-1)",
            &format!("{}/", self.prefix),
        ])?;
        let pins = pins.lines().filter_map(|line| line.split_once(' '));
        let loose = pins.filter(|(commit, name)| commit == name);
        Ok(loose.map(|(commit, _)| commit.into()).collect())
    }

    /// Pins the tree that the ref `from` holds, if there is such a ref.
    pub fn keep_baseline(&self, from: &str) -> Result<()> {
        self.copy_tree_ref(from, &format!("{}/baseline", self.prefix))
    }

    pub fn restore_baseline(&self, to: &str) -> Result<()> {
        self.copy_tree_ref(&format!("{}/baseline", self.prefix), to)
    }

    fn copy_tree_ref(&self, from: &str, to: &str) -> Result<()> {
        if let Some(tree) = Refs::open(&self.git).tree(from)? {
            self.git.run(&["update-ref", to, &tree])?;
        }
        Ok(())
    }

    pub fn unpin(&self) -> Result<()> {
        self.lfs_objects()?.delete()?;
        let commands = self.git.bytes(&[
            "for-each-ref",
            "--format=delete %(refname)",
            &format!("{}/", self.prefix),
        ])?;
        self.git.input(commands).run(&["update-ref", "--stdin"])?;
        Ok(())
    }
}

/// A flat tree of what the index names and `head` lacks. Unlike `write-tree`, it copes with conflicts.
fn staged_objects(git: &Git, git_dir: &Path, head: Option<&str>) -> Result<Option<String>> {
    // A damaged index is saved as it is, and names nothing.
    let Ok(index) = Index::of(git, git_dir, head) else {
        return Ok(None);
    };
    let committed = match head {
        Some(head) => git.run(&["ls-tree", "-r", "-t", "--object-only", head])?,
        None => String::new(),
    };
    let committed: BTreeSet<&str> = committed.lines().collect();
    let blobs = index
        .entries()
        .iter()
        .filter(|entry| !entry.mode.is_submodule() && !entry.mode.is_sparse());
    let blobs = blobs.map(|entry| ("100644 blob", entry.id.to_string()));
    let objects: BTreeSet<_> = blobs
        .chain(index.cached_trees().map(|id| ("040000 tree", id)))
        .collect();
    let lines = objects
        .iter()
        .filter(|(_, id)| !committed.contains(id.as_str()))
        .map(|(kind, id)| format!("{kind} {id}\t{id}\n"));
    // The entry of a file that is only announced names the empty blob, which need not exist.
    git.run(&["hash-object", "-w", "--stdin"])?;
    git.input(lines.collect::<String>())
        .run(&["mktree", "--missing"])
        .map(Some)
}

/// The tips of what the worktree's reflog, private refs and unfinished operations alone refer to.
fn loose_commits(git: &Git, git_dir: &Path, head: Option<&str>) -> Result<Vec<String>> {
    let mut text: String = STATE_FILES
        .iter()
        .filter_map(|file| std::fs::read(git_dir.join(file)).ok())
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned() + "\n")
        .collect();
    if git_dir.join("refs/worktree").exists() || git_dir.join("reftable").exists() {
        text += &git.run(&["for-each-ref", "--format=%(objectname) ", "refs/worktree/"])?;
        let reflog = git.output(&["rev-list", "--walk-reflogs", "HEAD", "--"])?;
        text += &String::from_utf8_lossy(&reflog.stdout);
    }
    let is_id = |word: &&str| {
        matches!(word.len(), 40 | 64)
            && word.bytes().all(|c| c.is_ascii_hexdigit())
            && word.bytes().any(|c| c != b'0')
    };
    let ids: BTreeSet<&str> = text
        .split_whitespace()
        .filter(is_id)
        .filter(|id| Some(*id) != head)
        .collect();
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let input = ids
        .iter()
        .map(|id| format!("{id}\n"))
        .chain(head.map(|head| format!("^{head}\n")))
        .collect::<String>();
    let listed = git
        .input(input)
        .run(&["rev-list", "--ignore-missing", "--parents", "--stdin"])?;
    let parents: BTreeSet<&str> = listed
        .lines()
        .flat_map(|line| line.split(' ').skip(1))
        .collect();
    let tips = listed
        .lines()
        .filter_map(|line| line.split(' ').next())
        .filter(|id| !parents.contains(id));
    Ok(tips.map(Into::into).collect())
}
