//! Prepares a table for loading, and caches its state.

use std::sync::Arc;
use std::time::Duration;

use snowchute_core::retry::BackoffPolicy;
use snowchute_core::{Error, Result};
use snowchute_warehouse::WarehouseError;

use super::handle::Table;
use super::migration::{drop_stale_columns, finish_migration};
use super::snapshot::{
    MAX_SCHEMA_READS, TableSnapshot, build_unstable_schema_error, read_catalog_snapshot, read_lock_row, read_snapshot,
};
use crate::ledger::LEDGER_FORMAT_VERSION;
use crate::schema::TableState;

/// A preparation step can fail because another process ran the same step concurrently.
const PREPARATION_BACKOFF: BackoffPolicy = BackoffPolicy::new(Duration::from_millis(40), 4);

/// The operation that a table is prepared for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Load,
    /// Only a repair may proceed if the ledger or the table was dropped.
    Repair,
}

impl Table {
    /// Returns the cached state, and prepares the table on first use. A stale state is safe, because each commit
    /// asserts the epoch.
    pub async fn get_cached_state(&self) -> Result<Arc<TableState>> {
        let mut cached_state = self.cached_state.lock().await;
        match &*cached_state {
            Some(state) => Ok(state.clone()),
            None => Ok(cached_state.insert(Arc::new(self.prepare_with_children().await?)).clone()),
        }
    }

    /// Reads the state again, unless another task has already replaced `stale_state` in the cache.
    pub async fn refresh_state(&self, stale_state: &Arc<TableState>) -> Result<Arc<TableState>> {
        self.cached_state.lock().await.take_if(|state| Arc::ptr_eq(state, stale_state));
        self.get_cached_state().await
    }

    /// Reads the state without changing the warehouse or the cache.
    pub async fn read_table_state(&self) -> Result<TableState> {
        let mut state = self.read_own_state().await?;
        for name in &state.schema.child_tables {
            state.schema.children.insert(name.clone(), self.get_child(name).read_own_state().await?);
        }
        Ok(state)
    }

    /// Fails if `state`, which is this table's, has a schema that was recorded for another parent or for none.
    pub fn check_parent(&self, state: &TableState) -> Result<()> {
        let (label, recorded_parent) = (&self.label, &state.schema.parent_table);
        let message = match (recorded_parent, &self.parent_name) {
            _ if !state.is_recorded || *recorded_parent == self.parent_name => return Ok(()),
            (Some(parent), None) => format!("{label} is a child table of {parent}, and changes only with that table"),
            _ => format!("{label} is already loaded from elsewhere; choose another name in `child_tables`"),
        };
        Err(Error::Retryable(message))
    }

    async fn prepare_with_children(&self) -> Result<TableState> {
        let mut state = self.prepare_table_state(Purpose::Load).await?;
        for name in &state.schema.child_tables {
            state.schema.children.insert(name.clone(), self.get_child(name).prepare_table_state(Purpose::Load).await?);
        }
        Ok(state)
    }

    async fn read_own_state(&self) -> Result<TableState> {
        let snapshot = match read_snapshot(self).await? {
            Some(snapshot) => snapshot,
            None => read_catalog_snapshot(self).await?,
        };
        Ok(snapshot.to_state(self.dialect))
    }

    /// Prepares the ledger for `reconcile`, and returns the epoch. Succeeds even if the ledger or table was dropped.
    pub async fn open_for_repair(&self) -> Result<u64> {
        self.cached_state.lock().await.take();
        Ok(self.prepare_table_state(Purpose::Repair).await?.epoch)
    }

    /// Fails if the table has loaded rows and the ledger has no schema, because every source would then load again.
    pub async fn check_ledger_exists(&self) -> Result<()> {
        self.check_snapshot_has_ledger(read_snapshot(self).await?.as_ref()).await
    }

    /// Returns whether the table exists and has a row that a load wrote.
    pub async fn has_loaded_rows(&self) -> Result<bool> {
        if !read_catalog_snapshot(self).await?.to_state(self.dialect).schema.has_all_metadata() {
            return Ok(false);
        }
        // Bypasses the policy check, which would block the first append to a user's table that has a policy.
        let sql = format!("SELECT 1 FROM {} WHERE _load_id IS NOT NULL LIMIT 1", self.name);
        Ok(!self.warehouse.query_rows(&sql, &self.label).await?.is_empty())
    }

    /// Returns the error for a table that has loaded rows, but no record of their loads because of `cause`.
    pub fn format_lost_records_error(&self, cause: &str) -> Error {
        Error::Retryable(format!(
            "the table {} has loaded rows, but {cause}, so its sources could load twice. Run {} to rebuild the record \
             of its loads",
            self.label,
            self.format_reconcile_command()
        ))
    }

    /// Creates or upgrades the ledger, finishes any migration in progress, and returns the state.
    async fn prepare_table_state(&self, purpose: Purpose) -> Result<TableState> {
        self.warehouse.prepare_schemas(&self.name).await?;
        self.warehouse.verify_session_parameters().await?;
        let (mut last_error, mut backoff) = (None, PREPARATION_BACKOFF.start_backoff());
        for _ in 0..MAX_SCHEMA_READS {
            let snapshot = read_snapshot(self).await?;
            if purpose == Purpose::Load {
                self.check_snapshot_has_ledger(snapshot.as_ref()).await?;
            }
            let is_dropped =
                |snapshot: &TableSnapshot| snapshot.lock_row.schema.is_some() && snapshot.catalog_columns.is_none();
            let result = match &snapshot {
                None => self.execute_plan(&self.ledger.plan_creation()).await,
                Some(snapshot) if snapshot.lock_row.migration.is_some() => finish_migration(self, snapshot).await,
                Some(snapshot) if purpose == Purpose::Load && is_dropped(snapshot) => {
                    return Err(self.build_table_dropped_error());
                }
                Some(snapshot) if purpose == Purpose::Load && snapshot.lacks_observations() => {
                    let cause = format!("its observations {} do not exist", self.observations);
                    return Err(self.format_lost_records_error(&cause));
                }
                Some(TableSnapshot { lock_row, .. }) if lock_row.format_version < LEDGER_FORMAT_VERSION => {
                    self.upgrade_ledger(lock_row.epoch).await
                }
                Some(snapshot) => match self.plan_observation_columns(snapshot)? {
                    plan if !plan.is_empty() => self.execute_plan(&plan).await,
                    _ => {
                        drop_stale_columns(self, snapshot).await;
                        let state = snapshot.to_state(self.dialect);
                        return self.check_parent(&state).map(|()| state);
                    }
                },
            };
            match result {
                Ok(()) | Err(WarehouseError::Assertion(_)) => {}
                Err(error @ WarehouseError::Unavailable(_)) => return Err(error.into()),
                Err(error) if backoff.wait_for_retry().await => last_error = Some(error),
                Err(error) => return Err(error.into()),
            }
        }
        Err(last_error.unwrap_or_else(|| build_unstable_schema_error(self)).into())
    }

    async fn upgrade_ledger(&self, epoch: u64) -> snowchute_warehouse::Result<()> {
        let existing_columns = self.warehouse.describe_table(&self.ledger.name, &self.label).await?.unwrap_or_default();
        self.execute_plan(&self.ledger.plan_upgrade(&existing_columns, epoch)).await
    }

    async fn check_snapshot_has_ledger(&self, snapshot: Option<&TableSnapshot>) -> Result<()> {
        let is_consistent =
            |snapshot: &TableSnapshot| snapshot.lock_row.schema.is_some() || snapshot.catalog_columns.is_none();
        // The lock row is read again because another process may have just committed the first load.
        if snapshot.is_some_and(is_consistent)
            || !self.has_loaded_rows().await?
            || read_lock_row(self).await?.is_some_and(|lock_row| lock_row.schema.is_some())
        {
            return Ok(());
        }
        Err(self.format_lost_records_error(&format!("its ledger {} does not exist", self.ledger.name)))
    }

    /// The table is not recreated, because it would contain only future loads and would block `UNDROP`.
    fn build_table_dropped_error(&self) -> Error {
        Error::Retryable(format!(
            "the table {} has a ledger but does not exist, or is not visible to this role. Restore it, or run {} to \
             load everything again",
            self.label,
            self.format_reconcile_command()
        ))
    }

    fn format_reconcile_command(&self) -> String {
        let name = self.parent_name.as_deref().or(self.label.rsplit('.').next());
        format!("`snowchute reconcile --table {}`", name.unwrap_or_default())
    }
}
