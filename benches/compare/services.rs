//! What ramet adds to the start and the end of services and of Compose stacks.

use std::net::TcpStream;
use std::process::Stdio;
use std::time::Duration;

use crate::lab::{Lab, call, run};
use crate::{CLEAR, SMALL};

const SERVER: &str = "busybox httpd -f -p 127.0.0.1";

pub fn processes(lab: &mut Lab) {
    lab.project("services", SMALL);
    lab.settings(&format!(
        "resources.web.type = 'port'\nresources.app = {{type = 'service', port = 'web', command = 'exec {SERVER}:$PORT'}}"
    ));
    let port: u16 = lab
        .sh("ramet new x >&2; ramet exec x -- printenv PORT")
        .parse()
        .unwrap();
    let mut server = lab.command(&format!("{SERVER}:{port}"));
    let by_hand = || {
        let mut server = server.spawn().unwrap();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            std::thread::sleep(Duration::from_micros(200));
        }
        server.kill().unwrap();
        server.wait().unwrap();
    };
    let stopped = "ramet stop x";
    lab.compare(
        "`start` of a server",
        "at most 20 ms more",
        21,
        vec![
            run("ramet", "ramet start x").before(stopped),
            run("`stop`", stopped).before("ramet start x"),
            call("both by hand", by_hand).before(stopped),
        ],
    );
    crate::interfaces::restarts(lab);
    lab.sh(CLEAR);
}

const STACK: &str = "services:
  web: {image: localhost/box, command: httpd -f, ports: ['8080:80'], depends_on: [db]}
  db: {image: localhost/box, command: sleep 900, volumes: ['data:/data']}
volumes: {data: }";

pub fn compose(lab: &mut Lab) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/engine");
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path().display();
    let mut engine = lab.command(&format!("{script} serve {dir}"));
    let mut engine = engine.stderr(Stdio::null()).spawn().unwrap();
    lab.env
        .insert("DOCKER_HOST".into(), format!("unix://{dir}/socket"));
    lab.project(
        "compose",
        &format!("echo \"{STACK}\" > compose.yaml; {SMALL}; timeout 20 sh -c 'until docker ps; do sleep 0.1; done'; {script} images {dir}"),
    );

    lab.settings("resources.stack = {type = 'compose', volumes = 'empty'}");
    let down = "docker compose down --volumes";
    lab.compare(
        "`new` with a stack of two containers",
        "at most 100 ms more",
        9,
        vec![
            run("ramet", "ramet new x").after(CLEAR),
            run("`compose up -d`", "docker compose up -d").after(down),
            run("with `--wait`", "docker compose up --wait").after(down),
        ],
    );
    lab.sh("ramet new x; docker compose up -d");
    for (verb, by_hand, before) in [("start", "up -d", "stop"), ("stop", "stop", "start")] {
        lab.compare(
            &format!("`{verb}` of that stack"),
            "at most 20 ms more",
            9,
            vec![
                run("ramet", format!("ramet {verb} x")).before(format!("ramet {before} x")),
                run("Compose", format!("docker compose {by_hand}"))
                    .before(format!("docker compose {before}")),
            ],
        );
    }

    lab.sh(&format!("{CLEAR}; docker compose up -d; docker compose exec -T db dd if=/dev/urandom of=/data/file bs=1M count=1024"));
    let with = |name, volumes: &str| {
        let settings = format!(
            "sed -i \"s/volumes = '[a-z]*'/volumes = '{volumes}'/\" ~/.config/ramet/settings.toml"
        );
        run(name, "ramet new x").before(settings).after(CLEAR)
    };
    lab.compare(
        "`new` with a volume of 1 GB that is in use",
        "",
        3,
        vec![with("ramet", "copy"), with("with an empty one", "empty")],
    );
    engine.kill().unwrap();
    engine.wait().unwrap();
    lab.env.remove("DOCKER_HOST");
}
