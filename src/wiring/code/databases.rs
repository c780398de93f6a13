//! Databases that a configuration file describes part by part, in a block with a name, a host and a driver.

use std::collections::BTreeMap;

use super::expression::Expression;
use super::outline::{Entry, lines};
use super::{Language, Mention, RAILS_URL, Reader, Written};
use crate::Vars;
use crate::wiring::dotenv::Environment;
use crate::wiring::reference::{Group, Reference, Spelling, references};
use crate::wiring::spellings::{Part, Store, part_named, store_in};
use crate::wiring::thing::Thing;
use crate::wiring::url::Connection;

pub fn find(reader: &Reader) -> Vec<Mention> {
    if reader.config.language == Language::PhpUnit {
        return in_phpunit(reader);
    }
    let names_a_database = |entry: &&Entry| ["database", "dbname", "NAME"].contains(&entry.key);
    let entries = reader.outline.entries.iter().filter(names_a_database);
    entries
        .filter_map(|entry| in_block(reader, entry))
        .collect()
}

fn in_block(reader: &Reader, entry: &Entry) -> Option<Mention> {
    let text = &reader.config.text;
    let allows_bare_text = !reader.config.language.quotes_all_text();
    let expression_of =
        |entry: &Entry| Expression::parse(text, entry.value.clone(), allows_bare_text);
    // The nearest entry for each part is collected last, and so wins.
    let mut parts: BTreeMap<Part, Expression> = reader
        .outline
        .neighbours(entry)
        .into_iter()
        .rev()
        .filter(|other| other.key != "connection")
        .filter_map(|other| Some((part_named(other.key)?, expression_of(other))))
        .collect();
    parts.insert(Part::Name, expression_of(entry));

    let vars = (reader.vars)(&reader.environment_at(entry.value.start).or_development());
    let value = |part: Part| parts.get(&part)?.value(text, &vars);
    let store = value(Part::Driver).and_then(|driver| store_in(&driver));
    let connection = Connection {
        host: value(Part::Socket).or(value(Part::Host)),
        port: value(Part::Port).and_then(|port| port.parse().ok()),
        user: value(Part::User),
        password: value(Part::Password),
        name: value(Part::Name)?,
    };
    let is_computed = |part: Part| {
        parts
            .get(&part)
            .is_some_and(|found| found.variable.is_none() && found.literal.is_none())
    };
    if (store.is_none() && connection.host.is_none())
        || is_computed(Part::Host) && !allows_bare_text
    {
        return None;
    }
    // Ecto names its adapter elsewhere, and is mostly used with PostgreSQL.
    let store = store.or((reader.config.language == Language::Elixir).then_some(Store::Postgres));
    let name = connection.name.clone();
    let spelling = Spelling::Split(Group::name_alone());
    let reference = Reference::to_server(store, connection, 0..name.len(), spelling)?;

    let own = &parts[&Part::Name];
    let written = match &own.literal {
        Some(range) if own.variable_value(&vars).is_none() => Written::Literal(range.clone()),
        _ => Written::Variable,
    };
    let is_rails_primary = reader.config.is_rails_databases()
        && reader
            .outline
            .ancestors(entry)
            .next()
            .is_some_and(|block| block.parent.is_none() || block.key == "primary");
    let url_variable = parts.get(&Part::Url).and_then(|url| url.variable.clone());
    Some(Mention {
        variable: own.variable.clone(),
        url_variable: url_variable.or(is_rails_primary.then(|| RAILS_URL.into())),
        template: template(&reference, &parts, &vars),
        ..reader.mention(entry.value.start, &name, reference, written)
    })
}

/// The database's URL with `${NAME}` for each part that a variable gives, so that it holds no secret.
fn template(
    reference: &Reference,
    parts: &BTreeMap<Part, Expression>,
    vars: &Vars,
) -> Option<String> {
    let Thing::Database { system, .. } = &reference.thing else {
        return None;
    };
    let mut connection = reference.connection.clone();
    let mut placeholders = Vec::new();
    let mut placeholder_for = |part: Part| {
        let expression = parts
            .get(&part)
            .filter(|found| found.variable_value(vars).is_some())?;
        let variable = expression.variable.clone()?;
        placeholders.push(variable.clone());
        Some(format!("__{variable}__"))
    };
    connection.host = placeholder_for(Part::Host).or(connection.host);
    connection.user = placeholder_for(Part::User).or(connection.user);
    connection.password = placeholder_for(Part::Password).or(connection.password);
    connection.name = placeholder_for(Part::Name).unwrap_or(connection.name);
    let port = placeholder_for(Part::Port).zip(connection.port);

    let mut url = connection.to_url(system.scheme());
    if let Some((placeholder, number)) = port {
        url = url.replace(&format!(":{number}/"), &format!(":{placeholder}/"));
    }
    for variable in placeholders {
        url = url.replace(&format!("__{variable}__"), &format!("${{{variable}}}"));
    }
    Some(url)
}

/// PHPUnit sets variables for the tests, as in `<env name="DB_DATABASE" value="testing"/>`.
fn in_phpunit(reader: &Reader) -> Vec<Mention> {
    let text = &reader.config.text;
    let mut settings = Vec::new();
    for (start, line) in lines(text) {
        let is_a_variable = ["<env ", "<server "]
            .iter()
            .any(|tag| line.trim_start().starts_with(tag));
        let attribute = |name: &str| {
            let (before, rest) = line.split_once(&format!(" {name}=\""))?;
            let from = start + before.len() + name.len() + 3;
            Some(from..from + rest.find('"')?)
        };
        if is_a_variable {
            settings.extend(attribute("name").zip(attribute("value")));
        }
    }
    let mut vars = (reader.vars)(&Environment::Test);
    for (name, value) in &settings {
        vars.insert(text[name.clone()].into(), text[value.clone()].into());
    }

    let mut mentions = Vec::new();
    for (name, range) in settings {
        let value = &text[range.clone()];
        for reference in references(&text[name], value, &reader.scope(&vars)) {
            if matches!(reference.spelling, Spelling::Split(_)) {
                let written = Written::Literal(range.clone());
                mentions.push(reader.mention(range.start, value, reference, written));
            }
        }
    }
    mentions
}
