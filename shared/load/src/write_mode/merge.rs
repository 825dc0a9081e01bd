//! `merge`: for each key, the table has the newest row.

use snowchute_config::RowRanking;

use super::last_write_wins::decide_ranked_file;
use super::strategy::{StagedBatch, WritePlan, WriteStrategy};
use super::upsert::{RankingUnit, UpsertPlan};
use crate::decision::{Candidate, DecisionRules, EarlierLoad, LoadDecision, Overlap};
use crate::ledger::LedgerEntry;
use crate::operation::LoadOperation;

pub(super) struct Merge<'a> {
    pub ranking: &'a RowRanking,
}

impl DecisionRules for Merge<'_> {
    fn supersedes_rows(&self) -> bool {
        true
    }

    fn get_scope_key(&self) -> Option<&[String]> {
        None
    }

    fn find_refusal_reason(&self, _: &LedgerEntry) -> Option<String> {
        None
    }

    fn decide_file(&self, candidate: &Candidate) -> LoadDecision {
        decide_ranked_file(candidate, self)
    }

    fn classify_earlier_load(&self, candidate: &Candidate, earlier_load: EarlierLoad) -> Overlap {
        match (candidate.operation, earlier_load) {
            (LoadOperation::Correct, EarlierLoad::Directory { .. }) => Overlap::Conflicting,
            _ => Overlap::Additive,
        }
    }

    fn decide_overwrite(&self, candidate: &Candidate, other_versions: Vec<&LedgerEntry>) -> LoadDecision {
        candidate.replace_versions(other_versions, false)
    }
}

impl WriteStrategy for Merge<'_> {
    fn plan_writes(&self, batch: &StagedBatch) -> WritePlan {
        UpsertPlan::new(batch, self.ranking, RankingUnit::Row).map(|upsert| upsert.plan_writes()).unwrap_or_default()
    }
}
