//! What removing a hook-based worktree would lose: by its status hook, its version control, or its listing.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::HookProvider;
use crate::error::err;
use crate::git::{self, Git, Inspection, Layout, nested_repositories};
use crate::hook::{self, MESSAGE_LIMIT};
use crate::model::{Checkout, Unsaved, Work};
use crate::project::Vcs;
use crate::provider::{inspect_by_listing, listing};
use crate::settings::Hook;
use crate::text::read_user_file;
use crate::{Context, Result, fs};

const MOST_PROBES: usize = 500;

/// What a `WorktreeStatus` hook prints.
#[derive(Deserialize)]
struct Status {
    files: Option<Vec<String>>,
    commits: Option<usize>,
    /// Anything else that would be lost, in words.
    #[serde(default)]
    other: Vec<String>,
    /// The revision to start from when the worktree is restored.
    revision: Option<String>,
}

pub fn inspect(provider: &HookProvider, checkout: &Checkout, cx: &Context) -> Result<Work> {
    let is_git = Vcs::at(&checkout.path) == Some(Vcs::Git);
    let inspection = Inspection {
        git: if is_git {
            Git::in_checkout(checkout, cx)?
        } else {
            Git::new(&checkout.path, cx)
        },
        base: checkout.base.as_deref(),
        stacked: checkout.stacked,
        // Whether the remove hook deletes the branch is its own affair, so assume that it does.
        doomed_branch: checkout.branch.as_deref(),
        project: Some(&checkout.project),
    };
    if !fs::exists(&checkout.path) {
        let gone = |layout: Layout| {
            git::inspect_gone(
                &Inspection {
                    git: Git::new(&checkout.project, cx),
                    ..inspection
                },
                &layout.git_dir,
            )
        };
        return Layout::registered(checkout).map_or_else(|| Ok(Work::default()), gone);
    }
    let Some(hook) = provider.hook_for(checkout, |hooks| &hooks.status) else {
        return if is_git {
            inspection.run()
        } else {
            inspect_by_listing(checkout, cx)
        };
    };

    let (status, nested) = crate::sync::both(
        || ask(provider, &hook, checkout, cx),
        || nested_repositories(&checkout.path, Path::new("")),
    );
    let mut work = status?;
    if let Some(layout) = Layout::at(&checkout.path).filter(|_| is_git) {
        work.head = work
            .head
            .or(git::Refs::open(&inspection.git).commit("HEAD")?);
        work.locked = git::lock_reason(&layout.git_dir)?;
    }
    for path in nested?
        .iter()
        .filter(|path| !is_git && !is_part_of(checkout, path))
    {
        inspection.inner(path, "repository", None, &mut work.unsaved);
    }
    Ok(work)
}

/// Externals are the status hook's to report, and so are the subrepositories that the project has too.
fn is_part_of(checkout: &Checkout, nested: &Path) -> bool {
    let root = &checkout.path;
    let is_declared = |line: &str| {
        line.split_once('=')
            .is_some_and(|(path, _)| Path::new(path.trim()) == nested)
    };
    match (Vcs::at(root), Vcs::at(&root.join(nested))) {
        (Some(Vcs::Svn), Some(Vcs::Svn)) => true,
        (Some(Vcs::Hg), Some(Vcs::Hg))
            if fs::exists(&checkout.project.join(nested).join(".hg")) =>
        {
            read_user_file(&root.join(".hgsub"))
                .ok()
                .flatten()
                .is_some_and(|text| text.lines().any(is_declared))
        }
        _ => false,
    }
}

fn ask(provider: &HookProvider, hook: &Hook, checkout: &Checkout, cx: &Context) -> Result<Work> {
    let (call, mut printed) = (provider.call(hook::STATUS, checkout), Vec::new());
    call.run_checked(hook, &cx.silent(), &mut |bytes| {
        printed.extend_from_slice(bytes);
        match printed.len() {
            0..=MESSAGE_LIMIT => Ok(()),
            _ => Err(err!(
                LimitExceeded,
                "the WorktreeStatus hook printed more than the limit of 16 MiB"
            )),
        }
    })?;
    let printed = String::from_utf8_lossy(&printed);
    let status = serde_json::from_str::<Status>(&printed)
        .or_else(|cause| {
            serde_json::from_str(&hook::last_line(&printed).unwrap_or_default())
                .map_err(|_| cause.to_string())
        })
        .and_then(|status| {
            (status.files.is_some() || status.commits.is_some())
                .then_some(status)
                .ok_or("it has neither".into())
        })
        .map_err(|cause| {
            call.failure(
                hook,
                format!("its output is not {{\"files\": [...], \"commits\": N}}: {cause}"),
            )
        })?;
    let (files, commits) = (
        status.files.unwrap_or_default(),
        status.commits.unwrap_or_default(),
    );
    let unsaved = Unsaved {
        files,
        commits,
        other: status.other,
        log: Vec::new(),
    };
    Ok(Work {
        unsaved,
        head: status.revision,
        ..Work::default()
    })
}

/// Asks through the public protocol: puts an empty file at each path, and sees which the status names.
pub fn ignored(
    provider: &HookProvider,
    checkout: &Checkout,
    paths: &[PathBuf],
    cx: &Context,
) -> Result<BTreeSet<PathBuf>> {
    let root = &checkout.path;
    let hook = provider.hook_for(checkout, |hooks| &hooks.status);
    if Layout::at(root).is_none() && hook.is_none() || paths.is_empty() {
        return Ok(paths.iter().cloned().collect());
    }
    let mut made = BTreeSet::new();
    for path in paths
        .iter()
        .filter(|path| !fs::exists(&root.join(path)) && fs::obstacle(root, path).is_none())
    {
        made.extend(
            root.join(path)
                .ancestors()
                .take_while(|dir| !fs::exists(dir))
                .last()
                .map(PathBuf::from),
        );
        // A rule may un-ignore a part of a folder, so its own names are tried, the shallowest first.
        let mut files = fs::Listing::take(&checkout.project, path, |_| true)?.0;
        files.retain(|(_, stamp)| !stamp.is_dir());
        files.sort_by_cached_key(|(path, _)| path.components().count());
        let probes = files
            .iter()
            .map(|(path, _)| path)
            .take(MOST_PROBES)
            .chain(files.is_empty().then_some(path));
        probes
            .into_iter()
            .try_for_each(|probe| fs::touch(&root.join(probe)))?;
    }
    let hook = hook.filter(|_| Vcs::at(root) != Some(Vcs::Git));
    // Of a file that is there already, silence may just as well mean that it is tracked, unless it has
    // changed. Before anybody works in the worktree, it can be changed for the moment.
    let is_unused = checkout.fresh && listing::sealed(checkout, cx).is_none();
    let mut lengthened = Vec::new();
    for file in paths
        .iter()
        .map(|path| root.join(path))
        .filter(|_| hook.is_some() && is_unused)
    {
        if !fs::is_within(&file, &made)
            && let Some(stamp) = fs::Stamp::of(&file).filter(fs::Stamp::is_file)
        {
            fs::append(&file)?.write_all(b"\n")?;
            lengthened.push((file, stamp));
        }
    }
    let ignored = match hook {
        None => git::ignored_and_untracked(&Git::new(root, cx), paths),
        Some(hook) => ask(provider, &hook, checkout, cx).map(|work| {
            let named: BTreeSet<&Path> = work.unsaved.files.iter().map(Path::new).collect();
            let above: BTreeSet<&Path> = named.iter().flat_map(|file| file.ancestors()).collect();
            let shows = |path: &PathBuf| above.contains(&**path) || fs::is_within(path, &named);
            let was_probed = |path: &PathBuf| {
                let file = root.join(path);
                fs::is_within(&file, &made) || lengthened.iter().any(|(other, _)| *other == file)
            };
            paths
                .iter()
                .filter(|path| was_probed(path) && !shows(path))
                .cloned()
                .collect()
        }),
    };
    made.iter().try_for_each(|path| fs::remove(path))?;
    for (file, stamp) in &lengthened {
        fs::append(file)?.set_len(stamp.size)?;
    }
    ignored
}
