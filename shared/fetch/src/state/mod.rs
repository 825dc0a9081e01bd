//! The state that fetches store in the work bucket: checkpoints, jobs, manifests, cursors and rate limits.

pub mod bucket_lock;
pub mod checkpoint;
pub mod feed_state;
pub mod incremental_state;
pub mod job_store;
pub mod pause;
pub mod shared_permits;
pub mod slot_manifests;
pub mod unfinished_run;
