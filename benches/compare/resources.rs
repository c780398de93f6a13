//! What resources add to a create, and whether kills leak any.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::lab::{Lab, figure, run};
use crate::{CLEAR, SMALL};

/// Runs `work` beside a PostgreSQL with its default settings, whose socket is in a folder of its own.
fn with_postgres(lab: &mut Lab, work: impl FnOnce(&mut Lab, &str)) {
    let dir = lab.sh("dir=$(mktemp -d); chmod 777 $dir; echo $dir");
    let as_user = if rustix::process::geteuid().is_root() {
        "setpriv --reuid=65534 --regid=65534 --clear-groups"
    } else {
        ""
    };
    let bin = format!("cd {dir}; {as_user} $(ls -d /usr/lib/postgresql/*/bin | tail -n 1)");
    lab.sh(&format!(
        "{bin}/initdb -N -U bench -D data; {bin}/pg_ctl -w -D data -l log -o \"-k {dir} -h ''\" start"
    ));
    lab.env.extend([
        ("PGHOST".into(), dir.clone()),
        ("PGUSER".into(), "bench".into()),
    ]);
    lab.sh("createdb app");
    work(
        lab,
        "resources.db = {type = 'postgres', from = 'postgres:///app'}",
    );
    lab.sh(&format!("{bin}/pg_ctl -w -D data stop; rm -r {dir}"));
}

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

    with_postgres(lab, |lab, database| {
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

pub fn soak(lab: &mut Lab) {
    const CYCLES: usize = 1000;
    lab.project("soak", &format!("{SMALL}; mkdir ../held"));
    with_postgres(lab, |lab, database| {
        let held = "$B/work/held/$RAMET_RESOURCE_ID";
        lab.settings(&format!("{database}\nresources.r.type = 'redis'\nresources.p.type = 'port'\nresources.c = {{type = 'command', create = 'touch {held}', destroy = 'rm -f {held}'}}"));
        lab.sh("psql -q postgres -c 'alter system set fsync = off' -c 'select pg_reload_conf()'");
        let mut random = fastrand::Rng::with_seed(1);
        let mut kills = 0;
        // Each kill falls anywhere within the time that its command takes here.
        let commands = ["ramet new x", "ramet remove x"].map(|command| {
            let started = Instant::now();
            lab.sh(command);
            (command, started.elapsed())
        });
        for (command, takes) in commands.iter().cycle().take(2 * CYCLES) {
            let mut victim = lab
                .command(command)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            std::thread::sleep(takes.mul_f64(random.f64()));
            victim.kill().unwrap();
            kills += usize::from(victim.wait().unwrap().code().is_none());
            lab.sh(command);
        }
        lab.settle();
        let left = lab.sh("ramet gc --empty-trash >&2; cd ~/.local/state/ramet; {
            psql -At postgres -c \"select datname from pg_database where datname like 'ramet%'\"; grep -ls RAMET_SERVICE=ramet_x_ /proc/[0-9]*/environ
            find ports data $B/work/{held,soak.worktrees,soak/.git/{worktrees,ramet}} -mindepth 1 ! -name .ramet-trees; git -C $B/work/soak for-each-ref | grep -v /main; } | wc -l");
        lab.report(
            &format!("{CYCLES} cycles with PostgreSQL, Redis, a port and a command"),
            &format!("{kills} kills; {left} things left"),
            "",
            "nothing left",
        );
    });
}
