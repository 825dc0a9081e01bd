//! Formats the times in a status, and decides whether scheduled work is late.

use chrono::{DateTime, TimeDelta, Utc};
use snowchute_config::ConfigDuration;

/// The delay after a scheduled time at which work counts as late. It exceeds the maximum duration of an invocation.
const GRACE_PERIOD: TimeDelta = TimeDelta::minutes(30);

/// Returns whether work that was scheduled for `slot` should have finished by `now`.
pub fn is_late(slot: DateTime<Utc>, now: DateTime<Utc>) -> bool {
    slot + GRACE_PERIOD < now
}

/// Formats `time` to the minute, such as `2024-03-21 06:00 UTC`.
pub fn format_time(time: DateTime<Utc>) -> String {
    time.format("%F %R UTC").to_string()
}

/// Formats `time` with its age at `now`, such as `2024-03-21 06:00 UTC, 3h ago`.
pub fn format_age(time: DateTime<Utc>, now: DateTime<Utc>) -> String {
    format!("{}, {} ago", format_time(time), ConfigDuration(now - time).truncate_to_unit())
}
