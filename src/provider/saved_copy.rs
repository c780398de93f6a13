//! The rescue for worktrees that ramet may not move: a copy of what changed since the seal,
//! laid over a new worktree from the same provider.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Provider, Rescue, Saved, Spec, listing};
use crate::error::err;
use crate::fs::{self, Listing};
use crate::git::pins::Pins;
use crate::git::{self, Git, Layout, Refs, nested_repositories};
use crate::model::Checkout;
use crate::project::Vcs;
use crate::{Context, Result, store};

/// The parts of a linked git worktree's private directory that belong to its place, not its work.
const OF_THE_PLACE: [&str; 7] = [
    "HEAD",
    "commondir",
    "gitdir",
    "locked",
    "logs",
    "reftable",
    "refs",
];

pub struct SavedCopy;

struct Places {
    files: PathBuf,
    /// What the user had deleted.
    deleted: PathBuf,
    git_dir: PathBuf,
    /// Exists if HEAD was on no branch.
    detached: PathBuf,
    /// Names the repository that holds the pins.
    pinned_in: PathBuf,
    /// Exists if all files were saved, since the create hook may not give the same ones again.
    whole: PathBuf,
    scrap: PathBuf,
}

impl Places {
    fn of(saved: &Saved, cx: &Context) -> Result<Self> {
        let dir = store::data_dir(saved.id, cx)?;
        Ok(Self {
            files: dir.join("files"),
            deleted: dir.join("deleted"),
            git_dir: dir.join("git"),
            detached: dir.join("detached"),
            pinned_in: dir.join("pinned-in"),
            whole: dir.join("whole"),
            scrap: dir.join("scrap"),
        })
    }
}

impl Rescue for SavedCopy {
    /// A repeat only adds to the first save: the remove hook may have deleted some of it by then.
    fn save(&self, saved: &Saved, cx: &Context) -> Result<()> {
        let (checkout, places) = (saved.checkout, Places::of(saved, cx)?);
        let layout = if fs::exists(&checkout.path) {
            Layout::at(&checkout.path)
        } else {
            Layout::registered(checkout)
        };
        if let Some(layout) = layout.filter(Layout::is_linked) {
            save_git_state(saved, &layout, &places, cx)?;
        }
        if !fs::is_real_dir(&checkout.path) {
            return Ok(());
        }
        let (now, sealed) = (
            listing::current(checkout)?,
            listing::sealed(checkout, cx).unwrap_or_default(),
        );
        let whole = cannot_be_made_again(saved, &now, &sealed);
        let sealed = if whole { Listing::default() } else { sealed };
        let mut kept = worth_keeping(saved, &now, &sealed, cx)?;
        let has_moved_on = whole
            || !saved.unsaved.is_empty()
            || saved.head != checkout.base.as_deref()
            || !checkout.fresh;
        let metadata: Vec<_> = own_metadata(&checkout.path)
            .filter(|_| has_moved_on)
            .collect();
        for name in &metadata {
            kept.0
                .extend(Listing::take(&checkout.path, Path::new(name), |_| true)?.0);
        }
        fs::create_private_dir(&places.files)?;
        lay_over(&checkout.path, &places.files, &kept, cx)?;
        if whole {
            fs::touch(&places.whole)?;
        }
        cx.step("files saved");
        // A file may also have been committed since the seal, and then deleted.
        let unsaved = saved
            .unsaved
            .files
            .iter()
            .map(Path::new)
            .filter(|path| fs::is_downward(path) && !fs::exists(&checkout.path.join(path)));
        // A file that a sparse checkout lacks would be a deletion in one that does not get its patterns back.
        let keeps_patterns =
            Vcs::at(&checkout.path).is_none_or(|vcs| vcs == Vcs::Git) || !metadata.is_empty();
        let gone = sealed
            .0
            .iter()
            .map(|(path, _)| path.as_path())
            .filter(|path| now.get(path).is_none());
        let deleted = gone.filter(|_| keeps_patterns).chain(unsaved);
        if fs::exists(&places.deleted) {
            Ok(())
        } else {
            fs::replace(&places.deleted, &fs::join_nul(deleted))
        }
    }

    fn scrap(&self, saved: &Saved, cx: &Context) -> Option<PathBuf> {
        let dir = Places::of(saved, cx).ok()?.scrap;
        let is_usable =
            fs::same_device(&dir, &saved.checkout.path) && fs::create_private_dir(&dir).is_ok();
        is_usable.then(|| dir.join(crate::text::random_hex(4)))
    }

    fn slim(&self, saved: &Saved, cx: &Context) -> Result<()> {
        fs::remove(&Places::of(saved, cx)?.scrap)
    }

    fn restore(
        &self,
        provider: &dyn Provider,
        saved: &Saved,
        spec: &Spec,
        planned: &Checkout,
        cx: &Context,
    ) -> Result<Checkout> {
        let (places, checkout) = (
            Places::of(saved, cx)?,
            provider.create(spec, planned, cx)?.checkout,
        );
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
        provider.prepare(&checkout, true, cx)?;
        // Before unsaved work arrives, or the next removal would not take it for work.
        if !saved.unsaved.is_empty() || Vcs::at(root).is_some() {
            provider.seal(&checkout, cx)?;
        }
        let whole = fs::exists(&places.whole);
        if let (Some(layout), Some(head), false) = (Layout::at(root), saved.head, whole) {
            restore_git_state(
                saved,
                head,
                &Git::in_checkout(&checkout, cx)?,
                &layout,
                &places,
            )?;
        }
        let files = Listing::take(&places.files, Path::new(""), |_| true)?;
        let deleted = fs::read(&places.deleted)?.unwrap_or_default();
        let mut unwanted: Vec<PathBuf> = fs::split_nul(&deleted).map(PathBuf::from).collect();
        unwanted.extend(own_metadata(&places.files).map(PathBuf::from));
        if whole {
            let Listing(mut extra) = listing::current(&checkout)?;
            extra.retain(|(path, _)| files.get(path).is_none());
            // Packages that the hook has installed stand in for those that were not saved.
            let topmost = Listing(extra).topmost().into_iter();
            unwanted.extend(topmost.filter(|path| !saved.disposable.matches(root, path)));
        }
        for path in unwanted
            .iter()
            .filter(|path| fs::obstacle(root, path).is_none())
        {
            fs::remove(&root.join(path))?;
        }
        lay_over(&places.files, root, &files, cx)?;
        if Vcs::at(root).is_none() {
            listing::note_restored(&checkout, saved.unsaved, cx)?;
        }
        let Checkout {
            base,
            stacked,
            as_of,
            ..
        } = saved.checkout.clone();
        Ok(Checkout {
            base,
            stacked,
            as_of,
            ..checkout
        })
    }

    fn discard(&self, saved: &Saved, cx: &Context) -> Result<()> {
        let pinned_in = fs::read(&Places::of(saved, cx)?.pinned_in)?.unwrap_or_default();
        let common = fs::path_from(&pinned_in);
        if common.is_dir() {
            Pins::new(&Git::new(common, cx), saved.id).unpin()?;
        }
        fs::remove(&store::data_dir(saved.id, cx)?)
    }

    fn disk_use(&self, saved: &Saved, cx: &Context) -> u64 {
        store::data_dir(saved.id, cx).map_or(0, |dir| fs::disk_use(&dir))
    }
}

/// Whether a new checkout could differ from this one in files that have not changed.
fn cannot_be_made_again(saved: &Saved, now: &Listing, sealed: &Listing) -> bool {
    let checkout = saved.checkout;
    match Vcs::at(&checkout.path) {
        None => false,
        // A hook that clones, or that names no revision, will check out whatever is newest.
        Some(_) if checkout.path.join(".git").is_dir() => true,
        Some(Vcs::Git) => false,
        Some(_) if checkout.base.is_none() => true,
        // After a commit its files are at several revisions, and that of a deletion does not show.
        Some(Vcs::Svn) => {
            saved.head != checkout.base.as_deref()
                || sealed.0.iter().any(|(path, _)| now.get(path).is_none())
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
fn worth_keeping(saved: &Saved, now: &Listing, sealed: &Listing, cx: &Context) -> Result<Listing> {
    let root = &saved.checkout.path;
    let mut precious: BTreeSet<PathBuf> = saved.unsaved.files.iter().map(PathBuf::from).collect();
    let mut changed = now.unlike(sealed);
    if let (Some(Vcs::Git), Some(base), Some(head)) =
        (Vcs::at(root), &saved.checkout.base, saved.head)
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
    if Vcs::at(root).is_none() {
        // With no history to come from, a file can be made again only while the project still has it.
        let is_in_project = |(path, stamp): &&(PathBuf, fs::Stamp)| {
            fs::Stamp::of(&saved.checkout.project.join(path))
                .is_some_and(|twin| stamp.is_dir() || stamp.is_copy_of(&twin))
        };
        changed
            .0
            .extend(now.0.iter().filter(|entry| !is_in_project(entry)).cloned());
    }
    // Version control keeps no empty folder.
    changed.0.extend(
        now.0
            .iter()
            .filter(|(path, stamp)| stamp.is_dir() && now.is_childless(path))
            .cloned(),
    );
    let in_regenerable = saved
        .disposable
        .covering(root, changed.0.iter().map(|(path, _)| path.as_path()));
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
    let paths: BTreeSet<&Path> = lasting
        .chain(protected)
        .flat_map(|(path, _)| path.ancestors())
        .collect();
    Ok(Listing::sorted(
        paths
            .into_iter()
            .filter_map(|path| Some((path.into(), *now.get(path)?)))
            .collect(),
    ))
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

/// A linked git worktree has its commits, index and unfinished operations outside its directory.
fn save_git_state(saved: &Saved, layout: &Layout, places: &Places, cx: &Context) -> Result<()> {
    let git = Git::new(&layout.common, cx);
    fs::replace(&places.pinned_in, fs::bytes_of(&layout.common))?;
    Pins::new(&git, saved.id).pin(
        &layout.git_dir,
        saved.checkout.branch.as_deref(),
        !saved.unsaved.is_empty(),
    )?;
    if layout.git_dir.is_dir()
        && Refs::open(&git.inside(&layout.git_dir))
            .current_branch()?
            .is_none()
    {
        fs::touch(&places.detached)?;
    }
    let work = |entry: &fs::Entry| {
        !OF_THE_PLACE
            .iter()
            .any(|name| entry.path == Path::new(name))
    };
    fs::create_private_dir(&places.git_dir)?;
    lay_over(
        &layout.git_dir,
        &places.git_dir,
        &Listing::take(&layout.git_dir, Path::new(""), work)?,
        cx,
    )
}

/// Puts a new checkout on the saved commit. Its branch comes along only if that drops no commit.
fn restore_git_state(
    saved: &Saved,
    head: &str,
    git: &Git,
    layout: &Layout,
    places: &Places,
) -> Result<()> {
    if git.rev_parse(&format!("{head}^{{commit}}"))?.is_none() {
        return Ok(());
    }
    let is_held = |commit: &str, but: &[&str]| {
        git::is_held(
            git,
            commit,
            &[&[head], but, &["--branches", "--tags", "--remotes"]].concat(),
        )
    };
    let exclude = format!(
        "--exclude={}",
        Refs::open(git).current_branch()?.unwrap_or_default()
    );
    if fs::exists(&places.detached) || !is_held("HEAD", &[&exclude])? {
        git.run(&["update-ref", "--no-deref", "HEAD", "HEAD"])?;
    }
    git.run(&["reset", "--hard", "--quiet", head])?;
    lay_over(
        &places.git_dir,
        &layout.git_dir,
        &Listing::take(&places.git_dir, Path::new(""), |_| true)?,
        git.cx(),
    )?;
    if !saved.had_directory {
        git.run(&["checkout-index", "--force", "-u", "--all"])?;
    }
    // HEAD may have left the branch, whose commits only the trash holds.
    if let (Some(tip), Some(branch)) = (
        Pins::new(git, saved.id).branch_tip()?,
        &saved.checkout.branch,
    ) && !is_held(&tip, &[])?
    {
        let name = git::restored_name(branch);
        git.run(&["branch", &name, &tip])?;
        git.cx()
            .note(format!("The commits of {branch} are now on {name}."));
    }
    Ok(())
}
