//! The timestamp type, and the constants of time arithmetic.

use chrono::DateTime;

pub const DAY_SECS: i64 = 86_400;

pub const SECOND_NANOS: i64 = 1_000_000_000;

pub(super) const DAYS_BEFORE_1970: i32 = 719_163;

/// Seconds since 1970. Unless `zoned`, they represent a local date and time, and not an instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp {
    pub secs: i64,
    pub nanos: u32,
    pub zoned: bool,
    /// The UTC offset that the source stated. Zero unless `zoned`.
    pub offset_minutes: i16,
}

impl Timestamp {
    /// Creates a timestamp from `ticks` of `1 / per_second` seconds. `per_second` must divide a billion.
    pub fn from_ticks(ticks: i64, per_second: i64, zoned: bool) -> Self {
        let nanos = ticks.rem_euclid(per_second) * (SECOND_NANOS / per_second);
        Self { secs: ticks.div_euclid(per_second), nanos: nanos as u32, zoned, offset_minutes: 0 }
    }

    /// Returns the seconds since 1970 in the local time of the timestamp's offset.
    pub fn to_local_secs(self) -> i64 {
        self.secs.saturating_add(i64::from(self.offset_minutes) * 60)
    }

    /// Returns the timestamp in microseconds, or in nanoseconds if `in_nanos`. Returns `None` if that overflows or
    /// loses digits or the offset.
    #[inline]
    pub fn to_ticks(self, in_nanos: bool) -> Option<i64> {
        match in_nanos {
            _ if self.offset_minutes != 0 => None,
            true => self.secs.checked_mul(SECOND_NANOS)?.checked_add(self.nanos.into()),
            false if self.nanos.is_multiple_of(1_000) => {
                self.secs.checked_mul(1_000_000)?.checked_add((self.nanos / 1_000).into())
            }
            false => None,
        }
    }
}

impl From<DateTime<chrono::Utc>> for Timestamp {
    fn from(time: DateTime<chrono::Utc>) -> Self {
        Self { secs: time.timestamp(), nanos: time.timestamp_subsec_nanos(), zoned: true, offset_minutes: 0 }
    }
}

/// Returns the number of fractional-second digits that `nanos` needs.
pub fn count_fraction_digits(nanos: u32) -> u8 {
    (0..9).find(|&digits| nanos.is_multiple_of(10u32.pow(9 - digits))).unwrap_or(9) as u8
}
