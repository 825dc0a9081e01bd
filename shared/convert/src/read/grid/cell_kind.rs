//! Coarse cell types, which distinguish names and labels from values. They never determine a column's type.

use crate::value::{Value, guess_value, number};

const NULL_MARKERS: [&str; 9] = ["n/a", "na", "n.a.", "null", "none", "nan", "nil", "\\n", "#name?"];
/// Longer text is not treated as an identifier.
const MAX_PATTERN_BYTES: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellKind {
    Blank,
    /// `N/A`, `-` or a spreadsheet error, which a column of any type may contain.
    NullMarker,
    Text,
    Boolean,
    /// Includes codes such as `00513` and amounts such as `$5`.
    Number,
    Date,
    Time,
    /// An e-mail address or a URL.
    EmailOrUrl,
    /// An identifier such as `A-1001`, with a hash of its sequence of character classes.
    Pattern(u32),
}

impl CellKind {
    pub fn is_value(self) -> bool {
        !matches!(self, Self::Blank | Self::NullMarker | Self::Text)
    }
}

pub fn classify_cell(cell: &str) -> CellKind {
    let cell = cell.trim();
    if cell.is_empty() {
        return CellKind::Blank;
    }
    let is_spreadsheet_error = cell.starts_with('#') && (cell.ends_with('!') || cell == "#N/A");
    if is_spreadsheet_error
        || NULL_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(cell))
        || cell.chars().all(|character| "-*?.".contains(character))
    {
        return CellKind::NullMarker;
    }
    let digit_count = cell.bytes().filter(u8::is_ascii_digit).count();
    let has_space = cell.contains(' ');
    match (digit_count > 0 || cell.len() <= "false".len()).then(|| guess_value(cell.as_bytes())).flatten() {
        Some(Value::Boolean(_)) => CellKind::Boolean,
        Some(Value::Number(_) | Value::Float(_)) => CellKind::Number,
        Some(Value::Time(_)) => CellKind::Time,
        Some(_) => CellKind::Date,
        None if !has_space && is_email_or_url(cell) => CellKind::EmailOrUrl,
        None if digit_count == 0 || cell.len() > MAX_PATTERN_BYTES => CellKind::Text,
        None if DECIMAL_SEPARATORS.into_iter().any(|separator| parse_amount(cell, separator).is_some()) => {
            CellKind::Number
        }
        None if !cell.contains(char::is_alphabetic) || (digit_count >= 3 && !has_space) => {
            CellKind::Pattern(hash_character_classes(cell))
        }
        None => CellKind::Text,
    }
}

fn is_email_or_url(cell: &str) -> bool {
    cell.contains("://") || cell.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.'))
}

/// Hashes the sequence of character classes. A run of letters and digits is one class, so all UUIDs have the same hash.
fn hash_character_classes(cell: &str) -> u32 {
    let mut classes: Vec<char> =
        cell.chars().map(|character| if character.is_alphanumeric() { 'a' } else { character }).collect();
    classes.dedup();
    classes.into_iter().fold(0, |hash: u32, class| hash.wrapping_mul(31).wrapping_add(class.into()))
}

pub const DECIMAL_SEPARATORS: [u8; 2] = [b'.', b','];

/// Returns the number in `cell` and the value of one unit in its last digit. Currency symbols are ignored, and
/// parentheses negate.
pub fn parse_amount(cell: &str, decimal_separator: u8) -> Option<(f64, f64)> {
    let digits = cell.trim_matches(|character| "$€£¥₹%() \u{a0}".contains(character));
    let (number, _) = number::parse_number(digits.as_bytes(), decimal_separator, true)?;
    let unit = 10f64.powi(-i32::from(number.scale));
    let sign = if cell.contains('(') { -1.0 } else { 1.0 };
    Some((sign * number.mantissa as f64 * unit, unit))
}

pub fn is_year(cell: &str) -> bool {
    cell.trim().parse().is_ok_and(|year| (1800..2200).contains(&year))
}
