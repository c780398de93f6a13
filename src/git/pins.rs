//! Refs under `refs/ramet` that keep a removed worktree's objects safe from `git gc`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use super::{Git, Refs};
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
    prefix: String,
}

impl<'a> Pins<'a> {
    pub fn new(git: &Git<'a>, trash_id: &str) -> Self {
        Self { git: git.without_hooks(), prefix: format!("refs/ramet/trash/{trash_id}") }
    }

    /// Pins the branch, and all that the worktree with this private git directory refers to.
    pub fn pin(&self, git_dir: &Path, branch: Option<&str>, has_staged: bool) -> Result<()> {
        let inside = self.git.at(git_dir).env("GIT_DIR", git_dir);
        let head = if git_dir.is_dir() { Refs::open(&inside).commit("HEAD")? } else { None };
        let tip = branch.map(|branch| Refs::open(&self.git).branch(branch)).transpose()?.flatten();
        let mut pins = vec![("head".to_owned(), head.clone()), ("branch".into(), tip)];
        if git_dir.is_dir() {
            let staged = if has_staged { staged_blobs(&inside, head.as_deref())? } else { None };
            let others = loose_commits(&inside, git_dir, head.as_deref())?;
            pins.push(("index".into(), staged));
            pins.extend(others.into_iter().map(|commit| (commit.clone(), Some(commit))));
        }
        let commands = pins
            .iter()
            .filter_map(|(name, id)| Some(format!("update {}/{name} {}\n", self.prefix, id.as_ref()?)));
        self.git.input(commands.collect::<String>()).run(&["update-ref", "--stdin"]).map(drop)
    }

    /// The branch's commit when it was pinned.
    pub fn branch_tip(&self) -> Result<Option<String>> {
        Refs::open(&self.git).commit(&format!("{}/branch", self.prefix))
    }

    pub fn unpin(&self) -> Result<()> {
        let commands =
            self.git.bytes(&["for-each-ref", "--format=delete %(refname)", &format!("{}/", self.prefix)])?;
        self.git.input(commands).run(&["update-ref", "--stdin"]).map(drop)
    }
}

/// A flat tree of the index's blobs that `head` lacks. Unlike `write-tree`, it copes with conflicts.
fn staged_blobs(git: &Git, head: Option<&str>) -> Result<Option<String>> {
    let ids = |listing: String, field: usize| -> BTreeSet<String> {
        let files = listing.lines().filter(|line| !line.starts_with("160000"));
        files.filter_map(|line| Some(line.split([' ', '\t']).nth(field)?.into())).collect()
    };
    let committed = head.map(|head| git.run(&["ls-tree", "-r", head])).transpose()?.unwrap_or_default();
    let (staged, committed) = (ids(git.run(&["ls-files", "--stage"])?, 1), ids(committed, 2));
    let tree = staged.difference(&committed).fold(String::new(), |mut tree, id| {
        let _ = writeln!(tree, "100644 blob {id}\t{id}");
        tree
    });
    (!tree.is_empty()).then(|| git.input(tree).run(&["mktree", "--missing"])).transpose()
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
        text += &String::from_utf8_lossy(&git.output(&["rev-list", "--walk-reflogs", "HEAD", "--"])?.stdout);
    }
    let is_id = |word: &&str| {
        matches!(word.len(), 40 | 64)
            && word.bytes().all(|c| c.is_ascii_hexdigit())
            && word.bytes().any(|c| c != b'0')
    };
    let ids: BTreeSet<&str> = text.split_whitespace().filter(is_id).filter(|id| Some(*id) != head).collect();
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let input = ids
        .iter()
        .map(|id| format!("{id}\n"))
        .chain(head.map(|head| format!("^{head}\n")))
        .collect::<String>();
    let listed = git.input(input).run(&["rev-list", "--ignore-missing", "--parents", "--stdin"])?;
    let parents: BTreeSet<&str> = listed.lines().flat_map(|line| line.split(' ').skip(1)).collect();
    let tips = listed.lines().filter_map(|line| line.split(' ').next()).filter(|id| !parents.contains(id));
    Ok(tips.map(Into::into).collect())
}
