//! The row access that layout detection needs from a chunk.

use crate::batch::RecordChunk;
use crate::read::sample_row::SampleRow;

/// A chunk of non-blank rows from a CSV file or a sheet.
pub trait GridChunk: RecordChunk + 'static {
    fn get_row_count(&self) -> usize;
    fn get_byte_count(&self) -> usize;
    fn get_row(&self, index: usize) -> SampleRow;
    /// Returns the undecoded text of a cell, or an empty slice. It is called for every row, so it must be cheap.
    fn get_raw_text(&self, index: usize, column: usize) -> &[u8];
    fn get_line(&self, index: usize) -> u64;
    /// Returns `false` if the row is invalid because of its field count.
    fn has_valid_width(&self, index: usize) -> bool;
    /// Removes the rows at `indices`, which must be in ascending order.
    fn remove_rows(&mut self, indices: &[usize]);
    /// Records that the row is in a suspected footer of `footer_row_count` rows, for the hint if the row is rejected.
    fn mark_footer(&mut self, _index: usize, _footer_row_count: usize) {}
}
