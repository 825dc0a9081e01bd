//! Per-type encoding that bypasses inference, for cells that cannot change their column's inference state.

use std::hint::select_unpredictable;

use snowchute_model::{ColumnType, LocaleFormat, NumberStats, ValueType};

use super::number_bounds::NumberBounds;
use crate::schema::{ColumnConstraints, DECIMAL64_DIGITS, InferenceState, InferredType, PhysicalType, TextFallback};
use crate::value::fast_decimal::{self, SmallDecimal};
use crate::value::number::{LONG_INTEGER_DIGITS, POWERS_OF_TEN};
use crate::value::temporal::{self, parse_iso_date, parse_iso_timestamp};
use crate::value::timestamp::DAY_SECS;
use crate::value::{Cell, Timestamp, Value, ValueParser, iso8601, parse_boolean};
use crate::write::Values;

/// The years 1700 to 2250 as days since 1970. Every date and timestamp type can represent them.
const SAFE_DAYS: std::ops::Range<i32> = -98_615..102_268;
const SAFE_SECS: std::ops::Range<i64> = SAFE_DAYS.start as i64 * DAY_SECS..SAFE_DAYS.end as i64 * DAY_SECS;
/// Represents an undecided decimal separator. This byte never occurs in UTF-8.
const UNKNOWN_SEPARATOR: u8 = 0xFF;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum FastPath {
    None,
    /// The column is not selected, so its cells are discarded.
    Ignore,
    Text {
        max_bytes: usize,
    },
    Json,
    Boolean,
    /// Stored as a mantissa at `scale`, which is below `limit`.
    Decimal64 {
        bounds: NumberBounds,
        scale: u8,
        limit: u64,
    },
    /// Numbers like `1.500` in a column that has no other fractions, so that they parse with either decimal separator.
    /// Stored as a mantissa at scale 3, which is below `limit`.
    Ambiguous {
        limit: u64,
    },
    Decimal128 {
        bounds: NumberBounds,
        scale: u8,
    },
    Float(NumberBounds),
    /// Strings that are numbers, in a column that has no other values. Stored as text.
    Quoted(NumberBounds),
    Date(DateOrderPolicy),
    Time {
        date_order: DateOrderPolicy,
        nanos: bool,
    },
    Timestamp {
        date_order: DateOrderPolicy,
        zoned: bool,
        nanos: bool,
    },
    /// Stored as ISO 8601. The nanoseconds must be a multiple of `resolution_nanos`.
    TimestampText {
        date_order: DateOrderPolicy,
        zoned: bool,
        resolution_nanos: u32,
    },
}

/// Determines how the fast path parses a date or time that is not in ISO 8601.
#[derive(Clone, Copy)]
pub enum DateOrderPolicy {
    /// The config has a format, so the cell is left to the full parser.
    Configured,
    /// Accepts only a cell whose value does not depend on the date order.
    Undecided,
    /// Accepts only a cell that parses in both date orders. The other columns or the table determined this order.
    Ambiguous(LocaleFormat),
    Decided(LocaleFormat),
}

impl FastPath {
    pub fn from_inference(
        inference: &InferenceState,
        inferred: InferredType,
        constraints: &ColumnConstraints,
        parser: ValueParser,
    ) -> Self {
        use ColumnType::{Text, Time, Timestamp, TimestampTz};
        let (locale_format, options) = (inferred.locale_format, parser.options);
        let date_order = match options.date_format.is_some() || options.timestamp_format.is_some() {
            true => DateOrderPolicy::Configured,
            false if inference.is_locale_undecided() && inference.is_locale_dependent => {
                DateOrderPolicy::Ambiguous(locale_format)
            }
            false if inference.is_locale_undecided() => DateOrderPolicy::Undecided,
            false => DateOrderPolicy::Decided(locale_format),
        };
        let is_separator_known = !inference.is_locale_undecided() || options.decimal_comma.is_some();
        let digits = if let ValueType::Number(digits) = inference.get_value_type(locale_format) {
            digits
        } else {
            NumberStats::default()
        };
        let max_integer_digits = match digits {
            NumberStats { has_long_integer: false, is_floating: true, .. } => LONG_INTEGER_DIGITS - 1,
            NumberStats { exceeds_i64: true, .. } => u16::MAX,
            _ => DECIMAL64_DIGITS.into(),
        };
        let bounds = NumberBounds {
            decimal_separator: if is_separator_known {
                parser.get_decimal_separator(locale_format)
            } else {
                UNKNOWN_SEPARATOR
            },
            integer_digits: digits.integer_digits.min(max_integer_digits),
            fraction_digits: digits.scale,
            checks_precision: constraints.is_inferred() && !digits.exceeds_f64_precision,
        };
        let build_decimal64 = |scale: u8| {
            let limit =
                POWERS_OF_TEN[usize::from(digits.integer_digits + u16::from(scale))].min(i64::MAX.into()) as u64;
            Self::Decimal64 { bounds, scale, limit }
        };
        let has_lower_precision = |nanos| match inferred.column_type {
            Some(Time(fraction_digits) | Timestamp(fraction_digits) | TimestampTz(fraction_digits)) => {
                fraction_digits < if nanos { 9 } else { 6 }
            }
            _ => false,
        };
        match (inferred.physical_type, inferred.column_type) {
            _ if inferred.text_fallback == Some(TextFallback::QuotedNumbers) => Self::Quoted(bounds),
            _ if inferred.text_fallback.is_some() => Self::None,
            (PhysicalType::Null, _) => Self::None,
            (PhysicalType::Text, Some(Text(Some(length)))) => Self::Text { max_bytes: length as usize },
            (PhysicalType::Text, _) => Self::Text { max_bytes: usize::MAX },
            (PhysicalType::Json, _) => Self::Json,
            (PhysicalType::Boolean, _) => Self::Boolean,
            (PhysicalType::Integer, _) => build_decimal64(0),
            (PhysicalType::Decimal64 { scale: 3 }, _)
                if !is_separator_known
                    && inference.is_locale_dependent
                    && digits.integer_digits <= 3
                    && locale_format == LocaleFormat::BOTH[0] =>
            {
                Self::Ambiguous { limit: POWERS_OF_TEN[usize::from(digits.integer_digits) + 3] as u64 }
            }
            (PhysicalType::Decimal64 { scale }, _) => build_decimal64(scale),
            (PhysicalType::Decimal128 { scale }, _) => Self::Decimal128 { bounds, scale },
            (PhysicalType::Double, _) => Self::Float(bounds),
            (PhysicalType::Date, _) => Self::Date(date_order),
            (PhysicalType::Time { nanos } | PhysicalType::Timestamp { nanos, .. }, _) if has_lower_precision(nanos) => {
                Self::None
            }
            (PhysicalType::Time { nanos }, _) => Self::Time { date_order, nanos },
            (PhysicalType::Timestamp { zoned, nanos }, _) => Self::Timestamp { date_order, zoned, nanos },
            (PhysicalType::TimestampText, Some(column_type @ (Timestamp(precision) | TimestampTz(precision)))) => {
                let resolution_nanos = 10u32.pow((ColumnType::NANOS - precision).into());
                Self::TimestampText { date_order, zoned: matches!(column_type, TimestampTz(_)), resolution_nanos }
            }
            (PhysicalType::TimestampText, _) => Self::None,
        }
    }

    /// Appends `cell` to `values`. Returns `None`, and appends nothing, if `cell` needs the full parser or inference.
    #[inline(always)]
    pub fn try_push(&self, cell: Cell, values: &mut Values) -> Option<()> {
        match (*self, cell) {
            (
                Self::Text { max_bytes },
                Cell::Untyped(text) | Cell::String(text) | Cell::Text(text) | Cell::Number(text),
            ) if text.len() <= max_bytes => values.push_text(text),
            (Self::Json, Cell::Json(text)) => values.push_text(text),
            (Self::Decimal64 { bounds, scale, limit }, _) => {
                let decimal @ SmallDecimal { is_negative, magnitude, fraction_digits } = bounds.parse_cell(cell)?;
                let missing_digits =
                    (fraction_digits <= bounds.fraction_digits.into()).then(|| usize::from(scale) - fraction_digits)?;
                let scaled = magnitude.checked_mul(POWERS_OF_TEN[missing_digits] as u64);
                let scaled = scaled.filter(|&scaled| scaled < limit)? as i64;
                if bounds.checks_precision && !decimal.round_trips_through_f64() {
                    return None;
                }
                values.push_bytes(select_unpredictable(is_negative, -scaled, scaled).to_le_bytes());
            }
            (Self::Ambiguous { limit }, Cell::Untyped(text)) => push_ambiguous_number(text, limit, values)?,
            (Self::Decimal128 { bounds, scale }, _) => {
                values.push_bytes(bounds.parse_decimal128(cell, scale)?.to_be_bytes())
            }
            (Self::Float(_), Cell::Value(Value::Float(float))) => values.push_bytes(float.to_le_bytes()),
            (Self::Float(bounds), _) => values.push_bytes(bounds.parse_float(cell)?.to_le_bytes()),
            (Self::Quoted(bounds), Cell::String(text)) => {
                bounds.contains_quoted_number(text).then(|| values.push_text(text))?
            }
            (Self::Boolean, Cell::Untyped(text)) => values.push_bytes([u8::from(parse_boolean(text)?)]),
            (Self::Boolean, Cell::Value(Value::Boolean(boolean))) => values.push_bytes([u8::from(boolean)]),
            (Self::Date(_), Cell::Untyped(text) | Cell::String(text)) if let Some(days) = parse_iso_date(text) => {
                push_date(days, values)?;
            }
            (Self::Date(date_order), _) => {
                let Value::Date(days) = date_order.parse_cell(cell)? else { return None };
                push_date(days, values)?;
            }
            (Self::Time { date_order, nanos }, _) => {
                let Value::Time(time) = date_order.parse_cell(cell)? else { return None };
                values
                    .push_bytes(if nanos { time } else { (time % 1_000 == 0).then_some(time / 1_000)? }.to_le_bytes());
            }
            (Self::Timestamp { zoned, nanos, .. }, Cell::Untyped(text) | Cell::String(text))
                if let Some(time) = parse_iso_timestamp(text) =>
            {
                push_timestamp(time, zoned, nanos, values)?;
            }
            (Self::Timestamp { date_order, zoned, nanos }, _) => {
                let Value::Timestamp(time) = date_order.parse_cell(cell)? else { return None };
                push_timestamp(time, zoned, nanos, values)?;
            }
            (Self::TimestampText { date_order, zoned, resolution_nanos }, _) => {
                push_timestamp_text(cell, date_order, zoned, resolution_nanos, values)?;
            }
            (Self::Ignore, _) => {}
            _ => return None,
        }
        Some(())
    }
}

impl DateOrderPolicy {
    #[inline(always)]
    fn parse_cell(self, cell: Cell) -> Option<Value> {
        match (cell, self) {
            (Cell::Value(value), _) => Some(value),
            (Cell::Untyped(text) | Cell::String(text), Self::Undecided) if !temporal::has_date_order(text) => {
                temporal::parse_temporal(text, false, false)
            }
            (Cell::Untyped(text) | Cell::String(text), Self::Ambiguous(locale_format)) => {
                let day_first = locale_format == LocaleFormat::CommaAndDayFirst;
                temporal::parse_temporal(text, !day_first, false)
                    .and_then(|_| temporal::parse_temporal(text, day_first, false))
            }
            (Cell::Untyped(text) | Cell::String(text), Self::Decided(locale_format)) => {
                temporal::parse_temporal(text, locale_format == LocaleFormat::CommaAndDayFirst, false)
            }
            _ => None,
        }
    }
}

#[inline(never)]
fn push_ambiguous_number(text: &[u8], limit: u64, values: &mut Values) -> Option<()> {
    let SmallDecimal { is_negative, magnitude, fraction_digits } = fast_decimal::parse_small_decimal(text, b'.')?;
    let magnitude = (fraction_digits == 3 && (1_000..limit).contains(&magnitude)).then_some(magnitude as i64)?;
    values.push_bytes(select_unpredictable(is_negative, -magnitude, magnitude).to_le_bytes());
    Some(())
}

#[inline(always)]
fn push_date(days: i32, values: &mut Values) -> Option<()> {
    SAFE_DAYS.contains(&days).then(|| values.push_bytes(days.to_le_bytes()))
}

#[inline(always)]
fn push_timestamp(time: Timestamp, zoned: bool, nanos: bool, values: &mut Values) -> Option<()> {
    let ticks = time.to_ticks(nanos).filter(|_| time.zoned == zoned && SAFE_SECS.contains(&time.secs))?;
    values.push_bytes(ticks.to_le_bytes());
    Some(())
}

#[inline(never)]
fn push_timestamp_text(
    cell: Cell,
    date_order: DateOrderPolicy,
    zoned: bool,
    resolution_nanos: u32,
    values: &mut Values,
) -> Option<()> {
    let time = match cell {
        Cell::Untyped(text) | Cell::String(text) if let Some(time) = parse_iso_timestamp(text) => time,
        _ if let Some(Value::Timestamp(time)) = date_order.parse_cell(cell) => time,
        _ => return None,
    };
    let fits = time.zoned == zoned && time.nanos.is_multiple_of(resolution_nanos) && SAFE_SECS.contains(&time.secs);
    fits.then(|| values.push_with_writer(|out| iso8601::write_timestamp(time, out)))
}
