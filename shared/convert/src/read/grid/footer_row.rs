//! Classifies one of the last rows of a table as data, totals or a note, by comparing it with the rows above it.

use super::cell_kind::{CellKind, classify_cell, parse_amount};
use super::keywords::{
    count_words, is_common_column_name, is_note_label, is_note_phrase, is_total_label, is_unambiguous_total_label,
    match_row_count_label,
};
use super::profile::TableProfile;
use super::sums::ColumnSums;
use crate::read::sample_row::{SampleRow, count_non_blank};

pub struct TailRow {
    pub cells: SampleRow,
    pub follows_gap: bool,
    /// Whether the row has a valid field count. If not, it would be rejected.
    pub has_valid_width: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowClass {
    Data,
    Suspected,
    Verified,
}

pub enum RowAssessment {
    Decided(RowClass),
    /// The row may contain totals, depending on the sums.
    Totals(TotalsRow),
}

/// The evidence, other than the sums, that a row contains totals.
pub struct TotalsRow {
    /// The indices of the row's numeric cells.
    columns: Vec<usize>,
    pub has_total_label: bool,
    if_all_match: RowClass,
    if_some_match: RowClass,
    if_none_match: RowClass,
}

impl TotalsRow {
    pub fn classify_by_sums(&self, row: &[String], sums: &ColumnSums) -> RowClass {
        let matching_columns: Vec<usize> =
            self.columns.iter().copied().filter(|&index| sums.is_sum(index, &row[index])).collect();
        // A zero matches the sum of any column of zeros, so it is not evidence.
        let is_zero = |&index: &usize| parse_amount(&row[index], b'.').is_some_and(|(value, _)| value == 0.0);
        match matching_columns.len() {
            _ if matching_columns.iter().all(is_zero) => self.if_none_match,
            count if count == self.columns.len() => self.if_all_match,
            _ => self.if_some_match,
        }
    }
}

/// Statistics on the rows above a candidate row.
#[derive(Default)]
pub struct PrecedingRows {
    pub profile: TableProfile,
    /// The column sums of the tail's rows only.
    pub sums: ColumnSums,
    pub row_count: u64,
    pub has_gaps: bool,
    pub has_total_labels: bool,
    /// Whether a row with a total label contains the sums of the preceding rows, or has an unambiguous label.
    pub has_subtotals: bool,
}

impl PrecedingRows {
    pub fn add_row(&mut self, row: &TailRow) {
        self.has_gaps |= row.follows_gap && self.profile.row_count > 0;
        if let Some(label) = row.cells.iter().take(3).find(|cell| is_total_label(cell)) {
            let has_sum = || row.cells.iter().enumerate().any(|(index, cell)| self.sums.is_sum(index, cell));
            self.has_subtotals |= is_unambiguous_total_label(label) || (self.profile.row_count >= 2 && has_sum());
            self.has_total_labels = true;
        }
        self.row_count += 1;
        self.profile.add_row(&row.cells);
        self.sums.add_row(&row.cells);
    }

    pub fn classify_row(&self, row: &TailRow) -> RowAssessment {
        let (cells, profile) = (&row.cells, &self.profile);
        let kinds: Vec<CellKind> = cells.iter().map(|cell| classify_cell(cell)).collect();
        let find_columns = |kind| (0..kinds.len()).filter(|&index| kinds[index] == kind).collect::<Vec<_>>();
        let (text_columns, mut number_columns) = (find_columns(CellKind::Text), find_columns(CellKind::Number));
        let has_other_values = kinds.iter().any(|&kind| kind.is_value() && kind != CellKind::Number);
        let has_missing_cell = profile.has_missing_cell(cells);
        let follows_gap = row.follows_gap && !self.has_gaps && profile.row_count > 0;
        let has_addends = self.row_count >= 2;
        let build_totals_row =
            |columns, has_total_label, [if_all_match, if_some_match, if_none_match]: [RowClass; 3]| {
                RowAssessment::Totals(TotalsRow {
                    columns,
                    has_total_label,
                    if_all_match,
                    if_some_match,
                    if_none_match,
                })
            };
        use RowClass::{Data, Suspected, Verified};

        let Some(&first_text) = text_columns.first() else {
            let lacks_label = profile.is_missing_cell(cells, profile.find_first_column());
            return match lacks_label && has_addends && !has_other_values && !number_columns.is_empty() {
                true => build_totals_row(number_columns, false, [Verified, Suspected, Data]),
                false => RowAssessment::Decided(Data),
            };
        };
        let total_label = text_columns.iter().copied().find(|&index| is_total_label(&cells[index]));
        let label_index = total_label.unwrap_or(first_text);
        let (label, is_mismatch) = (&cells[label_index], profile.is_typed(label_index));
        let is_separated = is_mismatch || follows_gap || !row.has_valid_width;
        let cell_count = count_non_blank(cells);

        if let Some(word_count) = match_row_count_label(label).filter(|_| cell_count <= 2)
            && (is_separated || has_missing_cell || word_count > 1)
        {
            let mut numbers = cells.iter().flat_map(|cell| cell.split(|character: char| !character.is_ascii_digit()));
            let is_row_count = numbers.any(|digits| digits.parse() == Ok(self.row_count));
            return RowAssessment::Decided(if is_row_count { Verified } else { Suspected });
        }

        if total_label.is_some() {
            // A number to the left of the label, such as an id or a year, identifies the row.
            let has_identifier = number_columns.first().is_some_and(|&index| index < label_index);
            number_columns.retain(|&index| index > label_index);
            let has_attributes =
                has_identifier || has_other_values || text_columns.iter().any(|&index| !is_total_label(&cells[index]));
            let is_unambiguous = is_mismatch || (is_unambiguous_total_label(label) && !has_attributes);
            let is_irregular = is_unambiguous
                || is_separated
                || (!has_attributes && (has_missing_cell || (self.has_subtotals && !number_columns.is_empty())));
            let if_none_match = if is_irregular { Suspected } else { Data };
            // In a table of statistics, `Total` is one category among others.
            if number_columns.is_empty() || (has_attributes && self.has_total_labels && !is_irregular) {
                return RowAssessment::Decided(if_none_match);
            }
            // Below the values 1 and 2, a 3 could be either the next rank or the sum.
            let is_rank = number_columns.iter().all(|&index| cells[index].trim().parse() == Ok(self.row_count + 1));
            let if_all_match =
                if is_unambiguous || (has_addends && !has_attributes && !is_rank && !self.has_total_labels) {
                    Verified
                } else {
                    Suspected
                };
            let if_some_match = if is_irregular { if_all_match } else { Suspected };
            return build_totals_row(number_columns, true, [if_all_match, if_some_match, if_none_match]);
        }

        let is_note = match cell_count {
            1 if profile.row_count == 0 => false,
            1 => {
                let is_long = count_words(label) >= 4 && label.len() > 2 * profile.get_max_length(label_index);
                let is_sparse = has_missing_cell && !profile.has_single_cell_rows;
                (is_mismatch && (is_note_label(label) || !row.has_valid_width))
                    || (is_sparse && (follows_gap || is_long || is_note_phrase(label)))
                    || (is_sparse && is_mismatch && count_words(label) > 1)
            }
            _ => (is_note_label(label) && is_separated) || (is_mismatch && follows_gap),
        };
        let has_only_numbers =
            text_columns.len() == 1 && !has_other_values && number_columns.first() > Some(&label_index);
        let may_be_sums =
            self.row_count >= 3 && number_columns.iter().all(|&index| self.sums.is_at_least_sum(index, &cells[index]));
        match has_only_numbers && has_addends {
            _ if is_note => RowAssessment::Decided(Suspected),
            // The label may be a word for "total" that is not in the keyword list.
            true if is_mismatch && label_index == profile.find_first_column() => {
                build_totals_row(number_columns, false, [Verified, Data, Data])
            }
            true if follows_gap || (may_be_sums && (has_missing_cell || number_columns.len() >= 2)) => {
                build_totals_row(number_columns, false, [Suspected, Data, Data])
            }
            _ => RowAssessment::Decided(Data),
        }
    }

    /// Returns `true` if `header` starts a second table directly below the first. `next` is the row below `header`.
    pub fn is_second_table(&self, header: &[String], next: &[String]) -> bool {
        let profile = &self.profile;
        let is_column_name = |(index, cell): (usize, &String)| {
            profile.is_typed(index) && (is_common_column_name(cell) || is_total_label(cell))
        };
        let has_other_types = || profile.count_typed_columns() >= 2 && profile.has_type_mismatch(next);
        profile.row_count >= 2
            && profile.is_new_header(header)
            && (header.iter().enumerate().any(is_column_name) || has_other_types())
            && next.iter().any(|cell| classify_cell(cell).is_value())
    }
}
