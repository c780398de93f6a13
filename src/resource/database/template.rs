//! Seeded templates: built once for each content of their inputs, then cloned.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::note::Owner;
use super::server::Server;
use super::spares::Pool;
use super::system::{Database, Reached};
use crate::hook::Call;
use crate::resource::{Collection, Lease, ResourceSettings, Seed, Site, new_id};
use crate::settings::{DEFAULT_TIMEOUT, Hook};
use crate::store::{SeedTemplate, Store, Table};
use crate::sys::fs::{self, Lock};
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Result, err};

/// A template that `gc` leaves alone for as long as this is held.
pub struct Seeded {
    pub database: String,
    _in_use: Lock,
}

fn open(kind: &str, project: &Path, cx: &Context) -> Result<(Store, Table<SeedTemplate>)> {
    let store = crate::provider::store_of(project, cx)?;
    let table = Table::new(store.dir().join("templates").join(kind));
    Ok((store, table))
}

pub fn obtain(
    database: &Database,
    seed: &Seed,
    reached: &mut Reached,
    lease: &Lease,
    site: &Site,
) -> Result<Seeded> {
    let Reached { url, server } = reached;
    let (store, table) = open(database.kind, &site.checkout.project, site.cx)?;
    let key = content_key(seed, url, &site.checkout.path)?;
    let in_use = Lock::acquire_shared(
        &store.lock_file(&format!("{key}.template")),
        "a template",
        site.cx,
    )?;
    let _building = Lock::acquire(
        &store.lock_file(&format!("{key}.seeding")),
        "seeding a database",
        site.cx,
    )?;
    if let Some(known) = table.get(&key)? {
        if known.built && server.exists(&known.database)? {
            fs::touch(&table.file(&key))?;
            return Ok(Seeded {
                database: known.database,
                _in_use: in_use,
            });
        }
        server.drop_database(&known.database)?;
    }

    let template = SeedTemplate {
        database: new_id("seed", site.expires_at),
        source: url.text.clone(),
        built: false,
        command: Some(seed.command.clone()),
    };
    table.put(&key, &template)?;
    site.cx.step("template recorded");
    let owner = Owner {
        project: &site.checkout.project,
        worktree: site.checkout.name.as_str(),
    };
    let note = owner.note(&template.database, site.expires_at);
    server.create_empty(&template.database, &url.database, &note)?;
    // The dotenv files name no database yet, so every variable for this one is exported.
    let source = site
        .sources
        .find(&lease.settings, database.own_category())?;
    let mut vars = site.own_vars(lease);
    vars.extend(source.followers_for(&url.with_database(&template.database)));
    let event = format!("seed {}", lease.name);
    let call = Call {
        dir: &site.checkout.path,
        hidden: (site.secrets)(),
        ..Call::new(&event, site.checkout, vars)
    };
    let hook = Hook::shell(&seed.command, lease.settings.timeout_or(DEFAULT_TIMEOUT));
    if let Err(error) = call.run_all(&[hook], &(site.worktree_context)()) {
        server.drop_database(&template.database)?;
        table.delete(&key)?;
        return Err(error);
    }
    site.cx.step("template seeded");
    table.put(
        &key,
        &SeedTemplate {
            built: true,
            ..template.clone()
        },
    )?;
    Ok(Seeded {
        database: template.database,
        _in_use: in_use,
    })
}

/// The template of this seed that was used last.
pub fn latest(
    database: &Database,
    seed: &Seed,
    url: &DatabaseUrl,
    project: &Path,
    cx: &Context,
) -> Result<Option<String>> {
    let (_, table) = open(database.kind, project, cx)?;
    let mut keys = table.keys()?;
    keys.sort_by_key(|key| std::cmp::Reverse(fs::modified(&table.file(key))));
    let is_its = |template: &SeedTemplate| {
        template.built
            && template.source == url.text
            && template
                .command
                .as_ref()
                .is_none_or(|command| *command == seed.command)
    };
    let mut templates = keys.iter().filter_map(|key| table.get(key).ok()?);
    Ok(templates.find(is_its).map(|template| template.database))
}

fn content_key(seed: &Seed, url: &DatabaseUrl, root: &Path) -> Result<String> {
    let mut digest = Sha256::new_with_prefix(format!("{url}\0{:?}\0{}\0", url.user, seed.command));
    for input in &seed.inputs {
        let pattern = input.trim().trim_start_matches("./").trim_end_matches('/');
        let is_match = |path: &Path| {
            let mode = gix_glob::wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            path.ancestors()
                .any(|path| gix_glob::wildmatch(pattern.into(), fs::bytes_of(path).into(), mode))
        };
        let fixed: std::path::PathBuf = pattern
            .split('/')
            .take_while(|part| !part.contains(['*', '?', '[']))
            .collect();
        // Running the migrations leaves bytecode among them.
        let listing = fs::Listing::take(root, &fixed, |entry| {
            !fs::is_metadata(entry.name) && entry.name != "__pycache__"
        })?;
        let files: Vec<_> = listing
            .0
            .iter()
            .filter(|(path, _)| is_match(path) && root.join(path).is_file())
            .collect();
        if files.is_empty() {
            return Err(
                err!(InvalidSettings, "the seed input {input:?} matches no file")
                    .hint("Correct `seed.inputs`."),
            );
        }
        for (path, _) in files {
            digest.update(fs::join_nul([path]));
            digest.update(fs::digest(&root.join(path))?);
        }
    }
    Ok(hex::encode(&digest.finalize()[..16]))
}

pub fn collect(database: &Database, collection: &Collection) -> Result<Vec<String>> {
    let (store, table) = open(database.kind, collection.sources.project, collection.cx)?;
    let mut dropped = Vec::new();
    for key in table.keys()? {
        let Some(_unused) = Lock::try_acquire(&store.lock_file(&format!("{key}.template")))? else {
            continue;
        };
        let Some(template) = table.get(&key)? else {
            continue;
        };
        let has_clones = collection
            .leases
            .iter()
            .any(|lease| lease.template.as_ref() == Some(&template.database));
        let url = DatabaseUrl::parse(&template.source)?;
        let spares = Pool::of(
            database,
            &url,
            &template.database,
            collection.sources.project,
            collection.cx,
        )?;
        if template.built
            && (has_clones
                || !spares.is_empty()
                || fs::touched_within(&table.file(&key), collection.unused_for))
        {
            continue;
        }
        if !collection.dry_run {
            let mut reached = database.reach_again(
                &template.source,
                &ResourceSettings::default(),
                &collection.sources,
                collection.cx,
            )?;
            reached.drop_family(&template.database)?;
            table.delete(&key)?;
        }
        dropped.push(format!("the unused template {}", template.database));
    }
    Ok(dropped)
}
