//! `replace`: for each key, or for the entire table, the table has the rows of the newest source.
//!
//! The rows that have one value of the key are a *scope*. With `allow_empty`, a source that has no rows deletes its
//! scope.

use snowchute_config::RowRanking;
use snowchute_warehouse::{Ident, Statement, join_with};

use super::last_write_wins::decide_ranked_file;
use super::recency::Recency;
use super::request_keys::RequestKeys;
use super::statements::delete_superseded_rows;
use super::strategy::{StagedBatch, WritePlan, WriteStrategy};
use super::upsert::{RankingUnit, UpsertPlan};
use crate::decision::{Candidate, DecisionRules, EarlierLoad, LoadDecision, Overlap, find_sibling_groups};
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::staged_load::StagedLoad;

pub(super) struct Replace<'a> {
    pub ranking: &'a RowRanking,
    pub allow_empty: bool,
}

impl DecisionRules for Replace<'_> {
    fn supersedes_rows(&self) -> bool {
        true
    }

    fn get_scope_key(&self) -> Option<&[String]> {
        Some(&self.ranking.key)
    }

    fn find_refusal_reason(&self, load: &LedgerEntry) -> Option<String> {
        let reason = match (load.rows_loaded, load.rows_rejected) {
            (0, _) if !self.allow_empty => {
                "the source has no rows, so it replaces nothing; set `allow_empty` to let it delete rows"
            }
            (0, 1..) => "all its rows are invalid, so it does not count as an empty source and replaces nothing",
            _ => return None,
        };
        Some(reason.to_owned())
    }

    fn decide_file(&self, candidate: &Candidate) -> LoadDecision {
        decide_ranked_file(candidate, self)
    }

    fn classify_earlier_load(&self, _: &Candidate, earlier_load: EarlierLoad) -> Overlap {
        match earlier_load {
            EarlierLoad::Directory { .. } => Overlap::Conflicting,
            EarlierLoad::RewrittenPart => Overlap::Superseded,
        }
    }

    fn decide_overwrite(&self, candidate: &Candidate, other_versions: Vec<&LedgerEntry>) -> LoadDecision {
        candidate.replace_versions(other_versions, self.allow_empty)
    }
}

impl WriteStrategy for Replace<'_> {
    fn plan_writes(&self, batch: &StagedBatch) -> WritePlan {
        let is_key_from_path = batch.pipeline.is_key_from_path();
        let upsert = UpsertPlan::new(batch, self.ranking, RankingUnit::Load);
        let mut plan = upsert.as_ref().map(UpsertPlan::plan_writes).unwrap_or_default();

        let mut before_ranking = Vec::new();
        if let Some(upsert) = upsert.filter(|_| !is_key_from_path) {
            before_ranking.extend(assert_no_sibling_conflict(batch, &upsert));
        }
        let emptied_loads = batch.loads.iter().filter(|load| load.entry.kind == LedgerEntryKind::Emptied);
        before_ranking.extend(emptied_loads.filter_map(|load| self.delete_emptied_scope(batch, load)).flatten());
        if let Some(request_keys) = RequestKeys::new(batch, &self.ranking.key) {
            plan.preparation.extend(request_keys.prepare_tables());
            before_ranking.extend(request_keys.apply_empty_keys(self.allow_empty));
        }
        if let Some(staged_table) = batch.staged_table.filter(|_| is_key_from_path) {
            before_ranking.push(exclude_outdated_loads(batch, staged_table));
        }
        plan.before_insert.splice(..0, before_ranking);
        plan
    }
}

impl Replace<'_> {
    /// Deletes the rows that are in the scope of the empty `load` and older than it. Returns `None` if the table lacks
    /// a key column, and therefore has no such rows.
    fn delete_emptied_scope(&self, batch: &StagedBatch, load: &StagedLoad) -> Option<Vec<Statement>> {
        let dialect = batch.table.dialect;
        let columns = batch.schema.to_sql_columns(dialect);
        let mut conditions = Vec::new();
        for name in &self.ranking.key {
            let column = columns.iter().find(|column| column.name == *name)?;
            let stored_value = dialect.to_comparable(column.quoted.as_sql(), column.column_type);
            conditions.push(match load.find_path_value(name)? {
                "" => format!("{stored_value} IS NULL"),
                value => format!("{stored_value} = {}", dialect.format_typed_literal(value, column.column_type)),
            });
        }
        let recency = Recency::from_new_entry(&load.entry, batch.table);
        conditions.push(recency.format_is_after(&Recency::from_table_row("t")));
        Some(delete_superseded_rows(batch, &join_with(" AND ", conditions)))
    }
}

/// Asserts that no two files that appear to be parts of one export share a key that comes from their data.
fn assert_no_sibling_conflict(batch: &StagedBatch, upsert: &UpsertPlan) -> Vec<Statement> {
    let staged_entries = || batch.loads.iter().map(|load| &load.entry);
    let is_staged = |entry: &&LedgerEntry| staged_entries().any(|staged| staged.load_id == entry.load_id);
    let entries = staged_entries().chain(batch.ledger_entries.iter().filter(|entry| entry.has_rows()));
    let assert_group = |group: Vec<&LedgerEntry>| {
        upsert.assert_distinct_keys(&batch.table.dialect.quote_literal_list(group.iter().map(|entry| &entry.load_id)))
    };
    let groups = find_sibling_groups(batch.pipeline, entries).into_iter();
    groups.filter(|group| group.iter().any(is_staged)).map(assert_group).collect()
}

/// Deletes the staged rows whose scope a newer load has emptied. That load left no rows to rank, so the ledger is used.
fn exclude_outdated_loads(batch: &StagedBatch, staged_table: &Ident) -> Statement {
    let ledger = &batch.table.ledger.name;
    let load_ids = batch.table.dialect.quote_literal_list(batch.loads.iter().map(|load| &load.entry.load_id));
    let is_later = Recency::from_ledger_entry("e").format_is_after(&Recency::from_ledger_entry("l"));
    Statement::Sql(format!(
        "DELETE FROM {staged_table} WHERE _load_id IN (SELECT l.load_id FROM {ledger} AS l INNER JOIN {ledger} AS e \
         ON e.kind = 'emptied' AND e.replace_scope = l.replace_scope AND {is_later} WHERE l.load_id IN ({load_ids}))"
    ))
}
