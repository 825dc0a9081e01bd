//! Inflates complete members with libdeflate, which is almost twice as fast as streaming but needs them in memory.

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering};

use libdeflater::{DecompressionError, Decompressor};

use super::entry::{Method, ZipEntry};
use crate::unpack::blob_reader::BlobReader;
use crate::unpack::member::Purpose;
use crate::unpack::verifying_reader::{build_checksum_error, build_size_error};

/// The memory budget that all archives in the process share.
const BUDGET_BYTES: usize = 96 << 20;
/// For a smaller member, spawning a thread costs more than it saves.
const MIN_PARALLEL_BYTES: u64 = 512 << 10;
static AVAILABLE_BYTES: AtomicUsize = AtomicUsize::new(BUDGET_BYTES);

pub struct Inflater {
    primary: Buffer,
    /// The buffer of the next member, which is inflated concurrently on a second core.
    secondary: Buffer,
    /// The header offset of the member in `secondary`, and the result of inflating it.
    prefetched: Option<(u64, io::Result<()>)>,
    max_bytes: usize,
    /// `false` in a load, where the other cores are converting.
    is_parallel: bool,
}

impl Inflater {
    /// Sets `max_bytes` to the part of a function's 128 MiB that downloads, uploads and the conversion do not use.
    pub fn new(purpose: Purpose, is_remote: bool) -> Self {
        let max_bytes = match (purpose, is_remote) {
            (Purpose::Extract, false) => BUDGET_BYTES,
            (Purpose::Extract, true) => 16 << 20,
            (Purpose::Load, false) => 56 << 20,
            (Purpose::Load, true) => 8 << 20,
        };
        let is_parallel = purpose == Purpose::Extract
            && std::thread::available_parallelism().is_ok_and(|core_count| core_count.get() > 1);
        Self { primary: Buffer::default(), secondary: Buffer::default(), prefetched: None, max_bytes, is_parallel }
    }

    /// Returns the verified bytes of `entry`. Returns `None`, and reads nothing, if they exceed the memory budget.
    pub fn inflate_entry(
        &mut self,
        entry: &ZipEntry,
        next: Option<&ZipEntry>,
        zip: &mut BlobReader,
    ) -> io::Result<Option<&[u8]>> {
        if let Some((_, result)) = self.prefetched.take().filter(|(start, _)| *start == entry.header_start) {
            return result.map(|()| Some(self.secondary.get_inflated(entry)));
        }
        let Self { primary, secondary, max_bytes, .. } = self;
        if get_buffer_size(entry) > *max_bytes - secondary.bytes.len() {
            secondary.release_memory();
        }
        if !primary.reserve_capacity(entry, *max_bytes - secondary.bytes.len()) {
            return Ok(None);
        }
        primary.read_compressed(entry, zip)?;
        let is_large = |entry: &ZipEntry| matches!(entry.method, Method::Deflate) && entry.size >= MIN_PARALLEL_BYTES;
        let remaining_bytes = *max_bytes - primary.bytes.len();
        match next.filter(|next| {
            self.is_parallel && is_large(entry) && is_large(next) && secondary.reserve_capacity(next, remaining_bytes)
        }) {
            None => primary.inflate_entry(entry)?,
            Some(next) => std::thread::scope(|scope| {
                let handle = scope.spawn(|| primary.inflate_entry(entry));
                self.prefetched = Some((
                    next.header_start,
                    secondary.read_compressed(next, zip).and_then(|()| secondary.inflate_entry(next)),
                ));
                handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })?,
        }
        Ok(Some(self.primary.get_inflated(entry)))
    }
}

fn get_buffer_size(entry: &ZipEntry) -> usize {
    usize::try_from(entry.compressed_size.saturating_add(entry.size)).unwrap_or(usize::MAX)
}

/// Holds the compressed and inflated bytes of one member at a time. Its size counts against `BUDGET_BYTES`.
#[derive(Default)]
struct Buffer {
    decompressor: Decompressor,
    bytes: Vec<u8>,
}

impl Buffer {
    fn reserve_capacity(&mut self, entry: &ZipEntry, max_bytes: usize) -> bool {
        let required_bytes = get_buffer_size(entry);
        if self.bytes.len() < required_bytes && required_bytes <= max_bytes {
            self.release_memory();
            // Over-allocate by an eighth, so that members of similar size reuse the buffer.
            let get_grant = |available: usize| available.min(max_bytes).min(required_bytes + required_bytes / 8);
            let subtract_grant = |available| (available >= required_bytes).then(|| available - get_grant(available));
            if let Ok(available) = AVAILABLE_BYTES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, subtract_grant) {
                self.bytes = vec![0; get_grant(available)];
            }
        }
        self.bytes.len() >= required_bytes
    }

    fn read_compressed(&mut self, entry: &ZipEntry, zip: &mut BlobReader) -> io::Result<()> {
        entry.open_compressed(zip)?.read_exact(&mut self.bytes[..entry.compressed_size as usize])
    }

    fn inflate_entry(&mut self, entry: &ZipEntry) -> io::Result<()> {
        let (input, output) = self.bytes[..get_buffer_size(entry)].split_at_mut(entry.compressed_size as usize);
        match self.decompressor.deflate_decompress(input, output) {
            Err(DecompressionError::BadData) => Err(io::Error::other("its compressed bytes are not valid")),
            inflated if inflated != Ok(output.len()) => Err(build_size_error()),
            _ if libdeflater::crc32(output) != entry.crc => Err(build_checksum_error()),
            _ => Ok(()),
        }
    }

    fn get_inflated(&self, entry: &ZipEntry) -> &[u8] {
        &self.bytes[entry.compressed_size as usize..get_buffer_size(entry)]
    }

    fn release_memory(&mut self) {
        AVAILABLE_BYTES.fetch_add(std::mem::take(&mut self.bytes).len(), Ordering::Relaxed);
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.release_memory();
    }
}
