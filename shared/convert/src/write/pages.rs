//! Encodes a column's values as compressed pages.

use std::io;

use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::compression::{Codec, Compressor, Ratios};
use super::dictionary::Dictionary;
use super::levels;
use super::values::Values;
use crate::schema::PhysicalType;

/// A column's encoding is chosen again after this many row groups, in case its values change.
const GROUPS_PER_SAMPLE: u32 = 16;

/// Below this size, compression saves less than its header, and its setup dominates the cost of a small load.
const MIN_COMPRESSED_BYTES: usize = 1 << 10;

const SHORT_ENTRY_BYTES: usize = 12;

/// The encoded pages of one column of one row group.
#[derive(Default)]
pub struct ColumnChunk {
    /// The dictionary page, if there is one, then the data page, each with its header.
    pub pages: Vec<u8>,
    pub dictionary_bytes: usize,
    pub uncompressed_bytes: usize,
    pub codec: Codec,
}

/// The encoding decisions for a column's previous row group.
#[derive(Clone, Copy, Default)]
struct EncodingHint {
    group_count: u32,
    exceeds_dictionary: bool,
    ratios: Option<Ratios>,
}

#[derive(Default)]
pub struct Encoder {
    hints: Vec<EncodingHint>,
    dictionary: Dictionary,
    page: Vec<u8>,
    compressor: Compressor,
}

impl Encoder {
    /// Creates an encoder for columns that must be as small as possible.
    pub fn with_match_search() -> Self {
        Self { compressor: Compressor::with_match_search(), ..Self::default() }
    }

    /// Encodes `row_count` rows of `values`. `column_index` selects the hint from the column's previous row group.
    pub fn encode_column(&mut self, column_index: usize, values: &Values, row_count: usize) -> io::Result<ColumnChunk> {
        self.hints.resize(self.hints.len().max(column_index + 1), EncodingHint::default());
        let mut hint =
            Some(self.hints[column_index]).filter(|hint| hint.group_count < GROUPS_PER_SAMPLE).unwrap_or_default();
        hint.group_count += 1;
        let value_count = row_count - values.nulls.iter().map(|&(_, length)| length as usize).sum::<usize>();
        let width = match values.physical_type {
            PhysicalType::Text | PhysicalType::TimestampText | PhysicalType::Json => None,
            PhysicalType::Date => Some(4),
            PhysicalType::Decimal128 { .. } => Some(16),
            _ => Some(8),
        };
        let may_use_dictionary =
            values.physical_type != PhysicalType::Boolean && value_count >= 32 && !hint.exceeds_dictionary;
        let has_dictionary =
            may_use_dictionary && self.dictionary.encode_values(&values.bytes, width, value_count).is_some();
        hint.exceeds_dictionary |= may_use_dictionary && !has_dictionary;

        let mut chunk = ColumnChunk::new(values);
        if has_dictionary {
            std::mem::swap(&mut self.page, &mut self.dictionary.entries);
            self.write_dictionary_page(&mut chunk, self.dictionary.len())?;
            std::mem::swap(&mut self.page, &mut self.dictionary.entries);
        }
        self.page.clear();
        levels::write_definition_levels(&values.nulls, row_count, &mut self.page);
        if has_dictionary {
            let bit_width = levels::get_bit_width(self.dictionary.len());
            self.page.push(bit_width);
            levels::write_packed_run(&self.dictionary.indices, bit_width, &mut self.page);
        } else if values.physical_type == PhysicalType::Boolean {
            let pack = |bytes: &[u8]| bytes.iter().rev().fold(0, |packed, bit| packed << 1 | bit);
            self.page.extend(values.bytes.chunks(8).map(pack));
        } else {
            self.page.extend_from_slice(&values.bytes);
        }
        if chunk.codec == Codec::None {
            self.compress_page(&chunk, true)?;
        } else {
            let ratios =
                *hint.ratios.insert(hint.ratios.map_or_else(|| self.compressor.measure_ratios(&self.page), Ok)?);
            if values.physical_type == PhysicalType::Text
                && !has_dictionary
                && ratios.is_snappy_preferred(self.page.len() / row_count)
            {
                chunk.codec = Codec::Snappy;
                self.compressor.compress_with_snappy(&self.page)?;
            } else {
                self.compressor.compress_adaptively(&self.page, ratios, values.physical_type == PhysicalType::Json)?;
            }
        }
        self.hints[column_index] = hint;
        self.write_data_page(chunk, row_count)
    }

    /// Encodes a column in which each row of `values` repeats for the corresponding item of `lengths`. A repeated value
    /// is stored once, so its size does not multiply.
    pub fn encode_runs(&mut self, values: &Values, lengths: &[u32]) -> io::Result<ColumnChunk> {
        let (mut expanded, mut value_lengths, mut row_count) = (Values::new(values.physical_type), Vec::new(), 0);
        let mut null_rows = values.iter_null_rows().peekable();
        for (row, &length) in (0..).zip(lengths) {
            match null_rows.next_if_eq(&row) {
                Some(_) => expanded.push_nulls(row_count, length),
                None => value_lengths.push(length),
            }
            row_count += length;
        }
        let row_count = row_count as usize;
        // Parquet has no dictionary of booleans, and some readers fail on an empty one.
        if values.physical_type == PhysicalType::Boolean || value_lengths.iter().all(|&length| length == 0) {
            let runs = values.bytes.iter().zip(value_lengths);
            expanded.bytes.extend(runs.flat_map(|(&byte, length)| std::iter::repeat_n(byte, length as usize)));
            return Self::default().encode_column(0, &expanded, row_count);
        }
        let mut chunk = ColumnChunk::new(values);
        self.page.clone_from(&values.bytes);
        self.write_dictionary_page(&mut chunk, value_lengths.len())?;
        let bit_width = levels::get_bit_width(value_lengths.len());
        self.page.clear();
        levels::write_definition_levels(&expanded.nulls, row_count, &mut self.page);
        self.page.push(bit_width);
        for (index, length) in (0..).zip(value_lengths) {
            levels::write_run(index, length as usize, bit_width, &mut self.page);
        }
        self.compress_page(&chunk, true)?;
        self.write_data_page(chunk, row_count)
    }

    /// Writes `self.page` to the compressor's output, compressed if the codec of `chunk` is Zstandard.
    fn compress_page(&mut self, chunk: &ColumnChunk, searches_matches: bool) -> io::Result<()> {
        if chunk.codec == Codec::Zstd {
            return self.compressor.compress_with_zstd(&self.page, searches_matches);
        }
        self.compressor.output.clone_from(&self.page);
        Ok(())
    }

    fn write_dictionary_page(&mut self, chunk: &mut ColumnChunk, entry_count: usize) -> io::Result<()> {
        // Short, distinct entries have few matches.
        self.compress_page(chunk, self.page.len() > entry_count * SHORT_ENTRY_BYTES)?;
        let (buf, num_values) = (self.compressor.output.clone().into(), entry_count as u32);
        self.append_page(chunk, Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false })?;
        chunk.dictionary_bytes = chunk.pages.len();
        Ok(())
    }

    /// Appends the compressor's output to `chunk` as a data page.
    fn write_data_page(&mut self, mut chunk: ColumnChunk, row_count: usize) -> io::Result<ColumnChunk> {
        let buffer = bytes::Bytes::from(std::mem::take(&mut self.compressor.output));
        let page = Page::DataPage {
            buf: buffer.clone(),
            num_values: row_count as u32,
            encoding: if chunk.dictionary_bytes > 0 { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN },
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.append_page(&mut chunk, page)?;
        self.compressor.output = buffer.into();
        Ok(chunk)
    }

    fn append_page(&self, chunk: &mut ColumnChunk, page: Page) -> io::Result<()> {
        let mut sink = TrackedWrite::new(&mut chunk.pages);
        let written = SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page, self.page.len()))?;
        sink.into_inner()?;
        chunk.uncompressed_bytes += written.uncompressed_size;
        Ok(())
    }
}

impl ColumnChunk {
    fn new(values: &Values) -> Self {
        let codec = if values.bytes.len() < MIN_COMPRESSED_BYTES { Codec::None } else { Codec::Zstd };
        Self { codec, ..Self::default() }
    }
}
