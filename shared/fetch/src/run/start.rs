//! Determines the starting point of a run: the generation of its manifests, and its incremental state.

use chrono::{DateTime, Utc};
use snowchute_config::{Delivery, Pipeline};
use snowchute_core::manifest::Generation;
use snowchute_core::{Project, Result};

use crate::feed::WriteSemantics;
use crate::state::feed_state::FeedState;
use crate::state::incremental_state::IncrementalState;
use crate::state::slot_manifests::SlotManifests;

pub struct RunStart<'a> {
    /// The manifests to which the run appends.
    pub manifests: SlotManifests<'a>,
    pub state: IncrementalState,
    /// The manifests of the previous slot, if `state` comes from them and has not been reset or rewound.
    pub previous_manifests: Option<SlotManifests<'a>>,
    /// Whether the feed has no manifest at or before this slot, and the run is not a full refresh.
    pub is_first: bool,
}

impl<'a> RunStart<'a> {
    pub async fn read_for_slot(
        project: &'a Project,
        feed_state: &FeedState<'a>,
        slot: DateTime<Utc>,
        variant: &str,
        is_full_refresh: bool,
    ) -> Result<Self> {
        let (work_bucket, feed) = (&project.work_bucket, feed_state.feed);
        // A later manifest continues from its own slot's cursors, but only the previous slot has its items' validators.
        let base_slot = feed_state.stored_slots.range(..=slot).next_back();
        let mut state = read_incremental_state(project, feed_state, base_slot).await?;
        let previous_slot = feed_state.stored_slots.range(..slot).next_back();
        let mut previous_manifests = None;
        if let Some((previous_slot, generation)) = previous_slot.filter(|_| feed.fetch.skips_unchanged()) {
            previous_manifests =
                Some(SlotManifests::read_slot(work_bucket, feed.id, *previous_slot, generation).await?);
        }
        let is_rewound = state.apply_rewinds(work_bucket, feed.id).await?;
        if is_full_refresh {
            state.clear_progress();
        }
        let is_intact = !is_full_refresh && !is_rewound && !is_superseded(feed_state, base_slot);
        let previous_manifests =
            previous_manifests.filter(|previous| is_intact && previous.state.rewind_ids == state.rewind_ids);
        (state.validators, state.response_digests) = match &previous_manifests {
            Some(previous) => (previous.state.validators.clone(), previous.state.response_digests.clone()),
            None => Default::default(),
        };

        let stored_generation = feed_state.stored_slots.get(&slot);
        let resumed_generation = feed_state
            .find_unfinished_run(slot, variant)
            .map(|run| &run.state.generation)
            .filter(|run_generation| Some(*run_generation) > stored_generation);
        let refetches = is_rewound && feed.fetch.incremental.is_some() && feed_state.get_last_slot() == Some(slot);
        let create_generation = || Generation::from_time(project.clock.get_time(), is_full_refresh);
        let generation = match (resumed_generation, stored_generation) {
            (Some(resumed), _) if !is_full_refresh || resumed.to_successor() != *resumed => resumed.clone(),
            _ if is_full_refresh || refetches => create_generation(),
            (_, Some(stored)) => stored.clone(),
            _ if !needs_generation(project, feed_state) => Generation::default(),
            _ => feed_state.stored_slots.values().max().map_or_else(create_generation, Generation::to_successor),
        };
        let manifests = SlotManifests::read_slot(work_bucket, feed.id, slot, &generation).await?;
        Ok(Self { manifests, state, previous_manifests, is_first: base_slot.is_none() && !is_full_refresh })
    }
}

/// Reads the incremental state of `base_slot`, without the cursors that are no longer valid.
pub async fn read_incremental_state(
    project: &Project,
    feed_state: &FeedState<'_>,

    base_slot: Option<(&DateTime<Utc>, &Generation)>,
) -> Result<IncrementalState> {
    let Some((slot, generation)) = base_slot else { return Ok(IncrementalState::default()) };
    let mut state = SlotManifests::read_slot(&project.work_bucket, feed_state.feed.id, *slot, generation).await?.state;
    state.has_matched_records |= !state.cursors.is_empty();
    state.drop_future_cursors(feed_state.feed.fetch, project.clock.get_time());
    if is_superseded(feed_state, base_slot) {
        state.clear_progress();
    }
    Ok(state)
}

/// Returns whether another request of the pipeline was fetched after `base_slot`, as when a config edit is reverted.
fn is_superseded(feed_state: &FeedState<'_>, base_slot: Option<(&DateTime<Utc>, &Generation)>) -> bool {
    let previous = feed_state.previous_feed_slots.last_key_value();
    // In `replace` and `merge`, either of two loads of one slot may have superseded the other.
    let is_tied = previous.zip(base_slot).is_some_and(|(previous, base_slot)| previous.0 == base_slot.0);
    previous > base_slot || (is_tied && WriteSemantics::from_pipeline(feed_state.feed.pipeline).is_ranked_by_slot)
}

/// Returns whether a manifest needs a unique generation. It does if later fetches rely on its cursor or validator, so
/// that it loads even if the ledger has the same slot from a lost work bucket, or if it must sort after the manifest of
/// an earlier request.
fn needs_generation(project: &Project, feed_state: &FeedState<'_>) -> bool {
    let fetch = feed_state.feed.fetch;
    let loading_pipelines = || feed_state.feed.iter_pipelines(&project.config).filter(|pipeline| pipeline.has_table());
    let has_validator = fetch.skips_unchanged() && !fetch.depends_on_slot();
    let is_needed = |pipeline: &Pipeline| {
        fetch.incremental.is_some()
            || (has_validator && WriteSemantics::from_pipeline(pipeline).is_ranked_by_slot)
            || !feed_state.previous_feed_slots.is_empty()
    };
    loading_pipelines().any(is_needed) && loading_pipelines().all(|pipeline| pipeline.delivery != Delivery::Snowpipe)
}
