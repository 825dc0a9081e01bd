//! A cron expression, and the slots that it selects in a time zone.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, NaiveDateTime, SubsecRound, Utc};
use croner::parser::{CronParser, FixedTimeRule};

use crate::scalars::impl_string_serde;
use crate::timezone::Timezone;

/// A five-field cron expression.
///
/// Daylight saving transitions are handled as in Vixie cron. If the minute or the hour has a wildcard or a step, the
/// schedule follows the clocks, so it skips a gap and runs in both passes of a repeated hour. Any other time runs once:
/// at the end of a gap, or in the first pass.
#[derive(Clone, Debug)]
pub struct Schedule {
    expression: String,
    cron: Box<croner::Cron>,
    timezone: Timezone,
}

impl_string_serde!(Schedule);

impl Schedule {
    /// Returns the schedule whose slots are the start of each day in `timezone`.
    pub fn from_midnights(timezone: Timezone) -> Self {
        "0 0 * * *".parse::<Self>().expect("the cron expression is valid").with_timezone(timezone)
    }

    /// Evaluates the expression in `timezone` instead of UTC.
    pub fn with_timezone(self, timezone: Timezone) -> Self {
        Self { timezone, ..self }
    }

    pub fn get_timezone(&self) -> Timezone {
        self.timezone
    }

    /// Returns the values that each cron field matches.
    pub fn get_pattern(&self) -> &croner::CronPattern {
        &self.cron.pattern
    }

    /// Returns the latest slot at or before `time`.
    pub fn find_latest_slot(&self, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let local_time = time.trunc_subsecs(0).with_timezone(&self.timezone.0);
        self.cron.find_previous_occurrence(&local_time, true).ok().map(|slot| slot.to_utc())
    }

    /// Returns the first slot after `time`.
    pub fn find_next_slot(&self, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let local_time = time.trunc_subsecs(0).with_timezone(&self.timezone.0);
        self.cron.find_next_occurrence(&local_time, false).ok().map(|slot| slot.to_utc())
    }

    /// Returns whether a cloud timer that was due at `timer_time` and is delivered at `now` has no slot to run. Timers
    /// use UTC, so for any other zone they fire once for each of its UTC offsets.
    pub fn is_surplus_timer(&self, timer_time: DateTime<Utc>, now: DateTime<Utc>) -> bool {
        let has_slot_since_timer = |slot: DateTime<Utc>| (timer_time - slot).num_minutes() < 1;
        self.timezone != Timezone::UTC && !self.find_latest_slot(timer_time.max(now)).is_some_and(has_slot_since_timer)
    }

    /// Returns the wall-clock time for which `slot` was scheduled. It differs from the time that the clocks show if
    /// `slot` was moved to the end of a gap.
    pub(crate) fn find_scheduled_wall_clock(&self, slot: DateTime<Utc>) -> Option<NaiveDateTime> {
        let wall_clock = self.timezone.convert_instant(slot).naive_local();
        let scheduled = self.cron.find_previous_occurrence(&wall_clock.and_utc(), true).ok()?.naive_utc();
        (self.timezone.resolve_wall_clock(scheduled)? == slot).then_some(scheduled)
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fields: Vec<_> = text.split_whitespace().collect();
        if fields.len() != 5 {
            return Err(format!(
                "`{text}` must have five fields: minute, hour, day, month and weekday, as in `0 6 * * 1`"
            ));
        }
        let expression = fields.join(" ");
        let cron = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(&expression);
        let cron = cron.map_err(|error| format!("`{expression}` is not a valid cron expression: {error}"))?;
        let schedule = Self { expression, cron: Box::new(cron), timezone: Timezone::UTC };
        match schedule.find_next_slot(DateTime::UNIX_EPOCH) {
            Some(_) => Ok(schedule),
            None => Err(format!("`{schedule}` never matches any date")),
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.expression)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_new_york_schedule(expression: &str) -> Schedule {
        expression.parse::<Schedule>().unwrap().with_timezone("America/New_York".parse().unwrap())
    }

    fn parse_time(text: &str) -> DateTime<Utc> {
        format!("2024-{text}:00Z").parse().unwrap()
    }

    /// In 2024, New York skipped 02:00 to 03:00 on 10 March, and repeated 01:00 to 02:00 on 3 November.
    #[test]
    fn handles_gaps_and_repeated_hours_in_both_directions() {
        for (expression, slots) in [
            ("30 2 * * *", ["03-09T07:30", "03-10T07:00", "03-11T06:30"]),
            ("30 2,14 * * *", ["03-09T19:30", "03-10T07:00", "03-10T18:30"]),
            ("30 * * * *", ["03-10T05:30", "03-10T06:30", "03-10T07:30"]),
            ("30 1 * * *", ["11-02T05:30", "11-03T05:30", "11-04T06:30"]),
            ("30 * * * *", ["11-03T05:30", "11-03T06:30", "11-03T07:30"]),
        ] {
            let schedule = parse_new_york_schedule(expression);
            for pair in slots.map(parse_time).windows(2) {
                assert_eq!(schedule.find_next_slot(pair[0]), Some(pair[1]), "{expression}");
                assert_eq!(schedule.find_latest_slot(pair[1]), Some(pair[1]), "{expression}");
                assert_eq!(schedule.find_latest_slot(pair[1] - chrono::TimeDelta::seconds(1)), Some(pair[0]));
            }
        }
    }

    #[test]
    fn treats_timer_as_surplus_unless_a_slot_passed_since() {
        let schedule = parse_new_york_schedule("0 6 * * *");
        for (timer_time, now, expected) in [
            ("01-15T10:00", "01-15T10:00", true),
            ("01-15T11:00", "01-15T11:00", false),
            ("01-15T10:00", "01-15T11:30", false),
            ("07-15T10:00", "07-15T09:59", false),
            ("07-15T11:00", "07-15T11:00", true),
        ] {
            assert_eq!(schedule.is_surplus_timer(parse_time(timer_time), parse_time(now)), expected, "{timer_time}");
        }
    }
}
