//! Collects the cells that the chunks of a batch decode.

use std::collections::BTreeMap;

use snowchute_model::{Diagnostic, Error, Hint, Options, Result, SourceField, ValueOptions};

use super::column_builder::ColumnBuilder;
use crate::limits;
use crate::limits::MAX_REPORTED_ROWS;
use crate::schema::Schema;
use crate::transform::{ColumnSink, Elements, NodeIndex, Transformer};
use crate::value::{Cell, ValueParser};
use crate::write::Values;

/// The index of a column in a batch, or of a transformed field if it is at least `FIRST_NODE_INDEX`. The bounds check
/// on the columns thus also selects the transformer, at no cost to the other fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnIndex(pub(crate) usize);

const FIRST_NODE_INDEX: usize = 2 * limits::MAX_COLUMNS;

/// The index of a row in a batch.
#[derive(Clone, Copy, Debug)]
pub struct RowIndex(pub(super) u32);

impl RowIndex {
    pub fn is_predecessor_of(self, other: Self) -> bool {
        self.0 + 1 == other.0
    }
}

#[derive(Clone, Debug)]
pub(super) struct RowError {
    pub column: Option<String>,
    pub reason: Diagnostic,
}

/// Builds the columns of one row group. The cells of each column must be pushed in row order. A missing cell is null.
pub struct RowGroupBuilder<'a> {
    pub(super) schema: Schema,
    pub(super) columns: Vec<ColumnBuilder>,
    /// The record index of each row.
    pub(super) records: Vec<u32>,
    pub(super) record_count: u32,
    /// The errors of the current decoding attempt, by record index.
    pub(super) errors: BTreeMap<u32, RowError>,
    /// The records that a previous attempt found to be invalid.
    rejected_records: &'a BTreeMap<u32, RowError>,
    /// Further errors are dropped, because the load is already refused and its report is full.
    max_errors: usize,
    pub(super) parser: ValueParser<'a>,
    buffer_pool: &'a mut Vec<Values>,
    name_bytes: usize,
    transformer: Option<Box<Transformer<'a>>>,
    /// Whether the strings in the current chunk's nested values may be of any type, as in XML.
    pub has_untyped_json: bool,
}

impl<'a> RowGroupBuilder<'a> {
    pub(super) fn new(
        schema: Schema,
        options: &'a Options,
        rejected_records: &'a BTreeMap<u32, RowError>,
        buffer_pool: &'a mut Vec<Values>,
    ) -> Result<Self> {
        let parser = ValueParser { options: &options.values, has_semicolons: false };
        let (columns, records, errors) = Default::default();
        let max_errors = usize::try_from(options.max_rejected).unwrap_or(usize::MAX).saturating_add(MAX_REPORTED_ROWS);
        let mut rows = Self {
            schema,
            columns,
            records,
            record_count: 0,
            errors,
            rejected_records,
            max_errors,
            parser,
            buffer_pool,
            name_bytes: 0,
            transformer: Transformer::new(options)?.map(Box::new),
            has_untyped_json: false,
        };
        rows.add_columns();
        Ok(rows)
    }

    fn add_columns(&mut self) {
        for field in &self.schema.fields[self.columns.len()..] {
            self.name_bytes += field.source_field.text.len();
            let values = self.buffer_pool.pop().unwrap_or_default();
            self.columns.push(ColumnBuilder::new(field.binding.constraints, field.inference, self.parser, values));
        }
    }

    /// Returns the column for `source_field`, and adds it if it is new. This is a hash lookup, so cache the result
    /// across rows. Fails if the column count or the total size of the names exceeds its limit.
    pub fn resolve_column(&mut self, source_field: &SourceField) -> Result<ColumnIndex> {
        let node_index = self.run_transformer(|transformer, rows| transformer.resolve_field(source_field, rows));
        match node_index.transpose()?.flatten() {
            Some(NodeIndex(node_index)) => Ok(ColumnIndex(FIRST_NODE_INDEX + node_index)),
            None => self.resolve_output_column(source_field),
        }
    }

    fn resolve_output_column(&mut self, source_field: &SourceField) -> Result<ColumnIndex> {
        let column_index = self.schema.find_or_add_field(source_field);
        if column_index >= limits::MAX_COLUMNS {
            return Err(build_column_limit_error());
        }
        self.add_columns();
        if self.name_bytes > limits::MAX_COLUMN_NAME_BYTES {
            let limit_mib = limits::MAX_COLUMN_NAME_BYTES >> 20;
            return Err(Error::Invalid(
                format!("the column names exceed the limit of {limit_mib} MiB in total").into(),
            ));
        }
        Ok(ColumnIndex(column_index))
    }

    pub fn resolve_columns(&mut self, source_fields: &[SourceField]) -> Result<Vec<ColumnIndex>> {
        source_fields.iter().map(|source_field| self.resolve_column(source_field)).collect()
    }

    /// Returns `false` if the cells of the column are discarded, so that a reader need not decode them.
    pub fn is_selected(&self, column_index: ColumnIndex) -> bool {
        self.columns.get(column_index.0).is_none_or(|column| column.constraints.is_selected)
    }

    pub fn get_value_options(&self) -> &'a ValueOptions {
        self.parser.options
    }

    /// Records that the current chunk is delimited by semicolons, which suggests decimal commas.
    pub fn expect_decimal_commas(&mut self) {
        self.parser.has_semicolons = true;
    }

    /// Pushes the cells that the transformer has buffered, and resets the state that describes the chunk's format.
    pub(super) fn finish_chunk(&mut self) -> Result<()> {
        let result = self.run_transformer(|transformer, rows| {
            transformer.finish_chunk(rows).map(|path_evidence| rows.schema.merge_path_evidence(path_evidence))
        });
        (self.parser.has_semicolons, self.has_untyped_json) = (false, false);
        result.unwrap_or(Ok(()))
    }

    /// Removes and returns the elements of each child table. No cell may be pushed afterwards.
    pub(super) fn take_elements(&mut self) -> Vec<Elements> {
        self.transformer.as_mut().map(|transformer| transformer.take_elements()).unwrap_or_default()
    }

    /// Returns `None` if no option needs a transformer.
    fn run_transformer<T>(&mut self, task: impl FnOnce(&mut Transformer<'a>, &mut Self) -> T) -> Option<T> {
        let mut transformer = self.transformer.take()?;
        let result = task(&mut transformer, self);
        self.transformer = Some(transformer);
        Some(result)
    }

    /// Starts the chunk's next record. Returns `None` if the record is already rejected, and the caller must skip it.
    #[inline]
    pub fn start_row(&mut self) -> Option<RowIndex> {
        let record = self.record_count;
        self.record_count += 1;
        if !self.rejected_records.is_empty() && self.rejected_records.contains_key(&record) {
            return None;
        }
        self.records.push(record);
        Some(RowIndex(self.records.len() as u32 - 1))
    }

    #[inline(always)]
    pub fn push_cell(&mut self, column_index: ColumnIndex, row: RowIndex, cell: Cell) {
        let Some(column) = self.columns.get(column_index.0) else {
            return self.push_transformed_cell(column_index, row, cell);
        };
        if column.next_row != row.0 && !self.pad_with_nulls(column_index, row) {
            return;
        }
        if let Err(reason) = self.columns[column_index.0].push_cell(cell, self.parser) {
            self.reject_cell(column_index, row, reason);
        }
    }

    #[cold]
    #[inline(never)]
    fn push_transformed_cell(&mut self, column_index: ColumnIndex, row: RowIndex, cell: Cell) {
        let node_index = NodeIndex(column_index.0 - FIRST_NODE_INDEX);
        self.run_transformer(|transformer, rows| transformer.push_cell(node_index, row.0, cell, rows));
    }

    /// Pushes untyped `cells` from `first_row` on, until one needs [`Self::push_cell`], and returns the number pushed.
    /// `get_text` returns a cell's length, which is 0 for a null, and a slice that starts with the cell.
    #[inline(always)]
    pub fn push_run<'t, T>(
        &mut self,
        column_index: ColumnIndex,
        first_row: RowIndex,
        cells: &[T],
        get_text: impl Fn(&T) -> Option<(usize, &'t [u8])>,
    ) -> usize {
        let column = self.columns.get_mut(column_index.0).filter(|column| column.next_row == first_row.0);
        column.map_or(0, |column| column.push_run(cells, get_text))
    }

    /// Pushes `cell`, or rejects `row` if the reader could not decode the cell.
    #[inline(always)]
    pub fn push_or_reject_cell(&mut self, column_index: ColumnIndex, row: RowIndex, cell: Result<Cell, String>) {
        match cell {
            Ok(cell) => self.push_cell(column_index, row, cell),
            Err(reason) => self.reject_cell(column_index, row, reason),
        }
    }

    /// Fills a column with nulls up to `row`. Rejects `row` and returns `false` if the column already has a cell for
    /// it.
    #[inline(never)]
    pub(super) fn pad_with_nulls(&mut self, column_index: ColumnIndex, row: RowIndex) -> bool {
        let column = &mut self.columns[column_index.0];
        let first_row = column.next_row;
        if first_row > row.0 {
            self.reject_cell(column_index, row, "the record has this key twice, so one value would be lost".to_owned());
            return false;
        }
        column.values.push_nulls(first_row, row.0 - first_row);
        column.next_row = row.0;
        if column.constraints.must_exist || column.constraints.not_null {
            (first_row..row.0).for_each(|row| {
                self.reject_cell(column_index, RowIndex(row), "the record lacks this column".to_owned())
            });
        }
        true
    }

    /// Marks `row` as invalid. `reason` should name the option that fixes the error, if there is one.
    pub fn reject_row(&mut self, row: RowIndex, reason: impl Into<Diagnostic>) {
        self.errors.insert(self.records[row.0 as usize], RowError { column: None, reason: reason.into() });
        self.truncate_errors();
    }

    #[cold]
    pub fn reject_cell(&mut self, column_index: ColumnIndex, row: RowIndex, reason: impl Into<Diagnostic>) {
        let (source_field, reason) = match (&self.transformer, column_index.0.checked_sub(FIRST_NODE_INDEX)) {
            (Some(transformer), Some(node_index)) => {
                (transformer.get_source_field(NodeIndex(node_index)), reason.into())
            }
            _ => {
                let field = &self.schema.fields[column_index.0];
                (&field.source_field, reason.into().bind_column(&field.binding.name))
            }
        };
        self.add_error(row, RowError { column: Some(source_field.text.clone()), reason });
    }

    fn add_error(&mut self, row: RowIndex, error: RowError) {
        self.errors.entry(self.records[row.0 as usize]).or_insert(error);
        self.truncate_errors();
    }

    fn truncate_errors(&mut self) {
        if self.errors.len() > self.max_errors {
            self.errors.pop_last();
        }
    }
}

impl ColumnSink for RowGroupBuilder<'_> {
    fn add_column(&mut self, source_field: &SourceField) -> Result<usize> {
        Ok(self.resolve_output_column(source_field)?.0)
    }

    fn push_column_cell(&mut self, column_index: usize, row: u32, cell: Cell) {
        self.push_cell(ColumnIndex(column_index), RowIndex(row), cell);
    }

    fn reject_field(&mut self, source_field: &SourceField, row: u32, reason: String) {
        self.add_error(RowIndex(row), RowError { column: Some(source_field.text.clone()), reason: reason.into() });
    }

    fn has_untyped_json(&self) -> bool {
        self.has_untyped_json
    }
}

pub fn build_column_limit_error() -> Error {
    let message = format!(
        "there are more than {} columns; if the keys of a JSON object are data, set `entries` or `raw`",
        limits::MAX_COLUMNS
    );
    Error::Invalid(Diagnostic::new(message, [Hint::set_option("raw", true)]))
}
