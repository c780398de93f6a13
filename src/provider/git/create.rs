//! Makes a planned worktree: its branch, its registration and its files.

use std::path::PathBuf;
use std::time::SystemTime;

use super::registration::Registration;
use super::repo::checkout::{Cone, Target, Tuned, Written, finish_with_git};
use super::repo::{Config, Git};
use super::{branch, plan, prepare, spares};
use crate::provider::{Created, Spec};
use crate::sys::sync;
use crate::{Method, Result};

/// Also returns the new worktree's config, unless the repository has no commit.
pub fn create(registration: &Registration, spec: &Spec) -> Result<(Created, Option<Config>)> {
    let Registration { checkout, cx, .. } = *registration;
    let mut created = Created::new(checkout.clone(), Method::Git, SystemTime::now());
    let (branch_made, registered) = sync::both(
        || branch::make(registration, spec),
        || register(registration, spec),
    );
    let (git, mut config) = registered?;
    branch_made?;
    registration.follow_path_style(&config)?;
    let Some(commit) = &checkout.base else {
        return Ok((created, None));
    };

    registration.share_with_group(&config)?;
    prepare::share_crypt_key(registration)?;
    let sparse = plan::sparse_paths(spec)?;
    if !sparse.is_empty() {
        registration.make_sparse(&git, &sparse)?;
        config = Config::read(&git)?;
    }

    let mut needs_git = true;
    if let Some((written, stock)) = write_files(registration, &config, commit, &sparse)? {
        created.method = written.method;
        created.sources_dated = written.sources_dated();
        created.stock = stock;
        // Git gives the index of a shared repository its group's permissions.
        needs_git = written.incomplete || config.get("core.sharedrepository").is_some();
    }
    if needs_git {
        finish_with_git(&git, &config)?;
    }
    for dir in sparse
        .iter()
        .filter(|dir| !checkout.path.join(dir).is_dir())
    {
        cx.warn(format!(
            "the sparse path {dir} is not a folder in this commit"
        ));
    }
    Ok((created, Some(config)))
}

/// Makes the empty worktree, and returns git in it with its config.
fn register<'a>(registration: &Registration<'a>, spec: &Spec) -> Result<(Git<'a>, Config)> {
    registration.register(&spec.current)?;
    let git = Git::in_checkout(registration.checkout, registration.cx)?;
    let config = Config::read(&git)?;
    Ok((git, config))
}

/// Takes the files from a spare, or writes them. Also returns a claimed spare's folder, and `None` if
/// git must write every file.
fn write_files(
    registration: &Registration,
    config: &Config,
    commit: &str,
    sparse: &[&str],
) -> Result<Option<(Written, Option<PathBuf>)>> {
    let Some(tuned) = Tuned::new(
        &registration.layout,
        config,
        Cone::of(sparse),
        registration.cx,
    ) else {
        return Ok(None);
    };
    let target = Target {
        dir: &registration.checkout.path,
        index: &registration.git_dir.join("index"),
        proofs: &registration.store()?.dir().join("proofs"),
    };
    if sparse.is_empty()
        && let Some((written, stock)) = spares::claim(registration, &tuned, commit, &target)?
    {
        return Ok(Some((written, Some(stock))));
    }
    let written = tuned.write(commit, &target)?;
    if written.is_none() {
        registration.clear()?;
    }
    Ok(written.map(|written| (written, None)))
}
