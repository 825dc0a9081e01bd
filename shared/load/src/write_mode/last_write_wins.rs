//! The load decision of the modes in which a newer source's rows supersede those of an older one.

use crate::decision::{Candidate, DecisionRules, LoadDecision};
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::operation::LoadOperation;

/// Implements [`DecisionRules::decide_file`] for a mode with these `rules`.
pub(super) fn decide_ranked_file(candidate: &Candidate, rules: &dyn DecisionRules) -> LoadDecision {
    match candidate.operation {
        LoadOperation::Load => decide_new_version(candidate),
        // Each version has its own key, so it neither repeats nor corrects another.
        _ if candidate.pipeline.has_source_time_in_key() => LoadDecision::APPLY,
        // Earlier versions cannot be read again and may be additional data, so their rows are retained.
        LoadOperation::Reload => LoadDecision::APPLY.with_replaced_loads(candidate.list_loaded_copies()),
        LoadOperation::Correct => rules
            .decide_overwrite(candidate, candidate.list_other_content())
            .with_replaced_loads(candidate.list_loaded_copies()),
    }
}

/// Skips repeated content, which must not supersede the rows that have superseded it since its first arrival.
fn decide_new_version(candidate: &Candidate) -> LoadDecision {
    use LedgerEntryKind::{Duplicate, Emptied, Loaded, Replaced};
    let is_repeat = candidate
        .find_latest_content()
        .is_some_and(|latest| matches!(latest.kind, Loaded | Emptied) && candidate.has_same_content(latest));
    // A later duplicate shows that the file has reverted to its recorded content, which this version must not
    // supersede.
    let is_later_duplicate = |version: &&LedgerEntry| version.kind == Duplicate && candidate.is_older_than(version);
    if is_repeat && !candidate.pipeline.has_source_time_in_key() {
        candidate.skip_load(Duplicate)
    } else if candidate.versions.iter().any(is_later_duplicate) {
        candidate.skip_load(Replaced)
    } else {
        LoadDecision::APPLY
    }
}
