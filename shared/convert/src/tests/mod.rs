//! Tests of complete conversions. Chunks and batches are a few hundred bytes in tests, so that their boundaries fall
//! at every position.

mod binary;
mod edge_cases;
mod fixed_width;
mod harness;
mod order;
pub mod random;
mod round_trip;
mod split;
mod staged;
mod table;
mod text;
mod workbook;
