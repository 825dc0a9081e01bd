//! Delivery by transaction. Each commit takes the ledger's lock, asserts that the schema and the relevant entries are
//! the ones that it was planned for, and writes the rows and their entries together.

mod batch;
mod delivery;
mod ledger_changes;
mod plan;
mod preconditions;
mod queue;
mod request;

pub use delivery::TransactionDelivery;
pub use queue::CommitQueue;
