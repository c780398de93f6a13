//! Stored files: small JSON documents with a version, each replaced atomically.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sys::fs;
use crate::{Error, Result, err};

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
    fs::replace_durably(file, &encode(file, content)?)
}

/// Writes a second copy of something, which need not outlast a power cut.
pub(crate) fn write_copy<T: Serialize>(file: &Path, content: &T) -> Result<()> {
    fs::replace(file, &encode(file, content)?)
}

fn encode<T: Serialize>(file: &Path, content: &T) -> Result<Vec<u8>> {
    let json = serde_json::to_vec_pretty(&Versioned {
        version: VERSION,
        content,
    });
    json.map_err(|cause| err!(Io, "cannot write {}: {cause}", file.display()))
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

    /// The same table, whose entries are each passed through `refresh` as they are read.
    pub fn refreshing(self, refresh: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        Self {
            refresh: Box::new(refresh),
            ..self
        }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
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

    /// Reads every file. A damaged one does not keep the others from being read.
    pub fn scan(&self) -> Result<Scan<T>> {
        let mut scan = Scan {
            readable: Vec::new(),
            damaged: Vec::new(),
        };
        for key in self.keys()? {
            match self.get(&key) {
                Ok(entry) => scan.readable.extend(entry),
                Err(error) => scan.damaged.push(error),
            }
        }
        Ok(scan)
    }

    /// The entries that can be read.
    pub fn all(&self) -> Result<Vec<T>> {
        Ok(self.scan()?.readable)
    }
}

/// The content of a whole table.
pub(crate) struct Scan<T> {
    pub readable: Vec<T>,
    /// An error for each file that cannot be read.
    pub damaged: Vec<Error>,
}
