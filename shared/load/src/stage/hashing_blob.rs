//! Hashes a source's bytes as the converter reads them, so that they are downloaded only once.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use snowchute_model::Blob;

/// A [`Blob`] that computes the content hash of the blob that it wraps.
pub struct HashingBlob {
    blob: Arc<dyn Blob>,
    /// Has consumed the first `count()` bytes of `blob`.
    hasher: Mutex<blake3::Hasher>,
    plaintext_hash: OnceLock<String>,
}

impl HashingBlob {
    pub fn new(blob: Arc<dyn Blob>) -> Self {
        Self { blob, hasher: Mutex::default(), plaintext_hash: OnceLock::new() }
    }

    /// Reads the bytes that the converter skipped, and returns the hash of the complete blob or of its plaintext.
    pub fn finalize_hash(&self) -> io::Result<String> {
        if let Some(hash) = self.plaintext_hash.get() {
            return Ok(hash.clone());
        }
        let mut hasher = self.hasher.lock();
        let remainder = self.blob.read_range(hasher.count()..self.blob.get_size())?;
        Ok(hasher.update_reader(remainder)?.finalize().to_hex().to_string())
    }
}

impl Blob for HashingBlob {
    fn get_size(&self) -> u64 {
        self.blob.get_size()
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Box<dyn Read + Send + '_>> {
        Ok(Box::new(HashingReader { blob: self, offset: range.start, inner: self.blob.read_range(range)? }))
    }

    fn prefetch_range(&self, range: Range<u64>) {
        self.blob.prefetch_range(range);
    }

    fn record_plaintext_hash(&self, hash: &str) {
        self.plaintext_hash.get_or_init(|| hash.to_owned());
    }

    fn is_remote(&self) -> bool {
        self.blob.is_remote()
    }
}

struct HashingReader<'a> {
    blob: &'a HashingBlob,
    offset: u64,
    inner: Box<dyn Read + Send + 'a>,
}

impl Read for HashingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let mut hasher = self.blob.hasher.lock();
        let already_hashed = hasher.count().checked_sub(self.offset);
        if let Some(unhashed) = already_hashed.and_then(|skip| buffer[..length].get(skip as usize..)) {
            hasher.update(unhashed);
        }
        self.offset += length as u64;
        Ok(length)
    }
}
