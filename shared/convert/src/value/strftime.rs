//! Dates and timestamps in a configured `strftime` format.
//!
//! `chrono` accepts text that the format does not describe, such as the year `24` for `%Y`. Each field is therefore
//! parsed separately, and its text is validated.

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, Timelike};

use super::cell::Value;
use super::timestamp::{DAY_SECS, DAYS_BEFORE_1970, Timestamp};

/// Parses `text` by `format`: as a timestamp if `format` has a time, and otherwise as a date.
pub fn parse_with_format(text: &[u8], format: &str) -> Option<Value> {
    parse_with_year_digits(text, format, 4)
}

pub fn parse_with_year_digits(text: &[u8], format: &str, year_digit_count: usize) -> Option<Value> {
    let (mut parsed, mut remainder) = (Parsed::new(), str::from_utf8(text).ok()?);
    let (mut follows_number, mut zone_name) = (false, None);
    for item in StrftimeItems::new(format) {
        if matches!(item, Item::Numeric(Numeric::Nanosecond, _)) {
            // For `chrono`, `%f` counts nanoseconds, so `.5` would be 5 ns.
            let (digits, rest) = remainder.split_at(remainder.bytes().take(9).take_while(u8::is_ascii_digit).count());
            parsed.set_nanosecond(digits.parse::<i64>().ok()? * 10i64.pow(9 - digits.len() as u32)).ok()?;
            remainder = rest;
            continue;
        }
        let rest = parse_and_remainder(&mut parsed, remainder, [&item].into_iter()).ok()?;
        let field = remainder[..remainder.len() - rest.len()].trim_start();
        let is_valid = match &item {
            Item::Numeric(Numeric::Year | Numeric::IsoYear, _) => field.len() == year_digit_count,
            Item::Numeric(Numeric::YearMod100, _) => field.len() == 2,
            // With no separator, `241112` could be split in several ways.
            Item::Numeric(Numeric::Month | Numeric::Day | Numeric::Hour | Numeric::Minute | Numeric::Second, _) => {
                !follows_number || field.len() == 2
            }
            // `chrono` discards digits after the ninth.
            Item::Fixed(Fixed::Nanosecond | Fixed::Nanosecond3 | Fixed::Nanosecond6 | Fixed::Nanosecond9) => {
                field.bytes().skip(10).all(|digit| digit == b'0')
            }
            Item::Fixed(Fixed::TimezoneName) => {
                zone_name = Some(field);
                true
            }
            _ => true,
        };
        is_valid.then_some(())?;
        (remainder, follows_number) = (rest, matches!(item, Item::Numeric(..)));
    }
    remainder.is_empty().then_some(())?;
    if let (Some(name), None) = (zone_name, parsed.offset()) {
        // Other names are ambiguous: `CST` is one of three offsets.
        matches!(name, "UTC" | "GMT" | "Z").then_some(())?;
        parsed.set_offset(0).ok()?;
    }
    build_value(&parsed)
}

fn build_value(parsed: &Parsed) -> Option<Value> {
    if parsed.hour_mod_12().is_none() && parsed.timestamp().is_none() {
        return Some(Value::Date(parsed.to_naive_date().ok()?.num_days_from_ce() - DAYS_BEFORE_1970));
    }
    let offset_secs = Some(parsed.offset().unwrap_or(0)).filter(|secs| i64::from(secs.abs()) < DAY_SECS)?;
    let local = parsed.to_naive_datetime_with_offset(offset_secs).ok()?;
    Some(Value::Timestamp(Timestamp {
        secs: local.and_utc().timestamp() - i64::from(offset_secs),
        nanos: Some(local.nanosecond()).filter(|&nanos| nanos < 1_000_000_000)?,
        zoned: parsed.offset().is_some() || parsed.timestamp().is_some(),
        offset_minutes: (offset_secs / 60) as i16,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_only_text_that_matches_format() {
        for (text, format, expected) in [
            ("2/4/2024", "%d/%m/%Y", Some("2024-04-02")),
            ("02/04/0024", "%d/%m/%Y", Some("0024-04-02")),
            ("02/04/24", "%d/%m/%y", Some("2024-04-02")),
            ("02/04/24", "%d/%m/%Y", None),
            ("02/04/202", "%d/%m/%Y", None),
            ("02/04/4", "%d/%m/%y", None),
            ("24-04-02", "%F", None),
            ("241112", "%Y%m%d", None),
            ("2024112", "%Y%m%d", None),
            ("020424", "%d%m%Y", None),
            ("20240402 130", "%Y%m%d %H%M", None),
            ("2024-04-02 10:00:00.5", "%F %T.%f", Some("2024-04-02T10:00:00.5")),
            ("2024-04-02 10:00:00.000000005", "%F %T.%f", Some("2024-04-02T10:00:00.000000005")),
            ("2024-04-02 10:00:00.1234567891", "%F %T%.f", None),
            ("2024-04-02 10:00 UTC", "%F %R %Z", Some("2024-04-02T10:00:00+00:00")),
            ("2024-04-02 10:00 CST", "%F %R %Z", None),
            ("2024-04-02 10:00 -0600 CST", "%F %R %z %Z", Some("2024-04-02T10:00:00-06:00")),
            ("1712052000", "%s", Some("2024-04-02T10:00:00+00:00")),
        ] {
            assert_eq!(
                parse_with_format(text.as_bytes(), format).map(|value| value.to_string()).as_deref(),
                expected,
                "{text}"
            );
        }
    }
}
