//! Decodes a JSON record into cells.

use std::sync::Arc;

use jiter::{Jiter, Peek};
use snowchute_model::{Result, SourceField, format_excerpt};

use crate::batch::{ColumnIndex, RowGroupBuilder, RowIndex};
use crate::read::parent_fields::OwnedScalar;
use crate::read::records::{ColumnLookup, RAW_COLUMN, RecordDecoder, RecordError, VALUE_COLUMN};
use crate::value::Cell;
use crate::value::json::{CellParser, InvalidJson, JsonCursor, NodeId, parse_key};

#[derive(Clone)]
pub enum RecordLayout {
    /// Each key of an object is a column.
    Keyed,
    /// The items of an array map to these columns by position.
    Positional(Arc<[SourceField]>),
    /// The record is the value of the column with this name.
    SingleColumn(String),
    /// The record is loaded as one JSON value.
    Raw,
}

impl RecordDecoder for RecordLayout {
    type State = DecoderState;

    fn create_state(&self, rows: &mut RowGroupBuilder) -> Result<DecoderState> {
        let positional_columns =
            if let Self::Positional(keys) = self { rows.resolve_columns(keys)? } else { Vec::new() };
        Ok(DecoderState { positional_columns, ..DecoderState::default() })
    }

    fn decode_record(
        &self,
        state: &mut DecoderState,
        record: &[u8],
        row: RowIndex,
        rows: &mut RowGroupBuilder,
    ) -> Result<(), RecordError> {
        let mut json = JsonCursor::new(record, std::mem::take(&mut state.unescape_buffer));
        let result = match memchr::memchr(b'\\', record) {
            Some(_) => self.decode_value::<true>(state, &mut json, row, rows),
            None => self.decode_value::<false>(state, &mut json, row, rows),
        };
        let end = record.len() - json.get_remaining().len();
        state.unescape_buffer = json.jiter.into_tape();
        result.map_err(|error| add_error_excerpt(error, record, end))
    }
}

/// Appends an excerpt of `record` from `offset` to the error, because reports show only the start of a long record.
#[cold]
fn add_error_excerpt(error: RecordError, record: &[u8], offset: usize) -> RecordError {
    match (error, record.get(offset..)) {
        (RecordError::InvalidRow(reason), Some(rest @ [_, ..])) if offset > 0 => {
            RecordError::InvalidRow(format!("{reason}, at {}", format_excerpt(rest)))
        }
        (error, _) => error,
    }
}

impl RecordLayout {
    #[inline(always)]
    fn decode_value<const HAS_ESCAPES: bool>(
        &self,
        state: &mut DecoderState,
        json: &mut JsonCursor,
        row: RowIndex,
        rows: &mut RowGroupBuilder,
    ) -> Result<(), RecordError> {
        let peek = json.jiter.peek()?;
        match (self, peek) {
            (Self::Keyed, Peek::Object) => state.decode_object::<HAS_ESCAPES>(json, row, rows)?,
            (Self::Positional(_), Peek::Array) => state.decode_array::<HAS_ESCAPES>(json, row, rows)?,
            (Self::Positional(_), _) => {
                return Err(RecordError::InvalidRow("the other records are arrays, and this record is not".to_owned()));
            }
            (Self::Raw, _) => {
                let column_index = state.columns.resolve_single_column(RAW_COLUMN, rows)?;
                rows.push_cell(column_index, row, state.parser.parse_raw_value(json, peek, NodeId::VALUE)?);
            }
            (Self::SingleColumn(_) | Self::Keyed, _) => {
                let name = if let Self::SingleColumn(name) = self { name } else { VALUE_COLUMN };
                let cell = state.parser.parse_cell::<HAS_ESCAPES>(json, peek, NodeId::VALUE)?;
                if cell != Cell::Null || matches!(self, Self::SingleColumn(_)) {
                    let column_index = state.columns.resolve_single_column(name, rows)?;
                    rows.push_cell(column_index, row, cell);
                }
            }
        }
        Ok(json.jiter.finish()?)
    }
}

#[derive(Default)]
pub struct DecoderState {
    parser: CellParser,
    columns: ColumnLookup,
    positional_columns: Vec<ColumnIndex>,
    unescape_buffer: Vec<u8>,
}

impl DecoderState {
    fn decode_object<const HAS_ESCAPES: bool>(
        &mut self,
        json: &mut JsonCursor,
        row: RowIndex,
        rows: &mut RowGroupBuilder,
    ) -> Result<(), RecordError> {
        self.columns.start_record();
        let (mut node, mut is_first) = (NodeId::RECORD, true);
        loop {
            let find_column = |jiter: &mut Jiter| match parse_key::<HAS_ESCAPES>(jiter, is_first)? {
                Some(name) => {
                    self.columns.resolve_next_column(name, rows).map(|column_index| Some(column_index.0 as u64))
                }
                None => Ok(None),
            };
            let Some(column) = self.parser.key_cache.read_next_key(json, &mut node, is_first, find_column)? else {
                break;
            };
            let peek = json.jiter.peek()?;
            rows.push_cell(ColumnIndex(column as usize), row, self.parser.parse_cell::<HAS_ESCAPES>(json, peek, node)?);
            is_first = false;
        }
        Ok(())
    }

    fn decode_array<const HAS_ESCAPES: bool>(
        &mut self,
        json: &mut JsonCursor,
        row: RowIndex,
        rows: &mut RowGroupBuilder,
    ) -> Result<(), RecordError> {
        let (mut next, mut item_count) = (json.jiter.known_array()?, 0);
        while let Some(peek) = next {
            let cell = self.parser.parse_cell::<HAS_ESCAPES>(json, peek, NodeId::VALUE)?;
            if let Some(&column_index) = self.positional_columns.get(item_count) {
                rows.push_cell(column_index, row, cell);
            }
            item_count += 1;
            next = json.jiter.array_step()?;
        }
        match self.positional_columns.len() {
            expected if expected == item_count => Ok(()),
            expected => Err(RecordError::InvalidRow(format!(
                "the array has {item_count} item(s) and the first has {expected} (set `raw`)"
            ))),
        }
    }
}

/// Parses `text` as one JSON value. A nested value is returned as `Null`.
pub fn parse_scalar(text: &[u8]) -> Result<OwnedScalar, InvalidJson> {
    let mut json = JsonCursor::new(text, Vec::new());
    let peek = json.jiter.peek()?;
    let scalar = OwnedScalar::from_cell(CellParser::default().parse_cell::<true>(&mut json, peek, NodeId::UNCACHED)?);
    json.jiter.finish()?;
    Ok(scalar)
}
