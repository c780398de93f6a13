//! Links in a worktree: those of `symlinkDirectories`, which share a folder with the main checkout,
//! and those among the includes.

use std::path::{Component, Path, PathBuf};

use crate::sys::fs::{self, Listing};
use crate::{Context, Result};

/// Links `dirs` to the main checkout's, and returns the links that were made. A failure is a warning.
pub fn link_all(project: &Path, worktree: &Path, dirs: &[String], cx: &Context) -> Vec<PathBuf> {
    let mut made = Vec::new();
    for dir in dirs {
        match link(project, worktree, dir.trim()) {
            Ok(Some(path)) => made.push(path),
            Ok(None) => {}
            Err(cause) => cx.warn(format!(
                "symlinkDirectories: {dir:?} is not linked: {cause}"
            )),
        }
    }
    made
}

fn link(project: &Path, worktree: &Path, dir: &str) -> Result<Option<PathBuf>, String> {
    let path: PathBuf = Path::new(dir)
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    if !is_shareable(&path) {
        return Err("it must be a relative path without `..`, outside `.git` and `.ramet`".into());
    }
    let source = project.join(&path);
    let target = worktree.join(&path);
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
    let is_ordinary = |part| match part {
        Component::Normal(name) => !fs::is_metadata(name) && !name.eq_ignore_ascii_case(".ramet"),
        _ => false,
    };
    !path.as_os_str().is_empty() && path.components().all(is_ordinary)
}

/// Gives each copied link the target that it needs in its new place.
pub fn aim_all(project: &Path, worktree: &Path, copied: &Listing) -> Result<()> {
    for (path, _) in copied.0.iter().filter(|(_, stamp)| stamp.is_symlink()) {
        let link = worktree.join(path);
        if let Some(target) = aimed_for(project, worktree, path, &link.read_link()?) {
            fs::remove(&link)?;
            fs::symlink(&target, &link)?;
        }
    }
    Ok(())
}

/// The new target for the link at `path`, if it needs one. An absolute link into the main checkout
/// would share what it names, and a relative one out of it would lead nowhere.
pub fn aimed_for(project: &Path, worktree: &Path, path: &Path, target: &Path) -> Option<PathBuf> {
    if target.is_absolute() {
        if target.starts_with(worktree) {
            return None;
        }
        let inside = target.strip_prefix(project).ok()?;
        // An interpreter that lies in the project is not copied along with its virtualenv.
        let is_an_interpreter = path.parent()?.ends_with("bin") && target.is_file();
        return (is_shareable(inside) && !is_an_interpreter).then(|| worktree.join(inside));
    }
    let depth = path.components().count() - 1;
    let steps_up = target
        .components()
        .take_while(|part| *part == Component::ParentDir)
        .count();
    (steps_up > depth).then(|| fs::resolve(&project.join(path).with_file_name(target)))
}
