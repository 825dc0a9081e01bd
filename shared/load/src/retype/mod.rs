//! Changes a column between text and another type when `columns` declares that.
//!
//! No SQL cast is exact here. A number has lost its original formatting, which text must preserve, and only the
//! converter can parse text with the pipeline's formats. The new values are therefore staged, and the migration joins
//! them to the table.

mod from_text;
mod retyper;
mod staged_values;
mod to_text;

pub use retyper::Retyper;
