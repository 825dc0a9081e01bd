//! Routes the sources of a pipeline whose `table` has placeholders to their tables.
//!
//! A route is a value for each placeholder. Uploaders choose those values, so a route must claim its tables before it
//! loads them: `admission` has the rules, and `claim_log` stores the claims. The [`Router`] then binds the pipeline to
//! the route, and an ordinary [`PipelineLoader`](crate::PipelineLoader) loads that table.
//!
//! If the source's path has all the values, it has one table. Otherwise the router reads its members or sheets once,
//! and writes a `routed` receipt for each of its tables.

mod admission;
mod events;
mod inventory;
mod pending;
mod route_table;
mod router;

pub use admission::list_claimed_pipelines;
pub use inventory::{PipelineInventory, TableInventory};
pub use pending::RoutingMode;
pub use router::{Router, open_router_receipts};
