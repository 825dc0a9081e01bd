//! Schema migrations. DDL cannot hold the lock, so a migration is recorded first, and any process can then finish it.
//!
//! Snowflake can only increase a string's length or change a number's precision in place. Any other widened column is
//! copied to a new column, which is then renamed. The original is dropped in the same statement as a *fence*: an empty
//! column that is unique to this migration. If a delayed process runs that statement again, the fence no longer exists,
//! so the statement fails instead of dropping the renamed copy.

mod finish;
mod refill;
mod start;
mod widening;

pub(super) use finish::{drop_stale_columns, finish_migration};
pub use refill::Refill;
pub use start::{start_migration, start_refill_migration};
