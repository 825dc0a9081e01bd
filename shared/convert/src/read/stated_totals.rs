//! Matches the last line of a file against `trailer`, and verifies its control totals once all rows are decoded.

use std::sync::Arc;

use snowchute_model::row_data::mark_row_data;
use snowchute_model::{ControlTotal, Error, ReadOptions, Result, Trailer, column_names, format_excerpt};

use super::text_buffer::TextBuffer;
use crate::batch::{InputFile, parse_amount};
use crate::value::field_number::{FieldNumber, parse_field_number};
use crate::value::{Number, Value};

/// The totals that the trailer of one file states.
pub struct StatedTotals {
    file: Arc<InputFile>,
    line: u64,
    /// Each total, with its value under each decimal separator that parses it.
    totals: Vec<(ControlTotal, Vec<Number>)>,
}

impl StatedTotals {
    /// Parses the line that `text` has withheld. All other lines of `text` must have been consumed.
    pub fn parse_trailer(
        file: &Arc<InputFile>,
        text: &TextBuffer,
        trailer: &Trailer,
        options: &ReadOptions,
    ) -> Result<Self> {
        let last_line = String::from_utf8_lossy(text.get_withheld_line());
        let build_error = |cause: String| Error::from_line_diagnostic(&file.name, text.line, cause);
        let groups = trailer.match_line(&last_line).or_else(|| trailer.match_line(last_line.trim_end()));
        let groups = groups.ok_or_else(|| {
            build_error(format!(
                "the last line, {}, does not match `trailer = '{}'` from start to end, so the file may be truncated",
                format_excerpt(last_line.as_bytes()),
                trailer.as_str()
            ))
        })?;
        let parse_total = |(group, total): &(String, ControlTotal)| {
            let value = groups.name(group).map_or("", |value| value.as_str()).trim().as_bytes();
            match parse_stated_value(value, total, options) {
                numbers if numbers.is_empty() => {
                    Err(build_error(format!("the trailer's `{group}`, {}, is not a number", format_excerpt(value))))
                }
                numbers => Ok((total.clone(), numbers)),
            }
        };
        let totals = trailer.get_totals().iter().map(parse_total).collect::<Result<_>>()?;
        Ok(Self { file: file.clone(), line: text.line, totals })
    }

    /// Fails unless each total equals that of the file's rows, all of which must have been decoded.
    pub fn verify_totals(&self) -> Result<()> {
        let actual_totals = self.file.control_totals.lock();
        let from_count = |count: u64| vec![Number { mantissa: count.into(), scale: 0 }];
        let build_error = |cause: String| Error::from_line_diagnostic(&self.file.name, self.line, cause);
        for (total, stated) in &self.totals {
            let (group, actual) = match total {
                ControlTotal::RowCount => ("row_count".to_owned(), from_count(actual_totals.row_count)),
                ControlTotal::LineCount => ("line_count".to_owned(), from_count(self.line)),
                ControlTotal::Sum(column) => match actual_totals.get_sum(column) {
                    Some(sum) => (format!("sum_{column}"), sum.iter_totals().collect()),
                    None if actual_totals.row_count == 0 => (format!("sum_{column}"), from_count(0)),
                    None => return Err(build_error(format!("`trailer` has `sum_{column}`, which names no column"))),
                },
            };
            let is_stated = |actual: &Number| stated.iter().any(|stated| is_same_number(*stated, *actual));
            if !actual.iter().any(is_stated) {
                let format_number = |number: Option<&Number>| {
                    let text = number.map_or("too large".to_owned(), |number| Value::Number(*number).to_string());
                    if matches!(total, ControlTotal::Sum(_)) { mark_row_data(&text) } else { text }
                };
                return Err(build_error(format!(
                    "the trailer's `{group}` is {}, but that of the file is {}, so rows are missing, repeated or altered",
                    format_number(stated.first()),
                    format_number(actual.first()),
                )));
            }
        }
        Ok(())
    }
}

/// The sum of a fixed-width number has the scale and the sign notation of its column.
fn parse_stated_value(text: &[u8], total: &ControlTotal, options: &ReadOptions) -> Vec<Number> {
    let is_summed = |name: &str| *total == ControlTotal::Sum(column_names::normalize_name(name));
    let (field, mut buffer) = (options.fixed_width.iter().find(|field| is_summed(&field.name)), Vec::new());
    match field.map_or(FieldNumber::Text(text), |field| parse_field_number(text, field, &mut buffer)) {
        FieldNumber::Number(number) => vec![number],
        FieldNumber::Text(text) => parse_amount(text).into_iter().flatten().collect(),
        FieldNumber::Invalid(_) => Vec::new(),
    }
}

fn is_same_number(left: Number, right: Number) -> bool {
    left.trim_zeros(i16::MIN) == right.trim_zeros(i16::MIN)
}
