//! Decodes a Parquet file in runs of a few thousand consecutive rows, regardless of the size of its row groups.

use std::ops::Range;
use std::sync::Arc;

use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use snowchute_model::Blob;
use snowchute_model::sniff::PARQUET_MAGIC;

use super::error::UnsupportedFile;
use super::leaf::LeafColumn;
use super::pages::{BoundedPageReader, SharedBudget};
use super::range_reader::{RangeReader, Window, get_window_bytes};
use crate::limits;
use crate::read::batch_builder::{CHUNK_BYTES, CHUNK_MEMORY_BYTES};
use crate::read::logical_type::LogicalType;

/// The increase in chunk size for each leaf column, which amortizes the per-leaf overhead of a chunk.
const CHUNK_BYTES_PER_LEAF: usize = CHUNK_BYTES / 256;

/// Each open column has its own decoder, so a small row group with more leaves than this is read one column at a time.
const WIDE_TABLE_LEAF_COUNT: usize = 100;
/// The decoded size below which a row group counts as small.
const SMALL_GROUP_BYTES: f64 = (48 * CHUNK_MEMORY_BYTES) as f64;
/// The estimated memory of a cell, excluding its text.
const CELL_BYTES: f64 = 24.0;
/// A staged row group has a bounded number of values, and any further cells are nulls.
const STAGED_CELL_BYTES: f64 = 4.0;
/// A run that exceeds its budget is retried with its row count divided by this.
const RETRY_DIVISOR: usize = 16;

pub fn compute_target_chunk_bytes(leaf_count: usize) -> usize {
    CHUNK_MEMORY_BYTES + leaf_count * CHUNK_BYTES_PER_LEAF
}

/// Consecutive decoded rows of one row group.
pub struct RowRun {
    pub leaves: Vec<LeafColumn>,
    pub row_count: usize,
    /// The size of the pages that were first read for this run, which its values keep in memory.
    pub page_bytes: usize,
}

pub struct RunReader<'a> {
    groups: std::slice::Iter<'a, RowGroupMetaData>,
    logical_types: &'a [LogicalType],
    range_reader: RangeReader<'a>,
    current_group: Option<OpenRowGroup<'a>>,
    is_staged: bool,
    limit_bytes: u64,
}

struct OpenRowGroup<'a> {
    group: &'a RowGroupMetaData,
    /// Each column's window, and its reader between the first and the last run.
    columns: Vec<(Window, Option<ColumnReader>)>,
    budget: SharedBudget,
    window_bytes: u64,
    next_row: usize,
    rows_per_run: usize,
}

impl<'a> RunReader<'a> {
    pub fn new(
        blob: &'a Arc<dyn Blob>,
        metadata: &'a ParquetMetaData,
        logical_types: &'a [LogicalType],
        is_staged: bool,
    ) -> Self {
        // A staged row group is one batch, which the reader of its source has already bounded.
        let limit_bytes = if is_staged { u64::MAX } else { limits::get_decoded_limit(blob.get_size()) };
        let (groups, range_reader) = (metadata.row_groups().iter(), RangeReader::new(blob));
        Self { groups, logical_types, range_reader, current_group: None, is_staged, limit_bytes }
    }

    pub fn read_next_run(&mut self) -> Result<Option<RowRun>> {
        let mut current_group = match self.current_group.take() {
            Some(current_group) => current_group,
            None => match self.groups.find(|group| group.num_rows() > 0 && !self.logical_types.is_empty()) {
                Some(group) => self.open_group(group, estimate_rows_per_run(group, self.is_staged))?,
                None => return Ok(None),
            },
        };
        let first_row = current_group.next_row;
        loop {
            // After a retry, the rows before `first_row` are decoded again and dropped.
            let is_replay = current_group.next_row < first_row;
            let end_row = if is_replay { first_row } else { current_group.group.num_rows() as usize };
            let row_count = current_group.rows_per_run.min(end_row - current_group.next_row);
            match current_group.read_run(row_count, self.logical_types) {
                Ok(_) if is_replay => {}
                Ok(run) => {
                    self.current_group = Some(current_group).filter(|current_group| current_group.next_row < end_row);
                    return Ok(Some(run));
                }
                // The footer provides only the average row size of a row group, and these rows are larger.
                Err(error)
                    if row_count > 1
                        && matches!(
                            UnsupportedFile::from_parquet_error(&error),
                            Some(UnsupportedFile::PagesTooLarge { .. })
                        ) =>
                {
                    let group = current_group.group;
                    drop(current_group);
                    current_group = self.open_group(group, row_count.div_ceil(RETRY_DIVISOR))?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn open_group(&mut self, group: &'a RowGroupMetaData, rows_per_run: usize) -> Result<OpenRowGroup<'a>> {
        let ranges = group.columns().iter().map(get_byte_range).collect::<Result<Vec<_>>>()?;
        let (budget, window_bytes) = (SharedBudget::new(self.limit_bytes, ranges.len()), get_window_bytes(&ranges));
        budget.lock_budget().start_run(0, window_bytes)?;
        let columns = self.range_reader.open_windows(&ranges)?.into_iter().map(|window| (window, None)).collect();
        Ok(OpenRowGroup { group, columns, budget, window_bytes, next_row: 0, rows_per_run })
    }
}

impl OpenRowGroup<'_> {
    fn read_run(&mut self, row_count: usize, logical_types: &[LogicalType]) -> Result<RowRun> {
        self.budget.lock_budget().start_run(row_count, self.window_bytes)?;
        self.next_row += row_count;
        let mut leaves = Vec::with_capacity(logical_types.len());
        for (index, ((window, cached_reader), chunk)) in self.columns.iter_mut().zip(self.group.columns()).enumerate() {
            let mut reader = match cached_reader.take() {
                Some(reader) => reader,
                None => {
                    let pages =
                        BoundedPageReader::new(window, get_byte_range(chunk)?.start, chunk, index, &self.budget)?;
                    get_column_reader(chunk.column_descr_ptr(), Box::new(pages))
                }
            };
            leaves.push(LeafColumn::read_rows(&mut reader, chunk.column_descr(), logical_types[index], row_count)?);
            *cached_reader = (self.next_row < self.group.num_rows() as usize).then_some(reader);
        }
        Ok(RowRun { leaves, row_count, page_bytes: self.budget.lock_budget().new_page_bytes as usize })
    }
}

fn get_byte_range(chunk: &ColumnChunkMetaData) -> Result<Range<u64>> {
    // Some writers store a `dictionary_page_offset` of 0 for a chunk that has no dictionary.
    let dictionary_offset = chunk.dictionary_page_offset().filter(|&offset| offset >= PARQUET_MAGIC.len() as i64);
    let start = u64::try_from(dictionary_offset.unwrap_or(chunk.data_page_offset()))?;
    Ok(start..start + u64::try_from(chunk.compressed_size())?)
}

/// Estimates the rows per run from the sizes in the footer, which do not reflect dictionary expansion.
fn estimate_rows_per_run(group: &RowGroupMetaData, is_staged: bool) -> usize {
    let (row_count, chunks) = (group.num_rows() as f64, group.columns());
    let cell_count: f64 = chunks.iter().map(|chunk| (chunk.num_values() as f64).max(row_count)).sum();
    let byte_count: f64 = chunks.iter().map(|chunk| chunk.uncompressed_size().max(0) as f64 * 2.0).sum();
    match cell_count * if is_staged { STAGED_CELL_BYTES } else { CELL_BYTES } + byte_count {
        ..SMALL_GROUP_BYTES if chunks.len() > WIDE_TABLE_LEAF_COUNT => usize::MAX,
        _ => ((compute_target_chunk_bytes(chunks.len()) as f64 * row_count / (cell_count * CELL_BYTES + byte_count))
            as usize)
            .max(1),
    }
}
