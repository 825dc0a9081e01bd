//! `reconcile`: makes the ledger consistent with the table, and the receipts consistent with the ledger.

mod absence;
mod children;
mod inspection;
mod observations;
mod receipts;
mod recovery;
mod repair;
mod report;

pub use repair::reconcile_table;
pub use report::{ReconcileOptions, ReconcileReport};
