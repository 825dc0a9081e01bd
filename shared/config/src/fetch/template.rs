//! Placeholders such as `{id}` and `{slot-1d:%Y/%m/%d}`. Any other brace is literal, as JSON and GraphQL require.

use std::fmt::Write;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeDelta, Utc};
use snowchute_model::placeholder::{Placeholder, find_placeholders};

use super::period::Period;
use crate::schedule::Schedule;
use crate::timezone::Timezone;

pub const SLOT: &str = "slot";
pub const CURSOR: &str = "cursor";
pub const JOB_ID: &str = "job_id";

/// The value of a placeholder.
#[derive(Clone, Debug)]
pub struct Variable {
    name: String,
    value: String,
    /// The zone in which offsets and formats are applied to `value`. With `None`, it keeps its own UTC offset.
    pub(super) timezone: Option<Timezone>,
    /// The wall-clock time for which a slot was scheduled, from which calendar offsets are counted. Windows such as
    /// `{slot-1d}` to `{slot}` therefore remain adjacent when a daylight saving gap moves a slot.
    scheduled_time: Option<NaiveDateTime>,
}

impl Variable {
    pub fn new(name: &str, value: impl Into<String>) -> Self {
        Self { name: name.to_owned(), value: value.into(), timezone: None, scheduled_time: None }
    }

    /// Returns `{slot}` for a pipeline that has `timezone` and `schedule`.
    pub fn from_slot(slot: DateTime<Utc>, timezone: Option<Timezone>, schedule: Option<&Schedule>) -> Self {
        let value = format_instant(timezone.unwrap_or(Timezone::UTC).convert_instant(slot));
        let scheduled_time = timezone.and_then(|_| schedule?.find_scheduled_wall_clock(slot));
        Self { timezone, scheduled_time, ..Self::new(SLOT, value) }
    }

    pub fn with_timezone(self, timezone: Option<Timezone>) -> Self {
        Self { timezone, ..self }
    }

    /// Applies the offset and the format of `placeholder` to the value, which must be a time if it has either.
    fn apply_modifiers(&self, placeholder: &Placeholder) -> Result<String, String> {
        let value = &self.value;
        if !placeholder.has_modifiers() {
            return Ok(value.clone());
        }
        let time = FormattedTime::parse_text(value).ok_or_else(|| format!("`{value}` is not a date or timestamp"))?;
        let instant = self
            .apply_offset(time, placeholder.offset)
            .ok_or("the offset must be a signed duration, such as -1d, +6h, -2w or -1mo")?;
        FormattedTime { instant, format: placeholder.format.unwrap_or(time.format) }.format_time()
    }

    fn apply_offset(&self, time: FormattedTime, offset: &str) -> Option<DateTime<FixedOffset>> {
        let (period, count) = match offset.split_at_checked(1) {
            Some((sign, period)) => (period.parse().ok()?, if sign == "-" { -1 } else { 1 }),
            None => (Period::Elapsed(TimeDelta::zero()), 0),
        };
        let Some(timezone) = self.timezone else {
            let wall_clock = period.add_to_time(time.instant.naive_local(), count)?;
            return wall_clock.and_local_timezone(*time.instant.offset()).single();
        };
        let instant = time.resolve_instant(timezone)?;
        match period {
            Period::Elapsed(_) => {
                Some(timezone.convert_instant(period.add_to_time(instant.naive_utc(), count)?.and_utc()))
            }
            Period::Months(_) | Period::Days(_) => {
                let wall_clock = if time.has_offset() { instant.naive_local() } else { time.instant.naive_utc() };
                timezone.resolve_wall_clock(period.add_to_time(self.scheduled_time.unwrap_or(wall_clock), count)?)
            }
        }
    }
}

pub fn format_slot(slot: DateTime<Utc>) -> String {
    format_instant(slot.fixed_offset())
}

pub(super) fn format_instant(instant: DateTime<FixedOffset>) -> String {
    instant.to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub fn contains_placeholder(text: &str, name: &str) -> bool {
    find_placeholders(text).any(|placeholder| placeholder.name == name)
}

/// Substitutes the placeholders that are named in `variables`, passing each value through `escape`.
pub fn render_template(
    text: &str,
    variables: &[Variable],
    escape: impl Fn(&Placeholder, String) -> Result<String, String>,
) -> Result<String, String> {
    let (mut rendered, mut copied_length) = (String::new(), 0);
    for placeholder in find_placeholders(text) {
        if let Some(variable) = variables.iter().find(|variable| variable.name == placeholder.name) {
            let value = variable.apply_modifiers(&placeholder).and_then(|value| escape(&placeholder, value));
            rendered += &text[copied_length..placeholder.span.start];
            rendered += &value.map_err(|reason| format!("in `{}`, {reason}", &text[placeholder.span.clone()]))?;
            copied_length = placeholder.span.end;
        }
    }
    Ok(rendered + &text[copied_length..])
}

/// A timestamp with the format and UTC offset that it was parsed with. A timestamp without an offset is treated as UTC,
/// and is formatted without one.
#[derive(Clone, Copy)]
pub struct FormattedTime<'a> {
    pub instant: DateTime<FixedOffset>,
    format: &'a str,
}

impl FormattedTime<'_> {
    /// Parses a date, a timestamp, or a Unix time in seconds or milliseconds.
    pub fn parse_text(text: &str) -> Option<Self> {
        let from_utc = |instant: DateTime<Utc>, format| Self { instant: instant.fixed_offset(), format };
        if let Ok(number) = text.parse() {
            return match text.len() {
                13 => Some(from_utc(DateTime::from_timestamp_millis(number)?, "%s%3f")),
                _ => Some(from_utc(DateTime::from_timestamp(number, 0)?, "%s")),
            };
        }
        let parse_zoned = || {
            let instant: DateTime<FixedOffset> = text.parse().ok()?;
            let format = match instant.offset().local_minus_utc() {
                0 => "%Y-%m-%dT%H:%M:%S%.fZ",
                _ if text.bytes().nth_back(2) == Some(b':') => "%Y-%m-%dT%H:%M:%S%.f%:z",
                _ => "%Y-%m-%dT%H:%M:%S%.f%z",
            };
            Some(Self { instant, format })
        };
        let parse_naive = |format| Some(from_utc(NaiveDateTime::parse_from_str(text, format).ok()?.and_utc(), format));
        let to_midnight = |date: NaiveDate| from_utc(date.and_time(NaiveTime::MIN).and_utc(), "%Y-%m-%d");
        parse_zoned()
            .or_else(|| parse_naive("%Y-%m-%dT%H:%M:%S%.f"))
            .or_else(|| parse_naive("%Y-%m-%d %H:%M:%S%.f"))
            .or_else(|| text.parse().ok().map(to_midnight))
    }

    pub fn subtract_duration(self, duration: TimeDelta) -> Option<String> {
        Self { instant: self.instant.checked_sub_signed(duration)?, ..self }.format_time().ok()
    }

    /// Returns the time in `timezone`. A date, or a timestamp without an offset, is a wall-clock time of that zone.
    pub(super) fn resolve_instant(&self, timezone: Timezone) -> Option<DateTime<FixedOffset>> {
        match self.has_offset() {
            true => Some(timezone.convert_instant(self.instant.to_utc())),
            false => timezone.resolve_wall_clock(self.instant.naive_utc()),
        }
    }

    fn has_offset(&self) -> bool {
        self.format.starts_with("%s") || self.format.ends_with(['Z', 'z'])
    }

    fn format_time(&self) -> Result<String, String> {
        let mut text = String::new();
        // A format that ends with a literal UTC designator requires UTC, regardless of the value's offset.
        let is_utc = ["Z", "UTC", "GMT", "+00:00", "+0000"].iter().any(|zone| self.format.ends_with(zone));
        let instant = if is_utc { self.instant.to_utc().fixed_offset() } else { self.instant };
        match write!(text, "{}", instant.format(self.format)) {
            Ok(()) if self.format.contains('%') => Ok(text),
            _ => Err("the format must be a strftime format, such as `%Y-%m-%d`".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_with_value(text: &str, value: &str) -> Result<String, String> {
        render_template(text, &[Variable::new("t", value)], |_, value| Ok(value))
    }

    #[test]
    fn preserves_input_format_unless_format_is_given() {
        for (text, value, expected) in [
            ("{t-1d}", "2024-03-01", "2024-02-29"),
            ("{t-1mo:%Y/%m}", "2024-03-31T06:00:00Z", "2024/02"),
            ("{t+90m}", "2024-03-01 23:00:00", "2024-03-02 00:30:00"),
            ("{t-1s}", "2024-03-01T05:30:00+05:30", "2024-03-01T05:29:59+05:30"),
            ("{t:%Y/%m/%d %H:%M}", "2024-03-01T10:00:00-0800", "2024/03/01 10:00"),
            ("{t:%FT%TZ}", "2024-03-01T10:00:00-0800", "2024-03-01T18:00:00Z"),
            ("{t-1s}", "1710979201005", "1710979200005"),
            ("{t:%H:%M}", "1710979201", "00:00"),
        ] {
            assert_eq!(render_with_value(text, value).unwrap(), expected);
        }
    }

    /// In Santiago, 8 September 2024 began at 01:00, so its midnight slot was moved.
    #[test]
    fn counts_days_on_the_calendar_of_the_timezone() {
        let timezone: Timezone = "America/Santiago".parse().unwrap();
        let schedule = "0 0 * * *".parse::<Schedule>().unwrap().with_timezone(timezone);
        for (slot, text, expected) in [
            ("2024-09-08T04:00:00Z", "{slot-1d} {slot}", "2024-09-07T00:00:00-04:00 2024-09-08T01:00:00-03:00"),
            ("2024-09-09T03:00:00Z", "{slot-1d} {slot}", "2024-09-08T01:00:00-03:00 2024-09-09T00:00:00-03:00"),
            ("2024-09-09T03:00:00Z", "{slot-1d:%F} {slot-24h:%F}", "2024-09-08 2024-09-07"),
            ("2024-09-09T03:00:00Z", "{slot:%FT%TZ} {day+1d:%FT%TZ}", "2024-09-09T03:00:00Z 2024-09-09T03:00:00Z"),
        ] {
            let slot = Variable::from_slot(slot.parse().unwrap(), Some(timezone), Some(&schedule));
            let day = Variable::new("day", "2024-09-08").with_timezone(Some(timezone));
            assert_eq!(render_template(text, &[slot, day], |_, value| Ok(value)).unwrap(), expected);
        }
    }

    #[test]
    fn keeps_other_braces_and_substitutes_only_once() {
        assert_eq!(render_with_value(r#"{"a":{"b":{t}}} {u} { t }"#, "{t}").unwrap(), r#"{"a":{"b":{t}}} {u} { t }"#);
    }

    #[test]
    fn rejects_malformed_placeholders() {
        for text in ["{t-1}", "{t-}", "{t:%Q}", "{t:YYYY}", "{t+9999999999mo}"] {
            assert!(render_with_value(text, "2024-03-01").is_err(), "{text}");
        }
    }
}
