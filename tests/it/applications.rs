//! Real frameworks, after `init` and `new` alone: each worktree's rows and ports are its own.

use crate::init::init_and_change_lines;
use crate::support::servers::{Postgres, free_port};
use crate::support::{Sandbox, eventually, node_modules, python};

fn get(url: &str) -> String {
    let mut body = None;
    eventually(url, || {
        body = ureq::get(url)
            .call()
            .and_then(|mut answer| answer.body_mut().read_to_string())
            .ok();
        body.is_some()
    });
    body.unwrap()
}

fn notes(s: &Sandbox, database: &str) -> String {
    s.sh(&format!("psql -At $PG/{database} -c 'table notes' | xargs"))
}

#[test]
fn django_with_split_variables_and_celery() {
    let mut s = Sandbox::git();
    let server = Postgres::start(&mut s);
    let redis_port = free_port();
    let _redis = s.spawn(&format!(
        "redis-server --port {redis_port} --bind 127.0.0.1 --save '' >/dev/null"
    ));
    s.env.insert("PYTHON".into(), python());
    s.sh("$PYTHON -m django startproject shop .");
    let settings = s.sh("cat shop/settings.py")
        + &format!(
            "
import os, dotenv
dotenv.load_dotenv(BASE_DIR / '.env')
DATABASES = {{
    'default': {{
        'ENGINE': 'django.db.backends.postgresql',
        'NAME': os.environ['DB_NAME'],
        'USER': os.environ['DB_USER'],
        'PASSWORD': os.environ['DB_PASSWORD'],
        'HOST': os.environ.get('DB_HOST', 'localhost'),
        'PORT': os.environ['DB_PORT'],
    }}
}}
CELERY_BROKER_URL = os.environ.get('CELERY_BROKER_URL', 'redis://localhost:{redis_port}/1')
"
        );
    let work = "import os, sys, celery
from django.db import connection
from django.conf import settings
connection.cursor().execute('insert into notes values (%s)', [os.path.basename(os.getcwd())])
celery.Celery(broker=settings.CELERY_BROKER_URL).send_task('job')";
    let tests = "from django.test import TestCase
from django.db import connection
class T(TestCase):
    def test_name(self):
        print(connection.settings_dict['NAME'])";
    s.commit(&[
        (".gitignore", ".env\n__pycache__\n"),
        (
            ".env",
            &format!(
                "DB_NAME=app\nDB_USER=admin\nDB_PASSWORD=p@ss/w\nDB_PORT={}\n",
                server.port
            ),
        ),
        ("shop/settings.py", &settings),
        ("shop/tests.py", tests),
        ("work.py", work),
    ]);
    assert_eq!(init_and_change_lines(&s), 0);

    for name in ["a", "b"] {
        s.sh(&format!(
            "ramet new {name}
            ramet audit {name}"
        ));
        // A plain `cd`, with none of ramet's variables.
        s.sh(&format!(
            "cd $W/{name}
            $PYTHON manage.py shell < work.py"
        ));
        let for_tests = s.sh(&format!(
            "ramet exec {name} -- $PYTHON manage.py test -v0 shop | tail -n 1"
        ));
        assert_eq!(for_tests, format!("test_{}", s.own(name, "db")));
    }
    let queued = |port: &str| s.sh(&format!("redis-cli -p {port} -n 1 llen celery"));
    let queues = [
        redis_port.to_string(),
        s.own("a", "redis"),
        s.own("b", "redis"),
    ]
    .map(|port| queued(&port));
    let rows =
        ["app".into(), s.own("a", "db"), s.own("b", "db")].map(|database| notes(&s, &database));
    s.sh("ramet remove a b");
    assert_eq!(queues, ["0", "1", "1"]);
    assert_eq!(rows, ["main", "main a", "main b"]);
}

fn rails(has_dotenv: bool) -> (Sandbox, Postgres) {
    let mut s = Sandbox::git();
    let server = Postgres::start(&mut s);
    s.sh("psql $PG/postgres -c 'create database app_test template app'");
    let databases = format!(
        "default: &default\n  adapter: postgresql\n  host: localhost\n  port: {}\n  username: admin\n  password: p@ss/w\n\n\
         development:\n  <<: *default\n  database: app\n\ntest:\n  <<: *default\n  database: app_test\n\n\
         production:\n  <<: *default\n  database: app_production\n",
        server.port
    );
    // What the gem's Railtie does.
    let load_dotenv = "require 'dotenv'\nenv = ENV.fetch('RAILS_ENV', 'development')\n\
        Dotenv.load(*[\".env.#{env}.local\", ('.env.local' unless env == 'test'), \".env.#{env}\", '.env'].compact)\n";
    let application = "require 'rails'\nrequire 'active_record/railtie'\n\
        class App < Rails::Application\n  config.eager_load = false\n  config.logger = Logger.new(nil)\n  config.secret_key_base = 'x'\nend\n\
        App.initialize!\nActiveRecord::Base.establish_connection(ARGV[1].to_sym) if ARGV[1]\nActiveRecord::Base.connection.execute(ARGV[0])\n";
    s.commit(&[
        (
            "Gemfile",
            if has_dotenv {
                "gem 'dotenv-rails'\n"
            } else {
                ""
            },
        ),
        ("config.ru", ""),
        ("config/database.yml", &databases),
        (".gitignore", "/tmp\n/.env*\n"),
        (
            "bin/rails",
            &[if has_dotenv { load_dotenv } else { "" }, application].concat(),
        ),
    ]);
    (s, server)
}

#[test]
fn rails_with_and_without_the_dotenv_gem() {
    for (has_dotenv, lines_to_change, in_a) in
        [(false, 2, "ramet exec a --"), (true, 1, "cd $W/a;")]
    {
        let (s, _server) = rails(has_dotenv);
        assert_eq!(init_and_change_lines(&s), lines_to_change);
        s.sh("ramet new a
            ramet new b
            ramet audit");
        s.sh(&format!(
            "{in_a} ruby bin/rails \"insert into notes values ('a')\""
        ));
        s.sh("RAILS_ENV=test ramet exec a -- ruby bin/rails 'truncate notes'");

        // As `db:test:prepare` does, which runs in the environment for development.
        s.sh(&format!("{in_a} ruby bin/rails 'truncate notes' test"));
        s.sh(&format!(
            "export RAILS_ENV=test
            {in_a} ruby bin/rails 'truncate notes'"
        ));

        let own = [("a", "db"), ("a", "test_db"), ("b", "db"), ("b", "test_db")]
            .map(|(name, resource)| s.own(name, resource));
        assert_eq!(
            own.map(|database| notes(&s, &database)),
            ["main a", "", "main", "main"]
        );
        assert_eq!([notes(&s, "app"), notes(&s, "app_test")], ["main", "main"]);
        assert_eq!(s.sh("ramet exec a -- printenv PORT"), s.own("a", "web"));
    }
}

#[test]
fn a_database_url_that_rails_would_give_its_tests_is_refused() {
    let (s, _server) = rails(false);
    s.sh("echo DATABASE_URL=$PG/app > .env");
    s.settings("resources.db.type = 'postgres'").says(
        2,
        "Rails would use for its tests too",
        "ramet new a",
    );
    s.assert_no_debris();
}

#[test]
fn a_monorepo_with_vite_and_an_api() {
    let mut s = Sandbox::git();
    let _server = Postgres::start(&mut s);
    s.env.insert("NODE_PATH".into(), node_modules());
    s.env.insert(
        "PATH".into(),
        format!("{}/.bin:{}", node_modules(), s.env["PATH"]),
    );
    let api = "require('dotenv').config({ quiet: true });
const { DATABASE_URL, PORT, ORIGIN } = process.env;
const psql = (sql) => require('child_process').execFileSync('psql', ['-Atq', DATABASE_URL, '-c', sql]);
require('http').createServer((request, response) => {
  response.end(ORIGIN + ' ' + psql(`insert into notes values ('${request.url}'); select count(*) from notes`));
}).listen(PORT, '127.0.0.1');";
    let vite = "import { defineConfig } from 'vite';\nexport default {\n  server: {\n    port: 5173,\n    proxy: {\n      '/api': 'http://127.0.0.1:4000',\n    },\n  },\n};\n";
    s.commit(&[
        (
            "apps/api/package.json",
            r#"{"dependencies": {"dotenv": "*"}}"#,
        ),
        ("apps/api/index.js", api),
        (
            "apps/api/.env",
            &s.sh("printf 'DATABASE_URL=%s/app\nPORT=4000\nORIGIN=http://localhost:5173' $PG"),
        ),
        (
            "apps/web/package.json",
            "{\n  \"scripts\": {\n    \"dev\": \"vite --host 127.0.0.1\"\n  }\n}\n",
        ),
        ("apps/web/vite.config.mjs", vite),
    ]);
    s.sh("ln -s $NODE_PATH $ROOT/node_modules");
    assert_eq!(init_and_change_lines(&s), 3);

    let mut servers = Vec::new();
    for name in ["a", "b"] {
        s.sh(&format!("ramet new {name}"));
        servers.push(s.spawn(&format!("env -C $W/{name}/apps/api node index.js")));
        // With none of ramet's variables, as after a plain `cd`.
        servers.push(s.spawn(&format!("env -C $W/{name}/apps/web vite --host 127.0.0.1")));
    }
    for name in ["a", "b"] {
        get(&format!("http://127.0.0.1:{}/direct", s.own(name, "api")));
        let through_vite = get(&format!(
            "http://127.0.0.1:{}/api/{name}",
            s.own(name, "web")
        ));
        assert_eq!(through_vite, format!("{} 3\n", s.address(name, "web")));
        assert_eq!(
            notes(&s, &s.own(name, "db")),
            format!("main /direct /api/{name}")
        );
    }
    assert_eq!(notes(&s, "app"), "main");
    s.sh("ramet audit");
}
