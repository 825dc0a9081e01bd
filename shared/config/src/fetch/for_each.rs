//! The values of `for_each`, each of which produces a request.

use std::collections::BTreeMap;
use std::str::FromStr;

use chrono::DateTime;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::pagination::Paging;
use super::request_value::ScalarString;
use super::template::{self, Variable};
use super::value_range::{MAX_VALUE_COUNT, ValueRange};

/// A list, a range of numbers or dates, or the records of another request.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum ForEachValues {
    List(Vec<ScalarString>),
    Range(ValueRange),
    Request(Box<ValueRequest>),
}

/// A listing: a GET request whose records provide the values. If its host is that of `fetch.url`, it uses the same headers and
/// credentials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValueRequest {
    /// The URL to request. The response must be JSON. It can contain `{slot}`, `{cursor}` and the other names in
    /// `for_each`, and is then requested for each of their values.
    pub url: String,
    /// The dotted path to the records. Omit it if the response is an array of records.
    pub records: Option<String>,
    /// The dotted path to the value within a record. Omit it if the records are scalars.
    pub field: Option<String>,
    /// The pagination of this request, with the same keys as `fetch.paging`.
    pub paging: Option<Paging>,
    /// The expected values in a successful response, as for `fetch.expect`.
    pub expect: Option<BTreeMap<String, ScalarString>>,
}

impl ForEachValues {
    pub const MAX_COUNT: usize = MAX_VALUE_COUNT;

    pub fn as_listing(&self) -> Option<&ValueRequest> {
        match self {
            Self::List(_) | Self::Range(_) => None,
            Self::Request(listing) => Some(listing),
        }
    }

    pub fn uses_placeholder(&self, name: &str) -> bool {
        match self {
            Self::List(_) => false,
            Self::Range(range) => {
                [&range.from, &range.to].iter().any(|bound| template::contains_placeholder(bound.as_str(), name))
            }
            Self::Request(listing) => template::contains_placeholder(&listing.url, name),
        }
    }
}

impl<'de> Deserialize<'de> for ForEachValues {
    /// The error of a derived untagged enum would not identify the invalid key.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = match toml::Value::deserialize(deserializer)? {
            list @ toml::Value::Array(_) => list.try_into().map(Self::List),
            toml::Value::Table(table) if table.contains_key("url") => table.try_into().map(Self::Request),
            toml::Value::Table(table) => table.try_into().map(Self::Range),
            _ => return Err(D::Error::custom("expected a list, `{ from = 1, to = 9 }`, or a table with a `url`")),
        };
        values.map_err(|error| D::Error::custom(error.message()))
    }
}

/// Parses the command-line syntax: `1..50`, `2024-01-01..2024-01-31` or `a,b,c`.
impl FromStr for ForEachValues {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let to_scalar = |text: &str| ScalarString(text.to_owned());
        match text.split_once("..") {
            Some((from, to)) => {
                let range = ValueRange { from: to_scalar(from), to: to_scalar(to), step: None };
                range.list_windows(&Variable::from_slot(DateTime::UNIX_EPOCH, None, None)).map(|_| Self::Range(range))
            }
            None if text.split(',').any(str::is_empty) => Err("expected a range like 1..50 or a list like a,b".into()),
            None => Ok(Self::List(text.split(',').map(to_scalar).collect())),
        }
    }
}
