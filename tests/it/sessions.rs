//! `run`, in a real terminal and without one; `diff`, `apply` and `arena`.

use crate::support::terminal::Terminal;
use crate::support::{FOLDER_HOOKS, Sandbox, unique_sleep};

#[test]
fn without_a_terminal_clean_goes_and_everything_else_stays() {
    let s = Sandbox::git();
    let ran = s.says(5, "Deleting worktree ...\nDone.", "ramet run a -- sh -c 'pwd; exit 5'");
    assert_eq!(ran.stdout, s.sh("echo $W/a"));
    s.says(127, "Done.", "ramet run a -- no-such-program");
    s.assert_no_debris();
    s.says(0, &s.sh("echo Worktree kept at $W/dirty on branch worktree-dirty"), "ramet run dirty -- touch x");
    s.sh("ramet run kept --keep -- true; ramet new old; ramet run old --discard -- true; ramet run gone --discard -- touch x");
    assert_eq!(s.sh("ls $W | xargs; ls $(ramet restore gone)/x | wc -l"), "dirty kept old\n1");
}

#[test]
fn a_resumed_session_keeps_its_command_and_its_ownership() {
    let s = Sandbox::git();
    s.sh("ramet run a -- sh -c 'if [ -e x ]; then rm x; else touch x; fi'; test -d $W/a");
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
    terminal.enter("ramet run clean -- true").shows("Deleting worktree ...\nDone.");
    terminal
        .enter("clear; ramet run files -- sh -c 'echo hello > new'")
        .shows("You have 1 uncommitted file.")
        .shows("What now?");
    terminal.press("Down Enter").shows("+hello\nWhat now?").press("Enter").shows("Worktree kept at");
    terminal
        .enter("clear; ramet run x -- sh -c 'for i in 1 2; do git commit -qm $i --allow-empty; done'")
        .shows("You have 2 commits on worktree-x.")
        .shows("What now?");
    terminal.press("Down Down Enter").shows("Done.");
    assert_eq!(s.sh("ls $W; git -C $(ramet restore x) log -1 --format=%s"), "files\n2");
}

#[test]
fn every_ending_of_a_hook_based_session_goes_through_its_hook() {
    let s = Sandbox::git();
    s.settings(FOLDER_HOOKS).sh("ramet run headless -- true");
    let terminal = Terminal::bash(&s);
    terminal.enter("ramet run clean -- true").shows("Done.");
    terminal.enter("clear; ramet run dialog -- touch x").shows("What now?").press("Up Enter").shows("Done.");
    assert_eq!(s.sh("xargs < $ROOT/removed"), "headless clean dialog");
    s.settings(&FOLDER_HOOKS.replace("rm -rf", "echo cannot delete"));
    terminal.enter("clear; ramet run stuck -- true; echo exit=$?").shows("cannot delete").shows("exit=0");
}

#[test]
fn keys_and_a_closed_terminal_act_as_without_ramet() {
    let (s, sleep) = (Sandbox::git(), unique_sleep());
    let terminal = Terminal::bash(&s);
    terminal
        .enter(&format!("ramet run a -- sh -c 'echo up$((1+1)); exec {sleep}'"))
        .shows("up2")
        .press("C-z")
        .shows("Stopped");
    terminal.enter("fg; echo exit=$?");
    s.wait_until(&format!("ps -o stat= -p $(pgrep -xf '{sleep}') | grep '^S'"));
    terminal.press("C-c").shows("Done.").shows("exit=130");

    terminal
        .enter("clear; SHELL=/bin/sh ramet run b --discard")
        .shows("Created")
        .enter("touch work; echo in$((1+1))")
        .shows("in2")
        .tmux("kill-server");
    s.wait_until("! ramet list | grep 'in use'");
    s.sh("test -e $W/b/work");
}

#[test]
fn a_terminal_asks_for_trust_and_tmux_gets_a_window() {
    let s = Sandbox::git();
    s.write(".ramet/settings.toml", "hooks.WorktreeSetup = 'echo set-up-ran'");
    let terminal = Terminal::bash(&s);
    terminal.enter("ramet new a").shows("Approve this?").press("y").shows("│ set-up-ran");
    terminal.enter("MINE='a b' ramet run --tmux --keep -- sh -c 'echo $RAMET_NAME $MINE $(tmux display -p -t $TMUX_PANE \"#W\") > $ROOT/window;'");
    s.wait_until("test -s $ROOT/window");
    s.sh("read name a b window < $ROOT/window; test \"$a $b $window\" = \"a b $name\"");
}

#[test]
fn a_ci_step_in_a_shallow_detached_checkout_cleans_up_on_sigterm() {
    let (s, sleep) = (Sandbox::git(), unique_sleep());
    s.write(
        "Makefile",
        format!("test:\n\ttouch output $$ROOT/started; {sleep} & test -z \"$$HANG\" || wait\n"),
    );
    s.sh("git add .; git commit -qm make; git commit -qm head --allow-empty; git init -q ../ci; cd ../ci; git remote add origin file://$P
        git fetch -q --depth 1 origin $(git -C $P rev-parse HEAD); git checkout -q FETCH_HEAD; git fetch -q --depth 1 origin $(git -C $P rev-parse HEAD~2):refs/remotes/origin/main; rm ~/.gitconfig");
    let run = "setsid ramet -C ../ci run --discard --ttl 2h --";
    s.says(0, "Done.", &format!("{run} make test; rm $ROOT/started"));
    // The exit code is the shell's, since make's is 2 or 143 by whether it or its child dies first.
    let mut job = s.spawn(&format!("env HANG=1 {run} sh -c 'make test; true'"));
    s.wait_until("test -e $ROOT/started");
    job.signal("TERM");
    assert_eq!(job.wait(), Some(143));
    assert!(!s.is_running(&sleep));
    assert_eq!(s.sh("cd ../ci; git worktree list | wc -l; git branch --list 'worktree-*'"), "1");
}

#[test]
fn apply_brings_every_kind_of_change_or_nothing() {
    let s = Sandbox::git();
    s.sh("seq 100 > long; git add .; git commit -qm long; cd $(ramet new a); git mv src/b.txt moved; git commit -qm moved
        printf '\\0\\1' > binary; chmod +x a.txt; sed -i 's/^50$/mine/' long; git update-index --assume-unchanged long; touch x.log");
    let index = "cksum < $(git -C $W/a rev-parse --git-path index)";
    let before = s.sh(index);
    assert_eq!(s.json("ramet diff a --json")["files"], 4);
    assert_eq!(s.sh(index), before);

    for obstacle in ["sed -i 's/^50$/theirs/' long", "mkdir binary; touch binary/mine"] {
        s.sh(obstacle);
        let before = s.contents("src") + &s.sh("git status -s; git diff");
        s.says(1, "conflict", "ramet apply a");
        assert_eq!(s.contents("src") + &s.sh("git status -s; git diff"), before);
        s.sh("git checkout -q .; rm -rf binary");
    }
    s.sh("sed -i 's/^48$/near/' long; ramet apply a; cmp binary $W/a/binary; test -x a.txt -a -e moved -a ! -e src/b.txt -a ! -e x.log; git diff --cached --quiet");
    assert_eq!(s.sh("sed -n 48,50p long | xargs"), "near 49 mine");
    s.says(1, "nested repository", "git clone -q . $(ramet new b)/inner; ramet apply b");
}

#[test]
fn the_arena_runs_entries_side_by_side_from_one_baseline() {
    let s = Sandbox::git();
    let meet = "touch $ROOT/$RAMET_NAME; until [ -e $ROOT/good -a -e $ROOT/bad ]; do sleep 0.01; done";
    let results = &s.json(&format!("echo wip >> a.txt; ramet arena --json good='{meet}; echo fixed >> a.txt' bad='{meet}; grep -q wip a.txt; exit 3' --check 'grep -q fixed a.txt'"))["results"];
    let row = |at: usize| {
        ["exitCode", "checkExitCode"]
            .map(|key| results[at][key].as_i64().unwrap())
            .into_iter()
            .chain(results[at]["diff"]["insertions"].as_i64())
            .collect::<Vec<_>>()
    };
    assert_eq!([row(0), row(1)], [[0, 0, 1], [3, 1, 0]]);
    assert_eq!(s.sh("ramet remove --discard good bad; ramet restore good >&2; ramet apply good; xargs < a.txt; ramet remove --discard good"), "one wip fixed");
    s.settings("hooks.WorktreeSetup = 'test $RAMET_NAME != second'").says(
        1,
        "hook failed",
        "ramet arena first=true second=true",
    );
    s.assert_no_debris();
}

#[test]
fn apply_takes_the_place_of_its_last_result() {
    let s = Sandbox::git();
    s.sh("yes x | head -n 8 > a.txt; git commit -qam lines; cd $(ramet new a); echo x >> a.txt; echo 1 > new; ramet apply a; ramet apply a");
    assert_eq!(s.sh("wc -l < a.txt; cat new"), "9\n1");
    s.says(
        1,
        "conflict",
        "echo mine > src/b.txt; echo theirs > $W/a/src/b.txt; echo 2 > $W/a/new; ramet apply a",
    );
    assert_eq!(
        s.sh("cat new; git checkout -q src; ramet apply a; wc -l < a.txt; cat new src/b.txt"),
        "1\n9\n2\ntheirs"
    );
    assert_eq!(s.sh("git checkout -q .; git clean -qf; ramet apply a; wc -l < a.txt"), "9");
}

#[test]
fn a_diff_stores_no_object_and_says_what_it_leaves_out() {
    let s = Sandbox::git();
    let objects =
        s.sh("cd $(ramet new a); echo secret > new; git init -q app; touch app/f; git count-objects");
    assert!(s.says(0, "not complete", "ramet diff a").stdout.contains("+secret"));
    s.says(1, "nested repository", "ramet apply a");
    assert_eq!(s.sh("test ! -e new; git count-objects"), objects);
}

#[test]
fn what_a_killed_run_or_arena_leaves_is_replaced_or_collected() {
    let (s, sleep) = (Sandbox::git(), unique_sleep());
    s.settings("resources.p.type = 'port'");
    s.script("../job", &format!("if [ -n \"$HANG\" ]; then touch $ROOT/started; exec {sleep}; fi"));
    for command in ["ramet run --discard a -- $ROOT/job", "ramet arena a=$ROOT/job"] {
        for next in [&format!("{command}; ramet gc; ramet remove a"), "ramet gc"] {
            let killed = s.spawn(&format!("env HANG=1 setsid {command}"));
            s.wait_until("rm $ROOT/started");
            drop(killed);
            s.sh(next);
            assert!(!s.is_running(&sleep), "{command}; {next}");
            s.assert_no_debris();
        }
    }
    s.says(2, "is taken", "ramet arena a=true; ramet gc; ramet arena a=true");
}
