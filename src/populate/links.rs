//! `symlinkDirectories`: folders that a worktree shares with the main checkout.

use std::path::{Component, Path, PathBuf};

use crate::{Context, fs};

/// Returns the links that it made. Whatever goes wrong is a warning.
pub fn link_all(project: &Path, worktree: &Path, dirs: &[String], cx: &Context) -> Vec<PathBuf> {
    let made = dirs.iter().filter_map(|dir| {
        link(project, worktree, dir.trim())
            .inspect_err(|cause| {
                cx.warn(format!(
                    "symlinkDirectories: {dir:?} is not linked: {cause}"
                ))
            })
            .ok()?
    });
    made.collect()
}

fn link(project: &Path, worktree: &Path, dir: &str) -> Result<Option<PathBuf>, String> {
    let path: PathBuf = Path::new(dir)
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    if !is_shareable(&path) {
        return Err("it must be a relative path without `..`, outside `.git` and `.ramet`".into());
    }
    let (source, target) = (project.join(&path), worktree.join(&path));
    let real = fs::resolve(&source);
    if !real.strip_prefix(project).is_ok_and(is_shareable) || worktree.starts_with(&real) {
        return Err(format!(
            "it resolves to {}, which is outside the project's own files",
            real.display()
        ));
    }
    if let Some(obstacle) = fs::obstacle(worktree, &path) {
        return Err(format!(
            "the branch has a file or a link at {}",
            obstacle.display()
        ));
    }
    if !real.exists() || fs::exists(&target) {
        return Ok(None);
    }
    fs::create_parent(&target).map_err(|error| error.message)?;
    fs::symlink(&source, &target).map_err(|error| error.to_string())?;
    Ok(Some(path))
}

fn is_shareable(path: &Path) -> bool {
    let is_ordinary = |part| matches!(part, Component::Normal(name) if !fs::is_metadata(name) && !name.eq_ignore_ascii_case(".ramet"));
    !path.as_os_str().is_empty() && path.components().all(is_ordinary)
}
