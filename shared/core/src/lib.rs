//! The code that the three functions and the CLI share: storage, source versions, receipts and manifests.
//!
//! A [`Project`] holds the validated [`Config`], its two buckets and the [`Clock`]. An [`ObjectVersion`] is one version
//! of one source. An [`AttemptRunner`](attempt::AttemptRunner) runs a task on a source and writes to a
//! [`ReceiptStore`], which [`sweep`] compares with the bucket to find pending sources. [`Error::get_retry_policy`]
//! decides whether a failed event is redelivered, and [`retry`] repeats a request within one invocation.
//!
//! This crate is independent of the host and of the converter, and reads no environment variable.

pub mod attempt;
mod clock;
mod deadline;
pub mod directory;
mod error;
pub mod feeds;
mod function_limits;
pub mod http;
pub mod manifest;
mod project;
pub mod receipts;
pub mod retry;
pub mod routing;
mod secrets;
pub mod snowflake_login;
mod source;
pub mod storage;
pub mod sweep;
#[cfg(test)]
mod tests;
mod token_cache;
mod unique_name;

pub use clock::Clock;
pub use deadline::{Deadline, ExecutionMode};
pub use error::{Error, ErrorKind, Result, RetryPolicy, SharedCause, check_format};
pub use project::Project;
pub use receipts::ReceiptStore;
pub use secrets::{Identity, Secret, Secrets};
pub use snowchute_config::{Cloud, Config, hash_parts};
pub use source::ObjectVersion;
pub use token_cache::TokenCache;
pub use unique_name::generate_unique_suffix;
