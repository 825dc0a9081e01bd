//! The options and the result of `reconcile`.

use crate::ledger::LedgerEntry;

#[derive(Clone, Copy, Debug, Default)]
pub struct ReconcileOptions {
    pub is_dry_run: bool,
    /// Whether loads that may have been deleted on purpose also count as lost.
    pub restores_deleted: bool,
}

/// The inconsistencies that `reconcile` found and, unless it was a dry run, repaired.
#[derive(Debug, Default)]
pub struct ReconcileReport {
    pub is_table_missing: bool,
    /// Whether the table's rows are recomputed from its observations.
    pub recomputes_rows: bool,
    /// Loads whose rows the table has lost. The next sweep loads their sources again.
    pub removed_entries: Vec<LedgerEntry>,
    /// The sources of `removed_entries` that no longer exist, and therefore cannot be loaded again.
    pub missing_sources: Vec<String>,
    /// Loads whose rows may have been deleted on purpose. They are not loaded again.
    pub undecided: Vec<LedgerEntry>,
    /// Loads that were missing from the ledger.
    pub added_entries: Vec<LedgerEntry>,
    /// The child tables that have lost their rows, which reloading restores.
    pub emptied_children: Vec<String>,
    /// The sources whose child rows could not be reloaded.
    pub unrestored_sources: Vec<String>,
    pub receipts_written: usize,
    pub receipts_removed: usize,
}
