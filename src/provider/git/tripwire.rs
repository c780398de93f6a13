//! Tells whether anything in a spare was changed, mostly without looking at its files.
//!
//! A spare's tree has a random name, so a program that changes its files, such as a search and replace,
//! must first list the spare's folder. That sets the folder's access time. While the time is unset,
//! nobody has been inside. Otherwise, and on a filesystem without access times, every entry is compared
//! with a listing.

use std::fs::{File, FileTimes};
use std::path::Path;
use std::time::SystemTime;

use crate::Result;
use crate::sys::fs::{self, Listing};

const LISTING: &str = "listing";
/// Exists if listing the folder was seen to set its access time.
const WORKS: &str = "tripwire";

/// The entries in the spare's subfolders. The files at its top are ramet's own notes.
fn contents(spare: &Path) -> Result<Listing> {
    Listing::take(spare, Path::new(""), |entry| {
        entry.is_dir || entry.path != Path::new(entry.name)
    })
}

fn unset_access_time(spare: &Path) -> Result<()> {
    let never = FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH);
    File::open(spare)
        .and_then(|dir| dir.set_times(never))
        .map_err(fs::at(spare))
}

fn was_listed(spare: &Path) -> bool {
    let accessed = spare.metadata().and_then(|metadata| metadata.accessed());
    !accessed.is_ok_and(|time| time == SystemTime::UNIX_EPOCH)
}

/// Notes the state of a finished spare.
pub fn set(spare: &Path) -> Result<()> {
    unset_access_time(spare)?;
    let was_unset = !was_listed(spare);
    let listing = contents(spare)?;
    if was_unset && was_listed(spare) {
        fs::touch(&spare.join(WORKS))?;
    }
    listing.save(&spare.join(LISTING))?;
    listing.settle();
    unset_access_time(spare)
}

/// Whether a spare is as it was at [`set`].
pub fn is_intact(spare: &Path) -> bool {
    if fs::exists(&spare.join(WORKS)) && !was_listed(spare) {
        return true;
    }
    let (Some(then), Ok(now)) = (Listing::load(&spare.join(LISTING)), contents(spare)) else {
        return false;
    };
    then.0.len() == now.0.len() && now.unlike(&then).0.is_empty()
}
