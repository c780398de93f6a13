//! Layers, formats, the import, and trust.

use crate::support::{REPO, Sandbox};

#[test]
fn later_layers_win_and_lists_add_up() {
    let s = Sandbox::git();
    s.settings("worktree.branchPrefix = 'user/'\nhooks.WorktreeSetup = 'echo user >> order'");
    s.write(".ramet/settings.json", "{ // why not\n \"worktree\": {\"branchPrefix\": \"team/\", \"root\": \"~/wt/{project}\"}, \"hooks\": {\"WorktreeSetup\": [\"echo team $N >> order\",]}, \"env\": {\"N\": 1}}");
    s.write(
        ".ramet/settings.local.toml",
        "[[hooks.WorktreeSetup]]\ncommand = 'sh'\nargs = ['-c', 'echo local >> order']",
    );
    assert_eq!(s.json("ramet new a --trust --json")["branch"], "team/a");
    assert_eq!(s.sh("xargs < ~/wt/app/a/order"), "user team 1 local");
    assert!(
        s.sh("ramet config | grep branchPrefix")
            .ends_with(" .ramet/settings.json")
    );
}

#[test]
fn files_work_as_people_save_them() {
    let text = "# é\r\n[worktree]  \r\n  branchPrefix = \"x-\"\r\n[hooks]\r\nWorktreeSetup = '''\r\ntouch one\r\ntouch two\r\n'''\r\n";
    let utf16 = [0xfeff]
        .into_iter()
        .chain(text.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [text.into(), format!("\u{feff}{text}").into_bytes(), utf16] {
        let s = Sandbox::git();
        s.write(".ramet/settings.toml", bytes);
        assert_eq!(
            s.sh("cd $(ramet new a --trust)
                git status -sb | xargs"),
            "## x-a ?? one ?? two"
        );
    }
}

#[test]
fn mistakes_are_named_with_their_place() {
    let cases = [
        (
            "settings.toml",
            "[worktree]\n\nbaseref = 'head'".into(),
            "settings.toml:3: unknown key `baseref`; the nearest valid key is `baseRef`",
        ),
        (
            "settings.json",
            "{\"hooks\": {\n\"WorktreeSetup\": [{\n\"comand\": \"x\"}]}}".into(),
            "settings.json:3: unknown key `comand`; the nearest valid key is `command`",
        ),
        (
            "settings.toml",
            "[resources.db]\ntype = 'postgres'\nform = 'x'".into(),
            ":3: unknown key `form`; the nearest valid key is `from`",
        ),
        (
            "settings.toml",
            "worktree.staleAfter = 'soon'".into(),
            "not a length of time",
        ),
        (
            "settings.toml",
            "worktree.root = '.git/x'".into(),
            "folder of its own",
        ),
        (
            "settings.toml",
            "resources.a = {type = 'service'}".into(),
            "needs `command`",
        ),
        (
            "settings.toml",
            "resources.a = {type = 'postgress'}".into(),
            "no resource type",
        ),
        (
            "settings.toml",
            "resources.a = {type = 'port', after = ['a']}".into(),
            "wait for each other",
        ),
        (
            "settings.toml",
            "resources = {a = {type = 'port'}, b = {type = 'port'}}".into(),
            "both set PORT",
        ),
        ("settings.json", "{\"worktree\": ".into(), "settings.json:1"),
        ("settings.json", "[".repeat(200), "limit of 128"),
        ("settings.toml", "#".repeat((1 << 20) + 1), "limit of 1 MiB"),
    ];
    for (file, text, words) in cases {
        let s = Sandbox::git();
        s.write(&format!(".ramet/{file}"), text);
        s.says(2, words, "ramet new a --trust");
    }
}

#[test]
fn an_agents_hooks_are_imported_and_its_variables_stay_secret() {
    let s = Sandbox::plain();
    let hook = |command: &str| serde_json::json!([{"matcher": "", "hooks": [{"type": "command", "command": command, "other": 1}, {"type": "command", "command": "ramet hook"}, {"type": "prompt"}]}]);
    let hooks = serde_json::json!({"WorktreeCreate": hook("mkdir -p ../t/$RAMET_NAME; echo $KEY > ../key; echo ../t/$RAMET_NAME"), "Stop": 5});
    s.write(
        ".claude/settings.json",
        r#"{"model": "x", "env": {"KEY": "wrong agent"}}"#,
    );
    s.write(
        ".wave/settings.json",
        serde_json::json!({"permissions": {}, "env": {"KEY": "s3cret"}, "hooks": hooks})
            .to_string(),
    );
    let refused = s.says(4, "mkdir -p", "ramet new a");
    let shown = s.sh("ramet trust
        ramet new a --json
        ramet config --json
        ramet exec a -- env
        grep -r s3cret $STATE || true");
    assert!(!(refused.stderr + &shown).contains("s3cret"));
    assert_eq!(s.sh("cat ../key"), "s3cret");
    s.settings("import = false")
        .says(1, "not a git repository", "ramet new b");
}

#[test]
fn nothing_runs_before_approval_and_a_change_asks_again() {
    let s = Sandbox::git();
    s.script("set up.sh", "touch $ROOT/ran");
    s.write(".ramet/settings.toml", "hooks.WorktreeSetup = '\"$RAMET_PROJECT_DIR/set up.sh\" >> $RAMET_PROJECT_DIR/out.log; echo x >> \"$RAMET_PROJECT_DIR/out.log\"'");
    s.says(4, "set up.sh", "ramet new a");
    s.sh("test ! -e $ROOT/ran -a ! -e $W
        RAMET_TRUST=1 ramet new a");
    s.says(4, "ramet trust", "ramet new b");
    s.sh("ramet trust
        ramet new b
        echo ' # only a comment' >> .ramet/settings.toml
        ramet new c");
    s.says(
        4,
        "approval",
        "echo 'true' >> 'set up.sh'
        ramet new d",
    );
    s.says(
        4,
        "approval",
        "ramet trust
        cp -a . ../copy
        cd ../copy
        ramet new d",
    );
    s.says(
        4,
        "approval",
        "ramet trust --revoke
        ramet new d",
    );
}

#[test]
fn whatever_reaches_outside_the_project_needs_approval() {
    for setup in [
        "echo \"worktree.root = '../out'\" > .ramet/settings.toml",
        "ln -s $ROOT out; echo \"worktree.root = 'out'\" > .ramet/settings.toml",
        "echo \"files.'.env'.A = 1\" > .ramet/settings.toml",
        "echo 'env.A = 1' > .ramet/settings.toml",
        "echo \"resources.p.type = 'port'\" > .ramet/settings.toml",
    ] {
        Sandbox::git().says(
            4,
            "approval",
            &format!(
                "mkdir .ramet
                {setup}
                ramet new a"
            ),
        );
    }
    Sandbox::git().sh("mkdir .ramet
        echo \"worktree.root = 'inside'\" > .ramet/settings.toml
        ramet new a
        test -d inside/a");
}

#[test]
fn a_recorded_script_that_has_changed_needs_approval_even_when_the_settings_are_gone() {
    let s = Sandbox::git();
    s.script("down.sh", "echo first > $ROOT/ran");
    s.write(
        ".ramet/settings.toml",
        "hooks.WorktreeTeardown = '$RAMET_PROJECT_DIR/down.sh'",
    );
    s.sh("ramet trust
        ramet new a
        rm .ramet/settings.toml
        sed -i s/first/second/ down.sh");
    s.says(4, "down.sh", "ramet remove a");
    assert_eq!(
        s.sh("test ! -e $ROOT/ran
            ramet trust >&2
            ramet remove a
            cat $ROOT/ran"),
        "second"
    );
}

#[test]
fn the_schema_accepts_what_ramet_accepts() {
    let schema = serde_json::from_str(
        &std::fs::read_to_string(format!("{REPO}/settings.schema.json")).unwrap(),
    )
    .unwrap();
    let is_valid = |toml: &str| jsonschema::is_valid(&schema, &toml::from_str(toml).unwrap());
    let good = "'$schema' = 'x'\nworktree = {spares = 2, fetchAfter = '1h'}\nenv.N = 1\nresources.p.type = 'port'\nhooks = {WorktreeSetup = 'a', WorktreeCreate = ['a', {hooks = [{command = 'b', timeout = 0.5}]}]}";
    assert!(is_valid(good) && is_valid("worktree.spares = 'auto'"));
    Sandbox::git().settings(good).sh("ramet config");
    assert!(!is_valid("worktree.baseref = 'head'") && !is_valid("worktree.spares = 'many'"));
}

#[test]
fn a_script_is_covered_however_it_is_named_and_no_command_hides_as_a_password() {
    for command in [
        r#""$(git rev-parse --show-toplevel)/s.sh""#,
        "d=$RAMET_PROJECT_DIR; $d/s.sh",
        "for f in *.sh; do sh $f; done",
        "sh ../../../s.sh",
        "make -fs.sh",
        "bash -c \"cd src && sh ../s.sh\"",
    ] {
        let s = Sandbox::git();
        s.write(
            ".ramet/settings.toml",
            format!("hooks.WorktreeSetup = '{command}'"),
        );
        s.says(
            4,
            "approval",
            "echo true > s.sh
            ramet trust
            echo changed > s.sh
            ramet new a",
        );
    }
    let s = Sandbox::git();
    s.write(
        ".ramet/settings.toml",
        "hooks.WorktreeTeardown = 'echo password=$(evil) x://u:pw@h'",
    );
    s.says(4, "password=$(evil) x://u:***@h", "ramet new a");
    s.says(
        4,
        "approval",
        "ramet trust
        ramet new a
        ramet trust --revoke
        ramet remove a",
    );
}

#[test]
fn a_variable_is_never_altered_and_a_secret_one_never_shown() {
    let s = Sandbox::git();
    s.write(".ramet/settings.toml", "env.PYTHON = 3.10");
    s.says(2, "text in quotes", "ramet new a");
    s.write(".ramet/settings.toml", "env.API_TOKEN = 'a&b'");
    s.says(4, "API_TOKEN=***\n", "ramet new a");
}
