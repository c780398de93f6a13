//! The databases of one lease. Each has the lease's id in its name.
//!
//! | Name | Is |
//! |---|---|
//! | `ID` | The one that the worktree uses |
//! | `ID_sKEY` | A snapshot |
//! | `ID_rKEY` | A *standby*: a copy of that snapshot, which a rollback only has to rename |
//! | Any other | One that the application has derived, such as `test_ID` |

use std::path::PathBuf;
use std::time::SystemTime;

use super::contents::Contents;
use super::note::Owner;
use super::server::{Order, Purpose, Server, Swap};
use super::spares::Pool;
use super::system::{Database, Reached};
use super::template;
use crate::resource::{Content, Lease, Review, Site, Sizes, Start, failed};
use crate::sys::fs;
use crate::{Result, store};

/// The key of the standby for a reset. It is never one that was made earlier.
const FRESH: &str = "fresh000";

pub struct Family<'a> {
    system: &'a Database,
    lease: &'a Lease,
    site: &'a Site<'a>,
    pub reached: Reached<'a>,
}

#[derive(PartialEq)]
enum Member<'a> {
    Own,
    Snapshot(&'a str),
    Standby(&'a str),
    /// The application makes it anew for each run of its tests.
    ForTests,
    Derived,
}

impl<'a> Family<'a> {
    pub fn of(system: &'a Database, lease: &'a Lease, site: &'a Site<'a>) -> Result<Self> {
        let url = lease
            .source
            .as_ref()
            .ok_or_else(|| failed("it was not planned"))?;
        let reached = system.reach_again(url, &lease.settings, &site.sources, site.cx)?;
        Ok(Self {
            system,
            lease,
            site,
            reached,
        })
    }

    pub fn server(&mut self) -> &mut dyn Server {
        &mut self.reached.server
    }

    fn snapshot_name(&self, key: &str) -> String {
        format!("{}_s{key}", self.lease.id)
    }

    fn standby_name(&self, content: Content) -> String {
        let key = match content {
            Content::Snapshot(key) => key,
            Content::Fresh => FRESH,
        };
        format!("{}_r{key}", self.lease.id)
    }

    fn member<'n>(&self, name: &'n str) -> Member<'n> {
        let (before, after) = name.split_once(&self.lease.id).unwrap_or((name, ""));
        let is_key = |key: &&str| {
            *key == FRESH || (key.len() == 8 && key.bytes().all(|digit| digit.is_ascii_hexdigit()))
        };
        let key_after = |start: &str| {
            after
                .strip_prefix(start)
                .filter(is_key)
                .filter(|_| before.is_empty())
        };
        if name == self.lease.id {
            Member::Own
        } else if let Some(key) = key_after("_s") {
            Member::Snapshot(key)
        } else if let Some(key) = key_after("_r") {
            Member::Standby(key)
        } else if [before, after]
            .iter()
            .any(|part| part.split(['_', '-']).any(|word| word == "test"))
        {
            Member::ForTests
        } else {
            Member::Derived
        }
    }

    fn names(&mut self) -> Result<Vec<String>> {
        let listed = self.reached.server.list(&self.lease.id)?;
        Ok(listed.into_iter().map(|database| database.name).collect())
    }

    /// Only the lease's own database expires. The others go with it.
    fn note(&self, database: &str, expires: Option<SystemTime>) -> String {
        let checkout = self.site.checkout;
        let owner = Owner {
            project: &checkout.project,
            worktree: checkout.name.as_str(),
        };
        owner.note(database, expires.filter(|_| database == self.lease.id))
    }

    /// Says what one of a lease's databases held when it was made. It is written once that is whole.
    fn contents_file(&self, lease: &Lease, database: &str) -> Result<PathBuf> {
        Ok(self.site.dir(lease)?.join(format!("{database}.json")))
    }

    /// A damaged file only means that nothing is known.
    fn contents(&self, lease: &Lease, database: &str) -> Result<Option<Contents>> {
        Ok(store::read(&self.contents_file(lease, database)?).unwrap_or_default())
    }

    fn drop_member(&mut self, database: &str) -> Result<()> {
        fs::remove(&self.contents_file(self.lease, database)?)?;
        self.server().end_statements(database)?;
        self.server().drop_database(database)
    }

    fn order(
        &self,
        from: &str,
        known: Option<Contents>,
        to: &str,
        purpose: Purpose,
    ) -> Result<Order> {
        Ok(Order {
            from: from.into(),
            known,
            to: to.into(),
            note: self.note(to, self.site.expires_at),
            purpose,
            scratch: self.site.dir(self.lease)?.join("dump"),
        })
    }

    /// Fills an order, if it can from the spares of `kin`: the database that its source began as a copy of.
    fn copy(&mut self, order: &Order, kin: Option<&str>) -> Result<()> {
        let mut copied = None;
        if let Some(kin) = kin {
            let pool = Pool::of(
                self.system,
                &self.reached.url,
                kin,
                &self.site.checkout.project,
                self.site.cx,
            )?;
            copied = pool.claim(self.server(), order)?;
        }
        let copied = match copied {
            Some(copied) => copied,
            None => self.server().copy(order)?,
        };
        let file = self.contents_file(self.lease, &order.to)?;
        store::write_copy(&file, &copied.contents.unwrap_or_default())
    }

    /// Copies one of the databases that a lease's worktree works on.
    fn copy_from_lease(&mut self, lease: &Lease, to: &str, purpose: Purpose) -> Result<()> {
        if !self.server().exists(&lease.id)? {
            return Err(failed(format!("the database {} is gone", lease.id)).hint(
                "`ramet setup` makes it again, and `ramet db rollback` brings a snapshot back.",
            ));
        }
        let order = self.order(&lease.id, self.contents(lease, &lease.id)?, to, purpose)?;
        let kin = lease
            .template
            .clone()
            .unwrap_or_else(|| self.reached.url.database.clone());
        self.copy(&order, Some(&kin))
    }

    /// Copies the source or the seed. Returns the seed's template.
    fn copy_fresh(&mut self, to: &str, purpose: Purpose) -> Result<Option<String>> {
        let seeded = match &self.lease.settings.seed {
            Some(seed) => Some(template::obtain(
                self.system,
                seed,
                &mut self.reached,
                self.lease,
                self.site,
            )?),
            None => None,
        };
        let template = seeded.as_ref().map(|seeded| seeded.database.clone());
        let from = template
            .clone()
            .unwrap_or_else(|| self.reached.url.database.clone());
        let order = self.order(&from, None, to, purpose)?;
        if self.lease.settings.scratch && !self.server().exists(&from)? {
            self.server().create_empty(to, &from, &order.note)?;
        } else {
            self.copy(&order, Some(&from))?;
        }
        Ok(template)
    }

    /// Makes the lease's own database. Returns the template that it began as a copy of.
    pub fn create(&mut self) -> Result<Option<String>> {
        let lease = self.lease;
        match &lease.start {
            Start::Kept if self.server().exists(&lease.id)? => {
                let note = self.note(&lease.id, self.site.expires_at);
                self.server().set_note(&lease.id, &note)?;
                self.server().open(&lease.id)?;
                Ok(lease.template.clone())
            }
            Start::Kept => {
                self.site.cx.warn(format!(
                    "the kept database {} is gone from its server, so this is a fresh copy",
                    lease.id
                ));
                self.make_again()
            }
            Start::Fork(other) => {
                self.copy_from_lease(other, &lease.id, Purpose::Use)?;
                Ok(other.template.clone())
            }
            Start::Source => self.copy_fresh(&lease.id, Purpose::Use),
        }
    }

    /// Makes the lease's own database anew, after somebody has dropped it. It appears whole or not at all.
    pub fn make_again(&mut self) -> Result<Option<String>> {
        let id = &self.lease.id;
        if self.lease.settings.scratch {
            return self
                .copy_fresh(id, Purpose::Use)
                .inspect_err(|_| drop(self.drop_member(id)));
        }
        let standby = self.standby_name(Content::Fresh);
        self.drop_member(&standby)?;
        let template = self.copy_fresh(&standby, Purpose::Standby)?;
        let aside = crate::text::random_hex(4);
        self.replace(Content::Fresh, &aside)?;
        self.drop_member(&self.snapshot_name(&aside))?;
        Ok(template)
    }

    pub fn snapshot(&mut self, key: &str) -> Result<()> {
        self.copy_from_lease(self.lease, &self.snapshot_name(key), Purpose::Snapshot)
    }

    /// Makes the standby for some content, unless that is there.
    pub fn prepare(&mut self, content: Content) -> Result<()> {
        let standby = self.standby_name(content);
        let Content::Snapshot(key) = content else {
            self.drop_member(&standby)?;
            return self.copy_fresh(&standby, Purpose::Standby).map(drop);
        };
        if fs::exists(&self.contents_file(self.lease, &standby)?)
            && self.server().is_sealed(&standby)?
        {
            return Ok(());
        }
        self.drop_member(&standby)?;
        let snapshot = self.snapshot_name(key);
        if !self.server().exists(&snapshot)? {
            return Err(failed(format!(
                "the snapshot's database {snapshot} is gone from its server"
            ))
            .hint("`ramet db list` shows the others."));
        }
        let order = self.order(
            &snapshot,
            self.contents(self.lease, &snapshot)?,
            &standby,
            Purpose::Standby,
        )?;
        self.copy(&order, None)
    }

    /// Swaps the standby in.
    pub fn replace(&mut self, content: Content, aside: &str) -> Result<bool> {
        let live = self.lease.id.clone();
        let aside = self.snapshot_name(aside);
        let swap = Swap {
            live_note: self.note(&live, self.site.expires_at),
            aside_note: self.note(&aside, None),
            incoming: self.standby_name(content),
            live,
            aside,
        };
        // What was known of the database goes first: nothing may take the new content for the old.
        let own_contents = self.contents_file(self.lease, &swap.live)?;
        fs::remove(&own_contents)?;
        let had_content = self.server().swap(&swap)?;
        self.site.cx.step("database swapped");
        fs::rename(
            self.contents_file(self.lease, &swap.incoming)?,
            own_contents,
        )?;
        Ok(had_content)
    }

    /// Drops the snapshots that the lease does not keep, and each standby but the one that it wants.
    pub fn tidy(&mut self) -> Result<()> {
        let lease = self.lease;
        self.server().open(&lease.id)?;
        self.server().end_statements(&format!("{}_", lease.id))?;
        for name in self.names()? {
            let is_wanted = match self.member(&name) {
                // One that a rollback was to put aside is sealed once it has the data.
                Member::Snapshot(key) => {
                    lease.has_whole_snapshot(key)
                        || (lease.keeps_snapshot(key) && self.server().is_sealed(&name)?)
                }
                Member::Standby(key) => lease.standby_for.as_deref() == Some(key),
                Member::Own | Member::ForTests | Member::Derived => true,
            };
            if !is_wanted {
                self.drop_member(&name)?;
            }
        }
        Ok(())
    }

    pub fn sizes(&mut self) -> Result<Sizes> {
        let mut sizes = Sizes::default();
        for name in self.names()? {
            // The background may drop one meanwhile.
            let Ok(bytes) = self.server().size(&name) else {
                continue;
            };
            match self.member(&name) {
                Member::Own => sizes.database = bytes,
                Member::Snapshot(key) => _ = sizes.snapshots.insert(key.into(), bytes),
                _ => sizes.other += bytes,
            }
        }
        Ok(sizes)
    }

    pub fn review(&mut self, until: SystemTime) -> Result<Review> {
        let lease = self.lease;
        let mut has_derived_data = false;
        let mut exists = false;
        for name in self.names()? {
            match self.member(&name) {
                Member::Standby(_) | Member::ForTests => self.drop_member(&name)?,
                Member::Derived => has_derived_data = true,
                Member::Own => exists = true,
                Member::Snapshot(_) => {}
            }
        }
        let must_stay = lease.is_precious() || has_derived_data;
        if !exists {
            return Ok(if must_stay {
                Review::Changed
            } else {
                Review::Unchanged
            });
        }
        let review = match self.contents(lease, &lease.id)? {
            Some(made_with) if !must_stay => {
                let source = lease
                    .template
                    .clone()
                    .unwrap_or_else(|| self.reached.url.database.clone());
                self.server().review(&lease.id, &made_with, &source)?
            }
            _ => Review::Changed,
        };
        if review != Review::Unchanged {
            let note = self.note(&lease.id, Some(until));
            self.server().set_note(&lease.id, &note)?;
        }
        Ok(review)
    }
}
