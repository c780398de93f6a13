//! The write guard and the status line. Both run very often, so they read records and nothing else.

use std::io::Write;
use std::path::{Component, Path, PathBuf};

use crate::lifecycle::checkout_holding;
use crate::sys::fs;
use crate::{Checkout, Context, Result, err, hook, provider};

/// The worktree that a directory is in.
#[derive(Clone, Debug)]
pub struct Whereabouts {
    pub name: String,
    pub path: PathBuf,
    /// The branch that it is on now.
    pub branch: Option<String>,
}

/// Returns `None` outside ramet's worktrees.
pub fn whereabouts(cx: &Context) -> Option<Whereabouts> {
    let checkout = checkout_holding(&fs::resolve(cx.cwd()), cx)?;
    let branch = provider::repository_at(&checkout.path, cx)
        .current_branch()
        .ok()
        .flatten();
    Some(Whereabouts {
        name: checkout.name.into(),
        path: checkout.path,
        branch,
    })
}

/// For a caller whose directory is in a worktree, refuses a write to the main checkout or to a sibling.
pub fn check_write(file: &Path, cx: &Context) -> Result<()> {
    let Some(own) = checkout_holding(&fs::resolve(cx.cwd()), cx) else {
        return Ok(());
    };
    let file = match (file.strip_prefix("~"), cx.home()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => cx.cwd().join(file),
    };
    // Some tools fold `..` away before the system sees the path, and some leave that to the system.
    check_target(&own, &fs::resolve(&file), cx)?;
    check_target(&own, &fs::resolve(&fold_parents(&file)), cx)
}

fn fold_parents(path: &Path) -> PathBuf {
    let mut folded = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            folded.pop();
        } else {
            folded.push(part);
        }
    }
    folded
}

/// `target` has no links in it.
fn check_target(own: &Checkout, target: &Path, cx: &Context) -> Result<()> {
    if target.starts_with(&own.path) {
        return Ok(());
    }
    let sibling = checkout_holding(target, cx).filter(|other| other.project == own.project);
    let (place, root) = match &sibling {
        Some(other) => (format!("the worktree `{}`", other.name), &other.path),
        None if target.starts_with(&own.project) => ("the main checkout".into(), &own.project),
        None => return Ok(()),
    };
    log_violation(own, target, cx);

    let right = own.path.join(target.strip_prefix(root).unwrap_or(target));
    let advice = if fs::resolve(&right) == target {
        format!(
            "{} is a link to it, shared with the main checkout.",
            right.display()
        )
    } else {
        format!("Write to {} instead.", right.display())
    };
    Err(err!(
        Forbidden,
        "Access denied: {} is in {place}, and this session works in the worktree `{}`. {advice}",
        target.display(),
        own.name
    )
    .hint(format!("Keep to {}.", own.path.display())))
}

/// The write is denied whether or not the log can be written.
fn log_violation(own: &Checkout, target: &Path, cx: &Context) {
    tracing::warn!("Worktree safety violation: {}", target.display());
    if let Ok(dir) = hook::log_dir(own, cx)
        && let Ok(mut log) = fs::append(&dir.join("guard.log"))
    {
        let _ = log.write_all(format!("Worktree safety violation: {target:?}\n").as_bytes());
    }
}
