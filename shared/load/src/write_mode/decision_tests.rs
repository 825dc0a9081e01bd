//! The load decision in each write mode.

use chrono::DateTime;
use snowchute_config::Pipeline;

use super::build_decider;
use crate::decision::{Candidate, LoadDecision, PartSet};
use crate::ledger::LedgerEntry;
use crate::ledger::LedgerEntryKind::{self, Duplicate, Lost, Unloaded};
use crate::operation::LoadOperation::{self, Correct, Load, Reload};

const APPEND: &str = "";
const APPEND_CORRECTIONS: &str = "on_overwrite = 'replace'";
const APPEND_VERSIONS: &str = "on_overwrite = 'append'";
const REPLACE: &str = "mode = 'replace'";
const REPLACE_OR_EMPTY: &str = "mode = 'replace'\nallow_empty = true";
const MERGE: &str = "mode = 'merge'\nkey = ['id']";
const ALL_MODES: [&str; 6] = [APPEND, APPEND_CORRECTIONS, APPEND_VERSIONS, REPLACE, REPLACE_OR_EMPTY, MERGE];

fn build_pipeline(options: &str) -> Pipeline {
    Pipeline::from_toml("orders", &format!("files = '**'\ntable = 'orders'\n{options}")).unwrap()
}

/// Builds the entry of a one-row load whose source was modified at `time` and listed one second later.
fn build_entry(name: &str, content_hash: &str, time: i64) -> LedgerEntry {
    LedgerEntry {
        load_id: format!("{:014x}-{name}{time}", (time + 1) * 1_000_000),
        source_id: format!("{name}@{time}"),
        source_name: name.to_owned(),
        content_hash: content_hash.repeat(8),
        source_time: DateTime::from_timestamp(time, 0).unwrap(),
        rows_read: 1,
        rows_loaded: 1,
        ..LedgerEntry::default()
    }
}

/// Builds the entry of the directory `d/`. Each of `parts` is a source name and a content hash.
fn build_directory_entry(parts: &[(&str, &str)], time: i64) -> LedgerEntry {
    let hashes: Vec<String> = parts.iter().map(|(_, content_hash)| content_hash.repeat(8)).collect();
    let part_hashes =
        PartSet::serialize_parts(parts.iter().zip(&hashes).map(|((name, _), hash)| (*name, hash.as_str())));
    LedgerEntry { part_hashes, ..build_entry("d/", &format!("{parts:?}"), time) }
}

fn with_kind(kind: LedgerEntryKind, entry: LedgerEntry) -> LedgerEntry {
    LedgerEntry { kind, ..entry }
}

fn describe_decision(decision: &LoadDecision) -> String {
    match decision {
        LoadDecision::AlreadyRecorded(entry) => format!("recorded as {}", entry.kind.as_str()),
        LoadDecision::Skip(entry) => format!("skip as {}", entry.kind.as_str()),
        LoadDecision::SkipCopy { original, .. } => format!("skip as a copy of {original}"),
        LoadDecision::Apply { replaces } => {
            replaces.iter().fold("apply".to_owned(), |text, entry| format!("{text}, replacing {}", entry.source_id))
        }
        LoadDecision::Backdate(time) => format!("backdate to {}", time.timestamp()),
        LoadDecision::Refuse(reason) => format!("refuse: {reason}"),
    }
}

/// Returns the description of the decision on `entry`, for a pipeline with these `options`.
fn decide_load(options: &str, operation: LoadOperation, entry: &LedgerEntry, recorded: &[LedgerEntry]) -> String {
    let pipeline = build_pipeline(options);
    describe_decision(&build_decider(&pipeline).decide_load(&Candidate::new(entry, &pipeline, operation, recorded)))
}

#[track_caller]
fn assert_refused(decision: &str, expected_text: &str) {
    assert!(decision.starts_with("refuse: ") && decision.contains(expected_text), "{decision}");
}

#[test]
fn applies_new_source_in_every_mode() {
    for mode in ALL_MODES {
        assert_eq!(decide_load(mode, Load, &build_entry("a", "A", 2), &[build_entry("b", "A", 1)]), "apply");
    }
}

#[test]
fn recognises_redelivered_version_in_every_mode() {
    let redelivered = LedgerEntry { load_id: "a later attempt".to_owned(), ..build_entry("a", "A", 1) };
    for mode in ALL_MODES {
        assert_eq!(decide_load(mode, Load, &redelivered, &[build_entry("a", "A", 1)]), "recorded as loaded");
    }
}

#[test]
fn loads_lost_version_again() {
    let redelivered = LedgerEntry { load_id: "a later attempt".to_owned(), ..build_entry("a", "A", 1) };
    for mode in ALL_MODES {
        let recorded = [with_kind(Lost, build_entry("a", "A", 1))];
        assert_eq!(decide_load(mode, Load, &redelivered, &recorded), "apply, replacing a@1");
    }
}

#[test]
fn skips_repeated_and_unloaded_content_in_every_mode() {
    let (original, repeat) = (build_entry("a", "A", 1), build_entry("a", "A", 2));
    for mode in ALL_MODES {
        assert_eq!(decide_load(mode, Load, &repeat, std::slice::from_ref(&original)), "skip as duplicate");
        assert_eq!(decide_load(mode, Load, &repeat, &[with_kind(Unloaded, original.clone())]), "skip as unloaded");
    }
}

#[test]
fn counts_rows_of_skipped_load_as_superseded() {
    let (pipeline, recorded) = (build_pipeline(APPEND), [build_entry("a", "A", 1)]);
    let entry =
        LedgerEntry { rows_read: 9, rows_loaded: 5, rows_rejected: 3, rows_skipped: 1, ..build_entry("a", "A", 2) };
    let decision = build_decider(&pipeline).decide_load(&Candidate::new(&entry, &pipeline, Load, &recorded));
    let LoadDecision::Skip(skipped) = decision else { panic!("{decision:?}") };
    assert_eq!(
        [skipped.rows_loaded, skipped.rows_rejected, skipped.rows_superseded, skipped.rows_skipped],
        [0, 0, 8, 1]
    );
}

#[test]
fn follows_on_overwrite_for_new_content_in_append() {
    let (recorded, entry) = ([build_entry("a", "A", 2)], build_entry("a", "B", 3));
    assert_refused(&decide_load(APPEND, Load, &entry, &recorded), "on_overwrite");
    assert_eq!(decide_load(APPEND_VERSIONS, Load, &entry, &recorded), "apply");
    assert_eq!(decide_load(APPEND_CORRECTIONS, Load, &entry, &recorded), "apply, replacing a@2");
    assert_eq!(decide_load(APPEND_CORRECTIONS, Load, &build_entry("a", "B", 1), &recorded), "skip as replaced");
}

#[test]
fn replaces_truncated_version_without_on_overwrite() {
    let (pipeline, recorded, entry) = (build_pipeline(APPEND), [build_entry("a", "A", 1)], build_entry("a", "B", 2));
    let truncated_hash = Some(recorded[0].content_hash.as_str());
    let candidate = Candidate { truncated_hash, ..Candidate::new(&entry, &pipeline, Load, &recorded) };
    assert_eq!(describe_decision(&build_decider(&pipeline).decide_load(&candidate)), "apply, replacing a@1");
}

#[test]
fn requires_allow_empty_to_delete_rows_with_empty_source() {
    let empty = LedgerEntry { rows_read: 0, rows_loaded: 0, ..build_entry("a", "B", 2) };
    let recorded = [build_entry("a", "A", 1)];
    assert_refused(&decide_load(REPLACE, Load, &empty, &recorded), "allow_empty");
    assert_refused(&decide_load(APPEND_CORRECTIONS, Load, &empty, &recorded), "snowchute unload");
    assert_refused(&decide_load(MERGE, Correct, &empty, &recorded), "snowchute unload");
    assert_eq!(decide_load(REPLACE_OR_EMPTY, Load, &empty, &recorded), "apply");
    let invalid = LedgerEntry { rows_read: 1, rows_rejected: 1, ..empty };
    assert_refused(&decide_load(REPLACE_OR_EMPTY, Load, &invalid, &recorded), "all its rows are invalid");
}

#[test]
fn skips_duplicate_of_latest_content_only() {
    let [first, second, third] = [("A", 1), ("B", 2), ("A", 3)].map(|(hash, time)| build_entry("a", hash, time));
    assert_eq!(decide_load(MERGE, Load, &third, std::slice::from_ref(&first)), "skip as duplicate");
    assert_eq!(decide_load(MERGE, Load, &third, &[first, second]), "apply");
}

#[test]
fn skips_version_that_commits_after_later_duplicate() {
    let recorded = [build_entry("a", "A", 1), with_kind(Duplicate, build_entry("a", "A", 3))];
    assert_eq!(decide_load(MERGE, Load, &build_entry("a", "B", 2), &recorded), "skip as replaced");
}

#[test]
fn backdates_reloaded_content_only_if_its_time_ranks_rows() {
    let (recorded, entry) = ([build_entry("a", "A", 1)], build_entry("a", "A", 9));
    assert_eq!(decide_load(MERGE, Reload, &entry, &recorded), "backdate to 1");
    assert_eq!(decide_load(REPLACE, Reload, &entry, &recorded), "backdate to 1");
    assert_eq!(decide_load(APPEND, Reload, &entry, &recorded), "apply, replacing a@1");
}

#[test]
fn deletes_earlier_versions_on_correct_but_not_on_reload() {
    let (recorded, entry) = ([build_entry("a", "A", 1)], build_entry("a", "B", 2));
    for mode in [REPLACE, MERGE] {
        assert_eq!(decide_load(mode, Reload, &entry, &recorded), "apply");
        assert_eq!(decide_load(mode, Correct, &entry, &recorded), "apply, replacing a@1");
    }
}

#[test]
fn loads_repeated_content_if_source_time_is_in_key() {
    let mode = "mode = 'replace'\nkey = ['_source_time']";
    for operation in [Load, Reload, Correct] {
        assert_eq!(decide_load(mode, operation, &build_entry("a", "A", 2), &[build_entry("a", "A", 1)]), "apply");
    }
}

#[test]
fn reloads_directory_for_added_part_but_not_deleted_part() {
    let recorded = [build_directory_entry(&[("d/1", "A"), ("d/2", "B")], 5)];
    let extended = build_directory_entry(&[("d/1", "A"), ("d/2", "B"), ("d/3", "C")], 6);
    for mode in ALL_MODES {
        assert_eq!(decide_load(mode, Load, &extended, &recorded), "apply, replacing d/@5");
        assert_eq!(decide_load(mode, Load, &build_directory_entry(&[("d/1", "A")], 4), &recorded), "skip as duplicate");
    }
}

#[test]
fn treats_rewritten_directory_according_to_mode() {
    let recorded = [build_directory_entry(&[("d/1", "A"), ("d/2", "B")], 5)];
    let rewritten = build_directory_entry(&[("d/1", "A"), ("d/2", "C")], 6);
    assert_refused(&decide_load(APPEND, Load, &rewritten, &recorded), "on_overwrite");
    assert_refused(&decide_load(APPEND_VERSIONS, Load, &rewritten, &recorded), "unchanged files");
    assert_eq!(decide_load(APPEND_VERSIONS, Load, &build_directory_entry(&[("d/3", "C")], 6), &recorded), "apply");
    assert_eq!(decide_load(APPEND_CORRECTIONS, Load, &rewritten, &recorded), "apply, replacing d/@5");
    assert_eq!(decide_load(REPLACE, Load, &rewritten, &recorded), "apply, replacing d/@5");
    assert_eq!(decide_load(MERGE, Load, &rewritten, &recorded), "apply");
    assert_eq!(decide_load(MERGE, Correct, &rewritten, &recorded), "apply, replacing d/@5");
}

#[test]
fn replaces_parts_that_were_loaded_individually() {
    let recorded = [build_entry("d/1", "A", 1), build_entry("d/2", "B", 2)];
    let directory = build_directory_entry(&[("d/1", "A"), ("d/2", "C")], 3);
    assert_refused(&decide_load(APPEND, Load, &directory, &recorded), "on_overwrite");
    assert_eq!(decide_load(APPEND_VERSIONS, Load, &directory, &recorded), "apply, replacing d/1@1");
    assert_eq!(decide_load(MERGE, Load, &directory, &recorded), "apply, replacing d/1@1");
    assert_eq!(decide_load(REPLACE, Load, &directory, &recorded), "apply, replacing d/1@1, replacing d/2@2");
}

#[test]
fn does_not_append_part_of_loaded_directory_again() {
    let recorded = [build_directory_entry(&[("d/1", "A")], 1)];
    assert_eq!(decide_load(APPEND, Load, &build_entry("d/1", "A", 1), &recorded), "skip as duplicate");
    assert_refused(&decide_load(APPEND, Load, &build_entry("d/1", "B", 2), &recorded), "multipart = true");
    assert_refused(&decide_load(APPEND, Reload, &build_entry("d/1", "A", 1), &recorded), "multipart = true");
}

#[test]
fn refuses_sibling_parts_only_if_they_would_replace_each_other() {
    let parts = [build_entry("part-0001.csv", "A", 1), build_entry("part-0002.csv", "B", 2)];
    let decide_parts = |options: &str| {
        let pipeline = build_pipeline(options);
        let candidates = parts.each_ref().map(|entry| Candidate::new(entry, &pipeline, Load, &[]));
        build_decider(&pipeline).decide_batch(&candidates).iter().map(describe_decision).collect::<Vec<_>>()
    };
    decide_parts(REPLACE).iter().for_each(|decision| assert_refused(decision, "parts of one export"));
    for options in [APPEND, MERGE, "mode = 'replace'\nmultipart = false"] {
        assert_eq!(decide_parts(options), ["apply", "apply"]);
    }
}

/// Commits copies of three contents in random orders and batches. The oldest copy of each must have the rows.
#[test]
fn deduplicates_to_the_same_rows_in_any_order() {
    let (pipeline, mut random) = (build_pipeline("deduplicate = true"), fastrand::Rng::with_seed(1));
    let mut entries =
        Vec::from_iter((0..9).map(|index| build_entry(&format!("f{index}"), &(index % 3).to_string(), index / 2)));
    for _ in 0..200 {
        random.shuffle(&mut entries);
        let mut ledger = Vec::<LedgerEntry>::new();
        for batch in entries.chunks(random.usize(1..5)) {
            let candidates = Vec::from_iter(batch.iter().map(|entry| Candidate::new(entry, &pipeline, Load, &ledger)));
            for (entry, decision) in batch.iter().zip(build_decider(&pipeline).decide_batch(&candidates)) {
                if let LoadDecision::Apply { replaces } = decision {
                    ledger.retain(|old| replaces.iter().all(|replaced| replaced.load_id != old.load_id));
                    ledger.push(entry.clone());
                }
            }
        }
        ledger.sort_by(|left, right| left.source_name.cmp(&right.source_name));
        assert_eq!(Vec::from_iter(ledger.iter().map(|entry| &entry.source_name)), ["f0", "f1", "f2"]);
    }
}
