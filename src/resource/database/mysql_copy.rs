//! Copies a MySQL database through two connections. The reader works in one snapshot and locks no
//! row; `INSERT ... SELECT` would either stall the source's writers or mix moments.

use mysql::prelude::Queryable;
use mysql::{Conn, Row, Value};

use super::mysql::{OWNER_PROCEDURE, quoted, sql_error};
use crate::text::regex;
use crate::{Context, Result};

/// A statement takes at most 65,535 values, and a packet may be as small as 4 MiB.
const BATCH_VALUES: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;

const BEFORE_A_TABLE: [&str; 10] =
    ["from", "join", "into", "update", "table", "call", "references", "trigger", "event", "truncate"];

struct Copy<'a> {
    reader: &'a mut Conn,
    writer: &'a mut Conn,
    from: &'a str,
    to: &'a str,
}

pub fn copy(reader: &mut Conn, writer: &mut Conn, from: &str, to: &str, cx: &Context) -> Result<()> {
    let mut copy = Copy { reader, writer, from, to };
    copy.begin().map_err(sql_error)?;
    let sql = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = ? ORDER BY table_type <> 'SEQUENCE'";
    let all: Vec<(String, String)> = copy.reader.exec(sql, (from,)).map_err(sql_error)?;
    let (views, tables): (Vec<_>, Vec<_>) = all.into_iter().partition(|(_, kind)| kind == "VIEW");
    for (table, _) in &tables {
        cx.check_cancelled()?;
        copy.define("TABLE", table)
            .and_then(|()| copy.rows(table))
            .map_err(|error| sql_error(error).during(format!("table {table}")))?;
    }
    cx.step("tables copied");
    copy.programs(views.into_iter().map(|(name, _)| name).collect()).map_err(sql_error)
}

impl Copy<'_> {
    fn begin(&mut self) -> mysql::Result<()> {
        for (connection, database) in [(&mut *self.reader, self.from), (&mut *self.writer, self.to)] {
            connection.query_drop(format!("USE {}", quoted(database)))?;
            connection.query_drop(
                "SET time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO', foreign_key_checks = 0",
            )?;
        }
        self.reader.query_drop("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        self.reader.query_drop("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
    }

    /// Creates one object as the source defines it.
    fn define(&mut self, kind: &str, name: &str) -> mysql::Result<()> {
        let shown: Option<Row> = self.reader.query_first(format!("SHOW CREATE {kind} {}", quoted(name)))?;
        let field = |fits: fn(&str) -> bool| {
            let row = shown.as_ref()?;
            row.get_opt::<String, _>(row.columns_ref().iter().position(|column| fits(&column.name_str()))?)?
                .ok()
        };
        let definition = field(|column| column.starts_with("Create ") || column == "SQL Original Statement");
        let definition = definition.ok_or_else(|| {
            std::io::Error::other(format!("the definition of {kind} {name} cannot be read"))
        })?;
        if let Some(mode) = field(|column| column == "sql_mode") {
            self.writer.exec_drop("SET sql_mode = ?", (mode,))?;
        }
        self.writer.query_drop(retarget(&definition, self.from, self.to))
    }

    fn rows(&mut self, table: &str) -> mysql::Result<()> {
        let sql = "SELECT column_name, data_type FROM information_schema.columns
                    WHERE table_schema = ? AND table_name = ? AND COALESCE(generation_expression, '') = '' ORDER BY ordinal_position";
        let columns: Vec<(String, String)> = self.reader.exec(sql, (self.from, table))?;
        let names = columns.iter().map(|(name, _)| quoted(name)).collect::<Vec<_>>().join(",");
        // Values travel as bytes, in whatever character set each column has. These types insist on text.
        let slot = |kind: &str| {
            if ["json", "uuid", "inet4", "inet6"].contains(&kind) { "CONVERT(? USING utf8mb4)" } else { "?" }
        };
        let row = format!("({})", columns.iter().map(|(_, kind)| slot(kind)).collect::<Vec<_>>().join(","));
        self.reader.query_drop("SET character_set_results = binary")?;
        self.writer.query_drop("SET NAMES binary")?;
        self.writer.query_drop("START TRANSACTION")?;

        let mut insert = |values: Vec<Value>| {
            let rows = vec![row.as_str(); values.len() / columns.len()].join(",");
            if rows.is_empty() {
                Ok(())
            } else {
                self.writer
                    .exec_drop(format!("INSERT INTO {} ({names}) VALUES {rows}", quoted(table)), values)
            }
        };
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for read in self.reader.exec_iter(format!("SELECT {names} FROM {}", quoted(table)), ())? {
            let values = read?.unwrap();
            bytes += values
                .iter()
                .map(|value| if let Value::Bytes(bytes) = value { bytes.len() } else { 8 })
                .sum::<usize>();
            batch.extend(values);
            if batch.len() >= BATCH_VALUES || bytes >= BATCH_BYTES {
                insert(std::mem::take(&mut batch))?;
                bytes = 0;
            }
        }
        insert(batch)?;
        self.writer.query_drop("COMMIT")?;
        [&mut *self.reader, &mut *self.writer]
            .into_iter()
            .try_for_each(|connection| connection.query_drop("SET NAMES utf8mb4"))
    }

    /// After the rows, so that no trigger fires on them.
    fn programs(&mut self, mut views: Vec<String>) -> mysql::Result<()> {
        let routines = "SELECT routine_type, routine_name FROM information_schema.routines WHERE routine_schema = ? AND routine_name <> ?";
        for (kind, name) in
            self.reader.exec::<(String, String), _, _>(routines, (self.from, OWNER_PROCEDURE))?
        {
            self.define(&kind, &name)?;
        }
        // A view may rest on others, so go round until none is left or none can be made.
        self.writer.query_drop("SET sql_mode = ''")?;
        while !views.is_empty() {
            let (before, mut failure) = (views.len(), None);
            views.retain(|view| self.define("VIEW", view).map_err(|error| failure = Some(error)).is_err());
            failure.filter(|_| views.len() == before).map_or(Ok(()), Err)?;
        }
        let triggers = "SELECT 'TRIGGER', trigger_name FROM information_schema.triggers WHERE trigger_schema = ? ORDER BY action_order";
        let events = "SELECT 'EVENT', event_name FROM information_schema.events WHERE event_schema = ?";
        for sql in [triggers, events] {
            for (kind, name) in self.reader.exec::<(String, String), _, _>(sql, (self.from,))? {
                self.define(&kind, &name)?;
            }
        }
        Ok(())
    }
}

/// Drops the definer, which takes a privilege to set, and points what names the source database at
/// the copy: otherwise a trigger in the copy would write into the source.
fn retarget(definition: &str, from: &str, to: &str) -> String {
    let definition = regex(r"^(CREATE\s+(?:ALGORITHM=\w+\s+)?)DEFINER=\S+\s").replace(definition, "$1");
    let tokens = regex(
        r#"(?s)'(?:[^'\\]|\\.)*'|/\*.*?\*/|(?:--\s|#)[^\n]*|(\.\s*)?(?:`((?:[^`]|``)*)`|"([^"]*)"|([\w$]+))(\s*\.)?"#,
    );
    // A table may have its database's name. `shop.id` is then a column, and only `shop.shop` or a
    // name where a table belongs is the database.
    let (is_table_too, continues) =
        (mentions_table(&definition, from), regex(r"^\s*(`[^`]*`|[\w$]+)\s*[.(]"));
    let mut previous = String::new();
    let retargeted = tokens.replace_all(&definition, |token: &regex_lite::Captures| {
        let name = (2..=4).find_map(|group| token.get(group)).map(|name| name.as_str().replace("``", "`"));
        let is_qualifier = token.get(5).is_some() && token.get(1).is_none() && !previous.ends_with('.');
        let rest = &definition[token.get(0).map_or(0, |whole| whole.end())..];
        let is_source = is_qualifier
            && name.as_deref() == Some(from)
            && (!is_table_too
                || continues.is_match(rest)
                || BEFORE_A_TABLE.contains(&previous.to_lowercase().as_str()));
        previous = token[0].to_owned();
        if is_source { format!("{}.", quoted(to)) } else { previous.clone() }
    });
    retargeted.into_owned()
}

/// Whether the name also stands anywhere without a dot after it, as a table's does.
fn mentions_table(definition: &str, name: &str) -> bool {
    let words = regex(r"'[^']*'|`?([\w$-]+)`?(\s*\.)?");
    words
        .captures_iter(definition)
        .any(|word| word.get(1).is_some_and(|found| found.as_str() == name) && word.get(2).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_database_qualifier_is_retargeted() {
        let moved = |sql| retarget(sql, "shop", "copy");
        assert_eq!(
            moved(
                "CREATE DEFINER=`a`@`%` TRIGGER t AFTER INSERT ON shop.o FOR EACH ROW INSERT INTO `shop`.log SET m = 'shop.o'"
            ),
            "CREATE TRIGGER t AFTER INSERT ON `copy`.o FOR EACH ROW INSERT INTO `copy`.log SET m = 'shop.o'"
        );
        assert_eq!(
            moved("select shop.id, shop.shop.x from shop.shop, workshop.y"),
            "select shop.id, `copy`.shop.x from `copy`.shop, workshop.y"
        );
    }
}
