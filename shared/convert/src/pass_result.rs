//! What one pass has learned about a load, accumulated batch by batch.

use snowchute_model::{Diagnostic, Error, InvalidRow, Options, Result};

use crate::batch::{EncodedBatch, build_column_limit_error};
use crate::limits::{self, MAX_REPORTED_ROWS};
use crate::read::StatedTotals;
use crate::schema::{Field, PathCheck, PhysicalType, Schema, TextDiagnostics, has_only_key_values};

/// The schema, row counts and notes that a pass produced.
#[derive(Default)]
pub struct PassResult {
    pub schema: Schema,
    /// Indexed like `schema.fields`.
    pub text_diagnostics: Vec<TextDiagnostics>,
    pub rows_read: u64,
    pub rows_rejected: u64,
    pub rows_skipped: u64,
    pub delete_count: u64,
    pub first_invalid_rows: Vec<InvalidRow>,
    pub notes: Vec<Diagnostic>,
    pub trailers: Vec<StatedTotals>,
    /// Whether a value contradicted the types already written. The rest of the pass then only inferred types.
    pub must_repeat: bool,
    /// Whether the contradiction was so early that a restart was cheaper, and the rest of the input was not read.
    pub is_partial: bool,
    /// The result for each child table of the options.
    pub children: Vec<PassResult>,
}

impl PassResult {
    /// Returns the result before the first batch. `schemas` is empty, or is from [`Self::list_schemas`].
    pub fn new(schemas: Vec<Schema>, options: &Options) -> Self {
        let mut schemas = schemas.into_iter();
        let mut create_result = || Self { schema: schemas.next().unwrap_or_default(), ..Self::default() };
        let parent = create_result();
        Self { children: options.children.iter().map(|_| create_result()).collect(), ..parent }
    }

    /// Lists the schema of the table, followed by those of its children.
    pub fn list_schemas(&self) -> Vec<Schema> {
        [self].into_iter().chain(&self.children).map(|result| result.schema.clone()).collect()
    }

    /// Returns whether every record is a delete. It is reliable only if the load lacks a field that the options name.
    pub fn has_only_deletes(&self) -> bool {
        self.delete_count == self.rows_read
    }

    /// Returns the result for each protected path. Deletes that have only their keys contradict no path.
    pub fn list_path_checks(&self, options: &Options) -> Vec<PathCheck> {
        let mut checks = self.schema.list_path_checks(options);
        if self.has_only_deletes() && has_only_key_values(&self.schema, options) {
            checks.retain(|check| matches!(check, PathCheck::Matched { .. }));
        }
        checks
    }

    /// Adds the next `batch`, which starts in `source`. Fails if the load has too many invalid rows or columns.
    pub fn add_batch(&mut self, batch: &EncodedBatch, source: &str, options: &Options) -> Result<()> {
        self.rows_read += u64::from(batch.record_count);
        self.delete_count += batch.delete_count;
        self.rows_rejected += batch.invalid_rows.len() as u64;
        let remaining_capacity = MAX_REPORTED_ROWS - self.first_invalid_rows.len();
        let reported_rows = batch.invalid_rows.iter().take(remaining_capacity).map(|(_, row)| copy_for_report(row));
        self.first_invalid_rows.extend(reported_rows);
        if self.rows_rejected > options.max_rejected {
            let rows = std::mem::take(&mut self.first_invalid_rows);
            return Err(Error::InvalidRows { rows, max_rejected: options.max_rejected });
        }

        self.must_repeat |= !self.schema.merge_schema(&batch.schema, options);
        if self.schema.fields.len() > limits::MAX_COLUMNS {
            return Err(Error::from_diagnostic(source, build_column_limit_error()));
        }
        self.text_diagnostics.resize_with(self.schema.fields.len(), TextDiagnostics::default);
        for (field, text_diagnostics) in batch.schema.fields.iter().zip(&batch.text_diagnostics) {
            self.text_diagnostics[self.schema.find_or_add_field(&field.source_field)]
                .merge_diagnostics(text_diagnostics);
        }
        let has_lost_blanks = |(field, text_diagnostics): (&Field, &TextDiagnostics)| {
            text_diagnostics.has_blank_nulls && field.infer_type(options).physical_type == PhysicalType::Text
        };
        self.must_repeat |= self.schema.fields.iter().zip(&self.text_diagnostics).any(has_lost_blanks);
        for ((result, child_batch), child) in self.children.iter_mut().zip(&batch.children).zip(&options.children) {
            result.add_batch(child_batch, source, &child.options)?;
            self.must_repeat |= result.must_repeat;
        }
        Ok(())
    }
}

/// Copies `row` with its text truncated, since `MAX_REPORTED_ROWS` complete rows could take gigabytes.
fn copy_for_report(row: &InvalidRow) -> InvalidRow {
    const MAX_REPORTED_ROW_BYTES: usize = 64 << 10;
    InvalidRow { raw: row.raw[..row.raw.floor_char_boundary(MAX_REPORTED_ROW_BYTES)].to_owned(), ..row.clone() }
}
