//! Makes and deletes a worktree's branch.

use std::path::Path;

use super::plan;
use super::registration::Registration;
use super::repo::Refs;
use crate::provider::Spec;
use crate::sys::fs;
use crate::{BranchOrigin, Result};

/// Makes the planned branch if it is new, with the remote branch of its name as upstream.
pub fn make(registration: &Registration, spec: &Spec) -> Result<()> {
    let checkout = registration.checkout;
    let (Some(branch), Some(commit)) = (&checkout.branch, &checkout.base) else {
        return Ok(());
    };
    if checkout.branch_origin == BranchOrigin::Existing {
        return Ok(());
    }
    create(registration, branch, commit)?;

    let git = registration.main();
    if let Some((upstream, _)) = plan::upstream(&git, spec)?
        && let Some(short) = upstream.strip_prefix("refs/remotes/")
        && let Some((remote, _)) = short.split_once('/')
    {
        // Not by `--set-upstream-to`, which fails in a single-branch clone.
        let _config = registration.lock_config()?;
        git.run(&["config", "--", &format!("branch.{branch}.remote"), remote])?;
        git.run(&[
            "config",
            "--",
            &format!("branch.{branch}.merge"),
            &format!("refs/heads/{branch}"),
        ])?;
    }
    Ok(())
}

/// Makes a branch that must not exist yet.
pub fn create(registration: &Registration, branch: &str, commit: &str) -> Result<()> {
    const HINT: &str = "Git cannot have both a branch `a` and a branch `a/b`. Choose another name, or fix what it reports.";
    let message = format!("branch: Created from {commit}");
    let name = format!("refs/heads/{branch}");
    registration
        .main()
        .durably()
        .run(&["update-ref", "-m", &message, &name, commit, ""])
        .map_err(|error| error.hint(HINT))?;
    registration.cx.step("branch made");
    Ok(())
}

/// Deletes a branch if it is at `expected` and no checkout is on it. Returns whether it is gone.
pub fn delete(registration: &Registration, branch: &str, expected: &str) -> Result<bool> {
    let git = registration.main();
    let refs = Refs::open(&git);
    if let Some(tip) = refs.branch(branch)? {
        if tip != expected || refs.checkout_of(branch, &registration.layout)?.is_some() {
            return Ok(false);
        }
        git.run(&[
            "update-ref",
            "--no-deref",
            "-d",
            &format!("refs/heads/{branch}"),
            expected,
        ])?;
    }
    // An upstream left behind would be inherited by the next branch of this name.
    let config = fs::read(&registration.layout.common.join("config"))?.unwrap_or_default();
    if String::from_utf8_lossy(&config).contains(&format!("[branch \"{branch}\"]")) {
        let _config = registration.lock_config()?;
        git.run(&[
            "config",
            "--local",
            "--remove-section",
            &format!("branch.{branch}"),
        ])?;
    }
    Ok(true)
}

/// Writes the branch's own config, such as its upstream, to `file`. [`delete`] takes that away.
pub fn save_config(registration: &Registration, branch: &str, file: &Path) -> Result<()> {
    let prefix = format!("branch.{branch}.");
    let mut saved = String::new();
    let read = registration.layout.shared_config().and_then(|config| {
        config.entries(None)?.for_each(|entry| {
            let name = String::from_utf8_lossy(entry.name_bytes());
            if let Some(key) = name.strip_prefix(&prefix)
                && entry.has_value()
                && !key.contains('.')
            {
                saved += &format!("{key}\n{}\0", String::from_utf8_lossy(entry.value_bytes()));
            }
        })
    });
    if read.is_ok() && !saved.is_empty() {
        fs::replace(file, saved.as_bytes())?;
    }
    Ok(())
}

/// Gives a branch the config that [`save_config`] wrote.
pub fn restore_config(registration: &Registration, branch: &str, file: &Path) -> Result<()> {
    let saved = fs::read(file)?.unwrap_or_default();
    for entry in String::from_utf8_lossy(&saved).split_terminator('\0') {
        let (key, value) = entry.split_once('\n').unwrap_or_default();
        let _config = registration.lock_config()?;
        let name = format!("branch.{branch}.{key}");
        registration
            .main()
            .run(&["config", "--replace-all", "--", &name, value])?;
    }
    Ok(())
}
