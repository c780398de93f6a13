//! Shells, `adopt`, and how output behaves.

use crate::support::Sandbox;
use crate::support::terminal::Terminal;

#[test]
fn each_shell_changes_directory_completes_names_and_leaves_a_removed_worktree() {
    for (shell, init) in [
        ("bash --norc", r#"eval "$(ramet shell-init bash)""#),
        ("zsh -f", r#"eval "$(ramet shell-init zsh)""#),
        ("fish -N", "ramet shell-init fish | source"),
    ] {
        let s = Sandbox::git();
        s.settings("worktree.root = '~/trees'").sh("ramet new alpha
                ramet new beta");
        let terminal = Terminal::open(&s, shell);
        let at = |dir: &str| s.sh(&format!("echo at {dir}."));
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
    s.sh("git worktree add -q ../side
        git -C ../side commit -qm mine --allow-empty
        touch ../side/x
        ramet list | grep \"not ramet's.*side\"");
    s.says(2, "not a linked git worktree", "ramet adopt src");
    s.says(
        3,
        "x",
        "ramet adopt ../side
        ramet remove side",
    );
    assert_eq!(
        s.sh("ramet remove --discard side
        git log -1 --format=%s side
        git -C $(ramet restore side) status -sb"),
        "mine\n## side\n?? x"
    );
}

#[test]
fn output_suits_where_it_goes() {
    let s = Sandbox::git();
    s.sh("seq 200000 > $(ramet new a-rather-long-name-for-a-worktree)/big");
    assert!(
        !s.sh("ramet list").contains('\x1b') && s.sh("ramet list --color always").contains('\x1b')
    );
    assert_eq!(s.says(0, "", "ramet diff $W/* | head -n 1").stderr, "");
    s.says(0, "record written", "RAMET_LOG=debug ramet new b");
    s.sh("ramet man ../man
        grep -q keep-branch <(sed 's/\\\\//g' ../man/ramet-remove.1)");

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
