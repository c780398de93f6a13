//! A copy of an SQLite file. It lies where the project has the file, or else in the lease's own folder.

mod file;
mod spares;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::snapshot_files::SnapshotFiles;
use super::{
    Category, Content, Lease, Resource, ResourceSettings, Review, Shell, Site, Sizes, Sources,
    Start, Stock, Storage, Thing, failed,
};
use crate::sys::fs::{self, Stamp};
use crate::{Context, Result, Vars};

/// In the lease's folder. Has the size and the time of the copy as it was made.
const AS_MADE: &str = "as-made";
/// In the lease's folder. A copy that has left its worktree, to be dropped.
const LEFT: &str = "left";
/// In the lease's folder. The content for a reset.
const FRESH: &str = "fresh";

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
        let source = match source_file(&lease.settings, &site.sources) {
            // Kept data needs no source, and stays at its place in the worktree.
            Err(_)
                if lease.start == Start::Kept
                    && let Some(former) = &lease.source =>
            {
                former.into()
            }
            found => found?,
        };
        let target = place_for(&source, lease, site)?;
        let left = site.dir(lease)?.join(LEFT);
        // One that is there already was restored, or is the work of whoever used the worktree before its setup.
        if site.is_new || is_replaceable(&target, &source) {
            let original = match &lease.start {
                Start::Fork(other) => file_of(other)?,
                Start::Kept if left.is_file() => &left,
                Start::Kept | Start::Source => &source,
            };
            if lease.start == Start::Kept
                && original == source
                && source.is_file()
                && !lease.settings.scratch
            {
                site.cx.note(format!(
                    "The file of `{}` is gone, so that is a fresh copy.",
                    lease.name
                ));
            }
            if original.is_file() {
                put_copy(original, &target, lease, site)?;
            }
            if original == left {
                // Somebody may have written to it after it left.
                fs::remove(&site.dir(lease)?.join(AS_MADE))?;
                file::remove(&left)?;
            }
        }
        lease.source = Some(source.to_string_lossy().into());
        lease.provide(target.to_string_lossy());
        Ok(())
    }

    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        fs::remove(&site.dir(lease)?)
    }

    fn revive(&self, lease: &Lease, site: &Site) -> Result<()> {
        if fs::exists(file_of(lease)?) {
            return Ok(());
        }
        // A removal that was called off may have taken it out of the worktree.
        let mut lease = Lease {
            start: Start::Kept,
            ..lease.clone()
        };
        self.create(&mut lease, site)
    }

    fn is_alive(&self, lease: &Lease, _: &Site) -> Option<bool> {
        let exists = file_of(lease).ok()?.is_file();
        (exists || !may_be_absent(&lease.settings)).then_some(exists)
    }

    fn storage(&self) -> Option<&dyn Storage> {
        Some(self)
    }

    /// A copy in the worktree goes where the other ignored files go.
    fn data(&self, lease: &Lease) -> Option<String> {
        let is_in_own_folder = lease.address().is_none_or(|path| path.contains(&lease.id));
        is_in_own_folder.then(|| format!("the SQLite database of `{}`", lease.name))
    }
}

impl Storage for Sqlite {
    fn snapshot(&self, lease: &Lease, key: &str, site: &Site) -> Result<()> {
        let database = file_of(lease)?;
        SnapshotFiles::of(lease, site)?.add(key, |snapshot| copy_or_empty(database, snapshot))
    }

    fn prepare(&self, lease: &Lease, content: Content, site: &Site) -> Result<()> {
        if is_the_source(lease)? {
            let database = file_of(lease)?.display();
            return Err(failed(format!(
                "{database} leads to the main checkout's own database"
            ))
            .hint("Delete that link, then run the command again."));
        }
        match content {
            Content::Snapshot(key) => SnapshotFiles::of(lease, site)?.get(key).map(drop),
            Content::Fresh => {
                let fresh = site.dir(lease)?.join(FRESH);
                fs::create_private_dir(&site.dir(lease)?)?;
                file::remove(&fresh)?;
                copy_or_empty(&source_file(&lease.settings, &site.sources)?, &fresh)
            }
        }
    }

    fn replace(&self, lease: &Lease, content: Content, aside: &str, site: &Site) -> Result<bool> {
        let database = file_of(lease)?;
        let fresh = site.dir(lease)?.join(FRESH);
        let incoming = match content {
            Content::Snapshot(key) => SnapshotFiles::of(lease, site)?.get(key)?,
            Content::Fresh => fresh.clone(),
        };
        let had_content = database.is_file();
        if !had_content {
            put_copy(&incoming, database, lease, site)?;
        } else if file::is_damaged(database) {
            let keep_bytes = |snapshot: &Path| Ok(fs_err::copy(database, snapshot).map(drop)?);
            SnapshotFiles::of(lease, site)?.add(aside, keep_bytes)?;
            put_copy(&incoming, database, lease, site)?;
        } else if !swap_if_unused(database, &incoming, aside, lease, site)? {
            self.snapshot(lease, aside, site)?;
            site.cx.step("database put aside");
            file::overwrite(database, &incoming)?;
        }
        file::remove(&fresh)?;
        Ok(had_content)
    }

    fn tidy(&self, lease: &Lease, site: &Site) -> Result<()> {
        file::remove(&site.dir(lease)?.join(FRESH))?;
        let snapshots = SnapshotFiles::of(lease, site)?;
        if let Ok(database) = file_of(lease) {
            file::remove(&fs::staging_name(database))?;
            // A swap that was killed has replaced nothing, and left a snapshot that would change with the database.
            snapshots.remove_links_to(database)?;
        }
        snapshots.tidy()
    }

    fn sizes(&self, lease: &Lease, site: &Site) -> Result<Sizes> {
        SnapshotFiles::of(lease, site)?.sizes(file_of(lease)?)
    }

    fn shell(&self, lease: &Lease, site: &Site) -> Result<Shell> {
        let database = file_of(lease)?.to_string_lossy().into();
        Shell::new(&["sqlite3"], vec![database], Vars::new(), site.cx)
    }

    /// One that is not worth keeping stays out of the trash. Any other must be whole without its log,
    /// since a provider may save only the files that have changed.
    fn leave_worktree(&self, lease: &Lease, site: &Site) -> Result<()> {
        let database = file_of(lease)?;
        if !database.starts_with(&site.checkout.path)
            || !database.is_file()
            || is_the_source(lease)?
        {
            return Ok(());
        }
        if file::log_of(database).is_some() {
            file::fold_log(database)?;
        }
        let is_worthless =
            lease.settings.scratch || (!lease.is_precious() && is_as_made(database, lease, site)?);
        if is_worthless && !file::has_side_files(database) {
            fs::create_private_dir(&site.dir(lease)?)?;
            // On another filesystem it goes with the other files.
            let _ = fs::rename(database, site.dir(lease)?.join(LEFT));
        }
        Ok(())
    }

    fn review(&self, lease: &Lease, _: SystemTime, site: &Site) -> Result<Review> {
        let dir = site.dir(lease)?;
        let has_gone_with_the_files =
            !file_of(lease)?.starts_with(&dir) && !dir.join(LEFT).is_file();
        if has_gone_with_the_files {
            return Ok(Review::Changed);
        }
        for database in [&dir.join(LEFT), file_of(lease)?] {
            if database.starts_with(&dir)
                && database.is_file()
                && !is_as_made(database, lease, site)?
            {
                return Ok(Review::Changed);
            }
        }
        Ok(Review::Unchanged)
    }

    fn stock(&self, stock: &Stock) -> Result<usize> {
        let sources = stock
            .resources
            .iter()
            .flat_map(|settings| source_file(settings, &stock.sources));
        spares::stock(&Vec::from_iter(sources), stock)
    }

    fn spare_bytes(&self, sources: &Sources, cx: &Context) -> Result<u64> {
        Ok(fs::disk_use(&spares::dir(sources.project, cx)?))
    }
}

fn file_of(lease: &Lease) -> Result<&Path> {
    let address = lease
        .address()
        .ok_or_else(|| failed("it has no file yet"))?;
    Ok(Path::new(address))
}

/// Whether somebody has put a link to the source in the copy's place.
fn is_the_source(lease: &Lease) -> Result<bool> {
    let own = fs::identity(file_of(lease)?);
    let source = lease
        .source
        .as_ref()
        .and_then(|source| fs::identity(source.as_ref()));
    Ok(own.is_some() && own == source)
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
/// too. A link that the includes have brought gives way. If a commit could take the file from there, it
/// lies in ramet's own folder.
fn place_for(source: &Path, lease: &Lease, site: &Site) -> Result<PathBuf> {
    let worktree = &site.checkout.path;
    let in_own_folder = site
        .dir(lease)?
        .join(source.file_name().unwrap_or_default());
    if !in_own_folder.is_file()
        && let Ok(inside) = source.strip_prefix(&site.checkout.project)
        && fs::obstacle(worktree, inside).is_none()
        && (site.is_new
            || !worktree.join(inside).is_symlink()
            || is_replaceable(&worktree.join(inside), source))
        && (site.is_ignored)(inside)?
    {
        return Ok(worktree.join(inside));
    }
    Ok(in_own_folder)
}

/// Whether nothing is at `target` but what the includes may have brought of the source.
fn is_replaceable(target: &Path, source: &Path) -> bool {
    let has_same_log = match (file::log_of(target), file::log_of(source)) {
        (None, _) => true,
        (Some((own, _)), Some((theirs, _))) => fs::same_content(&own, &theirs),
        (Some(_), None) => false,
    };
    let leads_to_source = target.is_symlink() && fs::resolve(target) == fs::resolve(source);
    !fs::exists(target) || leads_to_source || (has_same_log && fs::same_content(target, source))
}

/// An empty file is an empty database.
fn copy_or_empty(database: &Path, copy: &Path) -> Result<()> {
    if database.is_file() {
        file::copy(database, copy)
    } else {
        fs::touch(copy)
    }
}

/// Makes the file itself the snapshot `aside`, and puts a copy of `incoming` in its place. That writes a
/// third of what SQLite would. Returns false, with nothing changed, if the database has a client.
fn swap_if_unused(
    database: &Path,
    incoming: &Path,
    aside: &str,
    lease: &Lease,
    site: &Site,
) -> Result<bool> {
    let is_unused = || !file::has_side_files(database) && fs::is_unopened(database);
    if database.is_symlink() || !fs::same_mount(database, &site.dir(lease)?) || !is_unused() {
        return Ok(false);
    }
    let staged = fs::staging_name(database);
    fs_err::copy(incoming, &staged)?;
    fs::set_mode(&staged, Stamp::of(database).unwrap_or_default().mode)?;
    fs::flush(&staged)?;
    if !is_unused() {
        fs::remove(&staged)?;
        return Ok(false);
    }
    let link = |snapshot: &Path| Ok(fs_err::hard_link(database, snapshot)?);
    SnapshotFiles::of(lease, site)?.add(aside, link)?;
    site.cx.step("database put aside");
    fs::rename(&staged, database)?;
    Ok(true)
}

/// The copy gets its name only once it is whole.
fn put_copy(source: &Path, target: &Path, lease: &Lease, site: &Site) -> Result<()> {
    let staged = fs::staging_name(target);
    fs::create_private_dir(&site.dir(lease)?)?;
    fs::create_parent(target)?;
    file::remove(&staged)?;
    if !spares::claim(source, &staged, &site.checkout.project, site.cx)? {
        file::copy(source, &staged)?;
    }
    let mode = Stamp::of(&fs::resolve(source)).unwrap_or_default().mode;
    fs::set_mode(&staged, mode | 0o600)?;
    // Dated back, so that even a write in this same instant changes its time.
    fs::set_modified(&staged, SystemTime::now() - Duration::from_secs(2))?;
    fs::replace(
        &site.dir(lease)?.join(AS_MADE),
        size_and_time(&staged).as_bytes(),
    )?;
    file::remove(target)?;
    Ok(fs::rename(&staged, target)?)
}

fn size_and_time(database: &Path) -> String {
    let stamp = Stamp::of(database).unwrap_or_default();
    format!("{} {} {}", stamp.inode, stamp.size, stamp.mtime)
}

fn is_as_made(database: &Path, lease: &Lease, site: &Site) -> Result<bool> {
    let as_made = fs::read(&site.dir(lease)?.join(AS_MADE))?;
    Ok(file::log_of(database).is_none() && as_made == Some(size_and_time(database).into_bytes()))
}
