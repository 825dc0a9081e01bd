//! Computes the incremental cursor: the maximum value of a field among the stored records.
//!
//! A cursor that lags only causes records to be fetched again, so it does not advance when a comparison is ambiguous.

use std::cmp::Ordering;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use snowchute_config::Incremental;
use snowchute_config::template::FormattedTime;

/// The formats of the time of day in a timestamp that [`Time`] does not parse.
const TIME_FORMATS: [&str; 5] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "T%H:%M"];
/// The month-first date formats, then the day-first date formats.
const DATE_FORMATS: [[&str; 3]; 2] = [["%m/%d/%Y", "%Y/%m/%d", "%d %b %Y"], ["%d/%m/%Y", "%Y/%m/%d", "%d %b %Y"]];

/// Returns the value of `{cursor}`: `max_value` minus `look_back`, or `start` if nothing has been fetched.
pub fn compute_start_cursor(incremental: &Incremental, max_value: Option<&str>) -> Result<String, String> {
    match (max_value, incremental.look_back) {
        (None, _) => Ok(incremental.start.0.clone()),
        (Some(max_value), None) => Ok(max_value.to_owned()),
        (Some(max_value), Some(look_back)) => FormattedTime::parse_text(max_value)
            .and_then(|time| time.subtract_duration(look_back.0))
            .ok_or_else(|| format!("the cursor `{max_value}` is not a time, so `look_back` cannot be applied to it")),
    }
}

/// Returns `candidate` if it is unambiguously greater or `current` is `None`. Otherwise returns `current`.
pub fn select_max_cursor(current: Option<String>, candidate: Option<String>) -> Option<String> {
    match (&current, &candidate) {
        (Some(old), Some(new)) if compare_values(new, old) == Some(Ordering::Greater) => candidate,
        _ => current.or(candidate),
    }
}

/// Returns whether `value` of `field` is a time whose second or day had not ended at `limit`. Records with that time or
/// an earlier one may still be created.
pub fn is_after_limit(field: &str, value: &str, limit: DateTime<Utc>) -> bool {
    if let Some((digit_count, digits, _)) = parse_decimal(value) {
        // Unix time in seconds, milliseconds or microseconds.
        let is_time = matches!(digit_count, 10 | 13 | 16) && !is_identifier(field);
        return is_time && digits[..10].parse().is_ok_and(|seconds: i64| seconds >= limit.timestamp());
    }
    let precision = if value.contains(':') { TimeDelta::seconds(1) } else { TimeDelta::days(1) };
    parse_times(value).into_iter().flatten().any(|time| time > limit - precision)
}

/// Returns whether `value` of `field` is a date, a timestamp or a Unix time.
pub fn is_time(field: &str, value: &str) -> bool {
    is_after_limit(field, value, DateTime::UNIX_EPOCH)
}

/// Returns whether the name of `field` indicates that its numbers are identifiers and not Unix times.
fn is_identifier(field: &str) -> bool {
    let word = field.rsplit(['.', '_', '-']).next().unwrap_or_default().to_ascii_lowercase();
    let words = ["id", "seq", "sequence", "number", "version", "offset", "position", "index"];
    words.contains(&word.as_str()) || ["Id", "ID", "Number"].iter().any(|suffix| field.ends_with(suffix))
}

/// Compares two cursors as numbers, times or strings. Returns `None` if the order depends on the date order.
pub fn compare_values(left: &str, right: &str) -> Option<Ordering> {
    if let (Some(left), Some(right)) = (parse_decimal(left), parse_decimal(right)) {
        return Some(left.cmp(&right));
    }
    let (left_times, right_times) = (parse_times(left), parse_times(right));
    let is_time = |times: &[Option<_>; 2]| times.iter().any(Option::is_some);
    if !is_time(&left_times) && !is_time(&right_times) {
        return Some(left.cmp(right));
    }
    // A placeholder such as `N/A` is less than every time.
    if is_time(&left_times) != is_time(&right_times) {
        return Some(is_time(&left_times).cmp(&is_time(&right_times)));
    }
    let mut orders = left_times.into_iter().zip(right_times).filter_map(|(left, right)| Some(left?.cmp(&right?)));
    orders.next().filter(|first| orders.all(|other| other == *first))
}

/// Parses `text` with the month first and with the day first, and returns both results.
fn parse_times(text: &str) -> [Option<DateTime<Utc>>; 2] {
    let zoned =
        FormattedTime::parse_text(text).map(|time| time.instant).or_else(|| DateTime::parse_from_rfc2822(text).ok());
    if let Some(time) = zoned {
        return [Some(time.to_utc()); 2];
    }
    let date_length = text.find([' ', 'T']).unwrap_or(text.len());
    let text = text[..date_length].replace(['.', '-'], "/") + &text[date_length..];
    let parse_with = |date_format: &&str| {
        let (date, rest) = NaiveDate::parse_and_remainder(&text, date_format).ok()?;
        let time = match rest.trim() {
            "" => NaiveTime::MIN,
            rest => TIME_FORMATS.iter().find_map(|format| NaiveTime::parse_from_str(rest, format).ok())?,
        };
        Some(NaiveDateTime::new(date, time).and_utc()).filter(|_| chrono::Datelike::year(&date) >= 1000)
    };
    DATE_FORMATS.map(|formats| formats.iter().find_map(parse_with))
}

/// Returns a sort key that orders unsigned decimal numbers of any length.
fn parse_decimal(text: &str) -> Option<(usize, &str, &str)> {
    let (integer_digits, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_number =
        !integer_digits.is_empty() && integer_digits.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    let integer_digits = integer_digits.trim_start_matches('0');
    is_number.then_some((integer_digits.len(), integer_digits, fraction))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compares_numbers_and_times_by_value() {
        for (lesser, greater) in [
            ("9", "10"),
            ("1.10", "1.9"),
            ("123456789012345678901234567890", "123456789012345678901234567891"),
            ("2024-03-21T06:00:00+05:30", "2024-03-21T01:00:00Z"),
            ("2024-03-21T01:00:00Z", "2024-03-21T01:00:00.5Z"),
            ("evt_a", "evt_b"),
            ("12/31/2023 10:00:00", "01/02/2024 09:00:00"),
            ("31.12.2023", "02.01.2024"),
            ("1/2/2024 11:00 AM", "1/2/2024 1:00 PM"),
            ("Wed, 31 Jan 2024 10:00:00 GMT", "Thu, 01 Feb 2024 10:00:00 GMT"),
            ("N/A", "2024-03-21"),
        ] {
            assert_eq!(compare_values(lesser, greater), Some(Ordering::Less), "{lesser}");
        }
        assert_eq!(compare_values("01/02/2024", "02/01/2024"), None);
    }

    #[test]
    fn excludes_times_that_have_not_ended() {
        let limit = "2024-03-21T10:00:00.5Z".parse().unwrap();
        for (field, value, expected) in [
            ("at", "2024-03-21T09:59:59Z", false),
            ("at", "2024-03-21T10:00:00Z", true),
            ("at", "2024-03-20", false),
            ("at", "2024-03-21", true),
            ("at", "1711015199", false),
            ("at", "4102444800", true),
            ("at", "4102444800000", true),
            ("at", "12/31/2099 10:00:00", true),
            ("order_id", "4102444800", false),
        ] {
            assert_eq!(is_after_limit(field, value, limit), expected, "{value}");
        }
    }
}
