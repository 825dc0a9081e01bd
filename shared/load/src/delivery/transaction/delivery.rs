//! Implements [`DeliveryProtocol`] on the table's ledger and commit queue.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use snowchute_config::Delivery;
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::receipts::ReceiptIndex;
use snowchute_core::{Error, ObjectVersion, Result};
use snowchute_warehouse::Statement;

use super::ledger_changes;
use super::plan::CommitPlanner;
use super::preconditions::{check_new_children, check_rejects_name, find_truncated_version, lacks_configured_column};
use super::queue::CommitQueue;
use super::request::CommitRequest;
use crate::context::{LOADS_PER_STATEMENT, LoadContext};
use crate::decision::is_final;
use crate::delivery::protocol::{
    CommitOutcome, DeliveryProperties, DeliveryProtocol, LoadAttempt, LoadRequest, build_recorded_outcome,
};
use crate::ledger::{LedgerEntry, LedgerFilter};
use crate::operation::LoadOperation;
use crate::retype::Retyper;
use crate::schema::TableState;
use crate::stage::STAGING_PREFIX;
use crate::staged_load::StagedLoad;
use crate::write_mode::build_decider;

pub struct TransactionDelivery {
    context: Arc<LoadContext>,
    commit_queue: Arc<CommitQueue>,
    /// One for the table, and one for each of its children.
    retypers: Vec<Retyper>,
}

impl TransactionDelivery {
    pub fn new(context: &Arc<LoadContext>, commit_queue: &Arc<CommitQueue>) -> Self {
        Self { context: context.clone(), commit_queue: commit_queue.clone(), retypers: Retyper::list_retypers(context) }
    }

    /// Converts the source for `state`. Returns `None` if the table had to be retyped first, so that `state` is stale.
    async fn stage_source(&self, request: &LoadRequest<'_>, state: &TableState) -> Result<Option<StagedLoad>> {
        for retyper in &self.retypers {
            if retyper.retype_columns(state).await? {
                return Ok(None);
            }
        }
        let LoadContext { pipeline, stager, .. } = &*self.context;
        let staged = stager.stage_source(pipeline, &request.opened_source, &state.schema, STAGING_PREFIX).await?;
        Ok(Some(StagedLoad { truncated_hash: request.truncated_hash.clone(), ..staged }))
    }
}

#[async_trait]
impl DeliveryProtocol for TransactionDelivery {
    fn get_properties(&self) -> DeliveryProperties {
        DeliveryProperties {
            kind: Delivery::Transaction,
            is_asynchronous: false,
            stores_entries_in_work_bucket: false,
            max_loads_per_change: LOADS_PER_STATEMENT,
        }
    }

    async fn prepare_load(&self, request: &mut LoadRequest<'_>) -> Result<Option<AttemptOutcome>> {
        request.truncated_hash = find_truncated_version(&self.context, &request.opened_source).await?;
        Ok(None)
    }

    async fn try_load(&self, request: &LoadRequest<'_>, _is_retry: bool) -> Result<LoadAttempt> {
        let LoadContext { pipeline, table, stager, .. } = &*self.context;
        let pending_guard = self.commit_queue.register_pending_load();
        let state = table.get_cached_state().await?;
        if request.operation != LoadOperation::Load && state.exists && !state.schema.has_all_metadata() {
            return Err(self.context.build_missing_metadata_error());
        }
        if !state.is_recorded {
            check_rejects_name(&self.context).await?;
        }
        check_new_children(&self.context, &state).await?;
        let result = match self.stage_source(request, &state).await {
            Ok(None) => Ok(CommitOutcome::Stale),
            Ok(Some(staged)) => {
                let staged = Arc::new(staged);
                let commit_request = CommitRequest {
                    staged: staged.clone(),
                    pipeline: pipeline.clone(),
                    operation: request.operation,
                    needs_row_counts: request.needs_row_counts,
                    is_overwrite: request.opened_source.source.is_overwrite,
                };
                let result = self.commit_queue.commit_load(commit_request, pending_guard).await;
                // A commit that timed out but is still running now fails, and the load is retried.
                stager.discard_load(pipeline, &staged).await;
                result
            }
            Err(error) => {
                drop(pending_guard);
                // A concurrent load may be adding the column that this source lacks.
                if matches!(error, Error::Refused { .. }) && lacks_configured_column(pipeline, &state.schema) {
                    self.commit_queue.wait_until_idle().await;
                }
                Err(error)
            }
        };
        Ok(LoadAttempt { base_state: state, result })
    }

    async fn has_schema_changed(&self, base_state: &Arc<TableState>) -> Result<bool> {
        Ok(self.context.table.refresh_state(base_state).await?.schema != base_state.schema)
    }

    async fn find_recorded_outcome(&self, source: &ObjectVersion) -> Result<Option<AttemptOutcome>> {
        let LoadContext { pipeline, table, .. } = &*self.context;
        // This fails if the table was dropped, or has lost its ledger.
        table.get_cached_state().await?;
        let entries = table.read_entries(&LedgerFilter::SourceIds(vec![&source.compute_id()])).await?;
        Ok(entries.iter().find(|entry| is_final(entry, pipeline)).map(build_recorded_outcome))
    }

    async fn confirm_loads(&self, _: &ReceiptIndex, _: bool, _: &mut Vec<(String, AttemptOutcome)>) -> Result<usize> {
        Ok(0)
    }

    async fn list_entries(&self) -> Result<Vec<LedgerEntry>> {
        Ok(self.context.table.read_entries(&LedgerFilter::All).await?)
    }

    async fn read_related_entries(&self, load: &LedgerEntry) -> Result<Vec<LedgerEntry>> {
        let filter = build_decider(&self.context.pipeline).build_filter([load]);
        Ok(self.context.table.read_entries(&filter).await?)
    }

    fn plan_statements(
        &self,
        staged: &StagedLoad,
        state: &TableState,
        replaced: Vec<LedgerEntry>,
        ledger_entries: &[LedgerEntry],
    ) -> Vec<Statement> {
        let LoadContext { pipeline, table, .. } = &*self.context;
        let filter = build_decider(pipeline).build_filter([&staged.entry]);
        let (loads, skipped) = (vec![staged], Vec::new());
        CommitPlanner { table, pipeline, state, loads, replaced, skipped, filter, ledger_entries }.build_plan()
    }

    async fn check_entries_exist(&self) -> Result<()> {
        // `tombstone_loads` reads the table's state, which fails if the ledger is lost.
        Ok(())
    }

    async fn tombstone_loads(&self, loads: &[LedgerEntry]) -> Result<()> {
        ledger_changes::tombstone_loads(&self.context, loads).await
    }

    async fn list_pending_load_ids(&self, _: &HashMap<&str, u64>) -> Result<HashSet<String>> {
        Ok(HashSet::new())
    }

    async fn delete_lost_records(&self, _: &[LedgerEntry], _: bool) -> Result<()> {
        Ok(())
    }

    async fn record_recovered_loads(&self, loads: &[LedgerEntry]) -> Result<()> {
        ledger_changes::record_recovered_loads(&self.context, loads).await
    }

    async fn restore_objects(&self) -> Result<()> {
        Ok(())
    }
}
