//! A process in a worktree gets that worktree's variables, and no other checkout's.

use crate::support::servers::Postgres;
use crate::support::terminal::Terminal;
use crate::support::{Sandbox, unique_sleep};

const WEB: &str = "worktree.include = ['.env*', '.venv/']\nresources.web.type = 'port'\n";

fn project() -> Sandbox {
    let s = Sandbox::git();
    s.commit(&[(".gitignore", ".env*\n.venv/\n"), (".env", "PORT=3000\n")]);
    s.sh("mkdir -p .venv/bin
        touch .venv/pyvenv.cfg");
    s.settings(WEB);
    s
}

#[test]
fn a_variable_that_depends_on_the_environment_is_left_to_the_files() {
    let s = project();
    s.sh("ramet new a");
    assert_eq!(
        s.sh("PORT=3000 ramet exec a -- printenv PORT"),
        s.own("a", "web")
    );

    for (file, content) in [
        (".env.test", "PORT=3001"),
        ("phpunit.xml", "<env name=\"PORT\" value=\"1\"/>"),
    ] {
        s.write(&format!("../app.worktrees/a/{file}"), content);
        assert_eq!(
            s.sh("PORT=3000 ramet exec a -- sh -c 'echo ${PORT-unset}'"),
            "unset",
            "{file}"
        );
        assert_eq!(
            s.sh("export PORT=3000
                eval \"$(ramet env a --shell)\"
                echo ${PORT-unset}"),
            "unset"
        );
        assert_eq!(
            s.says(0, "PORT is left to the dotenv files", "ramet env a")
                .stdout,
            ""
        );
        s.sh(&format!("rm $W/a/{file}"));
    }
}

#[test]
fn each_package_keeps_its_own_value_of_one_variable() {
    let s = project();
    s.write("src/.env", "PORT=4000\nWEB=http://localhost:3000\n");
    s.settings(&format!(
        "{WEB}resources.api = {{ type = 'port', file = 'src/.env' }}"
    ));
    s.sh("ramet new a");
    assert_eq!(
        s.read("a", "src/.env"),
        format!(
            "PORT={}\nWEB={}\n",
            s.own("a", "api"),
            s.address("a", "web")
        )
    );
    assert_eq!(
        s.sh("PORT=1 ramet exec a -- sh -c 'echo ${PORT-unset}'"),
        "unset"
    );
}

#[test]
fn nothing_of_one_worktree_reaches_the_commands_hooks_and_services_of_another() {
    let s = project();
    let show = "echo $APP ${ONLY_A-unset} $VIRTUAL_ENV $PYTHONPATH >> $ROOT/seen";
    s.settings(&format!("{WEB}env.ONLY_A = '1'"))
        .sh("ramet new a");
    s.settings(&format!(
        "{WEB}hooks = {{ WorktreeSetup = '{show}', WorktreeTeardown = '{show}' }}
        resources.app = {{ type = 'service', command = '{show}; {}' }}",
        unique_sleep()
    ));
    let in_a = "APP=http://localhost:3000 VIRTUAL_ENV=$P/.venv PYTHONPATH=$P/src ramet exec a --";
    s.sh(&format!("{in_a} ramet new b"));
    let own = s.sh(&format!(
        "echo {} unset $W/b/.venv $W/b/src",
        s.address("b", "web")
    ));
    s.sh(&format!("{in_a} ramet exec b -- sh -c '{show}'"));
    s.sh(&format!("{in_a} ramet run b -- sh -c '{show}'"));
    s.sh(&format!("{in_a} ramet remove b"));
    assert_eq!(s.sh("cat $ROOT/seen"), vec![own; 5].join("\n"));
}

#[test]
fn a_worktree_made_from_inside_another_copies_the_main_database() {
    let mut s = project();
    let _server = Postgres::start(&mut s);
    s.settings("resources.db.type = 'postgres'");
    s.sh("export DATABASE_URL=$PG/app
        ramet new a");
    s.sh("ramet exec a -- sh -c 'psql $DATABASE_URL -c \"delete from notes\"; ramet new b'");
    assert_eq!(
        s.sh("ramet exec b -- sh -c 'psql -At $DATABASE_URL -c \"table notes\"'"),
        "main"
    );
}

#[test]
fn a_subagents_commands_get_its_own_worktrees_variables() {
    let s = project();
    s.sh("ramet new a
        ramet install claude
        grep -q SessionStart .claude/settings.json");
    let in_agent = |script: &str| {
        s.sh(&format!(
            "CLAUDE_ENV_FILE=$ROOT/env ramet exec a -- bash -c {}",
            shell_words::quote(script)
        ))
    };
    in_agent(r#"echo '{"hook_event_name": "SessionStart"}' | ramet hook"#);
    in_agent(
        r#"echo '{"hook_event_name": "WorktreeCreate", "name": "agent-abc123"}' | ramet hook"#,
    );

    let port_in = |dir: &str| {
        in_agent(&format!(
            "cd {dir}; . $CLAUDE_ENV_FILE; echo ${{PORT-unset}}"
        ))
    };
    assert_eq!(port_in("$W/agent-abc123/src"), s.own("agent-abc123", "web"));
    assert_eq!(port_in("$W/a"), s.own("a", "web"));
    assert_eq!(port_in("$P"), "unset");
}

/// Each shell, with the lines that load ramet and direnv.
const SHELLS: [(&str, &str, &str); 3] = [
    (
        "bash --norc",
        r#"eval "$(ramet shell-init bash)""#,
        r#"eval "$(direnv hook bash)""#,
    ),
    (
        "zsh -f",
        r#"eval "$(ramet shell-init zsh)""#,
        r#"eval "$(direnv hook zsh)""#,
    ),
    (
        "fish -N",
        "ramet shell-init fish | source",
        "direnv hook fish | source",
    ),
];

/// Enters `command`, and then checks the variables as they are at the next prompt.
#[track_caller]
fn after(terminal: &Terminal, command: &str, expected: &str) {
    terminal
        .enter(command)
        .enter("clear; $ROOT/show")
        .shows(&format!("<{expected}>"));
}

#[test]
fn a_shells_variables_follow_its_directory_and_are_put_back() {
    for (shell, load_ramet, _) in SHELLS {
        let s = project();
        s.script("../show", "echo \"<$PORT $VIRTUAL_ENV ${PATH%%:*}>\"");
        s.sh("ramet new a
            ramet new b");
        let place =
            |port: &str, dir: &str| s.sh(&format!("echo {port} {dir}/.venv {dir}/.venv/bin"));
        let main = place("3000", "$P");
        let a = place(&s.own("a", "web"), "$W/a");
        let b = place(&s.own("b", "web"), "$W/b");

        let terminal = Terminal::open(
            &s,
            &format!("env PORT=3000 VIRTUAL_ENV=$P/.venv PATH=$P/.venv/bin:$PATH {shell}"),
        );
        terminal
            .enter(load_ramet)
            .enter("ramet cd a; $ROOT/show")
            .shows(&format!("<{a}>"));
        after(&terminal, "cd $W/b/src", &b);
        after(&terminal, "export PORT=1; cd ..", &place("1", "$W/b"));
        after(&terminal, "export PORT=3000; cd $W/a", &a);
        after(&terminal, "cd $P", &main);
    }
}

#[test]
fn a_shells_variables_get_along_with_direnv() {
    for (shell, load_ramet, load_direnv) in SHELLS {
        for order in [[load_ramet, load_direnv], [load_direnv, load_ramet]] {
            let s = project();
            s.script("../show", "echo \"<$PORT,$MORE>\"");
            s.write(".envrc", "export PORT=3000 MORE=yes\n");
            s.sh("direnv allow
                ramet new a");
            let port = s.own("a", "web");

            let terminal = Terminal::open(&s, shell);
            terminal.enter(order[0]).enter(order[1]);
            after(&terminal, "", "3000,yes");
            after(&terminal, "ramet cd a", &format!("{port},"));
            after(&terminal, "direnv allow", &format!("{port},yes"));
            after(&terminal, "cd $P", "3000,yes");
            after(&terminal, "cd $W/a", &format!("{port},yes"));
            after(&terminal, "cd $ROOT", ",");
        }
    }
}

#[test]
fn values_from_a_siblings_dotenv_file_follow_too() {
    let s = Sandbox::git();
    s.settings("worktree.include = ['.env']\nresources.web.type = 'port'");
    s.sh("mkdir ignored
        printf 'PORT=3000\\nORIGIN=http://localhost:3000\\nMEDIA=%s/ignored\\n' $P > .env
        ramet new a
        ramet new b");
    assert_eq!(
        s.sh("set -a
            . $W/a/.env
            ramet exec b -- printenv ORIGIN MEDIA"),
        s.sh("set -a
            . $W/b/.env
            printenv ORIGIN MEDIA")
    );
}
