//! Random operations and edits through the library, against a model of what must be where.

use std::collections::BTreeMap;

use ramet::{Code, CreateRequest, Engine, GcRequest, ListRequest, RemoveRequest, RestoreRequest};

use crate::support::Sandbox;

#[derive(Clone, Default)]
struct Tree {
    files: BTreeMap<&'static str, String>,
    dirty: bool,
    committed: bool,
}

#[test]
fn no_sequence_loses_or_invents_work() {
    for seed in 0..6 {
        let s = Sandbox::git();
        let mut random = fastrand::Rng::with_seed(seed);
        let cx = s.context();
        let mut live = BTreeMap::<&str, Tree>::new();
        let mut trash = Vec::<(&str, Tree)>::new();
        let engine = Engine::open(&cx).unwrap();
        for step in 0..70 {
            let name = random.choice(["a", "b/c", "d"]).unwrap();
            let at = format!("seed {seed}, step {step}");
            match (random.usize(..13), live.get_mut(name)) {
                (0..2, tree) => {
                    assert_eq!(
                        engine.create(&CreateRequest::named(name)).unwrap().is_new,
                        tree.is_none(),
                        "{at}"
                    );
                    live.entry(name).or_default();
                }
                (2..5, Some(tree)) => {
                    let file = random
                        .choice(["a.txt", "src/new.txt", "notes.log"])
                        .unwrap();
                    std::fs::write(engine.path(name).unwrap().join(file), &at).unwrap();
                    tree.files.insert(file, at.clone());
                    tree.dirty |= file != "notes.log";
                }
                (5, Some(tree)) => {
                    s.sh(&format!(
                        "cd $(ramet path {name})
                        git add -A
                        git commit -qm '{at}' --allow-empty"
                    ));
                    (tree.dirty, tree.committed) = (false, true);
                }
                (6..8, Some(tree)) => {
                    let discard = random.bool();
                    let refusal = engine
                        .remove(&RemoveRequest {
                            discard,
                            ..RemoveRequest::named(name)
                        })
                        .err()
                        .map(|error| error.code);
                    assert_eq!(
                        refusal,
                        (!discard && (tree.dirty || tree.committed)).then_some(Code::UnsavedWork),
                        "{at}"
                    );
                    trash.extend(refusal.is_none().then(|| live.remove_entry(name)).flatten());
                }
                (2..8, None) => {
                    let latest = trash.iter().rposition(|(removed, _)| *removed == name);
                    let restored = engine.restore(&RestoreRequest {
                        name: name.into(),
                        ..RestoreRequest::default()
                    });
                    assert_eq!(restored.is_ok(), latest.is_some(), "{at}: {restored:?}");
                    live.extend(latest.map(|latest| trash.remove(latest)));
                }
                (10, Some(_)) => {
                    let elsewhere = format!("$ROOT/moved-{step}");
                    s.sh(&format!(
                        "git worktree move $(ramet path {name}) {elsewhere}\nramet doctor --fix"
                    ));
                }
                (10, None) => {
                    // A shell that stood in the worktree has followed it into the trash.
                    let entries = engine.restorable().unwrap();
                    if let Some(entry) = entries.iter().find(|entry| entry.name == name) {
                        let holder = entry.path.with_file_name(".ramet-trees");
                        std::fs::write(holder.join(format!("trash-{}/a.txt", entry.id)), &at)
                            .unwrap();
                        let (_, tree) = trash
                            .iter_mut()
                            .rfind(|(removed, _)| *removed == name)
                            .unwrap();
                        tree.files.insert("a.txt", at.clone());
                        tree.dirty = true;
                    }
                }
                (11, _) => {
                    s.sh("git worktree prune\ngit reflog expire --expire=now --all\ngit pack-refs --all\ngit clean -qffdx");
                }
                (12, _) => {
                    s.sh("rm -rf $STATE\nramet doctor --fix");
                }
                (8, _) => cx
                    .take_jobs()
                    .iter()
                    .for_each(|job| engine.run_job(job.kind).unwrap()),
                _ => {
                    assert!(
                        engine
                            .gc(&GcRequest {
                                merged: true,
                                ..GcRequest::default()
                            })
                            .unwrap()
                            .failures
                            .is_empty(),
                        "{at}"
                    );
                    s.sh("git gc -q --prune=now");
                }
            }
            let listed = engine.list(&ListRequest::default()).unwrap().worktrees;
            assert!(
                listed
                    .iter()
                    .map(|worktree| worktree.name.as_str())
                    .eq(live.keys().copied()),
                "{at}"
            );
            for (worktree, tree) in listed.iter().zip(live.values()) {
                let unsaved = &worktree.work.as_ref().unwrap().unsaved;
                assert_eq!(
                    (!unsaved.files.is_empty(), unsaved.commits > 0),
                    (tree.dirty, tree.committed),
                    "{at}"
                );
                tree.files.iter().for_each(|(file, text)| {
                    assert_eq!(
                        &std::fs::read_to_string(worktree.path.join(file)).unwrap(),
                        text,
                        "{at}"
                    )
                });
            }
        }
    }
}
