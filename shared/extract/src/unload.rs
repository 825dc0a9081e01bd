//! Deletes the extracted members of an archive for `unload`, and removes its receipts for `reload`.

use std::collections::HashSet;

use snowchute_config::Pipeline;
use snowchute_config::object_keys::{format_marker_key, is_marker_key};
use snowchute_core::Result;
use snowchute_core::receipts::{Receipt, ReceiptState};

use crate::extractor::Extractor;
use crate::marker::ExtractionMarker;

impl Extractor {
    /// Lists the keys in `extract_to` that `pipeline` wrote for the archive at `key`, excluding markers.
    pub async fn list_members(&self, pipeline: &Pipeline, key: &str) -> Result<Vec<String>> {
        let destination = self.get_destination(pipeline)?;
        let mut keys: Vec<String> =
            destination.list_objects(&format!("{key}/")).await?.into_iter().map(|object| object.key).collect();
        // An interrupted extraction has no marker, so every key that no other pipeline's marker lists is included.
        let pipeline_marker_key = format_marker_key(key, &pipeline.name);
        let (mut pipeline_keys, mut other_keys) = (HashSet::new(), HashSet::new());
        for marker_key in keys.extract_if(.., |key| is_marker_key(key)).collect::<Vec<_>>() {
            let marker: ExtractionMarker = destination.get_json(&marker_key).await?.unwrap_or_default();
            let member_keys = marker.members.into_iter().map(|member| format!("{key}/{}", member.path));
            if marker_key == pipeline_marker_key {
                pipeline_keys.extend(member_keys)
            } else {
                other_keys.extend(member_keys)
            }
        }
        keys.retain(|key| pipeline_keys.contains(key) || !other_keys.contains(key));
        Ok(keys)
    }

    /// Deletes the archive's members and prevents its current version from being extracted again. It is idempotent.
    pub async fn unload_archive(&self, pipeline: &Pipeline, key: &str) -> Result<()> {
        // The tombstone is written first, so that a concurrent sweep does not extract the members again.
        if let Some(source) = self.project.get_source_bucket(pipeline).head_object(key).await? {
            let receipt = Receipt::from_source_name(&source.name);
            self.get_receipt_store(pipeline)
                .write_receipt(&source.version_hash, &ReceiptState::Unloaded, &receipt)
                .await?;
        }
        let (destination, members) = (self.get_destination(pipeline)?, self.list_members(pipeline, key).await?);
        destination.delete_object(&format_marker_key(key, &pipeline.name)).await?;
        destination.delete_objects(members).await?;
        self.remove_receipts(pipeline, key, |state| *state != ReceiptState::Unloaded).await
    }

    /// Removes the archive's receipts whose state satisfies `predicate`. An archive with no receipt is extracted again.
    pub async fn remove_receipts(
        &self,
        pipeline: &Pipeline,
        key: &str,
        predicate: impl Fn(&ReceiptState) -> bool,
    ) -> Result<()> {
        self.get_receipt_store(pipeline).remove_matching_receipts(key, |receipt| predicate(&receipt.state)).await
    }
}
