//! Forwards a table's data rows to the batch builder, removing repeated headers and the footer.

use std::collections::VecDeque;
use std::sync::Arc;

use snowchute_model::{Diagnostic, Error, Hint, Result};

use super::cell_kind::{CellKind, classify_cell};
use super::chunk::GridChunk;
use super::footer::{Footer, MAX_ROWS_AFTER_TOTALS, Tail};
use super::footer_row::TailRow;
use super::header::HeaderLocation;
use super::profile::TableProfile;
use super::repetition::RepeatableRow;
use super::row_buffer::{BufferedChunk, BufferedRowIndex, RowBuffer};
use super::subtotals::{RowRole, SubtotalFinder, may_contain_subtotal};
use super::sums::ColumnSums;
use crate::batch::InputFile;
use crate::limits;
use crate::read::batch_builder::BatchBuilder;
use crate::read::sample_row::{SAMPLE_ROWS, SampleRow, count_non_blank};

/// The number of trailing rows that are searched for a footer.
const TAIL_ROWS: usize = 32;
/// Fewer rows are searched if their total size exceeds this.
const TAIL_BYTES: usize = 1 << 20;

pub struct BodyWriter<P> {
    file: Arc<InputFile>,
    repeatable_rows: Vec<RepeatableRow>,
    /// The most recent chunks, which may contain the footer.
    buffer: RowBuffer<P>,
    sent_row_count: u64,
    /// The column sums of the rows already sent, if a previous pass requested them.
    sent_sums: Option<ColumnSums>,
    /// Present only in a pass that computes sums, and unless `skip_footer` is 0.
    subtotal_finder: Option<SubtotalFinder>,
    subtotal_count: u64,
    repetition_count: u64,
    /// Whether data has followed a blank row, in which case a blank row does not mark the end of the table.
    has_gaps: bool,
    /// The first line of a second table, and the number of rows from that line onward.
    second_table: Option<(u64, usize)>,
}

impl<P: GridChunk> BodyWriter<P> {
    pub fn new(file: &Arc<InputFile>, header_location: HeaderLocation, builder: &mut BatchBuilder) -> Self {
        header_location.note.into_iter().for_each(|note| builder.add_note(file, note));
        let to_repeatable = |(index, cells): (usize, SampleRow)| {
            let is_name = |cell: &String| classify_cell(cell) == CellKind::Text && !cell.contains('"');
            let column = cells.iter().position(is_name)?;
            let needs_byte_order_mark =
                index == 0 && count_non_blank(&cells) == 1 && !header_location.has_type_contrast;
            Some(RepeatableRow { name: cells[column].trim().to_owned(), column, cells, needs_byte_order_mark })
        };
        Self {
            file: file.clone(),
            repeatable_rows: header_location
                .repeatable_rows
                .into_iter()
                .enumerate()
                .filter_map(to_repeatable)
                .collect(),
            buffer: RowBuffer { chunks: VecDeque::new() },
            sent_row_count: 0,
            sent_sums: builder.are_sums_requested().then(ColumnSums::default),
            subtotal_finder: (builder.are_sums_requested() && builder.options.grid.skip_footer != Some(0))
                .then(SubtotalFinder::default),
            subtotal_count: 0,
            repetition_count: 0,
            has_gaps: false,
            second_table: None,
        }
    }

    /// Buffers `chunk` and sends the chunks that cannot contain the footer. `gap_lines` lists the line of each row that
    /// follows a blank row.
    pub fn push_chunk(&mut self, mut chunk: P, gap_lines: Vec<u64>, builder: &mut BatchBuilder) -> Result<()> {
        for row in &self.repeatable_rows {
            let indices = row.list_repetitions(&chunk);
            if !indices.is_empty() {
                self.repetition_count += indices.len() as u64;
                chunk.remove_rows(&indices);
            }
        }
        if let Some((_, row_count)) = &mut self.second_table {
            *row_count += chunk.get_row_count();
            return Ok(());
        }
        // The first chunk is kept even if it is empty, because it defines the columns.
        if chunk.get_row_count() == 0 && !self.buffer.chunks.is_empty() {
            return Ok(());
        }
        let has_new_gaps = !gap_lines.is_empty();
        self.buffer.chunks.push_back(BufferedChunk { chunk, gap_lines });
        let skip_footer = builder.options.grid.skip_footer;
        if skip_footer.is_none() && has_new_gaps && !self.has_gaps {
            self.find_second_table();
        }
        while self.second_table.is_none() && self.can_send_oldest_chunk(skip_footer.unwrap_or(0))? {
            self.send_oldest_chunk(builder)?;
        }
        Ok(())
    }

    fn can_send_oldest_chunk(&self, footer_row_count: usize) -> Result<bool> {
        let iter_newer_chunks = || self.buffer.chunks.iter().skip(1).map(|buffered| &buffered.chunk);
        let (row_count, byte_count): (usize, usize) =
            (iter_newer_chunks().map(P::get_row_count).sum(), iter_newer_chunks().map(P::get_byte_count).sum());
        if row_count <= footer_row_count && footer_row_count > 0 && byte_count > limits::MAX_FOOTER_BYTES {
            let limit_mib = limits::MAX_FOOTER_BYTES >> 20;
            let cause = format!("the rows that `skip_footer` would drop take more than the limit of {limit_mib} MiB");
            return Err(Error::from_diagnostic(&self.file.name, cause));
        }
        let data_row_count = row_count.saturating_sub(footer_row_count);
        Ok(data_row_count >= TAIL_ROWS || (data_row_count > 0 && byte_count > TAIL_BYTES))
    }

    fn send_oldest_chunk(&mut self, builder: &mut BatchBuilder) -> Result<()> {
        let row_count = self.buffer.chunks.front().map_or(0, |buffered| buffered.chunk.get_row_count());
        let list_rows = |row_count| (0..row_count).map(|row| (0, row)).collect::<Vec<_>>();
        // In a column that the table has typed, a subtotal's label would be an invalid row long before the last rows.
        if self.sent_row_count == 0 && !builder.known_names.is_empty() {
            self.check_for_subtotals(&list_rows(row_count.min(SAMPLE_ROWS)), builder);
        }
        if self.subtotal_finder.is_some() {
            let subtotals = self.find_subtotals(&list_rows(row_count))?;
            self.subtotal_count += self.buffer.remove_rows(&subtotals);
        }
        let Some(BufferedChunk { chunk, .. }) = self.buffer.chunks.pop_front().filter(|_| !self.is_deferred(builder))
        else {
            return Ok(());
        };
        if let Some(sums) = &mut self.sent_sums {
            (0..chunk.get_row_count()).for_each(|index| sums.add_row(&chunk.get_row(index)));
        }
        self.sent_row_count += chunk.get_row_count() as u64;
        builder.push_chunk(&self.file, chunk)
    }

    /// Returns the subtotals among `rows`, which continue the rows of the previous call.
    fn find_subtotals(&mut self, rows: &[BufferedRowIndex]) -> Result<Vec<BufferedRowIndex>> {
        let Some(finder) = &mut self.subtotal_finder else { return Ok(Vec::new()) };
        let mut subtotals = Vec::new();
        for &(chunk_index, row) in rows {
            let chunk = &self.buffer.chunks[chunk_index].chunk;
            match finder.classify_row(chunk.get_row(row)) {
                RowRole::Data => {}
                RowRole::Subtotal => subtotals.push((chunk_index, row)),
                RowRole::MismatchedSubtotal => {
                    let cause = "this row is labelled as a subtotal, but is not the sum of the rows above it; set \
                                 `skip_footer = 0` to load every row as data";
                    return Err(Error::from_line_diagnostic(&self.file.name, chunk.get_line(row), cause));
                }
            }
        }
        Ok(subtotals)
    }

    /// Requests another pass, with sums, if one of `rows` has the form of a subtotal.
    fn check_for_subtotals(&self, rows: &[BufferedRowIndex], builder: &mut BatchBuilder) {
        let is_enabled = !builder.are_sums_requested() && builder.options.grid.skip_footer != Some(0);
        if is_enabled && may_contain_subtotal(rows.iter().map(|&row| self.buffer.get_cells(row)).collect()) {
            builder.request_sums_and_new_schema();
        }
    }

    /// Returns whether this pass has requested the sums, so that the next one reads the table again.
    fn is_deferred(&self, builder: &BatchBuilder) -> bool {
        self.sent_sums.is_none() && builder.are_sums_requested()
    }

    /// Removes the subtotals from the buffered rows. Without the sums, it requests them if the last rows suggest
    /// subtotals.
    fn skip_last_subtotals(&mut self, builder: &mut BatchBuilder) -> Result<()> {
        let (rows, skip_footer) = (self.buffer.list_rows(), builder.options.grid.skip_footer);
        let body = &rows[..rows.len().saturating_sub(skip_footer.unwrap_or(0))];
        if self.subtotal_finder.is_none() {
            // The last row of a short table is left to the search for a footer, which needs no further pass.
            let is_short = skip_footer.is_none() && rows.len() <= TAIL_ROWS && self.sent_row_count == 0;
            let end = rows.len().saturating_sub(is_short.into());
            self.check_for_subtotals(&rows[end.saturating_sub(TAIL_ROWS)..end], builder);
            return Ok(());
        }
        let subtotals = self.find_subtotals(body)?;
        let is_near_end = |index| rows.iter().rev().take(MAX_ROWS_AFTER_TOTALS + 1).any(|&row| row == index);
        // With no other subtotal, one among the last rows is the table's total, and starts its footer.
        let is_footer =
            self.subtotal_count == 0 && skip_footer.is_none() && matches!(subtotals[..], [only] if is_near_end(only));
        if !is_footer {
            self.subtotal_count += self.buffer.remove_rows(&subtotals);
        }
        Ok(())
    }

    /// Searches for a second header after the first blank row and any titles that follow it.
    fn find_second_table(&mut self) {
        let rows = self.buffer.list_rows();
        let Some(start) = (1..rows.len()).find(|&index| self.buffer.is_after_gap(rows[index])) else { return };
        let rows_above: Vec<_> =
            rows[start.saturating_sub(TAIL_ROWS)..start].iter().map(|&row| self.buffer.get_cells(row)).collect();
        let mut rows_below = rows[start..].iter().take(TAIL_ROWS).map(|&row| self.buffer.get_cells(row));
        match rows_below.find(|cells| count_non_blank(cells) > 1) {
            Some(cells) if TableProfile::from_rows(&rows_above).is_new_header(&cells) => {
                self.second_table = Some((self.buffer.get_line(rows[start]), rows.len() - start));
            }
            _ => self.has_gaps = true,
        }
    }

    pub fn finish_table(mut self, builder: &mut BatchBuilder) -> Result<()> {
        self.skip_last_subtotals(builder)?;
        if self.is_deferred(builder) {
            return Ok(());
        }
        let rows = self.buffer.list_rows();
        let footer_start = self.find_footer_start(&rows, builder)?;
        builder.rows_skipped +=
            self.buffer.remove_rows(&rows[footer_start..]) + self.repetition_count + self.subtotal_count;
        if self.subtotal_count > 0 {
            let note = format_args!(
                "skipped {} subtotal row(s), which match the sums of the rows above; `skip_footer = 0` overrides this",
                self.subtotal_count
            );
            builder.add_note(&self.file, note);
        }
        if self.repetition_count > 0 {
            builder.add_note(&self.file, format_args!("skipped {} repeated header row(s)", self.repetition_count));
        }
        self.buffer.chunks.into_iter().try_for_each(|buffered| builder.push_chunk(&self.file, buffered.chunk))
    }

    /// Returns the index in `rows` of the first footer row, or `rows.len()` if no row is skipped.
    fn find_footer_start(&mut self, rows: &[BufferedRowIndex], builder: &mut BatchBuilder) -> Result<usize> {
        if let Some((line, row_count)) = self.second_table {
            return Err(self.build_footer_error("a second table or a footer starts here", line, row_count));
        }
        let skip_footer = builder.options.grid.skip_footer;
        if skip_footer == Some(0) || rows.is_empty() {
            return Ok(rows.len());
        }
        // With `skip_footer`, the tail ends with the first row that it drops.
        let tail_end = skip_footer.map_or(rows.len(), |row_count| rows.len().saturating_sub(row_count) + 1);
        let tail_start = tail_end.saturating_sub(TAIL_ROWS);
        let to_tail_row = |&(chunk, row): &BufferedRowIndex| TailRow {
            cells: self.buffer.get_cells((chunk, row)),
            follows_gap: self.buffer.is_after_gap((chunk, row)),
            has_valid_width: self.buffer.chunks[chunk].chunk.has_valid_width(row),
        };
        let tail_rows: Vec<TailRow> = rows[tail_start..tail_end].iter().map(to_tail_row).collect();
        let compute_sums = |index: usize| {
            let mut sums = self.sent_sums.clone().or_else(|| (self.sent_row_count == 0).then(ColumnSums::default))?;
            rows[..tail_start + index].iter().for_each(|&row| sums.add_row(&self.buffer.get_cells(row)));
            Some(sums)
        };
        let preceding_row_count = self.sent_row_count + tail_start as u64;
        let tail = Tail { rows: &tail_rows, preceding_row_count, compute_sums: &compute_sums };

        if let Some(row_count) = skip_footer {
            match tail.is_data_row(tail_rows.len() - 1) {
                Some(true) => {
                    return Err(self.build_truncation_error(self.buffer.get_line(rows[tail_end - 1]), row_count));
                }
                Some(false) => {}
                None => builder.request_sums(),
            }
            return Ok(tail_end - 1);
        }
        match tail.find_footer() {
            Footer::Absent => Ok(rows.len()),
            Footer::Undecided(index) => {
                builder.request_sums();
                Ok(tail_start + index)
            }
            Footer::Verified(index) => {
                let (row_count, line) = (tail_rows.len() - index, self.buffer.get_line(rows[tail_start + index]));
                let note = format_args!(
                    "skipped {row_count} footer row(s) from line {line}, which match the sums or the count of the rows \
                     above; `skip_footer` overrides this"
                );
                builder.add_note(&self.file, note);
                Ok(tail_start + index)
            }
            Footer::Suspected(index) => {
                let footer = &rows[tail_start + index..];
                if tail_rows[index..].iter().any(|row| row.has_valid_width) {
                    let cause = "the rows from here on look like totals, notes or a second table";
                    return Err(self.build_footer_error(cause, self.buffer.get_line(footer[0]), footer.len()));
                }
                // These rows are rejected for their width, which `max_rejected` may allow.
                footer.iter().for_each(|&(chunk, row)| self.buffer.chunks[chunk].chunk.mark_footer(row, footer.len()));
                Ok(rows.len())
            }
        }
    }

    fn build_footer_error(&self, cause: &str, line: u64, row_count: usize) -> Error {
        let message = format!(
            "{cause}; set `skip_footer = {row_count}` to drop the last {row_count} row(s), or to 0 if they are data"
        );
        let hints = [Hint::set_option("skip_footer", row_count)];
        Error::from_line_diagnostic(&self.file.name, line, Diagnostic::new(message, hints))
    }

    fn build_truncation_error(&self, line: u64, row_count: usize) -> Error {
        let message = format!(
            "`skip_footer = {row_count}` would drop this row, which is complete, fits every typed column and is not a \
             sum; the file may be truncated. If it is complete, lower `skip_footer`"
        );
        let hints = [Hint::set_option("skip_footer", row_count - 1)];
        Error::from_line_diagnostic(&self.file.name, line, Diagnostic::new(message, hints))
    }
}
