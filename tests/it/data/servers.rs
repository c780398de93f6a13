//! Servers as users have them: of another version than the client, without a client, behind a pooler.

use super::{Kind, Project, connected};
use crate::support::Sandbox;
use crate::support::servers::{Postgres, newest_postgres};

const AS_DEV: &str = "psql $PG/postgres -c \"create role dev login createdb password 'pw'\" -c 'alter database app owner to dev'
    psql $PG/app -c 'alter table notes owner to dev'
    sed -i 's|admin:[^@]*|dev:pw|' .env";
const WITHOUT_CLIENTS: &str = "mkdir -p ../few
    ln -sf $(command -v git ramet) ../few
    export PATH=$ROOT/few";

fn project(start: fn(&mut Sandbox) -> Postgres) -> (Sandbox, Postgres) {
    let mut s = Sandbox::git();
    let server = start(&mut s);
    s.settings("worktree.include = ['.env']\nresources.db.type = 'postgres'");
    s.sh("echo DATABASE_URL=$PG/app > .env");
    (s, server)
}

#[track_caller]
fn assert_copied(s: &Sandbox, worktree: &str) {
    assert_eq!(
        s.sh(&format!("ramet db shell {worktree} -- -Atc 'table notes'")),
        "main"
    );
}

#[test]
fn a_newer_server_that_is_in_use_needs_no_client() {
    let (s, _server) = project(Postgres::start_newest);
    let _client = connected(&s, "$PG/app", "select 1");
    s.sh(&format!(
        "ramet new a\n{WITHOUT_CLIENTS}\nramet new b\nramet doctor"
    ));
    assert_copied(&s, "a");
    assert_copied(&s, "b");
    s.sh("fails grep -F 'p@ss' $ROOT/pg.log");

    s.sh(AS_DEV);
    s.says(
        1,
        "pg_dump 18 or later, and this machine has none",
        &format!("{WITHOUT_CLIENTS}\nramet new c"),
    );
    assert!(
        s.run(&format!("{WITHOUT_CLIENTS}\nramet doctor"))
            .stdout
            .contains("client tools")
    );
}

#[test]
fn a_newer_client_copies_on_an_older_server() {
    let (s, _server) = project(Postgres::start);
    let _client = connected(&s, "$PG/app", "select 1");
    let newest = newest_postgres();
    s.sh(&format!(
        "PATH={newest}:$PATH ramet new a\n{AS_DEV}\nPATH={newest}:$PATH ramet new b"
    ));
    assert_copied(&s, "a");
    assert_copied(&s, "b");
}

#[test]
fn the_newest_server_clones_files() {
    let (s, _server) = project(Postgres::start_newest);
    s.sh(
        "psql $PG/app -c 'create table ballast as select generate_series(1, 1300000)'
        psql $PG/postgres -c \"alter system set log_statement = 'all'\" -c 'select pg_reload_conf()'
        ramet new a
        grep 'SET file_copy_method = clone' $ROOT/pg.log
        grep 'STRATEGY FILE_COPY' $ROOT/pg.log
        ramet db snapshot a
        ramet db rollback a",
    );
    assert_copied(&s, "a");
}

#[test]
fn behind_a_pooler_it_all_works_and_the_sources_connections_stay_as_they_were() {
    let (s, server) = project(Postgres::start);
    let (_pooler, url) = server.pooler(&s, &["*"]);
    let settings = format!(
        "psql -At {url}/app -c 'show search_path' -c 'show lock_timeout' -c 'show row_security' -c 'table notes' -c 'select count(*) from pg_prepared_statements'"
    );
    let before = s.sh(&settings);
    s.sh(&format!("echo DATABASE_URL={url}/app > .env"));
    for role in ["true", AS_DEV] {
        s.sh(&format!(
            "{role}
            ramet new a
            ramet warm
            ramet db snapshot a
            ramet db shell a -- -c 'delete from notes'
            ramet db rollback a
            ramet new b
            ramet doctor"
        ));
        assert_copied(&s, "a");
        assert_copied(&s, "b");
        assert_eq!(s.sh(&settings), before);
        s.sh("ramet remove a b
            ramet warm 0");
        s.assert_no_debris();
        assert_eq!(server.databases(&s), [""; 0]);
    }
}

#[test]
fn a_pooler_that_lists_its_databases_gets_no_url_that_would_not_connect() {
    let (s, server) = project(Postgres::start);
    for listed in [&["app"][..], &["app", "postgres"]] {
        let (_pooler, url) = server.pooler(&s, listed);
        s.sh(&format!("echo DATABASE_URL={url}/app > .env"));
        s.says(1, "add `* = host=", "ramet new a");
        assert!(s.run("ramet doctor").stdout.contains("add `* = host="));
        s.assert_no_debris();
        assert_eq!(server.databases(&s), [""; 0]);
    }
}

#[test]
fn oracles_mysql_with_its_binary_log_on() {
    let project = Project::with(Kind::OracleMysql);
    let s = &project.s;
    s.write("../schema.sql", r#"
        create table parent (id int auto_increment primary key, j json, latin varchar(9) charset latin1, at datetime(3) default current_timestamp(3),
            hidden int invisible default 4, twice int as (hidden * 2), g point srid 4326, v vector(2), check (hidden > 0));
        create table child (parent int, foreign key (parent) references parent (id)); create table log (what text);
        insert into parent (j, latin, g, v) values ('{"a": "😀"}', 'é', st_srid(point(1, 2), 4326), string_to_vector('[1,2]'));
        create view named as select id from parent;
        create function first_id() returns int deterministic return 1;
        create event often on schedule every 1 hour starts '2037-01-01' do insert into shop.log values ('event');
        create trigger logged after insert on child for each row insert into shop.log values ('trigger');"#);
    s.sh("$SQL shop < ../schema.sql");
    s.says(1, "log_bin_trust_function_creators", "ramet new a");
    assert!(
        s.run("ramet doctor")
            .stdout
            .contains("log_bin_trust_function_creators")
    );
    assert_eq!(s.sh("on_server"), "");

    s.sh("$SQL -e 'set persist log_bin_trust_function_creators = 1'
        ramet warm
        ramet new a
        ramet db snapshot a
        ramet db rollback a");
    let content = |database: &str| {
        s.sh(&format!("$SQL {database} -e 'select id, j, latin, at, hidden, twice, st_astext(g), hex(v), first_id() from parent; table named; select event_name from information_schema.events where event_schema = database()'"))
    };
    let own = s.own("a", "db");
    assert_eq!(content(&own), content("shop"));
    assert_eq!(s.sh(&format!("$SQL {own} -e 'insert into child values (1); table log; select count(*) from shop.log' | xargs")), "trigger 0");
    s.says(
        1,
        "foreign key",
        &format!("$SQL {own} -e 'insert into child values (9)'"),
    );

    s.sh("ramet remove a
        ramet new b
        ramet remove b
        ramet warm 0
        ramet gc");
    assert_eq!(s.sh("on_server | grep -c ramet_b_ || true"), "0");
    project.assert_nothing_left();
    super::snapshots::roll_back_and_reset_can_be_undone(&project);
}

#[test]
fn a_mysql_routine_that_could_reach_the_source_is_refused() {
    let project = Project::with(Kind::MariaDb);
    let s = &project.s;
    s.write(
        "../schema.sql",
        "create procedure run (statement text) execute immediate statement;
        create procedure wipe () call run('delete from shop.notes');",
    );
    s.sh("$SQL shop < ../schema.sql");
    s.says(1, "PROCEDURE wipe names shop", "ramet new a");
    project.assert_nothing_left();
}

#[test]
fn a_view_that_is_out_of_date_is_copied_by_a_superuser_and_never_changed_in_a_snapshot() {
    let (s, _server) = project(Postgres::start_newest);
    s.sh("psql $PG/app -c \"create materialized view stale as table notes; insert into notes values ('more')\"");
    let _client = connected(&s, "$PG/app", "select 1");
    s.sh("ramet new a");
    assert_eq!(s.sh("ramet db shell a -- -Atc 'table stale'"), "main");

    s.sh(AS_DEV);
    s.sh("psql $PG/app -c 'alter materialized view stale owner to dev'");
    let with_client = format!("PATH={}:$PATH", newest_postgres());
    s.says(
        0,
        "in the copy it is refreshed",
        &format!("{with_client} ramet new b"),
    );
    s.sh("ramet db shell b -- -c 'delete from notes'");
    let _at_work = connected(&s, &format!("$PG/{}", s.own("b", "db")), "begin");
    s.says(
        1,
        "public.stale is out of date",
        &format!("{with_client} ramet db snapshot b"),
    );
}
