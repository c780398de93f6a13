//! Copies a MySQL database through two connections. The reader works in one snapshot and locks no
//! row; `INSERT ... SELECT` would either stall the source's writers or mix moments.

use std::collections::BTreeSet;

use mysql::prelude::Queryable;
use mysql::{Conn, Row, Value};

use super::names::Names;
use super::sql::{OWNER_PROCEDURE, quoted, sql_error};
use crate::{Context, Result};

/// A statement takes at most 65,535 values, and a packet may be as small as 4 MiB.
const BATCH_VALUES: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;

/// The error for a view that names a table or a column which is gone.
const INVALID_VIEW: u16 = 1356;

struct Copy<'a> {
    reader: &'a mut Conn,
    writer: &'a mut Conn,
    names: Names<'a>,
}

pub fn copy(
    reader: &mut Conn,
    writer: &mut Conn,
    from: &str,
    to: &str,
    cx: &Context,
) -> Result<()> {
    let mut copy = Copy {
        reader,
        writer,
        names: Names {
            from,
            to,
            tables: BTreeSet::new(),
        },
    };
    copy.begin().map_err(sql_error)?;
    let sql = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = ? ORDER BY table_type <> 'SEQUENCE'";
    let all: Vec<(String, String)> = copy.reader.exec(sql, (from,)).map_err(sql_error)?;
    copy.names
        .tables
        .extend(all.iter().map(|(name, _)| name.clone()));
    let (views, tables): (Vec<_>, Vec<_>) = all.into_iter().partition(|(_, kind)| kind == "VIEW");
    for (table, _) in &tables {
        cx.check_cancelled()?;
        copy.define("TABLE", table)
            .and_then(|()| copy.rows(table))
            .map_err(|error| sql_error(error).during(format!("table {table}")))?;
    }
    cx.step("tables copied");
    let mut views: Vec<String> = views.into_iter().map(|(name, _)| name).collect();
    views.retain(|view| {
        match copy
            .reader
            .query_drop(format!("SELECT 1 FROM {} LIMIT 0", quoted(view)))
        {
            Err(mysql::Error::MySqlError(error)) if error.code == INVALID_VIEW => {
                cx.warn(format!(
                    "the view {view} is not copied, because it is broken in {from}: {}",
                    error.message
                ));
                false
            }
            _ => true,
        }
    });
    copy.programs(views).map_err(sql_error)
}

impl Copy<'_> {
    fn begin(&mut self) -> mysql::Result<()> {
        for (connection, database) in [
            (&mut *self.reader, self.names.from),
            (&mut *self.writer, self.names.to),
        ] {
            connection.query_drop(format!("USE {}", quoted(database)))?;
            connection.query_drop(
                "SET time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO', foreign_key_checks = 0",
            )?;
        }
        self.reader
            .query_drop("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        self.reader
            .query_drop("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
    }

    /// Creates one object as the source defines it.
    fn define(&mut self, kind: &str, name: &str) -> mysql::Result<()> {
        let shown: Option<Row> = self
            .reader
            .query_first(format!("SHOW CREATE {kind} {}", quoted(name)))?;
        let field = |fits: fn(&str) -> bool| {
            let row = shown.as_ref()?;
            let position = row
                .columns_ref()
                .iter()
                .position(|column| fits(&column.name_str()))?;
            row.get_opt::<String, _>(position)?.ok()
        };
        let definition =
            field(|column| column.starts_with("Create ") || column == "SQL Original Statement");
        let definition = definition.ok_or_else(|| {
            std::io::Error::other(format!("the definition of {kind} {name} cannot be read"))
        })?;
        if self.names.may_assemble_source(&definition) {
            let cause = format!(
                "{kind} {name} builds SQL from the source's name, so its copy could change the source; use DATABASE() there"
            );
            return Err(std::io::Error::other(cause).into());
        }
        if let Some(mode) = field(|column| column == "sql_mode") {
            self.writer.exec_drop("SET sql_mode = ?", (mode,))?;
        }
        self.writer.query_drop(self.names.retarget(&definition))
    }

    fn rows(&mut self, table: &str) -> mysql::Result<()> {
        let sql = "SELECT column_name, data_type FROM information_schema.columns
                    WHERE table_schema = ? AND table_name = ? AND COALESCE(generation_expression, '') = '' ORDER BY ordinal_position";
        let columns: Vec<(String, String)> = self.reader.exec(sql, (self.names.from, table))?;
        let names = columns
            .iter()
            .map(|(name, _)| quoted(name))
            .collect::<Vec<_>>()
            .join(",");
        // Values travel as bytes, in whatever character set each column has. These types insist on text.
        let slot = |kind: &str| {
            if ["json", "uuid", "inet4", "inet6"].contains(&kind) {
                "CONVERT(? USING utf8mb4)"
            } else {
                "?"
            }
        };
        let slots: Vec<&str> = columns.iter().map(|(_, kind)| slot(kind)).collect();
        let row = format!("({})", slots.join(","));
        self.reader
            .query_drop("SET character_set_results = binary")?;
        self.writer.query_drop("SET NAMES binary")?;
        self.writer.query_drop("START TRANSACTION")?;

        let mut insert = |values: Vec<Value>| {
            let rows = vec![row.as_str(); values.len() / columns.len()].join(",");
            if rows.is_empty() {
                Ok(())
            } else {
                self.writer.exec_drop(
                    format!("INSERT INTO {} ({names}) VALUES {rows}", quoted(table)),
                    values,
                )
            }
        };
        let mut batch = Vec::new();
        let mut bytes = 0;
        for read in self
            .reader
            .exec_iter(format!("SELECT {names} FROM {}", quoted(table)), ())?
        {
            let values = read?.unwrap();
            for value in &values {
                bytes += match value {
                    Value::Bytes(content) => content.len(),
                    _ => 8,
                };
            }
            batch.extend(values);
            if batch.len() >= BATCH_VALUES || bytes >= BATCH_BYTES {
                insert(std::mem::take(&mut batch))?;
                bytes = 0;
            }
        }
        insert(batch)?;
        self.writer.query_drop("COMMIT")?;
        self.reader.query_drop("SET NAMES utf8mb4")?;
        self.writer.query_drop("SET NAMES utf8mb4")
    }

    /// Creates the routines, views, triggers and events. They come after the rows, so that no
    /// trigger fires on those.
    fn programs(&mut self, mut views: Vec<String>) -> mysql::Result<()> {
        let routines = "SELECT routine_type, routine_name FROM information_schema.routines WHERE routine_schema = ? AND routine_name <> ?";
        for (kind, name) in self
            .reader
            .exec::<(String, String), _, _>(routines, (self.names.from, OWNER_PROCEDURE))?
        {
            self.define(&kind, &name)?;
        }
        // A view may rest on others, so go round until none is left or none can be made.
        self.writer.query_drop("SET sql_mode = ''")?;
        while !views.is_empty() {
            let before = views.len();
            let mut failure = None;
            for view in std::mem::take(&mut views) {
                if let Err(error) = self.define("VIEW", &view) {
                    failure = Some(error);
                    views.push(view);
                }
            }
            let made_none = views.len() == before;
            if made_none && let Some(failure) = failure {
                return Err(failure);
            }
        }
        let triggers = "SELECT 'TRIGGER', trigger_name FROM information_schema.triggers WHERE trigger_schema = ? ORDER BY action_order";
        let events =
            "SELECT 'EVENT', event_name FROM information_schema.events WHERE event_schema = ?";
        for sql in [triggers, events] {
            for (kind, name) in self
                .reader
                .exec::<(String, String), _, _>(sql, (self.names.from,))?
            {
                self.define(&kind, &name)?;
            }
        }
        Ok(())
    }
}
