//! The checks that a source must pass before it may change a table. Each returns the reason for a refusal.

use std::collections::BTreeSet;

use snowchute_config::Pipeline;
use snowchute_convert::{ConversionSummary, PathCheck};
use snowchute_model::{Column, ColumnType, FieldOrigin, column_names};
use snowchute_warehouse::{Dialect, join_with_commas};

use super::table_schema::TableSchema;

/// The maximum number of column names in a message.
const MAX_LISTED_COLUMNS: usize = 8;

/// Returns whether the column's values come from the content of sources, and not from their paths.
pub fn is_data_column(column: &Column) -> bool {
    column.source_field.as_ref().is_none_or(|field| field.origin != FieldOrigin::Capture)
}

/// Refuses a source that has none of the table's columns, such as an error page that was saved instead of an export.
pub fn check_shared_column(table: &[Column], load: &ConversionSummary, pipeline: &Pipeline) -> Result<(), String> {
    let (source_columns, captures): (Vec<&Column>, Vec<&Column>) =
        load.columns.iter().map(|staged| &staged.column).partition(|column| is_data_column(column));
    // A column that the user or `reconcile` defined has no recorded origin, so the load shows if the path fills it.
    let is_capture = |column: &Column| captures.iter().any(|capture| capture.name == column.name);
    let table_columns: Vec<&Column> =
        table.iter().filter(|column| is_data_column(column) && !is_capture(column)).collect();
    let is_expected = |column: &&Column| {
        table_columns.iter().any(|stored| stored.name == column.name)
            || pipeline.columns.keys().any(|declared| column_names::normalize_name(declared) == column.name)
    };
    if table_columns.is_empty() || source_columns.is_empty() || source_columns.iter().any(is_expected) {
        return Ok(());
    }
    Err(format!(
        "it shares no column with the table: it has {}, and the table has {}. If it is valid data, map its fields with \
         `columns.NAME.from`, or declare one of its columns in `columns`",
        // The names are cleartext if the source lacks its header.
        if pipeline.has_protected_fields() { "other names".to_owned() } else { format_names(&source_columns) },
        format_names(&table_columns),
    ))
}

/// Refuses a source that lacks an excluded or hashed field, unless an earlier load has shown that its path is spelt
/// correctly. `matched_paths` are the paths that the table's loads have matched.
pub fn check_protected_paths(matched_paths: &BTreeSet<String>, load: &ConversionSummary) -> Result<(), String> {
    load.path_checks.iter().try_for_each(|check| match check {
        PathCheck::Unmatched { path, reason } if !matched_paths.contains(path) => Err(reason.clone()),
        PathCheck::Unmatched { .. } | PathCheck::Matched { .. } => Ok(()),
    })
}

/// Returns the paths of the excluded and hashed fields that `load` has.
pub fn list_matched_paths(load: &ConversionSummary) -> impl Iterator<Item = String> {
    load.path_checks.iter().filter_map(|check| match check {
        PathCheck::Matched { path } => Some(path.clone()),
        PathCheck::Unmatched { .. } => None,
    })
}

fn format_names(columns: &[&Column]) -> String {
    join_with_commas(columns.iter().take(MAX_LISTED_COLUMNS).map(|column| &column.name))
}

/// Refuses a source whose `order_by` values would be compared as text, unless `columns` declares that type.
pub fn check_order_columns(load: &ConversionSummary, pipeline: &Pipeline) -> Result<(), String> {
    let names = pipeline.write_mode.get_order_columns().iter();
    names.filter(|name| pipeline.get_declared_type(name).is_none()).try_for_each(|name| check_not_text(load, name))
}

fn check_not_text(load: &ConversionSummary, name: &str) -> Result<(), String> {
    let staged = load.columns.iter().find(|staged| staged.column.name == name && staged.has_values);
    let Some(staged) = staged.filter(|staged| staged.column.column_type.is_some_and(ColumnType::is_text_or_json))
    else {
        return Ok(());
    };
    let cause = staged.text_reason.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
    Err(format!(
        "the `order_by` column {name} is text{cause}, so an older row could supersede a newer one. Declare its type, \
         as in `columns.{name} = \"date\"`, with `date_format`, `timestamp_format` or `null_values` if its values need \
         them. To compare the values as text, set `columns.{name} = \"text\"`"
    ))
}

/// Refuses a source that has a column that the write mode computes.
pub fn check_reserved_names(load: &ConversionSummary, pipeline: &Pipeline) -> Result<(), String> {
    let mut names = load.columns.iter().map(|staged| staged.column.name.as_str());
    match names.find(|name| pipeline.write_mode.list_derived_columns().contains(name)) {
        Some(name) => Err(format!(
            "it has the column {name}, which the write mode sets itself; rename it, as in `columns.source{name}.from = \
             \"{name}\"`"
        )),
        None => Ok(()),
    }
}

/// Fails unless `frozen`, which a user created, has the columns that the write mode of `next_schema` computes.
pub fn check_derived_columns(
    frozen: &TableSchema,
    next_schema: &TableSchema,
    dialect: &dyn Dialect,
) -> Result<(), String> {
    let format_definition = |column: &Column| dialect.format_column_definition(&dialect.to_sql_column(column));
    let mut missing_columns: Vec<String> = next_schema.list_derived_columns().iter().map(format_definition).collect();
    missing_columns.retain(|definition| frozen.columns.iter().all(|column| format_definition(column) != *definition));
    match missing_columns.is_empty() {
        true => Ok(()),
        false => Err(format!(
            "the schema is frozen, and this pipeline needs the table to have these columns: {}",
            join_with_commas(missing_columns)
        )),
    }
}
