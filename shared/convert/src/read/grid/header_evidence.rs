//! Classifies a row as a header or as data, by comparing it with the rows below it.

use super::cell_kind::{CellKind, classify_cell, is_year};
use super::keywords::is_common_column_name;
use super::profile::TableProfile;
use crate::read::sample_row::{SampleRow, count_non_blank, is_non_blank};

/// Counts that compare the cells of one row with the columns below them.
#[derive(Default)]
pub struct CellEvidence {
    /// The number of cells whose kind differs from that of the values below them.
    contrast_count: usize,
    /// Whether one of those cells is text or an identifier.
    pub has_name_above_values: bool,
    is_first_cell_contrasting: bool,
    /// The number of values that have the same kind as the values below them.
    pub matching_value_count: usize,
    /// The number of null markers above values, identifiers above the same pattern, and strings that recur in their
    /// column.
    matching_text_count: usize,
    pub value_count: usize,
    null_marker_count: usize,
    /// The number of years that are not above a column of years.
    pub year_count: usize,
    pub has_common_name: bool,
}

impl CellEvidence {
    pub fn from_row(row: &[String], body: &[&SampleRow], profile: &TableProfile) -> Self {
        let mut evidence = Self::default();
        for (index, cell) in row.iter().enumerate() {
            let (kind, column_kind) = (classify_cell(cell), profile.get_dominant_kind(index));
            let is_year_label = is_year(cell) && !profile.has_only_years(index);
            evidence.value_count += usize::from(kind.is_value() && !matches!(kind, CellKind::Pattern(_)));
            evidence.null_marker_count += usize::from(kind == CellKind::NullMarker);
            evidence.year_count += usize::from(is_year_label);
            evidence.has_common_name |= kind == CellKind::Text && is_common_column_name(cell);
            match (kind, column_kind) {
                (CellKind::Blank, _) => {}
                (CellKind::NullMarker, Some(_)) => evidence.matching_text_count += 1,
                (CellKind::Pattern(_), Some(column_kind)) if kind == column_kind => evidence.matching_text_count += 1,
                (_, Some(column_kind)) if kind == column_kind => evidence.matching_value_count += 1,
                (_, Some(_)) => {
                    evidence.contrast_count += 1;
                    evidence.has_name_above_values |= matches!(kind, CellKind::Text | CellKind::Pattern(_));
                    evidence.is_first_cell_contrasting |= index == 0;
                }
                (_, None) => {
                    let is_recurring =
                        row.len() > 1 && body.iter().filter(|body_row| body_row.get(index) == Some(cell)).count() >= 2;
                    evidence.matching_text_count += usize::from(is_recurring);
                }
            }
        }
        evidence
    }

    pub fn is_data(&self, row: &[String], is_only_row: bool) -> bool {
        let has_year_labels = self.year_count == self.value_count
            && (self.year_count > 1 || (self.year_count == 1 && (self.has_common_name || self.contrast_count > 0)));
        if has_year_labels || self.has_numbered_columns(row) {
            return false;
        }
        let matching_count =
            self.matching_value_count + if self.has_common_name { 0 } else { self.matching_text_count };
        match (matching_count, self.contrast_count) {
            (0, 0) => {
                self.value_count + self.null_marker_count == count_non_blank(row)
                    || (is_only_row && self.value_count > 0 && !self.has_common_name)
            }
            (_, 0) => true,
            _ => matching_count >= self.contrast_count && !self.has_common_name && !self.is_first_cell_contrasting,
        }
    }

    /// Detects numbered headers such as `0,1,2`, which programs write for unnamed columns, or `month,1,2,3`.
    fn has_numbered_columns(&self, row: &[String]) -> bool {
        let numbers: Vec<u32> = row.iter().filter_map(|cell| cell.trim().parse().ok()).collect();
        let is_sequence = numbers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
        let has_corner_label = self.has_common_name || !is_non_blank(&row[0]);
        numbers.len() == self.value_count
            && numbers.len() > 2
            && is_sequence
            && (numbers[0] == 0 || numbers.len() > 5 || has_corner_label)
    }
}
