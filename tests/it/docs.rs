//! The manual and the examples: generated parts have not drifted, and the rest runs.

use std::fmt::Write;

use ramet::api::operations;
use serde_json::Value;

use crate::support::{REPO, Sandbox, real_var};

fn read(file: &str) -> String {
    std::fs::read_to_string(format!("{REPO}/{file}")).unwrap_or_default()
}

#[track_caller]
fn assert_generated(file: &str, content: &str) {
    if real_var("RAMET_REGENERATE").is_some() {
        std::fs::write(format!("{REPO}/{file}"), content).unwrap();
    }
    assert!(
        read(file) == content,
        "{file} is out of date; run `RAMET_REGENERATE=1 scripts/test generated`"
    );
}

#[test]
fn the_schema_is_generated() {
    assert_generated("settings.schema.json", &ramet::settings::schema());
}

#[test]
fn the_command_reference_is_generated() {
    let s = Sandbox::plain();
    let mut page = format!(
        "# Commands\n\nGenerated from `ramet help`. [Output and exit codes](worktrees.md#output-and-exit-codes) are the same for all.\n\n```text\n{}\n```\n",
        s.sh("ramet --help")
    );
    for command in ramet::cli::command()
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        let help = s.sh(&format!(
            "ramet {} -h | sed '/^Global options:/,/^$/d; s/ *$//'",
            command.get_name()
        ));
        write!(
            page,
            "\n## {}\n\n```text\n{help}\n```\n",
            command.get_name()
        )
        .unwrap();
    }
    assert_generated("docs/commands.md", &page);
}

#[test]
fn the_api_reference_is_generated() {
    let mut page = String::from(
        "# Operations\n\nGenerated from the table that all [servers](servers.md) share. Each heading is a JSON-RPC method. The daemon's `/openapi.json` has the results' schemas.\n",
    );
    for operation in operations() {
        let route = operation
            .route
            .map(|(method, path)| format!(" HTTP: `{method} {path}`."));
        let tool = operation.tool.map(|(name, _)| format!(" MCP: `{name}`."));
        write!(
            page,
            "\n## {}\n\n{}{}{}\n",
            operation.name,
            operation.summary,
            route.unwrap_or_default(),
            tool.unwrap_or_default()
        )
        .unwrap();
        let schema = operation.params_schema().to_value();
        for (at, (name, field)) in schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .enumerate()
        {
            let is_required = schema["required"]
                .as_array()
                .is_some_and(|names| names.contains(&Value::from(name.as_str())));
            let kind = field["type"]
                .as_str()
                .or(field["type"][0].as_str())
                .unwrap_or("object");
            let meaning = field["description"]
                .as_str()
                .unwrap_or_default()
                .replace('\n', " ");
            page += if at == 0 {
                "\n| Parameter | Type | |\n|---|---|---|\n"
            } else {
                ""
            };
            writeln!(
                page,
                "| `{name}` | {kind}{} | {meaning} |",
                if is_required { ", required" } else { "" }
            )
            .unwrap();
        }
    }
    assert_generated("docs/api.md", &page);
}

/// Blocks marked `sh` run, one page after another in a new project. Those marked `shell` need what no test has.
#[test]
fn the_manuals_examples_run_and_its_settings_and_links_hold() {
    let pages = Sandbox::plain().sh("cd $REPO
        ls README.md docs/*.md examples/*/README.md");
    assert!(pages.lines().count() > 10);
    for page in pages.lines() {
        let text = read(page);
        let s = Sandbox::git();
        let settings = Sandbox::git();
        s.sh("cp -r $REPO/examples/guestbook/app.py $REPO/hooks .
            printf 'test:\\n\\ttrue\\n' > Makefile
            git add .
            git commit -qm more");
        if page.starts_with("examples") {
            s.sh(&format!(
                "cp -r $REPO/{}/. .",
                page.trim_end_matches("/README.md")
            ));
        }
        for block in text.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("sh", script) => drop(s.sh(script)),
                ("toml", toml) => drop(settings.settings(toml).sh("ramet config")),
                ("json", json) => drop(serde_json::from_str::<Value>(json).unwrap()),
                _ => {}
            }
        }
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|link| !link.contains("://"))
        {
            assert!(
                std::path::Path::new(REPO)
                    .join(page)
                    .with_file_name("")
                    .join(link)
                    .exists(),
                "{page} links to {link}"
            );
        }
    }
}

#[test]
fn the_ci_examples_are_valid() {
    Sandbox::plain().sh(&format!("actionlint $REPO/examples/ci/github.yml
        {} -c 'import sys, yaml; assert yaml.safe_load(sys.stdin)[\"test\"][\"script\"]' < $REPO/examples/ci/gitlab.yml", crate::support::python()));
}

/// `cargo test` builds the examples beside the binary.
#[test]
fn the_library_examples_run() {
    let examples = "$(dirname $(command -v ramet))/examples";
    let s = Sandbox::git();
    assert!(
        s.sh(&format!("{examples}/library cat a.txt"))
            .starts_with("one\nexit status: 0\nRemoved")
    );
    assert!(
        s.sh(&format!("{examples}/library touch x"))
            .contains("Kept at")
    );

    let s = Sandbox::plain();
    s.settings("resources.ticket = { type = 'ticket', env = 'TICKET' }");
    let said = s.sh(&format!(
        "touch f
        tar -cf project.tar f
        {examples}/custom_provider"
    ));
    assert!(
        said.contains("ticket-for-ramet_demo")
            && said.contains("refused: `demo` has unsaved work")
            && said.ends_with("restored: an idea"),
        "{said}"
    );
}
