//! The load decision for a directory, whose versions differ by added, rewritten or deleted files.

use super::candidate::{Candidate, LoadDecision};
use super::part_set::PartSet;
use super::rules::{DecisionRules, EarlierLoad, Overlap};
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::operation::LoadOperation;

/// The candidate's `ledger_entries` must include those of the directory's individual files.
pub(super) fn decide_directory(candidate: &Candidate, rules: &dyn DecisionRules) -> LoadDecision {
    use LedgerEntryKind::{Emptied, Loaded, Unloaded};
    let previous = candidate.versions.iter().rfind(|version| matches!(version.kind, Loaded | Emptied | Unloaded));
    if candidate.operation == LoadOperation::Load
        && let Some(kind) = previous.and_then(|previous| find_skip_kind(candidate, previous))
    {
        return candidate.skip_load(kind);
    }
    let parts = PartSet::from_serialized(&candidate.entry.part_hashes);
    let classify_version = |version: &LedgerEntry| {
        let earlier_parts = PartSet::from_serialized(&version.part_hashes);
        // `part_hashes` is empty if `reconcile` recovered the entry after the directory had changed.
        if !version.part_hashes.is_empty() && earlier_parts.is_subset(&parts) {
            return Overlap::Superseded;
        }
        rules
            .classify_earlier_load(candidate, EarlierLoad::Directory { is_disjoint: earlier_parts.is_disjoint(&parts) })
    };
    let classify_file = |file: &LedgerEntry| match parts.has_part(&file.source_name, &file.content_hash) {
        true => Overlap::Superseded,
        false => rules.classify_earlier_load(candidate, EarlierLoad::RewrittenPart),
    };
    let versions = candidate.versions.iter().copied().filter(|version| version.has_rows());
    let files = candidate.ledger_entries.iter().filter(|file| file.has_rows() && parts.has_name(&file.source_name));
    let earlier_loads = versions
        .map(|version| (version, classify_version(version)))
        .chain(files.map(|file| (file, classify_file(file))));
    let (mut superseded_loads, mut conflicting_loads) = (Vec::new(), Vec::new());
    for (load, overlap) in earlier_loads {
        match overlap {
            Overlap::Additive => {}
            Overlap::Superseded => superseded_loads.push(load),
            Overlap::Conflicting => conflicting_loads.push(load),
        }
    }
    rules.decide_overwrite(candidate, conflicting_loads).with_replaced_loads(superseded_loads)
}

/// Returns the entry kind to record if `candidate` adds nothing to the `previous` version.
fn find_skip_kind(candidate: &Candidate, previous: &LedgerEntry) -> Option<LedgerEntryKind> {
    let load = candidate.entry;
    let [parts, previous_parts] = [load, previous].map(|entry| PartSet::from_serialized(&entry.part_hashes));
    let time_order = load.get_effective_time().cmp(&previous.get_effective_time());
    // Deleting a file never deletes rows, because lifecycle rules delete files. A command loads exactly its arguments.
    let has_only_lost_parts =
        parts.is_subset(&previous_parts) && time_order.is_le() && candidate.pipeline.has_sources();
    if previous.kind == LedgerEntryKind::Unloaded {
        return has_only_lost_parts.then_some(LedgerEntryKind::Unloaded);
    }
    if has_only_lost_parts || (parts == previous_parts && !candidate.pipeline.has_source_time_in_key()) {
        return Some(LedgerEntryKind::Duplicate);
    }
    // If two processes race, the one that listed more parts has the later version, regardless of their clocks.
    let has_only_gained_parts = previous_parts.is_subset(&parts) && time_order.is_ge();
    (!has_only_gained_parts && load.load_id < previous.load_id).then_some(LedgerEntryKind::Replaced)
}
