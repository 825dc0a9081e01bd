//! The errors of the Parquet reader.

use parquet::errors::ParquetError;
use snowchute_model::Diagnostic;

use crate::limits;

/// The reason why a well-formed file is refused. It propagates through `parquet` as an external error.
#[derive(Debug, thiserror::Error)]
pub enum UnsupportedFile {
    #[error("the Parquet file is encrypted; write it without Parquet's modular encryption")]
    Encrypted,
    #[error("the Parquet schema is nested deeper than the limit of {}", limits::MAX_NESTING_DEPTH)]
    SchemaTooDeep,
    #[error(
        "the decoded Parquet footer exceeds the limit of {} MiB; write the file with fewer row groups or columns",
        limit_bytes >> 20
    )]
    FooterTooLarge { limit_bytes: u64 },
    #[error(
        "the decoded Parquet pages of one row exceed the limit of {} MiB; write the file with smaller pages and \
         dictionaries, or shorter lists",
        limit_bytes >> 20
    )]
    PagesTooLarge { limit_bytes: u64 },
}

impl UnsupportedFile {
    pub fn from_parquet_error(error: &ParquetError) -> Option<&Self> {
        if let ParquetError::External(cause) = error { cause.downcast_ref() } else { None }
    }
}

impl From<UnsupportedFile> for ParquetError {
    fn from(reason: UnsupportedFile) -> Self {
        Self::External(Box::new(reason))
    }
}

pub fn describe_parquet_error(error: ParquetError) -> Diagnostic {
    let message = match UnsupportedFile::from_parquet_error(&error) {
        Some(reason) => reason.to_string(),
        None => format!("the Parquet cannot be read, and may be corrupt or truncated: {error}"),
    };
    Diagnostic::with_source(message, error)
}
