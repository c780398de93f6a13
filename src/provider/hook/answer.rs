//! The path that a create hook prints. It goes to disk as it arrives, so that recovery need not
//! guess; and it is checked hard, since a remove hook will delete whatever it names.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::provider::beside;
use crate::provider::git::repo::{Git, Layout, vcs_at};
use crate::store::{self, Store};
use crate::sys::fs;
use crate::{Checkout, Code, Context, Error, Result, hook};

/// A line with this start names the revision that the hook checked out.
const BASE_LINE: &str = "RAMET_BASE=";
const LONGEST_ANSWER: u64 = 1 << 16;

/// The output of one creation's hooks, as it is kept on disk.
pub struct Answer<'a> {
    planned: &'a Checkout,
    path: PathBuf,
    /// Made just before the first hook starts.
    file: File,
}

impl<'a> Answer<'a> {
    pub fn begin(planned: &'a Checkout, cx: &Context) -> Result<Self> {
        let path = file_of(planned, cx)?;
        Ok(Self {
            planned,
            file: fs::append(&path)?,
            path,
        })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.file.write_all(bytes)?)
    }

    pub fn clear(&mut self) -> Result<()> {
        Ok(self.file.set_len(0)?)
    }

    /// Deletes the file, so that a recovery takes nothing for the worktree.
    pub fn forget(&self) {
        let _ = fs::remove(&self.path);
    }

    /// After hooks that failed by themselves and printed no path, there is nothing to recover.
    pub fn settle(&self, error: &Error) {
        if error.code == Code::HookFailed && self.file.metadata().is_ok_and(|file| file.len() == 0)
        {
            self.forget();
        }
    }

    /// The checkout that a killed creation's hook has named, if it is a new directory.
    pub fn recover(planned: &Checkout, cx: &Context) -> Result<Option<Checkout>> {
        let path = file_of(planned, cx)?;
        let Some(file) = fs::if_present(File::open(&path))? else {
            return Ok(None);
        };
        let printed = fs::read_end(&path, LONGEST_ANSWER)?;
        let printed = String::from_utf8_lossy(&printed);
        let answer = Answer {
            planned,
            path,
            file,
        };
        let named = answer.checkout(&printed, cx).ok();
        let has_named_one = named.is_some();
        let made = named.filter(|checkout| checkout.fresh);
        if let Some(made) = &made {
            answer.note_checkouts_beside(made, cx)?;
        }
        let named_suggestion =
            hook::last_line(&printed).is_some_and(|line| Path::new(&line) == planned.path);
        if made.is_none() && named_suggestion && planned.fresh {
            return Ok(Some(planned.clone()));
        }
        if !has_named_one {
            cx.warn(format!(
                "the WorktreeCreate hook for `{}` was stopped before it printed a path; anything it made is still there",
                planned.name
            ));
        }
        Ok(made)
    }

    /// The checkout that this output names, or why it cannot be one.
    pub fn checkout(&self, stdout: &str, cx: &Context) -> Result<Checkout, String> {
        let line = hook::last_line(stdout).ok_or("no output")?;
        let path = fs::resolve(&self.planned.project.join(&line));
        if !path.is_dir() {
            return Err(format!("it printed `{line}`, which is not a directory"));
        }
        let fresh = if path == self.planned.path {
            self.planned.fresh
        } else {
            is_younger(&path, &self.path)
        };
        let base = printed_base(stdout).or_else(|| self.planned.base.clone());
        let checkout = Checkout {
            path,
            fresh,
            base,
            ..self.planned.clone()
        };
        match self
            .objection(&checkout, &line, cx)
            .map_err(|error| error.message)?
        {
            Some(what) => Err(format!("it printed `{line}`, which is {what}")),
            None => Ok(checkout),
        }
    }

    /// Notes the git checkouts that the hooks have made in or around the one that they name.
    pub fn note_checkouts_beside(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        beside::note(checkout, |dir| is_younger(dir, &self.path), cx)
    }

    /// What the directory is, if it is something that no remove hook may be pointed at.
    fn objection(
        &self,
        checkout: &Checkout,
        line: &str,
        cx: &Context,
    ) -> Result<Option<&'static str>> {
        let path = &checkout.path;
        let project = &checkout.project;
        let state = cx.state_dir()?;
        let inside = path.strip_prefix(project).ok();
        let is_others = |dir| {
            store::record_at(&state, dir)
                .is_ok_and(|record| record.is_some_and(|record| record.checkout.id != checkout.id))
        };
        if path.to_str().is_none() {
            return Ok(Some("not UTF-8"));
        }
        if project.starts_with(path) {
            return Ok(Some("the project root or a parent of it"));
        }
        if let Some(home) = cx.home()
            && fs::resolve(&home).starts_with(path)
        {
            return Ok(Some("the home folder or a parent of it"));
        }
        let real_state = fs::resolve(&state);
        if real_state.starts_with(path)
            || path.starts_with(&real_state)
            || path == &project.join(".ramet")
        {
            return Ok(Some("a folder with ramet's own files"));
        }
        let is_in_metadata = inside.unwrap_or(path).iter().any(fs::is_metadata);
        if is_in_metadata || (!checkout.fresh && is_in_bare_repository(checkout)) {
            return Ok(Some("version control metadata"));
        }
        if path.ancestors().any(is_others) {
            return Ok(Some("another worktree, or inside one"));
        }
        if *path != self.planned.path && self.holds_worktrees(checkout, line, &state)? {
            return Ok(Some("a folder that holds worktrees"));
        }
        if !checkout.fresh
            && let Some(inside) = inside
            && is_tracked(checkout, inside, cx)?
        {
            return Ok(Some("a folder of the project itself"));
        }
        Ok(None)
    }

    fn holds_worktrees(&self, checkout: &Checkout, line: &str, state: &Path) -> Result<bool> {
        let path = &checkout.path;
        // What `$root/$name` gives when a hook has lost the name, even while `$root` is still empty.
        let lost_its_name =
            !is_named_after(checkout) && (line.ends_with('/') || line.ends_with("worktrees"));
        let is_checkout = vcs_at(path).is_some();
        if self.planned.path.starts_with(path) || (lost_its_name && !is_checkout) {
            return Ok(true);
        }
        if checkout.fresh {
            // Only a create that runs beside this one can have put a worktree into it.
            let is_worktree = |child: &PathBuf| {
                store::record_at(state, child).is_ok_and(|record| record.is_some())
            };
            return Ok(!is_checkout && fs::children(path)?.iter().any(is_worktree));
        }
        let linked = |child: &PathBuf| Layout::at(child).is_some_and(|layout| layout.is_linked());
        if fs::children(path)?.iter().any(linked) {
            return Ok(true);
        }
        for project in Store::projects(state)? {
            let records = Store::open(state, &project.root).worktrees().all()?;
            let holds = |other: &Checkout| other.id != checkout.id && other.path.starts_with(path);
            if project.root.starts_with(path)
                || records.iter().any(|record| holds(&record.checkout))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn file_of(checkout: &Checkout, cx: &Context) -> Result<PathBuf> {
    Ok(store::data_dir(&checkout.id, cx)?.join("answer"))
}

/// Whether `path` is known to have been made no earlier than `other`.
fn is_younger(path: &Path, other: &Path) -> bool {
    let birth = |path: &Path| path.metadata().and_then(|metadata| metadata.created()).ok();
    birth(path)
        .zip(birth(other))
        .is_some_and(|(own, others)| own >= others)
}

/// The revision on the last line that starts with [`BASE_LINE`], unless that line names none.
fn printed_base(stdout: &str) -> Option<String> {
    let mut last_first = stdout.lines().rev();
    let base = last_first
        .find_map(|line| line.strip_prefix(BASE_LINE))?
        .trim();
    if base.is_empty() {
        return None;
    }
    Some(base.to_owned())
}

/// Whether the directory is a bare repository or lies in one. The search upwards ends at the project.
fn is_in_bare_repository(checkout: &Checkout) -> bool {
    checkout
        .path
        .ancestors()
        .take_while(|dir| *dir != checkout.project)
        .any(|dir| Layout::at(dir).is_some_and(|layout| layout.is_bare()))
}

fn is_named_after(checkout: &Checkout) -> bool {
    let last_part = checkout
        .name
        .as_str()
        .rsplit('/')
        .next()
        .unwrap_or_default();
    checkout
        .path
        .file_name()
        .is_some_and(|name| name.to_string_lossy().contains(last_part))
}

/// Whether a folder inside the project is one of the project's own.
///
/// Only git is asked. Elsewhere, a folder that was there before is the project's unless it bears the worktree's name.
fn is_tracked(checkout: &Checkout, inside: &Path, cx: &Context) -> Result<bool> {
    if Layout::at(&checkout.project).is_none_or(|layout| layout.is_bare()) {
        return Ok(!is_named_after(checkout) || inside.components().count() == 1);
    }
    Git::new(&checkout.project, cx).tracks(inside)
}
