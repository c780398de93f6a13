//! `diff`, `apply` and the arena.

use crate::support::Sandbox;

#[test]
fn apply_brings_every_kind_of_change_or_nothing() {
    let s = Sandbox::git();
    s.sh("seq 100 > long
        git add .
        git commit -qm long
        cd $(ramet new a)
        git mv src/b.txt moved
        git commit -qm moved
        printf '\\0\\1' > binary
        chmod +x a.txt
        sed -i 's/^50$/mine/' long
        git update-index --assume-unchanged long
        touch x.log");
    let index = "cksum < $(git -C $W/a rev-parse --git-path index)";
    let before = s.sh(index);
    assert_eq!(s.json("ramet diff a --json")["files"], 4);
    assert_eq!(s.sh(index), before);

    for obstacle in [
        "sed -i 's/^50$/theirs/' long",
        "mkdir binary; touch binary/mine",
    ] {
        s.sh(obstacle);
        let before = s.contents("src")
            + &s.sh("git status -s
            git diff");
        s.says(1, "conflict", "ramet apply a");
        assert_eq!(
            s.contents("src")
                + &s.sh("git status -s
            git diff"),
            before
        );
        s.sh("git checkout -q .
            rm -rf binary");
    }
    s.sh("sed -i 's/^48$/near/' long
        ramet apply a
        cmp binary $W/a/binary
        test -x a.txt -a -e moved -a ! -e src/b.txt -a ! -e x.log
        git diff --cached --quiet");
    assert_eq!(s.sh("sed -n 48,50p long | xargs"), "near 49 mine");
    s.says(
        1,
        "nested repository",
        "git clone -q . $(ramet new b)/inner
        ramet apply b",
    );
}

#[test]
fn apply_takes_the_place_of_its_last_result() {
    let s = Sandbox::git();
    s.sh("printf 'x\\n%.0s' {1..8} > a.txt
        git commit -qam lines
        cd $(ramet new a)
        echo x >> a.txt
        echo 1 > new
        ramet apply a
        ramet apply a");
    assert_eq!(
        s.sh("wc -l < a.txt
        cat new"),
        "9\n1"
    );
    s.says(
        1,
        "conflict",
        "echo mine > src/b.txt
        echo theirs > $W/a/src/b.txt
        echo 2 > $W/a/new
        ramet apply a",
    );
    assert_eq!(
        s.sh("cat new
            git checkout -q src
            ramet apply a
            wc -l < a.txt
            cat new src/b.txt"),
        "1\n9\n2\ntheirs"
    );
    assert_eq!(
        s.sh("git checkout -q .
            git clean -qf
            ramet apply a
            wc -l < a.txt"),
        "9"
    );
}

#[test]
fn a_diff_stores_no_object_and_says_what_it_leaves_out() {
    let s = Sandbox::git();
    let objects = s.sh("cd $(ramet new a)
        echo secret > new
        git init -q app
        touch app/f
        git count-objects");
    assert!(
        s.says(0, "not complete", "ramet diff a")
            .stdout
            .contains("+secret")
    );
    s.says(1, "nested repository", "ramet apply a");
    assert_eq!(
        s.sh("test ! -e new
        git count-objects"),
        objects
    );
}

#[test]
fn the_arena_runs_entries_side_by_side_from_one_baseline() {
    let s = Sandbox::git();
    let meet =
        "touch $ROOT/$RAMET_NAME; until [ -e $ROOT/good -a -e $ROOT/bad ]; do sleep 0.01; done";
    let results = &s.json(&format!("echo wip >> a.txt
        ramet arena --json good='{meet}; echo fixed >> a.txt' bad='{meet}; grep -q wip a.txt; exit 3' --check 'grep -q fixed a.txt'"))["results"];
    let row = |at: usize| {
        ["exitCode", "checkExitCode"]
            .map(|key| results[at][key].as_i64().unwrap())
            .into_iter()
            .chain(results[at]["diff"]["insertions"].as_i64())
            .collect::<Vec<_>>()
    };
    assert_eq!([row(0), row(1)], [[0, 0, 1], [3, 1, 0]]);
    assert_eq!(
        s.sh("ramet remove --discard good bad
        ramet restore good >&2
        ramet apply good
        xargs < a.txt
        ramet remove --discard good"),
        "one wip fixed"
    );
    s.settings("hooks.WorktreeSetup = 'test $RAMET_NAME != second'")
        .says(1, "hook failed", "ramet arena first=true second=true");
    s.assert_no_debris();
}

#[test]
fn a_second_apply_loses_nothing_of_the_first() {
    let systems = [
        (
            "git",
            "git init -q; git add .; git commit -qm first",
            "true",
        ),
        (
            "hg",
            "hg init; hg commit -qAm first; git config --global core.autocrlf true",
            "hg add -q new",
        ),
        ("copy", "git config --global core.autocrlf true", "true"),
    ];
    for (provider, init, track) in systems {
        let s = Sandbox::plain();
        s.settings(&format!("worktree.provider = '{provider}'"));
        let there = |edit: &str| format!("(cd $(ramet new a); {edit}); ramet apply a");
        s.sh(&format!(
            "echo one > text
            printf '\\0' > binary
            {init}"
        ));
        s.sh(&there(&format!(
            "echo two > text; printf '\\0\\1' > binary; cp binary new; {track}"
        )));
        s.says(
            0,
            "Their earlier versions are in",
            &there("echo three > text"),
        );
        s.says(
            0,
            "new is as before",
            &there("mv new better; hg forget new 2>/dev/null || true"),
        );
        let earlier = "grep -h two $STATE/projects/*/replaced/*/text";
        assert_eq!(
            s.sh(&format!(
                "ls | xargs
                cat text
                {earlier}"
            )),
            "better binary text\nthree\ntwo",
            "{provider}"
        );
    }
}

#[test]
fn without_version_control_an_edit_in_the_project_is_never_taken_for_the_base() {
    let s = Sandbox::plain();
    s.settings("worktree.provider = 'copy'\nhooks.WorktreeSetup = '[ $RAMET_NAME = a ] || { sleep 0.05; echo more >> $P/f; }'");
    s.sh("seq 20 > f
        sed -i 1d $(ramet new a)/f
        sleep 0.05
        echo mine >> f
        ramet remove --discard a
        ramet restore a
        sed -i 1d $(ramet new b)/f");
    for name in ["a", "b"] {
        s.says(1, "has changed both", &format!("ramet apply {name}"));
    }
}

#[test]
fn converted_line_ends_are_no_loss_to_a_filter() {
    let s = Sandbox::git();
    s.sh("git config filter.same.clean cat
        echo '*.txt filter=same text=auto' > .gitattributes
        printf 'one\\r\\n' > a.txt
        git add .
        git commit -qm filter");
    assert_eq!(
        s.sh("echo two >> $(ramet new a)/a.txt
            ramet apply a
            tail -n 1 a.txt | tr -d '\\r'"),
        "two"
    );
}

#[test]
fn a_second_apply_takes_back_nothing_that_was_committed() {
    let s = Sandbox::git();
    s.sh("echo first > $(ramet new a)/first
        ramet apply a
        git add .
        git commit -qm applied
        mv $W/a/first $W/a/second
        ramet apply a");
    assert_eq!(s.sh("git status -s"), "?? second");
}

#[test]
fn a_restored_copy_has_the_files_that_it_was_given_as_its_base() {
    let s = Sandbox::plain();
    s.settings("worktree.provider = 'copy'").sh("echo one > f
            touch $(ramet new a)/new
            ramet remove --discard a
            echo two > f");
    assert_eq!(
        s.sh("echo three >> $(ramet restore a)/f
            ramet apply a
            xargs < f"),
        "two three"
    );
}
