//! Groups records into chunks, and tracks the parents that enclose them.

use std::sync::Arc;

use snowchute_model::{Error, Result, SourceField};

use super::chunk::{RecordDecoder, RecordSpan, RecordTextChunk};
use crate::batch::{InputFile, RecordChunk, build_column_limit_error};
use crate::limits;
use crate::read::batch_builder::{BatchBuilder, CHUNK_BYTES};
use crate::read::parent_fields::{OwnedScalar, ParentFields};

/// A parent's fields may follow its records, so records are buffered until the parent ends, up to this many bytes.
/// Beyond this limit, such fields require a second pass.
const MAX_BUFFERED_BYTES: usize = 32 * CHUNK_BYTES;

/// A parent that is being read.
struct OpenParent {
    /// The index in the chunk's `parents`.
    parent_index: usize,
    /// The parent's offset in the file, or `None` if all its fields are already known.
    offset: Option<u64>,
    /// The bytes that the fields of this parent and its ancestors add to each row.
    inherited_bytes: usize,
    /// The total length of the keys of its fields.
    key_bytes: usize,
    has_sent_records: bool,
    /// Whether its fields changed after some of its records were sent.
    has_late_fields: bool,
}

/// Receives a file's parents and records in document order, and groups them into chunks.
pub struct RecordCollector<'g, 'f, S> {
    pub file: &'g Arc<InputFile>,
    pub builder: &'g mut BatchBuilder<'f>,
    chunk: RecordTextChunk<S>,
    open_parents: Vec<OpenParent>,
}

impl<'g, 'f, S: RecordDecoder> RecordCollector<'g, 'f, S> {
    pub fn new(file: &'g Arc<InputFile>, builder: &'g mut BatchBuilder<'f>, decoder: S) -> Self {
        Self { file, builder, chunk: RecordTextChunk::new(decoder), open_parents: Vec::new() }
    }

    pub fn get_decoder_mut(&mut self) -> &mut S {
        &mut self.chunk.decoder
    }

    /// Returns the number of open parents.
    pub fn get_depth(&self) -> u16 {
        self.open_parents.len() as u16
    }

    /// Opens the parent that starts at `offset`, using the fields that the previous pass cached for it, if any.
    pub fn open_parent(&mut self, offset: u64) {
        match self.builder.get_cached_parent(offset).cloned() {
            Some(fields) => self.open_known_parent(fields),
            None => self.push_parent(ParentFields::new(), Some(offset)),
        }
    }

    pub fn open_known_parent(&mut self, fields: ParentFields) {
        self.push_parent(fields, None);
    }

    fn push_parent(&mut self, fields: ParentFields, offset: Option<u64>) {
        let enclosing = self.open_parents.last();
        let inherited_bytes = enclosing.map_or(0, |enclosing| enclosing.inherited_bytes)
            + fields.iter().map(|(_, scalar)| scalar.estimate_row_bytes()).sum::<usize>();
        self.chunk.parents.push((fields, enclosing.map(|enclosing| enclosing.parent_index)));
        let parent_index = self.chunk.parents.len() - 1;
        self.open_parents.push(OpenParent {
            parent_index,
            offset,
            inherited_bytes,
            key_bytes: 0,
            has_sent_records: false,
            has_late_fields: false,
        });
    }

    /// Adds a field to the innermost parent. Does nothing if that parent's fields are already known.
    pub fn add_field(&mut self, key: SourceField, scalar: OwnedScalar) -> Result<()> {
        let Some(open_parent) = self.open_parents.last().filter(|open_parent| open_parent.offset.is_some()) else {
            return Ok(());
        };
        let records = &self.chunk.records;
        let buffered_row_count =
            records.len() - records.partition_point(|row| row.parent_index < Some(open_parent.parent_index));
        match scalar.estimate_row_bytes().saturating_mul(buffered_row_count) {
            // The next pass knows this field in advance, and sizes the chunks accordingly.
            added_bytes if self.chunk.estimate_memory_bytes().saturating_add(added_bytes) > 2 * MAX_BUFFERED_BYTES => {
                self.send_chunk()?
            }
            added_bytes => self.chunk.inherited_bytes += added_bytes,
        }
        let Some(open_parent) = self.open_parents.last_mut() else { return Ok(()) };
        open_parent.inherited_bytes += scalar.estimate_row_bytes();
        open_parent.key_bytes += key.text.len();
        if open_parent.inherited_bytes > limits::MAX_RECORD_BYTES
            || open_parent.key_bytes > limits::MAX_COLUMN_NAME_BYTES
        {
            let (value_mib, key_mib) = (limits::MAX_RECORD_BYTES >> 20, limits::MAX_COLUMN_NAME_BYTES >> 20);
            let cause = format_args!(
                "the parent fields of the records exceed the limit of {value_mib} MiB of values or \
                 {key_mib} MiB of keys"
            );
            return Err(Error::from_diagnostic(&self.file.name, cause));
        }
        self.chunk.inherited_bytes += size_of::<(SourceField, OwnedScalar)>() + key.text.len();
        open_parent.has_late_fields |= open_parent.has_sent_records;
        let fields = &mut self.chunk.parents[open_parent.parent_index].0;
        fields.push((key, scalar));
        match fields.len() > limits::MAX_COLUMNS {
            true => Err(Error::from_diagnostic(&self.file.name, build_column_limit_error())),
            false => Ok(()),
        }
    }

    /// Removes the field `key` from the innermost parent.
    pub fn remove_field(&mut self, key: &SourceField) {
        if let Some(open_parent) = self.open_parents.last_mut().filter(|open_parent| open_parent.offset.is_some()) {
            self.chunk.parents[open_parent.parent_index].0.retain(|(field_key, _)| field_key != key);
            open_parent.has_late_fields |= open_parent.has_sent_records;
        }
    }

    pub fn close_parent(&mut self) -> Result<()> {
        let Some(closed) = self.open_parents.pop() else { return Ok(()) };
        if let Some(offset) = closed.offset.filter(|_| closed.has_late_fields) {
            let fields = self.chunk.parents[closed.parent_index].0.clone();
            self.builder
                .cache_parent(offset, fields)
                .map_err(|cause| Error::from_diagnostic(&self.file.name, cause))?;
        }
        if self.chunk.records.last().is_none_or(|record| record.parent_index < Some(closed.parent_index)) {
            self.chunk.parents.truncate(closed.parent_index);
        }
        self.send_if_full()
    }

    #[inline]
    pub fn add_record(&mut self, text: &[u8], line: u64) -> Result<()> {
        let start = self.chunk.text.len() as u32;
        self.chunk.text.extend_from_slice(text);
        let (span, innermost) = (start..self.chunk.text.len() as u32, self.open_parents.last());
        self.chunk.inherited_bytes += innermost.map_or(0, |open_parent| open_parent.inherited_bytes);
        self.chunk.records.push(RecordSpan {
            span,
            line,
            parent_index: innermost.map(|open_parent| open_parent.parent_index),
        });
        self.send_if_full()
    }

    fn send_if_full(&mut self) -> Result<()> {
        let may_gain_fields =
            self.open_parents.iter().any(|open_parent| open_parent.offset.is_some() && !open_parent.has_sent_records);
        let limit_bytes = if may_gain_fields { MAX_BUFFERED_BYTES } else { 2 * CHUNK_BYTES };
        if self.chunk.estimate_memory_bytes() < limit_bytes { Ok(()) } else { self.send_chunk() }
    }

    fn send_chunk(&mut self) -> Result<()> {
        let mut next_chunk = RecordTextChunk::new(self.chunk.decoder.clone());
        next_chunk.text.reserve(CHUNK_BYTES);
        let last_parent_index = self.chunk.records.last().and_then(|record| record.parent_index);
        for (depth, open_parent) in self.open_parents.iter_mut().enumerate() {
            next_chunk.parents.push((self.chunk.parents[open_parent.parent_index].0.clone(), depth.checked_sub(1)));
            open_parent.has_sent_records |= Some(open_parent.parent_index) <= last_parent_index;
            open_parent.parent_index = depth;
        }
        self.builder.push_chunk(self.file, std::mem::replace(&mut self.chunk, next_chunk))
    }

    pub fn finish_file(self) -> Result<()> {
        self.builder.push_chunk(self.file, self.chunk)
    }
}
