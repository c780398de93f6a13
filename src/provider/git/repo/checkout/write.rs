//! Puts the files on disk, a folder at a time on each thread.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use gix_index::entry::{Mode, Stat};
use gix_object::Kind;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use rustix::fs::{AtFlags, CWD, OFlags, Timespec, Timestamps, UTIME_OMIT};
use rustix::io::Errno;

use super::objects::{Objects, Unread, stream_blob};
use super::source::Source;
use super::tree::{Dir, File};
use crate::context::Progress;
use crate::provider::git::repo::index::stat_of;
use crate::provider::git::repo::{Git, Index};
use crate::sys::fs::{self, Stamp};
use crate::{Error, Method, Result};

enum Stop {
    /// Two names are one on this filesystem. Git has its own way with those.
    Collision,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Turns the "exists already" of a call that creates something into a collision.
fn creating<T>(result: rustix::io::Result<T>) -> Result<T, Stop> {
    result.map_err(|errno| {
        if errno == Errno::EXIST {
            Stop::Collision
        } else {
            errno.into()
        }
    })
}

struct Writer<'a> {
    root: &'a Path,
    /// Folders are reached from here, which spares the kernel the way to it.
    opened_root: OwnedFd,
    objects: &'a Objects,
    source: Option<&'a Source>,
    git: &'a Git<'a>,
    times: Timestamps,
    progress: Progress<'a>,
    from_source: AtomicUsize,
}

/// Writes every pending file. Nothing is ever opened or entered unless this call made it, so no
/// link in the tree can lead a write outside.
pub fn files(
    tree: &mut Dir,
    root: &Path,
    objects: &Objects,
    source: Option<&Source>,
    dated: i64,
    git: &Git,
) -> Result<Option<Method>> {
    let pending = tree.files().filter(|file| file.is_pending()).count();
    let times = Timestamps {
        last_access: Timespec {
            tv_sec: 0,
            tv_nsec: UTIME_OMIT,
        },
        last_modification: Timespec {
            tv_sec: dated / Stamp::SECOND,
            tv_nsec: dated % Stamp::SECOND,
        },
    };
    let progress = Progress::new(git.cx(), "Checking out", pending);
    let opened_root = fs::open_dir(CWD, root).map_err(fs::at(root))?;
    let writer = Writer {
        root,
        opened_root,
        objects,
        source,
        git,
        times,
        progress,
        from_source: AtomicUsize::new(0),
    };
    match writer.dir(tree) {
        Err(Stop::Collision) => Ok(None),
        Err(Stop::Failed(error)) => Err(error),
        Ok(()) => {
            let is_mostly_from_source = 2 * writer.from_source.into_inner() > pending;
            let method = match source {
                Some(source) if is_mostly_from_source && source.shares_data => Method::Reflink,
                Some(_) if is_mostly_from_source => Method::Copy,
                _ => Method::Objects,
            };
            Ok(Some(method))
        }
    }
}

impl Writer<'_> {
    fn dir(&self, dir: &mut Dir) -> Result<(), Stop> {
        let root = self.root;
        let path = fs::path_from(&dir.path);
        let located = |stop, name: &[u8]| match stop {
            Stop::Failed(error) => {
                Stop::Failed(error.during(root.join(path).join(fs::path_from(name)).display()))
            }
            Stop::Collision => stop,
        };
        if !dir.exists {
            creating(rustix::fs::mkdirat(&self.opened_root, path, 0o777.into()))
                .map_err(|stop| located(stop, b""))?;
        }
        if dir.own_files.iter().any(File::is_pending) {
            let target = fs::open_dir(&self.opened_root, path)
                .map_err(|error| located(error.into(), b""))?;
            let source = self.source.and_then(|source| source.dir(dir));
            // A few files may be a few huge ones, so even those are shared out.
            let chunk = dir.own_files.len().div_ceil(4).min(64);
            dir.own_files.par_chunks_mut(chunk).try_for_each(|files| {
                let mut buffer = Vec::new();
                let mut written = 0;
                for file in files.iter_mut().filter(|file| file.is_pending()) {
                    self.file(&target, source.as_ref(), file, &mut buffer)
                        .map_err(|stop| located(stop, &file.name))?;
                    written += 1;
                }
                Ok::<_, Stop>(self.progress.advance(written)?)
            })?;
        }
        dir.dirs
            .par_iter_mut()
            .filter(|dir| dir.files().next().is_some())
            .try_for_each(|dir| self.dir(dir))
    }

    fn file(
        &self,
        dir: &OwnedFd,
        source: Option<&OwnedFd>,
        file: &mut File,
        buffer: &mut Vec<u8>,
    ) -> Result<(), Stop> {
        match file.mode {
            Mode::COMMIT => creating(rustix::fs::mkdirat(dir, &*file.name, 0o777.into())),
            Mode::SYMLINK => self.link(dir, file),
            _ => self.regular(dir, source, file, buffer),
        }
    }

    fn link(&self, dir: &OwnedFd, file: &mut File) -> Result<(), Stop> {
        let name = &*file.name;
        let Ok(made) = self.objects.read(file.id, Kind::Blob, |target| {
            rustix::fs::symlinkat(target, dir, name)
        }) else {
            return Ok(());
        };
        creating(made)?;
        rustix::fs::utimensat(dir, name, &self.times, AtFlags::SYMLINK_NOFOLLOW)?;
        let stat = rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
        file.stamp = Some(index_stat(&stat));
        Ok(())
    }

    fn regular(
        &self,
        dir: &OwnedFd,
        source: Option<&OwnedFd>,
        file: &mut File,
        buffer: &mut Vec<u8>,
    ) -> Result<(), Stop> {
        let mode = if file.mode == Mode::FILE_EXECUTABLE {
            0o777
        } else {
            0o666
        };
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let created = rustix::fs::openat(dir, &*file.name, flags, mode.into());
        let mut target = std::fs::File::from(creating(created)?);
        if let Some(main_checkout) = self.source
            && let Some(source_dir) = source
            && main_checkout.fill(source_dir, file, &target, buffer)?
        {
            self.from_source.fetch_add(1, Ordering::Relaxed);
        } else {
            match self
                .objects
                .read(file.id, Kind::Blob, |data| target.write_all(data))
            {
                Ok(written) => written?,
                Err(Unread::Refused) => stream_blob(self.git, file.id, &target)?,
                Err(Unread::Absent) => {
                    // The file stays without a stamp, which leaves it to git.
                    rustix::fs::unlinkat(dir, &*file.name, AtFlags::empty())?;
                    return Ok(());
                }
            }
        }
        rustix::fs::futimens(&target, &self.times)?;
        file.stamp = Some(index_stat(&rustix::fs::fstat(&target)?));
        Ok(())
    }
}

fn index_stat(stat: &rustix::fs::Stat) -> Stat {
    Stat {
        dev: stat.st_dev as u32,
        uid: stat.st_uid,
        gid: stat.st_gid,
        ..stat_of(&Stamp::from(stat))
    }
}

/// Marks what `old` says is on disk already as done, and deletes the rest of what it lists.
pub fn reuse(tree: &mut Dir, old: &Index, root: &Path) -> Result<()> {
    let lookup = old.lookup();
    let mut kept = vec![false; old.entries().len()];
    let mut kept_dirs = FxHashSet::default();
    let mut stack = vec![tree];
    let mut path = Vec::new();
    while let Some(dir) = stack.pop() {
        if let Some(dir_path) = dir.path.strip_suffix(b"/")
            && let Some(known) = lookup.dirs.get(dir_path)
        {
            dir.exists = kept_dirs.insert(*known);
        }
        for file in dir.own_files.iter_mut().filter(|file| !file.for_git) {
            path.clone_from(&dir.path);
            path.extend_from_slice(&file.name);
            let Some(&at) = lookup.files.get(path.as_slice()) else {
                continue;
            };
            let entry = &old.entries()[at];
            if entry.id == file.id && entry.mode == file.mode && entry.stat != Stat::default() {
                file.stamp = Some(entry.stat);
                kept[at] = true;
            }
        }
        stack.extend(&mut dir.dirs);
    }
    for (entry, is_kept) in old.entries().iter().zip(kept) {
        if !is_kept {
            fs::remove(&root.join(old.path(entry)))?;
        }
    }
    for dir in lookup.dirs.difference(&kept_dirs) {
        fs::remove(&root.join(fs::path_from(dir)))?;
    }
    Ok(())
}
