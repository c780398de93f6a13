//! Copies, snapshots and rollbacks of databases, beside DSLR and each system's own tools.

use crate::interfaces;
use crate::lab::{Contender, Lab, SETTLE, run};
use crate::servers::{Application, with_mariadb, with_postgres};
use crate::{CLEAR, SMALL};

const NEW: &str = "ramet new x";
const WARM: &str = "ramet warm; sync -f .";
const POSTGRES: &str = "resources.db = {type = 'postgres', from = 'postgres:///app'}";

/// A PostgreSQL database to measure with.
struct Shape {
    name: &'static str,
    /// Fills the database `$1`.
    fill: &'static str,
    small_writes: &'static str,
    /// For `new` from a spare, for that after writes, and for a rollback.
    targets: [&'static str; 3],
    rounds: usize,
}

const LARGE: Shape = Shape {
    name: "1 GB",
    fill: "pgbench -q -i -s 67 --foreign-keys $1",
    small_writes: "update pgbench_tellers set tbalance = tbalance + 1; update pgbench_branches set bbalance = bbalance + 1",
    targets: ["20× DSLR", "10×", "20× DSLR"],
    rounds: 3,
};

const WIDE: Shape = Shape {
    name: "200 tables",
    fill: "for i in $(seq 200); do echo \"create table t$i (id serial primary key, name text, n int);
        insert into t$i (name, n) select repeat(md5(n::text), 2), n from generate_series(1, 1800) n;\"; done | psql -q $1",
    small_writes: "update t1 set n = n + 1; update t2 set n = n + 1",
    targets: ["5× DSLR", "", ""],
    rounds: 7,
};

pub fn large(lab: &mut Lab) {
    with_shape(lab, &LARGE, |lab| {
        let one_row = "update pgbench_accounts set abalance = abalance + 1 where aid = 7";
        let contenders = vec![after_writes(one_row), without_a_spare()];
        lab.compare(
            "1 GB: `new` after a write to the largest table",
            "",
            3,
            contenders,
        );
        let peak = lab.peak_megabytes("ramet -C ../cold new x");
        lab.sh(&format!("cd ../cold; {CLEAR}"));
        lab.report(
            "1 GB: peak memory of a copy by a dump",
            &format!("{peak} MB"),
            "",
            "not the database's size",
        );
        whole_application(lab);
    });
}

pub fn wide(lab: &mut Lab) {
    with_shape(lab, &WIDE, interfaces::rollbacks);
}

/// Measures what every shape has, and then `more`, with an application connected.
fn with_shape(lab: &mut Lab, shape: &Shape, more: impl FnOnce(&mut Lab)) {
    lab.project("cold", &format!("[ -d .git ] || {{ {SMALL}; }}"));
    lab.project(&shape.name.replace(' ', "-"), SMALL);
    with_postgres(lab, |lab| {
        lab.sh(&format!(
            "set -- app; {}
            psql -q app -c 'vacuum analyze'
            createdb -T app twin",
            shape.fill
        ));
        // DSLR needs TCP. It ends the sessions on its database, so it works on a twin of the source.
        lab.env.insert("PGHOST".into(), "127.0.0.1".into());
        lab.sh("echo \"url = 'postgres://$PGUSER@$PGHOST:$PGPORT/twin'\" > dslr.toml");
        seeded(lab, shape);
        lab.settings(POSTGRES);
        let idle = vec![run("ramet", NEW).after(CLEAR), dslr_snapshot()];
        let work = format!("{}: cold `new`, nobody connected", shape.name);
        lab.compare(&work, "2× DSLR", shape.rounds, idle);
        snapshots(lab, shape);

        let _application = Application::connect(lab, "app");
        from_spares(lab, shape);
        more(lab);
        lab.settle();
        lab.sh("ramet warm 0");
    });
}

fn dslr_snapshot<'a>() -> Contender<'a> {
    run("DSLR's snapshot", "dslr snapshot s")
        .before(connected_to("twin"))
        .after("dslr delete s")
}

/// A script that leaves an idle session on a database for a while.
fn connected_to(database: &str) -> String {
    format!("(sleep 2 | psql {database}) &> /dev/null &\nsleep 0.2")
}

fn without_a_spare<'a>() -> Contender<'a> {
    run("without a spare", "ramet -C ../cold new x").after(format!("cd ../cold; {CLEAR}"))
}

fn after_writes<'a>(statements: &str) -> Contender<'a> {
    let before = format!("{WARM}; {}", Application::runs(statements));
    run("ramet", NEW).before(before).after(CLEAR)
}

fn seeded(lab: &mut Lab, shape: &Shape) {
    std::fs::write(lab.root.join("work/seed"), shape.fill).unwrap();
    lab.settings(&format!(
        "{}, seed = {{command = 'bash $B/work/seed $DATABASE_URL', inputs = ['f1']}}}}",
        POSTGRES.trim_end_matches('}')
    ));
    let contenders = vec![run("ramet", NEW).before(WARM).after(CLEAR), dslr_snapshot()];
    let work = format!("{}: `new` from a seed's spare", shape.name);
    lab.compare(&work, shape.targets[0], shape.rounds, contenders);
    lab.sh("ramet warm 0; ramet gc");
}

fn from_spares(lab: &mut Lab, shape: &Shape) {
    let quiet = vec![run("ramet", NEW).before(WARM).after(CLEAR), dslr_snapshot()];
    let work = format!("{}: `new` from a spare", shape.name);
    lab.compare(&work, shape.targets[0], shape.rounds, quiet);

    let snapshot = run("ramet", "ramet db snapshot x")
        .before(format!("{NEW}; {SETTLE}; {WARM}; {}", at_work(shape)))
        .after(CLEAR);
    let work = format!("{}: `db snapshot` from a spare", shape.name);
    lab.compare(
        &work,
        "2× DSLR",
        shape.rounds,
        vec![snapshot, dslr_snapshot()],
    );

    let written = vec![after_writes(shape.small_writes), without_a_spare()];
    let work = format!(
        "{}: `new` just after writes to two small tables",
        shape.name
    );
    lab.compare(&work, shape.targets[1], shape.rounds, written);
}

/// A script that writes to the database of `x`, and leaves a session on that.
fn at_work(shape: &Shape) -> String {
    format!(
        "url=$(ramet exec x -- printenv DATABASE_URL)
        psql -q $url -c '{}'
        {}",
        shape.small_writes,
        connected_to("$url")
    )
}

fn snapshots(lab: &mut Lab, shape: &Shape) {
    lab.sh(NEW);
    let snapshot = run("ramet", "ramet db snapshot x --as s")
        .before(at_work(shape))
        .after("ramet db delete x --snapshot s");
    let work = format!("{}: `db snapshot` without a spare", shape.name);
    lab.compare(
        &work,
        "2× DSLR",
        shape.rounds,
        vec![snapshot, dslr_snapshot()],
    );

    lab.sh(&format!("ramet db snapshot x; dslr snapshot s; {SETTLE}"));
    let rollbacks = vec![
        run("ramet", "ramet db rollback x")
            .before(at_work(shape))
            .after("true"),
        run("DSLR's restore", "dslr restore s")
            .before(connected_to("twin"))
            .after("true"),
    ];
    let work = format!("{}: `db rollback`", shape.name);
    lab.compare(&work, shape.targets[2], shape.rounds, rollbacks);
    lab.sh(&format!("{CLEAR}; dslr delete s"));
}

/// Django's tree with a virtualenv, an application, a port and the database.
fn whole_application(lab: &mut Lab) {
    lab.sh("ramet warm 0");
    lab.clone_of("django", "shop");
    lab.sh(concat!(
        "cp -r ",
        env!("CARGO_MANIFEST_DIR"),
        "/benches/compare/shop ."
    ));
    lab.sh("printf '.env\\n.venv\\n__pycache__\\n' > .gitignore
        git add .
        git commit -qm shop
        printf 'DATABASE_URL=postgres:///app\\nPORT=19000\\n' > .env
        python3 -m venv .venv
        .venv/bin/pip install -q --no-index $B/sources/wheels/*.whl");
    lab.settings(
        "worktree.include = ['.env', '.venv']
        resources.db.type = 'postgres'
        resources.web.type = 'port'",
    );

    let by_ramet = |then: &str| {
        run("ramet", format!("{NEW}{then}"))
            .before(WARM)
            .after(CLEAR)
    };
    let by_worktrunk = |name, config: &str, then: &str| {
        let switch = format!("wt --config shop/{config}.toml switch --create w --no-cd{then}");
        run(name, switch).after("wt remove --force --foreground -D w; dropdb w")
    };
    let ready = vec![
        by_ramet(""),
        by_worktrunk("worktrunk", "dump", ""),
        by_worktrunk("worktrunk from an unused template", "template", ""),
    ];
    lab.compare(
        "Django, its virtualenv and 1 GB: ready to run",
        "20× worktrunk",
        3,
        ready,
    );
    let answering = vec![
        by_ramet(" && shop/ask ../shop.worktrees/x"),
        by_worktrunk("worktrunk", "dump", " && shop/ask ../shop.w"),
        run("the application's own start", "shop/ask ."),
    ];
    lab.compare("The same, until the application answers", "", 3, answering);
}

pub fn others(lab: &mut Lab) {
    lab.project("sqlite", SMALL);
    lab.sh("sqlite3 ../app.db \"create table t as select value id, hex(randomblob(450)) name from generate_series(1, 1000000)\"");
    lab.settings(&format!(
        "resources.db = {{type = 'sqlite', from = '{}/work/app.db'}}",
        lab.root.display()
    ));
    let backup =
        || run("`.backup`", "sqlite3 ../app.db '.backup ../copy.db'").after("rm ../copy.db");
    all_operations(lab, "SQLite, 1 GB", backup);

    lab.project("mariadb", SMALL);
    with_mariadb(lab, |lab| {
        lab.sh("for i in $(seq 20); do
                echo \"create table t$i (id int primary key, name text) select seq id, repeat(md5(seq), 6) name from seq_1_to_20000;\"
            done | mariadb --no-defaults -uroot app");
        let url = format!(
            "mysql://root@localhost/app?socket={}",
            lab.env["MYSQL_UNIX_PORT"]
        );
        lab.settings(&format!(
            "resources.db = {{type = 'mysql', from = '{url}'}}"
        ));
        let pipe = "mariadb-dump --no-defaults -uroot --single-transaction app | mariadb --no-defaults -uroot copy";
        let dump = || {
            run("a dump", format!("sh -c '{pipe}'"))
                .before("mariadb-admin --no-defaults -uroot create copy")
                .after("mariadb-admin --no-defaults -uroot --force drop copy")
        };
        all_operations(lab, "MariaDB, 90 MB in 20 tables", dump);
    });
}

/// `by_hand` is how a user would copy the database otherwise.
fn all_operations<'a>(lab: &mut Lab, name: &str, by_hand: impl Fn() -> Contender<'a>) {
    let saved = format!("{NEW}; ramet db snapshot x; {SETTLE}");
    for (work, command, before) in [
        ("cold `new`", NEW, ""),
        ("`db snapshot`", "ramet db snapshot x", NEW),
        ("`db rollback`", "ramet db rollback x", saved.as_str()),
        ("`new` from a spare", NEW, WARM),
    ] {
        let contenders = vec![run("ramet", command).before(before).after(CLEAR), by_hand()];
        lab.compare(&format!("{name}: {work}"), "", 3, contenders);
    }
    lab.sh("ramet warm 0");
    let peak = lab.peak_megabytes(NEW);
    lab.sh(CLEAR);
    lab.report(
        &format!("{name}: peak memory"),
        &format!("{peak} MB"),
        "",
        "not the database's size",
    );
}
