//! Numbers. The input is one cell, which is parsed with each decimal separator.

#![no_main]

// The fast path is a private module, which imports `super::number`.
#[allow(dead_code)]
#[path = "../../shared/convert/src/value/fast_decimal.rs"]
mod fast_decimal;

use snowchute_convert::value::{self, Number, number};

/// Returns the same digits for equal values, such as `2e2` and `200.0`.
fn format_number(number: Number) -> Vec<u8> {
    let mut digits = Vec::new();
    number.trim_fraction_zeros().write_text(&mut digits);
    digits
}

fn check_round_trip(parsed: Number) {
    let mut written = Vec::new();
    parsed.write_text(&mut written);
    // With an exponent, a number can have more digits than the parser accepts.
    if let Some((reparsed, _)) = number::parse_number(&written, b'.', true) {
        assert_eq!(format_number(reparsed), format_number(parsed));
    }
    let expected: f64 = str::from_utf8(&written).unwrap().parse().unwrap();
    if let Some(float) = parsed.to_exact_float() {
        assert_eq!(float, expected);
        assert_eq!(Number::from_float(float).map(format_number), Some(format_number(parsed)));
    }
    for scale in [0, 2, 18, 38] {
        if let Some(mantissa) = parsed.rescale_mantissa(scale) {
            assert_eq!(format_number(Number { mantissa, scale: scale.into() }), format_number(parsed));
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(text) = str::from_utf8(input) else { return };
    value::guess_value(input);
    number::is_comma_number(input);
    for (decimal_separator, group_separator) in [('.', ','), (',', '.')] {
        number::parse_accounting(input, decimal_separator as u8).inspect(|(parsed, _)| check_round_trip(*parsed));
        if let Some(fast) = fast_decimal::parse_small_decimal(input, decimal_separator as u8) {
            let magnitude = i128::from(fast.magnitude);
            let mantissa = if fast.is_negative { -magnitude } else { magnitude };
            let general = number::parse_number(input, decimal_separator as u8, false).map(|(parsed, _)| parsed);
            assert_eq!(Some(Number { mantissa, scale: fast.fraction_digits as i16 }), general);
        }
        for is_declared in [false, true] {
            let Some((parsed, _)) = number::parse_number(input, decimal_separator as u8, is_declared) else { continue };
            check_round_trip(parsed);
            if let Ok(expected) = text.replace(group_separator, "").replace(decimal_separator, ".").parse::<f64>() {
                assert_eq!(format!("{}e{}", parsed.mantissa, -i32::from(parsed.scale)).parse(), Ok(expected));
            }
        }
    }
});
