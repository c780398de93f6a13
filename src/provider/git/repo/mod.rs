//! Reading and changing git repositories, for the git provider and for hook-based worktrees that are
//! git checkouts.

mod apply;
mod bare;
mod baseline;
pub mod changes;
pub mod checkout;
mod committed;
mod config;
pub mod exclude;
pub mod fetch;
mod graph;
mod history;
mod index;
mod large_files;
mod last_apply;
mod layout;
mod lfs;
mod nested;
pub mod pins;
pub mod raw_diff;
mod refs;
mod scan;
pub mod submodule_links;
mod summary;
mod under_way;
mod work;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

pub use apply::{Application, apply};
pub use bare::stand_in_checkout;
pub use baseline::Baseline;
pub use committed::count_as_saved_if_committed;
pub use config::Config;
pub use history::{ahead_behind, commit_tree, has_staged_changes, is_held, is_stacked, made_here};
pub use index::{Index, has_content};
pub use layout::{Layout, vcs_at};
pub use nested::{NestedWorktrees, mend_nested_links, registered_inside};
pub use refs::Refs;
pub use scan::{Scan, ignored, ignored_and_untracked, nested_repositories};
pub use summary::summary;
pub use under_way::rename_branch_under_way;
pub use work::{Inspection, inspect_gone, lock_reason};

use crate::sys::process::{Output, Process};
use crate::{Context, Result, err};

/// Many ramets at once must queue for git's locks, not fail on them; and no monitor may be asked
/// what has changed, or be started.
const ALWAYS: [&str; 5] = [
    "core.filesRefLockTimeout=10000",
    "core.packedRefsTimeout=30000",
    "reftable.lockTimeout=30000",
    "core.fsmonitor=false",
    "submodule.recurse=false",
];

/// The git program, in one directory.
#[derive(Clone)]
pub struct Git<'a> {
    dir: &'a Path,
    cx: &'a Context,
    options: Vec<OsString>,
    env: Vec<(&'static str, OsString)>,
    input: Vec<u8>,
    timeout: Option<Duration>,
}

impl<'a> Git<'a> {
    pub fn new(dir: &'a Path, cx: &'a Context) -> Self {
        let env = vec![
            ("GIT_TERMINAL_PROMPT", "0".into()),
            ("GIT_OPTIONAL_LOCKS", "0".into()),
        ];
        let git = Self {
            dir,
            cx,
            options: Vec::new(),
            env,
            input: Vec::new(),
            timeout: None,
        };
        ALWAYS
            .into_iter()
            .fold(git, |git, setting| git.config(setting))
    }

    /// For a stranger's code. Hooks, filters and merge drivers may name scripts inside the checkout, so
    /// none of them runs.
    pub fn wary(dir: &'a Path, cx: &'a Context) -> Result<Self> {
        let git = Self::new(dir, cx).without_hooks();
        let config = Config::read(&git)?;
        let mut settings = Vec::new();
        for name in config
            .subsections("filter")
            .iter()
            .filter(|name| *name != "lfs")
        {
            let keys = ["smudge=", "clean=", "process=", "required=false"];
            settings.extend(keys.map(|key| format!("filter.{name}.{key}")));
        }
        // Since git 2.54, config can define hooks, which `core.hooksPath` does not turn off.
        for name in config.subsections("hook") {
            settings.push(format!("hook.{name}.enabled=false"));
        }
        for name in config.subsections("merge") {
            settings.push(format!("merge.{name}.driver=false"));
        }
        Ok(settings
            .iter()
            .fold(git, |git, setting| git.config(setting)))
    }

    /// In a worktree, as its checkout allows.
    pub fn in_checkout(checkout: &'a crate::Checkout, cx: &'a Context) -> Result<Self> {
        if checkout.quarantined {
            Self::wary(&checkout.path, cx)
        } else {
            Ok(Self::new(&checkout.path, cx))
        }
    }

    pub fn dir(&self) -> &'a Path {
        self.dir
    }

    pub fn cx(&self) -> &'a Context {
        self.cx
    }

    /// The same options in another directory.
    pub fn at<'b>(&self, dir: &'b Path) -> Git<'b>
    where
        'a: 'b,
    {
        Git {
            dir,
            ..self.clone()
        }
    }

    /// In a private git directory that has no checkout at the moment.
    pub fn inside<'b>(&self, git_dir: &'b Path) -> Git<'b>
    where
        'a: 'b,
    {
        self.at(git_dir).without_hooks().env("GIT_DIR", git_dir)
    }

    pub fn config(&self, setting: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.options.extend(["-c".into(), setting.into()]);
        git
    }

    pub fn without_hooks(&self) -> Self {
        self.config("core.hooksPath=/dev/null")
    }

    /// By default git flushes no ref, loose object or index, and an empty one breaks the whole repository.
    pub fn durably(&self) -> Self {
        self.config("core.fsync=added,reference")
    }

    /// For files under no git, which the user's settings for git, such as `core.autocrlf`, are not about.
    pub fn unconfigured(&self) -> Self {
        self.env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .config("core.attributesFile=/dev/null")
    }

    pub fn env(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.env.push((name, value.into()));
        git
    }

    /// Paths are names, not patterns.
    pub fn literal(&self) -> Self {
        self.env("GIT_LITERAL_PATHSPECS", "1")
    }

    pub fn input(&self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: input.into(),
            ..self.clone()
        }
    }

    pub fn timeout(&self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self.clone()
        }
    }

    pub fn process(&self, args: &[impl AsRef<OsStr>]) -> Result<Process<'a>> {
        tracing::debug!("git {}", verb_of(args));
        let process = Process::new("git", self.dir, self.cx)?
            .args(&self.options)
            .args(args);
        let process = process
            .envs(self.env.iter().cloned())
            .input(self.input.clone());
        Ok(match self.timeout {
            Some(timeout) => process.timeout(timeout),
            None => process,
        })
    }

    /// The output, however git ended.
    pub fn output(&self, args: &[impl AsRef<OsStr>]) -> Result<Output> {
        self.process(args)?.output()
    }

    pub fn bytes(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        let output = self.output(args)?;
        if output.exit.success() {
            Ok(output.stdout)
        } else {
            Err(failure(args, &output))
        }
    }

    /// The output without its last line end.
    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args)?)
            .trim_end_matches('\n')
            .into())
    }

    /// For the commands that say "no" with exit code 1.
    pub fn ask(&self, args: &[impl AsRef<OsStr>]) -> Result<Option<Vec<u8>>> {
        let output = self.output(args)?;
        match output.exit {
            crate::sys::process::Exit::Code(0) => Ok(Some(output.stdout)),
            crate::sys::process::Exit::Code(1) => Ok(None),
            _ => Err(failure(args, &output)),
        }
    }

    /// Like [`Git::ask`], for an answer of one line.
    pub fn ask_line(&self, args: &[&str]) -> Result<Option<String>> {
        Ok(self
            .ask(args)?
            .map(|line| String::from_utf8_lossy(&line).trim_end().into()))
    }

    /// Whether this file, or any in this folder, is tracked.
    pub fn tracks(&self, path: &Path) -> Result<bool> {
        let listed = self
            .literal()
            .bytes(&[Path::new("ls-files"), Path::new("--"), path])?;
        Ok(!listed.is_empty())
    }

    /// The id that a revision in git's own syntax names.
    pub fn rev_parse(&self, revision: &str) -> Result<Option<String>> {
        self.ask_line(&[
            "rev-parse",
            "--quiet",
            "--verify",
            "--end-of-options",
            revision,
        ])
    }
}

/// A new name for restored commits whose branch has been used again.
pub fn restored_name(branch: &str) -> String {
    format!("{branch}-restored-{}", crate::text::random_hex(2))
}

fn verb_of(args: &[impl AsRef<OsStr>]) -> std::borrow::Cow<'_, str> {
    args.first()
        .map(|verb| verb.as_ref().to_string_lossy())
        .unwrap_or_default()
}

fn failure(args: &[impl AsRef<OsStr>], output: &Output) -> crate::Error {
    let cause = if output.stderr.is_empty() {
        output.exit.to_string()
    } else {
        output.stderr.clone()
    };
    err!(GitFailed, "git {} failed: {cause}", verb_of(args))
}
