//! The interface of Snowpipe.

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::error::Result;

/// The age up to which a pipe's history is free of rate limits. Snowflake retains those events for 10 minutes.
pub const RECENT_HISTORY_WINDOW: TimeDelta = TimeDelta::minutes(9);

/// Snowpipe's REST API, which needs no running warehouse. `pipe` has the form `DATABASE.SCHEMA.PIPE`.
#[async_trait]
pub trait PipeApi: Send + Sync {
    /// Queues files by their `paths` relative to the pipe's prefix. A pipe ignores a path that it has received in the
    /// last 14 days, so the call is safe to repeat.
    async fn submit_files(&self, pipe: &str, paths: &[String]) -> Result<()>;

    /// Returns the path and status of each file that `pipe` has processed since `since`, and possibly of earlier files.
    /// If `since` is older than [`RECENT_HISTORY_WINDOW`], uses a rate-limited scan, which fails with
    /// [`LockTimeout`](crate::WarehouseError::LockTimeout) when throttled.
    async fn fetch_history(&self, pipe: &str, since: DateTime<Utc>) -> Result<Vec<(String, IngestStatus)>>;
}

/// The status of one file in a pipe. The variant names are stored in the work bucket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IngestStatus {
    InProgress,
    Loaded,
    Failed(String),
}
