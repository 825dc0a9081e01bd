//! The order of a commit's statements, which is the same for every write mode.

use snowchute_config::Pipeline;
use snowchute_model::column_names;
use snowchute_warehouse::Statement;

use super::children::plan_child_rows;
use super::hooks::render_hook;
use super::insertion::{Insertion, build_insert, build_loaded_at, list_staged_columns, list_staged_values};
use super::partition_escapes::decode_stored_partitions;
use crate::ledger::{LedgerEntry, LedgerEntryKind, LedgerFilter};
use crate::schema::TableState;
use crate::staged_load::StagedLoad;
use crate::table::Table;
use crate::write_mode::{ChildRows, StagedBatch, build_copy, select_strategy, stage_in_temporary_table};

/// The decisions on one batch, from which its statements are built.
pub struct CommitPlanner<'a> {
    pub table: &'a Table,
    pub pipeline: &'a Pipeline,
    pub state: &'a TableState,
    /// The loads to apply.
    pub loads: Vec<&'a StagedLoad>,
    /// The earlier loads whose rows are deleted.
    pub replaced: Vec<LedgerEntry>,
    /// The entries to record for loads that add no rows.
    pub skipped: Vec<LedgerEntry>,
    /// Selects the entries that the load decisions depend on.
    pub filter: LedgerFilter<'a>,
    /// The entries that were read with `filter`. The commit fails if the ledger has newer ones.
    pub ledger_entries: &'a [LedgerEntry],
}

impl CommitPlanner<'_> {
    pub fn build_plan(&self) -> Vec<Statement> {
        let (table, pipeline, ledger) = (self.table, self.pipeline, &self.table.ledger);
        let (schema, staged_table) = (&self.state.schema, table.generate_temporary_name("staged"));
        let staged_columns = list_staged_columns(schema, self.loads.iter().map(|load| &load.summary), table.dialect);
        let row_copy = build_copy(&staged_table, &staged_columns, self.loads.iter().map(|load| &load.rows));
        let batch = StagedBatch {
            table,
            pipeline,
            schema,
            loads: &self.loads,
            replaced: &self.replaced,
            ledger_entries: self.ledger_entries,
            staged_table: row_copy.is_some().then_some(&staged_table),
            staged_columns: &staged_columns,
        };
        let writes = select_strategy(pipeline).plan_writes(&batch);
        let is_filtered = writes.filtered_rows.is_some() || writes.is_observed;
        let destination = if writes.is_observed { &table.observations } else { &table.name };
        let insertion =
            Insertion { locked_table: table, destination, schema, filtered_rows: writes.filtered_rows.clone() };
        let (stage_rows, insert_rows) = row_copy.map(|copy| insertion.plan_rows(copy)).unzip();
        let (children, (stage_children, insert_children)) = (batch.get_children(), plan_child_rows(&batch, &writes));
        let (stage_rejects, insert_rejects) = self.plan_rejects().unzip();

        // DDL commits an open transaction, so all of it precedes the lock.
        let mut plan: Vec<Statement> = stage_rows.into_iter().chain(stage_rejects).flatten().collect();
        plan.extend([stage_children, children.create_indexes(), writes.preparation].concat());

        plan.extend(ledger.acquire_lock());
        plan.push(ledger.assert_epoch(self.state.epoch, false));
        plan.extend(children.assert_epochs());
        plan.push(ledger.assert_ledger_unchanged(&self.filter, self.ledger_entries));
        plan.extend(decode_stored_partitions(&batch));
        plan.extend(pipeline.before_sql.iter().flat_map(|hook| render_hook(hook, &batch)));
        plan.extend(ledger.insert_entries(&self.build_ledger_entries(is_filtered), true));
        plan.extend(self.delete_replaced_loads(children));
        plan.extend(writes.before_insert);
        plan.extend(insert_rows.into_iter().chain(insert_children));
        plan.extend(writes.after_insert);
        plan.extend(insert_rejects);
        plan.extend(pipeline.after_sql.iter().flat_map(|hook| render_hook(hook, &batch)));
        plan.push(Statement::Commit);
        plan
    }

    /// Returns the statements that stage the rejected rows before the transaction, and the one that inserts them.
    /// Returns `None` if there are no such rows.
    fn plan_rejects(&self) -> Option<(Vec<Statement>, Statement)> {
        let (table, mut columns) = (self.table, self.table.list_reject_columns());
        columns.retain(|column| column.name != column_names::LOADED_AT);
        let relations = self.loads.iter().map(|load| &load.rejects);
        let copy = build_copy(&table.generate_temporary_name("rejected"), &columns, relations)?;
        let mut values = list_staged_values(&columns);
        values.push(build_loaded_at(table));
        let insert = build_insert(&table.rejects, &values, &format!("{} AS s", copy.table));
        let preparation =
            stage_in_temporary_table(table.dialect, copy).into_iter().chain([table.create_rejects_table()]);
        Some((preparation.collect(), insert))
    }

    /// Builds the entries to record. If `is_filtered`, rows count as superseded until a later statement counts the
    /// inserted ones.
    fn build_ledger_entries(&self, is_filtered: bool) -> Vec<LedgerEntry> {
        let build_entry = |load: &&StagedLoad| match load.entry.clone() {
            entry if is_filtered => LedgerEntry { rows_loaded: 0, rows_superseded: entry.rows_loaded, ..entry },
            entry => entry,
        };
        self.loads.iter().map(build_entry).chain(self.skipped.iter().cloned()).collect()
    }

    /// Deletes the rows of the `replaced` loads. The entry of a version that is being reloaded is deleted too.
    fn delete_replaced_loads(&self, children: ChildRows) -> Vec<Statement> {
        let iter_entries = || self.loads.iter().map(|load| &load.entry).chain(&self.skipped);
        let is_reloaded = |old: &&LedgerEntry| iter_entries().any(|entry| entry.source_id == old.source_id);
        let (reloaded, superseded): (Vec<_>, Vec<_>) = self.replaced.iter().partition(is_reloaded);
        let mut statements = self.table.delete_rows(self.replaced.iter().filter(|old| old.has_rows()));
        statements.extend(children.delete_loads(&self.replaced));
        statements.extend(self.table.ledger.update_entry_kind(reloaded, None));
        statements.extend(self.table.ledger.update_entry_kind(superseded, Some(LedgerEntryKind::Replaced)));
        statements
    }
}
