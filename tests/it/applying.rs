//! `diff` and `apply` after the history has moved, with large files, and after a kill.

use crate::support::Sandbox;

const CHANGED: &str = "ramet diff a | git apply --numstat | cut -f3 | xargs";

#[test]
fn the_main_lines_commits_are_never_the_worktrees_changes() {
    for catch_up in ["rebase -q main", "merge -q --no-edit main"] {
        let s = Sandbox::git();
        s.sh(&format!(
            "echo carried > carried
            ramet new a --carry
            cd $W/a
            echo mine >> a.txt
            git commit -qam mine
            cd $P
            echo bad >> src/b.txt
            git commit -qam bad
            git -C $W/a {catch_up}
            git revert --no-edit HEAD"
        ));
        assert_eq!(s.sh(CHANGED), "a.txt", "{catch_up}");
        assert_eq!(
            s.sh("ramet apply a >&2\ncat a.txt src/b.txt | xargs"),
            "one mine two"
        );
    }
}

#[test]
fn work_that_was_applied_and_committed_is_saved() {
    let s = Sandbox::git();
    s.sh("cd $(ramet new a)
        echo first >> a.txt
        git commit -qam first
        echo second >> a.txt
        echo new > 'new\nline'
        rm src/b.txt
        cd $P
        ramet apply a
        test -e 'new\nline'");
    s.says(3, "unsaved work", "ramet remove a");
    s.sh("git add -A\ngit commit -qm applied\necho more > $W/a/later");
    s.says(3, "unsaved work", "ramet remove a");
    s.sh("rm $W/a/later\nramet remove a");
}

#[test]
fn a_large_file_is_copied_and_never_held_in_memory() {
    for provider in ["git", "copy"] {
        let s = Sandbox::git();
        s.sh(&format!(
            "truncate -s 40M old.bin
            git add -A
            git commit -qm large
            ramet new a --provider {provider}
            ramet new b --provider {provider}
            echo a >> $W/a/old.bin
            echo b >> $W/b/old.bin
            ramet diff b
            truncate -s 1100M $W/a/new.bin
            echo new > $W/a/'new\nline'
            ulimit -d 400000
            ramet apply a
            cmp old.bin $W/a/old.bin
            test $(stat -c %s new.bin) = $(stat -c %s $W/a/new.bin) -a -e 'new\nline'
            ramet diff a | grep 'Binary files a/new.bin'"
        ));
        s.says(
            1,
            "old.bin has changed in the main checkout too",
            "ramet apply b",
        );
    }
}

#[test]
fn a_killed_apply_is_whole_or_undone() {
    let mut was_undone = false;
    for step in 1.. {
        let s = Sandbox::git();
        s.commit(&[("long", "1\n2\n3\n4\n5\n6\n7\n8\n9\n")]);
        s.sh("ramet new a
            echo 10 >> $W/a/long
            rm $W/a/a.txt
            sed -i 1s/1/mine/ long");
        let before = s.contents(".");
        if s.run(&format!("RAMET_KILL_AT={step} ramet apply a")).code == 0 {
            break;
        }
        let was_changed = s.contents(".") != before;
        s.sh("ramet doctor --fix\nramet gc");
        was_undone |= was_changed && s.contents(".") == before;
        if s.contents(".") == before {
            s.sh("ramet apply a");
        }
        assert_eq!(
            s.sh("xargs < long\nls | xargs"),
            "mine 2 3 4 5 6 7 8 9 10\nlong src"
        );
        assert_eq!(s.sh("find $STATE/scratch -type f"), "");
    }
    assert!(was_undone);
}

#[test]
fn an_apply_that_is_killed_while_git_writes_loses_no_edit() {
    let s = Sandbox::git();
    s.commit(&[
        ("long", "1\n2\n3\n4\n5\n6\n7\n8\n9\n"),
        (".gitattributes", "long filter=stop\n"),
    ]);
    // Git has emptied the file by the time that it runs the filter for the new one.
    s.script(
        "../stop",
        "if [ -e $ROOT/armed -a ! -s $P/long ]; then kill -9 $(cat $ROOT/armed) $PPID; fi\ncat",
    );
    s.sh("git config filter.stop.smudge $ROOT/stop
        ramet new a
        echo 10 >> $W/a/long
        sed -i 1s/1/mine/ long
        fails sh -c 'echo $$ > $ROOT/armed; exec ramet apply a'
        rm $ROOT/armed
        test ! -s long
        fails ramet doctor
        ramet apply a");
    assert_eq!(s.sh("xargs < long"), "mine 2 3 4 5 6 7 8 9 10");
}

#[test]
fn a_second_apply_after_a_commit_and_a_rebase_keeps_the_first() {
    let s = Sandbox::git();
    s.commit(&[("long", "1\n2\n3\n4\n5\n6\n7\n8\n9\n")]);
    s.sh("cd $(ramet new a)
        sed -i 1s/1/first/ long
        git commit -qam first
        ramet apply a
        git -C $P commit -qam applied
        git rebase -q main
        echo second >> long
        ramet apply a");
    assert_eq!(s.sh("xargs < long"), "first 2 3 4 5 6 7 8 9 second");
}

#[test]
fn commits_made_since_the_apply_are_not_saved_by_it() {
    let s = Sandbox::git();
    s.sh("cd $(ramet new a)
        echo first >> a.txt
        ramet apply a
        git -C $P commit -qam applied
        touch experiment
        git add experiment
        git commit -qm try
        git rm -q experiment
        git commit -qm drop");
    s.says(3, "2 commits", "ramet remove a");
}

#[test]
fn carry_names_the_edits_that_it_leaves_behind() {
    let s = Sandbox::git();
    s.sh("git init -q sub
        git -C sub commit -q --allow-empty -m sub
        git submodule -q add ./sub
        git commit -qm sub
        touch sub/new
        git update-index --skip-worktree a.txt
        echo hidden >> a.txt");
    let said = s.says(0, "a.txt is hidden from git", "ramet new a --carry");
    assert!(
        said.stderr.contains("sub is a repository of its own"),
        "{said}"
    );
}

#[test]
fn repeated_applies_between_commits_leave_just_the_worktrees_changes() {
    let cases = [
        (
            "echo new > new
            git add -A
            git commit -qm one
            ramet apply a
            git -C $P add -A
            git -C $P commit -qm applied
            echo two >> a.txt
            git commit -qam two
            ramet apply a
            git rebase -q main",
            "M a.txt",
        ),
        (
            "echo new > new
            ramet apply a
            mv new renamed
            git -C $P commit -q --allow-empty -m unrelated",
            "?? renamed",
        ),
        ("echo new > new\nramet apply a\nrm new", ""),
        (
            "echo new > new\nramet apply a\ngit -C $P stash -qu\ngit -C $P stash pop -q",
            "?? new",
        ),
        ("echo Subproject layout >> a.txt", "M a.txt"),
    ];
    for (steps, status) in cases {
        let s = Sandbox::git();
        s.sh(&format!("cd $(ramet new a)\n{steps}\nramet apply a"));
        assert_eq!(s.sh("git status -s").trim(), status, "{steps}");
        assert_eq!(s.contents("."), s.contents("$W/a"), "{steps}");
    }
}

#[test]
fn a_hunk_lands_in_its_own_place_and_once() {
    let s = Sandbox::git();
    s.commit(&[(
        "twins",
        &"top 1 2 3 old 4 5 6 middle 1 2 3 old 4 5 6 end ".replace(' ', "\n"),
    )]);
    s.sh("sed -i 5s/old/new/ $(ramet new a)/twins
        sed -i 2s/1/one/ twins
        chmod 600 twins
        ramet apply a
        touch twins
        ramet apply a");
    assert_eq!(
        s.sh("xargs < twins\nstat -c %a twins"),
        "top one 2 3 new 4 5 6 middle 1 2 3 old 4 5 6 end\n600"
    );
}

#[test]
fn carried_work_that_the_worktree_has_dropped_is_kept() {
    let s = Sandbox::git();
    s.sh("echo precious > notes\nrm $(ramet new a --carry)/notes");
    s.says(0, "Their earlier versions are in", "ramet apply a");
    assert_eq!(
        s.sh("ramet remove a\ncat $STATE/projects/*/replaced/*/notes"),
        "precious"
    );
}

#[test]
fn a_stopped_rebase_is_not_applied() {
    let s = Sandbox::git();
    s.sh("echo theirs >> $(ramet new a)/a.txt
        git -C $W/a commit -qam theirs
        echo ours >> a.txt
        git commit -qam ours
        fails git -C $W/a rebase main");
    s.says(1, "a rebase", "ramet apply a");
}

#[test]
fn a_later_apply_loses_neither_a_committed_nor_an_ignored_result() {
    let s = Sandbox::git();
    s.commit(&[("long", "1\n2\n3\n4\n5\n6\n7\n8\n9\n")]);
    s.sh("cd $(ramet new a)
        sed -i 1s/1/first/ long
        echo precious > notes.log
        git add -f notes.log
        ramet apply a
        git -C $P commit -qam applied
        git reset -q --hard
        echo second >> long
        ramet apply a");
    assert_eq!(s.sh("xargs < long"), "first 2 3 4 5 6 7 8 9 second");
    assert_eq!(
        s.sh("cat $STATE/projects/*/replaced/*/notes.log"),
        "precious"
    );
}

#[test]
fn a_change_that_the_worktree_takes_back_leaves_a_file_that_was_edited_or_committed() {
    for (meanwhile, line_14) in [
        ("git commit -qam applied", "14"),
        ("sed -i s/^14$/mine/ a.txt", "mine"),
        (
            "sed -i s/^14$/mine/ a.txt; git commit -qm other --allow-empty; git -C $W/a rebase -q --autostash main",
            "mine",
        ),
    ] {
        let s = Sandbox::git();
        s.sh(&format!(
            "seq 30 > a.txt
            git commit -qam lines
            ramet new a
            sed -i 's/^2$/debug/; s/^25$/fix/' $W/a/a.txt
            ramet apply a
            {meanwhile}
            sed -i s/^debug$/2/ $W/a/a.txt
            ramet apply a
            ramet apply a"
        ));
        assert_eq!(
            s.sh("sed -n '2p; 14p; 25p' a.txt | xargs"),
            format!("2 {line_14} fix")
        );
    }
}

#[test]
fn a_carried_file_that_the_worktree_comes_to_ignore_is_not_deleted() {
    let s = Sandbox::git();
    s.sh("echo KEY=1 > secrets.txt
        ramet new a --carry
        echo secrets.txt >> $W/a/.gitignore");
    assert_eq!(s.sh(CHANGED), ".gitignore");
    s.sh("ramet apply a
        test -e secrets.txt");
}

#[test]
fn the_last_apply_is_remembered_through_a_removal() {
    let s = Sandbox::git();
    s.sh("ramet new a
        echo debug > $W/a/debug
        echo fix > $W/a/a.txt
        ramet apply a
        ramet remove --discard a
        ramet restore a
        rm $W/a/debug
        ramet apply a
        test ! -e debug
        ramet remove --discard a");
    s.assert_no_debris();
}

#[test]
fn carried_work_that_the_main_line_has_committed_is_the_main_lines() {
    let s = Sandbox::git();
    s.sh("echo carried > a.txt
        echo new > first
        echo stays > uncommitted
        ramet new a --carry
        git add a.txt first
        git commit -qm carried
        git -C $W/a add a.txt first
        git -C $W/a commit -qm carried
        git mv first second
        echo one > a.txt
        git commit -qam undone
        git -C $W/a rebase -q main");
    assert_eq!(s.sh("ramet diff a"), "");
    s.sh("echo carried > $W/a/a.txt");
    assert_eq!(s.sh(CHANGED), "a.txt");
}
