//! Describes how a load differs from its table, for the `schema_drift` event and the receipt.

use std::collections::HashSet;

use snowchute_config::Pipeline;
use snowchute_convert::ConversionSummary;
use snowchute_model::{Column, column_names};

use super::staleness::index_by_name;

/// Returns a message for each column that `load` adds, widens or lacks. `previous_columns` are the table's columns
/// before the load, and `next_columns` are those after it.
pub fn describe_drift(
    previous_columns: &[Column],
    next_columns: &[Column],
    load: &ConversionSummary,
    pipeline: &Pipeline,
) -> Vec<String> {
    let previous_columns = index_by_name(previous_columns);
    let staged_names: HashSet<&str> = load.columns.iter().map(|staged| staged.column.name.as_str()).collect();
    let is_expected = |column: &Column| {
        let select = &pipeline.select;
        let is_selected =
            select.is_empty() || select.iter().any(|name| column_names::normalize_name(name) == column.name);
        column.source_field.is_some() && is_selected && load.rows_read > load.rows_rejected
    };
    let describe_change = |column: &Column| {
        let name = column.name.as_str();
        match (previous_columns.get(name), staged_names.contains(name)) {
            (None, true) => Some(format!("the column {name} is new")),
            (Some(previous), true) => {
                let (from, to) = previous.column_type.zip(column.column_type).filter(|(from, to)| from != to)?;
                Some(format!("the column {name} widened from {from} to {to}"))
            }
            (Some(previous), false) if is_expected(previous) => {
                Some(format!("the column {name} is missing, so it is null"))
            }
            _ => None,
        }
    };
    next_columns.iter().filter_map(describe_change).collect()
}
