//! What a restore must give back besides the files: git's own state, and what a setup would overwrite.

use crate::support::{GIT_HOOKS, Sandbox};

/// With the git provider, and with hooks that call git.
fn with_either_provider(test: impl Fn(Sandbox)) {
    for settings in ["", GIT_HOOKS] {
        let s = Sandbox::git();
        s.settings(settings);
        test(s);
    }
}

#[test]
fn a_setup_does_not_make_an_adopted_worktrees_files_its_own() {
    let s = Sandbox::git();
    s.commit(&[(".gitignore", "node_modules\n")]);
    s.sh("git worktree add -q ../x
        mkdir -p ../x/node_modules/p
        echo patched > ../x/node_modules/p/index.js
        sleep 0.05
        ramet adopt ../x
        ramet setup x
        ramet remove x
        ramet gc
        ramet restore x");
    assert_eq!(s.sh("cat ../x/node_modules/p/index.js"), "patched");
}

#[test]
fn what_a_further_setup_overwrites_is_kept() {
    let s = Sandbox::git();
    s.settings("hooks.WorktreeSetup = 'echo KEY= > .env'");
    let kept = "grep -rh KEY $STATE --include=.env | sort | xargs";
    s.sh("ramet new a");
    assert!(!s.sh("ramet setup a 2>&1").contains("earlier versions"));

    s.sh("echo KEY=first > $W/a/.env
        ramet remove a");
    s.says(
        0,
        "such as .env; the earlier versions are in",
        "ramet restore a",
    );
    s.sh("echo KEY=second > $W/a/.env
        ramet setup a");
    assert_eq!(s.sh(kept), "KEY=first KEY=second");
}

#[test]
fn an_ignored_file_that_was_written_during_the_setup_comes_back() {
    let s = Sandbox::git();
    s.settings(&format!(
        "{GIT_HOOKS}WorktreeSetup = 'touch $ROOT/begun; until [ -e $ROOT/done ]; do sleep 0.01; done'"
    ));
    s.sh("ramet new a &
        timeout 60 sh -c 'until [ -e $ROOT/begun ]; do sleep 0.01; done'
        sleep 0.05
        echo KEY=mine > $W/a/.env
        touch $ROOT/done
        wait $!
        ramet remove a
        ramet restore a");
    assert_eq!(s.read("a", ".env"), "KEY=mine\n");
}

#[test]
fn the_reflog_and_private_refs_come_back() {
    for format in ["files", "reftable"] {
        with_either_provider(|s| {
            s.sh(&format!("git refs migrate --ref-format={format} || true"));
            s.sh("cd $(ramet new a)
                git commit -qm logged --allow-empty
                git reset -q --hard HEAD~
                git commit -qm held --allow-empty
                git update-ref refs/worktree/keep HEAD
                git reset -q --hard HEAD~
                cd $P
                ramet remove a
                ramet restore a --as b
                git gc -q --prune=now");
            assert_eq!(
                s.sh("git -C $W/b log -1 --format=%s refs/worktree/keep"),
                "held"
            );
            assert!(s.sh("git -C $W/b log -g --format=%s").contains("logged"));
            assert!(s.sh("git -C $W/b branch --show-current").ends_with("-b"));
        });
    }
}

#[test]
fn a_rebase_and_a_bisection_can_be_finished() {
    with_either_provider(|s| {
        s.sh("ramet new a
            echo theirs > $W/a/a.txt
            git -C $W/a commit -qam theirs
            echo ours > a.txt
            git commit -qam ours
            fails git -C $W/a rebase main
            ramet remove --discard a
            cd $(ramet restore a)
            git add a.txt
            GIT_EDITOR=true git rebase --continue
            for n in 1 2 3 4; do git commit -qm $n --allow-empty; done
            git bisect start HEAD HEAD~4
            cd $P
            ramet remove --discard a
            cd $(ramet restore a --as b)
            git rev-parse refs/bisect/bad
            git bisect reset");
        assert_eq!(
            s.sh("git -C $W/b log -6 --format=%s | xargs"),
            "4 3 2 1 theirs ours"
        );
        assert!(s.sh("git -C $W/b branch --show-current").ends_with("-b"));
    });
}

/// Worktrees in `a`: one of the project, another inside that, and one of a clone. Each has a commit of its own.
const NEST: &str = "cd $(ramet new a)
    git worktree add -q --detach ignored/outer
    git -C ignored/outer worktree add -q --detach ignored/inner
    git clone -q $P ignored/clone
    git -C ignored/clone worktree add -q --detach ../of-clone
    for dir in outer outer/ignored/inner of-clone; do git -C ignored/$dir commit -q --allow-empty -m ${dir##*/}; done
    cd $P";

fn assert_nested_work(s: &Sandbox, worktree: &str) {
    let subjects = s.sh(&format!(
        "cd {worktree}/ignored
        for dir in clone outer; do git -C $dir worktree prune; git -C $dir gc -q --prune=now; done
        for dir in outer outer/ignored/inner of-clone; do git -C $dir log -1 --format=%s; done"
    ));
    assert_eq!(subjects, "outer\ninner\nof-clone");
}

#[test]
fn nested_worktrees_come_back_at_any_depth_and_under_another_name() {
    with_either_provider(|s| {
        s.sh(NEST);
        s.sh("ramet remove --discard a
            git worktree prune
            git gc -q --prune=now
            ramet restore a --as b");
        assert_nested_work(&s, "$W/b");
    });
}

#[test]
fn nested_worktrees_follow_a_project_that_moves() {
    with_either_provider(|s| {
        s.sh(NEST);
        s.sh("mv $P $P-moved
            cd $P-moved
            ramet doctor --fix
            git -C $W/a status
            mkdir $P");
        assert_nested_work(&s, "$W/a");
    });
}

#[test]
fn a_clean_nested_worktree_is_locked_before_the_removal_returns() {
    let s = Sandbox::git();
    s.sh("ramet new a
        git worktree add -q --detach $W/a/ignored/clean");
    let engine = ramet::Engine::open(&s.context()).unwrap();
    engine.remove(&ramet::RemoveRequest::named("a")).unwrap();
    s.sh("git worktree prune
        ramet restore a
        git -C $W/a/ignored/clean status");
}

#[test]
fn a_remove_hook_does_not_run_while_a_file_is_open_for_writing() {
    let s = Sandbox::git();
    s.settings(GIT_HOOKS).sh("ramet new a");
    let writer = s.spawn("sleep 300 > $W/a/.env");
    s.wait_until("test -e $W/a/.env");
    s.says(3, "is at work in it", "ramet remove a");
    drop(writer);
    let _reader = s.spawn("sleep 300 < $W/a/.env");
    s.sh("ramet remove a");
}

#[test]
fn an_ignored_file_that_the_create_hook_gives_anew_is_kept() {
    let s = Sandbox::git();
    s.script("../create", "git worktree add -q --detach \"$RAMET_PATH\"
        cp $ROOT/key \"$RAMET_PATH/.env\"
        if [ ! -e $ROOT/again ]; then mkdir \"$RAMET_PATH/ignored\"; echo once > \"$RAMET_PATH/ignored/note\"; fi
        echo \"$RAMET_PATH\"");
    s.settings("hooks = {WorktreeCreate = '$ROOT/create', WorktreeRemove = 'git worktree remove --force \"$RAMET_PATH\"'}");
    s.sh("echo KEY=first > $ROOT/key
        ramet new a
        ramet remove a
        echo KEY=second > $ROOT/key
        touch $ROOT/again");
    s.says(
        0,
        "such as .env; the earlier versions are in",
        "ramet restore a",
    );
    assert_eq!(
        s.sh("cat $W/a/.env $W/a/ignored/note | xargs"),
        "KEY=second once"
    );
    assert_eq!(s.sh("grep -rh KEY $STATE --include=.env"), "KEY=first");
}

#[test]
fn a_link_that_a_further_setup_replaces_is_kept() {
    let s = Sandbox::git();
    s.settings("hooks.WorktreeSetup = 'rm -f .env; touch .env'");
    s.sh("ramet new a
        ln -sf /some/where $W/a/.env
        ramet setup a");
    assert_eq!(s.sh("find $STATE -name .env -printf %l"), "/some/where");
}

#[test]
fn a_restore_moves_no_branch_that_was_there_before_its_hook() {
    let s = Sandbox::git();
    s.script(
        "../create",
        "git branch $RAMET_NAME || true
        git worktree add -q \"$RAMET_PATH\" $RAMET_NAME
        echo \"$RAMET_PATH\"",
    );
    s.settings("hooks = {WorktreeCreate = '$ROOT/create', WorktreeRemove = 'git worktree remove --force \"$RAMET_PATH\"'}");
    s.sh("git -C $(ramet new a) commit -qm mine --allow-empty
        ramet remove --discard a
        git commit -qm theirs --allow-empty
        git branch dev");
    s.says(0, "HEAD is detached", "ramet restore a --as dev");
    assert_eq!(
        s.sh("git log -1 --format=%s dev\ngit -C $W/dev log -1 --format=%s"),
        "theirs\nmine"
    );
}

#[test]
fn a_nested_repository_with_a_worktree_elsewhere_is_unsaved_work() {
    with_either_provider(|s| {
        s.sh("ramet new a
            git clone -q . $W/a/ignored/clone
            git -C $W/a/ignored/clone worktree add -q --detach $ROOT/elsewhere");
        s.says(3, "elsewhere needs it", "ramet remove a");
        s.sh("rm -r $ROOT/elsewhere
            ramet remove a");
    });
}

/// A project whose create hook runs these lines in a new checkout of the branch `own`, which it resets.
fn with_create_hook(lines: &str) -> Sandbox {
    let s = Sandbox::git();
    let start = "git worktree add -q -B own \"$RAMET_PATH\"\ncd \"$RAMET_PATH\"\npwd";
    s.script("../create", &format!("{start}\n{{\n{lines}\n}} >&2"));
    s.settings("hooks = {WorktreeCreate = '$ROOT/create', WorktreeRemove = 'git worktree remove --force \"$RAMET_PATH\"'}");
    s
}

#[test]
fn what_a_hook_writes_in_a_submodule_or_copies_with_its_time_is_kept() {
    let s = with_create_hook(
        "git -c protocol.file.allow=always submodule update --init
        cp $P/.env inner/.env
        cp -p $P/.env .env",
    );
    s.sh("git clone -q . ../inner
        git -c protocol.file.allow=always submodule add -q $ROOT/inner inner
        git commit -qm inner
        echo KEY=first > .env
        ramet new a
        ramet remove a
        echo KEY=second > .env
        ramet restore a");
    assert_eq!(
        s.sh("grep -rh KEY $STATE --include=.env | xargs"),
        "KEY=first KEY=first"
    );
}

#[test]
fn a_clone_that_the_hook_makes_comes_back_as_it_was() {
    let s = with_create_hook("git clone -q $P ignored/clone");
    let look = "cd $W/a/ignored/clone
        git log -1 --format=%s
        git status -s";
    s.sh("ramet new a");
    let before = s.sh(look);
    s.sh("ramet remove a");
    s.commit(&[("newer", "1"), ("a.txt", "newer")]);
    s.sh("ramet restore a");
    assert_eq!(s.sh(look), before);
}

#[test]
fn commits_that_a_hook_resets_away_get_a_branch() {
    let s = with_create_hook("true");
    s.sh("ramet new a
        ramet remove a
        git switch -qC own
        git commit -qm later --allow-empty
        git switch -q main");
    s.says(0, "The commits of own are now on", "ramet restore a");
    assert!(s.sh("git log --branches --format=%s").contains("later"));
}

#[test]
fn a_worktree_that_was_renamed_by_hand_is_followed() {
    with_either_provider(|s| {
        s.sh("ramet new a
            mv $W/a $W/renamed
            ramet gc
            ramet doctor --fix
            git worktree prune
            git -C $W/renamed status");
        assert_eq!(s.sh("ramet path a"), s.sh("echo $W/renamed"));
    });
}

#[test]
fn work_that_the_create_hook_moves_in_outlasts_a_restore_and_a_failed_setup() {
    let s = with_create_hook("if [ -e $P/task ]; then mv $P/task .; fi");
    let kept = "grep -rh . $STATE --include=task | sort | xargs";
    s.sh("echo first > task
        ramet new a
        ramet remove --discard a
        echo second > task");
    s.says(0, "what the create hook has brought", "ramet restore a");
    assert_eq!(s.read("a", "task"), "first\n");
    assert_eq!(s.sh(kept), "second");

    s.sh("git -C $W/a switch -q --detach
        echo third > task
        sed -i 's/{/{WorktreeSetup = \"false\", /' $HOME/.config/ramet/settings.toml");
    s.says(1, "ramet restore b", "ramet new b");
    assert_eq!(s.sh(kept), "second third");
}

#[test]
fn a_worktree_that_was_moved_is_not_removed() {
    with_either_provider(|s| {
        s.sh("ramet new a
            git worktree move $W/a $ROOT/elsewhere
            fails ramet new a");
        s.says(3, "it is now at", "ramet remove --discard a");
        s.sh("ramet doctor --fix");
        assert_eq!(s.sh("ramet path a"), s.sh("echo $ROOT/elsewhere"));
    });
}

#[test]
fn a_failed_creation_keeps_the_commits_of_a_branch_that_its_hook_deletes() {
    let s = Sandbox::git();
    s.settings(
        "[hooks]
        WorktreeCreate = 'git worktree add -q \"$RAMET_PATH\" mine && echo \"$RAMET_PATH\"'
        WorktreeRemove = 'git worktree remove --force \"$RAMET_PATH\" && git branch -D mine'
        WorktreeSetup = 'false'",
    );
    s.sh("git switch -qc mine
        git commit -qm unpushed --allow-empty
        git switch -q main");
    s.says(1, "ramet restore a", "ramet new a");
    assert!(s.sh("git log --all --format=%s").contains("unpushed"));
}

#[test]
fn an_ignored_file_that_the_create_hook_moves_in_outlasts_a_restore_and_a_failed_setup() {
    let s = with_create_hook("if [ -e $P/.env ]; then mv $P/.env .; fi");
    let kept = "grep -rh KEY $STATE --include=.env | sort | xargs";
    s.sh("ramet new a
        echo KEY=mine > $W/a/.env
        ramet remove a
        echo KEY=second > .env
        ramet restore a");
    assert_eq!(s.read("a", ".env"), "KEY=mine\n");
    assert_eq!(s.sh(kept), "KEY=second");

    s.sh("git -C $W/a switch -q --detach
        echo KEY=third > .env
        sed -i 's/{/{WorktreeSetup = \"false\", /' $HOME/.config/ramet/settings.toml
        fails ramet new b");
    assert_eq!(s.sh(kept), "KEY=second KEY=third");
}

#[test]
fn a_submodule_comes_back_without_the_files_of_the_commit_that_the_hook_gives() {
    let s = with_create_hook("git submodule update --init");
    s.sh("git config --global protocol.file.allow always
        git init -q ../inner
        echo old > ../inner/changing
        git -C ../inner add .
        git -C ../inner commit -qm first
        git submodule add -q $ROOT/inner inner
        git commit -qm inner
        ramet new a
        git -C $W/a/inner commit -q --allow-empty -m mine
        git -C $W/a commit -qam mine
        ramet remove --discard a
        echo new | tee ../inner/changing ../inner/added
        git -C ../inner add .
        git -C ../inner commit -qm second
        git -C inner pull -q
        git commit -qam theirs
        ramet restore a");
    assert_eq!(s.sh("git -C $W/a/inner status --short"), "");
    assert_eq!(s.read("a", "inner/changing"), "old\n");
}

#[test]
fn a_creation_that_is_interrupted_in_the_hook_keeps_what_that_has_brought() {
    let s = with_create_hook(
        "if [ ! -e $ROOT/popped ]; then git stash pop --index; touch $ROOT/popped; sleep 300; fi",
    );
    s.sh("echo staged > a.txt
        git add a.txt
        echo edited > a.txt
        git stash -q");
    let mut creation = s.spawn("ramet new a 2>/dev/null");
    s.wait_until("test -e $ROOT/popped");
    creation.signal("TERM");
    creation.wait();
    s.sh("git gc -q --prune=now
        ramet restore a");
    assert_eq!(s.read("a", "a.txt"), "edited\n");
    assert_eq!(s.sh("git -C $W/a show :a.txt"), "staged");
}

#[test]
fn what_the_hook_of_a_restore_stages_gets_a_branch() {
    let s = with_create_hook("git stash pop --index || true");
    s.sh("ramet new a
        ramet remove a
        echo staged > a.txt
        git add a.txt
        echo edited > a.txt
        git stash -q
        ramet restore a");
    assert_eq!(
        s.sh("git show $(git for-each-ref --format='%(refname)' 'refs/heads/a-restored-*'):a.txt"),
        "staged"
    );
}

#[test]
fn a_folder_inside_or_around_a_checkout_stays_while_that_has_unsaved_commits() {
    for (checkout, answer) in [("$W/a", "$W/a/src"), ("$W/a/app", "$W/a")] {
        let s = Sandbox::git();
        s.settings(&format!(
            "[hooks]
            WorktreeCreate = 'git worktree add -q -b own {checkout} && echo {answer}'
            WorktreeRemove = 'git worktree remove --force {checkout} && git branch -D own && rm -rf $W/a'"
        ));
        s.sh(&format!(
            "ramet new a
            echo mine > {checkout}/a.txt
            git -C {checkout} commit -qam mine"
        ));
        s.says(3, "could not restore", "ramet remove --discard a");
        s.sh(&format!("mv {answer} ../away"));
        s.says(3, "could not restore", "ramet remove --discard a");
        s.sh(&format!(
            "ramet gc\nmv ../away {answer}\ngit -C {checkout} switch -qc other main"
        ));
        s.says(3, "could not restore", "ramet remove --discard a");
        s.sh(&format!(
            "git merge -q own
            git -C {checkout} switch -q own
            echo more > {checkout}/src/b.txt
            ramet remove --discard a
            ramet restore a"
        ));
        assert_eq!(
            s.sh(&format!("git -C {checkout} status --short")),
            " M src/b.txt"
        );
    }
}

#[test]
fn a_submodules_packed_branch_comes_back() {
    let s = with_create_hook("git submodule update --init");
    s.sh("git init -q ../inner
        git -C ../inner commit -q --allow-empty -m first
        git submodule add -q $ROOT/inner inner
        git commit -qm inner
        ramet new a
        git -C $W/a/inner switch -q main
        git -C $W/a/inner commit -q --allow-empty -m mine
        git -C $W/a/inner gc -q
        ramet remove --discard a
        ramet restore a");
    assert_eq!(s.sh("git -C $W/a/inner log -1 --format=%s main"), "mine");
}

#[test]
fn a_failed_setup_keeps_what_it_has_brought_and_hides_no_earlier_removal() {
    let s = Sandbox::git();
    s.sh("echo first > $(ramet new a)/a.txt
        ramet remove --discard a
        echo stashed > a.txt
        git stash -q");
    s.settings("hooks.WorktreeSetup = ['git stash pop', 'false']");
    let failed = s.says(1, "(ramet restore a-", "ramet new a").stderr;
    let (_, id) = failed.split_once("(ramet restore ").unwrap();
    s.settings("").sh(&format!(
        "ramet restore a
        ramet restore {} --as failed",
        id.split(')').next().unwrap()
    ));
    assert_eq!(s.read("a", "a.txt"), "first\n");
    assert_eq!(s.read("failed", "a.txt"), "stashed\n");
}

#[test]
fn a_killed_create_hook_loses_no_ignored_file_that_it_has_moved() {
    let s =
        with_create_hook("if [ -e $P/.env ]; then mv $P/.env .; touch $ROOT/moved; sleep 300; fi");
    s.write(".env", "KEY=mine");
    let mut creation = s.spawn("ramet new a 2>/dev/null");
    s.wait_until("test -e $ROOT/moved");
    creation.signal("KILL");
    creation.wait();
    s.sh("ramet gc
        ramet restore a");
    assert_eq!(s.read("a", ".env"), "KEY=mine");
}

#[test]
fn a_restore_that_is_interrupted_keeps_the_newer_commits_of_the_hooks_branch() {
    let s = Sandbox::git();
    s.settings(r#"[hooks]
        WorktreeCreate = 'echo "$RAMET_PATH"; git worktree add -q "$RAMET_PATH" own; if [ -e $ROOT/slow ]; then rm $ROOT/slow; sleep 300; fi'
        WorktreeRemove = 'git worktree remove --force "$RAMET_PATH"; git branch -D own'"#);
    s.sh("git branch own
        ramet new a
        ramet remove a
        git branch own $(git commit-tree -m newer -p HEAD HEAD^{tree})
        touch $ROOT/slow");
    let mut restore = s.spawn("ramet restore a 2>/dev/null");
    s.wait_until("test ! -e $ROOT/slow");
    restore.signal("TERM");
    restore.wait();
    s.sh("git log --branches --format=%s | grep newer");
}

#[test]
fn a_restore_into_another_repository_fails_and_keeps_the_commits() {
    let s = with_create_hook("true");
    s.sh("ramet new a
        git -C $W/a commit -q --allow-empty -m mine
        ramet remove --discard a
        git branch -D own
        mv ../create ../first");
    s.script(
        "../create",
        "git clone -q file://$P $RAMET_PATH\necho $RAMET_PATH",
    );
    s.settings(
        "hooks = {WorktreeCreate = '$ROOT/create', WorktreeRemove = 'rm -rf \"$RAMET_PATH\"'}",
    );
    s.says(1, "another repository", "ramet restore a");
    s.sh("mv ../first ../create
        ramet restore a");
    assert_eq!(s.sh("git -C $W/a log -1 --format=%s"), "mine");
}

/// Projects whose hooks make a checkout that no copy of the worktree's folder can hold, each with that checkout.
fn with_checkouts_beside() -> [(Sandbox, &'static str); 2] {
    let nesting =
        with_create_hook("git worktree prune\ngit worktree add -q --detach ignored/inner");
    let beside = Sandbox::git();
    beside.settings(r#"[hooks]
        WorktreeCreate = 'git clone -q --bare . $W/x/.bare && git -C $W/x/.bare worktree add -q $W/a -b own && echo $W/a'
        WorktreeRemove = 'rm -rf $W/x $W/a'"#);
    [(nesting, "$W/a/ignored/inner"), (beside, "$W/a")]
}

#[test]
fn a_commit_that_only_the_reflog_of_such_a_checkout_holds_comes_back() {
    for (s, checkout) in with_checkouts_beside() {
        let branch = format!("git -C {checkout} branch --show-current");
        let before = s.sh(&format!("ramet new a >&2; {branch}"));
        s.sh(&format!(
            "git -C {checkout} commit -q --allow-empty -m mine
            git -C {checkout} reset -q --hard HEAD~
            for round in 1 2; do ramet remove a; ramet restore a 2>> $ROOT/said; done
            git -C {checkout} gc -q --prune=now"
        ));
        let subjects = s.sh(&format!("git -C {checkout} log --walk-reflogs --format=%s"));
        assert!(subjects.contains("mine"), "{checkout}: {subjects}");
        assert_eq!(s.sh("sed -n /warning/p $ROOT/said"), "");
        assert_eq!(s.sh(&branch), before);
        assert_eq!(s.sh(&format!("git -C {checkout} status --short")), "");
    }
}

#[test]
fn a_worktree_that_the_hook_nests_or_a_repository_beside_stays_while_it_has_unsaved_commits() {
    for (s, checkout) in with_checkouts_beside() {
        s.sh(&format!(
            "ramet new a
            ramet remove a
            ramet restore a
            git -C {checkout} switch -qc side
            git -C {checkout} commit -q --allow-empty -m mine"
        ));
        s.says(3, "could not restore", "ramet remove --discard a");
    }
}
