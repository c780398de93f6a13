//! A database from a spare equals a cold copy at that moment.

use std::io::Write;

use super::{Kind, Project, connected};
use crate::support::servers::Postgres;
use crate::support::{Sandbox, eventually};

const SCHEMA: &str = r#"
    create type mood as enum ('up', 'down');
    create table parent (id serial primary key, name text, moods mood[], at timestamptz default now(), f float8, twice int generated always as (id * 2) stored);
    create table child (id int generated always as identity, parent int references parent on delete cascade);
    comment on constraint child_parent_fkey on child is 'kept';
    create schema "Odd name"; create table "Odd name"."a""b" ("c d" text);
    create table parted (n int references parent) partition by range (n);
    create table low partition of parted for values from (0) to (3); create table high partition of parted default;
    create table log (what text); create unlogged table cache (n int); create sequence free;
    create function logged() returns trigger language plpgsql as $$ begin insert into public.log values (tg_op); return null; end $$;
    create trigger logged after insert or delete on child for each row execute function logged();
    insert into parent (name, f) select g, 1.0 / g from generate_series(1, 20) g;
    insert into child (parent) select g from generate_series(5, 20) g;"#;

/// Changes that a spare can catch up with.
const WRITES: [&str; 11] = [
    "insert into parent (name, moods) values (E'tab\\there', '{up}')",
    "update parent set f = f / 3 where id = 7",
    "delete from parent where id = (select max(parent) from child)",
    "insert into child (parent) values (5)",
    "truncate log",
    "insert into parted values (1), (4)",
    "insert into \"Odd name\".\"a\"\"b\" values (null), ('')",
    "select nextval('free')",
    "select setval('free', 77, false)",
    "insert into cache values (1)",
    "vacuum full parent",
];

/// All that a database holds, with its rows in any order.
fn dump(s: &Sandbox, database: &str) -> String {
    s.sh(&format!(
        "$PG_BIN/pg_dump $PG/{database} | grep -v '^.\\(un\\)\\?restrict' | sort"
    ))
}

fn oid_of(s: &Sandbox, pattern: &str) -> String {
    s.sh(&format!(
        "psql -At $PG/postgres -c \"select oid from pg_database where datname like '{pattern}'\""
    ))
}

/// Makes `a` from a warm spare after `change`, and returns whether that very spare was used.
fn is_claimed_after(s: &Sandbox, change: impl FnOnce()) -> bool {
    s.sh("ramet warm");
    let spare = oid_of(s, "ramet_spare%");
    change();
    s.sh("ramet new a");
    let own = s.own("a", "db");
    assert_eq!(dump(s, &own), dump(s, "app"));
    let is_claimed = oid_of(s, &own) == spare;
    s.sh("ramet remove a");
    is_claimed
}

fn run(s: &Sandbox, sql: &str) {
    s.write("../step.sql", sql);
    s.sh(". ./.env
        psql -v ON_ERROR_STOP=1 $DATABASE_URL -f ../step.sql");
}

fn project(start: fn(&mut Sandbox) -> Postgres) -> (Sandbox, Postgres) {
    let mut s = Sandbox::git();
    let server = start(&mut s);
    s.settings("worktree = {include = ['.env'], spares = 0}\nresources.db.type = 'postgres'");
    s.sh("echo DATABASE_URL=$PG/app > .env");
    (s, server)
}

/// The writes come from sessions that have gone, and from one that stays and has not reported them yet.
fn random_writes_arrive(s: &Sandbox, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut writes = WRITES.repeat(2);
    random.shuffle(&mut writes);
    let mut client = connected(s, "$PG/app", "select 1");
    for (round, some) in writes.chunks(4).enumerate() {
        let sql = some.join(";\n") + ";\n";
        let is_claimed = is_claimed_after(s, || {
            if round % 2 == 0 {
                return run(s, &sql);
            }
            let done = s.root.join(format!("done{round}"));
            writeln!(
                client.0.stdin.as_mut().unwrap(),
                "{sql}\\! touch {}",
                done.display()
            )
            .unwrap();
            eventually("the client has written", || done.exists());
        });
        assert!(is_claimed, "{sql}");
    }
}

#[test]
fn rows_and_sequences_catch_up() {
    let (s, _server) = project(Postgres::start);
    run(&s, SCHEMA);
    assert!(is_claimed_after(&s, || {}));
    random_writes_arrive(&s, 1);
}

#[test]
fn they_do_so_on_the_newest_server_too() {
    let (s, _server) = project(Postgres::start_newest);
    run(&s, SCHEMA);
    let _client = connected(&s, "$PG/app", "select 1");
    random_writes_arrive(&s, 2);
}

#[test]
fn and_for_a_role_that_is_no_superuser() {
    let (s, _server) = project(Postgres::start);
    s.sh("psql $PG/postgres -c \"create role dev login createdb password 'pw'\" -c 'drop database app' -c 'create database app owner dev'
        sed -i 's|admin:[^@]*|dev:pw|' .env");
    run(&s, SCHEMA);
    random_writes_arrive(&s, 3);
}

#[test]
fn what_cannot_be_proven_or_caught_up_is_copied() {
    let (s, mut server) = project(Postgres::start);
    run(&s, SCHEMA);
    for change in [
        "alter table log add n int",
        "create or replace function logged() returns trigger language plpgsql as $$ begin return null; end $$",
        "alter type mood add value 'flat'",
        "grant select on parent to public",
        "alter sequence free increment 5",
        "select lo_from_bytea(4711, 'x')",
        "select lo_put(4711, 0, 'y')",
        "alter table child enable always trigger logged",
        "insert into child (parent) values (5)",
    ] {
        assert!(!is_claimed_after(&s, || run(&s, change)), "{change}");
    }

    // Each of these clears the server's counts.
    let write = "update parent set name = name || 'x' where id = 1";
    assert!(is_claimed_after(&s, || run(
        &s,
        &format!("{write}; select pg_stat_force_next_flush(); select pg_stat_reset();")
    )));
    run(&s, "select pg_stat_reset()");
    assert!(is_claimed_after(&s, || {
        run(&s, write);
        server.crash(&s);
    }));
    assert!(!is_claimed_after(&s, || {
        s.sh("spare=$(psql -At $PG/postgres -c \"select datname from pg_database where datname like 'ramet_spare%'\")
            psql $PG/postgres -c \"alter database $spare allow_connections true\"
            psql $PG/$spare -c 'delete from notes'");
    }));
    s.sh("ramet warm 0");
    s.assert_no_debris();
    assert_eq!(server.databases(&s), [""; 0]);
}

#[test]
fn of_a_large_table_only_the_changed_rows_are_brought() {
    let (s, _server) = project(Postgres::start);
    run(&s, "create table large (id int generated always as identity, part int default 0, name text unique, primary key (id, part));
        insert into large (name) select md5(g::text) from generate_series(1, 40000) g;
        create table events as select name, repeat(name, 3) as more from large");
    // This one commits only after the spare is made, with an older number than those that came between.
    let mut slow = connected(
        &s,
        "$PG/app",
        "begin; update large set name = 'slow' where id = 9",
    );
    run(&s, "update large set name = 'quick' where id = 10");
    assert!(is_claimed_after(&s, || {
        slow.0.stdin.take().unwrap().write_all(b"commit;").unwrap();
        assert_eq!(slow.wait(), Some(0));
    }));
    for change in [
        "insert into large (name) values ('new'); insert into events values ('new', null)",
        "delete from large where id < 5; insert into large (name) select 'in place ' || g from generate_series(1, 4) g",
        "update large set part = 1 where id = 20",
        "update large set name = 'was slow' where id = 9; update large set name = 'slow' where id = 11",
    ] {
        assert!(is_claimed_after(&s, || run(&s, change)), "{change}");
    }
    for change in [
        "update events set more = '' where name = 'new'",
        "update large set name = name || 'x'",
    ] {
        assert!(!is_claimed_after(&s, || run(&s, change)), "{change}");
    }
}

#[test]
fn materialized_views_keep_their_rows_however_the_copy_is_made() {
    let (s, _server) = project(Postgres::start);
    run(
        &s,
        "create materialized view total as select count(*) from notes;
        create view plain as table total;
        create materialized view a_report as table plain;
        create materialized view stale as select count(*) from notes;
        create unique index on stale (count)",
    );
    let change = "insert into notes values ('more'); refresh materialized view total; refresh materialized view a_report";
    let shown = "ramet db shell a -- -Atc 'table a_report' -c 'table stale' | xargs";
    s.sh("ramet warm");
    run(&s, change);
    s.sh("ramet new a");
    assert_eq!(s.sh(shown), "2 1");
    s.sh("ramet remove a");

    // With a client on the source, a cold copy is a dump.
    let _client = connected(&s, "$PG/app", "select 1");
    assert!(is_claimed_after(&s, || run(&s, change)));
    s.sh("ramet warm");
    run(&s, change);
    s.sh("ramet new a");
    assert_eq!(s.sh(shown), "4 1");

    let own = s.own("a", "db");
    let _at_work = connected(&s, &format!("$PG/{own}"), "begin");
    s.sh("ramet warm 0
        ramet db snapshot a
        ramet db rollback a");
    assert_eq!(s.sh(shown), "4 1");
    s.sh("ramet db shell a -- -c 'refresh materialized view concurrently stale'");
    assert_eq!(s.sh(shown), "4 4");
}

#[test]
fn a_commit_within_one_long_query_string_is_seen() {
    let (s, _server) = project(Postgres::start);
    let batch = "do \\$\\$ begin while not exists (select from pg_database where datname = 'go') loop perform pg_sleep(0.01); end loop; end \\$\\$;
        insert into notes values ('late'); commit; select pg_sleep(300)";
    let _writer = s.spawn(&format!("psql $PG/app -c \"{batch}\" &>/dev/null"));
    s.wait_until("psql -At $PG/postgres -c \"select 1 from pg_stat_activity where wait_event = 'PgSleep'\" | grep 1");
    is_claimed_after(&s, || {
        s.sh("psql $PG/postgres -c 'create database go'");
        s.wait_until("psql $PG/app -c 'table notes' | grep late");
    });
}

#[test]
fn a_snapshot_from_a_spare_ends_no_connection() {
    let project = Project::with(Kind::Postgres);
    project.settings("worktree.spares = 1");
    let s = &project.s;
    let _mains = connected(s, "$PG/app", "select 1");
    s.sh("ramet warm
        ramet new a
        note a one
        psql $PG/app -c \"insert into notes values ('later')\"
        ramet warm");
    let spare = oid_of(s, "ramet_spare%");
    let _own = connected(
        s,
        &format!("$PG/{}", s.own("a", "db")),
        "insert into notes values ('two')",
    );
    assert_eq!(
        s.says(0, "Saved", "ramet db snapshot a")
            .stderr
            .lines()
            .count(),
        1
    );
    assert_eq!(oid_of(s, "ramet_a_%\\_s%"), spare);
    s.sh("note a three
        ramet db rollback a
        ramet warm
        ramet new b --from a
        ramet new c");
    for (worktree, notes) in [
        ("a", "main one two"),
        ("b", "main one two"),
        ("c", "main later"),
    ] {
        project.assert_notes(worktree, notes);
    }
}

#[test]
fn a_seed_has_spares_too() {
    let project = Project::with(Kind::Postgres);
    project.settings(
        "resources.db.seed = {command = 'psql $DATABASE_URL -f seed.sql', inputs = ['seed.sql']}",
    );
    let s = &project.s;
    s.commit(&[("seed.sql", "create table notes as select 'seeded' as text;")]);
    assert_eq!(s.json("ramet warm --json")["databases"], 1);
    let spare = oid_of(s, "ramet_spare%");
    s.sh("ramet gc
        ramet new a");
    assert_eq!(oid_of(s, &s.own("a", "db")), spare);
    project.assert_notes("a", "seeded");

    s.commit(&[("seed.sql", "create table notes as select 'newer' as text;")]);
    s.sh("ramet warm
        ramet new b");
    project.assert_notes("b", "newer");
    s.sh("ramet remove a b
        ramet warm 0");
    project.assert_nothing_left();
}

#[test]
fn many_at_once_each_get_their_own() {
    let project = Project::with(Kind::Postgres);
    project.settings("worktree.spares = 2");
    let s = &project.s;
    let _mains = connected(s, "$PG/app", "select 1");
    s.sh("ramet warm
        printf '%s\\n' a b c d e | xargs -P 5 -I @ sh -c 'ramet new @ && note @ @'");
    for name in ["a", "b", "c", "d", "e"] {
        project.assert_notes(name, &format!("main {name}"));
    }
    s.sh("ramet warm");
    assert_eq!(s.sh("on_server | grep -c -e _spare_ -e _master_"), "3");
    assert!(s.json("ramet doctor --json")["spareDataBytes"].as_u64() > Some(15 << 20));
}

#[test]
fn a_mariadb_spare_catches_up_with_anything_and_is_not_trusted() {
    let project = Project::with(Kind::MariaDb);
    let s = &project.s;
    s.sh("$SQL shop -e 'create sequence ids; create table t (id int primary key default nextval(ids), n int auto_increment unique); create table child (t int references t (id)); create table gone (x int); create table log (x int)'");
    let content = |database: &str| {
        s.sh(&format!("mariadb-dump --no-defaults --socket=$ROOT/maria.sock -uroot --compact --routines --events {database} | sed -E 's/{database}/NAME/g; s/DEFINER=[^ ]* ?//; /ramet_owner|BEGIN END|COMMENT|^.*50003 SET|^DELIMITER|^;;/d'"))
    };
    for change in [
        "$SQL shop -e 'insert into t () values (); insert into child select id from t'",
        "$SQL shop -e 'alter table t add more text; drop table gone; create table added (x int)'",
        "$SQL shop -e 'create trigger logged after insert on child for each row insert into log values (1)'",
        "$SQL $(on_server | grep _spare_) -e \"update notes set text = 'edited'\"",
    ] {
        s.sh(&format!("ramet warm\n{change}"));
        s.says(0, "spare renamed", "ramet -v new a");
        assert_eq!(content(&s.own("a", "db")), content("shop"), "{change}");
        s.sh("ramet remove a");
    }
    s.sh("ramet warm 0");
    project.assert_nothing_left();
}

#[test]
fn an_sqlite_spare_is_used_only_while_its_source_is_unchanged() {
    let project = Project::with(Kind::Sqlite);
    let s = &project.s;
    s.sh("sqlite3 app.db 'create table ballast as select zeroblob(5000000)'");
    let warm = || s.sh("ramet warm\nstat -c %i $STATE/projects/*/spare-databases/sqlite/*");
    let spare = warm();
    assert_eq!(s.sh("stat -c %i $(ramet new a)/app.db"), spare);
    warm();
    s.sh(
        "fails sqlite3 app.db \"insert into notes values ('logged')\" '.shell kill -9 $PPID'
        ramet new b",
    );
    project.assert_notes("b", "main logged");
    s.sh("ramet remove a b
        ramet warm 0");
    project.assert_nothing_left();
}
