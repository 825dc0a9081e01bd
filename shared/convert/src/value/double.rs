//! Tests whether an exact number round-trips through `f64`.

use super::fast_decimal::SmallDecimal;
use super::number::{Number, POWERS_OF_TEN, parse_number};

/// Any decimal with at most this many significant digits, and an exponent below `SAFE_EXPONENT`, round-trips.
const SAFE_DIGITS: usize = 15;
const SAFE_EXPONENT: u16 = 290;
/// The shortest representation of a double has at most this many digits.
const MAX_DOUBLE_DIGITS: usize = 17;
const FRACTION_MASK: u64 = (1 << 52) - 1;

/// The first 23 are exact as doubles. For all 25, the values that [`convert_by_arithmetic`] compares fit 63 bits.
const FLOAT_POWERS_OF_TEN: [f64; 25] = {
    let (mut powers, mut exponent) = ([1.0; 25], 0);
    while exponent < powers.len() {
        powers[exponent] = POWERS_OF_TEN[exponent] as f64;
        exponent += 1;
    }
    powers
};

impl SmallDecimal {
    #[inline(always)]
    pub fn round_trips_through_f64(self) -> bool {
        self.is_short() || self.to_exact_float().is_some()
    }

    #[inline(always)]
    pub fn to_exact_float(self) -> Option<f64> {
        let float = match self.fraction_digits {
            // Both are exact as doubles, so the one division rounds correctly.
            ..=22 if self.is_short() => self.magnitude as i64 as f64 / FLOAT_POWERS_OF_TEN[self.fraction_digits],
            _ => match convert_by_arithmetic(self.magnitude, self.fraction_digits) {
                Some(result) => result?,
                None => return Number::from(self).convert_by_formatting(),
            },
        };
        Some(f64::from_bits(float.to_bits() | u64::from(self.is_negative & (self.magnitude != 0)) << 63))
    }

    #[inline(always)]
    fn is_short(self) -> bool {
        self.magnitude < POWERS_OF_TEN[SAFE_DIGITS] as u64 && self.fraction_digits < SAFE_EXPONENT.into()
    }
}

impl Number {
    /// Returns the shortest decimal that parses back to `float`, or `None` if `float` is not finite.
    pub fn from_float(float: f64) -> Option<Self> {
        parse_number(zmij::Buffer::new().format(float).as_bytes(), b'.', true)
            .map(|(number, _)| number.trim_fraction_zeros())
    }

    /// Returns whether some double formats as this number.
    #[inline(always)]
    pub fn round_trips_through_f64(self) -> bool {
        self.is_short() || self.to_exact_float().is_some()
    }

    /// Returns the double that formats as this number, or `None` if there is none.
    #[inline(never)]
    pub fn to_exact_float(self) -> Option<f64> {
        SmallDecimal::from_number(self).map_or_else(|| self.convert_by_formatting(), SmallDecimal::to_exact_float)
    }

    #[inline(always)]
    fn is_short(self) -> bool {
        self.mantissa.unsigned_abs() < POWERS_OF_TEN[SAFE_DIGITS] as u128 && self.scale.unsigned_abs() < SAFE_EXPONENT
    }

    #[inline(never)]
    fn convert_by_formatting(self) -> Option<f64> {
        let (mut mantissa, mut exponent) = (itoa::Buffer::new(), itoa::Buffer::new());
        let float: f64 = [mantissa.format(self.mantissa), "e", exponent.format(-self.scale)].concat().parse().ok()?;
        let significant = |number: Self| number.trim_zeros(i16::MIN);
        (self.is_short() || Self::from_float(float).map(significant) == Some(significant(self))).then_some(float)
    }
}

/// Computes the result of [`Number::convert_by_formatting`] ten times as fast, for numbers of 16 or 17 digits. Returns
/// `None` for other numbers and at rounding boundaries.
///
/// A double formats as the shortest decimal that is nearer to it than to any other double, and among those as the
/// nearest. Scaled by a power of two, the decimal, the double and the gap between doubles are all integers.
#[inline(always)]
fn convert_by_arithmetic(magnitude: u64, scale: usize) -> Option<Option<f64>> {
    let last_digit = (magnitude % 10) as i64;
    if last_digit == 0 || magnitude >= POWERS_OF_TEN[MAX_DOUBLE_DIGITS] as u64 {
        return None;
    }
    let estimate = (magnitude as i64 as f64 / FLOAT_POWERS_OF_TEN.get(scale)?).to_bits();
    // The gap changes at a power of two.
    let fraction = Some(estimate & FRACTION_MASK).filter(|fraction| (2..FRACTION_MASK - 1).contains(fraction))?;
    let shift = u32::try_from(1075 - (estimate >> 52) as i32 - scale as i32).ok().filter(|&shift| shift < 59)?;
    let (unit, gap) = (1i64 << shift, (POWERS_OF_TEN[scale] >> scale) as i64);
    // The estimate is within two gaps, so the bits that overflow are equal on both sides.
    let excess = (magnitude << shift).wrapping_sub((fraction | 1 << 52).wrapping_mul(gap as u64)) as i64;
    let step = i64::from(2 * excess > gap) - i64::from(2 * excess < -gap);
    let excess = excess - step * gap;
    if 2 * excess.abs() > gap || 2 * excess.abs() == unit {
        return None;
    }
    let to_shorter = (last_digit * unit - excess).min((10 - last_digit) * unit + excess);
    let is_printed = (2 * excess.abs() < unit) & (2 * to_shorter > gap);
    Some(is_printed.then(|| f64::from_bits(estimate.wrapping_add_signed(step))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_trips_only_shortest_representations() {
        let round_trips = |text: &str| parse_number(text.as_bytes(), b'.', true).unwrap().0.round_trips_through_f64();
        assert!(["0.30000000000000004", "1e300", "5e-324", "100000000000000000000"].into_iter().all(round_trips));
        assert!(!["12345678901234567.89", "9007199254740993", "1e400", "1e-400"].into_iter().any(round_trips));
    }

    #[test]
    fn converts_equally_by_arithmetic_and_formatting() {
        let (mut random, mut result_counts) = (fastrand::Rng::with_seed(1), [0; 2]);
        for _ in 0..100_000 {
            // Clearing the low bits produces ties, and values at powers of two.
            let bits = (random.f64() * 10f64.powi(random.i32(-16..19))).to_bits()
                & u64::MAX << [0, 0, 30, 50][random.usize(..4)];
            let printed = Number::from_float(f64::from_bits(bits.saturating_add_signed(random.i64(-2..3)))).unwrap();
            let number = match random.u8(..4) {
                0 => Number { mantissa: printed.mantissa + random.i128(-9..10), ..printed },
                1 => Number { mantissa: printed.mantissa * 10 + random.i128(-9..10), scale: printed.scale + 1 },
                2 => Number { mantissa: -printed.mantissa / 10, scale: printed.scale - 1 },
                _ => printed,
            };
            let actual = number.to_exact_float();
            assert_eq!(actual, number.convert_by_formatting(), "{number:?}");
            result_counts[usize::from(actual.is_some())] += 1;
        }
        assert!(result_counts.iter().all(|&count| count > 10_000), "{result_counts:?}");
    }
}
