//! Applies the corrections that an [`Inspection`] finds.

use std::collections::HashSet;

use snowchute_core::Result;
use snowchute_warehouse::Statement;

use super::absence::count_reappeared_rows;
use super::children::{refill_child_tables, repair_child_tables};
use super::inspection::Inspection;
use super::observations::{recompute_rows, restore_observation_tables};
use super::receipts::rewrite_receipts;
use super::recovery::{record_schema, replay_sources};
use super::report::{ReconcileOptions, ReconcileReport};
use crate::context::{LOADS_PER_STATEMENT, LoadContext};
use crate::feeds::{adopt_retired_feeds, rewind_unrecoverable_loads};
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::pipeline_loader::PipelineLoader;
use crate::schema::{TableSchema, TableState};
use crate::write_mode::ChildRows;

/// Reconciles the table of `loader`. It is safe to repeat after a failure. It changes no row of the table, unless these
/// are computed from observations, or a child table has lost its rows.
pub async fn reconcile_table(loader: &PipelineLoader, options: ReconcileOptions) -> Result<ReconcileReport> {
    let context = &*loader.context;
    if !options.is_dry_run {
        context.table.open_for_repair().await?;
    }
    let emptied_children = repair_child_tables(context, options.is_dry_run).await?;
    let inspection = Inspection::read_records(loader).await?;
    let mut report = ReconcileReport { emptied_children, ..inspection.find_inconsistencies(loader, options).await? };
    if !options.is_dry_run {
        adopt_retired_feeds(context).await?;
        rewind_unrecoverable_loads(context, &report.removed_entries).await?;
        remove_lost_loads(loader, &inspection.state, &report).await?;
        correct_displaced_counts(context, &inspection).await?;
        restore_observation_tables(context, &inspection).await?;
        restore_lost_records(loader, &inspection, &mut report.added_entries).await?;
        if report.recomputes_rows {
            recompute_rows(context, &report).await?;
        }
    }
    let mut entries = inspection.entries.clone();
    let changed_ids: HashSet<&String> =
        report.removed_entries.iter().chain(&report.added_entries).map(|entry| &entry.load_id).collect();
    entries.retain(|entry| !changed_ids.contains(&entry.load_id));
    entries.extend(report.added_entries.iter().cloned());
    rewrite_receipts(loader, &inspection.receipts, &entries, options, &mut report).await?;
    if !options.is_dry_run && !report.emptied_children.is_empty() {
        refill_child_tables(loader, &entries, &inspection.build_row_counts(), &mut report).await?;
    }
    Ok(report)
}

/// Marks the report's `removed_entries` as lost, and deletes their rejected rows and their children, which their next
/// load adds again.
async fn remove_lost_loads(loader: &PipelineLoader, state: &TableState, report: &ReconcileReport) -> Result<()> {
    let (context, table) = (&loader.context, loader.get_table());
    let has_rejects = table.warehouse.describe_table(&table.rejects, &table.label).await?.is_some();
    for loads in report.removed_entries.chunks(LOADS_PER_STATEMENT) {
        let mut statements = ChildRows { table, schema: &state.schema }.delete_loads(loads);
        if has_rejects {
            let without_rows = loads.iter().map(|load| LedgerEntry { rows_loaded: 0, ..load.clone() });
            statements.extend(table.delete_rows(Vec::from_iter(without_rows).iter()));
        }
        let (duplicates, originals): (Vec<_>, Vec<_>) =
            loads.iter().partition(|load| load.kind == LedgerEntryKind::Duplicate);
        statements.extend(table.ledger.update_entry_kind(duplicates, None));
        statements.extend(table.ledger.update_entry_kind(originals, Some(LedgerEntryKind::Lost)));
        context.execute_under_lock(statements).await?;
    }
    if report.is_table_missing {
        table.execute_plan(&table.drop_unused_observation_tables(&TableSchema::default())).await?;
        context.execute_under_lock(vec![table.ledger.clear_schema()]).await?;
    }
    loader.delivery.delete_lost_records(&report.removed_entries, report.is_table_missing).await
}

/// Subtracts from `rows_displaced` the superseded rows that a restore has brought back.
async fn correct_displaced_counts(context: &LoadContext, inspection: &Inspection) -> Result<()> {
    let (table, row_counts, mut updates) = (&context.table, inspection.build_row_counts(), Vec::new());
    for entry in &inspection.entries {
        let row_count = count_reappeared_rows(entry, &row_counts);
        if row_count > 0 {
            let (ledger, load_id) = (&table.ledger.name, table.dialect.quote_literal(&entry.load_id));
            updates.push(Statement::Sql(format!(
                "UPDATE {ledger} SET rows_displaced = rows_displaced - {row_count} WHERE load_id = {load_id}"
            )));
        }
    }
    for updates in updates.chunks(LOADS_PER_STATEMENT) {
        context.execute_under_lock(updates.to_vec()).await?;
    }
    Ok(())
}

/// Completes and records `loads`, and then the schema. Other loads stay blocked until the schema is recorded.
async fn restore_lost_records(
    loader: &PipelineLoader,
    inspection: &Inspection,
    loads: &mut [LedgerEntry],
) -> Result<()> {
    let (Inspection { entries, state, .. }, delivery) = (inspection, &loader.delivery);
    let needs_schema = inspection.is_schema_lost() && !state.is_recorded;
    let mut replayed = TableState { schema: replay_sources(loader, loads, state).await?, ..state.clone() };
    if needs_schema && !entries.is_empty() {
        replayed.is_recorded = true;
        replayed.schema = replay_sources(loader, &mut entries.clone(), &replayed).await?;
    }
    for loads in loads.chunks(delivery.get_properties().max_loads_per_change) {
        delivery.record_recovered_loads(loads).await?;
    }
    if needs_schema {
        record_schema(&loader.context, replayed).await?;
    }
    if state.exists && (inspection.is_schema_lost() || state.is_recorded) {
        delivery.restore_objects().await?;
    }
    Ok(())
}
