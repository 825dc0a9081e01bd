//! The input of a conversion.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

/// Immutable bytes with random access. Every read of a range must return the same bytes, because a load may need a
/// second pass.
pub trait Blob: Send + Sync {
    fn get_size(&self) -> u64;

    /// Streams `range`, which must end at or before `get_size()`. In a bucket, each call costs a round trip and reads
    /// ahead.
    fn read_range(&self, range: Range<u64>) -> io::Result<Box<dyn Read + Send + '_>>;

    /// Hints that exactly this range will be read soon. An implementation may buffer it until then.
    fn prefetch_range(&self, _range: Range<u64>) {}

    /// Receives the BLAKE3 hash of the plaintext, if these bytes are an OpenPGP message. Unlike the hash of the bytes,
    /// it is the same each time that the content is encrypted.
    fn record_plaintext_hash(&self, _hash: &str) {}

    /// Returns whether reads cross a network, and therefore hold read-ahead buffers.
    fn is_remote(&self) -> bool {
        false
    }

    /// Returns whether one complete read is cheaper than ranged reads. The remote threshold is the read-ahead size.
    fn is_small(&self) -> bool {
        self.get_size() <= if self.is_remote() { 16 << 20 } else { 2 << 20 }
    }
}

/// Iterates over `files`, and prefetches the small ones that follow, so that each does not wait for its own round trip.
pub fn iter_with_prefetch<T>(files: &[T], get_blob: fn(&T) -> &Arc<dyn Blob>) -> impl Iterator<Item = &T> {
    const PREFETCH_FILE_COUNT: usize = 32;
    const MAX_PREFETCH_BYTES: u64 = 512 << 10;
    let prefetch = |blob: &Arc<dyn Blob>| {
        blob.prefetch_range(0..if blob.get_size() <= MAX_PREFETCH_BYTES { blob.get_size() } else { 0 })
    };
    let mut upcoming_blobs = files.iter().skip(1).map(get_blob);
    upcoming_blobs.by_ref().take(PREFETCH_FILE_COUNT).for_each(prefetch);
    files.iter().inspect(move |_| upcoming_blobs.next().into_iter().for_each(prefetch))
}

impl Blob for Vec<u8> {
    fn get_size(&self) -> u64 {
        self.len() as u64
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Box<dyn Read + Send + '_>> {
        Ok(Box::new(&self[range.start as usize..range.end as usize]))
    }
}

/// One file of a load.
#[derive(Clone)]
pub struct Input {
    /// The file's name in messages. Its extension is a hint for format detection.
    pub name: String,
    /// The value of the `_source` column for this file's rows.
    pub source: Arc<str>,
    /// Columns that have one value for the entire file, such as a part of its path.
    pub captures: Vec<(String, String)>,
    pub blob: Arc<dyn Blob>,
}
