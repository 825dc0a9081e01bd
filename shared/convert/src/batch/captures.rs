//! Columns whose values come from a `{name}` in a path or URL.

use snowchute_model::{ColumnType, Diagnostic, Error, FieldOrigin, Hint, Options, Result};

use super::column_builder::ColumnBuilder;
use super::row_group_builder::{ColumnIndex, RowGroupBuilder, RowIndex};
use crate::schema::{Field, TypeConstraint};
use crate::value::Cell;
use crate::write::Values;

/// Pushes the captured `text` for each row in `range`, or null if `text` is empty.
///
/// Fails with a [`Hint::DeclareType`] if the value needs an inferred column to become text.
pub(super) fn push_capture(
    rows: &mut RowGroupBuilder,
    column_index: ColumnIndex,
    range: std::ops::Range<u32>,
    text: &str,
) -> Result<()> {
    let Field { binding, inference, .. } = &rows.schema.fields[column_index.0];
    let type_constraint = binding.constraints.type_constraint;
    // As a number, `1.10` would equal `1.1`, and could not later become text with its digits.
    let is_fraction = text.contains('.') && text.parse::<f64>().is_ok();
    let cell = match type_constraint {
        _ if text.is_empty() => Cell::Null,
        TypeConstraint::Infer | TypeConstraint::Widen(ColumnType::Integer) if is_fraction => {
            Cell::Text(text.as_bytes())
        }
        _ => Cell::Untyped(text.as_bytes()),
    };
    let fits_column = || {
        ColumnBuilder::new(binding.constraints, *inference, rows.parser, Values::default()).push_cell(cell, rows.parser)
    };
    if matches!(type_constraint, TypeConstraint::Widen(_)) && cell != Cell::Null && fits_column().is_err() {
        let hint = Hint::DeclareType { column: binding.name.clone(), column_type: ColumnType::TEXT };
        let message = format!("its `{{{}}}` does not fit the type of the table's column", binding.name);
        return Err(Error::Invalid(Diagnostic::new(message, [hint])));
    }
    range.for_each(|row| rows.push_cell(column_index, RowIndex(row), cell));
    Ok(())
}

/// Returns `options` with a captured column of the table changed to text, or `None` if `error` has no hint for that.
pub fn widen_capture_column(options: &Options, error: &Error) -> Option<Options> {
    let Error::Invalid(Diagnostic { hints, .. }) = error else { return None };
    let [Hint::DeclareType { column: name, column_type: ColumnType::TEXT }] = hints.as_slice() else { return None };
    let mut options = options.clone();
    let column = options.table.iter_mut().find(|column| column.name == *name)?;
    let is_capture = column.source_field.as_ref().is_some_and(|key| key.origin == FieldOrigin::Capture);
    if !is_capture || !column.inferred || column.column_type == Some(ColumnType::TEXT) {
        return None;
    }
    (column.column_type, column.profile, column.notation) = (Some(ColumnType::TEXT), None, None);
    Some(options)
}
