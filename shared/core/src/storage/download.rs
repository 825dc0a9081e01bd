//! Exposes objects as [`Blob`]s to the synchronous readers.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use object_store::{GetOptions, GetResult, GetResultPayload};
use parking_lot::Mutex;
use snowchute_config::Location;
use snowchute_model::Blob;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::bucket::Bucket;
use crate::{Error, ObjectVersion, Result};

/// One connection is slower than one core converts, so ranges are fetched concurrently. The product of these two
/// constants bounds the memory of a download.
const RANGE_BYTES: u64 = 1 << 20;
const MAX_CONCURRENT_RANGES: usize = 18;

/// Bridges the asynchronous reads of one task to synchronous readers.
///
/// Decoders report both a dropped connection and a corrupt file as an I/O error. The first storage error is therefore
/// recorded here, and overrides the task's result.
#[derive(Clone)]
pub struct BlockingReadContext {
    first_error: Arc<OnceLock<Error>>,
    runtime: Handle,
}

impl Default for BlockingReadContext {
    fn default() -> Self {
        Self { first_error: Arc::default(), runtime: Handle::current() }
    }
}

impl BlockingReadContext {
    /// Returns a blob whose reads are pinned to the version of `source`.
    pub fn open_source(&self, bucket: &Bucket, source: &ObjectVersion) -> Arc<dyn Blob> {
        let version_options = match &source.generation {
            Some(generation) => GetOptions { version: Some(generation.clone()), ..GetOptions::default() },
            None => GetOptions { if_match: source.e_tag.clone(), ..GetOptions::default() },
        };
        self.open_blob(bucket, &source.key, source.size, version_options)
    }

    /// Returns a blob for a work bucket object that is never overwritten.
    pub fn open_immutable(&self, bucket: &Bucket, key: &str, size: u64) -> Arc<dyn Blob> {
        self.open_blob(bucket, key, size, GetOptions::default())
    }

    fn open_blob(&self, bucket: &Bucket, key: &str, size: u64, version_options: GetOptions) -> Arc<dyn Blob> {
        let object = Arc::new(PinnedObject { bucket: bucket.clone(), key: key.to_owned(), version_options });
        Arc::new(StoredBlob { object, size, context: self.clone(), prefetched: Mutex::default() })
    }

    /// Runs `task` on a blocking thread. If the returned future is dropped, the task's next read fails.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        task: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        struct CancelOnDrop<'a>(&'a BlockingReadContext);
        impl Drop for CancelOnDrop<'_> {
            fn drop(&mut self) {
                self.0.record_error(Error::Cancelled);
            }
        }
        let _cancel_guard = CancelOnDrop(self);
        let span = tracing::Span::current();
        let outcome = tokio::task::spawn_blocking(move || span.in_scope(task)).await;
        match self.first_error.get() {
            Some(error) => Err(error.clone()),
            // The converter catches a decoder's panic itself, so this panic is a bug and not invalid data.
            None => outcome.unwrap_or_else(|_| {
                Err(Error::Retryable(
                    "snowchute panicked while reading a source, which is a bug; please report it".into(),
                ))
            }),
        }
    }

    fn record_error(&self, error: Error) -> io::Error {
        io::Error::other(self.first_error.get_or_init(|| error).clone())
    }

    fn check_error(&self) -> io::Result<()> {
        self.first_error.get().map_or(Ok(()), |error| Err(io::Error::other(error.clone())))
    }
}

struct PinnedObject {
    bucket: Bucket,
    key: String,
    version_options: GetOptions,
}

impl PinnedObject {
    async fn get_range(&self, range: Range<u64>) -> Result<GetResult> {
        let options = GetOptions { range: Some(range.into()), ..self.version_options.clone() };
        self.bucket
            .store
            .get_opts(&self.bucket.to_store_path(&self.key)?, options)
            .await
            .map_err(|error| self.classify_error(error))
    }

    /// Copies `range` into one buffer, because each chunk from the connection retains a much larger allocation.
    async fn fetch_range(self: Arc<Self>, range: Range<u64>) -> Result<Bytes> {
        self.get_range(range).await?.bytes().await.map_err(|error| self.classify_error(error))
    }

    fn classify_error(&self, error: object_store::Error) -> Error {
        match error {
            object_store::Error::NotFound { .. } | object_store::Error::Precondition { .. } => {
                Error::SourceChanged(self.key.clone())
            }
            error => self.bucket.build_error("read", &self.key, error),
        }
    }
}

type RangeTask = AbortOnDropHandle<Result<Bytes>>;

struct StoredBlob {
    object: Arc<PinnedObject>,
    size: u64,
    context: BlockingReadContext,
    prefetched: Mutex<HashMap<Range<u64>, Vec<RangeTask>>>,
}

impl StoredBlob {
    fn is_local(&self) -> bool {
        matches!(self.object.bucket.location, Location::Directory(_))
    }

    fn open_file(&self, range: Range<u64>) -> Result<Option<LocalReader<'_>>> {
        let GetResultPayload::File(mut file, _) =
            self.context.runtime.block_on(self.object.get_range(range.clone()))?.payload
        else {
            return Ok(None);
        };
        let initial_state = file.seek(SeekFrom::Start(range.start)).and_then(|_| read_file_state(&file));
        let initial_state =
            initial_state.map_err(|error| self.object.bucket.build_error("read", &self.object.key, error))?;
        Ok(Some(LocalReader { blob: self, file: file.take(range.end - range.start), initial_state }))
    }

    /// Splits `range` into download tasks. Each task is spawned when the iterator yields it.
    fn spawn_range_tasks(&self, range: Range<u64>) -> impl Iterator<Item = RangeTask> + use<> {
        let (object, runtime) = (self.object.clone(), self.context.runtime.clone());
        let starts = range.clone().step_by(RANGE_BYTES as usize);
        starts
            .map(move |start| object.clone().fetch_range(start..range.end.min(start + RANGE_BYTES)))
            .map(move |task| AbortOnDropHandle::new(runtime.spawn(task)))
    }

    fn download_range(&self, range: Range<u64>) -> BoxStream<'static, Result<Bytes>> {
        let prefetched = self.prefetched.lock().remove(&range);
        let tasks = match prefetched {
            Some(tasks) => stream::iter(tasks).left_stream(),
            None => stream::iter(self.spawn_range_tasks(range)).right_stream(),
        };
        tasks.buffered(MAX_CONCURRENT_RANGES).map(|fetched| fetched.unwrap_or(Err(Error::Cancelled))).boxed()
    }
}

impl Blob for StoredBlob {
    fn get_size(&self) -> u64 {
        self.size
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Box<dyn Read + Send + '_>> {
        self.context.check_error()?;
        if range.is_empty() {
            return Ok(Box::new(io::empty()));
        }
        if self.is_local()
            && let Some(file) = self.open_file(range.clone()).map_err(|error| self.context.record_error(error))?
        {
            return Ok(Box::new(file));
        }
        Ok(Box::new(RemoteReader { context: &self.context, chunks: self.download_range(range), chunk: Bytes::new() }))
    }

    fn is_remote(&self) -> bool {
        !self.is_local()
    }

    fn prefetch_range(&self, range: Range<u64>) {
        if self.is_remote() && !range.is_empty() {
            self.prefetched.lock().entry(range.clone()).or_insert_with(|| self.spawn_range_tasks(range).collect());
        }
    }
}

struct RemoteReader<'a> {
    context: &'a BlockingReadContext,
    chunks: BoxStream<'static, Result<Bytes>>,
    chunk: Bytes,
}

impl Read for RemoteReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.context.check_error()?;
        while self.chunk.is_empty() {
            match self.context.runtime.block_on(self.chunks.next()) {
                Some(chunk) => self.chunk = chunk.map_err(|error| self.context.record_error(error))?,
                None => return Ok(0),
            }
        }
        let length = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}

type FileState = (u64, std::time::SystemTime);

fn read_file_state(file: &File) -> io::Result<FileState> {
    let metadata = file.metadata()?;
    Ok((metadata.len(), metadata.modified()?))
}

/// Reads a local file. Unlike an object, a file can change while it is open, so each read checks its size and time.
struct LocalReader<'a> {
    blob: &'a StoredBlob,
    file: io::Take<File>,
    initial_state: FileState,
}

impl Read for LocalReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let StoredBlob { object, context, .. } = self.blob;
        context.check_error()?;
        match self.file.read(buffer).and_then(|length| Ok((length, read_file_state(self.file.get_ref())?))) {
            Ok((length, state)) if state == self.initial_state => Ok(length),
            Ok(_) => Err(context.record_error(Error::SourceChanged(object.key.clone()))),
            Err(error) => Err(context.record_error(object.bucket.build_error("read", &object.key, error))),
        }
    }
}
