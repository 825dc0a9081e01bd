//! Converts a batch, which is a few megabytes of input, into one row group on one thread.
//!
//! A reader splits its input into [`RecordChunk`]s, which is the only sequential step. A chunk can be decoded into
//! [`RowGroupBuilder`] repeatedly, so the batch is decoded again when a value changes a column's type or a row is
//! invalid.

mod captures;
mod child_batch;
mod children_hash;
mod chunk;
mod column_builder;
mod control_totals;
mod decode;
mod deletes;
mod element_chunk;
mod fast_path;
mod merge_key;
mod number_bounds;
mod row_group_builder;
mod selection;
mod shadowed_fields;
mod slow_path;
mod summation;
#[cfg(test)]
mod tests;
mod worker;

pub use captures::widen_capture_column;
pub use chunk::{Batch, InputFile, RecordChunk};
pub use control_totals::parse_amount;
pub use row_group_builder::{ColumnIndex, RowGroupBuilder, RowIndex, build_column_limit_error};
pub use worker::{EncodedBatch, Worker};
