//! The server as a whole: its sessions, and the statements that make and rename databases.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use postgres::error::SqlState;

use super::connection::Parameters;
use super::session::{Session, explain, literal, quoted, sql_error};
use crate::resource::failed;
use crate::sys::sync;
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Result};

/// Above this size, copying files beats writing the pages to the log, despite two checkpoints.
const FILE_COPY_FROM: u64 = 48 << 20;
/// A session that has been closed takes a moment to go.
const LEAVING: Duration = Duration::from_millis(250);
const LOOK_FOR_NEW_SESSIONS: Duration = Duration::from_millis(25);

/// The other sessions on the database `$1`. Autovacuum has no user, and gives way by itself.
pub const SESSIONS: &str =
    "pg_stat_activity WHERE datname = $1 AND pid <> pg_backend_pid() AND usesysid IS NOT NULL";

pub struct Cluster<'a> {
    /// To the database `postgres`, if the role may use that.
    pub admin: Session,
    pub parameters: Parameters,
    /// Such as 15.
    pub version: u32,
    pub is_superuser: bool,
    /// A pooler such as PgBouncer stands between ramet and the server.
    pub is_pooled: bool,
    pub cx: &'a Context,
    admin_database: String,
}

impl<'a> Cluster<'a> {
    pub fn connect(url: &DatabaseUrl, cx: &'a Context) -> Result<Self> {
        let parameters = Parameters::of(url, cx);
        // Not to the source itself if that can be helped: any connection to it rules out the fast copy.
        let refuses_database = |error: &(dyn std::error::Error + 'static)| {
            error
                .downcast_ref::<postgres::Error>()
                .is_some_and(|error| error.as_db_error().is_some())
        };
        let mut admin_database = "postgres";
        let client = match parameters.connect(admin_database) {
            Err(error) if refuses_database(&*error) => {
                admin_database = &url.database;
                parameters.connect(admin_database).map_err(|_| error)
            }
            connected => connected,
        };
        let client = client.map_err(|error| {
            failed(format!("cannot connect to {url}: {}", explain(&*error)))
                .hint("Start the server, or correct the URL.")
        })?;

        let mut admin = Session { client };
        // A pooler passes the application's name on by a `SET`, where a client sends it at the start.
        let facts = "SELECT current_setting('server_version_num')::oid, current_setting('is_superuser')::bool, source <> 'client'
                       FROM pg_settings WHERE name = 'application_name'";
        let facts = admin.rows(facts, &[])?.remove(0);
        let is_pooled: bool = facts.get(2);
        if !is_pooled {
            admin.execute("SET statement_timeout = 0; SET lock_timeout = '60s'")?;
        }
        Ok(Self {
            admin,
            parameters,
            version: facts.get::<_, u32>(0) / 10_000,
            is_superuser: facts.get(1),
            is_pooled,
            cx,
            admin_database: admin_database.into(),
        })
    }

    /// Connects to another database, as its URL would.
    pub fn session_on(&self, database: &str) -> Result<Session> {
        let client = self.parameters.connect(database).map_err(|error| {
            let hint = if self.is_pooled {
                "Let the pooler pass every database on: for PgBouncer, add `* = host=… port=…` to `[databases]`. Or name the server itself in `from`."
            } else {
                "Let this role connect to databases named `ramet_*`, in pg_hba.conf."
            };
            failed(format!("cannot connect to the database {database}: {}", explain(&*error))).hint(hint)
        })?;
        Ok(Session { client })
    }

    pub fn exists(&mut self, database: &str) -> Result<bool> {
        self.admin.holds(
            "EXISTS (SELECT FROM pg_database WHERE datname = $1)",
            &[database],
        )
    }

    /// A source that lets nobody in is not ramet's, and may still have sessions.
    pub fn is_sealed(&mut self, database: &str) -> Result<bool> {
        let is_sealed = "EXISTS (SELECT FROM pg_database WHERE datname = $1 AND NOT datallowconn AND starts_with(datname, 'ramet_'))";
        self.admin.holds(is_sealed, &[database])
    }

    pub fn size(&mut self, database: &str) -> Result<u64> {
        let bytes: i64 = self
            .admin
            .value("SELECT pg_database_size($1::name)", &[database])?;
        Ok(bytes.unsigned_abs())
    }

    pub fn create_empty(&mut self, database: &str, like: &str, note: &str) -> Result<()> {
        self.cx.check_cancelled()?;
        // Through JSON, because the columns for locales differ between versions.
        let options = "
            SELECT format('ENCODING %L LC_COLLATE %L LC_CTYPE %L', pg_encoding_to_char(encoding), datcollate, datctype) ||
                   CASE fields->>'datlocprovider'
                       WHEN 'i' THEN format(' LOCALE_PROVIDER icu ICU_LOCALE %L', coalesce(fields->>'datlocale', fields->>'daticulocale'))
                       WHEN 'b' THEN format(' LOCALE_PROVIDER builtin BUILTIN_LOCALE %L', fields->>'datlocale')
                       ELSE '' END
              FROM pg_database, to_jsonb(pg_database) fields WHERE datname = $1";
        let options = self.admin.column::<String>(options, &[like])?.concat();
        self.admin.execute(&format!(
            "CREATE DATABASE {} TEMPLATE template0 {options}",
            quoted(database)
        ))?;
        self.cx.step("database created");
        self.admin.execute(&noting(database, note))
    }

    pub fn drop_database(&mut self, database: &str) -> Result<()> {
        let is_template = "EXISTS (SELECT FROM pg_database WHERE datname = $1 AND datistemplate)";
        if self.admin.holds(is_template, &[database])? {
            self.admin.execute(&format!(
                "ALTER DATABASE {} IS_TEMPLATE false",
                quoted(database)
            ))?;
        }
        self.admin.execute(&format!(
            "DROP DATABASE IF EXISTS {} WITH (FORCE)",
            quoted(database)
        ))
    }

    /// Whether any session on a database fits a condition on `pg_stat_activity`.
    pub fn has_sessions(&mut self, database: &str, condition: &str) -> Result<bool> {
        self.admin.holds(
            &format!("EXISTS (SELECT FROM {SESSIONS} AND {condition})"),
            &[database],
        )
    }

    /// Waits a moment for such sessions to go. Returns whether they have.
    pub fn wait_for_sessions(&mut self, database: &str, condition: &str) -> Result<bool> {
        let started = Instant::now();
        while self.has_sessions(database, condition)? {
            if started.elapsed() > LEAVING {
                return Ok(false);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(true)
    }

    pub fn is_in_use(&mut self, database: &str) -> Result<bool> {
        let is_in_use = self.has_sessions(database, "application_name <> 'ramet'")?
            || !self.wait_for_sessions(database, "true")?;
        Ok(is_in_use)
    }

    /// Clones a database that nobody uses. Returns false if somebody has connected meanwhile, or if it
    /// is not this role's to use as a template.
    pub fn clone_unused(&mut self, from: &str, to: &str) -> Result<bool> {
        let statement = self.cloning(from, to)?;
        let Err(error) = self.admin.client.batch_execute(&statement) else {
            return Ok(true);
        };
        match error.code() {
            Some(&SqlState::OBJECT_IN_USE | &SqlState::INSUFFICIENT_PRIVILEGE) => Ok(false),
            _ => Err(sql_error(error)),
        }
    }

    /// Clones one of ramet's own databases, whose sessions it ends for that.
    pub fn clone_own(&mut self, from: &str, to: &str) -> Result<()> {
        let statement = self.cloning(from, to)?;
        self.execute_alone(from, &statement)
    }

    /// The statement that clones a database in the quickest way.
    fn cloning(&mut self, from: &str, to: &str) -> Result<String> {
        self.cx.check_cancelled()?;
        // The setting is refused where the system cannot share files' blocks.
        let shares_blocks = self.version >= 18
            && !self.is_pooled
            && self.admin.execute("SET file_copy_method = clone").is_ok();
        tracing::debug!(shares_blocks, "cloning {from}");
        let copies_files = self.version >= 15 && self.size(from)? > FILE_COPY_FROM;
        let strategy = if copies_files {
            "STRATEGY FILE_COPY"
        } else {
            ""
        };
        Ok(format!(
            "CREATE DATABASE {} TEMPLATE {} {strategy}",
            quoted(to),
            quoted(from)
        ))
    }

    /// Runs statements that need one of ramet's own databases to have no sessions. The first keeps new
    /// ones waiting, but an application may have connected again just before. So a second connection
    /// goes on ending those.
    pub fn execute_alone(&mut self, database: &str, sql: &str) -> Result<()> {
        let ended = end_sessions(&mut self.admin, database)?;
        if !ended.is_empty() {
            // The statement itself would look again only after 100 ms.
            self.wait_for_sessions(database, &format!("pid = ANY (ARRAY{ended:?})"))?;
        }
        // Nothing is ever sent: dropping the sender wakes the guard.
        let (running, guard) = mpsc::channel::<()>();
        let (parameters, admin_database) = (&self.parameters, &self.admin_database);
        let keep_out = move || -> Option<()> {
            let mut second = None;
            while guard.recv_timeout(LOOK_FOR_NEW_SESSIONS) == Err(RecvTimeoutError::Timeout) {
                if second.is_none() {
                    second = Some(Session {
                        client: parameters.connect(admin_database).ok()?,
                    });
                }
                end_sessions(second.as_mut()?, database).ok()?;
            }
            None
        };
        let run = || {
            let result = self.admin.execute(sql);
            drop(running);
            result
        };
        let (_, result) = sync::both(keep_out, run);
        result
    }

    /// The statements that give `to` the owner, settings and grants of `from`. A clone has none of those.
    pub fn properties(&mut self, from: &str, to: &str) -> Result<Vec<String>> {
        let statements = "
            SELECT format('SELECT set_config(%L, %L, true); ALTER %s DATABASE %I SET %s FROM CURRENT',
                       split_part(setting, '=', 1), substr(setting, strpos(setting, '=') + 1),
                       CASE setrole WHEN 0 THEN '' ELSE format('ROLE %s IN', setrole::regrole) END, $2, split_part(setting, '=', 1))
              FROM pg_db_role_setting, pg_database, unnest(setconfig) setting WHERE setdatabase = pg_database.oid AND datname = $1
            UNION ALL
            SELECT format('ALTER DATABASE %I OWNER TO %s', $2, datdba::regrole)
              FROM pg_database WHERE datname = $1 AND datdba::regrole::text <> quote_ident(current_user) AND current_setting('is_superuser')::bool
            UNION ALL
            SELECT format('REVOKE ALL ON DATABASE %I FROM PUBLIC', $2) FROM pg_database WHERE datname = $1 AND datacl IS NOT NULL
            UNION ALL
            SELECT format('GRANT %s ON DATABASE %I TO %s', privilege_type, $2, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
              FROM pg_database, aclexplode(datacl) WHERE datname = $1";
        let mut statements = self.admin.column::<String>(statements, &[from, to])?;
        statements.sort_by_key(|statement| (statement.starts_with("GRANT"), statement.clone()));
        Ok(statements)
    }

    pub fn copy_properties(&mut self, from: &str, to: &str) -> Result<()> {
        for statement in self.properties(from, to)? {
            if let Err(error) = self.admin.execute(&statement) {
                self.cx.warn(format!(
                    "a setting or grant of the database {from} is not copied: {error}"
                ));
            }
        }
        Ok(())
    }
}

/// Asks each session on a database to end, and returns their process ids.
fn end_sessions(admin: &mut Session, database: &str) -> Result<Vec<i32>> {
    let sql = format!("SELECT pid, pg_terminate_backend(pid) FROM {SESSIONS}");
    admin
        .column(&sql, &[database])
        .map_err(|error| error.hint("Stop the application, or grant this role pg_signal_backend."))
}

pub fn noting(database: &str, note: &str) -> String {
    format!(
        "COMMENT ON DATABASE {} IS {};",
        quoted(database),
        literal(note)
    )
}

pub fn renaming(from: &str, to: &str) -> String {
    format!("ALTER DATABASE {} RENAME TO {};", quoted(from), quoted(to))
}

pub fn sealing(database: &str) -> String {
    format!(
        "ALTER DATABASE {} ALLOW_CONNECTIONS false;",
        quoted(database)
    )
}

pub fn opening(database: &str) -> String {
    format!(
        "ALTER DATABASE {} ALLOW_CONNECTIONS true;",
        quoted(database)
    )
}
