//! Rows as strings, from which a header and a dialect are inferred.

/// The number of rows from which the header and the dialect are inferred.
pub const SAMPLE_ROWS: usize = 100;

/// The cells of a row, as text.
pub type SampleRow = Vec<String>;

pub fn is_non_blank(cell: &str) -> bool {
    !cell.trim().is_empty()
}

pub fn count_non_blank(row: &[String]) -> usize {
    row.iter().filter(|cell| is_non_blank(cell)).count()
}

/// Returns the most frequent cell count among non-blank rows. The earliest row breaks a tie.
pub fn find_modal_width(rows: &[SampleRow]) -> usize {
    let widths: Vec<usize> = rows.iter().filter(|row| count_non_blank(row) > 0).map(Vec::len).collect();
    let count_rows = |width: &usize| widths.iter().filter(|other| *other == width).count();
    widths.iter().copied().rev().max_by_key(count_rows).unwrap_or_default()
}

/// Formats the start of `row` for a message.
pub fn format_row(row: &[String]) -> String {
    snowchute_model::format_excerpt(row.join(",").trim_matches(',').as_bytes())
}
