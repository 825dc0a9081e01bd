//! The errors of a warehouse request, classified by what the caller can do about them.

use std::fmt;
use std::sync::Arc;

use snowchute_core::Error;

use crate::statement::AssertionKind;

pub type Result<T, E = WarehouseError> = std::result::Result<T, E>;

/// After any variant except `Unavailable`, the request's transaction has been rolled back.
#[derive(Clone, Debug, thiserror::Error)]
pub enum WarehouseError {
    #[error("the transaction was rolled back, because {}", .0.describe_failure())]
    Assertion(AssertionKind),
    /// An object does not exist, or the role has no access to it.
    #[error(transparent)]
    NotFound(ErrorDetail),
    /// A statement failed because of a value in the data.
    #[error(transparent)]
    Data(ErrorDetail),
    /// A statement failed for another reason, such as a missing grant.
    #[error(transparent)]
    Statement(ErrorDetail),
    /// The wait for a lock timed out, or the request was throttled.
    #[error(transparent)]
    LockTimeout(ErrorDetail),
    /// The warehouse is unreachable or unusable, whichever source is being loaded. The plan may or may not have run.
    #[error(transparent)]
    Unavailable(ErrorDetail),
}

/// The result is retryable. Its `source()` is the `WarehouseError`, from which a caller can read the variant.
impl From<WarehouseError> for Error {
    fn from(error: WarehouseError) -> Self {
        Self::from_error(error)
    }
}

/// The message of a [`WarehouseError`], and the error that caused it, if any.
#[derive(Clone, Debug)]
pub struct ErrorDetail {
    message: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl ErrorDetail {
    /// Uses `message` as it is, so it must already describe `source`.
    pub fn with_source(message: String, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { message, source: Some(Arc::new(source)) }
    }

    /// Uses the message of `source`.
    pub fn from_error(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::with_source(source.to_string(), source)
    }

    /// Builds the message from `context`, `source` and its nested causes.
    pub fn from_source(context: impl fmt::Display, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::from_error(Error::from_source(context, source))
    }
}

impl From<String> for ErrorDetail {
    fn from(message: String) -> Self {
        Self { message, source: None }
    }
}

impl From<&str> for ErrorDetail {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl fmt::Display for ErrorDetail {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ErrorDetail {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    #[test]
    fn keeps_variant_and_cause_in_core_error() {
        let cause = io::Error::new(io::ErrorKind::TimedOut, "no response");
        let error = Error::from(WarehouseError::LockTimeout(ErrorDetail::from_source("cannot lock", cause)));
        let chain = || std::iter::successors(error.source(), |&error| error.source());

        assert_eq!(error.to_string(), "cannot lock: no response");
        assert!(chain().any(|error| matches!(error.downcast_ref(), Some(WarehouseError::LockTimeout(_)))));
        assert!(chain().any(|error| error.is::<io::Error>()));
    }
}
