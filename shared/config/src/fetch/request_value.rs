//! The scalar and body values of a request.

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::one_or_many::OneOrMany;

/// A string. An integer, a date, `true` or `false` can be written without quotes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct ScalarString(#[schemars(with = "Scalar")] pub String);

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes `ScalarString` in the JSON Schema")]
enum Scalar {
    Text(String),
    Integer(i64),
    Boolean(bool),
}

impl ScalarString {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for ScalarString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Integer(number) => Ok(Self(number.to_string())),
            toml::Value::Boolean(flag) => Ok(Self(flag.to_string())),
            toml::Value::Datetime(time) => Ok(Self(time.to_string())),
            toml::Value::Table(table) if table.contains_key("secret") => {
                Err(D::Error::custom("a secret must be set in `fetch.auth.headers` or `fetch.auth.query`"))
            }
            toml::Value::Table(_) => {
                Err(D::Error::custom("expected a string; a key that contains a dot must be quoted"))
            }
            other => Err(D::Error::custom(format!("expected a quoted string, found a {}", other.type_str()))),
        }
    }
}

/// A string or a list of strings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct ScalarList(#[schemars(with = "OneOrMany<ScalarString>")] pub Vec<ScalarString>);

impl ScalarList {
    /// Returns whether the list has `text`, in any letter case.
    pub fn contains_text(&self, text: &str) -> bool {
        self.0.iter().any(|value| value.0.eq_ignore_ascii_case(text))
    }
}

impl<'de> Deserialize<'de> for ScalarList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = match toml::Value::deserialize(deserializer)? {
            toml::Value::Array(values) if values.is_empty() => return Err(D::Error::custom("the list is empty")),
            toml::Value::Array(values) => values,
            value => vec![value],
        };
        let scalars: Result<_, toml::de::Error> = values.into_iter().map(toml::Value::try_into).collect();
        scalars.map(Self).map_err(|error| D::Error::custom(error.message()))
    }
}

/// A string or a table.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Body(pub Value);

impl Body {
    /// Serializes the body with its keys sorted, so that the result does not depend on their order.
    pub(super) fn to_canonical_json(&self) -> String {
        let mut sorted = self.0.clone();
        sorted.sort_all_objects();
        sorted.to_string()
    }

    pub(super) fn list_strings(&self) -> Vec<&str> {
        fn collect_strings(value: &Value) -> Vec<&str> {
            match value {
                Value::String(text) => vec![text],
                Value::Array(values) => values.iter().flat_map(collect_strings).collect(),
                Value::Object(fields) => fields.values().flat_map(collect_strings).collect(),
                _ => Vec::new(),
            }
        }
        collect_strings(&self.0)
    }
}

impl<'de> Deserialize<'de> for Body {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        toml::Value::deserialize(deserializer).map(to_json).map(Self)
    }
}

fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(values) => values.into_iter().map(to_json).collect(),
        toml::Value::Table(fields) => fields.into_iter().map(|(name, value)| (name, to_json(value))).collect(),
    }
}
