//! The representation of a column in the staged Parquet.

use snowchute_model::{ColumnType, ValueType};

/// The precision of a 64-bit decimal.
pub const DECIMAL64_DIGITS: u8 = 18;

/// A column's representation in the staged Parquet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PhysicalType {
    /// The column has only nulls so far. Its pages are valid for any type.
    Null,
    Boolean,
    Integer,
    /// A decimal in 64 bits.
    Decimal64 {
        scale: u8,
    },
    /// A decimal in 128 bits.
    Decimal128 {
        scale: u8,
    },
    Double,
    Date,
    /// Here and in `Timestamp`, the unit is nanoseconds if `nanos`, and otherwise microseconds.
    Time {
        nanos: bool,
    },
    Timestamp {
        zoned: bool,
        nanos: bool,
    },
    /// ISO 8601, for what Parquet's timestamps cannot hold: a UTC offset, or nanoseconds outside the years 1678 to
    /// 2261.
    TimestampText,
    Text,
    Json,
}

impl PhysicalType {
    /// Returns the smallest physical type that stores values of `value_type` for a column of `column_type`.
    pub fn from_value_type(value_type: ValueType, column_type: ColumnType) -> Self {
        let nanos = matches!(
            value_type,
            ValueType::Time { fraction_digits: 7.. } | ValueType::Timestamp { fraction_digits: 7.., .. }
        );
        let exceeds_int64 = matches!(
            value_type,
            ValueType::Timestamp { has_offset: true, .. }
                | ValueType::Timestamp { fraction_digits: 7.., exceeds_nanos_range: true, .. }
        );
        match column_type {
            ColumnType::Text(_) => Self::Text,
            ColumnType::Json => Self::Json,
            ColumnType::Boolean => Self::Boolean,
            ColumnType::Integer => Self::Integer,
            ColumnType::Decimal { precision: ..=DECIMAL64_DIGITS, scale } => Self::Decimal64 { scale },
            ColumnType::Decimal { scale, .. } => match value_type {
                ValueType::Number(digits) if digits.fits_decimal(DECIMAL64_DIGITS, digits.scale) => {
                    Self::Decimal64 { scale: digits.scale as u8 }
                }
                _ => Self::Decimal128 { scale },
            },
            ColumnType::Float => Self::Double,
            ColumnType::Date => Self::Date,
            ColumnType::Time(_) => Self::Time { nanos },
            ColumnType::Timestamp(_) | ColumnType::TimestampTz(_) if exceeds_int64 => Self::TimestampText,
            ColumnType::Timestamp(_) => Self::Timestamp { zoned: false, nanos },
            ColumnType::TimestampTz(_) => Self::Timestamp { zoned: true, nanos },
        }
    }
}
