//! For a directory under no known version control: what changed since it became ready.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::err;
use crate::fs::{self, Listing, Stamp};
use crate::git::{Git, changes};
use crate::model::{Checkout, Unsaved, Work};
use crate::{Context, Result, store};

fn file(checkout: &Checkout, cx: &Context) -> Result<PathBuf> {
    Ok(store::data_dir(&checkout.id, cx)?.join("listing"))
}

pub fn current(checkout: &Checkout) -> Result<Listing> {
    Listing::take(&checkout.path, Path::new(""), |entry| {
        !fs::METADATA.iter().any(|name| entry.path == Path::new(name))
    })
}

/// What was in a directory before the create call may be anyone's work, so such a one is not sealed.
pub fn seal(checkout: &Checkout, cx: &Context) -> Result<()> {
    let file = file(checkout, cx)?;
    if !checkout.fresh || fs::exists(&file) {
        return Ok(());
    }
    let listing = current(checkout)?;
    listing.save(&file)?;
    listing.settle();
    Ok(())
}

pub fn sealed(checkout: &Checkout, cx: &Context) -> Option<Listing> {
    Listing::load(&file(checkout, cx).ok()?)
}

/// Lets ramet write one file of a sealed worktree, which is no more unsaved work for that.
pub fn write_under_seal(
    checkout: &Checkout,
    path: &Path,
    write: impl FnOnce(&Path) -> Result<()>,
    cx: &Context,
) -> Result<()> {
    let (full, file) = (checkout.path.join(path), file(checkout, cx)?);
    let sealed = Listing::load(&file).filter(|sealed| sealed.get(path) == Stamp::of(&full).as_ref());
    write(&full)?;
    let Some((Listing(mut entries), sealed_at)) = sealed.zip(Stamp::of(&file)) else { return Ok(()) };
    entries.retain(|(other, _)| other != path);
    entries.extend(Stamp::of(&full).map(|stamp| (path.into(), stamp)));
    let listing = Listing::sorted(entries);
    listing.save(&file)?;
    listing.settle();
    Ok(fs::set_mtime(&std::fs::File::open(&file)?, sealed_at.mtime)?)
}

/// The files that are new, changed or gone. Adding or removing an empty folder counts too.
fn changed(checkout: &Checkout, cx: &Context) -> Result<(BTreeSet<PathBuf>, Listing)> {
    let why = if checkout.fresh { "it never became ready" } else { "it existed before ramet's create call" };
    let sealed = sealed(checkout, cx)
        .ok_or_else(|| err!(Io, "{why}, and no version control or status hook speaks for it"))?;
    let now = current(checkout)?;
    let mut paths: BTreeSet<PathBuf> = [now.unlike(&sealed), sealed.unlike(&now)]
        .into_iter()
        .flat_map(|listing| listing.0)
        .map(|(path, _)| path)
        .collect();
    let parents: BTreeSet<PathBuf> = paths.iter().filter_map(|path| Some(path.parent()?.into())).collect();
    paths.retain(|path| {
        !parents.contains(path)
            || [&now, &sealed].iter().any(|side| side.get(path).is_some_and(|stamp| !stamp.is_dir()))
    });
    Ok((paths, sealed))
}

/// Calls a worktree clean only if its paths, sizes and change times are as they were at the seal.
pub fn inspect_by_listing(checkout: &Checkout, cx: &Context) -> Result<Work> {
    if !fs::exists(&checkout.path) {
        return Ok(Work::default());
    }
    let files = changed(checkout, cx)?.0.iter().map(|path| path.to_string_lossy().into()).collect();
    Ok(Work { unsaved: Unsaved { files, ..Unsaved::default() }, ..Work::default() })
}

pub fn write_diff(checkout: &Checkout, placed: &[PathBuf], out: &mut dyn Write, cx: &Context) -> Result<()> {
    let (mut paths, sealed) = changed(checkout, cx)?;
    // Version control would ignore these, and a dotenv file among them names this worktree's databases.
    let placed: BTreeSet<&Path> = placed.iter().map(PathBuf::as_path).collect();
    paths.retain(|path| !path.ancestors().any(|dir| placed.contains(dir)));
    let were_files = |path: &&PathBuf| sealed.get(path).is_some_and(|stamp| !stamp.is_dir());
    let originals = originals(checkout, paths.iter().filter(were_files), cx)?;
    let scratch = fs::scratch_dir()?;
    fs::copy_files(&originals, &scratch.path().join("a"), paths.iter().filter(were_files), &cx.silent())?;
    fs::copy_files(&checkout.path, &scratch.path().join("b"), paths.iter(), &cx.silent())?;
    changes::write_patch_between(&Git::new(scratch.path(), cx), "a", "b", out)
}

/// A folder that has these files as the worktree got them. Each is taken from the project when it is
/// first needed, if it is untouched there, and then outlasts an `apply` or an edit.
fn originals<'a>(
    checkout: &Checkout,
    paths: impl Iterator<Item = &'a PathBuf>,
    cx: &Context,
) -> Result<PathBuf> {
    let dir = store::data_dir(&checkout.id, cx)?.join("originals");
    let missing: Vec<_> = paths.filter(|path| !fs::exists(&dir.join(path))).collect();
    let staged = tempfile::tempdir_in(dir.parent().unwrap_or(&dir))?;
    fs::copy_files(&checkout.project, staged.path(), missing.iter().copied(), &cx.silent())?;
    let as_of = checkout.as_of.map_or(0, Stamp::nanos);
    for path in missing {
        if Stamp::of(&checkout.project.join(path)).is_none_or(|stamp| stamp.is_dir() || stamp.ctime > as_of) {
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
