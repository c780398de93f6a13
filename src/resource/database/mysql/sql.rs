//! What all the code for MySQL needs to write statements and to explain their failures.

use crate::Error;
use crate::resource::failed;

/// MySQL has no comments on databases. A procedure's is invisible to anything that lists tables.
pub const OWNER_PROCEDURE: &str = "ramet_owner";
/// A sealed database has its programs as rows of this table.
pub const PROGRAMS_TABLE: &str = "ramet_programs";
/// Stands for a database's own name in the definitions that ramet has read.
pub const THIS_DATABASE: &str = "ramet_this_database";

pub const TRUST_CREATORS: &str = "As root, run `SET PERSIST log_bin_trust_function_creators = 1` (in MariaDB, `SET GLOBAL`), or name root in the resource's `from`.";

const ACCESS_DENIED: [u16; 2] = [1044, 1142];
const UNSAFE_FOR_BINARY_LOG: [u16; 2] = [1418, 1419];

pub fn sql_error(error: mysql::Error) -> Error {
    let mysql::Error::MySqlError(error) = &error else {
        return failed(error);
    };
    if ACCESS_DENIED.contains(&error.code) {
        failed(error)
            .hint(r"The user needs to read the source, and all privileges on `ramet\_%`.*.")
    } else if UNSAFE_FOR_BINARY_LOG.contains(&error.code) {
        failed(error).hint(TRUST_CREATORS)
    } else {
        failed(error)
    }
}

pub fn has_code(error: &mysql::Error, code: u16) -> bool {
    matches!(error, mysql::Error::MySqlError(error) if error.code == code)
}

pub fn quoted(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}

/// A definition that ramet has read, for use in this database.
pub fn for_database(definition: &str, database: &str) -> String {
    definition.replace(&quoted(THIS_DATABASE), &quoted(database))
}
