//! The interface that each delivery implements.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use snowchute_config::Delivery;
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::receipts::{ReceiptIndex, ReceiptState};
use snowchute_core::{ObjectVersion, Result};
use snowchute_warehouse::Statement;

use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::operation::LoadOperation;
use crate::schema::TableState;
use crate::stage::OpenedSource;
use crate::staged_load::StagedLoad;

/// The constants of a delivery.
pub struct DeliveryProperties {
    /// The value that the table's schema records.
    pub kind: Delivery,
    /// Whether rows reach the table after their load has returned, so that a sweep must confirm them.
    pub is_asynchronous: bool,
    /// Whether its entries are in the work bucket, where they can be lost while the ledger survives.
    pub stores_entries_in_work_bucket: bool,
    /// The maximum number of loads in one call of `tombstone_loads` or `record_recovered_loads`.
    pub max_loads_per_change: usize,
}

/// A source to deliver.
pub struct LoadRequest<'a> {
    pub opened_source: OpenedSource<'a>,
    pub operation: LoadOperation,
    /// Whether the receipt must have the number of superseded rows, which may cost a query.
    pub needs_row_counts: bool,
    /// See [`Candidate::truncated_hash`](crate::decision::Candidate::truncated_hash).
    pub truncated_hash: Option<String>,
}

/// The result of delivering one conversion of a source.
pub enum CommitOutcome {
    Finished(AttemptOutcome),
    /// The table's schema has changed, so the source must be converted again.
    Stale,
    /// The source must be converted again with this source time.
    Backdate(DateTime<Utc>),
}

/// Returns the outcome for a source version that an earlier attempt has recorded as `entry`.
pub fn build_recorded_outcome(entry: &LedgerEntry) -> AttemptOutcome {
    match entry.kind {
        LedgerEntryKind::Unloaded => AttemptOutcome::AlreadyFinal(ReceiptState::Unloaded),
        _ => AttemptOutcome::AlreadyLoaded(entry.to_receipt()),
    }
}

/// One conversion of a source, and its delivery.
pub struct LoadAttempt {
    /// The state of the table that the source was converted for.
    pub base_state: Arc<TableState>,
    pub result: Result<CommitOutcome>,
}

/// A way to deliver each source version to one table exactly once, and the record of loads that guarantees it.
///
/// Any number of tasks and processes may call any method concurrently. A method that fails or is cancelled may still
/// have taken effect, and repeating it never duplicates rows.
#[async_trait]
pub trait DeliveryProtocol: Send + Sync {
    fn get_properties(&self) -> DeliveryProperties;

    /// Runs once, before the first conversion of a source. Returns an outcome if no conversion is needed.
    async fn prepare_load(&self, request: &mut LoadRequest<'_>) -> Result<Option<AttemptOutcome>>;

    /// Converts the source for the cached schema, and delivers it. `is_retry` is set after an outdated conversion.
    async fn try_load(&self, request: &LoadRequest<'_>, is_retry: bool) -> Result<LoadAttempt>;

    /// Re-reads the table's schema, and returns whether a conversion for it could differ from one for `base_state`.
    async fn has_schema_changed(&self, base_state: &Arc<TableState>) -> Result<bool>;

    /// Returns the outcome that is recorded for this version of `source`, unless `prepare_load` would return it.
    async fn find_recorded_outcome(&self, source: &ObjectVersion) -> Result<Option<AttemptOutcome>>;

    /// Writes the final receipt of each submitted load in `receipts` that has finished, and adds its source name and
    /// outcome to `finished_loads`, even if it then fails. Returns the number of loads that are still pending.
    async fn confirm_loads(
        &self,
        receipts: &ReceiptIndex,
        may_resubmit: bool,
        finished_loads: &mut Vec<(String, AttemptOutcome)>,
    ) -> Result<usize>;

    /// Lists every recorded load of the table.
    async fn list_entries(&self) -> Result<Vec<LedgerEntry>>;

    /// Reads the entries that the decision on `load` depends on.
    async fn read_related_entries(&self, load: &LedgerEntry) -> Result<Vec<LedgerEntry>>;

    /// Returns the statements that would deliver `staged` and delete the `replaced` loads, for a dry run.
    fn plan_statements(
        &self,
        staged: &StagedLoad,
        state: &TableState,
        replaced: Vec<LedgerEntry>,
        ledger_entries: &[LedgerEntry],
    ) -> Vec<Statement>;

    /// Fails if the table has loaded rows whose entries the work bucket has lost, since they could then load twice.
    async fn check_entries_exist(&self) -> Result<()>;

    /// Deletes the rows of `loads`, and records a tombstone for each of their source versions.
    async fn tombstone_loads(&self, loads: &[LedgerEntry]) -> Result<()>;

    /// Returns the ids of the loads that are not in `row_counts`, but whose rows may still arrive in the table.
    async fn list_pending_load_ids(&self, row_counts: &HashMap<&str, u64>) -> Result<HashSet<String>>;

    /// Deletes what the work bucket records about the `lost_loads`, and about the table if `is_table_missing`.
    async fn delete_lost_records(&self, lost_loads: &[LedgerEntry], is_table_missing: bool) -> Result<()>;

    /// Records those of `loads` whose source versions are not recorded. Changes no row of the table.
    async fn record_recovered_loads(&self, loads: &[LedgerEntry]) -> Result<()>;

    /// Creates the objects that loads need besides the table and its ledger, if they are missing.
    async fn restore_objects(&self) -> Result<()>;
}
