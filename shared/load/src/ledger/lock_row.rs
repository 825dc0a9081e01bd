//! Decodes the ledger's lock row.

use serde::de::DeserializeOwned;
use snowchute_core::check_format;
use snowchute_warehouse::{Datum, ErrorDetail, Ident, Result, WarehouseError};

use super::row_format::LEDGER_FORMAT_VERSION;
use crate::schema::{MigrationRecord, TableSchema};

pub struct LockRow {
    pub format_version: u64,
    /// Increases with each change of the schema.
    pub epoch: u64,
    /// `None` before the first load, and after `reconcile` finds that the table was dropped.
    pub schema: Option<TableSchema>,
    /// The migration that is in progress, if any.
    pub migration: Option<MigrationRecord>,
}

/// The lock row of a new ledger.
impl Default for LockRow {
    fn default() -> Self {
        Self { format_version: LEDGER_FORMAT_VERSION, epoch: 0, schema: None, migration: None }
    }
}

impl LockRow {
    /// The columns that [`Self::from_rows`] expects, in order.
    pub(super) const COLUMNS: &str = "format_version, schema_epoch, schema_json, migration_json";

    /// Decodes the result of [`Ledger::select_lock_row`](super::Ledger::select_lock_row). Fails unless `ledger` has
    /// exactly one lock row, with valid values and a supported format version.
    pub fn from_rows(ledger: &Ident, rows: &[Vec<Datum>]) -> Result<Self> {
        let [row] = rows else {
            let message = format!("the ledger {ledger} must have exactly one lock row; restore it");
            return Err(WarehouseError::Unavailable(message.into()));
        };
        let format_version = parse_number(ledger, &row[0])?;
        check_format(ledger.as_sql(), format_version, LEDGER_FORMAT_VERSION)
            .map_err(|error| WarehouseError::Unavailable(ErrorDetail::from_error(error)))?;
        Ok(Self {
            format_version,
            epoch: parse_number(ledger, &row[1])?,
            schema: parse_json(ledger, &row[2])?,
            migration: parse_json(ledger, &row[3])?,
        })
    }
}

fn parse_number(ledger: &Ident, value: &Datum) -> Result<u64> {
    value.as_str().parse().map_err(|error| {
        let context = format!("the ledger {ledger} has the invalid number `{}` in its lock row", value.as_str());
        WarehouseError::Unavailable(ErrorDetail::from_source(context, error))
    })
}

fn parse_json<T: DeserializeOwned>(ledger: &Ident, value: &Datum) -> Result<Option<T>> {
    if *value == Datum::Null {
        return Ok(None);
    }
    serde_json::from_str(value.as_str()).map_err(|error| {
        let context = format!("the ledger {ledger} has a lock row that cannot be read");
        WarehouseError::Unavailable(ErrorDetail::from_source(context, error))
    })
}
