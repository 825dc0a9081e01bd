//! The SQL that differs between warehouses: quoting, object names, types, expressions and statements.

use chrono::{DateTime, Utc};
use snowchute_convert::value::Value;
use snowchute_model::{Column, ColumnType};

use crate::quote::{Ident, Literal, LiteralList};
use crate::statement::{SqlColumn, Statement, TableKind};

/// The unquoted names that qualify a project's objects. They are empty in SQLite, which has one flat namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub database: String,
    /// The schema of the objects that snowchute manages: ledgers, pipes, temporary tables and the stage.
    pub internal_schema: String,
    /// The external stage on the work bucket.
    pub stage: String,
}

/// Generates SQL for one kind of warehouse. A dialect has no state and performs no I/O.
///
/// The parameters `name`, `schema` and `text` are unquoted. Every other `&str` parameter is an SQL fragment, which the
/// caller must build from [`Ident`]s and [`Literal`]s.
pub trait Dialect: Send + Sync {
    // Quoting

    /// Returns a string literal that evaluates to exactly `text`.
    fn quote_literal(&self, text: &str) -> Literal;

    /// Returns a literal of `column_type` for `text`, which is in that type's canonical format.
    fn format_typed_literal(&self, text: &str, column_type: ColumnType) -> Literal;

    fn format_timestamp_literal(&self, time: DateTime<Utc>) -> Literal {
        let text = Value::Timestamp(time.into()).to_string();
        self.format_typed_literal(&text, ColumnType::TimestampTz(ColumnType::NANOS))
    }

    /// Returns a lower-case `name` in the case in which the catalog stores unquoted identifiers.
    fn fold_identifier_case(&self, name: &str) -> String;

    /// Quotes a lower-case `name` so that it identifies the same object as the unquoted name in a user's query.
    fn quote_identifier(&self, name: &str) -> Ident {
        Ident::from_exact(&self.fold_identifier_case(name))
    }

    // Object names

    /// Returns the identifier of the object `name` in `schema`.
    fn qualify_name(&self, namespace: &Namespace, schema: &str, name: &str) -> Ident;

    /// Returns the identifier of an object that snowchute manages.
    fn qualify_internal_name(&self, namespace: &Namespace, name: &str) -> Ident {
        self.qualify_name(namespace, &namespace.internal_schema, name)
    }

    /// Returns the unquoted name by which messages refer to the table `name`.
    fn format_table_label(&self, schema: &str, name: &str) -> String;

    /// Returns the unquoted prefix of the internal objects of the table `name`. It is also the ledger's name.
    fn format_internal_prefix(&self, schema: &str, name: &str) -> String;

    /// Returns an identifier, derived from `name`, that no existing temporary table has when a request starts.
    fn generate_temporary_name(&self, namespace: &Namespace, name: &str) -> Ident;

    // Types

    fn format_type(&self, column_type: ColumnType) -> String;

    /// Returns the type name for a `CAST` that defines a column of `CREATE TABLE ... AS SELECT`.
    fn format_cast_type(&self, column_type: ColumnType) -> String;

    /// Returns the type whose values a column of the catalog type `catalog_type` stores unchanged.
    fn parse_type(&self, catalog_type: &str) -> ColumnType;

    /// Returns the name, type and collation of `column`, for `CREATE TABLE` or `ADD COLUMN`.
    fn format_column_definition(&self, column: &SqlColumn) -> String;

    /// A column that has no type yet is text.
    fn to_sql_column(&self, column: &Column) -> SqlColumn {
        let quoted =
            column.catalog_name.as_deref().map_or_else(|| self.quote_identifier(&column.name), Ident::from_exact);
        let column_type = column.column_type.unwrap_or(ColumnType::TEXT);
        SqlColumn { name: column.name.clone(), quoted, column_type, is_ltz: false }
    }

    /// Builds columns that snowchute defines, such as the metadata columns, from their names and types.
    fn build_columns(&self, columns: &[(&str, ColumnType)]) -> Vec<SqlColumn> {
        let build_column = |&(name, column_type): &(&str, _)| SqlColumn {
            name: name.to_owned(),
            quoted: self.quote_identifier(name),
            column_type,
            is_ltz: false,
        };
        columns.iter().map(build_column).collect()
    }

    // Expressions

    /// Returns an expression for the current time, or for `previous_time` plus 1 ms if that is later.
    fn build_monotonic_time(&self, previous_time: &str) -> String;

    /// Returns an equality condition under which null equals null.
    fn build_null_safe_equals(&self, left: &str, right: &str) -> String;

    /// Returns `value` in the form required to compare, group or union it with another table's values.
    fn to_comparable(&self, value: &str, column_type: ColumnType) -> String;

    /// Returns `value`, a metadata timestamp, in the form required to union it with another table's.
    fn cast_metadata_timestamp(&self, value: &str) -> String;

    /// Returns an expression that is equal for two `TimestampTz` values of the same instant, regardless of their
    /// offsets. Unlike `to_comparable`, it does not order them, and costs nothing per comparison, so use it to
    /// partition many rows.
    fn build_instant_key(&self, value: &str) -> String;

    /// Returns the `ORDER BY` expressions for `value`.
    fn build_sort_keys(&self, value: &str, column_type: ColumnType) -> Vec<String>;

    /// Returns an expression for `FILE`, given a `path` whose value has the form `{prefix}DIRECTORY/FILE`. `prefix` is
    /// unquoted ASCII, and ends with a slash.
    fn build_file_name(&self, path: &str, prefix: &str) -> String;

    /// Returns `value` cast to the wider type `to`, without trailing zeros, or `None` if the cast could change a value.
    fn build_widening_cast(&self, value: &str, from: ColumnType, to: ColumnType) -> Option<String>;

    /// Converts `value` between two of the types `Date`, `Timestamp` and `TimestampTz`. A `TimestampTz` is converted to
    /// UTC first, and a value without an offset is taken to be in UTC.
    fn build_time_cast(&self, value: &str, from: ColumnType, to: ColumnType) -> String;

    // Statements

    /// Returns the keywords of an inner join that scans the left side and looks up the right.
    fn get_join_keywords(&self) -> &'static str;

    fn build_create_table(&self, kind: TableKind, table: &Ident, columns: &[SqlColumn]) -> Statement;

    /// Returns a statement that deletes the rows of `table` (alias `t`) that match a row of `row_source` (alias `w`).
    fn build_delete_matching(&self, table: &Ident, row_source: &str, condition: &str) -> String;

    /// Returns a statement that applies `assignments` to the rows of `table` (alias `t`) that match a row of
    /// `row_source` (alias `w`).
    fn build_update_matching(&self, table: &Ident, assignments: &str, row_source: &str, condition: &str) -> String;

    /// Returns the SQL of `plan` for a dry run. Copies and assertions always have Snowflake's syntax.
    fn render_plan(&self, namespace: &Namespace, plan: &[Statement]) -> Vec<String>;

    // Capabilities

    /// Returns whether copying directly into a table under its lock is cheaper than copying into a temporary table
    /// first. Snowflake copies before it acquires the lock so that commits overlap; SQLite would write each row twice.
    fn can_copy_under_lock(&self) -> bool;

    /// Returns whether `ALTER COLUMN` can increase a string's length or a number's precision.
    fn can_resize_column(&self) -> bool;

    /// Returns whether a transaction that holds a lock can fail to see the commit of the previous lock holder.
    fn has_stale_snapshots(&self) -> bool;
}

impl dyn Dialect {
    pub fn quote_literal_list(&self, strings: impl IntoIterator<Item = impl AsRef<str>>) -> LiteralList {
        strings.into_iter().map(|text| self.quote_literal(text.as_ref())).collect()
    }
}
