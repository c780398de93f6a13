//! Which submodules a checkout has, and the links between each and its repository.

use std::path::Path;

use super::{Config, Git, Layout};
use crate::sys::fs;
use crate::{Context, Result};

/// The names and paths in a checkout's `.gitmodules` that are real folders inside it.
pub fn declared(git: &Git) -> Result<Vec<(String, String)>> {
    if !git.dir().join(".gitmodules").is_file() {
        return Ok(Vec::new());
    }
    let modules = Config::of_submodules(git)?;
    let is_plain = |text: &str| fs::is_downward(Path::new(text));
    let pairs = modules
        .subsections("submodule")
        .into_iter()
        .filter_map(|name| {
            let path = modules.get(&format!("submodule.{name}.path"))?.to_owned();
            let is_folder = fs::is_real_dir(&git.dir().join(&path))
                && fs::obstacle(git.dir(), Path::new(&path)).is_none();
            (is_plain(&name) && is_plain(&path) && is_folder).then_some((name, path))
        });
    Ok(pairs.collect())
}

/// Mends the links between submodules and their repositories after a move.
///
/// Submodules and their repositories name each other by path, which a move of either breaks.
pub fn relink(git_dir: &Path, root: &Path, cx: &Context) -> Result<()> {
    for (name, path) in declared(&Git::new(root, cx))? {
        let repository = git_dir.join("modules").join(name);
        let dir = root.join(path);
        let is_unwritten = Layout::names_a_checkout(&repository) && fs::is_vacant(&dir);
        if is_unwritten || (repository.is_dir() && dir.join(".git").is_file()) {
            fs_err::write(
                dir.join(".git"),
                [b"gitdir: ", fs::bytes_of(&repository), b"\n"].concat(),
            )?;
            let args = [
                "config".as_ref(),
                "--file".as_ref(),
                repository.join("config").as_path(),
                "core.worktree".as_ref(),
                &dir,
            ]
            .map(Path::to_owned);
            Git::new(root, cx).run(&args)?;
            if is_unwritten {
                Git::new(&dir, cx).without_hooks().run(&[
                    "checkout-index",
                    "--force",
                    "-u",
                    "--all",
                ])?;
            }
            relink(&repository, &dir, cx)?;
        }
    }
    Ok(())
}
