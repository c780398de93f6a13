//! Pull requests, and the quarantine of a stranger's code.

use crate::populate::ENCRYPTED;
use crate::support::Sandbox;

#[test]
fn a_pull_request_gets_no_secrets_and_runs_nothing_until_setup() {
    let s = Sandbox::with_origin();
    s.script(".githooks/post-checkout", "echo checkout >> $ROOT/ran");
    s.sh(&format!(
        "{ENCRYPTED}
        git add .
        git commit -qm pr
        git push -q origin HEAD:refs/pull/7/head
        git config core.hooksPath .githooks
        echo KEY=1 > .env
        mkdir node_modules"
    ));
    s.settings("worktree = {include = ['.env'], symlinkDirectories = ['node_modules']}\nresources.p.type = 'port'\nhooks = {WorktreeSetup = 'echo setup >> $ROOT/ran', WorktreeTeardown = 'echo down >> $ROOT/ran'}");
    s.says(0, "ramet setup pr-7", "ramet new '#7'");
    s.sh("cd $W/pr-7
        test -L node_modules -a ! -e .env
        fails grep -q plain secret
        ramet new pr-7
        cd $P
        ramet remove pr-7
        ramet gc
        ramet restore pr-7
        test ! -e $ROOT/ran -a ! -e $W/pr-7/.env");
    assert_eq!(
        s.sh("ramet setup pr-7
        cd $W/pr-7
        git status -s
        cat secret $ROOT/ran | xargs
        cut -d= -f1 .env | xargs"),
        "plain checkout setup\nKEY PORT"
    );
}

#[test]
fn requests_are_fetched_each_for_itself_and_failures_name_the_cause() {
    let s = Sandbox::with_origin();
    s.sh("for n in 1 2; do git push -q origin $(git commit-tree -m request$n -p HEAD HEAD^{tree}):refs/$([ $n = 1 ] && echo pull || echo merge-requests)/$n/head; done
        git gc -q --prune=now");
    s.sh("ramet new 'https://github.com/o/r/pull/1/files?w=1' & ramet new https://git.example/g/r/-/merge_requests/2#note
        wait");
    assert_eq!(
        s.sh("git log --no-walk=unsorted --format=%s worktree-pr-1 worktree-pr-2 | xargs"),
        "request1 request2"
    );
    assert_eq!(s.json("ramet new '#1' --json")["isNew"], false);
    s.says(1, "no such request", "ramet new '#3'");
    s.says(
        1,
        "is not that request",
        "ramet new pr-3
        ramet new '#3'",
    );
    s.says(
        1,
        "unreachable",
        "mv ../origin.git ../away
        ramet new '#4'",
    );
    s.says(
        1,
        "no origin",
        "git remote remove origin
        ramet new '#4'",
    );
}

#[test]
fn a_strangers_code_stays_quarantined_under_any_name() {
    let s = Sandbox::with_origin();
    s.settings("worktree.include = ['.env']\nhooks.WorktreeSetup = 'touch $ROOT/ran'");
    s.sh("touch .env
        git push -q origin $(git commit-tree -m pr -p HEAD HEAD^{tree}):refs/pull/1/head
        cd $(ramet new '#1')
        git commit -qm review --allow-empty
        ramet new sibling --carry
        ramet arena e=true
        git reset -q --hard HEAD~
        cd $P
        ramet remove --keep-branch pr-1
        ramet new pr-1");
    assert_eq!(
        s.sh("test ! -e $ROOT/ran
        find $W/* -name .env"),
        ""
    );
}

#[test]
fn only_approval_or_a_merge_makes_a_request_the_projects_own() {
    let s = Sandbox::with_origin();
    s.settings("worktree.include = ['.env']").sh("touch .env");
    let push = |parent| {
        format!(
            "git push -q origin $(git commit-tree -m pr -p {parent} HEAD^{{tree}}):refs/pull/1/head"
        )
    };
    s.sh(&format!(
        "{}
        git -C $(ramet new '#1') commit -qm review --allow-empty",
        push("HEAD")
    ));
    s.sh(
        "git config --add remote.origin.fetch '+refs/pull/*/head:refs/remotes/origin/pr/*'
        git fetch -q
        ramet new fetched --base worktree-pr-1
        git checkout -q --detach worktree-pr-1
        ramet new detached --base HEAD
        git checkout -q main",
    );
    assert_eq!(
        s.sh("find $W/* -name .env
            ramet remove --discard pr-1 fetched detached"),
        ""
    );
    s.sh(&format!(
        "{}
        ramet new '#1'
        ramet setup pr-1
        test -e $(ramet new approved --base worktree-pr-1)/.env",
        push("origin/pr/1")
    ));
}

#[test]
fn a_users_create_hook_gets_a_request_only_once_that_commit_is_allowed() {
    let s = Sandbox::with_origin();
    s.settings(r#"hooks.WorktreeCreate = 'touch $ROOT/ran; git worktree add -q --detach "$RAMET_PATH" "$RAMET_BASE" && echo "$RAMET_PATH"'"#);
    let push = "git push -qf origin $(git commit-tree -p HEAD -m $RANDOM$RANDOM HEAD^{tree}):refs/pull/7/head";
    s.sh(push);
    s.says(4, "ramet trust '#", "ramet new '#7' --trust");
    s.sh(&format!("ramet trust '#7'\n{push}"));
    s.says(4, "ramet trust '#", "ramet new '#7'");
    s.sh(push);
    s.says(4, "has moved", "ramet trust '#7'");
    s.sh("test ! -e $ROOT/ran
        ramet trust '#7'
        ramet new '#7'
        test -e $ROOT/ran");
}

#[test]
fn carrying_from_a_request_runs_no_filter() {
    let s = Sandbox::with_origin();
    s.sh("echo '*.txt filter=tool' > .gitattributes
        git add -A
        git commit -qm pr
        git push -q origin HEAD:refs/pull/7/head
        git reset -q --hard HEAD~
        git config filter.tool.clean 'touch $ROOT/ran; cat'
        echo edit >> $(ramet new '#7')/a.txt
        ramet -C $W/pr-7 new b --carry
        test ! -e $ROOT/ran");
    assert_eq!(s.read("b", "a.txt"), "one\nedit\n");
}
