//! Runs one slot of one feed: fetches its items, then writes its manifest.

use std::time::Duration;

use chrono::{DateTime, Utc};
use snowchute_config::ForEachValues;
use snowchute_core::manifest::Owner;
use snowchute_core::{Deadline, Error, Project};

use crate::error::{FetchError, FetchResult};
use crate::feed::{Feed, WriteSemantics};
use crate::http::client::Client;
use crate::run::item_fetcher::ItemFetcher;
use crate::run::item_pool::{PoolResult, fetch_missing_items};
use crate::run::options::FetchOptions;
use crate::run::start::RunStart;
use crate::state::checkpoint::CheckpointStore;
use crate::state::slot_manifests::ManifestDraft;
use crate::state::unfinished_run::{RunState, RunStatus};

/// A crashed process loses at most this much work.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

pub struct SlotRun<'a> {
    pub project: &'a Project,
    pub feed: Feed<'a>,
    pub client: &'a Client<'a>,
    pub options: &'a FetchOptions,
    pub deadline: &'a Deadline,
    pub slot: DateTime<Utc>,
    /// Distinguishes this run's checkpoints from those of other runs of the slot.
    pub variant: &'a str,
    /// The number of times that the run was started before.
    pub attempt_count: u32,
}

/// The result of a run that neither failed nor was paused.
#[derive(Default)]
pub struct RunSummary {
    /// Whether the slot now has a manifest, from this process or another.
    pub has_manifest: bool,
    /// The number of responses that the run's manifest adds, or `None` if it wrote no manifest.
    pub response_count: Option<usize>,
    /// Describes the items that failed, if any did and they are within `max_failed`.
    pub failure_summary: Option<String>,
}

impl SlotRun<'_> {
    /// Runs the slot. Deletes the checkpoints if every item succeeds, and otherwise records why the run is unfinished.
    pub async fn run_slot(&self, mut start: RunStart<'_>) -> FetchResult<RunSummary> {
        let checkpoint_store =
            CheckpointStore::open_for_run(&self.project.work_bucket, self.feed.id, self.slot, self.variant).await?;
        let mut state = RunState {
            status: RunStatus::Started,
            reason: String::new(),
            attempt_count: self.attempt_count + 1,
            generation: start.manifests.generation.clone(),
        };
        checkpoint_store.write_run_state(&state).await?;
        let result = self.fetch_and_write_manifest(&mut start, &checkpoint_store).await;
        (state.status, state.reason) = match &result {
            Ok(RunSummary { failure_summary: None, .. }) => {
                start.manifests.delete_orphaned_responses(false).await?;
                checkpoint_store.delete_checkpoints().await?;
                return result;
            }
            Ok(RunSummary { failure_summary: Some(reason), .. }) => (RunStatus::Incomplete, reason.clone()),
            Err(FetchError::RateLimited(retry_after)) => (RunStatus::Paused, retry_after.to_string()),
            Err(FetchError::Fatal(error @ Error::Cancelled)) => (RunStatus::Paused, error.to_string()),
            Err(error) => (RunStatus::Failed, Error::from(error.clone()).to_string()),
        };
        checkpoint_store.write_run_state(&state).await?;
        result
    }

    async fn fetch_and_write_manifest(
        &self,
        start: &mut RunStart<'_>,
        checkpoint_store: &CheckpointStore<'_>,
    ) -> FetchResult<RunSummary> {
        let Feed { pipeline, fetch, .. } = self.feed;
        let has_value_request = fetch.for_each.values().any(|values| matches!(values, ForEachValues::Request(_)));
        if start.manifests.is_complete && has_value_request && self.options.overrides.is_empty() {
            return Ok(RunSummary { has_manifest: true, ..RunSummary::default() });
        }
        let PoolResult { fetched_items, listings, failure_summary } =
            self.fetch_with_checkpoints(start, checkpoint_store).await?;
        let is_snapshot = fetch.for_each.is_empty() && fetch.incremental.is_none() && !fetch.depends_on_slot();
        let draft = ManifestDraft {
            fetched_items: &fetched_items,
            listings: &listings,
            base_state: &start.state,
            is_complete: failure_summary.is_none() && self.options.overrides.is_empty(),
            includes_earlier_responses: WriteSemantics::from_pipeline(pipeline).deletes_absent_rows,
            owners: self.feed.iter_pipelines(&self.project.config).map(Owner::from).collect(),
            snapshot_hash: fetched_items.first().and_then(|item| item.content_hash.clone()).filter(|_| is_snapshot),
            is_first: start.is_first,
        };
        let response_count = start.manifests.append_manifest(draft).await?;
        Ok(RunSummary { has_manifest: !start.manifests.is_empty(), response_count, failure_summary })
    }

    /// Fetches until the deadline. Saves the checkpoints periodically, and once more whatever the result is.
    async fn fetch_with_checkpoints(
        &self,
        start: &mut RunStart<'_>,
        checkpoint_store: &CheckpointStore<'_>,
    ) -> FetchResult<PoolResult> {
        let Self { project, feed, client, slot, .. } = *self;
        let has_matched_records = start.state.has_matched_records.into();
        let item_fetcher = ItemFetcher {
            project,
            feed,
            client,
            slot,
            start,
            checkpoint_store,
            response_bucket: &project.work_bucket,
            has_matched_records,
            is_preview: false,
        };
        let operation = async {
            tokio::select! {
                result = fetch_missing_items(&item_fetcher, self.options) => Ok(result),
                error = checkpoint_periodically(checkpoint_store) => Err(error),
            }
        };
        let result = self.deadline.run_with_deadline(operation).await;
        checkpoint_store.save_pages().await?;
        start.state.has_matched_records = item_fetcher.has_matched_records.into_inner();
        result?
    }
}

/// Returns only if a write fails.
async fn checkpoint_periodically(checkpoint_store: &CheckpointStore<'_>) -> Error {
    loop {
        tokio::time::sleep(CHECKPOINT_INTERVAL).await;
        if let Err(error) = checkpoint_store.save_pages().await {
            return error;
        }
    }
}
