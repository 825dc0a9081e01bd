//! A table's columns, and the source fields that populate them.

use serde::{Deserialize, Serialize};

use crate::column_names;
use crate::column_type::ColumnType;
use crate::field_path::fold_path;
use crate::profile::{Notation, Profile};

/// A column of a table. Stored in the ledger, so its serialized form is a versioned format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// The field that first populated the column, or `None` if the user created the column.
    #[serde(rename = "key")]
    pub source_field: Option<SourceField>,
    /// `None` while the column has held only nulls.
    #[serde(rename = "type")]
    pub column_type: Option<ColumnType>,
    /// Whether the type was inferred from the data, and may therefore be widened automatically.
    pub inferred: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub not_null: bool,
    /// The column's name in the warehouse's catalog, if the user chose one that cannot be derived from `name`.
    #[serde(rename = "spelling", default, skip_serializing_if = "Option::is_none")]
    pub catalog_name: Option<String>,
    /// `None` if the type was declared, or was inferred under ledger format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    /// `None` until a load has a value that depends on a decimal separator or a date order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notation: Option<Notation>,
}

/// Identifies a column in a source, by the name that the source uses.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceField {
    pub origin: FieldOrigin,
    pub text: String,
    /// Distinguishes fields with equal `text`: a repeated header, or fields of parents at different depths.
    #[serde(rename = "repeat", default, skip_serializing_if = "is_zero")]
    pub occurrence: u16,
}

impl SourceField {
    /// The `occurrence` of an XML attribute, which distinguishes it from a child element of the same name.
    pub const XML_ATTRIBUTE: u16 = 1;
    /// The `occurrence` of an XML element's own text.
    pub const XML_TEXT: u16 = 2;

    pub fn new(origin: FieldOrigin, text: impl Into<String>) -> Self {
        Self { origin, text: column_names::to_nfc(&text.into()).into_owned(), occurrence: 0 }
    }

    /// Returns the field of the column at `index`, which has no header.
    pub fn from_position(index: usize) -> Self {
        Self::new(FieldOrigin::Position, format!("column_{}", index + 1))
    }
}

fn is_zero(number: &u16) -> bool {
    *number == 0
}

/// Where a field's name comes from. If several fields map to one column name, the lowest variant gets the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldOrigin {
    /// A `{name}` in a path or URL.
    Capture,
    /// A header, or a record's own key.
    Record,
    /// A field of a nested object. Its `text` is its dotted path.
    Nested,
    /// The first field of a `from` list that has a value. Its `text` is the column's name.
    Alias,
    /// The index of a column that has no header.
    Position,
    /// A field of the object that holds the records.
    Parent,
}

/// Returns a key that ignores letter case and word separators. A parent's field or a nested field never equals a
/// record's field.
pub fn normalize_field_key(source_field: &SourceField) -> (String, u16, bool) {
    let fold = if source_field.origin == FieldOrigin::Nested { fold_path } else { column_names::fold_name };
    (fold(&source_field.text), source_field.occurrence, source_field.origin == FieldOrigin::Parent)
}

/// Returns whether two fields map to one column, ignoring letter case and word separators.
pub fn is_same_source_field(left: &SourceField, right: &SourceField) -> bool {
    left == right || normalize_field_key(left) == normalize_field_key(right)
}
