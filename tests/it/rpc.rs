//! JSON-RPC and MCP over stdio.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::ChildStdout;

use serde_json::{Value, json};

use crate::support::{FOLDER_HOOKS, Running, Sandbox, python, unique_sleep};

struct Client {
    server: Running,
    lines: Lines<BufReader<ChildStdout>>,
    notifications: Vec<Value>,
}

impl Client {
    fn start(s: &Sandbox, command: &str) -> Self {
        let mut server = s.spawn(command);
        Self {
            lines: BufReader::new(server.0.stdout.take().unwrap()).lines(),
            server,
            notifications: Vec::new(),
        }
    }

    fn send(&mut self, line: impl std::fmt::Display) -> &mut Self {
        self.server
            .0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .unwrap();
        self
    }

    fn ask(&mut self, id: impl Into<Value>, method: &str, params: Value) -> &mut Self {
        self.send(json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params}))
    }

    /// Every line must be JSON: nothing else may reach the stream.
    fn response(&mut self) -> Value {
        loop {
            match serde_json::from_str::<Value>(&self.lines.next().unwrap().unwrap()).unwrap() {
                message if message.get("method").is_some() => self.notifications.push(message),
                response => return response,
            }
        }
    }

    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        let response = self.ask(1, method, params).response();
        response
            .get("result")
            .unwrap_or_else(|| panic!("{response}"))
            .clone()
    }

    fn error(&mut self, method: &str, params: Value) -> Value {
        self.ask(1, method, params).response()["error"]["data"]["code"].clone()
    }
}

#[test]
fn waves_methods_trust_the_record_and_not_the_client() {
    let s = Sandbox::with_origin();
    let mut client = Client::start(&s, "env -C / ramet serve --stdio");
    let made = client.send(json!({"id": 1, "method": "createWorktree", "params": {"workdir": s.project, "name": "a", "extra": 1}})).response()["result"].clone();
    let path = s.root.join("app.worktrees/a");
    assert_eq!(
        made,
        json!({"name": "a", "path": path, "branch": "worktree-a", "repoRoot": s.project, "baseBranch": "origin/main", "isNew": true, "hookBased": false})
    );
    assert_eq!(
        client.call("listGitBranches", json!({"workdir": s.project})),
        json!({"branches": ["main", "worktree-a"], "current": "main"})
    );

    s.sh("touch $W/a/work
        ln -s $W/a ../link");
    assert_eq!(
        client.error("removeWorktree", json!({"path": s.root.join("link/")})),
        "invalid_worktree"
    );
    assert_eq!(
        client.error("removeWorktree", json!({"path": s.project.join("src")})),
        "not_found"
    );
    let lie = json!({"path": path, "branch": "main", "repoRoot": "/", "hookBased": true});
    assert_eq!(
        [
            client.call("removeWorktree", lie.clone()),
            client.call("removeWorktree", lie)
        ],
        [json!({"ok": true}), json!({"ok": true})]
    );
    s.sh("git rev-parse main
        test -e $(ramet restore a)/work");

    s.settings(FOLDER_HOOKS);
    let made = client.call("createWorktree", json!({"workdir": s.project, "name": "h"}));
    client.call(
        "removeWorktree",
        json!({"path": made["path"], "hookBased": false}),
    );
    assert_eq!(s.sh("cat $ROOT/removed"), "h");
}

#[test]
fn bad_requests_get_errors_and_both_servers_live_on() {
    let s = Sandbox::git();
    for (command, alive) in [("ramet serve --stdio", "list"), ("ramet mcp", "ping")] {
        let mut client = Client::start(&s, command);
        let bad = [
            ("{".to_owned(), -32700),
            ("x".repeat(17 << 20), -32600),
            ("[".repeat(200), -32600),
            ("7".into(), -32600),
            (r#"{"id": 1}"#.into(), -32600),
        ];
        for (line, code) in bad {
            assert_eq!(
                client.send(line).response()["error"]["code"],
                code,
                "{command}"
            );
        }
        assert!(client.ask(1, "no/such", json!({})).response()["error"].is_object());
        assert!(client.call(alive, json!({})).is_object());
        drop(client.server.0.stdin.take());
        assert_eq!(client.server.wait(), Some(0));
    }
    let mut client = Client::start(&s, "ramet serve --stdio");
    assert_eq!(
        client.ask(1, "new", json!({"name": 5})).response()["error"]["code"],
        -32602
    );
    assert_eq!(
        client
            .send(json!([{"id": 1, "method": "list"}, {"method": "list"}, {"id": 2, "method": "nope"}]))
            .response()[1]["error"]["code"],
        -32601
    );
}

#[test]
fn a_request_reports_progress_and_can_be_cancelled_or_abandoned() {
    let s = Sandbox::git();
    let sleep = unique_sleep();
    s.settings(&format!("hooks.WorktreeSetup = 'echo working; touch $ROOT/$RAMET_NAME; [ $RAMET_NAME = abandoned ] || {sleep}'"));
    let mut client = Client::start(&s, "ramet serve --stdio");
    client.ask("x", "new", json!({"name": "cancelled"}));
    s.wait_until("test -e $ROOT/cancelled");
    assert_eq!(
        client
            .send(json!({"method": "$/cancelRequest", "params": {"id": "x"}}))
            .response()["error"]["data"]["code"],
        "cancelled"
    );
    assert_eq!(
        client.notifications[0]["params"],
        json!({"id": "x", "event": {"type": "output", "source": "WorktreeSetup", "line": "working"}})
    );

    client.send(json!([{"id": 1, "method": "new", "params": {"name": "batched"}}]));
    s.wait_until("test -e $ROOT/batched");
    let responses = client
        .send(json!({"method": "$/cancelRequest", "params": {"id": 1}}))
        .response();
    assert_eq!(responses[0]["error"]["data"]["code"], "cancelled");

    client.ask(2, "new", json!({"name": "terminated"}));
    s.wait_until("test -e $ROOT/terminated");
    client.server.signal("TERM");
    client.server.wait();
    s.assert_no_debris();
    s.sh(r#"echo '{"jsonrpc": "2.0", "id": 1, "method": "new", "params": {"name": "abandoned"}}' | ramet serve --stdio | true
        ramet path abandoned"#);
}

#[test]
fn a_session_enters_exits_recovers_and_is_guarded() {
    let s = Sandbox::git();
    let mut client = Client::start(&s, "ramet serve --stdio");
    let id = client.call("session.start", json!({}))["sessionId"].clone();
    let with = |mut params: Value| {
        params["sessionId"] = id.clone();
        params
    };
    let remove = |discard: bool| with(json!({"action": "remove", "discard_changes": discard}));
    assert_eq!(
        client.call("session.exit", remove(false))["outcome"],
        "notInWorktree"
    );
    client.call("session.enter", with(json!({"name": "a"})));
    assert_eq!(client.error("session.enter", with(json!({}))), "conflict");
    assert_eq!(
        client.error(
            "session.checkWrite",
            with(json!({"path": s.project.join("a.txt")}))
        ),
        "forbidden"
    );
    s.sh("touch $W/a/x
        ramet new old");
    assert_eq!(client.error("session.exit", remove(false)), "unsaved_work");
    assert_eq!(
        client.call("session.exit", remove(true))["cwd"],
        json!(s.project)
    );

    client.call("session.enter", with(json!({"name": "old"})));
    assert_eq!(client.error("session.exit", remove(true)), "in_use");
    s.sh("rm -rf $W/old");
    assert!(
        client.call("session.enter", with(json!({"name": "b"})))["note"]
            .as_str()
            .unwrap()
            .contains("recovered to")
    );
    assert!(client.call("session.status", with(json!({})))["note"].is_null());
    assert!(
        client
            .notifications
            .iter()
            .any(|message| message["params"]["event"]["type"] == "recovered")
    );
}

#[test]
fn a_hundred_sessions_never_meet_and_a_slow_hook_delays_no_other() {
    let s = Sandbox::git();
    s.settings("hooks.WorktreeSetup = 'echo $RAMET_NAME > who; [ $RAMET_NAME != s0 ] || until [ -e $ROOT/go ]; do sleep 0.05; done'");
    let mut client = Client::start(&s, "ramet serve --stdio");
    let ids: Vec<Value> = (0..100)
        .map(|_| client.call("session.start", json!({}))["sessionId"].clone())
        .collect();
    for (at, id) in ids.iter().enumerate() {
        client.ask(
            at,
            "session.enter",
            json!({"sessionId": id, "name": format!("s{at}")}),
        );
    }
    let answered: BTreeSet<_> = (1..100)
        .map(|_| client.response())
        .filter(|response| response["result"]["branch"] == format!("worktree-s{}", response["id"]))
        .map(|response| response["id"].as_u64())
        .collect();
    assert_eq!(answered, (1..100).map(Some).collect());
    s.sh("touch $ROOT/go");
    assert_eq!(client.response()["id"], 0);
    for (at, id) in ids.iter().enumerate() {
        let diff = client.call("session.diff", json!({"sessionId": id}));
        assert!(
            diff["cwd"].as_str().unwrap().ends_with(&format!("/s{at}"))
                && diff["patch"]
                    .as_str()
                    .unwrap()
                    .ends_with(&format!("+s{at}\n"))
        );
        client.call(
            "session.end",
            json!({"sessionId": id, "action": "remove", "discard_changes": true}),
        );
    }
    s.assert_no_debris();
}

#[test]
fn the_official_mcp_client_drives_every_tool() {
    for hooks in ["", FOLDER_HOOKS] {
        let s = Sandbox::git();
        s.settings(hooks)
            .sh(&format!("{} $REPO/tests/clients/mcp_session.py", python()));
        assert_eq!(
            s.sh("touch $ROOT/removed\nwc -l < $ROOT/removed"),
            if hooks.is_empty() { "0" } else { "3" }
        );
        s.assert_no_debris();
    }
}

#[test]
fn the_tools_for_subagents_leave_the_users_own_worktree_alone() {
    let s = Sandbox::git();
    s.sh("ramet new mine");
    let mut client = Client::start(&s, "ramet serve --stdio");
    for method in ["agent.create", "agent.finish"] {
        assert_eq!(client.error(method, json!({"name": "mine"})), "in_use");
    }
    s.sh("ramet path mine");
}

#[test]
fn a_session_owns_what_it_made_and_not_what_it_repaired() {
    let s = Sandbox::git();
    s.sh("rm -r $(ramet new repaired)
        touch $(ramet new other)/new");
    let mut client = Client::start(&s, "ramet serve --stdio");
    let id = client.call("session.start", json!({}))["sessionId"].clone();
    assert_eq!(
        client.call("session.status", json!({"sessionId": id}))["unsaved"]["other"],
        json!([])
    );
    let visits = [
        ("repaired", "remove", json!("in_use")),
        ("own", "keep", Value::Null),
        ("own", "remove", Value::Null),
    ];
    for (name, action, error) in visits {
        client.call("session.enter", json!({"sessionId": id, "name": name}));
        assert_eq!(
            client.error("session.exit", json!({"sessionId": id, "action": action})),
            error,
            "{name}"
        );
        client.call("session.exit", json!({"sessionId": id, "action": "keep"}));
    }
    assert_eq!(s.sh("ls $W | xargs"), "other repaired");
}
