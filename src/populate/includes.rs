//! Finds the ignored files that `.worktreeinclude` asks for, without walking what no pattern reaches.

use std::path::{Path, PathBuf};

use gix_glob::wildmatch;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Disposable;
use crate::error::err;
use crate::fs::{self, Listing};
use crate::git::{self, Git, Index, Layout, Refs};
use crate::settings::{AGENT_DIRS, WorktreeSettings};
use crate::text::read_user_file;
use crate::{Context, Result, store};

const FILE: &str = ".worktreeinclude";

pub struct Includes<'a> {
    project: &'a Path,
    matcher: Gitignore,
    /// The parts of each pattern that asks for something. A leading `**` stands for "at any depth".
    reaches: Vec<Vec<String>>,
    /// Linked folders, and the folders that hold worktrees.
    never: Vec<PathBuf>,
    state: PathBuf,
    cx: &'a Context,
}

/// A matcher for patterns in gitignore syntax, each with the place that it comes from.
pub fn matcher<'a>(lines: impl IntoIterator<Item = (String, &'a str)>) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new("");
    builder.allow_unclosed_class(false);
    for (place, line) in lines {
        // Braces are plain characters to git, and alternatives to this library.
        let line = line.replace('{', "[{]").replace('}', "[}]");
        builder.add_line(None, &line).map_err(|cause| {
            err!(InvalidSettings, "{place}: {cause}").hint("Correct the pattern.")
        })?;
    }
    builder
        .build()
        .map_err(|cause| err!(InvalidSettings, "{cause}"))
}

impl<'a> Includes<'a> {
    pub fn load(project: &'a Path, settings: &WorktreeSettings, cx: &'a Context) -> Result<Self> {
        let text = read_user_file(&project.join(FILE))?
            .unwrap_or_default()
            .replace("\r\n", "\n");
        let in_file = text
            .split(['\n', '\r'])
            .enumerate()
            .map(|(at, line)| (format!("{FILE}:{}", at + 1), line));
        let in_settings = settings
            .include
            .iter()
            .map(|line| ("worktree.include".into(), line.as_str()));
        let lines: Vec<(String, &str)> = in_file
            .chain(in_settings)
            .map(|(place, line)| (place, tidy(line)))
            .collect();

        let wanted = lines
            .iter()
            .map(|(_, line)| line.trim_end_matches('/'))
            .filter(|line| !line.is_empty() && !line.starts_with(['#', '!']));
        let reaches = wanted.map(|line| {
            let floating = (!line.contains('/')).then_some("**");
            floating
                .into_iter()
                .chain(line.trim_start_matches('/').split('/'))
                .map(String::from)
                .collect()
        });
        let roots = settings
            .root
            .iter()
            .filter_map(|root| root.strip_prefix(project).ok());
        let linked = settings
            .symlink_directories
            .iter()
            .map(|dir| Path::new(dir.trim().trim_start_matches("./")));
        let never = roots
            .chain(linked)
            .chain([Path::new(".ramet/worktrees")])
            .map(PathBuf::from)
            .collect();
        Ok(Self {
            project,
            reaches: reaches.collect(),
            matcher: matcher(lines)?,
            never,
            state: cx.state_dir()?,
            cx,
        })
    }

    /// The topmost files and folders to copy, in order.
    pub fn find(&self) -> Result<Vec<PathBuf>> {
        let local = AGENT_DIRS
            .iter()
            .map(|dir| Path::new(dir).join("settings.local.json"));
        let local = local.chain(crate::settings::candidates(
            Path::new(".ramet"),
            "settings.local",
        ));
        let mut roots: Vec<PathBuf> = local
            .filter(|file| self.project.join(file).is_file())
            .collect();
        if !self.reaches.is_empty() {
            roots.extend(self.matching()?);
        }
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(roots)
    }

    /// One root, and all below it that is to be copied.
    pub fn list(&self, root: &Path) -> Result<Listing> {
        let has_exceptions = self.matcher.num_whitelists() > 0;
        Listing::take(self.project, root, |entry| {
            !(has_exceptions
                && self
                    .matcher
                    .matched(entry.path, entry.is_dir)
                    .is_whitelist()
                || entry.is_dir && self.is_off_limits(entry.path))
        })
    }

    fn matching(&self) -> Result<Vec<PathBuf>> {
        let git = Git::new(self.project, self.cx);
        let layout = Layout::at(self.project);
        if layout.as_ref().is_some_and(|layout| !layout.is_checkout()) {
            return Ok(Vec::new());
        }
        let index = layout
            .as_ref()
            .map(|layout| {
                Index::of(
                    &git,
                    &layout.git_dir,
                    Refs::open(&git).commit("HEAD")?.as_deref(),
                )
            })
            .transpose()?;
        let tracked = index.as_ref().map(Index::lookup);
        // Walks through tracked folders, and stops at everything untracked that might matter.
        let untracked_in = |start: &Path| {
            fs::walk(self.project, start, &|entry, found| {
                let key = fs::bytes_of(entry.path);
                if fs::is_metadata(entry.name)
                    || tracked
                        .as_ref()
                        .is_some_and(|tracked| tracked.files.contains_key(key))
                {
                    return Ok(false);
                }
                let matches = self
                    .matcher
                    .matched_path_or_any_parents(entry.path, entry.is_dir)
                    .is_ignore();
                let matters = matches || (entry.is_dir && self.reaches(entry.path, true));
                let is_tracked = entry.is_dir
                    && tracked
                        .as_ref()
                        .is_some_and(|tracked| tracked.dirs.contains(key));
                if matters && !is_tracked && !self.is_off_limits(entry.path) {
                    found.push((entry.path.to_owned(), matches));
                }
                Ok(matters && is_tracked)
            })
        };

        let (mut roots, mut level) = (Vec::new(), untracked_in(Path::new(""))?);
        while !level.is_empty() {
            let paths: Vec<PathBuf> = level.iter().map(|(path, _)| path.clone()).collect();
            let ignored = layout
                .as_ref()
                .map(|_| git::ignored(&git, &paths))
                .transpose()?;
            for (path, matches) in std::mem::take(&mut level) {
                let full = self.project.join(&path);
                // Other systems are asked later, in the worktree.
                let is_ignored = ignored
                    .as_ref()
                    .map_or(matches || Disposable::is_regenerable(&full), |ignored| {
                        ignored.contains(&path)
                    });
                if matches && is_ignored {
                    roots.push(path);
                } else if fs::is_real_dir(&full)
                    && (!is_ignored || self.reaches(&path, false))
                    && !fs::exists(&full.join(".git"))
                {
                    level.extend(untracked_in(&path)?);
                }
            }
        }
        Ok(roots)
    }

    /// Whether a pattern could match something below `dir`. Without `anywhere`, it must name the way there.
    fn reaches(&self, dir: &Path, anywhere: bool) -> bool {
        let dir: Vec<&[u8]> = dir.iter().map(std::ffi::OsStr::as_encoded_bytes).collect();
        let leads_below = |pattern: &[String], dir: &[&[u8]]| {
            let fits = |(part, name): (&String, &&[u8])| {
                wildmatch(
                    part.as_str().into(),
                    (*name).into(),
                    wildmatch::Mode::empty(),
                )
            };
            let fixed = pattern.iter().position(|part| part == "**");
            (fixed.is_some() || pattern.len() > dir.len())
                && pattern[..fixed.unwrap_or(pattern.len())]
                    .iter()
                    .zip(dir)
                    .all(fits)
        };
        self.reaches
            .iter()
            .any(|pattern| match pattern.split_first() {
                Some((first, rest)) if first == "**" => {
                    anywhere || (0..dir.len()).any(|from| leads_below(rest, &dir[from..]))
                }
                _ => leads_below(pattern, &dir),
            })
    }

    fn is_off_limits(&self, path: &Path) -> bool {
        let full = self.project.join(path);
        self.never.iter().any(|never| never == path)
            || (full.join(".git").is_file()
                && Layout::at(&full).is_some_and(|layout| layout.is_linked()))
            || store::record_at(&self.state, &full).is_ok_and(|record| record.is_some())
    }
}

/// Stray spaces and a leading `./` are never meant as part of a name.
fn tidy(line: &str) -> &str {
    let line = if line.ends_with("\\ ") {
        line.trim_start()
    } else {
        line.trim()
    };
    if line.starts_with("./") {
        &line[1..]
    } else {
        line
    }
}
