//! Parses a cell as a boolean, number, date or time, according to the `ValueOptions`.

use snowchute_model::{ColumnType, LocaleFormat, ValueOptions};

use super::cell::{Cell, Value};
use super::number::{Number, NumberFormat};
use super::{number, strftime, temporal};

/// Parses cells into values.
#[derive(Clone, Copy)]
pub struct ValueParser<'a> {
    pub options: &'a ValueOptions,
    /// Locales with a decimal comma delimit fields with semicolons, so `1.234` is ambiguous in such a file.
    pub has_semicolons: bool,
}

impl ValueParser<'_> {
    pub fn get_decimal_separator(self, locale_format: LocaleFormat) -> u8 {
        if self.options.decimal_comma.unwrap_or(locale_format == LocaleFormat::CommaAndDayFirst) { b',' } else { b'.' }
    }

    /// Returns whether a configured format could match an integer or an ISO date, as `%Y%m%d` and `%Y-%d-%m` do.
    pub fn has_conflicting_format(self) -> bool {
        let mut formats = self.options.date_format.iter().chain(&self.options.timestamp_format);
        formats.any(|format| !format.contains(['/', ' ', '.', '-']) || format.starts_with("%Y-%d"))
    }

    /// Returns the value of `cell`, or `None` if it is text or JSON. With a `fixed_type`, more formats are accepted.
    pub fn parse_cell(
        self,
        cell: Cell,
        locale_format: LocaleFormat,
        fixed_type: Option<ColumnType>,
    ) -> Option<(Value, NumberFormat)> {
        let with_default_format = |value| (value, NumberFormat::default());
        let (text, is_untyped) = match (cell, fixed_type) {
            (Cell::Value(Value::Number(Number { mantissa: bit @ (0 | 1), scale: 0 })), Some(ColumnType::Boolean)) => {
                return Some(with_default_format(Value::Boolean(bit == 1)));
            }
            (Cell::Value(value), _) => return Some(with_default_format(value)),
            (Cell::Number(text), None | Some(ColumnType::Integer | ColumnType::Decimal { .. } | ColumnType::Float)) => {
                return number::parse_number(text, b'.', true)
                    .map(|(number, number_format)| (Value::Number(number), number_format));
            }
            (Cell::String(text), None) => (text, false),
            (Cell::Untyped(text), _) | (Cell::String(text) | Cell::Text(text) | Cell::Number(text), Some(_)) => {
                (text.trim_ascii(), true)
            }
            _ => return None,
        };
        let formats = [&self.options.timestamp_format, &self.options.date_format];
        let parse_configured =
            || formats.into_iter().flatten().find_map(|format| strftime::parse_with_format(text, format));
        let day_first = locale_format == LocaleFormat::CommaAndDayFirst;
        let parse_builtin = || {
            let has_order = temporal::has_date_order(text);
            // The order of `date_format` also applies to a date with a time or with another separator.
            let date_format = self.options.date_format.as_deref().filter(|_| has_order);
            if let Some(order) = date_format.and_then(LocaleFormat::from_date_format) {
                return temporal::parse_temporal(text, order == LocaleFormat::CommaAndDayFirst, fixed_type.is_some())
                    .map(with_default_format);
            }
            let value = temporal::parse_temporal(text, day_first, fixed_type.is_some())?;
            match self.options.date_format {
                // If `date_format` has no date order, the date must be equal in both orders.
                Some(_) if has_order && temporal::parse_temporal(text, !day_first, false) != Some(value) => None,
                Some(_) => Some(with_default_format(value)),
                None => Some((value, NumberFormat { is_locale_dependent: has_order, ..NumberFormat::default() })),
            }
        };
        match fixed_type {
            Some(ColumnType::Boolean) => parse_declared_boolean(text).map(Value::Boolean).map(with_default_format),
            Some(ColumnType::Integer | ColumnType::Decimal { .. }) => self.parse_number(text, locale_format, true),
            Some(ColumnType::Float) => {
                self.parse_number(text, locale_format, true).or_else(|| parse_non_finite(text).map(with_default_format))
            }
            None if is_untyped => parse_configured()
                .map(with_default_format)
                .or_else(|| self.parse_number(text, locale_format, false))
                .or_else(|| parse_boolean(text).map(Value::Boolean).map(with_default_format))
                .or_else(parse_builtin),
            _ => parse_configured().map(with_default_format).or_else(parse_builtin),
        }
    }

    fn parse_number(
        self,
        text: &[u8],
        locale_format: LocaleFormat,
        is_declared: bool,
    ) -> Option<(Value, NumberFormat)> {
        let decimal_separator = self.get_decimal_separator(locale_format);
        let (number, mut number_format) = number::parse_number(text, decimal_separator, is_declared)
            .or_else(|| is_declared.then(|| number::parse_accounting(text, decimal_separator))?)?;
        let has_separators = number_format.is_grouped
            || number_format.has_exponent
            || number.scale > 0
            || text.ends_with(&[decimal_separator]);
        number_format.is_locale_dependent = has_separators && self.options.decimal_comma.is_none();
        Some((Value::Number(number), number_format))
    }
}

#[inline(always)]
pub fn parse_boolean(text: &[u8]) -> Option<bool> {
    // Both words are tested by their last four bytes, so that no branch depends on the value.
    let tail = u32::from_le_bytes(*text.last_chunk()?) | 0x2020_2020;
    let is_true = (text.len() == 4) & (tail == u32::from_le_bytes(*b"true"));
    let is_false = (text.len() == 5) & (tail == u32::from_le_bytes(*b"alse")) & (text[0] | 0x20 == b'f');
    (is_true | is_false).then_some(is_true)
}

fn parse_declared_boolean(text: &[u8]) -> Option<bool> {
    match text.to_ascii_lowercase().as_slice() {
        b"true" | b"t" | b"yes" | b"y" | b"1" => Some(true),
        b"false" | b"f" | b"no" | b"n" | b"0" => Some(false),
        _ => None,
    }
}

fn parse_non_finite(text: &[u8]) -> Option<Value> {
    let is_word = !text.iter().any(u8::is_ascii_digit);
    str::from_utf8(text).ok().filter(|_| is_word)?.parse().ok().map(Value::Float)
}

/// Parses `text` with the default options, in either locale format.
pub fn guess_value(text: &[u8]) -> Option<Value> {
    let parser = ValueParser { options: &ValueOptions::default(), has_semicolons: true };
    LocaleFormat::BOTH
        .into_iter()
        .find_map(|locale_format| Some(parser.parse_cell(Cell::Untyped(text), locale_format, None)?.0))
}

/// Returns whether `text` parses as a number, a boolean, a date or a time.
pub fn is_typed_text(text: &[u8]) -> bool {
    guess_value(text).is_some()
}
