//! `gc` and `doctor`.

use crate::support::{FOLDER_HOOKS, Sandbox};

const GONE_FOR_LONG: &str = r#"sed -i 's/"missingSince": ".*"/"missingSince": "2020-01-01T00:00:00Z"/' $STATE/projects/*/worktrees/*.json"#;

fn names(s: &Sandbox) -> String {
    s.sh("ramet list --quick | tail -n +2 | cut -d' ' -f1 | xargs")
}

#[test]
fn only_due_clean_and_unused_worktrees_go() {
    let s = Sandbox::git();
    s.sh("ramet new named
        ramet new fresh --ttl 1h
        ramet new idle --ephemeral
        for n in due dirty busy locked; do ramet new $n --ttl 0s; done
        touch $W/dirty/x
        git worktree lock $W/locked
        git worktree add -q $W/by-hand
        mkdir $W/folder");
    let _user = s.spawn("env -C $W/busy/src sh -c 'touch $ROOT/in; exec sleep 300'");
    s.wait_until("test -e $ROOT/in");
    let reasons = s.sh("ramet gc --dry-run");
    for line in [
        "would remove due: its --ttl has passed",
        "would keep busy: a process is using it",
        "would keep dirty: it has unsaved work",
        "would keep named: it is not ephemeral",
    ] {
        assert!(reasons.contains(line), "{reasons}");
    }
    assert_eq!(
        s.sh("test -d $W/due
            ramet gc"),
        "removed due: its --ttl has passed"
    );
    s.settings("worktree.staleAfter = '0s'").sh("ramet gc
            test -d $W/by-hand -a -d $W/folder");
    assert_eq!(names(&s), "busy dirty fresh locked named");
}

#[test]
fn merged_means_that_its_own_commits_are_merged() {
    let s = Sandbox::git();
    s.sh("for n in new caught-up merged squashed more open; do ramet new $n; done
        for n in merged squashed more open; do (cd $W/$n; touch $n; git add .; git commit -qm $n); done
        git merge -q worktree-merged
        for n in squashed more; do git merge -q --squash worktree-$n; git commit -qm $n; done
        (cd $W/more; touch extra; git add .; git commit -qm extra)
        git -C $W/caught-up merge -q main");
    assert!(s.sh("ramet list | grep squashed").contains("merged"));
    s.sh("ramet gc
        test -d $W/merged
        ramet gc --merged");
    assert_eq!(names(&s), "caught-up more new open");
}

#[test]
fn a_worktree_deleted_by_hand_gives_up_its_resources_and_keeps_its_commits() {
    let s = Sandbox::git();
    s.settings("resources.p.type = 'port'").sh("ramet new a
            ramet new b
            git -C $W/b commit -qm mine --allow-empty
            rm -rf $W/*
            ramet gc");
    assert_eq!(
        s.sh(
            "git branch --list 'worktree-*' --format='%(refname:short) %(subject)'
            git branch -qD worktree-b"
        ),
        "worktree-b mine"
    );
    s.assert_no_debris();
}

#[test]
fn the_daily_sweep_is_slow_to_believe_that_a_directory_is_gone() {
    let s = Sandbox::plain();
    s.settings(&format!("resources.p.type = 'port'\n{FOLDER_HOOKS}"))
        .sh("ramet new gone
            ramet new due --ttl 0s
            rm -r $W/gone");
    s.sh("touch -d '2 days ago' $STATE/projects/*/stamps/swept
        ramet new trigger");
    s.wait_until(
        "test ! -e $W/due && grep -q 'missingSince\": \"' $STATE/projects/*/worktrees/gone.json",
    );
    assert_eq!(
        s.json("ramet env gone --json").as_object().unwrap().len(),
        1
    );

    s.sh(GONE_FOR_LONG);
    s.wait_until("test -z \"$(ls $STATE/projects/*/locks)\"");
    ramet::Engine::open(&s.context())
        .unwrap()
        .run_job(ramet::JobKind::Sweep)
        .unwrap();
    assert_eq!(
        s.sh("ramet env gone
        cat $ROOT/removed"),
        "due"
    );
    assert_eq!(
        s.sh("ramet gc >&2
        xargs < $ROOT/removed"),
        "due gone"
    );
}

#[test]
fn the_trash_expires() {
    let s = Sandbox::git();
    s.settings("worktree.keepRemoved = '3s'");
    s.sh("ramet new a
        ramet remove a
        ramet restore | grep '^a ' >&2
        sleep 3");
    s.says(
        1,
        "no removal",
        "ramet gc
            ramet restore a",
    );
    s.assert_no_debris();
}

#[test]
fn a_damaged_record_blocks_no_other_and_is_no_leave_to_delete() {
    let s = Sandbox::git();
    s.sh("ramet new a --ttl 0s
        ramet new b
        echo work > $W/a/new
        echo '{\"vers' > $STATE/projects/*/worktrees/a.json");
    assert!(
        s.says(0, "damaged", "ramet list")
            .stdout
            .contains("worktree-b")
    );
    s.says(1, "doctor --fix", "ramet remove --discard a");
    s.says(
        1,
        "damaged",
        "ramet remove b
        ramet new c
        ramet gc",
    );
    s.says(
        3,
        "new",
        "fails ramet doctor
        ramet doctor --fix
        ramet remove a",
    );
    s.says(
        1,
        "Upgrade ramet",
        "sed -i 's/\"version\": 1/\"version\": 99/' $STATE/projects/*/worktrees/c.json
        ramet path c",
    );
}

#[test]
fn doctor_finds_bad_settings_moved_worktrees_and_disk_use() {
    let s = Sandbox::git();
    s.sh("ramet new a
        ramet new b
        ramet remove b
        ramet warm");
    let report = s.json("ramet doctor --json");
    assert!(
        ["worktreeBytes", "trashBytes", "spareBytes"]
            .iter()
            .all(|key| report[key].as_u64() > Some(0)),
        "{report}"
    );
    s.says(
        3,
        "doctor --fix",
        "git worktree move $W/a ../elsewhere
        ramet gc
        ramet remove a",
    );
    assert_eq!(
        s.sh("ramet doctor --fix >&2
            ramet path a"),
        s.sh("echo $ROOT/elsewhere")
    );
    assert!(
        s.settings("wortree = {}")
            .says(1, "", "ramet doctor")
            .stdout
            .contains("nearest valid key is `worktree`")
    );
}

#[test]
fn gc_all_releases_what_a_deleted_project_had() {
    let mut s = Sandbox::git();
    s.settings("resources.x = {type = 'command', create = 'touch $ROOT/held', destroy = 'rm -f $ROOT/held'}");
    s.sh("ramet new a
        cd ..
        rm -rf app
        ramet gc --all
        test -e held");
    s.project = s.root.clone();
    s.sh(&format!(
        "{GONE_FOR_LONG}
        ramet gc --all
        test ! -e $ROOT/held
        test -e $W/a/a.txt"
    ));
}
