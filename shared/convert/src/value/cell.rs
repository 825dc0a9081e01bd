//! The cells that readers produce ([`Cell`]), and their parsed values ([`Value`]).

use std::fmt;

use super::iso8601;
use super::number::Number;
use super::timestamp::Timestamp;

/// One field of one row. All bytes are UTF-8.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    /// Text from an untyped format, which may parse as any type. If blank, it is null unless its column is text.
    Untyped(&'a [u8]),
    /// A string from a format with numbers and no dates. It may be a date, and is not a number.
    String(&'a [u8]),
    /// A string from a fully typed format. Inference does not parse it.
    Text(&'a [u8]),
    /// A number in JSON syntax.
    Number(&'a [u8]),
    /// Valid JSON with no repeated key.
    Json(&'a [u8]),
    /// As `Json`, but with a number that a VARIANT would round.
    InexactJson(&'a [u8]),
    Value(Value),
}

impl<'a> Cell<'a> {
    /// Returns the cell's text, or `None` for a null or a parsed value.
    pub fn get_text(self) -> Option<&'a [u8]> {
        match self {
            Self::Untyped(text)
            | Self::String(text)
            | Self::Text(text)
            | Self::Number(text)
            | Self::Json(text)
            | Self::InexactJson(text) => Some(text),
            Self::Null | Self::Value(_) => None,
        }
    }

    /// Returns a cell of the same variant that has `text`, unless the variant has no text.
    pub fn with_text(self, text: &[u8]) -> Cell<'_> {
        match self {
            Self::Null => Cell::Null,
            Self::Untyped(_) => Cell::Untyped(text),
            Self::String(_) => Cell::String(text),
            Self::Text(_) => Cell::Text(text),
            Self::Number(_) => Cell::Number(text),
            Self::Json(_) => Cell::Json(text),
            Self::InexactJson(_) => Cell::InexactJson(text),
            Self::Value(value) => Cell::Value(value),
        }
    }

    /// Appends the cell's original text to `out`.
    pub fn write_text(self, out: &mut Vec<u8>) {
        match self {
            Self::Value(value) => value.write_text(out),
            _ => out.extend_from_slice(self.get_text().unwrap_or_default()),
        }
    }

    pub fn write_json(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.extend(b"null"),
            Self::Number(_)
            | Self::Json(_)
            | Self::InexactJson(_)
            | Self::Value(Value::Boolean(_) | Value::Number(_)) => self.write_text(out),
            Self::Value(Value::Float(float)) if float.is_finite() => self.write_text(out),
            Self::Value(value) => drop(serde_json::to_writer(out, &value.to_string())),
            Self::Untyped(text) | Self::String(text) | Self::Text(text) => {
                drop(serde_json::to_writer(out, &String::from_utf8_lossy(text)));
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Boolean(bool),
    Number(Number),
    Float(f64),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since midnight.
    Time(i64),
    Timestamp(Timestamp),
}

impl Value {
    pub fn write_text(self, out: &mut Vec<u8>) {
        match self {
            Self::Boolean(boolean) => out.extend(if boolean { "true" } else { "false" }.as_bytes()),
            Self::Number(number) => number.write_text(out),
            Self::Float(float) => out.extend(zmij::Buffer::new().format(float).as_bytes()),
            Self::Date(days) => iso8601::write_date(days, out),
            Self::Time(nanos) => iso8601::write_time(nanos, out),
            Self::Timestamp(timestamp) => iso8601::write_timestamp(timestamp, out),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = Vec::new();
        self.write_text(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}
