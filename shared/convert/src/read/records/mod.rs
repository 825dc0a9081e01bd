//! Record handling shared by JSON and XML. Records are nested in parents, whose scalar fields are copied into each row.

mod chunk;
mod collector;
mod column_lookup;

pub use chunk::{RecordDecoder, RecordError};
pub use collector::RecordCollector;
pub use column_lookup::{ColumnLookup, RAW_COLUMN, VALUE_COLUMN};
