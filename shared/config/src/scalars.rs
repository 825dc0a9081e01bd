//! Validated scalar types that several config keys share.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::location::Location;

/// Implements serde and `JsonSchema` as a string, for types that implement `FromStr` and `Display`.
macro_rules! impl_string_serde {
    ($($name:ident),*) => {$(
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                // TOML allows an unquoted date.
                match <toml::Value as serde::Deserialize>::deserialize(deserializer)? {
                    toml::Value::String(text) => text.parse(),
                    toml::Value::Datetime(date) => date.to_string().parse(),
                    other => Err(format!("expected a quoted string, found the {} {other}", other.type_str())),
                }
                .map_err(serde::de::Error::custom)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                <String as schemars::JsonSchema>::json_schema(generator)
            }
        }
    )*};
}
pub(crate) use impl_string_serde;

impl_string_serde!(Identifier, ConfigDuration, ConfigTimestamp, CsvChar, CsvString, Encoding, Location);

/// A reference to a secret. The value is read from the secret store, or from the environment variable of that name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretName {
    /// The name of the secret. It may contain letters, digits and `_`.
    pub secret: String,
}

impl<'de> Deserialize<'de> for SecretName {
    /// The derived implementation's error would print a secret value that was pasted here by mistake.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(deserializer)?;
        let name = value.as_table().filter(|table| table.len() == 1).and_then(|table| table.get("secret")?.as_str());
        match name.filter(|name| name.parse::<Identifier>().is_ok()) {
            Some(name) => Ok(Self { secret: name.to_owned() }),
            None => Err(serde::de::Error::custom(
                "expected a secret reference, not a value: use `{ secret = \"NAME\" }`, with letters, digits and `_`",
            )),
        }
    }
}

/// A lower-case SQL identifier, which is valid both quoted and unquoted in Snowflake and SQLite.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identifier(String);

impl Identifier {
    /// The value of a `[snowflake]` key that a connection or the user's defaults will provide.
    pub(crate) const UNSET: Self = Self(String::new());

    /// Parses the name of an existing Snowflake object, which may be quoted and may contain symbols such as `$`.
    /// Returns `None` if it has a dot, a quote or a letter that must stay in lower case.
    pub fn from_snowflake_name(text: &str) -> Option<Self> {
        let quoted = text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
        let is_supported = |c: char| {
            (c.is_ascii_graphic() || c == ' ') && !".\"".contains(c) && !(quoted.is_some() && c.is_lowercase())
        };
        let name = quoted.unwrap_or(text);
        (!name.is_empty() && name.chars().all(is_supported)).then(|| Self(name.to_ascii_lowercase()))
    }

    pub fn is_unset(&self) -> bool {
        self.0.is_empty()
    }

    /// Assigns `default`, if there is one, unless this identifier is set.
    pub(crate) fn fill_unset(&mut self, default: Option<Self>) {
        if let Some(default) = default.filter(|_| self.is_unset()) {
            *self = default;
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn from_static(name: &str) -> Self {
        Self(name.to_owned())
    }
}

impl FromStr for Identifier {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_valid = text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.len() <= 120
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match is_valid {
            true => Ok(Self(text.to_ascii_lowercase())),
            false => Err(format!("`{text}` must start with a letter and contain at most 120 letters, digits and `_`")),
        }
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A duration, such as `90s`, `15m`, `6h`, `30d` or `2w`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConfigDuration(pub TimeDelta);

const UNITS: [(char, i64); 5] = [('w', 604_800), ('d', 86_400), ('h', 3_600), ('m', 60), ('s', 1)];

impl ConfigDuration {
    /// Rounds down to the largest unit, up to days, of which the duration contains at least two.
    pub fn truncate_to_unit(self) -> Self {
        let secs = self.0.num_seconds().max(0);
        let unit =
            UNITS[1..].iter().map(|(_, unit_secs)| *unit_secs).find(|unit_secs| secs >= 2 * unit_secs).unwrap_or(1);
        Self(TimeDelta::seconds(secs - secs % unit))
    }
}

impl FromStr for ConfigDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const CENTURY_SECS: i64 = 36_525 * 86_400;
        let secs = UNITS.iter().find_map(|&(unit, secs)| {
            Some(i64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * secs).filter(|&secs| secs <= CENTURY_SECS)
        });
        let duration = secs.map(|secs| Self(TimeDelta::seconds(secs)));
        duration.ok_or_else(|| format!("`{text}` must be a duration, such as 90s, 15m, 6h, 30d or 2w"))
    }
}

impl fmt::Display for ConfigDuration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let secs = self.0.num_seconds();
        let (unit, unit_secs) =
            UNITS[1..].iter().find(|(_, unit_secs)| secs > 0 && secs % unit_secs == 0).unwrap_or(&('s', 1));
        write!(f, "{}{unit}", secs / unit_secs)
    }
}

/// A timestamp with a UTC offset, or a date, which is interpreted as midnight UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConfigTimestamp(pub DateTime<Utc>);

impl FromStr for ConfigTimestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse_date = || text.parse::<NaiveDate>().map(|date| date.and_time(chrono::NaiveTime::MIN).and_utc());
        let timestamp = text.parse().or_else(|_| parse_date()).map(Self);
        timestamp.map_err(|_| {
            format!("`{text}` must be a date such as 2024-03-21, or a timestamp such as 2024-03-21T06:00:00Z")
        })
    }
}

impl fmt::Display for ConfigTimestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true))
    }
}

/// One ASCII character of a CSV dialect. An empty string disables the feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CsvChar(pub Option<u8>);

impl FromStr for CsvChar {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.as_bytes() {
            [] => Ok(Self(None)),
            b"tab" | b"\\t" => Ok(Self(Some(b'\t'))),
            &[byte] if !matches!(byte, b'\n' | b'\r') => Ok(Self(Some(byte))),
            _ => Err(format!("`{}` must be one ASCII character other than a line break", text.escape_debug())),
        }
    }
}

impl fmt::Display for CsvChar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.map_or(Ok(()), |byte| char::from(byte).fmt(f))
    }
}

/// A CSV delimiter or comment prefix: a non-empty string without line breaks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CsvString(pub String);

impl FromStr for CsvString {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "" => Err("cannot be empty".to_owned()),
            "tab" | "\\t" => Ok(Self("\t".to_owned())),
            _ if text.contains(['\n', '\r']) => Err(format!("`{}` cannot contain a line break", text.escape_debug())),
            _ => Ok(Self(text.to_owned())),
        }
    }
}

impl fmt::Display for CsvString {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A character encoding, identified by any of its WHATWG labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let find_encoding = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        let encoding = find_encoding(text).or_else(|| find_encoding(&text.replace(['-', '_'], ""))).map(Self);
        encoding.ok_or_else(|| {
            format!("`{text}` is not a known encoding, such as windows-1252, utf-16le, shift_jis or gbk")
        })
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.name())
    }
}
