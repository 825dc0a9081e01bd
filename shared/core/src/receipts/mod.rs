//! Small create-only objects that record the status of each source version for one destination.
//!
//! Receipts are a cache of the ledger, so that a repeated event, a sweep or `status` need not resume a warehouse. The
//! key is `receipts/v1/<destination>/<name hash>/<version hash>.<state>[.<detail>]`, so most queries need only a
//! listing.

mod listing;
mod receipt;
mod store;

pub use listing::{ReceiptIndex, ReceiptSummary, SourceReceipts, hash_source_name};
pub(crate) use receipt::INVALID_KEY_VERSION_HASH;
pub use receipt::{ANY_VERSION_HASH, FUNCTION_LIMITS, Receipt, ReceiptState, Report};
pub use store::ReceiptStore;
