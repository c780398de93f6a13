//! Copies a database that is in use, by `pg_dump` and `pg_restore`.
//!
//! Those must be no older than the server, which often runs in a container. So for a superuser, the
//! server runs its own unless this machine has the same version.

use std::path::Path;

use super::cluster::Cluster;
use super::session::{Session, literal};
use crate::resource::failed;
use crate::sys::fs;
use crate::sys::process::{Output, Process};
use crate::text::regex;
use crate::{Context, Result, Vars};

const DUMP_OPTIONS: [&str; 6] = [
    "--no-password",
    "--format=custom",
    "--compress=0",
    "--no-sync",
    "--no-subscriptions",
    "--lock-wait-timeout=30s",
];

/// Whose programs make the dump.
pub enum Tools {
    ThisMachines,
    /// Those in this folder of the server.
    Servers(String),
}

/// One dump, into a database that exists and is empty.
pub struct Dump<'a> {
    pub from: &'a str,
    pub to: &'a str,
    /// The name of the exported moment to copy.
    pub snapshot: &'a str,
    pub scratch: &'a Path,
}

impl Tools {
    pub fn choose(cluster: &mut Cluster) -> Result<Self> {
        let own_version = version_on_this_machine(cluster.cx);
        if own_version == Some(cluster.version) && !cluster.is_pooled {
            return Ok(Self::ThisMachines);
        }
        if cluster.is_superuser {
            let sql = "SELECT setting FROM pg_config WHERE name = 'BINDIR' AND (pg_stat_file(setting || '/pg_dump', true)).size > 0";
            if let Some(folder) = cluster.admin.column(sql, &[])?.pop() {
                return Ok(Self::Servers(folder));
            }
        }
        if own_version >= Some(cluster.version) {
            return Ok(Self::ThisMachines);
        }
        let version = cluster.version;
        let found = own_version.map_or("none".into(), |own| format!("version {own}"));
        Err(failed(format!(
            "a database that is in use can be copied only by pg_dump {version} or later, and this machine has {found}"
        ))
        .hint(format!(
            "Install PostgreSQL {version}'s client tools, or name a superuser in the resource's `from`, for whom the server makes the dump."
        )))
    }

    pub fn run(&self, dump: &Dump, cluster: &mut Cluster) -> Result<()> {
        match self {
            Self::Servers(folder) => run_on_server(folder, dump, cluster),
            Self::ThisMachines => {
                fs::create_private_dir(dump.scratch)?;
                let result = run_here(dump, cluster);
                fs::remove(dump.scratch)?;
                result
            }
        }
    }
}

/// Fails if the session's database has something that its role could not dump, or not make again.
pub fn require_rights(session: &mut Session) -> Result<()> {
    let sql = "SELECT 'make the extension ' || name FROM pg_available_extension_versions
                WHERE installed AND superuser AND NOT trusted AND name <> 'plpgsql'
               UNION ALL
               SELECT 'read ' || oid::regclass FROM pg_class
                WHERE oid >= 16384 AND relkind IN ('r', 'p', 'S') AND relpersistence <> 't' AND NOT has_table_privilege(oid, 'SELECT')";
    match session.column::<String>(sql, &[])?.first() {
        None => Ok(()),
        Some(forbidden) => Err(failed(format!(
            "the database cannot be copied while it is in use, since the role may not {forbidden}"
        ))
        .hint(WITHOUT_A_DUMP)),
    }
}

fn version_on_this_machine(cx: &Context) -> Option<u32> {
    let output = Process::new("pg_dump", Path::new("/"), cx)
        .ok()?
        .args(["--version"])
        .output()
        .ok()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    regex(r"\d+").find(&printed)?.as_str().parse().ok()
}

fn run_on_server(folder: &str, dump: &Dump, cluster: &mut Cluster) -> Result<()> {
    // The way by which this session has reached the server is one that lets this role in.
    let sql = "SELECT coalesce(host(inet_server_addr()), trim(split_part(current_setting('unix_socket_directories'), ',', 1))),
                      current_setting('port'), session_user::text";
    let own_address = cluster.admin.rows(sql, &[])?.remove(0);
    let password = cluster
        .parameters
        .0
        .get("PGPASSWORD")
        .map_or("", String::as_str);
    let quote = |text: &str| shell_words::quote(text).into_owned();
    let [host, port, user] = [0, 1, 2].map(|column| quote(own_address.get(column)));
    let [password, folder, from, to, snapshot] =
        [password, folder, dump.from, dump.to, dump.snapshot].map(quote);
    let options = DUMP_OPTIONS.join(" ");
    let log = format!("/tmp/ramet-{}.log", crate::text::random_hex(16));
    // A dump that fails is cut short, and so fails the restore.
    let script = format!(
        "exec 2>{log}
         export PGHOST={host} PGPORT={port} PGUSER={user} PGPASSWORD={password} PGAPPNAME=ramet
         PGDATABASE={from} {folder}/pg_dump {options} --snapshot={snapshot} |
             {folder}/pg_restore --no-password --exit-on-error --dbname={to} && rm {log}"
    );

    // The statement must not name the copy, or ramet might end it: in a container the server would
    // inherit the programs, and take their death for a crash. Dropping the copy ends them in order.
    // As a parameter and on stdin, the password is neither in the server's log nor among its processes.
    let admin = &mut cluster.admin;
    admin.begin_writing()?;
    admin.rows("SELECT set_config('ramet.script', $1, true)", &[&script])?;
    let lines = r"SELECT regexp_split_to_table(encode(convert_to(current_setting('ramet.script'), 'UTF8'), 'base64'), '\n')";
    let ran = admin.execute(&format!("COPY ({lines}) TO PROGRAM 'base64 -d | sh'"));
    admin.execute("ROLLBACK")?;
    let Err(error) = ran else {
        return Ok(());
    };
    let printed: Option<String> = admin.value("SELECT pg_read_file($1, 0, 4000, true)", &[&log])?;
    admin.execute(&format!(
        "COPY (SELECT WHERE false) TO PROGRAM {}",
        literal(&format!("rm -f {log}"))
    ))?;
    let cause = printed.unwrap_or(error.message);
    Err(failed(format!("the server's own pg_dump failed: {}", cause.trim())).hint(WITHOUT_A_DUMP))
}

const WITHOUT_A_DUMP: &str = "A dump is needed only while the database to copy is in use. Stop its clients, or name a superuser in the resource's `from`.";

/// This machine's programs, with the variables that lead them to the server.
struct Programs<'a> {
    vars: Vars,
    dir: &'a Path,
    cx: &'a Context,
}

fn run_here(dump: &Dump, cluster: &mut Cluster) -> Result<()> {
    let mut vars = cluster.parameters.0.clone();
    vars.insert("PGAPPNAME".into(), "ramet".into());
    vars.insert("LC_ALL".into(), "C".into());
    if cluster.is_pooled {
        // Through the pooler, pg_dump's settings would stay on connections that the application gets next.
        // Any other server than this one refuses the snapshot.
        let port = cluster.admin.value("SELECT current_setting('port')", &[])?;
        vars.insert("PGPORT".into(), port);
    }
    let programs = Programs {
        vars,
        dir: dump.scratch,
        cx: cluster.cx,
    };
    let own_options = ["--file=dump", "--snapshot", dump.snapshot];
    programs.run(
        "pg_dump",
        dump.from,
        &[&DUMP_OPTIONS[..], &own_options].concat(),
    )?;
    cluster.cx.step("database dumped");
    if cluster.is_superuser {
        return programs.restore(dump.to, &["--jobs=2"]);
    }
    // Anyone else cannot give objects to their old owners, and may grant and comment only on their own.
    programs.restore(
        dump.to,
        &["--jobs=2", "--no-owner", "--no-acl", "--no-comments"],
    )?;
    let entries = programs.run("pg_restore", dump.to, &["--list", "dump"])?;
    let is_optional = regex(r"^\d+; \d+ \d+ (ACL|DEFAULT ACL|COMMENT) ");
    let optional: Vec<&str> = entries
        .lines()
        .filter(|entry| is_optional.is_match(entry))
        .collect();
    fs_err::write(dump.scratch.join("list"), optional.join("\n"))?;
    if !optional.is_empty()
        && let Err(error) = programs.restore(dump.to, &["--no-owner", "--use-list=list"])
    {
        let from = dump.from;
        cluster.cx.warn(format!(
            "not every grant or comment of the database {from} is copied: {error}"
        ));
    }
    Ok(())
}

impl Programs<'_> {
    /// Returns what the program has printed.
    fn run(&self, program: &str, database: &str, args: &[&str]) -> Result<String> {
        let Output {
            exit,
            stdout,
            stderr,
        } = Process::new(program, self.dir, self.cx)?
            .envs(&self.vars)
            .envs([("PGDATABASE", database)])
            .args(args)
            .output()?;
        if exit.success() || only_a_newer_setting_failed(&stderr) {
            return Ok(String::from_utf8_lossy(&stdout).into_owned());
        }
        let first_lines: Vec<&str> = stderr.lines().take(10).collect();
        Err(failed(format!("{program} failed: {}", first_lines.join("\n"))).hint(WITHOUT_A_DUMP))
    }

    fn restore(&self, database: &str, options: &[&str]) -> Result<()> {
        let args = [&["--no-password", "--dbname", database], options, &["dump"]].concat();
        self.run("pg_restore", database, &args).map(drop)
    }
}

/// A newer `pg_restore` turns off a limit that an older server does not have, and goes on after that error.
fn only_a_newer_setting_failed(stderr: &str) -> bool {
    let has_finished = stderr
        .lines()
        .last()
        .is_some_and(|line| line.contains("errors ignored on restore"));
    let mut errors = stderr.lines().filter(|line| line.contains("error:"));
    has_finished
        && errors.all(|line| {
            line.ends_with("unrecognized configuration parameter \"transaction_timeout\"")
        })
}
