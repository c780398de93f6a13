//! The write guard and the status line. Both run very often, so they read records and nothing else.

use std::path::{Path, PathBuf};

use crate::error::err;
use crate::git::{Git, Layout, Refs};
use crate::store::{self, Record};
use crate::{Context, Result, fs};

/// The worktree that a directory is in.
#[derive(Clone, Debug)]
pub struct Whereabouts {
    pub name: String,
    pub path: PathBuf,
    /// The branch that it is on now.
    pub branch: Option<String>,
}

fn record_of(cx: &Context) -> Option<Record> {
    store::record_holding(&cx.state_dir().ok()?, &fs::resolve(cx.cwd()))
}

/// `None` outside ramet's worktrees.
pub fn whereabouts(cx: &Context) -> Option<Whereabouts> {
    let checkout = record_of(cx)?.checkout;
    let branch = Layout::at(&checkout.path).and_then(|_| {
        Refs::open(&Git::new(&checkout.path, cx))
            .current_branch()
            .ok()?
    });
    Some(Whereabouts {
        name: checkout.name.into(),
        path: checkout.path,
        branch,
    })
}

/// For a caller whose directory is in a worktree, refuses a write to the main checkout or to a sibling.
pub fn check_write(file: &Path, cx: &Context) -> Result<()> {
    let Some(own) = record_of(cx).map(|record| record.checkout) else {
        return Ok(());
    };
    let file = match (file.strip_prefix("~"), cx.home()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => cx.cwd().join(file),
    };
    // Some tools fold `..` away before the system sees the path, and some leave that to the system.
    let folded = file.components().fold(PathBuf::new(), |mut folded, part| {
        match part {
            std::path::Component::ParentDir => _ = folded.pop(),
            part => folded.push(part),
        }
        folded
    });
    for target in [fs::resolve(&file), fs::resolve(&folded)]
        .iter()
        .filter(|target| !target.starts_with(&own.path))
    {
        let sibling = store::record_holding(&cx.state_dir()?, target)
            .map(|record| record.checkout)
            .filter(|other| other.project == own.project);
        let (place, root) = match &sibling {
            Some(other) => (format!("the worktree `{}`", other.name), &other.path),
            None if target.starts_with(&own.project) => ("the main checkout".into(), &own.project),
            None => continue,
        };
        let right = own.path.join(target.strip_prefix(root).unwrap_or(target));
        tracing::warn!("Worktree safety violation: {}", target.display());
        let log = crate::hook::log_dir(&own, cx).and_then(|dir| fs::append(&dir.join("guard.log")));
        let _ = log.map(|mut log| {
            std::io::Write::write_all(
                &mut log,
                format!("Worktree safety violation: {target:?}\n").as_bytes(),
            )
        });
        let advice = match fs::resolve(&right) == *target {
            true => format!(
                "{} is a link to it, shared with the main checkout.",
                right.display()
            ),
            false => format!("Write to {} instead.", right.display()),
        };
        return Err(err!(
            Forbidden,
            "Access denied: {} is in {place}, and this session works in the worktree `{}`. {advice}",
            target.display(),
            own.name
        )
        .hint(format!("Keep to {}.", own.path.display())));
    }
    Ok(())
}
