//! Stores the progress of unfinished runs under `fetches/`. Checkpoints only avoid repeated requests: no data is lost
//! if they are deleted, or if two processes write them concurrently.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use snowchute_core::feeds::get_state_prefix;
use snowchute_core::manifest::{Response, format_slot_name};
use snowchute_core::storage::Bucket;
use snowchute_core::{Result, generate_unique_suffix};

use crate::http::validator::Validator;
use crate::pagination::page_token::PageToken;
use crate::state::job_store::{JOBS_DIRECTORY, JobStore};
use crate::state::unfinished_run::{MAX_CONCURRENT_READS, RUN_STATE_FILE_NAME, RunState};

/// The record of one fetched page.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PageCheckpoint {
    pub id: String,
    /// The id of the previous page. Two processes may receive different pages, so pages are linked by id, not by
    /// number.
    #[serde(rename = "after")]
    pub previous_id: Option<String>,
    /// The hash of the item, its request and its pagination config.
    #[serde(rename = "chain")]
    pub request_id: String,
    #[serde(rename = "at")]
    pub fetched_at: DateTime<Utc>,
    /// The token of the next page, or `None` on the item's last page.
    pub next: Option<PageToken>,
    /// The hash of the records, or `None` if the page has none.
    pub fingerprint: Option<String>,
    pub response: Option<Response>,
    pub cursor: Option<String>,
    pub validator: Option<Validator>,
    /// The `for_each` values that the page listed.
    pub values: Vec<String>,
    pub cursor_limit: Option<DateTime<Utc>>,
    pub content_hash: Option<String>,
    #[serde(default)]
    pub record_count: u64,
    /// Whether the page listed values, and none of its records has `incremental.field`.
    #[serde(default)]
    pub lacks_cursor_field: bool,
}

/// Reads and writes the checkpoints of one run.
pub struct CheckpointStore<'a> {
    work_bucket: &'a Bucket,
    prefix: String,
    /// The pages that earlier invocations fetched, keyed by request id.
    saved: HashMap<String, Vec<PageCheckpoint>>,
    unsaved: Mutex<Vec<PageCheckpoint>>,
}

impl<'a> CheckpointStore<'a> {
    pub async fn open_for_run(
        work_bucket: &'a Bucket,
        feed_id: &str,
        slot: DateTime<Utc>,
        variant: &str,
    ) -> Result<Self> {
        let name = format!("{}.{variant}", format_slot_name(slot));
        let prefix = format!("{}{}/", get_state_prefix(feed_id), name.trim_end_matches('.'));
        let keys = work_bucket.list_objects(&prefix).await?.into_iter().map(|object| object.key);
        let is_batch =
            |key: &String| !key.ends_with(RUN_STATE_FILE_NAME) && !key[prefix.len()..].starts_with(JOBS_DIRECTORY);
        let keys: Vec<String> = keys.filter(is_batch).collect();
        let reads =
            stream::iter(keys).map(|key| async move { work_bucket.get_json::<Vec<PageCheckpoint>>(&key).await });
        let batches: Vec<_> = reads.buffer_unordered(MAX_CONCURRENT_READS).try_collect().await?;
        let mut saved = HashMap::<_, Vec<_>>::new();
        for checkpoint in batches.into_iter().flatten().flatten() {
            saved.entry(checkpoint.request_id.clone()).or_default().push(checkpoint);
        }
        Ok(Self { work_bucket, prefix, saved, unsaved: Mutex::default() })
    }

    /// Returns the checkpointed pages of `request_id` in order: a complete sequence if there is one, or else the
    /// latest.
    pub fn get_saved_pages(&self, request_id: &str) -> Vec<PageCheckpoint> {
        let checkpoints = self.saved.get(request_id).map_or(&[][..], Vec::as_slice);
        let by_id: HashMap<&String, &PageCheckpoint> =
            checkpoints.iter().map(|checkpoint| (&checkpoint.id, checkpoint)).collect();
        let last = checkpoints.iter().max_by_key(|checkpoint| (checkpoint.next.is_none(), checkpoint.fetched_at));
        let newest_first =
            std::iter::successors(last, |checkpoint| by_id.get(checkpoint.previous_id.as_ref()?).copied());
        let mut pages: Vec<PageCheckpoint> = newest_first.take(checkpoints.len()).cloned().collect();
        pages.reverse();
        // The first pages may be missing if another process was deleting the checkpoints while they were read.
        if pages.first().is_some_and(|first| first.previous_id.is_some()) { Vec::new() } else { pages }
    }

    /// Returns the store of the job that the request `submission_id` submits.
    pub fn open_job_store(&self, submission_id: &str) -> JobStore<'a> {
        JobStore::new(self.work_bucket, &self.prefix, submission_id)
    }

    pub fn record_page(&self, checkpoint: PageCheckpoint) {
        self.unsaved.lock().push(checkpoint);
    }

    /// Writes the recorded pages as one object. If the future is cancelled, the next call writes the same pages.
    pub async fn save_pages(&self) -> Result<()> {
        let batch = self.unsaved.lock().clone();
        if !batch.is_empty() {
            self.work_bucket.put_json(&format!("{}{}.json", self.prefix, generate_unique_suffix()), &batch).await?;
            self.unsaved.lock().drain(..batch.len());
        }
        Ok(())
    }

    pub async fn write_run_state(&self, state: &RunState) -> Result<()> {
        self.work_bucket.put_json(&format!("{}{RUN_STATE_FILE_NAME}", self.prefix), state).await
    }

    /// Deletes the checkpoints, the jobs and the run state.
    pub async fn delete_checkpoints(&self) -> Result<()> {
        self.work_bucket.delete_prefix(&self.prefix).await
    }
}
