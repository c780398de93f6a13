//! `run`, in a real terminal and without one; `diff`, `apply` and `arena`.

use crate::support::terminal::Terminal;
use crate::support::{FOLDER_HOOKS, Sandbox, eventually, unique_sleep};

#[test]
fn without_a_terminal_clean_goes_and_everything_else_stays() {
    let s = Sandbox::git();
    let ran = s.says(
        5,
        "Deleting worktree ...\nDone.",
        "ramet run a -- sh -c 'pwd; exit 5'",
    );
    assert_eq!(ran.stdout, s.sh("echo $W/a"));
    s.says(127, "Done.", "ramet run a -- no-such-program");
    s.assert_no_debris();
    s.says(
        0,
        &s.sh("echo Worktree kept at $W/dirty on branch worktree-dirty"),
        "ramet run dirty -- touch x",
    );
    s.sh("ramet run kept --keep -- true
        ramet new old
        ramet run old --discard -- true
        ramet run gone --discard -- touch x");
    assert_eq!(
        s.sh("ls $W | xargs
            ls $(ramet restore gone)/x | wc -l"),
        "dirty kept old\n1"
    );
}

#[test]
fn a_resumed_session_keeps_its_command_and_its_ownership() {
    let s = Sandbox::git();
    s.sh(
        "ramet run a -- sh -c 'if [ -e x ]; then rm x; else touch x; fi'
        test -d $W/a",
    );
    s.says(0, "Done.", "ramet run --resume");
    s.says(1, "no such session", "ramet run --resume");
    s.says(
        0,
        &s.sh(
            "echo Note: working directory $W/b no longer exists\\; session working directory recovered to $P",
        ),
        "ramet run b --keep -- true; rm -rf $W/b; ramet run --resume b -- true",
    );
}

#[test]
fn a_live_session_holds_its_worktree() {
    Sandbox::git().says(
        3,
        "live session",
        "ramet run a -- sh -c 'ramet list | grep \"in use\" && ramet remove --discard a'",
    );
}

#[test]
fn the_dialog_offers_keep_diff_and_remove() {
    let s = Sandbox::git();
    let terminal = Terminal::bash(&s);
    terminal
        .enter("ramet run clean -- true")
        .shows("Deleting worktree ...\nDone.");
    terminal
        .enter("clear; ramet run files -- sh -c 'echo hello > new'")
        .shows("You have 1 uncommitted file.")
        .shows("What now?");
    terminal
        .press("Down Enter")
        .shows("+hello\nWhat now?")
        .press("Enter")
        .shows("Worktree kept at");
    terminal
        .enter(
            "clear; ramet run x -- sh -c 'for i in 1 2; do git commit -qm $i --allow-empty; done'",
        )
        .shows("You have 2 commits on worktree-x.")
        .shows("What now?");
    terminal.press("Down Down Enter").shows("Done.");
    assert_eq!(
        s.sh("ls $W
            git -C $(ramet restore x) log -1 --format=%s"),
        "files\n2"
    );
}

#[test]
fn every_ending_of_a_hook_based_session_goes_through_its_hook() {
    let s = Sandbox::git();
    s.settings(FOLDER_HOOKS).sh("ramet run headless -- true");
    let terminal = Terminal::bash(&s);
    terminal.enter("ramet run clean -- true").shows("Done.");
    terminal
        .enter("clear; ramet run dialog -- touch x")
        .shows("What now?")
        .press("Up Enter")
        .shows("Done.");
    assert_eq!(s.sh("xargs < $ROOT/removed"), "headless clean dialog");
    s.settings(&FOLDER_HOOKS.replace("rm -rf", "echo cannot delete"));
    terminal
        .enter("clear; ramet run stuck -- true; echo exit=$?")
        .shows("cannot delete")
        .shows("exit=0");
}

#[test]
fn keys_and_a_closed_terminal_act_as_without_ramet() {
    let s = Sandbox::git();
    let sleep = unique_sleep();
    let terminal = Terminal::bash(&s);
    terminal
        .enter(&format!(
            "ramet run a -- sh -c 'echo up$((1+1)); exec {sleep}'"
        ))
        .shows("up2")
        .press("C-z")
        .shows("Stopped");
    terminal.enter("fg; echo exit=$?");
    s.wait_until(&format!(
        "ps -o stat= -p $(pgrep -xf '{sleep}') | grep '^S'"
    ));
    terminal.press("C-c").shows("Done.").shows("exit=130");

    terminal
        .enter("clear; SHELL=/bin/sh ramet run b --discard")
        .shows("Created")
        .enter("touch work; echo in$((1+1))")
        .shows("in2")
        .tmux("kill-server");
    eventually("the session's end", || {
        !s.sh("ramet list").contains("in use")
    });
    s.sh("test -e $W/b/work");
}

#[test]
fn a_terminal_asks_for_trust_and_tmux_gets_a_window() {
    let s = Sandbox::git();
    s.write(
        ".ramet/settings.toml",
        "hooks.WorktreeSetup = 'echo set-up-ran'",
    );
    let terminal = Terminal::bash(&s);
    terminal
        .enter("ramet new a")
        .shows("Approve this?")
        .press("y")
        .shows("│ set-up-ran");
    terminal.enter("MINE='a b' ramet run --tmux --keep -- sh -c 'echo $RAMET_NAME $MINE $(tmux display -p -t $TMUX_PANE \"#W\") > $ROOT/window;'");
    s.wait_until("test -s $ROOT/window");
    s.sh("read name a b window < $ROOT/window
        test \"$a $b $window\" = \"a b $name\"");
}

#[test]
fn a_ci_step_in_a_shallow_detached_checkout_cleans_up_on_sigterm() {
    let s = Sandbox::git();
    let sleep = unique_sleep();
    s.write(
        "Makefile",
        format!("test:\n\ttouch output $$ROOT/started; {sleep} & test -z \"$$HANG\" || wait\n"),
    );
    s.sh("git add .
        git commit -qm make
        git commit -qm head --allow-empty
        git init -q ../ci
        cd ../ci
        git remote add origin file://$P
        git fetch -q --depth 1 origin $(git -C $P rev-parse HEAD)
        git checkout -q FETCH_HEAD
        git fetch -q --depth 1 origin $(git -C $P rev-parse HEAD~2):refs/remotes/origin/main
        rm ~/.gitconfig");
    let run = "setsid ramet -C ../ci run --discard --ttl 2h --";
    s.says(
        0,
        "Done.",
        &format!(
            "{run} make test
        rm $ROOT/started"
        ),
    );
    // The exit code is the shell's, since make's is 2 or 143 by whether it or its child dies first.
    let mut job = s.spawn(&format!("env HANG=1 {run} sh -c 'make test; true'"));
    s.wait_until("test -e $ROOT/started");
    job.signal("TERM");
    assert_eq!(job.wait(), Some(143));
    assert!(!s.is_running(&sleep));
    assert_eq!(
        s.sh("cd ../ci
            git worktree list | wc -l
            git branch --list 'worktree-*'"),
        "1"
    );
}

#[test]
fn what_a_killed_run_or_arena_leaves_is_replaced_or_collected() {
    let s = Sandbox::git();
    let sleep = unique_sleep();
    s.settings("resources.p.type = 'port'");
    s.script(
        "../job",
        &format!("if [ -n \"$HANG\" ]; then touch $ROOT/started; exec {sleep}; fi"),
    );
    for command in [
        "ramet run --discard a -- $ROOT/job",
        "ramet arena a=$ROOT/job",
    ] {
        for next in [&format!("{command}; ramet gc; ramet remove a"), "ramet gc"] {
            let killed = s.spawn(&format!("env HANG=1 setsid {command}"));
            s.wait_until("rm $ROOT/started");
            drop(killed);
            s.sh(next);
            assert!(!s.is_running(&sleep), "{command}; {next}");
            s.assert_no_debris();
        }
    }
    s.says(
        2,
        "is taken",
        "ramet arena a=true
        ramet gc
        ramet arena a=true",
    );
}

#[test]
fn a_worktree_that_a_discarding_run_has_left_to_the_user_is_not_collected() {
    let s = Sandbox::git();
    let sleep = unique_sleep();
    s.says(
        1,
        "is kept",
        "mkdir -p ~/.config/ramet
        echo 'hooks.WorktreeSetup = \"false\"' > ~/.config/ramet/settings.toml
        ramet run --discard --keep-on-failure a -- true",
    );
    s.settings("").sh("ramet gc
        ramet remove a
        ramet arena a=true b='rm -rf $PWD' --check true || ramet gc
        ramet path a
        ramet remove a");
    for taking_over in ["ramet new a", "ramet setup a", "ramet run a -- true"] {
        let killed = s.spawn(&format!(
            "setsid ramet run --discard a -- sh -c 'cd /; touch $ROOT/started; exec {sleep}'"
        ));
        s.wait_until("rm $ROOT/started");
        drop(killed);
        s.sh(&format!(
            "{taking_over}
            ramet gc
            ramet path a
            ramet remove a"
        ));
        assert!(!s.is_running(&sleep), "{taking_over}");
    }
}

#[test]
fn on_a_terminal_a_discarded_run_ends_its_background_children() {
    let s = Sandbox::git();
    s.script("../job", "trap '' HUP\nsleep 60 &\necho $! > $ROOT/child");
    s.sh(
        "script -qec 'ramet run --discard -- $ROOT/job' /dev/null </dev/null
        fails grep -qs '^State:.[RS]' /proc/$(cat $ROOT/child)/status",
    );
}
