//! `db`, `--from` and `--carry`.

use super::{Kind, Project, connected, for_every_kind};

fn labels(project: &Project, worktree: &str) -> Vec<String> {
    let listed = project.s.json(&format!("ramet db list {worktree} --json"));
    let snapshots = listed["databases"][0]["snapshots"].as_array().unwrap();
    snapshots
        .iter()
        .map(|snapshot| snapshot["label"].as_str().unwrap().into())
        .collect()
}

pub fn roll_back_and_reset_can_be_undone(project: &Project) {
    let s = &project.s;
    s.sh("cd $(ramet new a)
        note a one
        ramet db snapshot --as 'first try'
        note a two
        ramet db snapshot
        note a three");
    let address = s.address("a", "db");
    s.says(
        0,
        "`ramet db rollback a --to undo-1` undoes that",
        "ramet db rollback a",
    );
    project.assert_notes("a", "main one two");
    s.sh("note a other
        ramet db rollback a");
    project.assert_notes("a", "main one two");
    s.sh("ramet db rollback a --to 'first try'");
    project.assert_notes("a", "main one");
    s.sh("ramet db reset a");
    project.assert_notes("a", "main");
    s.sh("ramet remove a
        ramet gc
        ramet restore a
        ramet db rollback a --to undo-1");
    project.assert_notes("a", "main one two three");
    assert_eq!(s.address("a", "db"), address);

    s.says(
        0,
        "\"undo-1\" is deleted",
        "ramet db rollback a --to undo-4",
    );
    project.assert_notes("a", "main one");
    s.sh("ramet db delete a --snapshot 1");
    assert_eq!(
        labels(project, "a"),
        [
            "first try",
            "undo-2",
            "undo-3",
            "undo-4",
            "undo-5",
            "undo-6"
        ]
    );
    s.sh("ramet new b");
    project.assert_notes("b", "main");
    s.sh("ramet remove a b");
    project.assert_nothing_left();
}
for_every_kind!(roll_back_and_reset_can_be_undone);

fn a_fork_has_the_commits_the_changes_and_the_data(project: &Project) {
    let s = &project.s;
    s.sh("ramet new a
        note a one
        git -C $W/a commit -qm work --allow-empty
        echo edit > $W/a/a.txt
        ramet new b --from a
        note a two
        ramet -C $W/a new c --carry --no-setup
        ramet setup c
        ramet new d --carry
        note c three");
    assert_eq!(
        s.sh("git -C $W/b log -1 --format=%s\ncat $W/b/a.txt\nramet audit >&2"),
        "work\nedit"
    );
    for (worktree, notes) in [
        ("a", "main one two"),
        ("c", "main one two three"),
        ("d", "main"),
    ] {
        project.assert_notes(worktree, notes);
    }
    // It has never changed, but no fresh copy would have its data.
    s.sh("ramet remove --discard a b c d
        ramet gc
        ramet restore b");
    project.assert_notes("b", "main one");
    s.sh("ramet remove --discard b");
    project.assert_nothing_left();
}
for_every_kind!(a_fork_has_the_commits_the_changes_and_the_data);

#[test]
fn bad_requests_are_refused_with_the_next_step() {
    let project = Project::with(Kind::Sqlite);
    let s = &project.s;
    s.sh("ramet new a");
    s.says(2, "not a worktree", "ramet db snapshot");
    s.says(1, "`ramet db snapshot a` takes one", "ramet db rollback a");
    s.sh("ramet db snapshot a --as one");
    s.says(1, "already", "ramet db snapshot a --as one");
    s.says(1, "Name one of these: one", "ramet db rollback a --to two");
    for label in ["''", "undo-1", "\"a'; drop\"", "$'a\\nb'"] {
        s.says(
            2,
            "cannot be a snapshot's label",
            &format!("ramet db snapshot a --as {label}"),
        );
    }
    s.says(2, "are: db", "ramet db shell a --resource other");
    s.says(1, "no worktree `x`", "ramet new b --from x");
    s.says(2, "no other base", "ramet new b --from a --base main");
    s.says(
        2,
        "needs the git provider",
        "ramet new b --from a --provider copy",
    );
    s.settings("").sh("ramet new c");
    s.says(1, "has no database", "ramet db reset c");
    assert_eq!(labels(&project, "a"), ["one"]);
}

#[test]
fn one_snapshot_covers_all_databases_but_those_for_tests() {
    let project = Project::with(Kind::Sqlite);
    project.settings("resources.cache.type = 'redis'\nresources.test = {type = 'sqlite', from = 'test.db', env = false, scratch = true}");
    let s = &project.s;
    s.sh("ramet new a
        ramet db snapshot a
        note a mine
        ramet db shell a --resource cache -- set key value
        ramet db shell a --resource test -- 'create table stays (x)'");
    assert_eq!(
        s.json("ramet db rollback a --json")["resources"],
        serde_json::json!(["cache", "db"])
    );
    project.assert_notes("a", "main");
    assert_eq!(s.sh("ramet db shell a --resource cache -- dbsize\nramet db shell a --resource test -- .tables"), "0\nstays");
    s.sh("ramet remove a");
}

#[test]
fn it_all_works_while_applications_are_connected_and_ends_none_of_the_sources() {
    let project = Project::with(Kind::Postgres);
    let s = &project.s;
    let _mains = connected(s, "$PG/app", "begin; insert into notes values ('open')");
    s.sh("ramet new a
        note a one");
    let own = format!("$PG/{}", s.own("a", "db"));
    let sessions = |state: &str| {
        s.sh(&format!("psql -At $PG/postgres -c \"select count(*) from pg_stat_activity where application_name like 'client%' and state = '{state}'\""))
    };

    let _at_work = connected(s, &own, "begin; insert into notes values ('open')");
    s.sh("ramet db snapshot a");
    assert_eq!(sessions("idle in transaction"), "2");
    // This one connects again as soon as it can.
    let eager = s.spawn(&format!("bash -c 'while :; do psql -q {own} -c \"select pg_sleep(0.05)\" || true; done' >/dev/null 2>&1"));
    for _ in 0..3 {
        s.sh("note a two
            ramet db rollback a");
        project.assert_notes("a", "main one");
    }
    drop(eager);

    let _idle = connected(s, &own, "select 1");
    s.sh("ramet new b --from a");
    assert_eq!(sessions("idle"), "1");
    s.sh("ramet db reset a");
    project.assert_notes("a", "main");
    project.assert_notes("b", "main one");
    assert_eq!(sessions("idle in transaction"), "1");
    assert_eq!(s.sh("psql -At $PG/app -c 'select * from notes'"), "main");
}

#[test]
fn a_database_that_the_application_has_dropped_can_be_rolled_back() {
    let project = Project::with(Kind::Postgres);
    let s = &project.s;
    s.sh("ramet new a
        note a one
        ramet db snapshot a");
    s.sh(&format!(
        "dropdb --maintenance-db $PG/postgres {}",
        s.own("a", "db")
    ));
    s.says(1, "is gone", "ramet db snapshot a");
    assert!(s.json("ramet db rollback a --json")["undo"].is_null());
    project.assert_notes("a", "main one");
    assert_eq!(labels(&project, "a"), ["1"]);
}

#[test]
fn a_reset_takes_the_seed_as_the_worktree_has_it_now() {
    let project = Project::with(Kind::Postgres);
    project.settings(
        "resources.db.seed = {command = 'psql $DATABASE_URL -f seed.sql', inputs = ['seed.sql']}",
    );
    let s = &project.s;
    s.commit(&[("seed.sql", "create table notes as select 'seeded' as text;")]);
    s.sh("ramet new a
        note a mine
        sed -i s/seeded/newer/ $W/a/seed.sql
        ramet db reset a");
    project.assert_notes("a", "newer");
}

#[test]
fn an_agent_can_do_it_through_mcp() {
    let project = Project::with(Kind::Sqlite);
    let s = &project.s;
    s.sh("ramet new a
        note a one");
    let call = |tool: &str, arguments: serde_json::Value| {
        let start = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}"#;
        let started = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
        let request = serde_json::json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}});
        let mut server = s.spawn("ramet mcp");
        std::io::Write::write_all(
            server.0.stdin.as_mut().unwrap(),
            format!("{start}\n{started}\n{request}\n").as_bytes(),
        )
        .unwrap();
        let mut lines =
            std::io::BufRead::lines(std::io::BufReader::new(server.0.stdout.take().unwrap()));
        let answer: serde_json::Value =
            serde_json::from_str(&lines.nth(1).unwrap().unwrap()).unwrap();
        assert_eq!(answer["result"]["isError"], false, "{answer}");
        answer["result"]["structuredContent"].clone()
    };
    call(
        "snapshot_databases",
        serde_json::json!({"name": "a", "label": "mine"}),
    );
    call(
        "create_worktree",
        serde_json::json!({"name": "b", "from": "a"}),
    );
    project.assert_notes("b", "main one");
    call("reset_databases", serde_json::json!({"name": "a"}));
    project.assert_notes("a", "main");
    assert_eq!(
        call(
            "rollback_databases",
            serde_json::json!({"name": "a", "label": "mine"})
        )["undo"],
        "undo-2"
    );
    project.assert_notes("a", "main one");
    let listed = call("list_databases", serde_json::json!({"name": "a"}));
    assert_eq!(listed["databases"][0]["snapshots"][0]["label"], "mine");
}

#[test]
fn an_sqlite_client_that_stays_connected_sees_a_rollback() {
    for mode in ["wal", "delete"] {
        let project = Project::with(Kind::Sqlite);
        let s = &project.s;
        s.sh(&format!(
            "sqlite3 app.db 'pragma journal_mode = {mode}'
            ramet new a
            ramet db snapshot a
            note a later"
        ));
        let client = rusqlite::Connection::open(s.sh("echo $W/a/app.db")).unwrap();
        let count =
            || client.query_row("select count(*) from notes", [], |row| row.get::<_, i32>(0));
        assert_eq!(count(), Ok(2));
        s.sh("ramet db rollback a");
        assert_eq!(count(), Ok(1));

        drop(client);
        let inode = s.sh("stat -c %i $W/a/app.db");
        s.sh("ramet db rollback a --to undo-1");
        project.assert_notes("a", "main later");
        assert_ne!(s.sh("stat -c %i $W/a/app.db"), inode);
    }
}
