//! Decodes the elements of a child table's arrays as records.

use std::io::Write;
use std::sync::Arc;

use foldhash::HashMap;
use jiter::{Jiter, Peek};
use snowchute_model::{Error, FieldOrigin, Result, SourceField, column_names};

use super::chunk::RecordChunk;
use super::row_group_builder::{ColumnIndex, RowGroupBuilder, RowIndex};
use crate::transform::Elements;
use crate::value::Cell;
use crate::value::json::{CellParser, InvalidJson, JsonCursor, NodeId, parse_key};

/// The key of an XML element's own text in its JSON form.
const TEXT_KEY: &[u8] = b"#text";

/// Each element is a record, whose line number is its index in its array.
pub struct ElementChunk(pub Arc<Elements>);

impl RecordChunk for ElementChunk {
    fn estimate_memory_bytes(&self) -> usize {
        // The parent's batch is already formed, and includes this memory.
        0
    }

    fn decode_into(&self, rows: &mut RowGroupBuilder) -> Result<()> {
        // Like a capture, an index takes precedence over a field of the same name, and `select` does not remove it.
        let resolve_index =
            |rows: &mut RowGroupBuilder, name: &str| rows.resolve_column(&SourceField::new(FieldOrigin::Capture, name));
        let (index_column, mut decoder) = (resolve_index(rows, column_names::INDEX)?, ElementDecoder::default());
        for array in self.0.arrays.iter().filter(|array| array.count_elements() > 0) {
            rows.has_untyped_json = array.is_untyped;
            let enclosing =
                array.enclosing_indices.iter().map(|(name, index)| Ok((resolve_index(rows, name)?, *index)));
            let enclosing: Vec<_> = enclosing.collect::<Result<_>>()?;
            for (index, json) in (0..).zip(self.0.iter_elements(array)) {
                let Some(row) = rows.start_row() else { continue };
                for &(column_index, index) in enclosing.iter().chain(&[(index_column, index)]) {
                    decoder.push_index(rows, column_index, row, index);
                }
                match decoder.decode_element(json, row, rows) {
                    Ok(()) => {}
                    Err(ElementError::Invalid(reason)) => rows.reject_row(row, reason),
                    Err(ElementError::Fatal(error)) => return Err(error),
                }
            }
        }
        Ok(())
    }

    fn describe_records(&self, records: &[u32]) -> Vec<(u64, String)> {
        let mut indices = self.0.arrays.iter().flat_map(|array| 0..array.count_elements() as u64).zip(0..);
        let find_index = |record: &u32| indices.find(|(_, other)| other == record);
        records.iter().filter_map(find_index).map(|(index, _)| (index, String::new())).collect()
    }
}

enum ElementError {
    Invalid(String),
    Fatal(Error),
}

impl<T: Into<InvalidJson>> From<T> for ElementError {
    fn from(error: T) -> Self {
        Self::Invalid(error.into().0)
    }
}

#[derive(Default)]
struct ElementDecoder {
    parser: CellParser,
    columns: HashMap<Box<[u8]>, ColumnIndex>,
    buffer: Vec<u8>,
}

impl ElementDecoder {
    fn push_index(&mut self, rows: &mut RowGroupBuilder, column_index: ColumnIndex, row: RowIndex, index: u32) {
        self.buffer.clear();
        // Writing to a `Vec` cannot fail.
        let _ = write!(self.buffer, "{index}");
        rows.push_cell(column_index, row, Cell::Number(&self.buffer));
    }

    fn decode_element(&mut self, text: &[u8], row: RowIndex, rows: &mut RowGroupBuilder) -> Result<(), ElementError> {
        let Self { parser, columns, .. } = self;
        let mut json = JsonCursor::new(text, Vec::new());
        let peek = json.jiter.peek()?;
        if peek != Peek::Object {
            let cell = parser.parse_cell::<true>(&mut json, peek, NodeId::VALUE)?;
            if cell != Cell::Null {
                let column_index = resolve_key(columns, TEXT_KEY, rows)?;
                push_cell(rows, column_index, row, cell);
            }
            return Ok(());
        }
        let (mut node, mut is_first) = (NodeId::RECORD, true);
        loop {
            let find_column = |jiter: &mut Jiter| match parse_key::<true>(jiter, is_first)? {
                Some(key) => resolve_key(columns, key, rows).map(|column_index| Some(column_index.0 as u64)),
                None => Ok(None),
            };
            let Some(column) = parser.key_cache.read_next_key(&mut json, &mut node, is_first, find_column)? else {
                return Ok(());
            };
            let peek = json.jiter.peek()?;
            push_cell(rows, ColumnIndex(column as usize), row, parser.parse_cell::<true>(&mut json, peek, node)?);
            is_first = false;
        }
    }
}

#[inline]
fn push_cell(rows: &mut RowGroupBuilder, column_index: ColumnIndex, row: RowIndex, cell: Cell) {
    match cell {
        Cell::String(text) if rows.has_untyped_json => rows.push_cell(column_index, row, Cell::Untyped(text)),
        cell => rows.push_cell(column_index, row, cell),
    }
}

/// Returns the column of an element's `key`. The fields are those that the XML reader produces for a record.
fn resolve_key(
    columns: &mut HashMap<Box<[u8]>, ColumnIndex>,
    key: &[u8],
    rows: &mut RowGroupBuilder,
) -> Result<ColumnIndex, ElementError> {
    if let Some(&column_index) = columns.get(key) {
        return Ok(column_index);
    }
    let (name, occurrence) = match key {
        TEXT_KEY => (column_names::VALUE.as_bytes(), SourceField::XML_TEXT),
        [b'@', name @ ..] if rows.has_untyped_json => (name, SourceField::XML_ATTRIBUTE),
        name => (name, 0),
    };
    let field = SourceField { occurrence, ..SourceField::new(FieldOrigin::Record, String::from_utf8_lossy(name)) };
    let column_index = rows.resolve_column(&field).map_err(ElementError::Fatal)?;
    columns.insert(key.into(), column_index);
    Ok(column_index)
}
