//! What is shown for approval, and what is never shown.

use ramet::{CreateRequest, Engine};

use crate::support::Sandbox;

#[test]
fn yes_approves_the_project_that_was_shown() {
    let s = Sandbox::git();
    s.sh("ramet new a
        mkdir .ramet
        echo 'hooks.WorktreeSetup = \"echo of-app\"' > .ramet/settings.toml
        git init -q $ROOT/other
        mkdir $ROOT/other/.ramet
        echo 'hooks.WorktreeSetup = \"echo of-other\"' > $ROOT/other/.ramet/settings.toml");
    let shown =
        s.sh("cd $ROOT/other\necho y | env -u CI script -qec \"ramet setup $W/a\" /dev/null");
    assert!(shown.contains("echo of-app"), "{shown}");
    assert_eq!(s.json("ramet trust --show --json")["trusted"], true);
    assert_eq!(
        s.json("ramet -C $ROOT/other trust --show --json")["trusted"],
        false
    );
}

#[test]
fn an_approval_covers_what_was_shown_and_says_what_has_changed() {
    let s = Sandbox::git();
    let ask = |setup: &str| {
        s.write(
            ".ramet/settings.toml",
            format!("hooks = {{WorktreeSetup = '{setup}', WorktreeTeardown = 'true'}}"),
        );
        Engine::open(&s.context())
            .unwrap()
            .create(&CreateRequest::named("a"))
            .unwrap_err()
    };
    let approve = |asked: &ramet::Error| {
        let engine = Engine::open(&s.context()).unwrap();
        engine.trust_shown(asked.shown.as_ref().unwrap()).unwrap();
        engine.approval().unwrap().trusted
    };
    let first = ask("echo first");
    let second = ask("echo second");
    assert!(!approve(&first));
    assert!(approve(&second));

    let third = ask("echo third").message;
    assert!(
        third.contains("(new or changed) WorktreeSetup: echo third\n"),
        "{third}"
    );
    assert!(third.contains("\n  WorktreeTeardown: true"), "{third}");
}

#[test]
fn no_secret_reaches_a_log_a_model_or_a_message() {
    let s = Sandbox::git();
    s.settings("env = {API_TOKEN = 'hunter2222', URL = 'postgres://u:hunter2222@db/x'}\nhooks.WorktreeSetup = 'echo $API_TOKEN $URL'\nresources.c = {type = 'command', create = 'echo MADE_TOKEN=hunter2222 MADE_URL=redis://:hunter2222@cache | xargs -n 1'}");
    s.sh("ramet new a\ngrep -r 'postgres://u:' $STATE/data\nfails grep -r hunter2222 $STATE/data/*/logs");

    s.write("../calls", [
        r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#,
        r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"create_worktree","arguments":{}}}"#,
        "",
    ].join("\n"));
    let told = s.sh("(cat $ROOT/calls; until grep -qs '\"id\":2' $ROOT/told; do sleep 0.05; done) | ramet mcp > $ROOT/told\ncat $ROOT/told");
    assert!(
        told.contains("MADE_TOKEN") && !told.contains("hunter2222"),
        "{told}"
    );

    s.sh("git remote add origin https://hunter2222@example.invalid/one/app.git");
    let refused = s.says(
        1,
        "origin is https://***@",
        "ramet new https://example.invalid/other/app/pull/7",
    );
    assert!(!refused.stderr.contains("hunter2222"));
}

#[test]
fn no_secret_of_a_dotenv_file_is_stored_in_the_log_of_a_hook_or_a_service() {
    let s = Sandbox::git();
    s.write(".env", "API_TOKEN='hunter*[2]'\nURL=amqp://u:pw@queue/x\n");
    s.settings("worktree.include = ['.env']\nhooks.WorktreeSetup = 'cat .env'\nresources.s = {type = 'service', command = 'cat .env .env; echo \"last ${RAMET_HIDDEN-line}\"; sleep 300'}");
    s.sh("ramet new a");
    s.wait_until("grep -rq 'last line' $STATE/data");
    let stored = s.sh("cat $STATE/data/*/logs/*.log | grep = | sort -u");
    assert_eq!(stored, "API_TOKEN='***'\nURL=amqp://u:***@queue/x");
    s.sh("ramet remove a");
}
