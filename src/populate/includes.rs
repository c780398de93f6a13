//! Finds the ignored files that `.worktreeinclude` asks for, without walking what no pattern reaches.

use std::path::{Path, PathBuf};

use gix_glob::wildmatch;
use ignore::gitignore::Gitignore;

use crate::provider::{self, Disposable, Repository, Tracked, TrackedLookup};
use crate::settings::{AGENT_DIRS, WorktreeSettings, patterns};
use crate::sys::fs::{self, Listing, read_user_file};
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

/// An untracked path that matches a pattern, or a folder in which something may.
struct Candidate {
    path: PathBuf,
    matches: bool,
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
        let reaches = wanted.map(parts_of);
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
            matcher: patterns::matcher(lines)?,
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
            if has_exceptions
                && self
                    .matcher
                    .matched(entry.path, entry.is_dir)
                    .is_whitelist()
            {
                return false;
            }
            !entry.is_dir || !self.is_off_limits(entry.path)
        })
    }

    /// The ignored paths that a pattern matches.
    fn matching(&self) -> Result<Vec<PathBuf>> {
        let repository = provider::repository_at(self.project, self.cx);
        if !repository.has_files() {
            return Ok(Vec::new());
        }
        repository.search_with_tracked(&|tracked| self.search(&*repository, tracked))
    }

    /// Goes down level by level, so that version control is asked once for each.
    fn search(&self, repository: &dyn Repository, tracked: &TrackedLookup) -> Result<Vec<PathBuf>> {
        let mut roots = Vec::new();
        let mut level = self.candidates_below(Path::new(""), tracked)?;
        while !level.is_empty() {
            let paths: Vec<PathBuf> = level
                .iter()
                .map(|candidate| candidate.path.clone())
                .collect();
            let ignored = repository.ignored(&paths)?;
            for Candidate { path, matches } in std::mem::take(&mut level) {
                let full = self.project.join(&path);
                let is_ignored = match &ignored {
                    Some(ignored) => ignored.contains(&path),
                    // The provider is asked later, in the worktree.
                    None => matches || Disposable::looks_regenerable(&full),
                };
                if matches && is_ignored {
                    roots.push(path);
                } else if fs::is_real_dir(&full)
                    && (!is_ignored || self.reaches(&path, false))
                    && !provider::has_repository_link(&full)
                {
                    level.extend(self.candidates_below(&path, tracked)?);
                }
            }
        }
        Ok(roots)
    }

    /// Walks through tracked folders, and stops at everything untracked that a pattern could reach.
    fn candidates_below(&self, start: &Path, tracked: &TrackedLookup) -> Result<Vec<Candidate>> {
        fs::walk(self.project, start, &|entry, found| {
            let tracked_as = tracked(entry.path);
            if fs::is_metadata(entry.name) || tracked_as == Some(Tracked::File) {
                return Ok(false);
            }
            let matches = self
                .matcher
                .matched_path_or_any_parents(entry.path, entry.is_dir)
                .is_ignore();
            let matters = matches || (entry.is_dir && self.reaches(entry.path, true));
            let is_tracked_folder = entry.is_dir && tracked_as == Some(Tracked::Folder);
            if matters && !is_tracked_folder && !self.is_off_limits(entry.path) {
                found.push(Candidate {
                    path: entry.path.to_owned(),
                    matches,
                });
            }
            Ok(matters && is_tracked_folder)
        })
    }

    /// Whether a pattern could match something below `dir`. Without `anywhere`, it must name the way there.
    fn reaches(&self, dir: &Path, anywhere: bool) -> bool {
        let dir: Vec<&[u8]> = dir.iter().map(std::ffi::OsStr::as_encoded_bytes).collect();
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
            || provider::is_linked_checkout(&full)
            || store::record_at(&self.state, &full).is_ok_and(|record| record.is_some())
    }
}

/// Splits a pattern at its slashes. A pattern without any matches at any depth, and so gets a `**`.
fn parts_of(pattern: &str) -> Vec<String> {
    let mut parts = Vec::new();
    if !pattern.contains('/') {
        parts.push("**".to_owned());
    }
    parts.extend(pattern.trim_start_matches('/').split('/').map(String::from));
    parts
}

/// Whether a pattern could match something below a folder. Both are given as their parts.
fn leads_below(pattern: &[String], dir: &[&[u8]]) -> bool {
    let fixed_parts = match pattern.iter().position(|part| part == "**") {
        Some(at) => &pattern[..at],
        None if pattern.len() > dir.len() => pattern,
        None => return false,
    };
    let mode = wildmatch::Mode::empty();
    fixed_parts
        .iter()
        .zip(dir)
        .all(|(part, &name)| wildmatch(part.as_str().into(), name.into(), mode))
}

/// Trims a pattern. Stray spaces and a leading `./` are never meant as part of a name.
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
