//! The fetches that ramet makes: a branch of origin, and a pull request.
//! None takes its commit from `FETCH_HEAD`, which any other fetch may be rewriting.

use std::time::{Duration, Instant, SystemTime};

use super::{Git, Layout, Refs};
use crate::provider::repository::no_origin_for;
use crate::store::Store;
use crate::sys::fs;
use crate::sys::process::{Exit, Output};
use crate::{Error, PullRequest, Result, err};

const BRANCH_LIMIT: Duration = Duration::from_secs(5);
const REQUEST_LIMIT: Duration = Duration::from_secs(30);
const FETCH: [&str; 6] = [
    "fetch",
    "--quiet",
    "--no-tags",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
    "--no-auto-maintenance",
];

/// Fetches one branch of origin, or with `None` all, unless a fetch is newer than `max_age`.
/// A failure is only a warning: the last known commits will do.
pub fn refresh(
    git: &Git,
    layout: &Layout,
    store: &Store,
    branch: Option<&str>,
    max_age: Duration,
) -> Result<()> {
    let fetched = store.stamp_file("fetched");
    let tried = store.stamp_file("fetch-tried");
    if fs::touched_within(&fetched, max_age)
        || branch.is_some_and(|branch| user_fetched(git, layout, branch, max_age))
    {
        return Ok(());
    }
    let asked = SystemTime::now();
    let _lock = store.lock("fetch", git.cx())?;
    if branch.is_some() && fs::modified(&tried).is_some_and(|tried| tried > asked) {
        return Ok(());
    }
    let output = from_origin(git, branch)?;
    if output.exit.success() {
        fs::touch(&fetched)?;
    } else {
        git.cx().warn(format!(
            "could not fetch from origin ({}); using the last known commit",
            cause(&output)
        ));
    }
    fs::touch(&tried)
}

/// Whether the user's last fetch was recent, and brought this branch from origin.
fn user_fetched(git: &Git, layout: &Layout, branch: &str, max_age: Duration) -> bool {
    let file = layout.common.join("FETCH_HEAD");
    let marker = format!("\tbranch '{branch}' of ");
    let url = if fs::touched_within(&file, max_age) {
        Refs::open(git).origin_url()
    } else {
        None
    };
    let Ok(listed) = std::fs::read_to_string(&file) else {
        return false;
    };
    let Some(url) = url else {
        return false;
    };
    // Git writes the URL without its user and its `.git`.
    let url = url.trim_end_matches('/').trim_end_matches(".git");
    listed
        .lines()
        .filter_map(|line| line.split_once(&marker))
        .any(|(_, source)| url.ends_with(source))
}

/// Fetches a branch that origin may or may not have.
pub fn unknown_branch(git: &Git, store: &Store, branch: &str) -> Result<()> {
    if git.ask(&["config", "remote.origin.url"])?.is_none() {
        return Ok(());
    }
    let _lock = store.lock("fetch", git.cx())?;
    let output = from_origin(&git.env("LC_ALL", "C"), Some(branch))?;
    if !output.exit.success() && !output.stderr.contains("couldn't find remote ref") {
        git.cx().warn(format!(
            "could not ask origin for the branch {branch} ({})",
            cause(&output)
        ));
    }
    Ok(())
}

fn from_origin(git: &Git, branch: Option<&str>) -> Result<Output> {
    let refspec = branch.map(|branch| format!("+refs/heads/{branch}:refs/remotes/origin/{branch}"));
    let args: Vec<&str> = FETCH
        .into_iter()
        .chain(["origin"])
        .chain(refspec.as_deref())
        .collect();
    git.timeout(BRANCH_LIMIT).output(&args)
}

/// Fetches a pull or merge request, and returns its commit.
pub fn pull_request(git: &Git, request: &PullRequest) -> Result<String> {
    let number = request.number;
    let failed =
        |cause: &str| -> Error { err!(FetchFailed, "cannot fetch request #{number}: {cause}") };
    let origin = git.ask_line(&["config", "remote.origin.url"])?;
    let origin = origin.ok_or_else(|| no_origin_for(request))?;
    if let Some((host, repository)) = &request.repository {
        let known = origin.to_lowercase();
        let wanted = repository.to_lowercase();
        let path = known.trim_end_matches('/').trim_end_matches(".git");
        let is_same_repository = path
            .strip_suffix(&wanted)
            .is_some_and(|rest| rest.ends_with(['/', ':']));
        if known.contains(host) && !is_same_repository {
            return Err(failed(&format!(
                "it belongs to {repository}, but origin is {origin}"
            ))
            .hint("Run this in a clone of that repository."));
        }
    }

    let started = Instant::now();
    let run = |args: &[&str]| {
        let output = git
            .timeout(REQUEST_LIMIT.saturating_sub(started.elapsed()))
            .output(args)?;
        match output.exit {
            Exit::Code(0) => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            Exit::TimedOut(_) => {
                Err(failed("timed out after 30 s").hint("Check the network and your credentials."))
            }
            Exit::Code(_) => Err(
                failed(&format!("origin is unreachable: {}", cause(&output)))
                    .hint("Check that `git fetch origin` works without a prompt."),
            ),
        }
    };
    let names = [
        format!("refs/pull/{number}/head"),
        format!("refs/merge-requests/{number}/head"),
    ];
    let listed = run(&["ls-remote", "origin", &names[0], &names[1]])?;
    // A pattern also matches the end of a longer name, such as a branch that anyone may push.
    let found = listed
        .lines()
        .filter_map(|line| line.split_once('\t'))
        .find(|(_, name)| names.iter().any(|wanted| wanted == name));
    let (commit, name) =
        found.ok_or_else(|| failed("origin has no such request").hint("Check the number."))?;
    run(&[&FETCH[..], &["--refmap=", "origin", name]].concat())?;
    git.rev_parse(&format!("{commit}^{{commit}}"))?
        .ok_or_else(|| failed("it changed during the fetch"))
}

fn cause(output: &Output) -> String {
    match (output.exit, output.stderr.lines().next()) {
        (Exit::Code(_), Some(line)) => line.into(),
        (exit, _) => exit.to_string(),
    }
}
