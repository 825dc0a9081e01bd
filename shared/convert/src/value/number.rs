//! Parses and formats exact numbers.

use snowchute_model::MAX_DECIMAL_DIGITS;

/// `mantissa / 10^scale`. The scale is negative for a number like `1e30`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    pub mantissa: i128,
    pub scale: i16,
}

/// The features of a value's text other than its digits.
#[derive(Clone, Copy, Debug, Default)]
pub struct NumberFormat {
    pub has_exponent: bool,
    /// The text has thousands separators.
    pub is_grouped: bool,
    /// The other [locale format](snowchute_model::LocaleFormat) may parse the text to a different value.
    pub is_locale_dependent: bool,
    /// The text `is_grouped`, and is not also a list like `100,200`, a phone number or an IP address.
    pub is_amount: bool,
    /// It is a large integer whose last digits an exponent replaces, like `4.00638E+12`.
    pub is_truncated: bool,
    /// It `is_truncated`, and is written as spreadsheets write a long integer.
    pub is_spreadsheet_form: bool,
    /// It has a decimal type in its file, and must not become a float.
    pub requires_decimal: bool,
    /// Bit `n` is set for `CURRENCIES[n]`, and `ACCOUNTING_SIGN` for parentheses or a trailing minus.
    pub symbols: u8,
}

const CURRENCIES: [char; 7] = ['$', '€', '£', '¥', '₹', '₽', '₩'];
const ACCOUNTING_SIGN: u8 = 1 << CURRENCIES.len();
/// From this many digits, spreadsheets write an integer in scientific notation.
pub const LONG_INTEGER_DIGITS: u16 = 12;

pub const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

fn count_digits(magnitude: u128) -> u32 {
    POWERS_OF_TEN.partition_point(|&power| power as u128 <= magnitude) as u32
}

impl Number {
    /// Returns the number of digits before the decimal separator.
    pub fn count_integer_digits(self) -> u16 {
        let digits = count_digits(self.mantissa.unsigned_abs()) as i32;
        if digits == 0 { 0 } else { (digits - i32::from(self.scale)).max(0) as u16 }
    }

    /// Returns the same number with no trailing zeros in its fraction.
    pub fn trim_fraction_zeros(self) -> Self {
        self.trim_zeros(0)
    }

    pub(crate) fn trim_zeros(mut self, min_scale: i16) -> Self {
        if self.mantissa == 0 {
            self.scale = 0;
        }
        while self.mantissa != 0 && self.scale > min_scale {
            // 128-bit division is a library call, so 64 bits are used where possible.
            let tenth = i64::try_from(self.mantissa).map_or_else(|_| self.mantissa / 10, |small| (small / 10).into());
            if tenth * 10 != self.mantissa {
                break;
            }
            self = Self { mantissa: tenth, scale: self.scale - 1 };
        }
        self
    }

    /// Returns the mantissa at `scale`, or `None` if that loses digits or overflows.
    pub fn rescale_mantissa(self, scale: u8) -> Option<i128> {
        let number = self.trim_zeros(scale.into());
        let shift = usize::try_from(i16::from(scale) - number.scale).ok()?;
        number.mantissa.checked_mul(*POWERS_OF_TEN.get(shift)?)
    }

    /// Appends the number to `out`, with no exponent.
    pub fn write_text(self, out: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(self.mantissa.unsigned_abs()).as_bytes();
        let scale = self.scale.max(0) as usize;
        let (integer, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        out.extend((self.mantissa < 0).then_some(b'-'));
        out.extend(if integer.is_empty() { b"0" } else { integer });
        if scale > 0 {
            out.push(b'.');
            out.resize(out.len() + scale - fraction.len(), b'0');
            out.extend(fraction);
        } else if self.mantissa != 0 {
            out.resize(out.len() + usize::from(self.scale.unsigned_abs()), b'0');
        }
    }
}

/// Parses a number that uses `decimal_separator`. Unless the column `is_declared` as a number, rejects text that is as
/// likely to be a code: `007`, `+15`, `5.` and `1E5`.
pub fn parse_number(text: &[u8], decimal_separator: u8, is_declared: bool) -> Option<(Number, NumberFormat)> {
    let (is_negative, mut rest) = match text {
        [b'-', rest @ ..] | [0xE2, 0x88, 0x92, rest @ ..] => (true, rest),
        [b'+', rest @ ..] if is_declared => (false, rest),
        _ => (false, text),
    };
    let (mut mantissa, mut number_format) = (0, NumberFormat::default());
    let starts_with_zero = rest.first() == Some(&b'0');
    let integer_length = consume_digits(&mut rest, &mut mantissa)?;
    if starts_with_zero && integer_length > 1 && !is_declared {
        return None;
    }
    if (1..=3).contains(&integer_length)
        && !starts_with_zero
        && rest.first().is_some_and(|&next| next != decimal_separator)
    {
        let separator = match_group_separator(rest, decimal_separator);
        while let Some((_, length)) = separator.filter(|_| match_group_separator(rest, decimal_separator) == separator)
        {
            rest = &rest[length..];
            number_format.is_grouped = true;
            consume_digits(&mut rest, &mut mantissa).filter(|&digits| digits == 3)?;
        }
        number_format.is_amount =
            separator.is_some_and(|(first_byte, _)| is_amount(mantissa, integer_length, first_byte));
    }
    let mut scale = 0;
    if let Some(fraction) = rest.strip_prefix(&[decimal_separator]) {
        rest = fraction;
        scale = consume_digits(&mut rest, &mut mantissa).filter(|&digits| digits > 0 || is_declared)?;
    }
    if integer_length + scale == 0 {
        return None;
    }
    let mut scale = i16::try_from(scale).ok().filter(|&scale| scale < 1_000)?;
    if let [letter @ (b'e' | b'E'), exponent @ ..] = rest {
        if !is_declared && scale == 0 && !matches!(exponent, [b'+' | b'-', ..]) {
            return None;
        }
        let written_digits = integer_length + scale as usize;
        scale -= str::from_utf8(exponent).ok()?.parse::<i16>().ok().filter(|power| (-999..=999).contains(power))?;
        number_format.has_exponent = true;
        // Programs write an exact round number as `1e+12` or `1.5E7`. Excel writes 4000001234567 as `4E+12`.
        let integer_digits = if scale < 0 { Number { mantissa, scale }.count_integer_digits() } else { 0 };
        number_format.is_spreadsheet_form = *letter == b'E'
            && written_digits <= 6
            && exponent.starts_with(b"+")
            && (LONG_INTEGER_DIGITS..=38).contains(&integer_digits);
        number_format.is_truncated =
            number_format.is_spreadsheet_form || (written_digits >= 3 && (7..=38).contains(&integer_digits));
    } else if !rest.is_empty() {
        return None;
    }
    Some((Number { mantissa: if is_negative { -mantissa } else { mantissa }, scale }, number_format))
}

/// Returns whether `integer`, written with `separator` after its first `leading_digits`, can only be a quantity.
fn is_amount(integer: i128, leading_digits: usize, separator: u8) -> bool {
    let groups = || std::iter::successors(Some(integer), |rest| Some(rest / 1_000).filter(|&rest| rest > 0));
    match separator {
        b'\'' => true,
        b',' => leading_digits < 3 || groups().any(|rest| rest % 1_000 < 100),
        b'.' => groups().count() != 4 || groups().any(|rest| rest % 1_000 > 255),
        _ => leading_digits < 3,
    }
}

/// Parses a number with a currency symbol, or that parentheses or a trailing minus make negative: `($7.25)`, `5,50-`.
#[cold]
pub fn parse_accounting(text: &[u8], decimal_separator: u8) -> Option<(Number, NumberFormat)> {
    let (mut rest, mut symbols, mut is_negative) = (str::from_utf8(text).ok()?, 0, false);
    loop {
        rest = rest.trim();
        let strip_currency = |(index, &currency): (usize, &char)| {
            Some((rest.strip_prefix(currency).or(rest.strip_suffix(currency))?, 1 << index))
        };
        let unsigned = (rest.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')))
            .or(rest.strip_suffix('-'))
            .or(rest.strip_prefix(['-', '−']));
        match (unsigned, CURRENCIES.iter().enumerate().find_map(strip_currency)) {
            (Some(inner), _) if !is_negative => (rest, is_negative) = (inner, true),
            (None, Some((inner, bit))) if symbols == 0 => (rest, symbols) = (inner, bit),
            (None, None) => break,
            _ => return None,
        }
    }
    let (number, number_format) =
        parse_number(rest.as_bytes(), decimal_separator, true).filter(|_| !rest.starts_with('+'))?;
    let mantissa = if is_negative { -number.mantissa } else { number.mantissa };
    symbols |= if is_negative { ACCOUNTING_SIGN } else { 0 };
    Some((Number { mantissa, ..number }, NumberFormat { symbols, ..number_format }))
}

/// Returns whether [`parse_accounting`] accepts `text`, and [`parse_temporal`] does not.
pub fn is_accounting_number(text: &[u8]) -> bool {
    let is_readable = |decimal_separator| {
        parse_number(text.trim_ascii(), decimal_separator, true).is_none()
            && parse_accounting(text, decimal_separator).is_some()
    };
    text.len() < 64 && text.iter().any(u8::is_ascii_digit) && [b'.', b','].into_iter().any(is_readable)
}

/// Returns the currency symbols in `symbols`, which is a [`NumberFormat::symbols`] bit set.
pub fn list_currencies(symbols: u8) -> impl Iterator<Item = char> {
    CURRENCIES.into_iter().enumerate().filter(move |(index, _)| symbols >> index & 1 == 1).map(|(_, symbol)| symbol)
}

/// Returns whether `text` could be a number with a decimal comma, with a short unit or symbol on either side: `19,99
/// EUR`.
pub fn is_comma_number(text: &[u8]) -> bool {
    const MAX_UNIT_BYTES: usize = 5;
    let start = text.iter().take(MAX_UNIT_BYTES + 1).position(u8::is_ascii_digit);
    let unit_length = text.iter().rev().take(MAX_UNIT_BYTES + 1).position(u8::is_ascii_digit);
    let digits = start.zip(unit_length).map(|(start, unit_length)| &text[start..text.len() - unit_length]);
    digits.is_some_and(|digits| digits.contains(&b',') && parse_number(digits, b',', true).is_some())
}

/// Returns the first byte and the length of the thousands separator at the start of `text`.
fn match_group_separator(text: &[u8], decimal_separator: u8) -> Option<(u8, usize)> {
    match (decimal_separator, text) {
        (b'.', &[first @ (b',' | b'\''), ..]) | (b',', &[first @ (b'.' | b' '), ..]) => Some((first, 1)),
        // The no-break space and the narrow no-break space.
        (b',', [0xC2, 0xA0, ..]) => Some((0xC2, 2)),
        (b',', [0xE2, 0x80, 0xAF, ..]) => Some((0xE2, 3)),
        _ => None,
    }
}

/// Appends the leading digits of `text` to `mantissa`, and returns their count. Returns `None` above
/// [`MAX_DECIMAL_DIGITS`].
#[inline(always)]
fn consume_digits(text: &mut &[u8], mantissa: &mut i128) -> Option<usize> {
    const RUN_DIGITS: usize = 18;
    let mut count = 0;
    loop {
        let digits = text.iter().take(RUN_DIGITS).take_while(|byte| byte.is_ascii_digit());
        let (value, length) =
            digits.fold((0u64, 0), |(value, length), digit| (value * 10 + u64::from(digit - b'0'), length + 1));
        if *mantissa >= POWERS_OF_TEN[usize::from(MAX_DECIMAL_DIGITS) - length] {
            return None;
        }
        (*mantissa, *text, count) =
            (*mantissa * POWERS_OF_TEN[length] + i128::from(value), &text[length..], count + length);
        if length < RUN_DIGITS {
            return Some(count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_and_format(text: &str, decimal_separator: u8) -> Option<String> {
        let mut out = Vec::new();
        parse_number(text.as_bytes(), decimal_separator, false)?.0.write_text(&mut out);
        String::from_utf8(out).ok()
    }

    #[test]
    fn keeps_every_digit() {
        let nines = "9".repeat(38);
        for (text, expected) in [(".097", "0.097"), ("-1,234.50", "-1234.50"), ("1e-05", "0.00001"), (&nines, &nines)] {
            assert_eq!(parse_and_format(text, b'.').as_deref(), Some(expected));
        }
        assert_eq!(parse_and_format("1.5E3", b'.').as_deref(), Some("1500"));
        assert_eq!(parse_and_format("1.234,5", b',').as_deref(), Some("1234.5"));
    }

    #[test]
    fn accepts_at_most_one_sign_and_one_currency() {
        let parse_text =
            |text: &str| Some(crate::value::Value::Number(parse_accounting(text.as_bytes(), b'.')?.0).to_string());
        for (text, expected) in [("$(7.25)", "-7.25"), ("-£5", "-5"), ("€ -5", "-5"), ("1,200.5\u{a0}€", "1200.5")]
        {
            assert_eq!(parse_text(text).as_deref(), Some(expected), "{text}");
        }
        for text in ["(-5)", "-5-", "$5€", "(5", "$", "$ -", "()", "5%", "(+5)"] {
            assert_eq!(parse_text(text), None, "{text}");
        }
    }

    #[test]
    fn rejects_codes() {
        for text in ["00513", "0E8", "+4917", "41_10_1", "11.0.1", "5.", "1,23", "-", ".", "", "1e+", &"9".repeat(39)] {
            assert_eq!(parse_and_format(text, b'.'), None, "{text}");
        }
    }
}
