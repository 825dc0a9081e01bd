//! A sliding buffer of text that is decoded from a byte stream.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use snowchute_model::{Diagnostic, Error, Hint, Result};

const READ_BYTES: usize = 128 << 10;
/// A longer line is not withheld, and so is never a trailer.
const MAX_WITHHELD_BYTES: usize = 64 << 10;

pub struct TextBuffer<'a> {
    file_name: &'a str,
    source: &'a mut dyn Read,
    decoder: Decoder,
    encoded_bytes: Vec<u8>,
    /// The buffered text: valid UTF-8 that ends on a character boundary.
    pub bytes: Vec<u8>,
    /// The 1-based line number at the start of `bytes`. A caller that drains `bytes` must update it.
    pub line: u64,
    pub is_eof: bool,
    /// The decoded text from the start of the last line that is not blank, if that line is being withheld.
    withheld_bytes: Option<Vec<u8>>,
}

impl<'a> TextBuffer<'a> {
    /// A byte-order mark overrides `encoding`.
    pub fn new(file_name: &'a str, source: &'a mut dyn Read, encoding: Option<&'static Encoding>) -> Self {
        let decoder = encoding.unwrap_or(UTF_8).new_decoder();
        let (encoded_bytes, bytes) = Default::default();
        Self { file_name, source, decoder, encoded_bytes, bytes, line: 1, is_eof: false, withheld_bytes: None }
    }

    /// Makes the stream end before its last line that is not blank. Call it before anything is read.
    pub fn withhold_last_line(&mut self) {
        self.withheld_bytes = Some(Vec::new());
    }

    /// Returns the line that [`Self::withhold_last_line`] omits, once the stream has ended.
    pub fn get_withheld_line(&self) -> &[u8] {
        let text = self.withheld_bytes.as_deref().unwrap_or_default();
        let line = &text[..memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())];
        line.strip_suffix(&[END_OF_FILE]).unwrap_or(line)
    }

    /// Reads until the buffer holds at least `length` bytes or the stream ends. Fails on bytes that do not decode.
    pub fn fill_to(&mut self, length: usize) -> Result<()> {
        while self.bytes.len() < length && !self.is_eof {
            let (first_unseen, withheld_bytes) = (self.bytes.len(), self.withheld_bytes.as_deref().unwrap_or_default());
            let requested_bytes = READ_BYTES.min((length - first_unseen).max(withheld_bytes.len()));
            self.bytes.extend_from_slice(withheld_bytes);
            self.encoded_bytes.clear();
            self.encoded_bytes.reserve(requested_bytes);
            let read_result = self.source.take(requested_bytes as u64).read_to_end(&mut self.encoded_bytes);
            self.is_eof = read_result.map_err(|error| Error::from_source(self.file_name, error))? < requested_bytes;
            let start = self.bytes.len();
            let capacity = self.decoder.max_utf8_buffer_length_without_replacement(self.encoded_bytes.len());
            self.bytes.resize(start + capacity.unwrap_or_default(), 0);
            let (result, _, written_bytes) = self.decoder.decode_to_utf8_without_replacement(
                &self.encoded_bytes,
                &mut self.bytes[start..],
                self.is_eof,
            );
            self.bytes.truncate(start + written_bytes);
            if result != DecoderResult::InputEmpty {
                let message = format!(
                    "this is not {} text; set `encoding` to the file's encoding, such as windows-1252",
                    self.decoder.encoding().name()
                );
                let hints = [Hint::set_option("encoding", "windows-1252")];
                return Err(self.build_error_at(self.bytes.len(), Diagnostic::new(message, hints)));
            }
            if let Some(withheld_bytes) = &mut self.withheld_bytes {
                *withheld_bytes = self.bytes.split_off(first_unseen + find_last_line(&self.bytes[first_unseen..]));
            }
        }
        Ok(())
    }

    /// Discards `line_count` lines, or the rest of the stream if it has fewer.
    pub fn skip_lines(&mut self, line_count: usize) -> Result<()> {
        let end_line = self.line.saturating_add(line_count as u64);
        while self.line < end_line {
            match memchr::memchr2(b'\n', b'\r', &self.bytes) {
                Some(offset) if offset + 1 < self.bytes.len() || self.is_eof => {
                    self.bytes.drain(..offset + if self.bytes[offset..].starts_with(b"\r\n") { 2 } else { 1 });
                    self.line += 1;
                }
                end => {
                    self.bytes.drain(..end.unwrap_or(self.bytes.len()));
                    if self.is_eof {
                        break;
                    }
                    self.fill_to(1 << 10)?;
                }
            }
        }
        Ok(())
    }

    /// Removes the first `length` bytes, which span `line_count` lines, and returns them without copying them.
    pub fn take_prefix(&mut self, length: usize, line_count: u64) -> Vec<u8> {
        let mut remainder = Vec::with_capacity(if self.is_eof { 0 } else { self.bytes.len() + 64 });
        remainder.extend_from_slice(&self.bytes[length..]);
        self.bytes.truncate(length);
        self.line += line_count;
        std::mem::replace(&mut self.bytes, remainder)
    }

    pub fn build_error_at(&self, offset: usize, cause: impl Into<Diagnostic>) -> Error {
        Error::from_line_diagnostic(self.file_name, self.line + count_lines(&self.bytes[..offset]), cause)
    }
}

/// Ctrl-Z, with which some programs end a text file.
const END_OF_FILE: u8 = 0x1A;

pub fn is_blank_byte(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || *byte == END_OF_FILE
}

/// Returns the offset of the last line of `text` that has more than whitespace and delimiters. Returns the length of
/// `text` if more than `MAX_WITHHELD_BYTES` follow that offset.
fn find_last_line(text: &[u8]) -> usize {
    let end = text.iter().rposition(|byte| !is_blank_byte(byte) && !b",;|".contains(byte)).unwrap_or(0);
    let start = memchr::memrchr2(b'\n', b'\r', &text[..end]).map_or(0, |offset| offset + 1);
    if text.len() - start > MAX_WITHHELD_BYTES { text.len() } else { start }
}

/// Counts the line feeds in `text`, or its carriage returns if it has no line feeds.
fn count_lines(text: &[u8]) -> u64 {
    let count_occurrences = |terminator| memchr::memchr_iter(terminator, text).count() as u64;
    Some(count_occurrences(b'\n')).filter(|&line_count| line_count > 0).unwrap_or_else(|| count_occurrences(b'\r'))
}
