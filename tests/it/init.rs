//! `init` finds what a project uses, and its settings work as they are.

use crate::support::Sandbox;

#[test]
fn init_writes_settings_that_work_as_they_are() {
    let s = Sandbox::git();
    s.write(".env", "PORT=3000\nDB_PORT=5432\nDATABASE_URL=sqlite:///dev.db\nREPORTS=postgres://db.invalid/x\nREDIS_URL=redis://localhost:6379\n");
    let found = s.sh("touch dev.db
        ramet init");
    assert!(
        found.contains("a git checkout") && found.contains("REPORTS: left shared"),
        "{found}"
    );
    let made = s.json(
        "ramet new a --json
        ramet remove a",
    );
    assert_eq!(
        Vec::from_iter(made["env"].as_object().unwrap().keys()),
        ["DATABASE_URL", "PORT", "REDIS_URL"]
    );
    s.says(1, "exists already", "ramet init");
    assert_eq!(
        Sandbox::plain().json(
            "echo PORT=1 > .env
            ramet init >&2
            ramet new a --json"
        )["provider"],
        "copy"
    );
}

#[test]
fn init_approves_only_what_it_wrote() {
    let s = Sandbox::git();
    s.write(
        ".ramet/settings.local.toml",
        "hooks.WorktreeSetup = 'touch $ROOT/ran'",
    );
    s.says(
        4,
        "approval",
        "ramet init --trust
        ramet new a",
    );
}

#[test]
fn init_copies_what_a_project_needs_and_names_what_it_leaves_out() {
    let s = Sandbox::git();
    let found = s.sh("printf 'venv\\nCargo.lock\\n*.sqlite3\\n' >> .gitignore
        git commit -qam ignores
        python3 -m venv --without-pip venv
        touch Cargo.lock db.sqlite3 x.log
        ramet init");
    assert!(found.contains("add them to `include`: x.log\n"), "{found}");
    assert_eq!(
        s.sh("ls $(ramet new a) | xargs"),
        "Cargo.lock a.txt db.sqlite3 src venv"
    );
    assert_eq!(s.run("VIRTUAL_ENV=$P/venv ramet exec a -- true").stderr, "");
    s.says(
        0,
        "is not this worktree's",
        "rm -r $W/a/venv
        VIRTUAL_ENV=$P/venv ramet exec a -- true",
    );
}

#[test]
fn the_virtualenv_that_inits_setup_makes_is_no_unsaved_work() {
    let s = Sandbox::git();
    s.sh("touch requirements.txt
        git add .
        git commit -qm python
        ramet init
        test -x $(ramet new a)/.venv/bin/python
        ramet remove a");
}

#[test]
fn init_finds_a_virtualenv_that_ignores_itself_and_each_sqlite_file() {
    let s = Sandbox::git();
    s.sh("mkdir .venv
        touch .venv/pyvenv.cfg my.db y.db
        echo '*' > .venv/.gitignore
        echo '*.db' >> .git/info/exclude
        echo DATABASE_URL=sqlite:///my.db > .env");
    assert_eq!(
        s.sh("ramet init >&2
            cd $(ramet new a)
            ls .venv/* *.db | xargs"),
        ".venv/pyvenv.cfg my.db y.db"
    );
    s.sh("rm $W/a/y.db
        ramet setup a
        test -f $W/a/y.db");
}

/// Runs `init`, and makes and commits the changes that it prints. Returns how many those were.
pub fn init_and_change_lines(s: &Sandbox) -> usize {
    let done = s.json("ramet init --json");
    let changes = done["changes"].as_array().unwrap();
    for change in changes {
        let file = change["file"].as_str().unwrap();
        let text = std::fs::read_to_string(s.project.join(file)).unwrap();
        let mut lines: Vec<String> = text.lines().map(String::from).collect();
        let line = &mut lines[change["line"].as_u64().unwrap() as usize - 1];
        *line = line.replace(line.trim(), change["text"].as_str().unwrap());
        s.write(file, lines.join("\n") + "\n");
    }
    s.commit(&[]);
    changes.len()
}

#[test]
fn init_passes_over_no_database_in_silence() {
    let s = Sandbox::git();
    s.write(
        "src/.env",
        "MONGO=mongodb://localhost/shop\nDB_HOST=localhost\nDB_PORT=1\nDB_NAME=shop\n",
    );
    s.write(".env", "DATABASE_URL=postgres://db/app\n");
    let found = s.sh("ramet init");
    for line in [
        "MONGO: left shared: the mongodb database shop on localhost",
        "DB_NAME: left shared: the database shop on localhost:1, because nothing says which system",
        "DATABASE_URL: left shared, because the PostgreSQL database app on db:5432 is not on this machine",
    ] {
        assert!(found.contains(line), "{found}");
    }
}

#[test]
fn init_copies_keys_but_not_what_is_for_production_and_knows_what_is_included_already() {
    let s = Sandbox::git();
    s.commit(&[
        (".gitignore", ".env*\n*.key\nlocal.json\n"),
        (".worktreeinclude", "local.json\n"),
        ("local.json", "{}"),
        ("config/master.key", "key"),
        ("apps/web/.env.local", "A=1"),
        ("apps/web/.env.production", "A=2"),
    ]);
    let found = s.sh("ramet init");
    assert!(
        found.contains("add them to `include`: apps/web/.env.production\n"),
        "{found}"
    );
    s.sh("ramet new a");
    let copied = s.sh("cd $W/a
        git ls-files --others | xargs");
    assert_eq!(copied, "apps/web/.env.local config/master.key local.json");
}

#[test]
fn init_keeps_a_password_from_an_ignored_file_out_of_the_shared_settings() {
    let s = Sandbox::git();
    let databases = "development:\n  adapter: postgresql\n  password: hunter2\n  database: shop\n";
    s.commit(&[
        (".gitignore", "database.yml\n"),
        ("config/database.yml", databases),
    ]);
    s.sh("ramet init
        git add -A");
    assert_eq!(
        s.sh("grep -rl hunter2 .ramet
            git diff --cached --name-only"),
        ".ramet/settings.local.toml\n.ramet/settings.toml"
    );
}

#[test]
fn laravels_stock_settings_get_their_own_database_and_port_and_no_redis() {
    let s = Sandbox::git();
    let env = "APP_URL=http://localhost:8000\nDB_CONNECTION=sqlite\n# DB_DATABASE=laravel\nCACHE_STORE=database\n\
        REDIS_CLIENT=phpredis\nREDIS_HOST=127.0.0.1\nREDIS_PASSWORD=null\nREDIS_PORT=6379\nMAIL_HOST=127.0.0.1\nMAIL_PORT=2525\n";
    s.commit(&[
        (".env", env),
        ("artisan", ""),
        ("database/.gitignore", "*.sqlite*\n"),
        ("package.json", r#"{"scripts": {"dev": "vite"}}"#),
        (
            "vite.config.js",
            "import laravel from 'laravel-vite-plugin';\n",
        ),
    ]);
    s.sh("sqlite3 database/database.sqlite 'create table users (id)'");
    assert_eq!(init_and_change_lines(&s), 0);
    s.sh("ramet new a
        ramet audit a
        sqlite3 $W/a/database/database.sqlite 'select * from users'");

    let port = s.own("a", "web");
    assert_eq!(
        s.read("a", ".env"),
        env.replace("8000", &port) + &format!("SERVER_PORT={port}\n")
    );
}
