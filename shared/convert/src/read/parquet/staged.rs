//! Reads the Parquet files that a conversion staged, for a warehouse that cannot read Parquet itself.

use std::io;
use std::sync::Arc;

use parquet::file::metadata::ParquetMetaData;
use snowchute_model::Blob;

use super::footer::read_footer;
use super::leaf::{LeafColumn, LeafCursor};
use super::run_reader::RunReader;
use super::schema;
use crate::read::logical_type::LogicalType;
use crate::value::Cell;

pub struct StagedParquet {
    blob: Arc<dyn Blob>,
    metadata: ParquetMetaData,
    logical_types: Vec<LogicalType>,
}

/// Consecutive decoded rows of a staged file.
pub struct StagedRows {
    columns: Vec<(LeafColumn, LeafCursor)>,
    pub row_count: usize,
}

impl StagedParquet {
    pub fn open_blob(mut blob: Arc<dyn Blob>) -> io::Result<Self> {
        if blob.is_small() {
            let mut bytes = vec![0; blob.get_size() as usize];
            blob.read_range(0..blob.get_size())?.read_exact(&mut bytes)?;
            blob = Arc::new(bytes);
        }
        let metadata = read_footer(&blob)?;
        let get_logical_type = |leaf: &Arc<_>| match schema::resolve_logical_type(leaf, None) {
            LogicalType::Text => LogicalType::ValidatedText,
            other => other,
        };
        let logical_types = metadata.file_metadata().schema_descr().columns().iter().map(get_logical_type).collect();
        Ok(Self { blob, metadata, logical_types })
    }

    pub fn iter_column_names(&self) -> impl Iterator<Item = &str> {
        self.metadata.file_metadata().schema_descr().columns().iter().map(|leaf| leaf.name())
    }

    pub fn get_row_count(&self) -> u64 {
        self.metadata.file_metadata().num_rows() as u64
    }

    pub fn iter_rows(&self) -> impl Iterator<Item = io::Result<StagedRows>> {
        let mut runs = RunReader::new(&self.blob, &self.metadata, &self.logical_types, true);
        std::iter::from_fn(move || runs.read_next_run().transpose()).map(|run| {
            Ok(run.map(|run| StagedRows {
                columns: run.leaves.into_iter().map(|leaf| (leaf, LeafCursor::default())).collect(),
                row_count: run.row_count,
            })?)
        })
    }
}

impl StagedRows {
    /// Passes the next `row_count` cells of the column at `index` to `visit_cell`.
    #[inline]
    pub fn read_cells(&mut self, index: usize, row_count: usize, mut visit_cell: impl FnMut(Cell)) -> io::Result<()> {
        let ((leaf, cursor), mut scratch) = (&mut self.columns[index], Vec::new());
        for _ in 0..row_count {
            visit_cell(leaf.read_next_cell(cursor, &mut scratch).map_err(io::Error::other)?);
        }
        Ok(())
    }
}
