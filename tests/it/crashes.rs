//! A kill at any moment: the same command then succeeds, and `gc` leaves nothing.

use std::time::Duration;

use crate::support::{FOLDER_HOOKS, GIT_HOOKS, Sandbox};

const KILLED: i32 = 137;
const RESOURCES: &str = "worktree.include = ['.env']\nresources.p = {type = 'port', after = ['c']}\nresources.c = {type = 'command', create = 'touch $ROOT/held/$RAMET_RESOURCE_ID', destroy = 'rm -f $ROOT/held/$RAMET_RESOURCE_ID'}\n";
const WORK: &str = "w=$(ramet new a); echo edited > $w/a.txt; echo new > $w/new.txt";
const HAS_WORK: &str =
    "w=$(ramet path a); test \"$(cat $w/a.txt $w/new.txt | xargs)\" = 'edited new'";

/// Kills `command` at each of its steps in turn, and hands over to `then` each time.
pub fn at_every_step(s: &Sandbox, before: &str, command: &str, then: impl Fn()) {
    for step in 1.. {
        s.sh(before);
        let ran = s.run(&format!("RAMET_KILL_AT={step} {command}"));
        assert!([0, KILLED].contains(&ran.code), "step {step}: {ran:#?}");
        eprintln!("`{command}` was killed at step {step}");
        then();
        if ran.code == 0 {
            assert!(step > 2, "fail points need a debug build");
            return;
        }
    }
}

fn for_each_provider(test: impl Fn(&Sandbox, &dyn Fn())) {
    for_providers(&["", FOLDER_HOOKS, GIT_HOOKS], test);
}

fn for_providers(settings: &[&str], test: impl Fn(&Sandbox, &dyn Fn())) {
    for hooks in settings {
        let s = Sandbox::git();
        s.settings(&format!("{RESOURCES}{hooks}"))
            .sh("mkdir $ROOT/held
                echo A=1 > .env");
        test(&s, &|| {
            s.assert_no_debris();
            assert_eq!(s.sh("ls $ROOT/held"), "");
        });
    }
}

#[test]
fn create() {
    for_each_provider(|s, assert_nothing_left| {
        at_every_step(s, "", "ramet new a", || {
            s.sh("test -s $(ramet new a)/a.txt
                ramet env a | grep PORT
                ramet remove a");
            assert_nothing_left();
        });
        at_every_step(s, "", "ramet new a", || {
            s.sh("ramet gc
                if ramet path a; then ramet remove a; fi");
            assert_nothing_left();
        });
    });
}

#[test]
fn remove() {
    for_each_provider(|s, assert_nothing_left| {
        for finish in ["ramet remove --discard a", "ramet gc"] {
            at_every_step(s, WORK, "ramet remove --discard a", || {
                s.sh(&format!(
                    "{finish}
                    ramet gc
                    ramet restore a
                    {HAS_WORK}
                    ramet remove --discard a"
                ));
                assert_nothing_left();
            });
        }
    });
}

#[test]
fn restore() {
    for_each_provider(|s, assert_nothing_left| {
        at_every_step(
            s,
            &format!("{WORK}; ramet remove --discard a; ramet gc"),
            "ramet restore a",
            || {
                s.sh(&format!(
                    "ramet restore a || ramet restore 2>&1 | grep nothing
                {HAS_WORK}
                ramet remove --discard a"
                ));
                assert_nothing_left();
            },
        );
    });
}

#[test]
fn gc() {
    for_each_provider(|s, assert_nothing_left| {
        at_every_step(
            s,
            "ramet new a --ttl 0s; rm -rf $(ramet new b)",
            "ramet gc --empty-trash",
            assert_nothing_left,
        );
    });
}

#[test]
fn slimming_the_trash() {
    let s = Sandbox::git();
    let engine = ramet::Engine::open(&s.context()).unwrap();
    for step in 1..4 {
        s.sh(&format!(
            "{WORK}
            rm $w/.gitignore"
        ));
        let before = s.contents("$W/a");
        // Through the library, which leaves the slimming to the next `gc`.
        engine
            .remove(&ramet::RemoveRequest {
                discard: true,
                ..ramet::RemoveRequest::named("a")
            })
            .unwrap();
        s.sh(&format!(
            "RAMET_KILL_AT={step} ramet gc || ramet gc
            ramet restore a"
        ));
        assert_eq!(s.contents("$W/a"), before);
        s.sh("ramet remove --discard a");
    }
}

#[test]
fn spares() {
    let s = Sandbox::git();
    s.settings("worktree.spares = 0");
    let then = || {
        assert_eq!(
            s.sh("cd $(ramet new a)
                cat a.txt
                git status -s
                ramet remove a
                cd $P
                ramet warm 0"),
            "one"
        );
        s.assert_no_debris();
    };
    at_every_step(&s, "", "ramet warm", then);
    at_every_step(&s, "ramet warm", "ramet new a", then);
}

#[test]
fn work_done_after_a_kill_survives_the_recovery() {
    let s = Sandbox::git();
    s.settings("hooks.WorktreeSetup = '[ -e $ROOT/once ] || { touch $ROOT/once; kill -9 $PPID; }'");
    assert_eq!(
        s.sh("ramet new a || true
            echo mine > $W/a/new
            ramet gc >&2
            cat $(ramet restore a)/new"),
        "mine"
    );
}

#[test]
fn seeded_random_kills() {
    // Not with a user's hook: one that dies before its path has arrived is only reported.
    for_providers(
        &["", "worktree.provider = 'copy'"],
        |s, assert_nothing_left| {
            let mut random = fastrand::Rng::with_seed(7);
            for _ in 0..20 {
                for command in ["ramet new a", "ramet remove a"] {
                    let victim = s.spawn(command);
                    std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
                    drop(victim);
                    s.sh(command);
                }
            }
            assert_nothing_left();
        },
    );
}
