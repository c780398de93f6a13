//! What a provider is asked to make, and what it answers.

use std::path::PathBuf;
use std::time::SystemTime;

use crate::settings::WorktreeSettings;
use crate::{Checkout, Method};

/// What to make.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Spec {
    /// The id, name and project, and the suggested path.
    pub checkout: Checkout,
    /// The checkout that the call comes from.
    pub current: PathBuf,
    pub base: Base,
    pub branch: Option<String>,
    /// Fetch first always, never, or if the last fetch is old.
    pub fetch: Option<bool>,
    pub sparse: Vec<String>,
    pub carry: bool,
    pub settings: WorktreeSettings,
}

/// Where a worktree starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Base {
    /// What `baseRef` says.
    Default,
    /// A revision that the user gave, in the version control system's own syntax.
    Given(String),
    /// A pull request's commit.
    Request(String),
    /// Where a worktree was that is being restored.
    Resume(String),
}

impl Base {
    pub fn revision(&self) -> Option<&str> {
        match self {
            Self::Default => None,
            Self::Given(revision) | Self::Request(revision) | Self::Resume(revision) => {
                Some(revision)
            }
        }
    }
}

/// What a provider has made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Created {
    pub checkout: Checkout,
    pub method: Method,
    /// No source file is older. Copied build output is dated before this.
    pub sources_dated: SystemTime,
    /// A spare's folder, in which includes lie ready.
    pub(crate) stock: Option<PathBuf>,
}

impl Created {
    /// `started` is when the first file was written, or earlier.
    pub fn new(checkout: Checkout, method: Method, started: SystemTime) -> Self {
        Self {
            checkout,
            method,
            sources_dated: started,
            stock: None,
        }
    }
}
