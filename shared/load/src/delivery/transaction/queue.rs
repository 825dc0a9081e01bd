//! The commit queue of a table. A process has one commit in flight per table, and batches the loads that arrive
//! meanwhile.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use snowchute_core::{Error, Result};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::batch::commit_batch;
use super::request::{CommitRequest, QueuedRequest};
use crate::delivery::protocol::CommitOutcome;
use crate::table::Table;
use crate::write_mode::build_decider;

/// Snowflake cannot retry a request of more than 1 MB. The remainder is for the statements that a batch shares.
const MAX_BATCH_SQL_BYTES: usize = 600_000;
/// SQLite limits the depth of an expression to 1,000, and each name prefix in a ledger filter adds a level.
const MAX_BATCH_PREFIXES: usize = 200;
const MAX_BATCH_LOADS: usize = 1_000;
/// The maximum time that a commit waits for loads that are still being converted.
const MAX_BATCH_DELAY: Duration = Duration::from_secs(2);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
struct QueueState {
    requests: VecDeque<QueuedRequest>,
    /// Whether a task is running `process_requests`.
    is_processing: bool,
    /// The number of loads that are being converted and will then be queued.
    pending_count: usize,
    last_commit_duration: Option<Duration>,
}

impl QueueState {
    fn is_idle(&self) -> bool {
        self.pending_count == 0 && !self.is_processing
    }
}

pub struct CommitQueue {
    pub table: Arc<Table>,
    state: Mutex<QueueState>,
    /// Wakes `wait_for_batch` when a pending load is queued or abandoned.
    pending_load_ended: Notify,
    /// Wakes every caller of `wait_until_idle`.
    became_idle: Notify,
}

/// Counts a load as pending until it is dropped, so that the next commit can wait for that load.
pub struct PendingLoadGuard<'a>(&'a CommitQueue);

impl Drop for PendingLoadGuard<'_> {
    fn drop(&mut self) {
        self.0.update_state(|state| state.pending_count -= 1);
        self.0.pending_load_ended.notify_one();
    }
}

impl CommitQueue {
    pub fn new(table: Table) -> Self {
        Self {
            table: Arc::new(table),
            state: Mutex::default(),
            pending_load_ended: Notify::new(),
            became_idle: Notify::new(),
        }
    }

    pub fn register_pending_load(&self) -> PendingLoadGuard<'_> {
        self.state.lock().pending_count += 1;
        PendingLoadGuard(self)
    }

    /// Waits until no load is being converted or committed, for at most `IDLE_TIMEOUT`.
    pub async fn wait_until_idle(&self) {
        // Created before the check, so that it receives a notification that follows the check immediately.
        let notification = self.became_idle.notified();
        if !self.state.lock().is_idle() {
            let _ = tokio::time::timeout(IDLE_TIMEOUT, notification).await;
        }
    }

    /// Queues `request` and waits for its result. The commit runs in a separate task, so cancelling this future does
    /// not abort the other loads of its batch.
    pub async fn commit_load(
        self: &Arc<Self>,
        request: CommitRequest,
        pending_guard: PendingLoadGuard<'_>,
    ) -> Result<CommitOutcome> {
        let (result_sender, result_receiver) = oneshot::channel();
        let was_processing = self.update_state(|state| {
            state.requests.push_back(QueuedRequest { request, result_sender });
            std::mem::replace(&mut state.is_processing, true)
        });
        drop(pending_guard);
        if !was_processing {
            tokio::spawn(self.clone().process_requests());
        }
        result_receiver.await.unwrap_or_else(|_| Err(Error::Retryable("the commit task was aborted".to_owned())))
    }

    /// Applies `update` under the lock, and notifies `became_idle` if the queue is then idle.
    fn update_state<T>(&self, update: impl FnOnce(&mut QueueState) -> T) -> T {
        let mut state = self.state.lock();
        let result = update(&mut state);
        if state.is_idle() {
            self.became_idle.notify_waiters();
        }
        result
    }

    /// Commits batches until the queue is empty.
    async fn process_requests(self: Arc<Self>) {
        loop {
            self.wait_for_batch().await;
            let requests = self.take_batch();
            let (table, start_time) = (self.table.clone(), Instant::now());
            // A separate task confines a panic to this batch.
            let _ = tokio::spawn(async move { commit_batch(&table, requests).await }).await;
            let has_requests = self.update_state(|state| {
                state.last_commit_duration = Some(start_time.elapsed());
                state.is_processing = !state.requests.is_empty();
                state.is_processing
            });
            if !has_requests {
                return;
            }
        }
    }

    /// Delays the commit so that more loads can join the batch. Waits at most half of the previous commit's duration,
    /// up to `MAX_BATCH_DELAY`. With no conversion pending, returns once the queue has been idle for 1/16 of that
    /// duration, because callers that have just received a result queue their next loads promptly.
    async fn wait_for_batch(&self) {
        let commit_duration = self.state.lock().last_commit_duration;
        let max_delay = commit_duration.map_or(MAX_BATCH_DELAY, |duration| (duration / 2).min(MAX_BATCH_DELAY));
        let (deadline, idle_timeout) = (Instant::now() + max_delay, commit_duration.unwrap_or_default() / 16);
        loop {
            let (pending_count, queued_count) = {
                let state = self.state.lock();
                (state.pending_count, state.requests.len())
            };
            let remaining = deadline.saturating_duration_since(Instant::now());
            let timeout = if pending_count > 0 { remaining } else { remaining.min(idle_timeout) };
            // The timer's resolution is one millisecond, which is longer than a commit to the embedded warehouse.
            if timeout < Duration::from_millis(1)
                || queued_count >= MAX_BATCH_LOADS
                || tokio::time::timeout(timeout, self.pending_load_ended.notified()).await.is_err()
            {
                return;
            }
        }
    }

    /// Removes the first request from the queue, with every other that can share its transaction.
    fn take_batch(&self) -> Vec<QueuedRequest> {
        let mut state = self.state.lock();
        let (mut batch, mut sql_bytes) = (Vec::<QueuedRequest>::new(), 0);
        let (mut names, mut prefixes) = (HashSet::new(), HashSet::new());
        for queued in std::mem::take(&mut state.requests) {
            let (request, source_name) = (&queued.request, &queued.request.staged.entry.source_name);
            let has_capacity = batch.len() < MAX_BATCH_LOADS
                && sql_bytes + request.estimate_sql_bytes() <= MAX_BATCH_SQL_BYTES
                && prefixes.len() < MAX_BATCH_PREFIXES;
            let can_join = batch.first().is_none_or(|first| has_capacity && first.request.can_batch_with(request));
            // The decision on one version of a name must see any other version in the ledger.
            if can_join && names.insert(source_name.clone()) {
                sql_bytes += request.estimate_sql_bytes();
                prefixes.extend(build_decider(&request.pipeline).get_filter_prefix(source_name).map(str::to_owned));
                batch.push(queued);
            } else {
                state.requests.push_back(queued);
            }
        }
        batch
    }
}
