//! The three methods that Wave's front ends call, in their shapes.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Host;
use super::params::{DONE, Done};
use crate::provider::repository_at;
use crate::{Context, CreateOutcome, CreateRequest, RemoveRequest, Result, err};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Create {
    workdir: PathBuf,
    name: Option<String>,
    base_branch: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Created {
    name: String,
    path: PathBuf,
    branch: Option<String>,
    repo_root: PathBuf,
    /// As given, or else the default branch or commit that it started from.
    base_branch: Option<String>,
    is_new: bool,
    hook_based: bool,
}

/// `branch`, `repoRoot` and `hookBased` are ignored: the record knows better.
#[derive(Deserialize, JsonSchema)]
pub struct Remove {
    path: PathBuf,
}

#[derive(Deserialize, JsonSchema)]
pub struct Workdir {
    workdir: PathBuf,
}

#[derive(Serialize, JsonSchema)]
pub struct Branches {
    branches: Vec<String>,
    current: Option<String>,
}

pub fn create(host: &Host, cx: &Context, params: Create) -> Result<Created> {
    let given = |text: Option<String>| {
        text.map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty())
    };
    let engine = host.engine(cx, Some(&params.workdir))?;
    let request = CreateRequest {
        name: given(params.name),
        base: given(params.base_branch),
        ..CreateRequest::default()
    };
    let CreateOutcome {
        worktree, is_new, ..
    } = engine.create(&request)?;
    let base_branch = request
        .base
        .or_else(|| repository_at(&engine.project().current, cx).name_of(worktree.base.as_deref()?))
        .or(worktree.base);
    Ok(Created {
        name: worktree.name,
        path: worktree.path,
        branch: worktree.branch,
        repo_root: worktree.project,
        base_branch,
        is_new,
        hook_based: worktree.hook_based,
    })
}

pub fn remove(host: &Host, cx: &Context, params: Remove) -> Result<Done> {
    // Collecting the parts drops a final `/`, with which the system would follow a link.
    let path: PathBuf = params.path.components().collect();
    if !path.is_absolute() || path.is_symlink() {
        return Err(err!(
            InvalidWorktree,
            "{} is relative or a symbolic link",
            path.display()
        )
        .hint("Send the path that createWorktree gave."));
    }
    let path = path.to_string_lossy();
    let removed = host
        .registry
        .open_owner(&path, cx)?
        .remove(&RemoveRequest::discarding(path))?;
    match removed.error {
        Some(error) => Err(error),
        None => Ok(DONE),
    }
}

pub fn branches(host: &Host, cx: &Context, params: Workdir) -> Result<Branches> {
    let engine = host.engine(cx, Some(&params.workdir))?;
    let repository = repository_at(&engine.project().current, cx);
    Ok(Branches {
        branches: repository.branches()?,
        current: repository.current_branch()?,
    })
}
