//! A length of time that can be counted in calendar units, for placeholder offsets and the steps of date ranges.

use std::fmt;
use std::str::FromStr;

use chrono::{Months, NaiveDateTime, TimeDelta};

use crate::scalars::{ConfigDuration, impl_string_serde};

/// A duration such as `6h` or `7d`, or a number of months such as `1mo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Months(u32),
    /// Calendar days, which have 23 or 25 hours at a daylight saving transition.
    Days(i64),
    Elapsed(TimeDelta),
}

impl_string_serde!(Period);

impl Period {
    /// Adds `count` periods to `time`. If the resulting month lacks the day of `time`, its last day is used.
    pub(super) fn add_to_time(self, time: NaiveDateTime, count: i32) -> Option<NaiveDateTime> {
        match self {
            Self::Months(month_count) => {
                let months = Months::new(month_count.checked_mul(count.unsigned_abs())?);
                if count < 0 { time.checked_sub_months(months) } else { time.checked_add_months(months) }
            }
            Self::Days(day_count) => time.checked_add_signed(TimeDelta::try_days(day_count)?.checked_mul(count)?),
            Self::Elapsed(duration) => time.checked_add_signed(duration.checked_mul(count)?),
        }
    }

    pub(super) fn is_zero(self) -> bool {
        [Self::Months(0), Self::Days(0), Self::Elapsed(TimeDelta::zero())].contains(&self)
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let period = match (text.strip_suffix("mo"), text.parse::<ConfigDuration>().ok()) {
            (Some(month_count), _) => month_count.parse().ok().map(Self::Months),
            (None, Some(duration)) if text.ends_with(['d', 'w']) => Some(Self::Days(duration.0.num_days())),
            (None, duration) => duration.map(|duration| Self::Elapsed(duration.0)),
        };
        period.ok_or_else(|| format!("`{text}` must be a period, such as 15m, 6h, 7d, 2w or 1mo"))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Months(month_count) => write!(f, "{month_count}mo"),
            Self::Days(day_count) => write!(f, "{day_count}d"),
            Self::Elapsed(duration) => write!(f, "{}s", duration.num_seconds()),
        }
    }
}
