//! Gives a shell the variables of the worktree that it stands in, and puts the old ones back when it leaves.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::cli::args::Shell;
use crate::cli::{App, Exit};
use crate::text::is_variable_name;
use crate::{Exports, Vars};

/// The shell keeps the state in a variable that it does not export, and hands it over in this one.
const STATE: &str = "RAMET_SHELL_STATE";

/// These follow from where they point, so a user's own change to them needs no remembering.
const PROGRAM_VARIABLES: [&str; 2] = ["PATH", "VIRTUAL_ENV"];

/// What ramet has changed in a shell.
#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The id of the worktree that the shell stands in.
    worktree: Option<String>,
    changes: BTreeMap<String, Change>,
    /// The variables that the user has set since. They stay so while the shell is in this worktree.
    overridden: BTreeSet<String>,
}

/// `None` stands for a variable that is not set.
#[derive(Serialize, Deserialize)]
struct Change {
    before: Option<String>,
    after: Option<String>,
}

impl State {
    /// Takes the changes out of `vars` again.
    fn leave(&mut self, vars: &mut Vars) {
        for (name, change) in std::mem::take(&mut self.changes) {
            let current = vars.get(&name);
            if current == change.after.as_ref() {
                assign(vars, &name, change.before);
            } else if let ("PATH", Some(current)) = (name.as_str(), current) {
                vars.insert(name, change.taken_out_of_path(current));
            } else if !PROGRAM_VARIABLES.contains(&name.as_str()) {
                self.overridden.insert(name);
            }
        }
    }

    fn enter(&mut self, worktree: Option<String>, exports: Exports, vars: &mut Vars) {
        if worktree != self.worktree {
            self.overridden.clear();
        }
        self.worktree = worktree;
        let set = exports
            .set
            .into_iter()
            .map(|(name, value)| (name, Some(value)));
        let unset = exports.unset.into_iter().map(|name| (name, None));
        for (name, after) in set.chain(unset) {
            let before = vars.get(&name).cloned();
            if before != after && !self.overridden.contains(&name) {
                assign(vars, &name, after.clone());
                self.changes.insert(name, Change { before, after });
            }
        }
    }
}

impl Change {
    /// Undoes this change in a `PATH` that something else has changed since.
    fn taken_out_of_path(&self, current: &str) -> String {
        let before: Vec<&str> = self
            .before
            .as_deref()
            .unwrap_or_default()
            .split(':')
            .collect();
        let after: Vec<&str> = self
            .after
            .as_deref()
            .unwrap_or_default()
            .split(':')
            .collect();
        let mut replaced = before.iter().filter(|folder| !after.contains(folder));
        let put_back = |folder| {
            let was_added = after.contains(&folder) && !before.contains(&folder);
            if was_added {
                replaced.next().copied()
            } else {
                Some(folder)
            }
        };
        current
            .split(':')
            .filter_map(put_back)
            .collect::<Vec<_>>()
            .join(":")
    }
}

fn assign(vars: &mut Vars, name: &str, value: Option<String>) {
    match value {
        Some(value) => vars.insert(name.into(), value),
        None => vars.remove(name),
    };
}

/// What turns `old` into `new`.
fn difference(old: &Vars, new: &Vars) -> Exports {
    let mut set = new.clone();
    set.retain(|name, value| old.get(name) != Some(value));
    let unset = old.keys().filter(|name| !new.contains_key(*name));
    Exports {
        set,
        unset: unset.cloned().collect(),
    }
}

impl App {
    pub(in crate::cli) fn shell_env(&self, shell: Shell, only_leave: bool) -> Exit {
        let old = self.cx.text_vars();
        let stored = old
            .get(STATE)
            .and_then(|json| serde_json::from_str(json).ok());
        let mut state: State = stored.unwrap_or_default();
        let mut vars = old.clone();
        state.leave(&mut vars);
        if !only_leave {
            let left = difference(&old, &vars);
            let unset = left
                .unset
                .into_iter()
                .chain([STATE.into()])
                .collect::<Vec<_>>();
            let (worktree, exports) =
                crate::lifecycle::exports_here(&self.cx.with_vars(&left.set, &unset))?;
            state.enter(worktree, exports, &mut vars);
        }

        let is_idle = state.worktree.is_none() && state.changes.is_empty();
        let json = if is_idle {
            String::new()
        } else {
            serde_json::json!(state).to_string()
        };
        let mut lines = shell.commands_for(&difference(&old, &vars));
        lines.push(match shell {
            Shell::Fish => format!("set -g _ramet_state {}", shell.quote(&json)),
            _ => format!("_ramet_state={}", shell.quote(&json)),
        });
        self.ui.result(&(), || lines.join("\n"))
    }
}

impl Shell {
    /// The commands that change a shell's variables in this way.
    pub(in crate::cli) fn commands_for(self, exports: &Exports) -> Vec<String> {
        let unset = exports
            .unset
            .iter()
            .filter(|name| is_variable_name(name))
            .map(|name| match self {
                Self::Fish => format!("set -e {name}"),
                _ => format!("unset {name}"),
            });
        let set = exports
            .set
            .iter()
            .filter(|(name, _)| is_variable_name(name))
            .map(|(name, value)| match self {
                Self::Fish => format!("set -gx {name} {}", self.quote(value)),
                _ => format!("export {name}={}", self.quote(value)),
            });
        unset.chain(set).collect()
    }

    fn quote(self, text: &str) -> String {
        match self {
            Self::Fish => format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'")),
            _ => shell_words::quote(text).into(),
        }
    }
}
