//! What resources add to a create.

use std::time::{Duration, Instant};

use crate::lab::{Lab, figure, run};
use crate::servers::with_postgres;
use crate::{CLEAR, SMALL};

pub fn speed(lab: &mut Lab) {
    let using = |toml: &str| {
        format!(
            "printf '%s\\n' 'worktree.spares = 0' {} > ~/.config/ramet/settings.toml",
            shell_words::quote(toml)
        )
    };
    let with = |name, toml: &str| run(name, "ramet new x").before(using(toml)).after(CLEAR);
    lab.project("resources", SMALL);
    let light = vec![
        with("ramet", ""),
        with("with a port", "resources.p.type = 'port'"),
        with(
            "with a command",
            "resources.c = {type = 'command', create = 'echo A=1'}",
        ),
    ];
    lab.compare("`new` without resources", "at most 5 ms more", 21, light);

    with_postgres(lab, |lab| {
        let database = "resources.db = {type = 'postgres', from = 'postgres:///app'}";
        lab.sh("psql -q app -c \"create table t as select n, repeat(md5(n::text), 6) from generate_series(1, 415000) n\" -c 'vacuum t' -c checkpoint");
        lab.clone_of("django", "with-database");
        let size =
            lab.sh("psql -At postgres -c \"select pg_size_pretty(pg_database_size('app'))\"");
        let alone = run("the database alone", "ramet -C ../resources new x")
            .before(using(database))
            .after(format!("cd ../resources; {CLEAR}"));
        lab.compare(
            &format!("Django with a PostgreSQL database of {size}"),
            "at most 1.2 times the slower",
            7,
            vec![with("ramet", database), with("the files alone", ""), alone],
        );
        let cores = std::thread::available_parallelism().unwrap().get() as f64;
        let [(together, _), (_, files), (_, database)] =
            [(database, "."), ("", "."), (database, "../resources")]
                .map(|(toml, dir)| mean_create(lab, &using(toml), dir));
        let bound = (files + database) / cores;
        lab.report(
            "The same, against the CPU time that the two take",
            &format!("{} ms", figure(together)),
            &format!(
                "their CPU time over the cores {} ms, **{}×**",
                figure(bound),
                figure(bound / together)
            ),
            "or at most 1.2 times that",
        );
    });
}

/// The mean milliseconds of a create: on the clock, and of the whole machine's CPU, so with the server's.
fn mean_create(lab: &Lab, before: &str, dir: &str) -> (f64, f64) {
    const ROUNDS: u8 = 15;
    const MILLISECONDS_PER_TICK: f64 = 10.0;
    let busy = || {
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        // User, nice and system time.
        stat.split_whitespace()
            .skip(1)
            .take(3)
            .map(|ticks| ticks.parse::<f64>().unwrap())
            .sum::<f64>()
    };
    let mut clock = Duration::ZERO;
    let mut ticks = 0.0;
    for _ in 0..ROUNDS {
        lab.sh(before);
        let mut command = lab.command(&format!("ramet -C {dir} new x"));
        let busy_before = busy();
        let started = Instant::now();
        assert!(command.output().unwrap().status.success());
        clock += started.elapsed();
        ticks += busy() - busy_before;
        lab.sh(&format!("cd {dir}; {CLEAR}; sync -f ."));
        lab.settle();
    }
    (
        clock.as_secs_f64() * 1000.0 / f64::from(ROUNDS),
        ticks * MILLISECONDS_PER_TICK / f64::from(ROUNDS),
    )
}
