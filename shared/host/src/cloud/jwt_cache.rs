//! Caches a JWT until shortly before the expiry time in its `exp` claim.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;
use snowchute_core::{Clock, Result, Secret, TokenCache};

/// A token is renewed this long before it expires. AWS's tokens are valid for only five minutes.
const EXPIRY_MARGIN: TimeDelta = TimeDelta::minutes(3);

pub struct JwtCache(TokenCache<Secret>);

impl JwtCache {
    pub fn new(clock: &Clock) -> Self {
        Self(TokenCache::new(clock.clone()))
    }

    /// Returns the cached token, or else awaits `fetch`. A token with no readable `exp` claim is not reused.
    pub async fn get_or_fetch(&self, fetch: impl Future<Output = Result<Secret>>) -> Result<Secret> {
        let fetch_with_expiry = async {
            let token = fetch.await?;
            let expiry = parse_jwt_expiry(token.expose_secret());
            Ok((token, expiry.map_or(DateTime::<Utc>::MIN_UTC, |expiry| expiry - EXPIRY_MARGIN)))
        };
        self.0.get_or_fetch(fetch_with_expiry).await
    }
}

fn parse_jwt_expiry(jwt: &str) -> Option<DateTime<Utc>> {
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?).ok()?;
    DateTime::from_timestamp(claims["exp"].as_u64()?.try_into().ok()?, 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_jwt(expiry_secs: u64) -> Secret {
        Secret::new(format!(
            "header.{}.signature",
            BASE64_URL_SAFE_NO_PAD.encode(format!(r#"{{"exp":{expiry_secs}}}"#))
        ))
    }

    async fn get_token(cache: &JwtCache, fetched: Secret) -> Secret {
        cache.get_or_fetch(async { Ok(fetched) }).await.unwrap()
    }

    #[tokio::test]
    async fn renews_token_three_minutes_before_expiry() {
        let clock = Clock::new_manual(DateTime::UNIX_EPOCH);
        let cache = JwtCache::new(&clock);
        get_token(&cache, build_jwt(300)).await;
        clock.advance_time(TimeDelta::seconds(119));
        assert_eq!(get_token(&cache, build_jwt(600)).await, build_jwt(300));
        clock.advance_time(TimeDelta::seconds(1));
        assert_eq!(get_token(&cache, build_jwt(600)).await, build_jwt(600));
    }

    #[tokio::test]
    async fn discards_token_without_expiry() {
        let cache = JwtCache::new(&Clock::new_manual(DateTime::UNIX_EPOCH));
        get_token(&cache, Secret::new("opaque")).await;
        assert_eq!(get_token(&cache, build_jwt(300)).await, build_jwt(300));
    }
}
