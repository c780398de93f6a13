//! Spares: a tree and its index, made in advance and unknown to git.
//!
//! A spare has no git directory and pins nothing. Its index only says which blobs are on disk, and
//! a claim keeps just those that the wanted commit has too. It holds no filtered file, so no user
//! command ever runs for one.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::registration::Registration;
use super::{plan, tripwire};
use crate::provider::git::repo::Config;
use crate::provider::git::repo::checkout::{Cone, Target, Tuned, Written};
use crate::provider::{Spare, SpareStorage, Spec};
use crate::sys::fs::{self, Stamp};
use crate::{Context, Method, Result, store, text};

const ABANDONED_AFTER: Duration = Duration::from_secs(14 * 86_400);

/// What a spare was made from, and how it was left.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fingerprint {
    tree: String,
    /// The random name of the folder that has its files.
    folder: String,
    attributes: String,
    incomplete: bool,
    dated: i64,
    /// Changes if the spare is copied, or if its index or top folder is touched.
    #[serde(rename = "seal")]
    stamps: String,
}

/// A digest of the stamps of a spare's top folder and index.
fn stamps_of(dir: &Path, folder: &str) -> String {
    let stamps = [folder, "index"].map(|name| Stamp::of(&dir.join(name)));
    text::short_hash(format!("{stamps:?}"))
}

/// `None` if the spare cannot be trusted. Its files were never synced, so that includes any restart.
fn read_fingerprint(dir: &Path) -> Option<Fingerprint> {
    let fingerprint: Fingerprint = store::read(&dir.join("spare.json")).ok()??;
    let made = SystemTime::UNIX_EPOCH + Duration::from_nanos(fingerprint.dated.try_into().ok()?);
    let since_boot =
        made.elapsed().ok()? < Duration::from_secs(sysinfo::System::uptime().ok()? + 3);
    (since_boot && fingerprint.stamps == stamps_of(dir, &fingerprint.folder)).then_some(fingerprint)
}

/// The entries of a folder whose names have this start.
fn named(holder: &Path, prefix: &str) -> Vec<PathBuf> {
    let mut paths = fs::children(holder).unwrap_or_default();
    paths.retain(|path| {
        path.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    paths
}

/// Puts a spare out of reach for deletion, so that no claim can get it half deleted.
fn set_aside(spare: &Path) {
    let _ = std::fs::rename(
        spare,
        spare.with_file_name(format!("dropped-{}", text::random_hex(6))),
    );
}

/// Moves a spare into the empty worktree and brings it to `commit`. Also returns its folder.
pub fn claim(
    registration: &Registration,
    tuned: &Tuned,
    commit: &str,
    target: &Target,
) -> Result<Option<(Written, PathBuf)>> {
    let dir = registration.claimed_spare();
    // Whoever's rename succeeds has it.
    if !named(&registration.spares_dir(), "ready-")
        .iter()
        .any(|spare| std::fs::rename(spare, &dir).is_ok())
    {
        return Ok(None);
    }
    registration.cx.step("spare claimed");
    // A new folder in the real place shows the umask, owner and group that a cold create would give.
    let traits = |dir: &Path| {
        dir.metadata()
            .ok()
            .map(|dir| (dir.mode(), dir.uid(), dir.gid()))
    };
    let is_usable = |fingerprint: &Fingerprint| {
        traits(&dir.join(&fingerprint.folder)) == traits(target.dir) && tripwire::is_intact(&dir)
    };
    let Some(fingerprint) = read_fingerprint(&dir).filter(is_usable) else {
        set_aside(&dir);
        return Ok(None);
    };
    let tree = dir.join(&fingerprint.folder);
    fs::rename(target.dir.join(".git"), tree.join(".git"))?;
    if let Err(error) = fs::rename(&tree, target.dir) {
        fs::rename(tree.join(".git"), target.dir.join(".git"))?;
        tracing::debug!("cannot move the spare: {error}");
        set_aside(&dir);
        return Ok(None);
    }
    registration.cx.step("spare moved");
    if fs::rename(dir.join("index"), target.index).is_err() {
        fs_err::copy(dir.join("index"), target.index)?;
    }

    let is_current = tuned.tree_of(commit) == Some(fingerprint.tree)
        && tuned.fingerprint() == fingerprint.attributes;
    let mut written = Written {
        method: Method::Spare,
        incomplete: fingerprint.incomplete,
        dated: fingerprint.dated,
    };
    if !is_current {
        let Some(updated) = tuned.write(commit, target)? else {
            registration.clear()?;
            set_aside(&dir);
            return Ok(None);
        };
        written.incomplete = updated.incomplete;
    }
    Ok(Some((written, dir)))
}

/// Writes a spare of `commit` into `dir`. Returns false if git would have to write its files.
fn fill(
    registration: &Registration,
    tuned: &Tuned,
    commit: &str,
    dir: &Path,
    stock: &dyn Fn(&Spare) -> Result<()>,
) -> Result<bool> {
    let folder = format!("tree-{}", text::random_hex(4));
    let target = Target {
        dir: &dir.join(&folder),
        index: &dir.join("index"),
        proofs: &registration.store()?.dir().join("proofs"),
    };
    fs::create_dir_all(target.dir)?;
    let (Some(written), Some(tree)) = (tuned.write(commit, &target)?, tuned.tree_of(commit)) else {
        return Ok(false);
    };
    stock(&Spare {
        dir: dir.into(),
        sources_dated: written.sources_dated(),
    })?;
    // Listed now, so that a claim finds them remembered.
    super::tracked::files(
        registration,
        commit,
        crate::wiring::search::is_wirable_if_tracked,
    )?;
    let fingerprint = Fingerprint {
        tree,
        attributes: tuned.fingerprint(),
        incomplete: written.incomplete,
        dated: written.dated,
        stamps: stamps_of(dir, &folder),
        folder,
    };
    store::write(&dir.join("spare.json"), &fingerprint)?;
    tripwire::set(dir)?;
    registration.cx.step("spare built");
    Ok(true)
}

pub struct GitSpares;

impl SpareStorage for GitSpares {
    fn ready(&self, spec: &Spec, cx: &Context) -> Vec<PathBuf> {
        Registration::of(&spec.checkout, cx)
            .map(|registration| named(&registration.spares_dir(), "ready-"))
            .unwrap_or_default()
    }

    fn build(
        &self,
        spec: &Spec,
        stock: &dyn Fn(&Spare) -> Result<()>,
        cx: &Context,
    ) -> Result<bool> {
        let registration = Registration::of(&spec.checkout, cx)?;
        let config = Config::read(&registration.main())?;
        let tuned = Tuned::new(&registration.layout, &config, Cone::default(), cx);
        let commit = plan::default_start(&registration, spec, false)?;
        let is_whole = spec.settings.sparse_paths.is_empty();
        let (Some(tuned), Some(commit), true) = (tuned, commit, is_whole) else {
            return Ok(false);
        };
        let id = text::random_hex(6);
        let building = registration.spares_dir().join(format!("building-{id}"));
        let ready = registration.spares_dir().join(format!("ready-{id}"));
        let built = fill(&registration, &tuned, &commit, &building, stock).and_then(|is_filled| {
            if is_filled {
                fs::rename(&building, &ready)?;
            }
            Ok(is_filled)
        });
        fs::remove(&building)?;
        built
    }

    fn release(&self, claimed: &Path) {
        set_aside(claimed);
    }

    fn sweep(&self, spec: &Spec, keep: usize, cx: &Context) -> Result<()> {
        let Ok(registration) = Registration::of(&spec.checkout, cx) else {
            return Ok(());
        };
        // Nobody claims those of format 1, or of a project that has moved since.
        let holder = registration.spares_dir();
        for other in registration
            .holding_dirs()
            .iter()
            .flat_map(|holder| named(holder, "spares"))
        {
            if other.ends_with("spares")
                || (other != holder && !fs::touched_within(&other, ABANDONED_AFTER))
            {
                fs::remove(&other)?;
            }
        }
        let (trusted, untrusted): (Vec<_>, Vec<_>) = named(&holder, "ready-")
            .into_iter()
            .partition(|dir| read_fingerprint(dir).is_some());
        trusted
            .iter()
            .skip(keep)
            .chain(&untrusted)
            .for_each(|spare| set_aside(spare));
        [named(&holder, "dropped-"), named(&holder, "building-")]
            .iter()
            .flatten()
            .try_for_each(|dir| fs::remove(dir))?;
        fs::remove_if_empty(&holder);
        Ok(())
    }
}
