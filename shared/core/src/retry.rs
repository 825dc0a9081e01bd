//! Retries within one invocation: backoff delays, retryable HTTP statuses and `Retry-After`.

use std::time::Duration;

use backon::{BackoffBuilder, BlockingRetryable, ExponentialBackoff, ExponentialBuilder};
use chrono::{DateTime, Utc};
use http::{HeaderMap, StatusCode, header};

/// A `Retry-After` number of at least this many seconds is a Unix time instead of a delay.
const MIN_UNIX_TIME_SECS: f64 = 1e9;

/// Exponential backoff with jitter. Each delay is random between half of its nominal value and all of it.
#[derive(Clone, Copy, Debug)]
pub struct BackoffPolicy(ExponentialBuilder);

impl BackoffPolicy {
    /// The nominal delay starts at `first_delay` and doubles. An operation runs at most `max_retries + 1` times.
    pub const fn new(first_delay: Duration, max_retries: u32) -> Self {
        let builder = ExponentialBuilder::new().with_jitter().without_max_delay();
        Self(builder.with_min_delay(to_base_delay(first_delay)).with_max_times(max_retries as usize))
    }

    /// Multiplies the nominal delay by `factor` after each retry.
    pub const fn with_factor(self, factor: f32) -> Self {
        Self(self.0.with_factor(factor))
    }

    pub const fn with_max_delay(self, max_delay: Duration) -> Self {
        Self(self.0.with_max_delay(to_base_delay(max_delay)))
    }

    /// Runs `operation` until it succeeds, `is_retryable` rejects its error, or no retry is left. Returns the last
    /// result. Blocks the thread during each delay. `operation` must be idempotent.
    pub fn retry_blocking<T, E>(
        self,
        operation: impl FnMut() -> Result<T, E>,
        is_retryable: impl FnMut(&E) -> bool,
    ) -> Result<T, E> {
        operation.retry(self.0).when(is_retryable).call()
    }

    /// Starts a sequence of delays, for a caller that runs its own loop.
    pub fn start_backoff(self) -> Backoff {
        Backoff { delays: self.0.build(), retry_count: 0 }
    }
}

/// `backon`'s jitter adds up to 100% to its base delay, so the base is half of the nominal delay.
const fn to_base_delay(nominal_delay: Duration) -> Duration {
    Duration::from_micros((nominal_delay.as_micros() / 2) as u64)
}

/// The remaining retries of one operation.
#[derive(Debug)]
pub struct Backoff {
    delays: ExponentialBackoff,
    retry_count: u32,
}

impl Backoff {
    /// Consumes one retry and returns the delay before it, or `None` if no retry is left.
    pub fn take_delay(&mut self) -> Option<Duration> {
        self.delays.next().inspect(|_| self.retry_count += 1)
    }

    /// Consumes one retry and sleeps for its delay. Returns `false` immediately if no retry is left.
    pub async fn wait_for_retry(&mut self) -> bool {
        let Some(delay) = self.take_delay() else { return false };
        tokio::time::sleep(delay).await;
        true
    }

    /// Returns the number of retries consumed so far.
    pub fn get_retry_count(&self) -> u32 {
        self.retry_count
    }
}

/// Returns whether an identical request may succeed later: HTTP 408, 429, and every 5xx except 501.
pub fn is_retryable_status(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=599)
}

/// Returns the delay in the `Retry-After` header. A time is measured from the server's clock if `headers` has a `Date`.
pub fn get_retry_after(headers: &HeaderMap, now: DateTime<Utc>) -> Option<Duration> {
    parse_retry_after(headers.get(header::RETRY_AFTER)?.to_str().ok()?, get_server_time(headers, now))
}

/// Parses a delay in seconds, a Unix time in seconds or milliseconds, an HTTP date or an RFC 3339 time. Returns zero
/// for a time before `now`.
pub fn parse_retry_after(text: &str, now: DateTime<Utc>) -> Option<Duration> {
    let time = match text.parse::<f64>() {
        Ok(millis) if millis >= MIN_UNIX_TIME_SECS * 1e3 => DateTime::from_timestamp_millis(millis as i64),
        Ok(secs) if secs >= MIN_UNIX_TIME_SECS => DateTime::from_timestamp_millis((secs * 1e3) as i64),
        Ok(secs) => return Duration::try_from_secs_f64(secs).ok(),
        Err(_) => parse_http_date(text).or_else(|| text.parse().ok()),
    };
    Some((time? - now).to_std().unwrap_or_default())
}

/// Returns the time in the `Date` header, or `now` if there is no valid one.
pub fn get_server_time(headers: &HeaderMap, now: DateTime<Utc>) -> DateTime<Utc> {
    headers.get(header::DATE).and_then(|date| parse_http_date(date.to_str().ok()?)).unwrap_or(now)
}

/// Parses the three HTTP date formats, and the RFC 2822 dates with a numeric offset that some servers send.
pub fn parse_http_date(text: &str) -> Option<DateTime<Utc>> {
    let time = httpdate::parse_http_date(text).ok().map(DateTime::from);
    time.or_else(|| Some(DateTime::parse_from_rfc2822(text).ok()?.to_utc()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const IMMEDIATE: BackoffPolicy = BackoffPolicy::new(Duration::ZERO, 3);

    fn get_test_time() -> DateTime<Utc> {
        "2024-03-21T06:00:00Z".parse().unwrap()
    }

    #[test]
    fn keeps_each_delay_between_half_and_all_of_its_nominal_value() {
        let policy = BackoffPolicy::new(Duration::from_millis(100), 4).with_factor(4.0);
        for _ in 0..100 {
            let mut backoff = policy.with_max_delay(Duration::from_secs(2)).start_backoff();
            for nominal_millis in [100, 400, 1600, 2000] {
                let delay_millis = backoff.take_delay().unwrap().as_micros().div_ceil(1000);
                assert!((nominal_millis / 2..=nominal_millis + 1).contains(&delay_millis), "{delay_millis}");
            }
            assert_eq!((backoff.take_delay(), backoff.get_retry_count()), (None, 4));
        }
    }

    #[test]
    fn returns_last_error_after_max_retries() {
        let mut attempts = 1..;
        assert_eq!(IMMEDIATE.retry_blocking(|| Err::<(), _>(attempts.next()), |_| true), Err(Some(4)));
    }

    #[tokio::test]
    async fn waits_only_while_retries_remain() {
        let mut backoff = IMMEDIATE.start_backoff();
        for expected in [true, true, true, false] {
            assert_eq!(backoff.wait_for_retry().await, expected);
        }
    }

    #[test]
    fn stops_at_first_permanent_error() {
        let mut attempts = 1..;
        assert_eq!(IMMEDIATE.retry_blocking(|| Err::<(), _>(attempts.next()), |error| *error < Some(2)), Err(Some(2)));
    }

    #[test]
    fn retries_only_transient_statuses() {
        let is_retryable = |code| is_retryable_status(StatusCode::from_u16(code).unwrap());
        assert!([408, 429, 500, 502, 503, 504, 599].into_iter().all(is_retryable));
        assert!(![200, 304, 400, 401, 403, 404, 409, 501].into_iter().any(is_retryable));
    }

    #[test]
    fn parses_every_retry_after_format() {
        for text in [
            "90",
            "1711000890",
            "1711000890000",
            "2024-03-21T06:01:30Z",
            "Thu, 21 Mar 2024 06:01:30 GMT",
            "Thursday, 21-Mar-24 06:01:30 GMT",
            "Thu Mar 21 06:01:30 2024",
            "Thu, 21 Mar 2024 07:01:30 +0100",
        ] {
            assert_eq!(parse_retry_after(text, get_test_time()), Some(Duration::from_secs(90)), "{text}");
        }
        assert_eq!(parse_retry_after("2020-01-01T00:00:00Z", get_test_time()), Some(Duration::ZERO));
        for text in ["", "soon", "-1", "NaN", "inf"] {
            assert_eq!(parse_retry_after(text, get_test_time()), None, "{text}");
        }
    }

    #[test]
    fn measures_retry_after_date_from_server_clock() {
        let mut headers = HeaderMap::new();
        headers.insert(header::RETRY_AFTER, "Thu, 21 Mar 2024 06:10:00 GMT".parse().unwrap());
        assert_eq!(get_retry_after(&headers, get_test_time()), Some(Duration::from_secs(600)));
        headers.insert(header::DATE, "Thu, 21 Mar 2024 06:09:00 GMT".parse().unwrap());
        assert_eq!(get_retry_after(&headers, get_test_time()), Some(Duration::from_secs(60)));
    }
}
