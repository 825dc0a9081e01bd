//! Checks that a data column agrees with the capture that has its name.

use snowchute_model::{Error, LocaleFormat, Options, Result, format_excerpt};

use super::chunk::Batch;
use super::decode::{BatchStrings, read_strings};
use crate::schema::Schema;
use crate::value::{Cell, Value, ValueParser};

/// Fails if a required capture has the name of a data column, and their values differ in some row.
pub(super) fn check_shadowed_fields(batch: &Batch, schema: &Schema, options: &Options) -> Result<()> {
    let fields = &schema.fields;
    let parser = ValueParser { options: &options.values, has_semicolons: false };
    for (data_index, field) in fields.iter().enumerate() {
        let Some(name) = &field.binding.shadowing_capture else { continue };
        let Some(capture_index) = fields.iter().position(|field| field.binding.name == *name) else { continue };
        let BatchStrings { columns, spans, .. } = read_strings(batch, schema, options, |column_index| {
            column_index == data_index || column_index == capture_index
        })?;
        let mut pairs = columns[data_index].iter_strings().zip(columns[capture_index].iter_strings());
        for ((file, _), span) in batch.iter().zip(spans) {
            for (value, captured) in pairs.by_ref().take(span.records.len()) {
                if let Some(value) = value.filter(|value| !is_same_value(value, captured.unwrap_or_default(), parser)) {
                    let message = format!(
                        "the column name {name} is ambiguous: the placeholder `{{{name}}}` is {}, but a row has {}. \
                         Rename the placeholder, for example to `{{source_{name}}}`, and put the intended column in \
                         `key` or `order_by`",
                        format_excerpt(captured.unwrap_or_default()),
                        format_excerpt(value),
                    );
                    return Err(Error::from_diagnostic(&file.name, message));
                }
            }
        }
    }
    Ok(())
}

/// Returns whether `value` is blank, equals `captured`, or is the same date or timestamp in another format.
fn is_same_value(value: &[u8], captured: &[u8], parser: ValueParser) -> bool {
    let parse_times = |text| {
        let values = LocaleFormat::BOTH
            .map(|locale_format| Some(parser.parse_cell(Cell::Untyped(text), locale_format, None)?.0));
        values.into_iter().flatten().filter(|value| matches!(value, Value::Date(_) | Value::Timestamp(_)))
    };
    let value = value.trim_ascii();
    value.is_empty()
        || value == captured.trim_ascii()
        || parse_times(value).any(|time| parse_times(captured).any(|captured_time| captured_time == time))
}
