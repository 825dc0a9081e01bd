//! Detects a second header row, such as one of units.

use super::cell_kind::{CellKind, classify_cell};
use super::keywords::is_unit;
use super::profile::TableProfile;
use crate::read::sample_row::SampleRow;

/// Returns whether `row`, the first under the header, labels the columns of `rows_below` and is not one of them.
///
/// It must have no value, and text above a typed column. A data row such as `Ann,absent,absent` has those too, so the
/// text must also be a unit, differ between the typed columns, or be in a row that lacks its first cell.
pub fn is_subheader(row: &[String], rows_below: &[&SampleRow]) -> bool {
    if row.iter().any(|cell| classify_cell(cell).is_value()) {
        return false;
    }
    let profile = TableProfile::from_rows(rows_below.iter().copied());
    let is_label = |&(index, cell): &(usize, &String)| profile.is_typed(index) && classify_cell(cell) == CellKind::Text;
    let labels: Vec<&str> = row.iter().enumerate().filter(is_label).map(|(_, cell)| cell.trim()).collect();
    let lacks_first_cell = profile.is_missing_cell(row, profile.find_first_column());
    let has_layout_evidence =
        labels.iter().any(|label| *label != labels[0]) || (lacks_first_cell && !labels.is_empty());
    labels.iter().any(|label| is_unit(label)) || (rows_below.len() >= 2 && has_layout_evidence)
}
