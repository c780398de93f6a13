//! What a provider finds in a worktree, and what a removal would lose.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::count;

/// What a provider finds in a worktree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub unsaved: Unsaved,
    /// The revision that the worktree is on now.
    pub head: Option<String>,
    /// The branch that it is on now.
    pub branch: Option<String>,
    /// Commits that the default branch lacks, and that it has over this worktree.
    pub ahead: Option<usize>,
    pub behind: Option<usize>,
    /// It has commits of its own, and all of them are in the default branch, if only as a squash.
    pub merged: bool,
    /// Why the version control system was told to keep it.
    pub locked: Option<String>,
}

impl Work {
    /// That of a worktree which the user has moved. Nothing may remove it until ramet has followed it.
    pub(crate) fn moved_to(path: &std::path::Path) -> Self {
        Self {
            locked: Some(format!(
                "it is now at {}; run `ramet doctor --fix`",
                path.display()
            )),
            ..Self::unverifiable("it has been moved")
        }
    }

    /// The result of a check that failed, which counts as unsaved work.
    pub fn unverifiable(reason: impl fmt::Display) -> Self {
        Self {
            unsaved: Unsaved::unverifiable(reason),
            ..Self::default()
        }
    }
}

/// What removing a worktree would lose.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unsaved {
    /// Modified, staged and untracked files.
    pub files: Vec<String>,
    /// How many commits nothing else would hold.
    pub commits: usize,
    /// The newest of those commits, as `id subject`.
    pub log: Vec<String>,
    /// Anything else: a merge under way, work in a nested repository, a check that failed.
    #[schemars(with = "Vec<String>")]
    pub other: Vec<Loss>,
}

impl Unsaved {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.commits == 0 && self.other.is_empty()
    }

    /// A check that could not be made counts as unsaved work.
    pub fn unverifiable(reason: impl fmt::Display) -> Self {
        Self {
            other: vec![Loss::Unverifiable(reason.to_string())],
            ..Self::default()
        }
    }

    /// For example `2 uncommitted files, 1 commit`.
    pub fn summary(&self) -> String {
        let mut parts = Vec::new();
        if !self.files.is_empty() {
            parts.push(count(self.files.len(), "uncommitted file"));
        }
        if self.commits > 0 {
            parts.push(count(self.commits, "commit"));
        }
        parts.extend(self.other.iter().map(Loss::to_string));
        parts.join(", ")
    }
}

/// A loss that is neither a file nor a commit of the worktree itself.
///
/// In JSON it is a sentence for people, and it is read back as [`Loss::Described`]. So decide only
/// by a loss that a provider has just found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum Loss {
    /// An unfinished operation, such as `a merge`.
    UnderWay(String),
    /// A repository inside the worktree has unsaved work.
    Nested {
        kind: Nested,
        path: PathBuf,
        unsaved: Unsaved,
    },
    /// A repository inside the worktree is locked against removal.
    NestedLock {
        kind: Nested,
        path: PathBuf,
        reason: String,
    },
    /// The repository would go, but has a linked worktree at this path, outside.
    WorktreeElsewhere(PathBuf),
    /// Some of the changed files belong to another repository, as Subversion's externals do.
    Externals,
    /// The check failed, for this reason.
    Unverifiable(String),
    /// Whatever a status hook or a stored record says in words.
    Described(String),
}

/// The ways in which one repository lies inside another's checkout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Nested {
    Submodule,
    /// A submodule without files, whose commits are still there.
    DeinitialisedSubmodule,
    /// One that the outer repository knows nothing of.
    Repository,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnderWay(operation) => write!(f, "{operation} is under way"),
            Self::Nested {
                kind,
                path,
                unsaved,
            } => {
                write!(f, "the {kind} {}: {}", path.display(), unsaved.summary())
            }
            Self::NestedLock { kind, path, reason } => {
                write!(f, "the {kind} {}: {reason}", path.display())
            }
            Self::WorktreeElsewhere(path) => {
                write!(f, "its worktree at {} needs it", path.display())
            }
            Self::Externals => f.write_str("the external files among them"),
            Self::Unverifiable(reason) => write!(f, "it cannot be checked: {reason}"),
            Self::Described(words) => f.write_str(words),
        }
    }
}

impl fmt::Display for Nested {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Submodule => "submodule",
            Self::DeinitialisedSubmodule => "deinitialised",
            Self::Repository => "repository",
        })
    }
}

impl From<String> for Loss {
    fn from(words: String) -> Self {
        Self::Described(words)
    }
}

impl From<Loss> for String {
    fn from(loss: Loss) -> Self {
        loss.to_string()
    }
}
