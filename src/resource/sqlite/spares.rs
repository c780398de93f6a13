//! Copies of an SQLite file that are made in advance. Each is named after the state of its source, so
//! a claim finds one only while that is unchanged.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::file;
use crate::resource::{Stock, spares_dir};
use crate::sys::fs::{self, Lock, Stamp};
use crate::text::{random_hex, short_hash};
use crate::{Context, Result};

/// A smaller file is copied in a few milliseconds.
const WORTH_A_SPARE: u64 = 4 << 20;
/// A file's times show a write only if that comes later than the last by a tick of the filesystem's
/// clock. A commit, too, takes a moment after its last write.
const SETTLING: Duration = Duration::from_secs(1);

pub fn dir(project: &Path, cx: &Context) -> Result<PathBuf> {
    Ok(spares_dir(
        "sqlite",
        &crate::provider::store_of(project, cx)?,
    ))
}

/// Changes with every write. SQLite itself sets the owner of a log that it opens, and so its `ctime`.
fn state_of(source: &Path) -> String {
    let source = fs::resolve(source);
    let log = file::log_of(&source).map(|(_, stamp)| (stamp.inode, stamp.size, stamp.mtime));
    short_hash(format!("{source:?} {:?} {log:?}", Stamp::of(&source)))
}

fn spares_in(dir: &Path, state: &str) -> Result<Vec<PathBuf>> {
    let mut spares = fs::children(dir)?;
    spares.retain(|spare| spare.extension() == Some(state.as_ref()));
    Ok(spares)
}

/// Moves a spare of `source` to `target`. Returns false if there is none, or it is on another filesystem.
pub fn claim(source: &Path, target: &Path, project: &Path, cx: &Context) -> Result<bool> {
    let spares = spares_in(&dir(project, cx)?, &state_of(source))?;
    Ok(spares.iter().any(|spare| fs::rename(spare, target).is_ok()))
}

pub fn stock(sources: &[PathBuf], stock: &Stock) -> Result<usize> {
    let dir = dir(stock.sources.project, stock.cx)?;
    if stock.wanted == 0 && fs::is_vacant(&dir) {
        return Ok(0);
    }
    let store = crate::provider::store_of(stock.sources.project, stock.cx)?;
    let _lock = Lock::acquire(&store.lock_file("sqlite.pool"), "spare databases", stock.cx)?;
    let mut kept = Vec::new();
    for source in sources {
        kept.extend(
            spares_in(&dir, &state_of(source))?
                .into_iter()
                .take(stock.most),
        );
    }
    for other in fs::children(&dir)?
        .iter()
        .filter(|file| !kept.contains(file))
    {
        fs::remove(other)?;
    }

    let mut ready = 0;
    for source in sources {
        let size = Stamp::of(&fs::resolve(source)).unwrap_or_default().size;
        if (WORTH_A_SPARE..=stock.largest).contains(&size) {
            for _ in spares_in(&dir, &state_of(source))?.len()..stock.wanted {
                make(source, &dir, stock.cx)?;
            }
            ready += spares_in(&dir, &state_of(source))?.len();
        }
    }
    Ok(ready)
}

/// Makes none if the source changes meanwhile.
fn make(source: &Path, dir: &Path, cx: &Context) -> Result<()> {
    let state = state_of(source);
    let log = file::log_of(&fs::resolve(source)).map(|(log, _)| log);
    let last_write = log
        .iter()
        .map(PathBuf::as_path)
        .chain([source])
        .filter_map(|file| fs::modified(&fs::resolve(file)))
        .max();
    std::thread::sleep(SETTLING.saturating_sub(crate::text::age(
        last_write.unwrap_or(SystemTime::UNIX_EPOCH),
    )));

    let staged = dir.join(random_hex(4));
    fs::create_private_dir(dir)?;
    file::copy(source, &staged)?;
    fs::flush(&staged)?;
    cx.step("spare database copied");
    if state_of(source) != state {
        return file::remove(&staged);
    }
    Ok(fs::rename(&staged, staged.with_extension(state))?)
}
