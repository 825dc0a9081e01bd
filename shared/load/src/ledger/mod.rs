//! The ledger: a table with one row for each load, and one *lock row* that also stores the table's schema.
//!
//! Every transaction first updates the lock row, which serialises the commits and assigns each a number.

mod entry;
mod filter;
mod lock_row;
mod row_format;
mod snapshot_guard;
mod statements;

pub use entry::{LedgerEntry, LedgerEntryKind};
pub use filter::LedgerFilter;
pub use lock_row::LockRow;
pub use row_format::{LEDGER_FORMAT_VERSION, decode_entries};
pub use snapshot_guard::SnapshotGuard;
pub use statements::Ledger;
