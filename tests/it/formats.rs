//! What a released ramet stored opens, whole, in this one. The samples in `tests/formats` never change.

use crate::support::Sandbox;

#[test]
fn format_1() {
    let s = Sandbox::git();
    s.write(
        ".ramet/settings.toml",
        "resources.web.type = 'port'\nhooks.WorktreeTeardown = 'touch $ROOT/torn-down'\n",
    );
    s.sh(r#"ramet trust --revoke; store=$(echo $STATE/projects/*); rm -r $store/stamps; mkdir $store/{worktrees,trash}; base=$(git rev-parse HEAD)
        fill() { sed "s|@PROJECT@|$P|g; s|@BASE@|$base|g" $REPO/tests/formats/1/$1 > $store/$2; }
        fill approvals.json approvals.json; fill record.json worktrees/live.json; fill trashed.json trash/gone-00000002.json
        for name in live gone; do git worktree add -q -b worktree-$name $W/$name-00000001; git worktree move $W/$name-00000001 $W/$name; done
        echo work > $W/gone/notes; mkdir .git/ramet; mv $W/gone .git/ramet/trash-gone-00000002; mv .git/worktrees/gone-00000001 .git/ramet/trash-gone-00000002.git
        for pin in head branch; do git update-ref refs/ramet/trash/gone-00000002/$pin HEAD; done; git branch -qD worktree-gone"#);

    assert_eq!(s.json("ramet trust --show --json")["trusted"], true);
    assert_eq!(
        s.sh("ramet exec live -- printenv PORT; cd $(ramet restore gone); git status -sb; cat notes"),
        "20001\n## worktree-gone\n?? notes\nwork"
    );
    s.sh("ramet remove live; test -e $ROOT/torn-down; ramet remove --discard gone");
    s.assert_no_debris();
}
