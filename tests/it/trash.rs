//! What happens around a worktree while it is in the trash, and what may go from there at once.

use crate::support::Sandbox;

#[test]
fn a_write_that_follows_a_worktree_into_the_trash_is_kept() {
    let s = Sandbox::git();
    s.sh("ramet new a
        ramet remove a
        ramet gc
        cd $W/.ramet-trees/trash-a-????????
        test ! -e a.txt
        echo late > a.txt
        echo in-the-way > src
        ramet -C $P restore a");
    assert_eq!(s.read("a", "a.txt"), "late\n");
    assert_eq!(s.read("a", "src"), "in-the-way\n");
}

#[test]
fn a_write_just_before_a_hook_moves_the_worktree_is_kept() {
    let s = Sandbox::plain();
    s.settings(
        r#"[hooks]
        WorktreeCreate = 'mkdir -p "$RAMET_PATH" && echo "$RAMET_PATH"'
        WorktreeRemove = 'echo late > "$RAMET_PATH/notes" && mv "$RAMET_PATH" "$RAMET_SCRAP"'"#,
    );
    s.sh("ramet new a
        ramet remove a
        ramet gc
        ramet restore a");
    assert_eq!(s.read("a", "notes"), "late\n");
}

#[test]
fn a_package_folder_goes_at_once_only_if_it_holds_nothing_else() {
    const VIRTUALENV: &str = "python3 -m venv ignored
        touch -r ignored/pyvenv.cfg ignored/bin/?ctivate*";
    const MODULES: &str = "mkdir -p node_modules/p
        echo 1 > node_modules/p/index.js
        echo {} > node_modules/p/package.json
        touch -d -1hour node_modules/p/*
        echo {} > node_modules/.package-lock.json";
    const CACHE: &str = "mkdir -p ignored/debug
        touch ignored/debug/{out,.cargo-lock}
        echo 'Signature: 8a477f597d28d172789f06886806bc55' > ignored/CACHEDIR.TAG";
    let cases = [
        (
            VIRTUALENV,
            "ignored",
            &["analysis.py", "bin/activate-mine.sh", "bin/activate"][..],
        ),
        (
            MODULES,
            "node_modules",
            &["notes.txt", "p/index.js", ".pnpm_patches/p/index.js"],
        ),
        (
            CACHE,
            "ignored",
            &["results.csv", "results/first.csv", ".notes", "CACHEDIR.TAG"],
        ),
    ];
    for (install, folder, own_files) in cases {
        let s = Sandbox::git();
        s.sh(&format!("cd $ROOT\n{install}\nsleep 0.02"));
        let make = format!("ramet new a\ncp -a $ROOT/{folder} $W/a/");
        let round_trip = "ramet remove a\nramet gc\nramet restore a";
        s.sh(&format!("{make}\n{round_trip}\ntest ! -e $W/a/{folder}"));
        for file in own_files {
            s.sh(&format!(
                "{make}
                cd $W/a/{folder}
                mkdir -p $(dirname {file})
                echo mine > {file}
                # Packages are installed once more.
                touch -c .package-lock.json"
            ));
            let before = s.contents("$W/a");
            s.sh(round_trip);
            assert_eq!(s.contents("$W/a"), before, "{file}");
            s.sh(&format!("rm -r $W/a/{folder}"));
        }
    }
}

#[test]
fn a_removal_is_kept_for_as_long_as_it_promised() {
    let s = Sandbox::git();
    s.sh("ramet new a
        echo idea > $W/a/notes
        ramet remove --discard a");
    s.settings("worktree.keepRemoved = '0s'");
    s.sh("ramet gc\nramet restore a");
    assert_eq!(s.read("a", "notes"), "idea\n");
}

#[test]
fn another_repository_at_the_path_is_left_alone() {
    let s = Sandbox::git();
    s.sh("ramet new a
        rm -rf $W/a
        git init -q $W/a
        echo theirs > $W/a/file");
    s.says(0, "another repository", "ramet remove --discard a");
    assert_eq!(s.read("a", "file"), "theirs\n");
    s.says(1, "no worktree", "ramet path a");
}

#[test]
fn lfs_objects_and_nested_worktrees_outlast_pruning() {
    let s = Sandbox::with_origin();
    s.sh("git lfs install
        git lfs track '*.bin'
        git add -A
        git commit -qm lfs
        git push -q origin main
        cd $(ramet new a)
        echo 1 > m.bin
        git add -A
        git commit -qm one
        echo 2 > m.bin
        git commit -qam two
        git worktree add -q --detach ignored/inner
        git worktree add -q --detach untracked/inner
        git -C ignored/inner commit -q --allow-empty -m inner
        cd $P
        ramet remove --discard a
        ramet gc
        git lfs prune
        git worktree prune
        git gc -q --prune=now
        ramet restore a
        git -C $W/a/untracked/inner status
        git -C $W/a push -q origin HEAD");
    assert_eq!(s.read("a", "m.bin"), "2\n");
    assert_eq!(
        s.sh("git -C $W/a/ignored/inner log -1 --format=%s"),
        "inner"
    );
    assert_eq!(s.sh("find .git -name locked -o -name 'ramet-trash-*'"), "");
}

#[test]
fn a_worktree_of_which_git_has_dropped_everything_is_made_anew() {
    let s = Sandbox::git();
    s.sh("ramet new a
        git worktree remove $W/a
        git branch -qD worktree-a
        ramet new a");
    assert_eq!(s.read("a", "a.txt"), "one\n");
    assert_eq!(s.sh("git -C $W/a status -s"), "");

    s.sh("echo idea > $W/a/notes
        ramet remove --discard a
        ramet gc
        cd $ROOT
        mv app old
        git clone -q old app");
    s.says(1, "another repository", "ramet restore a");
    assert_eq!(s.sh("cat $W/.ramet-trees/*/notes"), "idea");
}

#[test]
fn a_running_process_is_named_and_its_leftovers_neither_block_nor_go() {
    let s = Sandbox::git();
    s.sh("ramet new a");
    let server = s.spawn("env -C $W/a sleep 60");
    let id = server.0.id();
    s.wait_until(&format!("grep -qx sleep /proc/{id}/comm"));
    s.says(0, &format!("sleep (process {id})"), "ramet remove a");
    for again in ["restore", "new"] {
        s.sh(&format!("mkdir $W/a\necho {again} > $W/a/cache"));
        s.says(0, "a.leftovers-", &format!("ramet {again} a"));
        s.sh("test -e $W/a/a.txt\nramet remove a");
    }
    assert_eq!(s.sh("sort $W/a.leftovers-*/cache | xargs"), "new restore");
}

#[test]
fn a_restore_gives_back_the_upstream_and_the_ports() {
    let s = Sandbox::with_origin();
    s.settings("resources.web.type = 'port'");
    s.sh("ramet new a\ngit -C $W/a push -qu origin HEAD");
    let port = s.address("a", "web");
    s.sh("ramet remove a\nramet restore a");
    assert_eq!(s.address("a", "web"), port);
    assert_eq!(
        s.sh("git -C $W/a rev-parse --abbrev-ref @{u}"),
        "origin/worktree-a"
    );
}

#[test]
fn a_restore_gets_past_a_branch_that_the_remove_hook_has_left() {
    let s = Sandbox::git();
    s.settings(
        r#"[hooks]
        WorktreeCreate = 'git worktree add -q -b topic "$RAMET_PATH" && echo "$RAMET_PATH"'
        WorktreeRemove = 'git worktree remove --force "$RAMET_PATH"'"#,
    );
    s.sh("ramet new a
        git -C $W/a commit -q --allow-empty -m mine
        echo idea > $W/a/notes
        ramet remove --discard a
        ramet restore a");
    assert_eq!(s.read("a", "notes"), "idea\n");
    assert_eq!(
        s.sh("git -C $W/a log -1 --format='%D %s'"),
        "HEAD -> topic mine"
    );
}

#[test]
fn worktrees_and_the_trash_are_found_again() {
    let mishaps = [
        "rm -r $STATE",
        "cd $ROOT\nmv app moved\nln -s moved app\ncd moved",
        "rm -r $STATE\ncd $ROOT\nmv app moved\ncd moved",
    ];
    for mishap in mishaps {
        let s = Sandbox::git();
        s.sh(&format!(
            "ramet new fix/live
            ramet new a
            echo idea > $W/a/notes
            ramet remove --discard a
            ramet gc
            while pgrep -f \"ramet.*$ROOT/app\\\"\" >/dev/null; do sleep 0.05; done
            {mishap}
            fails ramet doctor
            ramet doctor --fix
            ramet restore a
            ramet remove fix/live
            ramet doctor"
        ));
        assert_eq!(s.read("a", "notes"), "idea\n", "{mishap}");
    }
}

#[test]
fn a_copy_of_a_project_does_not_claim_the_originals_worktrees() {
    let s = Sandbox::git();
    s.sh("ramet new a
        cp -a $P $ROOT/copy
        cd $ROOT/copy
        ramet doctor --fix
        fails ramet path a");
}

#[test]
fn a_sparse_file_stays_sparse_in_the_trash() {
    let s = Sandbox::plain();
    s.sh("ramet new a --provider copy
        truncate -s 200M $W/a/disk
        echo middle >> $W/a/disk
        truncate -s 300M $W/a/disk
        cp $W/a/disk $ROOT/disk
        ramet remove --discard a
        ramet gc
        test $(du -sm $STATE | cut -f1) -lt 20
        ramet restore a
        cmp $W/a/disk $ROOT/disk");
}

#[test]
fn nothing_is_freed_while_a_process_may_still_write() {
    let s = Sandbox::git();
    s.sh("exec 3>> $(ramet new a)/a.txt
        ramet remove a 3>&-
        ramet gc 3>&-
        echo late >&3
        ramet restore a 3>&-");
    assert_eq!(s.read("a", "a.txt"), "one\nlate\n");
}

#[test]
fn old_files_that_were_moved_into_a_package_folder_are_kept() {
    for (mine, place) in [("node_modules/mine", "node_modules"), ("node_modules", "")] {
        let s = Sandbox::git();
        s.sh(&format!(
            "mkdir -p ../node_modules/mine
            echo precious > ../node_modules/mine/index.js
            sleep 0.02
            mkdir -p $(ramet new a)/{place}
            mv ../{mine} $W/a/{place}
            ramet remove a
            ramet gc
            ramet restore a"
        ));
        assert_eq!(s.read("a", "node_modules/mine/index.js"), "precious\n");
    }
}

#[test]
fn a_hook_based_worktree_has_its_submodule_under_another_name_too() {
    let s = Sandbox::git();
    s.settings(GIT_HOOKS);
    s.sh("git clone -q . $ROOT/library
        git submodule -q add $ROOT/library sub
        git commit -qm sub
        git -C $(ramet new a) submodule -q update --init
        git -C $W/a/sub commit -q --allow-empty -m mine
        ramet remove --discard a
        ramet restore a --as b");
    assert_eq!(s.sh("git -C $W/b/sub log -1 --format=%s"), "mine");
}

const GIT_HOOKS: &str = r#"[hooks]
WorktreeCreate = 'git worktree add -q --detach "$RAMET_PATH" && echo "$RAMET_PATH"'
WorktreeRemove = 'git worktree remove --force "$RAMET_PATH"'"#;

#[test]
fn a_hook_based_worktree_keeps_its_nested_worktree_and_its_own_launcher() {
    let s = Sandbox::git();
    s.settings(GIT_HOOKS);
    s.sh("git worktree add -q --detach $(ramet new a)/ignored/inner
        git -C $W/a/ignored/inner commit -q --allow-empty -m inner
        mkdir -p $W/a/node_modules/.bin
        echo mine > $W/a/node_modules/.bin/tool
        ramet remove --discard a
        git worktree prune
        git gc -q --prune=now
        ramet restore a");
    assert_eq!(
        s.sh("git -C $W/a/ignored/inner log -1 --format=%s"),
        "inner"
    );
    assert_eq!(s.read("a", "node_modules/.bin/tool"), "mine\n");
    assert_eq!(s.sh("find .git -name locked"), "");
}

#[test]
fn work_in_a_folder_whose_creation_was_killed_is_kept() {
    for settings in ["", "worktree.provider = 'copy'", GIT_HOOKS] {
        for step in 1.. {
            let s = Sandbox::git();
            s.settings(settings);
            if s.run(&format!("RAMET_KILL_AT={step} ramet new a")).code == 0 {
                break;
            }
            s.sh("test -e $W/a/a.txt || exit 0
                echo precious > $W/a/notes
                ramet new a
                test -e $W/a/notes || test -e $(ramet restore a --as b)/notes");
        }
    }
}

#[test]
fn what_a_filter_strips_from_a_carried_file_is_kept() {
    let s = Sandbox::git();
    s.commit(&[
        (".gitattributes", "*.nb filter=strip\n"),
        ("n.nb", "code\n"),
    ]);
    s.sh("git config filter.strip.clean 'sed /^OUT/d'
        printf 'more code\nOUT precious\n' > n.nb
        ramet new a --carry
        git restore .
        sleep 1.1
        git -C $W/a commit -qam more
        git merge -q worktree-a
        ramet remove a
        ramet gc
        ramet restore a
        grep precious $W/a/n.nb");
}

#[test]
fn a_hooks_worktree_comes_back_on_the_branch_that_it_was_on() {
    let s = Sandbox::git();
    s.settings(crate::support::GIT_HOOKS);
    s.sh("ramet new a
        git -C $W/a switch -qc feature
        git -C $W/a commit -qm work --allow-empty
        ramet remove a
        ramet restore a");
    assert_eq!(
        s.sh("git -C $W/a status -sb\ngit -C $W/a log -1 --format=%s"),
        "## feature\nwork"
    );
}

#[test]
fn a_submodule_that_a_hook_checks_out_comes_back_at_its_own_commit() {
    let s = Sandbox::git();
    s.settings("[hooks]\nWorktreeCreate = 'git worktree add -q -b worktree-$RAMET_NAME $RAMET_PATH; git -C $RAMET_PATH submodule -q update --init; echo $RAMET_PATH'\nWorktreeRemove = 'git worktree remove --force $RAMET_PATH'");
    s.sh("git clone -q . ../lib
        git submodule -q add ../lib lib
        git commit -qm lib
        ramet new a
        ramet remove a
        echo newer | tee ../lib/a.txt > ../lib/added
        git -C ../lib add .
        git -C ../lib commit -qm newer
        git -C lib pull -q
        git commit -qam newer
        ramet restore a");
    assert_eq!(s.sh("git -C $W/a status -s\ncat $W/a/lib/a.txt"), "one");
}
