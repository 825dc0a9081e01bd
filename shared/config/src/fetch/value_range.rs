//! A range of `for_each`, which is divided into windows of one step each.

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveTime, TimeDelta};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::period::Period;
use super::request_value::ScalarString;
use super::template::{self, FormattedTime, Variable};
use crate::timezone::Timezone;

/// Limits memory use, because a run and its manifest hold the names of all requests.
pub(super) const MAX_VALUE_COUNT: usize = 200_000;
const INVALID_BOUNDS: &str = "`from` and `to` must be two integers, or two dates such as 2024-03-21 or \"{slot-1d}\"";

/// A range that is divided into windows of `step`. `{NAME}` is the first value of a window, and `{NAME_end}` its last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValueRange {
    /// The first integer or date. Leading zeros, as in `"001"`, are preserved. A date can be relative to the slot, as
    /// in `"{slot-7d}"`.
    pub from: ScalarString,
    /// The last integer or date, inclusive.
    pub to: ScalarString,
    /// The increment, which defaults to 1. For dates, it is a number of days or a period such as `2w` or `1mo`. With a
    /// period in `h`, `m` or `s`, the values are timestamps.
    pub step: Option<RangeStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum RangeStep {
    Count(usize),
    Period(Period),
}

/// The first and the last value of one step. The last window of a range ends at `to`.
#[derive(Debug)]
pub struct Window {
    pub start: String,
    pub end: String,
}

impl ValueRange {
    /// Returns the windows in order. A date range that ends before it starts is empty, because `slot` may precede its
    /// start.
    pub fn list_windows(&self, slot: &Variable) -> Result<Vec<Window>, String> {
        let (from, to, step) = (self.from.as_str(), self.to.as_str(), self.step.unwrap_or(RangeStep::Count(1)));
        let render_bound = |text| template::render_template(text, std::slice::from_ref(slot), |_, value| Ok(value));
        let windows = match (from.parse().ok().zip(to.parse().ok()), step) {
            (_, RangeStep::Count(0)) => return Err("`step` must be at least 1".to_owned()),
            (_, RangeStep::Period(period)) if period.is_zero() => return Err("`step` must be at least 1".to_owned()),
            (Some((first, last)), _) if first > last => return Err(format!("the range from {from} to {to} is empty")),
            (Some((first, last)), RangeStep::Count(step)) => {
                list_integer_windows(first, last, step, if from.starts_with('0') { from.len() } else { 0 })
            }
            (Some(_), RangeStep::Period(_)) => return Err("`step` must be an integer in a range of integers".into()),
            (None, RangeStep::Period(Period::Elapsed(step))) => {
                let timezone = slot.timezone.unwrap_or(Timezone::UTC);
                list_time_windows(&render_bound(from)?, &render_bound(to)?, step, timezone).ok_or(INVALID_BOUNDS)?
            }
            (None, RangeStep::Period(step)) => list_date_windows(&render_bound(from)?, &render_bound(to)?, step)?,
            (None, RangeStep::Count(day_count)) => {
                let step = Period::Days(day_count.try_into().unwrap_or(i64::MAX));
                list_date_windows(&render_bound(from)?, &render_bound(to)?, step)?
            }
        };
        match windows.len() > MAX_VALUE_COUNT {
            true => Err(format!("a range has at most {MAX_VALUE_COUNT} values")),
            false => Ok(windows),
        }
    }
}

fn list_integer_windows(first: i64, last: i64, step: usize, width: usize) -> Vec<Window> {
    let build_window = |start: i64| {
        let end = start.saturating_add_unsigned(step as u64 - 1).min(last);
        Window { start: format!("{start:0width$}"), end: format!("{end:0width$}") }
    };
    (first..=last).step_by(step).take(MAX_VALUE_COUNT + 1).map(build_window).collect()
}

fn list_date_windows(from: &str, to: &str, step: Period) -> Result<Vec<Window>, String> {
    let parse_date = |text: &str| text.split('T').next().and_then(|date| date.parse::<NaiveDate>().ok());
    let (first, last) = parse_date(from).zip(parse_date(to)).ok_or(INVALID_BOUNDS)?;
    // Each start is computed from `first`, so that a short month does not shift the later windows.
    let find_start = |index| step.add_to_time(first.and_time(NaiveTime::MIN), index).map(|start| start.date());
    let windows = (0..).map_while(|index| {
        let start = find_start(index).filter(|start| *start <= last)?;
        let end = find_start(index + 1).and_then(|next_start| next_start.pred_opt()).map_or(last, |end| end.min(last));
        Some(Window { start: start.to_string(), end: end.to_string() })
    });
    Ok(windows.take(MAX_VALUE_COUNT + 1).collect())
}

/// Returns `None` if a bound is not a date or timestamp. A date as `to` includes its entire day.
fn list_time_windows(from: &str, to: &str, step: TimeDelta, timezone: Timezone) -> Option<Vec<Window>> {
    let second = TimeDelta::seconds(1);
    let parse_time = |text: &str| FormattedTime::parse_text(text)?.resolve_instant(timezone);
    let last = match to.parse::<NaiveDate>() {
        Ok(date) => timezone.resolve_wall_clock(date.succ_opt()?.and_time(NaiveTime::MIN))? - second,
        Err(_) => parse_time(to)?,
    };
    let format_time = |time: DateTime<FixedOffset>| template::format_instant(timezone.convert_instant(time.to_utc()));
    let starts = std::iter::successors(Some(parse_time(from)?), |start| start.checked_add_signed(step));
    let windows = starts.take_while(|start| *start <= last).map(|start| {
        let end = start.checked_add_signed(step - second).map_or(last, |end| end.min(last));
        Window { start: format_time(start), end: format_time(end) }
    });
    Some(windows.take(MAX_VALUE_COUNT + 1).collect())
}

impl<'de> Deserialize<'de> for RangeStep {
    /// The error of a derived untagged enum would not describe the valid values.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::Integer(count) => Ok(Self::Count(count.try_into().unwrap_or_default())),
            toml::Value::String(text) => text.parse().map(Self::Period).map_err(D::Error::custom),
            _ => Err(D::Error::custom("`step` must be an integer, or a period such as \"1mo\"")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_windows(range: &str) -> Result<String, String> {
        let slot = Variable::from_slot("2024-03-31T22:00:00Z".parse().unwrap(), "Europe/Berlin".parse().ok(), None);
        let table: toml::Table = format!("range = {{ {range} }}").parse().unwrap();
        let range: ValueRange = table["range"].clone().try_into().map_err(|error| format!("{error}"))?;
        let windows = range.list_windows(&slot)?.into_iter().map(|window| format!("{}..{}", window.start, window.end));
        Ok(windows.collect::<Vec<_>>().join(" ").replace("2024-", ""))
    }

    #[test]
    fn divides_range_into_adjacent_windows() {
        for (range, expected) in [
            ("from = '001', to = 25, step = 10", "001..010 011..020 021..025"),
            ("from = 2024-01-01, to = 2024-03-15, step = '1mo'", "01-01..01-31 02-01..02-29 03-01..03-15"),
            ("from = 2024-01-31, to = 2024-03-31, step = '1mo'", "01-31..02-28 02-29..03-30 03-31..03-31"),
            ("from = '{slot-9d}', to = '{slot}', step = '1w'", "03-23..03-29 03-30..04-01"),
            ("from = 2024-03-30, to = '{slot-1d}'", "03-30..03-30 03-31..03-31"),
            ("from = 2024-05-01, to = '{slot}'", ""),
            // The day has 23 hours.
            (
                "from = 2024-03-31, to = 2024-03-31, step = '12h'",
                "03-31T00:00:00+01:00..03-31T12:59:59+02:00 03-31T13:00:00+02:00..03-31T23:59:59+02:00",
            ),
        ] {
            assert_eq!(format_windows(range).unwrap(), expected);
        }
    }

    #[test]
    fn rejects_invalid_steps_and_too_many_windows() {
        for (range, expected) in [
            ("from = 1, to = 9, step = '1d'", "must be an integer"),
            ("from = 1, to = 9, step = -1", "at least 1"),
            ("from = 2024-01-01, to = 2024-02-01, step = '0mo'", "at least 1"),
            ("from = 2024-01-01, to = 2024-02-01, step = '1y'", "must be a period"),
            ("from = 'a', to = 2024-02-01, step = '1h'", "two dates"),
            ("from = 1, to = 9000000000", "at most 200000"),
        ] {
            let message = format_windows(range).unwrap_err();
            assert!(message.contains(expected), "{range}: {message}");
        }
    }
}
