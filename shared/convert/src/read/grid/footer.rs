//! Determines which trailing rows of a table are a footer.
//!
//! A row is skipped only if it verifiably is a footer: it contains the column sums or the row count. Any other row that
//! does not look like data makes the file ambiguous.

use super::cell_kind::{CellKind, classify_cell};
use super::footer_row::{PrecedingRows, RowAssessment, RowClass, TailRow};
use super::keywords::{is_note_label, is_note_phrase, is_total_label, match_row_count_label};
use super::sums::ColumnSums;
use crate::read::sample_row::count_non_blank;

/// The number of arbitrary rows, such as tax or an average, that may follow verified totals as part of the footer.
pub const MAX_ROWS_AFTER_TOTALS: usize = 5;

/// The last rows of a table.
pub struct Tail<'a> {
    pub rows: &'a [TailRow],
    /// The number of data rows before `rows`.
    pub preceding_row_count: u64,
    /// Returns the sums of all rows before an index of `rows`, or `None` if that requires another pass over the file.
    pub compute_sums: &'a dyn Fn(usize) -> Option<ColumnSums>,
}

/// The result of footer detection. Each index is that of the footer's first row in [`Tail::rows`].
pub enum Footer {
    Absent,
    Verified(usize),
    Suspected(usize),
    /// The result depends on column sums that are not available in this pass.
    Undecided(usize),
}

impl Tail<'_> {
    pub fn find_footer(&self) -> Footer {
        let mut preceding = PrecedingRows { row_count: self.preceding_row_count, ..PrecedingRows::default() };
        for (index, row) in self.rows.iter().enumerate() {
            if let Some(footer) = self.match_footer(index, &preceding) {
                return footer;
            }
            preceding.add_row(row);
        }
        Footer::Absent
    }

    /// Returns the footer that starts at `index`, or `None` if no footer starts there.
    fn match_footer(&self, index: usize, preceding: &PrecedingRows) -> Option<Footer> {
        let (row, rest) = (&self.rows[index], &self.rows[index + 1..]);
        if rest.first().is_some_and(|next| preceding.is_second_table(&row.cells, &next.cells)) {
            return Some(Footer::Suspected(index));
        }
        let is_footer_row = |row: &TailRow| match preceding.classify_row(row) {
            RowAssessment::Decided(RowClass::Data) => {
                count_non_blank(&row.cells) == 1 && preceding.profile.has_missing_cell(&row.cells)
            }
            RowAssessment::Totals(totals) => totals.has_total_label,
            RowAssessment::Decided(_) => true,
        };
        let ends_table = rest.iter().rev().all(is_footer_row);
        if !ends_table && rest.len() > MAX_ROWS_AFTER_TOTALS {
            return None;
        }
        let row_class = match preceding.classify_row(row) {
            RowAssessment::Decided(row_class) if ends_table => row_class,
            RowAssessment::Totals(totals) if ends_table || totals.has_total_label => match (self.compute_sums)(index) {
                Some(sums) => totals.classify_by_sums(&row.cells, &sums),
                None => return Some(Footer::Undecided(index)),
            },
            _ => RowClass::Data,
        };
        let is_verified =
            |row: &TailRow| matches!(preceding.classify_row(row), RowAssessment::Decided(RowClass::Verified));
        match row_class {
            RowClass::Verified if rest.iter().all(is_verified) => Some(Footer::Verified(index)),
            RowClass::Verified => Some(Footer::Suspected(index)),
            RowClass::Suspected if ends_table => Some(Footer::Suspected(index)),
            _ => None,
        }
    }

    /// Returns whether the row at `index`, the first that `skip_footer` drops, is data. Returns `None` if that requires
    /// sums which are not available.
    pub fn is_data_row(&self, index: usize) -> Option<bool> {
        let mut preceding = PrecedingRows { row_count: self.preceding_row_count, ..PrecedingRows::default() };
        self.rows[..index].iter().for_each(|row| preceding.add_row(row));
        let row = &self.rows[index];
        let label = row.cells.iter().find(|cell| classify_cell(cell) == CellKind::Text);
        // With no typed column to contradict it, a single word such as `TRAILER` marks a note too.
        let is_note = |label: &String| {
            is_note_phrase(label) || (is_note_label(label) && preceding.profile.count_typed_columns() == 0)
        };
        if !row.has_valid_width
            || (row.follows_gap && !preceding.has_gaps)
            || preceding.profile.has_missing_cell(&row.cells)
            || preceding.profile.has_type_mismatch(&row.cells)
            || label
                .is_some_and(|label| is_total_label(label) || match_row_count_label(label).is_some() || is_note(label))
            || (index == 0 && count_non_blank(&row.cells) < row.cells.len())
        {
            return Some(false);
        }
        let numbers: Vec<_> =
            row.cells.iter().enumerate().filter(|(_, cell)| classify_cell(cell) == CellKind::Number).collect();
        if numbers.is_empty() {
            return Some(true);
        }
        let sums = (self.compute_sums)(index)?;
        let is_sum = |&(column, cell): &(usize, &String)| sums.is_sum(column, cell);
        let is_row_count = matches!(numbers[..], [(_, cell)] if cell.trim().parse() == Ok(preceding.row_count));
        let has_trailer_code = label.is_some_and(|label| label.trim() == "T");
        Some(!(numbers.iter().all(is_sum) || (is_row_count && has_trailer_code)))
    }
}
