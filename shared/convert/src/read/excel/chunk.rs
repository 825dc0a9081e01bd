//! A chunk of sheet rows, decoded into cells row by row.

use std::sync::Arc;

use calamine::DataRef;
use snowchute_model::{FieldOrigin, Result, SourceField};

use super::cell::{SheetCell, UNCALCULATED_REASON};
use crate::batch::{ColumnIndex, RecordChunk, RowGroupBuilder};
use crate::read::grid::GridChunk;
use crate::read::sample_row::SampleRow;

/// A sparse representation that stores only non-empty rows and cells.
#[derive(Default)]
pub struct SheetChunk {
    /// The column keys, starting at column A.
    pub keys: Arc<[SourceField]>,
    /// For each row, its index in the sheet and the index of its first cell in `cells`.
    pub rows: Vec<(u32, usize)>,
    /// Each cell with its column index.
    cells: Vec<(u32, SheetCell)>,
    text: Vec<u8>,
}

impl SheetChunk {
    /// Appends a cell unless it is empty. `data` is `None` for a formula with no cached result.
    pub fn add_cell(&mut self, (row, column): (u32, u32), data: Option<&DataRef>) {
        if let Some(cell) = data.map_or(Some(SheetCell::Uncalculated), |data| SheetCell::new(data, &mut self.text)) {
            if self.rows.last().is_none_or(|(last, _)| *last != row) {
                self.rows.push((row, self.cells.len()));
            }
            self.cells.push((column, cell));
        }
    }

    fn get_cells(&self, row: usize) -> &[(u32, SheetCell)] {
        &self.cells[self.rows[row].1..self.rows.get(row + 1).map_or(self.cells.len(), |(_, first_cell)| *first_cell)]
    }

    /// Removes the last row if it contains only whitespace.
    pub fn remove_last_row_if_blank(&mut self) {
        let is_blank = |(_, cell): &(u32, SheetCell)| match cell {
            SheetCell::String(range) => self.text[range.start as usize..range.end as usize].trim_ascii().is_empty(),
            _ => false,
        };
        if let Some(&(_, first_cell)) =
            self.rows.last().filter(|(_, first_cell)| self.cells[*first_cell..].iter().all(is_blank))
        {
            self.rows.pop();
            self.cells.truncate(first_cell);
        }
    }

    /// Moves the rows from index `row` onward into a new chunk.
    pub fn split_off_rows(&mut self, row: usize) -> Self {
        let first_cell = self.rows.get(row).map_or(self.cells.len(), |(_, first_cell)| *first_cell);
        let (rows, cells) = (self.rows.split_off(row), self.cells.split_off(first_cell));
        let mut rest = Self { keys: self.keys.clone(), rows, cells, text: Vec::new() };
        rest.rows.iter_mut().for_each(|(_, start)| *start -= first_cell);
        for (_, cell) in &mut rest.cells {
            if let SheetCell::String(range) = cell {
                let start = rest.text.len() as u32;
                rest.text.extend_from_slice(&self.text[range.start as usize..range.end as usize]);
                *range = start..rest.text.len() as u32;
            }
        }
        rest
    }

    /// Returns the cells of `row` as strings, starting at column A.
    pub fn format_cells(&self, row: usize) -> SampleRow {
        let (mut strings, mut scratch) = (SampleRow::new(), Vec::new());
        for (column, cell) in self.get_cells(row) {
            let mut text = Vec::new();
            cell.to_cell(&self.text, &mut scratch).write_text(&mut text);
            strings.resize(strings.len().max(*column as usize + 1), String::new());
            strings[*column as usize] = String::from_utf8_lossy(&text).into_owned();
        }
        strings
    }
}

impl GridChunk for SheetChunk {
    fn get_row_count(&self) -> usize {
        self.rows.len()
    }

    fn get_byte_count(&self) -> usize {
        self.estimate_memory_bytes()
    }

    fn get_row(&self, index: usize) -> SampleRow {
        self.format_cells(index)
    }

    fn get_raw_text(&self, index: usize, column: usize) -> &[u8] {
        match self.get_cells(index).iter().find(|(cell_column, _)| *cell_column as usize >= column) {
            Some((_, SheetCell::String(range))) => &self.text[range.start as usize..range.end as usize],
            _ => &[],
        }
    }

    fn get_line(&self, index: usize) -> u64 {
        u64::from(self.rows[index].0) + 1
    }

    fn has_valid_width(&self, _index: usize) -> bool {
        true
    }

    fn remove_rows(&mut self, indices: &[usize]) {
        let (mut rows, mut cells) = (Vec::new(), Vec::new());
        for index in (0..self.rows.len()).filter(|index| indices.binary_search(index).is_err()) {
            rows.push((self.rows[index].0, cells.len()));
            cells.extend_from_slice(self.get_cells(index));
        }
        (self.rows, self.cells) = (rows, cells);
    }
}

impl RecordChunk for SheetChunk {
    fn estimate_memory_bytes(&self) -> usize {
        self.text.len() * 2 + self.cells.len() * (size_of::<(u32, SheetCell)>() + 8)
    }

    fn decode_into(&self, rows: &mut RowGroupBuilder) -> Result<()> {
        // A column with no header is created only if it has a value.
        let mut is_used: Vec<bool> = self.keys.iter().map(|key| key.origin != FieldOrigin::Position).collect();
        for &(column, _) in &self.cells {
            is_used.resize(is_used.len().max(column as usize + 1), false);
            is_used[column as usize] = true;
        }
        let mut column_indices = vec![ColumnIndex(0); is_used.len()];
        for column in (0..is_used.len()).filter(|&column| is_used[column]) {
            column_indices[column] =
                rows.resolve_column(self.keys.get(column).unwrap_or(&SourceField::from_position(column)))?;
        }
        let mut scratch = Vec::new();
        for index in 0..self.rows.len() {
            let Some(row) = rows.start_row() else { continue };
            for (column, cell) in self.get_cells(index) {
                match cell {
                    SheetCell::Uncalculated => {
                        rows.reject_cell(column_indices[*column as usize], row, UNCALCULATED_REASON)
                    }
                    _ => rows.push_cell(column_indices[*column as usize], row, cell.to_cell(&self.text, &mut scratch)),
                }
            }
        }
        Ok(())
    }

    fn describe_records(&self, record_indices: &[u32]) -> Vec<(u64, String)> {
        let describe_row = |index: usize| (self.get_line(index), self.format_cells(index).join(","));
        record_indices.iter().map(|&record| describe_row(record as usize)).collect()
    }
}
