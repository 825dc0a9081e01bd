//! A destination table in the warehouse: runs its plans, caches its state, and migrates its schema.

mod children;
mod handle;
mod migration;
mod observations;
mod snapshot;
mod state;

pub use children::{create_recorded_tables, start_next_migration, synchronize_child_observations};
pub use handle::Table;
pub use migration::{Refill, start_migration, start_refill_migration};
