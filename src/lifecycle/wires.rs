//! A *wire* ties what a resource stands for in the main checkout to the worktree's own. This file works them out.

use super::engine::Engine;
use crate::Result;
use crate::resource::Category;
use crate::settings::{ResourceSettings, Settings};
use crate::store::{Lease, Record};
use crate::wiring::{MainCheckout, Source, Thing, Wire, Wiring};

/// The wiring that a record describes.
pub(super) fn recorded(engine: &Engine, record: &Record) -> Wiring {
    let mut wires = record.wiring.wires.clone();
    if wires.is_empty() {
        // The first release recorded no wires, but its leases know what they made, and of what.
        wires.extend(
            record
                .resources
                .iter()
                .map(|lease| wire_of_lease(engine, lease)),
        );
    }
    Wiring {
        wires,
        project: record.checkout.project.clone(),
        worktree: record.checkout.path.clone(),
        other_checkouts: Vec::new(),
        shared: record.wiring.shared.clone(),
    }
}

fn wire_of_lease(engine: &Engine, lease: &Lease) -> Wire {
    let category = engine.resource_types().category_of(&lease.settings.kind);
    Wire {
        resource: lease.name.clone(),
        sources: lease
            .source
            .iter()
            .map(|url| category.own(url).thing)
            .collect(),
        own: lease.address().map(|address| category.own(address)),
    }
}

/// Reads the main checkout's dotenv files. Returns `None` if no resource could stand for anything in them.
pub(super) fn read_main_checkout(engine: &Engine, record: &Record) -> Result<Option<MainCheckout>> {
    let settings = engine.settings()?;
    if settings.resources.is_empty() && record.resources.is_empty() {
        return Ok(None);
    }
    let sources = engine.sources(&settings.env);
    let mut main = MainCheckout::open(sources.project, sources.ambient)?;
    for resource in settings.resources.values() {
        main.load_for(resource)?;
    }
    Ok(Some(main))
}

/// The resources of the settings, and those that the worktree has from earlier settings.
pub(super) fn resources_to_wire<'a>(
    settings: &'a Settings,
    record: &'a Record,
) -> Vec<(&'a str, &'a ResourceSettings)> {
    let current = settings
        .resources
        .iter()
        .map(|(name, resource)| (name.as_str(), resource));
    let earlier = record
        .resources
        .iter()
        .filter(|lease| !settings.resources.contains_key(&lease.name));
    current
        .chain(earlier.map(|lease| (lease.name.as_str(), &lease.settings)))
        .collect()
}

/// The wires for the resources as they are now, made or not.
pub(super) fn current(
    engine: &Engine,
    record: &Record,
    mut main: MainCheckout,
) -> Result<Vec<Wire>> {
    let mut wires = Vec::new();
    for (name, settings) in resources_to_wire(engine.settings()?, record) {
        let lease = record.made_lease(name);
        let category = engine.resource_types().category_of(&settings.kind);
        let is_opaque = category == Category::Anything;
        if (!is_opaque || settings.variable().is_some())
            && let Some(source) = find_source(&mut main, record, settings, &category)?
        {
            let mut wire = source.wire(name, lease.and_then(Lease::address));
            for earlier in lease.iter().flat_map(|lease| &lease.stands_for) {
                if !wire.sources.contains(earlier) {
                    wire.sources.push(earlier.clone());
                }
            }
            wires.push(wire);
        }
        if is_opaque && let Some(lease) = lease {
            wires.extend(wires_of_further_variables(&main, lease));
            wires.extend(wires_of_parts(lease));
        }
    }
    Ok(wires)
}

/// A source that cannot be found is an error once the resource is made, and not before.
fn find_source(
    main: &mut MainCheckout,
    record: &Record,
    settings: &ResourceSettings,
    category: &Category,
) -> Result<Option<Source>> {
    let source = main.source(settings, category.clone()).ok();
    let is_guessed = source
        .as_ref()
        .is_some_and(|source| source.address.is_none());
    if !is_guessed || settings.variable().is_none() || *category == Category::Anything {
        return Ok(source);
    }
    // The files at the top do not set its variable, but a package's may.
    main.load(record.wiring.files.iter().chain(&record.wiring.pending))?;
    Ok(main.source(settings, category.clone()).ok())
}

/// A command may print several variables, each of which stands for the main checkout's of that name.
fn wires_of_further_variables(main: &MainCheckout, lease: &Lease) -> Vec<Wire> {
    let further = lease
        .env
        .iter()
        .filter(|(_, value)| Some(value.as_str()) != lease.address());
    let wire = |(variable, value): (&String, &String)| {
        let name = format!("{}.{variable}", lease.name);
        main.source_of_variable(variable).wire(&name, Some(value))
    };
    further.map(wire).collect()
}

/// Each port that a stack publishes stands for the one that the main checkout's stack has there.
fn wires_of_parts(lease: &Lease) -> Vec<Wire> {
    let mut wires = Vec::new();
    for part in &lease.parts {
        for port in &part.ports {
            wires.push(Wire {
                resource: format!("{}.{}.{}", lease.name, part.name, port.inner),
                sources: vec![Thing::Port(port.source)],
                own: Some(Category::Port.own(&port.own.to_string())),
            });
        }
    }
    wires
}
