//! Reads and writes the numbered manifests of one slot. Each manifest adds only items that no earlier one has.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use snowchute_core::manifest::{self, FORMAT_VERSION, Generation, Manifest, Owner, Response};
use snowchute_core::storage::Bucket;
use snowchute_core::{Error, Result, generate_unique_suffix};

use crate::http::validator::Validator;
use crate::state::incremental_state::{IncrementalState, ManifestState};
use crate::state::unfinished_run::write_format_fence;

/// An item whose pages have all been fetched.
#[derive(Default)]
pub struct FetchedItem {
    pub item_id: String,
    pub responses: Vec<Response>,
    pub cursor: Option<String>,
    /// The cursor that the responses provide for the incremental listing, if its own records lack the field.
    pub listing_cursor: Option<String>,
    pub validator: Option<Validator>,
    pub response_digest: Option<String>,
    pub content_hash: Option<String>,
    /// The item's `for_each` values, formatted for `status`.
    pub label: String,
}

/// The inputs of a new manifest.
pub struct ManifestDraft<'a> {
    pub fetched_items: &'a [FetchedItem],
    /// The requests of an incremental listing. Each has only an id, a label and a cursor.
    pub listings: &'a [FetchedItem],
    /// The incremental state from which the items were requested.
    pub base_state: &'a IncrementalState,
    pub is_complete: bool,
    /// Whether the manifest represents the entire slot, and therefore also lists the responses of earlier manifests.
    pub includes_earlier_responses: bool,
    pub owners: Vec<Owner>,
    pub snapshot_hash: Option<String>,
    pub is_first: bool,
}

/// The combined contents of the manifests that one generation of a slot has so far.
pub struct SlotManifests<'a> {
    work_bucket: &'a Bucket,
    feed_id: &'a str,
    slot: DateTime<Utc>,
    pub generation: Generation,
    manifest_count: u32,
    item_ids: HashSet<String>,
    responses: Vec<Response>,
    pub is_complete: bool,
    pub state: IncrementalState,
}

impl<'a> SlotManifests<'a> {
    pub async fn read_slot(
        work_bucket: &'a Bucket,
        feed_id: &'a str,
        slot: DateTime<Utc>,
        generation: &Generation,
    ) -> Result<Self> {
        let mut manifests = Self {
            work_bucket,
            feed_id,
            slot,
            generation: generation.clone(),
            manifest_count: 0,
            item_ids: HashSet::new(),
            responses: Vec::new(),
            is_complete: false,
            state: IncrementalState::default(),
        };
        manifests.read_new_manifests().await?;
        Ok(manifests)
    }

    pub fn is_empty(&self) -> bool {
        self.manifest_count == 0
    }

    pub fn contains_item(&self, item_id: &str) -> bool {
        self.item_ids.contains(item_id)
    }

    /// Returns the response of a single-page item.
    pub fn find_response(&self, item_id: &str) -> Option<&Response> {
        let prefix = format!("{}{item_id}-", self.get_response_prefix());
        self.responses.iter().find(|response| response.key.starts_with(&prefix))
    }

    /// Returns a unique key for a response, so that concurrent writers cannot overwrite each other.
    pub fn generate_response_key(&self, item_id: &str) -> String {
        format!("{}{item_id}-{}", self.get_response_prefix(), generate_unique_suffix())
    }

    /// Creates the next manifest and returns the number of responses that it adds, or `None` if there is nothing new.
    /// If another process creates that manifest first, retries with the items that are still missing.
    pub async fn append_manifest(&mut self, draft: ManifestDraft<'_>) -> Result<Option<usize>> {
        loop {
            let new_items: Vec<_> =
                draft.fetched_items.iter().filter(|item| !self.contains_item(&item.item_id)).collect();
            if new_items.is_empty() && (self.manifest_count > 0 || !draft.is_complete) {
                return Ok(None);
            }
            let mut responses: Vec<_> = new_items.iter().flat_map(|item| item.responses.clone()).collect();
            let added_count = responses.len();
            if draft.includes_earlier_responses && added_count > 0 && !self.responses.is_empty() {
                self.check_responses_exist().await?;
                responses.splice(..0, self.responses.iter().cloned());
            }
            let (key, previous_count) = (self.get_next_manifest_key(), self.manifest_count);
            let state = serde_json::to_value(self.build_manifest_state(&draft, &new_items));
            let manifest = Manifest {
                format: FORMAT_VERSION,
                responses,
                state: state.map_err(|error| Error::from_source(&key, error))?,
                owners: draft.owners.clone(),
                snapshot_hash: draft.snapshot_hash.clone(),
                is_first: draft.is_first,
            };
            if self.generation != Generation::default() {
                write_format_fence(self.work_bucket, self.feed_id).await?;
            }
            let was_created = self.work_bucket.create_json(&key, &manifest).await?;
            self.read_new_manifests().await?;
            if was_created {
                return Ok(Some(added_count));
            }
            if self.manifest_count == previous_count {
                return Err(Error::Retryable(format!("another process is writing {key}")));
            }
        }
    }

    /// Returns the state after `new_items`. The first manifest of a slot inherits cursors from the earlier slot, but no
    /// validators or digests.
    fn build_manifest_state(&self, draft: &ManifestDraft, new_items: &[&FetchedItem]) -> ManifestState {
        let mut next_state = match self.manifest_count {
            0 => IncrementalState {
                validators: Default::default(),
                response_digests: Default::default(),
                ..draft.base_state.clone()
            },
            _ => self.state.clone(),
        };
        next_state.has_matched_records |= draft.base_state.has_matched_records;
        let mut state = ManifestState { is_complete: draft.is_complete, ..ManifestState::default() };
        // The cursor of a listing advances only if this run fetched all of its values. A value that an earlier manifest
        // has may have changed between that fetch and the listing.
        let advances_listings = self.manifest_count == 0 && draft.is_complete;
        let listings = draft.listings.iter().map(|listing| (listing, advances_listings));
        for (item, advances_cursor) in new_items.iter().map(|item| (*item, true)).chain(listings) {
            let FetchedItem { item_id, cursor, validator, response_digest, label, .. } = item;
            let cursor = cursor.as_ref().filter(|_| advances_cursor);
            let to_entry = |value: &String| (item_id.clone(), value.clone());
            state.items.push(item_id.clone());
            state.requested_cursors.extend(draft.base_state.cursors.get(item_id).map(to_entry));
            next_state.cursors.extend(cursor.map(to_entry));
            next_state.labels.extend(cursor.map(|_| to_entry(label)));
            next_state.response_digests.extend(response_digest.as_ref().map(to_entry));
            next_state.validators.extend(validator.clone().map(|validator| (item_id.clone(), validator)));
        }
        ManifestState { incremental_state: next_state, ..state }
    }

    /// Deletes the responses that no manifest lists, which crashed or slower writers left. Unless the slot
    /// `is_abandoned`, retains the responses of items that no manifest has yet, because a manifest may still list them.
    pub async fn delete_orphaned_responses(&self, is_abandoned: bool) -> Result<()> {
        let (prefix, listed_keys) = (self.get_response_prefix(), self.get_listed_keys());
        let is_orphaned = |key: &String| {
            let item_id = key[prefix.len()..].split('-').next().unwrap_or_default();
            (is_abandoned || self.contains_item(item_id)) && !listed_keys.contains(key.as_str())
        };
        let keys = self.work_bucket.list_objects(&prefix).await?.into_iter().map(|object| object.key);
        self.work_bucket.delete_objects(keys.filter(is_orphaned).collect::<Vec<_>>()).await
    }

    /// Fails if a listed response has been deleted, because a manifest that listed it could never be loaded.
    async fn check_responses_exist(&self) -> Result<()> {
        let objects = self.work_bucket.list_objects(&self.get_response_prefix()).await?;
        let listed_keys = self.get_listed_keys();
        if objects.iter().filter(|object| listed_keys.contains(object.key.as_str())).count() < listed_keys.len() {
            let reason =
                "`replace` cannot add to this slot, because its earlier responses were deleted; increase `retention`";
            return Err(Error::Retryable(reason.to_owned()));
        }
        Ok(())
    }

    async fn read_new_manifests(&mut self) -> Result<()> {
        while let Some(Manifest { mut responses, state, .. }) =
            Manifest::read_manifest(self.work_bucket, &self.get_next_manifest_key()).await?
        {
            let state = ManifestState::from_json(&self.get_next_manifest_key(), state)?;
            let listed_keys = self.get_listed_keys();
            responses.retain(|response| !listed_keys.contains(response.key.as_str()));
            self.responses.extend(responses);
            self.item_ids.extend(state.items);
            self.is_complete |= state.is_complete;
            self.state = state.incremental_state;
            self.manifest_count += 1;
        }
        Ok(())
    }

    fn get_listed_keys(&self) -> HashSet<&str> {
        self.responses.iter().map(|response| response.key.as_str()).collect()
    }

    fn get_next_manifest_key(&self) -> String {
        manifest::format_manifest_key(self.feed_id, self.slot, &self.generation, self.manifest_count)
    }

    fn get_response_prefix(&self) -> String {
        let directory = format!("{}.{}", manifest::format_slot_name(self.slot), self.generation.as_str());
        format!("responses/v1/{}/{}/", self.feed_id, directory.trim_end_matches(['.', '-']))
    }
}
