//! The row count and the column sums of one file, for comparison with its trailer.

use crate::value::number::{self, Number};

/// The decimal separators. A column is summed with each, since inference may determine it only at the end of the load.
const SEPARATORS: [u8; 2] = *b".,";

#[derive(Debug, Default)]
pub struct ControlTotals {
    /// Includes invalid rows.
    pub row_count: u64,
    /// The name and the sum of each summed column that the load has.
    sums: Vec<(String, ColumnSum)>,
}

impl ControlTotals {
    pub fn get_sum(&self, column: &str) -> Option<&ColumnSum> {
        self.sums.iter().find(|(name, _)| name == column).map(|(_, sum)| sum)
    }

    pub fn add_sum(&mut self, column: &str, addend: ColumnSum) {
        match self.sums.iter_mut().find(|(name, _)| name == column) {
            Some((_, ColumnSum(partial_sums))) => {
                for (partial_sum, other) in partial_sums.iter_mut().zip(addend.0) {
                    partial_sum.unparsed_count += other.unparsed_count;
                    partial_sum.total = partial_sum.total.zip(other.total).and_then(add_numbers);
                }
            }
            None => self.sums.push((column.to_owned(), addend)),
        }
    }
}

/// The sum under each of `SEPARATORS`.
#[derive(Debug)]
pub struct ColumnSum([PartialSum; 2]);

#[derive(Clone, Copy, Debug)]
struct PartialSum {
    /// `None` if it overflowed.
    total: Option<Number>,
    unparsed_count: u64,
}

impl ColumnSum {
    pub fn from_strings<'a>(strings: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut partial_sums = [PartialSum { total: Some(Number { mantissa: 0, scale: 0 }), unparsed_count: 0 }; 2];
        for text in strings.map(<[u8]>::trim_ascii).filter(|text| !text.is_empty()) {
            for (partial_sum, number) in partial_sums.iter_mut().zip(parse_amount(text)) {
                match number {
                    Some(number) => {
                        partial_sum.total = partial_sum.total.and_then(|total| add_numbers((total, number)))
                    }
                    None => partial_sum.unparsed_count += 1,
                }
            }
        }
        Self(partial_sums)
    }

    /// Returns the sum under each decimal separator with which the most values parse.
    pub fn iter_totals(&self) -> impl Iterator<Item = Number> {
        let min_count = self.0[0].unparsed_count.min(self.0[1].unparsed_count);
        self.0.into_iter().filter(move |sum| sum.unparsed_count == min_count).filter_map(|sum| sum.total)
    }
}

/// Returns the value of `text` under each decimal separator, as a column that is declared as a number parses it.
pub fn parse_amount(text: &[u8]) -> [Option<Number>; 2] {
    let is_plain = text.iter().all(|byte| byte.is_ascii_digit() || SEPARATORS.contains(byte));
    let parse_accounting = |separator| (!is_plain).then(|| number::parse_accounting(text, separator))?;
    SEPARATORS
        .map(|separator| Some(number::parse_number(text, separator, true).or_else(|| parse_accounting(separator))?.0))
}

fn add_numbers((left, right): (Number, Number)) -> Option<Number> {
    let scale = u8::try_from(left.scale.max(right.scale).max(0)).ok()?;
    let mantissa = left.rescale_mantissa(scale)?.checked_add(right.rescale_mantissa(scale)?)?;
    Some(Number { mantissa, scale: scale.into() })
}
