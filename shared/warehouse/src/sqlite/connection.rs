//! Opens a SQLite connection, and classifies its errors.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode};
use snowchute_core::retry::BackoffPolicy;
use snowchute_model::row_data::mark_quoted_values;

use super::{collation, results};
use crate::error::{ErrorDetail, WarehouseError};

const BUSY_TIMEOUT: Duration = Duration::from_secs(600);
/// The busy timeout does not apply when two processes enable write-ahead logging concurrently.
const OPEN_BACKOFF: BackoffPolicy = BackoffPolicy::new(Duration::from_millis(15), 200).with_factor(1.0);

/// Returns the connection and the file's random identity. A recreated file has a new identity, so all sources reload.
pub fn open_connection(path: &Path) -> rusqlite::Result<(Connection, String)> {
    OPEN_BACKOFF.retry_blocking(
        || try_open_connection(path),
        |error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy),
    )
}

fn try_open_connection(path: &Path) -> rusqlite::Result<(Connection, String)> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch(
        "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         PRAGMA journal_size_limit = 16777216; PRAGMA cache_size = -8192;
         CREATE TABLE IF NOT EXISTS _snowchute AS SELECT lower(hex(randomblob(16))) AS identity",
    )?;
    results::register_decimal_functions(&connection)?;
    collation::register_instant_collation(&connection)?;
    let identity = connection.query_one("SELECT identity FROM _snowchute", [], |row| row.get(0))?;
    Ok((connection, identity))
}

/// Rolls back the open transaction, if there is one.
pub fn roll_back_transaction(connection: &Connection) -> rusqlite::Result<()> {
    if connection.is_autocommit() { Ok(()) } else { connection.execute_batch("ROLLBACK") }
}

impl From<rusqlite::Error> for WarehouseError {
    fn from(error: rusqlite::Error) -> Self {
        let message = match &error {
            // The error's `Display` output would include the entire statement.
            rusqlite::Error::SqlInputError { msg, .. } => format!("SQLite: {msg}"),
            other => mark_quoted_values(&format!("SQLite: {other}")),
        };
        let variant = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::LockTimeout,
            Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => Self::Data,
            _ if message.contains("no such table") => Self::NotFound,
            _ => Self::Statement,
        };
        // The source is only the result code. The text of `error` can contain row data that a log would not redact.
        variant(match error.sqlite_error() {
            Some(result_code) => ErrorDetail::with_source(message, *result_code),
            None => message.into(),
        })
    }
}
