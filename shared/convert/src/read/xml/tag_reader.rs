//! Streams the tags of an XML document of any size, and buffers only the text of the current element.

use std::io::{self, BufRead, Read};

use quick_xml::Reader;
use quick_xml::events::Event;
use snowchute_model::{Diagnostic, Error, Result};

use super::tree::{format_depth_error, format_syntax_error};
use crate::limits;
use crate::read::batch_builder::CHUNK_BYTES;
use crate::read::text_buffer::TextBuffer;

struct RetainingBuffer<'t, 'a> {
    text: &'t mut TextBuffer<'a>,
    position: usize,
    /// The buffer offset of the first byte that must be retained.
    retained_offset: usize,
    /// The number of bytes discarded from the front of the buffer.
    discarded_bytes: u64,
    /// The buffer offset up to which `text.line` has been counted.
    counted_offset: usize,
    /// The original error. `quick_xml` propagates only I/O errors, so it is stored here.
    stored_error: Option<Error>,
}

impl RetainingBuffer<'_, '_> {
    /// Returns the line number at the start of the retained text.
    fn get_line(&mut self) -> u64 {
        self.text.line +=
            memchr::memchr_iter(b'\n', &self.text.bytes[self.counted_offset..self.retained_offset]).count() as u64;
        self.counted_offset = self.retained_offset;
        self.text.line
    }

    fn discard_consumed(&mut self) {
        self.get_line();
        self.text.bytes.drain(..self.retained_offset);
        self.discarded_bytes += self.retained_offset as u64;
        (self.position, self.retained_offset, self.counted_offset) = (self.position - self.retained_offset, 0, 0);
    }

    #[cold]
    fn refill_buffer(&mut self) -> Result<()> {
        self.discard_consumed();
        if self.position > limits::MAX_RECORD_BYTES {
            let limit_mib = limits::MAX_RECORD_BYTES >> 20;
            let cause = format_args!(
                "this element is longer than the limit of {limit_mib} MiB for one row; if it contains the \
                 rows, set `records`"
            );
            return Err(self.text.build_error_at(0, cause));
        }
        self.text.fill_to(self.position + CHUNK_BYTES)
    }
}

impl BufRead for RetainingBuffer<'_, '_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position == self.text.bytes.len()
            && let Err(error) = self.refill_buffer()
        {
            self.stored_error = Some(error);
            return Err(io::ErrorKind::Other.into());
        }
        Ok(&self.text.bytes[self.position..])
    }

    #[inline]
    fn consume(&mut self, length: usize) {
        self.position += length;
    }
}

impl Read for RetainingBuffer<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|&length| self.consume(length))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TagKind {
    Start,
    Empty,
    End,
}

pub struct TagReader<'t, 'a> {
    reader: Reader<RetainingBuffer<'t, 'a>>,
    event_buffer: Vec<u8>,
    /// The name of the most recently returned element.
    name: String,
    depth: usize,
}

impl<'t, 'a> TagReader<'t, 'a> {
    pub fn new(text: &'t mut TextBuffer<'a>) -> Self {
        let mut reader = Reader::from_reader(RetainingBuffer {
            text,
            position: 0,
            retained_offset: 0,
            discarded_bytes: 0,
            counted_offset: 0,
            stored_error: None,
        });
        // An unescaped `&` then invalidates only its own record, and not the document.
        reader.config_mut().allow_dangling_amp = true;
        Self { reader, event_buffer: Vec::new(), name: String::new(), depth: 0 }
    }

    pub fn get_name(&self) -> &str {
        &self.name
    }

    /// Returns the source text from the start of the current element to the read position.
    pub fn get_text(&self) -> &[u8] {
        let buffer = self.reader.get_ref();
        &buffer.text.bytes[buffer.retained_offset..buffer.position]
    }

    pub fn get_line(&mut self) -> u64 {
        self.reader.get_mut().get_line()
    }

    pub fn get_offset(&self) -> u64 {
        self.reader.get_ref().discarded_bytes + self.reader.get_ref().retained_offset as u64
    }

    pub fn build_error(&mut self, cause: impl Into<Diagnostic>) -> Error {
        let buffer = self.reader.get_mut();
        buffer.discard_consumed();
        buffer.stored_error.take().unwrap_or_else(|| buffer.text.build_error_at(buffer.position, cause))
    }

    /// Consumes the next tag. Discards the preceding text unless `retains_text` is true.
    fn read_tag(&mut self, retains_text: bool) -> Result<TagKind> {
        let tag = loop {
            if !retains_text {
                let buffer = self.reader.get_mut();
                buffer.retained_offset = buffer.position;
            }
            self.event_buffer.clear();
            let (tag, start) = match self.reader.read_event_into(&mut self.event_buffer) {
                Ok(Event::Start(start)) => (TagKind::Start, start),
                Ok(Event::Empty(start)) => (TagKind::Empty, start),
                Ok(Event::End(_)) => break TagKind::End,
                Ok(Event::Eof) if self.depth == 0 => return Ok(TagKind::End),
                Ok(Event::Eof) => {
                    return Err(self.build_error("an element is never closed, so the file may be truncated"));
                }
                Ok(Event::Text(text)) if self.depth == 0 && !text.trim_ascii().is_empty() => {
                    return Err(self.build_error("this is not valid XML: there is text outside the root element"));
                }
                Ok(_) => continue,
                Err(error) => return Err(self.build_error(Diagnostic::with_source(format_syntax_error(&error), error))),
            };
            // The parser stores the name of each open element, so the name length must be bounded.
            if start.len() > limits::MAX_IDENTIFIER_BYTES && start.name().0.len() > limits::MAX_IDENTIFIER_BYTES {
                let limit_bytes = limits::MAX_IDENTIFIER_BYTES;
                return Err(
                    self.build_error(format_args!("an element's name is longer than the limit of {limit_bytes} bytes"))
                );
            }
            if !retains_text {
                start.name().0.clone_into(&mut self.name);
            }
            break tag;
        };
        self.depth = self.depth + usize::from(tag == TagKind::Start) - usize::from(tag == TagKind::End);
        if self.depth > limits::MAX_NESTING_DEPTH { Err(self.build_error(format_depth_error())) } else { Ok(tag) }
    }

    /// Consumes the start tag of the open element's next child. Returns `None` at the end of the element.
    pub fn read_next_child(&mut self) -> Result<Option<TagKind>> {
        Ok(Some(self.read_tag(false)?).filter(|tag| *tag != TagKind::End))
    }

    /// Consumes the element that `tag` started, and returns its complete source text.
    pub fn read_element(&mut self, tag: TagKind) -> Result<&[u8]> {
        self.advance_to_depth(self.depth - usize::from(tag == TagKind::Start), true)?;
        Ok(self.get_text())
    }

    /// Consumes the element that `tag` started, and returns `true` if it has no children. Only such an element is
    /// buffered, so any other can be of any size.
    pub fn read_if_leaf(&mut self, tag: TagKind) -> Result<bool> {
        let parent_depth = self.depth - usize::from(tag == TagKind::Start);
        let is_leaf = tag == TagKind::Empty || self.read_tag(true)? == TagKind::End;
        self.advance_to_depth(parent_depth, false).map(|()| is_leaf)
    }

    fn advance_to_depth(&mut self, depth: usize, retains_text: bool) -> Result<()> {
        while self.depth > depth {
            self.read_tag(retains_text)?;
        }
        Ok(())
    }
}
