//! The scalar fields of a JSON object or an XML element that encloses records.

use snowchute_model::SourceField;

use crate::value::{Cell, Value};

/// The scalar fields of an object or element that encloses records. They are copied into each of its rows.
pub type ParentFields = Vec<(SourceField, OwnedScalar)>;

/// A scalar [`Cell`] that owns its text.
#[derive(Clone, Debug)]
pub enum OwnedScalar {
    Null,
    Boolean(bool),
    Number(Vec<u8>),
    String(Vec<u8>),
    Untyped(Vec<u8>),
}

impl OwnedScalar {
    /// Copies `cell`. A nested cell becomes `Null`.
    pub fn from_cell(cell: Cell) -> Self {
        match cell {
            Cell::Value(Value::Boolean(value)) => Self::Boolean(value),
            Cell::Number(text) => Self::Number(text.to_vec()),
            Cell::String(text) => Self::String(text.to_vec()),
            Cell::Untyped(text) => Self::Untyped(text.to_vec()),
            _ => Self::Null,
        }
    }

    pub fn as_cell(&self) -> Cell<'_> {
        match self {
            Self::Null => Cell::Null,
            Self::Boolean(value) => Cell::Value(Value::Boolean(*value)),
            Self::Number(text) => Cell::Number(text),
            Self::String(text) => Cell::String(text),
            Self::Untyped(text) => Cell::Untyped(text),
        }
    }

    /// Returns the estimated bytes that the value adds to each row.
    pub fn estimate_row_bytes(&self) -> usize {
        match self {
            Self::Number(text) | Self::String(text) | Self::Untyped(text) => text.len() + 8,
            Self::Null | Self::Boolean(_) => 1,
        }
    }
}
