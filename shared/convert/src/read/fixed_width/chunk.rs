//! A chunk of fixed-width lines, decoded into cells column by column.

use std::ops::Range;
use std::sync::Arc;

use snowchute_model::{ColumnType, FieldOrigin, FixedWidthField, Result, SourceField, format_excerpt};

use super::lines::{Line, locate_fields, trim_padding};
use crate::batch::{ColumnIndex, RecordChunk, RowGroupBuilder, RowIndex};
use crate::read::grid::GridChunk;
use crate::read::sample_row::SampleRow;
use crate::value::field_number::{FieldNumber, parse_field_number};
use crate::value::temporal::parse_iso_date;
use crate::value::{Cell, Value};

/// Each column reads a small part of every line, so lines are decoded in blocks that fit in the L1 cache.
const BLOCK_LINES: usize = 128;
const TRUNCATED_REASON: &str = "the line ends inside this number, so it may have lost digits (set `ragged_rows` if \
    only trailing spaces are missing, or declare the column as text)";

pub struct Layout {
    fields: Vec<FixedWidthField>,
    keys: Vec<SourceField>,
    allows_truncation: bool,
}

impl Layout {
    pub fn new(fields: &[FixedWidthField], allows_truncation: bool) -> Self {
        let keys = fields.iter().map(|field| SourceField::new(FieldOrigin::Record, &field.name)).collect();
        Self { fields: fields.to_vec(), keys, allows_truncation }
    }
}

pub struct FixedWidthChunk {
    pub text: Vec<u8>,
    pub lines: Vec<Line>,
    pub first_line: u64,
    pub layout: Arc<Layout>,
}

struct BlockLine {
    bytes: Range<usize>,
    row: RowIndex,
    /// The index of its first field in [`Block::ranges`], or `None` if it is ASCII, so that characters are bytes.
    first_range: Option<usize>,
}

/// Consecutive rows of a chunk.
struct Block<'a> {
    text: &'a [u8],
    layout: &'a Layout,
    lines: Vec<BlockLine>,
    ranges: Vec<Range<usize>>,
}

impl<'a> Block<'a> {
    /// Returns the field at `index` of `line` with its padding, and whether the line ends inside or before it.
    #[inline(always)]
    fn get_field(&self, line: &BlockLine, index: usize, field: &FixedWidthField) -> (&'a [u8], bool) {
        let range = line
            .first_range
            .map_or(field.offset..field.offset + field.length, |first| self.ranges[first + index].clone());
        let (start, end) = (line.bytes.start + range.start, line.bytes.start + range.end);
        (&self.text[start.min(line.bytes.end)..end.min(line.bytes.end)], end > line.bytes.end)
    }

    fn decode_column(&self, index: usize, column_index: ColumnIndex, rows: &mut RowGroupBuilder) {
        let (field, options) = (&self.layout.fields[index], rows.get_value_options());
        let is_null_value = |text: &[u8]| options.null_values.iter().any(|null| null.as_bytes() == text);
        match field.column_type {
            Some(column_type) if column_type.is_number() => {
                let mut buffer = Vec::new();
                self.push_each_value(index, column_index, rows, |text, row, rows| {
                    let cell = match parse_field_number(text, field, &mut buffer) {
                        _ if is_null_value(text) => Cell::Null,
                        FieldNumber::Number(number) => {
                            return rows.push_cell(column_index, row, Cell::Value(Value::Number(number)));
                        }
                        FieldNumber::Text(text) => Cell::Untyped(text),
                        FieldNumber::Invalid(reason) => {
                            return rows.reject_cell(column_index, row, format!("{} {reason}", format_excerpt(text)));
                        }
                    };
                    rows.push_cell(column_index, row, cell);
                });
            }
            Some(ColumnType::Date) if options.date_format.as_ref().is_none_or(|format| format == "%Y%m%d") => {
                self.push_each_value(index, column_index, rows, |text, row, rows| match parse_compact_date(text) {
                    Some(days) if !is_null_value(text) => {
                        rows.push_cell(column_index, row, Cell::Value(Value::Date(days)))
                    }
                    _ => rows.push_cell(column_index, row, Cell::Untyped(text)),
                });
            }
            _ => self.push_runs(index, column_index, rows),
        }
    }

    /// Calls `push_value` for each value of the field at `index` that is neither blank nor truncated.
    #[inline(always)]
    fn push_each_value(
        &self,
        index: usize,
        column_index: ColumnIndex,
        rows: &mut RowGroupBuilder,
        mut push_value: impl FnMut(&[u8], RowIndex, &mut RowGroupBuilder),
    ) {
        let field = &self.layout.fields[index];
        for line in &self.lines {
            let (padded, is_short) = self.get_field(line, index, field);
            match padded.trim_ascii() {
                [] => rows.push_cell(column_index, line.row, Cell::Null),
                _ if is_short && self.is_truncated_number(padded, field) => {
                    reject_truncation(column_index, line.row, rows)
                }
                text => push_value(text, line.row, rows),
            }
        }
    }

    fn push_runs(&self, index: usize, column_index: ColumnIndex, rows: &mut RowGroupBuilder) {
        let field = &self.layout.fields[index];
        let get_text = |line: &BlockLine| {
            let (padded, is_short) = self.get_field(line, index, field);
            let text = trim_padding(padded);
            // A slice that extends beyond the value lets the column copy a fixed number of bytes.
            let start = text.as_ptr().addr() - self.text.as_ptr().addr();
            (!is_short || !self.is_truncated_number(padded, field)).then(|| (text.len(), &self.text[start..]))
        };
        let mut rest = self.lines.as_slice();
        while let Some(first) = rest.first() {
            let pushed_count = rows.push_run(column_index, first.row, rest, get_text);
            let Some((line, after)) = rest[pushed_count..].split_first() else { break };
            match get_text(line) {
                Some((0, _)) => rows.push_cell(column_index, line.row, Cell::Null),
                Some((length, text)) => rows.push_cell(column_index, line.row, Cell::Untyped(&text[..length])),
                None => reject_truncation(column_index, line.row, rows),
            }
            rest = after;
        }
    }

    /// Returns whether `padded`, at which its line ends early, is a right-aligned number. A left-aligned value loses
    /// only its padding when an editor removes trailing spaces.
    #[inline(never)]
    fn is_truncated_number(&self, padded: &[u8], field: &FixedWidthField) -> bool {
        let is_right_aligned = field.implied_scale.is_some()
            || matches!(
                padded,
                [b' ', ..] | [b'0', b'0'..=b'9', ..] | [b'+' | b'-', b' ', ..] | [b'+' | b'-', b'0', b'0'..=b'9', ..]
            );
        is_right_aligned
            && !self.layout.allows_truncation
            && field.column_type.is_none_or(ColumnType::is_number)
            && padded.iter().any(u8::is_ascii_digit)
            && padded.iter().all(|byte| byte.is_ascii_digit() || b" +-.,'".contains(byte))
    }
}

#[cold]
fn reject_truncation(column_index: ColumnIndex, row: RowIndex, rows: &mut RowGroupBuilder) {
    // `ragged_rows` is not a hint, because it would load a truncated number.
    rows.reject_cell(column_index, row, TRUNCATED_REASON);
}

/// Parses a date like `20240321`. No date in another order is valid in this one, since 19 and 20 are not months.
#[inline(always)]
fn parse_compact_date(text: &[u8]) -> Option<i32> {
    let &[y1, y2, y3, y4, m1, m2, d1, d2] = text else { return None };
    parse_iso_date(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2])
}

impl RecordChunk for FixedWidthChunk {
    fn estimate_memory_bytes(&self) -> usize {
        self.text.capacity() + self.text.len() + self.lines.len() * (size_of::<Line>() + 4 * self.layout.fields.len())
    }

    fn decode_into(&self, rows: &mut RowGroupBuilder) -> Result<()> {
        let column_indices = rows.resolve_columns(&self.layout.keys)?;
        let mut block = Block { text: &self.text, layout: &self.layout, lines: Vec::new(), ranges: Vec::new() };
        for lines in self.lines.chunks(BLOCK_LINES) {
            block.lines.clear();
            block.ranges.clear();
            // A rejected record has no row, so the rows of a block are still consecutive.
            for bytes in lines.iter().map(|line| line.get_range()) {
                let (Some(row), text) = (rows.start_row(), &self.text[bytes.clone()]) else { continue };
                let first_range = (!text.is_ascii()).then_some(block.ranges.len());
                if first_range.is_some() {
                    locate_fields(text, &self.layout.fields, &mut block.ranges);
                }
                block.lines.push(BlockLine { bytes, row, first_range });
            }
            for (index, &column_index) in column_indices.iter().enumerate() {
                if rows.is_selected(column_index) {
                    block.decode_column(index, column_index, rows);
                }
            }
        }
        Ok(())
    }

    fn describe_records(&self, record_indices: &[u32]) -> Vec<(u64, String)> {
        let get_text = |index: usize| String::from_utf8_lossy(&self.text[self.lines[index].get_range()]).into_owned();
        record_indices.iter().map(|&record| (self.get_line(record as usize), get_text(record as usize))).collect()
    }
}

impl GridChunk for FixedWidthChunk {
    fn get_row_count(&self) -> usize {
        self.lines.len()
    }

    fn get_byte_count(&self) -> usize {
        self.text.len()
    }

    fn get_row(&self, index: usize) -> SampleRow {
        let (line, mut ranges) = (&self.text[self.lines[index].get_range()], Vec::new());
        locate_fields(line, &self.layout.fields, &mut ranges);
        let get_text = |range: Range<usize>| line[range.start.min(line.len())..range.end.min(line.len())].trim_ascii();
        ranges.into_iter().map(|range| String::from_utf8_lossy(get_text(range)).into_owned()).collect()
    }

    /// A fixed-width file has no header row whose repetitions would be searched for.
    fn get_raw_text(&self, _index: usize, _column: usize) -> &[u8] {
        &[]
    }

    fn get_line(&self, index: usize) -> u64 {
        self.first_line + u64::from(self.lines[index].line_offset)
    }

    fn has_valid_width(&self, _index: usize) -> bool {
        true
    }

    fn remove_rows(&mut self, indices: &[usize]) {
        let mut is_retained = (0..).map(|index| indices.binary_search(&index).is_err());
        self.lines.retain(|_| is_retained.next() == Some(true));
    }
}
