//! What makes a new checkout work like the main one: its keys, hooks and submodules.

use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::registration::Registration;
use super::submodules;
use crate::hook::Call;
use crate::provider::git::repo::{self, Config, Git, Index, Scan, exclude};
use crate::settings::{Action, DEFAULT_TIMEOUT, Hook, patterns};
use crate::sys::fs;
use crate::{Context, Result, Vars};

/// Marks a checkout that was written without its filters.
const UNFILTERED: &str = "ramet-unfiltered";

/// Gives a checkout its filters, submodules and git hooks. Returns the paths that were added.
pub fn run(registration: &Registration, config: &Config, is_new: bool) -> Result<Vec<PathBuf>> {
    let Some(commit) = &registration.checkout.base else {
        return Ok(Vec::new());
    };
    let unfiltered = registration.git_dir.join(UNFILTERED);
    if registration.checkout.quarantined {
        fs::touch(&unfiltered)?;
        settle_unfiltered(registration)?;
        if is_new {
            submodules::check_out(registration)?;
        }
        return Ok(Vec::new());
    }

    if fs::exists(&unfiltered) {
        share_crypt_key(registration)?;
        apply_filters(registration)?;
        fs::remove(&unfiltered)?;
    }
    if is_new {
        submodules::check_out(registration)?;
    }
    let (hooks_dir, copied) = match configured_hooks_dir(config, registration.cx) {
        Some(dir) => (
            registration.checkout.project.join(&dir),
            copy_hooks(registration, &dir)?,
        ),
        None => (registration.layout.common.join("hooks"), Vec::new()),
    };
    if is_new {
        post_checkout(registration, config, &hooks_dir, commit)?;
    }
    Ok(copied)
}

fn configured_hooks_dir(config: &Config, cx: &Context) -> Option<PathBuf> {
    let path = config.get("core.hookspath")?;
    match (path.strip_prefix("~/"), cx.home()) {
        (Some(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path.into()),
    }
}

/// git-crypt looks for its key in each worktree's own git directory.
pub fn share_crypt_key(registration: &Registration) -> Result<()> {
    let key = registration.layout.common.join("git-crypt");
    let link = registration.git_dir.join("git-crypt");
    if !registration.checkout.quarantined && key.is_dir() && !fs::exists(&link) {
        fs::symlink(Path::new("../../git-crypt"), &link)?;
    }
    Ok(())
}

/// The files that have a filter, and that nobody has edited.
fn untouched_filtered(registration: &Registration, wary: &Git) -> Result<Vec<PathBuf>> {
    let listed = wary.bytes(&[
        "ls-files",
        "-z",
        "--",
        ".",
        ":(exclude,attr:!filter)",
        ":(exclude,attr:-filter)",
    ])?;
    let mut paths: Vec<PathBuf> = fs::split_nul(&listed).map(PathBuf::from).collect();
    if !paths.is_empty() {
        let base = registration.checkout.base.as_deref();
        let index = Index::of(wary, &registration.git_dir, base)?;
        let edited = Scan::run(wary, &index)?.changed;
        paths.retain(|path| {
            !edited.contains(path)
                && fs::Stamp::of(&wary.dir().join(path)).is_some_and(|stamp| stamp.is_file())
        });
    }
    Ok(paths)
}

/// Makes the files that were written without their filters older than the index.
///
/// Git reads a file again that is as new as the index, and so the user's first `git status` would
/// run the very filters that were held back.
fn settle_unfiltered(registration: &Registration) -> Result<()> {
    let wary = Git::wary(&registration.checkout.path, registration.cx)?;
    let paths = untouched_filtered(registration, &wary)?;
    let earlier = SystemTime::now() - Duration::from_secs(2);
    for path in &paths {
        fs::set_modified(&wary.dir().join(path), earlier)?;
    }
    if !paths.is_empty() {
        wary.ask(&["update-index", "-q", "--refresh"])?;
    }
    Ok(())
}

fn apply_filters(registration: &Registration) -> Result<()> {
    let root = &registration.checkout.path;
    let paths = untouched_filtered(registration, &Git::wary(root, registration.cx)?)?;
    for path in &paths {
        fs::remove(&root.join(path))?;
    }
    Git::new(root, registration.cx)
        .input(fs::join_nul(paths))
        .run(&["checkout-index", "--force", "-u", "-z", "--stdin"])?;
    Ok(())
}

/// Copies the main checkout's hooks folder into the worktree. Returns the paths that were added.
///
/// A relative `core.hooksPath` is looked up in each worktree. A link would let a tool that
/// rewrites the folder, as husky does, write into the main checkout. One that is not among the
/// checkout's files, such as `.git/hooks`, is made absolute for this worktree.
fn copy_hooks(registration: &Registration, dir: &Path) -> Result<Vec<PathBuf>> {
    let dir: PathBuf = dir
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    let root = &registration.checkout.path;
    let project = &registration.checkout.project;
    if dir.is_absolute() || dir.as_os_str().is_empty() || !project.join(&dir).is_dir() {
        return Ok(Vec::new());
    }
    if !fs::is_downward(&dir) || dir.starts_with(".git") {
        let absolute = fs::resolve(&project.join(dir));
        registration.set_own_config("core.hooksPath", &absolute)?;
        return Ok(Vec::new());
    }
    if fs::obstacle(root, &dir.join("hook")).is_some() {
        return Ok(Vec::new());
    }
    let missing = fs::Listing::take(project, &dir, |_| true)?.absent_from(root);
    fs::create_parent(&root.join(&dir))?;
    fs::copy_entries(project, root, &missing, 0, registration.cx)?;
    // File by file, so that a hook which the user adds there later is in sight.
    let files: Vec<PathBuf> = missing
        .0
        .iter()
        .filter(|(_, stamp)| !stamp.is_dir())
        .map(|(path, _)| path.clone())
        .collect();
    hide(registration, &files)?;
    Ok(missing.topmost())
}

/// Runs the main checkout's `post-checkout` hooks in the new worktree, as `git worktree add` does.
fn post_checkout(
    registration: &Registration,
    config: &Config,
    hooks_dir: &Path,
    commit: &str,
) -> Result<()> {
    let program = hooks_dir.join("post-checkout");
    let is_executable = fs::Stamp::of(&fs::resolve(&program))
        .is_some_and(|stamp| stamp.is_file() && stamp.mode & 0o111 != 0);
    let (command, first_word) = if !config.subsections("hook").is_empty() {
        // Git knows which of the hooks in its config apply, and runs the file after them.
        (
            r#"git -c core.hooksPath="$0" hook run --ignore-missing post-checkout -- "$@""#,
            hooks_dir,
        )
    } else if is_executable {
        // Through the shell, which like git also runs a script that has no `#!` line.
        (r#""$0" "$@""#, program.as_path())
    } else {
        return Ok(());
    };
    let no_commit = "0".repeat(commit.len());
    let args = [
        "-c",
        command,
        &first_word.to_string_lossy(),
        &no_commit,
        commit,
        "1",
    ]
    .map(String::from);
    let hook = Hook {
        action: Action::Exec {
            program: "/bin/sh".into(),
            args: args.into(),
        },
        ..Hook::shell("", DEFAULT_TIMEOUT)
    };
    let call = Call {
        dir: &registration.checkout.path,
        ..Call::new("post-checkout", registration.checkout, Vars::new())
    };
    let outcome = call.run(&hook, registration.cx, &mut |_| Ok(()))?;
    if outcome.exit.success() {
        return Ok(());
    }
    let shown = Hook::shell(&program.to_string_lossy(), DEFAULT_TIMEOUT);
    Err(call.failure(&shown, outcome.report()))
}

/// Makes git ignore what ramet added, without changing what the main checkout's status shows.
pub fn hide(registration: &Registration, paths: &[PathBuf]) -> Result<()> {
    let root = &registration.checkout.path;
    let ignored_here = repo::ignored(&Git::new(root, registration.cx), paths)?;
    let showing: Vec<PathBuf> = paths
        .iter()
        .filter(|path| !ignored_here.contains(*path))
        .cloned()
        .collect();
    let ignored_in_main = repo::ignored(&registration.main(), &showing)?;
    let mut shared = Vec::new();
    for path in &showing {
        let full = root.join(path);
        let pattern = patterns::exactly(path);
        if ignored_in_main.contains(path) {
            shared.push(pattern);
        } else if full.is_symlink() {
            // Only as a link: the main checkout's folder of that name stays in sight.
            shared.extend([pattern.clone(), [b"!", pattern.as_slice(), b"/"].concat()]);
        } else if !hide_locally(&full)? {
            shared.push(pattern);
        }
    }
    exclude::add(&registration.layout, &shared)?;

    remove_unhidden(registration, &showing)
}

/// Deletes those of the paths that git still does not ignore. The branch's own `.gitignore` has the
/// last word, and may un-ignore a secret.
fn remove_unhidden(registration: &Registration, paths: &[PathBuf]) -> Result<()> {
    let root = &registration.checkout.path;
    let probe = |path: &PathBuf| {
        if fs::is_real_dir(&root.join(path)) {
            path.join(".gitignore")
        } else {
            path.clone()
        }
    };
    let probes: Vec<PathBuf> = paths.iter().map(probe).collect();
    let hidden = repo::ignored(&Git::new(root, registration.cx), &probes)?;
    for path in paths.iter().filter(|path| !hidden.contains(&probe(path))) {
        fs::remove(&root.join(path))?;
        registration.cx.warn(format!(
            "{} is left out: this branch's .gitignore would let it into a commit",
            path.display()
        ));
    }
    Ok(())
}

/// Hides a path by a `.gitignore` that also hides itself, unless the branch has its own there.
fn hide_locally(path: &Path) -> Result<bool> {
    const HEADER: &[u8] = b"# What ramet added to this worktree.\n/.gitignore\n";
    let (file, pattern) = match (path.is_dir(), path.file_name()) {
        (false, Some(name)) => (
            path.with_file_name(".gitignore"),
            patterns::exactly(Path::new(name)),
        ),
        _ => (path.join(".gitignore"), b"*".into()),
    };
    let present = if fs::exists(&file) {
        fs::read(&file)?.unwrap_or_default()
    } else {
        HEADER.into()
    };
    if present.starts_with(HEADER) {
        fs::replace(&file, &[&present, &pattern, &b"\n"[..]].concat())?;
    }
    Ok(present.starts_with(HEADER) || (path.is_dir() && present.trim_ascii() == b"*"))
}
