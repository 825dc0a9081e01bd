//! The options that reshape a record's fields, and that keep values out of the output.

use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct TransformOptions {
    /// The number of levels of objects whose fields become columns.
    pub flatten: usize,
    pub protected_fields: Vec<ProtectedField>,
    /// The value of each secret that a [`ColumnTransform`] names.
    pub secrets: BTreeMap<String, String>,
}

/// A field whose original values must not appear in its table, nor in any other output unless a child table has them.
#[derive(Clone, Debug)]
pub struct ProtectedField {
    /// A dotted path from the record, which passes through arrays, or the name of a flattened column.
    pub path: String,
    pub protection: Protection,
    pub spelling_check: SpellingCheck,
}

#[derive(Clone, Debug)]
pub enum Protection {
    /// The field is removed.
    Exclude,
    /// Each value is replaced. `column` is the normalized name of the entry in `columns`.
    Transform { column: String, transform: ColumnTransform },
    /// The field is removed, because its elements are the rows of the child table of this name.
    ChildTable { table: String },
}

/// A function that replaces each value of a column with a string.
#[derive(Clone, Debug)]
pub enum ColumnTransform {
    /// HMAC-SHA-256, keyed with the secret of this name.
    Hash { secret: String },
}

/// Determines when a path that matches no field is treated as misspelt, which refuses the load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpellingCheck {
    /// The path must match in this load or in an earlier load of the table.
    Required,
    /// The path may be absent, unless a field with a nearly identical name would be loaded.
    SimilarNames,
    None,
}
