//! What each interface adds, and how the cost grows with the number of worktrees.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use ramet::{Engine, ListRequest, ServiceRequest};
use serde_json::{Value, json};

use crate::lab::{Lab, SETTLE, call, run};
use crate::{CLEAR, SMALL};

pub fn many(lab: &mut Lab) {
    lab.project(
        "five",
        &format!("{SMALL}; for i in {{1..5}}; do ramet new n$i; done"),
    );
    lab.project(
        "many",
        &format!("{SMALL}; for i in {{1..500}}; do ramet new n$i; done"),
    );
    for (verb, name, before, after) in [
        ("new", "x", "", CLEAR),
        ("path", "n1", "", ""),
        ("remove", "x", "ramet new x", "ramet gc --empty-trash"),
    ] {
        let in_five = |script: &str| {
            if script.is_empty() {
                String::new()
            } else {
                format!("cd ../five; {script}")
            }
        };
        let among_five = run("among 5:", format!("ramet -C ../five {verb} {name}"))
            .before(in_five(before))
            .after(in_five(after));
        let among_many = run("ramet", format!("ramet {verb} {name}"))
            .before(before)
            .after(after);
        lab.compare(
            &format!("`{verb}` among 500 worktrees"),
            "at least 0.67×",
            15,
            vec![among_many, among_five],
        );
    }
}

/// A server on stdio, asked one thing at a time.
struct Server(Child, BufReader<std::process::ChildStdout>);

impl Server {
    fn start(lab: &Lab, command: &str) -> Self {
        let mut child = lab
            .command(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    fn start_mcp(lab: &Lab) -> Self {
        let mut server = Self::start(lab, "ramet mcp");
        let client = json!({"name": "bench", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        server.ask("initialize", &hello);
        server
    }

    fn line(&mut self) -> String {
        (&mut self.1).lines().next().unwrap().unwrap()
    }

    fn ask(&mut self, method: &str, params: &Value) {
        let request = format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        );
        self.0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(request.as_bytes())
            .unwrap();
        let mut answer = self.line();
        while answer.contains("\"method\":") {
            answer = self.line();
        }
        assert!(
            answer.contains("\"result\"") && !answer.contains("\"isError\":true"),
            "{answer}"
        );
    }

    fn megabytes(&self, lab: &Lab) -> String {
        lab.sh(&format!(
            "awk '/VmRSS/ {{ print int($2 / 1024) \" MB\" }}' /proc/{}/status",
            self.0.id()
        ))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::TERM,
        );
        let _ = self.0.wait();
    }
}

fn library_list(cx: &ramet::Context) {
    Engine::open(cx)
        .unwrap()
        .list(&ListRequest::default())
        .unwrap();
}

pub fn front_ends(lab: &mut Lab) {
    lab.project(
        "interfaces",
        &format!("{SMALL}; for i in {{1..5}}; do ramet new n$i; done"),
    );
    let inside = lab.sh("ramet path n1");
    let payloads = [
        (
            "guard",
            json!({"hook_event_name": "PreToolUse", "cwd": inside, "tool_input": {"file_path": "f1"}}),
        ),
        (
            "create",
            json!({"hook_event_name": "WorktreeCreate", "name": "x"}),
        ),
    ];
    payloads.iter().for_each(|(name, payload)| {
        std::fs::write(lab.dir.join("..").join(name), payload.to_string()).unwrap()
    });
    let quick = [
        ("`path`", "path n1"),
        ("`env`", "env n1"),
        ("`list --quick`", "list --quick"),
        ("The write guard", "hook < ../guard"),
        ("`statusline`", "statusline < ../guard"),
    ];
    for (work, command) in quick {
        lab.compare(
            work,
            "at least 0.25×",
            101,
            vec![
                run("ramet", format!("ramet {command}")),
                run("`git rev-parse HEAD`", "git rev-parse HEAD"),
            ],
        );
    }
    let creates = [
        ("ramet", "ramet new x"),
        ("`hook`", "ramet hook < ../create"),
        ("`run --keep -- true`", "ramet run x --keep -- true"),
    ];
    lab.compare(
        "`new`, 20 files",
        "at most 5 ms more",
        21,
        creates
            .map(|(name, command)| run(name, command).after(CLEAR))
            .into(),
    );

    let cx = lab.context();
    let mut rpc = Server::start(lab, "ramet serve --stdio");
    let mut mcp = Server::start_mcp(lab);
    let calls = vec![
        call("library", || library_list(&cx)),
        call("JSON-RPC", || rpc.ask("list", &json!({}))),
        call("MCP", || {
            mcp.ask("tools/call", &json!({"name": "list_worktrees"}))
        }),
    ];
    lab.compare(
        "`list` of 5 through the library",
        "at most 1 ms more",
        301,
        calls,
    );
    lab.report(
        "An idle server",
        &format!(
            "JSON-RPC {}; MCP {}",
            rpc.megabytes(lab),
            mcp.megabytes(lab)
        ),
        "",
        "under 20 MB",
    );

    lab.project(
        "hooks",
        "printf '#!/bin/sh\\nmkdir -p ../made; echo ../made\\n' > make; chmod +x make",
    );
    lab.settings("hooks = {WorktreeCreate = './make', WorktreeRemove = 'rmdir ../made'}");
    lab.compare(
        "`new` through a create hook",
        "at most 10 ms more",
        21,
        vec![
            run("ramet", "ramet new x").after(CLEAR),
            run("the script alone", "./make").after("rmdir ../made"),
        ],
    );
}

/// One operation on the worktree `x`, as each interface names it.
struct Operation {
    command: &'static str,
    library: fn(&Engine),
    method: &'static str,
    tool: &'static str,
    route: &'static str,
}

/// A rollback of the present project's database, through each interface.
pub fn rollbacks(lab: &mut Lab) {
    lab.sh("ramet new x; ramet db snapshot x");
    let rollback = Operation {
        command: "ramet db rollback x",
        library: |engine| {
            drop(
                engine
                    .databases(Some("x"))
                    .unwrap()
                    .roll_back(None)
                    .unwrap(),
            )
        },
        method: "db.rollback",
        tool: "rollback_databases",
        route: "worktree/db/rollback",
    };
    // Each begins with a standby, which the rollback before it has had made.
    let before = format!("{SETTLE}; ramet db rollback x; {SETTLE}; sync -f .");
    through_each(
        lab,
        "200 tables: `db rollback` by the command",
        &rollback,
        &before,
    );
    lab.sh(CLEAR);
}

/// A restart of the services of `x`, through each interface.
pub fn restarts(lab: &mut Lab) {
    let restart = Operation {
        command: "ramet restart x",
        library: |engine| {
            let request = ServiceRequest {
                name: Some("x".into()),
                ..ServiceRequest::default()
            };
            engine.restart(&request).unwrap();
        },
        method: "restart",
        tool: "restart_services",
        route: "worktree/restart",
    };
    through_each(
        lab,
        "`restart` of that server by the command",
        &restart,
        "ramet start x",
    );
}

fn through_each(lab: &mut Lab, work: &str, operation: &Operation, before: &str) {
    let engine = Engine::open(&lab.context()).unwrap();
    let mut rpc = Server::start(lab, "ramet serve --stdio");
    let mut mcp = Server::start_mcp(lab);
    let mut daemon = Server::start(lab, "ramet serve --http");
    let url = daemon.line();
    let (base, token) = url.split_once("/?token=").unwrap();
    let params = json!({"name": "x"});
    let contenders = [
        run("ramet", operation.command),
        call("library", || (operation.library)(&engine)),
        call("JSON-RPC", || rpc.ask(operation.method, &params)),
        call("MCP", || {
            mcp.ask(
                "tools/call",
                &json!({"name": operation.tool, "arguments": params}),
            )
        }),
        call("HTTP", || {
            ureq::post(format!("{base}/{}", operation.route))
                .header("Authorization", format!("Bearer {token}"))
                .send(params.to_string())
                .unwrap();
        }),
    ];
    let contenders = contenders.map(|contender| contender.before(before));
    lab.compare(work, "", 5, contenders.into());
}

pub fn daemon(lab: &mut Lab) {
    lab.project(
        "daemon",
        &format!("{SMALL}; for i in {{1..5}}; do ramet new n$i; done"),
    );
    let cx = lab.context();
    let mut daemon = Server::start(lab, "ramet serve --http -- sleep 600");
    let url = daemon.line();
    let (base, token) = url.split_once("/?token=").unwrap();
    let agent = ureq::agent();
    let bearer = format!("Bearer {token}");
    let address = base.trim_start_matches("http://");
    let by_http = || {
        drop(
            agent
                .get(format!("{base}/worktrees"))
                .header("Authorization", &bearer)
                .call()
                .unwrap()
                .body_mut()
                .read_to_vec()
                .unwrap(),
        )
    };
    lab.compare(
        "`list` of 5 through the library, beside the daemon",
        "at most 2 ms more",
        301,
        vec![call("library", || library_list(&cx)), call("HTTP", by_http)],
    );

    let streams: Vec<_> = (0..50)
        .map(|_| TcpStream::connect(address).unwrap())
        .collect();
    streams.iter().for_each(|mut stream| {
        write!(
            stream,
            "GET /events?token={token} HTTP/1.1\r\nHost: {address}\r\n\r\n"
        )
        .unwrap()
    });
    for _ in 0..200 {
        agent
            .post(format!("{base}/session"))
            .header("Authorization", &bearer)
            .send(r#"{"worktree": {}}"#)
            .unwrap()
            .body_mut()
            .read_to_vec()
            .unwrap();
    }
    let ticks = format!("awk '{{ print $14 + $15 }}' /proc/{}/stat", daemon.0.id());
    let idle = lab.sh(&format!(
        "sleep 1; before=$({ticks}); sleep 10; echo $((($({ticks}) - before) * 1000 / $(getconf CLK_TCK)))"
    ));
    lab.report(
        "Daemon with 200 sessions and 50 event streams",
        &format!(
            "{}; {idle} ms of CPU in 10 idle seconds",
            daemon.megabytes(lab)
        ),
        "",
        "under 100 MB, no CPU",
    );
    drop(daemon);
    lab.settle();
}
