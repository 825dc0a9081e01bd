//! Classifies error responses, and decides whether and when a request is retried.

use std::time::Duration;

use chrono::{DateTime, Utc};
use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode};
use snowchute_core::retry::{Backoff, BackoffPolicy, get_server_time, is_retryable_status, parse_retry_after};
use snowchute_core::{Clock, Error};

use crate::error::{FetchError, FetchResult, MAX_RETRY_AFTER, RetryAfter};
use crate::http::body::{format_excerpt, read_body_head};
use crate::http::headers::get_header;
use crate::http::rate_limiter::RateLimiter;
use crate::redaction::Redactor;

/// The policy has no retry limit, because a throttled last attempt still needs a delay. [`RetryState`] has the limit.
const BACKOFF: BackoffPolicy =
    BackoffPolicy::new(Duration::from_millis(500), u32::MAX).with_max_delay(Duration::from_secs(30));

/// The retries of one request.
pub struct RetryState<'a> {
    rate_limiter: &'a RateLimiter<'a>,
    clock: &'a Clock,
    max_retries: u32,
    backoff: Backoff,
}

impl<'a> RetryState<'a> {
    pub fn new(rate_limiter: &'a RateLimiter<'a>, clock: &'a Clock, max_retries: u32) -> Self {
        Self { rate_limiter, clock, max_retries, backoff: BACKOFF.start_backoff() }
    }

    /// Waits until the request may be retried. Returns an error if `error` is permanent or `max_retries` is exceeded.
    pub async fn wait_before_retry(&mut self, error: FetchError) -> FetchResult<()> {
        let backoff_delay = self.backoff.take_delay().unwrap_or_default();
        let attempt_count = self.backoff.get_retry_count();
        let is_last_attempt = attempt_count > self.max_retries;
        match error {
            FetchError::Transient(_) if !is_last_attempt => tokio::time::sleep(backoff_delay).await,
            FetchError::Transient(error) if attempt_count == 1 => return Err(FetchError::Failed(error)),
            FetchError::Transient(error) => {
                return Err(FetchError::Failed(Error::from_source(format!("{attempt_count} attempts failed"), error)));
            }
            // Rate limiting is not a failure of this request, so the run is paused and no item counts as failed.
            FetchError::Throttled { reason, delay } => {
                let until = self.clock.get_time() + delay.unwrap_or(backoff_delay).min(MAX_RETRY_AFTER);
                let retry_after = RetryAfter { until, reason };
                match is_last_attempt {
                    true => self.rate_limiter.pause_requests(retry_after.clone()),
                    false => self.rate_limiter.apply_retry_after(retry_after.clone()),
                }
                self.rate_limiter.share_delay(&retry_after).await?;
            }
            error => return Err(error),
        }
        Ok(())
    }
}

/// Converts an unsuccessful response to an error. `server_name` names the sender in the message.
pub async fn classify_error_response(
    server_name: &str,
    response: Response,
    redactor: &Redactor,
    now: DateTime<Utc>,
) -> FetchError {
    let (status, delay) = (response.status(), get_requested_delay(&response, now));
    let excerpt = format_excerpt(&read_body_head(response).await, redactor);
    let reason = format!("{server_name} returned {status}{excerpt}");
    if delay.is_some() || status == StatusCode::TOO_MANY_REQUESTS {
        FetchError::Throttled { reason, delay }
    } else if is_retryable_status(status) {
        FetchError::new_transient(reason)
    } else {
        FetchError::Rejected { status, reason }
    }
}

/// Returns the delay that a 403, 429 or 503 response requests in its headers.
pub fn get_requested_delay(response: &Response, now: DateTime<Utc>) -> Option<Duration> {
    let status = response.status();
    matches!(status.as_u16(), 403 | 429 | 503).then(|| parse_delay_headers(status, response.headers(), now))?
}

/// Returns the delay in `Retry-After`. Without that header, returns the time until an exhausted quota is reset, which
/// GitHub also sends with a 403 or a 200.
pub fn parse_delay_headers(status: StatusCode, headers: &HeaderMap, now: DateTime<Utc>) -> Option<Duration> {
    let server_time = get_server_time(headers, now);
    if let Some(retry_after) = get_header(headers, "retry-after") {
        return parse_retry_after(retry_after, server_time);
    }
    ["x-ratelimit", "x-rate-limit", "ratelimit"].iter().find_map(|prefix| {
        let remaining = get_header(headers, &format!("{prefix}-remaining"));
        let is_exhausted = remaining.map_or(status == StatusCode::TOO_MANY_REQUESTS, |count| count == "0");
        let delay = parse_retry_after(get_header(headers, &format!("{prefix}-reset"))?, server_time);
        delay.filter(|delay| is_exhausted && !delay.is_zero())
    })
}
