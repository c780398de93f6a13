//! MySQL and MariaDB.

mod copying;
mod names;
mod programs;
mod session;
mod sql;
mod tables;

use std::path::PathBuf;

use mysql::prelude::Queryable;
use mysql::{Conn, DriverError, Opts, OptsBuilder, SslOpts};

use self::copying::Source;
use self::programs::Programs;
use self::session::Session;
use self::sql::{OWNER_PROCEDURE, PROGRAMS_TABLE, has_code, quoted, sql_error};
use super::contents::Contents;
use super::server::{
    CONNECT_LIMIT, Connected, Copied, Listed, Order, Purpose, Server, Spare, Swap,
};
use crate::resource::{Review, Shell, failed};
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Result, Vars};

const LOCK_WAIT_TIMEOUT: u16 = 1205;

struct MySql<'a> {
    connection: Conn,
    options: Opts,
    cx: &'a Context,
}

pub fn connect<'a>(url: &DatabaseUrl, cx: &'a Context) -> Result<Box<dyn Server + 'a>> {
    let (socket, host) = match url.host.clone() {
        Some(path) if path.starts_with('/') => (Some(path), None),
        host => (None, host),
    };
    let plain = OptsBuilder::new()
        .socket(socket.clone())
        .ip_or_hostname(host.or(Some("localhost".into())))
        .tcp_port(url.port.unwrap_or(3306))
        .prefer_socket(false)
        // A statement for thousands of values takes megabytes.
        .stmt_cache_size(4)
        .user(url.user.clone())
        .pass(url.password.clone())
        .tcp_connect_timeout(Some(CONNECT_LIMIT))
        .read_timeout(Some(crate::settings::DEFAULT_TIMEOUT))
        // The default is a year for a lock, and a day on MariaDB.
        .init(vec!["SET SESSION lock_wait_timeout = 30"]);
    let (tls, required) = tls_of(url);
    let open = |options: OptsBuilder| {
        Conn::new(options.clone()).map(|connection| (connection, options.into()))
    };
    let tls = if socket.is_some() { None } else { tls };
    let opened = match open(plain.clone().ssl_opts(tls)) {
        Err(
            mysql::Error::DriverError(DriverError::TlsNotSupported) | mysql::Error::TlsError(_),
        ) if !required => open(plain),
        opened => opened,
    };
    let (connection, options) = opened.map_err(|cause| {
        failed(format!("cannot connect to {url}: {cause}"))
            .hint("Start the server, or correct the URL.")
    })?;
    Ok(Box::new(MySql {
        connection,
        options,
        cx,
    }))
}

/// How to use TLS, and whether to insist on it. As with the `mysql` client, the default is to prefer it.
fn tls_of(url: &DatabaseUrl) -> (Option<SslOpts>, bool) {
    let root = url.option(&["sslca", "sslrootcert"]).map(PathBuf::from);
    let mode = url
        .option(&["sslmode", "sslaccept", "tls", "ssl", "usessl"])
        .unwrap_or(if root.is_some() {
            "verify_ca"
        } else {
            "preferred"
        });
    let options = SslOpts::default().with_root_cert_path(root);
    let unverified = options
        .clone()
        .with_danger_accept_invalid_certs(true)
        .with_danger_skip_domain_validation(true);
    match mode.to_lowercase().replace('-', "_").as_str() {
        "disabled" | "disable" | "false" | "0" => (None, false),
        "preferred" | "prefer" => (Some(unverified), false),
        "required" | "require" | "skip_verify" | "accept_invalid_certs" => (Some(unverified), true),
        "verify_ca" => (Some(options.with_danger_skip_domain_validation(true)), true),
        _ => (Some(options), true),
    }
}

pub fn shell(url: &DatabaseUrl, cx: &Context) -> Result<Shell> {
    let mut args = match url.host.as_deref().unwrap_or("localhost") {
        socket if socket.starts_with('/') => vec![format!("--socket={socket}")],
        host => vec![
            "--protocol=tcp".into(),
            format!("--host={host}"),
            format!("--port={}", url.port.unwrap_or(3306)),
        ],
    };
    args.extend(url.user.iter().map(|user| format!("--user={user}")));
    args.push(format!("--database={}", url.database));
    let env = Vars::from_iter(
        url.password
            .clone()
            .map(|password| ("MYSQL_PWD".into(), password)),
    );
    Shell::new(&["mysql", "mariadb"], args, env, cx)
}

impl MySql<'_> {
    fn session_on(&self, database: &str) -> Result<Session> {
        Session::open(&self.options, database).map_err(sql_error)
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.connection.query_drop(sql).map_err(sql_error)
    }

    /// The other sessions that fit a condition on the list of processes, which has one `?`.
    fn sessions(&mut self, condition: &str, value: &str) -> Result<Vec<u64>> {
        let sql = format!(
            "SELECT id FROM information_schema.processlist WHERE {condition} AND id <> CONNECTION_ID()"
        );
        self.connection.exec(sql, (value,)).map_err(sql_error)
    }

    fn end(&mut self, sessions: impl IntoIterator<Item = u64>) {
        for session in sessions {
            // It may have ended by itself. If it cannot be ended, the next statement says so.
            let _ = self.connection.query_drop(format!("KILL {session}"));
        }
    }

    /// Empty if there is no such database.
    fn collation_clause(&mut self, database: &str) -> Result<String> {
        let sql =
            "SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = ?";
        let collation: Option<String> = self
            .connection
            .exec_first(sql, (database,))
            .map_err(sql_error)?;
        let clause = collation.map(|collation| format!("COLLATE {}", quoted(&collation)));
        Ok(clause.unwrap_or_default())
    }

    /// The clauses of `RENAME TABLE` that move all tables of a sealed database to another.
    fn moves(&self, from: &str, to: &str) -> Result<Vec<String>> {
        let mut tables = self
            .session_on(from)?
            .relations()
            .map_err(sql_error)?
            .tables;
        tables.push(PROGRAMS_TABLE.into());
        let (from, to) = (quoted(from), quoted(to));
        Ok(tables
            .iter()
            .map(|table| format!("{from}.{0} TO {to}.{0}", quoted(table)))
            .collect())
    }

    /// Fills a copy that exists, and that holds `held`.
    fn fill(&mut self, mut source: Source, held: &Contents, order: &Order) -> Result<Copied> {
        let mut writer = self.session_on(&order.to)?;
        let mut copied = source.copy_to(&mut writer, held, order, self.cx)?;
        if order.purpose == Purpose::Use {
            programs::open(&mut writer, self.cx)?;
        }
        if let Some(contents) = &mut copied.contents {
            let relations = writer.relations().map_err(sql_error)?;
            contents.schema.fingerprint =
                Some(Programs::read(&mut writer, &relations, self.cx)?.fingerprint());
        }
        Ok(copied)
    }

    /// Refuses a source whose programs could not be made in a copy.
    fn source(&self, database: &str) -> Result<Source> {
        let mut source = Source::open(&self.options, database, self.cx)?;
        source.programs.require_allowed(&mut source.session)?;
        Ok(source)
    }

    /// Runs a step that must lock the tables of one of ramet's own databases. The application's
    /// sessions are ended only if a transaction of theirs is in the way.
    fn despite_sessions(
        &mut self,
        own: &mut Session,
        step: impl Fn(&mut Session) -> mysql::Result<()>,
    ) -> Result<()> {
        own.execute("SET SESSION lock_wait_timeout = 1")
            .map_err(sql_error)?;
        let first_attempt = step(own);
        own.execute("SET SESSION lock_wait_timeout = 30")
            .map_err(sql_error)?;
        match first_attempt {
            Err(error) if has_code(&error, LOCK_WAIT_TIMEOUT) => {
                let own_id = u64::from(own.connection.connection_id());
                let sessions = self.sessions("db = ?", &own.database)?;
                self.end(sessions.into_iter().filter(|id| *id != own_id));
                step(own).map_err(sql_error)
            }
            other => other.map_err(sql_error),
        }
    }
}

impl Server for MySql<'_> {
    fn exists(&mut self, database: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM information_schema.schemata WHERE schema_name = ?";
        let found = self.connection.exec_first::<u8, _, _>(sql, (database,));
        Ok(found.map_err(sql_error)?.is_some())
    }

    fn is_sealed(&mut self, database: &str) -> Result<bool> {
        let sql =
            "SELECT 1 FROM information_schema.tables WHERE table_schema = ? AND table_name = ?";
        let found = self
            .connection
            .exec_first::<u8, _, _>(sql, (database, PROGRAMS_TABLE));
        Ok(found.map_err(sql_error)?.is_some())
    }

    fn size(&mut self, database: &str) -> Result<u64> {
        let sql = "SELECT CAST(COALESCE(SUM(data_length + index_length), 0) AS UNSIGNED) FROM information_schema.tables WHERE table_schema = ?";
        let bytes = self.connection.exec_first(sql, (database,));
        Ok(bytes.map_err(sql_error)?.unwrap_or_default())
    }

    fn list(&mut self, containing: &str) -> Result<Vec<Listed>> {
        let sql = "SELECT schema_name, routine_comment FROM information_schema.schemata
                     LEFT JOIN information_schema.routines ON routine_schema = schema_name AND routine_name = ?
                    WHERE LOCATE(?, schema_name) > 0";
        let listed =
            self.connection
                .exec_map(sql, (OWNER_PROCEDURE, containing), |(name, note)| Listed {
                    name,
                    note,
                });
        listed.map_err(sql_error)
    }

    fn create_empty(&mut self, database: &str, like: &str, note: &str) -> Result<()> {
        self.cx.check_cancelled()?;
        let collation = self.collation_clause(like)?;
        self.execute(&format!("CREATE DATABASE {} {collation}", quoted(database)))?;
        self.cx.step("database created");
        self.set_note(database, note)
    }

    fn set_note(&mut self, database: &str, note: &str) -> Result<()> {
        let procedure = format!("{}.{OWNER_PROCEDURE}", quoted(database));
        let note = mysql::Value::from(note).as_sql(self.connection.no_backslash_escape());
        self.execute(&format!(
            "CREATE PROCEDURE IF NOT EXISTS {procedure}() BEGIN END"
        ))?;
        self.execute(&format!("ALTER PROCEDURE {procedure} COMMENT {note}"))
    }

    fn copy(&mut self, order: &Order) -> Result<Copied> {
        let source = self.source(&order.from)?;
        self.create_empty(&order.to, &order.from, &order.note)?;
        self.fill(source, &Contents::default(), order)
    }

    fn catch_up(&mut self, order: &Order, spare: &Spare) -> Result<Option<Copied>> {
        if !self.is_sealed(&spare.database)? {
            return Ok(None);
        }
        let source = self.source(&order.from)?;
        self.create_empty(&order.to, &order.from, &order.note)?;
        let moves = self.moves(&spare.database, &order.to)?;
        self.execute(&format!("RENAME TABLE {}", moves.join(", ")))?;
        self.cx.step("spare renamed");
        self.drop_database(&spare.database)?;
        match self.fill(source, &spare.contents, order) {
            Ok(copied) => Ok(Some(copied)),
            Err(error) => {
                tracing::debug!("the spare cannot catch up: {error}");
                self.drop_database(&order.to)?;
                Ok(None)
            }
        }
    }

    /// The tables change places in one statement. Until the end, `live` counts as sealed, with a list of
    /// the programs that go with the tables it has. So [`Server::open`] mends it after a kill.
    fn swap(&mut self, swap: &Swap) -> Result<bool> {
        let Swap {
            live,
            incoming,
            aside,
            ..
        } = swap;
        if !self.exists(live)? {
            self.create_empty(live, incoming, &swap.live_note)?;
        }
        self.open(live)?;
        let Source { programs, .. } = self.source(live)?;
        self.create_empty(aside, live, &swap.aside_note)?;
        let mut own = self.session_on(live)?;
        programs.store(&mut own).map_err(sql_error)?;

        let mut exchange = || {
            self.despite_sessions(&mut own, programs::drop_all)?;
            self.cx.step("programs dropped");
            let moves = [self.moves(live, aside)?, self.moves(incoming, live)?].concat();
            self.despite_sessions(&mut own, |own| {
                own.execute(&format!("RENAME TABLE {}", moves.join(", ")))
            })?;
            let collation = self.collation_clause(incoming)?;
            if collation != self.collation_clause(live)? {
                self.despite_sessions(&mut own, |own| {
                    own.execute(&format!("ALTER DATABASE {collation}"))
                })?;
            }
            Result::<()>::Ok(())
        };
        let exchanged = exchange();
        self.cx.step("tables swapped");
        programs::open(&mut own, self.cx)?;
        exchanged?;
        self.drop_database(incoming)?;
        Ok(true)
    }

    fn open(&mut self, database: &str) -> Result<()> {
        if self.is_sealed(database)? {
            programs::open(&mut self.session_on(database)?, self.cx)?;
        }
        Ok(())
    }

    fn review(&mut self, database: &str, made_with: &Contents, _: &str) -> Result<Review> {
        if !self.sessions("db = ?", database)?.is_empty() {
            return Ok(Review::InUse);
        }
        let is_proven = match Source::open(&self.options, database, self.cx) {
            Ok(mut now) => now.is_as(made_with).unwrap_or(false),
            Err(_) => false,
        };
        Ok(if is_proven {
            Review::Unchanged
        } else {
            Review::Changed
        })
    }

    fn end_statements(&mut self, naming: &str) -> Result<()> {
        loop {
            let sessions = self.sessions(
                "info LIKE 'CREATE DATABASE%' AND LOCATE(?, info) > 0",
                naming,
            )?;
            if sessions.is_empty() {
                return Ok(());
            }
            self.cx.check_cancelled()?;
            self.end(sessions);
        }
    }

    fn drop_database(&mut self, database: &str) -> Result<()> {
        let sessions = self.sessions("db = ?", database)?;
        self.end(sessions);
        self.execute(&format!("DROP DATABASE IF EXISTS {}", quoted(database)))
    }

    fn connected(&mut self) -> Result<Connected> {
        let sql = "SELECT host, db FROM information_schema.processlist WHERE db IS NOT NULL";
        let rows: Vec<(String, String)> = self.connection.query(sql).map_err(sql_error)?;
        let session = |(host, database): (String, String)| {
            let port = host
                .rsplit_once(':')
                .and_then(|(_, port)| port.parse().ok());
            (port, database)
        };
        let socket: Option<String> = self
            .connection
            .query_first("SELECT @@socket")
            .map_err(sql_error)?;
        Ok(Connected {
            port: self.options.get_tcp_port(),
            socket: socket.unwrap_or_default().into(),
            sessions: Some(rows.into_iter().map(session).collect()),
        })
    }

    fn diagnose(&mut self, source: &str) -> Result<()> {
        if self.exists(source)? {
            self.source(source)?;
        }
        // The server checks the right to drop it before it looks for the database.
        self.execute(&format!(
            "DROP DATABASE IF EXISTS ramet_{}",
            crate::text::random_hex(16)
        ))
    }
}
