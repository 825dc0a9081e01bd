//! The options that determine which keys a source deletes.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::one_or_many::OneOrMany;

/// How the sources of a `merge` or `scd2` pipeline delete keys. By default they delete none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deletion {
    /// The value of `delete_when`, with its column name normalized.
    pub condition: Option<DeleteCondition>,
    /// Whether each source has every key, so that it deletes the keys that it lacks.
    pub is_snapshot: bool,
    /// Whether a snapshot with no rows deletes every key, instead of being refused.
    pub allow_empty: bool,
}

impl Deletion {
    pub fn is_enabled(&self) -> bool {
        self.condition.is_some() || self.is_snapshot
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeleteCondition {
    /// The column that contains the operation. A source that lacks it deletes nothing.
    pub column: String,
    /// The string, integer or boolean that marks a delete, or a list of them. Strings are case-sensitive.
    pub equals: OneOrMany<DeleteMarker>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum DeleteMarker {
    Text(String),
    Integer(i64),
    Boolean(bool),
}

impl DeleteCondition {
    /// Lists the values of `equals` as text.
    pub(crate) fn list_marker_texts(&self) -> Vec<String> {
        let format_marker = |marker: &DeleteMarker| match marker {
            DeleteMarker::Text(text) => text.clone(),
            DeleteMarker::Integer(number) => number.to_string(),
            DeleteMarker::Boolean(flag) => flag.to_string(),
        };
        self.equals.as_slice().iter().map(format_marker).collect()
    }
}

/// Formats the condition as it is written in the config.
impl fmt::Display for DeleteCondition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let equals = serde_json::to_string(&self.equals).map_err(|_| fmt::Error)?;
        write!(formatter, "{{ column = {:?}, equals = {equals} }}", self.column)
    }
}
