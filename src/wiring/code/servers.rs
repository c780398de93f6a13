//! The port on which a development server listens: by its configuration, by an option
//! in the `dev` script, or by default.

use std::ops::Range;

use super::expression::{Expression, last_variable};
use super::outline::lines;
use super::{Config, Language, Mention, Reader, Written};
use crate::wiring::files::folder_of;
use crate::wiring::framework::SCRIPT_SERVERS;
use crate::wiring::reference::{Reference, Spelling};
use crate::wiring::thing::Thing;

const BUNDLER_FILES: [&str; 6] = [
    "vite.config.ts",
    "vite.config.js",
    "vite.config.mts",
    "vite.config.mjs",
    "astro.config.mjs",
    "nuxt.config.ts",
];

pub fn find(reader: &Reader) -> Vec<Mention> {
    match reader.config.language {
        Language::JavaScript => listeners(reader, port_settings(reader.config)),
        Language::Ruby => listeners(reader, port_calls(reader.config)),
        Language::PackageJson => Vec::from_iter(in_script(reader)),
        _ => Vec::new(),
    }
}

fn listener(reader: &Reader, at: usize, port: &str, written: Written) -> Option<Mention> {
    let reference = Reference::new(
        Thing::Port(port.parse().ok()?),
        0..port.len(),
        Spelling::Number,
    );
    Some(Mention {
        listens: true,
        ..reader.mention(at, port, reference, written)
    })
}

fn listeners(reader: &Reader, settings: Vec<Expression>) -> Vec<Mention> {
    let text = &reader.config.text;
    let mention_of = |expression: Expression| {
        let literal = expression.literal?;
        let written = Written::Literal(literal.clone());
        Some(Mention {
            variable: expression.variable,
            ..listener(reader, literal.start, &text[literal], written)?
        })
    };
    settings.into_iter().filter_map(mention_of).collect()
}

/// As in Puma's `port ENV.fetch("PORT", 3000)`.
fn port_calls(config: &Config) -> Vec<Expression> {
    let mut calls = Vec::new();
    for (start, line) in lines(&config.text) {
        if let Some(argument) = line.trim_start().strip_prefix("port ") {
            let argument = argument.trim_start();
            let from = start + line.len() - argument.len();
            let code = argument.split('#').next().unwrap_or_default().trim_end();
            calls.push(Expression::parse(
                &config.text,
                from..from + code.len(),
                false,
            ));
        }
    }
    calls
}

/// As in `server: { port: 5173 }`.
fn port_settings(config: &Config) -> Vec<Expression> {
    let outline = config.outline();
    let mut settings = Vec::new();
    for entry in outline.entries.iter().filter(|entry| entry.key == "port") {
        let block = outline.ancestors(entry).next();
        if block.is_some_and(|block| ["server", "devServer"].contains(&block.key)) {
            settings.push(Expression::parse(&config.text, entry.value.clone(), false));
        }
    }
    settings
}

fn in_script(reader: &Reader) -> Option<Mention> {
    let text = &reader.config.text;
    let script = script_named(text, "dev").or_else(|| script_named(text, "start"))?;
    if let Some(option) = port_option(text, script.clone()) {
        let variable = last_variable(&text[option.clone()]).map(|(name, _)| name.into());
        let number = text[option.clone()].trim_end_matches('}');
        let digits = number.rsplit(|c: char| !c.is_ascii_digit()).next()?;
        let end = option.start + number.len();
        let written = Written::Literal(end - digits.len()..end);
        return Some(Mention {
            variable,
            ..listener(reader, option.start, digits, written)?
        });
    }

    let (server, end) = SCRIPT_SERVERS.iter().find_map(|server| {
        let end = end_of_command(&text[script.clone()], server.command)?;
        Some((server, script.start + end))
    })?;
    let folder = reader.project.join(folder_of(&reader.config.path));
    // Laravel's plugin tells the application whichever port Vite has found free.
    let sets_its_own_port = |name: &&str| {
        Config::read(&folder, name.as_ref()).is_some_and(|config| {
            config.text.contains("laravel-vite-plugin") || !port_settings(&config).is_empty()
        })
    };
    if BUNDLER_FILES.iter().any(sets_its_own_port) {
        return None;
    }
    let mut mention = listener(reader, end, &server.port.to_string(), Written::Default(end))?;
    mention.variable = server.variable.map(Into::into);
    Some(mention)
}

/// Where the text of one script stands in `package.json`.
fn script_named(manifest: &str, name: &str) -> Option<Range<usize>> {
    let scripts = manifest.find("\"scripts\"")?;
    let (_, after_key) = manifest[scripts..].split_once(&format!("{name:?}"))?;
    let script = after_key
        .trim_start()
        .strip_prefix(':')?
        .trim_start()
        .strip_prefix('"')?;
    let is_closing = |(at, _): &(usize, &str)| !script[..*at].ends_with('\\');
    let (length, _) = script.match_indices('"').find(is_closing)?;
    let start = manifest.len() - script.len();
    Some(start..start + length)
}

/// Where the value of `--port`, `-p` or `PORT=` stands, if it is a number or a variable.
fn port_option(text: &str, script: Range<usize>) -> Option<Range<usize>> {
    ["--port ", "--port=", " -p ", "PORT="]
        .iter()
        .find_map(|option| {
            let start = script.start + text[script.clone()].find(option)? + option.len();
            let value = text[start..script.end].split(' ').next()?;
            let is_a_port = value.parse::<u16>().is_ok() || value.starts_with('$');
            is_a_port.then_some(start..start + value.len())
        })
}

/// Where `command` ends in a script that runs it with no other subcommand.
fn end_of_command(script: &str, command: &str) -> Option<usize> {
    script.match_indices(command).find_map(|(start, _)| {
        let end = start + command.len();
        let starts_a_word = script[..start].is_empty() || script[..start].ends_with([' ', '"']);
        let rest = &script[end..];
        let is_complete = rest.is_empty()
            || [" -", " &", "\\\""]
                .iter()
                .any(|next| rest.starts_with(next));
        (starts_a_word && is_complete).then_some(end)
    })
}
