//! The types that a column can have.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// The maximum precision of a decimal, as in Snowflake's `NUMBER`.
pub const MAX_DECIMAL_DIGITS: u8 = 38;

/// A column's type. Its string form, such as `decimal(10,2)`, is used in the config and stored in the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ColumnType {
    /// Text, with an optional maximum length in characters.
    Text(Option<u32>),
    Boolean,
    /// A signed 64-bit integer.
    Integer,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Date,
    /// A time of day. Here and in the timestamp variants, the value is the number of fractional-second digits.
    Time(u8),
    Timestamp(u8),
    /// An instant and its UTC offset.
    TimestampTz(u8),
    Json,
}

impl ColumnType {
    pub const TEXT: Self = Self::Text(None);
    /// The number of fractional-second digits in a nanosecond timestamp.
    pub const NANOS: u8 = 9;

    #[inline]
    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal { .. } | Self::Float)
    }

    #[inline]
    pub fn is_text_or_json(self) -> bool {
        matches!(self, Self::Text(_) | Self::Json)
    }

    /// Returns the decimal type with `scale` and the maximum precision.
    pub const fn from_decimal_scale(scale: u8) -> Self {
        Self::Decimal { precision: MAX_DECIMAL_DIGITS, scale }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (name, size) = match *self {
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Text(length) => ("text", length),
            Self::Boolean => ("boolean", None),
            Self::Integer => ("integer", None),
            Self::Float => ("float", None),
            Self::Date => ("date", None),
            Self::Json => ("json", None),
            Self::Time(digits) => ("time", (digits < Self::NANOS).then_some(digits.into())),
            Self::Timestamp(digits) => ("timestamp", (digits < Self::NANOS).then_some(digits.into())),
            Self::TimestampTz(digits) => ("timestamp_tz", (digits < Self::NANOS).then_some(digits.into())),
        };
        match size {
            Some(size) => write!(f, "{name}({size})"),
            None => f.write_str(name),
        }
    }
}

/// Splits a type name such as `NUMBER(10, 2)` into its lower-case name and its parameters. Returns `None` if the
/// parameters are malformed.
pub fn split_type_name(type_name: &str) -> Option<(String, Vec<u32>)> {
    let (name, sizes) = match type_name.split_once('(') {
        Some((name, rest)) => {
            let sizes = rest.split_once(')')?.0.split(',').map(|size| size.trim().parse().ok());
            (name, sizes.collect::<Option<_>>()?)
        }
        None => (type_name, Vec::new()),
    };
    Some((name.trim().to_lowercase(), sizes))
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(type_name: &str) -> Result<Self, String> {
        let build_error = || {
            format!(
                "`{type_name}` is not a type; use text, boolean, integer, decimal, decimal(P,S) with up to 38 digits, \
                 float, date, time, timestamp, timestamp_tz or json"
            )
        };
        let (name, sizes) = split_type_name(type_name).ok_or_else(build_error)?;
        let digits = sizes.first().map_or(Self::NANOS, |&digits| digits as u8);
        Ok(match (name.as_str(), sizes.as_slice()) {
            ("text", [] | [1..=u32::MAX]) => Self::Text(sizes.first().copied()),
            ("boolean", []) => Self::Boolean,
            ("integer", []) => Self::Integer,
            ("decimal", []) => Self::from_decimal_scale(9),
            ("decimal", &[precision @ 1..=38]) => Self::Decimal { precision: precision as u8, scale: 0 },
            ("decimal", &[precision @ 1..=38, scale @ 0..=37]) if scale <= precision => {
                Self::Decimal { precision: precision as u8, scale: scale as u8 }
            }
            ("float", []) => Self::Float,
            ("date", []) => Self::Date,
            ("time", [] | [0..=9]) => Self::Time(digits),
            ("timestamp", [] | [0..=9]) => Self::Timestamp(digits),
            ("timestamp_tz", [] | [0..=9]) => Self::TimestampTz(digits),
            ("json", []) => Self::Json,
            _ => return Err(build_error()),
        })
    }
}

impl TryFrom<String> for ColumnType {
    type Error = String;

    fn try_from(type_name: String) -> Result<Self, String> {
        type_name.parse()
    }
}

impl From<ColumnType> for String {
    fn from(column_type: ColumnType) -> Self {
        column_type.to_string()
    }
}

impl JsonSchema for ColumnType {
    fn schema_name() -> Cow<'static, str> {
        "ColumnType".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "examples": [
                "text", "boolean", "integer", "decimal(12,2)", "float", "date", "time", "timestamp", "timestamp_tz", "json"
            ],
        })
    }
}
