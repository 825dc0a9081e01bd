//! A chunk of Avro records, decoded into cells row by row.

use std::sync::Arc;

use snowchute_model::{Error, Result, SourceField};

use super::decode::{DecodeBuffers, Decoder};
use super::schema::AvroSchema;
use crate::batch::{RecordChunk, RowGroupBuilder};
use crate::limits;
use crate::read::logical_type;

/// The schema and column keys that all chunks of a file share.
pub struct FileSchema {
    pub schema: AvroSchema,
    pub keys: Vec<SourceField>,
    /// See [`AvroSchema::estimate_expansion_factor`].
    pub expansion_factor: usize,
    /// Whether records can expand far beyond `expansion_factor`, in which case each record must be measured.
    pub must_measure_records: bool,
}

impl FileSchema {
    pub fn estimate_memory_bytes(&self, byte_count: usize, record_count: usize) -> usize {
        byte_count
            .saturating_mul(self.expansion_factor)
            .saturating_add(record_count.saturating_mul(self.keys.len() * 8 + 16))
    }
}

pub struct AvroChunk {
    pub file_schema: Arc<FileSchema>,
    /// Complete, uncompressed records.
    pub bytes: Vec<u8>,
    pub record_count: usize,
    /// The number of records in the file before this chunk.
    pub preceding_count: u64,
    /// The decoded size of the records that were measured.
    pub measured_bytes: usize,
}

impl AvroChunk {
    pub fn new(file_schema: Arc<FileSchema>, preceding_count: u64) -> Self {
        Self { file_schema, bytes: Vec::new(), record_count: 0, preceding_count, measured_bytes: 0 }
    }
}

pub fn format_decode_error(record_number: u64) -> String {
    let (record_mib, row_mib) = (limits::MAX_RECORD_BYTES >> 20, limits::MAX_DECODED_ROW_BYTES >> 20);
    format!(
        "record {record_number} is corrupt, or exceeds a limit: {record_mib} MiB for the record or a decoded value, \
         {row_mib} MiB for the decoded row, or {} levels of nesting",
        limits::MAX_NESTING_DEPTH
    )
}

impl RecordChunk for AvroChunk {
    fn estimate_memory_bytes(&self) -> usize {
        self.file_schema.estimate_memory_bytes(self.bytes.len(), self.record_count).max(2 * self.measured_bytes)
    }

    fn decode_into(&self, rows: &mut RowGroupBuilder) -> Result<()> {
        let schema = &self.file_schema.schema;
        let column_indices = rows.resolve_columns(&self.file_schema.keys)?;
        let (mut decoder, mut scratch) = (Decoder::new(schema, &self.bytes), DecodeBuffers::default());
        let build_decode_error = |record_number: usize| {
            Error::Invalid(format_decode_error(self.preceding_count + record_number as u64).into())
        };
        for record_number in 1..=self.record_count {
            let Some(row) = rows.start_row() else {
                decoder.skip_record(&mut scratch).ok_or_else(|| build_decode_error(record_number))?;
                continue;
            };
            for (&column_index, (_, type_id)) in column_indices.iter().zip(&schema.columns) {
                rows.push_or_reject_cell(
                    column_index,
                    row,
                    decoder.decode_cell(*type_id, &mut scratch).ok_or_else(|| build_decode_error(record_number))?,
                );
            }
        }
        if decoder.remaining.is_empty() { Ok(()) } else { Err(build_decode_error(self.record_count)) }
    }

    fn describe_records(&self, record_indices: &[u32]) -> Vec<(u64, String)> {
        let schema = &self.file_schema.schema;
        let (mut decoder, mut scratch, mut next_index) =
            (Decoder::new(schema, &self.bytes), DecodeBuffers::default(), 0);
        let describe_record = |&record: &u32| {
            (next_index..record).try_for_each(|_| decoder.skip_record(&mut scratch).map(drop));
            next_index = record + 1;
            let text = logical_type::format_row_json(&self.file_schema.keys, |index, output| {
                let cell = decoder.decode_cell(schema.columns[index].1, &mut scratch);
                logical_type::write_item(cell.unwrap_or(Err(String::new())), &mut None, output);
            });
            (self.preceding_count + u64::from(next_index), text)
        };
        record_indices.iter().map(describe_record).collect()
    }
}
