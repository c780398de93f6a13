//! Database servers of a test's own, on loopback, with their files in its sandbox.

use std::net::TcpListener;

use super::{Running, Sandbox, is_root, real_var};

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

/// PostgreSQL refuses to run as root.
fn unprivileged() -> &'static str {
    if is_root() {
        "setpriv --reuid=65534 --regid=65534 --clear-groups"
    } else {
        ""
    }
}

/// The folder with the programs of PostgreSQL 18 or later.
pub fn newest_postgres() -> String {
    real_var("RAMET_TEST_NEWEST_POSTGRES")
        .expect("run the tests with scripts/test, which installs PostgreSQL")
}

/// The same programs where the unprivileged user can run them, which root's home may not allow.
fn reachable_copy(sandbox: &Sandbox, bin: &str) -> String {
    if sandbox
        .run(&format!("{} test -x {bin}/postgres", unprivileged()))
        .code
        == 0
    {
        return bin.into();
    }
    sandbox.sh(&format!(
        "cp -a {bin}/.. $ROOT/programs\necho $ROOT/programs/bin"
    ))
}

pub struct Postgres {
    pub port: u16,
    server: Option<Running>,
}

impl Postgres {
    /// With TLS, a superuser `admin`, and a database `app` that has one table. Sets `psql` up for it.
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let bin = sandbox.sh("dirname $(ls /usr/lib/postgresql/*/bin/initdb 2>/dev/null | tail -n 1 | grep . || command -v initdb)");
        Self::start_from(sandbox, bin)
    }

    /// The same in version 18 or later.
    pub fn start_newest(sandbox: &mut Sandbox) -> Self {
        let bin = reachable_copy(sandbox, &newest_postgres());
        Self::start_from(sandbox, bin)
    }

    fn start_from(sandbox: &mut Sandbox, bin: String) -> Self {
        let port = free_port();
        let vars = [
            ("PG_BIN", bin),
            (
                "PG",
                format!("postgres://admin:p%40ss%2Fw@127.0.0.1:{port}"),
            ),
        ];
        sandbox
            .env
            .extend(vars.map(|(name, value)| (name.into(), value)));
        sandbox.sh(&format!(
            "chmod 755 $ROOT; mkdir -m 777 $ROOT/pg; cd $ROOT/pg; echo 'p@ss/w' > password
            {0} $PG_BIN/initdb --no-sync -U admin -A scram-sha-256 --pwfile password -D data
            {0} openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca -keyout ca.key -out ca.crt
            {0} openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -CA ca.crt -CAkey ca.key \
                -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost -keyout data/server.key -out data/server.crt",
            unprivileged()
        ));
        let mut postgres = Self { port, server: None };
        postgres.resume(sandbox);
        sandbox.sh("psql -q $PG/postgres -c 'create database app'
            psql -q $PG/app -c \"create table notes (text text); insert into notes values ('main')\"");
        postgres
    }

    pub fn resume(&mut self, sandbox: &Sandbox) {
        let options = format!(
            "-p {} -k $ROOT/pg -h 127.0.0.1 -c fsync=off -c ssl=on",
            self.port
        );
        self.server = Some(sandbox.spawn(&format!(
            "{} $PG_BIN/postgres -D $ROOT/pg/data {options} 2>>$ROOT/pg.log",
            unprivileged()
        )));
        sandbox.wait_until("psql $PG/postgres -c ''");
    }

    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.signal("INT");
            server.wait();
        }
    }

    /// A PgBouncer in front of it, in transaction mode, with these lines in `[databases]`. Returns its URL.
    pub fn pooler(&self, sandbox: &Sandbox, databases: &[&str]) -> (Running, String) {
        let port = free_port();
        let root = sandbox.root.display();
        let line = |name: &&str| format!("{name} = host=127.0.0.1 port={}\n", self.port);
        let databases: String = databases.iter().map(line).collect();
        sandbox.write("../pg/users", "\"admin\" \"p@ss/w\"\n\"dev\" \"pw\"\n");
        sandbox.write(
            &format!("../pg/{port}.ini"),
            format!("[databases]\n{databases}[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\npool_mode = transaction\nauth_type = scram-sha-256\nauth_file = {root}/pg/users\n"),
        );
        let pooler = sandbox.spawn(&format!(
            "{} pgbouncer $ROOT/pg/{port}.ini 2>>$ROOT/pooler.log",
            unprivileged()
        ));
        let url = format!("postgres://admin:p%40ss%2Fw@127.0.0.1:{port}");
        sandbox.wait_until(&format!("psql {url}/app -c ''"));
        (pooler, url)
    }

    /// Ends every process of the server at once, as a crash does, and starts it again.
    pub fn crash(&mut self, sandbox: &Sandbox) {
        if let Some(mut server) = self.server.take() {
            server.signal("QUIT");
            server.wait();
        }
        self.resume(sandbox);
    }

    pub fn databases(&self, sandbox: &Sandbox) -> Vec<String> {
        sandbox.sh("psql -At $PG/postgres -c \"select datname from pg_database where datname like 'ramet%' order by 1\"").lines().map(Into::into).collect()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// With a user `app` and an empty database `shop`. `$SQL` is a client for it.
pub fn mariadb(sandbox: &mut Sandbox) -> (Running, u16) {
    let port = free_port();
    let root = sandbox.root.display().to_string();
    let options = format!(
        "--no-defaults --datadir={root}/maria --tmpdir={root} --innodb-log-file-size=8M {}",
        if is_root() { "--user=root" } else { "" }
    );
    sandbox.sh(&format!(
        "mariadb-install-db {options} --auth-root-authentication-method=normal --skip-test-db"
    ));
    let server = sandbox.spawn(&format!("mariadbd {options} --socket={root}/maria.sock --port={port} --bind-address=127.0.0.1 2>{root}/maria.log"));
    sandbox.env.insert(
        "SQL".into(),
        format!("mariadb --no-defaults --socket={root}/maria.sock --default-character-set=utf8mb4 -uroot -N"),
    );
    sandbox.wait_until("$SQL -e 'select 1'");
    sandbox.sh(r#"$SQL -e "create database shop collate latin1_bin; create user app@localhost identified by 'p@ss';
        grant all on shop.* to app@localhost; grant select on mysql.proc to app@localhost; grant all on \`ramet\_%\`.* to app@localhost""#);
    (server, port)
}

/// Oracle's MySQL 9 or later, with its binary log on. It has the same user, database and `$SQL`.
pub fn oracle_mysql(sandbox: &mut Sandbox) -> (Running, u16) {
    let bin = real_var("RAMET_TEST_ORACLE_MYSQL")
        .expect("run the tests with scripts/test, which installs MySQL");
    let port = free_port();
    let root = sandbox.root.display().to_string();
    let user = if is_root() { "--user=root" } else { "" };
    let server = format!(
        "{bin}/mysqld --no-defaults --datadir={root}/mysql --innodb-flush-method=nosync --innodb-redo-log-capacity=8M {user}"
    );
    sandbox.sh(&format!("{server} --initialize-insecure"));
    let server = sandbox.spawn(&format!(
        "{server} --socket={root}/mysql.sock --port={port} --bind-address=127.0.0.1 --mysqlx=off --sync-binlog=0 2>{root}/mysql.log"
    ));
    sandbox.env.insert(
        "SQL".into(),
        format!("mariadb --no-defaults --socket={root}/mysql.sock --default-character-set=utf8mb4 -uroot -N"),
    );
    sandbox.wait_until("$SQL -e 'select 1'");
    sandbox.sh(r#"$SQL -e "create database shop; create user app@localhost identified by 'p@ss';
        grant all on shop.* to app@localhost; grant show_routine on *.* to app@localhost; grant all on \`ramet\_%\`.* to app@localhost""#);
    (server, port)
}
