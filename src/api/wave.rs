//! The three methods that Wave's front ends call, in their shapes.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Host;
use super::params::{DONE, Done};
use crate::error::err;
use crate::{Branches, Context, CreateOutcome, CreateRequest, Engine, RemoveRequest, Result};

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

pub fn create(host: &Host, cx: &Context, params: Create) -> Result<Created> {
    let given = |text: Option<String>| {
        text.map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty())
    };
    let (engine, request) = (
        host.engine(cx, Some(&params.workdir))?,
        CreateRequest {
            name: given(params.name),
            base: given(params.base_branch),
            ..CreateRequest::default()
        },
    );
    let CreateOutcome {
        worktree, is_new, ..
    } = engine.create(&request)?;
    let base_branch = request
        .base
        .or_else(|| engine.name_of_base(worktree.base.as_deref()?))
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

pub fn remove(_: &Host, cx: &Context, params: Remove) -> Result<Done> {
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
    let removed = Engine::owning(&path, cx)?.remove(&RemoveRequest {
        discard: true,
        ..RemoveRequest::named(path)
    })?;
    removed.error.map_or(Ok(DONE), Err)
}

pub fn branches(host: &Host, cx: &Context, params: Workdir) -> Result<Branches> {
    host.engine(cx, Some(&params.workdir))?.branches()
}
