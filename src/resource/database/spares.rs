//! The spares of one source database: sealed copies, which a claim renames and brings up to date.
//!
//! Where clones are quick there is also a *master copy*, which is never used up. The spares are cloned from it,
//! so that the source is dumped only when its schema changes or much of it has.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::note::Owner;
use super::server::{Copied, Order, Purpose, Server, Spare};
use super::system::{Database, Reached};
use crate::resource::{ResourceSettings, Sources, new_id, spares_dir};
use crate::store::{Store, Table};
use crate::sys::fs::{self, Lock};
use crate::text::short_hash;
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Result};

/// After this long, `gc --server` on any machine may drop a spare. Its own machine does after a week unused.
const LONGEST_WAIT: Duration = Duration::from_secs(8 * 86_400);

/// The record of one spare, filed under its database's name. It is written before that is made.
#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    /// A URL on its server.
    url: String,
    /// `None` until it is whole.
    contents: Option<Contents>,
    /// What its source held when it was last brought up to date.
    source: Option<Contents>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Spare,
    Master,
}

impl Role {
    fn word(self) -> &'static str {
        match self {
            Self::Spare => "spare",
            Self::Master => "master",
        }
    }
}

pub struct Pool<'a> {
    store: Store,
    key: String,
    table: Table<Entry>,
    project: &'a Path,
    cx: &'a Context,
}

/// A source to make spares of.
pub struct Filling<'a> {
    pub database: &'a str,
    pub wanted: usize,
    pub has_master: bool,
    pub refreshes: bool,
}

impl<'a> Pool<'a> {
    /// That of the database `source`, on the server of `url`.
    pub fn of(
        system: &Database,
        url: &DatabaseUrl,
        source: &str,
        project: &'a Path,
        cx: &'a Context,
    ) -> Result<Self> {
        let key = short_hash(format!("{url} {:?} {source}", url.user));
        Ok(Self::with_key(
            system,
            crate::provider::store_of(project, cx)?,
            key,
            project,
            cx,
        ))
    }

    pub fn all(system: &Database, project: &'a Path, cx: &'a Context) -> Result<Vec<Self>> {
        let store = crate::provider::store_of(project, cx)?;
        let dirs = fs::children(&spares_dir(system.kind, &store))?;
        let keys = dirs.iter().filter_map(|dir| dir.file_name()?.to_str());
        Ok(keys
            .map(|key| Self::with_key(system, store.clone(), key.into(), project, cx))
            .collect())
    }

    fn with_key(
        system: &Database,
        store: Store,
        key: String,
        project: &'a Path,
        cx: &'a Context,
    ) -> Self {
        Self {
            table: Table::new(spares_dir(system.kind, &store).join(&key)),
            store,
            key,
            project,
            cx,
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.key == other.key
    }

    pub fn is_empty(&self) -> bool {
        fs::is_vacant(self.table.dir())
    }

    fn names(&self, role: Role) -> Result<Vec<String>> {
        let mut names = self.table.keys()?;
        names.retain(|name| name.starts_with(&format!("ramet_{}_", role.word())));
        Ok(names)
    }

    /// Whoever makes, claims or drops a spare holds this.
    fn spare_lock(&self, database: &str) -> PathBuf {
        self.store.lock_file(&format!("{database}.spare"))
    }

    fn scratch(&self, database: &str) -> PathBuf {
        self.table.dir().join(format!("{database}.dump"))
    }

    /// Shared by those who clone the master copy.
    fn master_lock(&self) -> PathBuf {
        self.store.lock_file(&format!("{}.master", self.key))
    }

    /// Fills an order from a spare, or from the master copy. Returns `None` if neither will do.
    pub fn claim(&self, server: &mut dyn Server, order: &Order) -> Result<Option<Copied>> {
        for name in self.names(Role::Spare)? {
            if let Some(_lock) = Lock::try_acquire(&self.spare_lock(&name))?
                && let Some(entry) = self.whole(&name)?
            {
                let copied = catch_up(server, &name, entry, false, order)?;
                if copied.is_some() {
                    self.table.delete(&name)?;
                }
                return Ok(copied);
            }
        }
        // A snapshot is cloned from its own database just as quickly.
        if order.purpose == Purpose::Snapshot || self.names(Role::Master)?.is_empty() {
            return Ok(None);
        }
        let _lock = Lock::acquire_shared(&self.master_lock(), "a copy of the database", self.cx)?;
        match self.master()? {
            Some((name, entry)) => catch_up(server, &name, entry, true, order),
            None => Ok(None),
        }
    }

    /// A damaged record counts as that of a spare which is not whole.
    fn whole(&self, name: &str) -> Result<Option<Entry>> {
        let entry = self.table.get(name).unwrap_or_default();
        Ok(entry.filter(|entry| entry.contents.is_some()))
    }

    fn master(&self) -> Result<Option<(String, Entry)>> {
        for name in self.names(Role::Master)? {
            if let Some(entry) = self.whole(&name)? {
                return Ok(Some((name, entry)));
            }
        }
        Ok(None)
    }

    /// Keeps others from filling or emptying the pool.
    pub fn lock(&self) -> Result<Lock> {
        Lock::acquire(
            &self.store.lock_file(&format!("{}.pool", self.key)),
            "spare databases",
            self.cx,
        )
    }

    /// Connects to the server that has its spares, if it has any.
    pub fn reach(&self, system: &Database, sources: &Sources) -> Result<Option<Reached<'a>>> {
        let any = self
            .table
            .keys()?
            .into_iter()
            .find_map(|name| self.table.get(&name).ok()?);
        let reach = |entry: Entry| {
            system.reach_again(&entry.url, &ResourceSettings::default(), sources, self.cx)
        };
        any.map(reach).transpose()
    }

    pub fn bytes(&self, server: &mut dyn Server) -> Result<u64> {
        Ok(self
            .table
            .keys()?
            .iter()
            .flat_map(|name| server.size(name))
            .sum())
    }

    /// Drops what is not whole, and the spares beyond `most`. With none wanted, the master copy goes too.
    pub fn shrink(&self, reached: &mut Reached, most: usize) -> Result<()> {
        let mut kept = 0;
        for name in self.names(Role::Spare)? {
            let Some(_lock) = Lock::try_acquire(&self.spare_lock(&name))? else {
                continue;
            };
            if kept < most && self.is_usable(reached, &name)? {
                kept += 1;
            } else {
                self.discard(reached, &name)?;
            }
        }
        for name in self.names(Role::Master)? {
            if most == 0 || !self.is_usable(reached, &name)? {
                let _lock = Lock::acquire(&self.master_lock(), "a copy of the database", self.cx)?;
                self.discard(reached, &name)?;
            }
        }
        fs::remove_if_empty(self.table.dir());
        Ok(())
    }

    fn is_usable(&self, reached: &mut Reached, name: &str) -> Result<bool> {
        Ok(self.whole(name)?.is_some() && reached.server.is_sealed(name)?)
    }

    fn discard(&self, reached: &mut Reached, name: &str) -> Result<()> {
        reached.drop_family(name)?;
        fs::remove(&self.scratch(name))?;
        self.table.delete(name)
    }

    /// Makes spares until there are as many as are wanted. Returns how many there are.
    pub fn fill(&self, reached: &mut Reached, filling: &Filling) -> Result<usize> {
        if filling.has_master {
            self.renew_master(reached, filling)?;
        }
        if filling.refreshes {
            for name in self.names(Role::Spare)? {
                if let Some(_lock) = Lock::try_acquire(&self.spare_lock(&name))? {
                    self.refresh(reached, Role::Spare, &name, filling)?;
                }
            }
        }
        // A claim meanwhile asks for a refill of its own.
        for _ in self.names(Role::Spare)?.len()..filling.wanted {
            self.make(reached, Role::Spare, filling, |server, order| {
                match self.master()? {
                    Some((name, master)) => {
                        let order = Order {
                            from: name,
                            known: master.contents,
                            ..order
                        };
                        let contents = server.copy(&order)?.contents;
                        Ok(Some(Copied {
                            contents,
                            source: master.source,
                        }))
                    }
                    None => server.copy(&order).map(Some),
                }
            })?;
        }
        Ok(self.names(Role::Spare)?.len())
    }

    /// Brings the master copy up to date. If it cannot catch up, neither can the spares that came from it.
    fn renew_master(&self, reached: &mut Reached, filling: &Filling) -> Result<()> {
        let _lock = Lock::acquire(&self.master_lock(), "a copy of the database", self.cx)?;
        if let Some((name, _)) = self.master()?
            && self.refresh(reached, Role::Master, &name, filling)?
        {
            return Ok(());
        }
        for name in self.names(Role::Spare)? {
            if let Some(_lock) = Lock::try_acquire(&self.spare_lock(&name))? {
                self.discard(reached, &name)?;
            }
        }
        self.make(reached, Role::Master, filling, |server, order| {
            server.copy(&order).map(Some)
        })?;
        Ok(())
    }

    /// Lets one catch up, under a new name, or else drops it. Returns whether it has caught up.
    fn refresh(
        &self,
        reached: &mut Reached,
        role: Role,
        name: &str,
        filling: &Filling,
    ) -> Result<bool> {
        let has_caught_up = self.make(reached, role, filling, |server, order| {
            match self.whole(name)? {
                Some(entry) => catch_up(server, name, entry, false, &order),
                None => Ok(None),
            }
        })?;
        self.discard(reached, name)?;
        Ok(has_caught_up)
    }

    /// Records a new one, and has `copy` make it. Returns whether that has.
    fn make(
        &self,
        reached: &mut Reached,
        role: Role,
        filling: &Filling,
        copy: impl FnOnce(&mut dyn Server, Order) -> Result<Option<Copied>>,
    ) -> Result<bool> {
        let name = new_id(role.word(), None);
        let _lock = Lock::acquire(&self.spare_lock(&name), "a spare database", self.cx)?;
        let mut entry = Entry {
            url: reached.url.text.clone(),
            contents: None,
            source: None,
        };
        self.table.put(&name, &entry)?;
        self.cx.step("spare database recorded");

        let owner = Owner {
            project: self.project,
            worktree: "",
        };
        let order = Order {
            from: filling.database.into(),
            known: None,
            note: owner.note(&name, Some(SystemTime::now() + LONGEST_WAIT)),
            purpose: Purpose::Spare,
            scratch: self.scratch(&name),
            to: name.clone(),
        };
        match copy(&mut reached.server, order) {
            Ok(Some(copied)) => {
                entry.contents = copied.contents;
                entry.source = copied.source;
                self.table.put(&name, &entry)?;
                self.cx.step("spare database made");
                Ok(true)
            }
            Ok(None) => self.table.delete(&name).map(|()| false),
            Err(error) => {
                // If this fails too, the record stays for the next attempt.
                let _ = self.discard(reached, &name);
                Err(error)
            }
        }
    }
}

fn catch_up(
    server: &mut dyn Server,
    name: &str,
    entry: Entry,
    stays: bool,
    order: &Order,
) -> Result<Option<Copied>> {
    let spare = Spare {
        database: name.into(),
        contents: entry.contents.unwrap_or_default(),
        stays,
    };
    let order = Order {
        known: order.known.clone().or(entry.source),
        ..order.clone()
    };
    server.catch_up(&order, &spare)
}
