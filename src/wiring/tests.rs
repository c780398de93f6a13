//! Every spelling of a thing follows, and nothing that only looks like one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::*;
use crate::Vars;

const LOOPBACK: [&str; 6] = [
    "localhost",
    "127.0.0.1",
    "[::1]",
    "0.0.0.0",
    "LOCALHOST",
    "app.localhost",
];
const ELSEWHERE: [&str; 5] = [
    "db.example.com",
    "10.0.0.7",
    "postgres",
    "localhost.example.com",
    "notlocalhost",
];

/// The main checkout has the databases `shop` on PostgreSQL and `store` on MySQL, a Redis, and port 3000.
fn wiring(root: &Path, is_made: bool) -> Wiring {
    let wire = |resource: &str, category: Category, source: &str, own: &str| Wire {
        resource: resource.into(),
        sources: vec![category.own(source).thing],
        own: is_made.then(|| category.own(own)),
    };
    let postgres = Category::Database(System::Postgres);
    let mysql = Category::Database(System::MySql);
    Wiring {
        wires: vec![
            wire(
                "db",
                postgres,
                "postgres://localhost/shop",
                "postgres://localhost/copy",
            ),
            wire(
                "my",
                mysql,
                "mysql://localhost/store",
                "mysql://localhost/twin",
            ),
            wire(
                "redis",
                Category::Redis,
                "redis://localhost",
                "redis://127.0.0.1:26379",
            ),
            wire("web", Category::Port, "3000", "23456"),
        ],
        project: root.join("app"),
        worktree: root.into(),
        other_checkouts: Vec::new(),
        shared: Shared::default(),
    }
}

/// Wires one `.env` in `root`, and returns its new text.
fn rewritten(root: &Path, text: &str, is_made: bool, state: &mut WiringState) -> String {
    let file = PathBuf::from(".env");
    std::fs::write(root.join(&file), text).unwrap();
    state.files.insert(file.clone());
    let rewrite = Rewrite {
        wiring: &wiring(root, is_made),
        assignments: Vec::new(),
        ambient: Vars::new(),
        placed: &BTreeSet::from([file.clone()]),
        ignored: &|_| Ok(BTreeSet::new()),
        can_hide: &|_| false,
    };
    let mut files = rewrite.run(state).unwrap().files;
    files
        .remove(&file)
        .map_or(text.into(), |bytes| String::from_utf8(bytes).unwrap())
}

/// Lines of a dotenv file, with `«old»` for what is to follow.
struct Generator(fastrand::Rng);

impl Generator {
    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.0.usize(..choices.len())].into()
    }

    fn assignment(&mut self, name: &str, value: &str) -> String {
        let needs_quotes = value.contains([' ', '#']);
        let quotes: &[&str] = if needs_quotes {
            &["\"", "'"]
        } else {
            &["", "", "\"", "'"]
        };
        let quote = self.pick(quotes);
        let start = self.pick(&["", "", "export ", "  "]);
        let equals = self.pick(&["=", "=", " = "]);
        let end = self.pick(&["", "", " # localhost:3000/shop"]);
        format!("{start}{name}{equals}{quote}{value}{quote}{end}\n")
    }

    /// One way to name a PostgreSQL database.
    fn postgres(&mut self, host: &str, port: &str, name: &str) -> String {
        let scheme = self.pick(&[
            "postgres",
            "postgresql",
            "postgresql+asyncpg",
            "db+postgresql",
            "jdbc:postgresql",
            "postgis",
        ]);
        let user = self.pick(&["", "shop@", "shop:shop@", "me:p%40ss@", "me:a/b,c@"]);
        let query = self.pick(&["", "?schema=shop", "?sslmode=disable&pool=5"]);
        let stated_port = if port == "5432" && self.0.bool() {
            String::new()
        } else {
            format!(":{port}")
        };
        let bare_host = host.trim_matches(['[', ']']);
        let (stem, last) = match self.0.usize(..5) {
            0 => ("DB_", "DATABASE"),
            1 => ("DATABASE_", "NAME"),
            2 => ("POSTGRES_", "DB"),
            3 => ("PG", "DATABASE"),
            _ => ("APP_DB_", "NAME"),
        };
        match self.0.usize(..6) {
            0 => self.assignment(
                "DSN",
                &format!("host={bare_host} user=shop port={port} dbname={name}"),
            ),
            1 => self.assignment(
                "DSN",
                &format!("Host={bare_host};Port={port};Database={name};Username=shop"),
            ),
            2 => [
                self.assignment(&format!("{stem}{last}"), name),
                self.assignment(&format!("{stem}HOST"), bare_host),
                self.assignment(&format!("{stem}PORT"), port),
                self.assignment(&format!("{stem}USER"), "shop"),
            ]
            .concat(),
            _ => self.assignment(
                "ANY_NAME",
                &format!("{scheme}://{user}{host}{stated_port}/{name}{query}"),
            ),
        }
    }

    /// One way to name a port.
    fn port(&mut self, host: &str, port: &str) -> String {
        let value = self.pick(&[
            "http://@/",
            "ws://@/socket?x=3000",
            "https://other.example:3000,http://@",
            "[\"http://@\",\"http://other.example\"]",
            "@ other.example",
            "https://login.example/?next=http://@/done",
        ]);
        let value = value.replace('@', &format!("{host}:{port}"));
        match value.contains('"') {
            true => format!("ORIGINS={value}\n"),
            false => self.assignment("ORIGINS", &value),
        }
    }

    fn follower(&mut self) -> String {
        let host = self.pick(&LOOPBACK);
        let redis_host = self.pick(&["localhost", "127.0.0.1", "[::1]"]);
        let logical = self.pick(&["", "/0", "/15?timeout=3"]);
        match self.0.usize(..8) {
            0 => self.port(&host, "«3000»"),
            1 => self.assignment("WEB_PORT", "«3000»"),
            2 => self.assignment("BROKER", &format!("redis://{redis_host}:«6379»{logical}")),
            3 => self.assignment("MY", &format!("mysql2://root@{host}:3306/«store»?pool=5")),
            4 => self.assignment(
                "GO",
                &format!("root:x@tcp({host}:3306)/«store»?parseTime=true"),
            ),
            _ => self.postgres(&host, "5432", "«shop»"),
        }
    }

    fn lookalike(&mut self) -> String {
        let here = self.pick(&LOOPBACK);
        let elsewhere = self.pick(&ELSEWHERE);
        let other_name = self.pick(&["shop_test", "myshop", "Shop", "store"]);
        let other_port = self.pick(&["30000", "300", "3001"]);
        let plain = self.pick(&[
            "APP_NAME=shop",
            "DB_TABLE_NAME=shop",
            "TIMEOUT=3000",
            "SUPPORT=3000",
            "MONGO_DB_NAME=shop",
            "URL=mongodb://localhost/shop",
            "URL=http://localhost/shop",
            "URL=mysql://localhost/shop",
            "URL=redis://cache.example:6379/0",
            "URL=redis://localhost:6380",
            "MAP=3000:3000",
            "SMTP_HOST=mail.example\nSMTP_PORT=3000",
            "# URL=postgres://localhost/shop",
            "DB_CONNECTION=mysql\nDB_HOST=localhost\nDB_DATABASE=shop",
            "URL=http://localhost:3000@other.example",
        ]);
        match self.0.usize(..7) {
            0 => self.postgres(&elsewhere, "5432", "shop"),
            1 => self.postgres(&here, "5433", "shop"),
            2 => self.postgres(&here, "5432", &other_name),
            3 => self.port(&elsewhere, "3000"),
            4 => self.port(&here, &other_port),
            _ => plain + "\n",
        }
    }
}

#[test]
fn every_spelling_follows_and_every_lookalike_stays() {
    let root = tempfile::tempdir().unwrap();
    let mut generator = Generator(fastrand::Rng::with_seed(13));
    for _ in 0..1500 {
        let lines = if generator.0.bool() {
            generator.follower()
        } else {
            generator.lookalike()
        };
        let newline = generator.pick(&["\n", "\r\n"]);
        let pattern = format!("{}A=1\n{lines}Z=$A", generator.pick(&["", "\u{feff}"]))
            .replace('\n', &newline);
        let before = pattern.replace(['«', '»'], "");
        let after = pattern
            .replace("«shop»", "copy")
            .replace("«store»", "twin")
            .replace("«6379»", "26379")
            .replace("«3000»", "23456");

        let mut state = WiringState::default();
        assert_eq!(rewritten(root.path(), &before, true, &mut state), after);
        assert_eq!(
            rewritten(root.path(), &after, true, &mut state),
            after,
            "a second time"
        );
        let withheld = rewritten(root.path(), &before, false, &mut state);
        assert_eq!(withheld == before, after == before, "{withheld}");
        assert_eq!(
            rewritten(root.path(), &withheld, true, &mut state),
            after,
            "after a setup that came later"
        );
    }
}

#[test]
fn a_value_keeps_its_variables_and_its_password() {
    let root = tempfile::tempdir().unwrap();
    let cases = [
        (
            "DB_NAME=shop\nPW='a$b'\nURL=postgres://u:${PW}@localhost/${DB_NAME}\n",
            "DB_NAME=copy\nPW='a$b'\nURL=postgres://u:${PW}@localhost/${DB_NAME}\n",
        ),
        (
            "APP=shop\nURL=\"postgres://u:p\\$w@localhost/${APP}\"\nTEST=postgres://localhost/${APP}_test\n",
            "APP=shop\nURL=\"postgres://u:p\\$w@localhost/copy\"\nTEST=postgres://localhost/${APP}_test\n",
        ),
        (
            "PORT=3000\nURL=http://localhost:$PORT\n",
            "PORT=23456\nURL=http://localhost:$PORT\n",
        ),
        (
            "URL=${UNSET:-postgres:///shop}",
            "URL=${UNSET:-postgres:///copy}",
        ),
        (
            "URL=postgres://%2Frun%2Fpostgresql/shop",
            "URL=postgres://%2Frun%2Fpostgresql/copy",
        ),
        (
            "DSN='pgsql:host=localhost;dbname=shop'",
            "DSN='pgsql:host=localhost;dbname=copy'",
        ),
        (
            "URL=rediss://:secret@localhost/2",
            "URL=redis://localhost:26379/2",
        ),
        (
            "REDIS_HOST=127.0.0.1\nREDIS_PASSWORD=secret\nREDIS_DB=3\n",
            "REDIS_HOST=127.0.0.1\nREDIS_PASSWORD=\nREDIS_DB=3\nREDIS_PORT=26379\n",
        ),
        (
            "DB_HOST=localhost\nDB_NAME=other\nDB_NAME_TEST=shop\n",
            "DB_HOST=localhost\nDB_NAME=other\nDB_NAME_TEST=copy\n",
        ),
        (
            "NEXT=x?to=http%3A%2F%2Flocalhost%3A3000%2F",
            "NEXT=x?to=http%3A%2F%2Flocalhost%3A23456%2F",
        ),
    ];
    for (before, after) in cases {
        assert_eq!(
            rewritten(root.path(), before, true, &mut WiringState::default()),
            after
        );
    }
}
