//! `audit` names what is shared, and nothing else.

use serde_json::Value;

use crate::support::servers::{Postgres, free_port};
use crate::support::{Sandbox, unique_sleep};

const WEB: &str = "worktree.include = ['.env*']\nresources.web.type = 'port'\n";

fn project() -> Sandbox {
    let s = Sandbox::git();
    s.commit(&[(".gitignore", ".env*\n*.db\n")]);
    s
}

#[track_caller]
fn findings(s: &Sandbox, command: &str) -> Vec<Value> {
    let ran = s.run(&format!("{command} --json"));
    let audit: Value = serde_json::from_str(&ran.stdout).unwrap();
    let findings = audit["findings"].as_array().unwrap().clone();
    assert_eq!(ran.code, if findings.is_empty() { 0 } else { 3 }, "{ran:?}");
    findings
}

fn field(findings: &[Value], name: &str) -> Vec<String> {
    findings
        .iter()
        .map(|finding| finding[name].to_string().replace('"', ""))
        .collect()
}

#[test]
fn what_no_resource_stands_for_is_named_until_it_is_declared_or_shared() {
    let s = project();
    s.write(
        ".env",
        "PORT=3000\nMONGO=mongodb://u:hunter2@localhost/shop\nDATABASE_URL=postgres://u:hunter2@db.example/shop\nCACHE=redis://localhost\n",
    );
    s.settings("worktree.include = ['.env']");
    s.says(
        0,
        ".env:1: PORT names the main checkout's port 3000",
        "ramet new a",
    );
    let found = findings(&s, "ramet audit a");
    assert_eq!(
        field(&found, "variable"),
        ["PORT", "MONGO", "DATABASE_URL", "CACHE"]
    );
    assert_eq!(field(&found, "line"), ["1", "2", "3", "4"]);
    let everywhere = s
        .run(
            "ramet audit
            ramet status a
            ramet doctor",
        )
        .stdout
        + &s.sh("ramet status a");
    assert!(
        !everywhere.contains("hunter2") && everywhere.matches("MONGO names").count() == 2,
        "{everywhere}"
    );
    assert!(
        s.run("ramet doctor")
            .stdout
            .contains("in `a`, .env:4: CACHE")
    );

    let resource = found[0]["fix"].as_str().unwrap().split('`').nth(1).unwrap();
    s.settings(&format!(
        "worktree.shared = ['MONGO', 'shop', 'redis']\n[resources]\n{resource}"
    ));
    s.says(0, "on purpose", "ramet setup a");
    assert_eq!(findings(&s, "cd $W/a/src; ramet audit").len(), 0);
}

#[test]
fn what_only_looks_shared_raises_no_alarm() {
    let s = project();
    s.commit(&[
        (
            "examples/demo/app.env",
            "DATABASE_URL=postgres://localhost/demo\n",
        ),
        (
            "example.env",
            "DATABASE_URL=postgres://localhost/shop\nPORT=3000\n",
        ),
        (
            "config/cable.yml",
            "development:\n  adapter: async\nproduction:\n  url: redis://localhost:6379/1\n",
        ),
        (
            "site/settings/production.py",
            "CACHE = 'redis://localhost:6379'\n",
        ),
        (
            "site/settings/base.py",
            "# See http://localhost:3000\nV = [{'NAME': 'validator'}]\n",
        ),
        (
            "vite.config.js",
            "export default { /* localhost:3000 */ } // 'http://localhost:3000'\n",
        ),
    ]);
    s.write(
        ".env",
        "PORT=3000\nDB_CONNECTION=sqlite\nREDIS_HOST=127.0.0.1\nREDIS_PORT=6379\nMAIL_PORT=2525\nSEARCH=http://localhost:9200\n\
         REPORTS=postgres://reports.example/shop\nDATABASE_URL=postgres://db/shop\nPOSTGRES_DB=shop\nFILE=./dev.db\nBIN=/usr/bin\n",
    );
    s.write(
        ".env.production",
        "DATABASE_URL=postgres://live.example/shop\n",
    );
    s.sh("touch dev.db");
    let made = s.settings(WEB).says(0, "", "ramet new a");
    assert_eq!(made.stderr, format!("web  {}", s.address("a", "web")));

    s.sh("echo MINE=postgres://localhost/made_by_hand >> $W/a/.env");
    assert_eq!(findings(&s, "ramet audit a"), [Value::Null; 0]);
}

#[test]
fn a_later_edit_that_names_the_main_checkout_or_a_sibling_is_found() {
    let s = project();
    s.write(".env", "PORT=3000\n");
    s.settings(WEB).sh("ramet new a
        ramet new b");
    let lines = format!(
        "A=http://localhost:3000\nB={}\nC=$W/b/src\nD=$P/src",
        s.address("b", "web")
    );
    s.sh(&format!(
        "mkdir $W/a/new
        echo \"{lines}\" > $W/a/new/.env.local"
    ));

    let found = findings(&s, "ramet audit a");
    assert_eq!(field(&found, "file"), ["new/.env.local"; 4]);
    assert_eq!(field(&found, "sibling"), ["null", "b", "b", "null"]);
    assert!(field(&found, "fix")[0].contains(&format!("sets A={}", s.address("a", "web"))));
    s.sh("ramet setup a");
    assert_eq!(
        field(&findings(&s, "ramet audit a"), "variable"),
        ["B", "C"]
    );
}

#[test]
fn an_inherited_variable_is_found_unless_ramet_has_replaced_it() {
    let s = project();
    s.write(".env", "PORT=3000\n");
    s.settings(WEB).sh("ramet new a
        ramet new b");
    let found = findings(
        &s,
        "API=http://localhost:3000 VIRTUAL_ENV=$P/.venv OTHER=$P ramet audit a",
    );
    assert_eq!(field(&found, "variable"), ["API", "VIRTUAL_ENV"]);
    assert_eq!(field(&found, "kind"), ["inherited"; 2]);
    assert_eq!(
        field(&findings(&s, "ramet exec b -- ramet audit a"), "sibling"),
        ["b"]
    );
    assert_eq!(
        findings(&s, "API=http://localhost:3000 ramet exec a -- ramet audit").len(),
        0
    );
}

#[test]
fn a_live_connection_is_found_by_the_database_or_port_that_it_reaches() {
    let mut s = project();
    let _server = Postgres::start(&mut s);
    let port = free_port();
    s.sh(&format!(
        "printf 'DATABASE_URL=%s/app\nPORT={port}\n' $PG > .env
        touch main.db"
    ));
    s.settings(&format!("{WEB}resources.db.type = 'postgres'"))
        .sh("ramet new a");
    let wait = "psql -c 'select pg_sleep(300)'";
    let sleeping = |count: u8| {
        s.wait_until(&format!("test $(psql -At $PG/postgres -c 'select query from pg_stat_activity' | grep -c ^select.pg_sleep) = {count}"))
    };

    let _own = s.spawn(&format!(
        "ramet exec a -- sh -c \"exec {wait} \\$DATABASE_URL\" 2>/dev/null"
    ));
    let _in_main = s.spawn(&format!("{wait} $PG/app 2>/dev/null"));
    sleeping(2);
    assert_eq!(findings(&s, "ramet audit a"), [Value::Null; 0]);

    let stray = s.spawn(&format!("env -C $W/a/src {wait} $PG/app 2>/dev/null"));
    sleeping(3);
    let found = findings(&s, "ramet audit a");
    assert_eq!(field(&found, "pid"), [stray.0.id().to_string()]);
    assert!(field(&found, "target")[0].starts_with("PostgreSQL database app"));
    drop(stray);

    let _listener = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    let sleep = unique_sleep();
    let _client = s.spawn(&format!(
        "env -C $W/a bash -c 'exec {sleep} 3<>/dev/tcp/127.0.0.1/{port} 4<$P/main.db'"
    ));
    s.wait_until(&format!("pgrep -fx '{sleep}'"));
    assert_eq!(
        field(&findings(&s, "ramet audit a"), "target"),
        [format!("port {port}"), s.sh("echo path $P/main.db")]
    );
}

#[test]
fn a_connection_through_a_unix_socket_is_found() {
    let mut s = project();
    let server = Postgres::start(&mut s);
    s.sh("echo DATABASE_URL=$PG/app > .env");
    s.settings("worktree.include = ['.env']\nresources.db.type = 'postgres'")
        .sh("ramet new a");
    let mut count = 0;
    let mut connect = |dir: &str, database: &str| {
        let client = s.spawn(&format!(
            "env -C {dir} PGPASSWORD=p@ss/w psql -h $ROOT/pg -p {} -U admin {database}",
            server.port
        ));
        count += 1;
        let sessions = "select count(*) from pg_stat_activity where client_port = -1";
        s.wait_until(&format!(
            "test $(psql -At $PG/postgres -c '{sessions}') = {count}"
        ));
        client
    };
    let _in_main = connect("$P", "app");
    let own = connect("$W/a", &s.own("a", "db"));
    assert_eq!(findings(&s, "ramet audit a"), [Value::Null; 0]);
    assert_eq!(
        s.json("ramet audit a --json")["unproven"][0]["pid"],
        own.0.id()
    );

    let stray = connect("$W/a/src", "app");
    let found = findings(&s, "ramet audit a");
    assert!(field(&found, "pid").contains(&stray.0.id().to_string()));
    assert_eq!(field(&found, "certain"), ["false", "false"]);
    assert!(field(&found, "target")[0].starts_with("PostgreSQL database app"));
}

#[test]
fn a_link_in_the_place_of_an_sqlite_file_gives_way_to_a_copy_or_is_named() {
    let s = project();
    s.sh("sqlite3 $ROOT/real.db 'create table t (x)'
        ln -s $ROOT/real.db dev.db");
    s.settings("worktree.include = ['dev.db']\nresources.db = {type = 'sqlite', from = 'dev.db', env = false}");
    s.sh("ramet new a
        sqlite3 $W/a/dev.db 'insert into t values (1)'
        test $(sqlite3 dev.db 'select count(*) from t') = 0
        ramet audit a
        ln -sf $P/dev.db $W/a/dev.db");
    assert_eq!(field(&findings(&s, "ramet audit a"), "kind"), ["link"]);
}

#[test]
fn laravels_cache_of_the_main_checkouts_settings_is_named() {
    let s = project();
    s.commit(&[
        (".gitignore", ".env\nbootstrap/cache/\n"),
        (".env", "PORT=4000\n"),
    ]);
    let cache = |dir: &str| {
        format!(
            "mkdir -p bootstrap/cache\necho \"<?php return ['compiled' => '{dir}/storage'];\" > bootstrap/cache/config.php"
        )
    };
    s.sh(&cache("$P"));
    s.settings(&WEB.replace(".env*", ".env', 'bootstrap/cache/"));
    s.says(1, "config:clear", "ramet new a");

    s.settings(WEB).sh("ramet new a");
    s.sh(&format!("cd $W/a\n{}\nramet audit a", cache("$W/a")));
    s.sh(&format!("cd $W/a\n{}", cache("$P")));
    let found = findings(&s, "ramet audit a");
    assert_eq!(field(&found, "file"), ["bootstrap/cache/config.php"]);
}

#[test]
fn the_port_in_pumas_configuration_counts() {
    let s = project();
    s.commit(&[("config/puma.rb", "threads 1, 5\nport   3005 # ours\n")]);
    s.sh("ramet new a");
    let found = findings(&s, "ramet audit a");
    assert_eq!(field(&found, "target"), ["port 3005"]);
    assert!(field(&found, "fix")[0].contains("port   ENV.fetch("));

    s.commit(&[
        ("config/puma.rb", "port ENV.fetch('PORT') { 3005 }\n"),
        ("bin/rails", ""),
    ]);
    s.sh("ramet init
        ramet new b
        ramet audit b");
    assert_eq!(s.sh("ramet exec b -- printenv PORT"), s.own("b", "web"));
}

#[test]
fn a_program_that_lacks_a_variable_which_no_file_can_give_is_named() {
    let s = project();
    s.commit(&[("package.json", r#"{"scripts": {"dev": "next dev"}}"#)]);
    s.settings("resources.web = { type = 'port', from = 3000 }");
    s.says(0, "no file can give them PORT", "ramet new a");
    assert_eq!(s.json("ramet audit a --json")["exported"][0], "PORT");
    assert!(findings(&s, "ramet exec a -- ramet audit").is_empty());
    assert_eq!(
        field(&findings(&s, "cd $W/a; ramet audit"), "kind"),
        ["unexported"]
    );

    let port = free_port();
    let server = s.spawn(&format!(
        "env -C $W/a python3 -m http.server --bind 127.0.0.1 {port} 2>/dev/null"
    ));
    crate::support::eventually("the server", || {
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    assert_eq!(
        field(&findings(&s, "ramet audit a"), "pid"),
        [server.0.id().to_string()]
    );
}

#[test]
fn the_applications_own_url_is_named_and_other_programs_are_not() {
    let s = project();
    s.write(
        ".env",
        "BASE_URL=http://localhost:3000\nOLLAMA_BASE_URL=http://localhost:11434\nVITE_API_URL=http://localhost:8080\n\
         CLICKHOUSE_URL=http://127.0.0.1:8123/events\n",
    );
    let found = s.sh("ramet init");
    assert!(
        found.contains("BASE_URL: left shared: port 3000"),
        "{found}"
    );
    assert!(
        found.contains("VITE_API_URL: left shared: port 8080"),
        "{found}"
    );
    assert!(
        found.contains("CLICKHOUSE_URL: left shared: the clickhouse database events"),
        "{found}"
    );
    assert!(!found.contains("OLLAMA"), "{found}");
    s.sh("ramet new a");
    assert_eq!(
        field(&findings(&s, "ramet audit a"), "variable"),
        ["BASE_URL", "CLICKHOUSE_URL"]
    );
}

#[test]
fn a_connection_through_a_pooler_is_not_taken_for_proven() {
    let mut s = project();
    let server = Postgres::start(&mut s);
    let (_pooler, url) = server.pooler(&s, &["*"]);
    s.sh(&format!("echo DATABASE_URL={url}/app > .env"));
    s.settings("worktree.include = ['.env']\nresources.db.type = 'postgres'")
        .sh("ramet new a");
    let _stray = s.spawn(&format!("env -C $W/a psql {url}/app"));
    s.wait_until("ramet audit a | grep 'Not proven.* psql'");
}
