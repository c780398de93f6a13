//! The three ways to a copy: a clone of the files, a dump, and a spare that catches up.

use std::collections::BTreeSet;

use super::cluster::{Cluster, noting, opening, renaming, sealing};
use super::dump::{Dump, Tools};
use super::observation::{Observation, of_clone};
use super::refill::{Plan, Refill, Unlike};
use super::row_changes::RowChanges;
use super::session::{Session, table_array};
use super::views;
use crate::Result;
use crate::resource::database::contents::Contents;
use crate::resource::database::server::{Copied, Order, Purpose, Spare};
use crate::resource::failed;

/// Up to this size, refilling tables is quicker than any other copy.
const ALWAYS_WORTH_REFILLING: u64 = 4 << 20;
/// How many times faster than a refill these two copy the same bytes.
const CLONE_SPEED: u64 = 32;
const DUMP_SPEED: u64 = 4;

pub struct Copying<'a, 'b> {
    pub cluster: &'a mut Cluster<'b>,
    pub order: &'a Order,
}

impl Copying<'_, '_> {
    pub fn copy(mut self) -> Result<Copied> {
        let copied = if self.cluster.is_sealed(&self.order.from)? {
            self.clone_sealed()?
        } else if let Some(cloned) = self.clone_open()? {
            cloned
        } else {
            self.dump()?
        };
        self.finish()?;
        Ok(copied)
    }

    fn clone_sealed(&mut self) -> Result<Copied> {
        let Order {
            from, to, known, ..
        } = self.order;
        self.cluster.clone_own(from, to)?;
        self.note_clone()?;
        let contents = known
            .as_ref()
            .map(|known| of_clone(known, self.cluster, to));
        Ok(Copied {
            contents: contents.transpose()?,
            source: None,
        })
    }

    /// Returns `None` if the source is in use. Asking first matters: the statement would wait five
    /// seconds, and keep the source's new connections out meanwhile.
    fn clone_open(&mut self) -> Result<Option<Copied>> {
        let Order {
            from, to, purpose, ..
        } = self.order;
        let mut source = None;
        if self.cluster.is_in_use(from)? {
            if !self.may_disconnect()? {
                return Ok(None);
            }
            self.cluster.clone_own(from, to)?;
            self.cluster.cx.note(format!(
                "The idle connections to {from} were closed, which makes the copy quick."
            ));
        } else {
            if *purpose == Purpose::Spare {
                source = Some(Observation::begin(self.cluster, from, None)?.contents);
                if self.cluster.is_in_use(from)? {
                    return Ok(None);
                }
            }
            if !self.cluster.clone_unused(from, to)? {
                return Ok(None);
            }
        }
        self.note_clone()?;

        let contents = self.look_at_copy()?;
        // The clone's fingerprints are those that the source had at that moment.
        if let (Some(source), Some(clone)) = (&mut source, &contents) {
            source
                .schema
                .fingerprint
                .clone_from(&clone.schema.fingerprint);
            for (name, part) in &mut source.tables {
                part.fingerprint = clone
                    .tables
                    .get(name)
                    .and_then(|cloned| cloned.fingerprint.clone());
            }
        }
        Ok(Some(Copied { contents, source }))
    }

    /// A session that is at work, or that this role cannot see, would lose something.
    fn may_disconnect(&mut self) -> Result<bool> {
        let is_busy = "state IS DISTINCT FROM 'idle'";
        Ok(self.order.purpose == Purpose::Snapshot
            && !self.cluster.has_sessions(&self.order.from, is_busy)?)
    }

    fn note_clone(&mut self) -> Result<()> {
        self.cluster.cx.step("database cloned");
        self.cluster
            .admin
            .execute(&noting(&self.order.to, &self.order.note))
    }

    fn dump(&mut self) -> Result<Copied> {
        let Order { from, to, note, .. } = self.order;
        let tools = Tools::choose(self.cluster)?;
        self.cluster.create_empty(to, from, note)?;
        // Before the long part, in case no URL leads to it.
        drop(self.cluster.session_on(to)?);

        let (mut holder, source) = self.hold_a_moment()?;
        let snapshot: String = holder.value("SELECT pg_export_snapshot()", &[])?;
        let dump = Dump {
            from,
            to,
            snapshot: &snapshot,
            scratch: &self.order.scratch,
        };
        tools.run(&dump, self.cluster)?;
        let recomputed = self.settle_views(&mut holder)?;
        holder.execute("COMMIT")?;

        if self.order.purpose == Purpose::Spare {
            // Its clones count no writes, so autovacuum would never gather statistics for them.
            self.cluster.session_on(to)?.execute("ANALYZE")?;
        }
        // The sessions that have filled it report their counts as they go.
        self.cluster.wait_for_sessions(to, "true")?;
        let mut contents = self.look_at_copy()?;
        if let (Some(contents), Some(source)) = (&mut contents, &source) {
            contents.schema.note_filled_from(&source.schema);
            for (name, part) in &mut contents.tables {
                if !recomputed.contains(name) {
                    part.note_filled_from(source.tables.get(name).unwrap_or(&Default::default()));
                }
            }
        }
        Ok(Copied { contents, source })
    }

    /// Brings over the rows of materialized views after a dump. Returns the views that keep what the dump has
    /// computed. That loses nothing while the source has its rows, but a snapshot is meant to outlast those.
    fn settle_views(&mut self, source: &mut Session) -> Result<Vec<String>> {
        let Order {
            from, to, purpose, ..
        } = self.order;
        let views = views::populated(source)?;
        if views.is_empty() {
            return Ok(views);
        }
        let mut copy = self.cluster.session_on(to)?;
        let recomputed = views::make_exact(views, source, &mut copy, self.cluster.is_superuser)?;
        for view in &recomputed {
            let cause = format!(
                "the materialized view {view} is out of date in {from}, and only a superuser can copy its rows while that is in use"
            );
            if *purpose == Purpose::Snapshot {
                return Err(failed(cause).hint("Try again when no query is running there."));
            }
            self.cluster
                .cx
                .warn(format!("{cause}; in the copy it is refreshed"));
        }
        Ok(recomputed)
    }

    /// A transaction on the source and, for a spare, what it sees.
    fn hold_a_moment(&self) -> Result<(Session, Option<Contents>)> {
        if self.order.purpose != Purpose::Spare {
            let mut session = self.cluster.session_on(&self.order.from)?;
            session.begin_reading()?;
            return Ok((session, None));
        }
        let mut source = Observation::begin(self.cluster, &self.order.from, None)?;
        source.fingerprint_schema()?;
        source.fingerprint_tables()?;
        Ok((source.session, Some(source.contents)))
    }

    /// Connects to the copy, which proves its URL, and reads what it holds.
    fn look_at_copy(&self) -> Result<Option<Contents>> {
        let to = &self.order.to;
        let session = self.cluster.session_on(to)?;
        let observation = Observation::begin_in(session, self.cluster, to, None);
        if self.order.purpose != Purpose::Spare {
            return Ok(observation.ok().map(|observation| observation.contents));
        }
        let mut observation = observation?;
        observation.fingerprint_schema()?;
        observation.fingerprint_tables()?;
        Ok(Some(observation.contents))
    }

    fn finish(&mut self) -> Result<()> {
        let Order {
            from, to, purpose, ..
        } = self.order;
        if *purpose != Purpose::Spare {
            self.cluster.copy_properties(from, to)?;
        }
        if *purpose != Purpose::Use {
            self.cluster.admin.execute(&sealing(to))?;
        }
        Ok(())
    }

    pub fn catch_up(mut self, spare: &Spare) -> Result<Option<Copied>> {
        let order = self.order;
        let (mut source, plan) = match self.compare_with(spare) {
            Ok(Some(compared)) => compared,
            Ok(None) => return Ok(None),
            Err(error) => {
                tracing::debug!("{} cannot be compared with its spare: {error}", order.from);
                return Ok(None);
            }
        };
        let Some(mut contents) = self.take(spare)? else {
            return Ok(None);
        };
        let mut target = self.cluster.session_on(&order.to)?;
        let refill = Refill {
            source: &mut source,
            target: &mut target,
            contents: &mut contents,
            is_superuser: self.cluster.is_superuser,
        };
        if let Err(error) = refill.run(&plan) {
            tracing::debug!("the spare cannot catch up: {error}");
            drop(target);
            self.cluster.drop_database(&order.to)?;
            return Ok(None);
        }
        self.cluster.cx.step("spare caught up");
        self.finish()?;
        Ok(Some(Copied {
            contents: Some(contents),
            source: Some(source.contents),
        }))
    }

    /// The source as it is now, and what the spare lacks of it. `None` if a copy would be quicker,
    /// or if this role cannot bring that over.
    fn compare_with<'o>(&mut self, spare: &Spare) -> Result<Option<(Observation<'o>, Plan)>>
    where
        Self: 'o,
    {
        let order = self.order;
        let mut source = Observation::begin(self.cluster, &order.from, order.known.as_ref())?;
        source.fingerprint_schema()?;
        if !source.contents.schema.is_same_as(&spare.contents.schema) {
            return Ok(None);
        }
        source.fingerprint_tables()?;
        let Some(tables) = source.contents.tables_unlike(&spare.contents) else {
            return Ok(None);
        };
        let mut unlike = Unlike::new();
        let mut bytes_to_write = 0;
        for (table, bytes) in sizes(&mut source.session, &tables)? {
            let changes = RowChanges::of(&table, &source, &spare.contents)
                .filter(|_| bytes > ALWAYS_WORTH_REFILLING);
            if changes.is_none() {
                bytes_to_write += bytes;
            }
            unlike.insert(table, changes);
        }
        let mut views = views::populated(&mut source.session)?;
        views.retain(|view| unlike.contains_key(view));
        if !views.is_empty() && !self.cluster.is_superuser {
            return Ok(None);
        }
        let plan = Plan {
            tables: unlike,
            views,
        };
        Ok(self
            .is_worth_refilling(bytes_to_write)?
            .then_some((source, plan)))
    }

    fn is_worth_refilling(&mut self, bytes: u64) -> Result<bool> {
        if bytes <= ALWAYS_WORTH_REFILLING {
            return Ok(true);
        }
        let speed = if self.can_clone()? {
            CLONE_SPEED
        } else {
            DUMP_SPEED
        };
        Ok(bytes * speed <= self.cluster.size(&self.order.from)?)
    }

    /// Whether a copy would be a clone now, and not a dump.
    fn can_clone(&mut self) -> Result<bool> {
        let in_the_way = match self.order.purpose {
            Purpose::Snapshot => "application_name <> 'ramet' AND state IS DISTINCT FROM 'idle'",
            _ => "application_name <> 'ramet'",
        };
        Ok(!self.cluster.has_sessions(&self.order.from, in_the_way)?)
    }

    /// Gives the spare, or a clone of it, the copy's name. Returns what it holds, or `None` if it is gone.
    fn take(&mut self, spare: &Spare) -> Result<Option<Contents>> {
        let Order { to, note, .. } = self.order;
        // One that somebody has opened may have been changed.
        if !self.cluster.is_sealed(&spare.database)? {
            return Ok(None);
        }
        if spare.stays {
            self.cluster.clone_own(&spare.database, to)?;
            self.note_clone()?;
            return of_clone(&spare.contents, self.cluster, to).map(Some);
        }
        let statements = [renaming(&spare.database, to), noting(to, note), opening(to)];
        self.cluster
            .execute_alone(&spare.database, &statements.concat())?;
        self.cluster.cx.step("spare renamed");
        Ok(Some(spare.contents.clone()))
    }
}

/// The bytes that each of these tables takes, with its indexes.
fn sizes(session: &mut Session, tables: &BTreeSet<String>) -> Result<Vec<(String, u64)>> {
    if tables.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!(
        "SELECT pg_total_relation_size(each) FROM unnest({}) each",
        table_array(tables)
    );
    let bytes = session
        .column::<i64>(&sql, &[])?
        .into_iter()
        .map(i64::unsigned_abs);
    Ok(tables.iter().cloned().zip(bytes).collect())
}
