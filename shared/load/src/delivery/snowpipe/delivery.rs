//! Implements [`DeliveryProtocol`] on the load log and the table's pipes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use snowchute_config::Delivery;
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::receipts::ReceiptIndex;
use snowchute_core::{Error, ObjectVersion, Result, RetryPolicy};
use snowchute_warehouse::Statement;
use tokio::sync::{Mutex, OnceCell};

use super::confirm::confirm_loads;
use super::load_log::{KindUpdate, LoadLog, LoadLogStore, PipeLoad};
use super::pipes::PipeSetStore;
use super::publish::{delete_piped_rows, format_pending_prefix, is_ingest_pending, resume_load, resume_other_versions};
use super::schema_change::prepare_pipes;
use crate::context::LoadContext;
use crate::decision::LoadDecision;
use crate::delivery::protocol::{CommitOutcome, DeliveryProperties, DeliveryProtocol, LoadAttempt, LoadRequest};
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::operation::LoadOperation;
use crate::schema::TableState;
use crate::stage::restrict_widening;
use crate::staged_load::StagedLoad;
use crate::write_mode::build_decider;

pub struct SnowpipeDelivery {
    context: Arc<LoadContext>,
    logs: LoadLogStore,
    pipe_sets: PipeSetStore,
    /// Serialises schema changes, so that a load that waited finds its change already applied.
    schema_lock: Mutex<()>,
    /// Set once the work bucket is known to have the load logs of the table.
    entries_checked: OnceCell<()>,
}

impl SnowpipeDelivery {
    pub fn new(context: &Arc<LoadContext>) -> Self {
        Self {
            context: context.clone(),
            logs: LoadLogStore::new(&context.project.work_bucket, &context.table.destination),
            pipe_sets: PipeSetStore::new(context),
            schema_lock: Mutex::default(),
            entries_checked: OnceCell::new(),
        }
    }

    /// Records `staged` in the load log, and publishes its files.
    async fn log_and_publish(&self, staged: &StagedLoad, operation: LoadOperation) -> Result<CommitOutcome> {
        let (pipeline, name, mut drift) = (&self.context.pipeline, &staged.entry.source_name, Vec::new());
        loop {
            let log = self.logs.read_log(name).await?;
            let entries = log.list_entries();
            let decision = build_decider(pipeline).decide_load(&staged.as_candidate(pipeline, operation, &entries));
            let (load, replaces) = match decision {
                LoadDecision::Backdate(time) => return Ok(CommitOutcome::Backdate(time)),
                LoadDecision::Refuse(reason) => return Err(Error::new_refusal(format!("{name}: {reason}"))),
                LoadDecision::AlreadyRecorded(entry) => {
                    return self.publish_logged_load(&log, &entry, staged, &drift).await.map(CommitOutcome::Finished);
                }
                LoadDecision::Skip(entry) => (PipeLoad::from(entry), Vec::new()),
                LoadDecision::SkipCopy { entry, replaces, .. } => (PipeLoad::from(entry), replaces),
                LoadDecision::Apply { replaces } => {
                    let _lock_guard = self.schema_lock.lock().await;
                    let Some((pipe_set, changes)) = prepare_pipes(&self.context, &self.pipe_sets, staged).await? else {
                        return Ok(CommitOutcome::Stale);
                    };
                    drift = changes;
                    (PipeLoad { entry: staged.entry.clone(), files: pipe_set.assign_files(staged) }, replaces)
                }
            };
            delete_piped_rows(&self.context, &log, &replaces).await?;
            let build_update = |old: LedgerEntry| {
                (old.load_id, Some(LedgerEntryKind::Replaced).filter(|_| old.source_id != staged.entry.source_id))
            };
            let updates = replaces.into_iter().map(build_update).collect();
            // Whether or not this write wins a race, the next iteration reads the result from the log.
            self.logs.append_record(&log, updates, Some(load)).await?;
        }
    }

    /// Publishes the load that `log` has as `entry`. It is either `staged`, or another load of the same version.
    async fn publish_logged_load(
        &self,
        log: &LoadLog,
        entry: &LedgerEntry,
        staged: &StagedLoad,
        drift: &[String],
    ) -> Result<AttemptOutcome> {
        let load = log.loads.iter().find(|load| load.entry.load_id == entry.load_id);
        let load = load.ok_or_else(|| self.context.build_schema_conflict_error())?;
        let staged_keys = staged.list_file_keys();
        let uses_staged_files = load.files.iter().any(|file| staged_keys.contains(&file.pending_key));
        if !uses_staged_files {
            self.context.stager.discard_files(&self.context.pipeline, staged_keys).await;
        }
        Ok(match resume_load(&self.context, load).await? {
            AttemptOutcome::Submitted(_) if uses_staged_files => {
                AttemptOutcome::Submitted(staged.build_receipt(entry, drift))
            }
            AttemptOutcome::AlreadyLoaded(_) if entry.load_id == staged.entry.load_id => {
                AttemptOutcome::Done(staged.build_receipt(entry, drift))
            }
            other => other,
        })
    }

    async fn tombstone_load(&self, load: &LedgerEntry) -> Result<()> {
        let kind = LedgerEntryKind::Unloaded;
        loop {
            let log = self.logs.read_log(&load.source_name).await?;
            match log.find_version(&load.source_id) {
                Some(PipeLoad { entry, .. }) if entry.kind == kind => return Ok(()),
                Some(PipeLoad { entry, .. }) => {
                    delete_piped_rows(&self.context, &log, std::slice::from_ref(entry)).await?;
                    self.logs.append_record(&log, vec![(entry.load_id.clone(), Some(kind))], None).await?
                }
                None => {
                    let tombstone = LedgerEntry { kind, ..load.clone() };
                    self.logs.append_record(&log, Vec::new(), Some(tombstone.into())).await?
                }
            };
        }
    }

    /// Appends a record for `reconcile` to the `log` of `source_name`. Fails if the log has grown since it was read.
    async fn append_repair_record(
        &self,
        source_name: &str,
        log: &LoadLog,
        updates: Vec<KindUpdate>,
        new_load: Option<PipeLoad>,
    ) -> Result<()> {
        match self.logs.append_record(log, updates, new_load).await? {
            true => Ok(()),
            false => {
                Err(Error::Retryable(format!("{source_name} was loaded concurrently; run `snowchute reconcile` again")))
            }
        }
    }

    /// Returns whether the work bucket has both a load log and a pipe set for the table.
    async fn has_stored_records(&self) -> Result<bool> {
        let work_bucket = &self.context.project.work_bucket;
        let mut logs = work_bucket.stream_objects(&self.logs.prefix);
        let mut pipe_sets = work_bucket.stream_objects(&self.pipe_sets.prefix);
        let (first_log, first_pipe_set) = futures::try_join!(logs.try_next(), pipe_sets.try_next())?;
        Ok(first_log.is_some() && first_pipe_set.is_some())
    }
}

#[async_trait]
impl DeliveryProtocol for SnowpipeDelivery {
    fn get_properties(&self) -> DeliveryProperties {
        DeliveryProperties {
            kind: Delivery::Snowpipe,
            is_asynchronous: true,
            stores_entries_in_work_bucket: true,
            max_loads_per_change: 1,
        }
    }

    async fn prepare_load(&self, request: &mut LoadRequest<'_>) -> Result<Option<AttemptOutcome>> {
        if self.context.project.config.uses_internal_stage() {
            let message = "`delivery = \"snowpipe\"` requires `storage.work` to be a gs://, az:// or s3:// bucket; \
                           set it, or remove `delivery`";
            return Err(Error::Config(message.to_owned()));
        }
        let source = &request.opened_source.source;
        self.entries_checked.get_or_try_init(|| self.check_entries_exist()).await?;
        let (log, source_id) = (self.logs.read_log(&source.name).await?, source.compute_id());
        resume_other_versions(&self.context, &log, &source_id).await?;
        match log.find_version(&source_id).filter(|_| request.operation == LoadOperation::Load) {
            Some(load) => resume_load(&self.context, load).await.map(Some),
            None => Ok(None),
        }
    }

    async fn try_load(&self, request: &LoadRequest<'_>, is_retry: bool) -> Result<LoadAttempt> {
        let LoadContext { pipeline, table, stager, .. } = &*self.context;
        // The work bucket's copy of the schema needs no running warehouse, but may be older than the table's.
        let base_state = match is_retry {
            false => Arc::new(self.pipe_sets.get_pipe_set().await?.to_table_state()),
            true => table.get_cached_state().await?,
        };
        let prefix = format_pending_prefix(&self.context);
        let result = async {
            let staged = stager.stage_source(pipeline, &request.opened_source, &base_state.schema, &prefix).await?;
            let result = self.log_and_publish(&staged, request.operation).await;
            let may_be_logged = match &result {
                Ok(outcome) => matches!(outcome, CommitOutcome::Finished(_)),
                Err(error) => error.get_retry_policy() == RetryPolicy::Automatic,
            };
            if !may_be_logged {
                stager.discard_load(pipeline, &staged).await;
            }
            result
        };
        Ok(LoadAttempt { result: result.await, base_state })
    }

    async fn has_schema_changed(&self, base_state: &Arc<TableState>) -> Result<bool> {
        let table = &self.context.table;
        let state = table.refresh_state(&table.get_cached_state().await?).await?;
        let get_columns = |state: &TableState| restrict_widening(&self.context.pipeline, &state.schema.columns);
        Ok(get_columns(&state) != get_columns(base_state))
    }

    async fn find_recorded_outcome(&self, _: &ObjectVersion) -> Result<Option<AttemptOutcome>> {
        // `prepare_load` reads the log before every conversion, because a logged load may still need to be published.
        Ok(None)
    }

    async fn confirm_loads(
        &self,
        receipts: &ReceiptIndex,
        may_resubmit: bool,
        finished_loads: &mut Vec<(String, AttemptOutcome)>,
    ) -> Result<usize> {
        confirm_loads(&self.context, &self.logs, receipts, may_resubmit, finished_loads).await
    }

    async fn list_entries(&self) -> Result<Vec<LedgerEntry>> {
        Ok(self.logs.list_loads().await?.into_iter().map(|load| load.entry).collect())
    }

    async fn read_related_entries(&self, load: &LedgerEntry) -> Result<Vec<LedgerEntry>> {
        Ok(self.logs.read_log(&load.source_name).await?.list_entries())
    }

    fn plan_statements(
        &self,
        _: &StagedLoad,
        state: &TableState,
        _: Vec<LedgerEntry>,
        _: &[LedgerEntry],
    ) -> Vec<Statement> {
        self.pipe_sets.plan_pipes(&state.schema).1
    }

    async fn check_entries_exist(&self) -> Result<()> {
        let table = &self.context.table;
        // The records are listed again because another process may have just delivered the first load.
        if self.has_stored_records().await?
            || table.get_cached_state().await?.schema.delivery != Delivery::Snowpipe
            || !table.has_loaded_rows().await?
            || self.has_stored_records().await?
        {
            return Ok(());
        }
        Err(table.format_lost_records_error("the work bucket has lost their Snowpipe records"))
    }

    async fn tombstone_loads(&self, loads: &[LedgerEntry]) -> Result<()> {
        for load in loads {
            self.tombstone_load(load).await?;
        }
        Ok(())
    }

    async fn list_pending_load_ids(&self, row_counts: &HashMap<&str, u64>) -> Result<HashSet<String>> {
        let mut load_ids = HashSet::new();
        for load in self.logs.list_loads().await? {
            if !row_counts.contains_key(load.entry.load_id.as_str()) && is_ingest_pending(&self.context, &load).await? {
                load_ids.insert(load.entry.load_id);
            }
        }
        Ok(load_ids)
    }

    async fn delete_lost_records(&self, lost_loads: &[LedgerEntry], is_table_missing: bool) -> Result<()> {
        if is_table_missing {
            self.context.project.work_bucket.delete_prefix(&self.pipe_sets.prefix).await?;
        }
        for load in lost_loads {
            let log = self.logs.read_log(&load.source_name).await?;
            self.append_repair_record(&load.source_name, &log, vec![(load.load_id.clone(), None)], None).await?;
        }
        Ok(())
    }

    async fn record_recovered_loads(&self, loads: &[LedgerEntry]) -> Result<()> {
        for load in loads {
            let log = self.logs.read_log(&load.source_name).await?;
            if log.find_version(&load.source_id).is_none() {
                self.append_repair_record(&load.source_name, &log, Vec::new(), Some(load.clone().into())).await?;
            }
        }
        Ok(())
    }

    async fn restore_objects(&self) -> Result<()> {
        self.pipe_sets.create_pipes(&*self.context.table.get_cached_state().await?).await.map(drop)
    }
}
