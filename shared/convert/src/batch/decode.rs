//! Decodes all chunks of a batch into columns.

use std::collections::BTreeMap;
use std::ops::Range;

use snowchute_model::{ColumnType, Error, FieldOrigin, Options, Result, SourceField};

use super::captures;
use super::chunk::Batch;
use super::row_group_builder::{ColumnIndex, RowGroupBuilder, RowIndex};
use crate::schema::{ColumnConstraints, Schema, TypeConstraint};
use crate::write::Values;

/// The records and rows that one chunk added to the batch.
pub struct ChunkSpan {
    pub records: Range<u32>,
    pub row_count: u32,
}

pub fn decode_batch(batch: &Batch, rows: &mut RowGroupBuilder) -> Result<Vec<ChunkSpan>> {
    let mut spans = Vec::with_capacity(batch.len());
    for (file, chunk) in batch {
        let (first_record, first_row) = (rows.record_count, rows.records.len() as u32);
        let add_file_name = |error: Error| error.add_file_name(&file.name);
        let keys: Vec<SourceField> =
            file.captures.iter().map(|(name, _)| SourceField::new(FieldOrigin::Capture, name)).collect();
        let capture_indices = rows.resolve_columns(&keys).map_err(add_file_name)?;
        chunk.decode_into(rows).map_err(add_file_name)?;
        rows.finish_chunk().map_err(add_file_name)?;
        let row_range = first_row..rows.records.len() as u32;
        for (column_index, (_, text)) in capture_indices.into_iter().zip(&file.captures) {
            captures::push_capture(rows, column_index, row_range.clone(), text).map_err(add_file_name)?;
        }
        spans.push(ChunkSpan { records: first_record..rows.record_count, row_count: row_range.len() as u32 });
    }
    let end = RowIndex(rows.records.len() as u32);
    for column_index in 0..rows.columns.len() {
        rows.pad_with_nulls(ColumnIndex(column_index), end);
    }
    Ok(spans)
}

pub struct BatchStrings {
    /// One column for each field of the schema, with a row for each record.
    pub columns: Vec<Values>,
    pub spans: Vec<ChunkSpan>,
    /// The records that are invalid whatever the types of their columns, in ascending order.
    pub malformed_records: Vec<u32>,
}

/// Decodes `batch` again, including invalid rows, with the fields for which `is_requested` is true as text.
pub fn read_strings(
    batch: &Batch,
    schema: &Schema,
    options: &Options,
    is_requested: impl Fn(usize) -> bool,
) -> Result<BatchStrings> {
    let (mut schema, rejected_records, mut buffer_pool) = (schema.clone(), BTreeMap::new(), Vec::new());
    for (column_index, field) in schema.fields.iter_mut().enumerate() {
        field.inference = Default::default();
        field.binding.constraints = ColumnConstraints {
            type_constraint: TypeConstraint::Exact(ColumnType::TEXT),
            is_selected: is_requested(column_index),
            ..ColumnConstraints::default()
        };
    }
    let mut rows = RowGroupBuilder::new(schema, options, &rejected_records, &mut buffer_pool)?;
    let spans = decode_batch(batch, &mut rows)?;
    let columns = rows.columns.into_iter().map(|column| column.values).collect();
    Ok(BatchStrings { columns, spans, malformed_records: rows.errors.into_keys().collect() })
}
