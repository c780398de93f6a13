//! Points the references in dotenv files at the worktree's own things.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::Work;
use crate::wiring::dotenv::{Splice, Value};
use crate::wiring::wire::Followed;
use crate::{Result, Vars};

/// What to do with a reference that a value takes from another variable, as `URL=http://localhost:${PORT}` does.
#[derive(Clone, Copy, PartialEq)]
enum Borrowed {
    /// Leave it, since the other variable is about to follow.
    Wait,
    /// The other variable has not followed, so write the new text in its place.
    Replace,
}

/// The changes to one file.
#[derive(Default)]
struct Changes {
    splices: Vec<Splice>,
    /// The other variables of split spellings.
    others: Vars,
    withheld: Vars,
    paths: Vec<PathBuf>,
    /// Some reference was left to another variable.
    has_waited: bool,
}

impl Work<'_> {
    /// Gives the values that were left out their text back, so that they can follow now.
    pub(super) fn put_back_withheld(&mut self) {
        for (path, values) in std::mem::take(&mut self.state.withheld) {
            for (variable, written) in values {
                let value = self
                    .files
                    .get(&path)
                    .and_then(|file| file.vars.get(&variable));
                if value.is_some_and(String::is_empty) {
                    self.files
                        .edit(&path, |dotenv| dotenv.set(&variable, &written));
                }
            }
        }
    }

    /// Changes every file in memory, tracked ones too. Only those that may be edited are written.
    pub(super) fn follow_in_files(&mut self) -> Result<()> {
        let paths: Vec<PathBuf> = self.files.iter().map(|file| file.path.clone()).collect();
        let mut waiting = Vec::new();
        for path in &paths {
            if self.follow_in_file(path, Borrowed::Wait)? {
                waiting.push(path);
            }
        }
        for path in waiting {
            self.follow_in_file(path, Borrowed::Replace)?;
        }
        Ok(())
    }

    /// Returns whether a reference was left to another variable.
    fn follow_in_file(&mut self, path: &Path, borrowed: Borrowed) -> Result<bool> {
        self.files.refresh(path);
        let changes = self.changes_to(path, borrowed)?;
        if !changes.splices.is_empty() {
            self.files
                .edit(path, |dotenv| dotenv.splice(changes.splices));
        }
        for (variable, value) in &changes.others {
            self.set(path, variable, value)?;
        }
        if !changes.withheld.is_empty() {
            let withheld = self.state.withheld.entry(path.into()).or_default();
            withheld.extend(changes.withheld);
        }
        self.result.paths.extend(changes.paths);
        Ok(changes.has_waited)
    }

    fn changes_to(&self, path: &Path, borrowed: Borrowed) -> Result<Changes> {
        let mut changes = Changes::default();
        let Some(file) = self.files.get(path) else {
            return Ok(changes);
        };
        let vars = self.files.around(file);
        let scope = self.wiring.scope(&vars, file.folder());
        for (assignment, value) in file.entries() {
            let variable = &assignment.name;
            let mut followed = self.wiring.follow(variable, &value.text, &scope);
            if borrowed == Borrowed::Wait {
                changes.has_waited |= leave_out_borrowed(&mut followed, value);
            }
            if followed.withheld.is_empty() {
                let in_place: Option<Vec<Splice>> = followed
                    .edits
                    .iter()
                    .map(|(range, text)| value.splice(range.clone(), text))
                    .collect();
                changes.splices.extend(match in_place {
                    Some(splices) => splices,
                    None => {
                        let written =
                            self.quote(path, variable, &followed.apply_to(&value.text))?;
                        vec![(assignment.written.clone(), written.into())]
                    }
                });
                changes.others.extend(followed.others);
                changes.paths.extend(followed.paths);
            } else {
                let written = &file.dotenv.bytes()[assignment.written.clone()];
                changes
                    .withheld
                    .insert(variable.clone(), written.to_str_lossy().into());
                changes
                    .splices
                    .push((assignment.written.clone(), Vec::new()));
            }
        }
        Ok(changes)
    }
}

/// Returns whether there was any such reference.
fn leave_out_borrowed(followed: &mut Followed, value: &Value) -> bool {
    let before = followed.edits.len() + followed.withheld.len();
    followed
        .edits
        .retain(|(range, _)| !value.is_borrowed(range));
    followed.withheld.retain(|range| !value.is_borrowed(range));
    followed.edits.len() + followed.withheld.len() < before
}
