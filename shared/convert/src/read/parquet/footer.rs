//! Reads a Parquet file's footer, after checking the memory that decoding it requires.

use std::io;
use std::sync::Arc;

use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::reader::ChunkReader;
use snowchute_model::Blob;
use snowchute_model::sniff::{ENCRYPTED_PARQUET_MAGIC, PARQUET_MAGIC};

use super::error::UnsupportedFile;
use super::range_reader::Window;
use super::thrift::{self, ThriftReader};
use crate::limits;
use crate::limits::memory;

/// The footer's length and the magic number.
const TRAILER_BYTES: u64 = 8;
/// The estimated memory of a schema element's descriptor and, for a leaf, its reader.
const SCHEMA_ELEMENT_BYTES: u64 = 4 << 10;
/// The maximum memory of an item in the footer's other lists, such as a row group excluding its columns.
const LIST_ITEM_BYTES: u64 = 128;

pub fn read_footer(blob: &Arc<dyn Blob>) -> Result<ParquetMetaData> {
    let build_truncation_error = || ParquetError::General("it does not end with a Parquet footer".to_owned());
    let window = Window::open_footer(blob)?;
    let footer_end = blob.get_size().checked_sub(TRAILER_BYTES).ok_or_else(build_truncation_error)?;
    let trailer = window.get_bytes(footer_end, TRAILER_BYTES as usize)?;
    let footer_length = match trailer.split_first_chunk() {
        Some((length, PARQUET_MAGIC)) => u64::from(u32::from_le_bytes(*length)),
        Some((_, ENCRYPTED_PARQUET_MAGIC)) => return Err(UnsupportedFile::Encrypted.into()),
        _ => return Err(build_truncation_error()),
    };
    let footer_start = footer_end.checked_sub(footer_length).ok_or_else(build_truncation_error)?;
    let limit_bytes = limits::get_decoded_limit(blob.get_size());
    let reserve_memory = |byte_count: u64| {
        (byte_count <= limit_bytes)
            .then(|| memory::reserve_bytes(byte_count))
            .ok_or(UnsupportedFile::FooterTooLarge { limit_bytes })
    };
    // Reserve memory for the footer and its decoded strings.
    reserve_memory(2 * footer_length)?;
    let mut footer = window.get_bytes(footer_start, footer_length as usize)?;
    let summary = FooterSummary::scan_footer(&footer)?;
    if summary.is_encrypted {
        return Err(UnsupportedFile::Encrypted.into());
    }
    if summary.is_too_deep {
        return Err(UnsupportedFile::SchemaTooDeep.into());
    }
    reserve_memory(summary.decoded_bytes.saturating_add(2 * footer_length))?;
    if !summary.nonstandard_field_distances.is_empty() {
        footer = renumber_fields(&footer, &summary.nonstandard_field_distances).into();
    }
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options))
}

/// Assigns an unused id to each field 15 whose value starts at one of `distances` from the end of `footer`.
fn renumber_fields(footer: &[u8], distances: &[usize]) -> Vec<u8> {
    let mut footer = footer.to_vec();
    for distance in distances {
        // The byte before a value is either the field's id in zigzag encoding, or its id's delta and its type.
        let index = footer.len() - distance - 1;
        footer[index] = if footer[index] == 2 * 15 { 2 * 63 } else { footer[index] | 0xF0 };
    }
    footer
}

/// The results of scanning a `FileMetaData` structure without decoding it.
#[derive(Default)]
struct FooterSummary {
    is_encrypted: bool,
    /// `parquet` decodes the schema recursively, so a deep one would overflow the stack.
    is_too_deep: bool,
    decoded_bytes: u64,
    leaf_count: u64,
    /// Dremio used a column's field 15 for a list before it became `bloom_filter_length`, and `parquet` does not check
    /// a field's type. These are the distances of such values from the end of the footer.
    nonstandard_field_distances: Vec<usize>,
    /// For each open group of the schema, its remaining child count and the size of its path.
    open_groups: Vec<(u64, u64)>,
}

impl FooterSummary {
    fn scan_footer(footer: &[u8]) -> io::Result<Self> {
        let mut summary = Self::default();
        ThriftReader::new(footer).read_struct(|thrift, id, field_type| match (id, field_type) {
            (2, thrift::LIST) => thrift.read_list(|thrift, _| summary.read_schema_element(thrift)),
            (_, thrift::LIST) => thrift.read_list(|thrift, item_type| {
                let chunk_count = if id == 4 { summary.leaf_count } else { 0 };
                summary.add_bytes(LIST_ITEM_BYTES + chunk_count * size_of::<ColumnChunkMetaData>() as u64);
                match (id, item_type) {
                    (4, thrift::STRUCT) => summary.read_row_group(thrift),
                    _ => thrift.skip_item(item_type),
                }
            }),
            _ => {
                // `encryption_algorithm` is set only in a plaintext footer.
                summary.is_encrypted |= (id, field_type) == (8, thrift::STRUCT);
                thrift.skip_field(field_type)
            }
        })?;
        Ok(summary)
    }

    fn add_bytes(&mut self, byte_count: u64) {
        self.decoded_bytes = self.decoded_bytes.saturating_add(byte_count);
    }

    fn read_row_group(&mut self, thrift: &mut ThriftReader<&[u8]>) -> io::Result<()> {
        thrift.read_struct(|thrift, id, field_type| match (id, field_type) {
            (1, thrift::LIST) => thrift.read_list(|thrift, _| self.read_column_chunk(thrift)),
            _ => thrift.skip_field(field_type),
        })
    }

    fn read_column_chunk(&mut self, thrift: &mut ThriftReader<&[u8]>) -> io::Result<()> {
        thrift.read_struct(|thrift, id, field_type| match (id, field_type) {
            (3, thrift::STRUCT) => thrift.read_struct(|thrift, id, field_type| {
                if (id, field_type) == (15, thrift::LIST) {
                    self.nonstandard_field_distances.push(thrift.get_unread_length());
                    self.add_bytes(size_of::<usize>() as u64);
                }
                thrift.skip_field(field_type)
            }),
            _ => thrift.skip_field(field_type),
        })
    }

    fn read_schema_element(&mut self, thrift: &mut ThriftReader<&[u8]>) -> io::Result<()> {
        let (mut name_length, mut child_count) = (0, 0);
        thrift.read_struct(|thrift, id, field_type| match (id, field_type) {
            (4, thrift::BINARY) => thrift.skip_binary().map(|length| name_length = length),
            (5, thrift::I32) => thrift.read_size().map(|count| child_count = count),
            _ => thrift.skip_field(field_type),
        })?;
        while self.open_groups.pop_if(|(remaining_count, _)| *remaining_count == 0).is_some() {}
        let mut path_bytes = name_length + size_of::<String>() as u64;
        if let Some((remaining_count, parent_bytes)) = self.open_groups.last_mut() {
            *remaining_count -= 1;
            path_bytes += *parent_bytes;
        }
        // Each leaf has a copy of its path, and a group reserves a pointer for each child that it declares.
        self.add_bytes(child_count.saturating_mul(8).saturating_add(SCHEMA_ELEMENT_BYTES + path_bytes));
        match child_count {
            0 => self.leaf_count += 1,
            _ if self.open_groups.len() > limits::MAX_NESTING_DEPTH => self.is_too_deep = true,
            _ => self.open_groups.push((child_count, path_bytes)),
        }
        Ok(())
    }
}
