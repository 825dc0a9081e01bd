//! Converts the sources of recovered loads again, to rebuild the hashes, counts and schema of a lost ledger.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use snowchute_core::Result;
use snowchute_model::{Column, ColumnType};
use snowchute_warehouse::{Statement, join_with_commas};

use crate::context::LoadContext;
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::pipeline_loader::PipelineLoader;
use crate::schema::{EvolutionPolicy, SchemaEvolver, TableSchema, TableState};
use crate::source_lookup::locate_source;
use crate::staged_load::StagedLoad;
use crate::table::start_migration;
use crate::write_mode::select_strategy;

const MAX_CONCURRENT_CONVERSIONS: usize = 16;

/// Converts the sources of `entries` again to restore their content hashes and row counts. Returns the table's
/// schema, with the column properties that those sources establish.
pub async fn replay_sources(
    loader: &PipelineLoader,
    entries: &mut [LedgerEntry],
    state: &TableState,
) -> Result<TableSchema> {
    let (context, mut state) = (&*loader.context, state.clone());
    if state.exists && !state.is_recorded {
        state.schema = derive_schema(context, &state).await?;
        state.schema.delivery = loader.delivery.get_properties().kind;
    }
    let mut versions_by_name = BTreeMap::<String, Vec<&mut LedgerEntry>>::new();
    entries.sort_by(|left, right| left.load_id.cmp(&right.load_id));
    for entry in entries {
        versions_by_name.entry(entry.source_name.clone()).or_default().push(entry);
    }
    let mut sources: Vec<_> = versions_by_name.into_values().collect();
    sources.sort_by_cached_key(|versions| versions[0].load_id.clone());
    let supersedes_rows = select_strategy(&context.pipeline).supersedes_rows();
    for chunk in sources.chunks_mut(MAX_CONCURRENT_CONVERSIONS) {
        let replays = chunk.iter().map(|versions| replay_source(context, &versions[0].source_name, &state.schema));
        let staged_loads = try_join_all(Vec::from_iter(replays)).await?;
        for (versions, staged) in chunk.iter_mut().zip(staged_loads) {
            let Some(staged) = staged else { continue };
            restore_versions(versions, &staged.entry, supersedes_rows);
            state.schema.columns = merge_column_properties(context, &state, &staged);
        }
    }
    Ok(state.schema)
}

/// Returns `None` if the source is deleted, or does not convert with the current options. Its files are not retained.
async fn replay_source(context: &LoadContext, name: &str, schema: &TableSchema) -> Result<Option<StagedLoad>> {
    let Some(located) = locate_source(context, name).await? else { return Ok(None) };
    let Some(staged) = located.try_stage(&context.stager, schema).await? else { return Ok(None) };
    context.stager.discard_load(&context.pipeline, &staged).await;
    Ok(Some(staged))
}

/// Returns the schema that the catalog implies. A column counts as inferred if inference could produce its type.
pub async fn derive_schema(context: &LoadContext, state: &TableState) -> Result<TableSchema> {
    let (LoadContext { pipeline, table, .. }, mut schema) = (context, state.schema.clone());
    let counts = schema.columns.iter().map(|column| format!("COUNT({})", table.dialect.to_sql_column(column).quoted));
    // The constant keeps the query valid for a table that has only metadata columns.
    let sql = format!("SELECT {} FROM {}", join_with_commas(counts.chain(["0".into()])), table.name);
    for (column, value_count) in schema.columns.iter_mut().zip(table.query_rows(&sql).await?.into_iter().flatten()) {
        let is_declared = context
            .list_table_pipelines()
            .chain([&**pipeline])
            .any(|other| other.get_declared_type(&column.name).is_some());
        let inferred_type = column.column_type.and_then(find_inferred_type);
        if let Some(column_type) = inferred_type.filter(|_| !is_declared && !column.not_null) {
            let has_no_type = column_type == ColumnType::TEXT && value_count.parse_u64()? == 0;
            (column.inferred, column.column_type) = (true, (!has_no_type).then_some(column_type));
        }
    }
    if pipeline.has_sources() {
        schema.set_write_settings(pipeline);
    }
    for name in pipeline.iter_child_names() {
        schema.child_tables.insert(name.to_owned());
        schema.children.insert(name.to_owned(), table.get_child(name).read_table_state().await?);
    }
    Ok(schema)
}

/// Returns the table's columns with the properties that `staged` establishes. No column changes its type.
fn merge_column_properties(context: &LoadContext, state: &TableState, staged: &StagedLoad) -> Vec<Column> {
    let (pipeline, dialect) = (&context.pipeline, context.table.dialect);
    let policy = EvolutionPolicy { pipeline, delivery: state.schema.delivery, dialect };
    let Ok(mut evolver) = SchemaEvolver::new(state, policy) else { return state.schema.columns.clone() };
    evolver.add_load(&staged.summary, &staged.base_columns);
    let pairs = state.schema.columns.iter().zip(evolver.schema.columns);
    pairs.map(|(old, new)| if new.column_type == old.column_type { new } else { old.clone() }).collect()
}

/// Returns the type that inference would have recorded for a column that the catalog lists as `column_type`.
fn find_inferred_type(column_type: ColumnType) -> Option<ColumnType> {
    use ColumnType::*;
    match column_type {
        Decimal { precision: 38, scale: 0 } => Some(Integer),
        Decimal { precision: 38, .. } | Text(None) | Integer | Float | Boolean | Date | Json => Some(column_type),
        Time(scale) | Timestamp(scale) | TimestampTz(scale) => (scale == ColumnType::NANOS).then_some(column_type),
        Decimal { .. } | Text(Some(_)) => None,
    }
}

/// Completes `versions`, the entries of one name from oldest to newest, from `current`, the version in the bucket.
fn restore_versions(versions: &mut [&mut LedgerEntry], current: &LedgerEntry, supersedes_rows: bool) {
    // A receipt has only the time at which its version was listed, which may be after the next version's source time.
    versions.iter_mut().for_each(|entry| entry.source_time = entry.source_time.min(current.source_time));
    let Some(index) = versions.iter().rposition(|entry| entry.source_id == current.source_id) else { return };
    let (earlier_versions, entry) = versions.split_at_mut(index);
    let entry = &mut *entry[0];
    // Without a receipt, the counts are those of the rows that remain in the table.
    if entry.version_hash.is_empty() && current.rows_loaded >= entry.rows_loaded {
        let missing_count = current.rows_loaded - entry.rows_loaded;
        (entry.rows_read, entry.rows_skipped) = (current.rows_read, current.rows_skipped);
        entry.rows_rejected = current.rows_rejected;
        match supersedes_rows {
            false => entry.rows_loaded = current.rows_loaded,
            true => entry.rows_superseded = missing_count,
        }
    }
    let copy_content = |entry: &mut LedgerEntry| {
        (entry.content_hash, entry.part_hashes) = (current.content_hash.clone(), current.part_hashes.clone());
        (entry.replace_scope, entry.source_size) = (current.replace_scope.clone(), current.source_size);
    };
    copy_content(entry);
    (entry.source_version, entry.version_hash) = (current.source_version.clone(), current.version_hash.clone());
    let is_skipped = |entry: &LedgerEntry| entry.rows_superseded > 0 && entry.rows_loaded + entry.rows_rejected == 0;
    if entry.kind == LedgerEntryKind::Loaded && current.kind == LedgerEntryKind::Emptied {
        entry.kind = LedgerEntryKind::Emptied;
    } else if entry.kind == LedgerEntryKind::Loaded && is_skipped(entry) && !earlier_versions.is_empty() {
        // This version loaded no rows, so it had the same content as the last version that did.
        entry.kind = LedgerEntryKind::Duplicate;
        for earlier in earlier_versions.iter_mut().rev() {
            copy_content(earlier);
            if !is_skipped(earlier) {
                break;
            }
            earlier.kind = LedgerEntryKind::Duplicate;
        }
    }
    for earlier in earlier_versions.iter_mut().filter(|earlier| earlier.content_hash != current.content_hash) {
        if earlier.kind == LedgerEntryKind::Loaded && earlier.count_expected_rows() == 0 {
            earlier.kind = LedgerEntryKind::Replaced;
        }
    }
}

/// Records the schema of `state` in a ledger that has none.
pub async fn record_schema(context: &LoadContext, state: TableState) -> Result<()> {
    let table = &context.table;
    // A running process may have cached any epoch of the lost ledger, so the new epoch must exceed all of them.
    let epoch = context.get_time().timestamp_millis().unsigned_abs();
    let assertion = table.ledger.assert_epoch(table.open_for_repair().await?, false);
    let update = format!("UPDATE {} SET schema_epoch = {epoch} WHERE kind = 'lock'", table.ledger.name);
    context.execute_under_lock(vec![assertion, Statement::Sql(update)]).await?;
    let state = TableState { epoch, ..state };
    Ok(start_migration(table, &state, &state.schema).await?)
}
