//! Detects schema changes that invalidate a conversion which ran before them.

use std::collections::{HashMap, HashSet};

use snowchute_convert::ConversionSummary;
use snowchute_model::{Column, Notation, is_same_source_field};

pub type ColumnsByName<'a> = HashMap<&'a str, &'a Column>;

pub fn index_by_name<'a>(columns: impl IntoIterator<Item = &'a Column>) -> ColumnsByName<'a> {
    columns.into_iter().map(|column| (column.name.as_str(), column)).collect()
}

/// Returns whether `load`, which was converted against `base_columns`, could convert differently against
/// `table_columns`. Changes of type are not considered here.
pub fn is_conversion_stale(table_columns: &[Column], load: &ConversionSummary, base_columns: &ColumnsByName) -> bool {
    let staged_columns = index_by_name(load.columns.iter().map(|staged| &staged.column));
    has_field_mapping_changed(table_columns, &staged_columns, base_columns)
        || has_new_notation(table_columns, &staged_columns, base_columns)
}

/// Returns whether a column added since the conversion would have mapped a source field to a different column.
fn has_field_mapping_changed(
    table_columns: &[Column],
    staged_columns: &ColumnsByName,
    base_columns: &ColumnsByName,
) -> bool {
    let is_new = |column: &&Column| {
        base_columns.get(column.name.as_str()).is_none_or(|base| base.source_field != column.source_field)
    };
    table_columns.iter().filter(is_new).any(|new| match (staged_columns.get(new.name.as_str()), &new.source_field) {
        (Some(staged), _) => staged.source_field != new.source_field,
        (None, Some(new_field)) => staged_columns
            .values()
            .filter_map(|staged| staged.source_field.as_ref())
            .any(|staged_field| is_same_source_field(staged_field, new_field)),
        (None, None) => true,
    })
}

/// Returns whether the table has gained a decimal separator or date order that could contradict the staged values, or
/// resolve those that are ambiguous.
fn has_new_notation(table_columns: &[Column], staged_columns: &ColumnsByName, base_columns: &ColumnsByName) -> bool {
    let staged_notations: HashSet<Notation> = staged_columns.values().filter_map(|column| column.notation).collect();
    let has_ambiguity = staged_columns.values().any(|column| column.get_ambiguity().is_some());
    table_columns.iter().any(|current| {
        let get_notation = |columns: &ColumnsByName| columns.get(current.name.as_str())?.notation;
        let Some(new) = current.notation.filter(|&notation| get_notation(base_columns) != Some(notation)) else {
            return false;
        };
        match get_notation(staged_columns) {
            Some(staged_notation) => staged_notation.is_opposite_of(new),
            None if staged_notations.contains(&new) => false,
            None => has_ambiguity || staged_notations.iter().any(|other| other.is_opposite_of(new)),
        }
    })
}
