//! `init`, shells, `adopt`, and how output behaves.

use crate::support::Sandbox;
use crate::support::terminal::Terminal;

#[test]
fn init_writes_settings_that_work_as_they_are() {
    let s = Sandbox::git();
    s.write(".env", "PORT=3000\nDB_PORT=5432\nDATABASE_URL=sqlite:///dev.db\nREPORTS=postgres://db.invalid/x\nREDIS_URL=redis://localhost:6379\n");
    let found = s.sh("touch dev.db compose.yaml; ramet init");
    assert!(
        found.contains("a git checkout") && found.contains("REPORTS: left shared"),
        "{found}"
    );
    let made = s.json("ramet new a --json; ramet remove a");
    assert_eq!(
        Vec::from_iter(made["env"].as_object().unwrap().keys()),
        ["COMPOSE_PROJECT_NAME", "DATABASE_URL", "PORT", "REDIS_URL"]
    );
    s.says(1, "exists already", "ramet init");
    assert_eq!(
        Sandbox::plain().json("echo PORT=1 > .env; ramet init >&2; ramet new a --json")["provider"],
        "copy"
    );
}

#[test]
fn init_approves_only_what_it_wrote() {
    let s = Sandbox::git();
    s.write(
        ".ramet/settings.local.toml",
        "hooks.WorktreeSetup = 'touch $ROOT/ran'",
    );
    s.says(4, "approval", "ramet init --trust; ramet new a");
}

#[test]
fn each_shell_changes_directory_completes_names_and_leaves_a_removed_worktree() {
    for (shell, init) in [
        ("bash --norc", r#"eval "$(ramet shell-init bash)""#),
        ("zsh -f", r#"eval "$(ramet shell-init zsh)""#),
        ("fish -N", "ramet shell-init fish | source"),
    ] {
        let s = Sandbox::git();
        s.settings("worktree.root = '~/trees'")
            .sh("ramet new alpha; ramet new beta");
        let (terminal, at) = (Terminal::open(&s, shell), |dir: &str| {
            s.sh(&format!("echo at {dir}."))
        });
        terminal
            .enter(init)
            .enter("ramet cd alpha; cd src; echo at $PWD.")
            .shows(&at("~/trees/alpha/src"));
        terminal
            .enter("ramet remove alpha; echo at $PWD.")
            .shows(&at("$P"));
        terminal
            .press("r a m e t Space p a t h Space b e Tab")
            .shows("ramet path beta")
            .press("C-c");
        terminal
            .enter("clear; ramet cd; echo at $PWD.")
            .shows("(main checkout)")
            .press("b t Enter")
            .shows(&at("~/trees/beta"));
    }
}

#[test]
fn list_shows_other_worktrees_and_adopt_takes_one_over() {
    let s = Sandbox::git();
    s.sh("git worktree add -q ../side; git -C ../side commit -qm mine --allow-empty; touch ../side/x; ramet list | grep \"not ramet's.*side\"");
    s.says(2, "not a linked git worktree", "ramet adopt src");
    s.says(3, "x", "ramet adopt ../side; ramet remove side");
    assert_eq!(s.sh("ramet remove --discard side; git log -1 --format=%s side; git -C $(ramet restore side) status -sb"), "mine\n## side\n?? x");
}

#[test]
fn output_suits_where_it_goes() {
    let s = Sandbox::git();
    s.sh("seq 200000 > $(ramet new a-rather-long-name-for-a-worktree)/big");
    assert!(
        !s.sh("ramet list").contains('\x1b') && s.sh("ramet list --color always").contains('\x1b')
    );
    assert_eq!(
        s.says(0, "", "set -o pipefail; ramet diff $W/* | head -n 1")
            .stderr,
        ""
    );
    s.says(0, "record written", "RAMET_LOG=debug ramet new b");
    s.sh("ramet man ../man; grep -q keep-branch <(sed 's/\\\\//g' ../man/ramet-remove.1)");

    let terminal = Terminal::bash(&s);
    terminal
        .enter("stty cols 70; clear; NO_COLOR=1 ramet list; echo end$?")
        .shows("end0");
    let screen = terminal.tmux("capture-pane -p -e");
    assert!(
        !screen.contains('\x1b')
            && screen.contains("dirty")
            && screen.lines().all(|line| line.chars().count() <= 70),
        "{screen}"
    );
}

#[test]
fn init_copies_what_a_project_needs_and_names_what_it_leaves_out() {
    let s = Sandbox::git();
    let found = s.sh(
        "printf 'venv\\nCargo.lock\\n*.sqlite3\\n' >> .gitignore; git commit -qam ignores
        python3 -m venv --without-pip venv; touch Cargo.lock db.sqlite3 x.log; ramet init",
    );
    assert!(found.contains("add them to `include`: x.log\n"), "{found}");
    assert_eq!(
        s.sh("ls $(ramet new a) | xargs"),
        "Cargo.lock a.txt db.sqlite3 src venv"
    );
    assert_eq!(s.run("VIRTUAL_ENV=$P/venv ramet exec a -- true").stderr, "");
    s.says(
        0,
        "is not this worktree's",
        "rm -r $W/a/venv; VIRTUAL_ENV=$P/venv ramet exec a -- true",
    );
}

#[test]
fn the_virtualenv_that_inits_setup_makes_is_no_unsaved_work() {
    let s = Sandbox::git();
    s.sh("touch requirements.txt; git add .; git commit -qm python; ramet init; test -x $(ramet new a)/.venv/bin/python; ramet remove a");
}

#[test]
fn init_finds_a_virtualenv_that_ignores_itself_and_each_sqlite_file() {
    let s = Sandbox::git();
    s.sh("mkdir .venv; touch .venv/pyvenv.cfg my.db y.db; echo '*' > .venv/.gitignore; echo '*.db' >> .git/info/exclude; echo DATABASE_URL=sqlite:///my.db > .env");
    assert_eq!(
        s.sh("ramet init >&2; cd $(ramet new a); ls .venv/* *.db | xargs"),
        ".venv/pyvenv.cfg y.db"
    );
}
