//! Work is refused or restored, byte for byte.

use crate::support::{GIT_HOOKS, RAMET, Sandbox, is_root};

const CLONE: &str = "git clone -q $P";
const CONFLICT: &str = "git -C $P commit -qm other --allow-empty; git checkout -qb side; echo side > a.txt; git commit -qam side; git checkout -q -; echo mine > a.txt; git commit -qam mine";

/// All that a user could miss.
fn everything(s: &Sandbox) -> String {
    let states = "cd $W/a; git rev-parse HEAD; git ls-files --stage -v; git -c status.showUntrackedFiles=all status -sb --ignored; ls $(git rev-parse --git-dir) | grep -e MERGE_HEAD -e rebase || true; git fsck --no-dangling
        for nested in $(find . -mindepth 2 -name .git); do git -C $(dirname $nested) log --oneline --all; git -C $(dirname $nested) status -s; done";
    s.contents("$W/a") + &s.sh(states)
}

fn assert_round_trip(s: &Sandbox, what: &str) {
    let before = everything(s);
    s.sh("ramet remove --discard a
        test ! -e $W/a
        ramet gc
        git reflog expire --expire=now --all
        git gc -q --prune=now
        ramet restore a");
    assert_eq!(everything(s), before, "{what}");
}

fn unsaved_work() -> Vec<(String, &'static str)> {
    let simple = [
        ("echo edit >> a.txt", "a.txt"),
        (
            "cp -p a.txt ../t; echo ONE > a.txt; touch -r ../t a.txt; rm ../t; git config core.trustctime false",
            "a.txt",
        ),
        ("chmod +x a.txt; git config core.fileMode false", "a.txt"),
        ("rm src/b.txt", "src/b.txt"),
        ("rm -r src; echo file > src", "src"),
        ("rm a.txt; ln -s src a.txt", "a.txt"),
        (
            "echo staged > a.txt; git add a.txt; echo one > a.txt",
            "a.txt",
        ),
        ("echo x > new; git add -N new", "new"),
        (
            "git config status.showUntrackedFiles no; mkdir -p d/e; echo x > 'd/e/:odd \"name'",
            "odd",
        ),
        (
            "git update-index --skip-worktree a.txt; echo hidden > a.txt",
            "a.txt",
        ),
        (
            "git update-index --assume-unchanged a.txt; echo hidden > a.txt",
            "a.txt",
        ),
        (
            "echo x > a.txt; git commit -qam 'on the branch'",
            "on the branch",
        ),
        (
            "git checkout -q --detach; echo x > a.txt; git commit -qam detached",
            "detached",
        ),
        ("git commit -qm empty --allow-empty", "empty"),
        (
            "git -C src init -q; git -C src add .; git -C src commit -qm inner",
            "repository src",
        ),
    ];
    let composed = [
        (
            format!("{CLONE} ignored/dep; git -C ignored/dep commit -qm unpushed --allow-empty"),
            "ignored/dep",
        ),
        (
            format!(
                "{CLONE} node_modules/x/dep; cd node_modules/x/dep; echo x > a.txt; git stash -q"
            ),
            "node_modules/x/dep",
        ),
        (
            format!("{CONFLICT}; git merge side || true"),
            "a merge is under way",
        ),
        (
            format!("{CONFLICT}; git rebase side || true"),
            "a rebase is under way",
        ),
    ];
    simple
        .map(|(edit, words)| (edit.to_owned(), words))
        .into_iter()
        .chain(composed)
        .collect()
}

#[test]
fn unsaved_work_is_refused_and_then_restored() {
    for (edit, words) in unsaved_work() {
        let s = Sandbox::git();
        s.says(
            3,
            words,
            &format!(
                "(cd $(ramet new a); {edit})
                ramet remove a"
            ),
        );
        assert_round_trip(&s, &edit);
        s.says(3, words, "ramet remove a");
    }
}

#[test]
fn the_same_holds_for_a_git_worktree_that_a_hook_made() {
    for (edit, words) in unsaved_work() {
        let s = Sandbox::git();
        s.settings(&GIT_HOOKS.replace(
            "git-remove.sh",
            "git-remove.sh; git branch -D worktree-$RAMET_NAME",
        ));
        s.says(
            3,
            words,
            &format!(
                "(cd $(ramet new a); {edit})
                ramet remove a"
            ),
        );
        assert_round_trip(&s, &edit);
    }
}

#[test]
fn commits_on_the_branch_count_when_head_has_left_it() {
    let s = Sandbox::git();
    s.says(
        3,
        "left behind",
        "cd $(ramet new a)
        git commit -qm 'left behind' --allow-empty
        git checkout -qb other main
        ramet remove a",
    );
    s.sh("ramet remove --discard a
        git rev-parse other
        ramet restore a");
    assert_eq!(
        s.sh("git log -1 --format=%s worktree-a
            git -C $W/a branch --show-current"),
        "left behind\nother"
    );
}

#[test]
fn what_is_held_elsewhere_or_merged_is_no_obstacle() {
    let commits = "echo 1 > f; git add f; git commit -qm one; echo 2 >> f; git commit -qam two";
    let other = "cd $P; echo x > other; git add other; git commit -qm other";
    let later = "echo 3 >> f; git commit -qam later";
    for saved in [
        "git tag kept".to_owned(),
        "git push -qu origin HEAD".into(),
        "git branch copy".into(),
        "git -C $P merge -q worktree-a".into(),
        format!("{other}; git merge -q --squash worktree-a; git commit -qm squashed"),
        format!("{other}; git merge -q --squash worktree-a; git commit -qm squashed; {later}"),
        format!("{other}; git cherry-pick ..worktree-a; {later}"),
    ] {
        let s = Sandbox::with_origin();
        s.sh(&format!(
            "(cd $(ramet new a); {commits}; {saved})
            ramet remove a"
        ));
        assert_eq!(
            s.sh("git branch --list worktree-a
                grep worktree-a .git/config || true"),
            "",
            "{saved}"
        );
    }
    Sandbox::git().sh(&format!(
        "(cd $(ramet new a); {commits})
        ramet remove --keep-branch a
        git rev-parse worktree-a"
    ));
    Sandbox::git().sh(&format!(
        "(cd $(ramet new a); touch a.txt; {CLONE} ignored/clean; mkdir empty)
        ramet remove a"
    ));
}

#[test]
fn ignored_files_come_back_and_what_can_be_made_again_is_freed() {
    let s = Sandbox::git();
    s.settings("worktree = {disposable = ['*.tmp.log'], include = ['*.log']}");
    s.sh("echo same > copy.log
        echo old > edited.log
        cd $(ramet new a)
        echo new > edited.log
        echo junk > x.tmp.log
        mkdir -p ignored/{up,venv} node_modules/x
        echo photo > ignored/up/1
        touch ignored/venv/pyvenv.cfg node_modules/x/package.json node_modules/.package-lock.json");
    s.says(
        0,
        "kept its commits and any ignored files",
        "ramet remove a
        ramet gc",
    );
    assert_eq!(
        s.sh("cd $W/.ramet-trees/trash-a-????????
            find . -type f | sort | xargs"),
        "./.git ./edited.log ./ignored/up/1"
    );
    assert_eq!(
        s.sh("cd $(ramet restore a)
            cat ignored/up/1 copy.log edited.log a.txt | xargs
            git status -s"),
        "photo same new one"
    );
}

#[test]
fn a_file_written_after_the_check_is_restored() {
    let s = Sandbox::git();
    s.settings("hooks.WorktreeTeardown = 'echo late > late.txt; echo later > a.txt; echo staged > src/b.txt; git add src'");
    assert_eq!(
        s.sh("ramet new a >&2
        ramet remove a
        ramet gc
        cd $(ramet restore a)
        cat late.txt a.txt src/b.txt | xargs"),
        "late later staged"
    );
}

#[test]
fn submodules_are_checked_and_restored() {
    let s = Sandbox::git();
    s.sh("git clone -q . ../lib
        git submodule -q add $ROOT/lib lib
        git commit -qm lib
        ramet new clean
        ramet remove clean");
    s.says(
        3,
        "the submodule lib: 1 commit",
        "cd $(ramet new a)
        git -C lib commit -qm inner --allow-empty
        git commit -qam bump
        git branch held
        ramet remove a",
    );
    assert_round_trip(&s, "submodule");
    assert_eq!(
        s.sh("ramet remove --discard a
        cd $(ramet restore a --as b)
        git status -sb
        git -C lib log -1 --format=%s"),
        "## worktree-b\ninner"
    );
}

#[test]
fn a_link_to_the_main_checkout_is_never_followed() {
    let s = Sandbox::git();
    s.settings("worktree.symlinkDirectories = ['node_modules']")
        .sh("mkdir node_modules
            echo dep > node_modules/x
            ramet new a
            ramet remove a");
    s.assert_no_debris();
    assert_eq!(s.sh("cat node_modules/x"), "dep");
}

#[test]
fn locks_names_and_repeats() {
    let s = Sandbox::git();
    s.says(
        3,
        "locked",
        "ramet new a
        git worktree lock $W/a
        ramet remove --discard a",
    );
    s.says(
        3,
        "cannot be checked",
        "git worktree unlock $W/a
        echo junk > .git/worktrees/a-*/index
        ramet remove a",
    );
    s.sh("ramet remove --discard a
        ramet remove a
        ramet remove $W/a");
    s.says(1, "no worktree", "ramet remove never");
    let mixed = s.says(
        3,
        "unsaved",
        "ramet new b >&2
        ramet new c >&2
        touch $W/b/x
        ramet remove b c --json",
    );
    assert_eq!(mixed.stdout.matches(r#""removed":true"#).count(), 1);
}

#[test]
fn restore_takes_the_latest_and_another_name() {
    let s = Sandbox::git();
    s.sh("for n in 1 2; do echo $n > $(ramet new a)/f; git -C $W/a add f; git -C $W/a commit -qm $n; ramet remove --discard a; done
        ramet new a");
    s.says(1, "--as NEW", "ramet restore a");
    assert_eq!(
        s.sh("cd $(ramet restore a --as b)
            cat f
            git status -sb"),
        "2\n## worktree-b"
    );
    assert_eq!(
        s.json("ramet restore --json")["removals"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_worktree_deleted_by_hand_keeps_its_commits() {
    let s = Sandbox::git();
    s.sh("cd $(ramet new a)
        echo x > a.txt
        git commit -qam mine
        rm -rf $W/a");
    s.says(1, "`missing`", "ramet path a");
    s.says(3, "mine", "ramet remove a");
    s.says(
        3,
        "mine",
        "test $(cat $(ramet new a)/a.txt) = x
        ramet remove a",
    );
    assert_eq!(
        s.sh("rm -rf $W/a
            ramet remove --discard a
            git gc -q --prune=now
            cat $(ramet restore a)/a.txt"),
        "x"
    );
}

#[test]
fn a_rollback_leaves_a_branch_that_was_there() {
    let s = Sandbox::git();
    s.settings("hooks.WorktreeSetup = 'false'").says(
        1,
        "WorktreeSetup hook failed",
        "git branch worktree-a
        ramet new a",
    );
    s.sh("git branch -d worktree-a");
    s.assert_no_debris();
}

#[test]
fn forget_leaves_the_directory() {
    let s = Sandbox::git();
    s.settings("resources.p.type = 'port'")
        .sh("ramet new a --carry
        ramet forget a
        ramet gc
        test -e $W/a/a.txt
        git worktree remove --force $W/a
        git branch -d worktree-a");
    s.assert_no_debris();
}

#[test]
fn a_full_disk_is_a_clear_error_and_loses_nothing() {
    let s = Sandbox::git();
    s.settings(&format!(
        "[hooks]\nWorktreeCreate = 'mkdir -p $ROOT/t; echo $ROOT/t'\nWorktreeRemove = 'rm -r $ROOT/t'\n{}",
        "[worktree]\nprovider = 'git'"
    ));
    s.script("../inside.sh", r#"mount -t tmpfs -o size=3m none $ROOT/small; export XDG_STATE_HOME=$ROOT/small/state
        head -c 700000 /dev/urandom > big; git add big; git commit -qm big; git clone -q . $ROOT/small/p; cd $ROOT/small/p
        w=$(ramet new a); echo work > $w/new
        head -c 300000 /dev/zero > ../ballast; if ramet new b 2> $ROOT/error; then exit 8; fi
        grep -q 'No space left' $ROOT/error; test ! -e $PWD.worktrees/b -a -z "$(git branch --list worktree-b)"
        head -c 2000000 /dev/urandom > $(ramet new h --provider hook)/large
        if ramet remove --discard h 2> $ROOT/error; then exit 9; fi
        grep -q 'cannot be saved' $ROOT/error; test -s $(ramet path h)/large
        cat /dev/zero > ../ballast 2>/dev/null || true; ramet remove --discard a || true
        rm ../ballast; ramet remove --discard a; ramet gc; cat $(ramet restore a)/new"#);
    assert!(
        s.sh("mkdir $ROOT/small
            unshare --map-root-user --mount $ROOT/inside.sh")
            .ends_with("work")
    );
}

#[test]
fn a_read_only_folder_is_a_clear_error_and_loses_nothing() {
    let s = Sandbox::git();
    s.script("../inside.sh", r#"w=$(ramet new a); mkdir -p $w/ignored/ro; echo work > $w/ignored/ro/f; chmod 555 $w/ignored/ro $W
        if ramet new b 2> $ROOT/error || ramet remove a 2>> $ROOT/error; then exit 9; fi
        test $(grep -c 'Permission denied' $ROOT/error) = 2; ramet path a; chmod 755 $W
        ramet remove a; ramet gc; cat $(ramet restore a)/ignored/ro/f; ramet remove a; ramet gc --empty-trash >&2; ls -A $W .git/ramet"#);
    let as_user = if is_root() {
        "chown -R 65534 $ROOT; setpriv --reuid=65534 --regid=65534 --clear-groups"
    } else {
        ""
    };
    let output = s.sh(&format!(
        "cp {RAMET} $ROOT/
        export PATH=$ROOT:$PATH
        {as_user} $ROOT/inside.sh"
    ));
    assert!(
        output.contains("\nwork\n") && !output.contains("trash-"),
        "{output}"
    );
}

#[test]
fn what_lay_outside_a_directory_that_was_deleted_by_hand_is_restored() {
    let deleting_hooks = GIT_HOOKS.replace(
        "git-remove.sh",
        "git-remove.sh; git branch -D worktree-$RAMET_NAME",
    );
    for hooks in ["", &deleting_hooks] {
        let s = Sandbox::git();
        s.settings(hooks).sh("cd $(ramet new a)
            git commit -qm branch --allow-empty
            git checkout -q --detach main
            git commit -qm detached --allow-empty
            echo s > staged
            git add staged
            rm -rf $W/a");
        s.says(3, "2 commits", "ramet remove a");
        assert_eq!(
            s.sh("ramet gc >&2
            git gc -q --prune=now
            cd $(ramet restore a)
            git log -1 --format=%s
            cat staged
            git log --branches --format=%s | grep branch"),
            "detached\ns\nbranch"
        );
    }
    let s = Sandbox::git();
    s.sh("git clone -q . ../lib
        git submodule -q add $ROOT/lib lib
        git commit -qm lib
        cd $(ramet new a)
        git -C lib commit -qm inner --allow-empty
        rm -rf $W/a");
    assert_eq!(
        s.sh("cd $(ramet new a)
            git -C lib log -1 --format=%s
            cat lib/a.txt"),
        "inner\none"
    );
    s.says(
        3,
        "deinitialised",
        "cd $W/a
        git -C lib branch keep
        git submodule -q deinit -f lib
        ramet remove a",
    );
    assert_eq!(
        s.sh("ramet new b >&2
            rm -rf $W/b
            git worktree prune
            cd $(ramet new b)
            git status -sb
            cat a.txt"),
        "## worktree-b\none"
    );
}

#[test]
fn the_same_edit_elsewhere_in_the_file_is_not_a_merge() {
    let edit = |line: u8| format!("sed -i {line}s/b/B/ f; git commit -qam line{line}");
    Sandbox::git().says(
        3,
        "line2",
        &format!(
            "printf 'a\\nb\\nx\\nb\\nc\\n' > f
        git add f
        git commit -qm f
        (cd $(ramet new a); {})
        {}
        ramet remove a",
            edit(2),
            edit(4)
        ),
    );
}

#[test]
fn a_tag_that_goes_with_its_clone_holds_nothing() {
    let work = "git checkout -q --detach; git commit -qm tagged --allow-empty; git tag v1; git checkout -q main";
    Sandbox::git().says(
        3,
        "ignored/dep: 1 commit",
        &format!(
            "(cd $(ramet new a); {CLONE} ignored/dep; cd ignored/dep; {work})
            ramet remove a"
        ),
    );
}

#[test]
fn a_commit_by_the_teardown_hook_is_restored_and_a_removal_is_remembered() {
    let s = Sandbox::git();
    s.settings("hooks.WorktreeTeardown = 'git commit -qm wip --allow-empty'");
    assert_eq!(
        s.sh("ramet new a >&2
            ramet remove a
            cd $(ramet restore a)
            git status -sb
            git log -1 --format=%s"),
        "## worktree-a\nwip"
    );
    s.sh("ramet remove --discard a
        ramet gc --empty-trash
        ramet remove a $W/a");
}

#[test]
fn a_hook_that_deletes_half_and_a_copy_whose_original_changed_lose_nothing() {
    let s = Sandbox::plain();
    let hooks = |remove: &str| {
        format!(
            "hooks = {{WorktreeCreate = 'mkdir -p $RAMET_PATH; echo $RAMET_PATH', WorktreeRemove = '{remove}'}}"
        )
    };
    s.settings(&hooks("rm $RAMET_PATH/*")).says(
        1,
        "left",
        "cd $(ramet new a)
        touch notes .hidden
        ramet remove --discard a",
    );
    assert_eq!(
        s.settings(&hooks("rm -r $RAMET_PATH"))
            .sh("ramet remove --discard a
                ls -A $(ramet restore a) | xargs"),
        ".hidden notes"
    );
    assert_eq!(
        s.sh("echo old > f
        ramet new c --provider copy >&2
        rm f
        ramet remove c
        cat $(ramet restore c)/f
        ramet remove c"),
        "old"
    );
}

#[test]
fn a_rollback_leaves_a_directory_that_the_hook_only_named() {
    let s = Sandbox::git();
    s.settings(
        "hooks = {WorktreeCreate = 'echo ../a', WorktreeRemove = 'rm -r ../a', WorktreeSetup = 'false'}",
    )
    .says(1, "hook failed", "mkdir ../a
        touch ../a/mine
        ramet new a");
    s.sh("test -e ../a/mine");
}

#[test]
fn a_branch_that_the_main_checkout_only_tries_out_is_not_merged() {
    let s = Sandbox::git();
    s.says(
        3,
        "mine",
        "git -C $(ramet new a) commit -qm mine --allow-empty
        git switch -q --detach worktree-a
        ramet gc --merged
        ramet remove a",
    );
}

#[test]
fn the_last_worktree_that_holds_anothers_commits_is_refused() {
    for stack in [
        "(cd $W/a; ramet new b --carry)",
        "ramet new b --base worktree-a",
    ] {
        let s = Sandbox::git();
        s.sh(&format!(
            "cd $(ramet new a)
            echo x > a.txt
            git commit -qam mine
            cd $P
            {stack}
            ramet remove b
            {stack}
            ramet remove a"
        ));
        s.says(3, "mine", "ramet remove b");
        s.says(
            3,
            "mine",
            "ramet remove --discard b
            ramet restore b
            ramet remove b",
        );
        s.sh("git merge -q --squash worktree-b
            git commit -qm squashed
            ramet gc --merged
            ramet path b
            ramet remove b");
    }
    // A base that the project itself has dropped is nobody's work.
    Sandbox::git().sh("ramet new a
        git commit -q --amend -m other
        ramet remove a");
}

#[test]
fn a_clone_is_restored_as_it_was_after_the_project_has_moved_on() {
    let git = ("git init -q; git add .; git commit -qm first", "git");
    for (init, program) in [git, ("hg init; hg commit -qAm first", "hg")] {
        let s = Sandbox::plain();
        let commit = format!("{program} add -- * && {program} commit -qm more");
        s.settings(&format!("hooks = {{WorktreeCreate = '{program} clone -q . ../$RAMET_NAME; echo ../$RAMET_NAME', WorktreeRemove = 'rm -rf $RAMET_PATH'}}"));
        s.sh(&format!(
            "echo one | tee a.txt b.txt
            {init}
            cd $(ramet new a)
            touch brief
            {commit}
            rm brief"
        ));
        let state = || {
            s.contents("../a")
                + &s.sh(&format!(
                    "cd ../a
                {program} status
                {program} log"
                ))
        };
        let before = state();
        s.sh(&format!(
            "ramet remove --discard a
            {program} rm b.txt
            echo later | tee a.txt c.txt
            {commit}
            ramet restore a"
        ));
        assert_eq!(state(), before, "{program}");
    }
}

#[test]
fn what_a_clean_filter_strips_is_neither_freed_nor_patched_away() {
    let s = Sandbox::git();
    s.sh("git config filter.strip.clean 'sed /^OUT/d'
        echo 'a.txt filter=strip' > .gitattributes
        git add .
        git commit -qm filter");
    assert_eq!(
        s.sh("cd $(ramet new a)
        echo OUT >> a.txt
        git add a.txt
        cd $P
        ramet remove a
        ramet gc >&2
        cat $(ramet restore a)/a.txt"),
        "one\nOUT"
    );
    s.says(
        1,
        "its filter would strip",
        "echo two >> $W/a/a.txt
        echo OUT main >> a.txt
        ramet apply a",
    );
    assert_eq!(
        s.sh("cat a.txt
            echo one > a.txt
            ramet apply a
            cat a.txt"),
        "one\nOUT main\none\ntwo"
    );
}

#[test]
fn a_rebase_goes_on_under_another_name() {
    let s = Sandbox::git();
    s.sh(&format!(
        "(cd $(ramet new a); {CONFLICT}; git rebase side || true)
        ramet remove --discard a"
    ));
    assert_eq!(
        s.sh("cd $(ramet restore a --as b)
            echo both > a.txt
            git add .
            GIT_EDITOR=true git rebase --continue >&2
            git status -sb"),
        "## worktree-b"
    );
}

#[test]
fn slimming_in_the_background_stops_for_a_restore() {
    let s = Sandbox::git();
    // A git that never answers the job's question, and so holds it until it is cancelled.
    s.script(
        "../bin/git",
        &format!(
            "case $* in *diff-index*) touch $ROOT/slimming; exec sleep 300;; esac; exec {} \"$@\"",
            s.sh("command -v git")
        ),
    );
    s.sh("ramet new a
        PATH=$ROOT/bin:$PATH ramet remove a");
    s.wait_until("test -e $ROOT/slimming");
    assert_eq!(s.sh("cat $(timeout 200 ramet restore a)/a.txt"), "one");
}

#[test]
fn the_last_holder_of_a_commit_is_refused_with_hooks_and_after_a_detached_look() {
    let hooks = "hooks = {WorktreeCreate = 'git worktree add -q -b worktree-$RAMET_NAME $RAMET_PATH $RAMET_BASE; echo $RAMET_PATH', \
        WorktreeRemove = 'git worktree remove --force $RAMET_PATH; git branch -D worktree-$RAMET_NAME'}";
    for settings in ["", hooks] {
        let s = Sandbox::git();
        s.settings(settings)
            .sh("git -C $(ramet new a) commit -qm work --allow-empty
            git checkout -q --detach worktree-a
            ramet new b
            git checkout -q main
            ramet remove a");
        s.says(3, "1 commit", "ramet remove b");
        // As in a CI job: only the main checkout's HEAD holds what they all start from.
        s.sh("git checkout -q --detach
            git commit -qm job --allow-empty
            ramet new c
            ramet new d
            ramet remove c d");
    }
}

#[test]
fn a_file_that_no_checkout_gives_again_is_restored() {
    let clone = "hooks = {WorktreeCreate = 'git clone -q . $RAMET_PATH; git -C $RAMET_PATH update-index --skip-worktree a.txt; echo $RAMET_PATH', WorktreeRemove = 'rm -rf $RAMET_PATH'}";
    for settings in [clone, GIT_HOOKS] {
        let s = Sandbox::git();
        s.settings(settings).sh("cd $(ramet new a)
            git rm -q --cached src/b.txt
            echo b.txt >> .gitignore
            git commit -qam untrack");
        let before = s.contents("$(ramet path a)");
        s.sh("ramet remove --discard a
            ramet restore a");
        assert_eq!(s.contents("$(ramet path a)"), before);
    }
}
