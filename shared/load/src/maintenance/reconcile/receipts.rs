//! Derives entries from receipts, and receipts from entries.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use snowchute_core::Result;
use snowchute_core::receipts::{Receipt, ReceiptIndex, ReceiptState, ReceiptSummary, hash_source_name};

use super::report::{ReconcileOptions, ReconcileReport};
use crate::context::LoadContext;
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::pipeline_loader::PipelineLoader;
use crate::source_lookup::locate_source;

const MAX_CONCURRENT_READS: usize = 16;

/// Returns an entry for each receipt in one of `states` whose source version is not in `entries`.
pub async fn read_unrecorded_receipts(
    context: &LoadContext,
    index: &ReceiptIndex,
    entries: &[LedgerEntry],
    states: &[ReceiptState],
) -> Result<Vec<LedgerEntry>> {
    let recorded: HashSet<_> = entries.iter().map(identify_version).collect();
    let mut receipts: Vec<_> =
        index.iter_receipts().map(|(hash, summary)| (hash.to_owned(), summary.clone())).collect();
    receipts.retain(|(name_hash, summary)| {
        states.contains(&summary.state) && !recorded.contains(&(name_hash.clone(), summary.version_hash.as_str()))
    });
    let reads = stream::iter(receipts).map(|(name_hash, summary)| read_entry(context, name_hash, summary));
    let entries: Vec<Option<LedgerEntry>> = reads.buffered(MAX_CONCURRENT_READS).try_collect().await?;
    Ok(entries.into_iter().flatten().collect())
}

/// Returns the name hash and the version hash, by which receipts are stored.
fn identify_version(entry: &LedgerEntry) -> (String, &str) {
    (hash_source_name(&entry.source_name), &entry.version_hash)
}

async fn read_entry(context: &LoadContext, name_hash: String, summary: ReceiptSummary) -> Result<Option<LedgerEntry>> {
    let Some(receipt) = context.receipts.read_receipt(&name_hash, &summary).await? else { return Ok(None) };
    if summary.state == ReceiptState::Loaded || receipt.load_id.is_some() {
        return Ok(decode_receipt(receipt, &summary));
    }
    // A tombstone without a load id can be identified only from its source.
    let current = locate_source(context, &receipt.source).await?.map(|located| located.source);
    let source = current.filter(|source| source.version_hash == summary.version_hash);
    Ok(source.map(|source| LedgerEntry { kind: LedgerEntryKind::Unloaded, ..LedgerEntry::new(&source) }))
}

/// Returns `None` for the receipt of a fetch that had no responses, which has no load.
fn decode_receipt(receipt: Receipt, summary: &ReceiptSummary) -> Option<LedgerEntry> {
    let load_id = receipt.load_id?;
    let rows_superseded = receipt.superseded.unwrap_or(0);
    Some(LedgerEntry {
        kind: if summary.state == ReceiptState::Unloaded { LedgerEntryKind::Unloaded } else { LedgerEntryKind::Loaded },
        source_id: LedgerEntry::parse_source_id(&load_id)?.to_owned(),
        source_time: LedgerEntry::parse_observed_time(&load_id)?,
        load_id,
        source_name: receipt.source,
        version_hash: summary.version_hash.clone(),
        rows_read: receipt.read_count,
        rows_loaded: receipt.read_count.checked_sub(receipt.rejected + rows_superseded + receipt.skipped)?,
        rows_rejected: receipt.rejected,
        rows_superseded,
        rows_skipped: receipt.skipped,
        ..LedgerEntry::default()
    })
}

/// Removes the receipts in `index` that contradict `entries`, writes those that are missing, and counts both in
/// `report`.
pub async fn rewrite_receipts(
    loader: &PipelineLoader,
    index: &ReceiptIndex,
    entries: &[LedgerEntry],
    options: ReconcileOptions,
    report: &mut ReconcileReport,
) -> Result<()> {
    // The version hash of a recovered load is unknown if that version is no longer in the bucket.
    let versioned_entries = entries.iter().filter(|entry| !entry.version_hash.is_empty());
    let mut expected: HashMap<_, _> = versioned_entries
        .filter_map(|entry| Some((identify_version(entry), (entry, entry.get_receipt_state()?))))
        .collect();
    let mut present = HashSet::new();
    for (name_hash, receipt) in index.iter_receipts() {
        let version = (name_hash.to_owned(), receipt.version_hash.as_str());
        let is_correct = |(entry, state): &(&LedgerEntry, ReceiptState)| {
            *state == receipt.state || (receipt.state == ReceiptState::Submitted && entry.has_rows())
        };
        if expected.get(&version).is_some_and(is_correct) {
            present.insert(version);
        } else if matches!(receipt.state, ReceiptState::Loaded | ReceiptState::Unloaded | ReceiptState::Submitted) {
            report.receipts_removed += 1;
            if !options.is_dry_run {
                loader.receipts.remove_receipt(name_hash, &receipt.version_hash, &receipt.state).await?;
            }
        }
    }
    expected.retain(|version, _| !present.contains(version));
    report.receipts_written = expected.len();
    if options.is_dry_run {
        return Ok(());
    }
    for (entry, state) in expected.into_values() {
        // Only the next confirmation shows whether the rows of an asynchronous load have arrived.
        let is_unconfirmed = loader.delivery.get_properties().is_asynchronous && entry.has_rows();
        let state = if is_unconfirmed { ReceiptState::Submitted } else { state };
        loader.receipts.write_receipt(&entry.version_hash, &state, &entry.to_receipt()).await?;
    }
    Ok(())
}
