//! Writes Parquet that Snowflake can read: version 1 pages, plain or dictionary encoded, in Zstandard or Snappy.
//!
//! Values are parsed straight into their page's bytes, so only page headers and the footer go through `parquet`.

mod compression;
mod dictionary;
mod file;
mod levels;
mod pages;
mod staged;
mod values;

pub use pages::{ColumnChunk, Encoder};
pub use staged::{REJECT_COLUMNS, StagedWriter};
pub use values::Values;
