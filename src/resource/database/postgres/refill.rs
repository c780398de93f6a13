//! Brings a spare up to date: the tables that differ get the source's rows, and the sequences its positions.

use std::collections::BTreeMap;

use super::observation::{
    Observation, Relations, require_not_rewritten, schema_fingerprint, table_fingerprints,
};
use super::row_changes::{RowChanges, Table};
use super::session::{Session, literal, table_array};
use super::views;
use crate::Result;
use crate::resource::database::contents::Contents;
use crate::resource::failed;

/// The tables that differ. One that is not to be written whole has what tells its changed rows.
pub type Unlike = BTreeMap<String, Option<RowChanges>>;

/// What a spare needs to equal its source.
pub struct Plan {
    pub tables: Unlike,
    /// Those of them that are materialized views.
    pub views: Vec<String>,
}

pub struct Refill<'a, 'b> {
    pub source: &'a mut Observation<'b>,
    pub target: &'a mut Session,
    /// What the target holds. It is kept up to date.
    pub contents: &'a mut Contents,
    pub is_superuser: bool,
}

/// A change to the schema that lasts while the rows are written.
struct Pause {
    begin: String,
    end: String,
}

impl Refill<'_, '_> {
    pub fn run(mut self, plan: &Plan) -> Result<()> {
        let unlike = &plan.tables;
        let sequences = self.sequence_statements();
        if unlike.is_empty() && sequences.is_empty() {
            return Ok(());
        }
        self.target.begin_writing()?;
        if !unlike.is_empty() {
            self.replace_rows(unlike, &plan.views)?;
        }
        self.target.execute(&format!("{sequences} COMMIT"))?;
        self.contents
            .sequences
            .clone_from(&self.source.contents.sequences);
        Ok(())
    }

    fn sequence_statements(&self) -> String {
        let mut statements = String::new();
        for (name, position) in &self.source.contents.sequences {
            if self.contents.sequences.get(name) != Some(position) {
                statements += &format!("SELECT setval({}, {position});", literal(name));
            }
        }
        statements
    }

    fn replace_rows(&mut self, unlike: &Unlike, views: &[String]) -> Result<()> {
        let tables = self.tables_among(unlike)?;
        let mut written: Vec<String> = tables.iter().map(|table| table.name.clone()).collect();
        let pauses = self.pauses(&table_array(&written))?;
        for pause in &pauses {
            self.target.execute(&pause.begin)?;
        }
        for table in &tables {
            match unlike.get(&table.name) {
                Some(Some(changes)) => {
                    changes.bring_over(table, &mut self.source.session, self.target)?
                }
                _ => self.copy_rows(table)?,
            }
        }
        for view in views {
            views::fill(view, &mut self.source.session, self.target)?;
        }
        written.extend_from_slice(views);
        require_not_rewritten(&mut self.source.session, &written)?;
        self.target.execute("SET CONSTRAINTS ALL IMMEDIATE")?;
        for pause in &pauses {
            self.target.execute(&pause.end)?;
        }
        self.note_written(&written)
    }

    /// Leaves out the materialized views.
    fn tables_among(&mut self, unlike: &Unlike) -> Result<Vec<Table>> {
        let sql = format!(
            "SELECT oid::regclass::text,
                    (SELECT coalesce(string_agg(quote_ident(attname), ',' ORDER BY attnum), '') FROM pg_attribute
                      WHERE attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),
                    (SELECT string_agg(quote_ident(attname), ',') FROM pg_index, pg_attribute
                      WHERE indrelid = pg_class.oid AND indisprimary AND attrelid = indrelid AND attnum = ANY (indkey))
               FROM pg_class WHERE oid = ANY ({}) AND relkind = 'r'",
            table_array(unlike.keys())
        );
        let rows = self.target.rows(&sql, &[])?;
        Ok(rows
            .iter()
            .map(|row| Table {
                name: row.get(0),
                columns: row.get(1),
                key: row.get(2),
            })
            .collect())
    }

    /// What keeps triggers, rules and foreign keys from acting on the rows. They have acted in the source.
    fn pauses(&mut self, tables: &str) -> Result<Vec<Pause>> {
        let acts_anyway = format!(
            "EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY ({tables}) AND tgenabled IN ('A', 'R'))
             OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = ANY ({tables}))
             OR EXISTS (SELECT FROM pg_event_trigger WHERE evtenabled IN ('A', 'R') OR (evtenabled = 'O' AND NOT {}))",
            self.is_superuser
        );
        if self.target.holds(&acts_anyway, &[])? {
            return Err(failed("a rule or a trigger would act on the rows"));
        }
        if self.is_superuser {
            self.target
                .execute("SET LOCAL session_replication_role = replica")?;
            return Ok(Vec::new());
        }
        // Any other role can only take a foreign key away, and add it again.
        let has_own_name = "EXISTS (SELECT FROM pg_constraint own JOIN pg_constraint parent ON parent.oid = own.conparentid
                                     WHERE own.contype = 'f' AND own.conrelid <> parent.conrelid AND own.conname <> parent.conname)";
        if self.target.holds(has_own_name, &[])? {
            return Err(failed("a partition's foreign key would lose its name"));
        }
        let sql = format!(
            "WITH family AS (SELECT unnest({tables}) UNION SELECT pg_partition_ancestors(unnest({tables})))
             SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
                    format('ALTER TABLE %1$s ADD CONSTRAINT %2$I %3$s; COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L',
                           conrelid::regclass, conname, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint'))
               FROM pg_constraint
              WHERE contype = 'f' AND conparentid = 0 AND (conrelid IN (TABLE family) OR confrelid IN (TABLE family))
             UNION ALL
             SELECT format('ALTER TABLE %s DISABLE TRIGGER %I', tgrelid::regclass, tgname),
                    format('ALTER TABLE %s ENABLE TRIGGER %I', tgrelid::regclass, tgname)
               FROM pg_trigger WHERE tgrelid = ANY ({tables}) AND tgenabled = 'O' AND (NOT tgisinternal OR tgconstraint = 0)"
        );
        let rows = self.target.rows(&sql, &[])?;
        Ok(rows
            .iter()
            .map(|row| Pause {
                begin: row.get(0),
                end: row.get(1),
            })
            .collect())
    }

    fn copy_rows(&mut self, table: &Table) -> Result<()> {
        let Table { name, columns, .. } = table;
        self.target.execute(&format!("DELETE FROM ONLY {name}"))?;
        let rows = format!("{name} ({columns})");
        self.source
            .session
            .send_rows(&rows, self.target, &rows)
            .map(drop)
    }

    /// The counts do not have these writes yet, so a later look must go by the fingerprints.
    fn note_written(&mut self, written: &[String]) -> Result<()> {
        let source = &self.source.contents;
        let relations = Relations::read(self.target)?;
        let schema = &mut self.contents.schema;
        schema.fingerprint = Some(schema_fingerprint(
            self.target,
            &relations.catalogs,
            self.is_superuser,
        )?);
        schema.note_filled_from(&source.schema);
        schema.writes = None;
        for (name, fingerprint) in table_fingerprints(self.target, written)? {
            let part = self.contents.tables.entry(name.clone()).or_default();
            part.fingerprint = Some(fingerprint);
            part.note_filled_from(&source.tables[&name]);
            part.writes = None;
        }
        Ok(())
    }
}
