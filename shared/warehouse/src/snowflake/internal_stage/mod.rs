//! Loading without a bucket, through a stage that Snowflake stores itself.
//!
//! The converter writes Parquet to the local work directory. Before a plan runs, [`InternalStage`] uploads the files of
//! its `COPY` statements to a new directory of the stage, and afterwards removes that directory. The plan is otherwise
//! unchanged, so the ledger decides what has loaded, as it does with a bucket.

mod destination;
mod grants;
mod journal;
mod provisioning;
mod stage;
mod upload;

pub use stage::InternalStage;
