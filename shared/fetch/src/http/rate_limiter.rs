//! Spaces requests by `requests_per_minute` and applies the delays that the server requests.
//!
//! The limit and the delays of a connection are stored in the work bucket, because its pipelines may run in different
//! processes.

use std::time::Duration;

use parking_lot::Mutex;
use snowchute_config::Fetch;
use snowchute_core::storage::Bucket;
use snowchute_core::{Clock, Deadline, Project, Result};
use tokio::time::{Instant, sleep_until};

use crate::error::{FetchError, FetchResult, RetryAfter};
use crate::state::pause::PauseStore;
use crate::state::shared_permits::SharedPermits;

/// Decides when each request of an invocation may start. Concurrent requests share one limiter.
pub struct RateLimiter<'a> {
    min_interval: Duration,
    max_wait: Duration,
    clock: &'a Clock,
    deadline: &'a Deadline,
    state: Mutex<LimiterState>,
    /// `None` unless the fetch has a connection.
    pub connection_pause: Option<PauseStore<'a>>,
    /// `None` unless its connection has `requests_per_minute`.
    connection_permits: Option<SharedPermits<'a>>,
}

struct LimiterState {
    next_start: Instant,
    /// The server-requested delay that ends last.
    retry_after: Option<RetryAfter>,
    is_paused: bool,
}

impl<'a> RateLimiter<'a> {
    /// `bucket` stores the state of the connection of `fetch`.
    pub fn new(project: &'a Project, fetch: &Fetch, bucket: &'a Bucket, deadline: &'a Deadline) -> Self {
        let min_interval = fetch.requests_per_minute.and_then(|rate| Duration::from_secs(60).checked_div(rate));
        let max_wait = fetch.max_wait.0.to_std().unwrap_or_default();
        let state = Mutex::new(LimiterState { next_start: Instant::now(), retry_after: None, is_paused: false });
        let connection = fetch.connection.as_ref().and_then(|name| project.config.connections.get_key_value(name));
        let prefix = connection.map(|(name, _)| format!("fetches/v1/connections/{name}/"));
        let connection_rate = connection.and_then(|(_, connection)| connection.requests_per_minute);
        Self {
            min_interval: min_interval.unwrap_or_default(),
            max_wait,
            clock: &project.clock,
            deadline,
            state,
            connection_pause: prefix.as_ref().map(|prefix| PauseStore::new(bucket, prefix)),
            connection_permits: prefix
                .zip(connection_rate)
                .map(|(prefix, rate)| SharedPermits::new(bucket, &prefix, rate)),
        }
    }

    /// Waits until a request may start, or returns `RateLimited` if the limiter is paused. Start times are not reserved
    /// in advance, so a server-requested delay also applies to requests that are already waiting.
    pub async fn acquire_permit(&self) -> FetchResult<()> {
        loop {
            let next_start = {
                let (mut state, now) = (self.state.lock(), Instant::now());
                if let Some(retry_after) = state.retry_after.as_ref().filter(|_| state.is_paused) {
                    return Err(FetchError::RateLimited(retry_after.clone()));
                }
                if state.next_start <= now {
                    state.next_start = now + self.min_interval;
                    return Ok(());
                }
                state.next_start
            };
            sleep_until(next_start).await;
        }
    }

    /// Waits for a permit of the connection, if there is one. Returns `false` if the server has requested a delay from
    /// any of its pipelines, in which case the caller must call `acquire_permit` again.
    pub async fn acquire_connection_permit(&self) -> Result<bool> {
        let Some(pause) = &self.connection_pause else { return Ok(true) };
        let mut retry_after = pause.read_pause().await?;
        if let Some(permits) = self.connection_permits.as_ref().filter(|_| retry_after.is_none()) {
            permits.acquire_permit().await?;
            retry_after = pause.read_pause().await?;
        }
        Ok(retry_after.map(|retry_after| self.apply_retry_after(retry_after)).is_none())
    }

    /// Makes `retry_after` apply to the other pipelines of the connection, if there is one.
    pub async fn share_delay(&self, retry_after: &RetryAfter) -> Result<()> {
        match &self.connection_pause {
            Some(pause) => pause.extend_pause(retry_after).await,
            None => Ok(()),
        }
    }

    /// Delays all requests until `retry_after.until`. If the delay exceeds `max_wait` or the time to the deadline,
    /// pauses the limiter instead.
    pub fn apply_retry_after(&self, retry_after: RetryAfter) {
        let Ok(delay) = (retry_after.until - self.clock.get_time()).to_std() else { return };
        if delay > self.deadline.get_remaining_time().map_or(self.max_wait, |remaining| remaining.min(self.max_wait)) {
            return self.pause_requests(retry_after);
        }
        tracing::info!(event = "fetch_throttled", "{retry_after}");
        let mut state = self.state.lock();
        state.next_start = state.next_start.max(Instant::now() + delay);
        state.extend_delay(retry_after);
    }

    /// Makes every later call of `acquire_permit` fail with `RateLimited`.
    pub fn pause_requests(&self, retry_after: RetryAfter) {
        let mut state = self.state.lock();
        state.is_paused = true;
        state.extend_delay(retry_after);
    }

    /// Returns the delay that this invocation has not waited for, which a later invocation must apply.
    pub fn get_pending_delay(&self) -> Option<RetryAfter> {
        let state = self.state.lock();
        state.retry_after.clone().filter(|retry_after| state.is_paused || retry_after.until > self.clock.get_time())
    }
}

impl LimiterState {
    fn extend_delay(&mut self, retry_after: RetryAfter) {
        self.retry_after =
            self.retry_after.take().into_iter().chain([retry_after]).max_by_key(|retry_after| retry_after.until);
    }
}
