//! Decides whether a pipeline still needs the stored copy of a source.

use snowchute_config::Pipeline;
use snowchute_core::receipts::{ReceiptState, SourceReceipts};
use snowchute_core::{ReceiptStore, Result};

use crate::context::LoadContext;
use crate::routing::{list_claimed_pipelines, open_router_receipts};
use crate::table::Table;

/// Returns whether a table of `reader` has neither loaded nor unloaded the version `version_hash` of the source `name`.
pub async fn is_source_needed(
    context: &LoadContext,
    reader: &Pipeline,
    name: &str,
    version_hash: &str,
) -> Result<bool> {
    let (project, warehouse) = (&*context.project, &context.table.warehouse);
    let has_state =
        |history: &SourceReceipts, state| history.iter_version(version_hash).any(|receipt| receipt.state == state);
    let is_final = |history: &SourceReceipts| {
        has_state(history, ReceiptState::Loaded) || has_state(history, ReceiptState::Unloaded)
    };
    let Some(routing) = &reader.routing else {
        return Ok(reader.has_table() && !is_final(&list_table_receipts(context, reader, name).await?));
    };
    let router_history = open_router_receipts(project, &**warehouse, reader).list_source_receipts(name).await?;
    if !is_final(&router_history) {
        let values = reader.extract_path_captures(name).and_then(|captures| routing.find_values(&captures));
        let Some(bound) = values.and_then(|values| reader.bind_route(&values).ok()) else { return Ok(true) };
        return Ok(!is_final(&list_table_receipts(context, &bound, name).await?));
    }
    for bound in list_claimed_pipelines(&project.config, reader, &*context.claim_log.read_claims().await?) {
        let history = list_table_receipts(context, &bound, name).await?;
        if has_state(&history, ReceiptState::Routed) && !is_final(&history) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn list_table_receipts(context: &LoadContext, pipeline: &Pipeline, name: &str) -> Result<SourceReceipts> {
    let table = Table::new(&context.table.warehouse, &context.project.config, pipeline)?;
    ReceiptStore::new(&context.project.work_bucket, table.destination).list_source_receipts(name).await
}
