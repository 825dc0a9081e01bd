//! The state that each manifest stores for later runs: cursors, validators and content hashes.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use snowchute_config::Fetch;
use snowchute_core::feeds::Rewind;
use snowchute_core::manifest::{self, Manifest};
use snowchute_core::storage::Bucket;
use snowchute_core::{Error, Result};

use crate::cursor;
use crate::http::validator::Validator;

/// The maps are keyed by item id. Format 1 has only `cursors` and `validators`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IncrementalState {
    pub cursors: BTreeMap<String, String>,
    pub validators: BTreeMap<String, Validator>,
    /// The digest of each item's request and response.
    #[serde(default)]
    pub response_digests: BTreeMap<String, String>,
    /// The `for_each` values of the items that have a cursor, for `status`.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub has_matched_records: bool,
    /// The ids of the [`Rewind`]s that have been applied.
    #[serde(default)]
    pub rewind_ids: BTreeSet<String>,
}

/// The `state` field of a manifest.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ManifestState {
    /// The ids of the items that this manifest adds, including those that had no response.
    pub items: Vec<String>,
    /// Whether the slot now has every item of the config.
    #[serde(rename = "is_whole")]
    pub is_complete: bool,
    #[serde(rename = "memory")]
    pub incremental_state: IncrementalState,
    /// The cursor from which each of `items` was requested, unless it was requested from `start`.
    #[serde(default)]
    pub requested_cursors: BTreeMap<String, String>,
}

impl ManifestState {
    pub fn from_json(key: &str, state: serde_json::Value) -> Result<Self> {
        serde_json::from_value(state).map_err(|error| Error::from_source(format_args!("cannot parse {key}"), error))
    }
}

impl IncrementalState {
    /// Clears the cursors, validators and digests, so that all data is requested again.
    pub fn clear_progress(&mut self) {
        self.cursors.clear();
        self.validators.clear();
        self.response_digests.clear();
    }

    /// Removes cursors that are in the future. Format 1 accepted such a Unix time, after which no record was fetched.
    pub fn drop_future_cursors(&mut self, fetch: &Fetch, now: DateTime<Utc>) {
        if let Some(incremental) = &fetch.incremental {
            self.cursors.retain(|_, value| !cursor::is_after_limit(&incremental.field, value, now));
        }
    }

    /// Moves each cursor back to the value from which the unloaded manifests were requested. Returns whether any rewind
    /// had not been applied before.
    pub async fn apply_rewinds(&mut self, work_bucket: &Bucket, feed_id: &str) -> Result<bool> {
        let applied_count = self.rewind_ids.len();
        for id in Rewind::list_ids(work_bucket, feed_id).await? {
            if !self.rewind_ids.insert(id.clone()) {
                continue;
            }
            self.validators.clear();
            self.response_digests.clear();
            let rewind = Rewind::read_record(work_bucket, feed_id, &id).await?;
            for key in rewind.into_iter().flat_map(|rewind| rewind.manifest_keys) {
                if !self.cursors.is_empty() {
                    self.rewind_manifest(work_bucket, feed_id, &key).await?;
                }
            }
        }
        Ok(self.rewind_ids.len() > applied_count)
    }

    async fn rewind_manifest(&mut self, work_bucket: &Bucket, feed_id: &str, key: &str) -> Result<()> {
        // A missing manifest, or one from an earlier request, does not determine this feed's cursors, so clear them.
        let Some(unloaded) = Manifest::read_manifest(work_bucket, key)
            .await?
            .filter(|_| key.starts_with(&manifest::get_feed_prefix(feed_id)))
        else {
            self.clear_progress();
            return Ok(());
        };
        let mut state = ManifestState::from_json(key, unloaded.state)?;
        for item in state.items {
            let (Some(current), Some(requested)) = (self.cursors.remove(&item), state.requested_cursors.remove(&item))
            else {
                continue;
            };
            let order = cursor::compare_values(&current, &requested);
            self.cursors.extend(order.map(|order| (item, if order == Ordering::Less { current } else { requested })));
        }
        Ok(())
    }
}
