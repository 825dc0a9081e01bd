//! The rows and values that a query returns.

use std::str::FromStr;

use chrono::{DateTime, Utc};

use crate::error::{ErrorDetail, Result, WarehouseError};

/// Consecutive rows of a query result. An empty result has one page with no rows.
#[derive(Clone, Debug, Default)]
pub struct ResultPage {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Datum>>,
}

/// One value of a query result. Numbers keep every digit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Datum {
    Null,
    Boolean(bool),
    /// A number in JSON syntax.
    Number(String),
    /// A string, or a date or time in ISO 8601 format.
    Text(String),
    Json(String),
}

impl Datum {
    /// Returns the value's text. Null is the empty string.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Null => "",
            Self::Boolean(true) => "true",
            Self::Boolean(false) => "false",
            Self::Number(text) | Self::Text(text) | Self::Json(text) => text,
        }
    }

    /// Fails if the value is null or is not a non-negative integer.
    pub fn parse_u64(&self) -> Result<u64> {
        self.parse_value("a count")
    }

    /// Fails if the value is null or is not a timestamp with a UTC offset.
    pub fn parse_timestamp(&self) -> Result<DateTime<Utc>> {
        self.parse_value("a timestamp")
    }

    fn parse_value<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(&self, expected: &str) -> Result<T> {
        self.as_str().parse().map_err(|error| {
            let context = format_args!("the warehouse returned {self:?} instead of {expected}");
            WarehouseError::Unavailable(ErrorDetail::from_source(context, error))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejects_invalid_counts_and_timestamps() {
        assert_eq!(Datum::Number("7".to_owned()).parse_u64().unwrap(), 7);
        assert_eq!(Datum::Text("1970-01-01T01:00:05+01:00".to_owned()).parse_timestamp().unwrap().timestamp(), 5);
        for datum in [Datum::Null, Datum::Number("-1".to_owned()), Datum::Text("2024-03-21".to_owned())] {
            assert!(datum.parse_u64().is_err() && datum.parse_timestamp().is_err(), "{datum:?}");
        }
    }
}
