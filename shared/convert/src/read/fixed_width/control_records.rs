//! Detects a header or trailer record that the options do not mention, and that would otherwise be loaded as a row.

use snowchute_model::{Diagnostic, Error, FixedWidthField, Hint, ReadOptions, Result, format_excerpt};

use super::chunk::FixedWidthChunk;
use crate::read::grid::GridChunk;

/// The number of lines that a first or last line is compared with.
const COMPARED_LINES: usize = 20;

/// Fails if the first line of the file, which `chunk` contains, is unlike the lines after it.
pub fn check_first_line(chunk: &FixedWidthChunk, options: &ReadOptions) -> Result<()> {
    // The last line may be a trailer.
    let end = chunk.lines.len().saturating_sub(usize::from(chunk.lines.len() > 3)).min(COMPARED_LINES);
    if options.grid.skip_rows.is_some() || !is_control_record(chunk, 0, 1..end, &options.fixed_width) {
        return Ok(());
    }
    let message = "looks like a header; set `skip_rows = 1` to skip it, or to 0 if it is data";
    Err(build_error(chunk, 0, message, Hint::set_option("skip_rows", chunk.get_line(0) as usize)))
}

/// Fails if the last line of the file, which `chunk` contains, is unlike the lines before it.
pub fn check_last_line(chunk: &FixedWidthChunk, options: &ReadOptions) -> Result<()> {
    let (index, is_configured) =
        (chunk.lines.len().saturating_sub(1), options.trailer.is_some() || options.grid.skip_footer.is_some());
    if is_configured
        || !is_control_record(chunk, index, index.saturating_sub(COMPARED_LINES)..index, &options.fixed_width)
    {
        return Ok(());
    }
    let message = "looks like a trailer; set `trailer` to verify it, `skip_footer = 1` to skip it, or `skip_footer = 0` \
                   if it is data";
    Err(build_error(chunk, index, message, Hint::set_option("skip_footer", 1)))
}

/// Returns whether the line at `index` has another record type than the lines at `others`, and lacks a number or a
/// date that each of them has.
fn is_control_record(
    chunk: &FixedWidthChunk,
    index: usize,
    others: std::ops::Range<usize>,
    fields: &[FixedWidthField],
) -> bool {
    if others.len() < 2 {
        return false;
    }
    let get_record_type = |index: usize| match chunk.text[chunk.lines[index].start as usize] {
        b'0'..=b'9' | b' ' => b'0',
        byte => byte,
    };
    let data_type = get_record_type(others.start);
    if get_record_type(index) == data_type || others.clone().any(|other| get_record_type(other) != data_type) {
        return false;
    }
    let (row, other_rows) = (chunk.get_row(index), others.map(|other| chunk.get_row(other)).collect::<Vec<_>>());
    let has_digit = |cell: &String| cell.bytes().any(|byte| byte.is_ascii_digit());
    (0..fields.len()).any(|column| !has_digit(&row[column]) && other_rows.iter().all(|other| has_digit(&other[column])))
}

fn build_error(chunk: &FixedWidthChunk, index: usize, message: &str, hint: Hint) -> Error {
    let excerpt = format_excerpt(&chunk.text[chunk.lines[index].get_range()]);
    Error::Invalid(Diagnostic::new(format!("line {}, {excerpt}, {message}", chunk.get_line(index)), [hint]))
}
