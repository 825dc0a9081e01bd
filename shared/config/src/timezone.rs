//! A time zone, and the rule that maps its wall-clock times to instants.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, FixedOffset, NaiveDateTime, TimeZone, Utc};
use chrono_tz::{GapInfo, Tz};

use crate::scalars::impl_string_serde;

/// The name of a time zone in the IANA database, such as `Europe/Berlin`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timezone(pub(crate) Tz);

impl_string_serde!(Timezone);

impl Timezone {
    pub const UTC: Self = Self(Tz::UTC);

    /// Returns `instant` with the UTC offset that this zone has at that instant.
    pub fn convert_instant(self, instant: DateTime<Utc>) -> DateTime<FixedOffset> {
        instant.with_timezone(&self.0).fixed_offset()
    }

    /// Returns the first instant at which the clocks show `wall_clock`. If a daylight saving transition skips that
    /// time, returns the end of the gap.
    pub fn resolve_wall_clock(self, wall_clock: NaiveDateTime) -> Option<DateTime<FixedOffset>> {
        let instant = self.0.from_local_datetime(&wall_clock).earliest();
        instant.or_else(|| GapInfo::new(&wall_clock, &self.0)?.end).map(|instant| instant.fixed_offset())
    }
}

impl FromStr for Timezone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("`{text}` must be an IANA time zone, such as `Europe/Berlin`"))
    }
}

impl fmt::Display for Timezone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.name())
    }
}
