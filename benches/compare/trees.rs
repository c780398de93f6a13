//! Creating and removing, on real trees and on odd ones.

use crate::lab::{Contender, Lab, call, run};
use crate::{CLEAR, SMALL};

const NEW: &str = "ramet new x";
const ADD: &str = "git worktree add -q -b g ../by-git";
const CLEAR_GIT: &str = "git worktree remove --force ../by-git; git branch -qD g";
const SWITCH: &str = "wt switch --create w --no-cd";
const CLEAR_WT: &str = "wt remove --force --foreground -D w";
const FILL_CACHES: &str =
    "{ git ls-files -z; find .git/objects -type f -print0; } | xargs -0 cat &> /dev/null || true";
const DROP_CACHES: &str = "sync; echo 3 > /proc/sys/vm/drop_caches";

fn cold<'a>(lab: &Lab, with_worktrunk: bool) -> Vec<Contender<'a>> {
    let mut contenders = vec![
        run(
            "ramet",
            format!("{NEW} && git -C {}.worktrees/x status", lab.dir.display()),
        )
        .after(CLEAR),
        run("git", format!("{ADD} && git -C ../by-git status")).after(CLEAR_GIT),
    ];
    contenders.extend(with_worktrunk.then(|| {
        run(
            "worktrunk",
            format!("{SWITCH} && git -C {}.w status", lab.dir.display()),
        )
        .after(CLEAR_WT)
    }));
    contenders
        .into_iter()
        .map(|contender| contender.before(FILL_CACHES))
        .collect()
}

fn from_spare<'a>(commands: &str) -> Contender<'a> {
    run("ramet", commands)
        .before("ramet warm; sync -f .")
        .after(CLEAR)
}

fn real_tree(lab: &mut Lab, tree: &str, rounds: usize) {
    lab.clone_of(&tree.to_lowercase(), tree);
    lab.compare(
        &format!("{tree}: cold create and first status"),
        "3× git and worktrunk",
        rounds,
        cold(lab, true),
    );
    let first = cold(lab, false).into_iter().map(|contender| {
        contender.before(format!(
            "rm -f ~/.local/state/ramet/projects/*/proofs; {FILL_CACHES}"
        ))
    });
    lab.compare(
        &format!("{tree}: the same, first time in a clone"),
        "2×",
        rounds,
        first.collect(),
    );
    if lab.sh("test -w /proc/sys/vm/drop_caches && echo yes || true") == "yes" {
        lab.compare(
            &format!("{tree}: the same, page cache empty"),
            "1×",
            rounds,
            cold(lab, false)
                .into_iter()
                .map(|contender| contender.before(DROP_CACHES))
                .collect(),
        );
    }

    let settled =
        |create: &str, dir: &str| format!("{create}; sleep 1; git -C {dir} status; sync -f .");
    let removals = vec![
        run("ramet", "ramet remove x")
            .before(settled(NEW, "$PWD.worktrees/x"))
            .after("ramet gc --empty-trash"),
        run("git", "git worktree remove ../by-git")
            .before(settled(ADD, "../by-git"))
            .after("git branch -qD g"),
        run("worktrunk", "wt remove w")
            .before(settled(SWITCH, "$PWD.w"))
            .after("sleep 1"),
    ];
    lab.compare(
        &format!("{tree}: remove, checks included"),
        if tree == "Linux" {
            "10× git, 2× worktrunk"
        } else {
            "2× worktrunk"
        },
        rounds,
        removals,
    );

    let engine = ramet::Engine::open(&lab.context()).unwrap();
    lab.sh("warmtree init --no-skill --no-instructions; sed -i 's/^size *=.*/size = 1/' .warmtree.toml; echo .warmtree.toml >> .git/info/exclude; warmtree fill");
    let spares = vec![
        from_spare(NEW),
        run("git", ADD)
            .before("cat .git/objects/pack/* > /dev/null")
            .after(CLEAR_GIT),
        run("warmtree", "warmtree take t --no-refill").after("warmtree release t --force"),
        call("ramet's library", || {
            drop(engine.create(&ramet::CreateRequest::named("x")).unwrap())
        })
        .before("ramet warm; sync -f .")
        .after(CLEAR),
    ];
    lab.compare(
        &format!("{tree}: create from a spare"),
        if tree == "Linux" {
            "200× git, 10× warmtree"
        } else {
            "10× warmtree"
        },
        rounds,
        spares,
    );
}

pub fn small(lab: &mut Lab) {
    lab.project("small", SMALL);
    lab.compare(
        "20 files: cold create and first status",
        "at most 5 ms over git",
        21,
        cold(lab, true),
    );
}

pub fn django(lab: &mut Lab) {
    real_tree(lab, "Django", 7);
    lab.sh("for i in $(seq 30); do w=$(ramet new n$i); [ $((i % 3)) != 0 ] || echo edit >> $w/django/__init__.py; done; sleep 1; wt list");
    lab.compare(
        "Django: `list` with changes, 30 worktrees",
        "2×",
        7,
        vec![run("ramet", "ramet list"), run("worktrunk", "wt list")],
    );
}

/// A tree of another shape than Django's, in which people have committed too.
pub fn listing(lab: &mut Lab) {
    lab.project(
        "listing",
        "git init -q -b main; cp -r $B/sources/modules/node_modules/{rxjs,lodash,webpack,eslint} .; git add -Af .; git commit -qm tree; git gc -q",
    );
    lab.settings(
        "resources.web.type = 'port'\nresources.app = {type = 'service', command = 'sleep 900'}",
    );
    lab.sh("for i in $(seq 30); do
            w=$(ramet new n$i)
            [ $((i % 3)) = 0 ] || echo edit >> $w/lodash/core.js
            [ $((i % 3)) != 1 ] || git -C $w commit -qam edit
        done
        git commit -qm newer --allow-empty; sleep 1; wt list");
    lab.compare(
        "npm packages: `list` with commits, changes and services, 30 worktrees",
        "2×",
        9,
        vec![
            run("ramet", "ramet list"),
            // It keeps what it has found out about each commit.
            run("worktrunk", "wt list"),
        ],
    );
    lab.sh("ramet stop --all");
}

pub fn linux(lab: &mut Lab) {
    real_tree(lab, "Linux", 3);
    lab.sh("git checkout -qb ahead; git ls-files '*.c' | awk 'NR % 1500 == 0' | head -n 20 | xargs sed -i '$a /* newer */'; git commit -qam ahead; git checkout -q main");
    lab.compare(
        "Linux: from a spare, base 20 files ahead",
        "25×",
        3,
        vec![
            from_spare("ramet new x --base ahead"),
            run("git", format!("{ADD} ahead")).after(CLEAR_GIT),
        ],
    );
    lab.settings("worktree.spares = 2");
    let during_refill = run("ramet", NEW)
        .before("ramet warm; sync -f .; ramet new first; sleep 0.3")
        .after(format!("ramet remove first; {CLEAR}"));
    lab.compare(
        "Linux: from a spare while a refill runs",
        "25×",
        3,
        vec![during_refill, run("git", ADD).after(CLEAR_GIT)],
    );
    lab.settings("");
    lab.sh("ramet warm 0");
    let sparse = |dir: &str| format!("{NEW} --sparse {dir}");
    let by_git = format!(
        "{ADD} --no-checkout && git -C ../by-git sparse-checkout set net && git -C ../by-git reset -q --hard"
    );
    let cones = vec![
        run("ramet", sparse("net")).after(CLEAR),
        run("git", by_git).after(CLEAR_GIT),
        run("ramet with `arch`, 9 times the files:", sparse("arch")).after(CLEAR),
    ];
    lab.compare(
        "Linux: sparse, `net` only",
        "in proportion to the files",
        3,
        cones,
    );
    report_memory(lab, "Linux: peak memory", "at most 50 MB over git");
}

/// From the main checkout's files, and with those out of reach from the object store.
fn report_memory(lab: &Lab, work: &str, target: &str) {
    let peak = |command: &str, clear: &str| {
        let megabytes = lab.peak_megabytes(command);
        lab.sh(clear);
        megabytes
    };
    lab.sh(FILL_CACHES);
    let copied = peak(NEW, CLEAR);
    let git = peak(ADD, CLEAR_GIT);
    lab.sh("git ls-files -z | xargs -0 rm -f");
    lab.report(
        work,
        &format!("{copied} MB; {} MB from objects", peak(NEW, CLEAR)),
        &format!("git {git} MB"),
        target,
    );
}

pub fn reflink(lab: &mut Lab) {
    for filesystem in ["btrfs", "xfs"] {
        let mount = format!(
            "truncate -s 12G ../{filesystem}.img && mkfs.{filesystem} -q ../{filesystem}.img && mount -o loop ../{filesystem}.img $PWD && echo yes || true"
        );
        lab.project(filesystem, "");
        if lab.sh(&format!("{{ {mount}; }} | tail -n 1")) != "yes" {
            lab.report(
                &format!("Linux on {filesystem}"),
                "not run",
                &format!("needs root and mkfs.{filesystem}"),
                "",
            );
            continue;
        }
        lab.clone_of("linux", &format!("{filesystem}/linux"));
        let mut contenders = cold(lab, false);
        contenders.push(
            run(
                "git-sprout",
                "git-sprout add -q -b g ../by-git && git -C ../by-git status",
            )
            .before(FILL_CACHES)
            .after(CLEAR_GIT),
        );
        lab.compare(
            &format!("Linux on {filesystem}: cold create and first status"),
            "2× git-sprout",
            3,
            contenders,
        );
        let used = || {
            lab.sh("sync -f .; df --output=used -m . | tail -n 1")
                .parse::<i64>()
                .unwrap()
        };
        let before = used();
        lab.sh(NEW);
        lab.report(
            &format!("Linux on {filesystem}: disk for a worktree"),
            &format!("{} MB", used() - before),
            &format!(
                "its files have {} MB",
                lab.sh("du -sm $PWD.worktrees | cut -f1")
            ),
            "data shared",
        );
        lab.dir = lab.root.clone();
        lab.sh(&format!(
            "umount work/{filesystem}; rm work/{filesystem}.img"
        ));
    }
}

pub fn includes(lab: &mut Lab) {
    lab.project("includes", &format!("{SMALL}; cp -a $B/sources/modules/node_modules .; echo node_modules > .worktreeinclude; git add .; git commit -qm include"));
    let work = format!(
        "`node_modules`, {} files",
        lab.sh("find node_modules -type f | wc -l")
    );
    let cached = "tar -c node_modules | cat > /dev/null";
    let by_hand = || {
        run("git", format!("{ADD} && cp -a node_modules ../by-git/"))
            .before(cached)
            .after(CLEAR_GIT)
    };
    let worktrunk = || {
        run(
            "worktrunk",
            format!("{SWITCH} && wt step copy-ignored --to w"),
        )
        .before(cached)
        .after(CLEAR_WT)
    };
    lab.compare(
        &format!("{work}: cold"),
        "1.5× git and `cp -a`",
        5,
        vec![
            run("ramet", NEW).before(cached).after(CLEAR),
            by_hand(),
            worktrunk(),
        ],
    );
    lab.compare(
        &format!("{work}: from a spare"),
        "5× worktrunk",
        5,
        vec![from_spare(NEW), by_hand(), worktrunk()],
    );

    let env = format!("{SMALL}; touch .env; echo .env > .worktreeinclude");
    lab.project("env-alone", &env);
    lab.project(
        "env",
        &format!(
            "{env}; mkdir -p node_modules/{{1..2000}}; for d in node_modules/*; do touch $d/{{1..100}}; done"
        ),
    );
    let alone = run("without them", "ramet -C ../env-alone new x")
        .after(format!("cd ../env-alone; {CLEAR}"));
    lab.compare(
        "One `.env` beside 200,000 ignored files",
        "the same",
        15,
        vec![run("ramet", NEW).after(CLEAR), alone],
    );
}

pub fn shapes(lab: &mut Lab) {
    let commit = "git init -q -b main; git add .; git commit -qm files";
    let history = r#"awk 'BEGIN { for (i = 1; i <= 50000; i++) printf "commit refs/heads/main\ncommitter b <b@example.com> %d +0000\ndata 0\nM 644 inline f%d\ndata <<E\n%d\nE\n\n", i, i % 500, i }'"#;
    let shapes = [
        (
            "40,000 tiny files",
            format!(
                "mkdir d{{1..200}}; for d in d*; do for i in {{1..200}}; do echo $d$i > $d/$i; done; done; {commit}; git gc -q"
            ),
        ),
        (
            "Django as loose objects",
            format!("git -C $B/sources/django archive HEAD | tar -x; {commit}"),
        ),
        (
            "50,000 commits, 500 files",
            format!(
                "git init -q -b main; {history} | git fast-import --quiet; git reset -q --hard"
            ),
        ),
        (
            "50,000 refs, 20 files",
            format!(
                "{SMALL}; seq -f \"create refs/tags/t%g $(git rev-parse HEAD)\" 50000 | git update-ref --stdin; git pack-refs --all"
            ),
        ),
        (
            "One file of 1 GB",
            format!(
                "head -c 1G /dev/urandom > huge; git config --global core.compression 0; {commit}; git config --global --unset core.compression"
            ),
        ),
    ];
    for (at, (shape, script)) in shapes.iter().enumerate() {
        lab.project(&format!("shape{at}"), script);
        let rounds = if shape.contains("GB") { 3 } else { 11 };
        lab.compare(
            &format!("{shape}: cold create and first status"),
            "",
            rounds,
            cold(lab, false),
        );
    }
    report_memory(lab, "One file of 1 GB: peak memory", "not the whole file");
}
