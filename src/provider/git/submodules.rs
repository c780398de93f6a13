//! Submodules, cloned from the main checkout's where it has them.

use std::path::Path;

use super::registration::Registration;
use crate::Result;
use crate::provider::git::repo::submodule_links::declared;
use crate::provider::git::repo::{Config, Git, Layout, Refs};
use crate::settings::DEFAULT_TIMEOUT;
use crate::sys::fs;

pub fn check_out(registration: &Registration) -> Result<()> {
    if !registration.checkout.path.join(".gitmodules").is_file() {
        return Ok(());
    }
    let git = Git::in_checkout(registration.checkout, registration.cx)?.timeout(DEFAULT_TIMEOUT);
    check_out_in(registration, &git, &registration.checkout.project)
}

/// Checks out the submodules of the checkout that `git` is in, and theirs in turn.
/// `twin` is the same repository's checkout in the main one.
fn check_out_in(registration: &Registration, git: &Git, twin: &Path) -> Result<()> {
    let git = git.literal();
    let quarantined = registration.checkout.quarantined;
    for (name, path) in declared(&git)? {
        let dir = git.dir().join(&path);
        if !fs::is_vacant(&dir) {
            continue;
        }
        let key = format!("submodule.{name}.url");
        let stored = Layout::at(twin)
            .map(|layout| layout.git_dir.join("modules").join(&name))
            .filter(|dir| dir.is_dir());
        let local = Layout::at(&twin.join(&path))
            .map(|layout| layout.git_dir)
            .or(stored);
        // A stranger's `.gitmodules` must not reach the shared config, nor choose what is fetched.
        let mut url = git.ask_line(&["config", &key])?;
        if url.is_none() && !quarantined && is_submodule_in_index(&git, &path)? {
            let _config = registration.lock_config()?;
            with_remote_of(twin, &git)?.run(&["submodule", "--quiet", "init", "--", &path])?;
            url = git.ask_line(&["config", &key])?;
        }
        let Some(url) = url else {
            continue;
        };
        if quarantined && local.is_none() {
            continue;
        }

        let update = ["submodule", "--quiet", "update", "--", &path];
        let mut done = false;
        if let Some(local) = &local {
            let from_local = git
                .config("protocol.file.allow=always")
                .config(format!("{key}={}", local.display()));
            done = from_local.output(&update)?.exit.success();
            if Layout::at(&dir).is_some() {
                git.at(&dir).run(&["config", "remote.origin.url", &url])?;
            }
        }
        if !done && !quarantined {
            match git.run(&["submodule", "--quiet", "update", "--force", "--", &path]) {
                Err(error) if local.is_none() && error.code == crate::Code::GitFailed => {
                    registration.cx.warn(format!(
                        "the submodule {path} stays empty, as it is in the main checkout: {error}"
                    ));
                }
                Err(error) => return Err(error),
                Ok(_) => {}
            }
        }
        check_out_in(registration, &git.at(&dir), &twin.join(&path))?;
    }
    Ok(())
}

fn is_submodule_in_index(git: &Git, path: &str) -> Result<bool> {
    const SUBMODULE_MODE: &str = "160000";
    let entry = git.run(&["ls-files", "--stage", "--", path])?;
    Ok(entry.starts_with(SUBMODULE_MODE))
}

/// A `git` that resolves a submodule's relative URL as the main checkout would.
///
/// Git reads a relative URL from the branch's remote, else from origin, else from the checkout's own
/// folder. It must come out as in the main checkout, whose config it goes into.
fn with_remote_of<'a>(twin: &Path, git: &Git<'a>) -> Result<Git<'a>> {
    if Layout::at(twin).is_none() || git.ask(&["config", "remote.origin.url"])?.is_some() {
        return Ok(git.clone());
    }
    let main = git.at(twin);
    let config = Config::read(&main)?;
    let branch = Refs::open(&main).current_branch()?.unwrap_or_default();
    let url = config
        .get(&format!("branch.{branch}.remote"))
        .and_then(|remote| config.get(&format!("remote.{remote}.url")));
    Ok(git.config(format!(
        "remote.origin.url={}",
        url.unwrap_or(&twin.to_string_lossy())
    )))
}
