//! Maps a parsed value to its position in the type lattice.

use snowchute_model::{NumberStats, ValueType};

use super::physical_type::DECIMAL64_DIGITS;
use crate::value::number::{LONG_INTEGER_DIGITS, NumberFormat};
use crate::value::timestamp::{DAY_SECS, count_fraction_digits};
use crate::value::{Number, Value};

/// The years 1 to 9999, which warehouses support, as days since 1970.
const SUPPORTED_DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;

/// The days since 1970 that a 64-bit count of nanoseconds can represent.
const NANOSECOND_DAYS: std::ops::RangeInclusive<i64> = -106_751..=106_750;

/// Returns the join of `current` and the type of `value`.
pub fn join_value(current: ValueType, value: Value, number_format: NumberFormat) -> ValueType {
    let is_known_inexact = matches!(current, ValueType::Number(NumberStats { exceeds_f64_precision: true, .. }));
    let check_date_range =
        |days: i64, value_type: ValueType| if SUPPORTED_DAYS.contains(&days) { value_type } else { ValueType::Text };
    current.join_type(match value {
        Value::Boolean(_) => ValueType::Boolean,
        Value::Number(number) => ValueType::Number(measure_number(number, number_format, is_known_inexact)),
        Value::Float(float) => {
            let not_finite = NumberStats { integer_digits: u16::MAX, exceeds_i64: true, ..NumberStats::default() };
            let digits =
                Number::from_float(float).map_or(not_finite, |number| measure_number(number, number_format, true));
            ValueType::Number(NumberStats {
                is_floating: true,
                exceeds_f64_precision: false,
                has_long_integer: false,
                ..digits
            })
        }
        Value::Date(days) => check_date_range(
            days.into(),
            ValueType::Date { exceeds_nanos_range: !NANOSECOND_DAYS.contains(&days.into()) },
        ),
        Value::Time(nanos) => {
            ValueType::Time { fraction_digits: count_fraction_digits((nanos % 1_000_000_000) as u32) }
        }
        Value::Timestamp(time) => {
            let (days, fraction_digits) =
                (time.to_local_secs().div_euclid(DAY_SECS), count_fraction_digits(time.nanos));
            let (exceeds_nanos_range, has_offset) = (!NANOSECOND_DAYS.contains(&days), time.offset_minutes != 0);
            check_date_range(
                days,
                ValueType::Timestamp { zoned: time.zoned, fraction_digits, exceeds_nanos_range, has_offset },
            )
        }
    })
}

fn measure_number(number: Number, number_format: NumberFormat, is_known_inexact: bool) -> NumberStats {
    let integer_digits = number.count_integer_digits();
    NumberStats {
        integer_digits,
        scale: number.scale.max(0) as u16,
        is_floating: number_format.has_exponent,
        exceeds_f64_precision: is_known_inexact || number_format.requires_decimal || !number.round_trips_through_f64(),
        exceeds_i64: integer_digits > DECIMAL64_DIGITS.into()
            && number.rescale_mantissa(0).is_none_or(|integer| i64::try_from(integer).is_err()),
        is_grouped: number_format.is_grouped,
        is_amount: number_format.is_amount,
        is_truncated: number_format.is_spreadsheet_form,
        has_long_integer: integer_digits >= LONG_INTEGER_DIGITS && !number_format.has_exponent,
    }
}
