//! MySQL and MariaDB.

mod copy;
mod names;
mod sql;

use std::path::{Path, PathBuf};

use mysql::prelude::Queryable;
use mysql::{Conn, DriverError, Opts, OptsBuilder, SslOpts};

use self::sql::{OWNER_PROCEDURE, quoted, sql_error};
use super::server::{CONNECT_LIMIT, Connected, Server};
use crate::resource::failed;
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Result};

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

impl Server for MySql<'_> {
    fn lock(&mut self, database: &str) -> Result<()> {
        let locked: Option<Option<u8>> = self
            .connection
            .exec_first("SELECT GET_LOCK(?, 60)", (database,))
            .map_err(sql_error)?;
        if locked.flatten() == Some(1) {
            Ok(())
        } else {
            Err(failed(format!(
                "another session is still making {database}"
            )))
        }
    }

    fn exists(&mut self, database: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM information_schema.schemata WHERE schema_name = ?";
        Ok(self
            .connection
            .exec_first::<u8, _, _>(sql, (database,))
            .map_err(sql_error)?
            .is_some())
    }

    fn create_empty(&mut self, database: &str, like: &str, owner: &str) -> Result<()> {
        let sql =
            "SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = ?";
        let collation: Option<String> = self
            .connection
            .exec_first(sql, (like,))
            .map_err(sql_error)?;
        let collation = collation
            .map(|collation| format!("COLLATE {}", quoted(&collation)))
            .unwrap_or_default();
        self.connection
            .query_drop(format!("CREATE DATABASE {} {collation}", quoted(database)))
            .map_err(sql_error)?;
        self.cx.step("database created");
        let note = mysql::Value::from(owner).as_sql(self.connection.no_backslash_escape());
        self.connection
            .query_drop(format!(
                "CREATE PROCEDURE {}.{OWNER_PROCEDURE}() COMMENT {note} BEGIN END",
                quoted(database)
            ))
            .map_err(sql_error)
    }

    fn copy(&mut self, from: &str, to: &str, owner: &str, _: &Path) -> Result<()> {
        self.create_empty(to, from, owner)?;
        let mut reader = Conn::new(self.options.clone()).map_err(sql_error)?;
        copy::copy(&mut reader, &mut self.connection, from, to, self.cx)
    }

    fn drop_database(&mut self, database: &str) -> Result<()> {
        let sql =
            "SELECT id FROM information_schema.processlist WHERE db = ? AND id <> CONNECTION_ID()";
        for session in self
            .connection
            .exec::<u64, _, _>(sql, (database,))
            .map_err(sql_error)?
        {
            // It may have ended by itself; if it cannot be ended, the drop says so.
            let _ = self.connection.query_drop(format!("KILL {session}"));
        }
        self.connection
            .query_drop(format!("DROP DATABASE IF EXISTS {}", quoted(database)))
            .map_err(sql_error)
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
            sessions: rows.into_iter().map(session).collect(),
        })
    }

    fn list(&mut self) -> Result<Vec<(String, Option<String>)>> {
        let sql = "SELECT schema_name, routine_comment FROM information_schema.schemata
                     LEFT JOIN information_schema.routines ON routine_schema = schema_name AND routine_name = ?
                    WHERE LEFT(schema_name, 6) = 'ramet_'";
        self.connection
            .exec(sql, (OWNER_PROCEDURE,))
            .map_err(sql_error)
    }
}
