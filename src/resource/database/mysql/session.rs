//! One connection, inside one database.

use mysql::prelude::Queryable;
use mysql::{Conn, Opts, Row};

use super::names::Names;
use super::sql::{PROGRAMS_TABLE, THIS_DATABASE, quoted};

pub struct Session {
    pub connection: Conn,
    pub database: String,
}

/// What `SHOW CREATE` says of an object.
pub struct Shown {
    pub definition: String,
    pub sql_mode: String,
    /// Only an event has one.
    pub time_zone: Option<String>,
}

/// The names of a database's relations.
#[derive(Default)]
pub struct Relations {
    /// With MariaDB's sequences first.
    pub tables: Vec<String>,
    /// Those of the tables whose earlier rows MariaDB keeps.
    pub versioned: Vec<String>,
    pub views: Vec<String>,
    pub has_sequences: bool,
    pub is_sealed: bool,
}

impl Session {
    pub fn open(options: &Opts, database: &str) -> mysql::Result<Self> {
        let mut connection = Conn::new(options.clone())?;
        connection.select_db(database)?;
        connection.query_drop(
            "SET time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', foreign_key_checks = 0",
        )?;
        Ok(Self {
            connection,
            database: database.into(),
        })
    }

    /// From now on it sees one moment, and locks no row.
    pub fn begin_reading(&mut self) -> mysql::Result<()> {
        self.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        self.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
    }

    pub fn execute(&mut self, sql: &str) -> mysql::Result<()> {
        self.connection.query_drop(sql)
    }

    pub fn relations(&mut self) -> mysql::Result<Relations> {
        let sql = "SELECT table_name, table_type FROM information_schema.tables
                    WHERE table_schema = DATABASE() ORDER BY table_type <> 'SEQUENCE', table_name";
        let mut relations = Relations::default();
        for (name, kind) in self.connection.query::<(String, String), _>(sql)? {
            relations.has_sequences |= kind == "SEQUENCE";
            if kind == "SYSTEM VERSIONED" {
                relations.versioned.push(name.clone());
            }
            if name.starts_with(PROGRAMS_TABLE) {
                relations.is_sealed |= name == PROGRAMS_TABLE;
            } else if kind == "VIEW" {
                relations.views.push(name);
            } else {
                relations.tables.push(name);
            }
        }
        Ok(relations)
    }

    /// What takes this database's name out of its definitions.
    pub fn names(&self, relations: &Relations) -> Names {
        Names {
            from: self.database.clone(),
            to: THIS_DATABASE,
            tables: relations
                .tables
                .iter()
                .chain(&relations.views)
                .cloned()
                .collect(),
        }
    }

    pub fn show(&mut self, kind: &str, name: &str) -> mysql::Result<Shown> {
        let shown: Option<Row> = self
            .connection
            .query_first(format!("SHOW CREATE {kind} {}", quoted(name)))?;
        let field = |fits: fn(&str) -> bool| {
            let row = shown.as_ref()?;
            let position = row
                .columns_ref()
                .iter()
                .position(|column| fits(&column.name_str()))?;
            let bytes = row.get_opt::<Vec<u8>, _>(position)?.ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let definition =
            field(|column| column.starts_with("Create ") || column == "SQL Original Statement");
        Ok(Shown {
            definition: definition.ok_or_else(|| {
                std::io::Error::other(format!("the definition of {kind} {name} cannot be read"))
            })?,
            sql_mode: field(|column| column == "sql_mode").unwrap_or_default(),
            time_zone: field(|column| column == "time_zone"),
        })
    }

    /// The table, the column and the expression of each default that draws from one of MariaDB's sequences.
    pub fn sequence_defaults(
        &mut self,
        relations: &Relations,
    ) -> mysql::Result<Vec<(String, String, String)>> {
        if !relations.has_sequences {
            return Ok(Vec::new());
        }
        self.connection.query(
            "SELECT table_name, column_name, column_default FROM information_schema.columns
              WHERE table_schema = DATABASE() AND column_default LIKE '%nextval(`%' ORDER BY 1, 2",
        )
    }
}
