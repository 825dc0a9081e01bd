//! The crate's error type. The variant determines whether an operation is retried and whether the run continues.

use std::io;

use russh_sftp::client::error::Error as ProtocolError;
use russh_sftp::protocol::StatusCode;
use snowchute_core::Error;

pub type SftpResult<T> = Result<T, SftpError>;

#[derive(Debug)]
pub enum SftpError {
    /// The operation may succeed on a new connection.
    Disconnected(Error),
    /// The file or directory does not exist.
    NotFound,
    /// The file is no longer the version that was listed.
    Changed,
    /// The operation failed for this path. Other paths may succeed.
    Rejected(String),
    /// The run must stop.
    Fatal(Error),
}

impl SftpError {
    pub fn new_fatal(message: impl Into<String>) -> Self {
        Self::Fatal(Error::Retryable(message.into()))
    }

    /// Returns the error for a failed operation on the remote `path`.
    pub fn into_path_error(self, path: &str) -> Error {
        let reason = match self {
            Self::Disconnected(error) | Self::Fatal(error) => return error,
            Self::NotFound => "it does not exist".to_owned(),
            Self::Changed => "it changed while it was being read".to_owned(),
            Self::Rejected(reason) => reason,
        };
        Error::Retryable(format!("cannot read {}: {reason}", path.escape_debug()))
    }
}

impl From<Error> for SftpError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<russh::Error> for SftpError {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { .. } => Self::Fatal(Error::from_source("the SSH handshake failed", error)),
            _ => Self::Disconnected(Error::from_source("the SSH connection failed", error)),
        }
    }
}

impl From<ProtocolError> for SftpError {
    fn from(error: ProtocolError) -> Self {
        match &error {
            ProtocolError::Status(status) => match status.status_code {
                StatusCode::NoSuchFile => return Self::NotFound,
                StatusCode::NoConnection | StatusCode::ConnectionLost => {}
                _ => return Self::Rejected(error.to_string().escape_debug().to_string()),
            },
            ProtocolError::Limited(reason) => return Self::Rejected(reason.clone()),
            _ => {}
        }
        Self::Disconnected(Error::from_source("the SFTP session was interrupted", error))
    }
}

impl From<io::Error> for SftpError {
    fn from(error: io::Error) -> Self {
        error.downcast::<ProtocolError>().unwrap_or_else(ProtocolError::from).into()
    }
}
