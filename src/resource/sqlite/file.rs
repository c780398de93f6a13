//! Consistent copies of an SQLite file, also of one in WAL mode with a writer at work.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::Result;
use crate::resource::failed;
use crate::sys::fs::{self, Stamp};

/// The files that SQLite keeps beside a database.
const SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];
const PATIENCE: Duration = Duration::from_secs(30);

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

fn beside(database: &Path, ending: &str) -> PathBuf {
    let mut side_file = database.as_os_str().to_owned();
    side_file.push(ending);
    side_file.into()
}

/// The log that has a database's latest changes, unless that is absent or empty.
pub fn log_of(database: &Path) -> Option<(PathBuf, Stamp)> {
    let log = beside(database, "-wal");
    let stamp = Stamp::of(&log).filter(|stamp| stamp.size > 0)?;
    Some((log, stamp))
}

/// Not read-only: such a connection leaves `-wal` and `-shm` files behind.
fn open(database: &Path) -> Outcome<Connection> {
    let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(PATIENCE)?;
    Ok(connection)
}

/// In one step, which is one moment: a copy in many steps starts again at each write.
fn back_up(source: &Path, target: &mut Connection) -> Outcome<()> {
    let has_log = log_of(source).is_some();
    let source = open(source)?;
    // The last connection to go would write the log into the source's file.
    source.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    let backup = Backup::new(&source, target)?;
    match backup.step(-1)? {
        StepResult::Done => Ok(()),
        _ => Err("it stayed locked for 30 s".into()),
    }
}

/// Copies a database to a new file.
pub fn copy(source: &Path, target: &Path) -> Result<()> {
    let attempt = || -> Outcome<()> {
        let mut connection = Connection::open(target)?;
        connection.pragma_update(None, "synchronous", "OFF")?;
        back_up(source, &mut connection)
    };
    if let Err(cause) = attempt() {
        remove(target)?;
        return Err(failed(format!("cannot copy {}: {cause}", source.display())));
    }
    Ok(())
}

/// Gives a database the content of another, as one transaction. Its clients stay connected, and see that.
pub fn overwrite(database: &Path, content: &Path) -> Result<()> {
    let page_size = |connection: &Connection| {
        connection.pragma_query_value(None, "page_size", |row| row.get::<_, u32>(0))
    };
    let attempt = || {
        let mut target = open(database)?;
        if page_size(&target)? != page_size(&open(content)?)? {
            // With a log, its pages cannot change their size.
            target.pragma_update(None, "journal_mode", "DELETE")?;
        }
        back_up(content, &mut target)
    };
    attempt().map_err(|cause| {
        failed(format!(
            "cannot replace the content of {}: {cause}",
            database.display()
        ))
    })
}

/// Whether SQLite refuses to read the file at all.
pub fn is_damaged(database: &Path) -> bool {
    let Ok(connection) = open(database) else {
        return false;
    };
    let read = connection.query_row("SELECT count(*) FROM sqlite_schema", (), |_| Ok(()));
    let code = read.err().and_then(|error| error.sqlite_error_code());
    matches!(
        code,
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)
    )
}

/// Moves the changes in a database's log into its file.
pub fn fold_log(database: &Path) -> Result<()> {
    let attempt = || -> Outcome<()> {
        let connection = open(database)?;
        connection.busy_timeout(Duration::ZERO)?;
        Ok(connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", (), |_| Ok(()))?)
    };
    attempt().map_err(|cause| {
        failed(format!(
            "cannot write the log of {} out: {cause}",
            database.display()
        ))
    })
}

pub fn has_side_files(database: &Path) -> bool {
    SIDE_FILES
        .iter()
        .any(|ending| fs::exists(&beside(database, ending)))
}

/// Deletes a database with its side files, which would damage another that gets its name.
pub fn remove(database: &Path) -> Result<()> {
    for ending in SIDE_FILES {
        fs::remove(&beside(database, ending))?;
    }
    fs::remove(database)
}
