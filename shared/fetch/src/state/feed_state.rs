//! The completed and unfinished slots of a feed, as read from the work bucket.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use snowchute_core::Result;
use snowchute_core::feeds::list_previous_feeds;
use snowchute_core::manifest::{self, Generation};
use snowchute_core::storage::{Bucket, ObjectInfo};

use crate::feed::Feed;
use crate::state::unfinished_run::UnfinishedRun;

pub struct FeedState<'a> {
    pub feed: Feed<'a>,
    /// The slots that have a manifest, each with its latest generation.
    pub stored_slots: BTreeMap<DateTime<Utc>, Generation>,
    /// The slots that have a manifest in the feeds of the pipeline's earlier requests.
    pub previous_feed_slots: BTreeMap<DateTime<Utc>, Generation>,
    /// Oldest first.
    pub unfinished_runs: Vec<UnfinishedRun>,
}

impl<'a> FeedState<'a> {
    pub async fn read_for_feed(work_bucket: &Bucket, feed: Feed<'a>) -> Result<Self> {
        let prefix = feed.pipeline.get_source_prefix();
        let (manifests, unfinished_runs, previous_feeds) = futures::try_join!(
            work_bucket.list_objects(&prefix),
            UnfinishedRun::list_for_feed(work_bucket, feed.id),
            list_previous_feeds(work_bucket, feed.pipeline)
        )?;
        let previous_feed_slots = index_by_slot(previous_feeds.iter().flat_map(|feed| &feed.manifests));
        Ok(Self { feed, stored_slots: index_by_slot(manifests.iter()), previous_feed_slots, unfinished_runs })
    }

    pub fn get_last_slot(&self) -> Option<DateTime<Utc>> {
        self.stored_slots.keys().next_back().copied()
    }

    pub fn get_last_previous_feed_slot(&self) -> Option<DateTime<Utc>> {
        self.previous_feed_slots.keys().next_back().copied()
    }

    /// Returns the latest slot that has a manifest in this feed or in a previous one.
    pub fn get_last_pipeline_slot(&self) -> Option<DateTime<Utc>> {
        self.get_last_slot().max(self.get_last_previous_feed_slot())
    }

    pub fn find_unfinished_run(&self, slot: DateTime<Utc>, variant: &str) -> Option<&UnfinishedRun> {
        self.unfinished_runs.iter().find(|run| run.slot == slot && run.variant == variant)
    }

    /// Returns whether a later slot has a manifest.
    pub fn is_outdated(&self, slot: DateTime<Utc>) -> bool {
        self.get_last_slot().is_some_and(|last_slot| last_slot > slot)
    }

    /// Returns whether `run` is obsolete, so that no timer will resume it.
    pub fn is_abandoned(&self, run: &UnfinishedRun, now: DateTime<Utc>) -> bool {
        if self.feed.fetch.depends_on_slot() {
            return run.slot.max(run.modified_at) < now - self.feed.fetch.catch_up.0;
        }
        let has_later_run = self.unfinished_runs.iter().any(|other| other.slot > run.slot);
        self.is_outdated(run.slot) || (has_later_run && !run.has_partial_progress())
    }
}

fn index_by_slot<'a>(manifests: impl Iterator<Item = &'a ObjectInfo>) -> BTreeMap<DateTime<Utc>, Generation> {
    let parse_key =
        |object: &ObjectInfo| Some((manifest::parse_key_slot(&object.key)?, Generation::from_key(&object.key)));
    // In sorted order, a slot's latest generation is inserted last.
    manifests.filter_map(parse_key).collect::<BTreeSet<_>>().into_iter().collect()
}
