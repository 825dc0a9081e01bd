//! Stores a delay that the server requested, so that it applies to every later invocation for a feed or a connection.

use snowchute_core::Result;
use snowchute_core::storage::Bucket;

use crate::error::{MAX_RETRY_AFTER, RetryAfter};

pub struct PauseStore<'a> {
    bucket: &'a Bucket,
    key: String,
}

impl<'a> PauseStore<'a> {
    /// `prefix` is the state prefix of a feed or of a connection.
    pub fn new(bucket: &'a Bucket, prefix: &str) -> Self {
        Self { bucket, key: format!("{prefix}hold.json") }
    }

    /// Returns the delay unless it has ended. Ignores a delay beyond `MAX_RETRY_AFTER`, which format 1 allowed. The
    /// server repeats one that still applies.
    pub async fn read_pause(&self) -> Result<Option<RetryAfter>> {
        let retry_after = self.bucket.get_json::<RetryAfter>(&self.key).await?;
        let now = self.bucket.get_clock().get_time();
        Ok(retry_after.filter(|retry_after| now < retry_after.until && retry_after.until <= now + MAX_RETRY_AFTER))
    }

    /// Stores `retry_after`, unless the stored delay ends later.
    pub async fn extend_pause(&self, retry_after: &RetryAfter) -> Result<()> {
        match self.read_pause().await? {
            Some(stored) if stored.until >= retry_after.until => Ok(()),
            _ => self.bucket.put_json(&self.key, retry_after).await,
        }
    }

    pub async fn delete_pause(&self) -> Result<()> {
        self.bucket.delete_object(&self.key).await
    }
}
