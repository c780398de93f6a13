//! Kills commands at random moments, and counts what is left over or lost.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::SMALL;
use crate::lab::Lab;
use crate::servers::with_postgres;

const SETTINGS: &str = "resources.db = {type = 'postgres', from = 'postgres:///app'}
    resources.r.type = 'redis'
    resources.p.type = 'port'
    resources.c = {type = 'command', create = 'touch $B/work/held/$RAMET_RESOURCE_ID', destroy = 'rm -f $B/work/held/$RAMET_RESOURCE_ID'}";

/// Counts databases, processes, files and refs.
const COUNT_LEFTOVERS: &str = "ramet gc --empty-trash >&2
    cd ~/.local/state/ramet
    {
        psql -At postgres -c \"select datname from pg_database where datname like 'ramet%'\"
        grep -ls RAMET_SERVICE=ramet_x_ /proc/[0-9]*/environ
        find ports data $B/work/{held,soak.worktrees,soak/.git/{worktrees,ramet}} -mindepth 1 ! -name .ramet-trees
        git -C $B/work/soak for-each-ref | grep -v /main
    } | wc -l";

pub fn lifecycle(lab: &mut Lab) {
    in_project(lab, creating_and_removing);
}

pub fn data(lab: &mut Lab) {
    in_project(lab, working_on_data);
}

fn in_project(lab: &mut Lab, soak: fn(&Lab)) {
    lab.project(
        "soak",
        &format!("[ -d .git ] || {{ {SMALL}; mkdir ../held; }}"),
    );
    with_postgres(lab, |lab| {
        lab.settings(SETTINGS);
        lab.sh("psql -q app -c 'create table notes (n int)' -c 'alter system set fsync = off' -c 'select pg_reload_conf()'");
        soak(lab);
    });
}

fn creating_and_removing(lab: &Lab) {
    const CYCLES: usize = 1000;
    let mut killer = Killer::new(lab);
    for _ in 0..CYCLES {
        killer.kill_and_repeat("ramet new x");
        killer.kill_and_repeat("ramet remove x");
    }
    lab.settle();
    lab.report(
        &format!("{CYCLES} cycles with PostgreSQL, Redis, a port and a command"),
        &format!(
            "{} kills; {} things left",
            killer.kills,
            lab.sh(COUNT_LEFTOVERS)
        ),
        "",
        "nothing left",
    );
}

fn working_on_data(lab: &Lab) {
    const CYCLES: usize = 100;
    let write = |value: &str| {
        lab.sh(&format!(
            "ramet db shell x --resource db -- -c 'truncate notes; insert into notes values ({value})'
            ramet db shell x --resource r -- set note {value}"
        ))
    };
    let holds = |value: &str| {
        let held = lab.sh("ramet db shell x --resource db -- -Atc 'table notes'
            ramet db shell x --resource r -- get note");
        held == format!("{value}\n{value}")
    };

    let mut killer = Killer::new(lab);
    let mut losses = 0;
    for cycle in 1..=CYCLES {
        let (saved, latest) = (format!("{cycle}1"), format!("{cycle}2"));
        killer.kill_and_repeat("ramet warm");
        killer.kill_and_repeat("ramet new x");
        write(&saved);
        killer.kill_and_repeat("ramet db snapshot x");
        write(&latest);
        killer.kill_and_repeat("ramet remove x");
        killer.kill("ramet restore x");
        lab.sh("ramet setup x || ramet restore x");
        losses += usize::from(!holds(&latest));
        killer.kill_and_repeat("ramet db rollback x");
        losses += usize::from(!holds(&saved));
        lab.sh("ramet remove x");
        killer.kill_and_repeat("ramet gc --empty-trash");
    }
    lab.settle();
    lab.sh("ramet warm 0");
    lab.report(
        &format!("{CYCLES} cycles with a spare, a snapshot, a restore and a rollback as well"),
        &format!(
            "{} kills; {losses} losses; {} things left",
            killer.kills,
            lab.sh(COUNT_LEFTOVERS)
        ),
        "",
        "nothing lost, nothing left",
    );
}

struct Killer<'a> {
    lab: &'a Lab,
    random: fastrand::Rng,
    /// How long each command took when it first ran.
    times: BTreeMap<&'static str, Duration>,
    kills: usize,
}

impl<'a> Killer<'a> {
    fn new(lab: &'a Lab) -> Self {
        Self {
            lab,
            random: fastrand::Rng::with_seed(1),
            times: BTreeMap::new(),
            kills: 0,
        }
    }

    fn kill_and_repeat(&mut self, command: &'static str) {
        self.kill(command);
        self.lab.sh(command);
    }

    /// The kill falls anywhere within the time that the command takes. Its first run only measures that.
    fn kill(&mut self, command: &'static str) {
        let started = Instant::now();
        let mut victim = self.lab.command(command);
        let mut victim = victim
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        if let Some(takes) = self.times.get(command) {
            std::thread::sleep(takes.mul_f64(self.random.f64()));
            victim.kill().unwrap();
        }
        let was_killed = victim.wait().unwrap().code().is_none();
        self.kills += usize::from(was_killed);
        self.times.entry(command).or_insert(started.elapsed());
    }
}
