//! PostgreSQL.

mod cluster;
mod connection;
mod copying;
mod dump;
mod observation;
mod refill;
mod row_changes;
mod session;
mod views;

use self::cluster::{Cluster, noting, opening, renaming, sealing};
use self::connection::Parameters;
use self::copying::Copying;
use self::dump::Tools;
use self::observation::Observation;
use super::contents::Contents;
use super::server::{Connected, Copied, Listed, Order, Server, Spare, Swap};
use crate::resource::{Review, Shell, failed};
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Result};

pub fn connect<'a>(url: &DatabaseUrl, cx: &'a Context) -> Result<Box<dyn Server + 'a>> {
    Ok(Box::new(Postgres(Cluster::connect(url, cx)?)))
}

pub fn shell(url: &DatabaseUrl, cx: &Context) -> Result<Shell> {
    let Parameters(mut env) = Parameters::of(url, cx);
    env.insert("PGDATABASE".into(), url.database.clone());
    Shell::new(&["psql"], Vec::new(), env, cx)
}

struct Postgres<'a>(Cluster<'a>);

impl Server for Postgres<'_> {
    fn exists(&mut self, database: &str) -> Result<bool> {
        self.0.exists(database)
    }

    fn is_sealed(&mut self, database: &str) -> Result<bool> {
        self.0.is_sealed(database)
    }

    fn size(&mut self, database: &str) -> Result<u64> {
        self.0.size(database)
    }

    fn list(&mut self, containing: &str) -> Result<Vec<Listed>> {
        let sql = "SELECT datname::text, shobj_description(oid, 'pg_database') FROM pg_database WHERE strpos(datname, $1) > 0";
        let rows = self.0.admin.rows(sql, &[containing])?;
        Ok(rows
            .iter()
            .map(|row| Listed {
                name: row.get(0),
                note: row.get(1),
            })
            .collect())
    }

    fn create_empty(&mut self, database: &str, like: &str, note: &str) -> Result<()> {
        self.0.create_empty(database, like, note)?;
        self.0.session_on(database).map(drop)
    }

    fn set_note(&mut self, database: &str, note: &str) -> Result<()> {
        self.0.admin.execute(&noting(database, note))
    }

    fn copy(&mut self, order: &Order) -> Result<Copied> {
        Copying {
            cluster: &mut self.0,
            order,
        }
        .copy()
    }

    fn catch_up(&mut self, order: &Order, spare: &Spare) -> Result<Option<Copied>> {
        Copying {
            cluster: &mut self.0,
            order,
        }
        .catch_up(spare)
    }

    /// All its statements are one transaction.
    fn swap(&mut self, swap: &Swap) -> Result<bool> {
        let Swap {
            live,
            incoming,
            aside,
            ..
        } = swap;
        let had_content = self.0.exists(live)?;
        let mut statements = Vec::new();
        if had_content {
            statements.extend([
                renaming(live, aside),
                sealing(aside),
                noting(aside, &swap.aside_note),
            ]);
        }
        statements.extend([
            renaming(incoming, live),
            opening(live),
            noting(live, &swap.live_note),
        ]);
        if self.0.is_pooled {
            // The pooler may still hold the connection by which it was made.
            self.0.execute_alone(incoming, "")?;
        }
        self.0.execute_alone(live, &statements.concat())?;
        Ok(had_content)
    }

    /// A worktree's own database is never left sealed.
    fn open(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn review(&mut self, database: &str, made_with: &Contents, source: &str) -> Result<Review> {
        // A pooler keeps idle connections long after their clients have gone.
        let is_a_client = if self.0.is_pooled {
            "state IS DISTINCT FROM 'idle'"
        } else {
            "true"
        };
        if !self.0.wait_for_sessions(database, is_a_client)? {
            return Ok(Review::InUse);
        }
        let has_own_properties =
            self.0.properties(database, "")? != self.0.properties(source, "")?;
        let is_proven = Observation::begin(&self.0, database, Some(made_with))
            .and_then(|mut observation| observation.proves_unchanged())
            .unwrap_or(false);
        Ok(if is_proven && !has_own_properties {
            Review::Unchanged
        } else {
            Review::Changed
        })
    }

    fn end_statements(&mut self, naming: &str) -> Result<()> {
        let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                    WHERE application_name = 'ramet' AND state = 'active' AND strpos(query, $1) > 0";
        while !self.0.admin.rows(sql, &[naming])?.is_empty() {
            self.0.cx.check_cancelled()?;
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        Ok(())
    }

    fn drop_database(&mut self, database: &str) -> Result<()> {
        self.0.drop_database(database)
    }

    fn connected(&mut self) -> Result<Connected> {
        let sql = "SELECT client_port, datname::text FROM pg_stat_activity
                    WHERE datname IS NOT NULL AND usesysid IS NOT NULL AND pid <> pg_backend_pid()";
        let rows = self.0.admin.rows(sql, &[])?;
        let session = |row: &postgres::Row| {
            let port = row.get::<_, Option<i32>>(0);
            (port.and_then(|port| port.try_into().ok()), row.get(1))
        };
        let port = &self.0.parameters.0["PGPORT"];
        Ok(Connected {
            port: port.parse().map_err(failed)?,
            socket: format!(".s.PGSQL.{port}").into(),
            sessions: (!self.0.is_pooled).then(|| rows.iter().map(session).collect()),
        })
    }

    fn diagnose(&mut self, source: &str) -> Result<()> {
        let may_create = "rolcreatedb OR rolsuper FROM pg_roles WHERE rolname = current_user";
        if !self.0.admin.holds(may_create, &[])? {
            return Err(failed("the role may not create databases")
                .hint("Grant it CREATEDB, or name another in `from`."));
        }
        if self.0.is_pooled {
            // Every server has this database, and no pooler lists it.
            self.0.session_on("template1")?;
        }
        Tools::choose(&mut self.0)?;
        if !self.0.is_superuser && self.exists(source)? {
            dump::require_rights(&mut self.0.session_on(source)?)?;
        }
        Ok(())
    }
}
