//! The errors of a conversion.

use std::error::Error as StdError;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::excerpt::format_excerpt;
use crate::hint::{Diagnostic, Hint};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The failure of a conversion or an extraction. Every message is complete without its `source()`.
#[derive(Debug)]
pub enum Error {
    /// The input cannot be loaded with these options. The message names the cause and the fix.
    Invalid(Diagnostic),
    /// More rows are invalid than `max_rejected` allows. `rows` holds the first of them.
    InvalidRows { rows: Vec<InvalidRow>, max_rejected: u64 },
    /// The Parquet could not be written. The input did not cause the error.
    Output(io::Error),
    /// The converter panicked while it read the named file. The input may be valid.
    Internal(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Invalid(diagnostic) => f.write_str(&diagnostic.message),
            Self::InvalidRows { rows, max_rejected } => f.write_str(&describe_invalid_rows(rows, *max_rejected)),
            Self::Output(error) => write!(f, "cannot write the staged Parquet: {error}"),
            Self::Internal(name) => {
                write!(f, "{name}: snowchute panicked while reading it, which is a bug in snowchute; please report it")
            }
        }
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self {
            Self::Invalid(diagnostic) => Some(diagnostic.source.as_deref()?),
            Self::Output(error) => Some(error),
            Self::InvalidRows { .. } | Self::Internal(_) => None,
        }
    }
}

impl Error {
    /// Creates an [`Error::Invalid`] for the file or archive member called `name`.
    pub fn from_diagnostic(name: &str, cause: impl Into<Diagnostic>) -> Self {
        Self::Invalid(cause.into().add_prefix(name))
    }

    /// Creates an [`Error::Invalid`] for line `line` of the file called `name`.
    pub fn from_line_diagnostic(name: &str, line: u64, cause: impl Into<Diagnostic>) -> Self {
        Self::from_diagnostic(&format!("{name}, line {line}"), cause)
    }

    /// Creates an [`Error::Invalid`] for the file called `name`, with the message of `source`.
    pub fn from_source(name: &str, source: impl StdError + Send + Sync + 'static) -> Self {
        Self::from_diagnostic(name, Diagnostic::with_source(source.to_string(), source))
    }

    /// Prefixes the message with the file's `name`, and retains the hints and the source.
    pub fn add_file_name(self, name: &str) -> Self {
        match self {
            Self::Internal(_) => self,
            Self::Invalid(diagnostic) => Self::from_diagnostic(name, diagnostic),
            _ => Self::from_diagnostic(
                name,
                Diagnostic { hints: self.get_hints().to_vec(), ..Diagnostic::with_source(self.to_string(), self) },
            ),
        }
    }

    /// Returns the option changes that may resolve the error, or its first invalid row.
    pub fn get_hints(&self) -> &[Hint] {
        match self {
            Self::Invalid(diagnostic) => &diagnostic.hints,
            Self::InvalidRows { rows, .. } => rows.first().map_or(&[], |row| &row.hints),
            Self::Output(_) | Self::Internal(_) => &[],
        }
    }
}

/// A row that cannot be loaded with the current options.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InvalidRow {
    /// The file, followed by the member if it is an archive.
    pub file: String,
    /// The line that the row starts on, or its position in a format that has no lines.
    pub line: u64,
    pub column: Option<String>,
    #[serde(serialize_with = "crate::row_data::serialize_unmarked")]
    pub reason: String,
    pub raw: String,
    /// The options that may make the row load. They are not stored.
    #[serde(skip)]
    pub hints: Vec<Hint>,
}

impl fmt::Display for InvalidRow {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)?;
        if let Some(column) = &self.column {
            write!(f, ", column {column}")?;
        }
        write!(f, ": {}", self.reason)?;
        if self.raw.is_empty() { Ok(()) } else { write!(f, "; the row is {}", format_excerpt(self.raw.as_bytes())) }
    }
}

fn describe_invalid_rows(rows: &[InvalidRow], max_rejected: u64) -> String {
    let first = rows.first().map(InvalidRow::to_string).unwrap_or_default();
    match (max_rejected, rows.len()) {
        (0, 1) => format!("{first}. Set `max_rejected` to load the valid rows and store the invalid one separately"),
        (0, row_count) => {
            format!("{first}. At least {row_count} rows are invalid; set `max_rejected` to load the others")
        }
        _ => format!("{first}. More rows are invalid than the {max_rejected} that `max_rejected` allows"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_source_when_file_name_is_added() {
        let error = Error::from_source("a.csv", io::Error::other("connection reset")).add_file_name("b.zip");
        assert_eq!(error.to_string(), "b.zip: a.csv: connection reset");
        assert!(error.source().is_some_and(|source| source.is::<io::Error>()));
    }
}
