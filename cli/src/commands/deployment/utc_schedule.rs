//! Converts a schedule in a time zone to one in UTC that fires at each of its slots.
//!
//! The clouds' own support for time zones is not used. Azure's Flex Consumption plan has none, and EventBridge
//! Scheduler skips a time in a daylight saving gap. The UTC schedule also fires at other times, such as the winter
//! time of a slot during the summer, and the functions then have nothing to do.

use std::collections::BTreeSet;

use chrono::{DateTime, Datelike, TimeDelta, Timelike, Utc};
use snowchute_config::{Schedule, Timezone};

/// How far ahead the zone's transitions are considered.
const TRANSITION_HORIZON_DAYS: i64 = 2 * 366;
/// The calendar repeats its weekdays and leap days after 28 years.
const CALENDAR_CYCLE: TimeDelta = TimeDelta::days(28 * 366);

/// Returns a schedule in UTC whose slots include all those of `schedule` after `now`.
pub fn convert_to_utc(schedule: &Schedule, now: DateTime<Utc>) -> Schedule {
    let (expression, timezone) = (schedule.to_string(), schedule.get_timezone());
    if timezone == Timezone::UTC {
        return schedule.clone();
    }
    let fields: Vec<&str> = expression.split(' ').collect();
    let daily_slots = sample_daily_slots(&parse_schedule(&format!("{} * * *", fields[..2].join(" "))), timezone, now);
    let get_date_shift = |slot: &DateTime<Utc>| slot.date_naive() - timezone.convert_instant(*slot).date_naive();
    let date_shifts: BTreeSet<TimeDelta> = daily_slots.iter().map(get_date_shift).collect();
    let local_days = parse_schedule(&format!("0 0 {}", fields[2..].join(" ")));
    let local_dates = iter_slots(&local_days, now, now + CALENDAR_CYCLE);
    let dates: Vec<_> = local_dates.flat_map(|date| date_shifts.iter().map(move |shift| date + *shift)).collect();

    let days = collect_field(&dates, DateTime::day);
    let weekdays = collect_field(&dates, |date| date.weekday().num_days_from_sunday());
    // No cloud but Azure can restrict both fields, so only the more selective one is used.
    let (days, weekdays) = match weekdays.len() * 31 < days.len() * 7 {
        true => ("*".to_owned(), join_values(weekdays)),
        false => (join_values(days), "*".to_owned()),
    };
    let minutes = join_values(collect_field(&daily_slots, DateTime::minute));
    let hours = join_values(collect_field(&daily_slots, DateTime::hour));
    let months = join_values(collect_field(&dates, DateTime::month));
    parse_schedule(&format!("{minutes} {hours} {days} {months} {weekdays}"))
}

/// Returns the slots that `daily` has in `timezone` around `now`, and around each later change of the UTC offset.
fn sample_daily_slots(daily: &Schedule, timezone: Timezone, now: DateTime<Utc>) -> Vec<DateTime<Utc>> {
    let (daily, day) = (daily.clone().with_timezone(timezone), TimeDelta::days(1));
    let get_offset = |time| *timezone.convert_instant(time).offset();
    let times = (0..TRANSITION_HORIZON_DAYS).map(|index| now + TimeDelta::days(index));
    let sampled_times = times.filter(|time| *time == now || get_offset(*time) != get_offset(*time - day));
    sampled_times.flat_map(|time| iter_slots(&daily, time - day * 2, time + day * 2)).collect()
}

fn iter_slots(schedule: &Schedule, from: DateTime<Utc>, to: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> {
    let slots = std::iter::successors(schedule.find_next_slot(from), |slot| schedule.find_next_slot(*slot));
    slots.take_while(move |slot| *slot <= to)
}

fn collect_field(times: &[DateTime<Utc>], get_field: impl Fn(&DateTime<Utc>) -> u32) -> BTreeSet<u32> {
    times.iter().map(get_field).collect()
}

fn join_values(values: BTreeSet<u32>) -> String {
    values.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

fn parse_schedule(expression: &str) -> Schedule {
    expression.parse().expect("the fields come from a valid schedule and from existing dates")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fires_at_every_slot_of_the_timezone() {
        let now: DateTime<Utc> = "2027-01-07T12:00:00Z".parse().unwrap();
        for (expression, timezone, expected) in [
            ("0 6 * * *", "Europe/Berlin", "0 4,5 * * *"),
            ("30 2 * * *", "America/New_York", "0,30 6,7 * * *"),
            ("0 6 * * 1-5", "Asia/Tokyo", "0 21 * * 0,1,2,3,4"),
            ("0 9 * * 1", "Asia/Kolkata", "30 3 * * 1"),
            ("0 0 1 1 *", "Europe/Paris", "0 22,23 31 12 *"),
            ("0 22 L * *", "America/Los_Angeles", "0 5,6 1 * *"),
            ("15 */6 * * 0", "Australia/Lord_Howe", "15,45 1,7,13,19 * * 0,6"),
        ] {
            let schedule = parse_schedule(expression).with_timezone(timezone.parse().unwrap());
            let utc_schedule = convert_to_utc(&schedule, now);
            assert_eq!(
                utc_schedule
                    .to_string()
                    .replace(&join_values((1..=31).collect()), "*")
                    .replace(&join_values((1..=12).collect()), "*"),
                expected
            );
            for slot in iter_slots(&schedule, now, now + TimeDelta::days(800)) {
                assert_eq!(utc_schedule.find_latest_slot(slot), Some(slot), "{expression} in {timezone}");
            }
        }
    }
}
