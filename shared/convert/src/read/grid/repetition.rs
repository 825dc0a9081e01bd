//! Finds the header and title rows that are repeated among the data, as in concatenated files.

use snowchute_model::column_names;

use super::chunk::GridChunk;
use crate::read::sample_row::SampleRow;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Returns `true` if `row` equals `original`, ignoring case, padding and a byte-order mark.
pub fn is_repetition(row: &[String], original: &[String]) -> bool {
    let get_name = |cells: &[String], index: usize| {
        cells.get(index).map_or(String::new(), |cell| column_names::fold_name(strip_bom_and_quotes(cell)))
    };
    (0..row.len().max(original.len())).all(|index| get_name(row, index) == get_name(original, index))
}

/// Removes a byte-order mark, padding and quotes. A quote after a byte-order mark does not start its field, so the
/// tokenizer keeps it.
fn strip_bom_and_quotes(cell: &str) -> &str {
    cell.trim_start_matches(BYTE_ORDER_MARK).trim().trim_matches('"')
}

/// A header or title row, with the one cell that is compared first as a fast filter.
pub struct RepeatableRow {
    pub cells: SampleRow,
    pub column: usize,
    pub name: String,
    /// Whether a repetition must start with a byte-order mark. In a single text column, a value may equal the header.
    pub needs_byte_order_mark: bool,
}

impl RepeatableRow {
    pub fn list_repetitions(&self, chunk: &impl GridChunk) -> Vec<usize> {
        let first_byte = self.name.as_bytes()[0].to_ascii_lowercase();
        let is_match = |&index: &usize| {
            let text = chunk.get_raw_text(index, self.column);
            text.first()
                .is_some_and(|byte| byte.to_ascii_lowercase() == first_byte || matches!(byte, 0xEF | b' ' | b'"'))
                && self.has_name(text)
                && is_repetition(&chunk.get_row(index), &self.cells)
        };
        (0..chunk.get_row_count()).filter(is_match).collect()
    }

    fn has_name(&self, text: &[u8]) -> bool {
        str::from_utf8(text).is_ok_and(|text| {
            strip_bom_and_quotes(text).eq_ignore_ascii_case(&self.name)
                && (!self.needs_byte_order_mark || text.starts_with(BYTE_ORDER_MARK))
        })
    }
}
