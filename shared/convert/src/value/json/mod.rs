//! Validates JSON values and converts them to cells, for the JSON reader and for columns of type JSON.

mod key_cache;
mod parser;

pub use key_cache::{JsonCursor, NodeId, is_same_bytes};
pub use parser::{CellParser, InvalidJson, format_depth_error, parse_key, validate_json};
