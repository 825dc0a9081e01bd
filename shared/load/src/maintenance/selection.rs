//! Resolves a [`LoadSelector`] to the loads that a command applies to.

use std::collections::HashSet;

use snowchute_core::directory::find_source;
use snowchute_core::receipts::ReceiptState;
use snowchute_core::storage::ObjectInfo;
use snowchute_core::{Result, hash_parts};

use crate::context::LoadContext;
use crate::feeds::retain_pipeline_entries;
use crate::ledger::LedgerEntry;
use crate::pipeline_loader::PipelineLoader;
use crate::selector::LoadSelector;

/// Returns the pipeline's loads that `selector` matches. One of the listed `sources` that is not recorded is
/// returned as an entry with no rows and no `committed_at`.
pub async fn select_loads(
    loader: &PipelineLoader,
    selector: &LoadSelector,
    sources: &[ObjectInfo],
) -> Result<Vec<LedgerEntry>> {
    let (context, pipeline) = (&*loader.context, &loader.pipeline);
    context.table.check_ledger_exists().await?;
    let selector = &selector.resolve_against(pipeline);
    let mut loads = loader.list_entries().await?;
    loads.retain(selector.build_matcher());
    if pipeline.has_sources() {
        retain_pipeline_entries(context, &mut loads, selector).await?;
        if !matches!(selector, LoadSelector::Load(_)) {
            loads.extend(list_unrecorded_sources(context, selector, sources, &loads).await?);
        }
    }
    if let (LoadSelector::Path(name), []) = (selector, loads.as_slice()) {
        loads.extend(find_refused_version(context, name).await?);
    }
    Ok(loads)
}

/// Returns an entry for each of `sources` that `selector` matches, unless its version is in `recorded`.
async fn list_unrecorded_sources(
    context: &LoadContext,
    selector: &LoadSelector,
    sources: &[ObjectInfo],
    recorded: &[LedgerEntry],
) -> Result<Vec<LedgerEntry>> {
    let (bucket, is_selected, mut entries) = (context.get_source_bucket(), selector.build_matcher(), Vec::new());
    let recorded: HashSet<_> = recorded.iter().map(|entry| (&entry.source_name, &entry.version_hash)).collect();
    for object in sources {
        if is_selected(&LedgerEntry { source_name: object.key.clone(), ..LedgerEntry::default() })
            && !recorded.contains(&(&object.key, &object.version_hash))
            && let Some(source) = find_source(bucket, &context.pipeline, &object.key).await?
        {
            entries.push(LedgerEntry::new(&source));
        }
    }
    Ok(entries)
}

/// Returns an entry for a refused file that was deleted since. It has only its receipts, which contain excerpts of it.
async fn find_refused_version(context: &LoadContext, name: &str) -> Result<Option<LedgerEntry>> {
    let receipts = context.receipts.list_source_receipts(name).await?;
    let refusal = receipts.0.into_iter().find(|receipt| matches!(receipt.state, ReceiptState::Refused(_)));
    Ok(refusal.map(|receipt| {
        let source_id = hash_parts(&[name, &receipt.version_hash]);
        let (load_id, source_name) = (source_id.clone(), name.to_owned());
        LedgerEntry { load_id, source_id, source_name, version_hash: receipt.version_hash, ..LedgerEntry::default() }
    }))
}
