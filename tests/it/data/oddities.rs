//! What few databases have, and a copy must get right all the same.

use super::{Kind, Project, connected};

const ODD_TABLES: &str = "set sql_mode = 'ALLOW_INVALID_DATES';
    create table votes (id int auto_increment primary key, vote enum('👍', '👎'), face varchar(4) default '😀', day date) charset utf8mb4 collate utf8mb4_bin;
    insert into votes (vote, day) values ('👍', '2020-02-30'), ('👎', null), ('no such', null), ('👍', null);
    delete from votes where id = 4;
    create table marks (vote int, raw varbinary(4) default x'ff00fe', foreign key (vote) references votes (id));
    create table prices (n int) with system versioning;
    create table costs (n int, since timestamp(6) as row start, until timestamp(6) as row end, period for system_time (since, until)) with system versioning;
    insert into prices values (1); update prices set n = 2;
    insert into costs (n) values (1); update costs set n = 2;
    set time_zone = '+09:00';
    create event nightly on schedule every 1 day starts '2037-01-01 03:00:00' do delete from marks;";

#[test]
fn odd_mariadb_tables_are_exact_in_a_copy_and_after_a_rollback() {
    let project = Project::with(Kind::MariaDb);
    let s = &project.s;
    s.write("../odd.sql", ODD_TABLES);
    s.write("../look.sql", "select vote + 0, hex(vote), day from votes;
        select hex(default(face)) from votes;
        select auto_increment from information_schema.tables where table_schema = database() and table_name = 'votes';
        show create table marks;
        select *, row_start, row_end from prices for system_time all order by n;
        select * from costs for system_time all order by n;
        select time_zone, starts, @@collation_database from information_schema.events where event_schema = database();");
    let look = |database: &str| s.sh(&format!("$SQL {database} < ../look.sql | cat -v"));
    s.sh("$SQL shop < ../odd.sql
        ramet new a");
    let own = s.own("a", "db");
    assert_eq!(look(&own), look("shop"));

    s.sh(&format!(
        "ramet db snapshot a
        $SQL {own} -e 'update prices set n = 3; alter database collate utf8mb4_bin'
        ramet db rollback a"
    ));
    assert_eq!(look(&own), look("shop"));

    s.sh("ramet new b
        ramet db shell b -- -e 'insert into prices values (5); delete from prices where n = 5'
        ramet remove b
        ramet gc
        ramet restore b");
    assert_eq!(
        s.sh("ramet db shell b -- -Ne 'select max(n) from prices for system_time all'"),
        "5"
    );
}

#[test]
fn a_table_whose_rows_lie_elsewhere_is_refused() {
    let project = Project::with(Kind::MariaDb);
    project.s.sh("$SQL shop -e 'create table part (n int) engine MyISAM; create table whole (n int) engine MERGE union (part)'");
    project.s.says(1, "keeps the rows elsewhere", "ramet new a");
    project.assert_nothing_left();
}

#[test]
fn doctor_finds_rights_that_are_missing() {
    let project = Project::with(Kind::MariaDb);
    project.s.sh(r"ramet doctor
        $SQL -e 'revoke all on `ramet\_%`.* from app@localhost'");
    project.s.says(1, "all privileges on", "ramet doctor >&2");

    let project = Project::with(Kind::Postgres);
    project.s.sh(
        "psql $PG/app -c \"create role plain login createdb password 'x'\"
        echo DATABASE_URL=postgres://plain:x@${PG#*@}/app > .env",
    );
    project.s.says(1, "may not read", "ramet doctor >&2");
}

#[test]
fn a_derived_template_goes_with_the_copy() {
    let project = Project::with(Kind::Postgres);
    project.s.sh("ramet new a");
    let own = project.s.own("a", "db");
    project.s.sh(&format!(
        "psql $PG/postgres -c 'create database {own}_base is_template true'
        ramet remove a"
    ));
    project.assert_nothing_left();
}

#[test]
fn a_source_that_lets_nobody_in_keeps_its_sessions() {
    let project = Project::with(Kind::Postgres);
    let s = &project.s;
    let _client = connected(s, "$PG/app", "begin");
    s.sh(
        "psql $PG/postgres -c 'alter database app allow_connections false'
        fails ramet new a
        psql -At $PG/postgres -c \"select 1 from pg_stat_activity where datname = 'app'\" | grep 1",
    );
}

#[test]
fn an_sqlite_rollback_mends_any_file_but_never_writes_to_the_source() {
    let project = Project::with(Kind::Sqlite);
    let s = &project.s;
    s.sh("sqlite3 app.db '.dbconfig no_ckpt_on_close on' \"insert into notes values ('logged')\"");
    let source = s.sh("cksum app.db app.db-wal");
    s.sh("ramet new a
        ramet db snapshot a");
    for harm in [
        "echo not-a-database-at-all | dd of=$W/a/app.db conv=notrunc",
        "sqlite3 $W/a/app.db 'pragma journal_mode = delete; pragma page_size = 8192; vacuum; pragma journal_mode = wal'",
    ] {
        s.sh(harm);
        s.sh("ramet db rollback a");
        project.assert_notes("a", "main logged");
    }
    s.sh("ln -sf $P/app.db $W/a/app.db");
    s.says(1, "main checkout's own database", "ramet db rollback a");
    s.sh("ramet remove a");
    assert_eq!(s.sh("cksum app.db app.db-wal"), source);
}

#[test]
fn a_redis_with_only_a_function_is_kept() {
    let project = Project::with(Kind::Redis);
    project.s.sh(r#"ramet new a
        ramet db shell a -- function load $'#!lua name=own\nredis.register_function("one", function() return 1 end)'
        ramet remove a
        ramet gc
        ramet restore a"#);
    assert_eq!(project.s.sh("ramet db shell a -- fcall one 0"), "1");
    project.s.sh("ramet remove a");
    project.assert_nothing_left();
}

#[test]
fn a_broken_view_outlasts_a_rollback_and_its_undoing() {
    for kind in [Kind::MariaDb, Kind::OracleMysql] {
        let project = Project::with(kind);
        let s = &project.s;
        let sql = |text: &str| s.sh(&format!("ramet db shell a -- -Ne \"{text}\""));
        s.sh("ramet new a
            ramet db snapshot a");
        sql("create view mine as select text from notes; rename table notes to renamed");
        s.sh("ramet db rollback a
            ramet db rollback a --to undo-1");
        let procedure = sql(
            "select routine_name from information_schema.routines where routine_schema = database() and routine_name like 'ramet_view%'",
        );
        sql(&format!(
            "rename table renamed to notes; call {procedure}()"
        ));
        assert_eq!(sql("select * from mine"), "main");
    }
}
