//! ramet as a coding agent's hook.

use serde_json::{Value, json};

use crate::support::Sandbox;

fn hook(event: &str, cwd: &str, mut payload: Value) -> String {
    payload.as_object_mut().unwrap().extend([
        ("hook_event_name".into(), json!(event)),
        ("cwd".into(), json!(cwd)),
        ("session_id".into(), json!("s1")),
    ]);
    let escaped = payload.to_string().replace('"', "\\\"");
    format!("cd /\nramet hook <<<\"{escaped}\"")
}

#[test]
fn create_prints_only_the_path_and_remove_never_loses_work() {
    let s = Sandbox::git();
    s.settings("hooks.WorktreeSetup = 'echo noise; grep -q \"session_id.:.s1\"'");
    assert_eq!(
        s.sh(&hook("WorktreeCreate", "$P/src", json!({"name": "a"}))),
        s.sh("echo $W/a")
    );
    s.sh(&hook(
        "WorktreeCreate",
        "$P",
        json!({"name": "agent-a1b2c3d"}),
    ));
    assert_eq!(
        s.json("ramet status agent-a1b2c3d --json")["ephemeral"],
        true
    );

    s.sh("cd $W/a
        git commit -qm mine --allow-empty
        touch notes");
    for name in ["a", "a", "agent-a1b2c3d"] {
        assert_eq!(
            s.sh(&hook(
                "WorktreeRemove",
                "/",
                json!({"worktree_path": format!("$W/{name}")})
            )),
            ""
        );
    }
    assert_eq!(
        s.sh("git branch --list 'worktree-*' --format='%(subject)'
        ls $(ramet restore a --no-setup) | grep notes"),
        "mine\nnotes"
    );
    s.says(
        1,
        "no worktree",
        &hook("WorktreeRemove", "$P", json!({"worktree_path": "$P/src"})),
    );
}

#[test]
fn the_guard_denies_the_main_checkout_and_siblings_whatever_the_settings_say() {
    let s = Sandbox::git();
    s.sh("ramet new a
        ramet new b
        ln -s $P/src $W/a/link
        ln -s $P/absent $W/a/dangling");
    s.settings("not toml");
    let write = |cwd: &str, file: &str| {
        hook(
            "PreToolUse",
            cwd,
            json!({"tool_name": "Write", "tool_input": {"file_path": file}}),
        )
    };
    for (file, right) in [
        ("$P/a.txt", "a.txt"),
        ("../../b/new/f", "new/f"),
        ("../link/b.txt", "src/b.txt"),
        ("../dangling", "absent"),
        ("$W/a/x/../../../app/a.txt", "a.txt"),
    ] {
        let denied = s.says(
            2,
            &s.sh(&format!("echo Write to $W/a/{right} instead")),
            &write("$W/a/src", file),
        );
        assert!(denied.stderr.starts_with("Access denied: ") && denied.stdout.is_empty());
    }
    assert!(s.sh("ramet logs a").contains("Worktree safety violation"));
    for (cwd, file) in [
        ("$W/a", "new/file"),
        ("$W/a", "$ROOT/elsewhere"),
        ("$W/a", "$P-other/x"),
        ("$P", "$W/a/a.txt"),
    ] {
        let ran = s.run(&write(cwd, file));
        assert_eq!((ran.code, ran.stdout + &ran.stderr), (0, String::new()));
    }
}

#[test]
fn payloads_past_the_limits_are_refused() {
    let s = Sandbox::git();
    s.says(
        2,
        "16 MiB",
        "head -c 17000000 /dev/zero | tr '\\0' ' ' | ramet hook",
    );
    s.says(2, "128", "printf '[%.0s' {1..200} | ramet hook");
    s.says(2, "not JSON", "echo nonsense | ramet hook");
}

#[test]
fn the_status_line_shows_the_branch_only_inside_a_worktree() {
    let s = Sandbox::git();
    assert_eq!(
        s.sh("ramet new a >&2
            ramet statusline
            cd $W/a/src
            ramet statusline"),
        "⎇ worktree-a (a)"
    );
    assert_eq!(
        s.sh(r#"git -C $W/a checkout -qb other
        echo "{\"workspace\": {\"current_dir\": \"$W/a\"}}" | ramet statusline"#),
        "⎇ other (a)"
    );
}

#[test]
fn install_keeps_the_file_and_uninstall_gives_it_back() {
    let s = Sandbox::git();
    let original = "{\n    // mine\n    \"model\": \"x\",\n    \"hooks\": {\n        \"PreToolUse\": [\n            {\"hooks\": [{\"command\": \"lint\"}]}\n        ]\n    }\n}";
    s.write(".claude/settings.json", original);
    let installed = s.sh("ramet install claude
        cat .claude/settings.json");
    assert!(
        installed.starts_with("{\n    // mine\n    \"model\": \"x\",")
            && installed.matches("\"ramet hook\"").count() == 4,
        "{installed}"
    );
    assert_eq!(
        s.sh("ramet install claude
            cat .claude/settings.json"),
        installed
    );
    assert_eq!(s.json("ramet new a --json")["provider"], "git");
    assert_eq!(
        s.sh("ramet install claude --uninstall
            cat .claude/settings.json"),
        original
    );
    s.sh("ramet install wave --user
        grep -q WorktreeCreate ~/.wave/settings.json");
}

#[test]
fn hooks_that_were_there_stay_the_provider() {
    for existing in [
        "true",
        "echo '# mine' > .ramet/settings.toml",
        "echo '{/* mine */}' > .ramet/settings.json",
    ] {
        let s = Sandbox::plain();
        let group = |command: &str| json!([{"hooks": [{"type": "command", "command": command, "timeout": 30}]}]);
        let agent = json!({"env": {"K": "v"}, "hooks": {"WorktreeCreate": group("mkdir ../$K-$RAMET_NAME; echo ../$K-$RAMET_NAME"), "WorktreeRemove": group("rmdir $RAMET_PATH")}});
        s.write(".claude/settings.json", agent.to_string());
        s.sh(&format!(
            "mkdir .ramet
            {existing}
            ramet trust
            ramet install claude
            fails grep mkdir .claude/settings.json"
        ));
        assert_eq!(
            s.sh(&hook("WorktreeCreate", "$P", json!({"name": "a"}))),
            s.sh("echo $ROOT/v-a")
        );
        assert_eq!(
            s.json(
                "ramet remove a
            test ! -e ../v-a
            ramet install claude --uninstall
            cat .claude/settings.json"
            ),
            agent
        );
        assert_eq!(
            s.sh("grep -r mkdir .ramet || true
                ramet new b"),
            s.sh("echo $ROOT/v-b")
        );
    }
}

#[test]
fn half_a_surrogate_pair_in_an_edit_is_no_reason_to_deny_it() {
    let s = Sandbox::git();
    let edit = |file: &str| {
        format!(
            r#"printf %s '{{"hook_event_name": "PreToolUse", "cwd": "'$W/a'", "tool_input": {{"content": "\ud83d", "file_path": "'{file}'"}}}}' | ramet hook"#
        )
    };
    s.sh(&format!(
        "ramet new a
        {}",
        edit("$W/a/x")
    ));
    s.says(2, "Access denied", &edit("$P/x"));
}
