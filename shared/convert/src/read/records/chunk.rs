//! A chunk of JSON or XML records, decoded into cells row by row.

use std::ops::Range;

use snowchute_model::{Error, Result};

use crate::batch::{ColumnIndex, RecordChunk, RowGroupBuilder, RowIndex};
use crate::read::parent_fields::ParentFields;
use crate::value::Cell;
use crate::value::json::InvalidJson;

/// Decodes the text of one record of a format into cells.
pub trait RecordDecoder: Clone + Send + 'static {
    /// The buffers and caches that are reused between records.
    type State;

    fn create_state(&self, rows: &mut RowGroupBuilder) -> Result<Self::State>;

    /// Pushes the cells of `record` into `row`. An `InvalidRow` error rejects the row, and `Fatal` aborts the load.
    fn decode_record(
        &self,
        state: &mut Self::State,
        record: &[u8],
        row: RowIndex,
        rows: &mut RowGroupBuilder,
    ) -> Result<(), RecordError>;
}

pub enum RecordError {
    InvalidRow(String),
    Fatal(Error),
}

pub struct RecordSpan {
    pub span: Range<u32>,
    pub line: u64,
    /// The index of its innermost parent in [`RecordTextChunk::parents`].
    pub parent_index: Option<usize>,
}

pub struct RecordTextChunk<S> {
    pub text: Vec<u8>,
    pub records: Vec<RecordSpan>,
    /// Each parent's fields, with the index of its enclosing parent.
    pub parents: Vec<(ParentFields, Option<usize>)>,
    pub decoder: S,
    /// The estimated memory for storing the parents' fields and copying them into rows.
    pub inherited_bytes: usize,
}

impl<S> RecordTextChunk<S> {
    pub fn new(decoder: S) -> Self {
        Self { text: Vec::new(), records: Vec::new(), parents: Vec::new(), decoder, inherited_bytes: 0 }
    }

    fn get_record_text(&self, record: &RecordSpan) -> &[u8] {
        &self.text[record.span.start as usize..record.span.end as usize]
    }

    fn collect_inherited_cells(
        &self,
        parent_index: Option<usize>,
        rows: &mut RowGroupBuilder,
    ) -> Result<Vec<(ColumnIndex, Cell<'_>)>> {
        let Some((fields, enclosing_index)) = parent_index.map(|index| &self.parents[index]) else {
            return Ok(Vec::new());
        };
        let mut cells = self.collect_inherited_cells(*enclosing_index, rows)?;
        for (key, scalar) in fields {
            cells.push((rows.resolve_column(key)?, scalar.as_cell()));
        }
        Ok(cells)
    }
}

impl<S: RecordDecoder> RecordChunk for RecordTextChunk<S> {
    fn estimate_memory_bytes(&self) -> usize {
        self.text.len() * 2 + self.records.len() * 48 + self.inherited_bytes
    }

    fn decode_into(&self, rows: &mut RowGroupBuilder) -> Result<()> {
        let mut state = self.decoder.create_state(rows)?;
        for siblings in self.records.chunk_by(|left, right| left.parent_index == right.parent_index) {
            let inherited_cells = self.collect_inherited_cells(siblings[0].parent_index, rows)?;
            for record in siblings {
                let Some(row) = rows.start_row() else { continue };
                inherited_cells.iter().for_each(|&(column_index, cell)| rows.push_cell(column_index, row, cell));
                match self.decoder.decode_record(&mut state, self.get_record_text(record), row, rows) {
                    Ok(()) => {}
                    Err(RecordError::InvalidRow(reason)) => rows.reject_row(row, reason),
                    Err(RecordError::Fatal(error)) => return Err(error),
                }
            }
        }
        Ok(())
    }

    fn describe_records(&self, record_indices: &[u32]) -> Vec<(u64, String)> {
        let spans = record_indices.iter().map(|&record| &self.records[record as usize]);
        spans.map(|record| (record.line, String::from_utf8_lossy(self.get_record_text(record)).into_owned())).collect()
    }
}

impl<T: Into<InvalidJson>> From<T> for RecordError {
    fn from(error: T) -> Self {
        Self::InvalidRow(error.into().0)
    }
}
