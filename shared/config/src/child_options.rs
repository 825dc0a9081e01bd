//! Divides a pipeline's `columns`, `select` and `exclude` between its table and its child tables.

use std::collections::BTreeMap;

use snowchute_model::field_path::strip_path_prefix;
use snowchute_model::{ColumnType, column_names};

use crate::columns::{ColumnConfig, ColumnOptions, FieldPaths};
use crate::policies::OnOverwrite;
use crate::raw_pipeline::RawPipeline;
use crate::table_template::TableTemplate;

/// Returns the child table whose array most closely contains the field at `path`, and the path from an element to that
/// field. The latter is empty for the array itself. Returns `None` for a field of the parent.
pub(crate) fn locate_field<'a>(raw: &'a RawPipeline, path: &'a str) -> Option<(&'a TableTemplate, &'a str)> {
    let matches = raw.child_tables.iter().filter_map(|(table, array)| Some((table, strip_path_prefix(path, array)?)));
    matches.min_by_key(|(_, remainder)| remainder.len())
}

/// Returns the options of the child table `child`, or of the parent if it is `None`, with paths relative to its rows.
pub(crate) fn select_table_options(raw: &RawPipeline, child: Option<&TableTemplate>) -> RawPipeline {
    let to_relative_path = |path: &String| match locate_field(raw, path) {
        None => child.is_none().then(|| path.clone()),
        Some((table, remainder)) => (Some(table) == child && !remainder.is_empty()).then(|| remainder.to_owned()),
    };
    let select_column = |(name, column): (&String, &ColumnConfig)| {
        let options = column.to_options();
        let paths: Vec<String> = options.list_source_paths(name).iter().map(to_relative_path).collect::<Option<_>>()?;
        let from = options.from.is_some().then_some(FieldPaths::Several(paths));
        Some((to_relative_path(name).unwrap_or(name.clone()), ColumnConfig::Table(ColumnOptions { from, ..options })))
    };
    let mut columns: BTreeMap<_, _> = raw.columns.iter().filter_map(select_column).collect();
    let (select, exclude) = (
        raw.select.iter().filter_map(to_relative_path).collect(),
        raw.exclude.iter().filter_map(to_relative_path).collect(),
    );
    if child.is_none() {
        return RawPipeline { columns, select, exclude, ..raw.clone() };
    }
    columns.insert(column_names::INDEX.to_owned(), ColumnConfig::Type(ColumnType::Integer));
    RawPipeline {
        columns,
        select,
        exclude,
        table: child.cloned(),
        // A child's rows are deleted by load, so its table needs the metadata columns.
        on_overwrite: OnOverwrite::Replace,
        schema: raw.schema,
        max_rejected: raw.max_rejected,
        flatten: raw.flatten,
        null_values: raw.null_values.clone(),
        decimal_comma: raw.decimal_comma,
        date_format: raw.date_format.clone(),
        timestamp_format: raw.timestamp_format.clone(),
        ..RawPipeline::default()
    }
}
