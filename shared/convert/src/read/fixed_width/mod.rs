//! Reads fixed-width text: splits it into chunks of lines, whose fields the workers locate by their positions.

mod chunk;
mod control_records;
mod lines;
mod proposal;

use std::sync::Arc;

use snowchute_model::{Diagnostic, Error, Hint, ReadOptions, Result};

use super::batch_builder::{BatchBuilder, CHUNK_BYTES};
use super::grid::{BodyWriter, HeaderLocation};
use super::sample_row::SAMPLE_ROWS;
use super::text_buffer::TextBuffer;
use crate::batch::InputFile;
use crate::limits;
use chunk::{FixedWidthChunk, Layout};

/// A proposal covers only this many characters of a line.
const MAX_PROPOSED_CHARS: usize = limits::MAX_COLUMNS;

pub fn read_fixed_width(file: &Arc<InputFile>, text: &mut TextBuffer, builder: &mut BatchBuilder) -> Result<()> {
    let options = builder.options;
    text.skip_lines(options.grid.skip_rows.unwrap_or(0))?;
    let layout = Arc::new(Layout::new(&options.fixed_width, options.grid.ragged_rows));
    let mut chunk = read_chunk(text, &layout, options)?;
    if options.fixed_width.is_empty() {
        return Err(Error::from_diagnostic(&file.name, describe_missing_layout(chunk, text, options)?));
    }
    let add_file_name = |error: Error| error.add_file_name(&file.name);
    if text.is_eof {
        check_line_terminators(&chunk, options).map_err(add_file_name)?;
    }
    control_records::check_first_line(&chunk, options).map_err(add_file_name)?;
    // Only `skip_footer` needs the last rows to be buffered. Without it, no row is skipped.
    let has_footer = options.grid.skip_footer.is_some_and(|row_count| row_count > 0);
    let mut body = has_footer.then(|| BodyWriter::new(file, HeaderLocation::default(), builder));
    let mut min_line_bytes = None;
    loop {
        let is_last = text.is_eof;
        let terminated_lines = chunk.lines.iter().filter(|line| (line.end as usize) < chunk.text.len());
        min_line_bytes = terminated_lines.map(|line| line.get_range().len()).chain(min_line_bytes).min();
        if is_last {
            control_records::check_last_line(&chunk, options).map_err(add_file_name)?;
        }
        if is_last && !has_footer {
            check_truncation(&chunk, min_line_bytes, options).map_err(add_file_name)?;
        }
        match &mut body {
            Some(body) => body.push_chunk(chunk, Vec::new(), builder)?,
            None => builder.push_chunk(file, chunk)?,
        }
        if is_last {
            return body.map_or(Ok(()), |body| body.finish_table(builder));
        }
        chunk = read_chunk(text, &layout, options)?;
    }
}

/// Reads the next complete lines. If the stream has ended afterwards, they are all of its remaining lines.
fn read_chunk(text: &mut TextBuffer, layout: &Arc<Layout>, options: &ReadOptions) -> Result<FixedWidthChunk> {
    let length = loop {
        // Doubling the buffer keeps the total time linear in the length of a long line.
        text.fill_to(text.bytes.len() + CHUNK_BYTES.max(text.bytes.len()))?;
        let first_line_bytes = memchr::memchr2(b'\n', b'\r', &text.bytes).unwrap_or(text.bytes.len());
        if first_line_bytes > limits::MAX_RECORD_BYTES {
            let limit_mib = limits::MAX_RECORD_BYTES >> 20;
            return Err(text.build_error_at(0, format_args!("this line is longer than the limit of {limit_mib} MiB")));
        }
        match lines::measure_complete_lines(&text.bytes) {
            _ if text.is_eof => break text.bytes.len(),
            0 => {}
            length => break length,
        }
    };
    let (lines, line_count) = lines::split_lines(&text.bytes[..length], options.csv.comment.as_deref());
    let first_line = text.line;
    Ok(FixedWidthChunk { text: text.take_prefix(length, line_count.into()), lines, first_line, layout: layout.clone() })
}

/// Fails if `chunk`, which is the entire file, is one line that could be several records, as in a mainframe data set.
fn check_line_terminators(chunk: &FixedWidthChunk, options: &ReadOptions) -> Result<()> {
    let width = get_record_width(options);
    let has_one_line = chunk.first_line == 1 && memchr::memchr2(b'\n', b'\r', &chunk.text).is_none();
    match has_one_line && String::from_utf8_lossy(&chunk.text).trim_end().chars().count() >= 2 * width {
        true => Err(Error::Invalid(
            format!("it has no line breaks, but is longer than two records of {width} characters; each record must be a line")
                .into(),
        )),
        false => Ok(()),
    }
}

/// Fails if the last line of the file, which `chunk` contains, is unterminated and is the only line that ends before
/// the last field does. `min_line_bytes` is the length of the shortest terminated line.
fn check_truncation(chunk: &FixedWidthChunk, min_line_bytes: Option<usize>, options: &ReadOptions) -> Result<()> {
    let Some(line) = chunk.lines.last().filter(|line| line.end as usize == chunk.text.len()) else { return Ok(()) };
    let width = get_record_width(options);
    let char_count = String::from_utf8_lossy(&chunk.text[line.get_range()]).chars().count();
    if options.grid.ragged_rows || char_count >= width || min_line_bytes.is_none_or(|length| length < width) {
        return Ok(());
    }
    let message = format!(
        "its last line has no line break and only {char_count} of the {width} characters of a record, so the file may \
         be truncated; set `ragged_rows` if only trailing spaces are missing"
    );
    Err(Error::Invalid(message.into()))
}

/// Returns the number of characters up to the end of the last field.
fn get_record_width(options: &ReadOptions) -> usize {
    options.fixed_width.last().map_or(0, |field| field.offset + field.length)
}

/// Reads the rest of the file, which starts with `chunk`, and returns a refusal whose hint proposes its fields.
fn describe_missing_layout(
    mut chunk: FixedWidthChunk,
    text: &mut TextBuffer,
    options: &ReadOptions,
) -> Result<Diagnostic> {
    let mut sample: Vec<Vec<char>> = Vec::new();
    loop {
        let head_count = (SAMPLE_ROWS + 1).saturating_sub(sample.len()).min(chunk.lines.len());
        let (head, tail) = chunk.lines.split_at(head_count);
        for line in head.iter().chain(tail.last()) {
            sample.truncate(SAMPLE_ROWS);
            sample.push(
                String::from_utf8_lossy(&chunk.text[line.get_range()]).chars().take(MAX_PROPOSED_CHARS).collect(),
            );
        }
        if text.is_eof {
            let hint = (!sample.is_empty()).then(|| Hint::SetLayout(proposal::propose_layout(&sample)));
            let message = "`format = \"fixed_width\"` requires `columns` with a `start` and a `length`, which \
                           `snowchute inspect` proposes";
            return Ok(Diagnostic::new(message, hint));
        }
        chunk = read_chunk(text, &chunk.layout, options)?;
    }
}
