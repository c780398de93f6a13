//! Reads and fills tables. The rows pass through ramet: `INSERT ... SELECT` would either stall the
//! source's writers or mix moments.

use std::collections::BTreeMap;
use std::sync::mpsc;

use mysql::Value;
use mysql::prelude::Queryable;
use xxhash_rust::xxh3::xxh3_128;

use super::session::{Relations, Session};
use super::sql::{for_database, quoted};
use crate::sys::sync;

/// A statement takes at most 65,535 values, and a packet may be as small as 4 MiB.
const BATCH_VALUES: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;

pub struct Table {
    pub name: String,
    /// Without its database's name, and without the defaults that count as programs.
    definition: String,
    /// The name and the type of each column that can be written.
    columns: Vec<(String, String)>,
}

/// The sum of the hashes of a table's rows, and so the same in any order.
#[derive(Clone, Copy, Default)]
pub struct Digest(u128);

impl Table {
    pub fn read_all(
        session: &mut Session,
        relations: &Relations,
    ) -> mysql::Result<BTreeMap<String, Self>> {
        let names = session.names(relations);
        let defaults = session.sequence_defaults(relations)?;
        let mut tables = BTreeMap::new();
        for name in &relations.tables {
            let mut definition = session.show("TABLE", name)?.definition;
            for (_, _, default) in &defaults {
                // As the server spells a column that was made without a default.
                definition = definition
                    .replace(&format!("NOT NULL DEFAULT {default}"), "NOT NULL")
                    .replace(&format!("DEFAULT {default}"), "DEFAULT NULL");
            }
            let table = Self {
                name: name.clone(),
                definition: names.retarget(&definition),
                columns: Vec::new(),
            };
            tables.insert(name.clone(), table);
        }
        let sql = "SELECT table_name, column_name, data_type FROM information_schema.columns
                    WHERE table_schema = DATABASE() AND COALESCE(generation_expression, '') = '' ORDER BY ordinal_position";
        for (table, column, kind) in session
            .connection
            .query::<(String, String, String), _>(sql)?
        {
            if let Some(table) = tables.get_mut(&table) {
                table.columns.push((column, kind));
            }
        }
        Ok(tables)
    }

    /// Covers its definition and its rows.
    pub fn fingerprint(&self, rows: Digest) -> String {
        format!("{:x}:{:x}", xxh3_128(self.definition.as_bytes()), rows.0)
    }

    pub fn digest(&self, session: &mut Session) -> mysql::Result<Digest> {
        self.read_rows(session, &mut |_, _| true)
    }

    /// Gives each row and its size to `take`, for as long as that returns true.
    fn read_rows(
        &self,
        session: &mut Session,
        take: &mut dyn FnMut(Vec<Value>, usize) -> bool,
    ) -> mysql::Result<Digest> {
        // Values travel as bytes, in whatever character set each column has.
        session.execute("SET character_set_results = binary")?;
        let sql = format!("SELECT {} FROM {}", self.column_list(), quoted(&self.name));
        let mut digest = Digest::default();
        let mut bytes = Vec::new();
        for row in session.connection.exec_iter(sql, ())? {
            let values = row?.unwrap();
            bytes.clear();
            for value in &values {
                append(value, &mut bytes);
            }
            digest.0 = digest.0.wrapping_add(xxh3_128(&bytes));
            if !take(values, bytes.len()) {
                break;
            }
        }
        session.execute("SET NAMES utf8mb4")?;
        Ok(digest)
    }

    fn column_list(&self) -> String {
        let names: Vec<String> = self.columns.iter().map(|(name, _)| quoted(name)).collect();
        names.join(",")
    }

    /// Makes it in the writer's database, with the rows that the reader sees.
    pub fn copy(&self, reader: &mut Session, writer: &mut Session) -> mysql::Result<Digest> {
        writer.execute(&for_database(&self.definition, &writer.database))?;
        let (batches, queue) = mpsc::sync_channel(1);
        let read = move || {
            let mut batch = Vec::new();
            let mut batch_bytes = 0;
            let digest = self.read_rows(reader, &mut |values, bytes| {
                batch.extend(values);
                batch_bytes += bytes;
                if batch.len() < BATCH_VALUES && batch_bytes < BATCH_BYTES {
                    return true;
                }
                batch_bytes = 0;
                batches.send(std::mem::take(&mut batch)).is_ok()
            })?;
            // If the writer has gone, it says why.
            let _ = batches.send(batch);
            Ok(digest)
        };
        let (written, digest) = sync::both(|| self.insert(writer, queue), read);
        written.and(digest)
    }

    fn insert(
        &self,
        writer: &mut Session,
        batches: mpsc::Receiver<Vec<Value>>,
    ) -> mysql::Result<()> {
        // These types insist on text.
        let slot = |(_, kind): &(String, String)| match kind.as_str() {
            "json" | "uuid" | "inet4" | "inet6" => "CONVERT(? USING utf8mb4)",
            _ => "?",
        };
        let slots: Vec<&str> = self.columns.iter().map(slot).collect();
        let row = format!("({})", slots.join(","));
        let start = format!(
            "INSERT INTO {} ({}) VALUES ",
            quoted(&self.name),
            self.column_list()
        );
        writer.execute("SET NAMES binary")?;
        writer.execute("START TRANSACTION")?;
        for values in batches.iter().filter(|values| !values.is_empty()) {
            let rows = vec![row.as_str(); values.len() / slots.len()].join(",");
            writer
                .connection
                .exec_drop(format!("{start}{rows}"), values)?;
        }
        writer.execute("COMMIT")?;
        writer.execute("SET NAMES utf8mb4")
    }
}

/// Writes a value so that no two rows come out alike.
fn append(value: &Value, bytes: &mut Vec<u8>) {
    let mut put = |tag: u8, content: &[u8]| {
        bytes.push(tag);
        bytes.extend((content.len() as u32).to_le_bytes());
        bytes.extend(content);
    };
    match value {
        Value::Bytes(content) => put(0, content),
        Value::Int(number) => put(1, &number.to_le_bytes()),
        Value::UInt(number) => put(2, &number.to_le_bytes()),
        Value::Float(number) => put(3, &number.to_le_bytes()),
        Value::Double(number) => put(4, &number.to_le_bytes()),
        other => put(5, other.as_sql(true).as_bytes()),
    }
}
