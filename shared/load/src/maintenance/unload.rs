//! `unload`: deletes the rows of loads, and prevents their source versions from loading again.

use snowchute_core::Result;
use snowchute_core::receipts::{ReceiptState, ReceiptSummary};

use super::mirror::delete_unloaded_copy;
use crate::context::LoadContext;
use crate::feeds::{list_response_keys, rewind_cursors};
use crate::ledger::LedgerEntry;
use crate::pipeline_loader::PipelineLoader;

/// Deletes the rows of `loads` and their fetched responses, and records tombstones. It is idempotent.
pub async fn unload_loads(loader: &PipelineLoader, loads: &[LedgerEntry]) -> Result<()> {
    let (context, delivery) = (&*loader.context, &loader.delivery);
    delivery.check_entries_exist().await?;
    for loads in loads.chunks(delivery.get_properties().max_loads_per_change) {
        delivery.tombstone_loads(loads).await?;
        rewind_cursors(context, loads).await?;
        for load in loads {
            write_unloaded_receipt(context, load).await?;
            if let Some(source) = context.pipeline.get_sftp() {
                delete_unloaded_copy(context, source, load).await?;
            }
            if context.pipeline.source.stores_responses() {
                let work_bucket = &context.project.work_bucket;
                work_bucket.delete_objects(list_response_keys(work_bucket, &load.source_name).await?).await?;
            }
        }
    }
    Ok(())
}

/// Replaces the receipts of the version of `load`. Refusals of any version are deleted, since they contain excerpts.
async fn write_unloaded_receipt(context: &LoadContext, load: &LedgerEntry) -> Result<()> {
    context.receipts.write_receipt(&load.version_hash, &ReceiptState::Unloaded, &load.to_receipt()).await?;
    let is_outdated = |receipt: &ReceiptSummary| {
        matches!(receipt.state, ReceiptState::Refused(_))
            || (receipt.version_hash == load.version_hash
                && !matches!(receipt.state, ReceiptState::Unloaded | ReceiptState::Routed))
    };
    context.receipts.remove_matching_receipts(&load.source_name, is_outdated).await
}
