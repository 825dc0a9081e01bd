//! Computes the longest interval between two sweeps, which is the window of the alert on a missing `sweep_finished`
//! event.

use snowchute_config::Schedule;
use snowchute_core::Result;

use super::error::build_config_error;

const MINUTES_PER_DAY: u16 = 24 * 60;

/// Fails unless `schedule` fires every day, since Cloud Monitoring reads at most 25 hours of a log-based metric.
pub fn compute_max_minutes(schedule: &Schedule) -> Result<u16> {
    let pattern = schedule.get_pattern();
    let has_every_day = pattern.days.values().len() == 31;
    let has_every_weekday = (0..7).all(|day| pattern.days_of_week.values().iter().any(|value| value % 7 == day));
    let matches_either = !pattern.is_dom_wildcard() && !pattern.is_dow_wildcard() && !pattern.matches_dom_and_dow();
    let is_daily = if matches_either { has_every_day || has_every_weekday } else { has_every_day && has_every_weekday };
    if !is_daily || pattern.months.values().len() < 12 {
        let reason = "must fire every day, because the alert on a function that does not run covers at most 25 hours";
        return Err(build_config_error("sweep.schedule", format!("`{schedule}` {reason}")));
    }
    let (hours, minutes) = (pattern.hours.values(), pattern.minutes.values());
    let mut times: Vec<u16> =
        hours.iter().flat_map(|hour| minutes.iter().map(move |minute| hour * 60 + minute)).collect();
    times.sort_unstable();
    times.extend(times.first().map(|first| first + MINUTES_PER_DAY));
    Ok(times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(MINUTES_PER_DAY))
}
