//! The statements of a plan, which either driver can run.

use serde::{Deserialize, Serialize};
use snowchute_model::ColumnType;

use crate::quote::Ident;

/// One step of a plan. Each driver implements the variants other than `Sql` itself.
#[derive(Clone, Debug)]
pub enum Statement {
    Sql(String),
    Begin,
    Commit,
    /// Aborts the plan and rolls back unless `row_source`, a table with an optional `WHERE`, has `expected_count` rows.
    Assert {
        kind: AssertionKind,
        row_source: String,
        expected_count: u64,
    },
    Copy(CopyStatement),
    /// Drops all of `columns` atomically. Fails, and drops none, if one does not exist.
    DropColumns {
        table: Ident,
        columns: Vec<Ident>,
    },
    /// Creates an index on the SQL expressions `columns`, unless it exists. Has no effect in Snowflake.
    CreateIndex {
        table: Ident,
        columns: Vec<String>,
    },
}

/// Copies staged Parquet into `table`, and asserts that `row_count` rows arrived. A column that a file lacks is null.
#[derive(Clone, Debug)]
pub struct CopyStatement {
    pub table: Ident,
    pub columns: Vec<SqlColumn>,
    /// An additional column, and the expression that fills it.
    pub extra_column: Option<(Ident, String)>,
    pub files: Vec<StagedFile>,
    pub row_count: u64,
}

/// The condition that an assertion verifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AssertionKind {
    /// Every staged row was copied.
    RowCount,
    /// The schema epoch is the one that the plan was built for.
    Epoch,
    /// The ledger's entries for the plan's sources have not changed since they were read.
    Ledger,
    /// A migration has a new value for every stored value. This fails if a column that is about to get its first type
    /// is not empty, or if a refill has no match for a stored value.
    MigratedValues,
    /// The statement sees the commit of the previous lock holder.
    Snapshot,
    /// The table has gained no policy or tag.
    Policy,
    /// No file shares a `replace` key with one that looks like a part of the same export.
    SiblingPart,
    /// Each snapshot that looks like a part of an export shares a key with the other apparent parts.
    SnapshotPart,
    /// The table has no rows for a key whose response had no records.
    EmptyKey,
}

impl AssertionKind {
    pub(crate) const ALL: [Self; 9] = [
        Self::RowCount,
        Self::Epoch,
        Self::Ledger,
        Self::MigratedValues,
        Self::Snapshot,
        Self::Policy,
        Self::SiblingPart,
        Self::SnapshotPart,
        Self::EmptyKey,
    ];

    /// Describes the state in which an assertion of this kind fails.
    pub(crate) fn describe_failure(self) -> &'static str {
        match self {
            Self::RowCount => "the number of copied rows differs from the number of staged rows",
            Self::Epoch => "the table's schema changed concurrently",
            Self::Ledger => "the ledger's entries for these sources changed concurrently",
            Self::MigratedValues => "a column with no type yet has values, or a refill has no match for a stored value",
            Self::Snapshot => "the session read a stale snapshot",
            Self::Policy => "the table has a new policy or tag",
            Self::SiblingPart => "two parts of one export share a `replace` key",
            Self::SnapshotPart => "two parts of one export are loaded as separate snapshots",
            Self::EmptyKey => "a response has no records for a key that has rows in the table",
        }
    }
}

/// The variant of `CREATE TABLE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    /// Fails if the table exists.
    Permanent,
    /// Has no effect if the table exists.
    IfNotExists,
    /// The table lasts only for the request.
    Temporary,
}

impl TableKind {
    pub(crate) fn as_sql(self) -> &'static str {
        match self {
            Self::Permanent => "TABLE",
            Self::IfNotExists => "TABLE IF NOT EXISTS",
            Self::Temporary => "TEMPORARY TABLE",
        }
    }
}

/// A Parquet file in the work bucket.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StagedFile {
    pub key: String,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SqlColumn {
    /// The column's name in the staged Parquet.
    pub name: String,
    /// The column's name in SQL.
    pub quoted: Ident,
    pub column_type: ColumnType,
    /// Whether Snowflake's catalog type is TIMESTAMP_LTZ, to which a TIMESTAMP_TZ is not cast implicitly.
    pub is_ltz: bool,
}

impl SqlColumn {
    /// Returns `value`, an expression of `column_type`, with any cast that is required to insert it into this column.
    pub fn cast_for_insert(&self, value: &str) -> String {
        if self.is_ltz { format!("CAST({value} AS TIMESTAMP_LTZ(9))") } else { value.to_owned() }
    }
}
