//! Parses dates, times and timestamps in the built-in formats.

use super::cell::Value;
use super::timestamp::{DAY_SECS, DAYS_BEFORE_1970, SECOND_NANOS, Timestamp};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

#[inline(always)]
fn parse_digit_pair(tens: u8, units: u8) -> Option<u32> {
    let (tens, units) = (tens.wrapping_sub(b'0'), units.wrapping_sub(b'0'));
    (tens <= 9 && units <= 9).then(|| u32::from(tens) * 10 + u32::from(units))
}

#[inline(always)]
fn to_epoch_days(year: u32, month: u32, day: u32) -> Option<i32> {
    // Calling `chrono` for each cell would take about 5% of a conversion.
    const DAYS_BEFORE_MONTH: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    let (month, past_years) = (month.checked_sub(1)? as usize, year.checked_sub(1)?);
    let is_leap = year.is_multiple_of(4) & (!year.is_multiple_of(100) | year.is_multiple_of(400));
    let get_month_start = |month: usize| Some(DAYS_BEFORE_MONTH.get(month)? + u32::from(is_leap & (month > 1)));
    let day_of_year = Some(get_month_start(month)? + day)
        .filter(|&day_of_year| day > 0 && Some(day_of_year) <= get_month_start(month + 1))?;
    Some(
        (past_years * 365 + past_years / 4 - past_years / 100 + past_years / 400 + day_of_year) as i32
            - DAYS_BEFORE_1970,
    )
}

/// Parses a date like `2024-03-21` into days since 1970.
#[inline(always)]
pub fn parse_iso_date(text: &[u8]) -> Option<i32> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text else { return None };
    to_epoch_days(
        parse_digit_pair(y1, y2)? * 100 + parse_digit_pair(y3, y4)?,
        parse_digit_pair(m1, m2)?,
        parse_digit_pair(d1, d2)?,
    )
}

/// Parses a timestamp like `2024-03-21T10:00:00`, with an optional fraction and zone.
#[inline(always)]
pub fn parse_iso_timestamp(text: &[u8]) -> Option<Timestamp> {
    let (date, [b'T' | b' ', h1, h2, b':', m1, m2, b':', s1, s2, rest @ ..]) = text.split_at_checked(10)? else {
        return None;
    };
    let secs = i64::from(parse_iso_date(date)?) * DAY_SECS
        + to_day_secs(parse_digit_pair(*h1, *h2)?, parse_digit_pair(*m1, *m2)?, parse_digit_pair(*s1, *s2)?)?;
    let mut rest = Cursor(rest);
    let nanos = rest.parse_fraction()?;
    rest.parse_zone(secs, nanos)
}

#[inline(always)]
fn to_day_secs(hour: u32, minute: u32, second: u32) -> Option<i64> {
    (hour < 24 && minute < 60 && second < 60).then(|| i64::from(hour * 3_600 + minute * 60 + second))
}

/// Parses a date, time or timestamp in any built-in format. `day_first` disambiguates `03/04/2024`. Unless the column
/// `is_declared` as a time, rejects `12:30`, which may be a score or a duration.
pub fn parse_temporal(text: &[u8], day_first: bool, is_declared: bool) -> Option<Value> {
    let mut cursor = Cursor(text);
    if matches!(text, [_, _, b':', ..]) && (is_declared || text.get(5) == Some(&b':'))
        || is_declared && text.get(1) == Some(&b':')
    {
        let (secs, nanos) = cursor.parse_time()?;
        return cursor.0.is_empty().then_some(Value::Time(secs * SECOND_NANOS + i64::from(nanos)));
    }
    let date = cursor.parse_date(day_first)?;
    if cursor.0.is_empty() {
        return Some(Value::Date(date));
    }
    cursor.consume_any(b"T ")?;
    let (secs, nanos) = cursor.parse_time()?;
    cursor.parse_zone(i64::from(date) * DAY_SECS + secs, nanos).map(Value::Timestamp)
}

/// Returns whether the result of [`parse_temporal`] for `text` may depend on `day_first`.
pub fn has_date_order(text: &[u8]) -> bool {
    matches!(text, [_, b'/' | b'-', b'0'..=b'9', ..] | [_, _, b'/' | b'-', b'0'..=b'9', ..])
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline(always)]
    fn consume_any(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    /// Parses up to `max_digits` digits, and returns their value and count.
    #[inline(always)]
    fn parse_digits(&mut self, max_digits: usize) -> Option<(u32, usize)> {
        let count = self.0.iter().take(max_digits).take_while(|byte| byte.is_ascii_digit()).count();
        let digits = self.0.split_off(..count).filter(|_| count > 0)?;
        Some((digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')), count))
    }

    fn parse_exact_digits(&mut self, count: usize) -> Option<u32> {
        self.parse_digits(count).filter(|(_, actual_count)| *actual_count == count).map(|(value, _)| value)
    }

    fn parse_month_name(&mut self) -> Option<u32> {
        let name = self.0.split_off(..self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count())?;
        // Most words that reach this point are a complete text cell, so they are rejected before the search.
        self.0.first()?;
        let get_names = |month: &'static str| [month, &month[..3]].map(str::as_bytes);
        let month =
            MONTHS.iter().position(|month| get_names(month).iter().any(|full| full.eq_ignore_ascii_case(name)))?;
        Some(month as u32 + 1)
    }

    fn parse_date(&mut self, day_first: bool) -> Option<i32> {
        let Some((first, digits)) = self.parse_digits(4) else {
            let month = self.parse_month_name()?;
            self.consume_any(b" ")?;
            let (day, _) = self.parse_digits(2)?;
            self.consume_any(b",");
            self.consume_any(b" ")?;
            return to_epoch_days(self.parse_exact_digits(4)?, month, day);
        };
        let separator = self.consume_any(b"-/. ")?;
        let is_named = self.0.first()?.is_ascii_alphabetic();
        let (second, second_digits) = if is_named { (self.parse_month_name()?, 2) } else { self.parse_digits(2)? };
        self.consume_any(&[separator]).filter(|_| is_named || separator != b' ')?;
        match digits {
            // With dots, or without leading zeros, a year-first date is as likely to be a version.
            4 if separator == b'/' => to_epoch_days(first, second, self.parse_digits(2)?.0),
            4 if separator == b'-' && second_digits == 2 => to_epoch_days(first, second, self.parse_exact_digits(2)?),
            // No locale puts the month first in a date with dots.
            1 | 2 if day_first || is_named || separator == b'.' => to_epoch_days(self.parse_year()?, second, first),
            1 | 2 => to_epoch_days(self.parse_year()?, first, second),
            _ => None,
        }
    }

    /// Parses a plausible year after a day and month. Other numbers indicate a version or a part number, like
    /// `1.2.3456`.
    fn parse_year(&mut self) -> Option<u32> {
        self.parse_exact_digits(4).filter(|year| matches!(year, 1700..=2200 | 2999 | 9999))
    }

    fn parse_time(&mut self) -> Option<(i64, u32)> {
        let (mut hour, _) = self.parse_digits(2)?;
        self.consume_any(b":")?;
        let minute = self.parse_exact_digits(2)?;
        let (second, nanos) = if self.consume_any(b":").is_some() {
            (self.parse_exact_digits(2)?, self.parse_fraction()?)
        } else {
            (0, 0)
        };
        if let [meridiem @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M', rest @ ..] = self.0.trim_ascii_start() {
            hour = (1..=12)
                .contains(&hour)
                .then(|| hour % 12 + if meridiem.eq_ignore_ascii_case(&b'p') { 12 } else { 0 })?;
            self.0 = rest;
        }
        Some((to_day_secs(hour, minute, second)?, nanos))
    }

    #[inline(always)]
    fn parse_fraction(&mut self) -> Option<u32> {
        const DIGIT_NANOS: [u32; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
        if self.consume_any(b".").is_none() {
            return Some(0);
        }
        self.parse_digits(9).map(|(fraction, digits)| fraction * DIGIT_NANOS[digits - 1])
    }

    /// Parses the remaining text as an optional zone, and returns the timestamp whose local time is `secs` and `nanos`.
    #[inline(always)]
    fn parse_zone(self, secs: i64, nanos: u32) -> Option<Timestamp> {
        let offset = match self.0 {
            [] => return Some(Timestamp { secs, nanos, zoned: false, offset_minutes: 0 }),
            b"Z" | b"z" | b" UTC" | b" GMT" => 0,
            b"+00:00" => 0,
            _ => self.parse_offset()?,
        };
        Some(Timestamp { secs: secs - offset, nanos, zoned: true, offset_minutes: (offset / 60) as i16 })
    }

    /// Parses the remaining text as a numeric UTC offset, in seconds.
    #[inline(always)]
    fn parse_offset(mut self) -> Option<i64> {
        self.consume_any(b" ");
        let sign = if self.consume_any(b"+-")? == b'+' { 1 } else { -1 };
        let hours = self.parse_exact_digits(2)?;
        let minutes =
            if self.consume_any(b":").is_some() || !self.0.is_empty() { self.parse_exact_digits(2)? } else { 0 };
        let offset_secs = sign * to_day_secs(hours, minutes, 0)?;
        (self.0.is_empty() || is_zone_abbreviation(self.0.strip_prefix(b" ")?, offset_secs)).then_some(offset_secs)
    }
}

/// Returns whether `name` can be the zone abbreviation that Go prints after an offset: `PDT` in `-0700 PDT`, or `+04`.
fn is_zone_abbreviation(name: &[u8], offset_secs: i64) -> bool {
    match name {
        b"UTC" | b"GMT" => offset_secs == 0,
        // An era, which changes the year.
        b"BCE" => false,
        [b'+' | b'-', digits @ ..] => matches!(digits.len(), 2 | 4) && digits.iter().all(u8::is_ascii_digit),
        _ => (3..=5).contains(&name.len()) && name[0].is_ascii_uppercase() && name.iter().all(u8::is_ascii_alphabetic),
    }
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, NaiveDate};

    use super::*;

    fn parse_and_format(text: &str, day_first: bool) -> Option<String> {
        parse_temporal(text.as_bytes(), day_first, false).map(|value| value.to_string())
    }

    #[test]
    fn parses_builtin_date_formats() {
        for text in ["2024-01-31", "2024/1/31", "1/31/2024", "31.01.2024", "31 Jan 2024", "January 31, 2024"] {
            assert_eq!(parse_and_format(text, false).as_deref(), Some("2024-01-31"), "{text}");
        }
        assert_eq!(parse_and_format("03/04/2024 1:05 PM", true).as_deref(), Some("2024-04-03T13:05:00"));
    }

    #[test]
    fn matches_chrono_calendar() {
        for (year, month, day) in (1..10_000)
            .step_by(7)
            .flat_map(|y| (0..14).flat_map(move |m| [0, 1, 28, 29, 30, 31, 32].map(|d| (y, m, d))))
        {
            let expected =
                NaiveDate::from_ymd_opt(year as i32, month, day).map(|date| date.num_days_from_ce() - DAYS_BEFORE_1970);
            assert_eq!(to_epoch_days(year, month, day), expected, "{year}-{month}-{day}");
        }
    }

    #[test]
    fn keeps_offset_only_if_present() {
        for (text, expected) in [
            ("2024-01-01T05:00:00+05:30", Some("2024-01-01T05:00:00+05:30")),
            ("2024-01-01 05:00-00:30", Some("2024-01-01T05:00:00-00:30")),
            ("2024-01-01 05:00:00 +0000 UTC", Some("2024-01-01T05:00:00+00:00")),
            ("2024-01-01 05:00:00.5 -0700 PDT", Some("2024-01-01T05:00:00.5-07:00")),
            ("2024-01-01 05:00:00 +0400 +04", Some("2024-01-01T05:00:00+04:00")),
            ("2024-01-01 05:00:00 +0100 UTC", None),
            ("2024-01-01 05:00:00 PDT", None),
            ("0044-03-15 05:00:00+00 BC", None),
        ] {
            assert_eq!(parse_and_format(text, false).as_deref(), expected, "{text}");
        }
        assert_eq!(
            parse_and_format("2024-01-01 05:00:00.123456789", false).as_deref(),
            Some("2024-01-01T05:00:00.123456789")
        );
    }

    #[test]
    fn rejects_invalid_and_ambiguous_text() {
        let tenth_digit = "2024-01-01T00:00:00.1234567891";
        for text in ["2023-02-29", "0000-00-00", "12:30", "1.2.3456", "2024.1.2", "03/04/24", "24:00:00", tenth_digit] {
            assert_eq!(parse_and_format(text, false), None, "{text}");
        }
    }
}
