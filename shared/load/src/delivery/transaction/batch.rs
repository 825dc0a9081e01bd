//! Commits one batch: decides on each load, evolves the schema and executes the plan. After a conflict, it re-reads the
//! ledger or the schema and retries the remaining loads.

use std::sync::Arc;
use std::time::Duration;

use snowchute_config::{Delivery, Pipeline};
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::receipts::Receipt;
use snowchute_core::retry::BackoffPolicy;
use snowchute_core::{Error, Result};
use snowchute_warehouse::{AssertionKind, WarehouseError};

use super::plan::CommitPlanner;
use super::request::{CommitRequest, QueuedRequest};
use crate::decision::{LoadDecision, format_copy_note, format_sibling_refusal};
use crate::delivery::protocol::{CommitOutcome, build_recorded_outcome};
use crate::ledger::{LedgerEntry, LedgerEntryKind, LedgerFilter};
use crate::operation::LoadOperation;
use crate::schema::{Compatibility, EvolutionPolicy, HierarchyEvolver, TableState};
use crate::staged_load::StagedLoad;
use crate::table::{Table, start_next_migration};
use crate::write_mode::{build_decider, select_strategy};

/// Each conflict means that another process made progress, so few attempts are needed in practice.
const MAX_COMMIT_ATTEMPTS: u32 = 30;
const LOCK_BACKOFF: BackoffPolicy = BackoffPolicy::new(Duration::from_millis(500), 4);

/// Commits `requests`, which must have one pipeline and operation, and sends each its result.
pub async fn commit_batch(table: &Table, mut requests: Vec<QueuedRequest>) {
    let Some(pipeline) = requests.first().map(|first| first.request.pipeline.clone()) else { return };
    // The oldest source determines the columns of a new table.
    requests.sort_by_cached_key(|queued| {
        (queued.request.staged.entry.source_time, queued.request.staged.entry.source_name.clone())
    });
    let mut batches = vec![requests];
    while let Some(requests) = batches.pop() {
        let items =
            requests.into_iter().map(|queued| BatchItem { queued, drift: Vec::new(), original: None }).collect();
        let mut batch = Batch { table, pipeline: &pipeline, items, ledger_entries: None };
        match batch.commit_with_retries().await {
            Ok(()) => {}
            // Bisecting the batch isolates a failing load, so that the others still commit.
            Err(BatchError::Statement(_)) if batch.items.len() > 1 => {
                let mut first_half: Vec<_> = batch.items.into_iter().map(|item| item.queued).collect();
                batches.push(first_half.split_off(first_half.len() / 2));
                batches.push(first_half);
            }
            Err(BatchError::Statement(WarehouseError::Data(cause))) => {
                batch.send_results(|item| Some(Err(item.build_refusal(&cause))));
            }
            Err(BatchError::Statement(error)) => batch.send_results(|_| Some(Err(error.clone().into()))),
            Err(BatchError::Other(error)) => batch.send_results(|_| Some(Err(error.clone()))),
        }
    }
}

enum BatchError {
    /// A statement failed, possibly because of a single load.
    Statement(WarehouseError),
    Other(Error),
}

impl BatchError {
    fn from_invalid_data(reason: &str) -> Self {
        Self::Statement(WarehouseError::Data(reason.into()))
    }
}

impl<E: Into<Error>> From<E> for BatchError {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

/// The result of executing a plan, which is retried according to its error.
type PlanResult = Result<(), WarehouseError>;

struct BatchItem {
    queued: QueuedRequest,
    /// The schema changes that this load has caused so far.
    drift: Vec<String>,
    /// The source whose content this load repeats, according to the latest decision.
    original: Option<String>,
}

impl BatchItem {
    fn get_staged_load(&self) -> &StagedLoad {
        &self.queued.request.staged
    }

    fn get_entry(&self) -> &LedgerEntry {
        &self.get_staged_load().entry
    }

    fn build_refusal(&self, reason: &dyn std::fmt::Display) -> Error {
        Error::new_refusal(format!("{}: {reason}", self.get_entry().source_name))
    }

    /// Builds the outcome of this load from `recorded`, the ledger's entry for its source version.
    fn build_outcome(&self, recorded: &LedgerEntry, has_row_counts: bool) -> CommitOutcome {
        if recorded.kind == LedgerEntryKind::Unloaded || recorded.load_id != self.get_entry().load_id {
            return CommitOutcome::Finished(build_recorded_outcome(recorded));
        }
        let mut receipt = self.get_staged_load().build_receipt(recorded, &self.drift);
        if let Some(original) = self.original.as_deref().filter(|_| recorded.kind == LedgerEntryKind::Duplicate) {
            receipt.notes = vec![format_copy_note(original)];
        }
        let superseded = receipt.superseded.filter(|_| has_row_counts);
        CommitOutcome::Finished(AttemptOutcome::Done(Receipt { superseded, ..receipt }))
    }

    /// Adds an applied load to `evolver`. Returns the item's result, or `None` if it is to be committed.
    fn apply_decision(
        &mut self,
        decision: LoadDecision,
        evolver: &mut HierarchyEvolver,
    ) -> Option<Result<CommitOutcome>> {
        let StagedLoad { summary, base_columns, child_base_columns, .. } = self.get_staged_load();
        match decision {
            LoadDecision::AlreadyRecorded(entry) => Some(Ok(self.build_outcome(&entry, true))),
            LoadDecision::Refuse(reason) => Some(Err(self.build_refusal(&reason))),
            LoadDecision::Backdate(time) => Some(Ok(CommitOutcome::Backdate(time))),
            LoadDecision::Skip(_) => None,
            LoadDecision::SkipCopy { original, .. } => {
                self.original = Some(original);
                None
            }
            LoadDecision::Apply { .. } => match evolver.add_load(summary, base_columns, child_base_columns) {
                Compatibility::Stale => Some(Ok(CommitOutcome::Stale)),
                Compatibility::Refused(reason) => Some(Err(self.build_refusal(&reason))),
                Compatibility::Compatible(mut drift) => {
                    drift.retain(|change| !self.drift.contains(change));
                    self.drift.extend(drift);
                    None
                }
            },
        }
    }
}

struct Batch<'a> {
    table: &'a Table,
    pipeline: &'a Pipeline,
    /// The loads that have no result yet.
    items: Vec<BatchItem>,
    /// The ledger's entries for `items`. `None` until read: there are usually none, which the commit assumes and
    /// asserts.
    ledger_entries: Option<Vec<LedgerEntry>>,
}

impl Batch<'_> {
    async fn commit_with_retries(&mut self) -> Result<(), BatchError> {
        let mut lock_backoff = LOCK_BACKOFF.start_backoff();
        for _ in 0..MAX_COMMIT_ATTEMPTS {
            let state = self.table.get_cached_state().await?;
            let error = match self.try_commit(&state).await? {
                Ok(()) if self.items.is_empty() => return Ok(()),
                Ok(()) => continue,
                Err(error) => error,
            };
            match error {
                WarehouseError::Assertion(AssertionKind::Ledger) => self.read_ledger().await?,
                WarehouseError::Assertion(AssertionKind::Epoch) => drop(self.table.refresh_state(&state).await?),
                WarehouseError::Assertion(AssertionKind::MigratedValues) => {
                    return Err(BatchError::from_invalid_data(
                        "a column that has no type yet contains text that no load wrote; declare it as text",
                    ));
                }
                WarehouseError::Assertion(AssertionKind::SiblingPart) => {
                    let reason = format_sibling_refusal("a file with some of the same keys");
                    return Err(BatchError::from_invalid_data(&reason));
                }
                WarehouseError::Assertion(AssertionKind::SnapshotPart) => {
                    let reason = format_sibling_refusal("a snapshot with none of its keys");
                    return Err(BatchError::from_invalid_data(&reason));
                }
                WarehouseError::Assertion(AssertionKind::EmptyKey) => {
                    return Err(BatchError::from_invalid_data(
                        "a response has no records for a key that has rows in the table; set `allow_empty` to delete \
                         those rows",
                    ));
                }
                WarehouseError::LockTimeout(_) if lock_backoff.wait_for_retry().await => {}
                WarehouseError::LockTimeout(_) | WarehouseError::Unavailable(_) => return Err(error.into()),
                // The table's schema may have changed since the plan was built.
                _ if *self.table.refresh_state(&state).await? != *state => {}
                _ => return Err(BatchError::Statement(error)),
            }
        }
        Err(Error::Retryable(format!("{} kept changing during the commit", self.table.label)).into())
    }

    /// Runs one step: reads the ledger, migrates the schema, or commits. Items that get a result leave the batch.
    async fn try_commit(&mut self, state: &Arc<TableState>) -> Result<PlanResult> {
        // If entries are likely to exist, reading them costs less than a commit that fails its assertion.
        if self.ledger_entries.is_none() && self.expects_ledger_entries() {
            self.read_ledger().await?;
        }
        let (table, pipeline) = (self.table, self.pipeline);
        let policy = EvolutionPolicy { pipeline, delivery: Delivery::Transaction, dialect: table.dialect };
        let mut evolver = match HierarchyEvolver::new(state, policy) {
            Ok(evolver) => evolver,
            Err(_) if table.refresh_state(state).await? != *state => return Ok(Ok(())),
            Err(reason) => return Err(Error::Retryable(format!("cannot load {}: {reason}", table.label))),
        };
        let results = self.apply_decisions(&mut evolver);

        // A refusal or a schema change requires the ledger's actual entries, not the assumption that there are none.
        let has_refusal = results.iter().flatten().any(Result::is_err);
        if self.ledger_entries.is_none() && (has_refusal || (evolver.has_changed() && state.is_recorded)) {
            self.items.iter_mut().for_each(|item| item.drift.clear());
            return self.read_ledger().await.map(Ok);
        }
        let has_unfinished_loads = results.iter().any(|result| matches!(result, None | Some(Ok(CommitOutcome::Stale))));
        if evolver.has_changed() && has_unfinished_loads {
            return match start_next_migration(table, state, &evolver).await {
                Ok(()) => table.refresh_state(state).await.map(|_| Ok(())),
                Err(error) => Ok(Err(error)),
            };
        }
        let mut results = results.into_iter();
        self.send_results(|_| results.next().flatten());
        Ok(if self.items.is_empty() { Ok(()) } else { self.execute_commit(state).await })
    }

    fn expects_ledger_entries(&self) -> bool {
        let decider = build_decider(self.pipeline);
        self.items.iter().any(|item| {
            let CommitRequest { staged, operation, is_overwrite, .. } = &item.queued.request;
            *is_overwrite
                || *operation != LoadOperation::Load
                || decider.get_filter_prefix(&staged.entry.source_name).is_some()
        })
    }

    /// Returns the result of [`BatchItem::apply_decision`] for each item.
    fn apply_decisions(&mut self, evolver: &mut HierarchyEvolver) -> Vec<Option<Result<CommitOutcome>>> {
        let decisions = self.decide_loads();
        let applied = self.items.iter().zip(&decisions).filter(|(_, decision)| decision.is_applied());
        evolver.unify_new_columns(&Vec::from_iter(applied.map(|(item, _)| &item.get_staged_load().summary)));
        self.items.iter_mut().zip(decisions).map(|(item, decision)| item.apply_decision(decision, evolver)).collect()
    }

    /// Commits every item in one transaction and, if that succeeds, sends their results.
    async fn execute_commit(&mut self, state: &TableState) -> PlanResult {
        let (table, pipeline, ledger_entries) = (self.table, self.pipeline, self.get_ledger_entries());
        let ((loads, replaced, skipped), filter) = (Default::default(), self.build_ledger_filter());
        let mut planner = CommitPlanner { table, pipeline, state, loads, replaced, skipped, filter, ledger_entries };
        for (item, decision) in self.items.iter().zip(self.decide_loads()) {
            match decision {
                LoadDecision::Skip(entry) => planner.skipped.push(entry),
                LoadDecision::SkipCopy { entry, replaces, .. } => {
                    planner.skipped.push(entry);
                    planner.replaced.extend(replaces);
                }
                LoadDecision::Apply { replaces } => {
                    planner.loads.push(item.get_staged_load());
                    planner.replaced.extend(replaces);
                }
                LoadDecision::AlreadyRecorded(_) | LoadDecision::Backdate(_) | LoadDecision::Refuse(_) => {}
            }
        }
        table.execute_plan(&planner.build_plan()).await?;

        let mut recorded = planner.skipped;
        let inserts_all_rows = !select_strategy(pipeline).supersedes_rows() && !pipeline.source.can_repeat_records();
        if !inserts_all_rows && self.items[0].queued.request.needs_row_counts {
            let source_ids = self.items.iter().map(|item| item.get_entry().source_id.as_str()).collect();
            // The transaction is committed, so a failure of this query is ignored.
            recorded = table.read_entries(&LedgerFilter::SourceIds(source_ids)).await.unwrap_or(recorded);
        }
        self.send_results(|item| {
            let entry = recorded.iter().find(|entry| entry.load_id == item.get_entry().load_id);
            Some(Ok(item.build_outcome(entry.unwrap_or(item.get_entry()), inserts_all_rows || entry.is_some())))
        });
        Ok(())
    }

    fn decide_loads(&self) -> Vec<LoadDecision> {
        let candidates = self.items.iter().map(|item| {
            item.get_staged_load().as_candidate(self.pipeline, item.queued.request.operation, self.get_ledger_entries())
        });
        build_decider(self.pipeline).decide_batch(&Vec::from_iter(candidates))
    }

    fn get_ledger_entries(&self) -> &[LedgerEntry] {
        self.ledger_entries.as_deref().unwrap_or_default()
    }

    fn build_ledger_filter(&self) -> LedgerFilter<'_> {
        build_decider(self.pipeline).build_filter(self.items.iter().map(BatchItem::get_entry))
    }

    async fn read_ledger(&mut self) -> Result<()> {
        self.ledger_entries = Some(self.table.read_entries(&self.build_ledger_filter()).await?);
        Ok(())
    }

    /// Sends a result to each item for which `get_result` returns one, and removes those items from the batch.
    fn send_results(&mut self, mut get_result: impl FnMut(&BatchItem) -> Option<Result<CommitOutcome>>) {
        for item in std::mem::take(&mut self.items) {
            match get_result(&item) {
                // If the caller was cancelled, its next attempt finds the result in the ledger.
                Some(result) => drop(item.queued.result_sender.send(result)),
                None => self.items.push(item),
            }
        }
    }
}
