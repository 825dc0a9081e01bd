//! The type lattice: the narrowest type that represents a set of values exactly.

use crate::column_type::{ColumnType, MAX_DECIMAL_DIGITS};

/// An inferred decimal column gets the first of these scales that is sufficient, so that it rarely needs widening.
pub const PREFERRED_SCALES: [u16; 3] = [9, 18, 24];

/// A type with the statistics of its values. `Empty` is the bottom of the lattice, and `Json` is the top.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ValueType {
    #[default]
    Empty,
    Boolean,
    Number(NumberStats),
    /// `exceeds_nanos_range` is set if some value is outside `NANOSECOND_DAYS`.
    Date {
        exceeds_nanos_range: bool,
    },
    Time {
        fraction_digits: u8,
    },
    Timestamp {
        zoned: bool,
        fraction_digits: u8,
        exceeds_nanos_range: bool,
        /// Some value has a UTC offset other than zero.
        has_offset: bool,
    },
    Text,
    Json,
}

/// The maximum digit counts of a set of numbers, and the features that determine their column type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NumberStats {
    pub integer_digits: u16,
    pub scale: u16,
    /// Some value is a float, or has an exponent.
    pub is_floating: bool,
    /// Some value does not round-trip through `f64`.
    pub exceeds_f64_precision: bool,
    /// Some value does not fit `i64`.
    pub exceeds_i64: bool,
    /// Some value has thousands separators.
    pub is_grouped: bool,
    /// Some value has thousands separators, and cannot be a list, a phone number or an IP address.
    pub is_amount: bool,
    /// Some value is a long integer that a spreadsheet truncated, like `4.00638E+12`.
    pub is_truncated: bool,
    /// Some value has `LONG_INTEGER_DIGITS` integer digits or more, and no exponent.
    pub has_long_integer: bool,
}

impl NumberStats {
    #[inline]
    pub fn fits_decimal(self, precision: u8, scale: u16) -> bool {
        self.scale <= scale
            && scale < MAX_DECIMAL_DIGITS.into()
            && self.integer_digits.saturating_add(scale) <= precision.into()
    }

    /// Returns the column type for these numbers. A decimal outside `PREFERRED_SCALES` has few spare digits for later
    /// values, so it is chosen only if a double would change some value.
    fn infer_type(self) -> ColumnType {
        let preferred_scales: &[u16] = if self.scale > 0 { &PREFERRED_SCALES } else { &[0] };
        match preferred_scales.iter().find(|&&scale| self.fits_decimal(MAX_DECIMAL_DIGITS, scale)) {
            _ if self.is_floating && !self.exceeds_f64_precision => ColumnType::Float,
            Some(0) if !self.exceeds_i64 => ColumnType::Integer,
            Some(&scale) => ColumnType::from_decimal_scale(scale as u8),
            None if self.exceeds_f64_precision => ColumnType::from_decimal_scale(self.scale as u8),
            None => ColumnType::Float,
        }
    }
}

impl ValueType {
    /// Returns the narrowest type that represents the values of both types.
    #[inline]
    pub fn join_type(self, other: Self) -> Self {
        use ValueType::*;
        let joined = match (self, other) {
            (Empty, value_type) | (value_type, Empty) => value_type,
            (Json, _) | (_, Json) => Json,
            (Boolean, Boolean) => Boolean,
            (Number(left), Number(right)) => Number(NumberStats {
                integer_digits: left.integer_digits.max(right.integer_digits),
                scale: left.scale.max(right.scale),
                is_floating: left.is_floating | right.is_floating,
                exceeds_f64_precision: left.exceeds_f64_precision | right.exceeds_f64_precision,
                exceeds_i64: left.exceeds_i64 | right.exceeds_i64,
                is_grouped: left.is_grouped | right.is_grouped,
                is_amount: left.is_amount | right.is_amount,
                is_truncated: left.is_truncated | right.is_truncated,
                has_long_integer: left.has_long_integer | right.has_long_integer,
            }),
            (Date { exceeds_nanos_range: left }, Date { exceeds_nanos_range: right }) => {
                Date { exceeds_nanos_range: left | right }
            }
            (Time { fraction_digits: left }, Time { fraction_digits: right }) => {
                Time { fraction_digits: left.max(right) }
            }
            (
                Date { exceeds_nanos_range: left },
                Timestamp { zoned: false, fraction_digits, exceeds_nanos_range: right, .. },
            )
            | (
                Timestamp { zoned: false, fraction_digits, exceeds_nanos_range: right, .. },
                Date { exceeds_nanos_range: left },
            ) => Timestamp { zoned: false, fraction_digits, exceeds_nanos_range: left | right, has_offset: false },
            (
                Timestamp { zoned, fraction_digits, exceeds_nanos_range, has_offset: left },
                Timestamp {
                    zoned: other_zoned,
                    fraction_digits: other_digits,
                    exceeds_nanos_range: other_exceeds_range,
                    has_offset: right,
                },
            ) if zoned == other_zoned => Timestamp {
                zoned,
                fraction_digits: fraction_digits.max(other_digits),
                exceeds_nanos_range: exceeds_nanos_range | other_exceeds_range,
                has_offset: left | right,
            },
            _ => Text,
        };
        match joined {
            Number(digits)
                if digits.exceeds_f64_precision && !digits.fits_decimal(MAX_DECIMAL_DIGITS, digits.scale) =>
            {
                Text
            }
            value_type => value_type,
        }
    }

    #[inline]
    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Json)
    }

    /// Returns the type of a new column for these values, or `None` if there are no values.
    #[inline]
    pub fn to_column_type(self) -> Option<ColumnType> {
        Some(match self {
            Self::Empty => return None,
            Self::Boolean => ColumnType::Boolean,
            Self::Number(digits) => digits.infer_type(),
            Self::Date { .. } => ColumnType::Date,
            Self::Time { .. } => ColumnType::Time(ColumnType::NANOS),
            Self::Timestamp { zoned: false, .. } => ColumnType::Timestamp(ColumnType::NANOS),
            Self::Timestamp { zoned: true, .. } => ColumnType::TimestampTz(ColumnType::NANOS),
            Self::Text => ColumnType::TEXT,
            Self::Json => ColumnType::Json,
        })
    }

    /// Returns whether `column_type` represents every value of this type exactly.
    #[inline]
    pub fn fits_type(self, column_type: ColumnType) -> bool {
        use ColumnType::*;
        match (column_type, self) {
            (Text(_) | Json, _) | (Boolean, Self::Boolean) | (Date | Timestamp(_), Self::Date { .. }) => true,
            (Integer, Self::Number(digits)) => digits.scale == 0 && !digits.exceeds_i64,
            (Decimal { precision, scale }, Self::Number(digits)) => digits.fits_decimal(precision, scale.into()),
            (Float, Self::Number(digits)) => !digits.exceeds_f64_precision,
            (Time(precision), Self::Time { fraction_digits })
            | (Timestamp(precision), Self::Timestamp { zoned: false, fraction_digits, .. })
            | (TimestampTz(precision), Self::Timestamp { zoned: true, fraction_digits, .. }) => {
                fraction_digits <= precision
            }
            _ => false,
        }
    }
}
