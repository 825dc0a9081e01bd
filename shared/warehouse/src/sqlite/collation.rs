//! The collation that compares ISO 8601 timestamps as instants, whatever their UTC offsets.

use std::borrow::Cow;

use rusqlite::Connection;
use snowchute_convert::value::{Timestamp, Value, temporal};

use super::dialect::INSTANT_COLLATION;

pub fn register_instant_collation(connection: &Connection) -> rusqlite::Result<()> {
    connection.create_collation(INSTANT_COLLATION, |left, right| build_sort_key(left).cmp(&build_sort_key(right)))
}

/// Returns a timestamp in UTC, and any other string, such as a date in a `WHERE` clause, unchanged.
fn build_sort_key(text: &str) -> Cow<'_, str> {
    let is_canonical = text.get(10..11) == Some("T")
        && text.strip_suffix("+00:00").is_some_and(|local| local.len() == 19 || !local.ends_with('0'));
    match Some(text.as_bytes()).filter(|_| !is_canonical).and_then(temporal::parse_iso_timestamp) {
        Some(timestamp) => {
            let utc = Value::Timestamp(Timestamp { offset_minutes: 0, zoned: true, ..timestamp }).to_string();
            // The year 10000 is written with a sign, which would sort before the digits.
            Cow::Owned(utc.strip_prefix('+').map(|unsigned| format!("~{unsigned}")).unwrap_or(utc))
        }
        None => Cow::Borrowed(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_timestamps_by_instant() {
        let ascending = [
            "0001-01-01T00:00:00+14:00",
            "2024-04-01",
            "2024-04-01T09:00:00+09:00",
            "2024-04-01T00:00:00.000000001+00:00",
            "2024-03-31T23:30:00-05:00",
            "9999-12-31T23:59:59.9999999+00:00",
            "9999-12-31T23:59:59-08:00",
        ];
        assert!(ascending.map(build_sort_key).is_sorted_by(|a, b| a < b));
        for equivalent in ["2024-04-01T04:30:00+00:00", "2024-04-01T04:30:00.000+00:00", "2024-04-01 04:30:00Z"] {
            assert_eq!(build_sort_key(equivalent), build_sort_key("2024-03-31T23:30:00-05:00"));
        }
    }
}
