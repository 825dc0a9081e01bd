//! The status of each run that has started and has not succeeded, stored beside its checkpoints.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use snowchute_core::Result;
use snowchute_core::feeds::get_state_prefix;
use snowchute_core::manifest::{Generation, parse_slot_name};
use snowchute_core::storage::Bucket;

pub const RUN_STATE_FILE_NAME: &str = "note.json";
const FENCE_DIRECTORY: &str = "19700101T000000Z.format";
pub const MAX_CONCURRENT_READS: usize = 16;

/// The status of an unfinished run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    /// The run is in progress, or its process crashed.
    Started,
    /// The run reached its deadline, or the server requested a long delay.
    Paused,
    /// The run failed and wrote no manifest.
    Failed,
    /// Some items failed, but no more than `max_failed`.
    Incomplete,
}

/// The contents of a run's `note.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunState {
    #[serde(rename = "standing")]
    pub status: RunStatus,
    pub reason: String,
    /// The number of times that the run has been started.
    #[serde(rename = "starts")]
    pub attempt_count: u32,
    #[serde(default)]
    pub generation: Generation,
}

/// A run that has checkpoint objects in the work bucket.
#[derive(Clone)]
pub struct UnfinishedRun {
    pub prefix: String,
    pub slot: DateTime<Utc>,
    /// Identifies a full refresh or a set of overrides. Empty for a regular run.
    pub variant: String,
    /// Whether any page has been checkpointed.
    pub has_progress: bool,
    pub modified_at: DateTime<Utc>,
    pub state: RunState,
}

impl UnfinishedRun {
    /// Returns whether the run was interrupted, without failing, after it had fetched a page.
    pub fn has_partial_progress(&self) -> bool {
        self.has_progress && matches!(self.state.status, RunStatus::Started | RunStatus::Paused)
    }

    /// Lists the unfinished runs of `feed_id`, oldest first.
    pub async fn list_for_feed(work_bucket: &Bucket, feed_id: &str) -> Result<Vec<Self>> {
        let (feed_prefix, mut runs) = (get_state_prefix(feed_id), BTreeMap::<String, Self>::new());
        for object in work_bucket.list_objects(&feed_prefix).await? {
            let Some((name, file)) = object.key[feed_prefix.len()..].split_once('/') else { continue };
            let (slot, variant) = name.split_once('.').unwrap_or((name, ""));
            let Some(slot) = parse_slot_name(slot).filter(|_| name != FENCE_DIRECTORY) else { continue };
            let run = runs.entry(name.to_owned()).or_insert_with(|| Self {
                prefix: format!("{feed_prefix}{name}/"),
                slot,
                variant: variant.to_owned(),
                has_progress: false,
                modified_at: object.time,
                state: RunState {
                    status: RunStatus::Started,
                    reason: String::new(),
                    attempt_count: 0,
                    generation: Generation::default(),
                },
            });
            run.modified_at = run.modified_at.max(object.time);
            run.has_progress |= file != RUN_STATE_FILE_NAME;
        }
        let runs_with_state = stream::iter(runs.into_values()).map(|run| async move {
            let state = work_bucket.get_json(&format!("{}{RUN_STATE_FILE_NAME}", run.prefix)).await?;
            Ok(Self { state: state.unwrap_or(run.state), ..run })
        });
        runs_with_state.buffered(MAX_CONCURRENT_READS).try_collect().await
    }
}

/// Writes a run state that processes which support only format 1 cannot parse, so that they fail. They do not list
/// manifests with a generation in their key, and would otherwise fetch those slots again.
pub async fn write_format_fence(work_bucket: &Bucket, feed_id: &str) -> Result<()> {
    let key = format!("{}{FENCE_DIRECTORY}/{RUN_STATE_FILE_NAME}", get_state_prefix(feed_id));
    work_bucket.put_json(&key, &serde_json::json!({ "standing": "format 2, from a later snowchute" })).await
}
