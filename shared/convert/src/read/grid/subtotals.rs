//! Finds the subtotal rows between a table's data rows.
//!
//! A subtotal has a total label and the sums of its group. It must also differ from a data row in its form, since
//! `Total` may be a firm, or a category in a table of statistics.

use super::cell_kind::{CellKind, classify_cell};
use super::keywords::{is_subtotal_label, is_total_label};
use super::sums::ColumnSums;
use crate::read::sample_row::SampleRow;

/// How many subtotal rows may follow each other, as for a city, its region and its country.
const MAX_LEVELS: usize = 8;
/// How many cells are searched for the label, from the first that is not empty.
const LABEL_COLUMNS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowRole {
    Data,
    Subtotal,
    /// The row is labelled as a subtotal, but its numbers are not the sums of its group.
    MismatchedSubtotal,
}

/// Classifies the rows of one table, which must be passed in order.
#[derive(Default)]
pub struct SubtotalFinder {
    /// The sums of the open group at each level. A closed group is added to the next level.
    group_sums: [ColumnSums; MAX_LEVELS + 1],
    /// The number of subtotal rows since the last data row.
    level: usize,
    data_row_count: u64,
    last_data_row: SampleRow,
    /// The labels of the group: each column's last text, which a pivot table writes only in a group's first row.
    group_labels: SampleRow,
    /// Whether any number counts as a sum, because the earlier rows of the table are not available.
    assumes_sums: bool,
}

/// Returns whether one of `rows`, which are consecutive, has the form of a subtotal.
pub fn may_contain_subtotal(rows: Vec<SampleRow>) -> bool {
    let mut finder = SubtotalFinder { assumes_sums: true, ..SubtotalFinder::default() };
    rows.iter().any(|row| find_total_label(row).is_some())
        && rows.into_iter().any(|row| finder.classify_row(row) != RowRole::Data)
}

/// Returns the column index of the total label in `row`.
fn find_total_label(row: &[String]) -> Option<usize> {
    let first_index = row.iter().position(|cell| !cell.is_empty())?;
    let is_label = |cell: &str| cell.contains(char::is_alphabetic) && is_total_label(cell);
    (first_index..row.len()).take(LABEL_COLUMNS).find(|&index| is_label(&row[index]))
}

impl SubtotalFinder {
    pub fn classify_row(&mut self, row: SampleRow) -> RowRole {
        let role =
            find_total_label(&row).map_or(RowRole::Data, |label_index| self.compare_with_group(&row, label_index));
        if role == RowRole::Subtotal {
            let closed_sums = std::mem::take(&mut self.group_sums[self.level]);
            self.level += 1;
            self.group_sums[self.level].add_sums(&closed_sums);
            return role;
        }
        self.data_row_count += 1;
        self.group_sums[0].add_row(&row);
        self.group_labels.resize(self.group_labels.len().max(row.len()), String::new());
        for (label, cell) in self.group_labels.iter_mut().zip(&row).filter(|(_, cell)| !cell.trim().is_empty()) {
            cell.trim().clone_into(label);
        }
        (self.level, self.last_data_row) = (0, row);
        role
    }

    fn compare_with_group(&self, row: &[String], label_index: usize) -> RowRole {
        let (label, sums) = (&row[label_index], &self.group_sums[self.level]);
        let is_explicit = is_subtotal_label(label);
        let (mut amount_count, mut sum_count, mut has_nonzero_sum, mut lacks_cell) = (0, 0, false, false);
        for index in (0..row.len().max(self.last_data_row.len())).filter(|&index| index != label_index) {
            let (cell, cell_above) = (get_cell(row, index), get_cell(&self.last_data_row, index));
            match classify_cell(cell) {
                CellKind::Blank | CellKind::NullMarker => lacks_cell |= cell.is_empty() && !cell_above.is_empty(),
                CellKind::Number if index > label_index => {
                    let is_sum = sums.is_sum(index, cell);
                    amount_count += 1;
                    sum_count += usize::from(is_sum);
                    // Zero is the sum of any column of zeros, so it is no evidence.
                    has_nonzero_sum |= is_sum && cell.contains(|character| ('1'..='9').contains(&character));
                }
                _ if is_explicit && cell == get_cell(&self.group_labels, index) => {}
                _ => return RowRole::Data,
            }
        }
        let replaces_value = classify_cell(get_cell(&self.last_data_row, label_index)).is_value();
        let is_named = is_explicit || self.is_group_label(label);
        if !(is_named || lacks_cell || replaces_value) || amount_count == 0 || self.level == MAX_LEVELS {
            return RowRole::Data;
        }
        let are_all_sums = sum_count == amount_count;
        let is_subtotal = match is_named {
            _ if self.assumes_sums => true,
            // The other numbers may be averages or percentages.
            true => are_all_sums || has_nonzero_sum,
            // The label may be a name, and a number that equals the only one above it is no evidence.
            false => are_all_sums && has_nonzero_sum && self.data_row_count >= 2,
        };
        match is_subtotal {
            true => RowRole::Subtotal,
            false if is_explicit && self.data_row_count > 0 => RowRole::MismatchedSubtotal,
            false => RowRole::Data,
        }
    }

    /// Returns whether `label` is a group's name with one more word, such as `North Total` or `Total North`.
    fn is_group_label(&self, label: &str) -> bool {
        let label = label.trim();
        let names = [label.rsplit_once(' ').map(|(name, _)| name), label.split_once(' ').map(|(_, name)| name)];
        names
            .into_iter()
            .flatten()
            .any(|name| !is_total_label(name) && self.group_labels.iter().any(|group| group == name))
    }
}

fn get_cell(row: &[String], index: usize) -> &str {
    row.get(index).map_or("", |cell| cell.trim())
}
