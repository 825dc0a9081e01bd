//! The interface between a write mode and the transaction that commits a batch.

use snowchute_config::Pipeline;
use snowchute_warehouse::{Ident, SqlColumn, Statement};

use super::child_rows::ChildRows;
use crate::decision::DecisionRules;
use crate::ledger::LedgerEntry;
use crate::schema::TableSchema;
use crate::staged_load::StagedLoad;
use crate::table::Table;

/// The loads that one transaction applies.
pub struct StagedBatch<'a> {
    pub table: &'a Table,
    pub pipeline: &'a Pipeline,
    /// The table's schema, which already has the columns of every load.
    pub schema: &'a TableSchema,
    pub loads: &'a [&'a StagedLoad],
    /// The earlier loads whose rows the transaction deletes.
    pub replaced: &'a [LedgerEntry],
    /// The entries that the load decisions were based on.
    pub ledger_entries: &'a [LedgerEntry],
    /// The temporary table that has the rows of all `loads`. It is `None` if they have no rows.
    pub staged_table: Option<&'a Ident>,
    /// The columns of `staged_table`.
    pub staged_columns: &'a [SqlColumn],
}

impl<'a> StagedBatch<'a> {
    pub fn get_children(&self) -> ChildRows<'a> {
        ChildRows { table: self.table, schema: self.schema }
    }
}

/// The statements that a write mode adds to a commit. The default inserts every staged row.
#[derive(Default)]
pub struct WritePlan {
    /// Runs before the transaction, once the staged table is filled. DDL must be here, because it commits implicitly.
    pub preparation: Vec<Statement>,
    /// Runs under the lock, after the batch's ledger entries are inserted and the replaced loads are deleted.
    pub before_insert: Vec<Statement>,
    /// The FROM clause of the rows to insert, aliased `s`, or `None` for all staged rows.
    ///
    /// If it is set, each entry starts with all its rows counted as superseded, and the plan must correct that with
    /// `record_loaded_rows`. If it is `None`, the staged table may not exist, so no statement may refer to it.
    pub filtered_rows: Option<String>,
    /// Whether the rows are inserted into the table's observations instead of the table. Each entry then starts with
    /// all its rows counted as superseded, as with `filtered_rows`.
    pub is_observed: bool,
    /// Runs under the lock, after the rows are inserted.
    pub after_insert: Vec<Statement>,
}

/// A write mode.
pub trait WriteStrategy: DecisionRules {
    /// Returns the statements that apply `batch`. They commit atomically with its ledger entries, or not at all.
    ///
    /// The table's final rows must not depend on the order in which loads commit, nor on how they are batched.
    fn plan_writes(&self, batch: &StagedBatch) -> WritePlan;
}
