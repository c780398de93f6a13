//! `list` tells the truth at any width, and commands default to the worktree that they are run in.

use crate::support::{GIT_HOOKS, Sandbox};

/// The output of `ramet list` on a terminal of this width, in a worktree.
fn list_at(s: &Sandbox, width: usize, worktree: &str) -> String {
    s.sh(&format!(
        "cd $W/{worktree}
        script -qec 'stty cols {width} rows 24; ramet list --color never' /dev/null | tr -d '\\r'"
    ))
}

#[test]
fn columns_are_dropped_and_nothing_is_broken_across_lines() {
    let s = Sandbox::git();
    s.settings(
        "resources.web.type = 'port'\nresources.app = {type = 'service', command = 'sleep 300'}",
    );
    s.sh("ramet new a-rather-long-name
        cd $(ramet new b)
        echo more >> a.txt
        git commit -qam 'Explain at great length what this commit does and why it had to be done'");
    let _editor = s.spawn("env -C $W/b/src tail -f /dev/null");
    s.wait_until("ramet list | grep tail");
    for width in [40, 80, 120, 200] {
        let listed = list_at(&s, width, "b");
        assert_eq!(listed.lines().count(), 3, "{listed}");
        assert!(
            listed.lines().all(|line| line.chars().count() <= width),
            "{listed}"
        );
        assert!(
            listed.contains("a-rather-long-name")
                && listed.contains("b *")
                && listed.contains("committed"),
            "{listed}"
        );
    }
    let listed = list_at(&s, 120, "b");
    for fact in [
        "+1 -0",
        "1 up",
        &s.address("b", "web"),
        "tail",
        "Explain at",
    ] {
        assert!(listed.contains(fact), "{fact} in\n{listed}");
    }
    s.sh("ramet remove --discard a-rather-long-name b");
}

#[test]
fn the_lines_are_those_of_the_diff() {
    for settings in ["", GIT_HOOKS] {
        let s = Sandbox::git();
        s.commit(&[("long.txt", &"line\n".repeat(50))]);
        s.settings(settings);
        s.sh("ramet new a
            seq 9 > theirs.txt
            git add theirs.txt
            git commit -qm theirs
            cd $W/a
            git mv long.txt moved.txt
            git rm -q src/b.txt
            git commit -qm mine
            git rebase -q main
            echo more >> a.txt
            mkdir new
            seq 3 > new/'a [file]'
            seq 100 > noise.log");
        let summary = &s.json("ramet list --json")["worktrees"][0]["summary"];
        let diff = s.json("ramet diff a --json");
        assert_eq!(summary["subject"], "mine");
        assert_eq!(
            [&summary["lines"]["added"], &summary["lines"]["removed"]],
            [4, 1]
        );
        assert_eq!([&diff["insertions"], &diff["deletions"]], [4, 1]);
    }
}

#[test]
fn a_name_defaults_to_the_worktree_that_the_command_is_run_in() {
    let s = Sandbox::git();
    s.says(2, "this is not a worktree", "ramet path");
    s.sh("cd $(ramet new a)/src
        test $(ramet path) = $W/a
        test $(ramet exec -- printenv RAMET_NAME) = a
        test \"$(ramet exec -- echo a -- b)\" = 'a -- b'
        test \"$(ramet exec a echo -n x -- y)\" = 'x -- y'
        ramet env
        ramet setup
        ramet logs
        echo more >> b.txt
        ramet diff | grep more
        ramet apply
        ramet remove --discard
        cd $P
        cd $(ramet new b)
        ramet forget");
    assert_eq!(
        s.json("ramet list --json")["worktrees"],
        serde_json::json!([])
    );
}

#[test]
fn exec_finds_the_programs_of_the_worktrees_own_virtualenv() {
    let s = Sandbox::git();
    s.settings("hooks.WorktreeSetup = 'python3 -m venv --without-pip .venv'");
    s.sh("ramet new a");
    assert_eq!(
        s.sh("ramet exec a -- python -c 'import sys; print(sys.prefix)'"),
        s.sh("echo $W/a/.venv")
    );
}
