//! One contract suite for every provider, with the real programs.

use crate::support::Sandbox;

struct System {
    provider: &'static str,
    /// Makes the project a checkout with `a.txt` and `src/b.txt` that ignores `.env` and `*.log`.
    init: &'static str,
    /// Commits a change to `a.txt`.
    commit: &'static str,
    /// Names the first revision, once there is a second.
    first: &'static str,
    /// Work that only this system has, and what the refusal says of it.
    own_work: &'static [(&'static str, &'static str)],
    /// Prints the registrations of worktrees.
    registrations: &'static str,
}

const FILES: &str = "mkdir src; echo one > a.txt; echo two > src/b.txt";

fn project(system: &System) -> Sandbox {
    let s = Sandbox::plain();
    s.settings(&format!(
        "worktree.provider = '{}'",
        if system.provider == "copy" {
            "copy"
        } else {
            "auto"
        }
    ))
    .sh(&format!(
        "{FILES}
        {}",
        system.init
    ));
    s
}

fn assert_gone(s: &Sandbox, system: &System) {
    s.assert_no_debris();
    assert_eq!(s.sh(&format!("{} || true", system.registrations)), "");
}

fn contract(system: &System) {
    let s = project(system);
    let made = s.json("ramet new a/b --json");
    assert_eq!(made["provider"], system.provider);
    assert_eq!(
        made["path"],
        s.sh(if system.provider == "git" {
            "echo $W/a-b"
        } else {
            "echo $P.worktrees/a-b"
        })
    );
    assert_eq!(
        s.sh("cd $(ramet path a/b)/src
            cat b.txt
            dirname $(ramet new c)
            ramet remove c a/b"),
        format!("two\n{}", s.sh(&format!("dirname {}", made["path"])))
    );
    let report = s.run("ramet provider test");
    assert_eq!(report.code, 0, "{}", report.stdout);
    assert_gone(&s, system);

    let common = [
        ("echo edit >> a.txt", "a.txt"),
        ("rm src/b.txt", "b.txt"),
        ("mkdir d; echo x > 'd/.new \"file'", "unsaved"),
        ("git init -q x.log; touch x.log/f", "x.log"),
    ];
    for (edit, words) in common.iter().chain(system.own_work) {
        s.says(
            3,
            words,
            &format!(
                "cd $(ramet new w)
                {edit}
                ramet remove w"
            ),
        );
        let before = s.contents("$(ramet path w)");
        s.says(
            3,
            words,
            "ramet remove --discard w
            ramet gc
            ramet restore w
            ramet remove w",
        );
        assert_eq!(s.contents("$(ramet path w)"), before, "{edit}");
        s.sh("ramet remove --discard w");
    }
    s.sh("rm -rf $(ramet new gone)
        ramet gc
        rm -rf $(ramet new again)
        ramet new again
        ramet remove again");
    assert_gone(&s, system);

    let provider = s.sh("cat ~/.config/ramet/settings.toml");
    s.settings(&format!(
        "{provider}\nworktree.include = ['*.log']\nworktree.includeForHooks = true\nresources.p.type = 'port'"
    ));
    assert_eq!(
        s.sh("echo kept > main.log
            cd $(ramet new e)
            cat main.log
            cut -d= -f1 .env"),
        "kept\nPORT"
    );
    s.sh("cd $(ramet path e)
        echo changed > a.txt
        echo new > src/new.txt
        printf \"\\0\" > binary
        ln -s src link
        rm src/b.txt
        ramet apply e
        rm $P/link
        test ! -e $P/src/b.txt
        cmp binary $P/binary
        mkdir -p $P/src
        echo two > $P/src/b.txt
        cd $P
        ramet remove --discard e");
    assert_eq!(
        s.sh("cat a.txt src/new.txt | xargs
            test ! -e .env
            rm src/new.txt"),
        "changed new"
    );

    if !system.first.is_empty() {
        assert_eq!(
            s.sh(&format!(
                "{} >&2
            cat $(ramet new now)/a.txt $(ramet new old --base {})/a.txt | xargs
            ramet remove now old",
                system.commit, system.first
            )),
            "changed one"
        );
    }
    assert_ne!(s.run("ramet new bad --base no-such-revision").code, 0);
    assert_gone(&s, system);
}

const GITIGNORE: &str = "printf '.env\\n*.log\\n' > .gitignore";
const JJ: System = System {
    provider: "jj",
    init: "printf '.env\\n*.log\\n' > .gitignore; jj git init --no-colocate; jj commit -m first",
    commit: "jj commit -m second",
    first: "@--",
    own_work: &[("head -c 3000000 /dev/zero > large", "large")],
    registrations: "jj workspace list | grep -v ^default",
};

#[test]
fn git() {
    let init = format!("{GITIGNORE}; git init -q; git add .; git commit -qm first").leak();
    contract(&System {
        provider: "git",
        init,
        commit: "git commit -qam second",
        first: "HEAD~",
        own_work: &[],
        registrations: "git worktree list | tail -n +2",
    });
}

#[test]
fn jj() {
    contract(&JJ);
}

#[test]
fn jj_colocated() {
    contract(&System {
        init: JJ.init.replace("--no-colocate", "--colocate").leak(),
        ..JJ
    });
}

#[test]
fn mercurial() {
    contract(&System {
        provider: "hg",
        init: "printf 'syntax: glob\\n.env\\n*.log\\n' > .hgignore; hg init; hg commit -qAm first",
        commit: "hg commit -m second",
        first: "0",
        own_work: &[
            ("echo x > a.txt; hg shelve -q --name idea", "the shelf idea"),
            ("hg bookmark mine", "the bookmark mine"),
            ("hg branch -q next", "the uncommitted branch next"),
        ],
        registrations: "true",
    });
}

#[test]
fn subversion() {
    contract(&System {
        provider: "svn",
        init: "svnadmin create ../repo; svn import -qm first . file://$ROOT/repo/trunk; svn import -qm lib src file://$ROOT/repo/lib; rm -r ./*; svn checkout -q file://$ROOT/repo/trunk .
            svn propset -q svn:ignore $'.env\\n*.log' .; svn propset -q svn:externals '^/lib lib' .; svn commit -qm props; svn update -q; touch stray",
        commit: "svn commit -m second a.txt",
        first: "3",
        own_work: &[("svn propset -q colour red a.txt", "a.txt"), ("echo x > lib/b.txt", "lib/b.txt")],
        registrations: "true",
    });
}

#[test]
fn fossil() {
    contract(&System {
        provider: "fossil",
        init: "fossil init ../repo.fossil; fossil open --force ../repo.fossil; fossil set allow-symlinks on; mkdir .fossil-settings; printf '.env\\n*.log\\n' > .fossil-settings/ignore-glob; fossil add --dotfiles .; fossil commit -m first --tag first",
        commit: "fossil commit -m second",
        first: "first",
        own_work: &[("echo x > a.txt; fossil stash save -m idea", "the stash 1")],
        registrations: "fossil sql \"select name from config where name like 'ckout:%worktrees%'\"",
    });
}

#[test]
fn a_plain_folder() {
    contract(&System {
        provider: "copy",
        init: "true",
        commit: "",
        first: "",
        own_work: &[],
        registrations: "true",
    });
}

#[test]
fn a_generated_env_file_never_reaches_a_jj_commit() {
    let s = Sandbox::plain();
    s.settings("resources.p.type = 'port'").sh("touch a
            jj git init
            jj commit -m first");
    s.says(0, "ignores neither", "ramet new a");
    assert_eq!(
        s.sh("cd $(ramet path a)
        jj file list
        jj log --no-graph -r 'files(\".env\")' -T commit_id
        ramet remove a"),
        "a"
    );
}

#[test]
fn a_missing_program_is_a_clear_error() {
    let s = Sandbox::plain();
    s.says(
        1,
        "the program hg was not found",
        "hg init
        program=$(command -v ramet)
        PATH=/nowhere $program new a",
    );
    s.assert_no_debris();
}

#[test]
fn a_shown_script_works_as_the_users_own_hooks() {
    let s = Sandbox::plain();
    s.sh(&format!(
        "{FILES}
        hg init
        hg commit -qAm first
        ramet provider show hg > ../own.sh
        ramet provider list | grep '^hg .*\\*'"
    ));
    s.settings("[hooks]\nWorktreeCreate = 'sh ../own.sh create'\nWorktreeStatus = 'sh ../own.sh status'\nWorktreeRemove = 'sh ../own.sh remove'");
    assert_eq!(
        s.json("ramet new a --json")["base"],
        s.sh("hg log -r . -T '{node}'")
    );
    s.says(
        3,
        "a.txt",
        "echo x > $(ramet path a)/a.txt
        ramet remove a",
    );
}

#[test]
fn looking_at_a_jj_worktree_tracks_nothing_that_the_user_does_not() {
    let s = Sandbox::plain();
    s.says(
        3,
        "secret",
        "touch a
        jj git init
        jj commit -m first
        jj config set --user snapshot.auto-track 'none()'
        cd $(ramet new a)
        touch secret
        ramet diff a
        ramet remove a",
    );
    assert_eq!(
        s.sh("cd $(ramet path a)
        jj file list"),
        "a"
    );
}

#[test]
fn a_file_outside_a_sparse_jj_workspace_is_unsaved() {
    let s = project(&JJ);
    let sparse = "cd $(ramet new a); jj sparse set --clear --add src";
    assert_eq!(
        s.sh(&format!(
            "({sparse})
            ramet remove a
            ramet restore a >&2
            ramet diff a
            ramet remove a"
        )),
        ""
    );
    s.says(
        3,
        "src-notes",
        &format!(
            "{sparse}
            touch src-notes
            ramet remove a"
        ),
    );
}

#[test]
fn a_remove_hook_may_leave_the_deleting_to_the_background() {
    let s = Sandbox::plain();
    s.settings("hooks = {WorktreeCreate = 'mkdir ../a; echo ../a', WorktreeRemove = 'mv $RAMET_PATH $RAMET_SCRAP; echo $RAMET_SCRAP > $ROOT/scrap'}");
    s.sh("echo work > $(ramet new a)/new
        ramet remove --discard a");
    s.wait_until("test ! -e $(cat $ROOT/scrap)");
    assert_eq!(s.sh("cat $(ramet restore a)/new"), "work");
}

#[test]
fn a_stale_jj_workspace_is_not_called_clean() {
    let s = project(&JJ);
    s.says(
        3,
        "stale",
        "echo work > $(ramet new a)/new
        echo later > b
        jj squash
        ramet remove a",
    );
}

#[test]
fn a_jj_restore_undoes_nothing_that_its_parent_got_since() {
    let s = project(&JJ);
    s.sh("seq 20 > a.txt
        jj squash
        sed -i 1d $(ramet new a)/a.txt
        jj -R $(ramet path a) workspace rename mine
        ramet remove --discard a");
    s.sh("ramet remove $(ramet new clean)
        echo later >> a.txt
        jj squash");
    assert_eq!(
        s.sh("tail -n 1 $(ramet restore clean)/a.txt
            ramet remove clean"),
        "later"
    );
    assert_eq!(
        s.sh("cd $(ramet restore a)
            jj diff --git | grep -E '^[-+][^-+]'
            ramet remove --discard a"),
        "-1"
    );
    assert_gone(&s, &JJ);
}

#[test]
fn a_mercurial_subrepository_is_applied_and_any_other_nested_one_is_unsaved() {
    let s = Sandbox::plain();
    s.sh("hg init
        hg init sub
        echo one > sub/s
        hg -R sub commit -qAm first
        echo 'sub = sub' > .hgsub
        hg commit -qAm first");
    assert_eq!(
        s.sh("cd $(ramet new a)
            echo two | tee sub/s > sub/new
            ramet apply a
            cat $P/sub/s $P/sub/new"),
        "two\ntwo"
    );
    s.says(
        3,
        "the shelf idea",
        "(cd $(ramet new c)/sub; echo x > s; hg shelve -q --name idea)
        ramet remove c",
    );
    s.says(
        3,
        "the repository lib",
        "ramet remove $(ramet new b)
        hg init $(ramet new b)/lib
        ramet remove b",
    );
}

#[test]
fn subversion_at_mixed_revisions_is_copied_applied_and_restored_exactly() {
    let s = Sandbox::plain();
    s.sh(&format!(
        "{FILES}
        touch gone
        svnadmin create ../repo
        svn checkout -q file://$ROOT/repo .
        svn add -q *
        svn propset -q svn:global-ignores '*.log' .
        svn commit -qm first
        svn update -q
        svn rm -q gone
        svn commit -qm deletion
        svn mkdir -qm more ^/later"
    ));
    assert_eq!(
        s.sh("test ! -e $(ramet new a)/later
        ramet diff a"),
        ""
    );
    s.sh("cd $(ramet path a)
        mkdir -p pkg/__pycache__
        touch pkg/{m.py,x.log,__pycache__/m}
        ramet apply a
        rm -r pkg");
    assert_eq!(s.sh("find pkg -type f"), "pkg/m.py");
    for commit in [
        "svn rm -q src; svn commit -qm deletion",
        "(cd $P; echo theirs > a.txt; svn commit -qm theirs a.txt); touch mine; svn add -q mine; svn commit -qm own",
    ] {
        let state = || {
            s.contents("$(ramet path a)")
                + &s.sh("cd $(ramet path a)
                svn status
                svnversion")
        };
        s.sh(&format!(
            "cd $(ramet path a)
            {commit}"
        ));
        let before = state();
        s.sh("ramet remove a
            ramet restore a");
        assert_eq!(state(), before, "{commit}");
    }
    s.says(
        1,
        "an external",
        "svn update -q
        svn propset -q svn:externals '^/src@1 lib' .
        svn commit -qm external
        echo x > $(ramet new b)/lib/b.txt
        ramet apply b",
    );
}
