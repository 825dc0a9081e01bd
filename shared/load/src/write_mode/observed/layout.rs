//! The roles of a table's columns, and the SQL expressions that depend on them.
//!
//! A parameter named `row` is the alias of a row of the table or of its observations. In a temporary table or a
//! subquery, the key columns are named `key_0`, `key_1` and so on.

use snowchute_model::{ColumnType, column_names};
use snowchute_warehouse::{Dialect, Ident, SqlColumn, Statement, TableKind, join_with, join_with_commas};

use crate::schema::{TIMESTAMP_TYPE, TableSchema, WriteSettings, list_delete_literals};
use crate::table::Table;
use crate::write_mode::recency::Recency;

/// SQLite limits the depth of an expression to 1,000, so a longer conjunction is grouped.
const CONDITIONS_PER_GROUP: usize = 200;

pub(super) struct Layout<'a> {
    pub table: &'a Table,
    pub dialect: &'static dyn Dialect,
    pub settings: &'a WriteSettings,
    /// The columns of an observation, including its metadata.
    pub columns: Vec<SqlColumn>,
    pub order_by: Vec<SqlColumn>,
    /// The columns that the table has in addition to `columns`.
    pub derived_columns: Vec<SqlColumn>,
    pub validity_type: ColumnType,
    key: Vec<SqlColumn>,
}

impl<'a> Layout<'a> {
    /// Returns `None` if the table lacks a column of `key` or `order_by`, because no source had rows yet.
    pub fn new(table: &'a Table, schema: &'a TableSchema) -> Option<Self> {
        let (dialect, settings) = (table.dialect, schema.write_settings.as_ref()?);
        let columns = schema.list_observed_columns(dialect);
        let find_columns = |names: &[String]| -> Option<Vec<SqlColumn>> {
            names.iter().map(|name| columns.iter().find(|column| column.name == *name).cloned()).collect()
        };
        Some(Self {
            table,
            dialect,
            settings,
            key: find_columns(&settings.key)?,
            order_by: find_columns(&settings.order_by)?,
            derived_columns: schema.list_derived_columns().iter().map(|column| dialect.to_sql_column(column)).collect(),
            validity_type: schema.get_validity_type(),
            columns,
        })
    }

    pub fn list_key_aliases(&self) -> Vec<String> {
        (0..self.key.len()).map(|index| format!("key_{index}")).collect()
    }

    pub fn format_key_aliases(&self) -> String {
        join_with_commas(self.list_key_aliases())
    }

    /// Lists the comparable expressions of the key columns. `qualifier` is empty, or a table alias and a dot.
    pub fn list_key_values(&self, qualifier: &str) -> Vec<String> {
        self.key.iter().map(|column| self.format_comparable(qualifier, column)).collect()
    }

    /// Returns the select list that has the key of `row` under its aliases.
    pub fn select_key(&self, row: &str) -> String {
        let pairs = self.list_key_values(&format!("{row}.")).into_iter().zip(self.list_key_aliases());
        join_with_commas(pairs.map(|(value, alias)| format!("{value} AS {alias}")))
    }

    /// Returns the condition that `row` has the key that the relation `relation` has under its aliases.
    pub fn format_key_match(&self, row: &str, relation: &str) -> String {
        let aliases = self.list_key_aliases().into_iter().map(|alias| format!("{relation}.{alias}"));
        self.format_keys_equal(row, aliases.collect())
    }

    pub fn format_same_key(&self, row: &str, other_row: &str) -> String {
        self.format_keys_equal(row, self.list_key_values(&format!("{other_row}.")))
    }

    fn format_keys_equal(&self, row: &str, other_values: Vec<String>) -> String {
        let format_equals = |(left, right): (String, String)| match self.key.len() {
            // Such a key is never null, and Snowflake prunes micro-partitions by the values of an equi-join.
            1 => format!("{left} = {right}"),
            _ => self.dialect.build_null_safe_equals(&left, &right),
        };
        join_with(" AND ", self.list_key_values(&format!("{row}.")).into_iter().zip(other_values).map(format_equals))
    }

    /// Returns the condition that `row` has a key. Only a row that predates the table's `key` can lack one.
    pub fn format_has_key(&self, row: &str) -> String {
        let conditions = self.key.iter().map(|column| format!("{row}.{} IS NOT NULL", column.quoted));
        format!("({})", join_with(" OR ", conditions))
    }

    /// Returns an expression that is 1 if `row` satisfies `delete_when`, and otherwise 0.
    pub fn format_is_delete(&self, row: &str) -> String {
        let format_test = || {
            let condition = self.settings.delete_when.as_ref()?;
            let column = self.columns.iter().find(|column| column.name == condition.column)?;
            let literals = join_with_commas(list_delete_literals(condition, column.column_type, self.dialect)?);
            Some(format!("CASE WHEN {row}.{} IN ({literals}) THEN 1 ELSE 0 END", column.quoted))
        };
        format_test().unwrap_or_else(|| "0".to_owned())
    }

    /// Returns the condition that two rows of one key are the same version.
    pub fn format_same_values(&self, row: &str, other_row: &str) -> String {
        let WriteSettings { key, order_by, delete_when, .. } = self.settings;
        let is_compared = |column: &&SqlColumn| {
            let mut excluded = key.iter().chain(order_by).chain(delete_when.iter().map(|condition| &condition.column));
            !column_names::METADATA.contains(&column.name.as_str()) && excluded.all(|name| *name != column.name)
        };
        self.format_columns_equal(self.columns.iter().filter(is_compared), row, other_row)
    }

    /// Returns the condition that two rows have equal values, or nulls, in each of `columns`.
    pub fn format_columns_equal<'c>(
        &self,
        columns: impl Iterator<Item = &'c SqlColumn>,
        row: &str,
        other_row: &str,
    ) -> String {
        let format_equals = |column: &SqlColumn| {
            let [left, right] = [row, other_row].map(|row| match column_names::VALIDITY.contains(&&*column.name) {
                // These are always in UTC, so they need no conversion.
                true => format!("{row}.{}", column.quoted),
                false => self.format_comparable(&format!("{row}."), column),
            });
            self.dialect.build_null_safe_equals(&left, &right)
        };
        let conditions: Vec<String> = columns.map(format_equals).collect();
        let groups = conditions.chunks(CONDITIONS_PER_GROUP).map(|group| format!("({})", join_with(" AND ", group)));
        if conditions.is_empty() { "(1 = 1)".to_owned() } else { format!("({})", join_with(" AND ", groups)) }
    }

    /// Lists the expressions by which `order_by` sorts `row`.
    pub fn list_order_values(&self, row: &str) -> Vec<String> {
        let list_sort_keys =
            |column: &SqlColumn| self.dialect.build_sort_keys(&format!("{row}.{}", column.quoted), column.column_type);
        self.order_by.iter().flat_map(list_sort_keys).collect()
    }

    /// Lists the expressions that sort the sources of rows by time, then by name, and then by load id.
    pub fn list_recency_values(&self, row: &str) -> Vec<String> {
        Recency::from_table_row(row).list_aliased_columns(self.dialect).map(|(value, _)| value).collect()
    }

    /// Returns the first `order_by` column if it determines validity.
    pub fn find_time_column(&self) -> Option<&SqlColumn> {
        use ColumnType::{Date, Timestamp, TimestampTz};
        self.order_by.first().filter(|column| matches!(column.column_type, Date | Timestamp(_) | TimestampTz(_)))
    }

    /// Returns `value`, which has the date or timestamp type `value_type`, in the type of `_valid_from`.
    pub fn cast_to_validity(&self, value: &str, value_type: ColumnType) -> String {
        self.dialect.build_time_cast(value, value_type, self.validity_type)
    }

    /// Returns the `_source_time` of `row` in the type of `_valid_from`.
    pub fn format_source_time(&self, row: &str) -> String {
        self.cast_to_validity(&format!("{row}._source_time"), TIMESTAMP_TYPE)
    }

    /// Creates the temporary table `name`, which has the key under its aliases and then `columns`.
    pub fn create_keyed_table(&self, name: &Ident, columns: &[(&str, ColumnType)]) -> Statement {
        let aliases = self.list_key_aliases();
        let key = aliases.iter().zip(&self.key).map(|(alias, column)| (alias.as_str(), column.column_type));
        let columns = self.dialect.build_columns(&Vec::from_iter(key.chain(columns.iter().copied())));
        self.dialect.build_create_table(TableKind::Temporary, name, &columns)
    }

    fn format_comparable(&self, qualifier: &str, column: &SqlColumn) -> String {
        self.dialect.to_comparable(&format!("{qualifier}{}", column.quoted), column.column_type)
    }
}

/// Returns the select list that has `values` as `{prefix}_0`, `{prefix}_1` and so on, and those aliases.
pub(super) fn assign_aliases(prefix: &str, values: &[String]) -> (String, Vec<String>) {
    let aliases: Vec<String> = (0..values.len()).map(|index| format!("{prefix}_{index}")).collect();
    (join_with_commas(values.iter().zip(&aliases).map(|(value, alias)| format!("{value} AS {alias}"))), aliases)
}

/// Returns an `ORDER BY` list that puts the highest `values` first.
pub(super) fn format_descending(values: &[String]) -> String {
    join_with_commas(values.iter().map(|value| format!("{value} DESC NULLS LAST")))
}

/// Returns an `ORDER BY` list that puts the highest `values` last.
pub(super) fn format_ascending(values: &[String]) -> String {
    join_with_commas(values.iter().map(|value| format!("{value} ASC NULLS FIRST")))
}
