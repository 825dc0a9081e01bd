//! Exposes asynchronous uploads to synchronous writers.

use std::io;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::bucket::Bucket;
use super::upload::{Upload, UploadQueue};
use crate::error::Result;

/// Writes objects from blocking threads. Several threads may share it, and all its uploads share one memory limit.
///
/// Create it inside a Tokio runtime. Every method that performs I/O blocks, and panics on a runtime's worker thread.
pub struct BlockingUploader {
    bucket: Bucket,
    queue: Mutex<UploadQueue>,
    runtime: Handle,
}

impl BlockingUploader {
    /// Allows `max_concurrent_parts` parts of 5 MiB in flight, or eight times as many small objects.
    pub fn new(bucket: &Bucket, max_concurrent_parts: usize) -> Self {
        let queue = Mutex::new(UploadQueue::new(bucket, max_concurrent_parts));
        Self { bucket: bucket.clone(), queue, runtime: Handle::current() }
    }

    pub fn start_upload(&self, key: &str) -> BlockingUpload<'_> {
        BlockingUpload { uploader: self, upload: self.queue.lock().start_upload(key), key: key.to_owned(), size: 0 }
    }

    /// Waits for every finished upload to become visible, even after one has failed, and returns the first error.
    pub fn wait_for_uploads(&self) -> Result<()> {
        self.runtime.block_on(self.queue.lock().wait_for_uploads())
    }

    /// Deletes the objects at `keys`. A missing object is not an error.
    pub fn delete_objects(&self, keys: impl IntoIterator<Item = String>) -> Result<()> {
        self.runtime.block_on(self.bucket.delete_objects(keys))
    }
}

/// An object that is being written. Dropping it before [`finish_upload`](Self::finish_upload) aborts the upload.
pub struct BlockingUpload<'a> {
    uploader: &'a BlockingUploader,
    upload: Upload,
    key: String,
    size: u64,
}

impl BlockingUpload<'_> {
    pub fn get_key(&self) -> &str {
        &self.key
    }

    /// Returns the number of bytes written so far.
    pub fn get_size(&self) -> u64 {
        self.size
    }

    /// Appends `bytes`. Blocks while the uploader's memory limit is reached.
    pub fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.uploader.runtime.block_on(self.upload.write_bytes(bytes))?;
        self.size += bytes.len() as u64;
        Ok(())
    }

    /// Completes the object in the background; [`BlockingUploader::wait_for_uploads`] confirms that it was written. A
    /// returned error may belong to an earlier upload.
    pub fn finish_upload(self) -> Result<()> {
        self.uploader.runtime.block_on(self.uploader.queue.lock().submit_upload(self.upload))
    }
}

impl io::Write for BlockingUpload<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_bytes(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
