//! Repairs the child tables of a table: their schemas first, and their rows once the parent is consistent.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use snowchute_core::Result;
use snowchute_core::attempt::AttemptOutcome;
use snowchute_model::FieldOrigin;

use super::recovery::{derive_schema, record_schema};
use super::report::ReconcileReport;
use crate::context::LoadContext;
use crate::ledger::LedgerEntry;
use crate::operation::LoadOperation;
use crate::pipeline_loader::PipelineLoader;
use crate::schema::{TableSchema, TableState};
use crate::source_lookup::locate_source;
use crate::table::create_recorded_tables;
use crate::write_mode::ChildRows;

const MAX_CONCURRENT_RELOADS: usize = 16;

/// Creates the child tables that were dropped and records the schemas that were lost, unless `is_dry_run`. Returns the
/// names of the children that have lost their rows.
pub async fn repair_child_tables(context: &LoadContext, is_dry_run: bool) -> Result<Vec<String>> {
    let (parent, mut emptied_names) = (context.table.read_table_state().await?, Vec::new());
    let mut names: BTreeSet<&str> = parent.schema.child_tables.iter().map(String::as_str).collect();
    names.extend(context.pipeline.iter_child_names().filter(|_| !parent.is_recorded));
    for name in names {
        let child_context = context.to_child_context(name);
        let state = child_context.table.read_table_state().await?;
        if parent.exists && has_lost_rows(&child_context, &state).await? {
            emptied_names.push(child_context.table.label.clone());
        }
        if !is_dry_run {
            repair_child_table(&child_context, &state, &parent, context).await?;
        }
    }
    Ok(emptied_names)
}

/// Returns whether the table or its observations were dropped, or whether it has no rows although it once had values.
async fn has_lost_rows(context: &LoadContext, state: &TableState) -> Result<bool> {
    let (table, schema) = (&context.table, &state.schema);
    if !state.exists || table.find_observation_tables(schema).await? != table.list_observation_tables(schema) {
        return Ok(state.is_recorded);
    }
    let mut origins = schema.columns.iter().filter_map(|column| Some(column.source_field.as_ref()?.origin));
    let had_values = origins.any(|origin| !matches!(origin, FieldOrigin::Parent | FieldOrigin::Capture));
    Ok(had_values && !table.has_loaded_rows().await?)
}

async fn repair_child_table(
    context: &LoadContext,
    state: &TableState,
    parent: &TableState,
    parent_context: &LoadContext,
) -> Result<()> {
    let table = &context.table;
    if state.is_recorded && (state.exists || parent.exists) {
        create_recorded_tables(table).await?;
    } else if state.is_recorded {
        table.execute_plan(&table.drop_unused_observation_tables(&TableSchema::default())).await?;
        context.execute_under_lock(vec![table.ledger.clear_schema()]).await?;
    } else if state.schema.has_all_metadata() {
        let pipeline = &parent_context.pipeline;
        let mut schema = derive_schema(context, state).await?;
        schema.set_write_settings(&context.pipeline);
        schema.parent_table = pipeline.table.as_ref().map(ToString::to_string);
        schema.has_observations = if parent.is_recorded {
            parent.schema.has_observations
        } else {
            pipeline.write_mode.retains_observations()
        };
        record_schema(context, TableState { schema, ..state.clone() }).await?;
    }
    table.open_for_repair().await.map(drop)
}

/// Restores the rows of the report's `emptied_children`: from their observations if there are any, and then by reloading
/// each of `entries` that has rows in the parent. `row_counts` has the number of those rows for each load id.
pub async fn refill_child_tables(
    loader: &PipelineLoader,
    entries: &[LedgerEntry],
    row_counts: &HashMap<&str, u64>,
    report: &mut ReconcileReport,
) -> Result<()> {
    let (context, table) = (&*loader.context, loader.get_table());
    table.open_for_repair().await?;
    let state = table.get_cached_state().await?;
    if state.schema.has_observations {
        let children = ChildRows { table, schema: &state.schema };
        let parents = format!("{} AS t", table.name);
        let statements = [children.assert_epochs(), children.adopt_rows(), children.restore_children(&parents)];
        context.execute_under_lock(statements.concat()).await?;
    }
    let loads = entries.iter().filter(|entry| row_counts.contains_key(entry.load_id.as_str()));
    let reloads = Vec::from_iter(loads.map(|entry| reload_source(loader, entry)));
    let failures: Vec<_> = stream::iter(reloads).buffered(MAX_CONCURRENT_RELOADS).try_collect().await?;
    report.unrestored_sources.extend(failures.into_iter().flatten());
    Ok(())
}

/// Returns the name of the source of `entry` if that version no longer exists, or does not load.
async fn reload_source(loader: &PipelineLoader, entry: &LedgerEntry) -> Result<Option<String>> {
    let located = locate_source(&loader.context, &entry.source_name).await?.filter(|located| {
        located.source.compute_id() == entry.source_id
            && located.pipeline.name == loader.pipeline.name
            && !loader.pipeline.child_tables.is_empty()
    });
    let outcome = match located {
        Some(located) => {
            Some(Box::pin(loader.load_source(&located.bucket, &located.source, LoadOperation::Reload)).await?)
        }
        None => None,
    };
    Ok((!matches!(outcome, Some(AttemptOutcome::Done(_)))).then(|| entry.source_name.clone()))
}
