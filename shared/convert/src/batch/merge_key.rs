//! Rejects the rows that have no `merge` key, which would otherwise all be merged into one.

use snowchute_model::Options;

use super::row_group_builder::{ColumnIndex, RowGroupBuilder, RowIndex};
use crate::schema::PhysicalType;

const EMPTY_KEY: &str = "every column of `key` is empty, so the row cannot be merged";

/// Rejects each row whose every `key` column is null or blank.
pub(super) fn reject_empty_keys(rows: &mut RowGroupBuilder, options: &Options) {
    let find_column_index = |name: &String| rows.schema.fields.iter().position(|field| field.binding.name == *name);
    let column_indices =
        options.key.iter().filter(|_| options.requires_key).map(find_column_index).collect::<Option<Vec<_>>>();
    let Some(column_indices) = column_indices.filter(|column_indices| !column_indices.is_empty()) else { return };
    let mut empty_rows = list_empty_rows(rows, column_indices[0]);
    for &column_index in &column_indices[1..] {
        if !empty_rows.is_empty() {
            let other_rows = list_empty_rows(rows, column_index);
            empty_rows.retain(|row| other_rows.binary_search(row).is_ok());
        }
    }
    empty_rows.into_iter().for_each(|row| rows.reject_cell(ColumnIndex(column_indices[0]), RowIndex(row), EMPTY_KEY));
}

/// Returns the rows that are null or blank in the column at `column_index`, in ascending order.
fn list_empty_rows(rows: &RowGroupBuilder, column_index: usize) -> Vec<u32> {
    let column = &rows.columns[column_index];
    // A stale column, or one with an invalid cell, lacks some values. The batch is then decoded again.
    if column.values.physical_type != PhysicalType::Text || column.is_stale || !rows.errors.is_empty() {
        return column.values.iter_null_rows().collect();
    }
    let is_empty = |(_, string): &(u32, Option<&[u8]>)| string.is_none_or(|string| string.trim_ascii().is_empty());
    (0..rows.records.len() as u32).zip(column.values.iter_strings()).filter(is_empty).map(|(row, _)| row).collect()
}
