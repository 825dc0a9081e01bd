//! Removes the values of unselected columns, and the cleartext of excluded and hashed fields, from invalid rows.

use serde_json::{Map, Value};
use snowchute_model::row_data::redact_row_data;
use snowchute_model::{FieldOrigin, InvalidRow, Options, Result};

use super::chunk::Batch;
use super::decode::{BatchStrings, read_strings};
use crate::schema::{Field, Schema};

/// Replaces the text of each of `invalid_rows`, which are in record order, with a JSON object of its selected cells.
///
/// A row that is malformed keeps no text, since any of its cells may belong to another column.
pub(super) fn remove_unselected_values(
    invalid_rows: &mut [(u32, InvalidRow)],
    batch: &Batch,
    schema: &Schema,
    options: &Options,
) -> Result<()> {
    if !options.has_hidden_values() || invalid_rows.is_empty() {
        return Ok(());
    }
    let is_shown =
        |field: &Field| field.binding.constraints.is_selected && field.source_field.origin != FieldOrigin::Capture;
    let BatchStrings { columns, malformed_records, .. } =
        read_strings(batch, schema, options, |column_index| is_shown(&schema.fields[column_index]))?;
    let shown_columns = schema.fields.iter().zip(&columns).filter(|(field, _)| is_shown(field));
    let mut cursors: Vec<_> = shown_columns.map(|(field, values)| (field, values.iter_strings())).collect();
    let (mut next_record, has_misspelt_path) = (0, schema.has_misspelt_path(options));
    for (record, row) in invalid_rows {
        let skipped_count = (*record - std::mem::replace(&mut next_record, *record + 1)) as usize;
        let cells = cursors.iter_mut().map(|(field, strings)| {
            let string = strings.nth(skipped_count).flatten().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
            (field.binding.name.clone(), Value::from(string))
        });
        let cells: Map<String, Value> = cells.collect();
        let is_unselected = |key: &String| {
            !schema.fields.iter().any(|field| field.source_field.text == *key && field.binding.constraints.is_selected)
        };
        let is_shown = row.column.is_some() && !has_misspelt_path && malformed_records.binary_search(record).is_err();
        if !is_shown || row.column.as_ref().is_some_and(is_unselected) {
            row.reason = redact_row_data(&row.reason);
        }
        row.raw = if is_shown { Value::Object(cells).to_string() } else { String::new() };
    }
    Ok(())
}
