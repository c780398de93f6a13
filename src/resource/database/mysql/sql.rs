//! What all the code for MySQL needs to write statements and to explain their failures.

use crate::Error;
use crate::resource::failed;

/// MySQL has no comments on databases. A procedure's is invisible to anything that lists tables.
pub const OWNER_PROCEDURE: &str = "ramet_owner";

pub fn sql_error(error: mysql::Error) -> Error {
    match &error {
        mysql::Error::MySqlError(error) if [1044, 1142].contains(&error.code) => failed(error)
            .hint(r"The user needs to read the source, and all privileges on `ramet\_%`.*."),
        mysql::Error::MySqlError(error) => failed(error),
        _ => failed(error),
    }
}

pub fn quoted(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}
