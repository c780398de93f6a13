//! A claimed spare equals a cold create at that moment. `checkout` covers changes to the tracked files.

use crate::checkout::state_of;
use crate::support::Sandbox;

const READY: &str = "ls $W/.ramet-trees/spares-* | grep -c ready- || true";

fn with_modules() -> Sandbox {
    let s = Sandbox::git();
    s.settings("worktree = {spares = 0, include = ['node_modules', 'ignored']}");
    s.sh("for d in node_modules ignored; do mkdir -p $d/{a,b,c}; (cd $d; touch {a,b,c}/f{1..200}); done
        ramet warm");
    s
}

#[test]
fn a_spare_is_invisible_and_survives_git_gc() {
    let s = Sandbox::git();
    s.sh("ramet warm 2
        git clean -qffdx
        git worktree prune
        git gc -q --prune=now");
    assert_eq!(
        s.sh("git worktree list | wc -l
            git for-each-ref | wc -l
            ramet list"),
        "1\n1"
    );
    assert_eq!(s.json("ramet new a --json")["method"], "spare");
}

#[test]
fn includes_are_reconciled_with_what_the_main_checkout_has_now() {
    for change in [
        "",
        "echo new > node_modules/a/f1; rm node_modules/a/f2; rm -r node_modules/b; echo file > node_modules/b; mkdir -m 700 node_modules/d; chmod 750 node_modules/c",
        "echo rebuilt > ignored/a/f1",
        "rm -r node_modules",
        "echo '!node_modules' > .worktreeinclude; git add .; git commit -qm patterns; sed -i /include/d ~/.config/ramet/settings.toml",
    ] {
        let s = with_modules();
        s.sh(change);
        assert_eq!(s.json("ramet new a --json")["method"], "spare");
        assert_ne!(s.json("ramet new b --json")["method"], "spare");
        assert_eq!(state_of(&s, "$W/a"), state_of(&s, "$W/b"), "{change}");
        assert_eq!(
            s.sh("cd $W/a
                [ ! -d ignored ] || find ignored -type f -newer a.txt"),
            ""
        );
    }
}

#[test]
fn a_spare_that_cannot_be_trusted_is_dropped() {
    for damage in [
        "touch $(echo $spare/tree-*)/intruder",
        "truncate -s 10 $spare/index",
        "echo > $spare/spare.json",
        "umask 077",
    ] {
        let s = Sandbox::git();
        assert_ne!(
            s.json(&format!(
                "ramet warm
                spare=$(echo $W/.ramet-trees/spares-*/ready-*)
                {damage}
                ramet new a --json"
            ))["method"],
            "spare",
            "{damage}"
        );
        assert_eq!(
            s.sh("cd $W/a
            git status -s
            cat a.txt"),
            "one"
        );
    }
}

#[test]
fn sparse_worktrees_and_strangers_get_nothing_that_they_should_not() {
    let s = with_modules();
    assert_eq!(
        s.sh("cd $(ramet new a --sparse none)
            ls | xargs"),
        "a.txt ignored node_modules"
    );
    let pull = s.json(
        "git clone -q --bare . ../o
        git remote add origin ../o
        git push -q origin HEAD:refs/pull/1/head
        ramet new '#1' --json",
    );
    assert_eq!(
        (pull["method"].as_str(), s.sh("ls $W/pr-1 | xargs").as_str()),
        (Some("spare"), "a.txt src")
    );
}

#[test]
fn no_user_command_runs_for_a_spare() {
    let s = Sandbox::git();
    s.script(".git/hooks/post-checkout", "echo hook >> $ROOT/ran");
    s.sh("echo 'a.txt filter=f' > .gitattributes
        git add .
        git commit -qm f
        git config filter.f.smudge 'echo filter >> $ROOT/ran; tr a-z A-Z'");
    s.settings("hooks.WorktreeSetup = 'echo setup >> $ROOT/ran'")
        .sh("ramet warm
            test ! -e $ROOT/ran");
    assert_eq!(
        s.sh("cat $(ramet new a)/a.txt
            xargs < $ROOT/ran"),
        "ONE\nfilter hook setup"
    );
}

#[test]
fn racing_claims_each_get_their_own_and_the_spares_are_refilled() {
    let s = Sandbox::git();
    s.settings("worktree.spares = 3").sh("ramet warm
            for i in $(seq 8); do ramet new n$i --json >> $ROOT/made & done
            wait");
    assert!(s.sh("grep -c spare $ROOT/made").parse::<u8>().unwrap() >= 3);
    assert_eq!(
        s.sh("for i in $(seq 8); do git -C $W/n$i status -s; cat $W/n$i/a.txt; done | uniq -c | xargs"),
        "8 one"
    );
    s.wait_until(&format!("test $({READY}) = 3"));
}

#[test]
fn auto_keeps_one_for_repeated_slow_creates_but_never_in_ci_needs_free_disk() {
    let mut s = Sandbox::git();
    s.script(".git/hooks/post-checkout", "true");
    s.script(".git/hooks/reference-transaction", "sleep 0.3");
    assert_eq!(
        s.run(
            "ramet new a
        ramet new b"
        )
        .stderr,
        ""
    );
    s.env.remove("CI");
    s.says(
        0,
        "keeps one spare of the checkout",
        "ramet new c
        ramet new d",
    );
    s.wait_until(&format!(
        "test $({READY}) = 1 -a -z \"$(ls $STATE/projects/*/locks)\""
    ));
    assert_eq!(
        s.sh(&format!(
            "touch -d '8 days ago' $STATE/projects/*/stamps/auto-spare
            ramet gc >&2
            {READY}"
        )),
        "0"
    );
}

#[test]
fn a_stocked_virtualenv_that_ignores_itself_points_at_the_worktree() {
    let s = Sandbox::git();
    s.settings("worktree = {spares = 0, include = ['.venv']}");
    s.sh("mkdir -p .venv/lib
        cd .venv
        touch pyvenv.cfg lib/f{1..600}
        echo '*' > .gitignore
        echo $P/src > lib/app.pth
        ramet warm");
    assert_eq!(s.json("ramet new a --json")["method"], "spare");
    assert_eq!(s.sh("cat $W/a/.venv/lib/app.pth"), s.sh("echo $W/a/src"));
}

#[test]
fn a_spare_that_was_edited_is_not_handed_out() {
    let s = Sandbox::git();
    s.sh("ramet warm 1
        find $W -name b.txt -exec sh -c 'echo TWO > $0' {} ';'");
    assert_ne!(s.json("ramet new a --json")["method"], "spare");
    assert_eq!(s.read("a", "src/b.txt"), "two\n");

    s.sh("ramet warm 1\nfind $W >/dev/null");
    assert_eq!(s.json("ramet new b --json")["method"], "spare");
}
