//! Limits the number of bytes that one input may decompress to.

use std::cell::Cell;

use crate::limits::{MAX_BUFFERED_BYTES, get_unpacked_limit, memory};

pub struct DecompressionLimit {
    compressed_bytes: u64,
    decompressed_bytes: Cell<u64>,
}

impl DecompressionLimit {
    pub fn new(compressed_bytes: u64) -> Self {
        Self { compressed_bytes, decompressed_bytes: Cell::new(0) }
    }

    pub fn add_bytes(&self, byte_count: u64) -> Result<(), String> {
        let limit = get_unpacked_limit(self.compressed_bytes);
        self.decompressed_bytes.set(self.decompressed_bytes.get().saturating_add(byte_count));
        if self.decompressed_bytes.get() <= limit {
            // Decoder windows, buffered members and long records all grow with the decompressed size.
            memory::reserve_bytes(
                self.decompressed_bytes.get().saturating_mul(memory::COPIES_IN_FLIGHT).min(MAX_BUFFERED_BYTES),
            );
            return Ok(());
        }
        Err(format!(
            "it unpacks to more than the {} MiB that a file of {} bytes is limited to; \
             split it, or pack it as a single zip",
            limit >> 20,
            self.compressed_bytes
        ))
    }
}
