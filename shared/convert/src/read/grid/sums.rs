//! Column sums, which verify that a row contains totals.

use super::cell_kind::{DECIMAL_SEPARATORS, parse_amount};

/// The maximum difference between a total and the sum of rounded values, as a fraction of the total.
const MAX_ROUNDING_FRACTION: f64 = 1e-4;
/// The tolerance for floating-point addition error, as a fraction of the sum of the magnitudes.
const FLOAT_ERROR_FRACTION: f64 = 1e-12;

#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    magnitude: f64,
    addend_count: u64,
}

/// The sum of each column under each decimal separator.
#[derive(Clone, Default)]
pub struct ColumnSums(Vec<[Sum; 2]>);

impl ColumnSums {
    pub fn add_row(&mut self, row: &[String]) {
        self.0.resize(self.0.len().max(row.len()), Default::default());
        for (sums, cell) in self.0.iter_mut().zip(row) {
            for (sum, separator) in sums.iter_mut().zip(DECIMAL_SEPARATORS) {
                if let Some((value, _)) = parse_amount(cell, separator) {
                    sum.total += value;
                    sum.magnitude += value.abs();
                    sum.addend_count += 1;
                }
            }
        }
    }

    pub fn add_sums(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), Default::default());
        for (sum, addend) in self.0.iter_mut().flatten().zip(other.0.iter().flatten()) {
            sum.total += addend.total;
            sum.magnitude += addend.magnitude;
            sum.addend_count += addend.addend_count;
        }
    }

    /// Returns `true` if `predicate` holds for the value of `cell` and the sum of column `index`, under either decimal
    /// separator.
    fn compare_with_sum(&self, index: usize, cell: &str, predicate: impl Fn(f64, f64, Sum) -> bool) -> bool {
        let sums = self.0.get(index).copied().unwrap_or_default();
        let mut interpretations = sums.into_iter().zip(DECIMAL_SEPARATORS);
        interpretations.any(|(sum, separator)| {
            parse_amount(cell, separator).is_some_and(|(value, unit)| predicate(value, unit, sum))
        })
    }

    /// Returns `true` if `cell` is the sum of column `index`, within the rounding error of its addends.
    pub fn is_sum(&self, index: usize, cell: &str) -> bool {
        self.compare_with_sum(index, cell, |value, unit, sum| {
            let rounding = (unit * sum.addend_count as f64 / 2.0).min(value.abs() * MAX_ROUNDING_FRACTION);
            (value - sum.total).abs() <= rounding + sum.magnitude * FLOAT_ERROR_FRACTION
        })
    }

    /// Returns `true` if `cell` is large enough to be the total of these rows and any preceding rows.
    pub fn is_at_least_sum(&self, index: usize, cell: &str) -> bool {
        self.compare_with_sum(index, cell, |value, _, sum| {
            sum.total > 0.0 && value >= sum.total * (1.0 - MAX_ROUNDING_FRACTION)
        })
    }
}
