//! A chunk of tokenized CSV rows, decoded into cells column by column.

use std::cmp::Ordering;
use std::sync::Arc;

use snowchute_model::{Error, FieldOrigin, Result, SourceField};

use super::diagnostics;
use super::dialect::Dialect;
use super::tokenizer::{Field, RowSpan, TokenizedRows};
use crate::batch::{ColumnIndex, RecordChunk, RowGroupBuilder, RowIndex};
use crate::read::grid::GridChunk;
use crate::read::sample_row::SampleRow;
use crate::value::Cell;

/// Each column reads a small part of every row, so rows are decoded in blocks that fit in the L1 cache.
const BLOCK_BYTES: usize = 16 << 10;
/// With fewer rows in a block, the per-column setup would outweigh the cache benefit.
const MIN_BLOCK_ROWS: usize = 64;

pub struct CsvChunk {
    pub text: Vec<u8>,
    /// The rows of `text`, excluding blank rows.
    pub tokens: TokenizedRows,
    pub first_line: u64,
    pub dialect: Arc<Dialect>,
    /// The line on which a suspected footer starts, and its row count.
    pub footer: Option<(u64, usize)>,
}

impl CsvChunk {
    fn get_text(&self, span: RowSpan) -> &[u8] {
        &self.text[self.tokens.get_byte_range(span)]
    }

    /// Returns `false` if the next row starts on the line after the row at `index`.
    fn may_span_lines(&self, index: usize) -> bool {
        let rows = &self.tokens.rows;
        rows.get(index + 1).is_none_or(|next| next.line_offset > rows[index].line_offset + 1)
    }

    fn get_span_line(&self, span: RowSpan) -> u64 {
        self.first_line + u64::from(span.line_offset)
    }

    /// Returns the column keys. Omits an unnamed, empty last column, which a trailing delimiter on each row produces.
    fn get_keys(&self) -> &[SourceField] {
        let Some((last, leading_keys)) = self.dialect.keys.split_last() else { return &[] };
        let is_empty = |span: &RowSpan| match (span.width as usize).cmp(&self.dialect.keys.len()) {
            Ordering::Less => true,
            Ordering::Equal => {
                matches!(self.tokens.get_field(&self.text, *span, leading_keys.len()), Field::Unquoted([]))
            }
            Ordering::Greater => false,
        };
        if last.origin == FieldOrigin::Position && self.tokens.rows.iter().all(is_empty) {
            leading_keys
        } else {
            &self.dialect.keys
        }
    }

    #[inline(always)]
    fn push_field(
        &self,
        field: Field,
        column_index: ColumnIndex,
        row: RowIndex,
        rows: &mut RowGroupBuilder,
        unquoted: &mut Vec<u8>,
    ) {
        let text = match field {
            Field::Unquoted(text) if self.dialect.trims_whitespace => {
                Some(text.trim_ascii()).filter(|text| !text.is_empty())
            }
            Field::Unquoted([]) => None,
            Field::Quoted([]) if self.dialect.is_quoted_empty_null => None,
            Field::Unquoted(text) | Field::Quoted(text) => Some(text),
            Field::Escaped(text) => {
                if self.dialect.symbols.unquote_field(text, unquoted).is_none() {
                    rows.reject_cell(column_index, row, diagnostics::describe_unexpected_quote(text, &self.dialect));
                }
                Some(unquoted.as_slice())
            }
        };
        match text {
            Some(text) => rows.push_cell(column_index, row, Cell::Untyped(text)),
            None => rows.push_cell(column_index, row, Cell::Null),
        }
    }
}

impl RecordChunk for CsvChunk {
    fn estimate_memory_bytes(&self) -> usize {
        let cells = self.tokens.get_cell_count();
        self.text.capacity() + cells * 4 + self.text.len().max(cells * 8)
    }

    fn decode_into(&self, rows: &mut RowGroupBuilder) -> Result<()> {
        let dialect = &*self.dialect;
        if dialect.symbols.delimiter == b";" {
            rows.expect_decimal_commas();
        }
        let mut column_indices = rows.resolve_columns(self.get_keys())?;
        let mut valid_rows: Vec<(RowSpan, RowIndex)> = Vec::with_capacity(self.tokens.rows.len());
        for (row_index, &span) in self.tokens.rows.iter().enumerate() {
            let (Some(row), width) = (rows.start_row(), span.width as usize) else { continue };
            if self.may_span_lines(row_index) && diagnostics::are_merged_rows(self.get_text(span), dialect) {
                return Err(Error::Invalid(diagnostics::describe_merged_rows(self.get_span_line(span))));
            }
            let fields = (0..width).map(|index| self.tokens.get_field(&self.text, span, index));
            if self.tokens.has_inner_quotes && diagnostics::has_shifted_cells(fields, dialect.symbols.quote) {
                rows.reject_row(row, diagnostics::SHIFTED_CELLS_REASON);
            } else if dialect.is_valid_width(width) {
                for index in dialect.keys.len().max(column_indices.len())..width {
                    column_indices.push(rows.resolve_column(&SourceField::from_position(index))?);
                }
                valid_rows.push((span, row));
            } else {
                let footer = self.footer.filter(|(line, _)| self.get_span_line(span) >= *line).map(|(_, count)| count);
                rows.reject_row(row, diagnostics::describe_wrong_width(self.get_text(span), width, footer, dialect));
            }
        }
        let (mut unquoted, block_rows) =
            (Vec::new(), (valid_rows.len() * BLOCK_BYTES / self.text.len().max(1)).max(MIN_BLOCK_ROWS));
        // A rejected row leaves a gap in the row indices, so blocks are split there.
        for block in
            valid_rows.chunk_by(|left, right| left.1.is_predecessor_of(right.1)).flat_map(|run| run.chunks(block_rows))
        {
            for (index, &column_index) in column_indices.iter().enumerate() {
                let get_field_text = |&(span, _): &_| {
                    self.tokens.get_verbatim_field(&self.text, span, index, dialect.is_quoted_empty_null)
                };
                let mut rest = block;
                while let Some(&(_, first)) = rest.first() {
                    let pushed_count = if dialect.trims_whitespace {
                        0
                    } else {
                        rows.push_run(column_index, first, rest, get_field_text)
                    };
                    let Some((&(span, row), after)) = rest[pushed_count..].split_first() else { break };
                    if index < span.width as usize {
                        self.push_field(
                            self.tokens.get_field(&self.text, span, index),
                            column_index,
                            row,
                            rows,
                            &mut unquoted,
                        );
                    }
                    rest = after;
                }
            }
        }
        Ok(())
    }

    fn describe_records(&self, record_indices: &[u32]) -> Vec<(u64, String)> {
        let get_source_text = |row| String::from_utf8_lossy(self.get_text(row)).into_owned();
        let rows = record_indices.iter().map(|&record| self.tokens.rows[record as usize]);
        rows.map(|row| (self.get_span_line(row), get_source_text(row))).collect()
    }
}

impl GridChunk for CsvChunk {
    fn get_row_count(&self) -> usize {
        self.tokens.rows.len()
    }

    fn get_byte_count(&self) -> usize {
        // Blank rows leave their entries in the tokens.
        self.text.len().max(self.tokens.get_cell_count() * 4)
    }

    fn get_row(&self, index: usize) -> SampleRow {
        self.tokens.decode_row(&self.text, self.tokens.rows[index], &self.dialect.symbols)
    }

    #[inline]
    fn get_raw_text(&self, index: usize, column: usize) -> &[u8] {
        let span = self.tokens.rows[index];
        match (column < span.width as usize).then(|| self.tokens.get_field(&self.text, span, column)) {
            Some(Field::Unquoted(text) | Field::Quoted(text) | Field::Escaped(text)) => text,
            None => &[],
        }
    }

    fn get_line(&self, index: usize) -> u64 {
        self.get_span_line(self.tokens.rows[index])
    }

    fn has_valid_width(&self, index: usize) -> bool {
        self.dialect.is_valid_width(self.tokens.rows[index].width as usize)
    }

    fn remove_rows(&mut self, indices: &[usize]) {
        let mut is_retained = (0..).map(|index| indices.binary_search(&index).is_err());
        self.tokens.rows.retain(|_| is_retained.next() == Some(true));
    }

    fn mark_footer(&mut self, index: usize, footer_row_count: usize) {
        self.footer = self.footer.or(Some((self.get_line(index), footer_row_count)));
    }
}
