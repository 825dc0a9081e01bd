//! Scores the rows above a header candidate as titles or comments.

use super::cell_kind::classify_cell;
use super::keywords::{count_words, is_common_column_name};
use super::profile::TableProfile;

/// The cost of a title that has as many cells as a row of the table.
const FULL_TITLE_COST: f32 = 7.0;

pub fn is_comment(row: &[String]) -> bool {
    row.first().is_some_and(|cell| cell.starts_with('#'))
}

pub fn is_title_phrase(cell: &str) -> bool {
    count_words(cell) > 1 && !is_common_column_name(cell)
}

/// Returns the cost of treating `title` as a title above a header of `header_width` names. `is_separated` is true if a
/// blank row lies between them.
pub fn compute_title_cost(title: &[String], header_width: usize, is_separated: bool, profile: &TableProfile) -> f32 {
    let cells: Vec<&str> = title.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty()).collect();
    let starts_with_value = classify_cell(cells[0]).is_value();
    match cells[..] {
        [_] if is_separated => 0.0,
        _ if is_comment(title) && (cells.len() == 1 || count_words(cells[0]) > 1) => 0.5,
        [only_cell] => {
            let wording_cost = match only_cell {
                _ if count_words(only_cell) > 1 => 0.5,
                _ if only_cell.starts_with(char::is_lowercase) => 2.0,
                _ => 1.0,
            };
            // If the table has single-cell rows, this row may be one of them.
            wording_cost + 2.0 * f32::from(title.len() > 1 && profile.has_single_cell_rows)
        }
        _ if starts_with_value => FULL_TITLE_COST,
        _ if is_separated && cells.len() < header_width => 0.0,
        // A label and its value, such as `Exported on,2024-01-31`.
        [_, value] if classify_cell(value).is_value() => 2.0,
        _ if is_separated => 3.0,
        _ => 1.0 + (FULL_TITLE_COST - 1.0) * (cells.len() as f32 / header_width as f32).min(1.0),
    }
}
