//! Records and locks under `$XDG_STATE_HOME/ramet`. Reads take no lock, so hooks can call ramet.

mod journal;
mod kept;
mod lease;
mod lifetime;
mod phase;
mod record;
mod safeguard;
mod sessions;
mod table;
mod trash;

use std::path::{Path, PathBuf};

pub(crate) use journal::Journal;
pub(crate) use kept::Kept;
#[cfg(any(feature = "postgres", feature = "mysql"))]
pub(crate) use lease::SeedTemplate;
pub use lease::{Lease, Start};
pub(crate) use lease::{Part, Published, Snapshot, SnapshotState};
pub(crate) use lifetime::{Lifetime, Run};
pub(crate) use phase::{Data, Phase, Saving, Stage, Teardown, TeardownStep};
pub(crate) use record::{Orphan, Record};
pub(crate) use safeguard::Safeguard;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub(crate) use table::{Table, read, write, write_copy};
pub(crate) use trash::{TrashRecord, TrashState};

use crate::settings::Claim;
use crate::sys::fs::{self, Lock};
use crate::text::short_hash;
use crate::{Context, Name, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ProjectInfo {
    pub root: PathBuf,
    /// Recognises the root folder after a move.
    pub identity: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Approvals {
    digests: Vec<String>,
    /// What the user read, to tell later what has changed.
    #[serde(default)]
    items: Vec<String>,
}

/// One project's part of the state.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    state: PathBuf,
    dir: PathBuf,
    root: PathBuf,
    /// Differs from `root` in a bare repository, where it may also change over time.
    main_checkout: Option<PathBuf>,
}

/// The private folder of one worktree or trash entry: logs, listings, saved files.
pub(crate) fn data_dir(id: &str, cx: &Context) -> Result<PathBuf> {
    Ok(cx.state_dir()?.join("data").join(id))
}

/// What ramet remembers of a worktree's last `apply`. It exists only after one.
pub(crate) fn applied_dir(id: &str, cx: &Context) -> Result<PathBuf> {
    Ok(data_dir(id, cx)?.join("applied"))
}

/// The memory of the last apply follows a worktree into the trash and out of it, each of which has its own id.
pub(crate) fn pass_applied_on(from_id: &str, to_id: &str, cx: &Context) -> Result<()> {
    let memory = applied_dir(from_id, cx)?;
    let heir = applied_dir(to_id, cx)?;
    if fs::exists(&memory) && !fs::exists(&heir) {
        fs::create_private_dir(&data_dir(to_id, cx)?)?;
        fs::rename(memory, heir)?;
    }
    Ok(())
}

/// The record of the worktree at exactly this resolved path, in whichever project.
pub(crate) fn record_at(state: &Path, path: &Path) -> Result<Option<Record>> {
    let link = path_link(state, path);
    let Some(mut record) = read::<Record>(&link)?.filter(|record| record.checkout.path == path)
    else {
        return Ok(None);
    };
    // The checkout that stood in for a bare repository's main one may have been deleted.
    if !record.checkout.project.is_dir() {
        let filed_under = fs::resolve(&link.join("../../project.json"));
        if let Ok(Some(project)) = read::<ProjectInfo>(&filed_under) {
            record.checkout.project = project.root;
        }
    }
    Ok(Some(record))
}

/// The record of the innermost worktree that holds this resolved path.
pub(crate) fn record_holding(state: &Path, path: &Path) -> Option<Record> {
    path.ancestors().find_map(|dir| record_at(state, dir).ok()?)
}

fn path_link(state: &Path, path: &Path) -> PathBuf {
    state.join("paths").join(short_hash(fs::bytes_of(path)))
}

impl Store {
    pub fn open(state: &Path, root: &Path) -> Self {
        let name: String = root
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .chars()
            .take(40)
            .collect();
        let dir = state
            .join("projects")
            .join(format!("{name}-{}", short_hash(fs::bytes_of(root))));
        Self {
            state: state.into(),
            dir,
            root: root.into(),
            main_checkout: None,
        }
    }

    /// Makes every record that is read name this main checkout, whichever it was written with.
    pub fn with_main_checkout(self, main_checkout: &Path) -> Self {
        Self {
            main_checkout: Some(main_checkout.into()),
            ..self
        }
    }

    /// A table whose entries each hold a worktree's record.
    fn table<T>(&self, name: &str, record_in: fn(&mut T) -> &mut Record) -> Table<T>
    where
        T: Serialize + DeserializeOwned + 'static,
    {
        let main_checkout = self.main_checkout.clone();
        let refresh = move |entry: &mut T| {
            if let Some(main_checkout) = &main_checkout {
                record_in(entry).checkout.project.clone_from(main_checkout);
            }
        };
        Table::new(self.dir.join(name)).refreshing(refresh)
    }

    /// Every project that has state.
    pub fn projects(state: &Path) -> Result<Vec<ProjectInfo>> {
        let dirs = fs::children(&state.join("projects"))?;
        Ok(dirs
            .iter()
            .filter_map(|dir| read(&dir.join("project.json")).ok()?)
            .collect())
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Holds the earlier versions of files that have been replaced, for as long as a removal is kept.
    pub fn replaced_dir(&self) -> PathBuf {
        self.dir.join("replaced")
    }

    /// A new name in there.
    pub fn place_to_keep(&self) -> PathBuf {
        self.replaced_dir().join(crate::text::random_hex(4))
    }

    pub fn worktrees(&self) -> Table<Record> {
        self.table("worktrees", |record| record)
    }

    pub fn trash(&self) -> Table<TrashRecord> {
        self.table("trash", |entry| &mut entry.record)
    }

    pub fn orphans(&self) -> Table<Orphan> {
        self.table("orphans", |orphan| &mut orphan.record)
    }

    pub fn kept(&self) -> Table<Kept> {
        self.table("kept", |kept| &mut kept.record)
    }

    /// The folders whose entries change whenever a worktree is made, changed or removed.
    #[cfg(feature = "serve")]
    pub fn record_dirs(&self) -> [PathBuf; 2] {
        [self.worktrees().dir().into(), self.trash().dir().into()]
    }

    /// The record of this name in any letter case.
    pub fn record(&self, name: &Name) -> Result<Option<Record>> {
        self.worktrees().get(&name.key())
    }

    /// Makes the project known to `--all` and to the search for moved projects.
    pub fn register(&self, cx: &Context) -> Result<()> {
        let file = self.dir.join("project.json");
        let info = ProjectInfo {
            root: self.root.clone(),
            identity: fs::identity(&self.root),
        };
        if read::<ProjectInfo>(&file)
            .ok()
            .flatten()
            .is_none_or(|known| known.identity != info.identity)
        {
            let _lock = self.lock("project", cx)?;
            write(&file, &info)?;
        }
        Ok(())
    }

    pub fn lock_file(&self, name: &str) -> PathBuf {
        self.dir.join("locks").join(name)
    }

    /// A lock on one of the project's shared things, such as `project` or `fetch`.
    pub fn lock(&self, name: &str, cx: &Context) -> Result<Lock> {
        Lock::acquire(&self.lock_file(name), "this project", cx)
    }

    /// Held through any operation that changes the worktree of this name.
    pub fn lock_worktree(&self, name: &Name, cx: &Context) -> Result<Lock> {
        Lock::acquire(&self.worktree_lock_file(name), &format!("`{name}`"), cx)
    }

    pub fn worktree_lock_file(&self, name: &Name) -> PathBuf {
        self.lock_file(&format!("{}.worktree", name.key()))
    }

    /// Held, shared, by each live session in the worktree.
    pub fn hold_file(&self, name: &Name) -> PathBuf {
        self.lock_file(&format!("{}.hold", name.key()))
    }

    /// When something last happened, as the time of an empty file.
    pub fn stamp_file(&self, event: &str) -> PathBuf {
        self.dir.join("stamps").join(event)
    }

    /// Remembers the latest names and paths whose trash is gone, so that removing them again succeeds.
    pub fn remember_removed(&self, checkout: &crate::Checkout, cx: &Context) -> Result<()> {
        const REMEMBERED: usize = 2000;
        let file = self.stamp_file("removed");
        let _lock = self.lock("project", cx)?;
        let known = std::fs::read_to_string(&file).unwrap_or_default();
        let new = [
            short_hash(checkout.name.as_str()),
            short_hash(fs::bytes_of(&checkout.path)),
        ];
        let lines: Vec<&str> = new
            .iter()
            .map(String::as_str)
            .chain(known.lines())
            .take(REMEMBERED)
            .collect();
        fs::replace(&file, lines.join("\n").as_bytes())
    }

    pub fn was_removed(&self, name_or_path: &Path) -> bool {
        std::fs::read_to_string(self.stamp_file("removed"))
            .is_ok_and(|known| known.contains(&short_hash(fs::bytes_of(name_or_path))))
    }

    /// Deletes the lock files and the half-written records that kills have left.
    pub fn clear_debris(&self) -> Result<()> {
        const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);
        for file in fs::children(&self.dir.join("locks"))? {
            // Releasing a lock deletes its file.
            drop(Lock::try_acquire(&file)?);
        }
        for dir in [
            self.worktrees().dir(),
            self.trash().dir(),
            self.orphans().dir(),
            self.kept().dir(),
        ] {
            for file in fs::children(dir)? {
                let is_half_written = file == fs::staging_name(&file.with_extension(""));
                if is_half_written && !fs::touched_within(&file, PATIENCE) {
                    fs::remove(&file)?;
                }
            }
        }
        Ok(())
    }

    pub fn is_approved(&self, digest: &str) -> bool {
        self.approvals()
            .digests
            .iter()
            .any(|approved| approved == digest)
    }

    /// Replaces all earlier approvals.
    pub fn approve(&self, claims: &[Claim], cx: &Context) -> Result<()> {
        self.register(cx)?;
        let _lock = self.lock("project", cx)?;
        let approvals = Approvals {
            digests: claims.iter().map(|claim| claim.digest.clone()).collect(),
            items: claims
                .iter()
                .flat_map(|claim| claim.items.clone())
                .collect(),
        };
        write(&self.dir.join("approvals.json"), &approvals)
    }

    pub fn approved_items(&self) -> Vec<String> {
        self.approvals().items
    }

    fn approvals(&self) -> Approvals {
        read(&self.dir.join("approvals.json"))
            .ok()
            .flatten()
            .unwrap_or_default()
    }
}
