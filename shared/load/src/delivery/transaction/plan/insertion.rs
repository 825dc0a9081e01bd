//! Moves staged rows into a table, directly or through a temporary table.

use std::collections::{HashMap, HashSet};

use snowchute_convert::ConversionSummary;
use snowchute_model::column_names;
use snowchute_warehouse::{CopyStatement, Dialect, Ident, SqlColumn, Statement, join_with_commas};

use crate::schema::TableSchema;
use crate::table::Table;
use crate::write_mode::{list_staged_metadata, stage_in_temporary_table};

/// The insertion of staged rows into a table or a child table, or into its observations.
pub(super) struct Insertion<'a> {
    /// The table whose lock the transaction holds.
    pub locked_table: &'a Table,
    pub destination: &'a Ident,
    pub schema: &'a TableSchema,
    /// The FROM clause of the rows to insert, aliased `s`, or `None` for all staged rows.
    pub filtered_rows: Option<String>,
}

impl Insertion<'_> {
    /// Returns the statements that stage the rows of `copy` before the transaction, and the one that inserts them.
    pub fn plan_rows(self, copy: CopyStatement) -> (Vec<Statement>, Statement) {
        let Self { locked_table, destination, schema, filtered_rows } = self;
        let (dialect, loaded_at) = (locked_table.dialect, build_loaded_at(locked_table));
        // Snowflake copies before it acquires the lock, so that commits overlap. In SQLite that would write each row
        // twice.
        if dialect.can_copy_under_lock() && filtered_rows.is_none() && schema.has_all_metadata() {
            let copy = CopyStatement { table: destination.clone(), extra_column: Some(loaded_at), ..copy };
            return (Vec::new(), Statement::Copy(copy));
        }
        let mut values = list_staged_values(&copy.columns);
        values.push(loaded_at);
        // A frozen table that the user created may lack metadata columns, or have other types for them.
        let table_columns: HashMap<Ident, SqlColumn> =
            schema.to_sql_columns(dialect).into_iter().map(|column| (column.quoted.clone(), column)).collect();
        let cast_value = |(name, value): (Ident, String)| {
            let value = table_columns.get(&name)?.cast_for_insert(&value);
            Some((name, value))
        };
        let values: Vec<_> = values.into_iter().filter_map(cast_value).collect();
        let row_source = filtered_rows.unwrap_or_else(|| format!("{} AS s", copy.table));
        (stage_in_temporary_table(dialect, copy).into(), build_insert(destination, &values, &row_source))
    }
}

/// Lists the columns of `schema` that any of `loads` has, followed by the staged metadata. Other columns get their
/// defaults.
pub(super) fn list_staged_columns<'a>(
    schema: &TableSchema,
    loads: impl Iterator<Item = &'a ConversionSummary>,
    dialect: &dyn Dialect,
) -> Vec<SqlColumn> {
    let staged_names: HashSet<&String> =
        loads.flat_map(|load| &load.columns).map(|staged| &staged.column.name).collect();
    let data_columns = schema.columns.iter().filter(|column| staged_names.contains(&column.name));
    data_columns.map(|column| dialect.to_sql_column(column)).chain(list_staged_metadata(dialect)).collect()
}

/// Returns the column `_loaded_at` and the expression for its value.
pub(super) fn build_loaded_at(table: &Table) -> (Ident, String) {
    (table.dialect.quote_identifier(column_names::LOADED_AT), table.ledger.select_lock_column("committed_at"))
}

/// Pairs each of `columns` with its value in the staged row `s`.
pub(super) fn list_staged_values(columns: &[SqlColumn]) -> Vec<(Ident, String)> {
    columns.iter().map(|column| (column.quoted.clone(), format!("s.{}", column.quoted))).collect()
}

pub(super) fn build_insert(table: &Ident, values: &[(Ident, String)], row_source: &str) -> Statement {
    let columns = join_with_commas(values.iter().map(|(column, _)| column));
    let values = join_with_commas(values.iter().map(|(_, value)| value));
    Statement::Sql(format!("INSERT INTO {table} ({columns}) SELECT {values} FROM {row_source}"))
}
