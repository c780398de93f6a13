//! Every way in which a repository can be laid out goes through the whole lifecycle.

use crate::support::Sandbox;

/// A script that makes a repository with these options, and goes there.
fn fresh(options: &str) -> String {
    format!(
        "git init -q {options} ../x
        cd ../x
        echo one > a.txt
        git add .
        git commit -qm first"
    )
}

#[test]
fn each_layout_creates_refuses_removes_and_restores() {
    let layouts = [
        ("bare", "git clone -q --bare . ../x.git; cd ../x.git".to_owned()),
        ("bare behind a .git file", "mkdir ../x; git clone -q --bare . ../x/.bare; cd ../x; echo 'gitdir: ./.bare' > .git".into()),
        ("separate git dir", "git clone -q --separate-git-dir ../store . ../x; cd ../x".into()),
        ("submodule", "git init -q ../super; cd ../super; git submodule -q add $P x; cd x".into()),
        ("shallow", "git commit -qm second --allow-empty; git clone -q --depth 1 file://$P ../x; cd ../x".into()),
        ("partial", "git config uploadpack.allowFilter true; git clone -q --no-checkout --filter=blob:none file://$P ../x; cd ../x".into()),
        ("sha256", fresh("--object-format=sha256")),
        ("sparse", "git sparse-checkout set --sparse-index none".into()),
        ("split index", "git config core.splitIndex true; git config index.version 4".into()),
        ("shared objects", "git clone -q --shared . ../x; cd ../x".into()),
        ("spaces", "git clone -q . \"../it's a \\$project\"; cd ../it*".into()),
        ("symlink", "ln -s app ../link; cd ../link".into()),
        ("linked worktree", "git worktree add -q ../x; cd ../x".into()),
        ("the system's git", "PATH=$(dirname $(command -v ramet)):/usr/bin:/bin".into()),
    ];
    for (name, layout) in layouts {
        assert_whole_life_works(name, &layout);
    }
}

/// Older gits, which ramet supports too, have no reftable.
#[test]
fn a_repository_with_other_refs_works_needs_reftable() {
    assert_whole_life_works("reftable", &fresh("--ref-format=reftable"));
}

fn assert_whole_life_works(name: &str, layout: &str) {
    let ran = Sandbox::git().run(&format!(
        r#"{layout}
            w=$(ramet new a)
            test "$(cat "$w/a.txt")" = one
            test -z "$(git -C "$w" status --porcelain)"
            test "$(cd "$w"; ramet path a)" = "$w"
            ramet remove a
            test -z "$(git branch --list worktree-a)"
            ramet new a
            echo two > "$w/a.txt"
            git -C "$w" commit -qam second
            echo three > "$w/c.txt"
            git -C "$w" add c.txt
            if ramet remove a; then exit 9; fi
            ramet remove --discard a
            ramet gc
            git gc -q --prune=now
            ramet restore a
            test "$(git -C "$w" status -sb | xargs) $(cat "$w/a.txt")" = '## worktree-a A c.txt two'
            git -C "$w" commit -qm third
            git fsck"#
    ));
    assert!(ran.code == 0, "{name}: {ran}");
}

#[test]
fn a_repository_without_commits_gets_an_unborn_branch() {
    let s = Sandbox::plain();
    assert!(
        s.json(
            "git init -q
        ramet new a --json"
        )["base"]
            .is_null()
    );
    s.says(
        3,
        "1 commit",
        "cd $W/a
        touch f
        git add f
        git commit -qm root
        ramet remove a",
    );
    s.sh("ramet new b
        ramet remove b
        ramet remove --discard a");
    s.assert_no_debris();
}

#[test]
fn a_moved_project_is_mended_and_a_copied_one_leaves_the_original_alone() {
    let mut s = Sandbox::git();
    s.sh("ramet new a
        echo work > $W/a/new
        ramet new b
        echo kept > $W/b/new
        ramet remove --discard b
        ramet gc");
    assert_eq!(
        s.sh("cp -a . ../copy
        cd ../copy
        ramet doctor --fix >&2
        ramet gc --empty-trash >&2
        ramet list --quick"),
        ""
    );
    s.sh("rm -rf ../copy
        mv $P ../moved");
    s.project = s.root.join("moved");
    assert!(s.run("ramet doctor").stdout.contains("has moved"));
    assert_eq!(
        s.sh("ramet doctor --fix >&2
            git -C $(ramet path a) status -s
            cat $(ramet restore b)/new"),
        "?? new\nkept"
    );
}

#[test]
fn a_hooks_path_outside_the_checkout_leaves_a_bare_repositorys_checkouts_working() {
    let s = Sandbox::git();
    s.sh("git clone -q --bare . ../bare.git
        mkdir ../hooks
        cd ../bare.git
        git worktree add -q ../main main
        git config core.hooksPath ../hooks");
    assert_eq!(
        s.sh("cd ../main
            git -C $(ramet new a) status -sb
            git status -sb
            git -C ../bare.git rev-parse --is-bare-repository"),
        "## worktree-a\n## main\ntrue"
    );
}
