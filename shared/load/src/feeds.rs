//! Tracks a fetch pipeline's loads across edits of its request, the loss of the work bucket, and `unload`.

use std::collections::BTreeSet;

use snowchute_config::Pipeline;
use snowchute_core::feeds::{RetiredFeed, Rewind};
use snowchute_core::manifest::{self, Manifest, Owner};
use snowchute_core::storage::Bucket;
use snowchute_core::{ObjectVersion, Result};

use crate::context::LoadContext;
use crate::delivery::DeliveryProtocol;
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::selector::LoadSelector;
use crate::write_mode::select_strategy;

/// Returns whether `pipeline` fetches, and no other pipeline fetches into its table.
fn is_only_fetch(pipeline: &Pipeline) -> bool {
    pipeline.source.as_fetch().is_some_and(|fetch| fetch.other_feeds.same_table.is_empty())
}

/// Retains the `entries` that belong to the pipeline, including those that an earlier version of its request fetched.
pub async fn retain_pipeline_entries(
    context: &LoadContext,
    entries: &mut Vec<LedgerEntry>,
    selector: &LoadSelector,
) -> Result<()> {
    let (pipeline, owner) = (&*context.pipeline, Owner::from(&*context.pipeline));
    let retired_feeds = RetiredFeed::list_feeds(&context.project.work_bucket, pipeline).await?;
    let is_owned = |name: &str| {
        let feed_id = manifest::split_key(name).map(|(feed_id, _)| feed_id);
        match retired_feeds.iter().find(|retired| Some(retired.feed.as_str()) == feed_id) {
            Some(retired) if !retired.owners.is_empty() => retired.owners.contains(&owner),
            _ => is_only_fetch(pipeline),
        }
    };
    // A load that is selected by path or id needs no known owner.
    let is_from_earlier_request =
        |name: &str| pipeline.may_have_fetched(name) && (is_owned(name) || !matches!(selector, LoadSelector::All));
    entries.retain(|entry| pipeline.matches_key(&entry.source_name) || is_from_earlier_request(&entry.source_name));
    Ok(())
}

/// Format 1 manifests record no owner. If the pipeline is the table's only fetch pipeline, it becomes the owner of the
/// retired feeds that the table has loaded.
pub async fn adopt_retired_feeds(context: &LoadContext) -> Result<()> {
    let (work_bucket, pipeline) = (&context.project.work_bucket, &context.pipeline);
    if !is_only_fetch(pipeline) {
        return Ok(());
    }
    let mut feeds = RetiredFeed::list_feeds(work_bucket, pipeline).await?;
    feeds.retain(|feed| feed.owners.is_empty());
    if feeds.is_empty() {
        return Ok(());
    }
    let index = context.receipts.build_index().await?;
    feeds.retain(|feed| feed.manifests.iter().any(|manifest| index.get_source_receipts(&manifest.key).is_some()));
    for feed in feeds {
        feed.write_owner(work_bucket, pipeline).await?;
    }
    Ok(())
}

/// Makes the next fetch request the records of `loads` again. Call it after their rows are deleted, or that fetch
/// could be skipped as a duplicate.
pub async fn rewind_cursors(context: &LoadContext, loads: &[LedgerEntry]) -> Result<()> {
    let fetch = context.pipeline.source.as_fetch();
    let Some(fetch) = fetch.filter(|fetch| fetch.request.incremental.is_some() || fetch.request.skips_unchanged())
    else {
        return Ok(());
    };
    let names = loads.iter().map(|load| &load.source_name).filter(|name| manifest::parse_key_slot(name).is_some());
    let rewind = Rewind { manifest_keys: names.cloned().collect() };
    // An earlier request's feed is used again if the edit is reverted.
    let loaded_feeds = rewind.manifest_keys.iter().filter_map(|key| manifest::split_key(key));
    let feed_ids: BTreeSet<&str> = loaded_feeds.flat_map(|(feed_id, _)| [feed_id, &fetch.feed_id]).collect();
    for feed_id in feed_ids {
        rewind.write_record(&context.project.work_bucket, feed_id).await?;
    }
    Ok(())
}

/// Rewinds the cursors of the `lost_loads` that cannot be reloaded because their manifest or responses are deleted.
pub async fn rewind_unrecoverable_loads(context: &LoadContext, lost_loads: &[LedgerEntry]) -> Result<()> {
    let (work_bucket, mut unrecoverable_loads) = (&context.project.work_bucket, Vec::new());
    for load in lost_loads.iter().filter(|load| context.pipeline.may_have_fetched(&load.source_name)) {
        let is_readable = match list_response_keys(work_bucket, &load.source_name).await?.first() {
            Some(key) => work_bucket.head_object(key).await?.is_some(),
            None => false,
        };
        unrecoverable_loads.extend((!is_readable).then(|| load.clone()));
    }
    rewind_cursors(context, &unrecoverable_loads).await
}

/// Lists the keys of the responses of a manifest. The list is empty if the manifest is deleted.
pub async fn list_response_keys(work_bucket: &Bucket, manifest_key: &str) -> Result<Vec<String>> {
    let manifest = Manifest::read_manifest(work_bucket, manifest_key).await?;
    Ok(manifest.into_iter().flat_map(|manifest| manifest.responses).map(|response| response.key).collect())
}

/// Returns whether `manifest` adds no rows to the table. The fetcher skips an unchanged snapshot itself, unless it
/// has no earlier slot to compare with, as after an edit of the request or the loss of the work bucket.
pub async fn is_empty_fetch(
    context: &LoadContext,
    delivery: &dyn DeliveryProtocol,
    source: &ObjectVersion,
    manifest: &Manifest,
) -> Result<bool> {
    let may_duplicate_rows = manifest.is_first && !select_strategy(&context.pipeline).supersedes_rows();
    let Some(snapshot_hash) = manifest.snapshot_hash.as_ref().filter(|_| may_duplicate_rows) else {
        return Ok(manifest.responses.is_empty());
    };
    let mut entries = delivery.list_entries().await?;
    if entries.iter().any(|entry| entry.source_name == source.name) {
        return Ok(false);
    }
    retain_pipeline_entries(context, &mut entries, &LoadSelector::All).await?;
    let earlier_entries = entries.iter().filter(|entry| entry.source_time <= source.time);
    let latest = earlier_entries.max_by_key(|entry| (entry.source_time, &entry.load_id));
    Ok(latest.is_some_and(|entry| entry.kind == LedgerEntryKind::Loaded && entry.content_hash == *snapshot_hash))
}
