//! The trash for worktrees that ramet may not move: a copy of what changed since the inventory,
//! laid over a new worktree from the same provider.

mod brought;
mod git_state;
mod given;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub use self::brought::{keep_commits, keeping_brought_work};
use super::spec::Spec;
use super::trash::{TrashEntry, TrashStorage};
use super::{Disposable, Provider, beside, inventory};
use crate::provider::git::repo::pins::Pins;
use crate::provider::git::repo::{
    Git, Layout, NestedWorktrees, nested_repositories, submodule_links, vcs_at,
};
use crate::sys::fs::{self, Listing};
use crate::{Checkout, Context, Result, Vcs, err, store};

pub struct SavedCopy;

/// The files of one trash entry, in ramet's state folder.
struct Places {
    dir: PathBuf,
    files: PathBuf,
    /// The ignored files that the create hook had given.
    given: PathBuf,
    /// What a new checkout has too much, such as what the user had deleted.
    deleted: PathBuf,
    git_dir: PathBuf,
    /// Exists if HEAD was on no branch.
    detached: PathBuf,
    /// Names the branch that HEAD was on, if that was not the one which the hook gave.
    switched_to: PathBuf,
    /// Names the repository that holds the pins.
    pinned_in: PathBuf,
    /// Exists if all files were saved, since the create hook may not give the same ones again.
    whole: PathBuf,
    /// Where a remove hook may move the tree, for deletion in the background.
    scrap: PathBuf,
    /// Its time is when the saving of the files began.
    began: PathBuf,
}

impl Places {
    fn of(saved: &TrashEntry, cx: &Context) -> Result<Self> {
        let dir = store::data_dir(saved.id, cx)?;
        Ok(Self {
            files: dir.join("files"),
            given: dir.join("given"),
            deleted: dir.join("deleted"),
            git_dir: dir.join("git"),
            detached: dir.join("detached"),
            switched_to: dir.join("switched-to"),
            pinned_in: dir.join("pinned-in"),
            whole: dir.join("whole"),
            scrap: dir.join("scrap"),
            began: dir.join("began"),
            dir,
        })
    }

    /// The worktrees that are nested in the worktree, or in its copy, at `tree`.
    fn nested<'a>(&'a self, tree: &'a Path) -> NestedWorktrees<'a> {
        NestedWorktrees {
            tree,
            notes: &self.dir,
        }
    }
}

impl TrashStorage for SavedCopy {
    /// A repeat only adds to the first save: the remove hook may have deleted some of it by then.
    fn save(&self, saved: &TrashEntry, cx: &Context) -> Result<()> {
        let checkout = saved.checkout;
        let places = Places::of(saved, cx)?;
        let layout = if fs::exists(&checkout.path) {
            Layout::at(&checkout.path)
        } else {
            Layout::registered(checkout)
        };
        if let Some(layout) = layout.filter(Layout::is_linked) {
            git_state::save(saved, &layout, &places, cx)?;
        }
        beside::reflogs::save(saved, cx)?;
        if fs::is_real_dir(&checkout.path) {
            save_files(saved, &places, cx)?;
        }
        flush_entry(saved, cx)
    }

    fn scrap(&self, saved: &TrashEntry, cx: &Context) -> Option<PathBuf> {
        let dir = Places::of(saved, cx).ok()?.scrap;
        let is_usable =
            fs::same_mount(&dir, &saved.checkout.path) && fs::create_private_dir(&dir).is_ok();
        is_usable.then(|| dir.join(crate::text::random_hex(4)))
    }

    fn slim(&self, saved: &TrashEntry, cx: &Context) -> Result<()> {
        let scrap = Places::of(saved, cx)?.scrap;
        super::refusals::require_unused(&scrap)?;
        save_late_writes(saved, cx)?;
        fs::remove(&scrap)
    }

    fn restore(
        &self,
        provider: &dyn Provider,
        saved: &TrashEntry,
        spec: &Spec,
        planned: &Checkout,
        cx: &Context,
    ) -> Result<Checkout> {
        let places = Places::of(saved, cx)?;
        save_late_writes(saved, cx)?;
        let branches = git_state::branches(&places, cx)?;
        let create = || Ok(provider.create(spec, planned, cx)?.checkout);
        let checkout = git_state::create_despite_branch(saved, &places, create, cx)?;
        let root = &checkout.path;
        if !checkout.fresh {
            return Err(err!(
                PathInUse,
                "the create hook gave {}, which was there before",
                root.display()
            )
            .hint(format!(
                "Restore with `--as NEW`. The saved files are in {}.",
                places.files.display()
            )));
        }
        let put_back = || put_back(provider, saved, &checkout, &places, &branches, cx);
        if provider.capabilities().runs_user_code {
            keeping_brought_work(provider, &checkout, saved.store, cx, put_back)?;
        } else {
            put_back()?;
        }
        if let Some(layout) = Layout::at(root).filter(Layout::is_linked) {
            submodule_links::relink(&layout.git_dir, root, cx)?;
        }
        places.nested(root).reconnect()?;
        beside::reflogs::restore(saved, &checkout, cx)?;
        if saved.had_directory && !fs::exists(&places.files) {
            cx.warn("its uncommitted files were lost with ramet's state folder; only its commits are back");
        }
        // The entry is deleted next.
        fs::flush_filesystem(root)?;
        Ok(Checkout {
            base: saved.checkout.base.clone(),
            stacked: saved.checkout.stacked,
            as_of: saved.checkout.as_of,
            ..checkout
        })
    }

    fn purge(&self, saved: &TrashEntry, cx: &Context) -> Result<()> {
        let places = Places::of(saved, cx)?;
        places.nested(&places.files).let_go()?;
        beside::reflogs::purge(saved, cx)?;
        let pinned_in = fs::read(&places.pinned_in)?.unwrap_or_default();
        let common = fs::path_from(&pinned_in);
        if common.is_dir() {
            Pins::new(&Git::new(common, cx), saved.id).unpin()?;
        }
        fs::remove(&store::data_dir(saved.id, cx)?)
    }

    fn disk_use(&self, saved: &TrashEntry, cx: &Context) -> u64 {
        store::data_dir(saved.id, cx).map_or(0, |dir| fs::disk_use(&dir))
    }
}

/// Gives a new checkout the saved commit and files. `branches` are as they were before it was made.
fn put_back(
    provider: &dyn Provider,
    saved: &TrashEntry,
    checkout: &Checkout,
    places: &Places,
    branches: &BTreeMap<String, String>,
    cx: &Context,
) -> Result<()> {
    let root = &checkout.path;
    let capabilities = provider.capabilities();
    if let Some(preparation) = capabilities.preparation {
        preparation.prepare(checkout, true, cx)?;
    }
    // Before unsaved work arrives, or the next removal would not take it for work.
    if !saved.unsaved.is_empty() || vcs_at(root).is_some() {
        capabilities.changes.mark_ready(checkout, cx)?;
    }
    if !fs::exists(&places.whole)
        && let (Some(layout), Some(head)) = (Layout::at(root), saved.head)
    {
        let git = Git::in_checkout(checkout, cx)?;
        git_state::restore(saved, head, &git, &layout, places, branches)?;
    }
    restore_files(saved, checkout, places, cx)?;
    given::restore(checkout, places, saved.store, cx)
}

/// Gets all of an entry onto the disk, before the originals go.
fn flush_entry(saved: &TrashEntry, cx: &Context) -> Result<()> {
    let dir = store::data_dir(saved.id, cx)?;
    let saved_files = Listing::take(&dir, Path::new(""), |entry| {
        entry.path != Path::new("scrap")
    })?;
    fs::flush_below(&dir, saved_files.paths())
}

/// Adds the files that were written after the saving began, from a tree that its hook has only moved.
fn save_late_writes(saved: &TrashEntry, cx: &Context) -> Result<()> {
    let places = Places::of(saved, cx)?;
    let Some(began) = fs::Stamp::of(&places.began) else {
        return Ok(());
    };
    for tree in fs::children(&places.scrap)? {
        let all = inventory::own_files(&tree)?;
        let late = all
            .0
            .iter()
            .filter(|(_, stamp)| !stamp.is_dir() && stamp.ctime >= began.ctime);
        let late: Vec<&Path> = late.map(|(path, _)| path.as_path()).collect();
        let disposable = saved.disposable.covering(&tree, late.iter().copied());
        let lasting = late
            .into_iter()
            .filter(|path| !fs::is_within(path, &disposable));
        lay_over(&tree, &places.files, &with_folders(lasting, &all), cx)?;
    }
    flush_entry(saved, cx)?;
    // What is left of the tree after a deletion that stops halfway proves nothing.
    fs::remove(&places.began)
}

/// The entries of `all` for these paths and for the folders above them.
fn with_folders<'a>(paths: impl Iterator<Item = &'a Path>, all: &Listing) -> Listing {
    let paths: BTreeSet<&Path> = paths.flat_map(Path::ancestors).collect();
    let entry = |path: &Path| Some((path.into(), *all.get(path)?));
    Listing::sorted(paths.into_iter().filter_map(entry).collect())
}

/// Copies what a new checkout would lack, and lists what it would have too much.
fn save_files(saved: &TrashEntry, places: &Places, cx: &Context) -> Result<()> {
    let checkout = saved.checkout;
    let root = &checkout.path;
    fs::touch(&places.began)?;
    let now = inventory::current(checkout)?;
    let mut original = inventory::load(checkout, cx).unwrap_or_default();
    let whole = cannot_be_made_again(saved, &now, &original);
    if whole {
        original = Listing::default();
    }

    // Without version control, a restore takes its files into the inventory, which then proves nothing.
    let last_change = original.0.iter().map(|(_, stamp)| stamp.ctime).max();
    let ready_at = vcs_at(root).and(last_change).map(|time| time + 1);
    let disposable = saved.disposable.ready_at(ready_at.unwrap_or_default());
    let mut kept = worth_keeping(saved, &now, &original, &disposable, cx)?;
    if vcs_at(root) == Some(Vcs::Git) {
        given::save(saved, &now, &kept, &disposable, places, cx)?;
    }
    let hooks_links = beside::links(checkout, cx)?;
    kept.0.retain(|(path, _)| !hooks_links.contains(path));
    let has_moved_on = whole
        || !saved.unsaved.is_empty()
        || saved.head != checkout.base.as_deref()
        || !checkout.fresh;
    let metadata = if has_moved_on {
        own_metadata(root).collect()
    } else {
        Vec::new()
    };
    for name in &metadata {
        kept.0
            .extend(Listing::take(root, Path::new(name), |_| true)?.0);
    }
    // A ref from an earlier attempt would hide the same one in a newer `packed-refs`.
    if root.join(".git/HEAD").is_file() && root.join(".git/packed-refs").is_file() {
        fs::remove(&places.files.join(".git/refs"))?;
    }
    fs::create_private_dir(&places.files)?;
    lay_over(root, &places.files, &kept, cx)?;
    if whole {
        fs::touch(&places.whole)?;
    }
    let links = kept.paths().filter(|path| path.ends_with(".git"));
    let repositories = links
        .filter_map(Path::parent)
        .filter(|dir| !dir.as_os_str().is_empty());
    places
        .nested(root)
        .hold(&Vec::from_iter(repositories.map(PathBuf::from)))?;
    cx.step("files saved");

    if fs::exists(&places.deleted) {
        return Ok(());
    }
    let mut deleted = Vec::new();
    // A file that a sparse checkout lacks would be a deletion in one that does not get its patterns back.
    let keeps_patterns = vcs_at(root).is_none_or(|vcs| vcs == Vcs::Git) || !metadata.is_empty();
    if keeps_patterns {
        let paths = original.0.iter().map(|(path, _)| path.as_path());
        deleted.extend(paths.filter(|path| now.get(path).is_none()));
    }
    // A file may also have been committed since the inventory, and then deleted.
    let unsaved = saved.unsaved.files.iter().map(Path::new);
    deleted.extend(unsaved.filter(|path| fs::is_downward(path) && !fs::exists(&root.join(path))));
    // The hook may clone them at another commit, which must not mix with what was saved.
    deleted.extend(nested_clones(&now));
    fs::replace(&places.deleted, &fs::join_nul(deleted))
}

/// Makes the files of a new checkout those that were saved.
fn restore_files(
    saved: &TrashEntry,
    checkout: &Checkout,
    places: &Places,
    cx: &Context,
) -> Result<()> {
    let root = &checkout.path;
    let files = Listing::take(&places.files, Path::new(""), |_| true)?;
    let deleted = fs::read(&places.deleted)?.unwrap_or_default();
    let mut unwanted: Vec<PathBuf> = fs::split_nul(&deleted).map(PathBuf::from).collect();
    unwanted.extend(own_metadata(&places.files).map(PathBuf::from));
    if fs::exists(&places.whole) {
        let Listing(mut extra) = inventory::current(checkout)?;
        extra.retain(|(path, _)| files.get(path).is_none());
        // Packages that the hook has installed stand in for those that were not saved.
        let topmost = Listing(extra).topmost().into_iter();
        let disposable = saved.disposable.ready_at(i64::MAX);
        unwanted.extend(topmost.filter(|path| !disposable.matches(root, path)));
    }
    for path in &unwanted {
        if fs::obstacle(root, path).is_none() {
            fs::remove(&root.join(path))?;
        }
    }
    lay_over(&places.files, root, &files, cx)?;
    if vcs_at(root).is_none() {
        inventory::note_restored(checkout, saved.unsaved, cx)?;
    }
    Ok(())
}

/// Whether a new checkout could differ from this one in files that have not changed.
fn cannot_be_made_again(saved: &TrashEntry, now: &Listing, original: &Listing) -> bool {
    let checkout = saved.checkout;
    match vcs_at(&checkout.path) {
        None => false,
        // A hook that clones, or that names no revision, will check out whatever is newest.
        Some(_) if checkout.path.join(".git").is_dir() => true,
        Some(Vcs::Git) => false,
        Some(_) if checkout.base.is_none() => true,
        // After a commit its files are at several revisions, and that of a deletion does not show.
        Some(Vcs::Svn) => {
            saved.head != checkout.base.as_deref()
                || original.0.iter().any(|(path, _)| now.get(path).is_none())
        }
        Some(_) => false,
    }
}

/// The checkout's version control data, unless it only points into a repository elsewhere that
/// will have forgotten this checkout.
fn own_metadata(root: &Path) -> impl Iterator<Item = &'static str> {
    fs::METADATA
        .iter()
        .copied()
        .filter(move |name| match *name {
            ".git" => root.join(".git").is_dir(),
            ".jj" => root.join(".jj/repo").is_dir(),
            name => fs::exists(&root.join(name)),
        })
}

/// What changed or was called unsaved, less what can be made again, with the folders above it.
fn worth_keeping(
    saved: &TrashEntry,
    now: &Listing,
    original: &Listing,
    disposable: &Disposable,
    cx: &Context,
) -> Result<Listing> {
    let root = &saved.checkout.path;
    let mut precious: BTreeSet<PathBuf> = saved.unsaved.files.iter().map(PathBuf::from).collect();
    precious.extend(nested_clones(now).map(PathBuf::from));
    let mut changed = now.unlike(original);
    if let (Some(Vcs::Git), Some(base), Some(head)) =
        (vcs_at(root), &saved.checkout.base, saved.head)
        && base != head
    {
        // A file that was taken out of git and left on disk is unchanged, but no checkout gives it again.
        let args = [
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--diff-filter=D",
            base,
            head,
        ];
        precious
            .extend(fs::split_nul(&Git::new(root, cx).output(&args)?.stdout).map(PathBuf::from));
    }
    // The inventory also has what the setup wrote, or the user during it. And with no history to come
    // from, any file can be made again only while the project still has it.
    let given_until = match vcs_at(root) {
        Some(_) => inventory::created_at(saved.checkout, cx).unwrap_or(i64::MAX),
        None => i64::MIN,
    };
    let added = now
        .0
        .iter()
        .filter(|(path, stamp)| stamp.ctime > given_until && !is_in_project(saved, path, stamp));
    changed.0.extend(added.cloned());
    // Version control keeps no empty folder.
    changed.0.extend(
        now.0
            .iter()
            .filter(|(path, stamp)| stamp.is_dir() && now.is_childless(path))
            .cloned(),
    );
    let in_regenerable = disposable.covering(root, changed.paths());
    for dir in &in_regenerable {
        precious.extend(nested_repositories(root, dir)?);
    }
    let lasting = changed
        .0
        .iter()
        .filter(|(path, _)| !fs::is_within(path, &in_regenerable));
    let protected = now
        .0
        .iter()
        .filter(|(path, _)| !precious.is_empty() && fs::is_within(path, &precious));
    let kept = lasting.chain(protected).map(|(path, _)| path.as_path());
    Ok(with_folders(kept, now))
}

/// The checkouts among these files that have their repository inside them. Each is saved whole.
fn nested_clones(files: &Listing) -> impl Iterator<Item = &Path> {
    let is_repository =
        |(path, stamp): &&(PathBuf, fs::Stamp)| stamp.is_dir() && path.ends_with(".git");
    files
        .0
        .iter()
        .filter(is_repository)
        .filter_map(|(path, _)| path.parent())
}

/// Whether the project has a folder at this path too, or the file of which this one is a copy.
fn is_in_project(saved: &TrashEntry, path: &Path, stamp: &fs::Stamp) -> bool {
    let twin = fs::Stamp::of(&saved.checkout.project.join(path));
    twin.is_some_and(|twin| stamp.is_dir() || stamp.is_copy_of(&twin))
}

/// Copies the entries, replacing whatever is in their way. A file that is as it should be is not touched.
fn lay_over(from: &Path, to: &Path, entries: &Listing, cx: &Context) -> Result<()> {
    let mut needed = Vec::new();
    for (path, stamp) in &entries.0 {
        let target = to.join(path);
        match fs::Stamp::of(&target) {
            Some(present) if present.is_dir() && stamp.is_dir() => fs::set_mode(&target, 0o700)?,
            Some(present)
                if present.mode == stamp.mode && fs::same_content(&from.join(path), &target) =>
            {
                continue;
            }
            _ => fs::remove(&target)?,
        }
        needed.push((path.clone(), *stamp));
    }
    fs::copy_entries(from, to, &Listing(needed), 0, cx)
}
