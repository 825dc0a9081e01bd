//! A cache of one expiring token, credential or secret.

use std::fmt;

use chrono::{DateTime, Utc};
use tokio::sync::Mutex;

use crate::clock::Clock;

/// Holds one value until it expires.
///
/// Expiry uses the wall clock, because a monotonic clock can stop while a platform keeps the process frozen.
pub struct TokenCache<T> {
    clock: Clock,
    entry: Mutex<Option<(T, DateTime<Utc>)>>,
}

impl<T: Clone> TokenCache<T> {
    pub fn new(clock: Clock) -> Self {
        Self { clock, entry: Mutex::default() }
    }

    /// Returns the cached value or, if there is none or it has expired, awaits `fetch` for a value and its expiry time.
    ///
    /// Concurrent callers wait for one fetch and share its value. An error is not cached, so the next caller fetches.
    pub async fn get_or_fetch<E>(&self, fetch: impl Future<Output = Result<(T, DateTime<Utc>), E>>) -> Result<T, E> {
        let mut entry = self.entry.lock().await;
        match &*entry {
            Some((value, expires_at)) if self.clock.get_time() < *expires_at => Ok(value.clone()),
            _ => Ok(entry.insert(fetch.await?).0.clone()),
        }
    }

    /// Returns the cached value, even if it has expired, unless there is none or `is_rejected` returns `true` for it.
    /// In that case awaits `fetch` and caches its value, as one atomic step. An error keeps the old value.
    pub async fn replace_if<E>(
        &self,
        is_rejected: impl FnOnce(&T) -> bool,
        fetch: impl Future<Output = Result<(T, DateTime<Utc>), E>>,
    ) -> Result<T, E> {
        let mut entry = self.entry.lock().await;
        match entry.as_ref().filter(|(value, _)| !is_rejected(value)) {
            Some((value, _)) => Ok(value.clone()),
            None => Ok(entry.insert(fetch.await?).0.clone()),
        }
    }

    pub async fn set_value(&self, value: T, expires_at: DateTime<Utc>) {
        *self.entry.lock().await = Some((value, expires_at));
    }

    pub async fn invalidate_value(&self) {
        *self.entry.lock().await = None;
    }
}

/// Omits the value, which is secret.
impl<T> fmt::Debug for TokenCache<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("TokenCache").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    const TTL: TimeDelta = TimeDelta::minutes(5);

    fn create_cache() -> TokenCache<&'static str> {
        TokenCache::new(Clock::new_manual(DateTime::UNIX_EPOCH))
    }

    /// Returns the cached token, or else caches `token` for `TTL`.
    async fn get_token(cache: &TokenCache<&'static str>, token: &'static str) -> &'static str {
        let fetch = async {
            tokio::task::yield_now().await;
            Ok::<_, ()>((token, cache.clock.get_time() + TTL))
        };
        cache.get_or_fetch(fetch).await.unwrap()
    }

    #[tokio::test]
    async fn fetches_again_at_expiry_time() {
        let cache = create_cache();
        assert_eq!(get_token(&cache, "first").await, "first");
        cache.clock.advance_time(TTL - TimeDelta::seconds(1));
        assert_eq!(get_token(&cache, "second").await, "first");
        cache.clock.advance_time(TimeDelta::seconds(1));
        assert_eq!(get_token(&cache, "third").await, "third");
    }

    #[tokio::test]
    async fn shares_one_fetch_among_concurrent_callers() {
        let cache = create_cache();
        let (left, right) = tokio::join!(get_token(&cache, "left"), get_token(&cache, "right"));
        assert_eq!(left, right);
    }

    #[tokio::test]
    async fn fetches_again_after_error() {
        let cache = create_cache();
        assert_eq!(cache.get_or_fetch(async { Err("timeout") }).await, Err("timeout"));
        assert_eq!(get_token(&cache, "first").await, "first");
    }

    #[tokio::test]
    async fn replaces_rejected_value_once() {
        let cache = create_cache();
        get_token(&cache, "rejected").await;
        let replace = |result| cache.replace_if(|token| *token == "rejected", std::future::ready(result));
        assert_eq!(replace(Err("timeout")).await, Err("timeout"));
        assert_eq!(get_token(&cache, "unused").await, "rejected");
        assert_eq!(replace(Ok(("first", DateTime::<Utc>::MAX_UTC))).await, Ok("first"));
        assert_eq!(replace(Ok(("second", DateTime::<Utc>::MAX_UTC))).await, Ok("first"));
    }

    #[tokio::test]
    async fn fetches_again_after_invalidation() {
        let cache = create_cache();
        get_token(&cache, "current").await;
        cache.invalidate_value().await;
        assert_eq!(get_token(&cache, "next").await, "next");
    }
}
