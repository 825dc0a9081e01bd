//! Computes an upper bound on the memory for decoding a page, without decoding its values.
//!
//! Run-length and prefix encodings can expand a few bytes to gigabytes, so the size of a page is not a bound.

use std::io;

use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::data_type::ByteArray;
use parquet::schema::types::ColumnDescriptor;

use super::thrift::{read_varint, read_zigzag};

/// A definition level and a repetition level.
const LEVEL_BYTES: u64 = 4;
/// A list page with at most this many levels is charged in full, which avoids scanning the levels.
const UNSCANNED_LEVEL_COUNT: u64 = 64 << 10;

#[derive(Clone, Copy, Default)]
pub struct PageCost {
    /// The memory that the page uses while it is open, excluding its buffer.
    pub fixed_bytes: u64,
    level_count: u64,
    max_row_level_count: u64,
    bytes_per_level: u64,
}

impl PageCost {
    pub fn new(page: &Page, column: &ColumnDescriptor) -> io::Result<Self> {
        let level_count = u64::from(page.num_values());
        let value_bytes = match column.physical_type() {
            Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => size_of::<ByteArray>() as u64,
            Physical::INT96 => 12,
            _ => 8,
        };
        if page.is_dictionary_page() {
            return Ok(Self { fixed_bytes: level_count * value_bytes, ..Self::default() });
        }
        let (repetitions, mut values) = split_levels(page, column).ok_or(io::ErrorKind::UnexpectedEof)?;
        let max_row_level_count = match repetitions {
            _ if column.max_rep_level() == 0 => 1,
            Some(levels) if level_count > UNSCANNED_LEVEL_COUNT => {
                measure_longest_row(levels, get_bit_width(column.max_rep_level()), level_count)
            }
            _ => level_count,
        };
        // These encodings decode all their lengths when the page is opened, and the second copies each value.
        let (mut fixed_bytes, mut copied_bytes) = (0, 0);
        match page.encoding() {
            _ if values.is_empty() => {}
            Encoding::DELTA_LENGTH_BYTE_ARRAY => fixed_bytes = 4 * DeltaHeader::read_header(&mut values)?.value_count,
            Encoding::DELTA_BYTE_ARRAY => {
                let prefixes = DeltaHeader::read_header(&mut values)?;
                copied_bytes = prefixes.find_maximum(&mut values)?;
                let suffix_count = DeltaHeader::read_header(&mut values)?.value_count;
                fixed_bytes = 4 * (prefixes.value_count + suffix_count) + values.len() as u64;
            }
            _ => {}
        }
        let bytes_per_level = LEVEL_BYTES + value_bytes + copied_bytes;
        Ok(Self { fixed_bytes, level_count, max_row_level_count, bytes_per_level })
    }

    /// Returns the maximum memory for the levels and values of `row_count` rows of the page.
    pub fn get_row_bytes(self, row_count: usize) -> u64 {
        let level_count = self.max_row_level_count.saturating_mul(row_count as u64).min(self.level_count);
        level_count.saturating_mul(self.bytes_per_level)
    }
}

fn get_bit_width(max_level: i16) -> usize {
    (i16::BITS - max_level.leading_zeros()) as usize
}

/// Returns a data page's repetition levels, if they are run-length encoded, and its values.
fn split_levels<'a>(page: &'a Page, column: &ColumnDescriptor) -> Option<(Option<&'a [u8]>, &'a [u8])> {
    let mut rest = &page.buffer()[..];
    match *page {
        Page::DataPage { num_values, rep_level_encoding, def_level_encoding, .. } => {
            let mut split_off = |max_level: i16, encoding| match encoding {
                _ if max_level == 0 => Some(None),
                Encoding::RLE => {
                    let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
                    rest.split_off(..length as usize).map(Some)
                }
                _ => rest.split_off(..(num_values as usize * get_bit_width(max_level)).div_ceil(8)).map(|_| None),
            };
            let repetitions = split_off(column.max_rep_level(), rep_level_encoding)?;
            split_off(column.max_def_level(), def_level_encoding)?;
            Some((repetitions, rest))
        }
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            let repetitions = rest.split_off(..rep_levels_byte_len as usize)?;
            Some((Some(repetitions), rest.get(def_levels_byte_len as usize..)?))
        }
        Page::DictionaryPage { .. } => None,
    }
}

/// Returns the value at `index` among bit-packed values of up to 32 bits. Bits past the end of `packed` are 0.
#[inline]
fn unpack_value(packed: &[u8], bit_width: usize, index: usize) -> u32 {
    let rest = packed.get(index * bit_width / 8..).unwrap_or_default();
    let word = match rest.first_chunk() {
        Some(bytes) => u64::from_le_bytes(*bytes),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    (word >> (index * bit_width % 8) & ((1 << bit_width) - 1)) as u32
}

/// Returns an upper bound on the level count of one row in the hybrid run-length encoded `levels`. Each level of 0
/// starts a row.
fn measure_longest_row(mut levels: &[u8], bit_width: usize, level_count: u64) -> u64 {
    let (mut max_length, mut current_length) = (0u64, 0u64);
    let mut add_run = |starts_row: bool, length: u64| {
        current_length = current_length.saturating_add(length);
        max_length = max_length.max(current_length);
        if starts_row {
            current_length = length.min(8);
        }
    };
    while let Ok(header) = read_varint(&mut levels) {
        let length = header >> 1;
        let byte_count =
            if header & 1 == 1 { (length as usize).saturating_mul(bit_width) } else { bit_width.div_ceil(8) };
        let run;
        (run, levels) = levels.split_at(byte_count.min(levels.len()));
        if header & 1 == 1 {
            for group in run.chunks(bit_width) {
                add_run((0..8).any(|index| unpack_value(group, bit_width, index) == 0), 8);
            }
        } else if length > 0 {
            let starts_row = run.iter().all(|&byte| byte == 0);
            add_run(starts_row, if starts_row { 1 } else { length });
        }
    }
    max_length.min(level_count)
}

/// The header of a `DELTA_BINARY_PACKED` integer sequence.
struct DeltaHeader {
    miniblock_count: usize,
    miniblock_length: u64,
    value_count: u64,
    first_value: i32,
}

impl DeltaHeader {
    fn read_header(bytes: &mut &[u8]) -> io::Result<Self> {
        let (block_length, miniblock_count) = (read_varint(bytes)?, read_varint(bytes)?);
        let miniblock_length = block_length.checked_div(miniblock_count).ok_or(io::ErrorKind::InvalidData)?;
        let (value_count, first_value) = (read_varint(bytes)?.min(u32::MAX.into()), read_zigzag(bytes)? as i32);
        Ok(Self { miniblock_count: miniblock_count as usize, miniblock_length, value_count, first_value })
    }

    /// Consumes the blocks that follow the header, and returns their largest value, or 0.
    fn find_maximum(&self, bytes: &mut &[u8]) -> io::Result<u64> {
        let (mut value, mut maximum) = (self.first_value, self.first_value);
        let mut remaining_count = self.value_count.saturating_sub(1);
        while remaining_count > 0 {
            let min_delta = read_zigzag(bytes)? as i32;
            for &bit_width in bytes.split_off(..self.miniblock_count).ok_or(io::ErrorKind::UnexpectedEof)? {
                let (count, bit_width) = (remaining_count.min(self.miniblock_length), usize::from(bit_width));
                if count == 0 {
                    break;
                }
                remaining_count -= count;
                let byte_count = (self.miniblock_length as usize).saturating_mul(bit_width) / 8;
                let packed = bytes.split_off(..byte_count).filter(|_| bit_width <= 32);
                let packed = packed.ok_or(io::ErrorKind::InvalidData)?;
                // With no bits the values are an arithmetic sequence of any length, whose maximum is at one end.
                let (step_count, delta) = match bit_width {
                    0 => (1, min_delta.saturating_mul(count.min(i32::MAX as u64) as i32)),
                    _ => (count as usize, min_delta),
                };
                for index in 0..step_count {
                    value = value.wrapping_add(delta).wrapping_add_unsigned(unpack_value(packed, bit_width, index));
                    maximum = maximum.max(value);
                }
            }
        }
        Ok(maximum.max(0) as u64)
    }
}
