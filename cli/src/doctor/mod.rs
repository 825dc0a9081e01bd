//! Verifies each permission and parameter that a project needs by exercising it.
//!
//! Every object that a check creates contains the run's random name, and is deleted afterwards. `--live` also creates a
//! scratch schema, in which it runs real loads of every column type and into user-defined tables, and verifies the lock
//! and DDL semantics that the commit depends on, including under concurrency.

mod buckets;
mod context;
mod grants;
mod live;
mod pipe_grants;
mod runner;
mod session;
mod snowflake_checker;

pub use context::CheckResult;
pub use runner::{LiveOptions, run_checks};
