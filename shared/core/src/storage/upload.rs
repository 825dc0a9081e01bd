//! Uploads objects of any size in bounded memory. An object becomes visible only when it is complete.

use std::sync::Arc;

use bytes::Bytes;
use futures::TryFutureExt;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload, PutPayloadMut};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use super::bucket::Bucket;
use crate::{Error, Result};

/// The minimum part size of S3 and Cloud Storage.
const PART_BYTES: usize = 5 << 20;
/// An object can have at most 10,000 parts, so the part size grows by `PART_BYTES` after each step of this many.
const PARTS_PER_STEP: usize = 2_000;
/// The concurrency of a standalone [`Upload`].
const MAX_CONCURRENT_PARTS: usize = 4;
/// The minimum and maximum number of bytes that one request reserves from the memory semaphore.
const PERMIT_BYTES: (usize, usize) = (PART_BYTES / 8, 2 * PART_BYTES);
const BLOCK_BYTES: usize = 64 << 10;

/// Uploads objects that are produced sequentially. Each completes in the background, so the next need not wait for its
/// last part, and all of them share one memory limit.
pub(super) struct UploadQueue {
    bucket: Bucket,
    memory_permits: Arc<Semaphore>,
    completions: JoinSet<Result<()>>,
    runtime: Handle,
}

impl UploadQueue {
    /// Allows `max_concurrent_parts` parts of 5 MiB in flight, or eight times as many small objects. Panics outside a
    /// Tokio runtime.
    pub fn new(bucket: &Bucket, max_concurrent_parts: usize) -> Self {
        let memory_permits = Arc::new(Semaphore::new(PERMIT_BYTES.1.max(max_concurrent_parts * PART_BYTES)));
        Self { bucket: bucket.clone(), memory_permits, completions: JoinSet::new(), runtime: Handle::current() }
    }

    pub fn start_upload(&self, key: &str) -> Upload {
        Upload {
            bucket: self.bucket.clone(),
            key: key.to_owned(),
            buffer: create_buffer(),
            multipart: None,
            part_count: 0,
            in_flight: JoinSet::new(),
            memory_permits: self.memory_permits.clone(),
            runtime: self.runtime.clone(),
        }
    }

    /// Completes `upload` in the background. A returned error may belong to an earlier upload.
    pub async fn submit_upload(&mut self, upload: Upload) -> Result<()> {
        let permit = upload.acquire_buffer_permit().await?;
        if self.bucket.location.get_cloud().is_none() {
            return upload.finish_with_permit(permit).await;
        }
        self.completions.spawn_on(upload.finish_with_permit(permit), &self.runtime);
        check_finished_tasks(&mut self.completions)
    }

    /// Waits for every submitted upload, even after one has failed, and returns the first error.
    pub async fn wait_for_uploads(&mut self) -> Result<()> {
        wait_for_tasks(&mut self.completions).await
    }
}

fn check_finished_tasks(tasks: &mut JoinSet<Result<()>>) -> Result<()> {
    std::iter::from_fn(|| tasks.try_join_next()).try_for_each(|finished| finished.unwrap_or(Err(Error::Cancelled)))
}

async fn wait_for_tasks(tasks: &mut JoinSet<Result<()>>) -> Result<()> {
    let mut outcome = Ok(());
    while let Some(finished) = tasks.join_next().await {
        outcome = outcome.and(finished.unwrap_or(Err(Error::Cancelled)));
    }
    outcome
}

/// The upload of one object. A small object needs one request. Dropping an unfinished upload aborts it.
pub struct Upload {
    bucket: Bucket,
    key: String,
    buffer: PutPayloadMut,
    multipart: Option<Box<dyn MultipartUpload>>,
    part_count: usize,
    in_flight: JoinSet<Result<()>>,
    memory_permits: Arc<Semaphore>,
    runtime: Handle,
}

impl Upload {
    /// Panics outside a Tokio runtime.
    pub fn new(bucket: &Bucket, key: &str) -> Self {
        UploadQueue::new(bucket, MAX_CONCURRENT_PARTS).start_upload(key)
    }

    pub async fn write_bytes(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let part_size = self.get_part_size();
            let (head, rest) = bytes.split_at(bytes.len().min(part_size - self.buffer.content_length()));
            self.buffer.extend_from_slice(head);
            bytes = rest;
            if self.buffer.content_length() == part_size {
                self.send_part(self.acquire_buffer_permit().await?).await?;
            }
        }
        Ok(())
    }

    pub async fn finish_upload(self) -> Result<()> {
        let permit = self.acquire_buffer_permit().await?;
        self.finish_with_permit(permit).await
    }

    async fn finish_with_permit(mut self, permit: OwnedSemaphorePermit) -> Result<()> {
        if self.multipart.is_none() {
            let body = Bytes::from(self.take_buffer());
            return self.bucket.put_object(&self.key, body).await;
        }
        if !self.buffer.is_empty() {
            self.send_part(permit).await?;
        }
        wait_for_tasks(&mut self.in_flight).await?;
        if let Some(multipart) = &mut self.multipart {
            multipart.complete().await.map_err(|error| self.bucket.build_error("write", &self.key, error))?;
        }
        self.multipart = None;
        Ok(())
    }

    fn acquire_buffer_permit(&self) -> impl Future<Output = Result<OwnedSemaphorePermit>> + use<> {
        let permit_count = self.buffer.content_length().clamp(PERMIT_BYTES.0, PERMIT_BYTES.1);
        self.memory_permits.clone().acquire_many_owned(permit_count as u32).map_err(|_| Error::Cancelled)
    }

    fn get_part_size(&self) -> usize {
        match self.bucket.location.get_cloud() {
            Some(_) => PART_BYTES * (1 + self.part_count / PARTS_PER_STEP),
            None => BLOCK_BYTES,
        }
    }

    fn take_buffer(&mut self) -> PutPayload {
        std::mem::replace(&mut self.buffer, create_buffer()).freeze()
    }

    async fn send_part(&mut self, permit: OwnedSemaphorePermit) -> Result<()> {
        check_finished_tasks(&mut self.in_flight)?;
        let part = self.take_buffer();
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            unstarted => {
                let started = self.bucket.store.put_multipart(&self.bucket.to_store_path(&self.key)?).await;
                unstarted.insert(started.map_err(|error| self.bucket.build_error("write", &self.key, error))?)
            }
        };
        let (request, bucket, key) = (multipart.put_part(part), self.bucket.clone(), self.key.clone());
        let request = async move {
            let _permit = permit;
            request.await.map_err(|error| bucket.build_error("write", &key, error))
        };
        match self.bucket.location.get_cloud() {
            Some(_) => drop(self.in_flight.spawn_on(request, &self.runtime)),
            None => request.await?,
        }
        self.part_count += 1;
        Ok(())
    }
}

fn create_buffer() -> PutPayloadMut {
    PutPayloadMut::new().with_block_size(BLOCK_BYTES)
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut multipart) = self.multipart.take() {
            // If the abort fails, the bucket's lifecycle rule deletes the parts.
            self.runtime.spawn(async move { multipart.abort().await });
        }
    }
}
