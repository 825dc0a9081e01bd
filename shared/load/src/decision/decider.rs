//! The steps of a load decision that all write modes share.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use snowchute_config::Pipeline;
use snowchute_core::directory::{get_directory_name, get_prefix, is_directory_name};

use super::candidate::{Candidate, LoadDecision};
use super::copies::skip_copies;
use super::directory::decide_directory;
use super::rules::DecisionRules;
use super::sibling_parts::{PartGroup, find_sibling_groups, format_sibling_refusal};
use crate::ledger::{LedgerEntry, LedgerEntryKind, LedgerFilter};
use crate::operation::LoadOperation;

/// Decides on the loads of one pipeline.
pub struct LoadDecider<'a> {
    pub pipeline: &'a Pipeline,
    pub rules: Box<dyn DecisionRules + 'a>,
}

impl LoadDecider<'_> {
    /// Returns the filter for the entries that the decisions on `loads` depend on.
    pub fn build_filter<'e>(&self, loads: impl IntoIterator<Item = &'e LedgerEntry>) -> LedgerFilter<'e> {
        // A file may have been loaded as a part of its directory, and then its rows must not be added again.
        let depends_on_directory = !self.rules.supersedes_rows() && self.pipeline.source.is_named_by_path();
        let (mut names, mut prefixes, mut content_hashes) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for LedgerEntry { source_name: name, content_hash, .. } in loads {
            let name = name.as_str();
            content_hashes.extend(self.pipeline.deduplicate.then_some(content_hash.as_str()));
            names.insert(name);
            names.extend(depends_on_directory.then(|| get_directory_name(name)));
            prefixes.extend(self.get_filter_prefix(name));
        }
        LedgerFilter::Names { names, prefixes, content_hashes }
    }

    /// Returns the prefix of the other source names that the decision on `source_name` depends on, if there are any.
    pub fn get_filter_prefix<'n>(&self, source_name: &'n str) -> Option<&'n str> {
        if is_directory_name(source_name) {
            return Some(get_prefix(source_name));
        }
        let group = self.rules.deletes_absent_rows().then(|| PartGroup::from_name(self.pipeline, source_name))?;
        group.map(|group| group.prefix)
    }

    /// Returns a decision for each of `candidates`, which commit together. They must have distinct source names and
    /// the same `ledger_entries`.
    pub fn decide_batch(&self, candidates: &[Candidate]) -> Vec<LoadDecision> {
        let mut decisions: Vec<_> = candidates.iter().map(|candidate| self.decide_load(candidate)).collect();
        // If the key comes from the data, only the rows show whether parts supersede each other, so the commit checks.
        if self.rules.get_scope_key().is_some() && self.pipeline.is_key_from_path() {
            self.refuse_sibling_parts(candidates, &mut decisions);
        }
        if self.pipeline.deduplicate {
            skip_copies(self.pipeline, candidates, &mut decisions);
        }
        decisions
    }

    /// Decides on one load, without regard to others in its batch.
    pub fn decide_load(&self, candidate: &Candidate) -> LoadDecision {
        let (load, is_first_load) = (candidate.entry, candidate.operation == LoadOperation::Load);
        let versions = || candidate.versions.iter().copied();
        let is_recorded = |version: &&LedgerEntry| {
            version.load_id == load.load_id
                || (is_first_load && candidate.is_same_version(version) && is_final(version, self.pipeline))
        };
        if let Some(entry) = versions().find(is_recorded) {
            return LoadDecision::AlreadyRecorded(entry.clone());
        }
        if let Some(reason) = self.rules.find_refusal_reason(load) {
            return LoadDecision::Refuse(reason);
        }
        if is_first_load
            && candidate.has_copy_of_kind(LedgerEntryKind::Unloaded)
            && !candidate.has_copy_of_kind(LedgerEntryKind::Loaded)
        {
            return candidate.skip_load(LedgerEntryKind::Unloaded);
        }
        let decision = match is_directory_name(&load.source_name) {
            true => decide_directory(candidate, &*self.rules),
            false => self.rules.decide_file(candidate),
        };
        match self.find_original_time(candidate) {
            Some(time) if decision.is_applied() && time != load.source_time => LoadDecision::Backdate(time),
            _ => decision.with_replaced_loads(
                versions()
                    .filter(|version| candidate.is_same_version(version) || candidate.is_truncated_version(version)),
            ),
        }
    }

    /// Returns the time at which the candidate's content first arrived, if that time ranks its rows and the content is
    /// the latest recorded under its name.
    fn find_original_time(&self, candidate: &Candidate) -> Option<DateTime<Utc>> {
        let latest = candidate.find_latest_content().filter(|_| self.rules.supersedes_rows())?;
        let is_original = candidate.has_same_content(latest)
            && (candidate.is_same_version(latest) || !self.pipeline.has_source_time_in_key());
        is_original.then(|| latest.get_effective_time())
    }

    /// Refuses each applied candidate that shares its scope with what appears to be another part of the same export.
    fn refuse_sibling_parts(&self, candidates: &[Candidate], decisions: &mut [LoadDecision]) {
        let applied = candidates.iter().zip(&*decisions).filter(|(_, decision)| decision.is_applied());
        let ledger_entries = candidates.first().map_or(&[][..], |first| first.ledger_entries);
        let current = ledger_entries
            .iter()
            .filter(|entry| matches!(entry.kind, LedgerEntryKind::Loaded | LedgerEntryKind::Emptied));
        for group in find_sibling_groups(self.pipeline, applied.map(|(candidate, _)| candidate.entry).chain(current)) {
            for (Candidate { entry, .. }, decision) in candidates.iter().zip(&mut *decisions) {
                if group.iter().any(|part| std::ptr::eq(*part, *entry))
                    && let Some(sibling) = group.iter().find(|part| part.source_name != entry.source_name)
                {
                    *decision = LoadDecision::Refuse(format_sibling_refusal(&sibling.source_name));
                }
            }
        }
    }
}

/// Returns whether `entry` prevents its source version from loading again.
pub fn is_final(entry: &LedgerEntry, pipeline: &Pipeline) -> bool {
    // A directory that a command loads reverts to an earlier version when the user deletes a file that was added later.
    let may_recur = is_directory_name(&entry.source_name) && !pipeline.has_sources();
    entry.kind != LedgerEntryKind::Lost && !(may_recur && entry.kind == LedgerEntryKind::Replaced)
}
