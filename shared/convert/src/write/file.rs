//! Writes one Parquet file: its row groups in order, and then its footer.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, Encoding, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::schema::types::{SchemaDescriptor, Type};
use snowchute_model::sniff::PARQUET_MAGIC;
use snowchute_model::{MAX_DECIMAL_DIGITS, OutputFile};

use super::compression::Codec;
use super::pages::ColumnChunk;
use crate::schema::{DECIMAL64_DIGITS, PhysicalType};

/// Snowflake loads files of this size most efficiently, and concurrently.
const TARGET_FILE_BYTES: usize = 128 << 20;
/// The footer is built in memory, and has an entry for each chunk.
const MAX_COLUMN_CHUNKS: usize = 12_000;

struct ColumnChunkLocation {
    offset: usize,
    dictionary_bytes: usize,
    compressed_bytes: usize,
    uncompressed_bytes: usize,
    codec: Codec,
}

pub struct ParquetFileWriter<'a> {
    out: Box<dyn OutputFile + 'a>,
    length: usize,
    /// The row count and column chunks of each row group.
    groups: Vec<(usize, Vec<ColumnChunkLocation>)>,
}

impl<'a> ParquetFileWriter<'a> {
    pub fn new(mut out: Box<dyn OutputFile + 'a>) -> io::Result<Self> {
        out.write_all(PARQUET_MAGIC)?;
        Ok(Self { out, length: PARQUET_MAGIC.len(), groups: Vec::new() })
    }

    pub fn write_row_group(
        &mut self,
        row_count: usize,
        chunks: impl IntoIterator<Item = ColumnChunk>,
    ) -> io::Result<()> {
        let mut locations = Vec::new();
        for ColumnChunk { pages, dictionary_bytes, uncompressed_bytes, codec } in chunks {
            self.out.write_all(&pages)?;
            locations.push(ColumnChunkLocation {
                offset: self.length,
                dictionary_bytes,
                compressed_bytes: pages.len(),
                uncompressed_bytes,
                codec,
            });
            self.length += pages.len();
        }
        self.groups.push((row_count, locations));
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.length >= TARGET_FILE_BYTES
            || self.groups.iter().map(|(_, chunks)| chunks.len()).sum::<usize>() >= MAX_COLUMN_CHUNKS
    }

    /// Writes the footer and finishes the file. Types are supplied only here, so a column that starts with row groups
    /// of nulls can have any type.
    pub fn write_footer<'n>(mut self, columns: impl Iterator<Item = (&'n str, PhysicalType)>) -> io::Result<()> {
        let fields = columns
            .map(|(name, physical_type)| build_field(name, physical_type).map(Arc::new))
            .collect::<Result<_, _>>()?;
        let root = Type::group_type_builder("schema").with_fields(fields).build()?;
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
        let groups = self
            .groups
            .iter()
            .map(|(row_count, chunks)| build_row_group_metadata(&schema, *row_count, chunks))
            .collect::<Result<_, _>>()?;
        let row_count = self.groups.iter().map(|(row_count, _)| *row_count as i64).sum();
        let created_by = concat!("snowchute version ", env!("CARGO_PKG_VERSION")).to_owned();
        let metadata =
            ParquetMetaData::new(FileMetaData::new(1, row_count, Some(created_by), None, schema, None), groups);
        ParquetMetaDataWriter::new(&mut self.out, &metadata).finish()?;
        self.out.finish_file()
    }
}

fn build_field(name: &str, physical_type: PhysicalType) -> parquet::errors::Result<Type> {
    let unit = |nanos| if nanos { TimeUnit::NANOS } else { TimeUnit::MICROS };
    let decimal = |scale: u8, digits: u8| Some(LogicalType::decimal(scale.into(), digits.into()));
    let (physical, logical) = match physical_type {
        PhysicalType::Null | PhysicalType::Text | PhysicalType::TimestampText | PhysicalType::Json => {
            (Physical::BYTE_ARRAY, Some(LogicalType::String))
        }
        PhysicalType::Boolean => (Physical::BOOLEAN, None),
        PhysicalType::Integer => (Physical::INT64, None),
        PhysicalType::Decimal64 { scale } => (Physical::INT64, decimal(scale, DECIMAL64_DIGITS)),
        PhysicalType::Decimal128 { scale } => (Physical::FIXED_LEN_BYTE_ARRAY, decimal(scale, MAX_DECIMAL_DIGITS)),
        PhysicalType::Double => (Physical::DOUBLE, None),
        PhysicalType::Date => (Physical::INT32, Some(LogicalType::Date)),
        PhysicalType::Time { nanos } => (Physical::INT64, Some(LogicalType::time(false, unit(nanos)))),
        PhysicalType::Timestamp { zoned, nanos } => (Physical::INT64, Some(LogicalType::timestamp(zoned, unit(nanos)))),
    };
    let mut field = Type::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL);
    if let Some(LogicalType::Decimal(decimal)) = &logical {
        field = field.with_precision(decimal.precision).with_scale(decimal.scale);
    }
    if physical == Physical::FIXED_LEN_BYTE_ARRAY {
        field = field.with_length(16);
    }
    field.with_logical_type(logical).build()
}

fn build_row_group_metadata(
    schema: &Arc<SchemaDescriptor>,
    row_count: usize,
    chunks: &[ColumnChunkLocation],
) -> parquet::errors::Result<RowGroupMetaData> {
    let build_chunk_metadata = |(column, chunk): (&Arc<_>, &ColumnChunkLocation)| {
        let has_dictionary = chunk.dictionary_bytes > 0;
        let encodings =
            [Encoding::PLAIN, Encoding::RLE].into_iter().chain(has_dictionary.then_some(Encoding::RLE_DICTIONARY));
        ColumnChunkMetaData::builder(Arc::clone(column))
            .set_compression(match chunk.codec {
                Codec::None => Compression::UNCOMPRESSED,
                Codec::Zstd => Compression::ZSTD(Default::default()),
                Codec::Snappy => Compression::SNAPPY,
            })
            .set_encodings(encodings.collect())
            .set_num_values(row_count as i64)
            .set_dictionary_page_offset(has_dictionary.then_some(chunk.offset as i64))
            .set_data_page_offset((chunk.offset + chunk.dictionary_bytes) as i64)
            .set_total_compressed_size(chunk.compressed_bytes as i64)
            .set_total_uncompressed_size(chunk.uncompressed_bytes as i64)
            .build()
    };
    RowGroupMetaData::builder(schema.clone())
        .set_column_metadata(schema.columns().iter().zip(chunks).map(build_chunk_metadata).collect::<Result<_, _>>()?)
        .set_num_rows(row_count as i64)
        .set_total_byte_size(chunks.iter().map(|chunk| chunk.uncompressed_bytes as i64).sum())
        .set_file_offset(chunks.first().map_or(4, |chunk| chunk.offset as i64))
        .build()
}
