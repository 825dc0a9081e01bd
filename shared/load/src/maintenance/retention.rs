//! Applies `retention`: deletes old reports, and the fetch responses that every table has loaded.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use snowchute_config::Pipeline;
use snowchute_core::feeds::list_previous_feeds;
use snowchute_core::manifest::get_feed_prefix;
use snowchute_core::receipts::{ReceiptIndex, ReceiptState};
use snowchute_core::storage::ObjectInfo;
use snowchute_core::{ReceiptStore, Result};

use super::mirror::expire_copies;
use super::readers::is_source_needed;
use crate::context::LoadContext;
use crate::feeds::{adopt_retired_feeds, list_response_keys};
use crate::routing::TableInventory;
use crate::table::Table;

/// An empty object at this prefix plus a manifest's key records that the manifest's responses are deleted, so that
/// later sweeps do not read the manifest again.
const EXPIRED_PREFIX: &str = "receipts/v1/expired/";

/// Does nothing unless the pipeline of `tables` has a `retention`.
pub async fn apply_retention(tables: &[TableInventory]) -> Result<()> {
    let Some(context) = tables.first().map(|table| &*table.loader.context) else { return Ok(()) };
    let (work_bucket, pipeline) = (&context.project.work_bucket, &context.pipeline);
    let Some(retention) = pipeline.retention else { return Ok(()) };
    let cutoff = context.get_time() - retention.0;
    for table in tables {
        let mut reports = work_bucket.list_objects(&table.loader.receipts.get_reports_prefix()).await?;
        reports.retain(|report| report.time < cutoff);
        work_bucket.delete_objects(reports.into_iter().map(|report| report.key)).await?;
    }
    if let Some(source) = pipeline.get_sftp() {
        return expire_copies(context, source).await;
    }
    if !pipeline.source.stores_responses() || tables.iter().all(|table| table.inventory.sources.is_empty()) {
        return Ok(());
    }
    adopt_retired_feeds(context).await?;
    for previous in list_previous_feeds(work_bucket, pipeline).await? {
        let is_reader = |other: &Pipeline| previous.owners.contains(&other.into());
        expire_responses(context, &get_feed_prefix(&previous.feed), is_reader).await?;
    }
    let prefix = pipeline.get_source_prefix();
    expire_responses(context, &prefix, |other| other.get_source_prefix() == prefix).await
}

/// Deletes the expired responses of the feed whose manifests are under `prefix`. `is_reader` selects the pipelines
/// that load them.
async fn expire_responses(context: &LoadContext, prefix: &str, is_reader: impl Fn(&Pipeline) -> bool) -> Result<()> {
    let (config, work_bucket) = (&context.project.config, &context.project.work_bucket);
    let markers = work_bucket.list_objects(&format!("{EXPIRED_PREFIX}{prefix}")).await?;
    let expired_keys: HashSet<&str> = markers.iter().map(|marker| &marker.key[EXPIRED_PREFIX.len()..]).collect();
    let (mut expirable, mut retained) = (work_bucket.list_objects(prefix).await?, Vec::new());
    expirable.retain(|manifest| !expired_keys.contains(manifest.key.as_str()));
    // Other pipelines may load the same responses into other tables, or have a longer `retention`.
    for reader in config.pipelines.values().filter(|other| other.source.stores_responses() && is_reader(other)) {
        let cutoff = reader.retention.map_or(DateTime::<Utc>::MIN_UTC, |retention| context.get_time() - retention.0);
        retained.extend(expirable.extract_if(.., |manifest| manifest.time >= cutoff));
        if reader.routing.is_some() {
            for manifest in std::mem::take(&mut expirable) {
                let is_needed = is_source_needed(context, reader, &manifest.key, &manifest.version_hash).await?;
                if is_needed { &mut retained } else { &mut expirable }.push(manifest);
            }
        } else if reader.has_table() && !expirable.is_empty() {
            let table = Table::new(&context.table.warehouse, config, reader)?;
            let index = ReceiptStore::new(work_bucket, table.destination).build_index().await?;
            retained.extend(expirable.extract_if(.., |manifest| !is_loaded_or_unloaded(&index, manifest)));
        }
    }
    if expirable.is_empty() {
        return Ok(());
    }
    // Manifests can share responses.
    let mut retained_keys = HashSet::new();
    for manifest in &retained {
        retained_keys.extend(list_response_keys(work_bucket, &manifest.key).await?);
    }
    for manifest in expirable {
        let mut keys = list_response_keys(work_bucket, &manifest.key).await?;
        keys.retain(|key| !retained_keys.contains(key));
        work_bucket.delete_objects(keys).await?;
        work_bucket.create_object(&format!("{EXPIRED_PREFIX}{}", manifest.key), bytes::Bytes::new()).await?;
    }
    Ok(())
}

fn is_loaded_or_unloaded(index: &ReceiptIndex, manifest: &ObjectInfo) -> bool {
    let receipts = index.get_source_receipts(&manifest.key);
    let final_receipt = receipts.and_then(|receipts| receipts.find_final_receipt(&manifest.version_hash, ""));
    final_receipt.is_some_and(|receipt| matches!(receipt.state, ReceiptState::Loaded | ReceiptState::Unloaded))
}
