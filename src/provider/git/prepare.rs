//! What makes a new checkout work like the main one: its keys, hooks and submodules.

use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::registration::Site;
use super::submodules;
use crate::git::{self, Config, Git, Index, Scan, exclude};
use crate::hook::Call;
use crate::model::Vars;
use crate::settings::{Action, DEFAULT_TIMEOUT, Hook};
use crate::{Result, fs};

/// Marks a checkout that was written without its filters.
const UNFILTERED: &str = "ramet-unfiltered";

/// Returns the paths that it added.
pub fn run(site: &Site, config: &Config, is_new: bool) -> Result<Vec<PathBuf>> {
    let checkout = site.checkout;
    let Some(commit) = &checkout.base else {
        return Ok(Vec::new());
    };
    if checkout.quarantined {
        fs::touch(&site.git_dir.join(UNFILTERED))?;
        settle_unfiltered(site)?;
    } else if fs::exists(&site.git_dir.join(UNFILTERED)) {
        share_crypt_key(site)?;
        apply_filters(site)?;
        fs::remove(&site.git_dir.join(UNFILTERED))?;
    }
    if is_new {
        submodules::check_out(site)?;
    }
    if checkout.quarantined {
        return Ok(Vec::new());
    }

    let configured =
        config
            .get("core.hookspath")
            .map(|path| match (path.strip_prefix("~/"), site.cx.home()) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => PathBuf::from(path),
            });
    let copied = configured
        .as_deref()
        .map(|dir| copy_hooks(site, dir))
        .transpose()?
        .unwrap_or_default();
    let hooks = configured.map_or_else(
        || site.layout.common.join("hooks"),
        |dir| checkout.project.join(dir),
    );
    if is_new {
        post_checkout(site, &hooks.join("post-checkout"), commit)?;
    }
    Ok(copied)
}

/// git-crypt looks for its key in each worktree's own git directory.
pub fn share_crypt_key(site: &Site) -> Result<()> {
    let (key, link) = (
        site.layout.common.join("git-crypt"),
        site.git_dir.join("git-crypt"),
    );
    if !site.checkout.quarantined && key.is_dir() && !fs::exists(&link) {
        fs::symlink(Path::new("../../git-crypt"), &link)?;
    }
    Ok(())
}

/// The files that have a filter, and that nobody has edited.
fn untouched_filtered(site: &Site, wary: &Git) -> Result<Vec<PathBuf>> {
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
        let edited = Scan::run(
            wary,
            &Index::of(wary, &site.git_dir, site.checkout.base.as_deref())?,
        )?
        .changed;
        paths.retain(|path| {
            !edited.contains(path)
                && fs::Stamp::of(&wary.dir().join(path)).is_some_and(|stamp| stamp.is_file())
        });
    }
    Ok(paths)
}

/// Git reads a file again that is as new as the index, and so the user's first `git status` would
/// run the very filters that were held back.
fn settle_unfiltered(site: &Site) -> Result<()> {
    let wary = Git::wary(&site.checkout.path, site.cx)?;
    let (paths, earlier) = (
        untouched_filtered(site, &wary)?,
        SystemTime::now() - Duration::from_secs(2),
    );
    paths
        .iter()
        .try_for_each(|path| fs::set_modified(&wary.dir().join(path), earlier))?;
    if paths.is_empty() {
        Ok(())
    } else {
        wary.ask(&["update-index", "-q", "--refresh"]).map(drop)
    }
}

fn apply_filters(site: &Site) -> Result<()> {
    let root = &site.checkout.path;
    let paths = untouched_filtered(site, &Git::wary(root, site.cx)?)?;
    paths
        .iter()
        .try_for_each(|path| fs::remove(&root.join(path)))?;
    Git::new(root, site.cx)
        .input(fs::join_nul(paths))
        .run(&["checkout-index", "--force", "-u", "-z", "--stdin"])
        .map(drop)
}

/// A relative `core.hooksPath` is looked up in each worktree. A link would let a tool that
/// rewrites the folder, as husky does, write into the main checkout. One that is not among the
/// checkout's files, such as `.git/hooks`, is made absolute for this worktree.
fn copy_hooks(site: &Site, dir: &Path) -> Result<Vec<PathBuf>> {
    let dir: PathBuf = dir
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    let (root, project) = (&site.checkout.path, &site.checkout.project);
    if dir.is_absolute() || dir.as_os_str().is_empty() || !project.join(&dir).is_dir() {
        return Ok(Vec::new());
    }
    if !fs::is_downward(&dir) || dir.starts_with(".git") {
        return site
            .set_own_config("core.hooksPath", &fs::resolve(&project.join(dir)))
            .map(|()| Vec::new());
    }
    if fs::obstacle(root, &dir.join("hook")).is_some() {
        return Ok(Vec::new());
    }
    let missing = fs::Listing::take(project, &dir, |_| true)?.absent_from(root);
    fs::create_parent(&root.join(&dir))?;
    fs::copy_entries(project, root, &missing, 0, site.cx)?;
    // File by file, so that a hook which the user adds there later is in sight.
    hide(
        site,
        &Vec::from_iter(
            missing
                .0
                .iter()
                .filter(|(_, stamp)| !stamp.is_dir())
                .map(|(path, _)| path.clone()),
        ),
    )?;
    Ok(missing.topmost())
}

/// As `git worktree add` runs it: the main checkout's hook, in the new worktree.
fn post_checkout(site: &Site, program: &Path, commit: &str) -> Result<()> {
    if fs::Stamp::of(&fs::resolve(program))
        .is_none_or(|stamp| !stamp.is_file() || stamp.mode & 0o111 == 0)
    {
        return Ok(());
    }
    // Through the shell, which like git also runs a script that has no `#!` line.
    let args = [
        "-c",
        r#""$0" "$@""#,
        &program.to_string_lossy(),
        &"0".repeat(commit.len()),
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
        dir: &site.checkout.path,
        ..Call::new("post-checkout", site.checkout, Vars::new())
    };
    let outcome = call.run(&hook, site.cx, &mut |_| Ok(()))?;
    match outcome.exit.success() {
        true => Ok(()),
        false => Err(call.failure(
            &Hook::shell(&program.to_string_lossy(), DEFAULT_TIMEOUT),
            outcome.report(),
        )),
    }
}

/// Makes git ignore what ramet added, without changing what the main checkout's status shows.
pub fn hide(site: &Site, paths: &[PathBuf]) -> Result<()> {
    let root = &site.checkout.path;
    let ignored_here = git::ignored(&Git::new(root, site.cx), paths)?;
    let showing: Vec<PathBuf> = paths
        .iter()
        .filter(|path| !ignored_here.contains(*path))
        .cloned()
        .collect();
    let ignored_in_main = git::ignored(&site.main(), &showing)?;
    let mut shared = Vec::new();
    for path in &showing {
        let (full, pattern) = (root.join(path), exclude::pattern(path));
        if ignored_in_main.contains(path) {
            shared.push(pattern);
        } else if full.is_symlink() {
            // Only as a link: the main checkout's folder of that name stays in sight.
            shared.extend([pattern.clone(), [b"!", pattern.as_slice(), b"/"].concat()]);
        } else if !hide_locally(&full)? {
            shared.push(pattern);
        }
    }
    exclude::add(&site.layout, &shared)?;

    // The branch's own `.gitignore` has the last word, and may un-ignore a secret.
    let probe = |path: &PathBuf| {
        if fs::is_real_dir(&root.join(path)) {
            path.join(".gitignore")
        } else {
            path.clone()
        }
    };
    let hidden = git::ignored(
        &Git::new(root, site.cx),
        &showing.iter().map(probe).collect::<Vec<_>>(),
    )?;
    for path in showing.iter().filter(|path| !hidden.contains(&probe(path))) {
        fs::remove(&root.join(path))?;
        site.cx.warn(format!(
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
            exclude::pattern(Path::new(name)),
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
