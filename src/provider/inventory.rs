//! A worktree's inventory: its paths, sizes and times at the moment when it became ready. Where no
//! version control can be asked, whatever differs from the inventory is the user's work.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::parts::Changes;
use super::patch::{LargeFile, Original};
use crate::provider::git::repo::{Git, changes};
use crate::sys::fs::{self, Listing, Stamp};
use crate::{Checkout, Context, Result, Unsaved, Work, err, store};

/// Beside the inventory: the unsaved files of a restore, which the inventory taken after its setup must leave as they are.
const RESTORED: &str = "restored";

/// Beside the inventory. Its time is when the create hook ended.
const CREATED: &str = "created";

/// The default way to tell the user's changes.
pub struct Inventory;

impl Changes for Inventory {
    fn mark_ready(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        take(checkout, cx)
    }

    fn mark_ready_again(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        take(checkout, cx)
    }

    fn write_diff(
        &self,
        checkout: &Checkout,
        placed: &[PathBuf],
        out: &mut dyn Write,
        cx: &Context,
    ) -> Result<Vec<LargeFile>> {
        write_diff(checkout, placed, out, cx)
    }
}

fn file(checkout: &Checkout, cx: &Context) -> Result<PathBuf> {
    Ok(store::data_dir(&checkout.id, cx)?.join("listing"))
}

/// The worktree as it is now, less its version control data and whatever is mounted in it.
pub fn current(checkout: &Checkout) -> Result<Listing> {
    own_files(&checkout.path)
}

/// The same for a worktree that lies at `root` now.
pub fn own_files(root: &Path) -> Result<Listing> {
    let mut foreign = fs::mounts_below(root);
    foreign.extend(fs::METADATA.iter().map(PathBuf::from));
    Listing::take(root, Path::new(""), |entry| {
        !foreign.iter().any(|path| path == entry.path)
    })
}

/// What was in a directory before the create call may be anyone's work, so such a one gets no inventory.
fn take(checkout: &Checkout, cx: &Context) -> Result<()> {
    let file = file(checkout, cx)?;
    let restored = fs::read(&file.with_extension(RESTORED))?;
    if !checkout.fresh || (fs::exists(&file) && restored.is_none()) {
        return Ok(());
    }
    let mut listing = current(checkout)?;
    if let Some((work, Listing(mut earlier))) = restored.as_deref().zip(load(checkout, cx)) {
        let work: BTreeSet<&Path> = fs::split_nul(work).flat_map(Path::ancestors).collect();
        earlier.retain(|(path, _)| work.contains(&**path));
        listing.0.retain(|(path, _)| !work.contains(&**path));
        listing = Listing::sorted([listing.0, earlier].concat());
    }
    listing.save(&file)?;
    listing.settle();
    fs::remove(&file.with_extension(RESTORED))
}

/// Notes that the create hook has ended. What is written from now on, another run of it would not give.
pub fn mark_created(checkout: &Checkout, cx: &Context) -> Result<()> {
    let marker = file(checkout, cx)?.with_extension(CREATED);
    fs::create_parent(&marker)?;
    fs::touch(&marker)
}

/// When the create hook ended, in nanoseconds, if that is known.
pub fn created_at(checkout: &Checkout, cx: &Context) -> Option<i64> {
    let marker = file(checkout, cx).ok()?.with_extension(CREATED);
    Some(Stamp::of(&marker)?.ctime)
}

/// The inventory, if one was taken.
pub fn load(checkout: &Checkout, cx: &Context) -> Option<Listing> {
    Listing::load(&file(checkout, cx).ok()?)
}

/// Lets ramet write one file of a worktree without that becoming unsaved work. A file that the user
/// had changed stays unsaved work.
pub fn write_as_original(
    checkout: &Checkout,
    path: &Path,
    write: impl FnOnce(&Path) -> Result<()>,
    cx: &Context,
) -> Result<()> {
    let full = checkout.path.join(path);
    let is_unchanged = |inventory: &Listing| inventory.get(path) == Stamp::of(&full).as_ref();
    let inventory = load(checkout, cx).filter(is_unchanged);
    write(&full)?;
    let Some(Listing(mut entries)) = inventory else {
        return Ok(());
    };
    entries.retain(|(other, _)| other != path);
    entries.extend(Stamp::of(&full).map(|stamp| (path.into(), stamp)));
    let inventory = Listing::sorted(entries);
    inventory.save(&file(checkout, cx)?)?;
    inventory.settle();
    Ok(())
}

/// Notes that a restore has laid saved files over a worktree, of which those in `unsaved` are work.
pub fn note_restored(checkout: &Checkout, unsaved: &Unsaved, cx: &Context) -> Result<()> {
    let file = file(checkout, cx)?;
    let Ok((restored, mut inventory)) = changed(checkout, cx) else {
        return Ok(());
    };
    // They did not start from the files that they replaced, which are therefore no base for a diff.
    for (path, stamp) in &mut inventory.0 {
        if restored.contains(path) {
            stamp.mtime = 0;
        }
    }
    inventory.save(&file)?;
    let names_all_work = unsaved.other.is_empty();
    if names_all_work {
        fs::replace(
            &file.with_extension(RESTORED),
            &fs::join_nul(&unsaved.files),
        )?;
    }
    Ok(())
}

/// The files that are new, changed or gone. Adding or removing an empty folder counts too.
fn changed(checkout: &Checkout, cx: &Context) -> Result<(BTreeSet<PathBuf>, Listing)> {
    let why = if checkout.fresh {
        "it never became ready"
    } else {
        "it existed before ramet's create call"
    };
    let inventory = load(checkout, cx).ok_or_else(|| {
        err!(
            Io,
            "{why}, and no version control or status hook speaks for it"
        )
    })?;
    let now = current(checkout)?;
    let mut paths: BTreeSet<PathBuf> = [now.unlike(&inventory), inventory.unlike(&now)]
        .into_iter()
        .flat_map(|listing| listing.0)
        .map(|(path, _)| path)
        .collect();
    let parents: BTreeSet<PathBuf> = paths
        .iter()
        .filter_map(|path| Some(path.parent()?.into()))
        .collect();
    paths.retain(|path| {
        !parents.contains(path)
            || [&now, &inventory]
                .iter()
                .any(|side| side.get(path).is_some_and(|stamp| !stamp.is_dir()))
    });
    Ok((paths, inventory))
}

/// Calls a worktree clean only if its paths, sizes and change times are those of its inventory.
pub fn inspect_by_listing(checkout: &Checkout, cx: &Context) -> Result<Work> {
    if !fs::exists(&checkout.path) {
        return Ok(Work::default());
    }
    let files = changed(checkout, cx)?
        .0
        .iter()
        .map(|path| path.to_string_lossy().into())
        .collect();
    Ok(Work {
        unsaved: Unsaved {
            files,
            ..Unsaved::default()
        },
        ..Work::default()
    })
}

fn write_diff(
    checkout: &Checkout,
    placed: &[PathBuf],
    out: &mut dyn Write,
    cx: &Context,
) -> Result<Vec<LargeFile>> {
    let (mut paths, inventory) = changed(checkout, cx)?;
    // Version control would ignore these, and a dotenv file among them names this worktree's databases.
    let placed: BTreeSet<&Path> = placed.iter().map(PathBuf::as_path).collect();
    paths.retain(|path| !fs::is_within(path, &placed));
    let were_files = |path: &&PathBuf| inventory.get(path).is_some_and(|stamp| !stamp.is_dir());
    let originals = originals(checkout, &inventory, paths.iter().filter(were_files), cx)?;
    let mut large = Vec::new();
    for path in &paths {
        let original = originals.join(path);
        let sides = [Stamp::of(&original), Stamp::of(&checkout.path.join(path))];
        if sides
            .iter()
            .flatten()
            .any(|stamp| stamp.is_file() && stamp.size > LargeFile::LIMIT)
        {
            let original = if were_files(&path) && original.is_file() {
                Original::File(original)
            } else {
                Original::Absent
            };
            large.push(LargeFile {
                path: path.clone(),
                original,
            });
        }
    }
    for file in &large {
        paths.remove(&file.path);
    }

    let scratch = fs::Scratch::new(cx)?;
    fs::copy_files(
        &originals,
        &scratch.path().join("a"),
        paths.iter().filter(were_files),
        &cx.silent(),
    )?;
    fs::copy_files(
        &checkout.path,
        &scratch.path().join("b"),
        paths.iter(),
        &cx.silent(),
    )?;
    changes::write_patch_between(&Git::new(scratch.path(), cx), "a", "b", out)?;
    Ok(large)
}

/// A folder that has these files as the worktree got them. Each is taken from the project when it is
/// first needed, if it is untouched there, and then outlasts an `apply` or an edit.
fn originals<'a>(
    checkout: &Checkout,
    inventory: &Listing,
    paths: impl Iterator<Item = &'a PathBuf>,
    cx: &Context,
) -> Result<PathBuf> {
    let dir = store::data_dir(&checkout.id, cx)?.join("originals");
    // What the project lacks, such as the output of setup, shows as new.
    let missing: Vec<_> = paths
        .filter(|path| !fs::exists(&dir.join(path)) && fs::exists(&checkout.project.join(path)))
        .collect();
    let staged = tempfile::tempdir_in(dir.parent().unwrap_or(&dir))?;
    fs::copy_files(
        &checkout.project,
        staged.path(),
        missing.iter().copied(),
        &cx.silent(),
    )?;
    let as_of = checkout.as_of.map_or(0, Stamp::nanos);
    for path in missing {
        // A restore takes the unchanged files from the project anew.
        let is_twin = |stamp: &Stamp| inventory.get(path).is_some_and(|own| own.is_copy_of(stamp));
        if !Stamp::of(&checkout.project.join(path))
            .is_some_and(|stamp| !stamp.is_dir() && (stamp.ctime <= as_of || is_twin(&stamp)))
        {
            return Err(err!(
                Conflict,
                "{} has changed both in the project and in the worktree",
                path.display()
            )
            .hint("Without version control there is no common version: compare the two by hand."));
        }
        fs::create_parent(&dir.join(path))?;
        fs::rename(staged.path().join(path), dir.join(path))?;
    }
    Ok(dir)
}
