//! Reads Parquet files and splits their rows into chunks.

mod chunk;
mod error;
mod footer;
mod leaf;
mod page_cost;
mod pages;
mod range_reader;
mod run_reader;
mod schema;
mod staged;
mod thrift;

use std::sync::Arc;

use snowchute_model::{Blob, Error, Result};

use super::batch_builder::BatchBuilder;
use super::header_names::build_header_keys;
use super::logical_type::{self, LogicalType};
use crate::batch::InputFile;
use crate::limits;
use chunk::{FileSchema, ParquetChunk};
use footer::read_footer;
use leaf::{LeafColumn, LeafCursor};
use run_reader::{RowRun, RunReader, compute_target_chunk_bytes};
pub use staged::{StagedParquet, StagedRows};

const TYPICAL_PAGE_BYTES: usize = 1 << 20;

pub fn read_parquet(file: &Arc<InputFile>, blob: &Arc<dyn Blob>, builder: &mut BatchBuilder) -> Result<()> {
    let convert_error = |error| Error::from_diagnostic(&file.name, error::describe_parquet_error(error));
    let metadata = read_footer(blob).map_err(convert_error)?;
    let schema = metadata.file_metadata().schema_descr();
    let logical_types: Vec<_> =
        schema.columns().iter().map(|leaf| schema::resolve_logical_type(leaf, builder.options.encoding)).collect();
    let binary_leaves = (0..logical_types.len()).filter(|&leaf| matches!(logical_types[leaf], LogicalType::Binary(_)));
    logical_type::add_binary_columns_note(
        binary_leaves.map(|leaf| schema.get_column_root(leaf).name()).collect(),
        file,
        builder,
    );
    let (names, columns): (Vec<_>, Vec<_>) = schema::build_column_nodes(schema).into_iter().unzip();
    let mut keys = build_header_keys(&names);
    builder.unify_header_names(&mut keys);

    let mut chunker =
        Chunker { file, builder, file_schema: Arc::new(FileSchema { keys, columns }), preceding_count: 0 };
    chunker.send_chunk(&Arc::default(), Vec::new(), 0, 0)?;
    let mut runs = RunReader::new(blob, &metadata, &logical_types, false);
    while let Some(run) = runs.read_next_run().map_err(convert_error)? {
        chunker.add_run(run)?;
    }
    Ok(())
}

struct Chunker<'c, 'f> {
    file: &'c Arc<InputFile>,
    builder: &'c mut BatchBuilder<'f>,
    file_schema: Arc<FileSchema>,
    preceding_count: u64,
}

impl Chunker<'_, '_> {
    /// Sends the rows of a run as one chunk, or as several if their estimated memory is too large.
    fn add_run(&mut self, RowRun { leaves, row_count: run_row_count, page_bytes }: RowRun) -> Result<()> {
        let mut starts = vec![LeafCursor::default(); leaves.len()];
        let memory_bytes: usize =
            leaves.iter().map(|leaf| leaf.estimate_memory_bytes(LeafCursor::default(), None)).sum();
        // A string value keeps its entire page in memory. Pages of typical size are shared by several runs.
        let pinned_bytes = page_bytes.saturating_sub(leaves.len() * TYPICAL_PAGE_BYTES).max(page_bytes / 8);
        let leaves = Arc::new(leaves);
        if memory_bytes <= 2 * compute_target_chunk_bytes(leaves.len()) {
            return self.send_chunk(&leaves, starts, run_row_count, memory_bytes.max(pinned_bytes));
        }
        let (mut ends, mut row_count, mut memory_bytes) = (starts.clone(), 0, 0);
        for row in 1..=run_row_count {
            let mut row_bytes = 0;
            for (leaf, end) in leaves.iter().zip(&mut ends) {
                let start = *end;
                leaf.skip_rows(end, 1);
                row_bytes += leaf.estimate_memory_bytes(start, Some(*end));
            }
            // The estimate counts each decoded byte twice.
            if row_bytes > 2 * limits::MAX_DECODED_ROW_BYTES {
                let (row_number, limit_mib) =
                    (self.preceding_count + row_count as u64 + 1, limits::MAX_DECODED_ROW_BYTES >> 20);
                let cause = format_args!("row {row_number} decodes to more than the limit of {limit_mib} MiB");
                return Err(Error::from_diagnostic(&self.file.name, cause));
            }
            memory_bytes += row_bytes;
            row_count += 1;
            if memory_bytes >= compute_target_chunk_bytes(leaves.len()) || row == run_row_count {
                let chunk_bytes = if row == run_row_count { memory_bytes.max(pinned_bytes) } else { memory_bytes };
                self.send_chunk(&leaves, std::mem::replace(&mut starts, ends.clone()), row_count, chunk_bytes)?;
                (row_count, memory_bytes) = (0, 0);
            }
        }
        Ok(())
    }

    fn send_chunk(
        &mut self,
        leaves: &Arc<Vec<LeafColumn>>,
        starts: Vec<LeafCursor>,
        row_count: usize,
        memory_bytes: usize,
    ) -> Result<()> {
        let (file_schema, leaves, preceding_count) = (self.file_schema.clone(), leaves.clone(), self.preceding_count);
        self.preceding_count += row_count as u64;
        self.builder.push_chunk(
            self.file,
            ParquetChunk { file_schema, leaves, starts, row_count, preceding_count, memory_bytes },
        )
    }
}
