//! What a worktree's record keeps of its wiring, so that commands can run in it without the settings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::shared::Shared;
use super::wire::Wire;
use crate::Vars;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WiringState {
    pub wires: Vec<Wire>,
    pub shared: Shared,
    /// Its dotenv and configuration files, tracked or not.
    pub files: BTreeSet<PathBuf>,
    /// The other small text files that ramet copied. It does not edit them, but audits them.
    pub other_copies: BTreeSet<PathBuf>,
    /// Includes that are still to be copied, which happens as they are wired.
    pub pending: BTreeSet<PathBuf>,
    /// For each file, the values that are left out until their resources are made, as they were written.
    pub withheld: BTreeMap<PathBuf, Vars>,
    /// The templates in `[env]`, filled in.
    pub templates: Vars,
    /// Variables that outrank a default in code, or a value in a tracked file.
    pub overrides: Vars,
    /// Version control ignores no file at the top that could get the resources' variables.
    pub lacks_a_file: bool,
    /// What the files of a restored worktree still name.
    pub former: Vec<Former>,
}

/// A worktree's place and resources before its removal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Former {
    pub path: PathBuf,
    pub wires: Vec<Wire>,
}

impl WiringState {
    /// What a restore starts with. The trash of format 1 knows only the worktree's former place.
    pub fn for_a_restore(&self, former_path: &Path) -> Self {
        match self.former.is_empty() {
            true => self.for_the_trash(former_path),
            false => self.clone(),
        }
    }

    /// What the trash keeps for a restore, which makes new resources. It has none of their passwords.
    pub fn for_the_trash(&self, path: &Path) -> Self {
        let mut wires = self.wires.clone();
        for own in wires.iter_mut().filter_map(|wire| wire.own.as_mut()) {
            own.address.clear();
        }
        let mut former = self.former.clone();
        former.push(Former {
            path: path.into(),
            wires,
        });
        Self {
            files: self.files.clone(),
            other_copies: self.other_copies.clone(),
            withheld: self.withheld.clone(),
            former,
            ..Self::default()
        }
    }
}
