//! Data is work: it outlasts a removal, has snapshots and forks, and arrives from spares.

mod catching_up;
mod kept;
mod kills;
mod oddities;
mod servers;
mod snapshots;

use std::any::Any;

use crate::support::servers::{Postgres, mariadb, oracle_mysql};
use crate::support::{Running, Sandbox};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Postgres,
    MariaDb,
    OracleMysql,
    Sqlite,
    Redis,
}

/// A project with one database `db`, which is a list of notes. The main checkout's has the note `main`.
///
/// Scripts have three commands: `note WORKTREE TEXT`, `notes WORKTREE`, and `on_server`, which lists what
/// ramet has there.
struct Project {
    _server: Box<dyn Any>,
    s: Sandbox,
    kind: Kind,
}

impl Project {
    fn with(kind: Kind) -> Self {
        let mut s = Sandbox::git();
        s.commit(&[(".gitignore", ".env\n*.db*\n")]);
        let table = "create table notes (text text); insert into notes values ('main')";
        let mysql = |s: &Sandbox, (server, port): (Running, u16)| -> Box<dyn Any> {
            s.sh(&format!(
                "$SQL shop -e \"{table}\"
                echo DATABASE_URL=mysql://app:p%40ss@127.0.0.1:{port}/shop > .env"
            ));
            Box::new(server)
        };
        let server: Box<dyn Any> = match kind {
            Kind::Postgres => {
                let server = Postgres::start(&mut s);
                s.sh("echo DATABASE_URL=$PG/app > .env");
                Box::new(server)
            }
            Kind::MariaDb => {
                let server = mariadb(&mut s);
                mysql(&s, server)
            }
            Kind::OracleMysql => {
                let server = oracle_mysql(&mut s);
                mysql(&s, server)
            }
            Kind::Sqlite => {
                s.sh(&format!(
                    "sqlite3 app.db \"pragma journal_mode = wal; {table}\"
                    echo DATABASE_URL=sqlite:///app.db > .env"
                ));
                Box::new(())
            }
            Kind::Redis => Box::new(()),
        };
        let mut project = Self {
            _server: server,
            s,
            kind,
        };
        project.add_commands();
        project.settings("");
        project
    }

    fn add_commands(&mut self) {
        let insert = "\"insert into notes values ('$2')\"";
        let select = "'select * from notes'";
        let on_postgres = "psql -At $PG/postgres -c \"select datname from pg_database where datname like '%ramet%'\"";
        let on_mysql = "$SQL -e \"show databases like '%ramet%'\"";
        let in_folders = "find $STATE/data -path '*/data/ramet_*' -type f 2>/dev/null || true";
        let [note, notes, on_server] = match self.kind {
            Kind::Postgres => [
                format!("-qc {insert}"),
                format!("-Atc {select}"),
                on_postgres.into(),
            ],
            Kind::MariaDb | Kind::OracleMysql => [
                format!("-e {insert}"),
                format!("-Ne {select}"),
                on_mysql.into(),
            ],
            Kind::Sqlite => [insert.into(), select.into(), in_folders.into()],
            Kind::Redis => [
                "rpush notes $2".into(),
                "lrange notes 0 -1".into(),
                in_folders.into(),
            ],
        };
        // A Redis starts empty.
        let first = if self.kind == Kind::Redis { "main" } else { "" };
        let s = &mut self.s;
        s.script(
            "../bin/note",
            &format!("ramet db shell $1 -- {note} >/dev/null"),
        );
        s.script(
            "../bin/notes",
            &format!("found=$(ramet db shell $1 -- {notes})\necho {first} $found"),
        );
        s.script("../bin/on_server", &on_server);
        s.env.insert(
            "PATH".into(),
            format!("{}/bin:{}", s.root.display(), s.env["PATH"]),
        );
    }

    /// `more` goes before the table of `db`.
    fn settings(&self, more: &str) {
        let kind = match self.kind {
            Kind::Postgres => "postgres",
            Kind::MariaDb | Kind::OracleMysql => "mysql",
            Kind::Sqlite => "sqlite",
            Kind::Redis => "redis",
        };
        self.s.settings(&format!(
            "worktree.include = ['.env']\nresources.db.type = '{kind}'\n{more}"
        ));
    }

    #[track_caller]
    fn assert_notes(&self, worktree: &str, wanted: &str) {
        assert_eq!(
            self.s.sh(&format!("notes {worktree}")),
            wanted,
            "{:?}",
            self.kind
        );
    }

    /// Also after the last `gc`, no database, file or process is left.
    #[track_caller]
    fn assert_nothing_left(&self) {
        self.s.assert_no_debris();
        assert_eq!(self.s.sh("on_server"), "");
    }
}

/// Makes a test for each kind from a function that takes a [`Project`].
macro_rules! for_every_kind {
    ($test:ident) => {
        mod $test {
            use crate::data::{Kind, Project};

            #[test]
            fn postgres() {
                super::$test(&Project::with(Kind::Postgres));
            }

            #[test]
            fn mariadb() {
                super::$test(&Project::with(Kind::MariaDb));
            }

            #[test]
            fn sqlite() {
                super::$test(&Project::with(Kind::Sqlite));
            }

            #[test]
            fn redis() {
                super::$test(&Project::with(Kind::Redis));
            }
        }
    };
}
use for_every_kind;

/// A client that stays connected to a PostgreSQL database, and has run `sql` there. It waits for more on stdin.
fn connected(s: &Sandbox, url: &str, sql: &str) -> Running {
    let name = format!("client{}", fastrand::u32(..));
    let client = s.spawn(&format!(
        "env PGAPPNAME={name} psql -q {url} -c \"{sql}\" -f - >/dev/null 2>&1"
    ));
    let is_idle = format!("application_name = '{name}' and state like 'idle%' and query <> ''");
    s.wait_until(&format!(
        "psql -At $PG/postgres -c \"select 1 from pg_stat_activity where {is_idle}\" | grep 1"
    ));
    client
}
