//! A lock between processes, made of objects in a bucket.
//!
//! Locks are numbered objects, each created only if absent. The highest-numbered lock is held until its object is
//! emptied or `LEASE` has passed.

use std::time::Duration;

use bytes::Bytes;
use chrono::TimeDelta;
use snowchute_core::storage::Bucket;
use snowchute_core::{Result, generate_unique_suffix};

/// A lock older than this is treated as left by a crashed process.
const LEASE: TimeDelta = TimeDelta::seconds(90);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct BucketLock<'a> {
    bucket: &'a Bucket,
    key: String,
}

impl<'a> BucketLock<'a> {
    /// Waits for the lock whose objects are under `prefix`.
    pub async fn acquire_lock(bucket: &'a Bucket, prefix: &str) -> Result<Self> {
        let (holder_id, mut created_key) = (Bytes::from(generate_unique_suffix()), None);
        loop {
            let mut locks = bucket.list_objects(prefix).await?;
            locks.sort_by(|left, right| left.key.cmp(&right.key));
            let latest_lock = locks.pop();
            // A slow process may create a number that was already used and deleted, so the created lock counts only if
            // it is the highest.
            if let Some(key) =
                created_key.take().filter(|key| latest_lock.as_ref().is_some_and(|lock| lock.key == *key))
            {
                bucket.delete_objects(locks.into_iter().map(|lock| lock.key)).await?;
                return Ok(Self { bucket, key });
            }
            let lease_start = bucket.get_clock().get_time() - LEASE;
            if latest_lock.as_ref().is_some_and(|lock| lock.size > 0 && lock.time > lease_start) {
                tokio::time::sleep(POLL_INTERVAL).await;
                continue;
            }
            let last_number = latest_lock.and_then(|lock| lock.key[prefix.len()..].parse::<u64>().ok()).unwrap_or(0);
            let key = format!("{prefix}{:012}", last_number + 1);
            if bucket.create_object(&key, holder_id.clone()).await?
                || bucket.get_object(&key).await?.as_ref() == Some(&holder_id)
            {
                created_key = Some(key);
            }
        }
    }

    /// A failure is only logged, because the lease ends the lock too.
    pub async fn release_lock(self) {
        if let Err(error) = self.bucket.put_object(&self.key, Bytes::new()).await {
            tracing::warn!("cannot release the lock {}, so it is held until it expires: {error}", self.key);
        }
    }
}
