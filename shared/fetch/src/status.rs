//! Reads the fetch status of a pipeline from the work bucket, without contacting the API.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use snowchute_config::Pipeline;
use snowchute_core::{Project, Result};
use snowchute_model::row_data::unmark_row_data;

use crate::feed::Feed;
use crate::run::start::read_incremental_state;
use crate::state::feed_state::FeedState;
use crate::state::unfinished_run::RunStatus;

#[derive(Debug)]
pub struct FetchStatus {
    /// The latest slot that has a manifest.
    pub last_slot: Option<DateTime<Utc>>,
    /// The unfinished runs that have not been abandoned, oldest first.
    pub unfinished: Vec<UnfinishedSlot>,
    /// The maximum stored value of `incremental.field`, if the pipeline has no `for_each`.
    pub cursor: Option<String>,
    /// The maximum stored value of `incremental.field` for each `for_each` item, keyed by a label such as `shop=7`.
    pub cursors: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct UnfinishedSlot {
    pub slot: DateTime<Utc>,
    pub status: RunStatus,
    /// Why the run is unfinished. Empty if `status` is `Started`.
    pub reason: String,
}

/// Writes nothing. Fails if the source of `pipeline` is not a fetch.
pub async fn read_status(project: &Project, pipeline: &Pipeline) -> Result<FetchStatus> {
    let feed = Feed::from_pipeline(pipeline)?;
    let feed_state = FeedState::read_for_feed(&project.work_bucket, feed).await?;
    let now = project.clock.get_time();
    let runs = feed_state.unfinished_runs.iter().filter(|run| !feed_state.is_abandoned(run, now));
    let unfinished = runs.map(|run| UnfinishedSlot {
        slot: run.slot,
        status: run.state.status,
        reason: unmark_row_data(&run.state.reason),
    });
    let base_slot = feed_state.stored_slots.last_key_value().filter(|_| feed.fetch.incremental.is_some());
    let mut state = read_incremental_state(project, &feed_state, base_slot).await?;
    state.apply_rewinds(&project.work_bucket, feed.id).await?;
    let add_label = |(item_id, cursor): (String, String)| (state.labels.remove(&item_id).unwrap_or(item_id), cursor);
    let mut cursors: BTreeMap<_, _> = state.cursors.into_iter().map(add_label).collect();
    let cursor = feed.fetch.for_each.is_empty().then(|| cursors.pop_first()).flatten().map(|(_, cursor)| cursor);
    Ok(FetchStatus {
        last_slot: feed_state.get_last_pipeline_slot(),
        unfinished: unfinished.collect(),
        cursor,
        cursors,
    })
}
