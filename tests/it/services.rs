//! Services are started, stopped and watched without a setup.

use serde_json::Value;

use crate::support::{Sandbox, node_modules, unique_sleep};

const SERVER: &str = "exec python3 -m http.server -b 127.0.0.1 $PORT";

/// With a port `web`, and a service `app` on it that has these further keys.
fn with_service(s: &Sandbox, keys: &str) {
    s.settings(&format!(
        "hooks.WorktreeSetup = 'echo setup >> $ROOT/setups'
        resources.web.type = 'port'
        resources.app = {{type = 'service', port = 'web', {keys}}}"
    ));
}

/// As `NAME STATE`, for each of a worktree's services.
fn states(s: &Sandbox, worktree: &str) -> String {
    let status = s.json(&format!("ramet status {worktree} --json"));
    let words =
        |service: &Value| ["name", "state"].map(|key| service[key].as_str().unwrap().to_owned());
    let services = status["services"].as_array().unwrap();
    Vec::from_iter(services.iter().flat_map(words)).join(" ")
}

#[test]
fn a_service_gets_ready_is_restarted_and_stops_with_all_its_children() {
    let s = Sandbox::git();
    let sleep = unique_sleep();
    s.settings(&format!("hooks.WorktreeSetup = 'echo built > x.log'\nresources.web.type = 'port'
        resources.app = {{type = 'service', port = 'web', command = 'cat x.log; setsid {sleep} & env -i {sleep} & echo $$ > $ROOT/pid; exec python3 -m http.server -b 127.0.0.1 $PORT'}}"));
    let fetch = "ramet exec a -- bash -c 'exec 3<>/dev/tcp/127.0.0.1/$PORT; printf \"GET /a.txt\\r\\n\\r\\n\" >&3; tail -n 1 <&3'";
    assert_eq!(
        s.sh(&format!(
            "path=$(ramet new a 2>&1)
            {fetch}
            ramet logs a app | sed -n 1p"
        )),
        "one\nbuilt"
    );
    s.sh("ramet status a | grep 'app: up'
        kill $(cat $ROOT/pid)");
    s.wait_until("ramet status a | grep 'app: down'");
    assert_eq!(
        s.sh(&format!(
            "ramet setup a
            {fetch}
            ramet remove a"
        )),
        "one"
    );
    assert!(!s.is_running(&sleep));
    s.assert_no_debris();
}

#[test]
fn a_service_that_dies_or_never_answers_fails_the_create() {
    let s = Sandbox::git();
    let sleep = unique_sleep();
    let service = |rest: &str| {
        s.settings(&format!(
            "resources.web.type = 'port'\nresources.app = {{type = 'service', port = 'web', {rest}}}"
        ))
    };
    service("command = 'echo no config >&2'").says(1, "no config", "ramet new a");
    service(&format!("command = '{sleep}', timeout = 0.3")).says(
        1,
        "did not answer within 300ms",
        "ramet new a",
    );
    assert!(!s.is_running(&sleep));
    s.assert_no_debris();
}

#[test]
fn start_stop_and_restart_repeat_no_setup_and_keep_data_and_ports() {
    let s = Sandbox::git();
    s.settings(&format!(
        "hooks.WorktreeSetup = 'echo setup >> $ROOT/setups'
        resources.web.type = 'port'
        resources.cache.type = 'redis'
        resources.app = {{type = 'service', port = 'web', command = 'echo $$ >> $ROOT/$RAMET_NAME.pids; {SERVER}'}}
        resources.worker = {{type = 'service', autostart = false, after = ['app'], command = 'sleep 300'}}"
    ));
    s.sh("ramet new a
        ramet new b
        ramet db shell a -- set note mine");
    assert_eq!(states(&s, "a"), "app up cache up worker stopped");
    let port = s.own("a", "web");

    s.sh("ramet stop --all
        ramet doctor");
    assert_eq!(states(&s, "b"), "app stopped cache stopped worker stopped");
    s.sh("ramet start a --service worker");
    assert_eq!(states(&s, "a"), "app up cache stopped worker up");
    s.sh("cd $W/a/src
        ramet start
        ramet restart --service app");
    assert_eq!(states(&s, "a"), "app up cache up worker up");
    assert_eq!(s.sh("wc -l < $ROOT/a.pids"), "3");
    assert_eq!(s.sh("ramet db shell a -- get note"), "mine");
    assert_eq!(s.own("a", "web"), port);
    assert_eq!(s.sh("wc -l < $ROOT/setups"), "2");
    s.says(
        1,
        "It has these: app, cache, worker.",
        "ramet start a --service nope",
    );

    s.sh("ramet setup a");
    assert_eq!(states(&s, "a"), "app up cache up worker up");
    s.sh("ramet remove a b");
    s.assert_no_debris();
}

#[test]
fn a_dead_service_is_down_everywhere_even_if_another_program_has_its_port() {
    let s = Sandbox::git();
    let sleep = unique_sleep();
    with_service(
        &s,
        &format!(
            "command = '{sleep} & python3 -m http.server -b 127.0.0.1 $PORT & echo $! > $ROOT/pid; wait'"
        ),
    );
    s.sh("ramet new a
        kill $(cat $ROOT/pid)");
    s.wait_until("ramet list | grep 'app down'");
    let port = s.own("a", "web");
    let intruder = s.spawn(&format!(
        "python3 -m http.server -b 127.0.0.1 {port} 2>/dev/null"
    ));
    s.wait_until("ramet status a | grep 'web: port.*alive'");
    assert_eq!(states(&s, "a"), "app down");
    assert!(
        s.run("ramet doctor")
            .stdout
            .contains("the service `app` of `a` is down")
    );
    s.says(
        1,
        &format!("(process {}) listens on its port", intruder.0.id()),
        "ramet start a",
    );

    drop(intruder);
    s.sh("ramet start a");
    assert_eq!(states(&s, "a"), "app up");
    s.sh("ramet remove a");
    assert!(!s.is_running(&sleep));
}

#[test]
fn ready_waits_for_a_path_or_a_command() {
    let s = Sandbox::git();
    let late = format!("command = '(sleep 0.5; touch late.log) & {SERVER}'");
    for check in ["path = '/late.log'", "command = 'test -e late.log'"] {
        with_service(&s, &format!("{late}, ready = {{{check}}}"));
        s.sh("ramet new a
            test -e $W/a/late.log
            ramet remove a");
    }
    with_service(&s, &format!("{late}, ready.path = '/never', timeout = 3"));
    s.says(
        1,
        "/never gave nothing better than 404 within 3s",
        "ramet new a",
    );
    s.assert_no_debris();
}

#[test]
fn a_failed_start_follows_the_present_settings_and_shows_only_its_own_output() {
    let s = Sandbox::git();
    with_service(&s, &format!("command = 'echo earlier output; {SERVER}'"));
    s.sh("ramet new a");
    with_service(&s, "command = 'echo no config; false'");
    let failed = s.says(
        1,
        "exited before it was ready\nno config",
        "ramet restart a",
    );
    assert!(!failed.stderr.contains("earlier"), "{failed}");
    assert_eq!(states(&s, "a"), "app down");
    s.sh("ramet path a");
}

#[test]
fn logs_can_be_followed_until_the_worktree_goes() {
    let s = Sandbox::git();
    s.settings("resources.app = {type = 'service', command = 'echo one; until [ -e go.log ]; do sleep 0.01; done; echo two; sleep 300'}");
    s.sh("ramet new a");
    let mut follower = s.spawn("env -C $W/a ramet logs -f app > $ROOT/followed");
    s.wait_until("grep one $ROOT/followed");
    s.sh("touch $W/a/go.log");
    s.wait_until("grep two $ROOT/followed");
    s.sh("ramet remove a");
    assert_eq!(follower.wait(), Some(0));
    assert_eq!(s.sh("cat $ROOT/followed"), "one\ntwo");
}

#[test]
fn open_gives_the_url_to_the_browser_and_the_folder_to_the_editor() {
    let s = Sandbox::git();
    s.sh("ramet new plain");
    s.says(1, "has no port", "ramet open plain");
    s.script("../browser", "echo $1 > $ROOT/opened");
    s.settings("resources.web.type = 'port'").sh("ramet new a
        BROWSER=$ROOT/browser ramet open a");
    s.wait_until(&format!("grep -x {} $ROOT/opened", s.address("a", "web")));
    assert_eq!(
        s.sh("EDITOR='echo --wait' ramet open a --editor"),
        s.sh("echo --wait $W/a")
    );
}

#[test]
fn init_proposes_a_procfiles_processes() {
    let s = Sandbox::git();
    s.commit(&[
        ("Procfile", "\u{feff}# Ours\r\nweb: python3 -m http.server -b 127.0.0.1 $PORT\r\nworker: sleep 300\r\nrelease: false\r\n"),
    ]);
    s.sh("ramet init
        ramet new a");
    assert_eq!(states(&s, "a"), "web stopped worker stopped");
    s.sh("ramet start a");
    assert_eq!(states(&s, "a"), "web up worker up");
    s.sh(&format!(
        "busybox wget -qO- {}/a.txt",
        s.address("a", "port")
    ));
    s.sh("ramet remove a");
}

#[test]
fn init_tells_vite_its_port() {
    let s = Sandbox::git();
    s.commit(&[
        (
            "package.json",
            r#"{"scripts": {"dev": "vite --port 4100"}}"#,
        ),
        ("index.html", "ours"),
    ]);
    s.sh(&format!(
        "export PATH={}/.bin:$PATH
        ramet init
        ramet new a
        ramet start a
        busybox wget -qO- $(ramet status a --json | grep -o 'http://localhost:[0-9]*' | sed 1q) | grep ours
        ramet remove a",
        node_modules()
    ));
}

#[test]
fn a_program_that_only_listens_is_not_ready_and_its_output_shows_meanwhile() {
    let s = Sandbox::git();
    s.write("../listen.py", "import os, socket, time\nserver = socket.create_server(('127.0.0.1', int(os.environ['PORT'])))\nprint('stuck', flush=True)\ntime.sleep(300)");
    with_service(&s, "command = 'python3 $ROOT/listen.py', timeout = 4");
    let failed = s.says(1, "did not answer within 4s", "ramet new a");
    assert!(failed.stderr.contains("app │ stuck"), "{failed}");
}
