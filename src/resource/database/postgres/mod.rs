//! PostgreSQL: `CREATE DATABASE ... TEMPLATE` while nobody uses the source, and a dump while somebody does.

mod connection;

use std::path::Path;

use postgres::error::SqlState;
use postgres::types::ToSql;

use self::connection::Parameters;
use super::server::{Connected, Server};
use crate::resource::failed;
use crate::sys::fs;
use crate::sys::process::Process;
use crate::wiring::url::DatabaseUrl;
use crate::{Code, Context, Error, Result};

/// Above this size, copying files beats writing the pages to the log, despite two checkpoints.
const FILE_COPY_FROM: i64 = 48 << 20;

struct Postgres<'a> {
    client: postgres::Client,
    parameters: Parameters,
    cx: &'a Context,
}

pub fn connect<'a>(url: &DatabaseUrl, cx: &'a Context) -> Result<Box<dyn Server + 'a>> {
    let parameters = Parameters::of(url, cx);
    // Not to the source itself if that can be helped: any connection to it rules out the fast copy.
    let refuses_database = |error: &(dyn std::error::Error + 'static)| {
        error
            .downcast_ref::<postgres::Error>()
            .is_some_and(|error| error.as_db_error().is_some())
    };
    let client = match parameters.connect("postgres") {
        Err(error) if refuses_database(&*error) => {
            parameters.connect(&url.database).map_err(|_| error)
        }
        connected => connected,
    };
    let mut client = client.map_err(|error| {
        failed(format!("cannot connect to {url}: {}", explain(&*error)))
            .hint("Start the server, or correct the URL.")
    })?;
    client
        .batch_execute("SET statement_timeout = 0; SET lock_timeout = '60s'")
        .map_err(sql_error)?;
    Ok(Box::new(Postgres {
        client,
        parameters,
        cx,
    }))
}

fn explain(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

fn sql_error(error: postgres::Error) -> Error {
    match error.code() {
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => failed(explain(&error))
            .hint("The role needs CREATEDB, and the right to read the source."),
        _ => failed(explain(&error)),
    }
}

fn quoted(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

impl Postgres<'_> {
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).map_err(sql_error)
    }

    /// The first column of each row.
    fn column<T: for<'r> postgres::types::FromSql<'r>>(
        &mut self,
        sql: &str,
        values: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<T>> {
        self.client
            .query(sql, values)
            .and_then(|rows| rows.iter().map(|row| row.try_get(0)).collect())
            .map_err(sql_error)
    }

    fn holds(&mut self, condition: &str, values: &[&(dyn ToSql + Sync)]) -> Result<bool> {
        Ok(self.column::<bool>(&format!("SELECT {condition}"), values)? == [true])
    }

    fn mark(&mut self, database: &str, owner: &str) -> Result<()> {
        self.execute(&format!(
            "COMMENT ON DATABASE {} IS {}",
            quoted(database),
            literal(owner)
        ))
    }

    /// False if the source is in use, or is not ours to use as a template. Asking first matters:
    /// the statement would wait five seconds and keep the source's new connections out meanwhile.
    fn clone_template(&mut self, from: &str, to: &str) -> Result<bool> {
        let in_use = "EXISTS (SELECT FROM pg_stat_activity WHERE datname = $1 AND pid <> pg_backend_pid() AND usesysid IS NOT NULL)";
        if self.holds(in_use, &[&from])? {
            return Ok(false);
        }
        let is_large = "current_setting('server_version_num')::int >= 150000 AND pg_database_size($1::name) > $2";
        let strategy = if self.holds(is_large, &[&from, &FILE_COPY_FROM])? {
            "STRATEGY FILE_COPY"
        } else {
            ""
        };
        let sql = format!(
            "CREATE DATABASE {} TEMPLATE {} {strategy}",
            quoted(to),
            quoted(from)
        );
        let Err(error) = self.client.batch_execute(&sql) else {
            return Ok(true);
        };
        match error.code() {
            Some(&SqlState::OBJECT_IN_USE | &SqlState::INSUFFICIENT_PRIVILEGE) => Ok(false),
            _ => Err(sql_error(error)),
        }
    }

    fn dump_and_restore(&mut self, from: &str, to: &str, scratch: &Path) -> Result<()> {
        let is_superuser = self.holds("current_setting('is_superuser')::bool", &[])?;
        let run = |program: &str, database: &str, args: &[&str]| {
            let process =
                Process::new(program, scratch, self.cx).map_err(|error| match error.code {
                    Code::MissingProgram => error
                        .during("the source database is in use, which takes a dump")
                        .hint("Install PostgreSQL's client tools, or disconnect from the source."),
                    _ => error,
                })?;
            let output = process
                .envs(&self.parameters.0)
                .envs([("PGDATABASE", database)])
                .args(["--no-password"])
                .args(args)
                .output()?;
            if output.exit.success() {
                return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
            }
            let hint =
                "While nobody is connected to the source, its owner can copy it without a dump.";
            Err(failed(format!("{program} failed: {}", output.stderr)).hint(hint))
        };
        let restore = |args: &[&str]| {
            run(
                "pg_restore",
                to,
                &[&["--dbname", to], args, &["dump"]].concat(),
            )
        };
        fs::create_private_dir(scratch)?;
        let options = [
            "--format=custom",
            "--compress=0",
            "--no-sync",
            "--no-subscriptions",
            "--lock-wait-timeout=30s",
        ];
        run("pg_dump", from, &[&options[..], &["--file=dump"]].concat())?;
        self.cx.step("database dumped");
        if is_superuser {
            restore(&["--exit-on-error", "--jobs=2"])?;
            return fs::remove(scratch);
        }
        // Anyone else cannot give objects to their old owners, and may grant and comment only on their own.
        restore(&[
            "--exit-on-error",
            "--jobs=2",
            "--no-owner",
            "--no-acl",
            "--no-comments",
        ])?;
        let entries = run("pg_restore", to, &["--list", "dump"])?;
        let is_optional = crate::text::regex(r"^\d+; \d+ \d+ (ACL|DEFAULT ACL|COMMENT) ");
        let optional: Vec<&str> = entries
            .lines()
            .filter(|entry| is_optional.is_match(entry))
            .collect();
        fs_err::write(scratch.join("list"), optional.join("\n"))?;
        if !optional.is_empty()
            && let Err(error) = restore(&["--no-owner", "--use-list=list"])
        {
            self.cx.warn(format!(
                "not every grant or comment of the database {from} is copied: {error}"
            ));
        }
        fs::remove(scratch)
    }

    /// A copy has none of the source's settings and grants, nor its owner.
    fn copy_properties(&mut self, from: &str, to: &str) -> Result<()> {
        let statements = "
            SELECT format('BEGIN; SELECT set_config(%L, %L, true); ALTER %s DATABASE %I SET %s FROM CURRENT; COMMIT',
                       split_part(setting, '=', 1), substr(setting, strpos(setting, '=') + 1),
                       CASE setrole WHEN 0 THEN '' ELSE format('ROLE %s IN', setrole::regrole) END, $2::text, split_part(setting, '=', 1))
              FROM pg_db_role_setting, pg_database, unnest(setconfig) setting WHERE setdatabase = pg_database.oid AND datname = $1
            UNION ALL
            SELECT format('ALTER DATABASE %I OWNER TO %s', $2::text, datdba::regrole)
              FROM pg_database WHERE datname = $1 AND datdba::regrole::text <> quote_ident(current_user) AND current_setting('is_superuser')::bool
            UNION ALL
            SELECT format('REVOKE ALL ON DATABASE %I FROM PUBLIC', $2::text) FROM pg_database WHERE datname = $1 AND datacl IS NOT NULL
            UNION ALL
            SELECT format('GRANT %s ON DATABASE %I TO %s', privilege_type, $2::text, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
              FROM pg_database, aclexplode(datacl) WHERE datname = $1";
        let mut statements = self.column::<String>(statements, &[&from, &to])?;
        statements.sort_by_key(|statement| statement.starts_with("GRANT"));
        for statement in statements {
            if let Err(error) = self.execute(&statement) {
                self.cx.warn(format!(
                    "a setting or grant of the database {from} is not copied: {error}"
                ));
                self.execute("ROLLBACK")?;
            }
        }
        Ok(())
    }
}

impl Server for Postgres<'_> {
    fn lock(&mut self, database: &str) -> Result<()> {
        self.execute(&format!(
            "SELECT pg_advisory_lock(hashtextextended({}, 0))",
            literal(database)
        ))
    }

    fn exists(&mut self, database: &str) -> Result<bool> {
        self.holds(
            "EXISTS (SELECT FROM pg_database WHERE datname = $1)",
            &[&database],
        )
    }

    fn create_empty(&mut self, database: &str, like: &str, owner: &str) -> Result<()> {
        // Through JSON, because the columns for locales differ between versions.
        let options = "
            SELECT format('ENCODING %L LC_COLLATE %L LC_CTYPE %L', pg_encoding_to_char(encoding), datcollate, datctype) ||
                   CASE fields->>'datlocprovider'
                       WHEN 'i' THEN format(' LOCALE_PROVIDER icu ICU_LOCALE %L', coalesce(fields->>'datlocale', fields->>'daticulocale'))
                       WHEN 'b' THEN format(' LOCALE_PROVIDER builtin BUILTIN_LOCALE %L', fields->>'datlocale')
                       ELSE '' END
              FROM pg_database, to_jsonb(pg_database) fields WHERE datname = $1";
        let options = self.column::<String>(options, &[&like])?.concat();
        self.execute(&format!(
            "CREATE DATABASE {} TEMPLATE template0 {options}",
            quoted(database)
        ))?;
        self.cx.step("database created");
        self.mark(database, owner)
    }

    fn copy(&mut self, from: &str, to: &str, owner: &str, scratch: &Path) -> Result<()> {
        if self.clone_template(from, to)? {
            self.cx.step("database cloned");
            self.mark(to, owner)?;
        } else {
            self.create_empty(to, from, owner)?;
            self.dump_and_restore(from, to, scratch)?;
        }
        self.copy_properties(from, to)
    }

    fn drop_database(&mut self, database: &str) -> Result<()> {
        self.execute(&format!(
            "DROP DATABASE IF EXISTS {} WITH (FORCE)",
            quoted(database)
        ))
    }

    fn connected(&mut self) -> Result<Connected> {
        let sql = "SELECT client_port, datname::text FROM pg_stat_activity
                    WHERE datname IS NOT NULL AND usesysid IS NOT NULL AND pid <> pg_backend_pid()";
        let rows = self.client.query(sql, &[]).map_err(sql_error)?;
        let session = |row: &postgres::Row| {
            let port = row.get::<_, Option<i32>>(0);
            (port.and_then(|port| port.try_into().ok()), row.get(1))
        };
        let port = &self.parameters.0["PGPORT"];
        Ok(Connected {
            port: port.parse().map_err(failed)?,
            socket: format!(".s.PGSQL.{port}").into(),
            sessions: rows.iter().map(session).collect(),
        })
    }

    fn list(&mut self) -> Result<Vec<(String, Option<String>)>> {
        let sql = "SELECT datname::text, shobj_description(oid, 'pg_database') FROM pg_database WHERE starts_with(datname, 'ramet_')";
        Ok(self
            .client
            .query(sql, &[])
            .map_err(sql_error)?
            .iter()
            .map(|row| (row.get(0), row.get(1)))
            .collect())
    }
}
