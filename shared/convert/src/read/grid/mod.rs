//! Detects the layout of a CSV file or a sheet: its titles, header, repeated headers and footer.
//!
//! `header` scores each of the first rows as a header candidate. `body_writer` then forwards the data rows, removes
//! repeated headers and subtotals, and buffers the last rows for `footer`. Both use `profile`, which summarizes the
//! cell kinds in each column.

mod body_writer;
mod cell_kind;
mod chunk;
mod footer;
mod footer_row;
mod header;
mod header_evidence;
mod keywords;
mod profile;
mod repetition;
mod row_buffer;
mod subheader;
mod subtotals;
mod sums;
mod titles;

pub use body_writer::BodyWriter;
pub use cell_kind::{CellKind, classify_cell};
pub use chunk::GridChunk;
pub use header::{HeaderLocation, HeaderSearch};
pub use profile::TableProfile;
