//! Determines which JSON numbers Snowflake's VARIANT stores exactly.
//!
//! `PARSE_JSON` stores a number as a decimal, unless it has an exponent or exceeds a decimal's precision or scale. It
//! then stores a double.

use snowchute_model::MAX_DECIMAL_DIGITS;

const MAX_PRECISION: usize = MAX_DECIMAL_DIGITS as usize;
const MAX_SCALE: usize = MAX_PRECISION - 1;

/// Returns whether the JSON number `text` has the same value after `PARSE_JSON`.
#[inline(always)]
pub fn is_exact_number(text: &[u8]) -> bool {
    (text.len() <= MAX_PRECISION && !has_exponent(text)) || is_exact_long_number(text)
}

#[inline(always)]
fn has_exponent(text: &[u8]) -> bool {
    text.iter().any(|&byte| byte > b'9')
}

#[cold]
fn is_exact_long_number(text: &[u8]) -> bool {
    let digit_count = text.iter().filter(|byte| byte.is_ascii_digit()).count();
    let scale = text.split(|&byte| byte == b'.').nth(1).map_or(0, <[u8]>::len);
    let is_decimal = !has_exponent(text) && digit_count <= MAX_PRECISION && scale <= MAX_SCALE;
    let is_exact_double = |double: f64| {
        let mut buffer = zmij::Buffer::new();
        double.is_finite() && get_significant_digits(buffer.format(double).as_bytes()) == get_significant_digits(text)
    };
    // `NaN` and `Infinity` have no digits.
    digit_count == 0 || is_decimal || String::from_utf8_lossy(text).parse().is_ok_and(is_exact_double)
}

fn get_significant_digits(number: &[u8]) -> Vec<u8> {
    let mantissa = number.iter().copied().take_while(|&byte| byte <= b'9').filter(u8::is_ascii_digit);
    let mut digits: Vec<u8> = mantissa.skip_while(|&digit| digit == b'0').collect();
    while digits.pop_if(|digit| *digit == b'0').is_some() {}
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_exact_decimals_and_doubles() {
        let (nines, zeros) = ("9".repeat(37), "0".repeat(45));
        let exact = ["0e0", "1.5E+300", "5.551115123125783e-17", &format!("-9{nines}"), &format!("-0.{nines}")];
        for text in exact.into_iter().chain([format!("1{zeros}").as_str(), &format!("0.{zeros}25")]) {
            assert!(is_exact_number(text.as_bytes()), "{text}");
        }
        for text in ["1e999", "1e-999", "1.2345678901234567891e5", &format!("99{nines}"), &format!("0.9{nines}")] {
            assert!(!is_exact_number(text.as_bytes()), "{text}");
        }
    }
}
