//! The embedded warehouse: one SQLite file, which any number of processes may share.

mod aggregates;
mod bindings;
mod collation;
mod connection;
mod copy;
mod dialect;
mod driver;
mod execute;
mod preview;
mod results;

pub use dialect::DIALECT;
pub use driver::Sqlite;
pub use preview::preview_staged_rows;
