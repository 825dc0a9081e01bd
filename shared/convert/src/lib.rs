//! Converts files to typed Parquet. The crate is synchronous and streaming, and does not use the network.
//!
//! [`convert_inputs`] is the entry point. A reader for each format (`read`) splits the input into chunks, worker
//! threads encode batches of chunks as row groups (`batch`), and the row groups are written in order (`pass`, `write`).
//!
//! Types are inferred from the first batch and checked against every value (`schema`). If a later value contradicts
//! them, the rest of the input is read only for inference, and a second pass writes all of it with the final types. If
//! that happens near the start, the first pass is restarted instead, at most once, since its types are then probably
//! final.

mod batch;
mod conversion;
pub mod limits;
mod local_file;
mod panics;
mod pass;
mod pass_result;
mod read;
mod schema;
mod summary;
#[cfg(test)]
mod tests;
mod transform;
pub mod unpack;
pub mod value;
mod write;

pub use conversion::convert_inputs;
pub use local_file::LocalFile;
pub use read::{StagedParquet, StagedRows, scan_captures};
pub use schema::PathCheck;
pub use summary::{ConversionSummary, ConvertedColumn};
pub use write::REJECT_COLUMNS;
