//! The status of one source, and its text format.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::time::format_age;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceState {
    Loaded,
    Extracted,
    /// Submitted to Snowpipe, and not yet confirmed.
    Submitted,
    Pending,
    /// Still pending or submitted after a sweep should have completed it.
    Stalled,
    /// Pending, and the last attempt failed.
    Failed,
    Refused,
    Unloaded,
    /// Older than the pipeline's `since`.
    Skipped,
    /// Not in the bucket, and without a receipt.
    Missing,
}

#[derive(Clone, Serialize)]
pub struct SourceStatus {
    pub source: String,
    pub pipeline: String,
    pub destination: String,
    pub state: SourceState,
    /// The time at which the source entered `state`.
    pub time: Option<DateTime<Utc>>,
    /// The number of rows loaded or members extracted.
    pub count: Option<u64>,
    pub rejected: u64,
    pub load_id: Option<String>,
    pub reason: Option<String>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub version_hash: String,
    #[serde(skip)]
    pub(super) count_summary: String,
    #[serde(skip)]
    pub(super) now: DateTime<Utc>,
}

impl fmt::Display for SourceStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { source, destination, count_summary, .. } = self;
        match self.state {
            SourceState::Loaded => write!(f, "loaded {source}: {count_summary} into {destination}"),
            SourceState::Extracted => write!(f, "extracted {source}: {count_summary} to {destination}"),
            SourceState::Submitted => write!(f, "sent {source} to Snowpipe: {count_summary} for {destination}"),
            SourceState::Pending => write!(f, "pending {source}"),
            SourceState::Stalled => write!(f, "stalled {source}"),
            SourceState::Failed => write!(f, "failed {source}"),
            SourceState::Refused => write!(f, "refused {source}"),
            SourceState::Unloaded => write!(f, "unloaded {source} from {destination}"),
            SourceState::Skipped => write!(f, "skipped {source}"),
            SourceState::Missing => write!(f, "missing {source}"),
        }?;
        self.time.map_or(Ok(()), |time| write!(f, " ({})", format_age(time, self.now)))?;
        self.reason.iter().try_for_each(|reason| write!(f, "\n    {reason}"))?;
        self.notes.iter().try_for_each(|note| write!(f, "\n    note: {note}"))
    }
}
