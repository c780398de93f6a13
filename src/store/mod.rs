//! Records and locks under `$XDG_STATE_HOME/ramet`. Reads take no lock, so hooks can call ramet.

mod record;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub use record::Lease;
#[cfg(any(feature = "postgres", feature = "mysql"))]
pub(crate) use record::Template;
pub(crate) use record::{Orphan, Record, Removal, Stage, TrashState, Trashed};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::err;
use crate::fs::{self, Lock};
use crate::sync::locked;
use crate::text::short_hash;
use crate::{Context, Error, Name, Result};

/// The format of every stored file.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

pub(crate) fn read<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let Some(bytes) = fs::read(file)? else {
        return Ok(None);
    };
    let damaged = |cause: serde_json::Error| {
        err!(
            DamagedRecord,
            "the record {} is damaged: {cause}",
            file.display()
        )
        .hint("`ramet doctor --fix` sets it aside, and leaves the worktree as it is.")
    };
    match serde_json::from_slice::<Header>(&bytes)
        .map_err(damaged)?
        .version
    {
        VERSION => serde_json::from_slice(&bytes).map(Some).map_err(damaged),
        other => Err(err!(
            Io,
            "{} has format {other}, and this ramet reads format {VERSION}",
            file.display()
        )
        .hint("Upgrade ramet.")),
    }
}

pub(crate) fn write<T: Serialize>(file: &Path, content: &T) -> Result<()> {
    let json = serde_json::to_vec_pretty(&Versioned {
        version: VERSION,
        content,
    });
    fs::replace(
        file,
        &json.map_err(|cause| err!(Io, "cannot write {}: {cause}", file.display()))?,
    )
}

/// A folder of records of one type.
pub(crate) struct Table<T> {
    dir: PathBuf,
    /// Brings each record up to date as it is read.
    refresh: Box<dyn Fn(&mut T) + Send + Sync>,
}

impl<T: Serialize + DeserializeOwned> Table<T> {
    pub fn new(dir: PathBuf) -> Self {
        Self {
            dir,
            refresh: Box::new(|_| {}),
        }
    }

    pub fn file(&self, key: &str) -> PathBuf {
        self.dir.join(format!("{key}.json"))
    }

    pub fn get(&self, key: &str) -> Result<Option<T>> {
        let mut content = read(&self.file(key))?;
        content.iter_mut().for_each(&self.refresh);
        Ok(content)
    }

    pub fn put(&self, key: &str, content: &T) -> Result<()> {
        write(&self.file(key), content)
    }

    pub fn delete(&self, key: &str) -> Result<()> {
        fs::remove(&fs::staging_name(&self.file(key)))?;
        fs::remove(&self.file(key))
    }

    pub fn keys(&self) -> Result<Vec<String>> {
        let names = fs::children(&self.dir)?;
        Ok(names
            .iter()
            .filter_map(|file| Some(file.file_name()?.to_str()?.strip_suffix(".json")?.into()))
            .collect())
    }

    /// The readable records, and an error for each of the others: one never blocks the rest.
    pub fn all(&self) -> Result<(Vec<T>, Vec<Error>)> {
        let (mut records, mut damaged) = (Vec::new(), Vec::new());
        for key in self.keys()? {
            match self.get(&key) {
                Ok(record) => records.extend(record),
                Err(error) => damaged.push(error),
            }
        }
        Ok((records, damaged))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ProjectInfo {
    pub root: PathBuf,
    /// Recognises the root folder after a move.
    pub identity: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Approvals {
    digests: Vec<String>,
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
    fn table<T: 'static>(&self, name: &str, record_in: fn(&mut T) -> &mut Record) -> Table<T> {
        let main_checkout = self.main_checkout.clone();
        let refresh = move |entry: &mut T| {
            if let Some(main_checkout) = &main_checkout {
                record_in(entry).checkout.project.clone_from(main_checkout);
            }
        };
        Table {
            dir: self.dir.join(name),
            refresh: Box::new(refresh),
        }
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

    pub fn worktrees(&self) -> Table<Record> {
        self.table("worktrees", |record| record)
    }

    pub fn trash(&self) -> Table<Trashed> {
        self.table("trash", |entry| &mut entry.record)
    }

    pub fn orphans(&self) -> Table<Orphan> {
        self.table("orphans", |orphan| &mut orphan.record)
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
        let (file, _lock) = (self.stamp_file("removed"), self.lock("project", cx)?);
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
        // Taking a lock that nobody holds clears its file.
        fs::children(&self.dir.join("locks"))?
            .iter()
            .try_for_each(|file| Lock::try_acquire(file).map(drop))?;
        let files = [self.worktrees().dir, self.trash().dir, self.orphans().dir]
            .into_iter()
            .map(|dir| fs::children(&dir));
        let mut staged = files.collect::<Result<Vec<_>>>()?.concat();
        let patience = std::time::Duration::from_secs(60);
        staged.retain(|file| {
            *file == fs::staging_name(&file.with_extension(""))
                && !fs::touched_within(file, patience)
        });
        staged.iter().try_for_each(|file| fs::remove(file))
    }

    pub fn is_approved(&self, digest: &str) -> bool {
        self.approvals()
            .digests
            .iter()
            .any(|approved| approved == digest)
    }

    /// Replaces all earlier approvals.
    pub fn approve(&self, digests: Vec<String>, cx: &Context) -> Result<()> {
        self.register(cx)?;
        let _lock = self.lock("project", cx)?;
        write(&self.dir.join("approvals.json"), &Approvals { digests })
    }

    fn approvals(&self) -> Approvals {
        read(&self.dir.join("approvals.json"))
            .ok()
            .flatten()
            .unwrap_or_default()
    }
}

/// A worktree's record under its lock: the only way to change one.
pub(crate) struct Journal {
    store: Store,
    record: Mutex<Record>,
    _lock: Lock,
}

impl Journal {
    pub fn new(store: &Store, lock: Lock, record: Record) -> Self {
        Self {
            store: store.clone(),
            record: Mutex::new(record),
            _lock: lock,
        }
    }

    pub fn record(&self) -> Record {
        locked(&self.record).clone()
    }

    /// Changes what no undo depends on. It reaches the disk with the next update.
    pub fn note(&self, change: impl FnOnce(&mut Record)) {
        change(&mut locked(&self.record));
    }

    /// Changes the record, on disk too. It stays changed in memory even if the disk is full, so
    /// that a rollback still knows what to undo.
    pub fn update(&self, cx: &Context, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = locked(&self.record);
        let before = record.checkout.path.clone();
        change(&mut record);
        let (table, key) = (self.store.worktrees(), record.checkout.name.key());
        if before != record.checkout.path {
            self.unlink(&before, &key)?;
        }
        table.put(&key, &record)?;
        let link = path_link(&self.store.state, &record.checkout.path);
        if !link
            .read_link()
            .is_ok_and(|target| target == table.file(&key))
        {
            fs::create_private_dir(&self.store.state.join("paths"))?;
            fs::remove(&link)?;
            fs::symlink(&table.file(&key), &link)?;
        }
        cx.step("record written");
        Ok(())
    }

    /// Drops the record. The lock is held until the journal goes.
    pub fn delete(&self) -> Result<()> {
        let record = self.record();
        let key = record.checkout.name.key();
        self.unlink(&record.checkout.path, &key)?;
        self.store.worktrees().delete(&key)
    }

    pub fn into_lock(self) -> Lock {
        self._lock
    }

    fn unlink(&self, path: &Path, key: &str) -> Result<()> {
        let link = path_link(&self.store.state, path);
        let is_ours = link
            .read_link()
            .is_ok_and(|target| target == self.store.worktrees().file(key));
        if is_ours { fs::remove(&link) } else { Ok(()) }
    }
}
