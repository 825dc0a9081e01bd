//! Divides the `requests_per_minute` of a connection among all processes that use it.
//!
//! Time is divided into intervals, each of which allows a fixed number of requests. A process reserves a future
//! interval by creating the object that is named after its start, so no two processes have the same one. A crashed
//! process wastes at most one interval, and holds no lock.

use std::time::Duration;

use bytes::Bytes;
use snowchute_core::Result;
use snowchute_core::storage::Bucket;
use tokio::sync::Mutex;

const MILLIS_PER_MINUTE: u64 = 60_000;
/// A reservation takes two bucket requests, so at a high rate one interval has several permits.
const MIN_INTERVAL_MILLIS: u64 = 100;
/// A reservation is deleted only this long after its start, so that a process with a slow clock cannot repeat it.
const RETENTION_MILLIS: u64 = 10_000;
const MIN_DELETION_BATCH_SIZE: usize = 16;

pub struct SharedPermits<'a> {
    bucket: &'a Bucket,
    prefix: String,
    interval_millis: u64,
    permits_per_interval: u64,
    reservation: Mutex<Reservation>,
}

#[derive(Default)]
struct Reservation {
    /// The Unix time at which the interval ends.
    end_millis: u64,
    permit_count: u64,
}

impl<'a> SharedPermits<'a> {
    /// `prefix` is the state prefix of the connection.
    pub fn new(bucket: &'a Bucket, prefix: &str, requests_per_minute: u32) -> Self {
        let rate = u64::from(requests_per_minute);
        let permits_per_interval = (MIN_INTERVAL_MILLIS * rate).div_ceil(MILLIS_PER_MINUTE);
        let interval_millis = (MILLIS_PER_MINUTE * permits_per_interval).div_ceil(rate);
        let (prefix, reservation) = (format!("{prefix}permits/"), Mutex::default());
        Self { bucket, prefix, interval_millis, permits_per_interval, reservation }
    }

    /// Waits until a request may start.
    pub async fn acquire_permit(&self) -> Result<()> {
        let mut reservation = self.reservation.lock().await;
        if reservation.permit_count == 0 || self.get_time_millis() >= reservation.end_millis {
            let start_millis = self.reserve_interval().await?;
            tokio::time::sleep(Duration::from_millis(start_millis.saturating_sub(self.get_time_millis()))).await;
            let end_millis = start_millis + self.interval_millis;
            *reservation = Reservation { end_millis, permit_count: self.permits_per_interval };
        }
        reservation.permit_count -= 1;
        Ok(())
    }

    /// Reserves the first future interval after those of other processes, and returns its start.
    async fn reserve_interval(&self) -> Result<u64> {
        let objects = self.bucket.list_objects(&self.prefix).await?;
        let starts: Vec<u64> =
            objects.iter().filter_map(|object| object.key[self.prefix.len()..].parse().ok()).collect();
        let retention_start = self.get_time_millis().saturating_sub(RETENTION_MILLIS);
        let expired_starts = starts.iter().filter(|start| **start < retention_start);
        let expired_keys: Vec<String> = expired_starts.map(|start| self.format_key(*start)).collect();
        if expired_keys.len() >= MIN_DELETION_BATCH_SIZE {
            self.bucket.delete_objects(expired_keys).await?;
        }
        let mut earliest_start = starts.into_iter().max().map_or(0, |start| start + self.interval_millis);
        loop {
            let start = earliest_start.max(self.get_time_millis()).next_multiple_of(self.interval_millis);
            if self.bucket.create_object(&self.format_key(start), Bytes::new()).await? {
                return Ok(start);
            }
            earliest_start = start + self.interval_millis;
        }
    }

    fn format_key(&self, start_millis: u64) -> String {
        format!("{}{start_millis}", self.prefix)
    }

    fn get_time_millis(&self) -> u64 {
        self.bucket.get_clock().get_time().timestamp_millis().unsigned_abs()
    }
}
