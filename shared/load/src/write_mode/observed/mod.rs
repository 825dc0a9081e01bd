//! The modes that retain *observations*: `scd2`, and `merge` with `delete_when` or `snapshot`.
//!
//! Every valid row that is loaded is an observation of its key, and is stored in an internal table until its source is
//! unloaded. The table's rows are a function of the observations. They therefore cannot depend on the order in which
//! sources arrive: a commit adds and removes observations, recomputes the keys that these affect, and applies the
//! difference to the table.
//!
//! [`latest_rows`] and [`history`] are the two functions. [`snapshot_order`] ranks snapshots for both, and
//! [`table_update`] applies their result.

mod history;
mod latest_rows;
mod layout;
mod snapshot_keys;
mod snapshot_order;
mod strategy;
mod table_update;
mod update_plan;

pub(super) use strategy::Observed;
pub use update_plan::{ObservationChange, plan_table_update};
