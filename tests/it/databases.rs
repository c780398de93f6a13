//! PostgreSQL and MariaDB, on servers of the tests' own.

use crate::crashes::at_every_step;
use crate::support::servers::{Postgres, mariadb};
use crate::support::{Sandbox, python};

fn postgres() -> (Sandbox, Postgres) {
    let mut s = Sandbox::git();
    let server = Postgres::start(&mut s);
    s.settings("worktree.include = ['.env']\nresources.db.type = 'postgres'")
        .sh("echo DATABASE_URL=$PG/app > .env");
    (s, server)
}

fn query(s: &Sandbox, name: &str, sql: &str) -> String {
    s.sh(&format!(
        "psql -qAt \"$(ramet exec {name} -- printenv DATABASE_URL)\" -c \"{sql}\" | xargs"
    ))
}

#[test]
fn postgres_copies_are_isolated_faithful_and_dropped() {
    let (s, server) = postgres();
    let long = "x".repeat(60);
    s.sh(&format!("psql $PG/app -c 'alter database app set search_path = public, extra' -c 'create role reader' -c 'grant create on database app to reader'
        ramet new {long}1
        ramet new {long}2"));
    assert_eq!(
        query(
            &s,
            &format!("{long}1"),
            "insert into notes values ('mine'); select * from notes"
        ),
        "main mine"
    );
    let properties = "select *, current_setting('search_path'), has_database_privilege('reader', current_database(), 'create') from notes";
    assert_eq!(
        query(&s, &format!("{long}2"), properties),
        "main|public, extra|t"
    );
    assert!(
        !s.sh("ramet list --json
            ramet status $W/*1
            ramet config
            cat $W/*/.env | grep /app || true")
            .contains("p%40ss")
    );

    let _session = s.spawn(&format!(
        "ramet exec {long}1 -- sh -c 'exec psql $DATABASE_URL -c \"select pg_sleep(300)\"' 2>/dev/null"
    ));
    s.wait_until(
        "psql -At $PG/postgres -c 'select query from pg_stat_activity' | grep ^select.pg_sleep",
    );
    s.says(0, "its data", &format!("ramet remove {long}1"));
    s.settings("").sh("git -C $W/*2 branch -m renamed
            rm -rf $W/*
            ramet gc --empty-trash");
    assert_eq!(server.databases(&s), [""; 0]);
}

#[test]
fn a_postgres_source_in_use_is_copied_and_never_stalled() {
    let (s, _server) = postgres();
    let _user = s.spawn(
        "psql $PG/app -c \"begin; insert into notes values ('open'); select pg_sleep(300)\" 2>/dev/null",
    );
    s.wait_until("psql -At $PG/postgres -c 'select query from pg_stat_activity' | grep ^begin");
    s.sh("psql $PG/postgres -c \"alter system set log_statement = 'ddl'\" -c 'select pg_reload_conf()'
        ramet new a");
    assert_eq!(query(&s, "a", "select * from notes"), "main");
    assert_eq!(
        s.sh("grep -o 'TEMPLATE [^ ]*' $ROOT/pg.log"),
        "TEMPLATE template0"
    );
}

#[test]
fn postgres_urls_work_as_people_write_them() {
    let (s, server) = postgres();
    let login = "admin:p%40ss%2Fw";
    let port = server.port;
    for url in [
        format!(
            "postgresql+psycopg://{login}@localhost:{port}/app?schema=public&connection_limit=5"
        ),
        format!("postgres://{login}@/app?host=$ROOT/pg&port={port}"),
        format!("postgres://{login}@127.0.0.1:{port}/app?sslmode=require"),
        format!(
            "postgres://{login}@localhost:{port}/app?sslmode=verify-full&sslrootcert=$ROOT/pg/ca.crt"
        ),
    ] {
        let url = s.sh(&format!("echo \"{url}\""));
        s.write(".env", format!("export DATABASE_URL=\"{url}\"\r\n"));
        let given = s.json("ramet new a --json")["env"]["DATABASE_URL"]
            .as_str()
            .unwrap()
            .to_owned();
        assert_eq!(
            given,
            url.replace("/app?", &format!("/{}?", server.databases(&s)[0]))
        );
        s.sh("ramet remove a\nramet gc");
    }
    s.says(1, "certificate", &format!("echo \"DATABASE_URL=postgres://{login}@localhost:{port}/app?sslmode=verify-full\" > .env
        ramet new a"));
    s.says(
        1,
        "does not exist",
        "echo DATABASE_URL=$PG/absent > .env
        ramet new a",
    );
    s.says(
        2,
        "not on this machine",
        "echo DATABASE_URL=postgres://db.invalid/app > .env
        ramet new a",
    );
    s.assert_no_debris();
}

#[test]
fn a_server_that_is_down_rolls_a_create_back_and_keeps_a_removal_on_record() {
    let (s, mut server) = postgres();
    s.sh("ramet new a");
    server.stop();
    assert!(
        !s.says(1, "cannot connect", "ramet new b")
            .stderr
            .contains("p%40ss")
    );
    s.says(
        0,
        "its data",
        "ramet status a | grep 'db: postgres, down'
        ramet remove a",
    );
    s.says(1, "cannot connect", "ramet gc");
    server.resume(&s);
    s.assert_no_debris();
    assert_eq!(server.databases(&s), [""; 0]);
}

#[test]
fn a_seed_is_built_once_for_each_content_and_collected() {
    let (s, server) = postgres();
    s.settings("resources.db = {type = 'postgres', seed = {command = 'echo built >> $ROOT/builds; psql -v ON_ERROR_STOP=1 $DATABASE_URL -f db/1.sql', inputs = ['db/*.sql']}}");
    s.sh("mkdir db
        echo 'create table t as select 1 n' > db/1.sql
        git add db
        git commit -qm db
        for n in a b c d; do ramet new $n & done
        wait");
    s.sh("sed -i s/1/2/ db/1.sql
        git commit -qam two
        ramet new e");
    assert_eq!(
        [
            query(&s, "d", "select n from t"),
            query(&s, "e", "select n from t"),
            s.sh("wc -l < $ROOT/builds")
        ],
        ["1", "2", "2"]
    );
    s.says(
        1,
        "syntax error",
        "echo nonsense > db/1.sql
        git commit -qam bad
        ramet new f",
    );
    s.sh("ramet remove a b c d
        ramet gc");
    assert_eq!(server.databases(&s).len(), 2);
    s.sh("ramet remove e
        ramet gc");
    assert_eq!(server.databases(&s), [""; 0]);
}

#[test]
fn gc_server_reclaims_only_what_a_dead_runner_let_expire() {
    let (s, server) = postgres();
    s.sh("git clone -q . ../runner
        cp .env ../runner
        cd ../runner
        export XDG_STATE_HOME=$ROOT/runner/state
        ramet new expired --ttl 0s
        ramet new live --ttl 1h
        ramet new forever
        cd ..
        rm -rf runner
        psql $PG/postgres -c 'create database ramet_mine'");
    assert!(
        s.sh("psql $PG/postgres -c '\\l+ ramet_live*'")
            .contains(r#""worktree":"live""#)
    );
    s.sh("ramet gc
        ramet gc --server --dry-run | grep 'would free the expired database ramet_expired'
        ramet gc --server");
    assert_eq!(
        server
            .databases(&s)
            .iter()
            .map(|name| name.split('_').nth(1).unwrap())
            .collect::<Vec<_>>(),
        ["forever", "live", "mine"]
    );
}

#[test]
fn no_kill_leaks_a_postgres_database() {
    let (s, server) = postgres();
    let then = || {
        s.sh("ramet new a
            ramet remove a");
        s.assert_no_debris();
        assert_eq!(server.databases(&s), [""; 0]);
    };
    at_every_step(&s, "", "ramet new a", then);
    at_every_step(&s, "ramet new a", "ramet remove a", then);
    s.settings("resources.db = {type = 'postgres', seed.command = 'true'}");
    at_every_step(&s, "", "ramet new a", then);
}

#[test]
fn a_mariadb_copy_is_faithful_while_the_source_is_being_written() {
    let mut s = Sandbox::git();
    let (_server, port) = mariadb(&mut s);
    s.write("../schema.sql", r#"use shop; set sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; create sequence ids;
        create table parent (id int auto_increment primary key, latin varchar(9), wide text charset utf8mb4, raw blob, f float, d decimal(30,10), at timestamp(3) null, day date,
            j json, e enum('é','b'), b bit(3), u uuid, g point, n int default nextval(ids), twice int as (d * 0 + 2) stored);
        create table child (parent int references parent (id), foreign key (parent) references parent (id)); create table log (m text);
        insert into parent (id, latin, wide, raw, f, d, at, day, j, e, b, u, g) values
            (0, 'é', '😀''\\', x'00ff27', 1.2345678, 12345678901234567890.0123456789, '2020-01-01 01:02:03.456', '0000-00-00', '{"a": "😀"}', 'é', 5, uuid(), point(1, 2));
        insert into parent (id) select seq from seq_1_to_3000; insert into child values (0);
        create view z as select id from parent; create view a as select count(*) n from z; create function one() returns int return 1;
        create table gone (n int); create view broken as select n from gone; drop table gone;
        create trigger logged after insert on child for each row insert into shop.log values ('shop.log');"#);
    s.settings("resources.db.type = 'mysql'").sh(&format!(
        "$SQL < ../schema.sql
        echo DATABASE_URL=mysql2://app:p%40ss@127.0.0.1:{port}/shop?pool=5 > .env"
    ));
    let _writer =
        s.spawn("$SQL shop -e \"begin; update parent set f = 0; select sleep(300)\" 2>/dev/null");
    s.wait_until("$SQL -e 'show processlist' | grep sleep.300");

    let copies = "$SQL -e \"show databases like 'ramet%'\"";
    let copy = s.sh(&format!(
        "ramet new a --ttl 0s >&2
        {copies}"
    ));
    let content = |database: &str| {
        s.sh(&format!("$SQL {database} -e 'select *, f + 0e0 from parent; select n, one(), @@collation_database from a; select * from log' | cksum"))
    };
    assert_eq!(content(&copy), content("shop"));
    assert_eq!(s.sh(&format!("$SQL {copy} -e 'insert into child values (1); select * from log; select count(*) from shop.log' | xargs")), "shop.log 0");
    s.says(
        1,
        "foreign key",
        &format!("$SQL {copy} -e 'insert into child values (-1)'"),
    );
    assert!(
        !s.sh(&format!("$SQL {copy} -e 'show create table parent'"))
            .contains("`shop`")
    );

    let _open = s.spawn(&format!("mariadb --no-defaults -h 127.0.0.1 -P {port} -uapp -pp@ss {copy} -e 'begin; select * from log; select sleep(301)' 2>/dev/null"));
    s.wait_until("$SQL -e 'show processlist' | grep sleep.301");
    s.sh("XDG_STATE_HOME=$ROOT/other ramet gc --server | grep expired
        ramet remove a
        echo \"DATABASE_URL=mysql://root@localhost/shop?socket=$ROOT/maria.sock\" > .env");
    at_every_step(&s, "", "ramet new a", || {
        assert_eq!(
            s.sh(&format!(
                "ramet new a >&2
                ramet remove a
                ramet gc >&2
                {copies}"
            )),
            ""
        )
    });
}

#[test]
fn the_example_app_runs_in_three_worktrees_on_either_database() {
    let (mut s, server) = postgres();
    s.env.insert(
        "PATH".into(),
        format!(
            "{}:{}",
            std::path::Path::new(&python()).parent().unwrap().display(),
            s.env["PATH"]
        ),
    );
    s.settings("").sh("cp -r $REPO/examples/guestbook/. .
            git add .
            git commit -qm guestbook");
    for (kind, url) in [
        ("sqlite", "sqlite:///guestbook.db"),
        ("postgres", "$PG/app"),
    ] {
        s.sh(&format!(
            "sed -i 's/^type = \"sqlite\"/type = \"{kind}\"/' .ramet/settings.toml
            echo DATABASE_URL={url} > .env
            DATABASE_URL={url} python3 app.py sign main
            ramet trust"
        ));
        let pages = ["a", "b", "c"].map(|name| {
            format!(
                "http://127.0.0.1:{}/",
                s.json(&format!("ramet new {name} --json"))["env"]["PORT"]
                    .as_str()
                    .unwrap()
            )
        });
        ureq::post(&pages[0])
            .send_form([("message", "<only in a>")])
            .unwrap();
        let shown = pages.map(|page| {
            ureq::get(page)
                .call()
                .unwrap()
                .body_mut()
                .read_to_string()
                .unwrap()
        });
        assert_eq!(
            shown.map(|page| (page.contains("<li>main"), page.contains("&lt;only in a"))),
            [(true, true), (true, false), (true, false)]
        );
        s.sh("ramet remove a b c");
    }
    s.sh("ramet gc --empty-trash");
    assert_eq!(server.databases(&s), [""; 0]);
}

#[test]
fn a_database_is_made_again_by_setup_and_dropped_after_a_change_of_password() {
    let (s, mut server) = postgres();
    s.sh(
        "psql $PG/postgres -c \"create role dev login superuser password 'a/b'\"
        sed -i 's|admin:[^@]*|dev:a/b|' .env
        ramet new a
        ramet new b",
    );
    assert!(!s.sh("ramet list --json").contains("a/b@"));
    let copy = &server.databases(&s)[0];
    s.sh(&format!(
        "psql $PG/postgres -c 'drop database {copy}'
        ramet setup a"
    ));
    assert_eq!(
        s.sh(&format!("psql -At $PG/{copy} -c 'select * from notes'")),
        "main"
    );
    s.sh("psql $PG/postgres -c \"alter role dev password 'new'\"
        sed -i 's|a/b|new|' .env
        ramet remove a
        ramet gc");
    assert_eq!(server.databases(&s).len(), 1);
    server.stop();
    s.says(
        0,
        "is now yours to release",
        "ramet remove b
        fails ramet gc --empty-trash
        ramet forget b",
    );
    s.assert_no_debris();
}

#[test]
fn a_dump_by_an_ordinary_role_keeps_its_grants_and_comments() {
    let (s, _server) = postgres();
    s.sh("psql $PG/postgres -c \"create role dev login createdb password 'pw'\" -c 'create role reader' -c 'create database own owner dev'
        sed -i 's|admin:[^@]*|dev:pw|; s|/app$|/own|' .env
        . ./.env
        psql $DATABASE_URL -c \"create table t (); comment on table t is 'kept'; grant select on t to reader\"
        psql $PG/own -c 'create extension citext'");
    let _user = s.spawn("psql $PG/own -c 'select pg_sleep(300)' 2>/dev/null");
    s.wait_until(
        "psql -At $PG/postgres -c 'select query from pg_stat_activity' | grep ^select.pg_sleep",
    );
    s.sh("ramet new a");
    assert_eq!(
        query(
            &s,
            "a",
            "select obj_description('t'::regclass), has_table_privilege('reader', 't', 'select')"
        ),
        "kept|t"
    );
}

#[test]
fn a_statement_that_never_ends_yields_to_the_timeout_and_to_a_signal() {
    let (s, _server) = postgres();
    let database = "resources.db = {type = 'postgres'";
    s.settings(&format!("{database}, timeout = 4}}"));
    s.sh("ramet new a");
    let _blocker = s.spawn(
        "psql -q $PG/postgres -c 'begin; lock pg_database in share mode; select pg_sleep(600)'",
    );
    let has_backend = |state: &str| {
        format!(
            "psql -At $PG/postgres -c \"select 1 from pg_stat_activity where {state}\" | grep 1"
        )
    };
    s.wait_until(&has_backend("wait_event = 'PgSleep'"));
    s.says(1, "has not finished within 4s", "ramet remove a\nramet gc");
    s.says(1, "has not finished within 4s", "ramet new b");

    let mut creating = s.spawn("ramet new c 2>$ROOT/said");
    s.wait_until(&has_backend(
        "query like 'CREATE DATABASE %ramet_c_%' and wait_event_type = 'Lock'",
    ));
    creating.signal("TERM");
    assert_eq!(creating.0.wait().unwrap().code(), Some(143));
}
