//! The wall clock, injected so that tests can control it.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;

/// The source of the current time. The default is the system clock. Clones of a manual clock share its time.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    manual_time: Option<Arc<Mutex<DateTime<Utc>>>>,
}

impl Clock {
    /// Creates a clock that stays at `time` until [`advance_time`](Self::advance_time) is called.
    pub fn new_manual(time: DateTime<Utc>) -> Self {
        Self { manual_time: Some(Arc::new(Mutex::new(time))) }
    }

    #[allow(clippy::disallowed_methods, reason = "this is the only read of the system clock")]
    pub fn get_time(&self) -> DateTime<Utc> {
        self.manual_time.as_ref().map_or_else(Utc::now, |time| *time.lock())
    }

    /// Adds `delta` to the time of a manual clock. Panics on the system clock.
    pub fn advance_time(&self, delta: TimeDelta) {
        *self.manual_time.as_ref().expect("only a manual clock can be advanced").lock() += delta;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_manual_time_among_clones() {
        let clock = Clock::new_manual(DateTime::UNIX_EPOCH);
        clock.clone().advance_time(TimeDelta::seconds(90));
        assert_eq!(clock.get_time().timestamp(), 90);
    }
}
