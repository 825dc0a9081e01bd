//! Finds the boundaries of values in streamed JSON of any size. Validation is left to `jiter`.

use std::ops::Range;

use snowchute_model::{Error, Result};

use crate::limits;
use crate::read::batch_builder::CHUNK_BYTES;
use crate::read::byte_scanner::ByteScanner;
use crate::read::text_buffer::TextBuffer;

pub struct Scanner<'t, 'a> {
    text: &'t mut TextBuffer<'a>,
    position: usize,
    /// The number of bytes discarded from the front of the buffer.
    discarded_bytes: u64,
    /// An offset in the buffer, and the number of line feeds before it.
    line_checkpoint: (usize, u64),
}

/// The resumable state of a scan through a string, object or array.
#[derive(Default)]
struct ScanState {
    nesting_depth: usize,
    is_in_string: bool,
    /// The offset, relative to the start of the scan, up to which bytes have been processed.
    resume_offset: usize,
}

impl ScanState {
    /// Returns the end offset of the value that starts at `start`, or saves the state and returns `None` if `text` ends
    /// first.
    fn find_end(&mut self, text: &[u8], start: usize) -> Option<usize> {
        let mut resume_offset = start + self.resume_offset;
        let (mut nesting_depth, mut is_in_string) = (self.nesting_depth, self.is_in_string);
        for position in ByteScanner::new(text, resume_offset.min(text.len()), [b'"', b'\\', b'{', b'}', b'[', b']']) {
            match text[position] {
                _ if position < resume_offset => continue,
                b'"' => is_in_string = !is_in_string,
                b'\\' => resume_offset = position + 2,
                _ if is_in_string => continue,
                b'{' | b'[' => nesting_depth += 1,
                _ => nesting_depth = nesting_depth.saturating_sub(1),
            }
            if nesting_depth == 0 && !is_in_string {
                return Some(position + 1);
            }
        }
        *self = Self { nesting_depth, is_in_string, resume_offset: resume_offset.max(text.len()) - start };
        None
    }
}

/// Returns the length of the object or array at the start of `text`, or `None` if it is incomplete.
pub fn measure_value(text: &[u8]) -> Option<usize> {
    ScanState::default().find_end(text, 0)
}

impl<'t, 'a> Scanner<'t, 'a> {
    pub fn new(text: &'t mut TextBuffer<'a>) -> Self {
        Self { text, position: 0, discarded_bytes: 0, line_checkpoint: (0, 0) }
    }

    /// Returns the text of `range`, which is valid only until the scanner next advances.
    pub fn get_text(&self, range: Range<usize>) -> &[u8] {
        &self.text.bytes[range]
    }

    /// Returns the buffered text from the current position, after buffering at least `length` bytes if available.
    pub fn peek_bytes(&mut self, length: usize) -> Result<&[u8]> {
        self.text.fill_to(self.position + length)?;
        Ok(&self.text.bytes[self.position..])
    }

    pub fn get_offset(&self) -> u64 {
        self.discarded_bytes + self.position as u64
    }

    pub fn get_line(&mut self) -> u64 {
        let (start, line_count) = self.line_checkpoint;
        let new_line_count = match &self.text.bytes[start..self.position] {
            [] => 0,
            [b'\n'] => 1,
            text => memchr::memchr_iter(b'\n', text).count() as u64,
        };
        self.line_checkpoint = (self.position, line_count + new_line_count);
        self.text.line + self.line_checkpoint.1
    }

    pub fn build_error(&self, cause: impl std::fmt::Display) -> Error {
        self.text.build_error_at(self.position, cause)
    }

    /// Discards the consumed text and reads more. Returns `false` at the end of the stream.
    fn refill_buffer(&mut self) -> Result<bool> {
        self.text.line = self.get_line();
        self.text.bytes.drain(..self.position);
        self.discarded_bytes += self.position as u64;
        (self.position, self.line_checkpoint) = (0, (0, 0));
        let length = self.text.bytes.len();
        self.text.fill_to(length + CHUNK_BYTES)?;
        Ok(self.text.bytes.len() > length)
    }

    /// Skips whitespace and returns the next byte without consuming it.
    pub fn peek_byte(&mut self) -> Result<Option<u8>> {
        loop {
            match self.text.bytes.get(self.position).copied() {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.position += 1,
                Some(byte) => return Ok(Some(byte)),
                None if self.refill_buffer()? => {}
                None => return Ok(None),
            }
        }
    }

    /// Consumes and returns the next byte after whitespace. Fails unless it is one of `bytes`.
    pub fn expect_byte(&mut self, bytes: &[u8]) -> Result<u8> {
        match self.peek_byte()? {
            Some(byte) if bytes.contains(&byte) => {
                self.position += 1;
                Ok(byte)
            }
            Some(_) => {
                let expected: Vec<String> = bytes.iter().map(|&byte| format!("`{}`", char::from(byte))).collect();
                let actual = snowchute_model::format_excerpt(&self.text.bytes[self.position..]);
                Err(self.build_error(format_args!(
                    "this is not valid JSON: expected {}, found {actual}",
                    expected.join(" or ")
                )))
            }
            None => Err(self.build_truncation_error()),
        }
    }

    fn build_truncation_error(&self) -> Error {
        self.build_error("the JSON that starts here is unterminated, so the file may be truncated")
    }

    /// Consumes the next value and returns its range in the buffer.
    pub fn scan_value(&mut self) -> Result<Range<usize>> {
        let is_nested = matches!(self.peek_byte()?.ok_or_else(|| self.build_truncation_error())?, b'"' | b'{' | b'[');
        let mut state = ScanState::default();
        let end = loop {
            let bytes = &self.text.bytes;
            let is_token_end = |byte: &u8| byte.is_ascii_whitespace() || b",]}".contains(byte);
            let end = match is_nested {
                true => state.find_end(bytes, self.position),
                false => bytes[self.position..].iter().position(is_token_end).map(|length| self.position + length),
            };
            self.check_length(end)?;
            match end {
                Some(end) if end == self.position => {
                    let actual = char::from(bytes[end]);
                    return Err(
                        self.build_error(format_args!("this is not valid JSON: expected a value, found `{actual}`"))
                    );
                }
                Some(end) => break end,
                None if self.refill_buffer()? => {}
                None if is_nested => return Err(self.build_truncation_error()),
                None => break self.text.bytes.len(),
            }
        };
        Ok(std::mem::replace(&mut self.position, end)..end)
    }

    /// Skips an object or array of any size without buffering it.
    pub fn skip_nested(&mut self) -> Result<()> {
        let mut state = ScanState::default();
        loop {
            if let Some(end) = state.find_end(&self.text.bytes, self.position) {
                self.position = end;
                return Ok(());
            }
            state.resume_offset -= self.text.bytes.len() - self.position;
            self.position = self.text.bytes.len();
            if !self.refill_buffer()? {
                return Err(self.build_truncation_error());
            }
        }
    }

    /// Consumes the rest of the line and returns its range in the buffer. A JSON Lines record has no line terminator
    /// inside it.
    pub fn scan_line(&mut self) -> Result<Range<usize>> {
        let mut searched_bytes = 0;
        let end = loop {
            let rest = &self.text.bytes[self.position..];
            let end = memchr::memchr2(b'\n', b'\r', &rest[searched_bytes..])
                .map(|length| self.position + searched_bytes + length);
            searched_bytes = rest.len();
            self.check_length(end)?;
            match end {
                Some(end) => break end,
                None if self.refill_buffer()? => {}
                None => break self.text.bytes.len(),
            }
        };
        // The range contains no line terminator, so line counting can skip it.
        self.get_line();
        self.line_checkpoint.0 = end;
        Ok(std::mem::replace(&mut self.position, end)..end)
    }

    fn check_length(&self, end: Option<usize>) -> Result<()> {
        match end.unwrap_or(self.text.bytes.len()) - self.position {
            ..=limits::MAX_RECORD_BYTES => Ok(()),
            _ => Err(self.build_error(format_args!(
                "this JSON value is longer than the limit of {} MiB for one row; if it contains the rows, \
                 set `records`",
                limits::MAX_RECORD_BYTES >> 20
            ))),
        }
    }
}
