//! `deduplicate`: of the files with the same content, only the oldest has rows in the table.

use std::collections::{BTreeMap, HashSet};

use chrono::{DateTime, Utc};
use snowchute_config::Pipeline;

use super::candidate::{Candidate, LoadDecision};
use crate::ledger::{LedgerEntry, LedgerEntryKind};

/// The content hash and the captured columns of a file. Two files with equal values load the same rows.
type ContentKey<'a> = (&'a str, Vec<(String, String)>);

/// Returns `None` if `entry` belongs to another pipeline, whose options may read the same bytes differently.
fn build_content_key<'a>(pipeline: &Pipeline, entry: &'a LedgerEntry) -> Option<ContentKey<'a>> {
    let captures = match pipeline.has_sources() {
        true => pipeline.extract_path_captures(&entry.source_name)?,
        false => Vec::new(),
    };
    Some((&entry.content_hash, pipeline.reader.route.list_column_captures(&captures)))
}

/// Groups `entries` by their content. Each group is sorted from oldest to newest.
fn group_entries<'a>(
    pipeline: &Pipeline,
    entries: impl IntoIterator<Item = &'a LedgerEntry>,
) -> BTreeMap<ContentKey<'a>, Vec<&'a LedgerEntry>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (key, entry) in entries.into_iter().filter_map(|entry| Some((build_content_key(pipeline, entry)?, entry))) {
        groups.entry(key).or_default().push(entry);
    }
    groups.values_mut().for_each(|group| group.sort_by_key(|entry| get_rank(entry)));
    groups
}

fn get_rank(entry: &LedgerEntry) -> (DateTime<Utc>, &str) {
    (entry.source_time, &entry.source_name)
}

/// Revises the `decisions` on `candidates`, which commit together, so that each content is loaded once.
///
/// A copy that is older than the loaded one replaces it, so the rows do not depend on the order of arrival. With
/// hooks it does not, since they would run twice for one content.
pub(super) fn skip_copies(pipeline: &Pipeline, candidates: &[Candidate], decisions: &mut [LoadDecision]) {
    let (mut applied, mut replaced_ids) = (Vec::new(), HashSet::new());
    for (candidate, decision) in candidates.iter().zip(&*decisions) {
        if let LoadDecision::Apply { replaces } = decision {
            applied.extend((candidate.entry.rows_loaded > 0).then_some(candidate.entry));
            replaced_ids.extend(replaces.iter().map(|entry| &entry.load_id));
        }
    }
    let ledger_entries = candidates.first().map_or(&[][..], |first| first.ledger_entries);
    let loaded = ledger_entries.iter().filter(|entry| entry.count_expected_rows() > 0);
    let loaded = group_entries(pipeline, loaded.filter(|entry| !replaced_ids.contains(&entry.load_id)));
    let applied = group_entries(pipeline, applied);
    for (candidate, decision) in candidates.iter().zip(decisions) {
        let LoadDecision::Apply { replaces } = decision else { continue };
        let Some(key) = build_content_key(pipeline, candidate.entry) else { continue };
        let Some(&[oldest_applied, ..]) = applied.get(&key).map(Vec::as_slice) else { continue };
        let loaded_copies = loaded.get(&key).map_or(&[][..], Vec::as_slice);
        let is_retained = |copy: &&LedgerEntry| pipeline.has_hooks() || get_rank(copy) <= get_rank(oldest_applied);
        let original = loaded_copies.first().copied().filter(is_retained).unwrap_or(oldest_applied);
        if original.load_id == candidate.entry.load_id {
            replaces.extend(loaded_copies.iter().copied().cloned());
        } else {
            let (entry, replaces) =
                (candidate.build_skipped_entry(LedgerEntryKind::Duplicate), std::mem::take(replaces));
            *decision = LoadDecision::SkipCopy { entry, original: original.source_name.clone(), replaces };
        }
    }
}

/// Returns the note in the receipt of a skipped copy.
pub fn format_copy_note(original: &str) -> String {
    format!("it has the same content as {original}")
}

/// Returns the skipped copies of each content that has no rows once the loads in `removed` are deleted, oldest first.
pub fn list_orphaned_copies<'a>(
    pipeline: &Pipeline,
    ledger_entries: &'a [LedgerEntry],
    removed: &[LedgerEntry],
) -> Vec<Vec<&'a LedgerEntry>> {
    let removed_ids: HashSet<&String> = removed.iter().map(|entry| &entry.source_id).collect();
    let hashes: HashSet<&String> =
        removed.iter().filter(|entry| entry.rows_loaded > 0).map(|entry| &entry.content_hash).collect();
    let remaining = ledger_entries.iter().filter(|entry| {
        hashes.contains(&entry.content_hash)
            && !removed_ids.contains(&entry.source_id)
            && !matches!(entry.kind, LedgerEntryKind::Unloaded | LedgerEntryKind::Lost)
    });
    let groups = group_entries(pipeline, remaining).into_values();
    groups.filter(|copies| copies.iter().all(|copy| copy.count_expected_rows() == 0)).collect()
}
