//! Reads the XML of a workbook part, with limits on its depth and on the bytes that the caller accumulates.

use std::io::{BufReader, Read, Take};

use quick_xml::Reader;
use quick_xml::events::Event;
use snowchute_model::Diagnostic;

use super::error::{describe_corruption, wrap_read_error};
use crate::limits;

const BUFFER_BYTES: usize = 64 << 10;

pub struct BoundedXmlReader<R> {
    reader: Reader<Take<BufReader<R>>>,
    event_buffer: Vec<u8>,
    depth: usize,
}

impl<R: Read> BoundedXmlReader<R> {
    pub fn new(part: R) -> Self {
        let mut reader = Reader::from_reader(BufReader::with_capacity(BUFFER_BYTES, part).take(0));
        reader.config_mut().expand_empty_elements = true;
        Self { reader, event_buffer: Vec::new(), depth: 0 }
    }

    /// Returns the number of open elements.
    pub fn get_depth(&self) -> usize {
        self.depth
    }

    /// Resets the byte limit and reads an event. The caller must retain no data from previous events.
    pub fn read_event(&mut self) -> Result<Event<'_>, Diagnostic> {
        self.reader.get_mut().set_limit(limits::MAX_RECORD_BYTES as u64);
        self.read_inner_event()
    }

    /// Reads an event within the remainder of the limit that the last [`Self::read_event`] set.
    pub fn read_inner_event(&mut self) -> Result<Event<'_>, Diagnostic> {
        self.event_buffer.clear();
        let event = self.reader.read_event_into(&mut self.event_buffer);
        if self.reader.get_ref().limit() == 0 {
            return Err(
                format!("a cell or string is longer than the limit of {} MiB", limits::MAX_RECORD_BYTES >> 20).into()
            );
        }
        let event = event.map_err(wrap_read_error)?;
        match &event {
            Event::Start(tag)
                if self.depth == limits::MAX_NESTING_DEPTH || tag.name().0.len() > limits::MAX_IDENTIFIER_BYTES =>
            {
                return Err(format!(
                    "its XML exceeds the limit of {} levels of nesting, or of {} bytes in an element's name",
                    limits::MAX_NESTING_DEPTH,
                    limits::MAX_IDENTIFIER_BYTES
                )
                .into());
            }
            Event::Start(_) => self.depth += 1,
            Event::End(_) => self.depth -= 1,
            Event::Eof if self.depth > 0 => return Err(describe_corruption("an XML element is never closed")),
            _ => {}
        }
        Ok(event)
    }

    /// Skips the rest of the innermost open element, within the current limit.
    pub fn skip_inner_element(&mut self) -> Result<(), Diagnostic> {
        let depth = self.depth;
        while self.depth >= depth {
            self.read_inner_event()?;
        }
        Ok(())
    }
}
