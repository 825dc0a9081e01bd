//! Repairs a table that retains observations. Its loads are compared with these, and its rows are then recomputed.

use snowchute_core::Result;
use snowchute_warehouse::Statement;

use super::inspection::Inspection;
use super::report::ReconcileReport;
use crate::context::LoadContext;
use crate::schema::TableSchema;
use crate::write_mode::{ChildRows, ObservationChange, plan_table_update};

/// Creates the internal tables that were dropped. The next load copies the table's rows into them, so that it retains
/// the rows whose sources no longer exist.
pub async fn restore_observation_tables(context: &LoadContext, inspection: &Inspection) -> Result<()> {
    let (table, state) = (&context.table, &inspection.state);
    if !(inspection.lacks_observations && state.exists && state.is_recorded) {
        return Ok(());
    }
    let schema = TableSchema { needs_rebuild: true, ..state.schema.clone() };
    let assertion = table.ledger.assert_epoch(state.epoch, false);
    context.execute_under_lock(vec![assertion, table.ledger.advance_epoch(Some(&schema), None)]).await?;
    table.execute_plan(&table.create_observation_tables(&schema)).await?;
    table.open_for_repair().await.map(drop)
}

/// Recomputes every key, which restores the rows that the table has lost.
pub async fn recompute_rows(context: &LoadContext, report: &ReconcileReport) -> Result<()> {
    let table = &context.table;
    let state = table.get_cached_state().await?;
    let removed = report.removed_entries.iter().collect();
    let change = ObservationChange { removed, recomputes_all_keys: true, ..ObservationChange::default() };
    let writes = plan_table_update(table, &state.schema, &change);
    let mut plan = writes.preparation;
    plan.extend(table.ledger.acquire_lock());
    plan.push(table.ledger.assert_epoch(state.epoch, false));
    let children = ChildRows { table, schema: &state.schema };
    plan.extend(children.assert_epochs());
    plan.extend(writes.before_insert.into_iter().chain(writes.after_insert).chain([Statement::Commit]));
    Ok(table.execute_plan(&plan).await?)
}
