//! What a released ramet stored opens, whole, in this one. The samples in `tests/formats` never change.

use crate::support::Sandbox;

const FILL: &str = r#"fill() { mkdir -p $(dirname $store/$2); sed "s|@PROJECT@|$P|g; s|@ROOT@|$ROOT|g; s|@BASE@|$base|g" $REPO/tests/formats/1/$1 > $store/$2; }"#;

#[test]
fn format_1_of_git_worktrees() {
    let mut s = Sandbox::git();
    s.env.insert("W".into(), s.sh("echo $P/.ramet/worktrees"));
    s.write(
        ".ramet/settings.toml",
        "resources.web.type = 'port'\nhooks.WorktreeTeardown = 'touch $ROOT/torn-down'\n",
    );
    s.sh(&format!("ramet trust --revoke
        store=$(echo $STATE/projects/*)
        rm -r $store/stamps
        base=$(git rev-parse HEAD)
        {FILL}
        fill approvals.json approvals.json
        fill record.json worktrees/live.json
        fill trashed.json trash/gone-00000002.json
        for name in live gone; do git worktree add -q -b worktree-$name $W/$name-00000001; git worktree move $W/$name-00000001 $W/$name; done
        echo work > $W/gone/notes
        printf 'PORT=20002\\nAPP=http://localhost:20002\\n' > $W/gone/.env
        mkdir .git/ramet
        mv $W/gone .git/ramet/trash-gone-00000002
        mv .git/worktrees/gone-00000001 .git/ramet/trash-gone-00000002.git
        for pin in head branch; do git update-ref refs/ramet/trash/gone-00000002/$pin HEAD; done
        git branch -qD worktree-gone"));

    assert_eq!(s.json("ramet trust --show --json")["trusted"], true);
    assert_eq!(
        s.sh("ramet exec live -- printenv PORT
            cd $(ramet restore gone)
            git status -sb
            cat notes"),
        "20001\n## worktree-gone\n?? notes\nwork"
    );
    let port = s.own("gone", "web");
    assert_eq!(
        s.sh("cat $W/gone/.env"),
        format!("PORT={port}\nAPP=http://localhost:{port}")
    );
    s.sh("ramet remove live
        test -e $ROOT/torn-down
        ramet remove --discard gone");
    s.assert_no_debris();
}

#[test]
fn format_1_of_hook_based_worktrees_sessions_and_unreleased_resources() {
    let s = Sandbox::plain();
    s.settings("hooks = {WorktreeCreate = 'cp -r . ../$RAMET_NAME; echo ../$RAMET_NAME', WorktreeRemove = 'rm -r $RAMET_PATH'}");
    s.sh(&format!(r"ramet trust
        store=$(echo $STATE/projects/*)
        {FILL}
        fill hook-record.json worktrees/live.json
        fill session.json sessions/86905891b4e1.json
        fill hook-trashed.json trash/gone-65c756b9.json
        fill orphan.json orphans/ramet_gone_122b9e3b76a5.json
        touch a.txt b.txt $ROOT/held
        cp -r . ../live
        mkdir -p $STATE/data/{{live-f066bd7c,gone-65c756b9/files}}
        (cd ../live; stat --printf '%f %s %i %.9Y %.9Z %n\n' a.txt b.txt | while read mode size inode m c name; do
            printf '%d %s %s %s %s %s\0' 0x$mode $size $inode ${{m/./}} ${{c/./}} $name; done) > $STATE/data/live-f066bd7c/listing
        cd $STATE/data/gone-65c756b9
        echo work > files/notes
        printf 'b.txt\0' > deleted"));

    assert_eq!(
        s.sh("cd $(ramet restore gone)
            ls | xargs
            cat notes"),
        "a.txt notes\nwork"
    );
    s.sh("ramet gc --trust
        test ! -e $ROOT/held
        touch $ROOT/held
        ramet run --trust --resume
        test ! -e ../live -a ! -e $ROOT/held");
    s.sh("ramet remove --discard gone");
    s.assert_no_debris();
}
