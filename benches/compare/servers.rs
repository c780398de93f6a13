//! Database servers with their default settings, each with its socket in a folder of its own.

use std::fs::File;
use std::net::TcpListener;
use std::process::{Child, Stdio};

use crate::lab::Lab;

const NEW_FOLDER: &str = "dir=$(mktemp -d); chmod 777 $dir; echo $dir";

/// Neither server runs as root.
fn as_user() -> &'static str {
    if rustix::process::geteuid().is_root() {
        "setpriv --reuid=65534 --regid=65534 --clear-groups"
    } else {
        ""
    }
}

/// Runs `work` beside a PostgreSQL that has the empty database `app`.
pub fn with_postgres(lab: &mut Lab, work: impl FnOnce(&mut Lab)) {
    let dir = lab.sh(NEW_FOLDER);
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let newest = "$(ls -d /usr/lib/postgresql/*/bin | tail -n 1)";
    let bin = format!("cd {dir}; {} {newest}", as_user());
    lab.sh(&format!(
        "{bin}/initdb -N -U bench -D data
        {bin}/pg_ctl -w -D data -l log -o '-k {dir} -h 127.0.0.1 -p {port}' start"
    ));
    lab.env.insert("PGHOST".into(), dir.clone());
    lab.env.insert("PGPORT".into(), port.to_string());
    lab.env.insert("PGUSER".into(), "bench".into());
    lab.sh("createdb app");
    let stop = format!("{bin}/pg_ctl -w -D data stop");
    work_then_stop(lab, work, &stop, &dir);
}

/// Runs `work` beside a MariaDB that has the empty database `app`. Its socket is `$MYSQL_UNIX_PORT`.
pub fn with_mariadb(lab: &mut Lab, work: impl FnOnce(&mut Lab)) {
    let dir = lab.sh(NEW_FOLDER);
    let user = as_user();
    let options = format!("--no-defaults --datadir={dir}/data");
    let socket = format!("{dir}/socket");
    lab.env.insert("MYSQL_UNIX_PORT".into(), socket.clone());
    lab.sh(&format!(
        "cd {dir}
        {user} mariadb-install-db {options} --auth-root-authentication-method=normal
        {user} mariadbd {options} --socket={socket} --skip-networking &> log &
        mariadb-admin --no-defaults -uroot --wait=30 create app"
    ));
    work_then_stop(
        lab,
        work,
        "mariadb-admin --no-defaults -uroot shutdown",
        &dir,
    );
}

/// The server is stopped also if the work fails.
fn work_then_stop(lab: &mut Lab, work: impl FnOnce(&mut Lab), stop: &str, dir: &str) {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(lab)));
    lab.settle();
    lab.sh(&format!("{stop}\nrm -r {dir}"));
    if let Err(failure) = outcome {
        std::panic::resume_unwind(failure);
    }
}

/// Stands in for an application: one session on a PostgreSQL database, which runs the statements
/// that are written to the pipe `$B/work/app`.
pub struct Application {
    client: Child,
    /// While this is open, the client sees no end of its input.
    _pipe: File,
}

impl Application {
    pub fn connect(lab: &Lab, database: &str) -> Self {
        lab.sh("rm -f $B/work/app; mkfifo $B/work/app");
        let path = lab.root.join("work/app");
        let pipe = File::options().read(true).write(true).open(&path).unwrap();
        let mut client = lab.command(&format!("psql -q {database} -f"));
        let client = client.arg(path).stdout(Stdio::null()).spawn().unwrap();
        lab.sh("echo 'select 1;' > $B/work/app; sleep 0.5");
        Self {
            client,
            _pipe: pipe,
        }
    }

    /// A script that has it run a statement, a moment before whatever follows.
    pub fn runs(statement: &str) -> String {
        format!("echo '{statement};' > $B/work/app; sleep 0.1")
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        let _ = self.client.kill();
        let _ = self.client.wait();
    }
}
