//! How the modes that retain observations treat the versions of a source, and record a batch.

use snowchute_config::{Deletion, Pipeline};
use snowchute_core::hash_parts;
use snowchute_warehouse::{AssertionKind, Literal, Statement, join_with_commas};

use super::layout::Layout;
use super::update_plan::{ObservationChange, plan_table_update};
use crate::decision::{Candidate, DecisionRules, EarlierLoad, LoadDecision, Overlap, find_sibling_groups};
use crate::ledger::LedgerEntry;
use crate::operation::LoadOperation;
use crate::staged_load::StagedLoad;
use crate::write_mode::last_write_wins::decide_ranked_file;
use crate::write_mode::strategy::{StagedBatch, WritePlan, WriteStrategy};

pub struct Observed<'a> {
    pub deletion: &'a Deletion,
    /// Whether the earlier versions of a file are earlier states of the data, which even a correction must retain.
    pub has_versions_as_history: bool,
}

impl Observed<'_> {
    fn is_correction(&self, candidate: &Candidate) -> bool {
        candidate.operation == LoadOperation::Correct && !self.has_versions_as_history
    }
}

impl DecisionRules for Observed<'_> {
    fn supersedes_rows(&self) -> bool {
        true
    }

    fn get_scope_key(&self) -> Option<&[String]> {
        None
    }

    fn deletes_absent_rows(&self) -> bool {
        self.deletion.is_snapshot
    }

    fn find_refusal_reason(&self, load: &LedgerEntry) -> Option<String> {
        let is_empty = load.rows_loaded + load.rows_rejected == 0;
        let reason = "the snapshot has no rows; set `allow_empty` to let it delete every key";
        (self.deletion.is_snapshot && is_empty && !self.deletion.allow_empty).then(|| reason.to_owned())
    }

    fn decide_file(&self, candidate: &Candidate) -> LoadDecision {
        if candidate.operation == LoadOperation::Load || self.is_correction(candidate) {
            return decide_ranked_file(candidate, self);
        }
        // A file can revert to the content of an earlier version, which is a separate state and must be retained.
        let is_original = |latest: &&LedgerEntry| {
            latest.has_rows() && candidate.has_same_content(latest) && !candidate.pipeline.has_source_time_in_key()
        };
        LoadDecision::APPLY.with_replaced_loads(candidate.find_latest_content().filter(is_original))
    }

    fn classify_earlier_load(&self, candidate: &Candidate, earlier_load: EarlierLoad) -> Overlap {
        match earlier_load {
            EarlierLoad::Directory { .. } if self.is_correction(candidate) => Overlap::Conflicting,
            _ => Overlap::Additive,
        }
    }

    fn decide_overwrite(&self, candidate: &Candidate, other_versions: Vec<&LedgerEntry>) -> LoadDecision {
        match self.is_correction(candidate) {
            true => candidate.replace_versions(other_versions, false),
            false => LoadDecision::APPLY,
        }
    }
}

impl WriteStrategy for Observed<'_> {
    fn plan_writes(&self, batch: &StagedBatch) -> WritePlan {
        let change = ObservationChange {
            added: batch.loads.iter().map(|load| &load.entry).collect(),
            removed: batch.replaced.iter().collect(),
            recomputes_all_keys: false,
        };
        let mut plan = plan_table_update(batch.table, batch.schema, &change);
        if self.deletion.is_snapshot {
            plan.before_insert.extend(record_snapshots(batch));
            plan.after_insert.extend(assert_no_sibling_parts(batch));
        }
        plan
    }
}

/// Inserts a row for each load of `batch` into the table of snapshots. Returns `None` if there are no loads.
fn record_snapshots(batch: &StagedBatch) -> Option<Statement> {
    let (table, pipeline, dialect) = (batch.table, batch.pipeline, batch.table.dialect);
    let is_dated = pipeline.write_mode.get_order_columns().iter().all(|column| pipeline.is_path_column(column));
    let format_row = |load: &&StagedLoad| {
        let values = [
            dialect.quote_literal(&compute_scope(pipeline, load)),
            // The key of an invalid row is unknown, so the source does not prove that any key is absent.
            Literal::from(u64::from(load.entry.rows_rejected == 0)),
            Literal::from(u64::from(is_dated)),
            dialect.quote_literal(&load.entry.source_name),
            dialect.format_timestamp_literal(load.entry.source_time),
            dialect.quote_literal(&load.entry.load_id),
        ];
        format!("({})", join_with_commas(values))
    };
    // A source whose rows are all invalid has no effect, and no `order_by` value to rank it by.
    let loads = batch.loads.iter().filter(|load| load.entry.rows_loaded > 0 || load.entry.rows_rejected == 0);
    let rows: Vec<String> = loads.map(format_row).collect();
    (!rows.is_empty()).then(|| {
        Statement::Sql(format!(
            "INSERT INTO {} (scope, is_complete, is_dated, _source, _source_time, _load_id, _loaded_at) \
             SELECT v.*, {} FROM (VALUES {}) AS v",
            table.snapshots,
            table.ledger.select_lock_column("committed_at"),
            join_with_commas(rows),
        ))
    })
}

/// Returns a hash of the key values that the path of `load` provides, or an empty string if it provides none.
fn compute_scope(pipeline: &Pipeline, load: &StagedLoad) -> String {
    let key = pipeline.get_sorted_key();
    let path_columns = key.iter().filter(|column| pipeline.is_path_column(column));
    let values: Vec<&str> = path_columns.map(|column| load.find_path_value(column).unwrap_or_default()).collect();
    if values.is_empty() { String::new() } else { hash_parts(&values) }
}

/// Asserts that each file that is named like a part of an export shares a key with its apparent siblings. Successive
/// snapshots do, whereas the parts of one snapshot do not, and would delete each other's keys.
fn assert_no_sibling_parts(batch: &StagedBatch) -> Vec<Statement> {
    let Some(layout) = Layout::new(batch.table, batch.schema) else { return Vec::new() };
    let (observations, dialect) = (&batch.table.observations, batch.table.dialect);
    let staged_entries = || batch.loads.iter().map(|load| &load.entry).filter(|entry| entry.rows_loaded > 0);
    let entries = staged_entries().chain(batch.ledger_entries.iter().filter(|entry| entry.has_rows()));
    let mut assertions = Vec::new();
    for group in find_sibling_groups(batch.pipeline, entries) {
        for load in staged_entries().filter(|load| group.iter().any(|part| part.load_id == load.load_id)) {
            let siblings = group.iter().filter(|part| part.source_name != load.source_name);
            let sibling_ids = dialect.quote_literal_list(siblings.map(|part| &part.load_id));
            let row_source = format!(
                "(SELECT 1 AS one FROM {observations} AS o {} {observations} AS e ON {} \
                 WHERE o._load_id = {} AND e._load_id IN ({sibling_ids}) LIMIT 1) AS shared",
                dialect.get_join_keywords(),
                layout.format_same_key("o", "e"),
                dialect.quote_literal(&load.load_id),
            );
            assertions.push(Statement::Assert { kind: AssertionKind::SnapshotPart, row_source, expected_count: 1 });
        }
    }
    assertions
}
