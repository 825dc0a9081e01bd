//! Serializes the conversions of a process that need far more memory than the size of their input predicts.
//!
//! A caller admits concurrent conversions by input size. Each reader's limits bound one conversion, but dozens of
//! small, highly compressed files could still exhaust the process's memory together, and fail the other conversions.

use std::cell::{Cell, RefCell};

use parking_lot::{Mutex, MutexGuard};

use crate::limits;

/// A conversion may use this much, plus [`SHARED_RATIO`] bytes for each input byte, without the lock.
const SHARED_BASE_BYTES: u64 = 4 << 20;
const SHARED_RATIO: u64 = 1_000;

static LARGE_CONVERSION_LOCK: Mutex<()> = Mutex::new(());

thread_local! {
    static THRESHOLD_BYTES: Cell<u64> = const { Cell::new(u64::MAX) };
    static GUARD: RefCell<Option<MutexGuard<'static, ()>>> = const { RefCell::new(None) };
}

/// Makes [`reserve_bytes`] effective on the current thread, and releases the lock when it is dropped.
pub struct ConversionScope(());

impl ConversionScope {
    pub fn new(input_bytes: u64) -> Self {
        let threshold = input_bytes.saturating_mul(SHARED_RATIO).saturating_add(SHARED_BASE_BYTES);
        THRESHOLD_BYTES.set(threshold.min(limits::MAX_BUFFERED_BYTES));
        Self(())
    }
}

impl Drop for ConversionScope {
    fn drop(&mut self) {
        THRESHOLD_BYTES.set(u64::MAX);
        GUARD.take();
    }
}

/// Declares that the conversion is about to use `byte_count` bytes. Past its threshold, blocks until it has the lock.
pub fn reserve_bytes(byte_count: u64) {
    if byte_count > THRESHOLD_BYTES.get() {
        GUARD.set(Some(LARGE_CONVERSION_LOCK.lock()));
        THRESHOLD_BYTES.set(u64::MAX);
    }
}

/// Peak memory for each decoded byte in flight: the reader's copy, the column, its page and the compressed page.
pub const COPIES_IN_FLIGHT: u64 = 4;
