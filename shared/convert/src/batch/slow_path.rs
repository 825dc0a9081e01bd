//! Validates and encodes a cell that the fast paths do not accept.

use snowchute_model::{ColumnType, Diagnostic};

use crate::limits;
use crate::schema::{ColumnConstraints, InferenceState, PhysicalType};
use crate::value::json::validate_json;
use crate::value::timestamp::DAY_SECS;
use crate::value::{Cell, Number, Timestamp, Value, ValueParser, variant};
use crate::write::Values;

/// Validates `cell` against a fixed type of JSON or of text with a maximum length.
pub fn check_text<'a>(
    cell: Cell<'a>,
    constraints: &ColumnConstraints,
    parser: ValueParser,
) -> Result<Cell<'a>, Diagnostic> {
    match (constraints.type_constraint.get_fixed_type(), cell) {
        (Some(ColumnType::Json), Cell::Untyped(text)) => Ok(validate_json(text)?),
        (Some(ColumnType::Text(Some(length))), _) if (length as usize) < limits::MAX_RECORD_BYTES => {
            let mut text = Vec::new();
            cell.write_text(&mut text);
            let fits = String::from_utf8_lossy(&text).chars().count() <= length as usize;
            if fits { Ok(cell) } else { Err(InferenceState::default().explain_mismatch(cell, constraints, parser)) }
        }
        _ => Ok(cell),
    }
}

/// Returns whether `cell` is a number that a VARIANT would round.
pub fn is_inexact_number(cell: Cell) -> bool {
    match cell {
        Cell::Number(text) => !variant::is_exact_number(text),
        Cell::Value(number @ Value::Number(_)) => !variant::is_exact_number(number.to_string().as_bytes()),
        _ => false,
    }
}

/// Appends `value` to `values`. Returns `None`, and appends nothing, if `physical_type` cannot represent it exactly.
pub fn encode_value(values: &mut Values, physical_type: PhysicalType, value: Value) -> Option<()> {
    let get_exact_mantissa = |scale| match value {
        Value::Number(number) => number.rescale_mantissa(scale),
        Value::Float(float) => Number::from_float(float)?.rescale_mantissa(scale),
        _ => None,
    };
    match (physical_type, value) {
        (PhysicalType::Boolean, Value::Boolean(boolean)) => values.push_bytes([u8::from(boolean)]),
        (PhysicalType::Integer, _) => values.push_bytes(i64::try_from(get_exact_mantissa(0)?).ok()?.to_le_bytes()),
        (PhysicalType::Decimal64 { scale }, _) => {
            values.push_bytes(i64::try_from(get_exact_mantissa(scale)?).ok()?.to_le_bytes())
        }
        (PhysicalType::Decimal128 { scale }, _) => values.push_bytes(get_exact_mantissa(scale)?.to_be_bytes()),
        (PhysicalType::Double, Value::Float(float)) => values.push_bytes(float.to_le_bytes()),
        (PhysicalType::Double, Value::Number(number)) => values.push_bytes(number.to_exact_float()?.to_le_bytes()),
        (PhysicalType::Date, Value::Date(days)) => values.push_bytes(days.to_le_bytes()),
        (PhysicalType::Time { nanos }, Value::Time(time)) => {
            values.push_bytes((if nanos { time } else { time / 1_000 }).to_le_bytes())
        }
        (PhysicalType::Timestamp { nanos, .. }, Value::Timestamp(time)) => {
            values.push_bytes(time.to_ticks(nanos)?.to_le_bytes())
        }
        (PhysicalType::TimestampText, Value::Timestamp(_)) => values.push_with_writer(|out| value.write_text(out)),
        (PhysicalType::Timestamp { .. } | PhysicalType::TimestampText, Value::Date(days)) => {
            let midnight = Timestamp::from_ticks(i64::from(days) * DAY_SECS, 1, false);
            return encode_value(values, physical_type, Value::Timestamp(midnight));
        }
        _ => return None,
    }
    Some(())
}
