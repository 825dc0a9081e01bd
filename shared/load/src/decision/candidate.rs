//! The input and the output of a load decision.

use chrono::{DateTime, Utc};
use snowchute_config::Pipeline;

use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::operation::LoadOperation;

/// The action to take on a staged load.
#[derive(Debug)]
pub enum LoadDecision {
    /// The ledger already has this entry for the source version.
    AlreadyRecorded(LedgerEntry),
    /// Record this entry, and load no rows.
    Skip(LedgerEntry),
    /// Record this entry, because the source `original` has the same content. Delete the rows of the earlier loads in
    /// `replaces`.
    SkipCopy { entry: LedgerEntry, original: String, replaces: Vec<LedgerEntry> },
    /// Load the rows, and delete the rows of the earlier loads in `replaces`.
    Apply { replaces: Vec<LedgerEntry> },
    /// Convert the source again with this source time, at which its content first arrived.
    Backdate(DateTime<Utc>),
    /// Refuse the load for this reason.
    Refuse(String),
}

impl LoadDecision {
    /// Loads the rows, and replaces no earlier load.
    pub const APPLY: Self = Self::Apply { replaces: Vec::new() };

    pub fn is_applied(&self) -> bool {
        matches!(self, Self::Apply { .. })
    }

    /// Adds `loads` to those that an `Apply` replaces. Any other decision is returned unchanged.
    pub fn with_replaced_loads<'a>(mut self, loads: impl IntoIterator<Item = &'a LedgerEntry>) -> Self {
        if let Self::Apply { replaces } = &mut self {
            replaces.extend(loads.into_iter().cloned());
            replaces.sort_by(|left, right| left.load_id.cmp(&right.load_id));
            replaces.dedup_by(|left, right| left.load_id == right.load_id);
        }
        self
    }
}

/// A staged load, with the ledger entries that its decision depends on.
pub struct Candidate<'a> {
    pub entry: &'a LedgerEntry,
    pub pipeline: &'a Pipeline,
    pub operation: LoadOperation,
    /// The content hash of an earlier version that was read while this one was still being written.
    pub truncated_hash: Option<&'a str>,
    /// The entries that were read, in commit order. They may include those of other source names.
    pub ledger_entries: &'a [LedgerEntry],
    /// The subset of `ledger_entries` that has this load's source name.
    pub versions: Vec<&'a LedgerEntry>,
}

impl<'a> Candidate<'a> {
    pub fn new(
        entry: &'a LedgerEntry,
        pipeline: &'a Pipeline,
        operation: LoadOperation,
        ledger_entries: &'a [LedgerEntry],
    ) -> Self {
        let versions = ledger_entries.iter().filter(|other| other.source_name == entry.source_name).collect();
        Self { entry, pipeline, operation, truncated_hash: None, ledger_entries, versions }
    }

    pub fn is_same_version(&self, other: &LedgerEntry) -> bool {
        other.source_id == self.entry.source_id
    }

    pub fn has_same_content(&self, other: &LedgerEntry) -> bool {
        other.content_hash == self.entry.content_hash
    }

    pub fn is_truncated_version(&self, other: &LedgerEntry) -> bool {
        other.has_rows() && Some(other.content_hash.as_str()) == self.truncated_hash
    }

    pub fn is_older_than(&self, other: &LedgerEntry) -> bool {
        self.entry.get_recency() < other.get_recency()
    }

    /// Returns whether a version with the same content is recorded as `kind`.
    pub fn has_copy_of_kind(&self, kind: LedgerEntryKind) -> bool {
        self.versions.iter().any(|version| version.kind == kind && self.has_same_content(version))
    }

    /// Returns the newest version that is not a duplicate of an earlier one.
    pub fn find_latest_content(&self) -> Option<&'a LedgerEntry> {
        let originals = self.versions.iter().copied().filter(|version| version.kind != LedgerEntryKind::Duplicate);
        originals.max_by_key(|version| version.get_recency())
    }

    /// Lists the versions that have rows in the table and the same content as this one.
    pub fn list_loaded_copies(&self) -> Vec<&'a LedgerEntry> {
        self.versions.iter().copied().filter(|version| version.has_rows() && self.has_same_content(version)).collect()
    }

    /// Lists the versions that have rows in the table and are neither copies nor truncated prefixes of this one.
    pub fn list_other_content(&self) -> Vec<&'a LedgerEntry> {
        let is_other_content = |version: &&LedgerEntry| {
            let is_copy = self.is_same_version(version) || self.has_same_content(version);
            version.has_rows() && !is_copy && !self.is_truncated_version(version)
        };
        self.versions.iter().copied().filter(is_other_content).collect()
    }

    /// Returns the decision to record this load as `kind`, and to load no rows.
    pub fn skip_load(&self, kind: LedgerEntryKind) -> LoadDecision {
        LoadDecision::Skip(self.build_skipped_entry(kind))
    }

    /// Returns this load's entry as `kind`, with all its rows counted as superseded.
    pub(super) fn build_skipped_entry(&self, kind: LedgerEntryKind) -> LedgerEntry {
        let rows_superseded = self.entry.rows_read - self.entry.rows_skipped;
        LedgerEntry { kind, rows_loaded: 0, rows_rejected: 0, rows_superseded, ..self.entry.clone() }
    }

    /// Returns the decision to delete the rows of `versions`. A source with no rows needs `allow_empty` to do that.
    pub fn replace_versions(&self, versions: Vec<&LedgerEntry>, allow_empty: bool) -> LoadDecision {
        if versions.is_empty() || self.entry.rows_loaded > 0 || allow_empty {
            return LoadDecision::APPLY.with_replaced_loads(versions);
        }
        LoadDecision::Refuse(
            "the source has no rows, so the earlier version's rows are retained; `snowchute unload` deletes them"
                .to_owned(),
        )
    }
}
