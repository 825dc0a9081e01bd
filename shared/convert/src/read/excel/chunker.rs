//! Locates the table among a sheet's cells, and splits it into chunks.

use std::sync::Arc;

use calamine::DataRef;
use snowchute_model::{Error, FieldOrigin, Result, SourceField};

use super::cell::{UNCALCULATED_REASON, UNCALCULATED_TEXT};
use super::chunk::SheetChunk;
use crate::batch::{InputFile, RecordChunk};
use crate::limits;
use crate::read::batch_builder::{BatchBuilder, CHUNK_MEMORY_BYTES};
use crate::read::grid::{BodyWriter, HeaderSearch};
use crate::read::sample_row::{SAMPLE_ROWS, SampleRow};

/// The maximum number of columns in a sheet.
const MAX_SHEET_COLUMNS: u32 = 16_384;

pub struct SheetChunker<'t, 'f> {
    file: &'t Arc<InputFile>,
    builder: &'t mut BatchBuilder<'f>,
    chunk: SheetChunk,
    current_row: u32,
    /// `None` until the header has been located.
    body: Option<BodyWriter<SheetChunk>>,
    /// The index in the sheet of the last row that was passed to `body`.
    last_body_row: Option<u32>,
}

impl<'t, 'f> SheetChunker<'t, 'f> {
    pub fn new(file: &'t Arc<InputFile>, builder: &'t mut BatchBuilder<'f>) -> Self {
        Self { file, builder, chunk: SheetChunk::default(), current_row: 0, body: None, last_body_row: None }
    }

    /// Adds a cell. Cells must arrive in row order. `data` is `None` for a formula with no cached result.
    pub fn add_cell(&mut self, (row, column): (u32, u32), data: Option<&DataRef>) -> Result<()> {
        if (row as usize) < self.builder.options.grid.skip_rows.unwrap_or(0) {
            return Ok(());
        }
        if column >= MAX_SHEET_COLUMNS
            || self.chunk.estimate_memory_bytes() > 2 * limits::MAX_FOOTER_BYTES + 4 * limits::MAX_RECORD_BYTES
        {
            return Err(Error::from_diagnostic(
                &self.file.name,
                format_args!("row {} is too long to read", u64::from(row) + 1),
            ));
        }
        if std::mem::replace(&mut self.current_row, row) != row {
            self.end_row()?;
        }
        self.chunk.add_cell((row, column), data);
        Ok(())
    }

    fn end_row(&mut self) -> Result<()> {
        self.chunk.remove_last_row_if_blank();
        let is_full = match self.body {
            Some(_) => self.chunk.estimate_memory_bytes() >= CHUNK_MEMORY_BYTES,
            None => {
                self.chunk.rows.len() >= SAMPLE_ROWS || self.chunk.estimate_memory_bytes() >= limits::MAX_RECORD_BYTES
            }
        };
        if is_full {
            self.body = Some(self.push_chunk()?);
        }
        Ok(())
    }

    /// Passes the buffered rows to the body writer, which it takes from `self` and returns.
    fn push_chunk(&mut self) -> Result<BodyWriter<SheetChunk>> {
        let mut body = self.body.take().map_or_else(|| self.find_header(), Ok)?;
        let mut gap_lines = Vec::new();
        for &(row, _) in &self.chunk.rows {
            if self.last_body_row.replace(row).is_some_and(|previous| previous.saturating_add(1) < row) {
                gap_lines.push(u64::from(row) + 1);
            }
        }
        let next_chunk = self.chunk.split_off_rows(self.chunk.rows.len());
        body.push_chunk(std::mem::replace(&mut self.chunk, next_chunk), gap_lines, self.builder)?;
        Ok(body)
    }

    /// Locates the header, and leaves only the rows below it in `self.chunk`.
    fn find_header(&mut self) -> Result<BodyWriter<SheetChunk>> {
        // Build the sample as CSV would represent it: with one blank row for each gap, and all rows of equal width.
        let (mut sample, mut chunk_row_indices, mut row_offsets) = (Vec::<SampleRow>::new(), Vec::new(), Vec::new());
        for (index, &(row, _)) in self.chunk.rows.iter().enumerate() {
            let follows_gap = index > 0 && self.chunk.rows[index - 1].0.saturating_add(1) < row;
            for cells in follows_gap.then(SampleRow::new).into_iter().chain([self.chunk.format_cells(index)]) {
                sample.push(cells);
                chunk_row_indices.push(index);
                row_offsets.push(row as usize);
            }
        }
        let first_column =
            sample.iter().filter_map(|row| row.iter().position(|cell| !cell.is_empty())).min().unwrap_or(0);
        let width = sample.iter().map(Vec::len).max().unwrap_or(0);
        for row in &mut sample {
            row.resize(width, String::new());
            row.drain(..first_column);
        }
        let (options, known_names) = (&self.builder.options.grid, &self.builder.known_names);
        let mut header_location =
            HeaderSearch { sample: &sample, row_offsets: &row_offsets, options, known_names }.locate_table();
        if let Some(refusal) = header_location.refusal.take() {
            return Err(Error::from_diagnostic(&self.file.name, refusal));
        }
        if header_location.keys.iter().any(|key| key.text == UNCALCULATED_TEXT) {
            return Err(Error::from_diagnostic(&self.file.name, format_args!("in the header, {UNCALCULATED_REASON}")));
        }
        self.builder.unify_header_names(&mut header_location.keys);
        // Unnamed columns are numbered by their position in the sheet, regardless of where the table starts.
        let keys = (0..first_column)
            .map(SourceField::from_position)
            .chain(std::mem::take(&mut header_location.keys))
            .enumerate();
        self.chunk.keys = keys
            .map(
                |(column_index, key)| {
                    if key.origin == FieldOrigin::Position { SourceField::from_position(column_index) } else { key }
                },
            )
            .collect();
        for row in &mut header_location.repeatable_rows {
            row.splice(..0, vec![String::new(); first_column]);
        }
        self.chunk = self.chunk.split_off_rows(
            chunk_row_indices.get(header_location.body_index).copied().unwrap_or(self.chunk.rows.len()),
        );
        Ok(BodyWriter::new(self.file, header_location, self.builder))
    }

    pub fn finish_sheet(mut self) -> Result<()> {
        self.chunk.remove_last_row_if_blank();
        self.push_chunk()?.finish_table(self.builder)
    }
}
