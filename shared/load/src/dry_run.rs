//! Plans a load without changing the table, its ledger or any receipt.

use snowchute_convert::ConversionSummary;
use snowchute_core::receipts::Receipt;
use snowchute_core::{Error, ObjectVersion, Result};
use snowchute_model::column_names;
use snowchute_warehouse::{SqlColumn, Statement, TableKind, join_with, snowflake};

use crate::decision::{LoadDecision, format_copy_note};
use crate::ledger::LedgerEntry;
use crate::operation::LoadOperation;
use crate::pipeline_loader::PipelineLoader;
use crate::schema::{Compatibility, EvolutionPolicy, HierarchyEvolver, TableSchema, TableState};
use crate::stage::{OpenedSource, STAGING_PREFIX};
use crate::staged_load::StagedLoad;
use crate::table::Table;
use crate::write_mode::build_decider;

/// The result of a dry run.
pub struct DryRunReport {
    pub receipt: Receipt,
    /// The statements in the warehouse's dialect, with `COPY` and assertions in Snowflake's syntax.
    pub sql: Vec<String>,
}

/// Converts `source` and plans its delivery. Fails with the refusal if the load would be refused.
pub async fn plan_dry_run(loader: &PipelineLoader, source: &ObjectVersion) -> Result<DryRunReport> {
    let (context, pipeline) = (&loader.context, &loader.pipeline);
    let opened_source = OpenedSource::open_source(pipeline, context.get_source_bucket(), source).await?;
    let state = context.table.read_table_state().await?;
    let waiting_reason = source.directory.as_ref().and_then(|directory| directory.find_waiting_reason(pipeline));
    let is_empty_fetch = opened_source.manifest.as_ref().is_some_and(|manifest| manifest.responses.is_empty());
    if waiting_reason.is_some() || is_empty_fetch {
        let notes = Vec::from_iter(waiting_reason);
        let receipt = Receipt { source: source.name.clone(), notes, ..Receipt::default() };
        return Ok(DryRunReport { receipt, sql: Vec::new() });
    }
    let staged = context.stager.stage_source(pipeline, &opened_source, &state.schema, STAGING_PREFIX).await?;
    context.stager.discard_load(pipeline, &staged).await;
    let ledger_entries = loader.delivery.read_related_entries(&staged.entry).await?;
    build_report(loader, &staged, &state, &ledger_entries)
        .map_err(|reason| Error::new_refusal(format!("{}: {reason}", source.name)))
}

fn build_report(
    loader: &PipelineLoader,
    staged: &StagedLoad,
    state: &TableState,
    ledger_entries: &[LedgerEntry],
) -> Result<DryRunReport, String> {
    let (table, pipeline) = (loader.get_table(), &*loader.pipeline);
    let candidate = staged.as_candidate(pipeline, LoadOperation::Load, ledger_entries);
    let replaced = match build_decider(pipeline).decide_batch(&[candidate]).remove(0) {
        LoadDecision::Backdate(_) => Vec::new(),
        LoadDecision::Apply { replaces } => replaces,
        LoadDecision::Refuse(reason) => return Err(reason),
        LoadDecision::SkipCopy { entry, original, .. } => {
            let receipt = Receipt { notes: vec![format_copy_note(&original)], ..entry.to_receipt() };
            return Ok(DryRunReport { receipt, sql: Vec::new() });
        }
        LoadDecision::AlreadyRecorded(entry) | LoadDecision::Skip(entry) => {
            return Ok(DryRunReport { receipt: staged.build_receipt(&entry, &[]), sql: Vec::new() });
        }
    };
    let delivery = loader.delivery.get_properties().kind;
    let mut evolver = HierarchyEvolver::new(state, EvolutionPolicy { pipeline, delivery, dialect: table.dialect })?;
    let drift = match evolver.add_load(&staged.summary, &staged.base_columns, &staged.child_base_columns) {
        Compatibility::Compatible(drift) => drift,
        Compatibility::Stale => Vec::new(),
        Compatibility::Refused(reason) => return Err(reason),
    };
    let next_state = evolver.into_next_state();
    let mut plan = describe_schema_change(table, state, &next_state.schema);
    for (name, next_child_state) in &next_state.schema.children {
        let child_state = state.schema.children.get(name).cloned().unwrap_or_default();
        plan.extend(describe_schema_change(&table.get_child(name), &child_state, &next_child_state.schema));
    }
    plan.extend(loader.delivery.plan_statements(staged, &next_state, replaced, ledger_entries));
    let sql = table.dialect.render_plan(table.warehouse.get_namespace(), &plan);
    Ok(DryRunReport { receipt: staged.build_receipt(&staged.entry, &drift), sql })
}

/// Returns the DDL that changes `table` from `state` to `next_schema`, without the migration's locking steps.
fn describe_schema_change(table: &Table, state: &TableState, next_schema: &TableSchema) -> Vec<Statement> {
    let dialect = table.dialect;
    let (old_columns, new_columns) = (state.schema.to_sql_columns(dialect), next_schema.to_sql_columns(dialect));
    if !state.exists {
        let create_table = dialect.build_create_table(TableKind::IfNotExists, &table.name, &new_columns);
        return [create_table].into_iter().chain(table.create_observation_tables(next_schema)).collect();
    }
    let describe_column_change = |column: &SqlColumn| {
        let definition = dialect.format_column_definition(column);
        match old_columns.iter().find(|old| old.name == column.name) {
            None => Some(table.add_column(column)),
            Some(old) if dialect.format_column_definition(old) == definition => None,
            Some(_) => Some(Statement::Sql(format!("-- a converted copy replaces the column: {definition}"))),
        }
    };
    new_columns.iter().filter_map(describe_column_change).collect()
}

/// Returns the `CREATE TABLE` statement that a first load with this `summary` would run in Snowflake.
pub fn format_create_table_sql(table: &str, summary: &ConversionSummary) -> String {
    let columns = summary.columns.iter().map(|staged| staged.column.clone()).collect();
    let metadata = column_names::METADATA.map(str::to_owned).into();
    let (schema, dialect) = (TableSchema { columns, metadata, ..TableSchema::default() }, snowflake::DIALECT);
    let columns = schema.to_sql_columns(dialect);
    let definitions = join_with(",\n  ", columns.iter().map(|column| dialect.format_column_definition(column)));
    format!("CREATE TABLE {} (\n  {definitions}\n)", dialect.quote_identifier(table))
}
