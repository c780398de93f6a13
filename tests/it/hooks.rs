//! The hook protocol.

use std::io::{BufRead, BufReader, Read, Write};

use serde_json::{Value, json};

use crate::support::{FOLDER_HOOKS, GIT_HOOKS, Sandbox, unique_sleep};

const MAKE: &str = "mkdir -p $ROOT/t/$RAMET_NAME";
const ANSWER: &str = "echo $ROOT/t/$RAMET_NAME";

fn with_hooks(s: Sandbox, hooks: &Value) -> Sandbox {
    s.write(
        "../home/.config/ramet/settings.json",
        json!({"hooks": hooks}).to_string(),
    );
    s
}

fn creating(create: impl Into<Value>) -> Sandbox {
    with_hooks(
        Sandbox::git(),
        &json!({"WorktreeCreate": create.into(), "WorktreeRemove": "touch $ROOT/remove-ran; rm -rf \"$RAMET_PATH\""}),
    )
}

#[test]
fn payloads_and_variables_are_exactly_the_protocols() {
    let s = with_hooks(
        Sandbox::plain(),
        &json!({
            "WorktreeCreate": format!("cat > $ROOT/create; echo $PWD $CLAUDE_PROJECT_DIR $WAVE_PROJECT_DIR $HOOK_EVENT $RAMET_PATH $RAMET_BASE > $ROOT/vars; {MAKE}; {ANSWER}"),
            "WorktreeRemove": [{"hooks": [{"command": "sh", "args": ["-c", "cat > \"$0/../remove\"; rm -r $RAMET_PATH", "${CLAUDE_PROJECT_DIR}"]}]}],
        }),
    );
    let made = s.json("ramet new a/b --base r7 --json");
    assert_eq!(
        (&made["hookBased"], &made["provider"], &made["branch"]),
        (&json!(true), &json!("hook"), &Value::Null)
    );
    assert_eq!(
        s.sh("cat $ROOT/vars"),
        s.sh("echo $P $P $P WorktreeCreate $W/a-b r7")
    );
    s.sh("ramet remove a/b");
    for (file, key, value) in [
        ("create", "name", &json!("a/b")),
        ("remove", "worktree_path", &made["path"]),
    ] {
        let payload = s.json(&format!(
            "test $(wc -l < $ROOT/{file}) = 1
            cat $ROOT/{file}"
        ));
        assert_eq!(
            Vec::from_iter(payload.as_object().unwrap().keys()),
            [
                "session_id",
                "transcript_path",
                "cwd",
                "hook_event_name",
                key
            ]
        );
        assert_eq!(&payload[key], value);
    }
}

#[test]
fn the_first_good_answer_wins_through_any_noise() {
    let s = creating(json!([
        "echo /nowhere; exit 1",
        "true",
        {"command": "echo /skipped", "if": "Bash(x)"},
        {"command": "echo /async", "async": true},
        format!("{MAKE}; echo HEAD is now at 123; printf '\\033[32m  ../t/a \\033[0m\\r\\n\\n'"),
        "touch $ROOT/last-ran; echo /later",
    ]));
    assert_eq!(
        s.says(
            0,
            "`/later`",
            "ramet new a
            test -e $ROOT/last-ran"
        )
        .stdout,
        s.sh("echo $ROOT/t/a")
    );
    assert_eq!(
        s.sh("git branch --list 'worktree-*'
        ls $ROOT/t/a"),
        ""
    );
}

#[test]
fn without_a_winner_git_is_not_tried() {
    creating("echo boom >&2; exit 3").says(
        1,
        "WorktreeCreate hook failed: echo boom >&2; exit 3: boom",
        "ramet new a",
    );
    creating(json!([{"command": "./absent", "args": []}])).says(1, "was not found", "ramet new a");
    let s = creating("git worktree add $ROOT/x no-such-ref; echo $ROOT/x");
    s.says(1, "invalid reference", "ramet new a");
    s.assert_no_debris();
}

#[test]
fn dangerous_answers_are_refused_and_never_reach_the_remove_hook() {
    let answers = [
        (".", "project root"),
        ("$ROOT", "parent"),
        ("src", "project itself"),
        (".git/refs", "metadata"),
        ("$HOME", "home"),
        ("a.txt", "not a directory"),
        ("$W/other", "another worktree"),
        ("$W", "holds worktrees"),
        ("$ROOT/link", "project root"),
        ("$(mkdir -p $ROOT/new/; echo $ROOT/new/)", "holds worktrees"),
    ];
    for (answer, words) in answers {
        let s = creating(format!("echo {answer}"));
        s.says(
            1,
            words,
            "ln -s app $ROOT/link
            ramet new other --provider git
            ramet new a",
        );
        s.says(
            1,
            "no worktree",
            "ramet gc
            test ! -e $ROOT/remove-ran
            ramet remove a",
        );
    }
}

#[test]
fn a_server_that_the_hook_leaves_behind_neither_blocks_nor_dies() {
    let s = creating(format!(
        "{MAKE}; (until [ -e $ROOT/go ]; do sleep 0.05; done; echo late; touch $ROOT/survived) & {ANSWER}"
    ));
    s.sh("path=$(ramet new a 2>&1)
        touch $ROOT/go");
    s.wait_until("test -e $ROOT/survived && ramet logs a | grep late");
}

#[test]
fn output_of_any_size_reaches_the_log() {
    let s = creating(format!(
        "echo first > /dev/stderr; echo second > /dev/stderr; head -c 20000000 /dev/zero | tr '\\0' x; echo; {MAKE}; {ANSWER}"
    ));
    assert_eq!(
        s.sh("ramet new a -q >/dev/null
            ramet logs a | tr -d x | grep -c -e first -e second"),
        "2"
    );
    assert!(s.sh("ramet logs a | wc -c").parse::<usize>().unwrap() > 20_000_000);
}

#[test]
fn a_timeout_or_a_signal_ends_the_whole_group_and_rolls_back() {
    let sleep = unique_sleep();
    let stuck = format!("{MAKE}; {ANSWER}; trap '' TERM; {sleep} & touch $ROOT/started; wait");
    let s = creating(json!([{"command": stuck, "timeout": 0.5}]));
    s.says(1, "timed out after 500ms", "ramet new a");
    assert!(!s.is_running(&sleep) && s.sh("ls $ROOT/t").is_empty());

    for (signal, code) in [("INT", Some(130)), ("TERM", Some(143)), ("KILL", None)] {
        let s = creating(stuck.replace("trap '' TERM;", "sleep 0.1;"));
        let mut ramet = s.spawn("ramet new a");
        s.wait_until("test -e $ROOT/started");
        ramet.signal(signal);
        assert_eq!(ramet.wait(), code);
        s.assert_no_debris();
        assert!(
            !s.is_running(&sleep) && s.sh("ls $ROOT/t").is_empty(),
            "{signal}"
        );
    }
}

#[test]
fn a_hook_that_was_killed_before_it_printed_is_reported() {
    let s = creating(format!("{MAKE}; kill -9 $PPID"));
    s.says(
        0,
        "before it printed a path",
        "ramet new a || true
        ramet gc
        test -d $ROOT/t/a -a ! -e $ROOT/remove-ran",
    );
}

#[test]
fn only_the_remove_hook_deletes_and_the_directory_decides() {
    let s = Sandbox::git();
    let hooks = |remove: &str| {
        format!("resources.p.type = 'port'\n[hooks]\nWorktreeCreate = '{MAKE}; {ANSWER}'\n{remove}")
    };
    s.settings(&hooks("")).sh("ramet new a");
    let ran = s.says(
        0,
        &s.sh("echo No WorktreeRemove hook configured, hook-based worktree left at: $ROOT/t/a"),
        "ramet remove a --json",
    );
    assert!(ran.stdout.contains(r#""removed":false"#));
    s.settings(&hooks("WorktreeRemove = 'echo I keep it'"))
        .says(1, "I keep it", "ramet remove a");
    let left = s.json(
        "ramet gc >&2
        ramet status a --json",
    );
    assert!(left["state"] == "left" && left["env"]["PORT"].is_string());
    s.says(1, "ramet forget a", "ramet new a");
    s.settings(&hooks("WorktreeRemove = 'rm -r $RAMET_PATH; exit 1'"))
        .sh("ramet remove a
            ramet remove a");
    s.assert_no_debris();
}

#[test]
fn the_provider_that_made_a_worktree_removes_it() {
    let s = Sandbox::git();
    s.sh("ramet new by-git");
    s.settings(FOLDER_HOOKS).sh("ramet new by-hook
            ramet remove by-git
            test ! -e $ROOT/removed");
    assert_eq!(
        s.settings("").sh("ramet remove by-hook
            cat $ROOT/removed"),
        "by-hook"
    );
}

#[test]
fn a_plain_directory_is_clean_only_while_it_matches_its_listing() {
    let s = Sandbox::plain();
    s.settings(FOLDER_HOOKS);
    for edit in [
        "echo x > new",
        "rm a.txt",
        "cp -p a.txt $ROOT/t; echo MADE > a.txt; touch -r $ROOT/t a.txt",
        "mkdir d",
        "chmod +x a.txt",
    ] {
        s.says(
            3,
            "unsaved work",
            &format!(
                "cd $(ramet new a)
                {edit}
                ramet remove a"
            ),
        );
        let before = s.contents("$W/a");
        s.says(
            3,
            "unsaved work",
            "ramet remove --discard a
            ramet restore a
            ramet remove a",
        );
        assert_eq!(s.contents("$W/a"), before, "{edit}");
        s.sh("ramet remove --discard a");
    }
    s.says(
        3,
        "existed before",
        "mkdir $W/old
        touch $W/old/mine
        ramet new old
        ramet remove old",
    );
}

#[test]
fn a_status_hook_speaks_for_the_worktree() {
    let s = Sandbox::plain();
    s.settings(&format!(
        "{FOLDER_HOOKS}WorktreeStatus = 'cat $ROOT/status'"
    ))
    .sh("ramet new a
        touch $W/a/unlisted");
    for (status, words) in [
        (r#"{"files": ["x.c"], "commits": 2}"#, "2 commits"),
        ("{}", "cannot be checked"),
        ("fine", "cannot be checked"),
    ] {
        s.write("../status", status);
        s.says(3, words, "ramet remove a");
    }
    s.sh(r#"echo '{"files": [], "commits": 0}' > $ROOT/status
        ramet remove a"#);
}

#[test]
fn the_shipped_pair_passes_the_contract_and_gets_no_git_setup() {
    let s = Sandbox::git();
    s.settings(&format!(
        "worktree = {{include = ['.env'], symlinkDirectories = ['ignored']}}\n{GIT_HOOKS}"
    ));
    assert_eq!(
        s.sh("touch .env
            mkdir ignored
            ls -A $(ramet new a) | xargs"),
        ".git .gitignore a.txt src"
    );
    s.sh("ramet remove a");
    let report = s.run("ramet provider test");
    assert_eq!(report.code, 0, "{}", report.stdout);
    s.assert_no_debris();
}

#[test]
fn provider_test_explains_what_a_hook_gets_wrong() {
    let s = with_hooks(
        Sandbox::plain(),
        &json!({"WorktreeCreate": "mkdir $ROOT/$RAMET_NAME && echo $ROOT/$RAMET_NAME", "WorktreeRemove": "rm -r $RAMET_PATH", "WorktreeStatus": "echo '{\"files\": []}'"}),
    );
    let ran = s.says(1, "", "ramet provider test");
    assert_eq!(ran.stdout.matches("FAILED").count(), 2, "{}", ran.stdout);
    assert!(ran.stdout.contains("replace `/`") && ran.stdout.contains("untracked files too"));
}

#[test]
fn a_hook_can_ask_ramet_but_not_wait_for_itself() {
    let s = Sandbox::git();
    s.settings(
        "hooks.WorktreeSetup = 'ramet list --quick | grep creating && ramet remove $RAMET_NAME'",
    )
    .says(1, "would wait for itself", "ramet new a");
}

#[test]
fn an_http_hook_gets_the_payload_and_only_allowed_variables() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/make", listener.local_addr().unwrap());
    let s = creating(
        json!([{"type": "http", "url": url, "headers": {"X-Key": "${KEY}/$HOME"}, "allowedEnvVars": ["KEY"]}]),
    );
    let (made, answer) = (
        s.root.join("made"),
        json!({"hookSpecificOutput": {"worktreePath": "../made"}}).to_string(),
    );
    let server = std::thread::spawn(move || {
        let mut requests = [("200 OK", answer.as_str()), ("500 Oops", "no room")]
            .into_iter()
            .map(|(status, body)| {
                let mut reader = BufReader::new(listener.accept().unwrap().0);
                let head: Vec<String> = (&mut reader)
                    .lines()
                    .map(Result::unwrap)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let payload = BufReader::new(reader.by_ref())
                    .lines()
                    .next()
                    .unwrap()
                    .unwrap();
                let _ = std::fs::create_dir(&made);
                write!(
                    reader.get_mut(),
                    "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                )
                .unwrap();
                (head, payload)
            });
        (requests.next().unwrap(), requests.next())
    });
    assert_eq!(
        s.sh("KEY=$'k\\r\\nEvil: 1' ramet new a"),
        s.sh("echo $ROOT/made")
    );
    s.says(1, "no room", "ramet new b");
    let ((head, payload), _) = server.join().unwrap();
    assert!(
        head.contains(&"x-key: kEvil: 1/".into()) && payload.contains(r#""name":"a""#),
        "{head:?}"
    );
}

#[test]
fn after_a_restore_only_the_users_files_are_work() {
    let s = Sandbox::plain();
    s.settings(&format!(
        "resources.p.type = 'port'\n{FOLDER_HOOKS}WorktreeSetup = 'date +%N > built'"
    ));
    s.sh("mkdir $(ramet new a)/d
        touch $(ramet path a)/d/new
        ramet remove --discard a
        ramet restore a");
    assert_eq!(
        s.json("ramet status a --json")["work"]["unsaved"]["files"],
        serde_json::json!(["d/new"])
    );
    s.sh("rm -r $(ramet path a)/d
        ramet remove a
        ramet new b
        ramet setup b
        ramet diff b | grep built >&2");
}

#[test]
fn the_users_remove_hook_does_not_run_while_a_process_may_write_in_the_worktree() {
    let s = Sandbox::plain();
    s.settings(&format!(
        "resources.s = {{type = 'service', command = 'sleep 300'}}\n{FOLDER_HOOKS}"
    ));
    s.sh("ramet new a");
    let sleep = unique_sleep();
    let writer = s.spawn(&format!("env -C $W/a {sleep}"));
    s.wait_until(&format!("pgrep -fx '{sleep}'"));
    s.says(
        3,
        &format!("sleep (process {})", writer.0.id()),
        "ramet remove a",
    );
    assert_eq!(
        s.json("ramet status a --json")["resources"][0]["alive"],
        true
    );
    drop(writer);
    s.sh("ramet remove a
        test ! -e $W/a");
}
