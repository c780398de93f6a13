//! The real loaders read back what ramet writes.

use crate::support::{Sandbox, node_modules, python};

/// A loader, with the manifest by which ramet knows it.
struct Loader {
    manifest: (&'static str, &'static str),
    /// Prints the variables as a JSON object.
    command: String,
    /// What it has no spelling for.
    cannot_spell: fn(&str) -> bool,
}

fn loaders() -> Vec<Loader> {
    let node = |name: &str| {
        format!(
            "NODE_PATH={} node $REPO/tests/clients/loaders.js {name}",
            node_modules()
        )
    };
    fn has_every_quote(value: &str) -> bool {
        (value.contains('\'') && value.contains('`')) || value.ends_with('\\')
    }
    let expanding = |manifest, name| Loader {
        manifest: ("package.json", manifest),
        command: node(name),
        cannot_spell: |value| {
            has_every_quote(value) || value.contains("\\$") || value.contains("$(")
        },
    };
    vec![
        expanding(r#"{"dependencies": {"dotenv-expand": "*"}}"#, "dotenv-expand"),
        expanding(r#"{"dependencies": {"dotenv-expand": "12"}}"#, "dotenv-expand-12"),
        expanding(r#"{"dependencies": {"next": "*"}}"#, "next"),
        expanding(r#"{"dependencies": {"vite": "*"}}"#, "vite"),
        Loader {
            manifest: ("package.json", r#"{"dependencies": {"dotenv": "*"}}"#),
            command: node("dotenv"),
            cannot_spell: has_every_quote,
        },
        Loader {
            manifest: ("requirements.txt", "python-dotenv"),
            command: format!("{} -c 'import dotenv, json; print(json.dumps(dotenv.dotenv_values(\".env\")))'", python()),
            cannot_spell: |_| false,
        },
        Loader {
            manifest: ("compose.yaml", "services:\n  app:\n    image: none\n    env_file: .env\n"),
            // Its output is a Compose file, in which a dollar is doubled.
            command: "docker-compose config --format json | python3 -c 'import json, sys; \
                print(json.dumps(json.load(sys.stdin)[\"services\"][\"app\"][\"environment\"]).replace(\"$$\", \"$\"))'"
                .into(),
            cannot_spell: |_| false,
        },
    ]
}

fn values() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(7);
    let pieces = [
        "a", "V0", " ", "$", "${", "}", "'", "\"", "`", "\\", "#", "\n", "é", "&", "=", "n", "(",
        ":-",
    ];
    let mut piece = move || pieces[random.usize(..pieces.len())];
    let mut values = Vec::from(
        [
            "",
            "pa$word",
            "${HOME}",
            "postgres://u:p$s'x@localhost/db?a=1&b=2",
        ]
        .map(String::from),
    );
    values.extend((0..150).map(|number| (0..1 + number % 6).map(|_| piece()).collect()));
    values
}

#[test]
fn each_loader_reads_back_any_value() {
    for loader in loaders() {
        let s = Sandbox::git();
        s.commit(&[loader.manifest]);
        let mut values = values();
        values.retain(|value| !(loader.cannot_spell)(value));
        let line = |(number, value): (usize, &String)| {
            format!("V{number} = {}\n", toml::Value::from(value.as_str()))
        };
        let table: String = values.iter().enumerate().map(line).collect();
        s.settings(&format!("[files.'.env']\n{table}"));
        s.sh("ramet new a");

        let read = s.json(&format!(
            "cd $W/a
            {}",
            loader.command
        ));
        for (number, value) in values.iter().enumerate() {
            assert_eq!(
                read[format!("V{number}")],
                **value,
                "V{number} by {}",
                loader.command
            );
        }
    }
}

#[test]
fn a_value_that_its_loader_would_run_is_refused() {
    let s = Sandbox::git();
    s.commit(&[(
        "package.json",
        r#"{"dependencies": {"dotenv-expand": "*"}}"#,
    )]);
    s.settings("files.'.env'.A = '$(touch x)'");
    s.says(2, "no way to spell the value of A", "ramet new a");
    s.assert_no_debris();
}

#[test]
fn a_shell_reads_back_any_value_of_an_envrc() {
    let s = Sandbox::git();
    let odd = "a 'b' \"c\" $(touch $ROOT/x) `touch $ROOT/x` \\e #f";
    s.settings(&format!("files.'.envrc'.A = {}", toml::Value::from(odd)));
    s.sh("ramet new a");
    assert_eq!(
        s.sh(". $W/a/.envrc
        printenv A
        test ! -e $ROOT/x"),
        odd
    );
    assert_eq!(s.sh("git -C $W/a status --short"), "");
}
