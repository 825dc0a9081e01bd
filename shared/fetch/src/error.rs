//! The crate's error type. The variant determines whether the request is retried and whether the run continues.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use snowchute_core::Error;

/// The upper limit on a server-requested delay.
pub const MAX_RETRY_AFTER: Duration = Duration::from_secs(86_400);

pub type FetchResult<T> = Result<T, FetchError>;

/// A failed request or run. Secrets are redacted from every message. A variant that holds an [`Error`] keeps its
/// `source()` when it is converted to one.
#[derive(Clone, Debug)]
pub enum FetchError {
    /// The request may succeed if it is retried.
    Transient(Error),
    /// The server is rate limiting the client. `delay` is the delay that it requested, if any.
    Throttled { reason: String, delay: Option<Duration> },
    /// The server rejected this request with a status that is not retryable. Other requests may succeed.
    Rejected { status: StatusCode, reason: String },
    /// This request failed permanently for another reason. Other requests may succeed.
    Failed(Error),
    /// The first page has no value at `records`, and no earlier response of this pipeline had one.
    MissingRecords(String),
    /// No request may be sent until the given time, so the run is paused.
    RateLimited(RetryAfter),
    /// The run must stop, including its other requests.
    Fatal(Error),
}

/// A delay that the server requested. It is stored in `hold.json`, so that later invocations apply it too.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetryAfter {
    pub until: DateTime<Utc>,
    pub reason: String,
}

impl FetchError {
    pub fn new_failure(message: impl Into<String>) -> Self {
        Self::Failed(Error::Retryable(message.into()))
    }

    pub fn new_transient(message: impl Into<String>) -> Self {
        Self::Transient(Error::Retryable(message.into()))
    }

    /// Converts a transport error. The URL is removed from the message, because it may contain secrets.
    pub fn from_transport_error(context: impl fmt::Display, cause: reqwest::Error) -> Self {
        let is_invalid_request = cause.is_builder();
        let error = Error::from_source(context, cause.without_url());
        if is_invalid_request { Self::Failed(error) } else { Self::Transient(error) }
    }

    /// Prefixes the message of a permanent error with `subject`.
    pub fn with_subject(self, subject: &str) -> Self {
        match self {
            Self::Failed(error) => Self::Failed(Error::from_source(subject, error)),
            Self::Rejected { status, reason } => Self::Rejected { status, reason: format!("{subject}: {reason}") },
            Self::MissingRecords(reason) => Self::MissingRecords(format!("{subject}: {reason}")),
            other => other,
        }
    }
}

impl From<Error> for FetchError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<FetchError> for Error {
    fn from(fetch_error: FetchError) -> Self {
        match fetch_error {
            FetchError::Transient(error) | FetchError::Failed(error) | FetchError::Fatal(error) => error,
            FetchError::Throttled { reason, .. }
            | FetchError::Rejected { reason, .. }
            | FetchError::MissingRecords(reason) => Self::Retryable(reason),
            FetchError::RateLimited(retry_after) => Self::Retryable(retry_after.to_string()),
        }
    }
}

impl fmt::Display for RetryAfter {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "no request will be made until {}, because {}", self.until.format("%FT%TZ"), self.reason)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    #[test]
    fn keeps_source_when_a_subject_is_added() {
        let failure = FetchError::Failed(Error::from_source("cannot read", io::Error::other("reset")));
        let error = Error::from(failure.with_subject("page 2"));
        assert_eq!(error.to_string(), "page 2: cannot read: reset");
        assert!(std::iter::successors(error.source(), |&cause| cause.source()).any(|cause| cause.is::<io::Error>()));
    }
}
