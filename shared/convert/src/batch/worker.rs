//! Decodes a batch until its types and its invalid rows are final, and then encodes it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use snowchute_model::{Diagnostic, Error, InvalidRow, Options, Result};

use super::child_batch::ChildBatch;
use super::children_hash::ChildrenHashes;
use super::chunk::Batch;
use super::column_builder::ColumnBuilder;
use super::decode::{ChunkSpan, decode_batch};
use super::row_group_builder::{RowError, RowGroupBuilder};
use super::{deletes, merge_key, selection, shadowed_fields, summation};
use crate::schema::{Schema, TextDiagnostics};
use crate::transform::Elements;
use crate::write::{ColumnChunk, Encoder, Values};

pub struct EncodedBatch {
    /// The initial schema, updated with this batch's fields and values.
    pub schema: Schema,
    /// Indexed like `schema.fields`.
    pub text_diagnostics: Vec<TextDiagnostics>,
    /// One chunk for each output column, or `None` if the batch was decoded only for inference.
    pub chunks: Option<Vec<ColumnChunk>>,
    /// The record index of each row, or of its parent in a child table. Invalid records leave gaps.
    pub records: Vec<u32>,
    pub record_count: u32,
    /// The result of [`deletes::count_deletes`].
    pub delete_count: u64,
    /// The source name and the row count of each run of rows from one source.
    pub sources: Vec<(Arc<str>, u32)>,
    /// Each invalid row with its record index.
    pub invalid_rows: Vec<(u32, InvalidRow)>,
    /// The rows of each child table. It is empty if the batch has more invalid rows than the options allow.
    pub children: Vec<EncodedBatch>,
}

/// The buffers and encoder state that one thread reuses across batches.
#[derive(Default)]
pub struct Worker {
    encoder: Encoder,
    buffer_pool: Vec<Values>,
    /// One worker for each child table.
    children: Vec<Worker>,
}

impl Worker {
    /// `schemas` has the initial schema of the table, followed by those of its children.
    pub fn process_batch(
        &mut self,
        batch: &Batch,
        schemas: &[Schema],
        options: &Options,
        should_encode: bool,
    ) -> Result<EncodedBatch> {
        let mut rejected_records: BTreeMap<u32, RowError> = BTreeMap::new();
        let mut schema = schemas[0].clone();
        loop {
            let mut rows = RowGroupBuilder::new(schema, options, &rejected_records, &mut self.buffer_pool)?;
            let spans = decode_batch(batch, &mut rows)?;
            merge_key::reject_empty_keys(&mut rows, options);
            let elements = rows.take_elements();
            let RowGroupBuilder { schema: updated_schema, mut columns, records, record_count, mut errors, .. } = rows;
            schema = updated_schema;
            schema.fields.iter_mut().zip(&columns).for_each(|(field, column)| field.inference = column.inference);
            let has_new_constraints = schema.bind_fields(options);
            schema.check_transformed_columns(options).map_err(Error::Invalid)?;
            let is_stale = schema.update_locale(options) || columns.iter().any(|column| column.is_stale);
            let is_decoded = !(has_new_constraints || should_encode && is_stale);
            let mut children = Vec::new();
            if is_decoded && errors.is_empty() {
                children =
                    self.process_children(batch, elements, records.len(), &schemas[1..], options, should_encode)?;
                children.iter_mut().for_each(|(child, encoded)| {
                    child.reject_parents(std::mem::take(&mut encoded.invalid_rows), &records, &mut errors)
                });
            }
            let has_new_errors = !has_new_constraints && !errors.is_empty();
            if has_new_errors {
                rejected_records.append(&mut errors);
            }
            let is_refused = rejected_records.len() as u64 > options.max_rejected;
            if is_refused {
                children.clear();
            }
            let is_final = is_refused || (is_decoded && !has_new_errors);
            let chunks = (is_final && should_encode && !is_refused)
                .then(|| self.encode_columns(&schema, &columns, records.len(), &mut children, options));
            let text_diagnostics =
                columns.iter_mut().map(|column| std::mem::take(&mut column.text_diagnostics)).collect();
            self.buffer_pool.extend(columns.into_iter().rev().map(|column| column.values));
            if is_final {
                let chunks = chunks.transpose()?;
                let sources: Vec<_> =
                    batch.iter().zip(&spans).map(|((file, _), span)| (file.source.clone(), span.row_count)).collect();
                let mut invalid_rows = build_invalid_rows(batch, &spans, rejected_records);
                selection::remove_unselected_values(&mut invalid_rows, batch, &schema, options)?;
                summation::add_control_totals(batch, &spans, &schema, options)?;
                shadowed_fields::check_shadowed_fields(batch, &schema, options)?;
                let delete_count = deletes::count_deletes(batch, record_count, &schema, options)?;
                let link_child = |(child, encoded): (ChildBatch, EncodedBatch)| EncodedBatch {
                    records: child.list_parent_records(&records),
                    sources: child.count_by_source(&sources),
                    ..encoded
                };
                let children = children.into_iter().map(link_child).collect();
                return Ok(EncodedBatch {
                    schema,
                    text_diagnostics,
                    chunks,
                    records,
                    record_count,
                    delete_count,
                    sources,
                    invalid_rows,
                    children,
                });
            }
            if has_new_errors {
                // An invalid row must neither add a column nor widen a type.
                schema = schemas[0].clone();
            }
        }
    }

    /// Processes the `elements` of each child table as a batch of its own. The parent's `batch` has `row_count` rows.
    fn process_children<'a>(
        &mut self,
        batch: &Batch,
        elements: Vec<Elements>,
        row_count: usize,
        schemas: &[Schema],
        options: &'a Options,
        should_encode: bool,
    ) -> Result<Vec<(ChildBatch<'a>, EncodedBatch)>> {
        self.children.resize_with(options.children.len(), Self::default);
        let process_child = |(index, elements): (usize, Elements)| {
            let child_batch = ChildBatch::new(&options.children[index], elements, &batch[0].0, row_count);
            let (batch, options) = (&child_batch.batch, &child_batch.child.options);
            let encoded = self.children[index].process_batch(batch, &schemas[index..=index], options, should_encode)?;
            Ok((child_batch, encoded))
        };
        elements.into_iter().enumerate().map(process_child).collect()
    }

    /// Returns the chunks of the table's layout, and prepends those of its key to the chunks of each of `children`.
    fn encode_columns(
        &mut self,
        schema: &Schema,
        columns: &[ColumnBuilder],
        row_count: usize,
        children: &mut [(ChildBatch, EncodedBatch)],
        options: &Options,
    ) -> Result<Vec<ColumnChunk>> {
        let mut hashes = options.hashes_children.then(|| ChildrenHashes::new(row_count));
        for (child_batch, encoded) in children {
            hashes.iter_mut().try_for_each(|hashes| hashes.add_child(child_batch, &encoded.schema))?;
            let key_chunks = schema
                .iter_key_columns(child_batch.child, options)
                .map(|(index, ..)| self.encoder.encode_runs(&columns[index].values, &child_batch.row_counts));
            let key_chunks = key_chunks.collect::<io::Result<Vec<_>>>().map_err(Error::Output)?;
            encoded.chunks.get_or_insert_default().splice(..0, key_chunks);
        }
        let hash_values = hashes.map(|hashes| hashes.to_values());
        let outputs = schema.iter_output_columns(options).map(|(index, ..)| (index, &columns[index].values));
        let outputs = outputs.chain(hash_values.iter().map(|values| (columns.len(), values)));
        let chunks = outputs.map(|(index, values)| self.encoder.encode_column(index, values, row_count));
        chunks.collect::<io::Result<_>>().map_err(Error::Output)
    }
}

fn build_invalid_rows(batch: &Batch, spans: &[ChunkSpan], errors: BTreeMap<u32, RowError>) -> Vec<(u32, InvalidRow)> {
    let mut invalid_rows = Vec::with_capacity(errors.len());
    for ((file, chunk), ChunkSpan { records, .. }) in batch.iter().zip(spans) {
        let relative_records: Vec<u32> =
            errors.range(records.clone()).map(|(record, _)| record - records.start).collect();
        let descriptions =
            if relative_records.is_empty() { Vec::new() } else { chunk.describe_records(&relative_records) };
        for ((&record, error), (line, raw)) in errors.range(records.clone()).zip(descriptions) {
            let RowError { column, reason: Diagnostic { message: reason, hints, .. } } = error.clone();
            invalid_rows.push((record, InvalidRow { file: file.name.clone(), line, column, reason, raw, hints }));
        }
    }
    invalid_rows
}
