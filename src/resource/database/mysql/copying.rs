//! Makes one database like another, as that is at one moment. The result is sealed.

use std::collections::BTreeMap;

use mysql::Opts;

use super::programs::Programs;
use super::session::Session;
use super::sql::{quoted, sql_error};
use super::tables::{Digest, Table};
use crate::resource::database::contents::{Contents, Part};
use crate::resource::database::server::{Copied, Order};
use crate::sys::sync;
use crate::{Context, Result};

/// A database with its definitions, in a transaction that sees one moment.
pub struct Source {
    pub session: Session,
    pub programs: Programs,
    /// With MariaDB's sequences first.
    tables: Vec<Table>,
}

impl Source {
    pub fn open(options: &Opts, database: &str, cx: &Context) -> Result<Self> {
        let mut session = Session::open(options, database).map_err(sql_error)?;
        session.begin_reading().map_err(sql_error)?;
        let relations = session.relations().map_err(sql_error)?;
        let programs = Programs::read(&mut session, &relations, cx)?;
        let mut by_name = Table::read_all(&mut session, &relations).map_err(sql_error)?;
        let tables = relations
            .tables
            .iter()
            .filter_map(|name| by_name.remove(name))
            .collect();
        Ok(Self {
            session,
            programs,
            tables,
        })
    }

    /// Whether it holds what it did then. That takes reading every row.
    pub fn is_as(&mut self, earlier: &Contents) -> mysql::Result<bool> {
        if earlier.schema.fingerprint != Some(self.programs.fingerprint())
            || earlier.tables.len() != self.tables.len()
        {
            return Ok(false);
        }
        for table in &self.tables {
            let fingerprint = table.fingerprint(table.digest(&mut self.session)?);
            if earlier
                .tables
                .get(&table.name)
                .is_none_or(|part| part.fingerprint != Some(fingerprint))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Fills the writer's database. That is empty, or has the tables of a spare, which held `held`.
    pub fn copy_to(
        &mut self,
        writer: &mut Session,
        held: &Contents,
        order: &Order,
        cx: &Context,
    ) -> Result<Copied> {
        let mut seen = Contents::default();
        let mut note_seen = |table: &Table, rows: Digest| {
            let mut part = Part::default();
            let earlier = order
                .known
                .as_ref()
                .and_then(|known| known.tables.get(&table.name));
            part.set_fingerprint(table.fingerprint(rows), earlier);
            seen.tables.insert(table.name.clone(), part.clone());
            part
        };

        let mut digests = BTreeMap::new();
        let mut present = tables_of(writer).map_err(sql_error)?;
        for table in &self.tables {
            cx.check_cancelled()?;
            if let (Some(own), Some(held)) =
                (present.get(&table.name), held.tables.get(&table.name))
            {
                // Nothing can keep clients out of a MySQL database, so the spare is read too.
                let (own_rows, rows) =
                    sync::both(|| own.digest(writer), || table.digest(&mut self.session));
                let (own_rows, rows) = (own_rows.map_err(sql_error)?, rows.map_err(sql_error)?);
                if held.fingerprint == Some(own.fingerprint(own_rows))
                    && note_seen(table, rows).is_same_as(held)
                {
                    digests.insert(table.name.clone(), rows);
                    present.remove(&table.name);
                }
            }
        }
        for name in present.keys() {
            writer
                .execute(&format!("DROP TABLE {}", quoted(name)))
                .map_err(sql_error)?;
        }
        for table in &self.tables {
            cx.check_cancelled()?;
            if !digests.contains_key(&table.name) {
                let copied = table.copy(&mut self.session, writer);
                let rows = copied.map_err(|error| error.during(format!("table {}", table.name)))?;
                note_seen(table, rows);
                digests.insert(table.name.clone(), rows);
            }
        }
        cx.step("tables copied");
        self.programs.store(writer).map_err(sql_error)?;

        // The server may spell a definition otherwise than it was given.
        let mut contents = Contents::default();
        for (name, table) in tables_of(writer).map_err(sql_error)? {
            let mut part = Part::default();
            part.set_fingerprint(table.fingerprint(digests[&name]), None);
            part.note_filled_from(&seen.tables[&name]);
            contents.tables.insert(name, part);
        }
        Ok(Copied {
            contents: Some(contents),
            source: Some(seen),
        })
    }
}

fn tables_of(session: &mut Session) -> mysql::Result<BTreeMap<String, Table>> {
    let relations = session.relations()?;
    Table::read_all(session, &relations)
}
