//! Proposes services from a Procfile or from `dev` scripts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::survey::Survey;
use super::{Draft, toml_text};
use crate::sys::fs::read_user_file;
use crate::text::regex;
use crate::wiring::files::folder_of;

const PROCFILES: [&str; 2] = ["Procfile.dev", "Procfile"];
/// Each with the start of the command that runs the `dev` script, up to its arguments.
const RUNNERS: [(&str, &str); 3] = [
    ("pnpm-lock.yaml", "pnpm run dev"),
    ("yarn.lock", "yarn run dev"),
    ("bun.lock", "bun run dev"),
];

/// A port resource that `init` has written.
pub struct Port {
    pub resource: String,
    pub variable: Option<String>,
    /// The folder of the application that listens there.
    pub folder: PathBuf,
}

struct Service<'a> {
    name: String,
    /// The file that it comes from.
    origin: PathBuf,
    command: String,
    port: Option<&'a Port>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    scripts: BTreeMap<String, String>,
}

/// `names` are those of the resources so far.
pub fn add(survey: &Survey, mut ports: Vec<Port>, mut names: BTreeSet<String>, draft: &mut Draft) {
    let procfile = read_procfile(&survey.files.root);
    let has_web = |(_, text): &(&str, String)| {
        text.lines()
            .any(|line| line.trim_start().starts_with("web:"))
    };
    if procfile.as_ref().is_some_and(has_web) && port_in(Path::new(""), &ports).is_none() {
        ports.push(add_port(&mut names, draft));
    }
    let services = match procfile {
        Some((file, text)) => from_procfile(file, &text, &ports),
        None => from_scripts(survey, &ports),
    };

    for Service {
        name,
        origin,
        command,
        port,
    } in services
    {
        let name = free_name(&name, &mut names);
        draft.resources += &format!(
            "\n# `ramet start` runs it. Without the last line, `ramet new` does too.\n[resources.{name}]\ntype = \"service\"\ncommand = {}\n",
            toml_text(&command)
        );
        if let Some(port) = port {
            draft.resources += &format!("port = {}\n", toml_text(&port.resource));
        }
        draft.resources += "autostart = false\n";
        draft.found.push(format!(
            "{}: `ramet start` runs `{command}`",
            origin.display()
        ));
    }
}

fn port_in<'a>(folder: &Path, ports: &'a [Port]) -> Option<&'a Port> {
    ports.iter().find(|port| port.folder == folder)
}

fn free_name(wanted: &str, names: &mut BTreeSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{wanted}{number}"));
    let mut candidates = [wanted.into(), format!("{wanted}_server")]
        .into_iter()
        .chain(numbered);
    candidates
        .find(|name| names.insert(name.clone()))
        .unwrap_or_default()
}

/// For a Procfile's `web`, which listens on `PORT` even if no other file names a port.
fn add_port(names: &mut BTreeSet<String>, draft: &mut Draft) -> Port {
    let resource = free_name("port", names);
    draft.resources += &format!(
        "\n# Each worktree gets a port of its own.\n[resources.{resource}]\ntype = \"port\"\nenv = false\n"
    );
    Port {
        resource,
        variable: None,
        folder: PathBuf::new(),
    }
}

/// Its name and its text.
fn read_procfile(root: &Path) -> Option<(&'static str, String)> {
    let read = |name| Some((name, read_user_file(&root.join(name)).ok()??));
    PROCFILES.into_iter().find_map(read)
}

/// By convention, `web` listens on `PORT`, and `release` is no service.
fn from_procfile<'a>(file: &str, text: &str, ports: &'a [Port]) -> Vec<Service<'a>> {
    let entry = regex(r"^\s*([A-Za-z][\w-]{0,30})\s*:\s*(\S.*?)\s*$");
    let mut services = Vec::new();
    for entry in text.lines().filter_map(|line| entry.captures(line)) {
        let port = port_in(Path::new(""), ports).filter(|_| &entry[1] == "web");
        let mut command = entry[2].to_owned();
        if let Some(port) = port {
            // A fixed port outranks the variable.
            command = regex(r"(\s(-p|--port)[ =])\d+")
                .replace(&command, "${1}$$RAMET_PORT")
                .into();
            command = regex(r"\brunserver(\s+[\w.:]*\d)?")
                .replace(&command, "runserver $$RAMET_PORT")
                .into();
            command = with_port_variable(command, port);
        }
        if &entry[1] != "release" {
            services.push(Service {
                name: entry[1].into(),
                origin: file.into(),
                command,
                port,
            });
        }
    }
    services
}

fn with_port_variable(command: String, port: &Port) -> String {
    match port.variable.as_deref() {
        Some("PORT") => command,
        _ => format!("export PORT=$RAMET_PORT; {command}"),
    }
}

/// One for each package that has a port, or else for the one at the top. In a workspace, that one only
/// starts the others.
fn from_scripts<'a>(survey: &Survey, ports: &'a [Port]) -> Vec<Service<'a>> {
    let manifests = survey
        .paths
        .iter()
        .filter(|path| path.ends_with("package.json"));
    let mut services: Vec<Service> = manifests
        .filter_map(|path| from_script(&survey.files.root, path, ports))
        .collect();
    let is_at_top = |service: &Service| folder_of(&service.origin) == Path::new("");
    let has_packages = services
        .iter()
        .any(|service| !is_at_top(service) && service.port.is_some());
    services.retain(|service| service.port.is_some() || (is_at_top(service) && !has_packages));
    services
}

fn from_script<'a>(root: &Path, path: &Path, ports: &'a [Port]) -> Option<Service<'a>> {
    let manifest: Manifest = serde_json::from_str(&read_user_file(&root.join(path)).ok()??).ok()?;
    let script = manifest.scripts.get("dev")?;
    let folder = folder_of(path);
    let has = |file: &str| {
        folder
            .ancestors()
            .any(|dir| root.join(dir).join(file).is_file())
    };
    let runner = RUNNERS.iter().find(|(lockfile, _)| has(lockfile));
    let mut command = runner
        .map_or("npm run dev", |(_, command)| command)
        .to_owned();

    // In Rails or Laravel the script only builds assets, and the port at the top is the framework's.
    let is_for_assets =
        folder == Path::new("") && ["artisan", "bin/rails", "manage.py"].into_iter().any(has);
    let port = port_in(folder, ports).filter(|_| !is_for_assets);
    if let Some(port) = port {
        let dashes = if runner.is_none() { " --" } else { "" };
        let last_program = script.rsplit(['&', ';', '|']).next().unwrap_or_default();
        command = if regex(r"^\s*(\w+=\S*\s+)*vite\b").is_match(last_program) {
            // Vite reads no variable, and would move on to the next port.
            format!("{command}{dashes} --port $RAMET_PORT --strictPort")
        } else if regex(r"^\s*(\w+=\S*\s+)*(next|nuxt|nuxi|astro)\b").is_match(last_program) {
            format!("{command}{dashes} --port $RAMET_PORT")
        } else {
            with_port_variable(command, port)
        };
    }
    let mut name = "dev".to_owned();
    if let Some(package) = folder.file_name() {
        command = format!(
            "cd {} || exit; {command}",
            shell_words::quote(&folder.to_string_lossy())
        );
        let plain = package
            .to_string_lossy()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        name = format!("dev_{plain:.24}");
    }
    Some(Service {
        name,
        origin: path.into(),
        command,
        port,
    })
}
