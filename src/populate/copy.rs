//! Copies includes into a worktree, or takes them from a spare that already has them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Includes, dotenv, virtualenv};
use crate::error::err;
use crate::fs::{self, Listing, Stamp};
use crate::text::short_hash;
use crate::{Context, Result};

/// A smaller folder is copied in less time than a claim would save.
const WORTH_STOCKING: usize = 500;

pub struct Copier<'a> {
    pub includes: &'a Includes<'a>,
    pub from: &'a Path,
    pub to: &'a Path,
    pub sources_dated: SystemTime,
    pub stock: Option<&'a Path>,
    /// Variables whose values in a dotenv file belong to the main checkout.
    pub withheld: &'a BTreeSet<String>,
    pub cx: &'a Context,
}

impl Copier<'_> {
    /// Nothing that is there already is replaced. Returns the topmost paths that it added.
    pub fn copy(&self, roots: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let (mut placed, mut undated) = (Vec::new(), Vec::new());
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
            placed.extend(self.copy_root(root, &mut undated).map_err(failed)?);
        }
        self.copy_entries(&Listing::sorted(undated), 0)
            .map_err(|error| error.during("cannot copy an include"))?;
        Ok(placed)
    }

    fn copy_entries(&self, entries: &Listing, backdate: i64) -> Result<()> {
        fs::copy_entries(self.from, self.to, entries, backdate, self.cx)?;
        virtualenv::repoint_all(self.from, self.to, entries)
    }

    /// Entries that keep their times are only added to `undated`, for one parallel copy of them all.
    fn copy_root(&self, root: &Path, undated: &mut Vec<(PathBuf, Stamp)>) -> Result<Vec<PathBuf>> {
        let (source, target) = (self.from.join(root), self.to.join(root));
        let is_there = fs::exists(&target);
        if is_there && !(fs::is_real_dir(&target) && fs::is_real_dir(&source)) {
            if target.is_symlink() != source.is_symlink() || fs::is_real_dir(&source) {
                self.cx.warn(format!(
                    "{} is not included: the worktree has something else there",
                    root.display()
                ));
            }
            return Ok(Vec::new());
        }
        self.make_parents(root)?;
        let withheld = dotenv::governed(self.from, root, self.withheld, self.cx)?;
        if !withheld.is_empty() && source.is_file() {
            return dotenv::copy_without(&source, &target, withheld.keys())
                .map(|()| vec![root.into()]);
        }
        let whole = self.includes.list(root)?;
        let backdate = backdate(self.from, root, &whole, self.sources_dated);
        let (placed, missing) = if is_there {
            let missing = whole.absent_from(self.to);
            (missing.topmost(), missing)
        } else if let Some(rest) = self.take_from_stock(root, &whole, backdate)? {
            fs::copy_entries(self.from, self.to, &rest, backdate, self.cx)?;
            return virtualenv::repoint_all(self.from, self.to, &whole).map(|()| vec![root.into()]);
        } else {
            (vec![root.into()], whole)
        };
        match backdate {
            0 => undated.extend(missing.0),
            _ => self.copy_entries(&missing, backdate)?,
        }
        Ok(placed)
    }

    /// With the modes of the originals: a private folder must not become a public one.
    fn make_parents(&self, root: &Path) -> Result<()> {
        let missing: Vec<&Path> = root
            .ancestors()
            .skip(1)
            .take_while(|dir| !fs::exists(&self.to.join(dir)))
            .collect();
        missing.into_iter().rev().try_for_each(|dir| {
            fs::create_private_dir(&self.to.join(dir))?;
            fs::set_mode(
                &self.to.join(dir),
                Stamp::of(&fs::resolve(&self.from.join(dir)))
                    .unwrap_or_default()
                    .mode
                    | 0o700,
            )
        })
    }

    /// Moves a stocked copy into place and deletes what has changed since. Returns what is left to copy.
    fn take_from_stock(
        &self,
        root: &Path,
        whole: &Listing,
        wanted_backdate: i64,
    ) -> Result<Option<Listing>> {
        let Some(shelf) = self.stock.map(|stock| shelf(stock, root)) else {
            return Ok(None);
        };
        let stocked = Listing::load(&shelf.with_extension("listing"));
        let stocked = stocked.filter(|stocked| {
            backdate(self.from, root, stocked, self.sources_dated) == wanted_backdate
        });
        let Some(stocked) =
            stocked.filter(|_| std::fs::rename(shelf.join(root), self.to.join(root)).is_ok())
        else {
            return Ok(None);
        };
        for (path, stamp) in stocked.unlike(whole).0.iter().rev() {
            if !(stamp.is_dir() && whole.get(path).is_some_and(Stamp::is_dir)) {
                fs::remove(&self.to.join(path))?;
            }
        }
        Ok(Some(whole.unlike(&stocked)))
    }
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
    newest.filter(|_| !is_installed).map_or(0, |newest| {
        (newest - Stamp::nanos(sources_dated) + Stamp::SECOND).max(0)
    })
}

fn shelf(stock: &Path, root: &Path) -> PathBuf {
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
        let (listing, shelf) = (includes.list(&root)?, shelf(spare, &root));
        if listing.0.len() >= WORTH_STOCKING {
            listing.settle();
            fs::create_parent(&shelf.join(&root))?;
            fs::copy_entries(
                project,
                &shelf,
                &listing,
                backdate(project, &root, &listing, sources_dated),
                cx,
            )?;
            listing.save(&shelf.with_extension("listing"))?;
        }
    }
    Ok(())
}
