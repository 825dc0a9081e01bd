//! Per-column statistics on the cell kinds in a sample of data rows.

use super::cell_kind::{CellKind, classify_cell, is_year};
use crate::read::sample_row::{SampleRow, count_non_blank};

#[derive(Clone, Default)]
struct ColumnProfile {
    /// The kind of the first cell that is neither blank nor a null marker.
    first_kind: Option<CellKind>,
    non_blank_count: usize,
    value_count: usize,
    text_count: usize,
    year_count: usize,
    max_length: usize,
}

#[derive(Clone, Default)]
pub struct TableProfile {
    columns: Vec<ColumnProfile>,
    pub row_count: usize,
    pub has_single_cell_rows: bool,
}

impl TableProfile {
    pub fn from_rows<'a>(rows: impl IntoIterator<Item = &'a SampleRow>) -> Self {
        let mut profile = Self::default();
        rows.into_iter().for_each(|row| profile.add_row(row));
        profile
    }

    pub fn add_row(&mut self, row: &[String]) {
        self.row_count += 1;
        self.has_single_cell_rows |= count_non_blank(row) == 1;
        self.columns.resize(self.columns.len().max(row.len()), ColumnProfile::default());
        for (column, cell) in self.columns.iter_mut().zip(row) {
            let kind = classify_cell(cell);
            column.non_blank_count += usize::from(kind != CellKind::Blank);
            column.max_length = column.max_length.max(cell.len());
            if matches!(kind, CellKind::Blank | CellKind::NullMarker) {
                continue;
            }
            let first_kind = *column.first_kind.get_or_insert(kind);
            // Identifiers count as values only if they match the column's first pattern.
            let is_value = kind.is_value() && (kind == first_kind || !matches!(first_kind, CellKind::Pattern(_)));
            column.value_count += usize::from(is_value);
            column.text_count += usize::from(!is_value);
            column.year_count += usize::from(is_year(cell));
        }
    }

    /// Returns the kind of column `index`, if it starts with a value and has at least as many values as text cells.
    pub fn get_dominant_kind(&self, index: usize) -> Option<CellKind> {
        let column = self.columns.get(index)?;
        column.first_kind.filter(|kind| kind.is_value() && column.value_count >= column.text_count)
    }

    /// Returns `true` if column `index` has only numbers, dates, times or booleans, apart from nulls.
    pub fn is_typed(&self, index: usize) -> bool {
        let is_typed = |kind| matches!(kind, CellKind::Boolean | CellKind::Number | CellKind::Date | CellKind::Time);
        self.get_dominant_kind(index).is_some_and(is_typed) && self.columns[index].text_count == 0
    }

    pub fn count_typed_columns(&self) -> usize {
        (0..self.columns.len()).filter(|&index| self.is_typed(index)).count()
    }

    pub fn has_only_years(&self, index: usize) -> bool {
        self.columns.get(index).is_some_and(|column| column.year_count > 0 && column.year_count == column.value_count)
    }

    pub fn get_max_length(&self, index: usize) -> usize {
        self.columns.get(index).map_or(0, |column| column.max_length)
    }

    /// Returns the index of the first column that has a non-blank cell. A sheet's table may start after column A.
    pub fn find_first_column(&self) -> usize {
        self.columns.iter().position(|column| column.non_blank_count > 0).unwrap_or(0)
    }

    /// Returns `true` if `row` has text in a typed column.
    pub fn has_type_mismatch(&self, row: &[String]) -> bool {
        row.iter().enumerate().any(|(index, cell)| self.is_typed(index) && classify_cell(cell) == CellKind::Text)
    }

    /// Returns `true` if `row` has text in a typed column, or a value in a column that has only text.
    pub fn has_kind_mismatch(&self, row: &[String]) -> bool {
        let is_misplaced = |(column, cell): (&ColumnProfile, &String)| {
            column.text_count > 0 && column.value_count == 0 && classify_cell(cell).is_value()
        };
        self.has_type_mismatch(row) || self.columns.iter().zip(row).any(is_misplaced)
    }

    /// Returns `true` if `row` is blank in column `index` and no profiled row is.
    pub fn is_missing_cell(&self, row: &[String], index: usize) -> bool {
        self.columns.get(index).is_some_and(|column| column.non_blank_count == self.row_count)
            && row.get(index).is_none_or(|cell| cell.trim().is_empty())
    }

    pub fn has_missing_cell(&self, row: &[String]) -> bool {
        (0..self.columns.len()).any(|index| self.is_missing_cell(row, index))
    }

    /// Returns `true` if `row` consists of distinct names, at least one of which is in a typed column.
    pub fn is_new_header(&self, row: &[String]) -> bool {
        let mut names: Vec<&str> = row.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty()).collect();
        if names.len() < 2 || !names.iter().all(|name| classify_cell(name) == CellKind::Text || is_year(name)) {
            return false;
        }
        names.sort_unstable();
        names.windows(2).all(|pair| pair[0] != pair[1]) && self.has_type_mismatch(row)
    }
}
