//! Retypes a column to text: reads the original text of each stored value from its source.
//!
//! Only the column is updated, so rows that were deleted stay deleted, and no hook runs.

use std::collections::HashMap;

use futures::future::join_all;
use snowchute_core::{Error, Result};
use snowchute_model::{Column, ColumnType, column_names};
use snowchute_warehouse::{SqlColumn, join_with, join_with_commas};

use super::staged_values::copy_values;
use crate::context::LoadContext;
use crate::ledger::{LedgerEntry, LedgerFilter};
use crate::schema::{TableSchema, TableState};
use crate::source_lookup::{LocatedSource, locate_source};
use crate::staged_load::{StagedLoad, StagedRelation};
use crate::table::{Refill, Table};

const MAX_CONCURRENT_SOURCES: usize = 16;

/// The pipeline whose sources have the rows of the table to retype.
pub(super) struct RowSources<'a> {
    pub context: &'a LoadContext,
    /// The schema of the pipeline's own table.
    pub schema: &'a TableSchema,
    /// The index of the table to retype in `child_tables`, if it is a child.
    pub child_index: Option<usize>,
}

impl RowSources<'_> {
    pub fn build_cast_refusal(&self, column: &Column, cause: &str) -> Error {
        let name = match self.child_index {
            Some(index) => format!("\"{}.{}\"", self.context.pipeline.child_tables[index].path, column.name),
            None => column.name.clone(),
        };
        Error::new_refusal(format!(
            "the column {name} is declared text, so its stored values must be restored to their text in the sources, but \
         {cause}. Restore the source and run `snowchute reload` on this one, or set `columns.{name} = {{ type = \
         \"text\", allow_cast = true }}` to cast such values, which drops details such as trailing zeros"
        ))
    }
}

/// Stages `column` twice into `values`: in its stored type, which must equal the table's value, and as text. On
/// failure, the caller must still discard the files in `values`.
pub(super) async fn stage_source_text(
    context: &LoadContext,
    sources: &RowSources<'_>,
    state: &TableState,
    column: &Column,
    values: &mut [StagedRelation; 2],
) -> Result<Refill> {
    let LoadContext { pipeline, table, stager, .. } = context;
    let (stored, allows_cast) = (table.dialect.to_sql_column(column), pipeline.allows_cast(&column.name));
    for loads in list_loads_with_values(table, sources, state, &stored).await?.chunks(MAX_CONCURRENT_SOURCES) {
        let mut conversions = Vec::new();
        for load in loads {
            for (index, column_type) in [stored.column_type, ColumnType::TEXT].into_iter().enumerate() {
                let conversion = restage_load(sources, load, column, column_type);
                conversions.push(async move { (load, index, conversion.await) });
            }
        }
        let mut first_error = None;
        for (load, index, result) in join_all(conversions).await {
            match result {
                Ok(Some(mut staged)) => {
                    let rows = sources.child_index.map_or(&mut staged.rows, |index| &mut staged.child_rows[index]);
                    values[index].append_relation(std::mem::take(rows));
                    stager.discard_load(pipeline, &staged).await;
                }
                Ok(None) if allows_cast => {}
                Ok(None) => {
                    let cause = format!("the loaded version of {} can no longer be read", load.source_name);
                    first_error = first_error.or(Some(sources.build_cast_refusal(column, &cause)));
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error.map_or(Ok(()), Err)?;
    }
    Ok(Refill { allows_cast, ..build_refill(table, state, &stored, values) })
}

/// Lists the loads that have a non-null value in `column`.
async fn list_loads_with_values(
    table: &Table,
    sources: &RowSources<'_>,
    state: &TableState,
    column: &SqlColumn,
) -> Result<Vec<LedgerEntry>> {
    let sql = table.select_distinct_values(&state.schema, column_names::LOAD_ID, column);
    let rows = if state.schema.has_all_metadata() { table.query_rows(&sql).await? } else { Vec::new() };
    let entries = sources.context.table.read_entries(&LedgerFilter::All).await?;
    let mut entries: HashMap<_, _> = entries.into_iter().map(|entry| (entry.load_id.clone(), entry)).collect();
    Ok(rows.iter().filter_map(|row| entries.remove(row[0].as_str())).collect())
}

/// Converts the source of `load` under the same load id, with `column` as `column_type`.
///
/// Returns `None` if the source is deleted, has different content, or does not convert.
async fn restage_load(
    &RowSources { context, schema, child_index }: &RowSources<'_>,
    load: &LedgerEntry,
    column: &Column,
    column_type: ColumnType,
) -> Result<Option<StagedLoad>> {
    let Some(LocatedSource { pipeline, bucket, mut source }) = locate_source(context, &load.source_name).await? else {
        return Ok(None);
    };
    let mut pipeline = pipeline.clone();
    pipeline.max_rejected = u64::MAX;
    match child_index.and_then(|index| pipeline.child_tables.get_mut(index)) {
        Some(child) => child.pipeline.declare_type(&column.name, column_type),
        None if child_index.is_some() => return Ok(None),
        None => pipeline.declare_type(&column.name, column_type),
    }
    source.observed_at = LedgerEntry::parse_observed_time(&load.load_id).unwrap_or_default();
    (source.version, source.time) = (load.source_version.clone(), load.source_time);
    let located = LocatedSource { pipeline: &pipeline, bucket, source };
    match located.try_stage(&context.stager, schema).await? {
        Some(staged) if staged.entry.content_hash != load.content_hash => {
            context.stager.discard_load(&context.pipeline, &staged).await;
            Ok(None)
        }
        staged => Ok(staged),
    }
}

/// Returns the refill that sets a row to its staged text if its `stored` value equals the staged typed value.
fn build_refill(table: &Table, state: &TableState, stored: &SqlColumn, values: &[StagedRelation; 2]) -> Refill {
    let (mut refill, quoted) = (Refill { column: stored.name.clone(), ..Refill::default() }, &stored.quoted);
    // The rows of a child table also need the indices of their elements, which may be null.
    let is_index = |column: &&Column| {
        state.schema.parent_table.is_some()
            && column.name.starts_with('_')
            && column.name.ends_with(column_names::INDEX)
    };
    let indices = state.schema.columns.iter().filter(is_index).map(|column| table.dialect.to_sql_column(column));
    let indices: Vec<_> = indices.filter(|index| index.name != stored.name).collect();
    let format_same_row = |left: &str, right: &str| {
        let same_indices = indices.iter().map(|SqlColumn { quoted, .. }| {
            table.dialect.build_null_safe_equals(&format!("{left}.{quoted}"), &format!("{right}.{quoted}"))
        });
        let same_record = format!("{left}._load_id = {right}._load_id AND {left}._source_row = {right}._source_row");
        join_with(" AND ", [same_record].into_iter().chain(same_indices))
    };
    let row_id = [(column_names::LOAD_ID, ColumnType::TEXT), (column_names::SOURCE_ROW, ColumnType::Integer)];
    let row_id = [table.dialect.build_columns(&row_id), indices.clone()].concat();
    let mut copy_as = |purpose, column_type, values| {
        let columns = [&row_id[..], &[SqlColumn { column_type, ..stored.clone() }]].concat();
        copy_values(table, &mut refill, purpose, &columns, values)
    };
    let typed_table = copy_as("typed", stored.column_type, &values[0]);
    let text_table = copy_as("text", ColumnType::TEXT, &values[1]);
    refill.values = format!(
        "(SELECT {}, a.{quoted} AS old_value, b.{quoted} AS new_value, 1 AS is_found \
         FROM {typed_table} AS a INNER JOIN {text_table} AS b ON {})",
        join_with_commas(row_id.iter().map(|column| format!("a.{}", column.quoted))),
        format_same_row("b", "a"),
    );
    refill.condition = match state.schema.has_all_metadata() {
        true => format!(
            "{} AND {}",
            format_same_row("m", "t"),
            table.dialect.build_null_safe_equals("m.old_value", &format!("t.{quoted}"))
        ),
        false => "1 = 0".to_owned(),
    };
    refill
}
