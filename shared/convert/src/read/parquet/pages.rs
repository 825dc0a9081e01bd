//! Reads a column chunk's pages, and charges each to a budget before it is decompressed or decoded.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};
use parquet::schema::types::ColumnDescPtr;

use super::error::UnsupportedFile;
use super::page_cost::PageCost;
use super::range_reader::Window;
use super::thrift::{self, ThriftReader};
use crate::limits::memory;

const INDEX_PAGE_TYPE: u64 = 1;
const LZ4_FRAME_MAGIC: &[u8] = b"\x04\x22\x4D\x18";
const BROTLI_BUFFER_BYTES: usize = 32 << 10;

/// The memory budget of one run of rows: the pages that it reads in all columns, and their decoded values.
pub struct MemoryBudget {
    limit_bytes: u64,
    used_bytes: u64,
    row_count: usize,
    /// The bytes of the pages that were first read in this run.
    pub new_page_bytes: u64,
    /// The open pages of each column.
    open_pages: Vec<OpenPages>,
    /// One decompressor is shared by all columns, because each uses about 100 KiB.
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

#[derive(Clone, Copy, Default)]
struct OpenPages {
    dictionary_bytes: u64,
    data_page_bytes: u64,
    data_page_cost: PageCost,
}

#[derive(Clone)]
pub struct SharedBudget(Arc<Mutex<MemoryBudget>>);

impl SharedBudget {
    pub fn new(limit_bytes: u64, column_count: usize) -> Self {
        let open_pages = vec![OpenPages::default(); column_count];
        let budget =
            MemoryBudget { limit_bytes, used_bytes: 0, row_count: 0, new_page_bytes: 0, open_pages, zstd: None };
        Self(Arc::new(Mutex::new(budget)))
    }

    pub fn lock_budget(&self) -> MutexGuard<'_, MemoryBudget> {
        self.0.lock()
    }
}

impl MemoryBudget {
    /// Starts a run of `row_count` rows, with `base_bytes` and the pages that are still open as its first charge.
    pub fn start_run(&mut self, row_count: usize, base_bytes: u64) -> Result<()> {
        let get_bytes = |open: &OpenPages| {
            open.data_page_cost.get_row_bytes(row_count).saturating_add(open.dictionary_bytes + open.data_page_bytes)
        };
        (self.row_count, self.used_bytes, self.new_page_bytes) = (row_count, 0, 0);
        self.charge_bytes(self.open_pages.iter().map(get_bytes).fold(base_bytes, u64::saturating_add))
    }

    fn charge_bytes(&mut self, byte_count: u64) -> Result<()> {
        self.used_bytes = self.used_bytes.saturating_add(byte_count);
        if self.used_bytes > self.limit_bytes {
            return Err(UnsupportedFile::PagesTooLarge { limit_bytes: self.limit_bytes }.into());
        }
        memory::reserve_bytes(self.used_bytes);
        Ok(())
    }
}

pub struct BoundedPageReader {
    pages: SerializedPageReader<Window>,
    window: Window,
    /// The file offset of the next page's header.
    offset: u64,
    codec: Compression,
    column: ColumnDescPtr,
    column_index: usize,
    budget: SharedBudget,
}

/// Returns `true` for the codecs whose pages are passed to `parquet` as uncompressed. `parquet` decompresses gzip and
/// Brotli without a limit, regardless of the size in the page header, and keeps a zstd context for each column.
fn needs_bounded_decompression(codec: Compression) -> bool {
    matches!(codec, Compression::GZIP(_) | Compression::BROTLI(_) | Compression::ZSTD(_))
}

impl BoundedPageReader {
    /// `window` covers the chunk, whose first page is at `offset`.
    pub fn new(
        window: &Window,
        offset: u64,
        chunk: &ColumnChunkMetaData,
        column_index: usize,
        budget: &SharedBudget,
    ) -> Result<Self> {
        let (codec, column) = (chunk.compression(), chunk.column_descr_ptr());
        let chunk = ColumnChunkMetaData::builder(column.clone())
            .set_compression(if needs_bounded_decompression(codec) { Compression::UNCOMPRESSED } else { codec })
            .set_data_page_offset(offset.try_into()?)
            .set_total_compressed_size(chunk.compressed_size())
            .build()?;
        // The row count matters only with a page index.
        let pages = SerializedPageReader::new(Arc::new(window.clone()), &chunk, 0, None)?;
        Ok(Self { pages, window: window.clone(), offset, codec, column, column_index, budget: budget.clone() })
    }

    /// Charges the next page's buffer, and returns its uncompressed size.
    fn charge_buffer(&mut self) -> Result<Option<u64>> {
        while self.offset < self.window.len() {
            let mut header = self.window.get_read(self.offset)?;
            let mut fields = [0; 3];
            ThriftReader::new(&mut header).read_struct(|thrift, id, field_type| match (id, field_type) {
                (1..=3, thrift::I32) => thrift.read_size().map(|value| fields[id as usize - 1] = value),
                _ => thrift.skip_field(field_type),
            })?;
            let [page_type, size, compressed_size] = fields;
            let body_offset = header.get_offset();
            self.offset = body_offset.saturating_add(compressed_size);
            if page_type == INDEX_PAGE_TYPE {
                continue;
            }
            self.budget.lock_budget().charge_bytes(size.max(compressed_size))?;
            if self.codec == Compression::LZ4 {
                // `parquet` falls back to the frame format here, again without a limit.
                let body = self.window.get_bytes(body_offset, compressed_size as usize)?;
                check_lz4_frame(&body, size)?;
            }
            return Ok(Some(size));
        }
        Ok(None)
    }

    fn decompress_page(&self, page: &mut Page, size: usize) -> Result<()> {
        let (buffer, level_length) = match page {
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(()),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        let (levels, compressed) = buffer.split_at_checked(level_length).ok_or_else(build_size_error)?;
        let mut output = Vec::with_capacity(size + 1);
        output.extend_from_slice(levels);
        let read_limit = size.saturating_sub(level_length) as u64 + 1;
        match self.codec {
            _ if size == level_length => 0,
            Compression::GZIP(_) => {
                flate2::bufread::MultiGzDecoder::new(compressed).take(read_limit).read_to_end(&mut output)?
            }
            Compression::BROTLI(_) => {
                brotli::Decompressor::new(compressed, BROTLI_BUFFER_BYTES).take(read_limit).read_to_end(&mut output)?
            }
            _ => {
                let mut cursor = io::Cursor::new(&mut output);
                cursor.set_position(level_length as u64);
                self.budget.lock_budget().zstd.get_or_insert_default().decompress_to_buffer(compressed, &mut cursor)?
            }
        };
        *buffer = Some(Bytes::from(output)).filter(|output| output.len() == size).ok_or_else(build_size_error)?;
        Ok(())
    }
}

fn build_size_error() -> ParquetError {
    ParquetError::General("a page does not have the size that its header states".to_owned())
}

fn check_lz4_frame(body: &[u8], size: u64) -> Result<()> {
    if !body.starts_with(LZ4_FRAME_MAGIC) {
        return Ok(());
    }
    let decoded = io::copy(&mut lz4_flex::frame::FrameDecoder::new(body).take(size + 1), &mut io::sink());
    if decoded.is_ok_and(|length| length > size) { Err(build_size_error()) } else { Ok(()) }
}

/// Fails if a dictionary of byte arrays holds fewer values than it states. The `parquet` crate would panic.
fn check_dictionary(page: &Page, column: &parquet::schema::types::ColumnDescriptor) -> Result<()> {
    let is_checked = page.is_dictionary_page() && column.physical_type() == parquet::basic::Type::BYTE_ARRAY;
    let value_count = if is_checked { page.num_values() } else { 0 };
    let rest = (0..value_count).try_fold(&page.buffer()[..], |rest, _| {
        let (length, rest) = rest.split_first_chunk()?;
        rest.get(u32::from_le_bytes(*length) as usize..)
    });
    rest.map(drop).ok_or_else(|| io::Error::from(io::ErrorKind::UnexpectedEof).into())
}

impl PageReader for BoundedPageReader {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(size) = self.charge_buffer()? else { return Ok(None) };
        let Some(mut page) = self.pages.get_next_page()? else { return Ok(None) };
        if needs_bounded_decompression(self.codec) {
            self.decompress_page(&mut page, size as usize)?;
        }
        let cost = PageCost::new(&page, &self.column)?;
        let (mut budget, page_bytes) = (self.budget.lock_budget(), page.buffer().len() as u64);
        let row_bytes = cost.get_row_bytes(budget.row_count);
        budget.charge_bytes(row_bytes.saturating_add(cost.fixed_bytes))?;
        check_dictionary(&page, &self.column)?;
        budget.new_page_bytes += page_bytes;
        let open = &mut budget.open_pages[self.column_index];
        match page.is_dictionary_page() {
            true => open.dictionary_bytes = page_bytes + cost.fixed_bytes,
            false => (open.data_page_bytes, open.data_page_cost) = (page_bytes + cost.fixed_bytes, cost),
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}

impl Iterator for BoundedPageReader {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
