//! Parses numbers such as `-12.5`, eight bytes at a time.
//!
//! A loop over digits is mispredicted for most cells, which costs more than the arithmetic here. For any text that this
//! parser accepts, [`parse_number`](super::number::parse_number) returns the same number.

use std::hint::select_unpredictable;

use super::number::{Number, POWERS_OF_TEN};

const ZEROS: u64 = u64::from_ne_bytes([b'0'; 8]);
/// The number of decimal digits that always fit `u64`.
const MAX_DIGITS: usize = 19;

/// The number `magnitude / 10^fraction_digits`, with a sign.
#[derive(Clone, Copy)]
pub struct SmallDecimal {
    pub is_negative: bool,
    pub magnitude: u64,
    pub fraction_digits: usize,
}

impl SmallDecimal {
    #[inline(always)]
    pub fn from_number(Number { mantissa, scale }: Number) -> Option<Self> {
        let (magnitude, fraction_digits) = (mantissa.unsigned_abs().try_into().ok()?, scale.try_into().ok()?);
        Some(Self { is_negative: mantissa < 0, magnitude, fraction_digits })
    }
}

impl From<SmallDecimal> for Number {
    #[inline(always)]
    fn from(SmallDecimal { is_negative, magnitude, fraction_digits }: SmallDecimal) -> Self {
        let magnitude = i128::from(magnitude);
        Self { mantissa: select_unpredictable(is_negative, -magnitude, magnitude), scale: fraction_digits as i16 }
    }
}

/// The parsed form of up to eight bytes.
struct Word {
    value: u64,
    /// 1 if the bytes include the decimal separator, and otherwise 0.
    separator_count: usize,
    /// The number of digits after the separator.
    fraction_digits: usize,
}

#[inline(always)]
pub fn parse_small_decimal(text: &[u8], decimal_separator: u8) -> Option<SmallDecimal> {
    let is_negative = *text.first()? == b'-';
    let text = select_unpredictable(is_negative, &text[1..], text);
    let Word { value, separator_count, fraction_digits } = match text.len() {
        0 => return None,
        length @ 1..=8 => parse_word((load_short_word(text) ^ ZEROS) << (8 * (8 - length)), decimal_separator)?,
        _ => parse_long_text(text, decimal_separator)?,
    };
    let integer_digits = text.len() - separator_count - fraction_digits;
    let is_code = (text[0] == b'0') & (integer_digits > 1);
    ((integer_digits > 0) & (fraction_digits >= separator_count) & !is_code).then_some(SmallDecimal {
        is_negative,
        magnitude: value,
        fraction_digits,
    })
}

/// Parses 1 to 16 digits, which may start with zeros.
#[inline(always)]
pub fn parse_padded_integer(text: &[u8]) -> Option<u64> {
    let (high, low) = match text.len() {
        length @ 1..=8 => (0, (load_short_word(text) ^ ZEROS) << (8 * (8 - length))),
        length @ 9..=16 => {
            let [first, last] = [text.first_chunk()?, text.last_chunk()?].map(|word| u64::from_le_bytes(*word) ^ ZEROS);
            (first << (8 * (16 - length)), last)
        }
        _ => return None,
    };
    (find_non_digits(high) | find_non_digits(low) == 0)
        .then(|| combine_digits(high) * 100_000_000 + combine_digits(low))
}

/// Loads one to eight bytes as a little-endian word.
#[inline(always)]
fn load_short_word(text: &[u8]) -> u64 {
    let length = text.len();
    match (text.first_chunk(), text.last_chunk()) {
        (Some(&head), Some(&tail)) => {
            u64::from(u32::from_le_bytes(head)) | u64::from(u32::from_le_bytes(tail)) << (8 * (length - 4))
        }
        _ => {
            [0, length / 2, length - 1].into_iter().fold(0, |word, index| word | u64::from(text[index]) << (8 * index))
        }
    }
}

/// Each byte of `digits` is a character XOR `0`. The last character is the highest byte, and zeros pad the front.
#[inline(always)]
fn parse_word(digits: u64, decimal_separator: u8) -> Option<Word> {
    let non_digits = find_non_digits(digits);
    let before = non_digits.wrapping_sub(1);
    if (non_digits & before != 0) | (digits & (non_digits * 0xFF) != non_digits * u64::from(decimal_separator ^ b'0')) {
        return None;
    }
    let (separator_count, after) = (usize::from(non_digits != 0), (non_digits << 8).wrapping_neg());
    let digits = (digits & before) << (8 * separator_count) | digits & after;
    let fraction_digits = (8 - after.trailing_zeros() / 8) as usize;
    Some(Word { value: combine_digits(digits), separator_count, fraction_digits })
}

/// Returns a mask with the lowest bit set in each byte that is not a digit.
#[inline(always)]
fn find_non_digits(digits: u64) -> u64 {
    ((digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080) >> 7
}

#[inline(always)]
fn combine_digits(digits: u64) -> u64 {
    let pairs = digits.wrapping_mul(1 + (10 << 8)) >> 8 & 0x00FF_00FF_00FF_00FF;
    let fours = pairs.wrapping_mul(1 + (100 << 16)) >> 16 & 0x0000_FFFF_0000_FFFF;
    fours.wrapping_mul(1 + (10_000 << 32)) >> 32
}

/// Parses 9 to 24 bytes. Digits beyond [`MAX_DIGITS`] must be leading zeros.
#[inline(always)]
fn parse_long_text(text: &[u8], decimal_separator: u8) -> Option<Word> {
    let low = match u64::from_le_bytes(*text.last_chunk()?) ^ ZEROS {
        digits if find_non_digits(digits) == 0 => {
            Word { value: combine_digits(digits), separator_count: 0, fraction_digits: 0 }
        }
        digits => parse_word(digits, decimal_separator)?,
    };
    let middle = parse_word_before(text, text.len() - 8, decimal_separator)?;
    let (digits, last_two) =
        (16 - low.separator_count - middle.separator_count, join_words(middle, 8 - low.separator_count, low)?);
    match text.len() {
        ..=16 => Some(last_two),
        length @ ..=24 => {
            let fits = |high: &Word| high.value < POWERS_OF_TEN[MAX_DIGITS - digits] as u64;
            join_words(parse_word_before(text, length - 16, decimal_separator).filter(fits)?, digits, last_two)
        }
        _ => None,
    }
}

#[inline(always)]
fn parse_word_before(text: &[u8], end: usize, decimal_separator: u8) -> Option<Word> {
    let bytes = u64::from_le_bytes(*text.get(end.saturating_sub(8)..)?.first_chunk()?);
    parse_word((bytes ^ ZEROS) << (8 * 8usize.saturating_sub(end)), decimal_separator)
}

#[inline(always)]
fn join_words(high: Word, low_digits: usize, low: Word) -> Option<Word> {
    let (separator_count, fraction_digits) = (
        high.separator_count + low.separator_count,
        low.fraction_digits + high.fraction_digits + high.separator_count * low_digits,
    );
    (separator_count < 2).then(|| Word {
        value: high.value * POWERS_OF_TEN[low_digits] as u64 + low.value,
        separator_count,
        fraction_digits,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::number;

    #[test]
    fn matches_general_parser() {
        let (mut random, mut match_count) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100_000 {
            let mut text: Vec<u8> = (0..random.usize(..27)).map(|_| b"000123456789"[random.usize(..12)]).collect();
            for _ in 0..random.usize(..3) {
                text.insert(random.usize(..=text.len()), b"....-:/,\xC3"[random.usize(..9)]);
            }
            let is_integer = text.len() <= 16 && text.iter().all(u8::is_ascii_digit);
            let integer = String::from_utf8_lossy(&text).parse().ok().filter(|_| is_integer);
            assert_eq!(parse_padded_integer(&text), integer, "{}", text.escape_ascii());
            let full = number::parse_number(&text, b'.', false).filter(|(_, number_format)| !number_format.is_grouped);
            let full = full.map(|(number, _)| number);
            match parse_small_decimal(&text, b'.') {
                Some(fast) => {
                    assert_eq!(Some(Number::from(fast)), full, "{}", text.escape_ascii());
                    match_count += 1;
                }
                None if text.len() > MAX_DIGITS || text.starts_with(b".") || text.starts_with(b"-.") => {}
                None => assert_eq!(full, None, "{}", text.escape_ascii()),
            }
        }
        assert!(match_count > 20_000);
    }
}
