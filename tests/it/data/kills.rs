//! A kill at any step loses no data, and leaves no database behind.

use super::{Kind, Project, for_every_kind};
use crate::crashes::at_every_step;

/// A trigger is what MySQL's swap could lose on its way.
fn add_trigger(project: &Project) {
    if project.kind == Kind::MariaDb {
        project.s.sh("$SQL shop -e 'create trigger lower before insert on notes for each row set new.text = lower(new.text)'");
    }
}

#[track_caller]
fn assert_trigger_works(project: &Project) {
    if project.kind == Kind::MariaDb {
        assert!(project.s.sh("note a LAST\nnotes a").ends_with("last"));
    }
}

fn in_a_removal_and_a_restore(project: &Project) {
    let s = &project.s;
    s.sh("ramet new a
        note a mine");
    at_every_step(s, "", "ramet remove a", || {
        s.sh("ramet remove a
            ramet gc
            ramet restore a");
        project.assert_notes("a", "main mine");
    });
    at_every_step(s, "ramet remove a", "ramet restore a", || {
        s.sh("ramet gc
            ramet restore a || ramet setup a");
        project.assert_notes("a", "main mine");
    });
    s.sh("ramet remove a");
    project.assert_nothing_left();
}
for_every_kind!(in_a_removal_and_a_restore);

fn in_a_snapshot_and_a_rollback(project: &Project) {
    add_trigger(project);
    let s = &project.s;
    s.sh("ramet new a
        note a one");
    at_every_step(s, "", "ramet db snapshot a", || {
        project.assert_notes("a", "main one")
    });
    at_every_step(s, "note a two", "ramet db rollback a", || {
        s.sh("ramet gc
            ramet setup a");
        // What it had is in the database still, or else in the latest undo point.
        if s.sh("notes a") == "main one" {
            s.sh("ramet db rollback a --to $(ramet db list a | grep -o -m 1 'undo-[0-9]*')");
        }
        project.assert_notes("a", "main one two");
        assert_trigger_works(project);
        s.sh("ramet db rollback a");
        project.assert_notes("a", "main one");
    });
    at_every_step(s, "", "ramet db reset a", || {
        s.sh("ramet db reset a");
        project.assert_notes("a", "main");
    });
    s.sh("ramet remove a");
    project.assert_nothing_left();
}
for_every_kind!(in_a_snapshot_and_a_rollback);

#[test]
fn in_the_making_and_the_claim_of_a_spare() {
    for kind in [Kind::Postgres, Kind::MariaDb] {
        let project = Project::with(kind);
        project.settings("worktree.spares = 0");
        let s = &project.s;
        let then = || {
            s.sh("ramet new a");
            project.assert_notes("a", "main");
            s.sh("ramet remove a
                ramet warm 0");
            project.assert_nothing_left();
        };
        at_every_step(s, "", "ramet warm", then);
        at_every_step(s, "ramet warm", "ramet new a", then);
    }
}

#[test]
fn in_the_review_and_the_expiry_of_kept_data() {
    let project = Project::with(Kind::Postgres);
    let s = &project.s;
    let engine = ramet::Engine::open(&s.context()).unwrap();
    for (work, notes) in [("true", "main"), ("note a mine", "main mine")] {
        for step in 1..4 {
            s.sh(&format!("ramet new a\n{work}"));
            // Through the library, which leaves the review to the next `gc`.
            engine.remove(&ramet::RemoveRequest::named("a")).unwrap();
            s.sh(&format!(
                "RAMET_KILL_AT={step} ramet gc || true\nramet restore a"
            ));
            project.assert_notes("a", notes);
            s.sh(&format!(
                "ramet remove a\nRAMET_KILL_AT={step} ramet gc --empty-trash || true"
            ));
            project.assert_nothing_left();
        }
    }
}
