//! Reads Avro container files, which consist of a schema followed by blocks of records.

mod chunk;
mod container;
mod decode;
mod schema;

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use snowchute_model::{Diagnostic, Error, Result};

use super::batch_builder::{BatchBuilder, CHUNK_MEMORY_BYTES};
use super::header_names::build_header_keys;
use super::logical_type;
use crate::batch::{InputFile, RecordChunk};
use crate::limits;
use crate::limits::memory;
use chunk::{AvroChunk, FileSchema};
use container::{CODEC_KEY, SCHEMA_KEY, decompress_block, read_array, read_header, read_size};
use decode::{DecodeBuffers, Decoder};
use schema::AvroSchema;

/// A block with a larger estimated memory is split, which requires decoding its records twice.
const MAX_BLOCK_BYTES: usize = 4 * CHUNK_MEMORY_BYTES;

pub fn read_avro(file: &Arc<InputFile>, stream: &mut dyn BufRead, builder: &mut BatchBuilder) -> Result<()> {
    let build_error = |cause: &str| Error::from_diagnostic(&file.name, cause);
    let (metadata, sync_marker) = read_header(stream).map_err(|error| convert_io_error(file, error))?;
    let get_metadata = |key: &str| metadata.get(key.as_bytes()).map(Vec::as_slice);
    let schema_json = get_metadata(SCHEMA_KEY).unwrap_or_default();
    let schema = AvroSchema::parse_json(schema_json, builder.options.encoding).map_err(|cause| build_error(&cause))?;
    builder.add_shared_bytes(schema_json.len());
    logical_type::add_binary_columns_note(schema.binary_fields.iter().map(String::as_str).collect(), file, builder);
    let names: Vec<String> = schema.columns.iter().map(|(name, _)| name.clone()).collect();
    let mut keys = build_header_keys(&names);
    builder.unify_header_names(&mut keys);

    let (expansion_factor, must_measure_records) =
        (schema.estimate_expansion_factor(), schema.can_exceed_expansion_factor());
    let file_schema = Arc::new(FileSchema { schema, keys, expansion_factor, must_measure_records });
    let mut chunker = BlockChunker { file, builder, chunk: AvroChunk::new(file_schema, 0) };
    let codec = String::from_utf8_lossy(get_metadata(CODEC_KEY).unwrap_or(b"null"));
    let map_error = |error| convert_io_error(file, error);
    while !stream.fill_buf().map_err(map_error)?.is_empty() {
        let (record_count, length) = (read_size(stream).map_err(map_error)?, read_size(stream).map_err(map_error)?);
        let mut block = stream.take(length as u64);
        chunker.add_block(&mut decompress_block(&codec, &mut block).map_err(map_error)?, record_count)?;
        // Some writers leave part of a checksum after the deflated bytes.
        io::copy(&mut block, &mut io::sink()).map_err(map_error)?;
        if read_array(stream).map_err(map_error)? != sync_marker {
            return Err(build_error("the file is corrupt: an Avro block does not end with the sync marker"));
        }
    }
    chunker.send_chunk()
}

fn convert_io_error(file: &InputFile, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            Error::from_diagnostic(&file.name, Diagnostic::with_source("the Avro file is corrupt or truncated", error))
        }
        _ => Error::from_source(&file.name, error),
    }
}

/// Merges small blocks into chunks, and splits large blocks.
struct BlockChunker<'b, 'f> {
    file: &'b Arc<InputFile>,
    builder: &'b mut BatchBuilder<'f>,
    chunk: AvroChunk,
}

impl BlockChunker<'_, '_> {
    fn add_block(&mut self, block: &mut dyn Read, mut record_count: usize) -> Result<()> {
        let (file_schema, mut scratch) = (self.chunk.file_schema.clone(), DecodeBuffers::default());
        let (mut bytes, mut requested_bytes) = (Vec::new(), MAX_BLOCK_BYTES / 2);
        loop {
            let read_bytes = block
                .take(requested_bytes as u64)
                .read_to_end(&mut bytes)
                .map_err(|error| convert_io_error(self.file, error))?;
            let is_block_end = read_bytes < requested_bytes;
            let mut decoder = Decoder::new(&file_schema.schema, &bytes);
            while record_count > 0 {
                let rest = decoder.remaining;
                if is_block_end
                    && !file_schema.must_measure_records
                    && file_schema.estimate_memory_bytes(rest.len(), record_count) <= MAX_BLOCK_BYTES
                {
                    return self.append_records(rest, record_count);
                }
                // The record may be incomplete and not malformed, so retry it after reading more bytes.
                let Some(decoded_bytes) = decoder.skip_record(&mut scratch) else {
                    decoder.remaining = rest;
                    break;
                };
                // A schema of only nulls encodes a record in zero bytes, so a block could declare any number of
                // records.
                if decoder.remaining.len() == rest.len()
                    && file_schema.estimate_memory_bytes(0, record_count) > MAX_BLOCK_BYTES
                {
                    break;
                }
                self.chunk.measured_bytes += decoded_bytes;
                self.append_records(&rest[..rest.len() - decoder.remaining.len()], 1)?;
                record_count -= 1;
            }
            let remaining_bytes = decoder.remaining.len();
            if is_block_end && record_count == 0 && remaining_bytes == 0 {
                return Ok(());
            }
            if is_block_end || remaining_bytes > limits::MAX_RECORD_BYTES {
                let record_number = self.chunk.preceding_count + self.chunk.record_count as u64 + 1;
                return Err(Error::from_diagnostic(&self.file.name, chunk::format_decode_error(record_number)));
            }
            bytes.drain(..bytes.len() - remaining_bytes);
            requested_bytes = remaining_bytes.max(MAX_BLOCK_BYTES / 2);
            memory::reserve_bytes((remaining_bytes + requested_bytes) as u64);
        }
    }

    fn append_records(&mut self, records: &[u8], record_count: usize) -> Result<()> {
        self.chunk.bytes.extend_from_slice(records);
        self.chunk.record_count += record_count;
        if self.chunk.estimate_memory_bytes() >= CHUNK_MEMORY_BYTES { self.send_chunk() } else { Ok(()) }
    }

    fn send_chunk(&mut self) -> Result<()> {
        let (file_schema, preceding_count) =
            (self.chunk.file_schema.clone(), self.chunk.preceding_count + self.chunk.record_count as u64);
        let full_chunk = std::mem::replace(&mut self.chunk, AvroChunk::new(file_schema, preceding_count));
        self.builder.push_chunk(self.file, full_chunk)
    }
}
