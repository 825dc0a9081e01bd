//! Operations on loads that are already recorded: `unload`, `reconcile`, `retention` and `freshness`.
//!
//! A reload is not among them: it is a load with a different [`LoadOperation`](crate::LoadOperation).

mod freshness;
mod mirror;
mod readers;
mod reconcile;
mod retention;
mod selection;
mod unload;

pub use freshness::{FreshnessCheck, check_freshness};
pub use reconcile::{ReconcileOptions, ReconcileReport, reconcile_table};
pub use retention::apply_retention;
pub use selection::select_loads;
pub use unload::unload_loads;
