//! Decodes the results and errors of the SQL API and of a session, which have the same format.

use serde::Deserialize;
use snowchute_convert::value::{Timestamp, Value, number};
use snowchute_model::row_data::{mark_quoted_values, mark_row_data};

use super::fixes::append_warehouse_fix;
use crate::error::WarehouseError;
use crate::query_result::{Datum, ResultPage};
use crate::statement::AssertionKind;

pub type Rows = Vec<Vec<Option<String>>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatementResponse {
    #[serde(default)]
    pub statement_handle: String,
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub result_set_meta_data: ResultMetadata,
    #[serde(default)]
    pub data: Rows,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResultMetadata {
    pub row_type: Vec<RowType>,
    pub partition_info: Vec<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
pub struct RowType {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
}

pub fn decode_page(row_type: &[RowType], data: Rows) -> ResultPage {
    let decode_value = |(cell, column): (Option<String>, &RowType)| {
        cell.map_or(Datum::Null, |cell| {
            decode_cell(&cell, &column.type_name.to_lowercase()).unwrap_or(Datum::Text(cell))
        })
    };
    let rows = data.into_iter().map(|row| row.into_iter().zip(row_type).map(decode_value).collect()).collect();
    ResultPage { columns: row_type.iter().map(|column| column.name.clone()).collect(), rows }
}

/// Decodes a `cell` of the Snowflake type `type_name`. Returns `None` for text, and for a cell that does not parse.
fn decode_cell(cell: &str, type_name: &str) -> Option<Datum> {
    // A TIMESTAMP_TZ is followed by a space, and its offset in minutes plus 1440.
    let parse_number =
        || number::parse_number(cell.split(' ').next()?.as_bytes(), b'.', true).map(|(number, _)| number);
    let parse_timestamp = |zoned| {
        let nanos = parse_number()?.rescale_mantissa(9)?;
        let (secs, nanos) = (nanos.div_euclid(1_000_000_000).try_into().ok()?, nanos.rem_euclid(1_000_000_000) as u32);
        let offset_minutes = cell.split(' ').nth(1).map_or(Ok(1440), str::parse::<i16>).ok()?.checked_sub(1440)?;
        Some(Value::Timestamp(Timestamp { secs, nanos, zoned, offset_minutes }))
    };
    let time = match type_name {
        "fixed" => return Some(Datum::Number(Value::Number(parse_number()?.trim_fraction_zeros()).to_string())),
        "real" => {
            let float = cell.parse().ok().filter(|float: &f64| float.is_finite())?;
            return Some(Datum::Number(Value::Float(float).to_string()));
        }
        "boolean" => return Some(Datum::Boolean(cell == "1" || cell.eq_ignore_ascii_case("true"))),
        "variant" | "object" | "array" => {
            return serde_json::from_str::<serde::de::IgnoredAny>(cell).ok().map(|_| Datum::Json(cell.to_owned()));
        }
        "date" => Value::Date(cell.parse().ok()?),
        "time" => Value::Time(parse_number()?.rescale_mantissa(9)?.try_into().ok()?),
        "timestamp_ntz" => parse_timestamp(false)?,
        "timestamp_ltz" | "timestamp_tz" => parse_timestamp(true)?,
        _ => return None,
    };
    Some(Datum::Text(time.to_string()))
}

/// Returns the string that a failed assertion casts to a number, and that the resulting error therefore quotes.
pub fn format_assertion_marker(kind: AssertionKind) -> String {
    let name = match kind {
        AssertionKind::RowCount => "RowCount",
        AssertionKind::Epoch => "Epoch",
        AssertionKind::Ledger => "Ledger",
        AssertionKind::MigratedValues => "Empty",
        AssertionKind::Snapshot => "Snapshot",
        AssertionKind::Policy => "Policy",
        AssertionKind::SiblingPart => "SiblingPart",
        AssertionKind::SnapshotPart => "DisjointPart",
        AssertionKind::EmptyKey => "EmptyKey",
    };
    format!("snowchute {name} check found ")
}

/// Classifies an error by its `message`, because a multi-statement request does not report the inner error's code.
pub fn classify_error(message: &str) -> WarehouseError {
    const LOCK_ERROR_PHRASES: [&str; 3] = ["has locked table", "number of waiters", "deadlock"];
    const DATA_ERROR_PHRASES: [&str; 10] = [
        "is not recognized",
        "out of range",
        "out of representable range",
        "would be truncated",
        "non-nullable column",
        "error parsing json",
        "failed to cast",
        "division by zero",
        "duplicate row detected",
        "max lob size",
    ];
    let has_failed = |kind: &AssertionKind| message.contains(&format!("value '{}", format_assertion_marker(*kind)));
    let line = message.replace('\n', " ");
    let (lower_case, full_message) = (line.to_ascii_lowercase(), format!("Snowflake: {line}"));
    match AssertionKind::ALL.into_iter().find(has_failed) {
        Some(kind) => WarehouseError::Assertion(kind),
        None if lower_case.contains("does not exist or not authorized") => {
            WarehouseError::NotFound(full_message.into())
        }
        None if LOCK_ERROR_PHRASES.iter().any(|phrase| lower_case.contains(phrase)) => {
            WarehouseError::LockTimeout(full_message.into())
        }
        // Values can be on either side of the phrase, with or without quotation marks.
        None if let Some((start, phrase)) =
            DATA_ERROR_PHRASES.iter().find_map(|phrase| Some((lower_case.find(phrase)?, phrase))) =>
        {
            let (before, rest) = line.split_at(start);
            let (phrase, after) = rest.split_at(phrase.len());
            WarehouseError::Data(format!("Snowflake: {}{phrase}{}", mark_row_data(before), mark_row_data(after)).into())
        }
        // These are raised before any row is read, and quote only identifiers.
        None if lower_case.contains("compilation error") || lower_case.contains("access control error") => {
            WarehouseError::Statement(full_message.into())
        }
        None => WarehouseError::Statement(append_warehouse_fix(mark_quoted_values(&full_message)).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_nanoseconds_and_times_before_1970() {
        let decode_text = |cell, type_name| decode_cell(cell, type_name).unwrap().as_str().to_owned();
        assert_eq!(decode_text("-0.500000000", "timestamp_ntz"), "1969-12-31T23:59:59.5");
        assert_eq!(decode_text("1.000000001 1770", "timestamp_tz"), "1970-01-01T05:30:01.000000001+05:30");
        assert_eq!(decode_text("12345678901234567.890000000", "fixed"), "12345678901234567.89");
    }
}
