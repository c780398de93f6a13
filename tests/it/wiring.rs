//! References follow their resources, in every place that a worktree has them.

use crate::crashes::at_every_step;
use crate::support::servers::Postgres;
use crate::support::{GIT_HOOKS, Sandbox};

const WEB: &str = "worktree.include = ['.env*', 'private/']\nresources.web.type = 'port'\n";
const NEXT: (&str, &str) = ("package.json", r#"{"dependencies": {"next": "*"}}"#);

fn project() -> Sandbox {
    let s = Sandbox::git();
    s.commit(&[(".gitignore", ".env*\nprivate/\n*.db\n")]);
    s.settings(WEB);
    s
}

#[test]
fn every_ignored_file_follows_at_any_depth_and_for_any_environment() {
    let s = project();
    let files = [
        ".env.production",
        ".envrc",
        "src/.env.local",
        "private/deep/app.env",
    ];
    s.write(".env", "PORT=3000\n");
    for file in files {
        s.write(
            file,
            "export APP=http://localhost:3000/x OTHER=http://localhost:3001\n",
        );
    }
    s.sh("chmod 640 .envrc
        ramet new a");

    let port = s.own("a", "web");
    for file in files {
        assert_eq!(
            s.read("a", file),
            format!("export APP=http://localhost:{port}/x OTHER=http://localhost:3001\n")
        );
    }
    assert_eq!(s.sh("stat -c %a $W/a/.envrc"), "640");
    s.sh("ramet audit a
        ramet remove a");
}

#[test]
fn a_file_that_a_hook_makes_follows_before_the_next_hook_runs() {
    for provider in ["", GIT_HOOKS] {
        let s = project();
        s.write(".env", "PORT=3000\n");
        let make =
            "mkdir -p private/x; echo API=http://localhost:3000 | tee src/.env > private/x/.env";
        let hooks =
            format!("WorktreeSetup = ['{make}', 'cat src/.env private/x/.env > $ROOT/seen']");
        s.settings(&format!(
            "{WEB}{}\n{hooks}",
            if provider.is_empty() {
                "[hooks]"
            } else {
                provider
            }
        ));
        s.sh("ramet new a");
        let line = format!("API=http://localhost:{}", s.own("a", "web"));
        assert_eq!(s.sh("cat $ROOT/seen"), format!("{line}\n{line}"));
    }
}

#[test]
fn a_file_that_a_hook_makes_follows_in_mercurial_too() {
    let s = Sandbox::plain();
    s.sh("hg init
        echo 'env$' > .hgignore
        echo URL=http://localhost:3000 > .env.development
        hg commit -qAm first");
    s.write(".env", "PORT=3000\n");
    s.settings("resources.web.type = 'port'\nhooks.WorktreeSetup = 'mkdir api; cp $P/.env api/'");
    s.sh("ramet new a");
    assert_eq!(
        s.read("a", "api/.env"),
        format!("PORT={}\n", s.own("a", "web"))
    );
    assert_eq!(s.sh("hg -R $W/a status"), "");
}

#[test]
fn a_tracked_file_is_outranked_in_each_environment_and_never_edited() {
    let s = Sandbox::git();
    s.commit(&[
        NEXT,
        (".gitignore", ".env*.local\n"),
        (".env", "PORT=3000\nAPP=http://localhost:${PORT}\nOTHER=1\n"),
        (".env.development", "AUTH=http://localhost:3000/auth\n"),
    ]);
    s.settings(WEB).sh("ramet new a");

    let port = s.own("a", "web");
    let overrides = format!("APP=http://localhost:{port}\nPORT={port}\n");
    assert_eq!(s.read("a", ".env.local"), overrides);
    assert_eq!(
        s.read("a", ".env.test.local"),
        overrides,
        "Next's tests skip .env.local"
    );
    assert_eq!(
        s.read("a", ".env.development.local"),
        format!("AUTH=http://localhost:{port}/auth\n")
    );
    assert_eq!(
        s.sh("git -C $W/a status --short
            ramet audit a"),
        "`a` shares nothing."
    );
}

#[test]
fn a_tracked_file_of_a_package_is_found_in_each_commit_that_has_it() {
    let s = project();
    s.write(".env", "PORT=3000\n");
    s.sh("ramet new before");
    s.commit(&[(
        "apps/web/package.json",
        r#"{"devDependencies": {"vite": "*"}}"#,
    )]);
    s.write("apps/web/.env", "VITE_API=http://localhost:3000\n");
    s.sh("git add -f apps/web/.env
        git commit -qm web
        ramet new a");
    assert_eq!(
        s.read("a", "apps/web/.env.local"),
        format!("VITE_API=http://localhost:{}\n", s.own("a", "web"))
    );
}

#[test]
fn a_tracked_file_whose_loader_has_no_layers_is_overridden_by_exports_and_reported() {
    let s = Sandbox::git();
    s.commit(&[
        ("manage.py", ""),
        (".gitignore", ""),
        (".env", "PORT=3000\nSITE=http://localhost:3000\n"),
    ]);
    s.settings(WEB).says(
        0,
        ".env:2: SITE names the main checkout's port 3000",
        "ramet new a",
    );
    assert_eq!(s.sh("ramet exec a -- printenv SITE"), s.address("a", "web"));
    assert_eq!(s.sh("git -C $W/a status --short --ignored"), "");
}

#[test]
fn templates_set_variables_in_files_and_in_processes() {
    let mut s = project();
    let server = Postgres::start(&mut s);
    s.sh("printf 'DATABASE_URL=%s/app\nEMPTY=\n' $PG > .env");
    s.settings(&format!(
        "{WEB}resources.db.type = 'postgres'
        env = {{ DB_PARTS = '${{db.user}} ${{db.password}} ${{db.host}} ${{db.port}} [${{EMPTY}}]', PLAIN = '${{HOME}}' }}
        [files.'apps/api/.env']
        NAME = '${{db.name}}'
        SITE = '${{web.url}}/$${{web.port}}'
        NOTHING = ''"
    ));
    s.sh("ramet new a");

    let expected = format!(
        "NAME={}\nNOTHING=\nSITE=\"{}/\\${{web.port}}\"\n",
        s.own("a", "db"),
        s.address("a", "web")
    );
    assert_eq!(s.read("a", "apps/api/.env"), expected);
    let exported = s.sh("ramet exec a -- printenv DB_PARTS PLAIN");
    assert_eq!(
        exported,
        format!("admin p@ss/w 127.0.0.1 {} []\n${{HOME}}", server.port)
    );
}

#[test]
fn a_template_that_cannot_work_is_refused() {
    let s = project();
    s.settings(&format!("{WEB}env.A = '${{wev.port}}'")).says(
        2,
        "there is no resource `wev`",
        "ramet new a",
    );
    s.settings(&format!("{WEB}env.A = '${{web.path}}'")).says(
        2,
        "which that resource does not have",
        "ramet new a",
    );
    s.settings(&format!("{WEB}files.'../.env'.A = '1'")).says(
        2,
        "relative to the project's top",
        "ramet new a",
    );
    s.settings(&format!("{WEB}files.'a.txt'.A = '1'"))
        .says(2, "which is tracked", "ramet new a");
    s.assert_no_debris();
}

#[test]
fn two_spellings_of_one_database_share_a_copy_and_a_missing_one_for_tests_starts_empty() {
    let mut s = project();
    let server = Postgres::start(&mut s);
    let port = server.port;
    s.write(".env", format!("DB_HOST=localhost\nDB_PORT={port}\nDB_DATABASE=app\nDB_USERNAME=admin\nDB_PASSWORD=p@ss/w\n"));
    s.write(
        "src/.env",
        format!("JDBC=jdbc:postgresql://127.0.0.1:{port}/app?ssl=false\n"),
    );
    s.write(".env.test", "DB_DATABASE=app_test\n");
    s.settings(
        "worktree.include = ['.env*']
        resources.db.type = 'postgres'
        resources.test = { type = 'postgres', env = 'DB_DATABASE', file = '.env.test', scratch = true }",
    );
    s.sh("ramet new a
        ramet audit a");

    let copy = s.own("a", "db");
    let for_tests = s.own("a", "test");
    assert_eq!(server.databases(&s).len(), 2);
    assert_eq!(
        s.read("a", ".env"),
        s.sh("cat .env").replace("=app", &format!("={copy}")) + "\n"
    );
    assert!(s.read("a", "src/.env").contains(&format!("/{copy}?ssl")));
    assert_eq!(
        s.read("a", ".env.test"),
        format!("DB_DATABASE={for_tests}\n")
    );
    assert_eq!(
        s.sh(&format!("psql -At $PG/{copy} -c 'table notes'")),
        "main"
    );
    assert_eq!(
        s.sh(&format!(
            "psql -At $PG/{for_tests} -c \"select to_regclass('notes')\""
        )),
        ""
    );
}

#[test]
fn a_seed_gets_every_variable_for_its_database() {
    let mut s = project();
    let _server = Postgres::start(&mut s);
    s.sh("printf 'DATABASE_URL=%s/app\nDIRECT_URL=%s/app?connect_timeout=9\n' $PG $PG > .env");
    s.settings("worktree.include = ['.env']\nresources.db = { type = 'postgres', seed.command = 'psql $DIRECT_URL -c \"create table seeded ()\"' }");
    s.sh("ramet new a");
    s.sh(". $W/a/.env
        psql $DIRECT_URL -c 'table seeded'");
    s.says(1, "does not exist", "psql $PG/app -c 'table seeded'");
}

#[test]
fn values_wait_for_a_later_setup_and_follow_new_resources_after_a_restore() {
    let s = project();
    s.write(
        ".env",
        "PORT=3000\nAPP=\"http://localhost:3000/x\" # mine\n",
    );
    let wired = |name: &str, rest: &str| {
        let port = s.own(name, "web");
        format!("PORT={port}\nAPP=\"http://localhost:{port}/x\" # mine\n{rest}")
    };
    s.sh("ramet new a --no-setup");
    assert_eq!(s.read("a", ".env"), "PORT=\nAPP= # mine\n");
    s.sh("ramet setup a");
    assert_eq!(s.read("a", ".env"), wired("a", ""));

    s.sh("echo LOGS=$W/a/logs >> $W/a/.env
        ramet remove a
        ramet restore a --as b --no-setup");
    assert_eq!(
        s.read("b", ".env"),
        s.sh("printf 'PORT=\nAPP= # mine\nLOGS=%s' $W/b/logs") + "\n"
    );
    s.sh("ramet remove b
        ramet restore b
        ramet setup b");
    assert_eq!(
        s.read("b", ".env"),
        wired("b", &(s.sh("echo LOGS=$W/b/logs") + "\n"))
    );
}

#[test]
fn no_kill_leaves_a_file_that_names_the_main_checkout() {
    let s = project();
    s.write(".env", "PORT=3000\n");
    s.write("private/.env", "APP=http://localhost:3000\n");
    at_every_step(&s, "", "ramet new a", || {
        assert_eq!(s.sh("grep -rsl '[=:]3000$' $W/a || true"), "");
        s.sh("ramet new a");
        assert_eq!(
            s.read("a", "private/.env"),
            format!("APP={}\n", s.address("a", "web"))
        );
        s.sh("ramet remove a");
    });
}

#[test]
fn paths_into_the_main_checkout_follow_unless_they_are_shared() {
    let s = project();
    s.sh("mkdir uploads models
        ln -s app ../link
        touch key.db");
    s.sh("printf '%s\n' A=$P/uploads B=$ROOT/link/src:x C=$P/models D=$P-other E=/usr:$P/src F=$ROOT/link/src G=$P/key.db > .env");
    s.settings("worktree = { include = ['.env'], shared = ['models'] }");
    s.says(0, "names key.db, which the worktree lacks", "ramet new a");
    let expected = "echo A=$W/a/uploads B=$ROOT/link/src:x C=$P/models D=$P-other E=/usr:$W/a/src F=$W/a/src G=$W/a/key.db";
    assert_eq!(s.sh("xargs < $W/a/.env"), s.sh(expected));
    s.sh("test -d $W/a/uploads
        ramet audit a");
}

#[test]
fn links_among_the_includes_lead_where_they_should() {
    let s = project();
    s.sh("echo PORT=3000 > ../secrets
        ln -s ../secrets .env
        echo A=http://localhost:3000 > .env.local");
    s.sh("ln -s ../.env.local src/.env
        mkdir private
        ln -s $P/src private/code
        ln -s ../../secrets private/out");
    s.sh("ramet new a");

    assert_eq!(s.sh("cat ../secrets"), "PORT=3000");
    assert_eq!(s.read("a", ".env"), format!("PORT={}\n", s.own("a", "web")));
    assert_eq!(
        s.read("a", "src/.env"),
        format!("A={}\n", s.address("a", "web"))
    );
    let targets = s.sh("cd $W/a
        readlink src/.env private/code private/out | xargs");
    assert_eq!(targets, s.sh("echo ../.env.local $W/a/src $ROOT/secrets"));
}

#[test]
fn an_ignored_sqlite_file_is_copied_to_its_own_place_and_survives_a_removal() {
    let s = project();
    s.sh("mkdir prisma
        sqlite3 prisma/dev.db 'pragma journal_mode = wal; create table t (n); insert into t values (1)'");
    s.sh("printf '%s\n' DATABASE_URL=file:./dev.db ABSOLUTE=sqlite:///$P/prisma/dev.db > .env");
    s.settings("worktree.include = ['.env']\nresources.db.type = 'sqlite'")
        .sh("ramet new a");
    assert_eq!(
        s.sh("xargs < $W/a/.env"),
        s.sh("echo DATABASE_URL=file:./dev.db ABSOLUTE=sqlite:///$W/a/prisma/dev.db")
    );

    s.sh("sqlite3 $W/a/prisma/dev.db 'insert into t values (2)'
        ramet remove a
        ramet gc
        ramet restore a");
    let sums =
        s.sh("for db in . $W/a; do sqlite3 $db/prisma/dev.db 'select sum(n) from t'; done | xargs");
    assert_eq!(sums, "1 3");
}

#[test]
fn every_logical_database_of_a_redis_follows() {
    let s = project();
    s.write(
        ".env",
        "BROKER=redis://:secret@localhost:6379/1\nCACHE=redis://127.0.0.1/2\n",
    );
    s.settings("worktree.include = ['.env']\nresources.redis.type = 'redis'")
        .sh("ramet new a");
    let sizes = s.sh(". $W/a/.env
        redis-cli -u $BROKER set k v
        redis-cli -u $CACHE dbsize
        redis-cli -u $REDIS_URL -n 1 dbsize");
    s.sh("ramet remove a");
    assert_eq!(sizes, "OK\n0\n1");
}

#[test]
fn an_ignored_configuration_file_is_edited_and_any_other_that_names_a_source_fails_the_create() {
    let s = project();
    s.write(".env", "PORT=3000\n");
    s.write(
        "private/local_settings.py",
        "ORIGINS = ['http://localhost:3000']  # not localhost:3000\n",
    );
    s.sh("ramet new a");
    let expected = format!(
        "ORIGINS = ['{}']  # not localhost:3000\n",
        s.address("a", "web")
    );
    assert_eq!(s.read("a", "private/local_settings.py"), expected);

    s.write("private/app.json", "{\n\"api\": \"http://localhost:3000\"}");
    s.says(1, "private/app.json:2", "ramet new b");
    s.sh("test ! -e $W/b");
    s.settings(&format!("{WEB}worktree.shared = ['private/app.json']"));
    s.says(0, "on purpose", "ramet new b");
}
