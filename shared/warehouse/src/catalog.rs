//! The properties of a table in the warehouse's catalog.

use std::collections::BTreeSet;

/// A column's properties in the warehouse's catalog.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CatalogColumn {
    pub name: String,
    pub type_name: String,
    /// Whether the type is Snowflake's TIMESTAMP_LTZ.
    pub is_ltz: bool,
    /// Whether the column is `NOT NULL` and has no default.
    pub requires_value: bool,
    pub is_not_null: bool,
    /// Whether the column is part of a primary key or a unique constraint.
    pub has_key_constraint: bool,
    /// The default's SQL expression. This and the fields below are empty if the column has none.
    pub default: String,
    pub comment: String,
    /// The `COLLATE` clause with a leading space, as in ` COLLATE 'en-ci'`.
    pub collation: String,
}

/// A table's policies, tags and clustering key. The default value has none of them.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct TableDefinition {
    /// Whether the table itself has a policy, or a tag, which can carry one.
    pub is_table_protected: bool,
    /// The catalog names of the columns that have a policy or a tag.
    pub protected_columns: BTreeSet<String>,
    /// The identifiers in the clustering key.
    pub clustering_columns: BTreeSet<String>,
    /// Whether the DDL would fail the [`Policy`](crate::AssertionKind::Policy) assertion, which searches it for
    /// keywords. A comment can contain those keywords too.
    pub has_protection_marker: bool,
}
