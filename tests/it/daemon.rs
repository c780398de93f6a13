//! `serve --http` and its page.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Running, Sandbox, eventually, python, real_var, unique_sleep};

struct Daemon {
    process: Running,
    url: String,
    address: String,
    token: String,
}

impl Daemon {
    fn start(s: &Sandbox, arguments: &str) -> Self {
        let mut process = s.spawn(&format!("ramet serve --http {arguments}"));
        let url = BufReader::new(process.0.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let (address, token) = url
            .strip_prefix("http://")
            .unwrap()
            .split_once("/?token=")
            .unwrap();
        assert!(address.starts_with("127.0.0.1:"));
        Self {
            process,
            address: address.into(),
            token: token.into(),
            url,
        }
    }

    /// By hand, since a client library would not send a wrong `Host`.
    fn open(&self, request: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(
            stream,
            "{request} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
            body.len()
        )
        .unwrap();
        let _ = stream.write_all(body.as_bytes());
        stream
    }

    fn raw(&self, request: &str, headers: &str, body: &str) -> (u16, Value) {
        let mut response = Vec::new();
        let _ = self.open(request, headers, body).read_to_end(&mut response);
        let response = String::from_utf8(response).unwrap();
        (
            response[9..12].parse().unwrap(),
            serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap_or_default(),
        )
    }

    fn headers(&self) -> String {
        format!(
            "Host: {}\r\nAuthorization: Bearer {}",
            self.address, self.token
        )
    }

    fn send(&self, request: &str, body: &Value) -> (u16, Value) {
        self.raw(request, &self.headers(), &body.to_string())
    }

    fn get(&self, path: &str) -> Value {
        self.send(&format!("GET {path}"), &json!({})).1
    }

    /// Returns the session's path in the API.
    fn session(&self, slug: &str) -> String {
        let (status, session) = self.send("POST /session", &json!({"worktree": {"slug": slug}}));
        assert_eq!(
            (status, &session["worktree"]["slug"]),
            (200, &json!(slug)),
            "{session}"
        );
        format!("/session/{}", session["sessionId"].as_str().unwrap())
    }
}

#[test]
fn only_the_token_holder_on_the_daemons_own_origin_gets_in() {
    let s = Sandbox::git();
    let daemon = Daemon::start(&s, "");
    let host = format!("Host: {}", daemon.address);
    let good = daemon.headers();
    for (request, headers, status) in [
        ("GET /sessions", host.clone(), 401),
        ("GET /", host.clone(), 401),
        (
            "GET /sessions",
            format!("{host}\r\nAuthorization: Bearer wrong"),
            401,
        ),
        (
            "GET /sessions",
            good.replace("Host: 127.0.0.1", "Host: rebound.example"),
            403,
        ),
        (
            "POST /session",
            format!("{good}\r\nOrigin: http://127.0.0.1:1"),
            403,
        ),
        ("POST /session", format!("{good}\r\nOrigin: null"), 403),
        (
            "GET /sessions",
            format!("{good}\r\nOrigin: http://{}", daemon.address),
            200,
        ),
        ("GET /nothing", good.clone(), 404),
        ("PUT /sessions", good.clone(), 405),
    ] {
        assert_eq!(
            daemon.raw(request, &headers, "").0,
            status,
            "{request} {headers}"
        );
    }
    assert_eq!(
        daemon
            .raw("POST /session", &good, &" ".repeat((16 << 20) + 1))
            .0,
        413
    );

    let theirs = s.sh("git clone -q . ../other
        ramet -C ../other new theirs");
    assert_eq!(
        daemon
            .send("POST /session", &json!({"cwd": s.root.join("other")}))
            .0,
        403
    );
    assert_eq!(
        daemon
            .send("POST /worktree/remove", &json!({"name": theirs}))
            .0,
        404
    );
    assert_eq!(daemon.get("/worktrees?all=true")["worktrees"], json!([]));
    s.write(".ramet/settings.toml", "hooks.WorktreeSetup = 'true'");
    assert_eq!(
        daemon
            .send("POST /session", &json!({"worktree": {}, "trust": true}))
            .1["code"],
        "untrusted"
    );
}

#[test]
fn errors_have_their_documented_codes() {
    let s = Sandbox::git();
    let plain = Sandbox::plain();
    s.settings("hooks.WorktreeSetup = 'false'");
    let daemon = Daemon::start(
        &s,
        &format!("--project . --project {}", plain.project.display()),
    );
    for (body, status, code) in [
        (json!({"worktree": "a"}), 400, "invalid_worktree"),
        (json!({"worktree": []}), 400, "invalid_worktree"),
        (
            json!({"worktree": {"slug": "../a"}}),
            400,
            "worktree_invalid_slug",
        ),
        (
            json!({"worktree": {"slug": 5}}),
            400,
            "worktree_invalid_slug",
        ),
        (
            json!({"cwd": plain.project, "worktree": {}}),
            400,
            "worktree_not_git_repo",
        ),
        (json!({"worktree": {}}), 500, "worktree_create_failed"),
    ] {
        let (got, failure) = daemon.send("POST /session", &body);
        assert!(
            got == status && failure["code"] == code && failure["error"].is_string(),
            "{body}: {got} {failure}"
        );
    }
    s.assert_no_debris();
}

#[test]
fn a_session_runs_the_operators_command_and_leaves_only_dirty_worktrees() {
    let s = Sandbox::git();
    s.settings("resources.p.type = 'port'");
    let daemon = Daemon::start(
        &s,
        "-- sh -c 'echo in $PWD on ${PORT:+a port}; [ \"$RAMET_NAME\" != dirty ] || touch x; exit 4'",
    );
    let clean = daemon.session("clean");
    let dirty = daemon.session("dirty");
    let plain = daemon
        .send(
            "POST /session",
            &json!({"cwd": s.project, "command": ["touch", "evil"]}),
        )
        .1;
    eventually("the sessions end", || {
        daemon.get(&dirty)["cleanupNeeded"] == true && daemon.get(&clean)["worktree"].is_null()
    });
    assert_eq!(
        daemon.get(&format!("{clean}/output"))["text"],
        s.sh("echo in $W/clean on a port") + "\n"
    );
    assert!(plain["worktree"].is_null() && daemon.get(&dirty)["exitCode"] == 4);
    assert_eq!(
        s.sh("ls $W
        test ! -e evil"),
        "dirty"
    );
    assert_eq!(
        daemon.get(&format!("{dirty}/status"))["unsaved"]["files"],
        json!(["x"])
    );

    assert_eq!(
        daemon.send(&format!("DELETE {dirty}"), &json!({})).1["cleanupNeeded"],
        true
    );
    assert_eq!(
        daemon
            .send(&format!("DELETE {dirty}?action=remove"), &json!({}))
            .0,
        409
    );
    assert_eq!(
        daemon
            .send(
                &format!("DELETE {dirty}?action=remove&discard_changes=true"),
                &json!({})
            )
            .1["removed"],
        true
    );
    assert_eq!(daemon.get(&dirty)["code"], "not_found");
}

#[test]
fn after_a_kill_the_next_daemon_ends_the_orphans_and_loses_nothing() {
    let s = Sandbox::git();
    let sleep = unique_sleep();
    s.script(
        "../agent",
        &format!("[ $RAMET_NAME = clean ] || echo work > notes; touch $ROOT/$RAMET_NAME; {sleep}"),
    );
    let daemon = Daemon::start(&s, "-- $ROOT/agent");
    let dirty = daemon.session("dirty");
    let _ = daemon.session("clean");
    s.wait_until("test -e $ROOT/clean -a -e $ROOT/dirty");
    s.says(3, "live session", "ramet remove clean");
    drop(daemon);
    assert!(s.is_running(&sleep));

    let daemon = Daemon::start(&s, "");
    assert!(!s.is_running(&sleep) && daemon.get(&dirty)["cleanupNeeded"] == true);
    assert_eq!(
        s.sh("ls $W
        cat $W/dirty/notes"),
        "clean\ndirty\nwork"
    );
    let idle = daemon.session("idle");
    drop(daemon);
    assert_eq!(Daemon::start(&s, "").get(&idle)["state"], "active");
}

#[test]
fn the_event_stream_tells_of_changes_made_elsewhere() {
    let s = Sandbox::git();
    let daemon = Daemon::start(&s, "");
    let mut changes = BufReader::new(daemon.open("GET /events", &daemon.headers(), ""))
        .lines()
        .map(Result::unwrap)
        .filter(|line| line == "event: changed");
    changes.next().unwrap();
    s.sh("ramet new a");
    changes.next().unwrap();
}

#[test]
fn the_api_is_what_its_openapi_document_says() {
    let s = Sandbox::git();
    let daemon = Daemon::start(&s, "");
    daemon.session("a");
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth";
    s.sh(&format!(
        "cd $ROOT; $(dirname {})/schemathesis run http://{}/openapi.json --header 'Authorization: Bearer {}' --checks {checks} --exclude-path /events \
            --phases examples,coverage,fuzzing --max-examples 10 --seed 1 --warnings off --suppress-health-check all",
        python(),
        daemon.address,
        daemon.token
    ));
}

/// Set `RAMET_SCREENSHOTS` to a folder to look at the page.
#[test]
fn the_page_works_in_chromium() {
    let s = Sandbox::git();
    s.settings("resources.web.type = 'port'");
    let daemon = Daemon::start(
        &s,
        "-- sh -c 'echo \"started <img src=x onerror=alert(1)>\"; exec sleep 300'",
    );
    let shots = real_var("RAMET_SCREENSHOTS").unwrap_or("$ROOT".into());
    s.sh(&format!(
        "DAEMON={} {} -B $REPO/tests/clients/page.py '{}' {shots}",
        daemon.process.0.id(),
        python(),
        daemon.url
    ));
}

#[test]
fn a_dry_run_is_one_in_any_spelling() {
    let s = Sandbox::git();
    s.sh("ramet gc
        ramet new due --ttl 0s");
    let daemon = Daemon::start(&s, "");
    for (request, body) in [
        ("POST /gc", json!({"dry_run": true})),
        ("POST /gc?dryRun=true", json!({})),
    ] {
        assert_eq!(daemon.send(request, &body).0, 200);
        s.sh("ramet path due");
    }
}

#[test]
fn a_clean_worktree_goes_with_the_last_session_in_it() {
    let s = Sandbox::git();
    let daemon = Daemon::start(&s, "");
    for session in [daemon.session("shared"), daemon.session("shared")] {
        s.sh("ramet path shared");
        assert_eq!(daemon.send(&format!("DELETE {session}"), &json!({})).0, 200);
    }
    assert_eq!(daemon.get("/sessions")["sessions"], json!([]));
    s.assert_no_debris();
}

#[test]
fn a_daemon_that_stops_keeps_the_worktrees_of_its_sessions() {
    let s = Sandbox::git();
    let sleep = unique_sleep();
    let mut daemon = Daemon::start(&s, &format!("-- {sleep}"));
    daemon.session("clean");
    daemon.process.signal("TERM");
    daemon.process.wait();
    assert!(!s.is_running(&sleep));
    let _next = Daemon::start(&s, "-- true");
    s.sh("ramet path clean");
}

#[test]
fn the_page_of_two_projects_tells_what_happens_in_chromium() {
    let s = Sandbox::git();
    s.settings(
        "worktree.include = ['.env']
        hooks.WorktreeTeardown = 'if [ -e fail.log ]; then echo it broke; false; fi'
        resources.db = {type = 'sqlite', from = 'ignored/app.db'}
        resources.app = {type = 'service', command = 'sleep 300', autostart = false}",
    );
    s.sh("mkdir ignored
        sqlite3 ignored/app.db 'create table notes (text)'
        echo REPORTS=postgres://localhost/reports > .env
        git clone -q . ../other
        mkdir ../other/.ramet
        echo 'hooks.WorktreeSetup = \"true\"' > ../other/.ramet/settings.toml");
    let daemon = Daemon::start(&s, "--project $P --project $ROOT/other");
    let shots = real_var("RAMET_SCREENSHOTS").unwrap_or("$ROOT".into());
    s.sh(&format!(
        "DAEMON={} {} -B $REPO/tests/clients/page_in_use.py '{}' {shots}",
        daemon.process.0.id(),
        python(),
        daemon.url
    ));
}
