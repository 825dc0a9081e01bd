//! Reads CSV: detects the dialect and header from a sample, and then splits the text into tokenized chunks.

mod chunk;
mod diagnostics;
mod dialect;
mod tokenizer;
mod unlisted_delimiter;

use std::sync::Arc;

use snowchute_model::{Diagnostic, Error, Result};

use super::batch_builder::{BatchBuilder, CHUNK_BYTES};
use super::grid::{BodyWriter, HeaderLocation};
use super::text_buffer::TextBuffer;
use crate::batch::{InputFile, build_column_limit_error};
use crate::limits;
use chunk::CsvChunk;
use dialect::{Dialect, Sample};
use tokenizer::{CsvSymbols, TokenizedRows};

/// The initial size of the sample for dialect detection. It doubles until it contains `MIN_SAMPLE_ROWS` rows.
const SAMPLE_BYTES: usize = 16 << 10;
const MIN_SAMPLE_ROWS: usize = 12;
/// The sample stops growing at this many fields, which bounds the memory for blank or very wide rows.
const MAX_SAMPLE_FIELDS: usize = MIN_SAMPLE_ROWS * (limits::MAX_COLUMNS + 2);

pub fn read_csv(file: &Arc<InputFile>, text: &mut TextBuffer, builder: &mut BatchBuilder) -> Result<()> {
    let options = builder.options;
    let separator = read_separator_line(text)?.map(|separator| [separator]);
    let first_line = text.line;
    text.skip_lines(options.grid.skip_rows.unwrap_or(0))?;
    skip_blank_lines(text)?;
    let delimiter = options.csv.delimiter.as_ref().map(String::as_bytes).or(separator.as_ref().map(|bytes| &bytes[..]));
    let (dialect, header_location) = read_dialect(file, text, delimiter, (text.line - first_line) as usize, builder)?;
    let mut rows_to_skip = header_location.body_index;
    let mut body = BodyWriter::new(file, header_location, builder);
    let (mut buffer_bytes, mut follows_gap) = (CHUNK_BYTES, false);
    loop {
        text.fill_to(buffer_bytes)?;
        let mut tokens = TokenizedRows::new(&text.bytes, &dialect.symbols, text.is_eof);
        check_last_row(text, &tokens, &dialect)?;
        if tokens.byte_count == 0 && !text.is_eof {
            buffer_bytes = text.bytes.len() * 2;
            continue;
        }
        rows_to_skip -= tokens.rows.drain(..rows_to_skip.min(tokens.rows.len())).count();
        let (first_line, mut gap_lines) = (text.line, Vec::new());
        let mut rows = std::mem::take(&mut tokens.rows);
        rows.retain(|row| {
            let is_blank = tokens.is_blank(&text.bytes, *row);
            if std::mem::replace(&mut follows_gap, is_blank) && !is_blank {
                gap_lines.push(first_line + u64::from(row.line_offset));
            }
            !is_blank
        });
        tokens.rows = rows;
        let bytes = text.take_prefix(tokens.byte_count, tokens.line_count.into());
        let chunk = CsvChunk { text: bytes, tokens, first_line, dialect: dialect.clone(), footer: None };
        body.push_chunk(chunk, gap_lines, builder)?;
        if text.is_eof {
            return body.finish_table(builder);
        }
        // Doubling the buffer keeps the total time linear in the length of a long row.
        buffer_bytes = text.bytes.len() + CHUNK_BYTES.max(text.bytes.len());
    }
}

fn check_last_row(text: &TextBuffer, tokens: &TokenizedRows, dialect: &Dialect) -> Result<()> {
    const LIMIT_MIB: usize = limits::MAX_RECORD_BYTES >> 20;
    let find_oversized_span = |row: &tokenizer::RowSpan| {
        Some(tokens.get_byte_range(*row)).filter(|span| span.len() > limits::MAX_RECORD_BYTES)
    };
    let is_unterminated = text.bytes.len() - tokens.byte_count > limits::MAX_RECORD_BYTES;
    let oversized_row = if text.bytes.len() > limits::MAX_RECORD_BYTES {
        tokens.rows.iter().find_map(find_oversized_span)
    } else {
        None
    };
    match (
        tokens.unclosed_quote_offset,
        oversized_row.map(|span| span.start).or(is_unterminated.then_some(tokens.byte_count)),
    ) {
        (Some(offset), _) if text.is_eof || is_unterminated => {
            let message =
                "a quote opens here and is never closed; the file may be truncated, or need `escape` or `quote = \"\"`";
            // An unclosed quote on the last line more likely indicates a truncated file.
            let has_later_lines = memchr::memchr2(b'\n', b'\r', text.bytes[offset..].trim_ascii_end()).is_some();
            let hints = diagnostics::list_quote_hints(&text.bytes[offset..], dialect, has_later_lines);
            Err(text.build_error_at(offset, Diagnostic::new(message, hints)))
        }
        (_, Some(start)) => {
            Err(text.build_error_at(start, format_args!("this row is longer than the limit of {LIMIT_MIB} MiB")))
        }
        _ => Ok(()),
    }
}

/// Returns the length of the sample from which the dialect is inferred.
fn measure_sample(file: &InputFile, text: &mut TextBuffer, symbols: &CsvSymbols) -> Result<usize> {
    let mut length = SAMPLE_BYTES;
    loop {
        text.fill_to(length + 1)?;
        if length >= text.bytes.len() || length > limits::MAX_RECORD_BYTES {
            return Ok(length.min(text.bytes.len()));
        }
        let tokens = TokenizedRows::new(&text.bytes[..length], symbols, false);
        let row_count = tokens.rows.iter().filter(|row| !tokens.is_blank(&text.bytes, **row)).count();
        match tokens.get_cell_count() > MAX_SAMPLE_FIELDS {
            true if tokens.rows.is_empty() => return Err(build_column_limit_error().add_file_name(&file.name)),
            is_full if is_full || row_count >= MIN_SAMPLE_ROWS => return Ok(length),
            _ => length *= 2,
        }
    }
}

fn read_dialect(
    file: &InputFile,
    text: &mut TextBuffer,
    delimiter: Option<&[u8]>,
    line_offset: usize,
    builder: &mut BatchBuilder,
) -> Result<(Arc<Dialect>, HeaderLocation)> {
    let options = builder.options;
    let length = measure_sample(file, text, &CsvSymbols::new(delimiter.unwrap_or(b","), &options.csv))?;
    let is_eof = length == text.bytes.len();
    let sample =
        Sample { text: &text.bytes[..length], is_eof, line_offset, options, known_names: &builder.known_names };
    let (mut dialect, header_location) =
        dialect::detect_dialect(&sample, delimiter).map_err(|cause| Error::from_diagnostic(&file.name, cause))?;
    if dialect.keys.len() > limits::MAX_COLUMNS {
        return Err(build_column_limit_error().add_file_name(&file.name));
    }
    builder.unify_header_names(&mut dialect.keys);
    builder.record_detected_option("delimiter", String::from_utf8_lossy(&dialect.symbols.delimiter));
    for (option, symbol) in [("quote", dialect.symbols.quote), ("escape", dialect.symbols.escape)] {
        if symbol != tokenizer::NO_SYMBOL {
            builder.record_detected_option(option, char::from(symbol));
        }
    }
    builder.record_detected_option("header", header_location.header_index.is_some());
    Ok((Arc::new(dialect), header_location))
}

/// Discards all leading lines that contain only whitespace and delimiters.
fn skip_blank_lines(text: &mut TextBuffer) -> Result<()> {
    loop {
        text.fill_to(SAMPLE_BYTES)?;
        let blank_length = text.bytes.iter().take_while(|byte| b" \t\r\n,;|".contains(byte)).count();
        let bytes = &text.bytes;
        // A carriage return at the end of the buffer may be followed by a line feed.
        let is_line_end = |&offset: &usize| {
            bytes[offset] == b'\n'
                || (bytes[offset] == b'\r' && bytes.get(offset + 1).is_some_and(|&next| next != b'\n'))
        };
        let (line_count, length) =
            (0..blank_length).filter(is_line_end).fold((0, 0), |(count, _), offset| (count + 1, offset + 1));
        if line_count == 0 {
            return Ok(());
        }
        text.bytes.drain(..length);
        text.line += line_count;
    }
}

/// Consumes Excel's `sep=;` line, if present, and returns the delimiter that it specifies.
fn read_separator_line(text: &mut TextBuffer) -> Result<Option<u8>> {
    text.fill_to(8)?;
    let separator = match text.bytes.strip_prefix(b"\"").unwrap_or(&text.bytes) {
        &[b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, b'\r' | b'\n' | b'"', ..] => separator,
        _ => return Ok(None),
    };
    text.skip_lines(1)?;
    Ok(Some(separator))
}
