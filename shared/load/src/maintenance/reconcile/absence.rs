//! Classifies the loads whose rows are absent from the table as lost or as possibly deleted on purpose.
//!
//! Rows that a truncation or a restore removed must be loaded again. Rows that the user purged or erased must stay
//! deleted. A load counts as lost only if there is evidence for it, and the user decides on the others.

use std::collections::HashMap;

use crate::ledger::{LedgerEntry, LedgerEntryKind};

#[derive(Debug, Default)]
pub struct AbsentLoads<'a> {
    pub lost: Vec<&'a LedgerEntry>,
    /// Loads that may have been deleted on purpose.
    pub undecided: Vec<&'a LedgerEntry>,
}

/// `row_counts` maps each load id that has rows in the table to their number.
pub fn classify_absent_loads<'a>(entries: &'a [LedgerEntry], row_counts: &HashMap<&str, u64>) -> AbsentLoads<'a> {
    let is_present = |entry: &&LedgerEntry| row_counts.contains_key(entry.load_id.as_str());
    let last_empty_time = entries.iter().filter(|entry| entry.table_was_empty).map(|entry| entry.committed_at).max();
    let surviving = entries.iter().filter(|entry| is_present(entry) || entry.kind == LedgerEntryKind::Emptied);
    let oldest_surviving_time = surviving.map(|entry| entry.committed_at).min();
    let was_restored = entries.iter().any(|entry| count_reappeared_rows(entry, row_counts) > 0);
    let is_lost = |entry: &&LedgerEntry| {
        let was_truncated = row_counts.is_empty() || Some(entry.committed_at) < last_empty_time;
        // A purge deletes the oldest loads first.
        let follows_survivor = oldest_surviving_time.is_some_and(|time| time < entry.committed_at);
        // Reloading superseded rows could restore a key whose newest row was erased.
        let has_superseded_rows = entry.rows_superseded > 0 || entry.rows_displaced != Some(0);
        was_truncated || (follows_survivor && (was_restored || !has_superseded_rows))
    };
    let absent = entries.iter().filter(|entry| entry.count_expected_rows() > 0 && !is_present(entry));
    let (lost, undecided) = absent.partition(is_lost);
    AbsentLoads { lost, undecided }
}

/// Returns how many superseded rows of `entry` the table has again, as after a restore to an earlier time.
pub fn count_reappeared_rows(entry: &LedgerEntry, row_counts: &HashMap<&str, u64>) -> u64 {
    let row_count = row_counts.get(entry.load_id.as_str()).copied().unwrap_or(0);
    row_count.saturating_sub(entry.count_expected_rows()).min(entry.rows_displaced.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;

    use super::*;

    /// Builds the entries of the two-row loads `a`, `b` and `c`, which committed in that order.
    fn build_entries() -> [LedgerEntry; 3] {
        [("a", 1), ("b", 2), ("c", 3)].map(|(load_id, time)| LedgerEntry {
            load_id: load_id.to_owned(),
            committed_at: DateTime::from_timestamp(time, 0).unwrap(),
            rows_read: 2,
            rows_loaded: 2,
            rows_displaced: Some(0),
            ..LedgerEntry::default()
        })
    }

    /// Returns the concatenated ids of the lost loads, and of the undecided ones.
    fn classify_loads(entries: &[LedgerEntry], row_counts: &[(&str, u64)]) -> [String; 2] {
        let AbsentLoads { lost, undecided } = classify_absent_loads(entries, &row_counts.iter().copied().collect());
        [lost, undecided].map(|loads| loads.iter().map(|load| load.load_id.as_str()).collect())
    }

    #[test]
    fn classifies_loads_before_truncation_as_lost() {
        let mut entries = build_entries();
        assert_eq!(classify_loads(&entries, &[]), ["abc", ""]);
        entries[2].table_was_empty = true;
        assert_eq!(classify_loads(&entries, &[("c", 2)]), ["ab", ""]);
    }

    #[test]
    fn classifies_only_loads_after_oldest_present_load_as_lost() {
        assert_eq!(classify_loads(&build_entries(), &[("b", 2)]), ["c", "a"]);
    }

    #[test]
    fn classifies_load_with_superseded_rows_as_lost_only_after_restore() {
        let mut entries = build_entries();
        (entries[0].rows_displaced, entries[1].rows_displaced) = (Some(1), Some(1));
        assert_eq!(classify_loads(&entries, &[("a", 1), ("c", 2)]), ["", "b"]);
        assert_eq!(classify_loads(&entries, &[("a", 2)]), ["bc", ""]);
    }
}
