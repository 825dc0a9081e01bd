//! Cells and values: their types, their parsers and their text formats.

mod cell;
mod double;
pub(crate) mod fast_decimal;
pub(crate) mod field_number;
pub(crate) mod iso8601;
pub(crate) mod json;
pub mod number;
mod parser;
pub(crate) mod short_date;
mod strftime;
pub mod temporal;
pub(crate) mod timestamp;
pub(crate) mod variant;

pub use cell::{Cell, Value};
pub use number::Number;
pub use parser::{ValueParser, guess_value, is_typed_text, parse_boolean};
pub use timestamp::Timestamp;
