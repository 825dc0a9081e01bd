//! Reads the lock row and the catalog consistently, without changing either.

use snowchute_warehouse::{CatalogColumn, Dialect, Result, WarehouseError};

use super::handle::Table;
use crate::ledger::LockRow;
use crate::schema::{TableSchema, TableState, merge_with_catalog};

/// The maximum number of reads while other processes keep changing the schema.
pub const MAX_SCHEMA_READS: u32 = 12;

/// The lock row and the catalog columns, read within one epoch.
pub struct TableSnapshot {
    pub lock_row: LockRow,
    /// `None` if the table does not exist.
    pub catalog_columns: Option<Vec<CatalogColumn>>,
    /// The columns of its observations. `None` if the recorded schema has none, or if their table does not exist.
    pub observation_columns: Option<Vec<CatalogColumn>>,
}

impl TableSnapshot {
    pub fn to_state(&self, dialect: &dyn Dialect) -> TableState {
        let (LockRow { epoch, schema, .. }, empty_schema) = (&self.lock_row, TableSchema::default());
        TableState {
            epoch: *epoch,
            schema: merge_with_catalog(schema.as_ref().unwrap_or(&empty_schema), self.get_columns(), dialect),
            exists: self.catalog_columns.is_some(),
            is_recorded: schema.is_some(),
        }
    }

    /// Returns whether the recorded schema has observations, and their table was dropped.
    pub fn lacks_observations(&self) -> bool {
        self.lock_row.schema.as_ref().is_some_and(|schema| schema.has_observations)
            && self.observation_columns.is_none()
    }

    /// Returns the catalog columns, or none if the table does not exist.
    pub fn get_columns(&self) -> &[CatalogColumn] {
        self.catalog_columns.as_deref().unwrap_or_default()
    }
}

/// Returns `None` if the ledger of `table` does not exist.
pub async fn read_snapshot(table: &Table) -> Result<Option<TableSnapshot>> {
    let mut latest_lock_row = read_lock_row(table).await?;
    for _ in 0..MAX_SCHEMA_READS {
        let Some(lock_row) = latest_lock_row else { return Ok(None) };
        let catalog_columns = table.fetch_catalog_columns().await?;
        let observation_columns = match lock_row.schema.as_ref().is_some_and(|schema| schema.has_observations) {
            true => table.warehouse.describe_table(&table.observations, &table.label).await?,
            false => None,
        };
        // If the catalog were newer than the lock row, snowchute's columns would be mistaken for a user's. Those never
        // widen, so valid rows would be rejected.
        latest_lock_row = read_lock_row(table).await?;
        if latest_lock_row.as_ref().is_some_and(|latest| latest.epoch == lock_row.epoch) {
            return Ok(Some(TableSnapshot { lock_row, catalog_columns, observation_columns }));
        }
    }
    Err(build_unstable_schema_error(table))
}

/// Reads only the catalog, and returns the snapshot that `table` would have with a new ledger.
pub async fn read_catalog_snapshot(table: &Table) -> Result<TableSnapshot> {
    let catalog_columns = table.fetch_catalog_columns().await?;
    Ok(TableSnapshot { lock_row: LockRow::default(), catalog_columns, observation_columns: None })
}

/// Returns `None` if the ledger of `table` does not exist.
pub async fn read_lock_row(table: &Table) -> Result<Option<LockRow>> {
    match table.query_rows(&table.ledger.select_lock_row()).await {
        Err(WarehouseError::NotFound(_)) => Ok(None),
        rows => LockRow::from_rows(&table.ledger.name, &rows?).map(Some),
    }
}

pub fn build_unstable_schema_error(table: &Table) -> WarehouseError {
    let message = format!("the schema of {} changed during each of {MAX_SCHEMA_READS} reads", table.label);
    WarehouseError::Unavailable(message.into())
}
