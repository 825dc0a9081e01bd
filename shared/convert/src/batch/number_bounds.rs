//! Parses numbers on the fast path, and checks that they would not widen their column.

use crate::schema::parse_canonical_number;
use crate::value::fast_decimal::{self, SmallDecimal};
use crate::value::number::POWERS_OF_TEN;
use crate::value::{Cell, Number, Value};

/// The digit counts of the numbers that a column has had so far.
#[derive(Clone, Copy)]
pub struct NumberBounds {
    /// The decimal separator of untyped cells.
    pub decimal_separator: u8,
    pub integer_digits: u16,
    pub fraction_digits: u16,
    /// Whether a number that does not round-trip through `f64` would change the inference state.
    pub checks_precision: bool,
}

impl NumberBounds {
    #[inline(always)]
    pub fn parse_cell(self, cell: Cell) -> Option<SmallDecimal> {
        match cell {
            Cell::Untyped(text) => fast_decimal::parse_small_decimal(text, self.decimal_separator),
            Cell::Number(text) => fast_decimal::parse_small_decimal(text, b'.'),
            Cell::Value(Value::Number(number)) => SmallDecimal::from_number(number),
            _ => None,
        }
    }

    /// Returns whether `magnitude / 10^scale` is within both `integer_digits` and `fraction_digits`.
    #[inline(always)]
    fn contains_number(self, magnitude: u128, scale: i32) -> bool {
        let limit = usize::try_from(i32::from(self.integer_digits) + scale).map(|digits| POWERS_OF_TEN.get(digits));
        scale <= self.fraction_digits.into()
            && limit.is_ok_and(|limit| limit.is_none_or(|&limit| magnitude < limit as u128))
    }

    #[inline(never)]
    pub fn contains_quoted_number(self, text: &[u8]) -> bool {
        parse_canonical_number(text).is_some_and(|decimal| {
            self.contains_number(decimal.magnitude.into(), decimal.fraction_digits as i32)
                && (!self.checks_precision || decimal.round_trips_through_f64())
        })
    }

    /// Returns the parsed number in `cell` if it is within the bounds. Handles numbers that exceed a [`SmallDecimal`]
    /// or have an exponent.
    fn get_large_number(self, cell: Cell) -> Option<Number> {
        let Cell::Value(Value::Number(number)) = cell else { return None };
        self.contains_number(number.mantissa.unsigned_abs(), number.scale.into()).then_some(number)
    }

    #[inline(never)]
    pub fn parse_decimal128(self, cell: Cell, scale: u8) -> Option<i128> {
        let Some(decimal @ SmallDecimal { magnitude, fraction_digits, .. }) = self.parse_cell(cell) else {
            return self
                .get_large_number(cell)
                .filter(|number| !self.checks_precision || number.round_trips_through_f64())?
                .rescale_mantissa(scale);
        };
        let is_within_bounds = self.contains_number(magnitude.into(), fraction_digits as i32);
        (is_within_bounds && (!self.checks_precision || decimal.round_trips_through_f64()))
            .then(|| Number::from(decimal).mantissa * POWERS_OF_TEN[usize::from(scale) - fraction_digits])
    }

    #[inline(never)]
    pub fn parse_float(self, cell: Cell) -> Option<f64> {
        let Some(decimal) = self.parse_cell(cell) else { return self.get_large_number(cell)?.to_exact_float() };
        if self.contains_number(decimal.magnitude.into(), decimal.fraction_digits as i32) {
            decimal.to_exact_float()
        } else {
            None
        }
    }
}
