//! The words by which applications name databases, servers and ports. To teach ramet a new
//! spelling, add it here.

/// The kind of store that a URL's scheme, a driver's name or a variable's name speaks of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Postgres,
    MySql,
    Redis,
    Sqlite,
    /// One that ramet cannot copy, by its usual name.
    Other(&'static str),
}

/// Each store's words, in lower case.
const STORES: &[(Store, &[&str])] = &[
    (
        Store::Postgres,
        &[
            "postgres",
            "postgresql",
            "postgresdb",
            "postgis",
            "psql",
            "pgsql",
            "pg",
            "pgx",
            "asyncpg",
            "psycopg",
            "psycopg2",
            "postgrex",
            "npgsql",
        ],
    ),
    (
        Store::MySql,
        &[
            "mysql",
            "mysql2",
            "mysqli",
            "mysqlgis",
            "mysqldb",
            "mariadb",
            "trilogy",
            "myxql",
            "pymysql",
            "mysqlclient",
            "aiomysql",
            "asyncmy",
        ],
    ),
    (Store::Redis, &["redis", "rediss", "valkey", "valkeys"]),
    (Store::Sqlite, &["sqlite", "sqlite3", "spatialite"]),
    (Store::Other("mongodb"), &["mongodb", "mongo"]),
    (Store::Other("sqlserver"), &["sqlserver", "sqlsrv", "mssql"]),
    (Store::Other("oracle"), &["oracle"]),
    (Store::Other("clickhouse"), &["clickhouse"]),
    (Store::Other("cockroachdb"), &["cockroachdb", "cockroach"]),
    (Store::Other("neo4j"), &["neo4j", "bolt"]),
    (Store::Other("couchdb"), &["couchdb"]),
    (Store::Other("influxdb"), &["influxdb", "influx"]),
    (Store::Other("cassandra"), &["cassandra"]),
    (Store::Other("amqp"), &["amqp", "amqps", "pyamqp"]),
];

/// The store that some word of `text` names, as in `db+postgresql` or `django.db.backends.mysql`.
pub fn store_in(text: &str) -> Option<Store> {
    let store_of = |word: &str| {
        let is_word = |known: &&str| known.eq_ignore_ascii_case(word);
        let (store, _) = STORES.iter().find(|(_, words)| words.iter().any(is_word))?;
        Some(*store)
    };
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .find_map(store_of)
}

pub const REDIS_PORT: u16 = 6379;

/// Names of this machine, besides its loopback addresses.
pub const LOCAL_HOSTS: &[&str] = &[
    "ip6-localhost",
    "localhost.localdomain",
    "host.docker.internal",
    "host.containers.internal",
];

/// Domains in which every name resolves to this machine.
pub const LOCAL_DOMAINS: &[&str] = &[
    "localhost",
    "lvh.me",
    "localtest.me",
    "127.0.0.1.nip.io",
    "127.0.0.1.sslip.io",
];

/// Which part of a connection a variable, or a key in a connection string, holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Host,
    Socket,
    Port,
    Name,
    User,
    Password,
    Driver,
    Url,
}

/// The last word of a variable such as `DB_HOST`, or a whole key such as `User ID`, in lower case
/// and without spaces and `_`.
const PARTS: &[(Part, &[&str])] = &[
    (
        Part::Host,
        &["host", "hostname", "hostaddr", "server", "datasource"],
    ),
    (Part::Socket, &["socket", "unixsocket"]),
    (Part::Port, &["port"]),
    (
        Part::Name,
        &[
            "name",
            "database",
            "db",
            "dbname",
            "databasename",
            "initialcatalog",
        ],
    ),
    (Part::User, &["user", "username", "userid", "uid"]),
    (Part::Password, &["password", "pass", "passwd", "pwd"]),
    (
        Part::Driver,
        &[
            "connection",
            "client",
            "engine",
            "driver",
            "dialect",
            "type",
            "adapter",
            "backend",
        ],
    ),
    (Part::Url, &["url", "uri", "dsn"]),
];

pub fn part_named(word: &str) -> Option<Part> {
    let is_word = |known: &&str| known.eq_ignore_ascii_case(word);
    let (part, _) = PARTS.iter().find(|(_, words)| words.iter().any(is_word))?;
    Some(*part)
}

/// Words in a variable's name that speak of a database, but of no particular system.
pub const DATABASE_WORDS: &[&str] = &["db", "database", "sql", "rds", "typeorm", "datasource"];

/// Prefixes that are written without a `_`, as in `PGHOST`.
pub const GLUED_PREFIXES: &[&str] = &["pg", "mysql", "redis", "db"];

/// Words in a variable's name that say for which environment it is, as in `DB_NAME_TEST`.
pub const ENVIRONMENT_WORDS: &[&str] =
    &["test", "testing", "dev", "development", "local", "shadow"];

/// The words of variables that name a port on which the application itself listens. Any other,
/// such as `SMTP_PORT`, says where another program does.
pub const LISTENER_WORDS: &[&str] = &[
    "admin",
    "api",
    "app",
    "application",
    "asgi",
    "backend",
    "client",
    "dev",
    "django",
    "express",
    "flask",
    "frontend",
    "graphql",
    "grpc",
    "gunicorn",
    "hmr",
    "http",
    "https",
    "listen",
    "nest",
    "next",
    "nitro",
    "node",
    "nuxt",
    "phx",
    "puma",
    "rails",
    "run",
    "server",
    "site",
    "storybook",
    "test",
    "ui",
    "uvicorn",
    "vite",
    "web",
    "webapp",
    "webpack",
    "websocket",
    "ws",
];

/// Further words of variables that hold the application's own URL, such as `NEXT_PUBLIC_BASE_URL`.
pub const ADDRESS_WORDS: &[&str] = &[
    "base", "external", "front", "internal", "nextauth", "public", "react", "root", "website",
];

/// Words for a server that may belong to another project.
pub const BACKEND_WORDS: &[&str] = &[
    "api",
    "backend",
    "graphql",
    "grpc",
    "http",
    "https",
    "server",
    "websocket",
    "ws",
];

/// The variables that say which database or queue an application works on, wherever that is.
pub const PRIMARY_WORDS: &[&str] = &["direct", "broker", "celery", "spring", "sqlalchemy"];

pub const SQLITE_ENDINGS: &[&str] = &[".db", ".db3", ".sqlite", ".sqlite3"];

/// Inherited variables that aim a tool at folders. Other variables may name the main checkout on
/// purpose, as `GITHUB_WORKSPACE` does.
pub const FOLDER_VARIABLES: &[&str] = &[
    "BUNDLE_GEMFILE",
    "BUNDLE_PATH",
    "CARGO_TARGET_DIR",
    "CONDA_PREFIX",
    "GEM_HOME",
    "GEM_PATH",
    "NODE_PATH",
    "PYTHONPATH",
    "UV_PROJECT_ENVIRONMENT",
];

pub fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}
