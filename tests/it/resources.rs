//! Ports, services, commands, SQLite and Redis.

use std::collections::BTreeSet;

use crate::support::servers::free_port;
use crate::support::{FOLDER_HOOKS, Sandbox, unique_sleep};

#[test]
fn no_port_is_given_twice_across_projects() {
    let s = Sandbox::git();
    s.settings("resources.web.type = 'port'\nresources.api = {type = 'port', env = 'API_PORT'}");
    s.sh("git clone -q . ../other
        for n in a b c; do ramet new $n; done
        ramet remove a
        for i in $(seq 10); do ramet new n$i & ramet -C ../other new n$i & done
        wait");
    let listed = s.json("ramet list --all --quick --json");
    let ports: BTreeSet<_> = listed["worktrees"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|worktree| worktree["env"].as_object().unwrap().values())
        .map(ToString::to_string)
        .collect();
    assert_eq!(ports.len(), 44);
    s.sh("ramet list | grep \"web:$(ramet exec b -- printenv PORT)\"");
}

#[test]
fn variables_reach_commands_shells_and_dotenv_files_as_text() {
    let s = Sandbox::git();
    let odd = r#"a 'b' "c" $(touch $ROOT/x) `d` \e #f"#;
    s.write("../odd", format!("noise\nODD={odd}\nDB_PASSWORD=hunter2\n"));
    s.write(
        ".env",
        "# mine\r\nPORT=3000\r\nURL=http://localhost:${PORT}\r\n",
    );
    s.settings("worktree.include = ['.env']\nresources.web.type = 'port'\nresources.odd = {type = 'command', after = ['web'], create = 'cat ../odd; echo SAW=$PORT'}");
    let port = s.json("ramet new a --json")["env"]["SAW"]
        .as_str()
        .unwrap()
        .to_owned();
    for read in [
        "ramet exec a -- printenv ODD",
        "eval \"$(ramet env a --shell)\"; printenv ODD",
        "fish -c 'ramet env a --shell=fish | source; printenv ODD'",
    ] {
        assert_eq!(s.sh(read), odd);
    }
    assert!(s.sh("cat $W/a/.env").starts_with(&format!(
        "# mine\r\nPORT={port}\r\nURL=http://localhost:${{PORT}}\r\n"
    )));
    assert!(
        dotenvy::from_path_iter(s.root.join("app.worktrees/a/.env"))
            .unwrap()
            .any(|pair| pair.unwrap().1 == odd)
    );
    assert!(
        !s.sh("ramet list --json
            ramet status a
            ramet logs a
            test ! -e $ROOT/x")
            .contains("hunter2")
    );
    assert_eq!(s.sh("grep PORT= $(ramet new b --no-setup)/.env"), "PORT=");
}

#[test]
fn a_tracked_dotenv_is_never_edited() {
    let s = Sandbox::git();
    s.settings("resources.web.type = 'port'").says(
        0,
        "ignores neither",
        "echo PORT=1 > .env
        git add -f .env
        git commit -qm env
        ramet new a",
    );
    assert_eq!(
        s.sh("echo .env.local >> .gitignore
        git commit -qam local
        cd $(ramet new b)
        git status -s
        cat .env
        cut -d= -f1 .env.local"),
        "PORT=1\nPORT"
    );
}

#[test]
fn a_command_is_destroyed_with_its_variables_whatever_has_changed_since() {
    for hooks in ["", FOLDER_HOOKS] {
        let s = Sandbox::git();
        s.settings(&format!("resources.x = {{type = 'command', create = 'echo THING=$ROOT/$RAMET_RESOURCE_ID; touch $ROOT/$RAMET_RESOURCE_ID; test $RAMET_NAME != bad', destroy = 'test ! -e $ROOT/down && rm -f $THING'}}\n{hooks}"));
        s.says(1, "resource `x`", "ramet new bad");
        s.sh("ramet new a
            ramet new b
            rm -rf $W/b
            touch $ROOT/down");
        s.settings("").says(0, "stays on record", "ramet remove a");
        assert_eq!(
            s.sh("rm $ROOT/down
            ls $ROOT | grep -c ramet_"),
            "2"
        );
        s.assert_no_debris();
        assert_eq!(s.sh("ls $ROOT | grep ramet_ || true"), "");
    }
}

#[test]
fn independent_resources_are_made_in_parallel() {
    let s = Sandbox::git();
    let meet = |own: &str, other: &str| {
        format!(
            "resources.{own} = {{type = 'command', timeout = 30, create = 'touch $ROOT/{own}; until [ -e $ROOT/{other} ]; do sleep 0.01; done'}}\n"
        )
    };
    assert_eq!(
        s.settings(&(meet("x", "y") + &meet("y", "x")))
            .json("ramet new a --json")["resources"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn sqlite_is_copied_with_the_rows_that_are_still_in_its_log() {
    let s = Sandbox::git();
    let writer = rusqlite::Connection::open(s.project.join("dev.db")).unwrap();
    writer.execute_batch("pragma journal_mode = wal; create table t (n); insert into t values (1); begin; insert into t values (2)").unwrap();
    s.settings("resources.db.type = 'sqlite'");
    for (value, prefix) in [
        ("dev.db", ""),
        ("sqlite:///dev.db", "sqlite:///"),
        ("file:./dev.db", "file:"),
    ] {
        s.write(".env", format!("DATABASE_URL={value}"));
        let url = s.sh("ramet new a >&2
            ramet exec a -- printenv DATABASE_URL");
        let copy = rusqlite::Connection::open(url.strip_prefix(prefix).unwrap()).unwrap();
        assert_eq!(
            copy.query_row("select sum(n) from t", [], |row| row.get::<_, i32>(0))
                .unwrap(),
            1
        );
        s.says(0, "its data", "ramet remove a");
    }
    s.says(
        1,
        "no SQLite file",
        "echo DATABASE_URL=absent.db > .env
        ramet new a",
    );
    s.assert_no_debris();
}

#[test]
fn each_worktree_has_its_own_redis_before_setup() {
    let s = Sandbox::git();
    s.settings("resources.cache.type = 'redis'\nhooks.WorktreeSetup = 'redis-cli -u $REDIS_URL append who $RAMET_NAME'").sh("ramet new a
        ramet new b
        ramet setup b");
    let urls = s.sh("for n in a b; do ramet exec $n -- printenv REDIS_URL; done | xargs");
    assert_eq!(
        s.sh(&format!(
            "for url in {urls}; do redis-cli -u $url get who; done | xargs"
        )),
        "a bb"
    );
    s.sh(&format!(
        "ramet remove a
        rm -rf $W/b
        ramet gc
        for url in {urls}; do if redis-cli -u $url ping; then exit 1; fi; done"
    ));
    s.assert_no_debris();
}

#[test]
fn the_recipe_for_a_shared_redis_gives_out_logical_databases() {
    let s = Sandbox::git();
    let port = free_port();
    let _server = s.spawn(&format!(
        "redis-server --port {port} --bind 127.0.0.1 --databases 4 --save '' >/dev/null"
    ));
    s.wait_until(&format!("redis-cli -p {port} -n 1 set somebody else"));
    s.settings(&format!("env.SHARED_REDIS = 'redis://127.0.0.1:{port}'\nresources.r = {{type = 'command', create = '$REPO/hooks/redis-db.sh create', destroy = '$REPO/hooks/redis-db.sh destroy'}}"));
    assert_eq!(s.sh("for n in a b; do ramet new $n >&2; ramet exec $n -- sh -c 'redis-cli -u $REDIS_URL set k v >&2; basename $REDIS_URL'; done | xargs"), "2 3");
    s.says(1, "every logical database is taken", "ramet new c");
    assert_eq!(
        s.sh(&format!(
            "ramet remove a b
            for db in 0 1 2 3; do redis-cli -p {port} -n $db dbsize; done | xargs"
        )),
        "0 1 0 0"
    );
}

#[test]
fn a_lost_copy_is_pointed_out() {
    let s = Sandbox::git();
    s.settings("resources.db.type = 'sqlite'");
    s.sh("touch dev.db
        echo DATABASE_URL=dev.db > .env
        ramet new a");
    s.sh("ramet exec a -- sh -c 'rm $DATABASE_URL'");
    assert!(
        s.run("ramet doctor")
            .stdout
            .contains("the resource `db` of `a` is down")
    );
}

#[test]
fn no_untracked_dotenv_file_keeps_the_main_checkouts_url() {
    let s = Sandbox::git();
    let resource = "worktree.include = ['.env*', '!/.env.local']\nresources.db = {type = 'command', env = 'URL', create = 'echo URL=db://own'}";
    s.settings(&format!(
        "{resource}\nhooks.WorktreeSetup = 'cp $P/.env.local .'"
    ));
    s.sh("echo '.env*' >> .git/info/exclude
        echo URL=db://main | tee .env .env.local > src/.env
        echo 'DIRECT=$URL' >> .env
        echo URL=db://test > .env.test");
    let values = |options: &str| {
        s.sh(&format!(
            "cd $(ramet new a {options})
            cat .env* src/.env | xargs
            ramet remove a"
        ))
    };
    assert_eq!(values("--no-setup"), "URL= DIRECT=$URL URL=db://test URL=");
    assert_eq!(
        values(""),
        "URL=db://own DIRECT=$URL URL=db://own URL=db://test URL=db://own"
    );
    s.settings(resource).sh("git worktree add -q ../w
            cp .env .env.local ../w
            ramet adopt ../w
            ramet setup w");
    assert_eq!(
        s.sh("cat ../w/.env ../w/.env.local | grep -c main || true"),
        "0"
    );
}

#[test]
fn setup_starts_a_service_by_its_present_command() {
    let s = Sandbox::git();
    let old = unique_sleep();
    let new = unique_sleep();
    for (sleep, command) in [(&old, "ramet new a"), (&new, "ramet setup a")] {
        s.settings(&format!(
            "resources.app = {{type = 'service', command = '{sleep}'}}"
        ))
        .sh(command);
    }
    assert!(s.is_running(&new) && !s.is_running(&old));
    s.sh("ramet remove a");
    assert!(!s.is_running(&new));
}

#[test]
fn a_service_that_leaves_the_foreground_is_an_error() {
    let s = Sandbox::git();
    s.script("../detached", "while ps -o stat= -p $1 | grep -qv Z; do :; done; exec redis-server --bind 127.0.0.1 --port $2 --pidfile $3");
    s.settings("resources.p.type = 'port'\nresources.r = {type = 'service', port = 'p', command = 'env -i PATH=$PATH setsid -f $ROOT/detached $PPID $PORT $ROOT/pid > /dev/null 2>&1'}");
    let ran = s.run("ramet new a");
    s.wait_until("kill -9 $(cat $ROOT/pid)");
    assert_eq!(ran.code, 1, "{ran:?}");
}

#[test]
fn a_known_password_is_masked_wherever_a_command_prints_it() {
    let s = Sandbox::git();
    s.settings("hooks.WorktreeSetup = 'echo is $DB_PASSWORD; false'\nresources.c = {type = 'command', create = 'echo DB_PASSWORD=hunter$((11*2))'}");
    let shown = s.sh("ramet new a --keep-on-failure 2>&1 || ramet logs a");
    assert!(
        shown.matches("is ***").count() == 3 && !shown.contains("hunter22"),
        "{shown}"
    );
}

#[test]
fn setup_gives_a_resource_the_variable_that_is_now_named_for_it() {
    let s = Sandbox::git();
    let port = s.settings("resources.p.type = 'port'").sh("ramet new a >&2
            ramet exec a -- printenv PORT");
    assert_eq!(
        s.settings("resources.p = {type = 'port', env = 'WEB'}")
            .sh("ramet setup a >&2
                ramet exec a -- printenv WEB"),
        port
    );
}
