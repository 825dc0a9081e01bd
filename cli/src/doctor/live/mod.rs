//! The checks of `--live`, which run real loads and transactions in a scratch schema.

mod concurrency_checks;
mod load_checks;
mod scratch_schema;
mod suite;
mod table_checks;
mod transaction_checks;
mod type_checks;

pub use suite::run_live_checks;
