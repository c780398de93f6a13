//! What git has gained since the version that most machines have.

use crate::support::{Sandbox, real_var};

fn with_newest_git() -> Sandbox {
    let mut s = Sandbox::with_origin();
    let programs = real_var("RAMET_TEST_NEWEST_GIT").expect("run the tests with scripts/test");
    let path = s.sh("echo $PATH");
    s.env.insert("PATH".into(), format!("{programs}:{path}"));
    s
}

#[test]
fn hooks_in_the_config_run_for_ones_own_code_only() {
    let s = with_newest_git();
    s.script("hook", "echo $1 >> $ROOT/ran");
    s.sh("git add -A
        git commit -qm hook
        git push -q origin HEAD:refs/pull/7/head
        git reset -q --hard HEAD~
        for event in post-checkout post-index-change reference-transaction; do
            git config hook.$event-script.event $event
            git config hook.$event-script.command \"test ! -e hook || ./hook $event; true\"
        done
        ramet new '#7'
        echo edit >> $W/pr-7/a.txt
        ramet -C $W/pr-7 new carried --carry
        ramet diff pr-7
        ramet list
        ramet remove --discard pr-7
        ramet gc
        ramet restore pr-7
        test ! -e $ROOT/ran
        ramet trust '#7'
        ramet new own --base $(git -C $W/pr-7 rev-parse HEAD)");
    assert_eq!(s.sh("grep -c post-checkout $ROOT/ran"), "1");
}

#[test]
fn relative_paths_are_honoured() {
    let s = with_newest_git();
    let is_relative = "grep -q '^gitdir: \\.\\./' $W/a/.git";
    s.sh(&format!(
        "git config worktree.useRelativePaths true
        ramet new a
        {is_relative}
        git -C $W/a commit -q --allow-empty -m mine
        ramet remove --discard a
        ramet gc
        ramet restore a
        {is_relative}"
    ));
    assert_eq!(
        s.sh("git -C $W/a status -s\ngit -C $W/a log -1 --format=%s"),
        "mine"
    );
}

#[test]
fn refs_outside_the_repository_are_refused() {
    let s = with_newest_git();
    s.sh("mkdir $ROOT/refs
        cp -a .git/refs .git/HEAD $ROOT/refs
        git config core.repositoryFormatVersion 1
        git config extensions.refStorage files://$ROOT/refs
        git rev-parse HEAD");
    s.says(1, "keeps its refs outside", "ramet new a");
    s.sh("test ! -e $W/a");
}
