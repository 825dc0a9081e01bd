//! The ledger entry, which records one load.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use snowchute_core::ObjectVersion;
use snowchute_core::receipts::{Receipt, ReceiptState};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LedgerEntryKind {
    #[default]
    Loaded,
    /// The source had no rows, and emptied its scope. Older sources of that scope load no rows.
    Emptied,
    /// The source had the same content as an earlier version, so no rows were loaded.
    Duplicate,
    /// Another version of the same source name replaced this load's rows.
    Replaced,
    /// A tombstone: the load's rows were deleted, and its source does not load again.
    Unloaded,
    /// The table lost the load's rows, so its source loads again. The entry retains the time by which those rows rank.
    Lost,
}

impl LedgerEntryKind {
    pub(super) const ALL: [Self; 6] =
        [Self::Loaded, Self::Emptied, Self::Duplicate, Self::Replaced, Self::Unloaded, Self::Lost];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Loaded => "loaded",
            Self::Emptied => "emptied",
            Self::Duplicate => "duplicate",
            Self::Replaced => "replaced",
            Self::Unloaded => "unloaded",
            Self::Lost => "lost",
        }
    }
}

/// The record of one load. `rows_read` equals `rows_loaded + rows_rejected + rows_superseded + rows_skipped`.
///
/// The fields with a serde default are absent from format version 1.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LedgerEntry {
    pub kind: LedgerEntryKind,
    /// The time at which the source was observed, followed by the source id. The versions of a name sort by it.
    pub load_id: String,
    pub source_id: String,
    pub source_name: String,
    pub source_version: String,
    #[serde(rename = "source_stamp")]
    pub version_hash: String,
    pub content_hash: String,
    /// In `replace` mode, a hash of the key values that the source's path provides.
    pub replace_scope: String,
    pub source_time: DateTime<Utc>,
    pub rows_read: u64,
    pub rows_loaded: u64,
    pub rows_rejected: u64,
    pub rows_superseded: u64,
    /// Footers and repeated headers.
    #[serde(default)]
    pub rows_skipped: u64,
    /// How many of `rows_loaded` later commits have superseded. `None` if the load predates this count.
    #[serde(default)]
    pub rows_displaced: Option<u64>,
    /// The source's size in bytes.
    #[serde(default)]
    pub source_size: Option<u64>,
    /// For a directory, the serialised `PartSet` of its files.
    #[serde(default)]
    pub part_hashes: String,
    /// Whether the table had no rows when this load's transaction began.
    #[serde(default)]
    pub table_was_empty: bool,
    /// The last commit that changed this entry's kind.
    pub commit_number: u64,
    pub committed_at: DateTime<Utc>,
}

impl LedgerEntry {
    pub(crate) fn new(source: &ObjectVersion) -> Self {
        Self {
            load_id: format!("{:014x}-{}", source.observed_at.timestamp_micros(), source.compute_id()),
            source_id: source.compute_id(),
            source_name: source.name.clone(),
            source_version: source.version.clone(),
            version_hash: source.version_hash.clone(),
            source_time: source.time,
            source_size: Some(source.size),
            rows_displaced: Some(0),
            ..Self::default()
        }
    }

    /// Returns the source id in `load_id`, or `None` if `load_id` does not have the format that snowchute generates.
    pub fn parse_source_id(load_id: &str) -> Option<&str> {
        let is_hex = |text: &str, length| text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        load_id.split_once('-').filter(|(observed_at, id)| is_hex(observed_at, 14) && is_hex(id, 32)).map(|(_, id)| id)
    }

    /// Returns the time at which the source was observed, which `load_id` starts with.
    pub(crate) fn parse_observed_time(load_id: &str) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp_micros(i64::from_str_radix(load_id.split_once('-')?.0, 16).ok()?)
    }

    /// Returns whether the table, its observations or its rejects table may contain rows of this load.
    pub fn has_rows(&self) -> bool {
        self.kind == LedgerEntryKind::Loaded && self.rows_loaded + self.rows_rejected + self.rows_superseded > 0
    }

    /// Returns how many rows of this load the table contains, unless a user deleted some.
    pub(crate) fn count_expected_rows(&self) -> u64 {
        match self.kind {
            LedgerEntryKind::Loaded => self.rows_loaded.saturating_sub(self.rows_displaced.unwrap_or(0)),
            _ => 0,
        }
    }

    /// Returns `source_time`, or the time of arrival if the source was dated in the future.
    pub(crate) fn get_effective_time(&self) -> DateTime<Utc> {
        Self::parse_observed_time(&self.load_id)
            .map_or(self.source_time, |observed_at| observed_at.min(self.source_time))
    }

    /// Returns the sort key that orders the versions of one name.
    pub(crate) fn get_recency(&self) -> (DateTime<Utc>, &str) {
        (self.get_effective_time(), &self.load_id)
    }

    /// Returns the state of the receipt that this entry must have, if any.
    pub(crate) fn get_receipt_state(&self) -> Option<ReceiptState> {
        match self.kind {
            LedgerEntryKind::Unloaded => Some(ReceiptState::Unloaded),
            LedgerEntryKind::Lost => None,
            LedgerEntryKind::Loaded
            | LedgerEntryKind::Emptied
            | LedgerEntryKind::Duplicate
            | LedgerEntryKind::Replaced => Some(ReceiptState::Loaded),
        }
    }

    pub(crate) fn to_receipt(&self) -> Receipt {
        Receipt {
            source: self.source_name.clone(),
            load_id: Some(self.load_id.clone()),
            read_count: self.rows_read,
            rejected: self.rows_rejected,
            superseded: Some(self.rows_superseded),
            skipped: self.rows_skipped,
            ..Receipt::default()
        }
    }
}
