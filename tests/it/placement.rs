//! Where worktrees, spares and the trash lie.

use crate::support::{Sandbox, is_root};

#[test]
fn nothing_of_a_worktree_lies_inside_the_project() {
    let s = Sandbox::git();
    s.sh("ramet new a
        ramet new b
        echo one > $W/b/notes
        ramet remove --discard b
        ramet warm");
    assert_eq!(s.sh("grep -rlx one ."), "./a.txt");
    assert_eq!(
        s.sh("ls $W
        git status --short"),
        "a"
    );
}

#[test]
fn names_that_want_one_folder_get_one_each() {
    let s = Sandbox::git();
    s.sh(
        "for name in x/y-z x-y/z x-y-z x/y/z; do ramet new $name & done
        wait",
    );
    assert_eq!(s.sh("ls $W | xargs"), "x-y-z x-y-z-2 x-y-z-3 x-y-z-4");

    s.sh("ramet new p/q
        echo mine > $W/p-q/notes
        ramet remove --discard p/q
        ramet new p-q");
    assert_eq!(s.sh("ramet restore p/q"), s.sh("echo $W/p-q-2"));
    assert_eq!(s.read("p-q-2", "notes"), "mine\n");
}

#[test]
fn a_parent_that_cannot_be_written_sends_worktrees_to_the_home_folder() {
    let s = Sandbox::git();
    s.sh("mkdir ../fixed ../bin
        mv $P ../fixed/
        cp $(command -v ramet) $ROOT/bin
        mkdir $P");
    let mut ramet = String::from("$ROOT/bin/ramet");
    if is_root() {
        s.sh("chown -R 65534 $ROOT");
        ramet = format!("setpriv --reuid=65534 --regid=65534 --clear-groups {ramet}");
    }
    s.sh("chmod 555 ../fixed");
    let path = s.sh(&format!(
        "cd ../fixed/app
        {ramet} new a"
    ));
    s.sh(&format!(
        "cd ../fixed/app
        {ramet} remove a
        {ramet} restore a
        chmod 755 .."
    ));
    assert!(
        path.starts_with(&s.sh("echo $HOME/ramet.worktrees/app-")),
        "{path}"
    );
}

#[test]
fn the_worktrees_of_a_submodule_do_not_show_in_its_superproject() {
    let s = Sandbox::git();
    s.sh("git init -q ../super
        cd ../super
        git submodule -q add $P lib
        git commit -qm lib");
    assert_eq!(
        s.sh("cd ../super/lib
            ramet new a >&2
            git -C .. status --short"),
        ""
    );
}

#[test]
fn worktrees_are_found_again_after_the_folder_around_the_project_has_moved() {
    let s = Sandbox::git();
    s.sh("mkdir ../old
        git clone -q . ../old/x
        cd ../old/x
        ramet new a
        ramet new b");
    s.sh("cd ../old/x
        echo kept > ../x.worktrees/b/notes
        ramet remove --discard b
        ramet gc");
    s.sh("mv ../old ../new
        cd ../new/x
        ramet doctor --fix
        git -C ../x.worktrees/a status");
    assert_eq!(
        s.sh("cd ../new/x
            ramet restore b >&2
            cat ../x.worktrees/b/notes"),
        "kept"
    );
}

#[test]
fn a_bare_repositorys_checkout_stands_in_for_the_main_one() {
    let layouts = [
        (
            "git clone -q --bare . ../x.git; git -C ../x.git worktree add -q ../trunk main",
            "x.git",
            "trunk",
        ),
        (
            "git clone -q --bare . ../x/.bare; cd ../x; echo 'gitdir: ./.bare' > .git; git worktree add -q main",
            "x",
            "x/main",
        ),
        (
            "git clone -q --bare . ../x/.git; git -C ../x worktree add -q main",
            "x",
            "x/main",
        ),
        (
            "git clone -q --bare . ../x.git; git -C ../x.git worktree add -q main",
            "x.git",
            "x.git/main",
        ),
    ];
    for (layout, repository, main) in layouts {
        let s = Sandbox::git();
        s.sh(layout);
        let in_main = |script: &str| s.sh(&format!("cd $ROOT/{main}\n{script}"));
        in_main("git worktree add -q -b side $ROOT/another; echo PORT=3000 > .env; ramet init");

        let path = s.sh(&format!(
            "cd $ROOT/{repository}
            ramet new a"
        ));
        assert_eq!(path, s.sh("echo $ROOT/x.worktrees/a"));
        assert_eq!(
            s.sh(&format!("cat {path}/.env")),
            s.sh("cd ../another
                ramet env a")
        );
        s.sh(&format!(
            "cd {path}
            echo two > a.txt
            ramet apply a
            ramet audit"
        ));
        assert_eq!(in_main("git status --short a.txt"), " M a.txt");
        assert_eq!(
            s.sh(&format!(
                "cd {path}
            ramet cd -"
            )),
            in_main("pwd")
        );
        assert_eq!(in_main("ramet list | grep -c \"not ramet's\""), "1");
        in_main(
            "ramet doctor; ramet remove --discard a; ramet restore a; ramet new b --carry; ramet gc",
        );

        // Another checkout takes over, and the worktrees stay known.
        s.sh(&format!(
            "git -C ../another worktree remove --force $ROOT/{main}"
        ));
        s.sh(&format!(
            "cd {path}
            ramet remove --discard a b"
        ));
    }
}

#[test]
fn a_bare_repository_without_a_checkout_is_never_written_into() {
    let s = Sandbox::git();
    s.sh("git clone -q --bare . ../x.git
        cd ../x.git
        ramet new a
        echo new > ../x.worktrees/a/new");
    s.says(
        2,
        "without a main checkout",
        "cd ../x.git
        ramet apply a",
    );
    s.says(
        2,
        "without a main checkout",
        "cd ../x.git
        ramet init",
    );
    s.sh("test ! -e ../x.git/new");
}

#[test]
fn a_shell_in_a_removed_worktree_or_beside_the_worktrees_still_finds_the_project() {
    for settings in ["", "worktree.root = '~/trees'"] {
        let s = Sandbox::git();
        s.settings(settings);
        let path = s.sh("ramet new a");
        s.sh(&format!(
            "cd {path}/src
            ramet remove a
            ramet restore a"
        ));
        s.sh(&format!(
            "cd {path}/src
            ramet remove a
            ramet gc --empty-trash
            ramet new a"
        ));
        assert_eq!(s.sh("ramet path a"), path);
    }
    let s = Sandbox::git();
    assert_eq!(
        s.sh("ramet new a >&2
            cd $W
            ramet path a"),
        s.sh("echo $W/a")
    );
}
