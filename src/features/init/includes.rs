//! The ignored files that `init` has each worktree get, and those that it only names.

use std::path::PathBuf;

use super::Draft;
use super::survey::{Survey, is_key_file};
use crate::provider::Disposable;
use crate::sys::fs;
use crate::wiring::code::Language;
use crate::wiring::dotenv::Environment;
use crate::{Engine, Result, Vcs};

/// Dotenv files, configuration and keys. Those for production stay where they are.
pub fn add_files(survey: &Survey, draft: &mut Draft) {
    // Without git, nobody has said which files are ignored, and configuration usually is not.
    let is_asked = survey.files.root.join(".git").exists();
    for path in survey
        .paths
        .iter()
        .filter(|path| survey.ignored.contains(*path))
    {
        let is_needed = match survey.files.get(path) {
            Some(file) => file.role.is_loaded && file.role.environment != Environment::Deployed,
            None => {
                let is_configuration =
                    Language::of(path).is_some_and(|language| language != Language::PackageJson);
                is_key_file(path) || (is_configuration && is_asked)
            }
        };
        if is_needed {
            draft.copy(path, false, "copied");
        }
    }
}

/// Only git says what it ignores, and so what a worktree will lack.
pub fn name_the_rest(engine: &Engine, survey: &Survey, draft: &mut Draft) -> Result<()> {
    if engine.project().vcs != Some(Vcs::Git) {
        return Ok(());
    }
    let root = &engine.project().root;
    let is_a_cache = |name: &PathBuf| {
        name.ends_with("__pycache__") || Disposable::looks_regenerable(&root.join(name))
    };
    let at_top: Vec<PathBuf> = fs::children(root)?
        .iter()
        .filter_map(|path| path.file_name())
        .filter(|name| !fs::is_metadata(name) && *name != ".ramet")
        .map(PathBuf::from)
        .filter(|name| !is_a_cache(name))
        .collect();
    let mut rest = super::includable(engine, &at_top)?;
    let dotenv_files = survey.files.iter().map(|file| &file.path);
    rest.extend(
        dotenv_files
            .filter(|path| survey.ignored.contains(*path))
            .cloned(),
    );

    let is_a_side_file = |path: &PathBuf, database: &PathBuf| {
        let rest = fs::bytes_of(path).strip_prefix(fs::bytes_of(database));
        rest.is_some_and(|rest| [&b"-wal"[..], b"-shm", b"-journal"].contains(&rest))
    };
    let is_provided = |path: &PathBuf| {
        let overlaps = |other: &PathBuf| {
            other.starts_with(path) || path.starts_with(other) || is_a_side_file(path, other)
        };
        draft.provided.iter().any(overlaps)
    };
    let names: Vec<String> = rest
        .iter()
        .filter(|path| !is_provided(path))
        .map(|path| path.display().to_string())
        .collect();
    if !names.is_empty() {
        draft.found.push(format!(
            "ignored, and not copied unless you add them to `include`: {}",
            names.join(", ")
        ));
    }
    Ok(())
}
