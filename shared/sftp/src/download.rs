//! Copies one version of a file to the mirror, provided that the file does not change meanwhile.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use snowchute_core::Error;
use snowchute_core::storage::{Mirror, RemoteVersion};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::client::Client;
use crate::error::{SftpError, SftpResult};
use crate::remote_file::RemoteFile;

/// A run waits at most this long for a file to reach `min_age`. A later run fetches a file that needs longer.
const MAX_WAIT: Duration = Duration::from_secs(60);
/// A file is observed for this long, because the server's clock may be behind, so that a growing file appears old.
/// It is also the resolution of modification times, so a write after the observation changes the version.
const MIN_OBSERVATION: TimeDelta = TimeDelta::seconds(1);
/// A file of this size is observed only during its download, which takes long enough to reveal an active upload.
const LONG_DOWNLOAD_BYTES: u64 = 64 << 20;
const MAX_CONCURRENT_UPLOADS: usize = 4;

pub struct Downloader<'a> {
    client: &'a Client,
    mirror: &'a Mirror,
    /// When the listing completed, by the monotonic clock and by the project's clock.
    listed_at: (Instant, DateTime<Utc>),
    /// Serializes the files that have several segments, because one such file can use all the bandwidth, and each has
    /// large buffers.
    large_file_lock: Mutex<()>,
}

impl<'a> Downloader<'a> {
    /// Call it when the listing has just completed, at `now`.
    pub fn new(client: &'a Client, mirror: &'a Mirror, now: DateTime<Utc>) -> Self {
        Self { client, mirror, listed_at: (Instant::now(), now), large_file_lock: Mutex::default() }
    }

    /// Stores the missing segments of `version`, and publishes it. Fails with [`SftpError::Changed`] if the file may
    /// still be growing.
    pub async fn copy_file(&self, version: &RemoteVersion) -> SftpResult<()> {
        let (min_age, (listed_at, listing_time)) = (self.client.source.min_age, self.listed_at);
        let age = (listing_time - version.get_modified_time()).max(TimeDelta::zero());
        let delay = (min_age - age).to_std().unwrap_or_default();
        if delay > MAX_WAIT {
            return Err(SftpError::Changed);
        }
        sleep_until(listed_at + delay).await;

        let mut file = RemoteFile::new(self.client, version);
        // The only segment of a small file is stored after the verification, so that it cannot be orphaned.
        let unstored_segment = match version.count_segments() {
            0 => None,
            1 => Some(file.read_range(0..version.size).await?),
            _ => self.store_missing_segments(&mut file, version).await.map(|()| None)?,
        };
        if version.size < LONG_DOWNLOAD_BYTES {
            sleep_until(listed_at + MIN_OBSERVATION.min(min_age).to_std().unwrap_or_default()).await;
        }
        file.verify_version().await?;
        if let Some(bytes) = unstored_segment {
            self.mirror.write_segment(version, 0, bytes).await?;
        }
        Ok(self.mirror.publish_copy(version).await?)
    }

    async fn store_missing_segments(&self, file: &mut RemoteFile<'_>, version: &RemoteVersion) -> SftpResult<()> {
        let _lock_guard = self.large_file_lock.lock().await;
        let (stored_indexes, mut uploads) = (self.mirror.start_copy(version).await?, JoinSet::new());
        let read_segments = async {
            for index in (0..version.count_segments()).filter(|index| !stored_indexes.contains(index)) {
                let bytes = file.read_range(version.get_segment_range(index)).await?;
                let (mirror, version) = (self.mirror.clone(), version.clone());
                uploads.spawn(async move { mirror.write_segment(&version, index, bytes).await });
                wait_for_uploads(&mut uploads, MAX_CONCURRENT_UPLOADS - 1).await?;
            }
            Ok(())
        };
        // The uploads finish even after a failed read, so that the next run does not repeat them.
        let read_result: SftpResult<()> = read_segments.await;
        wait_for_uploads(&mut uploads, 0).await?;
        read_result
    }
}

/// Waits until at most `max_pending` of `uploads` remain.
async fn wait_for_uploads(uploads: &mut JoinSet<Result<(), Error>>, max_pending: usize) -> Result<(), Error> {
    while uploads.len() > max_pending {
        uploads.join_next().await.and_then(Result::ok).unwrap_or(Err(Error::Cancelled))?;
    }
    Ok(())
}
