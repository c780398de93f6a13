//! Copies includes into a worktree, or takes them from a spare that already has them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Includes, links};
use crate::sys::fs::{self, Listing, Stamp, USER_FILE_LIMIT};
use crate::text::short_hash;
use crate::wiring::files::read_dotenv;
use crate::wiring::search;
use crate::{Context, Result, err, virtualenv};

/// A smaller folder is copied in less time than a claim would save.
const WORTH_STOCKING: usize = 500;

pub struct Copier<'a> {
    pub includes: &'a Includes<'a>,
    pub from: &'a Path,
    pub to: &'a Path,
    pub sources_dated: SystemTime,
    pub stock: Option<&'a Path>,

    pub cx: &'a Context,
}

/// What has been included.
#[derive(Default)]
pub struct Copied {
    /// The topmost paths that were added, or will be once those `to_wire` are.
    pub placed: Vec<PathBuf>,
    /// The dotenv and configuration files. They are not copied as they are, which would name the main
    /// checkout's databases for a moment.
    pub to_wire: Vec<PathBuf>,
    /// Links from one of those to another.
    pub aliases: Vec<PathBuf>,
    /// Other files that could hold an application's settings.
    pub to_audit: Vec<PathBuf>,
}

impl Copier<'_> {
    /// Copies these includes into the worktree. Nothing that is there already is replaced.
    pub fn copy(&self, roots: &[PathBuf]) -> Result<Copied> {
        let mut copied = Copied::default();
        let mut undated = Vec::new();
        for root in roots {
            let failed =
                |error: crate::Error| error.during(format!("cannot include {}", root.display()));
            if let Some(obstacle) = fs::obstacle(self.to, root) {
                return Err(failed(err!(
                    PathInUse,
                    "the branch has a file or a link at {}",
                    obstacle.display()
                ))
                .hint(
                    "Nothing is written through a link. Change the patterns, or start from another base.",
                ));
            }
            self.copy_root(root, &mut undated, &mut copied)
                .map_err(failed)?;
        }
        self.copy_entries(&Listing::sorted(undated), 0)
            .map_err(|error| error.during("cannot copy an include"))?;
        self.link_aliases(&mut copied)?;
        Ok(copied)
    }

    /// A link to another dotenv file of the worktree stays a link. Any other is replaced by what it
    /// leads to, which can then be wired.
    fn link_aliases(&self, copied: &mut Copied) -> Result<()> {
        let all: BTreeSet<PathBuf> = copied.to_wire.drain(..).collect();
        for path in &all {
            let source = self.from.join(path);
            let target = fs::resolve(&source);
            let is_an_alias = source.is_symlink()
                && target.strip_prefix(self.from).is_ok_and(|inside| {
                    search::is_wirable(inside)
                        && (all.contains(inside) || self.to.join(inside).is_file())
                });
            if is_an_alias {
                let link = source.read_link()?;
                let aimed = links::aimed_for(self.from, self.to, path, &link).unwrap_or(link);
                fs::symlink(&aimed, &self.to.join(path))?;
                copied.aliases.push(path.clone());
            } else {
                copied.to_wire.push(path.clone());
            }
        }
        Ok(())
    }

    fn copy_entries(&self, entries: &Listing, backdate: i64) -> Result<()> {
        fs::copy_entries(self.from, self.to, entries, backdate, self.cx)?;
        self.repoint(entries)
    }

    /// Makes what names the main checkout's folders name the worktree's.
    fn repoint(&self, entries: &Listing) -> Result<()> {
        virtualenv::repoint_all(self.from, self.to, entries)?;
        links::aim_all(self.from, self.to, entries)
    }

    /// Entries that keep their times are only added to `undated`, for one parallel copy of them all.
    fn copy_root(
        &self,
        root: &Path,
        undated: &mut Vec<(PathBuf, Stamp)>,
        copied: &mut Copied,
    ) -> Result<()> {
        let source = self.from.join(root);
        let target = self.to.join(root);
        let is_there = fs::exists(&target);
        if is_there && !(fs::is_real_dir(&target) && fs::is_real_dir(&source)) {
            if target.is_symlink() != source.is_symlink() || fs::is_real_dir(&source) {
                self.cx.warn(format!(
                    "{} is not included: the worktree has something else there",
                    root.display()
                ));
            }
            return Ok(());
        }
        self.make_parents(root)?;
        let mut whole = self.includes.list(root)?;
        // Taken from the whole include, so that what is added to a folder later fits with the rest.
        let backdate = backdate(self.from, root, &whole, self.sources_dated);
        if is_there {
            whole = whole.absent_from(self.to);
        }
        copied.placed.extend(whole.topmost());
        copied.to_wire.extend(take_wirable(self.from, &mut whole));
        if whole.0.len() < WORTH_STOCKING {
            let files = whole
                .0
                .iter()
                .filter(|(path, stamp)| stamp.is_file() && search::may_hold_settings(path));
            copied.to_audit.extend(files.map(|(path, _)| path.clone()));
        }

        if !is_there && let Some(rest) = self.take_from_stock(root, &whole, backdate)? {
            fs::copy_entries(self.from, self.to, &rest, backdate, self.cx)?;
            return self.repoint(&whole);
        }
        if backdate == 0 {
            undated.extend(whole.0);
            return Ok(());
        }
        self.copy_entries(&whole, backdate)
    }

    /// Makes the missing folders above an include. They get the modes of the originals: a private
    /// folder must not become a public one.
    fn make_parents(&self, root: &Path) -> Result<()> {
        let missing: Vec<&Path> = root
            .ancestors()
            .skip(1)
            .take_while(|dir| !fs::exists(&self.to.join(dir)))
            .collect();
        for dir in missing.into_iter().rev() {
            let target = self.to.join(dir);
            fs::create_private_dir(&target)?;
            let original = Stamp::of(&fs::resolve(&self.from.join(dir))).unwrap_or_default();
            fs::set_mode(&target, original.mode | 0o700)?;
        }
        Ok(())
    }

    /// Moves a stocked copy into place and deletes what has changed since. Returns what is left to copy.
    fn take_from_stock(
        &self,
        root: &Path,
        whole: &Listing,
        wanted_backdate: i64,
    ) -> Result<Option<Listing>> {
        let Some(stocked_in) = self.stock.map(|stock| folder_for(stock, root)) else {
            return Ok(None);
        };
        let Some(stocked) = Listing::load(&stocked_in.with_extension("listing")) else {
            return Ok(None);
        };
        let has_right_times =
            backdate(self.from, root, &stocked, self.sources_dated) == wanted_backdate;
        if !has_right_times || std::fs::rename(stocked_in.join(root), self.to.join(root)).is_err() {
            return Ok(None);
        }
        for (path, stamp) in stocked.unlike(whole).0.iter().rev() {
            if !(stamp.is_dir() && whole.get(path).is_some_and(Stamp::is_dir)) {
                fs::remove(&self.to.join(path))?;
            }
        }
        Ok(Some(whole.unlike(&stocked)))
    }
}

/// Takes the dotenv and configuration files out of a listing, and returns them.
fn take_wirable(project: &Path, listing: &mut Listing) -> Vec<PathBuf> {
    let is_installed = |dir: &Path| project.join(dir).join(virtualenv::MARKER).exists();
    let is_wirable = |(path, stamp): &mut (PathBuf, Stamp)| {
        // A dotenv file past the limit is refused when it is read. A large `sky.env` is none.
        let fits = || stamp.size <= USER_FILE_LIMIT || read_dotenv(&project.join(&*path)).is_err();
        !stamp.is_dir()
            && search::is_wirable(path)
            && fits()
            && !path.ancestors().skip(1).any(is_installed)
            && project.join(&*path).is_file()
    };
    listing
        .0
        .extract_if(.., is_wirable)
        .map(|(path, _)| path)
        .collect()
}

/// How far back to move all times below `root`, so that no build in it passes for newer than the
/// sources. One constant keeps their order, and with it the dependencies that are built already.
fn backdate(project: &Path, root: &Path, listing: &Listing, sources_dated: SystemTime) -> i64 {
    let is_installed = root.ancestors().any(|dir| {
        dir.ends_with("node_modules") || project.join(dir).join(virtualenv::MARKER).exists()
    });
    let newest = listing
        .0
        .iter()
        .filter(|(_, stamp)| stamp.is_file())
        .map(|(_, stamp)| stamp.mtime)
        .max();
    match newest {
        Some(newest) if !is_installed => {
            (newest - Stamp::nanos(sources_dated) + Stamp::SECOND).max(0)
        }
        _ => 0,
    }
}

/// The folder of a spare that holds its copy of one include.
fn folder_for(stock: &Path, root: &Path) -> PathBuf {
    stock.join("includes").join(short_hash(fs::bytes_of(root)))
}

/// Copies the large included folders into a spare, each with the listing that it was copied from.
pub fn stock(
    includes: &Includes,
    project: &Path,
    spare: &Path,
    sources_dated: SystemTime,
    cx: &Context,
) -> Result<()> {
    for root in includes.find()? {
        let stocked_in = folder_for(spare, &root);
        let mut listing = includes.list(&root)?;
        take_wirable(project, &mut listing);
        if listing.0.len() >= WORTH_STOCKING {
            listing.settle();
            fs::create_parent(&stocked_in.join(&root))?;
            fs::copy_entries(
                project,
                &stocked_in,
                &listing,
                backdate(project, &root, &listing, sources_dated),
                cx,
            )?;
            listing.save(&stocked_in.with_extension("listing"))?;
        }
    }
    Ok(())
}
