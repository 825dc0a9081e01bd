//! Formats dates, times and timestamps as ISO 8601.
//!
//! Within one UTC offset, the output sorts chronologically as text: a fraction has no trailing zeros, and UTC is
//! `+00:00`.

use std::io::Write;

use chrono::{Datelike, NaiveDate};

use super::timestamp::{DAY_SECS, DAYS_BEFORE_1970, SECOND_NANOS, Timestamp};

/// Appends the date that is `days` after 1970-01-01.
pub fn write_date(days: i32, out: &mut Vec<u8>) {
    // The calendar repeats every 400 years, which extends it beyond the range of `chrono`.
    const CYCLE_DAYS: i32 = 146_097;
    let date = NaiveDate::from_num_days_from_ce_opt(days.rem_euclid(CYCLE_DAYS) + DAYS_BEFORE_1970).unwrap_or_default();
    match date.year() + days.div_euclid(CYCLE_DAYS) * 400 {
        year @ 0..=9_999 => write_pairs(out, [year as u32 / 100, year as u32 % 100], None),
        year => drop(write!(out, "{year:+05}")),
    }
    out.push(b'-');
    write_pairs(out, [date.month(), date.day()], Some(b'-'));
}

pub fn write_time(nanos_of_day: i64, out: &mut Vec<u8>) {
    let (secs, nanos) = ((nanos_of_day / SECOND_NANOS) as u32, (nanos_of_day % SECOND_NANOS) as u32);
    write_pairs(out, [secs / 3_600 % 100, secs / 60 % 60, secs % 60], Some(b':'));
    if nanos > 0 {
        let mut buffer = itoa::Buffer::new();
        out.push(b'.');
        out.extend(buffer.format(u64::from(nanos) + SECOND_NANOS as u64)[1..].trim_end_matches('0').as_bytes());
    }
}

pub fn write_timestamp(timestamp: Timestamp, out: &mut Vec<u8>) {
    let Timestamp { nanos, zoned, offset_minutes, .. } = timestamp;
    let local_secs = timestamp.to_local_secs();
    write_date(local_secs.div_euclid(DAY_SECS).try_into().unwrap_or(i32::MAX), out);
    out.push(b'T');
    write_time(local_secs.rem_euclid(DAY_SECS) * SECOND_NANOS + i64::from(nanos), out);
    if zoned {
        let minutes = u32::from(offset_minutes.unsigned_abs());
        out.push(if offset_minutes < 0 { b'-' } else { b'+' });
        write_pairs(out, [minutes / 60, minutes % 60], Some(b':'));
    }
}

fn write_pairs<const N: usize>(out: &mut Vec<u8>, pairs: [u32; N], separator: Option<u8>) {
    for (index, pair) in pairs.into_iter().enumerate() {
        out.extend(separator.filter(|_| index > 0));
        out.extend([b'0' + (pair / 10) as u8, b'0' + (pair % 10) as u8]);
    }
}
