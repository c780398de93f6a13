//! Works out the new content of a worktree's files. It reads them, and leaves the writing to its caller.

mod follow;
mod overrides;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::code::{Config, RAILS_DATABASES, RAILS_URL};
use super::dotenv::{Environment, Quoting, Role};
use super::files::{File, Files, folder_of, read_dotenv};
use super::framework::loader_of;
use super::state::WiringState;
use super::url::DatabaseUrl;
use super::wire::Wiring;
use crate::sys::fs;
use crate::{Result, Vars, err};

/// The files at the top that get the resources' variables.
const TOP_FILES: [&str; 2] = [".env", ".env.local"];

/// A variable that the settings ask for.
pub struct Assignment {
    pub variable: String,
    /// `None` until its resources are made.
    pub value: Option<String>,
    /// `None` stands for the files at the top.
    pub file: Option<PathBuf>,
    /// A template's value is always set. A resource's leaves a line alone that follows it already.
    pub is_template: bool,
}

/// What a rewrite is given.
pub struct Rewrite<'a> {
    pub wiring: &'a Wiring,
    pub assignments: Vec<Assignment>,
    /// What a `$NAME` means that no file sets.
    pub ambient: Vars,
    /// The files and folders that ramet has put there, and so may edit.
    pub placed: &'a BTreeSet<PathBuf>,
    /// Those of these paths that version control ignores and does not track.
    pub ignored: &'a dyn Fn(&[PathBuf]) -> Result<BTreeSet<PathBuf>>,
    /// Whether version control can be made to ignore a new file.
    pub can_hide: &'a dyn Fn(&Path) -> bool,
}

/// What is to be done on disk.
#[derive(Default)]
pub struct Rewritten {
    /// The new content of each file that changes.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// The new files that version control must be made to ignore.
    pub to_hide: Vec<PathBuf>,
    /// The places in the worktree that values now name in place of the main checkout's.
    pub paths: BTreeSet<PathBuf>,
}

/// A rewrite under way.
struct Work<'a> {
    given: &'a Rewrite<'a>,
    wiring: &'a Wiring,
    state: &'a mut WiringState,
    files: Files,
    /// What the files hold on disk. A new one has no entry.
    on_disk: BTreeMap<PathBuf, Vec<u8>>,
    /// For each file that has been asked about, whether version control ignores it.
    is_ignored: BTreeMap<PathBuf, bool>,
    result: Rewritten,
}

impl Rewrite<'_> {
    /// Running it again changes nothing more.
    pub fn run(&self, state: &mut WiringState) -> Result<Rewritten> {
        let mut work = Work {
            given: self,
            wiring: self.wiring,
            state,
            files: Files::new(&self.wiring.worktree, self.ambient.clone()),
            on_disk: BTreeMap::new(),
            is_ignored: BTreeMap::new(),
            result: Rewritten::default(),
        };
        work.read_files()?;
        let before = work.files.clone();
        work.put_back_withheld();
        work.follow_in_files()?;
        work.ask_about_changed_files()?;
        work.state.overrides.clear();
        work.override_tracked_files(&before)?;
        for assignment in &self.assignments {
            work.assign(assignment)?;
        }
        work.follow_in_configuration()?;
        Ok(work.finish())
    }
}

impl Work<'_> {
    fn read_files(&mut self) -> Result<()> {
        for path in &self.state.pending {
            if Role::fits(fs::bytes_of(path))
                && let Some(bytes) = read_dotenv(&self.wiring.project.join(path))?
            {
                self.files.insert(path, bytes);
            }
        }
        for path in self
            .given
            .assignments
            .iter()
            .filter_map(|assignment| assignment.file.as_ref())
        {
            if self.files.get(path).is_none()
                && let Some(bytes) = read_dotenv(&self.wiring.worktree.join(path))?
            {
                self.files.insert(path, bytes);
            }
        }
        self.files.load(&self.state.files)?;
        for file in self
            .files
            .iter()
            .filter(|file| !self.state.pending.contains(&file.path))
        {
            self.on_disk
                .insert(file.path.clone(), file.dotenv.bytes().into());
        }
        Ok(())
    }

    fn has_changed(&self, file: &File) -> bool {
        self.on_disk.get(&file.path).map(Vec::as_slice) != Some(file.dotenv.bytes())
    }

    /// Asks version control once for all, where each question would start a program.
    fn ask_about_changed_files(&mut self) -> Result<()> {
        let changed = self.files.iter().filter(|file| self.has_changed(file));
        let paths: Vec<PathBuf> = changed.map(|file| file.path.clone()).collect();
        self.ask_about(&paths)
    }

    fn ask_about(&mut self, paths: &[PathBuf]) -> Result<()> {
        let is_open =
            |path: &&PathBuf| !self.is_placed(path) && !self.is_ignored.contains_key(*path);
        let open: Vec<PathBuf> = paths.iter().filter(is_open).cloned().collect();
        if !open.is_empty() {
            let ignored = (self.given.ignored)(&open)?;
            for path in open {
                self.is_ignored
                    .insert(path.clone(), ignored.contains(&path));
            }
        }
        Ok(())
    }

    fn is_placed(&self, path: &Path) -> bool {
        self.state.pending.contains(path)
            || self.result.to_hide.iter().any(|hidden| hidden == path)
            || fs::is_within(path, self.given.placed)
    }

    /// Whether a file is known to be safe to write: no commit would take it.
    fn is_editable(&self, path: &Path) -> bool {
        self.is_placed(path) || self.is_ignored.get(path) == Some(&true)
    }

    /// The same after asking version control, for a file that need not exist yet.
    fn may_write(&mut self, path: &Path) -> Result<bool> {
        let worktree = &self.wiring.worktree;
        if fs::obstacle(worktree, path).is_some() || worktree.join(path).is_dir() {
            return Ok(false);
        }
        self.ask_about(&[path.into()])?;
        Ok(self.is_editable(path))
    }

    /// The same, where a new file may also be hidden from version control.
    fn may_write_or_hide(&mut self, path: &Path) -> Result<bool> {
        if self.may_write(path)? {
            return Ok(true);
        }
        let worktree = &self.wiring.worktree;
        let is_new = !fs::exists(&worktree.join(path)) && fs::obstacle(worktree, path).is_none();
        let can_be_hidden = is_new && (self.given.can_hide)(path);
        if can_be_hidden {
            self.result.to_hide.push(path.into());
        }
        Ok(can_be_hidden)
    }

    /// Sets a variable in a file, which is made if need be.
    fn set(&mut self, path: &Path, variable: &str, value: &str) -> Result<()> {
        let path = &self.link_target(path).unwrap_or_else(|| path.into());
        if self.files.get(path).is_none() {
            self.files.insert(path, Vec::new());
        }
        let current = self
            .files
            .get(path)
            .and_then(|file| file.vars.get(variable));
        if current.map(String::as_str) != Some(value) {
            let written = self.quote(path, variable, value)?;
            self.files
                .edit(path, |dotenv| dotenv.set(variable, &written));
        }
        Ok(())
    }

    /// The worktree's other dotenv file that this one is a link to. That one is edited in its place.
    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        let worktree = &self.wiring.worktree;
        let link = Some(worktree.join(path)).filter(|link| link.is_symlink())?;
        let target = fs::resolve(&link).strip_prefix(worktree).ok()?.to_owned();
        self.files.get(&target).is_some().then_some(target)
    }

    /// A value as the loader of this file reads it back.
    fn quote(&self, path: &Path, variable: &str, value: &str) -> Result<String> {
        if let Some(written) = Quoting::universal(value) {
            return Ok(written);
        }
        let is_script = self.files.get(path).is_some_and(|file| file.role.is_script);
        let known = match is_script {
            true => Some(Quoting::Script),
            false => loader_of(&self.wiring.worktree, folder_of(path)).map(|loader| loader.quoting),
        };
        let as_plain_url =
            || Quoting::universal(&DatabaseUrl::parse(value).ok()?.with_plain_password());
        let written = match known {
            Some(quoting) => quoting.write(value).or_else(as_plain_url),
            None => as_plain_url().or_else(|| Quoting::Common.write(value)),
        };
        written.ok_or_else(|| {
            let path = path.display();
            err!(
                InvalidSettings,
                "the loader of {path} has no way to spell the value of {variable}"
            )
            .hint("Use fewer kinds of quotes and backslashes in that value.")
        })
    }

    fn assign(&mut self, assignment: &Assignment) -> Result<()> {
        let Some(file) = &assignment.file else {
            return self.assign_at_top(assignment);
        };
        let is_set_there = self
            .files
            .get(file)
            .is_some_and(|file| file.vars.contains_key(&assignment.variable));
        if assignment.value.is_none() && !is_set_there {
            return Ok(());
        }
        if self.may_write_or_hide(file)? {
            return self.assign_in(file, assignment);
        }
        // A resource may well name a tracked file, whose value is overridden like any other.
        if !assignment.is_template && is_set_there {
            return Ok(());
        }
        let file = file.display();
        Err(err!(
            InvalidSettings,
            "{} cannot be set in {file}, which is tracked, could reach a commit, or lies behind a link",
            assignment.variable
        )
        .hint(format!("Name a file that version control ignores, such as {file}.local.")))
    }

    fn assign_in(&mut self, path: &Path, assignment: &Assignment) -> Result<()> {
        let variable = &assignment.variable;
        let follows_already = self.files.get(path).is_some_and(|file| {
            let vars = self.files.around(file);
            let scope = self.wiring.scope(&vars, file.folder());
            let value = file.vars.get(variable);
            value.is_some_and(|value| self.wiring.leads_home(variable, value, &scope))
        });
        if follows_already && !assignment.is_template {
            return Ok(());
        }
        self.set(
            path,
            variable,
            assignment.value.as_deref().unwrap_or_default(),
        )
    }

    /// In each file at the top that sets the variable. If none does, in the first that may be written.
    fn assign_at_top(&mut self, assignment: &Assignment) -> Result<()> {
        let variable = &assignment.variable;
        let top_files = TOP_FILES.map(PathBuf::from);
        let mut is_set = false;
        for path in &top_files {
            let sets_it = self
                .files
                .get(path)
                .is_some_and(|file| file.vars.contains_key(variable));
            if sets_it && self.may_write(path)? {
                self.assign_in(path, assignment)?;
                is_set = true;
            }
        }
        if is_set || assignment.value.is_none() || self.belongs_to_development(variable) {
            return Ok(());
        }

        // A file that is there already is one that the application is known to load.
        let mut candidates = top_files.to_vec();
        candidates.sort_by_key(|path| self.files.get(path).is_none());
        if !self.is_editable(&candidates[0]) {
            self.ask_about(&candidates)?;
        }
        for path in &candidates {
            if self.may_write(path)? {
                return self.assign_in(path, assignment);
            }
        }
        self.state.lacks_a_file = true;
        Ok(())
    }

    /// Whether a line in a file for all environments would aim the tests at the development data.
    fn belongs_to_development(&self, variable: &str) -> bool {
        let is_set_for_development = self.files.in_folder(Path::new("")).iter().any(|file| {
            file.role.environment == Environment::Development && file.vars.contains_key(variable)
        });
        is_set_for_development || reaches_rails_tests(&self.wiring.worktree, variable)
    }

    fn finish(mut self) -> Rewritten {
        for file in self.files.iter() {
            let path = &file.path;
            if self.has_changed(file) && self.is_editable(path) && self.link_target(path).is_none()
            {
                self.result
                    .files
                    .insert(path.clone(), file.dotenv.bytes().into());
            }
        }
        let editable = self
            .state
            .withheld
            .keys()
            .filter(|path| self.is_editable(path));
        let editable: BTreeSet<PathBuf> = editable.cloned().collect();
        self.state
            .withheld
            .retain(|path, _| editable.contains(path));
        self.state.files.extend(self.result.files.keys().cloned());
        self.result
    }
}

/// Whether this is the variable that a Rails application at the top would use for its tests too.
pub fn reaches_rails_tests(root: &Path, variable: &str) -> bool {
    variable == RAILS_URL
        && Config::read(root, Path::new(RAILS_DATABASES))
            .is_some_and(|config| config.lets_url_reach_tests())
}
