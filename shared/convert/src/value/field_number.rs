//! Parses the numbers of a fixed-width field: zero padding, implied decimals, and signs before or after the digits.

use snowchute_model::{FixedWidthField, SignNotation};

use super::fast_decimal::parse_padded_integer;
use super::number::{Number, parse_number};

const UNSCALED_REASON: &str = "is not a number that `implied_scale` can apply to";
const SIGN_REASON: &str = "ends in a letter; if that is its sign, set the column's `sign` to \"overpunch\", \
    \"debit_negative\" or \"credit_negative\"";

#[derive(Debug, PartialEq)]
pub enum FieldNumber<'a> {
    Number(Number),
    /// Text for the general parser, which determines the decimal separator. Any sign is a leading `-`.
    Text(&'a [u8]),
    /// The predicate of a sentence whose subject is the value.
    Invalid(&'static str),
}

/// Parses `text`, which has no padding. `buffer` is scratch space.
#[inline(always)]
pub fn parse_field_number<'a>(text: &'a [u8], field: &FixedWidthField, buffer: &'a mut Vec<u8>) -> FieldNumber<'a> {
    let (is_negative, digits) = match text {
        [sign @ (b'+' | b'-'), digits @ ..] | [digits @ .., sign @ (b'+' | b'-')] => (*sign == b'-', digits),
        _ => (false, text),
    };
    match parse_padded_integer(digits).map(u64::cast_signed) {
        Some(magnitude) => {
            let mantissa = std::hint::select_unpredictable(is_negative, -magnitude, magnitude).into();
            FieldNumber::Number(Number { mantissa, scale: field.implied_scale.unwrap_or(0).into() })
        }
        None if field.implied_scale.is_none() && matches!(text, [b'1'..=b'9', .., b'0'..=b'9']) => {
            FieldNumber::Text(text)
        }
        None => parse_other_notation(text, field, buffer),
    }
}

#[inline(never)]
fn parse_other_notation<'a>(text: &'a [u8], field: &FixedWidthField, buffer: &'a mut Vec<u8>) -> FieldNumber<'a> {
    let (is_negative, magnitude, last_digit) = split_sign(text, field.sign);
    let magnitude = magnitude.trim_ascii();
    if matches!((magnitude, last_digit), ([], None) | ([b'+' | b'-', ..] | [.., b'+' | b'-'], _)) {
        return FieldNumber::Invalid("is not a number");
    }
    buffer.clear();
    buffer.extend(is_negative.then_some(b'-').iter().chain(magnitude).chain(&last_digit));
    let digits = &buffer[usize::from(is_negative)..];
    // After a leading zero, a dot cannot be a thousands separator.
    let has_decimal_point = field.implied_scale.is_some() || digits.starts_with(b"0");
    let is_plain = digits.iter().all(|&byte| byte.is_ascii_digit() || (byte == b'.' && has_decimal_point));
    match is_plain.then(|| parse_number(buffer, b'.', true)).flatten() {
        Some((number, _)) if digits.contains(&b'.') => FieldNumber::Number(number),
        Some((number, _)) => FieldNumber::Number(Number { scale: field.implied_scale.unwrap_or(0).into(), ..number }),
        None if field.sign.is_none() && has_letter_sign(text) => FieldNumber::Invalid(SIGN_REASON),
        None if field.implied_scale.is_some() => FieldNumber::Invalid(UNSCALED_REASON),
        None => FieldNumber::Text(buffer),
    }
}

/// Returns whether `text` is negative, its characters other than the sign, and the digit that an overpunch includes.
fn split_sign(text: &[u8], notation: Option<SignNotation>) -> (bool, &[u8], Option<u8>) {
    use SignNotation::{CreditNegative, DebitNegative, Overpunch};
    match (text, notation) {
        ([sign @ (b'+' | b'-'), rest @ ..] | [rest @ .., sign @ (b'+' | b'-')], _) => (*sign == b'-', rest, None),
        ([b'(', rest @ .., b')'], _) => (true, rest, None),
        ([rest @ .., b'C', b'R'] | [rest @ .., b'C'], Some(DebitNegative | CreditNegative)) => {
            (notation == Some(CreditNegative), rest, None)
        }
        ([rest @ .., b'D', b'R' | b'B'] | [rest @ .., b'D'], Some(DebitNegative | CreditNegative)) => {
            (notation == Some(DebitNegative), rest, None)
        }
        ([rest @ .., sign @ (b'{' | b'}')], Some(Overpunch)) => (*sign == b'}', rest, Some(b'0')),
        ([rest @ .., last @ b'A'..=b'I'], Some(Overpunch)) => (false, rest, Some(last - b'A' + b'1')),
        ([rest @ .., last @ b'J'..=b'R'], Some(Overpunch)) => (true, rest, Some(last - b'J' + b'1')),
        // Micro Focus COBOL and GnuCOBOL write a negative digit in this range.
        ([rest @ .., last @ b'p'..=b'y'], Some(Overpunch)) => (true, rest, Some(last - b'p' + b'0')),
        _ => (false, text, None),
    }
}

fn has_letter_sign(text: &[u8]) -> bool {
    let is_number = |notation| {
        let rest = split_sign(text, Some(notation)).1;
        rest.len() < text.len()
            && text.last().is_some_and(|last| last.is_ascii_alphabetic() || b"{}".contains(last))
            && rest.iter().all(|byte| byte.is_ascii_digit() || b".,' ".contains(byte))
    };
    is_number(SignNotation::Overpunch) || is_number(SignNotation::DebitNegative)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Value;

    fn format_field(text: &str, implied_scale: Option<u8>, sign: Option<SignNotation>) -> String {
        let field = FixedWidthField { implied_scale, sign, ..FixedWidthField::default() };
        match parse_field_number(text.as_bytes(), &field, &mut Vec::new()) {
            FieldNumber::Number(number) => Value::Number(number).to_string(),
            FieldNumber::Text(text) => format!("text {}", text.escape_ascii()),
            FieldNumber::Invalid(reason) => (if reason == SIGN_REASON { "needs sign" } else { "invalid" }).to_owned(),
        }
    }

    #[test]
    fn parses_each_sign_notation() {
        use SignNotation::{CreditNegative, DebitNegative, Overpunch};
        let cases = [
            ("000012345", None, "123.45"),
            ("-00012345", None, "-123.45"),
            ("00012345-", None, "-123.45"),
            ("00012345+", None, "123.45"),
            ("-   12345", None, "-123.45"),
            ("(12345)", None, "-123.45"),
            ("00123.450", None, "123.450"),
            ("1234567890123456789012", None, "12345678901234567890.12"),
            ("1234E", Some(Overpunch), "123.45"),
            ("1234N", Some(Overpunch), "-123.45"),
            ("1234}", Some(Overpunch), "-123.40"),
            ("1234u", Some(Overpunch), "-123.45"),
            ("12345 DR", Some(DebitNegative), "-123.45"),
            ("12345CR", Some(DebitNegative), "123.45"),
            ("12345CR", Some(CreditNegative), "-123.45"),
            ("1234E", None, "needs sign"),
            ("12345CR", None, "needs sign"),
            ("-12345DR", Some(DebitNegative), "invalid"),
            ("-12345-", None, "invalid"),
            ("12,345", None, "invalid"),
            ("12 345", None, "invalid"),
            ("-", None, "invalid"),
        ];
        for (text, sign, expected) in cases {
            assert_eq!(format_field(text, Some(2), sign), expected, "{text}");
        }
    }

    #[test]
    fn leaves_ambiguous_separators_to_inference() {
        for (text, expected) in [("1.500", "text 1.500"), ("1.234,5-", "text -1.234,5"), ("001.500", "1.500")] {
            assert_eq!(format_field(text, None, None), expected);
        }
    }
}
