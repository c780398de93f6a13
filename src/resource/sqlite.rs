//! A consistent copy of an SQLite file, also of one in WAL mode with a writer at work.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};

use super::{Category, Lease, Resource, ResourceSettings, Site, Sources, Thing, failed};
use crate::sys::fs;
use crate::{Context, Result};

/// The files that SQLite keeps beside a database.
const SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];

pub struct Sqlite;

impl Resource for Sqlite {
    fn kind(&self) -> &str {
        "sqlite"
    }

    fn category(&self) -> Category {
        Category::Sqlite
    }

    fn check(&self, settings: &ResourceSettings, sources: &Sources, _: &Context) -> Result<()> {
        source_file(settings, sources)?;
        Ok(())
    }

    fn create(&self, lease: &mut Lease, site: &Site) -> Result<()> {
        let source = source_file(&lease.settings, &site.sources)?;
        let target = place_for(&source, lease, site)?;
        // One that is there already was restored, or is the work of whoever used the worktree before its setup.
        if source.is_file() && (site.is_new || !fs::exists(&target)) {
            replace(&source, &target)?;
        }
        lease.provide(target.to_string_lossy());
        Ok(())
    }

    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        fs::remove(&site.dir(lease)?)
    }

    fn revive(&self, lease: &Lease, site: &Site) -> Result<()> {
        let is_gone = in_worktree(lease, site).is_some_and(|file| !fs::exists(file));
        if is_gone || self.is_alive(lease, site) == Some(false) {
            self.create(&mut lease.clone(), site)
        } else {
            Ok(())
        }
    }

    fn is_alive(&self, lease: &Lease, site: &Site) -> Option<bool> {
        match in_worktree(lease, site) {
            Some(file) if file.is_file() => Some(true),
            Some(_) if may_be_absent(&lease.settings) => None,
            Some(_) => Some(false),
            None => site.dir(lease).ok().map(|dir| !fs::is_vacant(&dir)),
        }
    }

    /// A copy in the worktree goes into the trash with the other ignored files.
    fn data(&self, lease: &Lease) -> Option<String> {
        let is_in_own_folder = lease.address().is_none_or(|path| path.contains(&lease.id));
        is_in_own_folder.then(|| format!("the SQLite database of `{}`", lease.name))
    }
}

fn in_worktree<'a>(lease: &'a Lease, site: &Site) -> Option<&'a Path> {
    let file = Path::new(lease.address()?);
    file.starts_with(&site.checkout.path).then_some(file)
}

/// Without a variable to point anywhere, the application makes the file where it expects one.
fn may_be_absent(settings: &ResourceSettings) -> bool {
    settings.scratch || settings.variable().is_none()
}

fn source_file(settings: &ResourceSettings, sources: &Sources) -> Result<PathBuf> {
    let source = sources.find(settings, Category::Sqlite)?;
    let address = source.require_address()?;
    if source.things.first() == Some(&Thing::Sqlite(fs::resolve(address.as_ref()))) {
        return Ok(address.into());
    }
    if may_be_absent(settings) && fs::is_downward(Path::new(address)) && !address.contains(':') {
        return Ok(sources.project.join(address));
    }
    Err(failed(format!("there is no SQLite file at {address}"))
        .hint("Create the main checkout's database first, or correct `from`."))
}

/// Where the project has the file, so that relative paths and a framework's default find the copy
/// too. A link that the includes have brought gives way. If a commit could take it from there, it lies in ramet's own folder.
fn place_for(source: &Path, lease: &Lease, site: &Site) -> Result<PathBuf> {
    let worktree = &site.checkout.path;
    if let Ok(inside) = source.strip_prefix(&site.checkout.project)
        && fs::obstacle(worktree, inside).is_none()
        && (site.is_new || !worktree.join(inside).is_symlink())
        && (site.is_ignored)(inside)?
    {
        return Ok(worktree.join(inside));
    }
    fs::create_private_dir(&site.dir(lease)?)?;
    Ok(site
        .dir(lease)?
        .join(source.file_name().unwrap_or_default()))
}

/// The copy gets its name only once it is whole.
fn replace(source: &Path, target: &Path) -> Result<()> {
    let staged = fs::staging_name(target);
    fs::create_parent(target)?;
    fs::remove(&staged)?;
    let copied = copy(source, &staged);
    if let Err(cause) = copied {
        fs::remove(&staged)?;
        return Err(failed(format!("cannot copy {}: {cause}", source.display())));
    }
    fs::set_mode(
        &staged,
        fs::Stamp::of(source).unwrap_or_default().mode | 0o600,
    )?;
    for ending in SIDE_FILES {
        let mut side_file = target.as_os_str().to_owned();
        side_file.push(ending);
        fs::remove(side_file.as_ref())?;
    }
    fs::remove(target)?;
    Ok(fs::rename(&staged, target)?)
}

/// Copies a database in one step, which is one snapshot: a copy in many steps starts again at each write.
fn copy(source: &Path, target: &Path) -> Result<(), Box<dyn std::error::Error>> {
    // Not read-only: such a connection leaves `-wal` and `-shm` files behind in the main checkout.
    let source = Connection::open_with_flags(source, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    source.busy_timeout(Duration::from_secs(30))?;
    let mut target = Connection::open(target)?;
    target.pragma_update(None, "synchronous", "OFF")?;
    match Backup::new(&source, &mut target)?.step(-1)? {
        StepResult::Done => Ok(()),
        _ => Err("it stayed locked for 30 s".into()),
    }
}
