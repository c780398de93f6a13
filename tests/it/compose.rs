//! Each worktree has a Compose stack of its own, on a real engine.

use crate::support::Sandbox;
use crate::support::containers::Engine;

const STACK: &str = r#"name: shop
services:
  web:
    image: localhost/box
    container_name: shop-web
    command: httpd -f -p 80 -h /data
    ports: ["${WEB_PORT:-8080}:80"]
    volumes: ["data:/data", "/scratch"]
    environment: {PUBLIC_URL: "http://localhost:8080/", PRICE: "$$5"}
  tool:
    image: localhost/box
    profiles: [tools]
    command: httpd -f -p 70
    ports: ["7000:70"]
volumes:
  data: {name: shop_data}
networks:
  default: {name: shop_network}
"#;

const SETTINGS: &str = "worktree.include = ['.env']\nresources.stack.type = 'compose'\n";

/// Scripts have `get URL`, and `inside WORKTREE COMMAND`, which runs that in the worktree's `web`.
fn project(files: &[(&str, &str)]) -> (Engine, Sandbox) {
    let mut s = Sandbox::git();
    let engine = Engine::start(&mut s);
    s.script("../bin/get", "busybox wget -qO- $1");
    s.script(
        "../bin/inside",
        "cd $W/$1; shift; docker compose exec -T web sh -c \"$*\" 2>/dev/null",
    );
    let path = format!("{}/bin:{}", s.root.display(), s.env["PATH"]);
    s.env.insert("PATH".into(), path);
    s.commit(files);
    s.settings(SETTINGS);
    (engine, s)
}

/// With the main stack running, and a page `index.html` in its volume.
fn running_project() -> (Engine, Sandbox) {
    let (engine, s) = project(&[("compose.yaml", STACK)]);
    s.sh("echo API=http://localhost:8080/index.html > .env
        docker compose up -d
        docker exec shop-web sh -c 'echo main > /data/index.html; chown 70:71 /data /data/index.html'");
    (engine, s)
}

fn page_of(s: &Sandbox, worktree: &str) -> String {
    s.sh(&format!(". $W/{worktree}/.env\nget $API"))
}

/// The engine's containers, volumes and networks.
fn engine_has(s: &Sandbox) -> String {
    s.sh("docker ps -a --format '{{.Names}} {{.State}}' | sort
        docker volume ls -q | sort
        docker network ls --format '{{.Name}}' | sort")
}

#[test]
fn a_stack_has_its_own_names_ports_and_data_needs_containers() {
    let (_engine, s) = running_project();
    let before = engine_has(&s);
    s.settings(&format!("{SETTINGS}env.WEB = '${{stack.web.url}}'"));
    s.sh("ramet new a
        ramet new b
        inside a 'echo a > /data/index.html'
        ramet audit");
    assert_eq!([page_of(&s, "a"), page_of(&s, "b")], ["a", "main"]);
    assert_eq!(s.sh("get http://localhost:8080"), "main");
    assert_eq!(
        s.sh("inside b stat -c %u:%g /data /data/index.html | xargs"),
        "70:71 70:71"
    );
    assert_eq!(
        s.sh("inside a 'wget -qO- shop-web; echo $PRICE' | xargs"),
        "a $5"
    );
    assert_eq!(
        s.sh("inside a 'echo $PUBLIC_URL'"),
        s.sh("ramet exec a -- printenv WEB") + "/"
    );
    assert_eq!(s.sh("git -C $W/a status --short"), "");

    s.sh("ramet start a --service tool
        ramet start b --service tool
        ramet stop a --service web
        ramet list | grep '^a .*1/2 up'
        cd $W/b
        docker compose kill web
        ramet list | grep '^b .*web down'");

    // Without `.env`, only ramet's override file keeps this from the main stack.
    s.sh("rm $W/a/.env
        cd $W/a/src
        docker compose --profile tools down --volumes");
    assert_eq!(s.sh("get http://localhost:8080"), "main");
    s.sh("ramet remove a b");
    s.assert_no_debris();
    assert_eq!(engine_has(&s), before);
}

#[test]
fn volumes_are_kept_forked_and_rolled_back_needs_containers() {
    let (_engine, s) = running_project();
    let before = engine_has(&s);
    s.sh("ramet new a
        inside a 'echo first > /data/index.html'
        ramet db snapshot a
        inside a 'echo second > /data/index.html; touch /data/.later'
        ramet db rollback a
        fails inside a test -e /data/.later");
    assert_eq!(page_of(&s, "a"), "first");
    let url = s.sh("grep API $W/a/.env");

    s.sh("ramet db rollback a --to undo-1
        ramet new b --from a
        ramet db list a | grep undo-1
        ramet remove a
        ramet gc
        test -z \"$(docker ps -aq --filter name=ramet_a_)\"
        ramet restore a");
    assert_eq!([page_of(&s, "a"), page_of(&s, "b")], ["second", "second"]);
    assert_eq!(s.sh("grep API $W/a/.env"), url);
    s.sh("ramet db reset a");
    assert_eq!(page_of(&s, "a"), "main");

    s.settings(&format!("{SETTINGS}resources.stack.volumes = 'empty'"));
    assert_eq!(s.sh("ramet run --discard c -- inside c ls /data"), "");
    s.sh("ramet remove a b");
    s.assert_no_debris();
    assert_eq!(engine_has(&s), before);
}

#[test]
fn a_volume_that_only_the_image_asks_for_is_data_too_needs_containers() {
    let stack = "services:\n  web: {image: localhost/stateful, command: sleep 300}\n";
    let (_engine, s) = project(&[("compose.yaml", stack)]);
    s.sh("ramet new a
        ramet db snapshot a
        env -C $W/a docker compose down
        env -C $W/a docker compose up -d
        inside a 'echo a > /state/note'
        ramet restart a
        ramet remove a
        docker compose up -d
        docker compose exec -T web sh -c 'echo main > /state/note'");
    s.sh("ramet restore a
        ramet new b");
    assert_eq!(s.sh("inside a cat /state/note"), "a");
    assert_eq!(s.sh("inside b cat /state/note"), "main");
    s.sh("ramet remove a b
        docker compose down --volumes");
    s.assert_no_debris();
    assert_eq!(s.sh("docker volume ls -q"), "");
}

#[test]
fn a_copy_is_of_one_moment_and_a_kill_leaves_the_main_stack_running_needs_containers() {
    let (_engine, s) = running_project();
    // At any one moment, `z` is behind `a` by at most one.
    s.sh(
        "docker exec shop-web sh -c 'cd /data; for n in $(seq 300); do seq 3000 > m$n; done'
        docker exec -d shop-web sh -c 'cd /data; while :; do echo >> a; echo >> z; done'
        ramet new a",
    );
    let lag = s.sh("inside a 'echo $(($(wc -l < /data/a) - $(wc -l < /data/z)))'");
    assert!(["0", "1"].contains(&lag.as_str()), "{lag}");
    s.sh("ramet remove a
        docker restart shop-web");
    s.assert_no_debris();

    let before = engine_has(&s);
    let steps = s.sh("RAMET_LOG=ramet=trace ramet new a 2>&1 | grep -c 'ramet::context'");
    s.sh("ramet remove a");
    let mut kills_while_paused = 0;
    for step in 1..=steps.parse().unwrap() {
        let killed = s.run(&format!(
            "RAMET_LOG=ramet=trace RAMET_KILL_AT={step} ramet new a"
        ));
        kills_while_paused += usize::from(
            killed.code != 0
                && killed.stderr.contains("containers paused")
                && !killed.stderr.contains("volumes copied"),
        );
        s.wait_until("docker ps --format '{{.Names}} {{.State}}' | grep 'shop-web running'");
        s.sh("ramet remove --discard a || true");
        s.assert_no_debris();
        assert_eq!(engine_has(&s), before, "step {step}");
    }
    assert_eq!(kills_while_paused, 1);
}

#[test]
fn the_users_override_file_and_a_tracked_dotenv_file_count_needs_containers() {
    let greeting = "services: {web: {environment: {GREETING: hello}}}";
    let (_engine, s) = project(&[
        (".gitignore", "docker-compose.override.yml\n"),
        ("deploy/compose.yaml", STACK),
        ("deploy/.env", "WEB_PORT=8081\n"),
        ("deploy/docker-compose.override.yml", greeting),
    ]);
    s.settings(&format!(
        "{SETTINGS}resources.stack.from = 'deploy/compose.yaml'"
    ));
    s.sh("docker compose --project-directory deploy up -d
        ramet new a
        git add -f deploy/docker-compose.override.yml
        git commit -qm tracked
        ramet new b
        ramet audit");
    for worktree in ["a", "b"] {
        assert_eq!(
            s.sh(&format!("inside {worktree}/deploy 'echo $GREETING'")),
            "hello"
        );
        assert_eq!(s.sh(&format!("git -C $W/{worktree} status --short")), "");
    }

    s.sh(
        "git mv deploy/docker-compose.override.yml deploy/compose.override.yml
        git commit -qm first-in-rank",
    );
    s.says(1, "Rename it to compose.override.yaml", "ramet new c");
    s.sh("git rm -q deploy/compose.override.yml");
    s.commit(&[("deploy/.env", "COMPOSE_PROJECT_NAME=shop\n")]);
    s.says(1, "would act on the main stack", "ramet new c");
    s.sh("ramet remove a b");
    s.assert_no_debris();
}

#[test]
fn files_that_a_variable_lists_and_ports_from_variables_work_needs_containers() {
    let service = "services:\n  web: {image: localhost/box, command: 'httpd -f -p ${PORT} -h /etc', ports: ['${PORT}:${PORT}'], env_file: .env}\n";
    let (_engine, s) = project(&[
        ("compose.yaml", "name: shop\n"),
        ("compose.dev.yaml", service),
    ]);
    s.write(
        ".env",
        "COMPOSE_FILE=compose.yaml:compose.dev.yaml\nCOMPOSE_PROJECT_NAME=shop\nPORT=3000\n",
    );
    s.sh("docker compose up -d
        ramet new a
        cd $W/a
        docker compose up -d
        . ./.env
        test $PORT != 3000
        get http://localhost:$PORT/passwd
        ramet audit
        cd src
        env -i PATH=$PATH HOME=$HOME DOCKER_HOST=$DOCKER_HOST docker compose down --remove-orphans
        get http://localhost:3000/passwd");
}

#[test]
fn the_audit_names_what_stays_shared_and_what_is_new_needs_containers() {
    let stack = STACK.replace(r#""/scratch""#, r#""cache:/cache""#).replace(
        "volumes:\n  data",
        "volumes:\n  cache: {external: true}\n  data",
    );
    let (_engine, s) = project(&[("compose.yaml", &stack)]);
    s.sh("docker volume create cache
        ramet new a");
    let audit = s.run("ramet audit a");
    assert!(
        audit.code == 3
            && audit.stdout.contains(
                "compose.yaml:8: this line names the main checkout's external volume cache"
            ),
        "{audit}"
    );
    s.settings(&format!("{SETTINGS}worktree.shared = ['cache']"));
    s.sh("ramet audit a
        sed -i 's/7000:70/7001:70/' $W/a/compose.yaml");
    assert!(s.run("ramet audit a").stdout.contains("port 7001"));
    s.sh("ramet start a
        ramet audit a
        git -C $W/a clean -qfx
        fails ramet audit a
        ramet remove --discard a
        ramet gc --empty-trash
        docker volume inspect cache");
}

const WITH_POSTGRES: &str = r#"services:
  postgres:
    image: localhost/box
    user: nobody
    stop_signal: SIGINT
    volumes: ["/usr:/usr:ro", "data:/tmp"]
    ports: ["127.0.0.1:5432:5432"]
    command:
      - sh
      - -c
      - PATH=$$(echo /usr/lib/postgresql/*/bin):/bin; test -d /tmp/db || { initdb -N -U admin /tmp/db && echo host all all all trust >> /tmp/db/pg_hba.conf; }; exec postgres -D /tmp/db -k /tmp -h '*' -F
  web:
    image: localhost/box
    command: sleep 300
    volumes: ["/usr:/usr:ro"]
    depends_on: [postgres]
    environment: {DATABASE_URL: "postgres://admin@postgres/shop"}
volumes:
  data:
"#;

#[test]
fn init_shares_the_database_server_and_each_worktree_has_its_own_rows_needs_containers() {
    let (_engine, s) = project(&[("compose.yaml", WITH_POSTGRES)]);
    s.settings("");
    s.sh("echo DATABASE_URL=postgres://admin@localhost/shop > .env
        docker compose up -d");
    s.wait_until("psql postgres://admin@localhost/postgres -c 'create database shop'");
    let on_host = |dir: &str, sql: &str| {
        s.sh(&format!(
            ". {dir}/.env\npsql -qAt $DATABASE_URL -c \"{sql}\" | xargs"
        ))
    };
    on_host("$P", "create table notes as select 'main' note");
    let before = engine_has(&s);

    s.sh(r#"ramet init
        grep 'shared = ."postgres".' .ramet/settings.toml
        ramet new a
        env -C $W/a docker compose up -d
        inside a '/usr/lib/postgresql/*/bin/psql $DATABASE_URL -c "insert into notes values (1)"'
        ramet audit a"#);
    assert_eq!(
        s.sh("docker ps --format '{{.Names}}' | grep -c postgres"),
        "1"
    );
    assert_eq!(on_host("$W/a", "table notes"), "main 1");

    s.sh("sed -i 's|{DATABASE_URL|{QUEUE_URL: postgres://postgres/queue, DATABASE_URL|' $W/a/compose.yaml
        docker network disconnect $(docker network ls -q --filter name=ramet-shared) $(docker compose ps -q postgres)
        ramet start a --service web
        ramet list | grep '1 up'
        docker network disconnect $(docker network ls -q --filter name=ramet-shared) $(docker compose ps -q postgres)
        ramet list | grep 'postgres down'");
    assert!(
        s.run("ramet audit a")
            .stdout
            .contains("the main checkout's database queue")
    );

    // Without `shared`, the URL follows to the worktree's own server, which has a copy of the volume.
    s.sh("sed -i /^shared/d .ramet/settings.toml");
    s.says(
        1,
        "is a database inside the main stack's `postgres`",
        "ramet --trust new b",
    );
    s.sh("rm .ramet/settings.toml");
    s.settings(SETTINGS).sh("ramet new b
        ramet audit b");
    s.wait_until(". $W/b/.env; psql $DATABASE_URL -c 'insert into notes values (2)'");
    assert_eq!(on_host("$W/b", "table notes"), "main 2");
    assert_eq!(on_host("$P", "table notes"), "main");

    s.sh("ramet remove --discard a b");
    s.assert_no_debris();
    assert_eq!(engine_has(&s), before);
}

#[test]
fn a_failed_container_shows_its_output_and_one_that_is_done_is_no_failure_needs_containers() {
    // Without a health check, it would count as ready until the engine has noticed its end.
    let stack = |command: &str| {
        format!(
            "services:
  job:
    image: localhost/box
    command: sh -c '{command}'
    healthcheck: {{test: 'false', interval: 1h}}"
        )
    };
    let (_engine, s) = project(&[("compose.yaml", &stack("echo no config; exit 4"))]);
    let before = engine_has(&s);
    s.says(1, "the service job has failed\nno config", "ramet new a");
    s.assert_no_debris();
    assert_eq!(engine_has(&s), before);
    s.commit(&[("compose.yaml", &stack("true"))]);
    s.sh("ramet new a
        ramet doctor");
}

#[test]
fn an_engine_that_is_down_leaks_nothing_needs_containers() {
    let (_engine, s) = project(&[("compose.yaml", STACK)]);
    let before = engine_has(&s);
    s.sh("ramet new a
        mv ../engine/socket ../engine/away");
    s.says(1, "start the container engine", "ramet new b");
    s.sh("ramet list | grep 'stack down'
        ramet remove a
        mv ../engine/away ../engine/socket");
    s.assert_no_debris();
    assert_eq!(engine_has(&s), before);
}

#[test]
fn forty_stacks_take_no_network_from_the_engines_pool_needs_containers() {
    let (_engine, s) = project(&[(
        "compose.yaml",
        "services: {web: {image: localhost/box, command: sleep 300}}",
    )]);
    s.sh("seq 40 | xargs -P 2 -I N ramet new nN");
    let subnets = s.sh("docker network ls -q --filter name=ramet_ | xargs docker network inspect --format '{{(index .IPAM.Config 0).Subnet}}' | sort -u");
    assert_eq!(
        subnets
            .lines()
            .filter(|subnet| subnet.starts_with("10.2") && subnet.ends_with("/26"))
            .count(),
        40
    );
    assert_eq!(s.sh("ramet list | grep -c '1 up'"), "40");
}

#[test]
fn before_the_setup_a_plain_compose_is_refused_needs_containers() {
    let (_engine, s) = running_project();
    s.sh("echo COMPOSE_PROJECT_NAME=shop >> .env
        ramet new a --no-setup");
    s.says(
        1,
        "has no stack yet",
        "env -C $W/a docker compose down --volumes",
    );
    s.sh("ramet setup a
        inside a 'echo a > /data/index.html'
        set -a
        . $W/a/.env
        ramet new b");
    assert_eq!([page_of(&s, "a"), page_of(&s, "b")], ["a", "main"]);
}

#[test]
fn fixed_names_between_services_and_ports_left_unsaid_follow_needs_containers() {
    let stack = "services:
  web:
    image: localhost/box
    container_name: shop-web
    command: httpd -f -h /data
    ports: ['80:80', '${HOT_PORT}:${HOT_PORT}']
    volumes: ['.:/app', 'data:/data']
    links: ['cache:store']
  cache: {image: localhost/box, command: sleep 300}
  writer: {image: localhost/box, command: sleep 300, volumes_from: ['container:shop-web'], depends_on: [web]}
volumes: {data: }";
    let (_engine, s) = project(&[("compose.yaml", stack)]);
    s.settings(&format!("{SETTINGS}resources.stack.shared = ['cache']"));
    s.sh("printf 'API=http://localhost/\\nHOT_PORT=5173\\n' > .env
        # Podman has no links.
        grep -v links compose.yaml | docker compose -f - up -d web cache
        ramet new a
        env -C $W/a docker compose exec -T writer sh -c 'echo a > /data/index.html'
        inside a ping -c 1 store
        ramet audit a");
    assert_eq!(page_of(&s, "a"), "a");
    assert_eq!(s.sh("inside a 'echo $HOT_PORT'"), "5173");
    assert_eq!(s.sh("docker exec shop-web ls /data"), "");
}
