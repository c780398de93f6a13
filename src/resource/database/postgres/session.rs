//! One connection to one database, and what all statements need.
//!
//! A pooler such as PgBouncer hands the server's connection on to the application. So nothing here
//! leaves state behind on it: no statement has a name, and settings end with their transaction.

use postgres::error::SqlState;
use postgres::types::{FromSqlOwned, ToSql, Type};
use postgres::{Client, Row, SimpleQueryMessage};

use crate::resource::failed;
use crate::{Error, Result};

/// Under these, text is written and read back alike, and names mean the same in every database.
const PLAIN_SETTINGS: &str = "
    SET LOCAL search_path = ''; SET LOCAL row_security = off; SET LOCAL jit = off;
    SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
    SET LOCAL lock_timeout = '2s'; SET LOCAL synchronize_seqscans = off;
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3;
    SET LOCAL xmloption = content";

pub struct Session {
    pub client: Client,
}

impl Session {
    pub fn execute(&mut self, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).map_err(sql_error)
    }

    /// Each of `texts` is a parameter of the type `text`.
    pub fn rows(&mut self, sql: &str, texts: &[&str]) -> Result<Vec<Row>> {
        let parameters: Vec<_> = texts
            .iter()
            .map(|text| (text as &(dyn ToSql + Sync), Type::TEXT))
            .collect();
        self.client.query_typed(sql, &parameters).map_err(sql_error)
    }

    /// Runs a statement, and returns the number of rows that it has changed.
    pub fn count(&mut self, sql: &str) -> Result<u64> {
        self.client.execute_typed(sql, &[]).map_err(sql_error)
    }

    /// The first column of each row.
    pub fn column<T: FromSqlOwned>(&mut self, sql: &str, texts: &[&str]) -> Result<Vec<T>> {
        let rows = self.rows(sql, texts)?;
        let values = rows.iter().map(|row| row.try_get(0).map_err(sql_error));
        values.collect()
    }

    pub fn value<T: FromSqlOwned>(&mut self, sql: &str, texts: &[&str]) -> Result<T> {
        let value = self.column(sql, texts)?.pop();
        value.ok_or_else(|| failed("the database is gone"))
    }

    pub fn holds(&mut self, condition: &str, texts: &[&str]) -> Result<bool> {
        self.value(&format!("SELECT {condition}"), texts)
    }

    /// Runs queries that each give one text, all in one exchange. A union of them would take far longer to plan.
    pub fn texts(&mut self, queries: &[String]) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        if !queries.is_empty() {
            for message in self
                .client
                .simple_query(&queries.join(";"))
                .map_err(sql_error)?
            {
                if let SimpleQueryMessage::Row(row) = message {
                    texts.push(row.get(0).unwrap_or_default().to_owned());
                }
            }
        }
        Ok(texts)
    }

    /// Sends the rows of `from`, a table or a query of this session, to `to`, a table of another.
    /// Returns their number.
    pub fn send_rows(&mut self, from: &str, other: &mut Self, to: &str) -> Result<u64> {
        let mut reader = self
            .client
            .copy_out(&format!("COPY {from} TO STDOUT"))
            .map_err(sql_error)?;
        let mut writer = other
            .client
            .copy_in(&format!("COPY {to} FROM STDIN"))
            .map_err(sql_error)?;
        std::io::copy(&mut reader, &mut writer)?;
        writer.finish().map_err(sql_error)
    }

    /// Begins a transaction that sees one moment, and can write nothing.
    pub fn begin_reading(&mut self) -> Result<()> {
        self.execute(&format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {PLAIN_SETTINGS}"
        ))
    }

    pub fn begin_writing(&mut self) -> Result<()> {
        self.execute(&format!("BEGIN READ WRITE; {PLAIN_SETTINGS}"))
    }
}

pub fn explain(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

pub fn sql_error(error: postgres::Error) -> Error {
    match error.code() {
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => failed(explain(&error))
            .hint("The role needs CREATEDB, and the right to read the source."),
        _ => failed(explain(&error)),
    }
}

pub fn quoted(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

/// An expression for the array of these tables.
pub fn table_array<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| literal(name)).collect();
    format!("ARRAY[{}]::regclass[]", names.join(","))
}
