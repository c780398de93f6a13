//! Spares: a tree and its index, made in advance and unknown to git.
//!
//! A spare has no git directory and pins nothing. Its index only says which blobs are on disk, and
//! a claim keeps just those that the wanted commit has too. It holds no filtered file, so no user
//! command ever runs for one.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::plan;
use super::registration::Site;
use crate::fs::{self, Stamp};
use crate::git::Config;
use crate::git::checkout::{Cone, Target, Tuned, Written};
use crate::model::Method;
use crate::provider::{Spare, Spares, Spec};
use crate::{Context, Result, store, text};

const ABANDONED_AFTER: Duration = Duration::from_secs(14 * 86_400);

/// What a spare was made from, and how it was left.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fingerprint {
    tree: String,
    attributes: String,
    incomplete: bool,
    dated: i64,
    /// Changes if the spare is copied, or if its index or top folder is touched.
    seal: String,
}

fn seal(dir: &Path) -> String {
    let stamps = ["tree", "index"].map(|name| Stamp::of(&dir.join(name)));
    text::short_hash(format!("{stamps:?}"))
}

/// `None` if the spare cannot be trusted. Its files were never synced, so that includes any restart.
fn read_fingerprint(dir: &Path) -> Option<Fingerprint> {
    let fingerprint: Fingerprint = store::read(&dir.join("spare.json")).ok()??;
    let made = SystemTime::UNIX_EPOCH + Duration::from_nanos(fingerprint.dated.try_into().ok()?);
    let since_boot =
        made.elapsed().ok()? < Duration::from_secs(sysinfo::System::uptime().ok()? + 3);
    (since_boot && fingerprint.seal == seal(dir)).then_some(fingerprint)
}

fn named(shelf: &Path, prefix: &str) -> Vec<PathBuf> {
    let mut paths = fs::children(shelf).unwrap_or_default();
    paths.retain(|path| {
        path.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    paths
}

fn spares_dir(site: &Site) -> PathBuf {
    site.shelf().join(format!("spares-{}", site.project_key()))
}

/// Puts a spare out of reach for deletion, so that no claim can get it half deleted.
fn set_aside(spare: &Path) {
    let _ = std::fs::rename(
        spare,
        spare.with_file_name(format!("dropped-{}", text::random_hex(6))),
    );
}

/// Where the spare that this worktree claimed is, with the includes that are still in it.
pub fn claimed(site: &Site) -> PathBuf {
    spares_dir(site).join(format!("claimed-{}", site.checkout.id))
}

/// Moves a spare into the empty worktree and brings it to `commit`. Also returns its folder.
pub fn claim(
    site: &Site,
    tuned: &Tuned,
    commit: &str,
    target: &Target,
) -> Result<Option<(Written, PathBuf)>> {
    let dir = claimed(site);
    // Whoever's rename succeeds has it.
    if !named(&spares_dir(site), "ready-")
        .iter()
        .any(|spare| std::fs::rename(spare, &dir).is_ok())
    {
        return Ok(None);
    }
    site.cx.step("spare claimed");
    // A new folder in the real place shows the umask, owner and group that a cold create would give.
    let traits = |dir: &Path| {
        dir.metadata()
            .ok()
            .map(|dir| (dir.mode(), dir.uid(), dir.gid()))
    };
    let tree = dir.join("tree");
    let Some(fingerprint) = read_fingerprint(&dir).filter(|_| traits(&tree) == traits(target.dir))
    else {
        set_aside(&dir);
        return Ok(None);
    };
    fs::rename(target.dir.join(".git"), tree.join(".git"))?;
    if let Err(error) = fs::rename(&tree, target.dir) {
        fs::rename(tree.join(".git"), target.dir.join(".git"))?;
        tracing::debug!("cannot move the spare: {error}");
        set_aside(&dir);
        return Ok(None);
    }
    site.cx.step("spare moved");
    if fs::rename(dir.join("index"), target.index).is_err() {
        fs_err::copy(dir.join("index"), target.index)?;
    }

    let Fingerprint {
        incomplete, dated, ..
    } = fingerprint;
    let is_current = tuned.tree_of(commit) == Some(fingerprint.tree)
        && tuned.fingerprint() == fingerprint.attributes;
    let incomplete = if is_current {
        Some(incomplete)
    } else {
        tuned
            .write(commit, target)?
            .map(|written| written.incomplete)
    };
    match incomplete {
        Some(incomplete) => Ok(Some((
            Written {
                method: Method::Spare,
                incomplete,
                dated,
            },
            dir,
        ))),
        None => site.clear().map(|()| set_aside(&dir)).map(|()| None),
    }
}

pub struct Shelf;

impl Spares for Shelf {
    fn ready(&self, spec: &Spec, cx: &Context) -> Vec<PathBuf> {
        Site::of(&spec.checkout, cx)
            .map(|site| named(&spares_dir(&site), "ready-"))
            .unwrap_or_default()
    }

    fn prepare(
        &self,
        spec: &Spec,
        stock: &dyn Fn(&Spare) -> Result<()>,
        cx: &Context,
    ) -> Result<bool> {
        let site = Site::of(&spec.checkout, cx)?;
        let tuned = Tuned::new(
            &site.layout,
            &Config::read(&site.main())?,
            Cone::default(),
            cx,
        )
        .filter(|_| spec.settings.sparse_paths.is_empty());
        let (Some(tuned), Some(commit)) = (tuned, plan::default_start(&site, spec, false)?) else {
            return Ok(false);
        };
        let (id, proofs) = (text::random_hex(6), site.store()?.dir().join("proofs"));
        let dir = spares_dir(&site).join(format!("building-{id}"));
        let build = || -> Result<bool> {
            let (files, index) = (dir.join("tree"), dir.join("index"));
            fs::create_dir_all(&files)?;
            let written = tuned.write(
                &commit,
                &Target {
                    dir: &files,
                    index: &index,
                    proofs: &proofs,
                },
            )?;
            let (
                Some(Written {
                    incomplete, dated, ..
                }),
                Some(tree),
            ) = (written, tuned.tree_of(&commit))
            else {
                return Ok(false);
            };
            stock(&Spare {
                dir: dir.clone(),
                sources_dated: SystemTime::UNIX_EPOCH + Duration::from_nanos(dated as u64),
            })?;
            // So that a claim finds them remembered.
            super::tracked::files(&site, &commit, crate::wiring::search::is_wirable_if_tracked)?;
            let fingerprint = Fingerprint {
                tree,
                attributes: tuned.fingerprint(),
                incomplete,
                dated,
                seal: seal(&dir),
            };
            store::write(&dir.join("spare.json"), &fingerprint)?;
            cx.step("spare built");
            fs::rename(&dir, spares_dir(&site).join(format!("ready-{id}")))?;
            Ok(true)
        };
        let built = build();
        fs::remove(&dir)?;
        built
    }

    fn release(&self, claimed: &Path) {
        set_aside(claimed);
    }

    fn sweep(&self, spec: &Spec, keep: usize, cx: &Context) -> Result<()> {
        let Ok(site) = Site::of(&spec.checkout, cx) else {
            return Ok(());
        };
        // Nobody claims those of format 1, or of a project that has moved since.
        let shelf = spares_dir(&site);
        for other in site
            .shelves()
            .iter()
            .flat_map(|shelf| named(shelf, "spares"))
        {
            if other.ends_with("spares")
                || (other != shelf && !fs::touched_within(&other, ABANDONED_AFTER))
            {
                fs::remove(&other)?;
            }
        }
        let (trusted, untrusted): (Vec<_>, Vec<_>) = named(&shelf, "ready-")
            .into_iter()
            .partition(|dir| read_fingerprint(dir).is_some());
        trusted
            .iter()
            .skip(keep)
            .chain(&untrusted)
            .for_each(|spare| set_aside(spare));
        [named(&shelf, "dropped-"), named(&shelf, "building-")]
            .iter()
            .flatten()
            .try_for_each(|dir| fs::remove(dir))?;
        fs::remove_if_empty(&shelf);
        Ok(())
    }
}
