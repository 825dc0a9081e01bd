//! Finds the copy that must load when, under `deduplicate`, the file that has their rows is unloaded or overwritten.

use snowchute_core::directory::find_source;
use snowchute_core::{ObjectVersion, Result};

use crate::context::LoadContext;
use crate::decision::list_orphaned_copies;
use crate::delivery::DeliveryProtocol;
use crate::ledger::{LedgerEntry, LedgerEntryKind};

/// A file that was skipped as a copy of one that no longer has rows.
pub struct OrphanedCopy {
    pub name: String,
    /// `None` if this and every other copy have been deleted or overwritten.
    pub source: Option<ObjectVersion>,
}

/// Returns the oldest readable copy of each content that only the loads in `removed` have in the table.
pub async fn find_orphaned_copies(
    context: &LoadContext,
    ledger_entries: &[LedgerEntry],
    removed: &[LedgerEntry],
) -> Result<Vec<OrphanedCopy>> {
    let mut orphans = Vec::new();
    for copies in list_orphaned_copies(&context.pipeline, ledger_entries, removed) {
        let mut orphan = OrphanedCopy { name: copies[0].source_name.clone(), source: None };
        for copy in copies {
            let current = find_source(context.get_source_bucket(), &context.pipeline, &copy.source_name).await?;
            if let Some(source) = current.filter(|current| current.compute_id() == copy.source_id) {
                orphan = OrphanedCopy { name: source.name.clone(), source: Some(source) };
                break;
            }
        }
        orphans.push(orphan);
    }
    Ok(orphans)
}

/// Returns the orphaned copies of the versions of `source` that an overwrite has replaced.
pub async fn find_copies_of_versions(
    context: &LoadContext,
    delivery: &dyn DeliveryProtocol,
    source: &ObjectVersion,
) -> Result<Vec<OrphanedCopy>> {
    let mut versions = delivery.read_related_entries(&LedgerEntry::new(source)).await?;
    versions.retain(|entry| entry.source_name == source.name && entry.kind == LedgerEntryKind::Replaced);
    let Some(last_version) = versions.iter().rfind(|version| version.rows_loaded > 0) else { return Ok(Vec::new()) };
    let related_entries = delivery.read_related_entries(last_version).await?;
    find_orphaned_copies(context, &related_entries, std::slice::from_ref(last_version)).await
}
