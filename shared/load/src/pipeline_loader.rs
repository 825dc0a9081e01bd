//! Loads the sources of one pipeline into its table.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use snowchute_config::{Delivery, Pipeline};
use snowchute_core::attempt::{AttemptOutcome, AttemptRunner};
use snowchute_core::directory::is_directory_name;
use snowchute_core::receipts::{Receipt, ReceiptState, ReceiptSummary};
use snowchute_core::storage::Bucket;
use snowchute_core::sweep::SourceInventory;
use snowchute_core::{Deadline, ExecutionMode, ObjectVersion, ReceiptStore, Result};
use snowchute_model::Column;

use crate::context::LoadContext;
use crate::delivery::{DeliveryProtocol, LoadRequest, convert_and_deliver};
use crate::feeds::is_empty_fetch;
use crate::ledger::LedgerEntry;
use crate::operation::LoadOperation;
use crate::orphaned_copies::{OrphanedCopy, find_copies_of_versions, find_orphaned_copies};
use crate::stage::{OpenedSource, restrict_widening};
use crate::table::{Table, start_migration, synchronize_child_observations};

/// Most concurrent loads are waiting for their commit, so this limit bounds the batch size and not memory.
const MAX_CONCURRENT_LOADS: usize = 256;
/// The number of tables of one pipeline that a sweep or an event loads concurrently.
pub const MAX_CONCURRENT_TABLES: usize = 16;

/// Loads the sources of one pipeline into its table. Any number of tasks and processes may do so concurrently.
pub struct PipelineLoader {
    pub pipeline: Arc<Pipeline>,
    pub receipts: ReceiptStore,
    pub(crate) context: Arc<LoadContext>,
    pub(crate) delivery: Box<dyn DeliveryProtocol>,
    /// A lock for each directory that is being loaded.
    directory_locks: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

impl PipelineLoader {
    pub(crate) fn new(context: Arc<LoadContext>, delivery: Box<dyn DeliveryProtocol>) -> Self {
        let (pipeline, receipts) = (context.pipeline.clone(), context.receipts.clone());
        Self { pipeline, receipts, context, delivery, directory_locks: Mutex::default() }
    }

    pub fn get_table(&self) -> &Arc<Table> {
        &self.context.table
    }

    /// Returns the table's name, unquoted, for messages.
    pub fn get_table_name(&self) -> &str {
        &self.context.table.label
    }

    pub fn uses_snowpipe(&self) -> bool {
        self.delivery.get_properties().kind == Delivery::Snowpipe
    }

    /// Returns the bucket that contains the pipeline's sources.
    pub fn get_source_bucket(&self) -> &Bucket {
        self.context.get_source_bucket()
    }

    pub async fn compute_fingerprint(&self) -> Result<String> {
        self.context.project.compute_fingerprint(&self.pipeline).await
    }

    pub fn build_attempt_runner<'a>(&'a self, fingerprint: &'a str, deadline: &'a Deadline) -> AttemptRunner<'a> {
        self.context.build_attempt_runner(fingerprint, deadline)
    }

    /// Returns the maximum number of concurrent loads. It is 1 with hooks, which must run in source order.
    pub fn get_load_concurrency(&self) -> usize {
        if self.pipeline.has_hooks() { 1 } else { MAX_CONCURRENT_LOADS }
    }

    /// Lists the table's sources and their receipts. Sends no request to the warehouse.
    pub async fn list_inventory(&self) -> Result<SourceInventory> {
        let mut inventory =
            SourceInventory::list_inventory(self.get_source_bucket(), &self.pipeline, &self.receipts).await?;
        if !self.pipeline.is_routed_by_path() {
            let sources = std::mem::take(&mut inventory.sources).into_iter();
            inventory.sources = sources.filter(|source| inventory.has_receipt(source, &ReceiptState::Routed)).collect();
        }
        Ok(inventory)
    }

    /// Returns the table's columns, which a conversion targets. The list is empty before the first load.
    pub async fn read_table_columns(&self) -> Result<Vec<Column>> {
        Ok(restrict_widening(&self.pipeline, &self.get_table().read_table_state().await?.schema.columns))
    }

    /// Lists every recorded load of the table, including those of other pipelines.
    pub async fn list_entries(&self) -> Result<Vec<LedgerEntry>> {
        self.delivery.list_entries().await
    }

    /// Lists the files that `deduplicate` has skipped as copies of `loads`, and that must load if those are unloaded.
    pub async fn list_orphaned_copies(&self, loads: &[LedgerEntry]) -> Result<Vec<OrphanedCopy>> {
        match self.pipeline.deduplicate {
            true => find_orphaned_copies(&self.context, &self.list_entries().await?, loads).await,
            false => Ok(Vec::new()),
        }
    }

    /// Records the pipeline's write mode and its options in the table's schema, overwriting the recorded ones, and
    /// detaches the child tables that the pipeline omits.
    pub async fn change_write_settings(&self) -> Result<()> {
        let table = self.get_table();
        let state = table.get_cached_state().await?;
        let mut schema = state.schema.clone();
        schema.set_write_settings(&self.pipeline);
        schema.child_tables.retain(|name| self.pipeline.iter_child_names().any(|child| child == name));
        if state.is_recorded && state.schema != schema {
            start_migration(table, &state, &schema).await?;
            let state = table.refresh_state(&state).await?;
            synchronize_child_observations(table, &state.schema).await?;
            table.refresh_state(&state).await?;
        }
        // The other modes do not update these tables, so a later change back must not find them.
        Ok(table.execute_plan(&table.drop_unused_observation_tables(&schema)).await?)
    }

    /// Loads the object or directory `key` of the pipeline's bucket, unless it has a final receipt.
    pub async fn load_object(&self, key: &str, deadline: &Deadline) -> Result<AttemptOutcome> {
        let fingerprint = self.compute_fingerprint().await?;
        Box::pin(self.run_attempt(&self.build_attempt_runner(&fingerprint, deadline), key)).await
    }

    /// Runs one attempt on `key` with a shared `runner`. The future is large, so callers box it.
    pub(crate) async fn run_attempt(&self, runner: &AttemptRunner<'_>, key: &str) -> Result<AttemptOutcome> {
        let (bucket, deadline) = (self.get_source_bucket(), runner.deadline);
        let load = |source: ObjectVersion| async move {
            match self.pipeline.is_recent(source.time) {
                true => self.deliver_source(bucket, &source, LoadOperation::Load, deadline).await,
                false => Ok(AttemptOutcome::SourceChanged),
            }
        };
        if !is_directory_name(key) {
            return runner.process_object(bucket, key, load).await;
        }
        // Each part raises an event. The first task converts the directory, and the others then find its receipt.
        let lock = self.get_directory_lock(key);
        let _guard = deadline.run_with_deadline(async { Ok(lock.lock().await) }).await?;
        runner.process_directory(bucket, &self.pipeline, key, load).await
    }

    fn get_directory_lock(&self, name: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.directory_locks.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(name).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(name.to_owned(), Arc::downgrade(&lock));
        lock
    }

    /// Loads `source` from any `bucket`. The ledger decides whether to load it, regardless of its receipts.
    pub async fn load_source(
        &self,
        bucket: &Bucket,
        source: &ObjectVersion,
        operation: LoadOperation,
    ) -> Result<AttemptOutcome> {
        use ReceiptState::{Loaded, Submitted, Unloaded};
        let (fingerprint, deadline) = (self.compute_fingerprint().await?, Deadline::default());
        let receipts = self.receipts.list_source_receipts(&source.name).await?;
        let has_final_receipt =
            receipts.iter_version(&source.version_hash).any(|receipt| matches!(receipt.state, Loaded | Unloaded));
        let mut source = source.clone();
        source.is_overwrite = receipts.has_other_load(&source.version_hash);
        let source = &source;
        let is_outdated = |receipt: &ReceiptSummary| {
            receipt.version_hash == source.version_hash && matches!(receipt.state, Loaded | Unloaded | Submitted)
        };
        let load = async {
            // A ledger query is cheaper than a conversion that turns out to be unnecessary.
            if has_final_receipt
                && operation == LoadOperation::Load
                && let Some(outcome) = self.delivery.find_recorded_outcome(source).await?
            {
                return Ok(outcome);
            }
            bucket.wait_for_writers(source).await?;
            let outcome = self.deliver_source(bucket, source, operation, &deadline).await?;
            if matches!(outcome, AttemptOutcome::Done(_) | AttemptOutcome::Submitted(_)) {
                self.receipts.remove_matching_receipts(&source.name, is_outdated).await?;
            }
            Ok(outcome)
        };
        self.build_attempt_runner(&fingerprint, &deadline).process_source(source, &receipts, load).await
    }

    async fn deliver_source(
        &self,
        bucket: &Bucket,
        source: &ObjectVersion,
        operation: LoadOperation,
        deadline: &Deadline,
    ) -> Result<AttemptOutcome> {
        let directory = source.directory.as_ref();
        if let Some(reason) = directory.and_then(|directory| directory.find_waiting_reason(&self.pipeline)) {
            return Ok(AttemptOutcome::Waiting(reason));
        }
        let started_at = Instant::now();
        let opened_source = OpenedSource::open_source(&self.pipeline, bucket, source).await?;
        if let Some(manifest) = &opened_source.manifest
            && is_empty_fetch(&self.context, &*self.delivery, source, manifest).await?
        {
            // A fetch without responses is not an empty snapshot, so it must not replace any rows.
            return Ok(AttemptOutcome::AlreadyLoaded(Receipt { source: source.name.clone(), ..Receipt::default() }));
        }
        // Only a command prints the number of superseded rows.
        let needs_row_counts = matches!(deadline.get_execution_mode(), ExecutionMode::Command);
        let bytes_read = opened_source.get_input_bytes();
        let request = LoadRequest { opened_source, operation, needs_row_counts, truncated_hash: None };
        let outcome = convert_and_deliver(&self.context, &*self.delivery, request).await?;
        if let AttemptOutcome::Done(receipt) | AttemptOutcome::Submitted(receipt) = &outcome {
            self.log_delivery(receipt, bytes_read, started_at.elapsed());
        }
        // This precedes the receipt, so that the next attempt repeats it after a crash.
        if self.pipeline.deduplicate && self.pipeline.has_sources() && source.is_overwrite {
            self.load_orphaned_copies(source).await?;
        }
        Ok(outcome)
    }

    /// Loads a copy of the content that `source` has overwritten. The future is boxed because it is recursive.
    fn load_orphaned_copies<'a>(&'a self, source: &'a ObjectVersion) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let orphans = find_copies_of_versions(&self.context, &*self.delivery, source).await?;
            for copy in orphans.into_iter().filter_map(|orphan| orphan.source) {
                self.load_source(self.get_source_bucket(), &copy, LoadOperation::Reload).await?;
            }
            Ok(())
        })
    }

    fn log_delivery(&self, receipt: &Receipt, bytes_read: u64, duration: Duration) {
        let event = if self.delivery.get_properties().is_asynchronous { "submitted" } else { "loaded" };
        let (pipeline, table) = (&self.pipeline.name, self.get_table_name());
        let Receipt { source, load_id, drift, notes, .. } = receipt;
        if !drift.is_empty() {
            tracing::warn!(event = "schema_drift", pipeline, table, source, load_id, "{source}: {}", drift.join("; "));
        }
        tracing::info!(
            event,
            pipeline,
            table,
            source,
            load_id,
            rows_read = receipt.read_count,
            rows_rejected = receipt.rejected,
            bytes_read,
            bytes_staged = receipt.staged_bytes,
            duration_ms = duration.as_millis() as u64,
            notes = Some(notes.join("; ")).filter(|notes| !notes.is_empty()),
            "{event} {source}"
        );
    }
}
