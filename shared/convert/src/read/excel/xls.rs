//! Opens an xls file, after estimating what `calamine` will allocate for it.
//!
//! `calamine` decodes every sheet when it opens the file, and copies a shared string into each cell that refers
//! to it.

use std::io::Read;

use calamine::{Data, Xls, XlsError, XlsOptions};
use snowchute_model::{Blob, Diagnostic};

use super::error::{ENCRYPTED_MESSAGE, wrap_calamine_error, wrap_read_error};
use crate::limits;
use crate::limits::memory;
use crate::unpack::BlobReader;

// Record types, from [MS-XLS].
const FORMULA: u16 = 0x0006;
const EOF: u16 = 0x000A;
const FILE_PASS: u16 = 0x002F;
const CONTINUE: u16 = 0x003C;
const BOUND_SHEET: u16 = 0x0085;
const MUL_RK: u16 = 0x00BD;
const SST: u16 = 0x00FC;
const LABEL_SST: u16 = 0x00FD;
const STRING: u16 = 0x0207;
const ARRAY: u16 = 0x0221;
const SHARED_FORMULA: u16 = 0x04BC;
const BOF: u16 = 0x0809;
/// `Number`, `Label`, `RString`, `BoolErr`, `String` and `RK`.
const OTHER_CELLS: [u16; 6] = [0x0203, 0x0204, 0x00D6, 0x0205, STRING, 0x027E];

/// The memory of a cell: one copy in its sheet's dense range, and one in either the preceding sparse list or the later
/// clone.
const CELL_BYTES: u64 = 2 * size_of::<Data>() as u64;

pub fn open_xls(blob: &dyn Blob) -> Result<Xls<BlobReader<'_>>, Diagnostic> {
    let limit_bytes = limits::get_decoded_limit(blob.get_size());
    let build_size_error = || {
        let limit_mib = limit_bytes >> 20;
        Diagnostic::from(format!(
            "an xls file must be held in memory, and this one exceeds the limit of {limit_mib} MiB; save it as xlsx"
        ))
    };
    let mut file = cfb::CompoundFile::open(BlobReader::new(blob)).map_err(wrap_read_error)?;
    if file.exists("EncryptedPackage") {
        return Err(ENCRYPTED_MESSAGE.into());
    }
    let stream = file.open_stream("Workbook").or_else(|_| file.open_stream("Book")).map_err(wrap_read_error)?;
    if stream.len() > limits::MAX_WORKBOOK_BUFFER_BYTES {
        return Err(build_size_error());
    }
    let mut bytes = Vec::new();
    stream.take(limits::MAX_WORKBOOK_BUFFER_BYTES).read_to_end(&mut bytes).map_err(wrap_read_error)?;
    let estimate = estimate_decoded_bytes(&bytes, limit_bytes).ok_or_else(build_size_error)?;
    drop((bytes, file));
    memory::reserve_bytes(estimate);
    // This also bounds the empty cells between the cells that were counted.
    let mut options = XlsOptions::default();
    options.max_cells = (limit_bytes / CELL_BYTES) as usize;
    Xls::new_with_options(BlobReader::new(blob), options).map_err(|error| match error {
        XlsError::CellLimitExceeded { .. } => build_size_error(),
        other => wrap_calamine_error(other),
    })
}

/// Yields the type and body of each complete record at the start of `stream`.
fn iter_records(mut stream: &[u8]) -> impl Iterator<Item = (u16, &[u8])> + Clone {
    std::iter::from_fn(move || {
        let header = stream.split_off(..4)?;
        Some((read_integer::<2>(header, 0) as u16, stream.split_off(..read_integer::<2>(header, 2))?))
    })
}

/// Reads the little-endian integer of `N` bytes at `offset`. Missing bytes are treated as 0.
fn read_integer<const N: usize>(bytes: &[u8], offset: usize) -> usize {
    (offset..offset + N).rev().fold(0, |value, index| value << 8 | usize::from(bytes.get(index).copied().unwrap_or(0)))
}

/// Estimates the memory that decoding `stream` requires. Returns `None` if the estimate exceeds `limit_bytes`.
fn estimate_decoded_bytes(stream: &[u8], limit_bytes: u64) -> Option<u64> {
    let (mut sheet_offsets, mut string_lengths) = (Vec::new(), Vec::new());
    let mut records = iter_records(stream);
    while let Some((record_type, body)) = records.next() {
        match record_type {
            // The records are encrypted. `calamine` reports that without decoding them.
            FILE_PASS if read_integer::<2>(body, 0) != 0 => return Some(0),
            BOUND_SHEET => sheet_offsets.push(read_integer::<4>(body, 0)),
            SST => {
                let continuations = records.clone().map_while(|(kind, body)| (kind == CONTINUE).then_some(body));
                string_lengths = measure_strings(body.get(8..).unwrap_or_default(), continuations);
            }
            EOF => break,
            _ => {}
        }
    }
    let mut estimate: u64 = string_lengths.iter().map(|&length| u64::from(length) + CELL_BYTES / 2).sum();
    for offset in sheet_offsets {
        let (mut depth, mut shared_formula_length, mut column_span) = (0, 0, 0);
        let (mut sheet_bytes, mut row_span) = (0, 0);
        for (record_type, body) in iter_records(stream.get(offset..).unwrap_or_default()) {
            let length = body.len() as u64;
            let cell_bytes = match record_type {
                LABEL_SST => 2 * u64::from(string_lengths.get(read_integer::<4>(body, 6)).copied().unwrap_or(0)),
                // A formula is kept as text, and each cell of a shared formula has its own copy.
                FORMULA => 2 * (length + shared_formula_length),
                MUL_RK => length / 6 * CELL_BYTES,
                _ if OTHER_CELLS.contains(&record_type) => length,
                _ => 0,
            };
            match record_type {
                BOF => depth += 1,
                EOF if depth <= 1 => break,
                EOF => depth -= 1,
                ARRAY | SHARED_FORMULA => shared_formula_length = length,
                LABEL_SST | FORMULA | MUL_RK => sheet_bytes += CELL_BYTES + cell_bytes,
                _ if cell_bytes > 0 => sheet_bytes += CELL_BYTES + cell_bytes,
                // Sheets can share records, so every record is charged in order to bound the total read time.
                _ => sheet_bytes += 1,
            }
            if cell_bytes > 0 && record_type != STRING {
                row_span = row_span.max(read_integer::<2>(body, 0) as u64 + 1);
                column_span = column_span.max(read_integer::<2>(body, 2) as u64 + 1);
            }
            if estimate + sheet_bytes > limit_bytes {
                return None;
            }
        }
        estimate += sheet_bytes.max(row_span * column_span * CELL_BYTES).min(limit_bytes - estimate.min(limit_bytes));
    }
    (estimate <= limit_bytes).then_some(estimate)
}

/// Returns an upper bound on the UTF-8 length of each shared string. A string can span the `continuations` of its
/// record.
fn measure_strings<'a>(mut body: &'a [u8], mut continuations: impl Iterator<Item = &'a [u8]>) -> Vec<u32> {
    let mut lengths = Vec::new();
    let mut measure_next = || {
        while body.is_empty() {
            body = continuations.next()?;
        }
        let header = body.split_off(..3)?;
        let (mut char_count, mut flags, mut length) = (read_integer::<2>(header, 0), header[2], 0);
        let mut skipped_length = if flags & 8 == 0 { 0 } else { 4 * read_integer::<2>(body.split_off(..2)?, 0) };
        skipped_length += if flags & 4 == 0 { 0 } else { read_integer::<4>(body.split_off(..4)?, 0) };
        loop {
            let char_width = 1 + usize::from(flags & 1);
            let count = char_count.min(body.len() / char_width);
            let text = body.split_off(..count * char_width)?;
            length += if char_width == 1 && text.is_ascii() { count } else { count * (char_width + 1) };
            char_count -= count;
            if char_count == 0 {
                break;
            }
            // The characters continue after a new byte of flags.
            body = continuations.next()?;
            flags = *body.split_off_first()?;
        }
        while skipped_length > body.len() {
            skipped_length -= body.len();
            body = continuations.next()?;
        }
        body = &body[skipped_length..];
        Some(length as u32)
    };
    lengths.extend(std::iter::from_fn(&mut measure_next));
    lengths
}
