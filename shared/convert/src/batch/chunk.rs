//! The interface between the readers and the workers: chunks of records, grouped into batches.

use std::sync::Arc;

use parking_lot::Mutex;
use snowchute_model::Result;

use super::control_totals::ControlTotals;
use super::row_group_builder::RowGroupBuilder;

/// Consecutive records of one file.
pub trait RecordChunk: Send {
    /// Returns the approximate size of the chunk plus the size of its cells once they are encoded.
    fn estimate_memory_bytes(&self) -> usize;

    /// Calls [`RowGroupBuilder::start_row`] once for each record, in order, and pushes the cells of each row that it
    /// returns. Every call must push the same cells.
    fn decode_into(&self, rows: &mut RowGroupBuilder) -> Result<()>;

    /// Returns the line number and the text of each of `records`, which are ascending indices into this chunk.
    fn describe_records(&self, records: &[u32]) -> Vec<(u64, String)>;
}

/// A file, or a member of an archive.
#[derive(Clone, Debug)]
pub struct InputFile {
    /// The file's name in messages.
    pub name: String,
    pub source: Arc<str>,
    pub captures: Vec<(String, String)>,
    /// The totals of the batches that are decoded so far, if the options have a trailer.
    pub control_totals: Arc<Mutex<ControlTotals>>,
}

pub type Batch = Vec<(Arc<InputFile>, Box<dyn RecordChunk>)>;
