//! Translates a schedule into each cloud's cron dialect.
//!
//! The dialects differ in steps, names and the number of Sunday, so each field is generated from the values that it
//! matches.

use chrono::{DateTime, Datelike};
use snowchute_config::Schedule;
use snowchute_core::{Clock, Cloud};

use super::utc_schedule::convert_to_utc;

const WILDCARD: &str = "*";

/// Returns the cron expression for `cloud`, in UTC. The error is the rest of a sentence whose subject is the schedule.
pub fn translate_schedule(schedule: &Schedule, cloud: Cloud) -> Result<String, &'static str> {
    let schedule = &convert_to_utc(schedule, Clock::default().get_time());
    let pattern = schedule.get_pattern();
    let (minutes, hours) = (format_field(pattern.minutes.values(), 60), format_field(pattern.hours.values(), 24));
    let months = format_field(pattern.months.values(), 12);
    let (days, weekdays) = match pattern.days.has_modifiers() || pattern.days_of_week.has_modifiers() {
        true => translate_relative_days(schedule, cloud)?,
        false => translate_fixed_days(schedule, cloud)?,
    };
    Ok(match cloud {
        Cloud::Gcp => format!("{minutes} {hours} {days} {months} {weekdays}"),
        Cloud::Azure => format!("0 {minutes} {hours} {days} {months} {weekdays}"),
        Cloud::Aws if weekdays == WILDCARD => format!("cron({minutes} {hours} {days} {months} ? *)"),
        Cloud::Aws => format!("cron({minutes} {hours} ? {months} {weekdays} *)"),
    })
}

fn translate_fixed_days(schedule: &Schedule, cloud: Cloud) -> Result<(String, String), &'static str> {
    let pattern = schedule.get_pattern();
    let sunday = u16::from(cloud == Cloud::Aws);
    let weekdays = format_field(pattern.days_of_week.values().iter().map(|day| day % 7 + sunday).collect(), 7);
    let days = format_field(pattern.days.values(), 31);
    let matches_either = !pattern.is_dom_wildcard() && !pattern.is_dow_wildcard() && !pattern.matches_dom_and_dow();
    // If both fields are restricted, Google matches either, Azure matches both, and AWS rejects the expression.
    match (days == WILDCARD || weekdays == WILDCARD, matches_either, cloud) {
        (true, true, _) => Ok((WILDCARD.to_owned(), WILDCARD.to_owned())),
        (true, false, _) | (false, true, Cloud::Gcp) | (false, false, Cloud::Azure) => Ok((days, weekdays)),
        _ => Err("restricts both the day and the weekday, which this cloud's timer does not support; set one to `*`"),
    }
}

/// Translates `L`, `W` and `#`, which depend on the month. Only AWS supports them, and only one per schedule.
fn translate_relative_days(schedule: &Schedule, cloud: Cloud) -> Result<(String, String), &'static str> {
    if cloud != Cloud::Aws {
        return Err("has `L`, `W` or `#`, which this cloud's timer does not support; list the days explicitly");
    }
    let text = schedule.to_string().to_uppercase();
    let fields: Vec<&str> = text.split(' ').collect();
    let translate_weekday = |weekday_field: &str| {
        let modifier_index = weekday_field.find(['#', 'L']).filter(|_| !weekday_field.contains([',', '-', '/']))?;
        let weekday = schedule.find_next_slot(DateTime::UNIX_EPOCH)?.weekday().number_from_sunday();
        Some((WILDCARD.to_owned(), format!("{weekday}{}", weekday_field[modifier_index..].replace("#L", "L"))))
    };
    let days = match (fields[2], fields[4]) {
        ("L", "*" | "?") => Some(("L".to_owned(), WILDCARD.to_owned())),
        ("*" | "?", weekday) => translate_weekday(weekday),
        _ => None,
    };
    days.ok_or("may have a different meaning on AWS; use `L` alone as the day, or one weekday like `5L` or `5#2`")
}

/// Formats `values` as a list of numbers and ranges, or as `*` if it has all `possible_count` values.
fn format_field(mut values: Vec<u16>, possible_count: usize) -> String {
    values.sort_unstable();
    values.dedup();
    if values.len() == possible_count {
        return WILDCARD.to_owned();
    }
    let runs = values.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
