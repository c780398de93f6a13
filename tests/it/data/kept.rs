//! A removal keeps the data that is work, and only that.

use super::{Kind, Project, for_every_kind};
use crate::support::{FOLDER_HOOKS, GIT_HOOKS};

fn comes_back_at_the_same_address(project: &Project) {
    let s = &project.s;
    s.sh("ramet new a
        note a mine");
    let address = s.address("a", "db");
    s.sh("ramet remove a
        ramet gc
        ramet restore a");
    project.assert_notes("a", "main mine");
    assert_eq!(s.address("a", "db"), address);

    s.sh("ramet remove a
        ramet new a
        ramet restore a --as b --no-setup
        ramet remove b
        ramet gc
        ramet restore b
        ramet setup b
        ramet audit b");
    project.assert_notes("a", "main");
    project.assert_notes("b", "main mine");
    s.sh("ramet remove a b");
    project.assert_nothing_left();
}
for_every_kind!(comes_back_at_the_same_address);

fn goes_at_once_if_it_never_changed(project: &Project) {
    let s = &project.s;
    s.sh("ramet new a");
    project.assert_notes("a", "main");
    let address = s.address("a", "db");
    s.sh("ramet remove a");
    s.wait_until("test -z \"$(on_server; find $W -name '*.db')\"");
    s.sh("ramet restore a");
    project.assert_notes("a", "main");
    assert_eq!(s.address("a", "db"), address);
    s.sh("ramet remove a");
    project.assert_nothing_left();
}
for_every_kind!(goes_at_once_if_it_never_changed);

fn a_discarded_run_leaves_nothing(project: &Project) {
    project
        .s
        .sh("ramet run a --discard -- sh -c 'note a mine; ramet db snapshot'");
    assert_eq!(project.s.sh("on_server"), "");
    project.assert_nothing_left();
}
for_every_kind!(a_discarded_run_leaves_nothing);

#[test]
fn every_kind_of_removal_keeps_it() {
    let project = Project::with(Kind::Postgres);
    let s = &project.s;
    let hook =
        r#"echo '{"hook_event_name": "WorktreeRemove", "worktree_path": "'$W/a'"}' | ramet hook"#;
    for removal in [
        "ramet run a -- note a mine",
        "ramet new a --ttl 0s; note a mine; ramet gc",
        "ramet new a; note a mine; git -C $W/a commit -qm work --allow-empty; git merge -q worktree-a; ramet gc --merged",
        "ramet new a; note a mine; rm -rf $W/a; ramet gc",
        &format!("ramet new a; note a mine; {hook}"),
    ] {
        s.sh(&format!(
            "{}
            test ! -e $W/a
            ramet gc
            ramet restore a",
            removal.replace("; ", "\n")
        ));
        project.assert_notes("a", "main mine");
        s.sh("ramet remove a");
        project.assert_nothing_left();
    }

    s.sh("ramet new a
        note a mine
        rm -rf $W/a
        ramet new a");
    project.assert_notes("a", "main mine");
    s.says(0, "stays until", "ramet forget a");
    s.sh("ramet gc
        ramet adopt $W/a
        ramet setup a
        notes a | grep mine
        ramet forget a
        ramet gc --empty-trash");
    assert_eq!(s.sh("on_server"), "");
}

#[test]
fn any_change_counts() {
    for (kind, changes) in [
        (
            Kind::Postgres,
            &[
                "update notes set text = 'other'",
                "delete from notes",
                "truncate notes",
                "select nextval('ids')",
                "create function one() returns int return 1",
                "comment on table notes is 'mine'",
                "select lo_from_bytea(0, 'x')",
                "alter database :DBNAME set work_mem = 100",
            ][..],
        ),
        (
            Kind::MariaDb,
            &[
                "update notes set text = 'other'",
                "truncate notes",
                "select nextval(ids)",
                "create function one() returns int return 1",
                "alter table notes add n int",
            ][..],
        ),
    ] {
        let project = Project::with(kind);
        let s = &project.s;
        s.sh(if kind == Kind::Postgres {
            "psql $PG/app -c 'create sequence ids'"
        } else {
            "$SQL shop -e 'create sequence ids'"
        });
        for change in changes {
            s.sh(&format!(
                "ramet new a
                echo \"{change};\" | ramet db shell a
                ramet remove a
                ramet gc"
            ));
            assert_ne!(s.sh("on_server"), "", "{change}");
            project.assert_nothing_left();
        }
    }
}

#[test]
fn test_databases_go_at_once_and_other_derived_ones_go_with_the_data() {
    let project = Project::with(Kind::Postgres);
    let s = &project.s;
    s.sh("echo TEST_URL=$PG/app_test >> .env");
    project.settings("resources.test = {type = 'postgres', env = 'TEST_URL', scratch = true}");
    s.sh("ramet new a");
    let [own, for_tests] = ["db", "test"].map(|resource| s.own("a", resource));
    s.sh(&format!(
        "for name in test_{own} test_{own}_gw0 {own}_test_1 {own}_queue {for_tests}-0; do createdb --maintenance-db $PG/postgres $name; done
        psql $PG/{for_tests} -c 'create table rows ()'
        ramet remove a
        ramet gc"
    ));
    assert_eq!(
        s.sh("on_server | sort | xargs"),
        format!("{own} {own}_queue")
    );
    assert!(s.json("ramet doctor --json")["keptDataBytes"].as_u64() > Some(10 << 20));
    project.assert_nothing_left();
}

#[test]
fn a_database_with_a_client_is_not_judged_until_that_has_gone() {
    let project = Project::with(Kind::Postgres);
    let s = &project.s;
    s.sh("ramet new a");
    let mut client = super::connected(s, &format!("$PG/{}", s.own("a", "db")), "select 1");
    s.sh("ramet remove a
        ramet gc");
    std::io::Write::write_all(
        &mut client.0.stdin.take().unwrap(),
        b"insert into notes values ('late');",
    )
    .unwrap();
    assert_eq!(client.wait(), Some(0));
    s.sh("ramet gc
        ramet restore a");
    project.assert_notes("a", "main late");
}

#[test]
fn on_a_shared_server_it_expires_with_the_removal_and_not_with_the_ttl() {
    let project = Project::with(Kind::Postgres);
    let s = &project.s;
    let elsewhere = "XDG_STATE_HOME=$ROOT/other ramet gc --server";
    s.sh(&format!(
        "ramet new a --ttl 0s
        note a mine
        ramet db snapshot a
        ramet gc
        {elsewhere}
        ramet restore a
        {elsewhere}"
    ));
    project.assert_notes("a", "main mine");

    project.settings("worktree.keepRemoved = '3s'");
    s.sh("ramet remove a");
    s.wait_until(&format!("{elsewhere}\ntest -z \"$(on_server)\""));
}

#[test]
fn sqlite_comes_back_through_hooks_with_what_only_its_log_had() {
    for hooks in [GIT_HOOKS, FOLDER_HOOKS] {
        let project = Project::with(Kind::Sqlite);
        project.settings(hooks);
        let s = &project.s;
        s.sh("ramet new a
            fails ramet db shell a -- \"insert into notes values ('mine')\" '.shell kill -9 $PPID'
            test -s $W/a/app.db-wal
            ramet remove --discard a
            ramet gc
            ramet restore a");
        project.assert_notes("a", "main mine");
    }
}
