//! Reads and fills tables. The rows pass through ramet: `INSERT ... SELECT` would either stall the
//! source's writers or mix moments.

use std::collections::BTreeMap;
use std::sync::mpsc;

use mysql::Value;
use mysql::prelude::Queryable;
use xxhash_rust::xxh3::xxh3_128;

use super::session::{Relations, Session};
use super::sql::{for_database, quoted, sql_error};
use crate::Result;
use crate::resource::failed;
use crate::sys::sync;
use crate::text::regex;

/// A statement takes at most 65,535 values, and a packet may be as small as 4 MiB.
const BATCH_VALUES: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;

pub struct Table {
    pub name: String,
    /// Without its database's name, and without the defaults that count as programs.
    definition: String,
    /// The name and the type of each column that can be written.
    columns: Vec<(String, String)>,
    /// MariaDB keeps its earlier rows. The columns end with those that say when each row was current.
    is_versioned: bool,
}

/// The sum of the hashes of a table's rows, and so the same in any order.
#[derive(Clone, Copy, Default, PartialEq)]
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
                is_versioned: relations.versioned.contains(name),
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
        for table in tables.values_mut().filter(|table| table.is_versioned) {
            let period =
                regex(r"PERIOD FOR SYSTEM_TIME \(`(.+?)`, `(.+?)`\)").captures(&table.definition);
            let names = period.map_or(["row_start", "row_end"], |period| period.extract().1);
            table
                .columns
                .extend(names.map(|name| (name.into(), "timestamp".into())));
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
        let mut sql = format!("SELECT {} FROM {}", self.column_list(), quoted(&self.name));
        if self.is_versioned {
            sql += " FOR SYSTEM_TIME ALL";
        }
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
    pub fn copy(&self, reader: &mut Session, writer: &mut Session) -> Result<Digest> {
        let elsewhere = regex(r"(?im)^\) ENGINE=(MRG_MyISAM|FEDERATED|CONNECT|SPIDER|SPHINX)\b");
        if let Some(engine) = elsewhere.captures(&self.definition) {
            let engine = &engine[1];
            return Err(failed(format!(
                "its engine {engine} keeps the rows elsewhere, so a copy would share them"
            ))
            .hint("Put a view or an InnoDB table in its place, or give the resource a `seed`."));
        }
        self.create(&reader.database, writer).map_err(sql_error)?;
        let (rows, warnings) = self.copy_rows(reader, writer).map_err(sql_error)?;
        // The server only warns of a value that it has had to change.
        if warnings > 0 && self.digest(writer).map_err(sql_error)? != rows {
            return Err(failed("the server would store other values in the copy")
                .hint("Correct the rows that do not fit their columns."));
        }
        Ok(rows)
    }

    fn create(&self, source: &str, writer: &mut Session) -> mysql::Result<()> {
        let definition = for_database(&self.definition, &writer.database);
        // The server shows an emoji as `?`, and a binary default as it is.
        let may_be_garbled = regex(r"\b(enum|set)\(.*\?|DEFAULT '.*\?|\x{FFFD}");
        if !may_be_garbled.is_match(&definition) {
            return writer.execute(&definition);
        }
        // This way leaves out the foreign keys and the next number.
        let name = quoted(&self.name);
        writer.execute(&format!(
            "CREATE TABLE {name} LIKE {}.{name}",
            quoted(source)
        ))?;
        // An index that the server has made for a foreign key would get another name, unless it is declared.
        for index in regex(r"(?m)^ +((KEY `.+?`) \(.*?),?$").captures_iter(&definition) {
            writer.execute(&format!(
                "ALTER TABLE {name} DROP {}, ADD {}",
                &index[2], &index[1]
            ))?;
        }
        for key in regex(r"(?m)^ +(CONSTRAINT .* FOREIGN KEY .*?),?$").captures_iter(&definition) {
            writer.execute(&format!("ALTER TABLE {name} ADD {}", &key[1]))?;
        }
        match regex(r"(?m)^\) ENGINE=\w+ (AUTO_INCREMENT=\d+)").captures(&definition) {
            Some(next) => writer.execute(&format!("ALTER TABLE {name} {}", &next[1])),
            None => Ok(()),
        }
    }

    /// Also returns the number of the server's warnings.
    fn copy_rows(
        &self,
        reader: &mut Session,
        writer: &mut Session,
    ) -> mysql::Result<(Digest, usize)> {
        let (batches, queue) = mpsc::sync_channel(1);
        let read = move || -> mysql::Result<Digest> {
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
        let (warnings, digest) = sync::both(|| self.insert(writer, queue), read);
        let warnings = warnings?;
        Ok((digest?, warnings))
    }

    fn insert(
        &self,
        writer: &mut Session,
        batches: mpsc::Receiver<Vec<Value>>,
    ) -> mysql::Result<usize> {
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
        if self.is_versioned {
            writer.execute("SET system_versioning_insert_history = 1")?;
        }
        let mut warnings = 0;
        writer.execute("SET NAMES binary")?;
        writer.execute("START TRANSACTION")?;
        for values in batches.iter().filter(|values| !values.is_empty()) {
            let rows = vec![row.as_str(); values.len() / slots.len()].join(",");
            writer
                .connection
                .exec_drop(format!("{start}{rows}"), values)?;
            warnings += usize::from(writer.connection.warnings());
        }
        writer.execute("COMMIT")?;
        writer.execute("SET NAMES utf8mb4")?;
        Ok(warnings)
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
