//! `new`, `list`, `path` and `exec` with the git provider.

use serde_json::json;

use crate::support::{Sandbox, unique_sleep};

#[test]
fn new_prints_only_the_path_and_leaves_the_main_checkout_as_it_was() {
    let s = Sandbox::git();
    let config = s.sh("cat .git/config");
    assert_eq!(s.sh("ramet new feat/x"), s.sh("echo $W/feat-x"));
    assert_eq!(s.sh("git -C $W/feat-x status -sb"), "## worktree-feat/x");
    assert_eq!(s.sh("git status --porcelain"), "");
    assert_eq!(s.sh("cat .git/config"), config);
    assert_eq!(
        s.sh("ramet exec feat/x -- sh -c 'echo $PWD $RAMET_NAME'"),
        s.sh("echo $W/feat-x feat/x")
    );
    s.says(7, "", "ramet exec $W/feat-x -- sh -c 'exit 7'");
    s.says(127, "not found", "ramet exec feat/x -- no-such-program");
    s.sh("git worktree remove $W/feat-x");
}

#[test]
fn json_has_the_documented_fields() {
    let s = Sandbox::git();
    let made = s.json("ramet new a --json");
    let expected = json!({"name": "a", "branch": "worktree-a", "provider": "git", "hookBased": false, "base": s.sh("git rev-parse HEAD"), "state": "ready", "env": {}, "isNew": true});
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(&made[key], value, "{key}"));
    assert_eq!(
        s.json("ramet list --json")["worktrees"][0]["path"],
        made["path"]
    );
    for (script, code) in [
        ("ramet path b --json", "not_found"),
        ("ramet new a..b --json", "worktree_invalid_slug"),
        ("ramet new --json --bogus", "usage"),
    ] {
        let error = &s.json(&format!("fails {script}"))["error"];
        assert!(
            error["code"] == code && error["message"].is_string() && error["hint"].is_string(),
            "{error}"
        );
    }
}

#[test]
fn new_reattaches_and_makes_siblings_from_inside() {
    let s = Sandbox::git();
    s.sh("ramet new a
        echo edit > $W/a/a.txt");
    assert_eq!(s.json("ramet new a --json")["isNew"], false);
    assert_eq!(s.sh("cat $W/a/a.txt"), "edit");
    assert_eq!(
        s.sh("cd $W/a/src
        ramet new b"),
        s.sh("echo $W/b")
    );
    assert_eq!(s.sh("basename $(ramet new)").split('-').count(), 3);
    s.says(2, "letter case", "ramet new A");
    s.says(
        1,
        "no longer the worktree",
        "rm -rf $W/b
        mkdir $W/b
        touch $W/b/x
        ramet new b",
    );
}

#[test]
fn bad_input_names_the_cause_and_leaves_nothing() {
    let s = Sandbox::git();
    s.says(2, "not a valid name", "ramet new '../x'");
    s.says(2, "not a commit", "ramet new a --base nowhere");
    s.says(2, "not a commit", "ramet new a --base=--help");
    s.says(2, "not a valid branch", "ramet new a --branch 'a b'");
    s.says(3, "checked out at", "ramet new a --branch main");
    s.says(2, "no provider", "ramet new a --provider cvs");
    s.says(
        1,
        "`git` was not found",
        "program=$(command -v ramet)
        PATH=/nowhere $program new a",
    );
    s.says(
        1,
        "cannot lock ref",
        "git branch worktree-x/y
        ramet new x",
    );
    s.says(
        1,
        "is not a worktree",
        "git branch -D worktree-x/y
        mkdir -p $W/a
        echo mine > $W/a/file
        ramet new a",
    );
    assert_eq!(
        s.sh("cat $W/a/file
        rm -r $W/a"),
        "mine"
    );
    s.assert_no_debris();
    Sandbox::plain().says(1, "--provider copy", "ramet new a");
}

#[test]
fn branches_are_checked_out_made_or_refused() {
    let s = Sandbox::with_origin();
    s.sh("git push -q origin main:remote-only
        git branch local
        git branch worktree-old
        git commit -qm second --allow-empty");
    s.sh("ramet new l --branch local
        ramet new r --branch remote-only
        ramet new n --branch brand-new");
    assert_eq!(
        s.sh("git -C $W/r rev-parse --abbrev-ref @{u}"),
        "origin/remote-only"
    );
    s.says(2, "--base", "ramet new old --base HEAD");
    s.says(0, "exists already", "ramet new old");
    s.sh("ramet remove l r n old");
    assert_eq!(
        s.sh("git branch --format='%(refname:short)' | xargs"),
        "brand-new local main remote-only worktree-old"
    );
}

#[test]
fn fresh_is_origins_default_branch_and_head_is_the_current_commit() {
    let s = Sandbox::with_origin();
    let advance = "git -C ../origin.git update-ref refs/heads/main $(git -C ../origin.git commit-tree -m next -p main main^{tree}); git -C ../origin.git rev-parse main";
    let first = s.sh(advance);
    let local = s.sh("git commit -qm local --allow-empty
        git rev-parse HEAD");
    assert_eq!(s.json("ramet new a --json")["base"], first);
    let second = s.sh(advance);
    assert_eq!(s.json("ramet new b --json")["base"], first);
    assert_eq!(s.json("ramet new c --json --fetch")["base"], second);
    s.says(
        128,
        "no upstream",
        "cd $W/c
        git -c push.default=upstream push",
    );
    s.settings("worktree.baseRef = 'head'");
    assert_eq!(s.json("ramet new d --json")["base"], local);
}

#[test]
fn a_fetch_that_hangs_is_given_up_and_leaves_no_process() {
    let s = Sandbox::with_origin();
    let sleep = unique_sleep();
    s.sh(&format!(
        "git config remote.origin.uploadpack '{sleep}; true'"
    ));
    s.says(0, "timed out", "ramet new a");
    assert!(!s.is_running(&sleep));
}

#[test]
fn gits_own_variables_reach_neither_git_nor_hooks() {
    let s = Sandbox::git();
    s.settings(
        "hooks.WorktreeSetup = 'env | grep -E \"^GIT_(DIR|WORK_TREE|INDEX_FILE)\" > $ROOT/seen; true'",
    );
    s.sh("git init -q ../other
        GIT_DIR=$ROOT/other/.git GIT_WORK_TREE=$ROOT/other GIT_INDEX_FILE=$ROOT/index ramet new a");
    assert_eq!(
        s.sh("cat $ROOT/seen
            git -C ../other for-each-ref
            test ! -e $ROOT/index
            cat $W/a/a.txt"),
        "one"
    );
}

#[test]
fn post_checkout_runs_as_under_git() {
    let s = Sandbox::git();
    s.script(
        ".git/hooks/post-checkout",
        "echo $* $(ls) ${GIT_DIR-none} >> $ROOT/calls",
    );
    s.sh("git worktree add -q ../by-git
        ramet new a");
    let calls = s.sh("cat $ROOT/calls");
    assert_eq!(
        calls.lines().collect::<Vec<_>>(),
        [calls.lines().next().unwrap(); 2]
    );
}

#[test]
fn removing_one_worktree_never_prunes_another() {
    let s = Sandbox::git();
    s.sh("ramet new a
        ramet new b
        mv $W/b ../aside
        ramet remove a
        mv ../aside $W/b");
    assert_eq!(s.sh("git -C $W/b status -sb"), "## worktree-b");
}

#[test]
fn sixty_four_processes_on_distinct_and_equal_names() {
    let s = Sandbox::with_origin();
    let all = |command: &str| {
        s.sh(&format!(
            "for i in $(seq 64); do ({command}) >/dev/null & pids+=($!); done
            for pid in ${{pids[@]}}; do wait $pid; done"
        ))
    };
    all("ramet new n$i; ramet list --quick; git worktree list; git -C $W/n$i diff --quiet");
    assert_eq!(
        s.json("ramet list --json")["worktrees"]
            .as_array()
            .unwrap()
            .len(),
        64
    );
    all("ramet remove n$i; ramet list --quick");
    all("ramet new same --json >> $ROOT/answers");
    assert_eq!(s.sh("grep -c '\"isNew\":true' $ROOT/answers"), "1");
    all(
        "case $((i % 3)) in 0) ramet new same;; 1) ramet remove --discard same;; 2) ramet list;; esac",
    );
    s.sh("ramet remove same");
    s.assert_no_debris();
}

#[test]
fn only_a_fetch_of_origins_default_branch_counts_as_the_last_fetch() {
    let s = Sandbox::with_origin();
    let push = |subject: &str| {
        s.sh(&format!("git -C ../origin.git update-ref refs/heads/main $(git -C ../origin.git commit-tree -m {subject} -p main main^{{tree}})"))
    };
    let base_after = |fetch: &str| {
        s.sh(&format!(
            "rm -f $STATE/projects/*/stamps/fetch*
            {fetch}
            git -C $(ramet new) log -1 --format=%s"
        ))
    };
    s.sh("git clone -q --bare . ../fork.git
        git remote add fork ../fork.git
        git push -q origin main:other");
    push("second");
    assert_eq!(base_after("git fetch -q fork"), "second");
    push("third");
    assert_eq!(base_after("git fetch -q origin other"), "third");
    s.sh("git fetch -q");
    push("fourth");
    assert_eq!(base_after("true"), "third");
}

#[test]
fn a_branch_that_only_origin_knows_is_fetched() {
    let s = Sandbox::with_origin();
    s.sh(
        "git push -q origin $(git commit-tree -m theirs -p HEAD HEAD^{tree}):refs/heads/only
        git clone -q --depth 1 file://$ROOT/origin.git ../shallow",
    );
    assert_eq!(
        s.sh("cd $(ramet -C ../shallow new a --branch only)
        git log -1 --format=%s
        git config branch.only.merge"),
        "theirs\nrefs/heads/only"
    );
    assert_eq!(
        s.says(0, "no branch new yet", "ramet new b --branch new")
            .stderr
            .lines()
            .count(),
        1
    );
}

#[test]
fn starting_without_the_users_unpushed_commits_is_said() {
    let s = Sandbox::with_origin();
    assert_eq!(s.run("ramet new a").stderr, "");
    s.says(
        0,
        "without the 1 commit that only your main has",
        "git commit -qm local --allow-empty
        ramet new b",
    );
}
