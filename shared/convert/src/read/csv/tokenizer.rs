//! Splits CSV text into rows and fields.
//!
//! `simd-csv` is not used because it supports neither escape characters nor bare carriage returns, and treats a quote
//! anywhere in a field as an opening quote, so that `5" disk` consumes the following rows. Here a quote is special only
//! at the start of a field.

use snowchute_model::CsvOptions;

use crate::limits;
use crate::read::byte_scanner::ByteScanner;
use crate::read::sample_row::SampleRow;

/// The sentinel for a character that the dialect does not have. It is neither valid UTF-8 nor the padding of
/// [`ByteScanner`].
pub const NO_SYMBOL: u8 = 0xFE;

/// Flags in the bound that ends a field. A `QUOTED` field is enclosed in quotes and needs no unescaping.
const QUOTED: u32 = 1 << 31;
const NEEDS_UNESCAPING: u32 = 1 << 30;
const OFFSET_MASK: u32 = NEEDS_UNESCAPING - 1;

#[derive(Clone, Debug)]
pub struct CsvSymbols {
    /// The field delimiter, which is never empty.
    pub delimiter: Vec<u8>,
    pub quote: u8,
    pub escape: u8,
    /// The prefix of lines to skip. Empty if there is none.
    pub comment: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct RowSpan {
    /// The index of the row's first entry in [`TokenizedRows::bounds`].
    first_bound: u32,
    pub width: u32,
    /// The number of line terminators before the row.
    pub line_offset: u32,
}

/// The text of a field, classified by the decoding that it needs.
pub enum Field<'a> {
    Unquoted(&'a [u8]),
    /// The text between the quotes.
    Quoted(&'a [u8]),
    /// Source text that must be decoded with [`CsvSymbols::unquote_field`].
    Escaped(&'a [u8]),
}

/// The field boundaries of the complete rows at the start of a text.
#[derive(Default)]
pub struct TokenizedRows {
    pub rows: Vec<RowSpan>,
    /// For each row, the start offset of each field and of a hypothetical next field. An entry's flags describe the
    /// preceding field.
    bounds: Vec<u32>,
    /// The number of bytes that the complete rows span.
    pub byte_count: usize,
    /// The number of line terminators in those bytes.
    pub line_count: u32,
    /// The offset of an opening quote that is not closed within the text.
    pub unclosed_quote_offset: Option<usize>,
    /// Whether some unquoted field contains a quote.
    pub has_inner_quotes: bool,
    /// The number of bytes between the end of a field and the next entry of `bounds`.
    delimiter_length: usize,
}

impl TokenizedRows {
    /// Tokenizes `text`. Unless `is_eof`, a final row with no line terminator is left for the next call.
    pub fn new(text: &[u8], symbols: &CsvSymbols, is_eof: bool) -> Self {
        match symbols.delimiter.len() > 1 || !symbols.comment.is_empty() {
            true => Self::tokenize_rows::<true>(text, symbols, is_eof),
            false => Self::tokenize_rows::<false>(text, symbols, is_eof),
        }
    }

    /// Only the `EXTENDED` instantiation handles comments and multibyte delimiters, which keeps the common case fast.
    fn tokenize_rows<const EXTENDED: bool>(text: &[u8], symbols: &CsvSymbols, is_eof: bool) -> Self {
        let (delimiter, quote, escape) = (symbols.delimiter[0], symbols.quote, symbols.escape);
        let delimiter_length = if EXTENDED { symbols.delimiter.len() } else { 1 };
        let mut tokens = Self { bounds: Vec::with_capacity(text.len() / 8), delimiter_length, ..Self::default() };
        let is_delimiter = |position: usize| !EXTENDED || text[position..].starts_with(&symbols.delimiter);
        let mut scanner = ByteScanner::new(text, 0, [delimiter, quote, escape, b'\n', b'\r']);
        let (mut first_bound, mut line_count, mut flags) = (0, 0, 0);
        let is_line_end = |position: usize| {
            text[position] == b'\n' || (text[position] == b'\r' && text.get(position + 1) != Some(&b'\n'))
        };
        let escapes_special_byte = |position: usize| {
            text.get(position + 1).is_some_and(|next| [delimiter, quote, escape, b'\n', b'\r'].contains(next))
        };
        tokens.bounds.push(0);
        loop {
            if EXTENDED && symbols.is_comment_start(&text[tokens.byte_count..]) {
                if !tokens.skip_comment(text, is_eof) {
                    return tokens;
                }
                (scanner, line_count) = (
                    ByteScanner::new(text, tokens.byte_count, [delimiter, quote, escape, b'\n', b'\r']),
                    tokens.line_count,
                );
                continue;
            }
            let Some(position) = scanner.next() else { break };
            let byte = text[position];
            if byte == delimiter {
                if EXTENDED && (position < tokens.get_field_start() || !is_delimiter(position)) {
                    continue;
                }
                tokens.bounds.push((position + delimiter_length) as u32 | std::mem::take(&mut flags));
            } else if byte == b'\n' || byte == b'\r' {
                if byte == b'\r' && position + 1 == text.len() && !is_eof {
                    break;
                }
                let next_row_offset =
                    1 + if is_line_end(position) { position } else { scanner.next().unwrap_or(position) };
                line_count += 1;
                tokens.end_row(
                    first_bound,
                    (position + delimiter_length) as u32 | std::mem::take(&mut flags),
                    next_row_offset,
                    line_count,
                );
                first_bound = tokens.bounds.len() - 1;
            } else if byte != quote {
                flags = NEEDS_UNESCAPING;
                if escapes_special_byte(position) {
                    line_count += scanner.next().is_some_and(is_line_end) as u32;
                }
            } else if flags == 0 {
                let start = tokens.get_field_start();
                if text[start..position].iter().rev().any(|&byte| byte != b' ') {
                    tokens.has_inner_quotes = true;
                    continue;
                }
                flags = if start == position { QUOTED } else { NEEDS_UNESCAPING };
                loop {
                    let Some(inner_position) = scanner.next() else {
                        tokens.unclosed_quote_offset = Some(position);
                        return tokens;
                    };
                    let next = text.get(inner_position + 1).copied();
                    if text[inner_position] == quote && next != Some(quote) {
                        if next.is_some_and(|next| {
                            (next != delimiter || !is_delimiter(inner_position + 1)) && next != b'\n' && next != b'\r'
                        }) {
                            flags = NEEDS_UNESCAPING;
                        }
                        break;
                    } else if text[inner_position] == quote || text[inner_position] == escape {
                        flags = NEEDS_UNESCAPING;
                        if escapes_special_byte(inner_position) {
                            line_count += scanner.next().is_some_and(is_line_end) as u32;
                        }
                    } else {
                        line_count += u32::from(is_line_end(inner_position));
                    }
                }
            }
        }
        if is_eof && tokens.byte_count < text.len() {
            tokens.end_row(first_bound, (text.len() + delimiter_length) as u32 | flags, text.len(), line_count);
        }
        tokens
    }

    #[inline(always)]
    fn get_field_start(&self) -> usize {
        self.bounds.last().map_or(0, |bound| (bound & OFFSET_MASK) as usize)
    }

    /// Moves the start of the next row past one line. Returns `false` if the end of that line is not in `text` yet.
    fn skip_comment(&mut self, text: &[u8], is_eof: bool) -> bool {
        let line_end = memchr::memchr2(b'\n', b'\r', &text[self.byte_count..]).map(|offset| self.byte_count + offset);
        self.byte_count = match line_end {
            Some(position) if position + 1 < text.len() => {
                position + if text[position..].starts_with(b"\r\n") { 2 } else { 1 }
            }
            _ if is_eof => text.len(),
            _ => return false,
        };
        self.line_count += 1;
        self.bounds.pop();
        self.bounds.push(self.byte_count as u32);
        true
    }

    #[inline(always)]
    fn end_row(&mut self, first_bound: usize, last_bound: u32, next_row_offset: usize, line_count: u32) {
        self.rows.push(RowSpan {
            first_bound: first_bound as u32,
            width: (self.bounds.len() - first_bound) as u32,
            line_offset: self.line_count,
        });
        self.bounds.extend([last_bound, next_row_offset as u32]);
        (self.byte_count, self.line_count) = (next_row_offset, line_count);
    }

    /// Keeps the first `row_count` rows, and marks the text of the others as unconsumed.
    pub fn truncate_rows(&mut self, row_count: usize) {
        if let Some(&row) = self.rows.get(row_count) {
            (self.byte_count, self.line_count) = (self.get_byte_range(row).start, row.line_offset);
            self.rows.truncate(row_count);
        }
    }

    pub fn get_cell_count(&self) -> usize {
        self.bounds.len()
    }

    /// Returns the byte range of `row`, excluding its line terminator.
    pub fn get_byte_range(&self, row: RowSpan) -> std::ops::Range<usize> {
        let get_offset = |bound_index: u32| (self.bounds[bound_index as usize] & OFFSET_MASK) as usize;
        get_offset(row.first_bound)..get_offset(row.first_bound + row.width) - self.delimiter_length
    }

    #[inline(always)]
    pub fn get_field<'a>(&self, text: &'a [u8], row: RowSpan, index: usize) -> Field<'a> {
        let bound_index = row.first_bound as usize + index;
        let (start, next) = ((self.bounds[bound_index] & OFFSET_MASK) as usize, self.bounds[bound_index + 1]);
        let end = (next & OFFSET_MASK) as usize - self.delimiter_length;
        match next & !OFFSET_MASK {
            0 => Field::Unquoted(&text[start..end]),
            QUOTED => Field::Quoted(&text[start + 1..end - 1]),
            _ => Field::Escaped(&text[start..end]),
        }
    }

    /// Returns a field's length and the text from its start, or `None` if it needs the slow path. A length of 0 means
    /// null.
    #[inline(always)]
    pub fn get_verbatim_field<'a>(
        &self,
        text: &'a [u8],
        row: RowSpan,
        index: usize,
        is_quoted_empty_null: bool,
    ) -> Option<(usize, &'a [u8])> {
        let bound_index = row.first_bound as usize + index;
        let &[start, next] = self.bounds.get(bound_index..)?.first_chunk().filter(|_| index < row.width as usize)?;
        let quote_length = usize::from(next & QUOTED != 0);
        let start = (start & OFFSET_MASK) as usize + quote_length;
        let length = (next & OFFSET_MASK) as usize - self.delimiter_length - quote_length - start;
        let is_empty_text = (length == 0) & (quote_length == 1) & !is_quoted_empty_null;
        (next & NEEDS_UNESCAPING == 0 && !is_empty_text).then_some((length, text.get(start..)?))
    }

    /// Returns the unquoted cells of `row`, up to one more than `limits::MAX_COLUMNS`.
    pub fn decode_row(&self, text: &[u8], row: RowSpan, symbols: &CsvSymbols) -> SampleRow {
        let mut unquoted = Vec::new();
        let decode_field = |index| match self.get_field(text, row, index) {
            Field::Escaped(text) if symbols.unquote_field(text, &mut unquoted).is_some() => {
                String::from_utf8_lossy(&unquoted).into_owned()
            }
            Field::Unquoted(text) | Field::Quoted(text) | Field::Escaped(text) => {
                String::from_utf8_lossy(text).into_owned()
            }
        };
        (0..row.width as usize).take(limits::MAX_COLUMNS + 1).map(decode_field).collect()
    }

    /// Returns `true` if `row` has only delimiters and whitespace. A lone `""` is not blank: it represents a row with
    /// one null.
    #[inline]
    pub fn is_blank(&self, text: &[u8], row: RowSpan) -> bool {
        (0..row.width as usize).all(|index| match self.get_field(text, row, index) {
            // DOS programs end a file with Control-Z (0x1A).
            Field::Unquoted(text) => text.iter().all(|byte| byte.is_ascii_whitespace() || *byte == 0x1A),
            Field::Quoted(text) => text.is_empty() && row.width > 1,
            Field::Escaped(_) => false,
        })
    }
}

impl CsvSymbols {
    pub fn new(delimiter: &[u8], options: &CsvOptions) -> Self {
        let quote = options.quote.map_or(b'"', |quote| quote.unwrap_or(NO_SYMBOL));
        let escape = options.escape.filter(|&escape| escape != quote).unwrap_or(NO_SYMBOL);
        Self {
            delimiter: delimiter.to_vec(),
            quote,
            escape,
            comment: options.comment.clone().unwrap_or_default().into(),
        }
    }

    fn is_comment_start(&self, text: &[u8]) -> bool {
        !self.comment.is_empty() && text.starts_with(&self.comment)
    }

    /// Writes the unquoted and unescaped value of `field` to `output`. Returns `None` if its quoting is malformed.
    pub fn unquote_field(&self, field: &[u8], output: &mut Vec<u8>) -> Option<()> {
        output.clear();
        let inside = field.trim_ascii_start().strip_prefix(&[self.quote]);
        let (mut rest, quote) = inside.map_or((field, NO_SYMBOL), |inside| (inside, self.quote));
        while let Some(position) = memchr::memchr2(quote, self.escape, rest) {
            output.extend_from_slice(&rest[..position]);
            let (special_byte, after) = (rest[position], &rest[position + 1..]);
            if special_byte == quote && after.first() != Some(&quote) {
                return if after.trim_ascii().is_empty() {
                    Some(())
                } else {
                    self.copy_literal_quotes(field, after, output)
                };
            }
            // An escape before an ordinary character is preserved, so `\N` and `C:\temp` are unchanged.
            let is_special = |next: &&u8| [self.delimiter[0], self.quote, self.escape, b'\n', b'\r'].contains(next);
            let escaped = after.first().filter(is_special);
            output.push(*escaped.unwrap_or(&special_byte));
            rest = &after[usize::from(escaped.is_some())..];
        }
        output.extend_from_slice(rest);
        Some(())
    }

    /// Copies a field such as `"Weird Al" Yankovic` verbatim, since its quotes are literal. Returns `None` if it
    /// contains other special characters, which may indicate an unescaped or unclosed quote.
    fn copy_literal_quotes(&self, field: &[u8], after: &[u8], output: &mut Vec<u8>) -> Option<()> {
        let is_literal =
            |text: &[u8]| !text.iter().any(|byte| [self.delimiter[0], self.quote, b'\\', b'\n', b'\r'].contains(byte));
        (is_literal(output) && is_literal(after)).then(|| field.clone_into(output))
    }
}
