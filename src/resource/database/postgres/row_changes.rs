//! Brings over only the changed rows of a large table.
//!
//! The spare has the table as the source had it at an earlier look. So a row that was written before that
//! look, and is still there, is in the spare too. The others take the place of those with their keys.
//! If the spare then has more rows than the source, some were deleted, and all keys are compared.

use super::observation::{Observation, row_count};
use super::session::Session;
use crate::Result;
use crate::resource::database::contents::Contents;
use crate::resource::failed;

/// With more than one row in this many changed, another way to a copy is quicker.
const MOST_CHANGED: u64 = 4;

/// What is known of one table without a look at its rows.
pub struct RowChanges {
    /// The earlier look saw the end of every transaction with a lower number.
    horizon: u32,
    rows_in_spare: u64,
    rows_in_source: u64,
}

/// A table, with commas between the names of its columns.
pub struct Table {
    pub name: String,
    /// Those that can be written.
    pub columns: String,
    /// Those of its primary key.
    pub key: Option<String>,
}

impl RowChanges {
    /// `None` unless the spare has this table exactly as the source's earlier look found it.
    pub fn of(table: &str, source: &Observation, spare: &Contents) -> Option<Self> {
        let earlier = source.earlier?;
        let then = earlier.tables.get(table)?;
        let now = source.contents.tables.get(table)?;
        let held = spare.tables.get(table)?;
        let earlier_counting = earlier.counting.as_ref()?;
        // Another database has other rows of that age.
        let is_same_database =
            earlier_counting.database == source.contents.counting.as_ref()?.database;
        if !is_same_database || !then.is_same_as(held) || then.file != now.file {
            return None;
        }
        Some(Self {
            // Rows have only the lower half of a transaction's number.
            horizon: earlier_counting.horizon as u32,
            rows_in_spare: row_count(held)?,
            rows_in_source: row_count(now)?,
        })
    }

    pub fn bring_over(
        &self,
        table: &Table,
        source: &mut Session,
        target: &mut Session,
    ) -> Result<()> {
        let Table { name, columns, key } = table;
        let most = self.rows_in_source / MOST_CHANGED;
        let is_newer = format!("age(xmin) <= age('{}'::xid)", self.horizon);
        let newer_rows = format!(
            "(SELECT {columns} FROM ONLY {name} WHERE {is_newer} LIMIT {})",
            most + 1
        );
        target.execute(&format!(
            "CREATE TEMP TABLE ramet_rows AS SELECT {columns} FROM ONLY {name} WITH NO DATA"
        ))?;
        let newer = source.send_rows(&newer_rows, target, "pg_temp.ramet_rows")?;
        if newer > most {
            return Err(failed(format!("too many rows of {name} have changed")));
        }

        let mut rows = self.rows_in_spare + newer;
        if let Some(key) = key {
            target.execute("ANALYZE pg_temp.ramet_rows")?;
            rows -= target.count(&format!(
                "DELETE FROM ONLY {name} WHERE ({key}) IN (SELECT {key} FROM pg_temp.ramet_rows)"
            ))?;
            if rows != self.rows_in_source {
                rows -= delete_missing(name, key, source, target)?;
            }
        }
        // Without a key, this holds only if rows were added and none was changed.
        if rows != self.rows_in_source {
            return Err(failed(format!(
                "the changed rows of {name} cannot be told apart"
            )));
        }
        target.execute(&format!(
            "INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE TABLE pg_temp.ramet_rows; DROP TABLE pg_temp.ramet_rows"
        ))
    }
}

/// Deletes the rows whose keys the source no longer has, and returns their number.
fn delete_missing(
    table: &str,
    key: &str,
    source: &mut Session,
    target: &mut Session,
) -> Result<u64> {
    target.execute(&format!(
        "CREATE TEMP TABLE ramet_keys AS SELECT {key} FROM ONLY {table} WITH NO DATA"
    ))?;
    source.send_rows(
        &format!("(SELECT {key} FROM ONLY {table})"),
        target,
        "pg_temp.ramet_keys",
    )?;
    let deleted = target.count(&format!(
        "WITH missing AS (SELECT {key} FROM ONLY {table} EXCEPT TABLE pg_temp.ramet_keys)
         DELETE FROM ONLY {table} WHERE ({key}) IN (TABLE missing)"
    ))?;
    target.execute("DROP TABLE pg_temp.ramet_keys")?;
    Ok(deleted)
}
