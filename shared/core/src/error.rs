//! The error type, its kinds, and the retry policy of each kind.

use std::error::Error as StdError;
use std::fmt::Display;
use std::sync::Arc;

use snowchute_model::{Error as ConversionError, Hint, InvalidRow};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every message is complete without its `source()`, because receipts and log lines store only the message.
///
/// To decide whether to retry, use [`get_retry_policy`](Self::get_retry_policy) instead of matching variants.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The data is invalid, so a retry fails until the data or the config changes.
    #[error("{message}")]
    Refused { message: String, invalid_rows: Vec<InvalidRow>, hints: Vec<Hint> },
    /// An operation failed without losing data, and no other error caused the failure.
    #[error("{0}")]
    Retryable(String),
    /// A service, library or system call returned `cause`. Its kind is [`ErrorKind::Retryable`].
    #[error("{message}")]
    External {
        message: String,
        #[source]
        cause: SharedCause,
    },
    /// The config or the command line is invalid.
    #[error("{0}")]
    Config(String),
    /// The object was deleted or overwritten after its version was read. A new version has its own event.
    #[error("{0} was deleted or overwritten while it was being read")]
    SourceChanged(String),
    /// The deadline expired, or the process is shutting down.
    #[error("stopped before the work was done")]
    Cancelled,
}

/// The cause of an [`Error::External`]. It is shared because one error can fail every load in a batch.
///
/// It dereferences to the cause instead of implementing `Error`, so that `source()` can be downcast.
#[derive(Clone, Debug)]
pub struct SharedCause(Arc<dyn StdError + Send + Sync>);

impl std::ops::Deref for SharedCause {
    type Target = dyn StdError + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

/// The category of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Refused,
    /// A service is unavailable, or lacks a grant or an option.
    Retryable,
    Config,
    SourceChanged,
    Cancelled,
}

/// Whether repeating a failed operation can succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryPolicy {
    /// The result is final for this version of the source, so a function acknowledges the event.
    Never,
    /// A redelivery or a later sweep may succeed.
    Automatic,
    /// A retry can succeed only after the user changes the config. A function does not acknowledge the event.
    Manual,
}

impl Error {
    pub fn new_refusal(message: impl Into<String>) -> Self {
        Self::Refused { message: message.into(), invalid_rows: Vec::new(), hints: Vec::new() }
    }

    /// Wraps `source`. The message is `context`, followed by the messages of `source` and its causes.
    pub fn from_source(context: impl Display, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let source = source.into();
        let message = append_causes(format!("{context}: {source}"), &*source);
        Self::External { message, cause: SharedCause(source.into()) }
    }

    /// Wraps `source`, whose message needs no context.
    pub fn from_error(source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let source = source.into();
        Self::External { message: source.to_string(), cause: SharedCause(source.into()) }
    }

    /// Appends `hint` to the message as a further sentence. The variants with a fixed message are unchanged.
    pub fn with_hint(mut self, hint: impl Display) -> Self {
        match &mut self {
            Self::Refused { message, .. }
            | Self::External { message, .. }
            | Self::Retryable(message)
            | Self::Config(message) => {
                *message = format!("{message}. {hint}");
            }
            Self::SourceChanged(_) | Self::Cancelled => {}
        }
        self
    }

    pub fn get_kind(&self) -> ErrorKind {
        match self {
            Self::Refused { .. } => ErrorKind::Refused,
            Self::Retryable(_) | Self::External { .. } => ErrorKind::Retryable,
            Self::Config(_) => ErrorKind::Config,
            Self::SourceChanged(_) => ErrorKind::SourceChanged,
            Self::Cancelled => ErrorKind::Cancelled,
        }
    }

    pub fn get_retry_policy(&self) -> RetryPolicy {
        match self.get_kind() {
            ErrorKind::Refused | ErrorKind::SourceChanged => RetryPolicy::Never,
            ErrorKind::Retryable | ErrorKind::Cancelled => RetryPolicy::Automatic,
            ErrorKind::Config => RetryPolicy::Manual,
        }
    }
}

/// Appends the message of each cause of `error`, unless `message` already contains it.
fn append_causes(message: String, error: &dyn StdError) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string);
    causes
        .fold(message, |message, cause| if message.contains(&cause) { message } else { format!("{message}: {cause}") })
}

/// Returns an error if the `actual` format version of `object_name` is later than the `supported` one.
pub fn check_format(object_name: &str, actual: u64, supported: u64) -> Result<()> {
    if actual > supported {
        let message = format!("{object_name} has format {actual}, from a later snowchute; upgrade this one");
        return Err(Error::Retryable(message));
    }
    Ok(())
}

impl From<snowchute_config::ConfigError> for Error {
    fn from(error: snowchute_config::ConfigError) -> Self {
        Self::Config(error.to_string())
    }
}

impl From<ConversionError> for Error {
    fn from(error: ConversionError) -> Self {
        let (message, hints) = (error.to_string(), error.get_hints().to_vec());
        match error {
            ConversionError::Invalid(_) => Self::Refused { message, invalid_rows: Vec::new(), hints },
            ConversionError::InvalidRows { rows, .. } => Self::Refused { message, invalid_rows: rows, hints },
            ConversionError::Output(_) | ConversionError::Internal(_) => Self::from_error(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn keeps_source_and_formats_each_cause_once() {
        let inner = Error::from_source("cannot connect", io::Error::from(io::ErrorKind::TimedOut));
        let outer = Error::from_source("cannot read a.csv", inner);
        assert_eq!(outer.to_string(), "cannot read a.csv: cannot connect: timed out");
        let root_cause = outer.source().unwrap().source().unwrap();
        assert_eq!(root_cause.downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::TimedOut);
    }

    #[test]
    fn maps_each_kind_to_its_retry_policy() {
        for (error, expected) in [
            (Error::new_refusal("invalid row"), RetryPolicy::Never),
            (Error::SourceChanged("a.csv".to_owned()), RetryPolicy::Never),
            (Error::Retryable("lock timeout".to_owned()), RetryPolicy::Automatic),
            (Error::from_error(io::Error::other("connection reset")), RetryPolicy::Automatic),
            (Error::Cancelled, RetryPolicy::Automatic),
            (Error::Config("unknown key".to_owned()), RetryPolicy::Manual),
        ] {
            assert_eq!(error.get_retry_policy(), expected, "{error}");
        }
    }

    #[test]
    fn rejects_only_later_formats() {
        assert_eq!([1, 2, 3].map(|actual| check_format("a manifest", actual, 2).is_ok()), [true, true, false]);
    }
}
